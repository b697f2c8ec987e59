"""Apply the local retention policy to the bucket, according to the bucket's own catalog and manifests."""

from collections.abc import Collection, Iterator
from datetime import timedelta

from rfb_assets.s3.bucket import Bucket, ObjectSummary
from rfb_assets.s3.documents import MANIFESTS, read_catalog
from rfb_assets.s3.object_keys import get_object_key
from rfb_assets.s3.transfers import map_in_parallel
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import RELEASE_ID, VERSION_FILE, Catalog, ReleaseMetadata
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.migrations import find_superseded_history_files
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.retention import find_expired_raw_files, find_expired_release_files

# An unreferenced object newer than this age may belong to a sync in progress on another machine.
ABANDONED_OBJECT_AGE = timedelta(days=7)


def prune_bucket(data_paths: DataPaths, bucket: Bucket, settings: Settings, uploaded_keys: Collection[str]) -> None:
    """Delete the expired objects of `bucket`. `uploaded_keys` are those that this sync uploaded.

    Objects are listed before the catalog is read, so that none is newer than that catalog.
    """
    release_objects, raw_objects = (
        bucket.list_objects(get_object_key(data_paths, directory))
        for directory in (data_paths.releases, data_paths.raw)
    )
    catalog, _ = read_catalog(data_paths, bucket)
    expired_keys = [
        *_find_expired_release_keys(data_paths, bucket, catalog, settings, release_objects),
        *_find_expired_raw_keys(data_paths, bucket, catalog, settings, raw_objects, uploaded_keys),
    ]
    if superseded_keys := {
        get_object_key(data_paths, path) for path in find_superseded_history_files(data_paths, catalog)
    }:
        expired_keys += superseded_keys & bucket.list_objects(get_object_key(data_paths, data_paths.history)).keys()
    map_in_parallel(bucket.delete_object, expired_keys)


def _is_abandoned(summary: ObjectSummary) -> bool:
    return get_utc_now() - summary.last_modified > ABANDONED_OBJECT_AGE


def _find_expired_release_keys(
    data_paths: DataPaths, bucket: Bucket, catalog: Catalog, settings: Settings, objects: dict[str, ObjectSummary]
) -> Iterator[str]:
    version_key = get_object_key(data_paths, data_paths.gold / VERSION_FILE)
    # Readers start from this file, and another machine may have updated the catalog but not yet gold/.
    mirrored_release_id = (
        ReleaseMetadata.parse(stored_object[0], bucket.get_url(version_key)).id
        if (stored_object := bucket.read_object(version_key))
        else None
    )
    expired_keys = {
        get_object_key(data_paths, path) for path in find_expired_release_files(data_paths, catalog, settings)
    }
    release_ids = {release.id for release in catalog.releases}
    for key, summary in objects.items():
        release_id = key.split("/")[1]
        is_untracked = release_ids and RELEASE_ID.fullmatch(release_id) and release_id not in release_ids
        if release_id != mirrored_release_id and (key in expired_keys or (is_untracked and _is_abandoned(summary))):
            yield key


def _find_expired_raw_keys(
    data_paths: DataPaths,
    bucket: Bucket,
    catalog: Catalog,
    settings: Settings,
    objects: dict[str, ObjectSummary],
    uploaded_keys: Collection[str],
) -> Iterator[str]:
    for month, (manifest, etag) in MANIFESTS.read_remote_documents(data_paths, bucket).items():
        manifest_summary = objects.get(get_object_key(data_paths, data_paths.get_manifest_path(month)))
        if not (manifest and manifest_summary and manifest_summary.etag == etag):
            continue  # another sync is uploading this month
        yield from objects.keys() & {
            get_object_key(data_paths, path) for path in find_expired_raw_files(data_paths, catalog, manifest, settings)
        }
        parts_by_directory = {
            get_object_key(data_paths, partition.directory): partition.part_names
            for partition in manifest.list_partitions(data_paths)
        }
        for key, summary in objects.items():
            directory, _, part = key.rpartition("/")
            is_unreferenced = (
                directory in parts_by_directory
                and part.endswith(".parquet")
                and part not in parts_by_directory[directory]
            )
            # A part that is newer than the manifest may belong to the next manifest.
            if is_unreferenced and (
                summary.last_modified <= manifest_summary.last_modified
                or key in uploaded_keys
                or _is_abandoned(summary)
            ):
                yield key
