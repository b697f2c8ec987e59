"""DuckDB connections, and quoting for statements that cannot take bound parameters."""

from contextlib import suppress
from pathlib import Path

import duckdb

OFFLINE_CONFIG: dict[str, str | bool | int | float | list[str]] = {"autoinstall_known_extensions": False}
# The storage version of databases that other programs open: DuckDB 1.x clients and ODBC drivers reject a newer format.
V1_STORAGE_CONFIG = {"storage_compatibility_version": "v1.0.0"}


def connect_duckdb(database: Path | str = ":memory:", **config: str | bool | int) -> duckdb.DuckDBPyConnection:
    return disable_progress_bar(duckdb.connect(database, config=OFFLINE_CONFIG | config))


def disable_progress_bar(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    # In a notebook without ipywidgets, DuckDB rejects this setting even when it is false.
    with suppress(duckdb.InvalidInputException):
        connection.execute("set enable_progress_bar = false")
    return connection


def quote_literal(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def build_parquet_scan(*paths: Path, by_name: bool = False) -> str:
    """Return a `read_parquet` call for `paths`. Hive partitioning is off, as the files store the partition column."""
    options = "hive_partitioning = false" + (", union_by_name = true" if by_name else "")
    return f"read_parquet([{', '.join(map(quote_literal, paths))}], {options})"
