"""Upload the data directory. Each file is uploaded before the manifest or catalog that lists it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rfb_assets.errors import BlockingCheckError, RfbError
from rfb_assets.month import Month
from rfb_assets.s3.bucket import open_bucket
from rfb_assets.s3.documents import (
    ATTEMPTS,
    MANIFESTS,
    MonthlyDocumentStore,
    read_catalog,
    retry_on_conflict,
    serialize_document,
)
from rfb_assets.s3.gold_mirror import refresh_bucket_mirror
from rfb_assets.s3.object_keys import (
    get_object_key,
    list_audit_paths,
    list_history_paths,
    list_release_paths,
)
from rfb_assets.s3.public_access import PublicAccessFilter
from rfb_assets.s3.retention import prune_bucket
from rfb_assets.s3.transfers import TransferManager, lock_transfers
from rfb_assets.s3.watchlists import sync_watchlist_files
from rfb_assets.settings import Settings
from rfb_assets.storage.audit_trail import LINEAGE, RUN_SUMMARY, TEST_HISTORY
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.documents import StoredDocument
from rfb_assets.storage.files import remove_path
from rfb_assets.storage.integrity import find_corrupt_paths
from rfb_assets.storage.locks import MonthLockedError, lock_catalog, lock_month
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import STREETS, DataPaths, list_months
from rfb_assets.storage.retention import find_expired_raw_files, find_expired_release_files
from rfb_assets.storage.sanctions import get_sanctions_path


@dataclass(frozen=True)
class SyncResult:
    uploaded_count: int
    skipped_count: int
    byte_count: int
    month: Month | None  # the month of the bucket's current release, which may be newer than the local release


def push_data_directory(data_paths: DataPaths, settings: Settings, url: str) -> SyncResult:
    """Upload the files that the bucket at `url` lacks. The only local change is to the ETag cache."""
    with open_bucket(url, settings) as bucket, lock_transfers(data_paths, "push"):
        transfers = TransferManager(data_paths, bucket)
        try:
            _PushOperation(transfers, settings).run()
        finally:
            remove_path(transfers.upload_directory)
        catalog = refresh_bucket_mirror(data_paths, bucket)
        prune_bucket(data_paths, bucket, settings, uploaded_keys=transfers.uploaded_sizes.keys())
    sizes, month = transfers.uploaded_sizes, catalog.current.month if catalog.current else None
    return SyncResult(len(sizes), len(transfers.skipped_keys - sizes.keys()), sum(sizes.values()), month)


class _PushOperation:
    def __init__(self, transfers: TransferManager, settings: Settings) -> None:
        self.transfers, self.settings = transfers, settings
        self.data_paths, self.bucket = transfers.data_paths, transfers.bucket
        self.access_filter = PublicAccessFilter(transfers, settings)

    def run(self) -> None:
        if self.settings.rfb_s3_apenas_gold:
            self._upload_releases()
            return
        catalog = read_catalog(self.data_paths, self.bucket)[0].merge(Catalog.read(self.data_paths))
        self.transfers.refresh_listing(self.data_paths.raw)
        self._upload_documents(MANIFESTS, partial(self._list_raw_files, catalog))
        self._upload_releases()
        sync_watchlist_files(self.transfers, self.settings, download=False)
        # Upload the attempt documents last, because a "passed" attempt stops other machines from running the month.
        self._upload_documents(ATTEMPTS, lambda _: iter(()))

    def _upload_documents[Document: StoredDocument](
        self, store: MonthlyDocumentStore[Document], list_files: Callable[[Document], Iterator[Path]]
    ) -> None:
        remote_documents = store.read_remote_documents(self.data_paths, self.bucket)
        for month in list_months(store.get_directory(self.data_paths), ".json"):
            with suppress(MonthLockedError):  # the run that holds the month lock uploads that month
                self._upload_document(store, list_files, month, *remote_documents.get(month, (None, None)))

    def _upload_document[Document: StoredDocument](
        self,
        store: MonthlyDocumentStore[Document],
        list_files: Callable[[Document], Iterator[Path]],
        month: Month,
        remote: Document | None,
        etag: str | None,
    ) -> None:
        path = store.get_path(self.data_paths, month)
        key = get_object_key(self.data_paths, path)
        for _ in retry_on_conflict(self.bucket, key):
            with lock_month(self.data_paths, month, timeout_s=0):
                local = store.model.load(path)
                if not local or (remote and store.is_newer(remote, local)):
                    return
                self.transfers.queue_uploads(self.access_filter.filter_uploadable(list_files(local)))
            self.transfers.upload_queued()
            if self._put_document(key, local, remote, etag):
                return
            remote, etag = store.read(self.data_paths, self.bucket, month)
            self.transfers.refresh_listing(self.data_paths.raw)

    def _put_document[Document: StoredDocument](
        self, key: str, local: Document, remote: Document | None, etag: str | None
    ) -> bool:
        """Upload the `local` document to `key` if its ETag is still `etag`, and return whether the bucket has it."""
        if local == remote:
            self.transfers.skipped_keys.add(key)
        elif self.bucket.put_if_match(key, content := serialize_document(local), etag):
            self.transfers.uploaded_sizes[key] = len(content)
        else:
            return False
        return True

    def _list_raw_files(self, catalog: Catalog, manifest: Manifest) -> Iterator[Path]:
        expired_paths = set(find_expired_raw_files(self.data_paths, catalog, manifest, self.settings))
        for partition in manifest.list_partitions(self.data_paths):
            if partition.is_complete:
                yield from set(partition.paths) - expired_paths
        for entity in manifest.entities | manifest.blocked_entities:
            yield from self.data_paths.get_rejects_directory(entity, manifest.month).glob("*.parquet")

    def _upload_releases(self) -> None:
        key = get_object_key(self.data_paths, self.data_paths.catalog)
        for _ in retry_on_conflict(self.bucket, key):
            remote, etag = read_catalog(self.data_paths, self.bucket)
            self.transfers.refresh_listing(self.data_paths.releases, self.data_paths.history)
            with lock_catalog(self.data_paths):
                merged_catalog = remote.merge(Catalog.read(self.data_paths))
                corrupt_paths = find_corrupt_paths(self.data_paths, merged_catalog)
                intact_paths = set(filter(Path.exists, self._list_release_files(merged_catalog))) - corrupt_paths
                self._validate_current_release(merged_catalog, remote, intact_paths)
                self.transfers.queue_uploads([*intact_paths, *filter(Path.exists, self._list_audit_files())])
            self.transfers.upload_queued()
            if not merged_catalog.releases or self._put_document(key, merged_catalog, remote, etag):
                return

    def _validate_current_release(self, merged_catalog: Catalog, remote: Catalog, intact_paths: set[Path]) -> None:
        if not (current := merged_catalog.current):
            return
        month, is_new = current.month, current.id not in {release.id for release in remote.releases}
        if is_new and not current.is_complete and remote.months:
            raise BlockingCheckError(
                f"{month} is incomplete, and never replaces the complete month {max(remote.months)} "
                f"in {self.bucket.get_url()}. Wait for its missing files, or sync to another prefix."
            )
        release_paths = list_release_paths(self.data_paths, current)
        if missing_path := next(
            (path for path in release_paths if not (self.transfers.is_in_bucket(path) or path in intact_paths)), None
        ):
            current.raise_if_outdated()
            raise RfbError(
                f"{get_object_key(self.data_paths, missing_path)} is neither in {self.bucket.get_url()} nor intact "
                f"locally, so the bucket's catalog was not changed. "
                f"Rebuild the file with `rfb run --month {month}`."
            )

    def _list_release_files(self, catalog: Catalog) -> list[Path]:
        up_to_date_releases = [release for release in catalog.releases if not release.is_outdated]
        table_paths = {path for release in up_to_date_releases for path in list_release_paths(self.data_paths, release)}
        return [
            *(table_paths - find_expired_release_files(self.data_paths, catalog, self.settings)),
            # An earlier version's street may have become a home address, so it is treated like raw.
            *self.access_filter.filter_uploadable(
                path
                for path in list_history_paths(self.data_paths, catalog)
                if not (self.settings.rfb_s3_apenas_gold and path.parent.name == STREETS)
            ),
        ]

    def _list_audit_files(self) -> Iterator[Path]:
        for table in (TEST_HISTORY, LINEAGE):
            yield from (self.data_paths.history / table).glob("*/*.parquet")
        yield get_sanctions_path(self.data_paths)
        # The local summary omits the runs whose audit files were not downloaded.
        if all(path.exists() for path in list_audit_paths(self.data_paths, self.transfers.objects)):
            yield self.data_paths.history / f"{RUN_SUMMARY}.parquet"
