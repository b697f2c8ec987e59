"""Store a partially downloaded zip, with a checkpoint of the byte spans that are durable.

`X.zip.part` is written in place, in any order, and renamed to `X.zip` when complete. The checkpoint, `X.zip.progress`,
stores the file's fingerprint and the spans that have been fsynced. It is written after the data and deleted before it,
so after a crash it never lists a span that is not on disk.
"""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from rfb_assets.errors import TransientError
from rfb_assets.sources.listing import SourceFile

Span = tuple[int, int]  # Start offset (inclusive) and end offset (exclusive).


class DownloadCancelledError(Exception):
    """The download was cancelled."""


@contextmanager
def translate_disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TransientError(
            f"Cannot write {path}: {error.strerror}. Free some space, or check RAIZ_DADOS, and run again."
        ) from error


class CachedZip:
    """A thread-safe, resumable file in the download cache."""

    def __init__(self, file: SourceFile, cache_directory: Path, checkpoint_bytes: int) -> None:
        self.file = file
        self.path = cache_directory / file.name
        self._partial_path = cache_directory / f"{file.name}.part"
        self._checkpoint_path = cache_directory / f"{file.name}.progress"
        self._temporary_checkpoint_path = cache_directory / f"{file.name}.progress.new"
        self._checkpoint_bytes = checkpoint_bytes
        self._lock = threading.Lock()
        self._handle: FileIO | None = None
        self._is_closed = False
        self._written_spans: list[Span] = []
        self._checkpointed_spans: list[Span] = []

    def load_checkpoint(self) -> int:
        """Load the checkpoint and return the cached byte count. Cached data with another fingerprint is deleted."""
        with translate_disk_errors(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._written_spans = self._checkpointed_spans = self._read_checkpoint()
            if not self._checkpointed_spans:
                self.discard()
        return _count_bytes(self._checkpointed_spans)

    def find_missing_spans(self) -> list[Span]:
        spans = self._written_spans
        starts = [0, *(end for _, end in spans)]
        ends = [*(start for start, _ in spans), self.file.size]
        return [(start, end) for start, end in zip(starts, ends, strict=True) if start < end]

    def write(self, offset: int, data: bytes) -> int:
        """Write `data` at `offset`, and return the number of bytes that had not been written before."""
        with self._lock, translate_disk_errors(self.path):
            handle = self._open_partial_file()
            handle.seek(offset)
            remaining = memoryview(data)
            while remaining:
                remaining = remaining[handle.write(remaining) :]
            previous_byte_count = _count_bytes(self._written_spans)
            self._written_spans = _merge_spans([*self._written_spans, (offset, offset + len(data))])
            if _count_bytes(self._written_spans) - _count_bytes(self._checkpointed_spans) >= self._checkpoint_bytes:
                self._save_checkpoint(handle)
            return _count_bytes(self._written_spans) - previous_byte_count

    def finalize(self) -> Path:
        with self._lock, translate_disk_errors(self.path):
            if not self.path.exists():
                with self._open_partial_file() as handle:
                    self._save_checkpoint(handle)
                self._handle = None
                self._partial_path.replace(self.path)
        return self.path

    def close(self) -> None:
        """Save a checkpoint and close the file. A later write raises `DownloadCancelledError`."""
        with self._lock:
            self._is_closed = True
            if handle := self._handle:
                self._handle = None
                # If the disk is full, the previous checkpoint remains valid.
                with suppress(OSError), handle:
                    self._save_checkpoint(handle)

    def discard(self) -> None:
        for path in (self._checkpoint_path, self._temporary_checkpoint_path, self._partial_path, self.path):
            path.unlink(missing_ok=True)

    def _open_partial_file(self) -> FileIO:
        if self._is_closed:
            raise DownloadCancelledError
        if self._handle is None:
            self._partial_path.touch()
            self._handle = FileIO(self._partial_path, "r+")
        return self._handle

    def _save_checkpoint(self, handle: FileIO) -> None:
        try:
            os.fsync(handle.fileno())
        except OSError:
            # After a failed fsync the kernel may have dropped the dirty pages, and a second fsync would not report the
            # loss.
            self._written_spans, self._is_closed = self._checkpointed_spans, True
            raise
        self._temporary_checkpoint_path.write_text(
            json.dumps({"fingerprint": self.file.fingerprint, "spans": self._written_spans})
        )
        self._temporary_checkpoint_path.replace(self._checkpoint_path)
        self._checkpointed_spans = self._written_spans

    def _read_checkpoint(self) -> list[Span]:
        try:
            checkpoint = json.loads(self._checkpoint_path.read_bytes())
            spans = _merge_spans([(start, end) for start, end in checkpoint["spans"]])
            if checkpoint["fingerprint"] != self.file.fingerprint:
                return []
            if self.path.exists():
                return spans if _count_bytes(spans) == self.path.stat().st_size == self.file.size else []
            return spans if spans and spans[-1][1] <= self._partial_path.stat().st_size <= self.file.size else []
        except FileNotFoundError, ValueError, KeyError, TypeError:
            return []


def _merge_spans(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _count_bytes(spans: list[Span]) -> int:
    return sum(end - start for start, end in spans)
