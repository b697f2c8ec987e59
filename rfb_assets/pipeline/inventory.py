"""The materialized partitions of each asset, as read from the data store."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rfb_assets.data_store import open_data_store
from rfb_assets.dbt_runner.build_cache import read_built_models
from rfb_assets.dbt_runner.dag import load_enabled_nodes
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.source_schemas import BD_TABLES, get_rfb_entities
from rfb_assets.storage.catalog import FEED, HISTORY_TABLES, SUMMARY, VERSIONS, Catalog, Release
from rfb_assets.storage.gold import get_history_file_name, get_table_name
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import list_months
from rfb_assets.storage.restricted import has_partners

ALERTS = "alertas"
RELEASE = "release"
REPORT = "relatorio_caso"
RETENTION = "retention"
S3_REPLICA = "sync_s3"
MOTHERDUCK_REPLICA = "motherduck"
# The output of these assets is outside the data directory, so the inventory cannot determine whether they ran.
REPLICA_ASSETS = (S3_REPLICA, MOTHERDUCK_REPLICA)

NOT_RETAINED = "None. The month is released, and these files are not retained."
NO_FEED = "None. A change feed needs complete releases of this month and an earlier one."
NO_VERSIONS = "None. Row versions need the registries of this month and an earlier one."
NO_SUMMARY = "None. An incomplete month writes no history."


@dataclass(frozen=True)
class AssetPartition:
    """One month of an asset. `location` is a path, a URL, the reason why there are no files, or None if unspecified."""

    location: Path | str | None = None
    row_count: int | None = None


type NamedPartitions = Iterator[tuple[str, AssetPartition]]


def list_gold_assets(with_partners: bool = True) -> list[str]:
    """Return the assets that describe the current release."""
    return [
        *(node.name for node in load_enabled_nodes(with_partners).values() if node.is_gold),
        RELEASE,
        VERSIONS,
        FEED,
        REPORT,
    ]


def list_assets(with_partners: bool) -> list[str]:
    raw_assets = [
        *(f"raw/rfb/{name}" for name in get_rfb_entities(with_partners)),
        *(f"raw/bd/{name}" for name in BD_TABLES),
    ]
    models = [node.name for node in load_enabled_nodes(with_partners).values() if not (node.is_test or node.is_gold)]
    return [*raw_assets, *models, *list_gold_assets(with_partners), ALERTS, RETENTION, *REPLICA_ASSETS]


class Inventory:
    """The materialized partitions: those with files in the store, and those whose files were pruned after release."""

    def __init__(self, settings: Settings) -> None:
        self.store, self.data_paths = open_data_store(settings), settings.data_paths
        self.catalog = Catalog.read(self.data_paths)
        self.partitions: dict[str, dict[Month, AssetPartition]] = {
            name: {} for name in list_assets(settings.rfb_socios)
        }
        months = {release.month for release in self.catalog.releases}
        releases = list(filter(None, map(self.catalog.get_active_release, months)))
        # Later entries overwrite earlier entries, so a release takes precedence over a newer unreleased build.
        for release in releases:
            self._add_partitions(release.month, self._iter_expired_partitions(release))
        for month in list_months(self.data_paths.manifests, ".json"):
            self._add_partitions(month, self._iter_raw_partitions(Manifest.read(self.data_paths, month)))
        for month in list_months(self.data_paths.builds):
            self._add_partitions(month, self._iter_built_partitions(month))
        for release in releases:
            self._add_partitions(release.month, self._iter_released_partitions(release))

    def get_display_month(self, asset_name: str) -> Month | None:
        """Return the newest month of `asset_name`, for display. For a gold asset, it is at most the current month."""
        current = self.catalog.current
        months = self.partitions[asset_name].keys()
        if current and asset_name in list_gold_assets():
            return max((month for month in months if month <= current.month), default=None)
        return max(months, default=None)

    def _add_partitions(self, month: Month, partitions: NamedPartitions) -> None:
        for name, partition in partitions:
            if name in self.partitions:  # an old release may have a table that the project has since dropped
                self.partitions[name][month] = partition

    def _iter_expired_partitions(self, release: Release) -> NamedPartitions:
        is_current = release is self.catalog.current
        for name in set(list_assets(has_partners(release))).difference(
            list_gold_assets() if is_current else [RELEASE, *HISTORY_TABLES]
        ):
            # With a shared store, another machine's local directory may still have the files.
            is_unspecified = name in (ALERTS, RETENTION, *REPLICA_ASSETS) or (self.store.is_shared and is_current)
            yield name, AssetPartition(None if is_unspecified else NOT_RETAINED)

    def _iter_raw_partitions(self, manifest: Manifest) -> NamedPartitions:
        # After a blocking check rejects an entity's latest zips, its earlier files are not valid inputs.
        blocked_assets = {f"raw/rfb/{name}" for name in manifest.blocked_entities}
        for raw in manifest.list_partitions(self.data_paths):
            if raw.asset not in blocked_assets and self.store.has_raw_partition(self.catalog, manifest, raw):
                yield raw.asset, AssetPartition(None if self.store.is_shared else raw.directory, raw.row_count)

    def _iter_built_partitions(self, month: Month) -> NamedPartitions:
        released_assets = list_gold_assets() if self.catalog.get_active_release(month) else []
        for name, row_count in read_built_models(self.data_paths, month).items():
            if name not in released_assets:
                yield name, AssetPartition(row_count=row_count)

    def _iter_released_partitions(self, release: Release) -> NamedPartitions:
        data_paths, store, catalog, month = self.data_paths, self.store, self.catalog, release.month
        is_current, has_tables = release is catalog.current, store.has_tables(catalog, release)
        if has_tables:
            directory = data_paths.gold if is_current else release.get_directory(data_paths)
            entries = {get_table_name(name): name.split("/")[0] for name in release.file_names}
            for table in entries.keys() & release.row_counts.keys():
                yield table, AssetPartition(store.get_location(directory / entries[table]), release.row_counts[table])

        summary = AssetPartition(self._get_history_location(SUMMARY, month), release.row_counts.get(SUMMARY))
        summary = summary if release.is_complete else AssetPartition(NO_SUMMARY)
        if has_history := not release.is_complete or store.has_summary(release):
            yield SUMMARY, summary
        if has_tables if is_current else has_history:
            # For a release that is not current, gold/ contains only its history files.
            yield RELEASE, AssetPartition(store.get_location(data_paths.gold) if is_current else summary.location)

        feed = catalog.get_feed_partition(month)
        if feed and store.has_feed(feed):
            yield FEED, AssetPartition(self._get_history_location(FEED, month), feed.row_count)
            versions = feed.versions and AssetPartition(
                self._get_history_location(VERSIONS, month), feed.versions.row_count
            )
            yield VERSIONS, versions or AssetPartition(NO_VERSIONS)
        elif not (feed or (release.is_complete and month.add_months(-1) in catalog.months)):
            yield from ((FEED, AssetPartition(NO_FEED)), (VERSIONS, AssetPartition(NO_VERSIONS)))

        if store.is_shared:
            yield REPORT, AssetPartition()  # the report is not uploaded
        elif data_paths.get_report_path(month).exists():
            yield REPORT, AssetPartition(data_paths.get_report_path(month))

    def _get_history_location(self, table: str, month: Month) -> Path | str:
        return self.store.get_location(self.data_paths.gold / get_history_file_name(table, month))
