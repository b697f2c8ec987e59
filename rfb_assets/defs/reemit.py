"""The events of a step that has nothing to compute.

Dagster marks a backfill as failed unless each of its assets is materialized, and shows a check with no result as
skipped. A step therefore re-emits its stored results, and the reconciliation at the end of the run corrects the rest.
"""

from graphlib import TopologicalSorter

import dagster as dg

from rfb_assets.defs.metadata import to_asset_check_result
from rfb_assets.defs.partitions import BACKFILL_TAG
from rfb_assets.defs.resources import Events
from rfb_assets.defs.summary import assign_assets
from rfb_assets.pipeline.run_context import RunContext
from rfb_assets.storage.audit_trail import read_release_results
from rfb_assets.storage.catalog import Catalog

UNCHANGED = "This month is already released from these files and settings. The job rfb_reconstrucao builds it again."


def reemit_events(context: dg.AssetExecutionContext, run: RunContext) -> Events:
    """Yield the last materializations and the released check results of `run.month` that `context` selects."""
    for key in TopologicalSorter(context.assets_def.asset_deps).static_order():
        if key in context.selected_asset_keys:
            month_filter = dg.AssetRecordsFilter(key, asset_partitions=[str(run.month)])
            records = context.instance.fetch_materializations(month_filter, 1).records
            metadata = next((dict(event.metadata) for record in records if (event := record.asset_materialization)), {})
            yield dg.MaterializeResult(asset_key=key, metadata=metadata | {"skipped": UNCHANGED})
    catalog = Catalog.read(run.data_paths)
    for result in assign_assets(read_release_results(run.data_paths, catalog, catalog.months[run.month])):
        if (
            dg.AssetCheckKey(dg.AssetKey.from_user_string(result.asset), result.name)
            in context.selected_asset_check_keys
        ):
            yield to_asset_check_result(result)


def report_skipped_asset(context: dg.AssetExecutionContext, run: RunContext, name: str, reason: str) -> Events:
    """Yield the `reason` why asset `name` has no output: as a materialization in a backfill, else as an observation."""
    metadata = {"not_made": reason}
    if BACKFILL_TAG in context.run.tags:
        yield dg.MaterializeResult(asset_key=name, metadata=metadata)
    else:
        yield dg.AssetObservation(name, partition=str(run.month), metadata=metadata)
