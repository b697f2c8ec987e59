"""Upload and download the files that differ from their S3 objects. An older file never replaces a newer file."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock

from rfb_assets.errors import RfbError, TransientError
from rfb_assets.s3.bucket import Bucket, ObjectMetadata, ObjectSummary
from rfb_assets.s3.clients import MAX_PARALLEL_OBJECTS
from rfb_assets.s3.object_keys import get_object_key, is_immutable
from rfb_assets.storage.checksums import FileHashCache
from rfb_assets.storage.files import (
    atomic_write,
    compute_digest,
    compute_sha256,
    get_file_signature,
    link_file,
    make_read_only,
    remove_path,
)
from rfb_assets.storage.paths import DataPaths


def map_in_parallel[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(MAX_PARALLEL_OBJECTS, "s3") as pool:
        return list(pool.map(function, items))


def lock_transfers(data_paths: DataPaths, name: Literal["push", "pull", "matches"]) -> BaseFileLock:
    """Return the transfer lock `name`. Acquire "push" and "pull" before the catalog lock, to avoid a deadlock."""
    return FileLock(data_paths.locks / f"s3-{name}.lock", is_singleton=True)


class TransferManager:
    def __init__(self, data_paths: DataPaths, bucket: Bucket) -> None:
        self.data_paths, self.bucket = data_paths, bucket
        self.objects: dict[str, ObjectSummary] = {}
        self.uploaded_sizes: dict[str, int] = {}
        self.skipped_keys: set[str] = set()
        self._queued_keys: set[str] = set()
        state_directory = data_paths.locks.parent / "s3"
        self.upload_directory = state_directory / "saida"
        # Caches the ETag of the object that matches each local file, so that an unchanged file is not hashed again.
        cache_name = compute_digest(bucket.client.meta.endpoint_url, bucket.get_url())
        self._etag_cache = FileHashCache(data_paths.root, state_directory / f"{cache_name}.json")

    def refresh_listing(self, *directories: Path) -> None:
        """Replace the entries of `objects` under `directories` with a new listing of the bucket."""
        for prefix in (get_object_key(self.data_paths, directory) for directory in directories):
            other_objects = {key: summary for key, summary in self.objects.items() if not key.startswith(f"{prefix}/")}
            self.objects = other_objects | self.bucket.list_objects(prefix)

    def is_in_bucket(self, path: Path) -> bool:
        return get_object_key(self.data_paths, path) in self.objects

    def queue_uploads(self, paths: Iterable[Path]) -> None:
        """Hard-link `paths` into `upload_directory`, so that the caller can release its lock before the upload."""
        for path in paths:
            key = get_object_key(self.data_paths, path)
            if self._matches_cached_etag(path, key):
                self.skipped_keys.add(key)
            else:
                self.upload_directory.mkdir(0o700, parents=True, exist_ok=True)  # raw files contain personal data
                link_file(path, self.upload_directory / key)
                self._queued_keys.add(key)

    def upload_queued(self) -> None:
        keys, self._queued_keys = sorted(self._queued_keys), set()
        self._run_transfers(self._upload_file, keys)

    def download_files(self, paths: Iterable[Path]) -> bool:
        """Download those of `paths` that the bucket has, and return whether any local file changed."""
        keys = {get_object_key(self.data_paths, path) for path in paths}
        return any(self._run_transfers(self._download_file, sorted(keys & self.objects.keys())))

    def _upload_file(self, key: str) -> None:
        path = self.upload_directory / key
        file_stat = path.stat()
        local = ObjectMetadata(compute_sha256(path), file_stat.st_mtime_ns)
        summary, remote = self.bucket.head_object(key) if key in self.objects else (None, None)
        is_equal = summary and remote and (summary.size, remote.sha256) == (file_stat.st_size, local.sha256)
        if remote and (is_equal or not self._is_local_newer(key, local.mtime_ns, remote)):
            self.skipped_keys.add(key)
        else:
            self.bucket.upload_file(path, key, local)
            summary, remote = self.bucket.head_object(key)
            self.objects[key], self.uploaded_sizes[key], is_equal = summary, file_stat.st_size, remote == local
        if summary and is_equal:
            self._etag_cache.set_hash(key, (file_stat.st_size, file_stat.st_mtime_ns), summary.etag)
        remove_path(path)

    def _download_file(self, key: str) -> bool:
        path = self.data_paths.root / key
        if self._matches_cached_etag(path, key):
            return False
        summary, remote = self.bucket.head_object(key)
        if not remote:
            raise RfbError(
                f"{self.bucket.get_url(key)} has no sha256 metadata. Run `rfb sync` on a machine that has the file."
            )
        if signature := get_file_signature(path):
            size, mtime_ns = signature
            if size == summary.size and compute_sha256(path) == remote.sha256:
                self._etag_cache.set_hash(key, signature, summary.etag)
                return False
            if self._is_local_newer(key, mtime_ns, remote):
                return False
        with atomic_write(path) as temporary_path:
            self.bucket.download_file(key, temporary_path)
            if (actual_sha256 := compute_sha256(temporary_path)) != remote.sha256:
                raise TransientError(
                    f"{self.bucket.get_url(key)} does not match its sha256 (expected {remote.sha256}, got "
                    f"{actual_sha256}), and was discarded. If this recurs, delete the object and run `rfb sync` on a "
                    "machine that has the file."
                )
            os.utime(temporary_path, ns=(remote.mtime_ns, remote.mtime_ns))
            file_stat = temporary_path.stat()
        self._etag_cache.set_hash(key, (file_stat.st_size, file_stat.st_mtime_ns), summary.etag)
        if is_immutable(self.data_paths, path):
            make_read_only(path)
        return True

    def _is_local_newer(self, key: str, mtime_ns: int, remote: ObjectMetadata) -> bool:
        """Return whether the local file is a later version of `key`. An immutable file has no later version."""
        return mtime_ns > remote.mtime_ns and not is_immutable(self.data_paths, self.data_paths.root / key)

    def _matches_cached_etag(self, path: Path, key: str) -> bool:
        return (
            key in self.objects and self._etag_cache.get_hash(key, get_file_signature(path)) == self.objects[key].etag
        )

    def _run_transfers[Result](self, transfer: Callable[[str], Result], keys: list[str]) -> list[Result]:
        try:
            return map_in_parallel(transfer, keys)
        finally:
            if self._etag_cache.is_dirty:
                with lock_transfers(self.data_paths, "matches"):
                    self._etag_cache.save()
