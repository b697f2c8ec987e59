"""The raw assets: one step for each source, and one asset with its checks for each table."""

import logging
from collections.abc import Mapping

import dagster as dg

from rfb_assets.defs.metadata import (
    PARTITION_ROW_COUNT,
    Metadata,
    describe_files,
    read_column_schema,
    to_asset_check_result,
)
from rfb_assets.defs.partitions import BACKFILL_POLICY, MONTHS
from rfb_assets.defs.resources import Events, RunResource
from rfb_assets.defs.steps import skip_if_up_to_date
from rfb_assets.errors import TransientError
from rfb_assets.ingestion.bd_snapshots import BdIngestion, get_bd_checks
from rfb_assets.ingestion.checks import CheckDefinition, IngestionResult, raise_if_blocked
from rfb_assets.ingestion.rfb_checks import get_rfb_checks
from rfb_assets.pipeline.ingestion import ingest_month
from rfb_assets.pipeline.inventory import RELEASE
from rfb_assets.pipeline.run_context import RunContext
from rfb_assets.source_schemas import BD_TABLES, BdTable, RfbEntity, get_rfb_entities
from rfb_assets.storage.audit_trail import WarningBaseline

log = logging.getLogger(__name__)

BD_NOT_FETCHED = "Base dos Dados was not fetched, because the step rfb_raw failed. See that step's error."


def get_raw_key(source: str, table: str) -> dg.AssetKey:
    return dg.AssetKey(["raw", source, table])


def _build_specs[Table: (RfbEntity, BdTable)](
    source: str, tables: Mapping[str, Table], source_description: str
) -> list[dg.AssetSpec]:
    return [
        dg.AssetSpec(
            get_raw_key(source, name),
            description=f"{table.description} {source_description}",
            group_name=f"raw_{source}",
            kinds={"python", "parquet"},
            partitions_def=MONTHS,
            skippable=True,
        )
        for name, table in tables.items()
    ]


def _build_check_specs(source: str, checks_by_table: Mapping[str, list[CheckDefinition]]) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(
            check.name,
            asset=get_raw_key(source, table),
            description=check.description,
            blocking=check.blocking,
            partitions_def=MONTHS,
        )
        for table, checks in checks_by_table.items()
        for check in checks
    ]


def build_rfb_raw_assets(with_partners: bool) -> dg.AssetsDefinition:
    """Return the `rfb_raw` step. It has the partners' asset only if `with_partners` is set."""
    entities = get_rfb_entities(with_partners)

    @dg.multi_asset(
        name="rfb_raw",
        specs=_build_specs("rfb", entities, "Receita Federal's zips as Parquet, every column as text."),
        check_specs=_build_check_specs("rfb", {name: get_rfb_checks(entity) for name, entity in entities.items()}),
        can_subset=True,
        backfill_policy=BACKFILL_POLICY,
        # This step runs first, so that an unknown or incomplete month is rejected before any download.
        op_tags={"dagster/priority": "1"},
    )
    @skip_if_up_to_date
    def materialize_rfb_raw(context: dg.AssetExecutionContext, run: RunResource) -> Events:
        # A release requires all raw tables to come from one listing, so its run also ingests unselected entities.
        has_release = RELEASE in run.plan.asset_layers
        selected = list(entities.values()) if has_release else _get_selected_tables(context, entities)
        yield from _report_results(context, run, ingest_month(run, selected))

    return materialize_rfb_raw


@dg.multi_asset(
    name="bd_raw",
    specs=_build_specs("bd", BD_TABLES, "The month's snapshot, every column as text."),
    check_specs=_build_check_specs("bd", {name: get_bd_checks(table) for name, table in BD_TABLES.items()}),
    can_subset=True,
    backfill_policy=BACKFILL_POLICY,
)
@skip_if_up_to_date
def materialize_bd_raw(context: dg.AssetExecutionContext, run: RunResource) -> Events:
    # Fail the step instead of skipping it: Dagster's "Re-execute › From failure" omits every step downstream of a
    # skipped step.
    if run.failures and not run.data_paths.get_manifest_path(run.month).exists():
        raise TransientError(BD_NOT_FETCHED)
    ingestion = BdIngestion(run.data_paths, run.month, run.settings, run.overrides.force)
    tables = _get_selected_tables(context, BD_TABLES)
    results = ingestion.evaluate_stored_snapshots(tables) if run.plan.is_checks_only else ingestion.run(tables)
    yield from _report_results(context, run, results)


def _get_selected_tables[Table: (RfbEntity, BdTable)](
    context: dg.AssetExecutionContext, tables: Mapping[str, Table]
) -> list[Table]:
    keys = {*context.selected_asset_keys, *(check.asset_key for check in context.selected_asset_check_keys)}
    return [table for name, table in tables.items() if name in {key.path[-1] for key in keys}]


def _report_results(context: dg.AssetExecutionContext, run: RunContext, results: list[IngestionResult]) -> Events:
    baseline = WarningBaseline.read(run.data_paths, run.month)
    for result in results:
        key = dg.AssetKey.from_user_string(result.asset)
        if key in context.selected_asset_keys:
            run.audit_trail.record_asset(
                result.asset,
                "failed" if not result.passed else "reused" if result.is_reused else "success",
                row_count=result.row_count,
                seconds=result.seconds,
                records_read=result.records_read,
                rejected_count=result.rejected_count,
            )
            if result.passed:
                yield dg.MaterializeResult(asset_key=key, metadata=_describe_result(result))
        run.audit_trail.check_results += result.check_results
        for check in result.check_results:
            if dg.AssetCheckKey(key, check.name) in context.selected_asset_check_keys:
                yield to_asset_check_result(baseline.evaluate(check))
    run.audit_trail.save()
    raise_if_blocked(run.month, (check for result in results for check in result.check_results))
    log.info("%s has %s rows.", results[0].asset.rpartition("/")[0], f"{sum(result.row_count for result in results):,}")


def _describe_result(result: IngestionResult) -> Metadata:
    paths = sorted(result.directory.glob("*.parquet"))
    return {
        PARTITION_ROW_COUNT: result.row_count,
        "rejected": result.rejected_count,
        **describe_files(paths),
        "source_bytes": result.source_bytes,
        "seconds": round(float(result.seconds), 2),
        **({"extract_date": str(result.extract_date)} if result.extract_date else {}),
        "unchanged": result.is_reused,
        "path": dg.MetadataValue.path(result.directory),
        "dagster/column_schema": read_column_schema(paths[0]),
    }
