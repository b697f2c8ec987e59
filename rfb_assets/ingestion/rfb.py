"""Ingest a month of RFB entities: fetch and convert the changed zips, evaluate checks, and replace the partitions."""

import logging
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from rfb_assets.errors import BlockingCheckError, RfbError, TransientError
from rfb_assets.ingestion.checks import IngestionResult
from rfb_assets.ingestion.converter import ZipConverter
from rfb_assets.ingestion.partitions import EntityPartition, StagedConversion
from rfb_assets.ingestion.progress import ProgressLogger
from rfb_assets.ingestion.rfb_checks import RfbCheckEvaluator
from rfb_assets.ingestion.zip_reader import CorruptZipError
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.source_schemas import PARTNERS, RfbEntity
from rfb_assets.sources import RfbSource, SourceChangedError, SourceFile, SourceListing
from rfb_assets.storage.catalog import Overrides
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.files import compute_sha256, get_disk_usage, remove_path
from rfb_assets.storage.manifest import EntityManifest, Manifest, has_exact_parts
from rfb_assets.storage.paths import DataPaths

logger = logging.getLogger(__name__)

MAX_LISTING_ATTEMPTS = 3
# Disk bytes needed per zip byte, for the raw files, the build and DuckDB's spill files.
DISK_PER_ZIP_BYTE = 3.4
# Decompression is about 20% of the CPU time, and cannot be parallelized within one zip.
WORKERS_PER_INFLATER = 4


