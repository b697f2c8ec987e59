"""Thread-safe reading of index files, with detection of corruption."""

import threading
import weakref
from pathlib import Path


class CorruptIndexError(Exception):
    """An index file is missing, truncated or modified."""


class SharedFile:
    """A file that threads share. It is not memory-mapped, so its gigabytes do not count as resident memory."""

    def __init__(self, path: Path, expected_size: int) -> None:
        if (actual_size := path.stat().st_size) != expected_size:
            raise CorruptIndexError(f"{path.name}: expected {expected_size:,} bytes, got {actual_size:,}")
        self._file, self._lock = path.open("rb", buffering=0), threading.Lock()
        # The file is closed only on garbage collection, because a query may be reading it when the index is replaced.
        weakref.finalize(self, self._file.close)

    def read_range(self, offset: int, length: int) -> bytes:
        try:
            with self._lock:
                self._file.seek(offset)
                return self._file.read(length)
        except OSError as error:
            raise CorruptIndexError(error) from error
