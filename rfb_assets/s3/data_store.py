"""The `DataStore` of a RAIZ_DADOS that is a bucket. The local data directory is its cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.s3 import pull
from rfb_assets.s3.bucket import open_bucket
from rfb_assets.s3.object_keys import get_object_key, is_immutable, list_history_paths, list_release_paths
from rfb_assets.s3.push import push_data_directory
from rfb_assets.s3.transfers import TransferManager, lock_transfers
from rfb_assets.s3.watchlists import put_revision, sync_watchlist_files
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Catalog, FeedPartition, Release
from rfb_assets.storage.documents import RevisedDocument
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.integrity import CorruptFile
from rfb_assets.storage.locks import lock_month
from rfb_assets.storage.manifest import Manifest, RawPartition
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.retention import find_expired_raw_files, get_retained_months


@dataclass(frozen=True)
class S3DataStore:
    """The `has_*` methods make no request: the bucket holds every file that the catalog lists and retention keeps."""

    data_paths: DataPaths
    settings: Settings
    is_shared = True

    def update_local_directory(self, *, with_tables: bool = False) -> None:
        (self.pull_gold if with_tables else self.pull_state)()

    def pull_state(self) -> None:
        with open_bucket(self.settings.raiz_dados, self.settings) as bucket:
            pull.download_state(self.data_paths, bucket)

    def pull_audit_trail(self) -> None:
        with open_bucket(self.settings.raiz_dados, self.settings) as bucket, lock_transfers(self.data_paths, "pull"):
            transfers = TransferManager(self.data_paths, bucket)
            transfers.refresh_listing(self.data_paths.history)
            pull.download_audit_trail(transfers)

    def pull_gold(self, *, with_rollback_target: bool = False) -> None:
        data_paths = self.data_paths
        with self._pull_current_release() as transfers:
            catalog = Catalog.read(data_paths)
            if with_rollback_target and catalog.rollback_target:
                # A rollback can make an earlier summary and feed visible again.
                paths = [
                    path for release in catalog.retained_releases for path in list_release_paths(data_paths, release)
                ]
                transfers.download_files([*paths, *list_history_paths(data_paths, catalog)])
            elif (current := catalog.current) and not current.is_intact(data_paths):
                missing_path = next(path for path in list_release_paths(data_paths, current) if not path.exists())
                raise RfbError(
                    f"{transfers.bucket.get_url(get_object_key(data_paths, missing_path))} is missing. "
                    f"Retry. If the object is still missing, rebuild it with `rfb run --month {current.month}`."
                )

    def pull_adjacent_months(self, month: Month) -> None:
        with self._pull_current_release() as transfers:
            pull.download_feed_inputs(transfers, month)

    def pull_month(self, month: Month) -> None:
        with lock_month(self.data_paths, month), self._pull_current_release() as transfers:
            pull.download_feed_inputs(transfers, month)
            pull.download_raw(transfers, month)

    @contextmanager
    def _pull_current_release(self) -> Iterator[TransferManager]:
        """Download the state and gold, then yield the transfer manager while the pull lock is still held."""
        data_paths = self.data_paths
        with open_bucket(self.settings.raiz_dados, self.settings) as bucket, lock_transfers(data_paths, "pull"):
            pull.download_state(data_paths, bucket)
            transfers, gold = TransferManager(data_paths, bucket), GoldSnapshot.read(data_paths)
            transfers.refresh_listing(data_paths.releases, data_paths.history)
            paths = [*gold.files.values(), *gold.street_paths]
            transfers.download_files(path for path in paths if is_immutable(data_paths, path))
            pull.download_audit_trail(transfers)
            refresh_mirror(data_paths)
            yield transfers

    def push_missing_files(self) -> None:
        push_data_directory(self.data_paths, self.settings, self.settings.raiz_dados)

    def sync_watchlists(self) -> None:
        with open_bucket(self.settings.raiz_dados, self.settings) as bucket:
            sync_watchlist_files(TransferManager(self.data_paths, bucket), self.settings, download=True)

    def commit_revision(self, path: Path, document: RevisedDocument) -> bool:
        document.increment_revision()
        with open_bucket(self.settings.raiz_dados, self.settings) as bucket:
            if is_committed := put_revision(TransferManager(self.data_paths, bucket), self.settings, path, document):
                document.save(path)
        return is_committed

    def get_location(self, path: Path) -> str:
        return f"{self.settings.raiz_dados}/{path.relative_to(self.data_paths.root).as_posix()}"

    def find_corrupt_files(self, catalog: Catalog) -> list[CorruptFile]:
        return []  # the next pull replaces a corrupt local file

    def has_current_mirror(self, catalog: Catalog) -> bool:
        return True

    def has_tables(self, catalog: Catalog, release: Release) -> bool:
        return release in catalog.retained_releases

    def has_summary(self, release: Release) -> bool:
        return True

    def has_feed(self, feed: FeedPartition) -> bool:
        return True

    def has_raw_partition(self, catalog: Catalog, manifest: Manifest, partition: RawPartition) -> bool:
        return set(partition.paths).isdisjoint(
            find_expired_raw_files(self.data_paths, catalog, manifest, self.settings)
        )

    def has_rfb_raw(self, catalog: Catalog, manifest: Manifest) -> bool:
        return manifest.month in get_retained_months(catalog, self.settings)
