"""Caches of file hashes. As in git's index, an entry is valid while the file's size and mtime are unchanged."""

import threading
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from rfb_assets.errors import RfbError
from rfb_assets.storage.documents import StoredDocument
from rfb_assets.storage.files import FileSignature, get_file_signature, make_read_only

BLOCK_BYTES = 1 << 20

type CacheEntries = dict[str, tuple[int, int, str]]  # the size, mtime_ns and hash of each relative path


class StoredHashes(StoredDocument):
    entries: CacheEntries = Field(default={}, alias="arquivos")


class FileHashCache:
    """A thread-safe cache of one hash for each file under `root`, stored in `cache_path`."""

    def __init__(self, root: Path, cache_path: Path) -> None:
        self._root, self._cache_path = root, cache_path
        self._saved_entries: CacheEntries = {}
        self._unsaved_entries: CacheEntries = {}
        self._loaded_signature: FileSignature | None = None
        self._lock = threading.RLock()

    @property
    def is_dirty(self) -> bool:
        return bool(self._unsaved_entries)

    def get_hash(self, name: str, signature: FileSignature | None) -> str | None:
        """Return the cached hash of the relative path `name`, or None if the entry's signature is not `signature`."""
        with self._lock:
            if (entry := self._unsaved_entries.get(name)) and entry[:2] == signature:
                return entry[2]
            if self._saved_entries.get(name, ())[:2] != signature:
                self._reload_entries()
            return entry[2] if (entry := self._saved_entries.get(name)) and entry[:2] == signature else None

    def set_hash(self, name: str, signature: FileSignature, file_hash: str) -> None:
        with self._lock:
            self._unsaved_entries[name] = (*signature, file_hash)

    def save(self) -> None:
        """Merge the new entries into the cache file and drop invalid entries. The caller must hold a lock."""
        with self._lock:
            if self.is_dirty:
                self._reload_entries()
                entries = {
                    name: entry
                    for name, entry in (*self._saved_entries.items(), *self._unsaved_entries.items())
                    if get_file_signature(self._root / name) == entry[:2]
                }
                StoredHashes(entries=entries).save(self._cache_path)
                self._saved_entries, self._unsaved_entries = entries, {}

    def _reload_entries(self) -> None:
        if (signature := get_file_signature(self._cache_path)) != self._loaded_signature:
            self._loaded_signature = signature
            with suppress(RfbError):  # a corrupt cache file is treated as empty
                self._saved_entries |= (StoredHashes.load(self._cache_path) or StoredHashes()).entries


class ChecksumCache(FileHashCache):
    """The checksums of released files. `save` requires the catalog lock."""

    def get_checksum(self, path: Path) -> str | None:
        """Return the checksum of `path`, or None if it does not exist. Only a cache miss reads the file."""
        if not (signature := get_file_signature(path)):
            return None
        name = path.relative_to(self._root).as_posix()
        with self._lock:
            if not (checksum := self.get_hash(name, signature)):
                self.set_hash(name, signature, checksum := _compute_crc32(path))
            return checksum

    def require_checksum(self, path: Path) -> str:
        """Make the existing file `path` read-only, and return its checksum."""
        make_read_only(path)
        checksum = self.get_checksum(path)
        assert checksum
        return checksum

    def matches_checksum(self, path: Path, expected_checksum: str | None) -> bool:
        """Return whether `path` has `expected_checksum`. If that is None (see migrations.py), check only existence."""
        return self.get_checksum(path) == expected_checksum if expected_checksum else path.exists()


def _compute_crc32(path: Path) -> str:
    """Return `size:crc32` of `path`. CRC-32 detects accidental corruption, and computing it is I/O-bound."""
    from zlib_ng.zlib_ng import crc32

    value = size = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            value, size = crc32(block, value), size + len(block)
    return f"{size}:{value:08x}"
