"""The reconciliation of Dagster's check results with the test history."""

from dataclasses import replace
from functools import cache

import dagster as dg

from rfb_assets.defs import private_api
from rfb_assets.defs.metadata import to_asset_check_result
from rfb_assets.defs.summary import assign_assets
from rfb_assets.month import Month
from rfb_assets.pipeline.inventory import Inventory, list_gold_assets
from rfb_assets.storage.attempts import RunAttempt
from rfb_assets.storage.audit_trail import CheckResult, read_latest_results, read_release_results


class CheckReconciler:
    def __init__(
        self, instance: dg.DagsterInstance, inventory: Inventory, busy_months: set[Month | None], own_run_id: str | None
    ) -> None:
        self.instance, self.inventory, self.busy_months = instance, inventory, busy_months
        keys = [dg.AssetKey.from_user_string(name) for name in inventory.partitions]
        private_api.delete_unexecuted_checks(instance, keys, own_run_id)
        self.executions = private_api.read_check_executions(instance, keys)
        # The check results of these runs are preserved, because they show which blocking check a month failed.
        attempts = RunAttempt.read_unfinished(inventory.data_paths).values()
        self.failed_run_ids = {attempt.run_id for attempt in attempts if attempt.run_id}
        self._get_results = cache(self._read_results)

    def clear_superseded_failures(self, key: dg.AssetKey, display_month: Month | None) -> None:
        """Detach the failed checks of `key` in months other than `display_month`.

        Dagster lists a check as failed if it failed in any month, even one that was replaced or rolled back.
        """
        superseded = [
            execution
            for execution in self.executions[key]
            if not execution.passed and execution.materialization_id and execution.run_id not in self.failed_run_ids
            if execution.month not in (display_month, *self.busy_months)
        ]
        private_api.detach_check_executions(self.instance, superseded)

    def reconcile_checks(
        self, name: str, month: Month, latest: dg.EventLogRecord, previous: dg.EventLogRecord | None
    ) -> None:
        """Make the result for `month` the latest of each check of asset `name`, attached to materialization `latest`.

        `previous` is the month's materialization from before this reconciliation, which may be `latest` itself.
        """
        key, is_gold = dg.AssetKey.from_user_string(name), name in list_gold_assets()
        results = {result.name: result for result in self._get_results(month, is_gold) if result.asset == name}
        newest_executions = {execution.name: execution for execution in self.executions[key]}
        month_executions = {execution.name: execution for execution in self.executions[key] if execution.month == month}
        stored_evaluations = private_api.read_check_evaluations(self.instance, list(month_executions.values()))
        target_ids = (None, previous and previous.storage_id)
        evaluations = []
        for check_name in sorted(results.keys() | month_executions.keys()):
            execution, result = month_executions.get(check_name), results.get(check_name)
            if (
                not is_gold
                and check_name in newest_executions
                and newest_executions[check_name].run_id in self.failed_run_ids
            ):
                continue
            if not is_gold and execution and execution.materialization_id not in target_ids:
                continue  # the asset was rebuilt without this check
            is_displayed = (
                execution
                and execution is newest_executions[check_name]
                and execution.materialization_id == latest.storage_id
            )
            if not result:  # `rows_as_released` is not in the test history
                evaluations += [] if is_displayed else [stored_evaluations[check_name]]
            elif not (is_displayed and _matches_result(stored_evaluations[check_name], result)):
                evaluations.append(self._build_evaluation(key, month, result))
        private_api.report_check_evaluations(self.instance, evaluations, latest)

    def _read_results(self, month: Month, is_gold: bool) -> list[CheckResult]:
        data_paths, catalog = self.inventory.data_paths, self.inventory.catalog
        if is_gold and (release := catalog.get_active_release(month)):
            return assign_assets(read_release_results(data_paths, catalog, release))
        return assign_assets(read_latest_results(data_paths, catalog, month))

    def _build_evaluation(self, key: dg.AssetKey, month: Month, result: CheckResult) -> dg.AssetCheckEvaluation:
        """Convert `result` to an evaluation. The message and the sample come from its run's event, if that exists."""
        check_key = dg.AssetCheckKey(key, result.name)
        original = (
            None
            if result.status == "pass"
            else private_api.find_check_evaluation(self.instance, check_key, result.run_id)
        )
        asset_result = to_asset_check_result(
            replace(result, message=original.description or "") if original else result
        )
        return dg.AssetCheckEvaluation(
            asset_key=key,
            check_name=result.name,
            passed=asset_result.passed,
            metadata={**(original.metadata if original else {}), **asset_result.metadata},
            severity=asset_result.severity,
            description=asset_result.description,
            blocking=result.blocking,
            partition=str(month),
        )


def _matches_result(evaluation: dg.AssetCheckEvaluation, result: CheckResult) -> bool:
    expected = to_asset_check_result(result)
    return evaluation.passed == expected.passed and all(
        evaluation.metadata.get(label) == value for label, value in expected.metadata.items()
    )
