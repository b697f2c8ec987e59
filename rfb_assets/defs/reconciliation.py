"""The reconciliation of Dagster with the data directory. It is idempotent, and runs after every change to either.

Dagster displays an asset's most recent event, regardless of its month. Where that differs from the inventory, the
expected event is re-emitted.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path

import dagster as dg

from rfb_assets.defs import private_api
from rfb_assets.defs.assets.alerts import reconcile_delivery_check
from rfb_assets.defs.metadata import PARTITION_ROW_COUNT, Metadata
from rfb_assets.defs.reconcile_checks import CheckReconciler
from rfb_assets.defs.runs import find_months_with_active_runs
from rfb_assets.defs.summary import describe_build, describe_changes, describe_release
from rfb_assets.month import Month
from rfb_assets.pipeline.inventory import RELEASE, REPLICA_ASSETS, REPORT, AssetPartition, Inventory, list_gold_assets
from rfb_assets.settings import Settings
from rfb_assets.storage.audit_trail import find_failed_assets
from rfb_assets.storage.catalog import FEED, HISTORY_TABLES
from rfb_assets.storage.locks import lock_reconciliation

MAX_EVENTS = 10_000  # the maximum number of records that one Dagster query returns
ROLLED_BACK = "None. The month was rolled back."
MISSING = "None. The files are not in the data directory."


def reconcile_instance(instance: dg.DagsterInstance, settings: Settings, own_run_id: str | None = None) -> None:
    """Update the partition statuses, latest materializations and check results in `instance` from the inventory.

    Months with a run in flight are ignored, except that of `own_run_id`, whose steps must have ended.
    """
    with lock_reconciliation(settings.data_paths):
        # Read the in-flight runs before and after building the inventory, to include a run that starts or ends in
        # between.
        busy_months = find_months_with_active_runs(instance, excluded_run_id=own_run_id)
        inventory = Inventory(settings)
        busy_months |= find_months_with_active_runs(instance, excluded_run_id=own_run_id)
        check_reconciler = CheckReconciler(instance, inventory, busy_months, own_run_id)
        get_failed_assets = cache(partial(find_failed_assets, settings.data_paths))
        for name in inventory.partitions:
            AssetReconciler(instance, inventory, name, busy_months, get_failed_assets).reconcile_asset(check_reconciler)
        reconcile_delivery_check(instance, settings)


class AssetReconciler:
    """The reconciliation of the asset `name`. `get_failed_assets` returns the assets that failed in a month."""

    def __init__(
        self,
        instance: dg.DagsterInstance,
        inventory: Inventory,
        name: str,
        busy_months: set[Month | None],
        get_failed_assets: Callable[[Month], set[str]],
    ) -> None:
        self.instance, self.inventory, self.name, self.busy_months = instance, inventory, name, busy_months
        self.key, self.is_gold = dg.AssetKey.from_user_string(name), name in list_gold_assets()
        self.partitions, self.get_failed_assets = inventory.partitions[name], get_failed_assets

    def reconcile_asset(self, check_reconciler: CheckReconciler) -> None:
        materialized, failed = self._clear_stale_statuses()
        if self.name in REPLICA_ASSETS:
            return
        display_month, excluded_months = self.inventory.get_display_month(self.name), self.busy_months | failed
        missing_months = self.partitions.keys() - materialized - excluded_months - {display_month}
        for month in sorted(missing_months):
            self._report_materialization(month, _describe_partition(self.partitions[month]))
        self._update_locations(excluded_months | {display_month} | (self.partitions.keys() - materialized))
        check_reconciler.clear_superseded_failures(self.key, display_month)
        if not display_month or display_month in excluded_months:
            return
        expected = self._describe_display_month(display_month)
        previous = next(iter(self._list_materializations(display_month)), None)
        if previous and display_month in materialized and not missing_months and self._is_displayed(previous, expected):
            latest = previous
        else:
            self._report_materialization(display_month, expected)
            [latest] = self.instance.fetch_materializations(self.key, limit=1).records
        check_reconciler.reconcile_checks(self.name, display_month, latest, previous)

    def _clear_stale_statuses(self) -> tuple[set[Month], set[Month]]:
        """Return the months that remain materialized, and those that remain failed."""
        materialized, failed = private_api.read_partition_statuses(self.instance, self.key)
        stale_materialized = materialized - self.partitions.keys() - self.busy_months
        stale_failed = {month for month in failed - self.busy_months if not self._has_failed(month)}
        if stale_materialized or stale_failed:
            private_api.wipe_partitions(
                self.instance, self.key, materialized_months=stale_materialized, failed_months=stale_failed
            )
        return materialized - stale_materialized, failed - stale_failed

    def _has_failed(self, month: Month) -> bool:
        """Return whether this asset's step failed in `month`. Dagster marks every planned asset of a failed run."""
        if self.name in REPLICA_ASSETS:
            return True
        if self.is_gold and month in self.partitions:
            return False
        return self.name == RELEASE or self.name in self.get_failed_assets(month)

    @cached_property
    def _materializations(self) -> list[dg.EventLogRecord]:
        """The materializations from before this reconciliation, newest first."""
        return list(self.instance.fetch_materializations(self.key, MAX_EVENTS).records)

    def _list_materializations(self, month: Month) -> list[dg.EventLogRecord]:
        return [record for record in self._materializations if record.partition_key == month]

    def _report_materialization(self, month: Month, metadata: Metadata) -> None:
        """Report `metadata` for `month`. An earlier event for the same files adds fields such as the duration."""
        candidates = map(_get_metadata, self._list_materializations(month))
        earlier_metadata = next((candidate for candidate in candidates if _includes_metadata(candidate, metadata)), {})
        event = dg.AssetMaterialization(self.key, partition=str(month), metadata=earlier_metadata | metadata)
        self.instance.report_runless_asset_event(event)

    def _update_locations(self, excluded_months: set[Month | None]) -> None:
        """Correct the path of each month not in `excluded_months`. An observation keeps the displayed month."""
        if not {record.partition_key for record in self._materializations} - excluded_months:
            return
        records = [*self._materializations, *self.instance.fetch_observations(self.key, MAX_EVENTS).records]
        displayed_paths = {
            Month(record.partition_key): path
            for record in sorted(records, key=lambda record: record.storage_id)
            if record.partition_key and (path := _get_metadata(record).get("path"))
        }
        catalog = self.inventory.catalog
        for month in sorted(displayed_paths.keys() - excluded_months):
            is_rolled_back = catalog.get_rolled_back_releases(month) and not catalog.get_active_release(month)
            partition = self.partitions.get(month, AssetPartition(ROLLED_BACK if is_rolled_back else MISSING))
            if (path := _describe_partition(partition).get("path")) and path != displayed_paths[month]:
                event = dg.AssetObservation(self.key, partition=str(month), metadata={"path": path})
                self.instance.report_runless_asset_event(event)

    def _describe_display_month(self, month: Month) -> Metadata:
        data_paths, catalog, partition = self.inventory.data_paths, self.inventory.catalog, self.partitions[month]
        metadata = _describe_partition(partition)
        if not (self.is_gold and (release := catalog.get_active_release(month))):
            return metadata
        if self.name == RELEASE:
            return describe_release(data_paths, catalog, release) | metadata
        if self.name == FEED and isinstance(partition.location, Path) and (feed := catalog.get_feed_partition(month)):
            metadata |= describe_changes(data_paths, feed)
        if self.name not in (*HISTORY_TABLES, REPORT):  # a history table also contains the rows of other months
            metadata["dagster/row_count"] = partition.row_count
        return describe_build(release) | metadata

    def _is_displayed(self, record: dg.EventLogRecord, expected: Metadata) -> bool:
        if record is not self._materializations[0] or not _includes_metadata(_get_metadata(record), expected):
            return False
        # The page displays a later failed run instead of the materialization. That is intended only for `release`,
        # whose freshness a new event would also reset.
        if not self.is_gold or self.name == RELEASE:
            return True
        return record.timestamp > private_api.get_last_failure_time(self.instance, self.key)


def _describe_partition(partition: AssetPartition) -> Metadata:
    metadata: Metadata = {}
    if partition.row_count is not None:
        metadata[PARTITION_ROW_COUNT] = partition.row_count
    if location := partition.location:
        metadata["path"] = (
            dg.MetadataValue.path(location) if isinstance(location, Path) else dg.MetadataValue.text(location)
        )
    return metadata


def _get_metadata(record: dg.EventLogRecord) -> Metadata:
    event = record.asset_materialization or record.asset_observation
    return dict(event.metadata) if event else {}


def _includes_metadata(actual: Metadata, expected: Metadata) -> bool:
    normalized = dg.AssetObservation("any", metadata=expected).metadata
    return all(actual.get(label) == value for label, value in normalized.items())
