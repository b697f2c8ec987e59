"""The body and the check of the asset `alertas`, which runs in the `after_release` step."""

import dagster as dg

from rfb_assets.defs import private_api
from rfb_assets.defs.metadata import Metadata
from rfb_assets.defs.partitions import MONTHS
from rfb_assets.errors import RfbError, translate_system_error
from rfb_assets.pipeline.inventory import ALERTS
from rfb_assets.pipeline.run_context import RunContext
from rfb_assets.settings import Settings
from rfb_assets.watchlists.alerts import find_alert_errors, get_monthly_alerts, update_alerts
from rfb_assets.watchlists.store import WatchlistStore

ALERTS_DELIVERED = dg.AssetCheckSpec(
    "alerts_delivered",
    asset=ALERTS,
    description="Every watchlist's alert was created, and was delivered to each of its notification URLs.",
    partitions_def=MONTHS,
)


def write_alerts(run: RunContext) -> Metadata:
    store = WatchlistStore(run.settings)
    try:
        update_alerts(run.settings, run.month)
        alerts = {item.name: get_monthly_alerts(store, item.name).get(run.month) for item in store.list_watchlists()}
    except (RfbError, OSError) as error:  # the month is already released, and the next `rfb run` retries
        message = f"{run.month} is released, but its alerts were not updated. {translate_system_error(error)}"
        run.record_warning(message)
        return {"error": message}
    titles = {name: alert.title if alert else "No change feed for this month." for name, alert in alerts.items()}
    return {"watchlists": dg.MetadataValue.json(titles)}


def check_deliveries(settings: Settings) -> dg.AssetCheckResult:
    error_messages = find_alert_errors(WatchlistStore(settings))
    return dg.AssetCheckResult(
        asset_key=ALERTS,
        check_name=ALERTS_DELIVERED.name,
        passed=not error_messages,
        severity=dg.AssetCheckSeverity.WARN,
        description="\n".join(error_messages) or None,
    )


def reconcile_delivery_check(instance: dg.DagsterInstance, settings: Settings) -> None:
    """Report `alerts_delivered` again if a retry, a rollback or another alert has changed its result since the run."""
    if not settings.data_paths.watchlists.exists():
        return
    for latest in instance.fetch_materializations(ALERTS_DELIVERED.asset_key, limit=1).records:
        result = check_deliveries(settings)
        execution = instance.get_latest_asset_check_evaluation_record(ALERTS_DELIVERED.key)
        displayed = execution and execution.evaluation
        if not (isinstance(displayed, dg.AssetCheckEvaluation) and displayed.description == result.description):
            evaluation = dg.AssetCheckEvaluation(
                asset_key=ALERTS_DELIVERED.asset_key,
                check_name=ALERTS_DELIVERED.name,
                passed=result.passed,
                severity=result.severity,
                description=result.description,
                partition=latest.partition_key,
            )
            private_api.report_check_evaluations(instance, [evaluation], latest)
