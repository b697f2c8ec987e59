"""The `release` asset, which is the only step that publishes a build directory to gold/."""

import logging

import dagster as dg
from dagster_duckdb import DuckDBResource

from rfb_assets.data_store import open_data_store
from rfb_assets.dbt_runner.runner import MonthBuild
from rfb_assets.defs.assets.transform import list_final_models
from rfb_assets.defs.partitions import BACKFILL_POLICY, MONTHS
from rfb_assets.defs.plans import get_backfill_months
from rfb_assets.defs.resources import Events, RunResource
from rfb_assets.defs.steps import track_step
from rfb_assets.defs.summary import describe_release
from rfb_assets.errors import RfbError
from rfb_assets.ingestion.checks import FRESHNESS_FAIL_AGE, FRESHNESS_WARN_AGE
from rfb_assets.pipeline.inventory import RELEASE
from rfb_assets.pipeline.run_context import RunContext
from rfb_assets.storage.catalog import SUMMARY, Catalog
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.gold_mirror import has_current_tables, refresh_mirror
from rfb_assets.storage.locks import lock_catalog
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.warehouse import build_mirror_scan

log = logging.getLogger(__name__)

ROWS_AS_RELEASED = dg.AssetCheckSpec(
    "rows_as_released",
    asset=RELEASE,
    description="Each table in gold/ is the released one, unchanged, and has the row count that _versao.json lists.",
    partitions_def=MONTHS,
)


def build_release_asset(with_partners: bool) -> dg.AssetsDefinition:
    spec = dg.AssetSpec(
        RELEASE,
        description="Publishes a month that passed every blocking check as gold/. An older month only adds history.",
        deps=list_final_models(with_partners),
        group_name="release",
        kinds={"parquet", "duckdb"},
        partitions_def=MONTHS,
        freshness_policy=dg.FreshnessPolicy.time_window(fail_window=FRESHNESS_FAIL_AGE, warn_window=FRESHNESS_WARN_AGE),
        skippable=True,
    )

    @dg.multi_asset(
        name=RELEASE, specs=[spec], check_specs=[ROWS_AS_RELEASED], can_subset=True, backfill_policy=BACKFILL_POLICY
    )
    def materialize_release(context: dg.AssetExecutionContext, run: RunResource, duckdb: DuckDBResource) -> Events:
        with track_step(context, run):
            if context.selected_asset_keys:
                if not run.should_reemit:
                    _publish_month(context, run)
                yield _report_release(run)
            if ROWS_AS_RELEASED.key in context.selected_asset_check_keys:
                error_message = _validate_gold(run.data_paths, duckdb)
                yield dg.AssetCheckResult(passed=not error_message, description=error_message)

    return materialize_release


def _publish_month(context: dg.AssetExecutionContext, run: RunContext) -> None:
    build, store = MonthBuild(run.data_paths, run.month, run.settings, run.overrides), open_data_store(run.settings)
    run.record_listing(build.inputs.listing)
    release = build.release_month(run.id, get_backfill_months(context.instance, context.run))
    store.push_missing_files()
    store.pull_gold()
    is_current = release.id == Catalog.read(run.data_paths).require_current(run.data_paths).id
    log.info("Released %s." if is_current else "Added %s to the history.", run.month)


def _report_release(run: RunContext) -> dg.MaterializeResult[None]:
    catalog = Catalog.read(run.data_paths)
    if not (release := catalog.get_active_release(run.month)):
        raise RfbError(f"{run.month} was rolled back while it was being released.")
    run.audit_trail.record_asset(RELEASE, "success", row_count=sum(release.row_counts.values()))
    return dg.MaterializeResult(asset_key=RELEASE, metadata=describe_release(run.data_paths, catalog, release))


def _validate_gold(data_paths: DataPaths, duckdb: DuckDBResource) -> str | None:
    """Return an error message if gold/ in `data_paths` differs from the current release, and otherwise None."""
    with lock_catalog(data_paths), duckdb.get_connection() as connection:
        gold = GoldSnapshot.read(data_paths)
        if corrupt_files := gold.find_corrupt_files(gold.release_files):
            return str(corrupt_files[0])
        if not has_current_tables(gold) and (error_message := refresh_mirror(data_paths)):
            return error_message
        mismatches = [
            f"{table}: expected {expected_count:,} rows, got {actual_count:,}"
            for table, expected_count in gold.release.row_counts.items()
            if table != SUMMARY
            for (actual_count,) in connection.sql(
                f"select count(*) from {build_mirror_scan(data_paths, table)}"
            ).fetchall()
            if actual_count != expected_count
        ]
    return f"Row counts in gold/ differ from the release. {'; '.join(mismatches)}." if mismatches else None
