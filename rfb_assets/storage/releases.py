"""Publish an audited build as a release, and roll a release back."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from rfb_assets.errors import BlockingCheckError, RfbError
from rfb_assets.month import Month
from rfb_assets.storage.catalog import (
    SUMMARY,
    TRANSFORM_VERSION,
    VERSION_FILE,
    Catalog,
    FeedPartition,
    Release,
    ReleaseMetadata,
)
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb
from rfb_assets.storage.files import create_empty_directory, flush_file, link_file, remove_path
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.history_files import write_history
from rfb_assets.storage.locks import MonthLockedError, lock_catalog, lock_month
from rfb_assets.storage.paths import DataPaths


def publish_release(
    data_paths: DataPaths,
    metadata: ReleaseMetadata,
    files: dict[str, Path],
    listing_fingerprint: str,
    backfill: Collection[Month] = (),
) -> Release:
    """Release a build's gold `files`, unless that build is already active. Writing the catalog is the commit."""
    month, metadata = metadata.month, metadata.model_copy(update={"transform_version": TRANSFORM_VERSION})
    with lock_catalog(data_paths):
        catalog = Catalog.read(data_paths)
        release = catalog.get_active_release(month)
        if metadata.overrides.force or not (
            release and release.build_key == metadata.build_key and _is_usable(data_paths, release)
        ):
            _validate_release(catalog, metadata)
            for earlier_release in catalog.releases:
                if earlier_release.month == month and not (
                    earlier_release.is_superseded or _is_usable(data_paths, earlier_release)
                ):
                    earlier_release.is_superseded, earlier_release.updated_at = True, get_utc_now()
            release = _store_release(
                data_paths,
                metadata,
                files,
                1 + max((existing.sequence_number for existing in catalog.releases), default=0),
            )
            catalog.releases.append(release)
        release.listing_fingerprint, release.updated_at = listing_fingerprint, get_utc_now()
        release.awaited_months = [
            adjacent_month
            for adjacent_month in (month.add_months(-1), month.add_months(1))
            if adjacent_month in backfill or _is_feed_pending(data_paths, catalog.months.get(adjacent_month), month)
        ]
        data_paths.checksum_cache.save()
        catalog.write(data_paths)
        refresh_mirror(data_paths)
    return release


def _is_feed_pending(data_paths: DataPaths, adjacent_release: Release | None, month: Month) -> bool:
    """Return whether the change feed between `month` and `adjacent_release` may have to be computed later."""
    return adjacent_release is not None and (
        month in adjacent_release.awaited_months or not adjacent_release.has_registry(data_paths)
    )


def _is_usable(data_paths: DataPaths, release: Release) -> bool:
    return (
        not release.is_outdated
        and release.is_intact(data_paths)
        and (release.has_summary(data_paths) or not release.is_complete)
    )


def _validate_release(catalog: Catalog, metadata: ReleaseMetadata) -> None:
    month = metadata.month
    if not metadata.is_complete and catalog.months:
        raise BlockingCheckError(
            f"{month} is incomplete, and never replaces the complete month {max(catalog.months)}. "
            "Wait for its missing files, or release it into another RAIZ_DADOS."
        )
    active_release, rolled_back_releases = catalog.get_active_release(month), catalog.get_rolled_back_releases(month)
    # If a release of the same source files is active, the rollback rejected only the build, not the files.
    if active_release and active_release.source_digest == metadata.source_digest:
        was_rolled_back = active_release.build_key != metadata.build_key and any(
            release.build_key == metadata.build_key for release in rolled_back_releases
        )
    else:
        was_rolled_back = any(release.source_digest == metadata.source_digest for release in rolled_back_releases)
    if was_rolled_back and not metadata.overrides.force:
        raise build_rolled_back_error(month)


