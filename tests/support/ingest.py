"""Run the ingestion step directly, without Dagster."""

import duckdb

from rfb_assets.ingestion.bd_snapshots import BdIngestion
from rfb_assets.ingestion.rfb import RfbIngestion
from rfb_assets.source_schemas import BD_TABLES, RFB_ENTITIES
from rfb_assets.sources import DownloadPolicy, open_rfb_source
from rfb_assets.storage.catalog import Overrides

FAST_POLICY = DownloadPolicy(initial_backoff_s=0.001, max_backoff_s=0.002)


def ingest_rfb(environment, month, *names, settings=None, source=None, **overrides):
    settings = settings or environment.load_settings()
    source = source or open_rfb_source(settings, FAST_POLICY)
    environment.data_paths.create()
    ingestion = RfbIngestion(environment.data_paths, source, source.list_files(month), settings, Overrides(**overrides))
    results = ingestion.run([RFB_ENTITIES[name] for name in names or RFB_ENTITIES])
    return {result.asset.rpartition("/")[2]: result for result in results}


def ingest_bd(environment, month, *names, settings=None, force=False):
    ingestion = BdIngestion(environment.data_paths, month, settings or environment.load_settings(), force)
    results = ingestion.run([BD_TABLES[name] for name in names or BD_TABLES])
    return {result.asset.rpartition("/")[2]: result for result in results}


def get_check_result(ingestion_result, name):
    return next(result for result in ingestion_result.check_results if result.name == name)


def read_rows(directory, columns="*"):
    with duckdb.connect() as connection:
        return connection.read_parquet(f"{directory}/*.parquet", hive_partitioning=False).select(columns).fetchall()


def get_file_identities(directory):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in directory.rglob("*.parquet")}
