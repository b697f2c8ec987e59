"""An in-memory query result, which stays valid after its release is deleted and converts to a data frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any, Self

from rfb_assets.queries.result import QueryResult
from rfb_assets.queries.session import Row, format_provenance

PREVIEW_ROW_COUNT = 10


@dataclass(frozen=True, repr=False)
class Table:
    """A sequence of rows as dicts. An integer key selects a row, and a string key selects a column."""

    _arrow: Any
    month: str
    source: str  # the month and the extract date, as a sentence to cite
    notes: list[str]  # caveats about the rows
    cursor: str | None  # the cursor of a search's next page, or None if there is no next page
    outcomes: dict[str, int]  # the number of list entries with each lookup status

    @classmethod
    def from_result(cls, result: QueryResult) -> Self:
        month, source = str(result.release.month), format_provenance(result.release)
        return cls(result.table.fetch_arrow(), month, source, result.notes, result.cursor, result.outcomes)

    @cached_property
    def columns(self) -> list[str]:
        return list(self._arrow.column_names)

    def __len__(self) -> int:
        return len(self._arrow)

    def __iter__(self) -> Iterator[Row]:
        for batch in self._arrow.to_batches(10_000):
            yield from batch.to_pylist()

    def __getitem__(self, key: int | str) -> Any:
        if isinstance(key, str):
            return self._arrow[key].to_pylist()
        return self._arrow.slice(range(len(self))[key], 1).to_pylist()[0]

    def to_arrow(self) -> Any:
        return self._arrow

    def to_pandas(self) -> Any:
        """Return a DataFrame with Arrow types, so that a missing value does not convert integers to floats."""
        import pandas as pd

        return self._arrow.to_pandas(types_mapper=pd.ArrowDtype)

    def to_polars(self) -> Any:
        import polars as pl

        return pl.from_arrow(self._arrow)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._arrow.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return "\n".join([f"<Table: {self._shape_text}. {self.source}>", *self.notes])

    def _repr_html_(self) -> str:
        """Return the first rows as HTML, for a notebook."""
        preview_rows = [row.values() for row in self._arrow.slice(0, PREVIEW_ROW_COUNT).to_pylist()]
        head = "".join(f"<th>{escape(name)}</th>" for name in self.columns)
        body = "".join(
            f"<tr>{''.join(f'<td>{_format_html_cell(value)}</td>' for value in row)}</tr>" for row in preview_rows
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in [f"{self._shape_text}. {self.source}", *self.notes])
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{notes}"

    @property
    def _shape_text(self) -> str:
        return f"{len(self):,} × {len(self.columns)}"


def _format_html_cell(value: object) -> str:
    return "" if value is None else escape(str(value))
