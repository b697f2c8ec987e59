"""Synchronize the bucket's gold/ with the bucket's catalog, independently of the local files."""

from contextlib import suppress
from functools import partial

from rfb_assets.s3.bucket import Bucket, ObjectNotFoundError, ObjectSummary
from rfb_assets.s3.documents import read_catalog, retry_on_conflict
from rfb_assets.s3.object_keys import get_object_key, list_audit_paths
from rfb_assets.s3.transfers import map_in_parallel
from rfb_assets.storage.audit_trail import RUN_SUMMARY
from rfb_assets.storage.catalog import VERSION_FILE, Catalog
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.gold_mirror import list_managed_names
from rfb_assets.storage.paths import DataPaths


def refresh_bucket_mirror(data_paths: DataPaths, bucket: Bucket) -> Catalog:
    """Update gold/ in `bucket`, and return the catalog that it mirrors.

    Machines may run this concurrently. Each restarts if the catalog changed, so the last to finish is correct.
    """
    for _ in retry_on_conflict(bucket, get_object_key(data_paths, data_paths.catalog)):
        catalog, etag = read_catalog(data_paths, bucket)
        directories = (
            get_object_key(data_paths, directory)
            for directory in (data_paths.releases, data_paths.history, data_paths.gold)
        )
        objects = {key: summary for directory in directories for key, summary in bucket.list_objects(directory).items()}
        gold = GoldSnapshot(data_paths, catalog)
        expected_sources, copy_object = _map_mirror_sources(gold, objects), partial(_copy_if_changed, bucket, objects)
        sources = {
            target_key: source_key for target_key, source_key in expected_sources.items() if source_key in objects
        }
        obsolete_keys = {
            get_object_key(data_paths, data_paths.gold / name) for name in list_managed_names(gold)
        } - expected_sources.keys()
        version_key = get_object_key(data_paths, data_paths.gold / VERSION_FILE)
        with suppress(ObjectNotFoundError):  # a later sync has pruned this release
            map_in_parallel(copy_object, (key_pair for key_pair in sources.items() if key_pair[0] != version_key))
            map_in_parallel(bucket.delete_object, obsolete_keys & objects.keys())
            if version_key in sources and read_catalog(data_paths, bucket)[1] == etag:
                copy_object((version_key, sources[version_key]))
            if read_catalog(data_paths, bucket)[1] == etag:
                break
    return catalog


def _map_mirror_sources(gold: GoldSnapshot, objects: dict[str, ObjectSummary]) -> dict[str, str]:
    """Return the source key of each key in gold/."""
    data_paths = gold.data_paths
    audit_paths = [*list_audit_paths(data_paths, objects), data_paths.history / f"{RUN_SUMMARY}.parquet"]
    files = gold.files | {path.relative_to(data_paths.history).as_posix(): path for path in audit_paths}
    return {
        get_object_key(data_paths, data_paths.gold / name): get_object_key(data_paths, path)
        for name, path in files.items()
    }


def _copy_if_changed(bucket: Bucket, objects: dict[str, ObjectSummary], key_pair: tuple[str, str]) -> None:
    target_key, source_key = key_pair
    if target_key in objects and objects[target_key].etag == objects[source_key].etag:
        return
    metadata = bucket.head_object(source_key)[1]
    if not (metadata and target_key in objects and bucket.head_object(target_key)[1] == metadata):
        bucket.copy_object(source_key, target_key, metadata)
