"""The assets downstream of a release: row versions, the change feed, the case report, alerts, replicas and retention.

They share one step, because Dagster skips every step downstream of an asset that emits no materialization. The first
month has no change feed, and its replicas and retention must still run.
"""

import time
from collections.abc import Callable

import dagster as dg

from rfb_assets.data_store import open_data_store
from rfb_assets.defs.assets.alerts import ALERTS_DELIVERED, check_deliveries, write_alerts
from rfb_assets.defs.assets.version_checks import VERSION_CHECKS, evaluate_version_checks
from rfb_assets.defs.metadata import PARTITION_ROW_COUNT, Metadata, load_column_schema
from rfb_assets.defs.partitions import BACKFILL_POLICY, MONTHS
from rfb_assets.defs.reemit import report_skipped_asset
from rfb_assets.defs.resources import Events, RunResource
from rfb_assets.defs.steps import track_step
from rfb_assets.defs.summary import describe_build, describe_changes
from rfb_assets.errors import RfbError, translate_system_error
from rfb_assets.explorer.case_report import write_case_report
from rfb_assets.history.coverage import explain_missing_feed
from rfb_assets.history.feed_writer import update_history
from rfb_assets.indexes.lookup_index import IndexStore
from rfb_assets.pipeline.inventory import (
    ALERTS,
    MOTHERDUCK_REPLICA,
    NO_VERSIONS,
    RELEASE,
    REPORT,
    RETENTION,
    S3_REPLICA,
)
from rfb_assets.pipeline.run_context import RunContext
from rfb_assets.publishing.publisher import publish_tables
from rfb_assets.s3.push import push_data_directory
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import FEED, VERSIONS, Catalog, FeedPartition
from rfb_assets.storage.files import remove_path
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.retention import prune_data_directory

DESCRIPTIONS = {
    VERSIONS: "Both versions of each row that differs from the nearest earlier month. Also updates the later months.",
    FEED: "One row for each change since the nearest earlier month, derived from the row versions.",
    REPORT: "The configured case study: competitors, survival and suppliers for one activity in one municipality.",
    ALERTS: "A spreadsheet of each watchlist's changes, and one notification to each of its URLs.",
    S3_REPLICA: "Raw and gold in the S3 bucket. Uploads only new or changed files.",
    MOTHERDUCK_REPLICA: "The gold tables in MotherDuck, replaced atomically.",
    RETENTION: "Deletes the raw tables, zips and releases of old months. Keeps history, manifests and rejects.",
}


class AssetSkippedError(Exception):
    """Raised when an asset has no output for the month. The message is the reason, and the run continues."""


def _update_history(run: RunContext) -> FeedPartition:
    """Write the row versions and the feed together, so that a second call has nothing to compute."""
    open_data_store(run.settings).pull_adjacent_months(run.month)
    update_history(run.data_paths, run.settings)
    catalog = Catalog.read(run.data_paths)
    if not (feed := catalog.get_feed_partition(run.month)):
        raise AssetSkippedError(explain_missing_feed(run.data_paths, catalog, run.month))
    return feed


def _write_versions(run: RunContext) -> Metadata:
    if not (feed := _update_history(run)).versions:
        raise AssetSkippedError(NO_VERSIONS)
    return {
        PARTITION_ROW_COUNT: feed.versions.row_count,
        "compared_with": str(feed.before_month),
        "path": dg.MetadataValue.path(feed.get_versions_path(run.data_paths)),
    }


def _write_change_feed(run: RunContext) -> Metadata:
    feed = _update_history(run)
    return {
        PARTITION_ROW_COUNT: feed.row_count,
        **describe_changes(run.data_paths, feed),
        "path": dg.MetadataValue.path(feed.get_path(run.data_paths)),
    }


def _write_report(run: RunContext) -> Metadata:
    if (current_month := GoldSnapshot.read(run.data_paths).release.month) != run.month:
        raise AssetSkippedError(
            f"The report is written only for the current month, {current_month}, not for {run.month}."
        )
    path = run.data_paths.get_report_path(run.month)
    try:
        report = write_case_report(run.data_paths, run.settings)
        return {
            "report": dg.MetadataValue.md(report.markdown),
            **describe_build(report.release),
            "path": dg.MetadataValue.path(path),
        }
    except Exception as error:  # the month is already released, and a retry would fail the same way
        remove_path(path)
        reason = f"{run.month} is released, but its report was not written. {translate_system_error(error)}"
        run.record_warning(reason)
        raise AssetSkippedError(reason) from error


def _sync_bucket(run: RunContext) -> Metadata:
    assert run.settings.sync_url
    result = push_data_directory(run.data_paths, run.settings, run.settings.sync_url)
    return {"bucket": run.settings.sync_url, "sent": result.uploaded_count, "skipped": result.skipped_count}


