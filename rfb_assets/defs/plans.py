"""The conversion of a Dagster run's selection to a `RunPlan`, for every way of launching a run."""

from collections.abc import Sequence

import dagster as dg

from rfb_assets.defs.partitions import BACKFILL_TAG, INGEST_JOB, MONTHS_TAG, get_run_month
from rfb_assets.defs.runs import find_runs
from rfb_assets.month import Month
from rfb_assets.pipeline.inventory import RETENTION
from rfb_assets.pipeline.run_context import RunPlan

FINAL_LAYERS = ("release", "after_release")


def build_run_plan(instance: dg.DagsterInstance, run: dg.DagsterRun, steps: Sequence[dg.AssetsDefinition]) -> RunPlan:
    """Return the plan of `run`, whose selection is resolved against the assets of `steps`."""
    layers = {spec.key.to_user_string(): spec.group_name or "" for step in steps for spec in step.specs}
    is_checks_only = bool(run.asset_check_selection) and not run.asset_selection
    selected = {
        name: layers[name]
        for step in steps
        if not is_checks_only and (not run.step_keys_to_execute or step.op.name in run.step_keys_to_execute)
        for key in step.keys
        if (not run.asset_selection or key in run.asset_selection) and (name := key.to_user_string())
        if run.job_name != INGEST_JOB or name.startswith("raw/")
    }
    final_assets = {name for name, layer in layers.items() if layer in FINAL_LAYERS}
    is_full_graph = RETENTION in selected and (final_assets <= selected.keys() or run.parent_run_id is not None)
    return RunPlan(selected, is_full_graph, is_checks_only, get_backfill_months(instance, run))


def get_backfill_months(instance: dg.DagsterInstance, run: dg.DagsterRun) -> set[Month]:
    """Return the months of the backfill that `run` is part of.

    Dagster is still queuing a backfill's runs when the first one starts, so the set can grow for a few seconds.
    """
    months = set(map(Month, run.tags.get(MONTHS_TAG, "").split()))
    if backfill_id := run.tags.get(BACKFILL_TAG):
        backfill_runs = find_runs(instance, dg.RunsFilter(tags={BACKFILL_TAG: backfill_id}))
        months.update(filter(None, map(get_run_month, backfill_runs)))
    return months
