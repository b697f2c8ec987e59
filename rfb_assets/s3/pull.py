"""The steps that download files from the bucket to the data directory."""

import logging
from contextlib import suppress
from itertools import product

import pyarrow.parquet as pq

from rfb_assets.month import Month
from rfb_assets.s3.bucket import Bucket
from rfb_assets.s3.documents import ATTEMPTS, MANIFESTS, MonthlyDocumentStore, read_catalog
from rfb_assets.s3.object_keys import list_audit_paths, list_parquet_paths
from rfb_assets.s3.transfers import TransferManager
from rfb_assets.source_schemas import BD_TABLES
from rfb_assets.storage.audit_trail import write_run_summary
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.documents import StoredDocument
from rfb_assets.storage.locks import MonthLockedError, lock_catalog, lock_month
from rfb_assets.storage.manifest import Manifest, RawPartition
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.rejects import REJECTED_RECORDS

log = logging.getLogger(__name__)

# The change feed reads the rejects of these entities, to distinguish a malformed record from a removed one.
FEED_REJECT_ENTITIES = ("estabelecimentos", "simples")


def download_state(data_paths: DataPaths, bucket: Bucket) -> None:
    """Merge the catalog of `bucket` into the local one, and download its newer manifests and attempts."""
    data_paths.create()
    remote_catalog, _ = read_catalog(data_paths, bucket)
    with lock_catalog(data_paths):
        local_catalog = Catalog.read(data_paths)
        if (merged_catalog := remote_catalog.merge(local_catalog)) != local_catalog:
            merged_catalog.write(data_paths)
    _download_documents(data_paths, bucket, MANIFESTS)
    _download_documents(data_paths, bucket, ATTEMPTS)


def _download_documents[Document: StoredDocument](
    data_paths: DataPaths, bucket: Bucket, store: MonthlyDocumentStore[Document]
) -> None:
    for month, (remote_document, _) in store.read_remote_documents(data_paths, bucket).items():
        path = store.get_path(data_paths, month)
        # Double-checked locking: a sensor tick with nothing to download must not take a lock that a run needs.
        if remote_document and store.is_newer(remote_document, store.model.load(path)):
            with suppress(MonthLockedError), lock_month(data_paths, month, timeout_s=0):
                if store.is_newer(remote_document, store.model.load(path)):
                    remote_document.save(path)


def download_audit_trail(transfers: TransferManager) -> None:
    data_paths = transfers.data_paths
    with lock_catalog(data_paths):  # a local run may be rewriting its audit files
        if transfers.download_files(list_audit_paths(data_paths, transfers.objects)):
            write_run_summary(data_paths)


def download_feed_inputs(transfers: TransferManager, month: Month) -> None:
    """Download every comparison, and the registries and rejects of `month` and of the nearest released months."""
    data_paths, catalog = transfers.data_paths, Catalog.read(transfers.data_paths)
    releases = [
        *filter(None, (catalog.get_previous_release(month), catalog.months.get(month), catalog.get_next_release(month)))
    ]
    transfers.download_files(
        path for feed in catalog.feed_partitions for path in feed.get_checksums_by_path(data_paths)
    )
    transfers.download_files(
        release.get_table_path(data_paths, REJECTED_RECORDS)
        for release in releases
        if REJECTED_RECORDS in release.row_counts
    )
    transfers.download_files(path for release in releases for path in release.get_registry_paths(data_paths))
    for release, entity in product(releases, FEED_REJECT_ENTITIES):
        directory = data_paths.get_rejects_directory(entity, release.month)
        transfers.refresh_listing(directory)
        transfers.download_files(list_parquet_paths(data_paths, directory, transfers.objects))


def download_raw(transfers: TransferManager, month: Month) -> None:
    """Download the raw partitions and rejects of `month`, and the nearest complete snapshot of each BD table."""
    data_paths, missing_assets = transfers.data_paths, {f"raw/bd/{table}" for table in BD_TABLES}
    transfers.refresh_listing(data_paths.raw)
    manifest = Manifest.read(data_paths, month)
    for partition in manifest.list_partitions(data_paths):
        _download_partition(transfers, partition)
    for entity in manifest.entities | manifest.blocked_entities:
        directory = data_paths.get_rejects_directory(entity, month)
        transfers.download_files(list_parquet_paths(data_paths, directory, transfers.objects))
    for candidate in Manifest.iter_nearest_manifests(data_paths, month):
        if not missing_assets:
            break
        with suppress(MonthLockedError), lock_month(data_paths, candidate.month, timeout_s=0):
            for partition in candidate.list_partitions(data_paths):
                if partition.asset in missing_assets and _download_partition(transfers, partition):
                    missing_assets.remove(partition.asset)


def _download_partition(transfers: TransferManager, partition: RawPartition) -> bool:
    """Download `partition` if the bucket has all of its parts, and return whether it is now complete locally."""
    directory, paths = partition.directory, partition.paths
    if paths and all(map(transfers.is_in_bucket, paths)):
        # An interrupted sync of a reconversion leaves parts of both conversions under the same names.
        if transfers.download_files(paths) and (
            (row_count := sum(pq.read_metadata(path).num_rows for path in paths)) != partition.row_count
        ):
            message = "Discarded the bucket's copy of %s: its manifest lists %s rows, but it has %s."
            log.warning(message, directory, partition.row_count, row_count)
            paths = []
        for path in set(directory.glob("*.parquet")) - set(paths):
            path.unlink()
    return partition.is_complete
