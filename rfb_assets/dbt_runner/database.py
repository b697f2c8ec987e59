"""dbt's disposable database, `build.duckdb`: views of one month's files, and its settings as macros."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from duckdb import ConstantExpression, DuckDBPyConnection, Error

from rfb_assets.settings import Settings
from rfb_assets.source_schemas import ALL_RFB_ENTITIES, BD_TABLES, get_rfb_entities
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.rejects import select_rejected_lines

DATABASE_FILE = "build.duckdb"
# Each bucket scan is planned separately, so a month whose hash tables fit well within memory uses a single scan.
SINGLE_SCAN_MAX_COMPANIES, SINGLE_SCAN_BYTES_PER_COMPANY = 8_000_000, 500
# Planning the registry's query for each bucket takes longer than holding all the rows of such a month in memory.
IN_MEMORY_MAX_COMPANIES = 100_000
BYTES_PER_COMPANY, BYTES_PER_THREAD = 60, 150 * 10**6


def can_open_database(path: Path) -> bool:
    try:
        connect_duckdb(path).close()
    except Error:
        return False
    return True


def define_constants(connection: DuckDBPyConnection, schema: str, values: Mapping[str, object]) -> None:
    """Define `values` as macros in `schema`, so that an unknown name fails and a new value needs no `dbt parse`."""
    macros = [
        f"create or replace macro {schema}.{name}() as {ConstantExpression(value)}" for name, value in values.items()
    ]
    connection.execute("; ".join([f"create schema if not exists {schema}", *macros]))


def define_run_options(
    connection: DuckDBPyConnection, settings: Settings, company_count: int, output_directory: Path
) -> None:
    """Define the execution options in the schema `run`. They do not affect the rows of any model."""
    memory_limit, thread_count = int(settings.duckdb_memory_limit), settings.duckdb_threads
    options = {"output_directory": str(output_directory), "memory": f"{memory_limit}B", "threads": thread_count}
    options["scans_by_bucket"] = company_count > min(
        SINGLE_SCAN_MAX_COMPANIES, memory_limit // SINGLE_SCAN_BYTES_PER_COMPANY
    )
    options["fits_in_memory"] = company_count <= IN_MEMORY_MAX_COMPANIES
    # Sorting the registry before its joins widen the rows takes half the time, but keeps their hash tables in memory
    # throughout. With too little memory, that is slower and eventually fails.
    options["sorts_before_joins"] = memory_limit > BYTES_PER_COMPANY * company_count + BYTES_PER_THREAD * thread_count
    define_constants(connection, "run", options)


def create_raw_views(
    connection: DuckDBPyConnection, data_paths: DataPaths, manifest: Manifest, settings: Settings
) -> None:
    """Create a view of each raw table. A large entity's view adds row numbers and filters on the current bucket."""
    month = manifest.month
    connection.execute("; ".join(f"create schema if not exists {schema}" for schema in ("rfb", "bd", "rejeitos")))
    for name, table in BD_TABLES.items():
        # A manifest may lack an optional table, which then has no rows.
        query = (
            f"from {_build_directory_scan(data_paths.get_bd_partition(name, month))}"
            if name in manifest.bd
            else _select_no_rows(table.columns)
        )
        connection.execute(f"create or replace view bd.{name} as {query}")
    for name, entity in ALL_RFB_ENTITIES.items():
        if name not in manifest.entities.keys() & get_rfb_entities(settings.rfb_socios).keys():
            # The pipeline skips the models that read these views, but `rfb dbt build` does not.
            connection.execute(f"create or replace view rfb.{name} as {_select_no_rows(entity.columns)}")
            connection.execute(f"create or replace view rejeitos.{name} as {_select_no_rows(['texto'])}")
            continue
        query = f"from {_build_directory_scan(data_paths.get_rfb_partition(name, month))}"
        if entity.is_large:
            query = f"""select *, (file_index::bigint << 40) + file_row_number as _linha {query}
                where getvariable('fatia') is null or _fatia = getvariable('fatia')"""
            rejected_lines = select_rejected_lines(data_paths, month, name, manifest.entities[name].files)
            connection.execute(f"create or replace view rejeitos.{name} as {rejected_lines}")
        connection.execute(f"create or replace view rfb.{name} as {query}")


def _select_no_rows(columns: Iterable[str]) -> str:
    return f"select {', '.join(f'null::varchar as {column}' for column in columns)} limit 0"


def _build_directory_scan(directory: Path) -> str:
    return build_parquet_scan(directory / "*.parquet")
