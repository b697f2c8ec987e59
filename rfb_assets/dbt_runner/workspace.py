"""A copy of a build's database for running dbt manually. It reads the build's files and never writes to them."""

import shutil
from pathlib import Path

import duckdb

from rfb_assets.dbt_runner import database, project
from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb, quote_literal
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.locks import lock_month
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import DataPaths, list_months


def open_workspace(data_paths: DataPaths, month: Month | None, settings: Settings, *, for_editor: bool = False) -> Path:
    """Return the directory to run dbt from. It exists until the pipeline next builds `month`.

    `month` defaults to the released month. With `for_editor`, the database is copied into the project directory.
    """
    built_months = [
        candidate
        for candidate in list_months(data_paths.builds)
        if (data_paths.get_build_directory(candidate) / database.DATABASE_FILE).exists()
    ]
    current = Catalog.read(data_paths).current
    month = month or (current.month if current else max(built_months, default=None))
    if not month or month not in built_months:
        raise RfbError(
            f"{data_paths.root} has no build of {month or 'any month'}. "
            f"Built months: {', '.join(built_months) or 'none'}. "
            f"Create the build with `rfb run{f' --month {month} --force' if month else ''}`."
        )
    build_directory, manifest = data_paths.get_build_directory(month), Manifest.read(data_paths, month)
    output_directory = build_directory / ("_editor" if for_editor else "_dbt")
    database_copy = (project.PROJECT_DIR if for_editor else output_directory) / database.DATABASE_FILE
    output_directory.mkdir(exist_ok=True)
    try:
        if for_editor or not database_copy.exists():
            with lock_month(data_paths, month, timeout_s=0):
                database_copy.with_suffix(".duckdb.wal").unlink(missing_ok=True)
                shutil.copyfile(build_directory / database.DATABASE_FILE, database_copy)
                _pin_views(database_copy, build_directory)
        with connect_duckdb(database_copy) as connection:
            database.define_constants(connection, "settings", project.get_model_settings(settings))
            database.define_run_options(connection, settings, manifest.entities["empresas"].row_count, output_directory)
            database.create_raw_views(connection, data_paths, manifest, settings)
            connection.execute("create schema if not exists observability")
            for table, files in GoldSnapshot.read(data_paths).tables.items():
                if current and table not in current.row_counts:
                    connection.execute(
                        f"create or replace view observability.{table} as from {build_parquet_scan(*files)}"
                    )
    except duckdb.IOException as error:
        raise RfbError(
            f"Cannot open {database_copy}. Close any other dbt process or editor that has the file open. {error}"
        ) from None
    return database_copy.parent


def _pin_views(database_copy: Path, build_directory: Path) -> None:
    """Make the views in `database_copy` read from `build_directory`, even after the output directory changes."""
    with connect_duckdb(database_copy) as connection:
        database.define_constants(connection, "run", {"output_directory": str(build_directory)})
        for (sql,) in connection.sql("select sql from duckdb_views() where sql like '%output_directory()%'").fetchall():
            pinned_sql = sql.replace("run.output_directory()", quote_literal(build_directory)).removeprefix("CREATE ")
            connection.execute(f"create or replace {pinned_sql}")
