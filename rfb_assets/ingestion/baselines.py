"""Find the baseline row counts of the shrinkage check. Rolled-back releases and incomplete months are excluded."""

from dataclasses import dataclass

from rfb_assets.month import Month
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import DataPaths, list_months


@dataclass(frozen=True)
class RowCountBaseline:
    row_count: int
    label: str  # The text that identifies the baseline in the check's message, after "fewer than in".


@dataclass(frozen=True)
class BaselineFinder:
    data_paths: DataPaths
    catalog: Catalog
    month: Month

    def find_same_month_baseline(self, entity_name: str) -> RowCountBaseline | None:
        row_count = self._get_row_count(self.month, entity_name) if self.month in self.catalog.months else None
        return RowCountBaseline(row_count, f"the release of {self.month}") if row_count else None

    def find_earlier_month_baseline(self, entity_name: str) -> RowCountBaseline | None:
        for month in reversed(list_months(self.data_paths.manifests, ".json")):
            if month < self.month and (row_count := self._get_row_count(month, entity_name)):
                return RowCountBaseline(row_count, month)
        return None

    def _get_row_count(self, month: Month, entity_name: str) -> int | None:
        """Return the row count of `entity_name` in the release of `month`, or in its raw data if it has no release."""
        manifest = Manifest.read(self.data_paths, month)
        if release := self.catalog.months.get(month):
            return manifest.get_row_count(entity_name, release.listing_fingerprint)
        raw_entity = manifest.entities.get(entity_name)
        return (
            raw_entity.row_count
            if raw_entity and not raw_entity.missing_zips and not self.catalog.get_rolled_back_releases(month)
            else None
        )
