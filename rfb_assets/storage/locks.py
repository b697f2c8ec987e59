"""Inter-process locks. The operating system releases them when a process is killed."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from rfb_assets.errors import TransientError
from rfb_assets.month import Month
from rfb_assets.storage.paths import DataPaths

# This timeout exceeds the time for which `is_month_locked` in another process holds the month lock.
MONTH_LOCK_TIMEOUT_S = 1


class MonthLockedError(TransientError):
    pass


def _get_lock(data_paths: DataPaths, name: str) -> BaseFileLock:
    return FileLock(data_paths.locks / f"{name}.lock", is_singleton=True)


def lock_catalog(data_paths: DataPaths) -> BaseFileLock:
    """Return the re-entrant lock for every operation that changes the catalog or gold/."""
    return _get_lock(data_paths, "release")


def lock_reconciliation(data_paths: DataPaths) -> BaseFileLock:
    """Return the lock that is held while Dagster's state is reconciled with the data directory."""
    return _get_lock(data_paths, "dagster")


def lock_watchlists(data_paths: DataPaths) -> BaseFileLock:
    """Return the re-entrant lock for every change to a watchlist, an alert or a delivery."""
    return _get_lock(data_paths, "listas")


@contextmanager
def _acquire_lock_or_raise(data_paths: DataPaths, name: str, operation: str, timeout_s: float) -> Iterator[None]:
    try:
        acquired_lock = _get_lock(data_paths, name).acquire(timeout=timeout_s)
    except Timeout:
        raise MonthLockedError(
            f"{operation} is already in progress in {data_paths.root}. Retry after that operation finishes."
        ) from None
    with acquired_lock:
        yield


def lock_month(
    data_paths: DataPaths, month: Month, timeout_s: float = MONTH_LOCK_TIMEOUT_S
) -> AbstractContextManager[None]:
    """Lock `month` for a whole run. The lock is re-entrant, so that the run's own retention can prune its month."""
    return _acquire_lock_or_raise(data_paths, month, f"A run of {month}", timeout_s)


def lock_scheduler(data_paths: DataPaths) -> AbstractContextManager[None]:
    """Return the lock that prevents concurrent cron runs, because one run needs most of the system memory."""
    return _acquire_lock_or_raise(data_paths, "cron", "Another `rfb run`", timeout_s=0)


def is_month_locked(data_paths: DataPaths, month: Month) -> bool:
    if not os.access(data_paths.locks, os.W_OK):  # no run has created the directory, or access is read-only
        return False
    try:
        with lock_month(data_paths, month, timeout_s=0):
            return False
    except MonthLockedError:
        return True


@contextmanager
def acquire_liveness_lock(data_paths: DataPaths, run_id: str) -> Iterator[None]:
    """Hold a re-entrant lock and a marker file for `run_id`. A killed process leaves the marker without the lock."""
    marker_path, lock = data_paths.locks / f"{run_id}.run", _get_lock(data_paths, run_id)
    try:
        with lock:
            marker_path.touch()
            try:
                yield
            finally:
                if lock.lock_counter == 1:
                    marker_path.unlink(missing_ok=True)
    finally:
        if not lock.is_locked:
            _remove_lock_file(lock)


def find_killed_runs(data_paths: DataPaths) -> Iterator[str]:
    """Yield the id of each run that has a marker file and no lock. The marker is deleted when iteration resumes."""
    for marker_path in sorted(data_paths.locks.glob("*.run")):
        lock = _get_lock(data_paths, marker_path.stem)
        if not lock.is_locked:  # `is_locked` is true only if the current thread holds the lock
            with suppress(Timeout):
                with lock.acquire(timeout=0):
                    if marker_path.exists():
                        yield marker_path.stem
                        marker_path.unlink()
                _remove_lock_file(lock)


def _remove_lock_file(lock: BaseFileLock) -> None:
    with suppress(OSError):
        Path(lock.lock_file).unlink()
