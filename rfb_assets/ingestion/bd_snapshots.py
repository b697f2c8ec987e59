"""Ingest a month's snapshot of the Base dos Dados tables.

A table that cannot be fetched or is invalid falls back to the nearest valid snapshot. An optional table with no valid
snapshot is stored with no rows, so that the month still builds.
"""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rfb_assets.errors import RfbError, TransientError
from rfb_assets.ingestion import parquet_writer
from rfb_assets.ingestion.bd_checks import find_inconsistent_gdp_rows, find_validation_error
from rfb_assets.ingestion.bd_csv import read_bd_csv
from rfb_assets.ingestion.checks import CheckDefinition, IngestionResult
from rfb_assets.ingestion.partitions import replace_partition
from rfb_assets.month import Month
from rfb_assets.settings import Settings, is_url
from rfb_assets.source_schemas import BdTable
from rfb_assets.sources.base_dos_dados import fetch_bd_table, find_changed_bd_tables, get_origin, hash_local_file
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.files import compute_sha256, create_empty_directory, link_file, remove_path
from rfb_assets.storage.manifest import BdSnapshot, Manifest, has_exact_parts
from rfb_assets.storage.paths import DataPaths

logger = logging.getLogger(__name__)

MAX_CONCURRENT_TABLES = 4
NO_INCOME_MESSAGE = "renda_media_responsavel_2022 is NULL, and markets are compared without income."

OWN_SNAPSHOT_CHECK = CheckDefinition(
    "own_snapshot",
    "The source sent a good table. If not, the nearest good snapshot serves; with none, income is NULL.",
    blocking=False,
)
GDP_CHECK = CheckDefinition("gdp_adds_up", "GDP is value added plus taxes, within R$ 1,000 or 0.01%.", blocking=False)
# The placeholder for an optional table that has no manifest entry.
NOT_INGESTED = BdSnapshot(
    size=0, sha256="", row_count=0, part_names=[], ingested_at=get_utc_now(), fallback_reason="It was not ingested."
)


def get_bd_checks(table: BdTable) -> list[CheckDefinition]:
    return [OWN_SNAPSHOT_CHECK, GDP_CHECK] if table.name == "pib" else [OWN_SNAPSHOT_CHECK]


