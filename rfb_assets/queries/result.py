"""The result types of a query."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from rfb_assets.queries.cells import NumberFormat
from rfb_assets.queries.cnpj import SkippedLine
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.queries.sql_builder import Sql
from rfb_assets.storage.catalog import Release

CELL_TYPE = "STRUCT"
BOOLEAN_FORMAT_INDEX = -1


@dataclass(frozen=True)
class SummarySection:
    headers: Sequence[str]
    rows: Sequence[Sequence[str | int]]


@dataclass(frozen=True)
class SpreadsheetLayout:
    """The parts of a user's list that a spreadsheet stores and SQL columns do not, such as a type for each cell.

    In `query`, a column with typed cells is a struct of `text`, `number` and `format_index`. `format_index` is an index
    into `number_formats`, BOOLEAN_FORMAT_INDEX, or NULL for text.
    """

    query: Sql
    headers: dict[str, str]  # the header of each column, by column name; headers may repeat, or differ only in case
    number_formats: list[NumberFormat]
    skipped_lines: list[SkippedLine]
    summary: Sequence[SummarySection] = ()  # set by a supplier check, whose workbook also highlights rows


@dataclass(frozen=True)
class LazyTable:
    """A query that is evaluated on demand, so that a large result can stream to a file. `session` must be open."""

    session: QuerySession
    query: Sql
    layout: SpreadsheetLayout | None = None

    @cached_property
    def column_types(self) -> dict[str, str]:
        return self.session.get_column_types(self.query)

    def fetch_rows(self) -> list[Row]:
        return self.session.fetch_rows(self.query)

    def fetch_arrow(self) -> Any:
        return self.session.stream_batches(self.query, 100_000).read_all()

    def limit_rows(self, limit: int, offset: int = 0) -> LazyTable:
        return self.wrap_query(lambda query: t"from ({query:sql}) limit {limit} offset {offset}")

    def wrap_query(self, wrap: Callable[[Sql], Sql]) -> LazyTable:
        """Return a table that selects from this table, and keeps its spreadsheet layout."""
        layout = self.layout and replace(self.layout, query=wrap(self.layout.query))
        return LazyTable(self.session, wrap(self.query), layout)

    def to_spreadsheet_table(self) -> LazyTable:
        """Return the table that an xlsx file or a CSV for Excel is written from."""
        return replace(self, query=self.layout.query) if self.layout else self

    def is_cell_column(self, name: str) -> bool:
        return self.layout is not None and self.column_types[name] == CELL_TYPE


@dataclass(frozen=True)
class QueryResult:
    table: LazyTable
    notes: list[str] = field(default_factory=list)  # caveats about the rows, for the user
    cursor: str | None = None  # the cursor of the next page, or None on the last page
    outcomes: dict[str, int] = field(default_factory=dict)  # the number of list entries with each lookup status
    first_matches: str | None = None  # set by a lookup: a relation with the first establishment of each entry

    @property
    def release(self) -> Release:
        """The release that the rows come from."""
        return self.table.session.release
