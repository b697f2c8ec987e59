"""One client's connection to one release. Temporary tables are private to a session, and are dropped with it."""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import duckdb

from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.sql_builder import Sql, bind_parameters
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Release
from rfb_assets.storage.gold import GoldSnapshot

if TYPE_CHECKING:
    from rfb_assets.queries.engine import ReleaseDatabase
    from rfb_assets.queries.field_types import QueryRequest
    from rfb_assets.queries.partners.graph import HeadOffice

INCOMPLETE_MONTH_NOTE = "This month is incomplete: some of its files were missing."

Row = dict[str, Any]


@dataclass
class QueryDeadline:
    """A timeout that interrupts the queries of a session and of its sibling sessions after `seconds`."""

    seconds: float | None = None
    is_expired: bool = False
    connections: list[duckdb.DuckDBPyConnection] = field(default_factory=list)

    @contextmanager
    def enforce(self) -> Iterator[None]:
        finished = threading.Event()
        watchdog = threading.Thread(target=self._interrupt_when_expired, args=(finished,), daemon=True)
        watchdog.start()
        try:
            yield
        finally:
            finished.set()
            watchdog.join()

    def _interrupt_when_expired(self, finished: threading.Event) -> None:
        # Interrupt repeatedly, because an interrupt that arrives between two queries is lost.
        while not finished.wait(0.05 if self.is_expired else self.seconds):
            self.is_expired = True
            for connection in self.connections:
                connection.interrupt()

    def raise_if_expired(self) -> None:
        if self.is_expired:
            raise self.error

    @property
    def error(self) -> AnswerError:
        return AnswerError(Code.TIMEOUT, f"The query exceeded the timeout of {self.seconds:g} s. Narrow it.")


@dataclass
class QuerySession:
    database: ReleaseDatabase
    connection: duckdb.DuckDBPyConnection
    deadline: QueryDeadline
    resources: ExitStack
    # A server with a lookup index sets this function, which maps roots to the municipality keys to scan.
    find_municipalities: Callable[[Sequence[str]], Collection[int]] | None = None
    # The same server sets this function, which maps each registered root to its head office, or else its first branch.
    find_head_offices: Callable[[Collection[str]], dict[str, HeadOffice]] | None = None
    request: QueryRequest | None = None  # the last request that was executed, whose fields a written file cites

    @property
    def gold(self) -> GoldSnapshot:
        return self.database.gold

    @property
    def release(self) -> Release:
        return self.database.release

    @property
    def settings(self) -> Settings:
        return self.database.settings

    def open_sibling(self, database: ReleaseDatabase) -> QuerySession:
        """Return a session on `database`, which shares this session's deadline and closes with it."""
        return database.create_session(self.deadline, self.resources)

    def open_for_release(self, release: Release) -> QuerySession:
        return (
            self
            if release.id == self.release.id
            else self.open_sibling(self.database.open_for_release(self.gold.acquire_release(release)))
        )

    def attach_tables(self, *tables: str) -> None:
        """Create a view for each of the gold `tables`. The registry and the dimensions are always available."""
        for table in tables:
            self.execute(t"create or replace temp view {table:name} as from {self.database.get_relation(table):sql}")

    def create_table(self, prefix: str, query: Sql) -> str:
        """Store the rows of `query` in a temporary table, and return its unique name, which starts with `prefix`."""
        name = generate_table_name(prefix)
        self.execute(t"create temp table {name:sql} as {query:sql}")
        return name

    def execute(self, sql: Sql) -> duckdb.DuckDBPyConnection:
        self.deadline.raise_if_expired()
        return self.connection.execute(*bind_parameters(sql))

    def stream_batches(self, sql: Sql, batch_size: int) -> Any:
        """Return an Arrow reader that executes `sql` lazily. No other query can run until the reader is exhausted."""
        self.deadline.raise_if_expired()
        text, values = bind_parameters(sql)
        # DuckDB 1.x streams a parameterized query only through `execute`, and later versions only through `sql`.
        if duckdb.__version__.startswith("1."):
            return self.connection.execute(text, values).to_arrow_reader(batch_size)
        return self.connection.sql(text, params=values).to_arrow_reader(batch_size)

    def fetch_rows(self, sql: Sql) -> list[Row]:
        result = self.execute(sql)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def fetch_values(self, sql: Sql) -> list[Any]:
        return [row[0] for row in self.execute(sql).fetchall()]

    def get_column_types(self, sql: Sql) -> dict[str, str]:
        """Return the type of each column of `sql`, without its precision."""
        return {row["column_name"]: row["column_type"].split("(")[0] for row in self.fetch_rows(t"describe {sql:sql}")}

    def count_rows(self, sql: Sql) -> int:
        return int(self.fetch_values(t"select count(*) from ({sql:sql})")[0])


def generate_table_name(prefix: str) -> str:
    return f"{prefix}_{os.urandom(8).hex()}"


def format_provenance(release: Release) -> str:
    extracted = f"extracted on {release.extract_date}" if release.extract_date else "extract date unknown"
    warning = "" if release.is_complete else f" {INCOMPLETE_MONTH_NOTE}"
    return f"CNPJ registry of {release.month}, {extracted}.{warning}"
