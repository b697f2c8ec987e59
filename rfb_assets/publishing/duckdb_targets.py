"""The publish targets that DuckDB connects to natively: a database file, and MotherDuck."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from rfb_assets.errors import RfbError, TransientError
from rfb_assets.settings import Settings
from rfb_assets.storage.duckdb_sql import V1_STORAGE_CONFIG, connect_duckdb, quote_identifier


@dataclass(frozen=True)
class DuckDbTransaction:
    connection: duckdb.DuckDBPyConnection

    def execute(self, sql: str) -> list[Any]:
        return self.connection.execute(sql).fetchall()

    def replace_tables(self, sources: dict[str, str], obsolete_tables: list[str]) -> dict[str, int]:
        for table in obsolete_tables:
            self.execute(f"drop table if exists {quote_identifier(table)}")
        for table, source in sources.items():
            self.execute(f"create or replace table {quote_identifier(table)} as from {source}")
        return {table: self.execute(f"select count(*) from {quote_identifier(table)}")[0][0] for table in sources}


@contextmanager
def _begin_transaction(connection: duckdb.DuckDBPyConnection) -> Iterator[DuckDbTransaction]:
    """Yield a transaction on `connection`. On an exception, closing the connection rolls it back."""
    with connection:
        yield DuckDbTransaction(connection.begin())
        connection.commit()


@dataclass(frozen=True)
class DuckDbFile:
    path: Path
    settings: Settings

    @property
    def name(self) -> str:
        return str(self.path)

    @contextmanager
    def open_transaction(self, error_prefix: str) -> Iterator[DuckDbTransaction]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # An absolute path, so that a name such as "md:x.db" is not interpreted as MotherDuck.
            connection = connect_duckdb(
                self.path.absolute(),
                memory_limit=f"{int(self.settings.duckdb_memory_limit)}B",
                threads=self.settings.duckdb_threads,
                **V1_STORAGE_CONFIG,
            )
            with _begin_transaction(connection) as transaction:
                yield transaction
        except (duckdb.Error, OSError) as error:
            raise RfbError(f"{error_prefix} {error}") from error


@dataclass(frozen=True)
class MotherDuck:
    settings: Settings

    @property
    def name(self) -> str:
        return f"MotherDuck's {self.settings.motherduck_banco}"

    @contextmanager
    def open_transaction(self, error_prefix: str) -> Iterator[DuckDbTransaction]:
        assert self.settings.motherduck_token and self.settings.motherduck_banco
        token, database = (
            self.settings.motherduck_token.get_secret_value(),
            quote_identifier(self.settings.motherduck_banco),
        )
        try:
            connection = connect_duckdb("md:", motherduck_token=token, autoinstall_known_extensions=True)
            connection.execute(f"create database if not exists {database}; use {database}")
            with _begin_transaction(connection) as transaction:
                yield transaction
        except duckdb.Error as error:
            cause = str(error).replace(token, "***")
            advice = f"If MotherDuck does not accept DuckDB {duckdb.__version__}, install the `motherduck` extra."
            # The original error is suppressed, because it may contain the token.
            raise TransientError(f"{error_prefix} {cause} {advice}") from None
