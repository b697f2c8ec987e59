"""Run status tracking that also covers command-line runs, which Dagster neither launches nor monitors."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from rfb_assets.defs import private_api
from rfb_assets.defs.partitions import get_run_month
from rfb_assets.month import Month
from rfb_assets.storage.locks import acquire_liveness_lock, find_killed_runs
from rfb_assets.storage.paths import DataPaths

IN_FLIGHT_STATUSES = [
    dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]
TERMINATED_STATUSES = (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED)
POLL_INTERVAL_S = 1


class RunLauncher(dg.DefaultRunLauncher):
    """A launcher whose `terminate` also succeeds for a command-line run, which polls its status and stops itself."""

    def terminate(self, run_id: str) -> bool:
        is_stopped: bool = super().terminate(run_id)  # type: ignore[no-untyped-call]
        return is_stopped or is_terminated(self._instance, run_id)


def find_runs(instance: dg.DagsterInstance, filters: dg.RunsFilter, limit: int | None = None) -> list[dg.DagsterRun]:
    """Return up to `limit` runs that match `filters`, newest first."""
    return [record.dagster_run for record in instance.get_run_records(filters, limit)]


def find_months_with_active_runs(instance: dg.DagsterInstance, excluded_run_id: str | None = None) -> set[Month | None]:
    return {
        get_run_month(run)
        for run in find_runs(instance, dg.RunsFilter(statuses=IN_FLIGHT_STATUSES))
        if run.run_id != excluded_run_id
    }


def is_terminated(instance: dg.DagsterInstance, run_id: str) -> bool:
    run = instance.get_run_by_id(run_id)
    return run is not None and run.status in TERMINATED_STATUSES


def fail_killed_runs(instance: dg.DagsterInstance, data_paths: DataPaths) -> None:
    for run_id in find_killed_runs(data_paths):
        if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
            private_api.fail_run(instance, run, "The run's process was killed, or its terminal was closed.")


@contextmanager
def monitor_run(instance: dg.DagsterInstance, run: dg.DagsterRun, data_paths: DataPaths) -> Iterator[None]:
    """Hold the liveness lock of `run`. For a command-line run, also set its code location and poll for termination."""
    data_paths.create()
    with acquire_liveness_lock(data_paths, run.run_id):
        if run.remote_job_origin or instance.is_ephemeral:
            yield
            return
        private_api.set_run_location(instance, run.run_id)
        finished_event = threading.Event()
        monitor_thread = threading.Thread(
            target=_interrupt_on_termination, args=(instance, run.run_id, finished_event), daemon=True
        )
        monitor_thread.start()
        try:
            yield
        finally:
            finished_event.set()
            monitor_thread.join()


def _interrupt_on_termination(instance: dg.DagsterInstance, run_id: str, finished_event: threading.Event) -> None:
    while not finished_event.wait(POLL_INTERVAL_S):
        if is_terminated(instance, run_id):
            if sys.platform == "win32":
                signal.raise_signal(signal.SIGINT)
            else:  # the signal goes to the main thread, so that it also interrupts a blocking call there
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            return
