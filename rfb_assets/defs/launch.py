"""In-process execution of a job, on the Dagster instance that the UI reads."""

import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from rfb_assets.data_store import open_data_store
from rfb_assets.defs.assets.raw import BD_NOT_FETCHED
from rfb_assets.defs.builder import build_all_definitions, build_raw_definitions
from rfb_assets.defs.partitions import INGEST_JOB, MONTHLY_JOB, MONTHS, MONTHS_TAG
from rfb_assets.defs.reconciliation import reconcile_instance
from rfb_assets.defs.resources import build_run_config
from rfb_assets.defs.runs import fail_killed_runs, is_terminated
from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Overrides
from rfb_assets.storage.locks import acquire_liveness_lock
from rfb_assets.storage.sanctions import SANCTIONS

INTERRUPT_CLASS_NAMES = (KeyboardInterrupt.__name__, dg.DagsterExecutionInterruptedError.__name__)
QUIET_LOGGERS: dict[str, Any] = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class RunInterruptedError(RfbError):
    """Raised when the user interrupts or terminates a run. The caller must not start the remaining months."""


def refresh_instance(settings: Settings, dagster_home: Path) -> None:
    """Reconcile the instance in `dagster_home` with the data directory.

    This also creates its databases, which the webserver and the daemon would otherwise race to create.
    """
    with dg.DagsterInstance.from_config(str(dagster_home)) as instance:
        fail_killed_runs(instance, settings.data_paths)
        open_data_store(settings).pull_audit_trail()
        reconcile_instance(instance, settings)


class InProcessLauncher:
    def __init__(self, settings: Settings, dagster_home: Path, *, raw_only: bool = False) -> None:
        os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
        definitions = build_raw_definitions(settings) if raw_only else build_all_definitions(settings)
        self.job = definitions.resolve_job_def(INGEST_JOB if raw_only else MONTHLY_JOB)
        self.settings, self.dagster_home = settings, dagster_home

    def run_month(self, month: Month, overrides: Overrides, backfill: Sequence[Month]) -> None:
        """Execute the job for `month`, one of the `backfill` months, and raise `RfbError` if the run fails."""
        if not MONTHS.has_partition_key(month):
            first, last = MONTHS.get_first_partition_key(), MONTHS.get_last_partition_key()
            raise RfbError(f"Expected a month from {first} to {last}, got {month}.")
        data_paths, run_id = self.settings.data_paths, str(uuid.uuid4())
        with (
            dg.DagsterInstance.from_config(str(self.dagster_home)) as instance,
            acquire_liveness_lock(data_paths, run_id),
        ):
            fail_killed_runs(instance, data_paths)
            result = self.job.execute_in_process(
                partition_key=str(month),
                instance=instance,
                run_id=run_id,
                raise_on_error=False,
                tags={MONTHS_TAG: " ".join(backfill)},
                run_config=build_run_config(overrides) | QUIET_LOGGERS,
            )
            if not result.success and self.job.name == MONTHLY_JOB:
                reconcile_instance(instance, self.settings)  # Dagster marks planned assets failed only after the run
            if is_terminated(instance, run_id):
                raise RunInterruptedError(
                    f"The run of {month} was terminated in the UI. Resume with `rfb run --month {month}`."
                )
        errors = [error for event in result.all_events if (error := getattr(event.event_specific_data, "error", None))]
        if any(error.cls_name in INTERRUPT_CLASS_NAMES for error in errors):
            raise RunInterruptedError(f"The run of {month} was interrupted. Resume with `rfb run --month {month}`.")
        causes = [cause for cause in dict.fromkeys(map(_format_error, errors)) if cause != BD_NOT_FETCHED]
        if causes or not result.success:
            raise RfbError("\n".join(causes) or f"The run of {month} ended without success, and reported no error.")


def run_sanctions_job(settings: Settings, dagster_home: Path, *, allow_shrink: bool = False) -> bool:
    """Execute the sanctions job, and return whether all its checks passed. Raise `RfbError` if the run fails."""
    from rfb_assets.defs.assets.sanctions import SANCTIONS_JOB, build_sanction_definitions

    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    job = build_sanction_definitions(settings).resolve_job_def(SANCTIONS_JOB)
    run_config = {"ops": {SANCTIONS: {"config": {"allow_shrink": allow_shrink}}}} | QUIET_LOGGERS
    with dg.DagsterInstance.from_config(str(dagster_home)) as instance:
        result = job.execute_in_process(run_config, instance, raise_on_error=False)
    if not result.success:
        errors = (error for event in result.all_events if (error := getattr(event.event_specific_data, "error", None)))
        raise RfbError("\n".join(dict.fromkeys(map(_format_error, errors))) or "The sanctions job failed.")
    return all(evaluation.passed for evaluation in result.get_asset_check_evaluations())


def _format_error(outer_error: Any) -> str:
    """Return the message of the `dg.Failure` in the cause chain of `outer_error`, or else its traceback."""
    error = outer_error
    while error:
        if error.cls_name == dg.Failure.__name__:
            return str(error.message).partition(": ")[2].strip()
        error = error.cause
    return str(outer_error.to_string())