@dataclass(frozen=True)
class BdIngestion:
    """Ingests the BD tables of `month`. The caller must hold the month's lock."""

    data_paths: DataPaths
    month: Month
    settings: Settings
    force: bool

    def run(self, tables: Sequence[BdTable]) -> list[IngestionResult]:
        manifest = Manifest.read(self.data_paths, self.month)
        changed_names = find_changed_bd_tables(self.settings, manifest)
        pending_tables = [
            table
            for table in tables
            if self.force or table.name in changed_names or not self._has_valid_snapshot(table, manifest)
        ]
        durations_s, error_messages = {}, []
        with ThreadPoolExecutor(MAX_CONCURRENT_TABLES) as executor:
            for table, future in [
                (table, executor.submit(self._ingest_or_fall_back, table)) for table in pending_tables
            ]:
                try:
                    manifest.bd[table.name], durations_s[table.name] = future.result()
                except RfbError as error:
                    error_messages.append(f"  {table.name}: {error}")
                    continue
                staging_directory = self._get_staging_directory(table)
                files = [staging_directory / part_name for part_name in manifest.bd[table.name].part_names]
                replace_partition(self.data_paths.get_bd_partition(table.name, self.month), files, staging_directory)
                manifest.write(self.data_paths)
        remove_path(self.data_paths.get_staging_directory(self.month) / "bd")
        if error_messages:
            raise self._build_error(error_messages)
        return [self._build_result(table, manifest.bd[table.name], durations_s.get(table.name)) for table in tables]

    def evaluate_stored_snapshots(self, tables: Sequence[BdTable]) -> list[IngestionResult]:
        """Evaluate the checks on the stored snapshots of `tables`, without accessing the source."""
        manifest = Manifest.read(self.data_paths, self.month)
        if missing_assets := [
            f"bd/{table.name}"
            for table in tables
            if not (table.is_optional or self._has_valid_snapshot(table, manifest))
        ]:
            raise RfbError(
                f"{self.month} has no raw data for {', '.join(missing_assets)}. Materialize the raw assets first."
            )
        return [self._build_result(table, manifest.bd.get(table.name, NOT_INGESTED), None) for table in tables]

    def _build_error(self, error_messages: list[str]) -> RfbError:
        message = "\n".join(
            ["These tables of Base dos Dados cannot be used, and no earlier snapshot exists:", *error_messages]
        )
        if is_url(self.settings.bd_origem):
            return TransientError(f"{message}\nTry again later, or point BD_ORIGEM at a directory of <table>.csv.gz.")
        return RfbError(f"{message}\nFix them in {self.settings.bd_origem}, and run again.")

    def _get_staging_directory(self, table: BdTable) -> Path:
        return self.data_paths.get_staging_directory(self.month) / "bd" / table.name

    def _has_valid_snapshot(self, table: BdTable, manifest: Manifest) -> bool:
        """Return whether `manifest` has a complete snapshot of `table` that passes the current validation."""
        directory, snapshot = self.data_paths.get_bd_partition(table.name, manifest.month), manifest.bd.get(table.name)
        if not (snapshot and has_exact_parts(directory, snapshot.part_names)):
            return False
        return not find_validation_error(table, _read_snapshot(table, directory, snapshot))

    def _ingest_or_fall_back(self, table: BdTable) -> tuple[BdSnapshot, float]:
        start_time, staging_directory = time.monotonic(), create_empty_directory(self._get_staging_directory(table))
        fallback_manifest = next(
            (
                manifest
                for manifest in Manifest.iter_nearest_manifests(self.data_paths, self.month)
                if self._has_valid_snapshot(table, manifest)
            ),
            None,
        )
        try:
            # `force` disables the row count comparison, to accept a table that did shrink.
            baseline_row_count = (
                fallback_manifest.bd[table.name].row_count if fallback_manifest and not self.force else 0
            )
            snapshot = self._ingest_table(table, staging_directory, baseline_row_count)
        except RfbError as error:
            if not fallback_manifest and not table.is_optional:
                raise
            if not fallback_manifest:
                logger.warning("%s %s", error, NO_INCOME_MESSAGE)
                return self._write_empty_snapshot(table, staging_directory, str(error)), time.monotonic() - start_time
            fallback, month = fallback_manifest.bd[table.name], fallback_manifest.month
            logger.warning("%s Falling back to the snapshot of %s.", error, month)
            for part_name in fallback.part_names:
                link_file(
                    self.data_paths.get_bd_partition(table.name, month) / part_name, staging_directory / part_name
                )
            snapshot = fallback.model_copy(
                update={"fallback_month": fallback.fallback_month or month, "fallback_reason": str(error)}
            )
            snapshot.rejected_sha256 = hash_local_file(self.settings, table)
        return snapshot, time.monotonic() - start_time

    def _ingest_table(self, table: BdTable, staging_directory: Path, baseline_row_count: int) -> BdSnapshot:
        path, ingested_at = fetch_bd_table(self.settings, table, staging_directory), get_utc_now()
        rows, sha256 = read_bd_csv(path, table), compute_sha256(path)
        if error := find_validation_error(table, rows, baseline_row_count):
            raise RfbError(f"BD's table {table.name} {error}.")
        part_path = staging_directory / f"{table.name}.{sha256[:12]}.parquet"
        parquet_writer.write_table(rows, parquet_writer.build_provenance(path.name, self.month, ingested_at), part_path)
        return BdSnapshot(
            size=path.stat().st_size,
            sha256=sha256,
            row_count=rows.num_rows,
            part_names=[part_path.name],
            ingested_at=ingested_at,
        )

    def _write_empty_snapshot(self, table: BdTable, output_directory: Path, reason: str) -> BdSnapshot:
        """Write `table` with no rows. Its `sha256` is constant, so a repeated failure invalidates no build."""
        path, ingested_at = output_directory / f"{table.name}.vazio.parquet", get_utc_now()
        empty_table = pa.schema(dict.fromkeys(table.columns, pa.string())).empty_table()
        parquet_writer.write_table(empty_table, parquet_writer.build_provenance("", self.month, ingested_at), path)
        rejected_sha256 = hash_local_file(self.settings, table)
        fields = {"part_names": [path.name], "ingested_at": ingested_at, "rejected_sha256": rejected_sha256}
        return NOT_INGESTED.model_copy(update=fields | {"fallback_reason": reason})

    def _build_result(self, table: BdTable, snapshot: BdSnapshot, seconds: float | None) -> IngestionResult:
        asset, directory = f"raw/bd/{table.name}", self.data_paths.get_bd_partition(table.name, self.month)
        is_download, message = is_url(get_origin(self.settings, table) or ""), ""
        if not snapshot.row_count:
            option = " --force" if is_download else ""
            message = (
                f"{snapshot.fallback_reason} {NO_INCOME_MESSAGE} "
                f"Fix the source, then `rfb run --month {self.month}{option}`."
            )
        elif snapshot.fallback_month:
            end_condition = "a run with --force" if is_download else "the file is fixed"
            message = (
                f"{snapshot.fallback_reason} The snapshot of {snapshot.fallback_month} is used until {end_condition}."
            )
        check_results = [
            OWN_SNAPSHOT_CHECK.build_result(asset, "warn" if message else "pass", int(bool(message)), message)
        ]
        if GDP_CHECK in get_bd_checks(table):
            inconsistent_rows = find_inconsistent_gdp_rows(_read_snapshot(table, directory, snapshot))
            check_results.append(
                GDP_CHECK.build_result(
                    asset, "warn" if inconsistent_rows else "pass", len(inconsistent_rows), sample=inconsistent_rows
                )
            )
        return IngestionResult(
            asset=asset,
            directory=directory,
            records_read=snapshot.row_count,
            row_count=snapshot.row_count,
            rejected_count=0,
            source_bytes=snapshot.size,
            seconds=seconds or 0,
            is_reused=seconds is None,
            check_results=check_results,
        )


def _read_snapshot(table: BdTable, directory: Path, snapshot: BdSnapshot) -> pa.Table:
    with pq.ParquetFile(directory / snapshot.part_names[0]) as file:
        return file.read(list(table.columns))