def _publish_to_motherduck(run: RunContext) -> Metadata:
    open_data_store(run.settings).pull_gold()
    with GoldSnapshot.acquire(run.data_paths) as gold:
        return {"rows": dg.MetadataValue.json(publish_tables(gold, run.settings) or {})}


def _apply_retention(run: RunContext) -> Metadata:
    # Retention deletes the previous release's indexes, so their successors are built first.
    try:
        IndexStore(run.settings).replace_existing_indexes()
    except (RfbError, OSError) as error:  # a search or a server builds the indexes later
        run.record_warning(f"The current release has no indexes: {error}. `rfb index` builds them.")
    removed_sizes = prune_data_directory(run.data_paths, run.settings)
    return {"files_removed": len(removed_sizes), "bytes": sum(removed_sizes.values())}


COMPUTE_FUNCTIONS: dict[str, Callable[[RunContext], Metadata]] = {
    VERSIONS: _write_versions,
    FEED: _write_change_feed,
    REPORT: _write_report,
    ALERTS: write_alerts,
    S3_REPLICA: _sync_bucket,
    MOTHERDUCK_REPLICA: _publish_to_motherduck,
    RETENTION: _apply_retention,
}


def build_after_release_assets(settings: Settings) -> dg.AssetsDefinition:
    """Return the `after_release` step. It has a replica's asset only if `settings` configures that replica."""
    # The assets are in topological order. Retention depends on the upload, so that raw files are deleted only after
    # they are uploaded.
    specs = [
        *(
            _build_spec(name, upstream, "duckdb", {"dagster/column_schema": load_column_schema("observability", name)})
            for name, upstream in ((VERSIONS, RELEASE), (FEED, VERSIONS))
        ),
        _build_spec(REPORT, RELEASE),
        _build_spec(ALERTS, FEED),
        *([_build_spec(S3_REPLICA, FEED, "s3")] if settings.sync_url else []),
        *([_build_spec(MOTHERDUCK_REPLICA, FEED, "motherduck")] if settings.publishes_to_motherduck else []),
        _build_spec(RETENTION, S3_REPLICA if settings.sync_url else FEED),
    ]

    @dg.multi_asset(
        name="after_release",
        specs=specs,
        check_specs=[*VERSION_CHECKS, ALERTS_DELIVERED],
        can_subset=True,
        backfill_policy=BACKFILL_POLICY,
    )
    def materialize_after_release(context: dg.AssetExecutionContext, run: RunResource) -> Events:
        with track_step(context, run):
            if not Catalog.read(run.data_paths).get_active_release(run.month):
                raise RfbError(f"{run.month} has no active release. Materialize `release` and its upstream assets.")
            # A failure blocks only its dependents: MotherDuck is still updated after a failed upload to S3.
            errors: dict[dg.AssetKey, Exception] = {}
            for spec in specs:
                if upstream_errors := [errors[dep.asset_key] for dep in spec.deps if dep.asset_key in errors]:
                    errors[spec.key] = upstream_errors[0]
                elif spec.key in context.selected_asset_keys:
                    try:
                        yield from _materialize_asset(context, run, spec.key.to_user_string())
                    except Exception as error:
                        run.audit_trail.record_asset(spec.key.to_user_string(), "failed")
                        errors[spec.key] = error
            if ALERTS_DELIVERED.key in context.selected_asset_check_keys:
                yield check_deliveries(run.settings)
            yield from evaluate_version_checks(context, run, errors.get(dg.AssetKey(VERSIONS)))
            if errors:
                raise next(iter(errors.values()))

    return materialize_after_release


def _build_spec(name: str, upstream: str, kind: str = "python", metadata: Metadata | None = None) -> dg.AssetSpec:
    return dg.AssetSpec(
        name,
        description=DESCRIPTIONS[name],
        deps=[upstream],
        group_name="after_release",
        kinds={kind},
        metadata=metadata,
        partitions_def=MONTHS,
        skippable=True,
    )


def _materialize_asset(context: dg.AssetExecutionContext, run: RunContext, name: str) -> Events:
    start_time = time.monotonic()
    try:
        metadata = COMPUTE_FUNCTIONS[name](run)
    except AssetSkippedError as reason:
        yield from report_skipped_asset(context, run, name, str(reason))
        return
    seconds = round(time.monotonic() - start_time, 2)
    run.audit_trail.record_asset(name, "success", row_count=metadata.get(PARTITION_ROW_COUNT), seconds=seconds)
    yield dg.MaterializeResult(asset_key=name, metadata=metadata | {"seconds": seconds})
    if "changes" in metadata:  # `release` was materialized before the change counts existed
        yield dg.AssetObservation(RELEASE, partition=str(run.month), metadata={"changes": metadata["changes"]})
