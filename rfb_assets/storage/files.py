"""Crash-safe file operations."""

import hashlib
import json
import logging
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rfb_assets.errors import is_disk_full

log = logging.getLogger(__name__)

MIN_TEMPORARY_BYTES = 16 * 2**20
MEMORY_FILE_SYSTEM = Path("/dev/shm")
WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH

type FileSignature = tuple[int, int]


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def list_files(path: Path) -> list[Path]:
    return (
        [path]
        if path.is_file()
        else sorted(Path(directory, name) for directory, _, names in os.walk(path) for name in names)
    )


def get_disk_usage(*paths: Path) -> int:
    """Return the total size of `paths` in bytes, counting hard-linked files once."""
    sizes_by_inode = {}
    for file in (file for path in paths for file in list_files(path)):
        with suppress(FileNotFoundError):  # a concurrent run may delete the file
            file_stat = file.stat()
            sizes_by_inode[file_stat.st_ino] = file_stat.st_size
    return sum(sizes_by_inode.values())


def get_file_signature(path: Path) -> FileSignature | None:
    """Return the size and mtime_ns of `path`, or None if it does not exist."""
    try:
        file_stat = path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None
    return file_stat.st_size, file_stat.st_mtime_ns


def is_read_only(path: Path) -> bool:
    return not path.stat().st_mode & WRITE_PERMISSIONS


def make_read_only(path: Path) -> None:
    with suppress(OSError):  # the file system may not support permissions
        path.chmod(path.stat().st_mode & ~WRITE_PERMISSIONS)


def _delete_read_only(delete: Callable[[str], object], path: str, error: BaseException) -> None:
    """Make `path` writable and retry `delete`. Windows does not delete read-only files."""
    if sys.platform != "win32" or not isinstance(error, PermissionError):
        raise error
    Path(path).chmod(stat.S_IWRITE)
    delete(path)


def remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, onexc=_delete_read_only)
        return
    try:
        path.unlink(missing_ok=True)
    except PermissionError as error:
        _delete_read_only(os.unlink, str(path), error)


def create_empty_directory(path: Path) -> Path:
    remove_path(path)
    path.mkdir(parents=True)
    return path


def flush_file(path: Path) -> None:
    """Call fsync on `path`, unless it is read-only: such a file was flushed before its mode changed."""
    if not is_read_only(path):
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def link_file(source: Path, target: Path) -> None:
    """Hard-link the immutable file `source` as `target`, or copy it if the file system has no hard links."""
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_path(target)
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)
        flush_file(target)
        with suppress(OSError):
            shutil.copystat(source, target)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` on success. The caller must lock out other writers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.tmp")
    remove_path(temporary_path)
    try:
        yield temporary_path
        flush_file(temporary_path)
        if sys.platform == "win32" and path.exists():
            path.chmod(stat.S_IWRITE)  # Windows does not replace a read-only file
        temporary_path.replace(path)
    finally:
        remove_path(temporary_path)


@contextmanager
def skip_if_disk_full(description: str) -> Iterator[None]:
    """Log ENOSPC as a warning that names `description`, for an optional write that a later command repeats."""
    try:
        yield
    except Exception as error:
        if not is_disk_full(error):
            raise
        log.warning("The disk is full, so %s was not updated. `rfb prune` may free some space.", description)


def get_temporary_directory() -> Path:
    """Return the system's temporary directory, or Linux's in-memory file system if that directory's disk is full."""
    with suppress(FileNotFoundError):  # gettempdir() found no writable directory
        if shutil.disk_usage(directory := tempfile.gettempdir()).free >= MIN_TEMPORARY_BYTES:
            return Path(directory)
    return MEMORY_FILE_SYSTEM if os.access(MEMORY_FILE_SYSTEM, os.W_OK) else Path(tempfile.gettempdir())


def swap_directory(source: Path, target: Path, backup: Path) -> None:
    """Rename `target` to `backup`, then `source` to `target`. A crash can leave `target` absent, but never partial."""
    remove_path(backup)
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.exists():
        target.rename(backup)
    source.rename(target)
    remove_path(backup)