def build_rolled_back_error(month: Month) -> BlockingCheckError:
    return BlockingCheckError(
        f"{month} was rolled back, and its files are unchanged. To release it again, run it with --force "
        "(in the UI, the job rfb_reconstrucao)."
    )


def _store_release(
    data_paths: DataPaths, metadata: ReleaseMetadata, files: dict[str, Path], sequence_number: int
) -> Release:
    temporary_directory = create_empty_directory(data_paths.releases / ".novo")
    names = sorted(files.keys() - {f"{SUMMARY}.parquet"})
    for name in names:
        link_file(files[name], temporary_directory / name)
        flush_file(temporary_directory / name)
    metadata.save(temporary_directory / VERSION_FILE)
    temporary_directory.rename(data_paths.releases / metadata.id)
    release = Release(
        **dict(metadata),
        sequence_number=sequence_number,
        file_names=[*names, VERSION_FILE],
        listing_fingerprint="",
        updated_at=get_utc_now(),
    )
    if release.is_complete:
        with connect_duckdb() as connection:
            write_history(
                connection,
                f"from {build_parquet_scan(files[f'{SUMMARY}.parquet'])}",
                release.get_summary_path(data_paths),
            )
    release.checksums = {
        name: data_paths.checksum_cache.require_checksum(path) for name, path in release.get_paths(data_paths).items()
    }
    return release


def add_feed_partition(data_paths: DataPaths, feed: FeedPartition) -> None:
    """Add `feed`, whose file is written, to the catalog. It replaces any feed between the same two releases."""
    with lock_catalog(data_paths):
        checksummed_feed = feed.model_copy(
            update={
                "checksum": data_paths.checksum_cache.require_checksum(feed.get_path(data_paths)),
                "checksummed_at": get_utc_now(),
            }
        )
        data_paths.checksum_cache.save()
        catalog = Catalog.read(data_paths)
        other_feeds = [existing for existing in catalog.feed_partitions if existing.release_ids != feed.release_ids]
        catalog.feed_partitions = [*other_feeds, checksummed_feed]
        catalog.write(data_paths)


def roll_back_catalog(data_paths: DataPaths, month: Month | None = None) -> tuple[Release, Release]:
    """Roll back the current build, or every build of `month`, which must be the current month.

    Return the release that was current and the one that is current now. Writing the catalog is the commit.
    """
    with lock_catalog(data_paths):
        catalog = Catalog.read(data_paths)
        current = catalog.require_current(data_paths)
        target = _get_rollback_target(data_paths, catalog, month)
        rolled_back_releases = [release for release in catalog.releases if release.month == month] or [current]
        for release in rolled_back_releases:
            if not release.is_rolled_back:
                release.is_rolled_back, release.updated_at = True, get_utc_now()
        catalog.write(data_paths)
        # Delete files first, to free disk space for the gold/ mirror.
        remove_path(data_paths.get_report_path(current.month))
        with suppress(MonthLockedError), lock_month(data_paths, current.month, timeout_s=0):
            remove_path(data_paths.get_build_directory(current.month))
        refresh_mirror(data_paths)
    return current, target


def _get_rollback_target(data_paths: DataPaths, catalog: Catalog, month: Month | None) -> Release:
    current_month = catalog.require_current(data_paths).month
    if month and month != current_month:
        raise RfbError(f"Gold holds {current_month}, not {month}. Only the current month can be rolled back.")
    if not (target := catalog.previous_month_release if month else catalog.rollback_target):
        raise RfbError(f"{current_month} is the only released month, so there is nothing to roll back to.")
    if target.is_intact(data_paths):
        return target
    if target.month == current_month:
        raise RfbError(
            f"The tables of {target.id}, the previous build, were pruned or are corrupt. "
            f"`rfb rollback --month {current_month}` rolls back every build of that month."
        )
    raise RfbError(
        f"The tables of {target.month}, the previous release, were pruned or are corrupt. "
        f"Rebuild them with `rfb run --month {target.month}`, then roll back."
    )
