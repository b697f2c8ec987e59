"""Detection of released months that need a rebuild although their source files are unchanged."""

from dataclasses import dataclass
from functools import cached_property

from rfb_assets.data_store import open_data_store
from rfb_assets.dbt_runner.project import compute_current_configuration_hash
from rfb_assets.history.coverage import find_registry
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Catalog, Overrides, Release
from rfb_assets.storage.integrity import CorruptFile
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.restricted import find_restricted_tables, has_partners
from rfb_assets.storage.retention import get_retained_months

CONFIGURATION_CHANGED = "built with other models or settings"
OUTDATED = "built by an older transform version"


@dataclass(frozen=True)
class RepairDetector:
    data_paths: DataPaths
    settings: Settings
    catalog: Catalog

    @cached_property
    def corrupt_files(self) -> list[CorruptFile]:
        return open_data_store(self.settings).find_corrupt_files(self.catalog)

    @cached_property
    def configuration_hash(self) -> str:
        return compute_current_configuration_hash(self.settings)

    @cached_property
    def reasons(self) -> dict[Month, str]:
        """The reason for the rebuild of each month that needs one."""
        months = sorted({release.month for release in self.catalog.releases})
        releases = filter(None, map(self.catalog.get_active_release, months))
        return {release.month: reason for release in releases if (reason := self._find_reason(release))}

    def _find_reason(self, release: Release) -> str | None:
        if any(corrupt_file.month == release.month for corrupt_file in self.corrupt_files):
            return "has corrupt files"
        if release.is_outdated and self._is_in_use(release):
            return OUTDATED
        if self.is_needed_for_feed(release):
            return "needed again for a change feed"
        if (
            release is self.catalog.current
            and release.configuration_hash != self.configuration_hash
            and not self._is_configuration_rolled_back(release)
        ):
            return CONFIGURATION_CHANGED
        if release is self.catalog.current and self._lacks_restricted_tables(release):
            return "its restricted table of partners is missing or corrupt"
        return None

    def _lacks_restricted_tables(self, release: Release) -> bool:
        # A shared store never holds restricted tables, so each of its machines would rebuild the month.
        is_expected = (
            self.settings.rfb_socios and has_partners(release) and not open_data_store(self.settings).is_shared
        )
        return is_expected and not find_restricted_tables(self.data_paths, release)

    def _is_configuration_rolled_back(self, current: Release) -> bool:
        """Return whether rebuilding `current` would reapply models or settings that were rolled back."""
        return any(
            release.sequence_number > current.sequence_number or release.source_digest == current.source_digest
            for release in self.catalog.releases
            if release.is_rolled_back and release.configuration_hash == self.configuration_hash
        )

    def _is_in_use(self, release: Release) -> bool:
        """Return whether `release` is current, or retained with its raw tables. Other releases are migrated instead."""
        is_retained = release.month in get_retained_months(self.catalog, self.settings)
        return release is self.catalog.current or (is_retained and self.has_raw(release))

    def is_needed_for_feed(self, release: Release) -> bool:
        """Return whether a missing or corrupt comparison needs the registry of `release`, which is lost."""
        month, is_needed = release.month, False
        neighbors = (self.catalog.get_previous_release(month), self.catalog.get_next_release(month))
        for adjacent in filter(None, neighbors):
            if feed := self.catalog.get_feed_partition(max(month, adjacent.month)):
                is_needed |= any(
                    file.path in feed.get_checksums_by_path(self.data_paths) for file in self.corrupt_files
                )
            else:
                is_needed |= month in adjacent.awaited_months and adjacent.has_registry(self.data_paths)
        return is_needed and not find_registry(self.data_paths, self.catalog, release)

    def has_raw(self, release: Release) -> bool:
        """Return whether `release` can be rebuilt from its stored raw tables, without the source."""
        manifest = Manifest.read(self.data_paths, release.month)
        if (
            manifest.listing_fingerprint is None
            or manifest.blocked_entities
            or (self.settings.rfb_socios and not manifest.partners)
            or manifest.rfb_digest != release.source_digest
        ):
            return False
        return open_data_store(self.settings).has_rfb_raw(self.catalog, manifest)


def get_rebuild_overrides(release: Release) -> Overrides:
    """Return the overrides that `release` was built with, without `force`, for a rebuild from the same files."""
    return release.overrides.model_copy(update={"force": False})
