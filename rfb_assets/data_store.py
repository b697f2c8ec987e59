"""The durable store that RAIZ_DADOS names: a local directory, or an S3 bucket that a local directory caches."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from rfb_assets.month import Month
from rfb_assets.settings import Settings, is_url
from rfb_assets.source_schemas import get_rfb_entities
from rfb_assets.storage.catalog import Catalog, FeedPartition, Release
from rfb_assets.storage.documents import RevisedDocument
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.gold_mirror import has_current_tables
from rfb_assets.storage.integrity import CorruptFile
from rfb_assets.storage.maintenance import repair_data_directory
from rfb_assets.storage.manifest import Manifest, RawPartition
from rfb_assets.storage.paths import DataPaths


class DataStore(Protocol):
    """The operations that differ between a local directory and a bucket."""

    @property
    def is_shared(self) -> bool:
        """Whether other machines may write to the store, each through its own local directory."""

    def update_local_directory(self, *, with_tables: bool = False) -> None:
        """Synchronize the local directory with the store. `with_tables` also downloads the current release."""

    def pull_state(self) -> None:
        """Download the catalog, manifests and attempts. The catalog may then list files that are not local."""

    def pull_audit_trail(self) -> None:
        """Download the test history and the lineage of every machine's runs."""

    def pull_gold(self, *, with_rollback_target: bool = False) -> None:
        """Download the state, the current release and the visible history, and mirror them in gold/."""

    def pull_adjacent_months(self, month: Month) -> None:
        """Download gold, and the registries needed to compute the change feeds of `month` and the next month."""

    def pull_month(self, month: Month) -> None:
        """Download the inputs of a run of `month`: gold, adjacent months, raw tables and the nearest BD snapshot."""

    def push_missing_files(self) -> None:
        """Upload the local files that the store lacks."""

    def sync_watchlists(self) -> None:
        """Exchange the newer files of the watchlists and their alerts with the store, in both directions."""

    def commit_revision(self, path: Path, document: RevisedDocument) -> bool:
        """Store the next revision of `document` at `path`. Return False if another machine stored one first."""

    def get_location(self, path: Path) -> Path | str:
        """Return the location of the local `path` that is the same on every machine that uses the store."""

    def find_corrupt_files(self, catalog: Catalog) -> list[CorruptFile]:
        """Return the files of gold that are missing or fail their checksum, and that only a rebuild restores."""

    def has_current_mirror(self, catalog: Catalog) -> bool:
        """Return whether gold/ holds the current release of `catalog`, or will after the next pull."""

    def has_tables(self, catalog: Catalog, release: Release) -> bool: ...

    def has_summary(self, release: Release) -> bool: ...

    def has_feed(self, feed: FeedPartition) -> bool: ...

    def has_raw_partition(self, catalog: Catalog, manifest: Manifest, partition: RawPartition) -> bool: ...

    def has_rfb_raw(self, catalog: Catalog, manifest: Manifest) -> bool:
        """Return whether the store has every RFB partition of `manifest`, whose month is released."""


def open_data_store(settings: Settings) -> DataStore:
    if not is_url(settings.raiz_dados):
        return LocalDataStore(settings.data_paths)
    from rfb_assets.s3.data_store import S3DataStore

    return S3DataStore(settings.data_paths, settings)


@dataclass(frozen=True)
class LocalDataStore:
    data_paths: DataPaths
    is_shared = False

    def update_local_directory(self, *, with_tables: bool = False) -> None:
        paths = self.data_paths
        # The user may have read-only access to the data directory.
        if os.access(paths.root, os.W_OK) and (paths.raw.exists() or paths.releases.exists()):
            repair_data_directory(paths)

    def _skip_transfer(self, *_: object, **__: object) -> None:
        """Do nothing, because the local directory is the store."""

    pull_state = pull_audit_trail = pull_gold = pull_adjacent_months = pull_month = push_missing_files = _skip_transfer
    sync_watchlists = _skip_transfer

    def commit_revision(self, path: Path, document: RevisedDocument) -> bool:
        document.save_revision(path)
        return True

    def get_location(self, path: Path) -> Path:
        return path

    def find_corrupt_files(self, catalog: Catalog) -> list[CorruptFile]:
        return GoldSnapshot(self.data_paths, catalog).find_corrupt_files()

    def has_current_mirror(self, catalog: Catalog) -> bool:
        return has_current_tables(GoldSnapshot(self.data_paths, catalog))

    def has_tables(self, catalog: Catalog, release: Release) -> bool:
        return release.is_intact(self.data_paths)

    def has_summary(self, release: Release) -> bool:
        return release.has_summary(self.data_paths)

    def has_feed(self, feed: FeedPartition) -> bool:
        return feed.is_intact(self.data_paths)

    def has_raw_partition(self, catalog: Catalog, manifest: Manifest, partition: RawPartition) -> bool:
        return partition.is_complete

    def has_rfb_raw(self, catalog: Catalog, manifest: Manifest) -> bool:
        assets = {f"raw/rfb/{name}" for name in get_rfb_entities(bool(manifest.partners))}
        return all(raw.is_complete for raw in manifest.list_partitions(self.data_paths) if raw.asset in assets)
