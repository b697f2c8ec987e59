"""The `run` resource, which provides every step with the run's `RunContext`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import dagster as dg
from pydantic import Field

from rfb_assets.data_store import open_data_store
from rfb_assets.defs.assets.audit_trail import report_audit_trail
from rfb_assets.defs.partitions import INGEST_JOB, get_partition_keys, get_run_month
from rfb_assets.defs.plans import build_run_plan
from rfb_assets.defs.reconciliation import reconcile_instance
from rfb_assets.defs.runs import is_terminated, monitor_run
from rfb_assets.errors import RfbError, translate_system_error
from rfb_assets.month import Month
from rfb_assets.pipeline.repairs import get_rebuild_overrides
from rfb_assets.pipeline.run_context import RunContext, RunPlan
from rfb_assets.pipeline.scheduler import Scheduler
from rfb_assets.settings import Settings
from rfb_assets.sources import open_rfb_source
from rfb_assets.storage.attempts import RunAttempt
from rfb_assets.storage.catalog import Catalog, Overrides

RunResource = dg.ResourceParam[RunContext]
# Dagster cannot resolve a type argument of MaterializeResult in an asset's return annotation.
Events = Iterator[Any]


class RunOverrides(dg.Config):
    force: bool = Field(False, description="Fetch, convert, build and release again, even if nothing changed.")
    allow_incomplete: bool = Field(False, description="Accept a month that lacks some zips.")
    allow_shrink: bool = Field(False, description="Accept a month over 5% smaller than the previous one.")
    data_referencia: str | None = Field(None, description="The date at which ages are computed, as YYYY-MM-DD.")


def build_run_config(overrides: Overrides) -> dict[str, Any]:
    return {"resources": {"run": {"config": overrides.model_dump(mode="json", exclude_none=True)}}}


def build_run_resource(settings: Settings, steps: Sequence[dg.AssetsDefinition]) -> dg.ResourceDefinition:
    @dg.resource(config_schema=RunOverrides.to_config_schema(), description="This run's month, lock and overrides.")
    def open_run_context(context: dg.InitResourceContext) -> Iterator[RunContext]:
        assert context.run and context.instance
        instance, run_id = context.instance, context.run.run_id
        with translate_errors(), monitor_run(instance, context.run, settings.data_paths):
            plan = build_run_plan(instance, context.run, steps)
            month, overrides = _resolve_month(settings, context.run, plan, Overrides.parse(context.resource_config))
            _reject_stale_retry(settings, month, plan)
            is_up_to_date = (
                plan.is_full_graph
                and plan.reads_source
                and Scheduler.from_settings(settings).is_up_to_date(month, overrides, plan.backfill)
            )
            with RunContext.open(settings, month, overrides, run_id, plan) as run:
                run.should_reemit = is_up_to_date and not run.data_paths.get_build_directory(month).exists()
                yield run
                run.is_terminated = is_terminated(instance, run_id)
            if not run.should_reemit:
                report_audit_trail(instance, run.audit_trail)
            # The ingestion job deletes no partitions, so it skips the reconciliation, which would load dbt.
            if context.run.job_name != INGEST_JOB and not instance.is_ephemeral:
                reconcile_instance(instance, settings, own_run_id=run_id)

    return open_run_context


def _resolve_month(
    settings: Settings, run: dg.DagsterRun, plan: RunPlan, overrides: Overrides
) -> tuple[Month, Overrides]:
    """Return the month and the overrides of `run`.

    A checks-only `plan` uses the overrides of the month's release. It defaults to the current month, because
    Checks › Execute sets no partition.
    """
    month, data_paths = get_run_month(run), settings.data_paths
    if plan.is_checks_only:
        open_data_store(settings).pull_state()
        catalog = Catalog.read(data_paths)
        if release := catalog.get_active_release(month) if month else catalog.require_current(data_paths):
            return release.month, get_rebuild_overrides(release)
    if not month:
        actual = " to ".join(get_partition_keys(run)) or "none"
        raise RfbError(f"Expected one month partition, got {actual}. Select one partition, or launch a backfill.")
    return month, overrides


def _reject_stale_retry(settings: Settings, month: Month, plan: RunPlan) -> None:
    """Raise if the zips of `month` changed after a blocking check failed, and `plan` would not ingest them again."""
    if (
        plan.is_full_graph
        and not plan.reads_source
        and (attempt := RunAttempt.read(settings.data_paths, month))
        and attempt.state == "gate"
        and attempt.listing_fingerprint != open_rfb_source(settings).list_files(month).fingerprint
    ):
        raise RfbError(
            f"The source files of {month} have changed since run {attempt.run_id} read them. "
            "Choose Re-execute › All steps, or materialize all assets of the month."
        )


def raise_as_failure(error: BaseException) -> NoReturn:
    """Raise `error`. An `RfbError` becomes a `dg.Failure`, which the UI shows as a message and does not retry."""
    if isinstance(error, RfbError):
        raise dg.Failure(str(error), allow_retries=False) from None
    raise error


@contextmanager
def translate_errors() -> Iterator[None]:
    """Re-raise an `RfbError`, or a system error that translates to one, as a `dg.Failure`."""
    try:
        yield
    except Exception as error:
        raise_as_failure(translate_system_error(error))
