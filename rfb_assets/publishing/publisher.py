"""Copy gold into a database, in one transaction."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

from rfb_assets.errors import RfbError
from rfb_assets.publishing.duckdb_targets import DuckDbFile, MotherDuck
from rfb_assets.settings import Settings, is_url
from rfb_assets.storage.duckdb_sql import build_parquet_scan, quote_literal
from rfb_assets.storage.gold import GoldSnapshot

# The metadata table has one row per published table, which distinguishes published tables from user tables.
CREATE_VERSION_TABLE_SQL = """
    create table if not exists _versao (
        tabela text, linhas bigint, id text, mes_referencia text, data_referencia date, publicado_em timestamp
    )"""
LIST_TABLES_SQL = """
    select lower(table_name) from information_schema.tables
    where table_catalog = current_database() and table_schema = current_schema()"""
DUCKDB_SUFFIXES = (".duckdb", ".ddb", ".db")


class PublishTransaction(Protocol):
    def execute(self, sql: str) -> list[Any]:
        """Execute `sql` and return its rows."""

    def replace_tables(self, sources: dict[str, str], obsolete_tables: list[str]) -> dict[str, int]:
        """Load each table from its DuckDB relation in `sources`, drop `obsolete_tables`, and return the row counts."""


class PublishTarget(Protocol):
    @property
    def name(self) -> str:
        """A description of the target that contains no credentials."""

    def open_transaction(self, error_prefix: str) -> AbstractContextManager[PublishTransaction]:
        """Open a transaction. A database error in it becomes an `RfbError` whose message starts with `error_prefix`."""


def choose_target(settings: Settings, to: str | Path | None) -> PublishTarget | None:
    if not to:
        return MotherDuck(settings) if settings.publishes_to_motherduck else None
    if str(to).startswith(("postgresql://", "postgres://")):
        from rfb_assets.publishing.postgres import PostgresTarget

        return PostgresTarget(str(to), settings)
    if is_url(str(to)) or Path(to).suffix.lower() not in DUCKDB_SUFFIXES:
        raise RfbError(
            "--to takes a DuckDB file, such as cnpj.duckdb, or a PostgreSQL URL, such as "
            "postgresql://user@host/cnpj. For MotherDuck, omit --to and set MOTHERDUCK_BANCO."
        )
    return DuckDbFile(Path(to).expanduser(), settings)


def publish_tables(
    gold: GoldSnapshot, settings: Settings, *, to: str | Path | None = None, tables: Sequence[str] = ()
) -> dict[str, int] | None:
    """Publish `tables` (default: all) to the target `to`, and return the row counts, or None if there is no target."""
    if not (target := choose_target(settings, to)):
        return None
    release = gold.release
    release.raise_if_outdated()
    if unknown_tables := [table for table in tables if table not in gold.tables]:
        raise RfbError(f"Gold has no table named {', '.join(unknown_tables)}. It has {', '.join(gold.tables)}.")
    if isinstance(target, DuckDbFile) and target.path.resolve() == gold.data_paths.warehouse.resolve():
        raise RfbError(f"{to} contains views over gold/, and each release rewrites it. Publish to another file.")
    sources = {table: build_parquet_scan(*gold.get_table_paths(table), by_name=True) for table in tables or gold.tables}
    version_values = [release.id, release.month, release.reference_date, release.released_at.replace(tzinfo=None)]

    error_prefix = f"{release.month} was not published to {target.name}, whose tables are unchanged."
    with target.open_transaction(error_prefix) as transaction:
        transaction.execute(CREATE_VERSION_TABLE_SQL)
        published_tables = {table for (table,) in transaction.execute("select tabela from _versao")}
        if conflicting_tables := sorted(
            sources.keys() & {table for (table,) in transaction.execute(LIST_TABLES_SQL)} - published_tables
        ):
            raise RfbError(
                f"{error_prefix} The target database already has {', '.join(conflicting_tables)}, "
                "which `rfb publish` did not create. "
                "Rename or drop those tables, or publish to another database or schema."
            )
        obsolete_tables = sorted(published_tables - gold.tables.keys())
        row_counts = transaction.replace_tables(sources, obsolete_tables)
        transaction.execute(
            f"delete from _versao where tabela in ({', '.join(map(quote_literal, [*row_counts, *obsolete_tables]))})"
        )
        for table, row_count in row_counts.items():
            transaction.execute(
                f"insert into _versao values ({', '.join(map(quote_literal, [table, row_count, *version_values]))})"
            )
    return row_counts
