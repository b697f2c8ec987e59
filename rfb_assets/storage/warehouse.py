"""warehouse.duckdb: a disposable database with one view for each table of gold/, for ODBC clients."""

from rfb_assets.storage.duckdb_sql import V1_STORAGE_CONFIG, build_parquet_scan, connect_duckdb, quote_identifier
from rfb_assets.storage.files import atomic_write, compute_digest, remove_path
from rfb_assets.storage.gold import EVOLVING_SCHEMA_TABLES, GoldSnapshot, get_table_name
from rfb_assets.storage.paths import DataPaths


def build_mirror_scan(data_paths: DataPaths, table: str) -> str:
    """Return the SQL relation that reads `table` from its Parquet files in gold/."""
    directory = data_paths.gold / table
    files = directory / "**" / "*.parquet" if directory.is_dir() else directory.with_suffix(".parquet")
    return build_parquet_scan(files, by_name=table in EVOLVING_SCHEMA_TABLES)


def is_warehouse_stale(gold: GoldSnapshot) -> bool:
    signature_path = gold.data_paths.warehouse_signature
    if not gold.catalog.current or gold.find_corrupt_files(gold.release_files):
        return False
    return not (
        gold.data_paths.warehouse.exists()
        and signature_path.exists()
        and signature_path.read_text() == _compute_signature(gold)
    )


def write_warehouse(gold: GoldSnapshot) -> None:
    with atomic_write(gold.data_paths.warehouse) as temporary_path:
        remove_path(temporary_path.with_name(f"{temporary_path.name}.wal"))
        with connect_duckdb(temporary_path, **V1_STORAGE_CONFIG) as connection:
            connection.begin()
            for table in _list_mirrored_tables(gold):
                connection.execute(
                    f"create view {quote_identifier(table)} as from {build_mirror_scan(gold.data_paths, table)}"
                )
            connection.commit()
    gold.data_paths.warehouse_signature.write_text(_compute_signature(gold))


def _list_mirrored_tables(gold: GoldSnapshot) -> list[str]:
    mirrored_tables = {
        get_table_name(name)
        for name in gold.files
        if name.endswith(".parquet") and (gold.data_paths.gold / name).exists()
    }
    corrupt_tables = {get_table_name(file.name) for file in gold.find_corrupt_files() if file.path.exists()}
    return sorted(mirrored_tables - corrupt_tables)


def _compute_signature(gold: GoldSnapshot) -> str:
    """Return a digest that changes with the tables or their location, because the views use absolute paths."""
    return compute_digest(
        gold.data_paths.gold, _list_mirrored_tables(gold), gold.release.configuration_hash, V1_STORAGE_CONFIG
    )
