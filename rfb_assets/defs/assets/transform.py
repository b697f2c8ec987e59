"""dbt's models as assets and its tests as checks, partitioned by the same months as raw."""

import logging
from collections.abc import Mapping
from functools import cache
from typing import Any

import dagster as dg
from dagster_dbt import DagsterDbtTranslator, DagsterDbtTranslatorSettings, build_dbt_asset_specs

from rfb_assets.dbt_runner.build_cache import NodeResult
from rfb_assets.dbt_runner.dag import DagNode, load_enabled_nodes, load_nodes
from rfb_assets.dbt_runner.project import load_manifest
from rfb_assets.dbt_runner.runner import MonthBuild
from rfb_assets.defs.assets.raw import get_raw_key
from rfb_assets.defs.metadata import PARTITION_ROW_COUNT, describe_files, to_asset_check_result
from rfb_assets.defs.partitions import BACKFILL_POLICY, MONTHS
from rfb_assets.defs.resources import Events, RunResource
from rfb_assets.defs.steps import skip_if_up_to_date
from rfb_assets.ingestion.checks import raise_if_blocked
from rfb_assets.pipeline.run_context import RunContext
from rfb_assets.storage.audit_trail import CheckResult, WarningBaseline
from rfb_assets.storage.catalog import SUMMARY

log = logging.getLogger(__name__)

SLOW_MODEL_THRESHOLD_S = 2


def list_final_models(with_partners: bool) -> list[str]:
    """Return the gold models and the leaf models. Every other model is an ancestor of one of these models."""
    nodes = load_enabled_nodes(with_partners).values()
    parent_ids = {parent for node in nodes if not node.is_test for parent in node.parents}
    return [node.name for node in nodes if node.is_gold or not (node.is_test or node.id in parent_ids)]


class DbtAssetTranslator(DagsterDbtTranslator):
    def get_asset_key(self, dbt_resource_props: Mapping[str, Any]) -> dg.AssetKey:
        if dbt_resource_props["resource_type"] == "source":
            return get_raw_key(dbt_resource_props["source_name"], dbt_resource_props["name"])
        return dg.AssetKey(dbt_resource_props["name"])

    def get_group_name(self, dbt_resource_props: Mapping[str, Any]) -> str | None:
        if not (node := load_nodes().get(dbt_resource_props["unique_id"])):
            return None
        return "_".join(["gold", *dbt_resource_props["fqn"][2:-1][:1]]) if node.is_gold else node.layer

    def get_partitions_def(self, dbt_resource_props: Mapping[str, Any]) -> dg.PartitionsDefinition[str]:
        return MONTHS

    def get_metadata(self, dbt_resource_props: Mapping[str, Any]) -> Mapping[str, Any]:
        metadata = dict(super().get_metadata(dbt_resource_props))
        if node := load_nodes().get(dbt_resource_props["unique_id"]):
            metadata["dagster/table_name"] = _format_location(
                node, dbt_resource_props["config"].get("materialized", "")
            )
        return metadata


def _format_location(node: DagNode, materialization: str) -> str:
    """Return the location of the output of `node`, relative to the data directory."""
    if node.is_restricted:
        return f"_restrito/YYYY-MM.KEY/{node.name}/"
    if not (node.is_gold or materialization.startswith("parquet")):
        return f"_builds/YYYY-MM/build.duckdb: {node.name}"
    suffix = "/" if materialization == "parquet_folder" or node.name == SUMMARY else ".parquet"
    return f"{'gold' if node.is_gold else '_builds/YYYY-MM'}/{node.name}{suffix}"


