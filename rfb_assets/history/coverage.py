"""The coverage of the stored history: the change types of each feed, and why a month has no feed."""

from rfb_assets.history.change_types import PARTNER_CHANGE_TYPES, REGISTRY_CHANGE_TYPES, VERSIONED_CHANGE_TYPES
from rfb_assets.history.versions import Reconstruction, find_reconstruction
from rfb_assets.month import Month
from rfb_assets.storage.catalog import Catalog, FeedPartition, Release
from rfb_assets.storage.migrations import get_change_types
from rfb_assets.storage.paths import DataPaths


def get_computed_change_types(catalog: Catalog, feed: FeedPartition) -> tuple[str, ...]:
    if feed.versions:
        partner_types = PARTNER_CHANGE_TYPES if feed.versions.partners_digest else ()
        return (*(get_change_types(feed.versions.registry_version) or REGISTRY_CHANGE_TYPES), *partner_types)
    versions = {release.id: release.transform_version for release in catalog.releases}
    return get_change_types(versions.get(feed.before_release_id, 1), versions.get(feed.after_release_id, 1)) or tuple(
        name for name in REGISTRY_CHANGE_TYPES if name not in VERSIONED_CHANGE_TYPES
    )


def get_comparable_change_types(*releases: Release) -> tuple[str, ...]:
    return get_change_types(*(release.transform_version for release in releases)) or REGISTRY_CHANGE_TYPES


def find_registry(data_paths: DataPaths, catalog: Catalog, release: Release) -> Reconstruction | None:
    """Return the registry of `release` with every street, from its own files or else from the nearest retained ones."""
    return find_reconstruction(
        data_paths, catalog, release, lambda base: base.has_registry(data_paths), is_for_query=False
    )


def explain_missing_feed(data_paths: DataPaths, catalog: Catalog, month: Month) -> str | None:
    """Return the reason why `month` cannot be compared with an earlier month, or None if it can."""
    if not (after := catalog.months.get(month)):
        return f"{month} has no complete release. Run `rfb run --month {month}`."
    if not (before := catalog.get_previous_release(month)):
        return f"{month.add_months(-1)} has no complete release. Run `rfb run --month {month.add_months(-1)}`."
    for release in (after, before):
        if not find_registry(data_paths, catalog, release):
            return (
                f"Retention has deleted the registry of {release.month}, which has no row versions. "
                f"Run `rfb run --month {before.month}..{month}`."
            )
    return None


def has_every_feed_since(catalog: Catalog, month: Month) -> bool:
    """Return whether every released month from `month` on has a feed partition."""
    return all(catalog.get_feed_partition(later_month) for later_month in catalog.months if later_month >= month)
