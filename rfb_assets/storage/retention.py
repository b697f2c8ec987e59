"""Delete the RFB raw files, zips, builds and old releases of months that are released and not in use."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from rfb_assets.month import MONTH_PATTERN, Month
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import VERSION_FILE, Catalog, Release, ReleaseMetadata
from rfb_assets.storage.files import get_disk_usage, remove_path
from rfb_assets.storage.locks import MonthLockedError, lock_catalog, lock_month
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.migrations import find_superseded_history_files
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.reader_locks import try_exclude_readers
from rfb_assets.storage.restricted import (
    PARTNER_BRIDGE,
    REJECTED_PARTNERS,
    describe_remaining_raw,
    find_expired_restricted_paths,
)

log = logging.getLogger(__name__)


def get_retained_months(catalog: Catalog, settings: Settings) -> list[Month]:
    return list(catalog.months)[-settings.rfb_meses_retidos :]


def prune_data_directory(data_paths: DataPaths, settings: Settings, *, dry_run: bool = False) -> dict[Path, int]:
    """Delete the expired paths, and return the size of each in bytes. With `dry_run`, nothing is deleted."""
    removed_sizes: dict[Path, int] = {}

    def remove_paths(paths: Iterable[Path]) -> None:
        for path in filter(Path.exists, list(paths)):
            removed_sizes[path] = get_disk_usage(path)
            if not dry_run:
                remove_path(path)
                _remove_empty_parents(path, data_paths)

    with lock_catalog(data_paths):
        catalog = Catalog.read(data_paths)
        for month in sorted({release.month for release in catalog.releases}):
            with suppress(MonthLockedError), lock_month(data_paths, month, timeout_s=0):
                remove_paths(_find_expired_working_files(data_paths, catalog, month, settings))
                for release in catalog.releases:
                    if release.month == month and release is not catalog.current:
                        with try_exclude_readers(release.get_directory(data_paths) / VERSION_FILE) as has_no_readers:
                            if has_no_readers:
                                remove_paths(_list_expired_files(data_paths, catalog, release, settings))
                                remove_paths([release.get_derived_directory(data_paths)])
        remove_paths(find_expired_restricted_paths(data_paths, catalog, settings))
        remove_paths(find_superseded_history_files(data_paths, catalog))
        remove_paths(
            directory
            for directory in catalog.find_untracked_directories(data_paths)
            if _has_later_release(directory, catalog)
        )
    if data_paths.restricted in removed_sizes and not dry_run:
        log.warning("%s", describe_remaining_raw(data_paths))
    return removed_sizes


def _has_later_release(directory: Path, catalog: Catalog) -> bool:
    """Return whether a later release supersedes the untracked release in `directory`."""
    metadata = ReleaseMetadata.load(directory / VERSION_FILE)
    release = metadata and catalog.get_active_release(metadata.month)
    return bool(metadata and release and release.released_at > metadata.released_at)


def _find_expired_working_files(
    data_paths: DataPaths, catalog: Catalog, month: Month, settings: Settings
) -> Iterator[Path]:
    """Yield the expired build, raw files and zips of `month`. A user's files are kept: the manifest omits them."""
    manifest = Manifest.read(data_paths, month)
    if not _is_released(catalog, manifest):
        return
    if catalog.months[month] is not catalog.current:
        yield data_paths.get_build_directory(month)
    yield from find_expired_raw_files(data_paths, catalog, manifest, settings)
    if not (settings.rfb_manter_zips and month in get_retained_months(catalog, settings)):
        for entity in manifest.entities.values():
            for zip_name in entity.files:
                yield from data_paths.get_download_directory(month).glob(f"{Path(zip_name).stem}.*")


def _is_released(catalog: Catalog, manifest: Manifest) -> bool:
    release = catalog.months.get(manifest.month)
    return release is not None and manifest.rfb_digest == release.source_digest and not manifest.blocked_entities


def find_expired_raw_files(
    data_paths: DataPaths, catalog: Catalog, manifest: Manifest, settings: Settings
) -> Iterator[Path]:
    month = manifest.month
    if _is_released(catalog, manifest) and month not in get_retained_months(catalog, settings):
        for name, entity in manifest.entities.items():
            yield from (data_paths.get_rfb_partition(name, month) / part for part in entity.part_names)


def find_expired_release_files(data_paths: DataPaths, catalog: Catalog, settings: Settings) -> set[Path]:
    return {
        path for release in catalog.releases for path in _list_expired_files(data_paths, catalog, release, settings)
    }


def _list_expired_files(data_paths: DataPaths, catalog: Catalog, release: Release, settings: Settings) -> list[Path]:
    if release in catalog.retained_releases:
        return []
    partner_paths = (release.get_table_path(data_paths, table) for table in (PARTNER_BRIDGE, REJECTED_PARTNERS))
    is_needed = _is_registry_needed(data_paths, release, catalog, settings)
    kept_paths = [*release.get_registry_paths(data_paths), *partner_paths] if is_needed else []
    return [path for name in release.file_names if (path := release.get_directory(data_paths) / name) not in kept_paths]


def _is_registry_needed(data_paths: DataPaths, release: Release, catalog: Catalog, settings: Settings) -> bool:
    """Return whether a comparison may still need the registry of `release`.

    A retained month may be republished, and an adjacent month may not be released or rebuilt yet.
    """
    month, retained_months = release.month, get_retained_months(catalog, settings)
    if catalog.months.get(month) is not release:
        return False
    feeds = [catalog.get_feed_partition(max(month, adjacent_month)) for adjacent_month in release.awaited_months]
    is_feed_pending = not all(feed and feed.is_intact(data_paths) for feed in feeds)
    # Until it is compared with the next month, this registry cannot be reconstructed.
    lacks_versions = bool((later := catalog.get_next_release(month)) and not catalog.has_exact_versions(later.month))
    return is_feed_pending or lacks_versions or month in retained_months or month.add_months(1) in retained_months


def _remove_empty_parents(path: Path, data_paths: DataPaths) -> None:
    with suppress(OSError):
        # Directories shared between months are kept, because a concurrent run may be about to write to them.
        for parent in path.parents:
            if not MONTH_PATTERN.search(str(parent.relative_to(data_paths.root))):
                break
            parent.rmdir()