class RfbIngestion:
    """Ingests the RFB entities of `listing`. The caller must hold the month's lock."""

    def __init__(
        self, data_paths: DataPaths, source: RfbSource, listing: SourceListing, settings: Settings, overrides: Overrides
    ) -> None:
        self.data_paths, self.source, self.settings, self.overrides = data_paths, source, settings, overrides
        self.listing, self.month = listing, listing.month
        self.manifest = Manifest.read(data_paths, self.month)
        self.conversions: dict[SourceFile, StagedConversion] = {}
        # The conversion time in seconds of each zip that this run converted, by zip name.
        self.conversion_seconds: dict[str, float] = {}
        self.elapsed_s = 0.0

    def run(self, entities: Sequence[RfbEntity]) -> list[IngestionResult]:
        partitions = [EntityPartition(self.data_paths, self.month, entity) for entity in entities]
        for _ in range(MAX_LISTING_ATTEMPTS):
            self._raise_if_incomplete()
            try:
                if not self._convert_pending_zips(partitions):
                    return self._evaluate_and_promote(partitions)
                previous_listing, self.listing = self.listing, self.source.list_files(self.month)
                if self.listing.fingerprint == previous_listing.fingerprint:
                    return self._evaluate_and_promote(partitions)
            except SourceChangedError:
                self.listing = self.source.list_files(self.month)
            logger.warning("The files of %s changed during ingestion. Retrying the changed files.", self.month)
        raise TransientError(
            f"The files of {self.month} changed in {self.source.location} during each of "
            f"{MAX_LISTING_ATTEMPTS} attempts. Try again later."
        )

    def _raise_if_incomplete(self) -> None:
        if not (missing_zips := self.listing.missing_zips):
            return
        message = f"{self.month} is incomplete in {self.source.location}: it lacks {', '.join(missing_zips)}."
        if all(map(PARTNERS.matches_zip_name, missing_zips)) and not self.overrides.allow_incomplete:
            raise BlockingCheckError(f"{message} Wait for the missing zips, or unset RFB_SOCIOS.")
        if self.manifest.has_every_zip:
            raise BlockingCheckError(f"{message} An earlier ingestion had every zip, and that data is kept.")
        if not self.overrides.allow_incomplete:
            raise BlockingCheckError(f"{message} Wait for the missing zips, or run with --allow-incomplete.")

    def _convert_pending_zips(self, partitions: list[EntityPartition]) -> bool:
        """Convert the zips of `partitions` that have no reusable conversion, and return whether there were any."""
        pending = {}
        for partition in partitions:
            for file in self.listing.get_entity_files(partition.entity):
                for conversion in self._find_reusable_conversions(partition, file):
                    if conversion.record.fingerprint == file.fingerprint:
                        self.conversions.setdefault(file, conversion)
                if file not in self.conversions:
                    pending[file] = partition
        if pending:
            self._raise_if_insufficient_space(sum(file.size for file in pending))
            start_time = time.monotonic()
            self._fetch_and_convert_zips(pending)
            self.elapsed_s += time.monotonic() - start_time
        return bool(pending)

    def _find_reusable_conversions(self, partition: EntityPartition, file: SourceFile) -> list[StagedConversion]:
        return [] if self.overrides.force else partition.find_earlier_conversions(file, self.manifest)

    def _raise_if_insufficient_space(self, zip_bytes: int) -> None:
        retained_bytes = zip_bytes if self.source.is_remote and self.settings.rfb_manter_zips else 0
        required_bytes = (
            zip_bytes * DISK_PER_ZIP_BYTE
            + retained_bytes
            - get_disk_usage(self.data_paths.get_download_directory(self.month))
        )
        if (free_bytes := shutil.disk_usage(self.data_paths.root).free) < required_bytes:
            raise TransientError(
                f"{self.month} needs about {required_bytes / 1e9:.3g} GB in {self.data_paths.root}, "
                f"which has {free_bytes / 1e9:.3g} GB free. "
                "Free some space (`rfb prune` may help), or point RAIZ_DADOS at a larger disk."
            )

    def _fetch_and_convert_zips(self, pending: dict[SourceFile, EntityPartition]) -> None:
        # Convert the largest zips first, to minimize the time during which only one conversion is running.
        files = sorted(pending, key=lambda file: file.size, reverse=True)
        worker_count = self.settings.duckdb_threads
        converter = ZipConverter(worker_count, self.month, get_utc_now())
        progress = ProgressLogger(files, is_remote=self.source.is_remote)
        # Use at least three threads, so that two keep running while one flushes a zip's files to disk.
        inflate_executor = ThreadPoolExecutor(3 + worker_count // WORKERS_PER_INFLATER, "inflate")
        futures: list[Future[None]] = []
        try:
            with closing(
                self.source.fetch_files(
                    self.month, files, self.data_paths.get_download_directory(self.month), progress.record_download
                )
            ) as zips:
                for file, path in zips:
                    futures.append(
                        inflate_executor.submit(self._convert_zip, converter, pending[file], file, path, progress)
                    )
                    for future in filter(Future.done, futures):
                        future.result()
            for future in as_completed(futures):
                future.result()
        finally:
            converter.cancel_event.set()
            inflate_executor.shutdown(cancel_futures=True)
            converter.worker_pool.executor.shutdown()

    def _convert_zip(
        self,
        converter: ZipConverter,
        partition: EntityPartition,
        file: SourceFile,
        path: Path,
        progress: ProgressLogger,
    ) -> None:
        start_time = time.monotonic()
        if identical := self._find_identical_conversion(partition, file, path):
            conversion = replace(
                identical, record=identical.record.model_copy(update={"fingerprint": file.fingerprint})
            )
        else:
            try:
                conversion = partition.stage_zip(converter, file, path)
            except CorruptZipError as error:
                if not self.source.is_remote:
                    raise
                # The download may have corrupted the file, so the error is retryable.
                self.source.discard(file, self.data_paths.get_download_directory(self.month))
                raise TransientError(f"{error} The corrupt download was deleted.") from error
            self.conversion_seconds[file.name] = time.monotonic() - start_time
        self.conversions[file] = conversion
        if not self.settings.rfb_manter_zips:
            self.source.discard(file, self.data_paths.get_download_directory(self.month))
        progress.record_conversion(file, conversion.record.row_count)

    def _find_identical_conversion(
        self, partition: EntityPartition, file: SourceFile, path: Path
    ) -> StagedConversion | None:
        """Return an earlier conversion of a zip with the SHA-256 of `path`, or None.

        `path` is hashed only if an earlier zip has the same size, because the conversion computes the hash too.
        """
        candidates_by_sha256 = {
            conversion.record.sha256: conversion
            for conversion in self._find_reusable_conversions(partition, file)
            if conversion.record.size == file.size
        }
        return candidates_by_sha256.get(compute_sha256(path)) if candidates_by_sha256 else None

    def _evaluate_and_promote(self, partitions: list[EntityPartition]) -> list[IngestionResult]:
        fingerprint = self.listing.fingerprint
        entities = {
            name: raw_entity
            for name, raw_entity in self.manifest.entities.items()
            if raw_entity.listing_fingerprint == fingerprint
        }
        for partition in partitions:
            records = {
                file.name: self.conversions[file].record for file in self.listing.get_entity_files(partition.entity)
            }
            raw_entity = EntityManifest(
                listing_fingerprint=fingerprint, missing_zips=self.listing.missing_zips, files=records
            )
            raw_entity.missing_zips += raw_entity.empty_zips
            entities[partition.entity.name] = raw_entity
            partition.store_rejects(self._list_conversions(partition))
        evaluator = RfbCheckEvaluator(self.data_paths, self.month, entities, self.settings, self.overrides)
        results = [
            self._build_result(partition, entities[partition.entity.name], evaluator) for partition in partitions
        ]

        for partition, result in zip(partitions, results, strict=True):
            name = partition.entity.name
            if result.passed:
                partition.promote_conversions(self._list_conversions(partition), entities[name])
                self.manifest.add_entity(name, entities[name])
            else:
                self.manifest.blocked_entities[name] = entities[name]
        if not self.listing.with_partners:
            self.manifest.blocked_entities.pop(PARTNERS.name, None)
        self.manifest.write(self.data_paths)
        for partition in partitions:
            if partition.entity.name not in self.manifest.blocked_entities:
                remove_path(partition.staging_directory)
        return results

    def _list_conversions(self, partition: EntityPartition) -> list[StagedConversion]:
        return [self.conversions[file] for file in self.listing.get_entity_files(partition.entity)]

    def _build_result(
        self, partition: EntityPartition, raw_entity: EntityManifest, evaluator: RfbCheckEvaluator
    ) -> IngestionResult:
        # Zips are converted concurrently, so the elapsed time is prorated by each entity's conversion time.
        time_fraction = sum(self.conversion_seconds.get(zip_name, 0) for zip_name in raw_entity.files) / (
            sum(self.conversion_seconds.values()) or 1
        )
        stored_result = _build_stored_result(partition, raw_entity, evaluator)
        return replace(
            stored_result,
            seconds=self.elapsed_s * time_fraction,
            is_reused=self.conversion_seconds.keys().isdisjoint(raw_entity.files),
        )


def evaluate_stored_entities(
    data_paths: DataPaths, month: Month, settings: Settings, overrides: Overrides, entities: Sequence[RfbEntity]
) -> list[IngestionResult]:
    """Evaluate the checks on the last ingestion of `entities`, even if a blocking check failed. No source access."""
    manifest = Manifest.read(data_paths, month)
    latest_entities = manifest.entities | manifest.blocked_entities
    partitions = [EntityPartition(data_paths, month, entity) for entity in entities]
    for partition in partitions:
        name = partition.entity.name
        is_stored = name in latest_entities and has_exact_parts(partition.directory, latest_entities[name].part_names)
        if not (is_stored or name in manifest.blocked_entities):
            raise RfbError(f"{month} has no raw data for rfb/{name}. Materialize the raw assets first.")
    evaluator = RfbCheckEvaluator(data_paths, month, latest_entities, settings, overrides)
    return [
        _build_stored_result(partition, latest_entities[partition.entity.name], evaluator) for partition in partitions
    ]


def _build_stored_result(
    partition: EntityPartition, raw_entity: EntityManifest, evaluator: RfbCheckEvaluator
) -> IngestionResult:
    return IngestionResult(
        asset=f"raw/rfb/{partition.entity.name}",
        directory=partition.directory,
        records_read=raw_entity.records_read,
        row_count=raw_entity.row_count,
        rejected_count=raw_entity.rejected_count,
        source_bytes=sum(file.size for file in raw_entity.files.values()),
        seconds=0,
        is_reused=True,
        check_results=evaluator.evaluate(partition.entity.name),
        extract_date=max(raw_entity.extract_dates, default=None),
    )
