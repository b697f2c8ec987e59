"""Shared locks that stop retention from deleting a release. A reader opens `_versao.json`, with no write access."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

if sys.platform == "win32":

    def acquire_reader_lock(version_file: Path) -> IO[bytes]:
        return version_file.open("rb")

    def _exclude_readers(version_file: Path, stack: ExitStack) -> bool:
        try:
            version_file.rename(version_file)  # Windows does not rename an open file
        except PermissionError:
            return False
        return True

else:
    import fcntl

    def acquire_reader_lock(version_file: Path) -> IO[bytes]:
        file = version_file.open("rb")
        with suppress(OSError):  # some network file systems are readable but do not support locks
            fcntl.flock(file, fcntl.LOCK_SH)
        return file

    def _exclude_readers(version_file: Path, stack: ExitStack) -> bool:
        file = stack.enter_context(version_file.open("rb"))
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True


@contextmanager
def try_exclude_readers(version_file: Path) -> Iterator[bool]:
    """Yield True if no reader has locked `version_file`. New readers then block until the context exits."""
    with ExitStack() as stack:
        yield not version_file.exists() or _exclude_readers(version_file, stack)
