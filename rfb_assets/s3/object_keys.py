"""The mapping between object keys and paths in the data directory."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from rfb_assets.errors import RfbError
from rfb_assets.storage.audit_trail import LINEAGE, TEST_HISTORY
from rfb_assets.storage.catalog import HISTORY_TABLES, Catalog, Release
from rfb_assets.storage.paths import STREETS, DataPaths
from rfb_assets.storage.sanctions import get_sanctions_path

# A safe name has no "..", drive letter or backslash, so it resolves inside the data directory on every platform.
SAFE_KEY_PATTERN = re.compile(r"(\w[^/\\:\0]*/)*\w[^/\\:\0]*")


def get_object_key(data_paths: DataPaths, path: Path) -> str:
    """Return the key of `path`, after validating it: paths are built from the bucket's untrusted documents and keys."""
    if not path.is_relative_to(data_paths.root) or not SAFE_KEY_PATTERN.fullmatch(
        key := path.relative_to(data_paths.root).as_posix()
    ):
        raise RfbError(
            f"The bucket refers to {path}, an invalid path in a data directory. Check the bucket's write permissions."
        )
    return key


def is_immutable(data_paths: DataPaths, path: Path) -> bool:
    """Return whether `path` is a released file. Raw files can be reconverted, and a run rewrites its audit files."""
    history_directories = (data_paths.history / table for table in (*HISTORY_TABLES, STREETS))
    return any(map(path.is_relative_to, (data_paths.releases, *history_directories)))


def list_release_paths(data_paths: DataPaths, release: Release) -> list[Path]:
    return [release.get_directory(data_paths) / file_name for file_name in release.file_names]


def list_history_paths(data_paths: DataPaths, catalog: Catalog) -> list[Path]:
    """Return the path of every summary, feed and file of row versions in `catalog`, visible or not."""
    return [
        *(release.get_summary_path(data_paths) for release in catalog.releases),
        *(path for feed in catalog.feed_partitions for path in feed.get_checksums_by_path(data_paths)),
    ]


def list_parquet_paths(data_paths: DataPaths, directory: Path, keys: Iterable[str]) -> list[Path]:
    """Return the local paths of those `keys` that are Parquet files under `directory`."""
    prefix = f"{get_object_key(data_paths, directory)}/"
    matching_keys = (key for key in keys if key.startswith(prefix) and key.endswith(".parquet"))
    return [data_paths.root / key for key in matching_keys if SAFE_KEY_PATTERN.fullmatch(key)]


def list_audit_paths(data_paths: DataPaths, keys: Collection[str]) -> list[Path]:
    """Return the local paths of those `keys` that no catalog lists: the audit trail and the sanctions."""
    paths = [
        path
        for table in (TEST_HISTORY, LINEAGE)
        for path in list_parquet_paths(data_paths, data_paths.history / table, keys)
    ]
    sanctions_path = get_sanctions_path(data_paths)
    return [*paths, sanctions_path] if get_object_key(data_paths, sanctions_path) in keys else paths