@cache
def build_dbt_assets(with_partners: bool) -> dg.AssetsDefinition:
    """Return the `dbt_models` step. This runs `dbt parse` if the project has no cached manifest."""
    # dagster-dbt's own checks are not partitioned by month, and do not include the PII scans.
    translator_settings = DagsterDbtTranslatorSettings(enable_asset_checks=False, enable_source_metadata=False)
    specs = build_dbt_asset_specs(
        manifest=load_manifest(), dagster_dbt_translator=DbtAssetTranslator(translator_settings)
    )
    nodes = load_enabled_nodes(with_partners).values()
    enabled_keys = {dg.AssetKey(node.name) for node in nodes}
    return dg.multi_asset(
        name="dbt_models",
        specs=[spec for spec in specs if spec.key in enabled_keys],
        check_specs=[
            dg.AssetCheckSpec(
                test.name,
                asset=test.target_table,
                description=test.description,
                blocking=test.blocking,
                partitions_def=MONTHS,
            )
            for test in nodes
            if test.is_test
        ],
        can_subset=True,
        backfill_policy=BACKFILL_POLICY,
    )(_materialize_dbt_models)


@skip_if_up_to_date
def _materialize_dbt_models(context: dg.AssetExecutionContext, run: RunResource) -> Events:
    build = MonthBuild(run.data_paths, run.month, run.settings, run.overrides)
    run.record_listing(build.inputs.listing)
    names = {key.path[-1] for key in context.selected_asset_keys} | {
        key.name for key in context.selected_asset_check_keys
    }
    selected_ids = {node.id for node in load_nodes().values() if node.name in names}
    cached_nodes, pending_nodes = build.plan_nodes(selected_ids, resume=context.run.parent_run_id is not None)
    baseline = WarningBaseline.read(run.data_paths, run.month)
    for node in cached_nodes:
        yield from _report_node(run, build, baseline, node, build.cache.cached_results[node.id], is_cached=True)
    log.info("dbt has %d models and tests to run.", len(pending_nodes))
    for node, result in build.run(pending_nodes):
        if node.id in selected_ids:
            yield from _report_node(run, build, baseline, node, result, is_cached=False)
    run.audit_trail.save()
    raise_if_blocked(run.month, run.audit_trail.check_results)


def _report_node(
    run: RunContext, build: MonthBuild, baseline: WarningBaseline, node: DagNode, result: NodeResult, *, is_cached: bool
) -> Events:
    if node.is_test:
        check = baseline.evaluate(_build_check_result(build, node, result))
        run.audit_trail.check_results.append(check)
        if check.status != "skipped":
            yield to_asset_check_result(check)
    elif result.passed:
        seconds = 0.0 if is_cached else round(result.seconds, 2)
        run.audit_trail.record_asset(
            node.name, "reused" if is_cached else "success", row_count=result.row_count, seconds=seconds
        )
        if seconds >= SLOW_MODEL_THRESHOLD_S:
            log.info("Built %s in %.0f s.", node.name, seconds)
        paths = build.cache.get_paths(node)
        location = paths[0].parent if len(paths) > 1 else next(iter(paths), build.cache.database_path)
        metadata = {
            **({} if result.row_count is None else {PARTITION_ROW_COUNT: result.row_count}),
            **describe_files(paths),
            "path": dg.MetadataValue.path(location),
            "seconds": seconds,
            "unchanged": is_cached,
        }
        yield dg.MaterializeResult(asset_key=node.name, metadata=metadata)
    elif result.status != "skipped":
        run.audit_trail.record_asset(node.name, "failed", seconds=result.seconds)


def _build_check_result(build: MonthBuild, test: DagNode, result: NodeResult) -> CheckResult:
    assert result.status != "success"
    message = result.message
    if failure_count := result.failure_count:
        message = f"{failure_count:,} failing {'row' if failure_count == 1 else 'rows'}. {test.description}"
    if result.status == "fail":
        message += f" Sample rows are in {build.cache.get_path(test)}."
    return CheckResult(
        asset=test.target_table,
        name=test.name,
        status=result.status,
        blocking=test.blocking,
        failure_count=failure_count,
        message=message,
        check_type=test.test_type,
        scope=test.scope,
        sample=build.cache.read_sample(test) if failure_count else (),
    )
