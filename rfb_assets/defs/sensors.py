"""Two sensors: one requests a run for each pending month, and one reconciles Dagster with the data directory."""

import time

import dagster as dg

from rfb_assets.data_store import open_data_store
from rfb_assets.defs.partitions import LISTING_TAG, MONTHLY_JOB, MONTHS_TAG, PARTITION_TAG, get_run_month
from rfb_assets.defs.reconciliation import reconcile_instance
from rfb_assets.defs.resources import build_run_config
from rfb_assets.defs.runs import fail_killed_runs, find_months_with_active_runs, find_runs
from rfb_assets.month import Month
from rfb_assets.pipeline.inventory import Inventory
from rfb_assets.pipeline.scheduler import ScheduleDecision, Scheduler
from rfb_assets.settings import Settings
from rfb_assets.storage.files import compute_digest
from rfb_assets.watchlists.alerts import try_update_alerts

DIRECTORY_INTERVAL_S, BUCKET_INTERVAL_S = 15, 45
# The sensor cursor does not change when an asset is wiped or reported in the UI, so the cursor expires after this
# interval.
CURSOR_LIFETIME_S = 300


def build_new_month_sensor(settings: Settings) -> dg.SensorDefinition:
    @dg.sensor(
        name="novo_mes",
        job_name=MONTHLY_JOB,
        minimum_interval_seconds=settings.rfb_sensor_intervalo_s,
        # The sensor is stopped unless RFB_SENSOR_ATIVO is set, so that opening the UI never starts a 7 GB download.
        default_status=dg.DefaultSensorStatus["RUNNING" if settings.rfb_sensor_ativo else "STOPPED"],
    )
    def request_pending_months(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Requests a run for each complete month that is new or republished, and each release that needs repair."""
        busy_months, scheduler = _refresh_state(context.instance, settings)
        if not busy_months:  # a run delivers the alerts itself, and may hold their lock for minutes
            try_update_alerts(settings)
        months = scheduler.source.list_months()
        decisions = [
            _apply_run_status(context.instance, scheduler, decision, busy_months)
            for decision in scheduler.evaluate_months(months)
        ]
        scheduler.record_pending_months(decisions)
        summary = " ".join([f"{scheduler.source.location} lists {len(months)} months.", *map(str, decisions)])
        context.log.info(summary)
        requests = _build_run_requests(decisions)
        return dg.SensorResult(requests, skip_reason=None if requests else summary, cursor=summary)

    return request_pending_months


def build_reconciliation_sensor(settings: Settings) -> dg.SensorDefinition:
    store = open_data_store(settings)

    @dg.sensor(
        name="pasta_de_dados",
        job_name=MONTHLY_JOB,
        minimum_interval_seconds=BUCKET_INTERVAL_S if store.is_shared else DIRECTORY_INTERVAL_S,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def reconcile_partitions(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Fails killed runs, reconciles partitions with the data directory, and completes a backfill's change feed."""
        instance = context.instance
        busy_months, scheduler = _refresh_state(instance, settings)
        if any(map(get_run_month, find_runs(instance, dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])))):
            return dg.SensorResult(skip_reason="A run is in progress, and reconciles Dagster when it ends.")
        cursor = _compute_cursor(instance, scheduler, busy_months)
        if cursor == context.cursor:
            return dg.SensorResult(skip_reason="Nothing has changed.")
        store.pull_audit_trail()
        reconcile_instance(instance, settings)
        decisions = [] if busy_months else scheduler.find_follow_up_runs()
        requests = _build_run_requests(
            [_apply_run_status(instance, scheduler, decision, busy_months) for decision in decisions]
        )
        skip_reason = None if requests else "The partitions match the data directory."
        return dg.SensorResult(requests, skip_reason=skip_reason, cursor=cursor)

    return reconcile_partitions


def _refresh_state(instance: dg.DagsterInstance, settings: Settings) -> tuple[set[Month | None], Scheduler]:
    """Fail the killed runs of `instance`, and return the months with a run in flight and an up-to-date scheduler."""
    fail_killed_runs(instance, settings.data_paths)
    # Read the runs before the catalog, so that a run that ends between the two reads appears in at least one result.
    busy_months = find_months_with_active_runs(instance)
    open_data_store(settings).pull_state()
    return busy_months, Scheduler.from_settings(settings)


def _compute_cursor(instance: dg.DagsterInstance, scheduler: Scheduler, busy_months: set[Month | None]) -> str:
    return compute_digest(
        Inventory(scheduler.settings).partitions,
        scheduler.catalog.current and scheduler.catalog.current.id,
        [(run.run_id, run.status) for run in find_runs(instance, dg.RunsFilter(), limit=1)],
        sorted(map(str, busy_months)),
        time.time() // CURSOR_LIFETIME_S,
    )


def _apply_run_status(
    instance: dg.DagsterInstance, scheduler: Scheduler, decision: ScheduleDecision, busy_months: set[Month | None]
) -> ScheduleDecision:
    """Return `decision`, unless its month is in `busy_months` or the last run on the same listing was terminated."""
    month, fingerprint = decision.month, decision.listing_fingerprint
    if month in busy_months:
        return ScheduleDecision(month, False, "a run is queued or in progress")
    if decision.is_pending and fingerprint:
        for last_run in find_runs(instance, dg.RunsFilter(tags={PARTITION_TAG: str(month)}), limit=1):
            if last_run.tags.get(LISTING_TAG) == fingerprint and last_run.status == dg.DagsterRunStatus.CANCELED:
                scheduler.record_termination(decision, last_run.run_id)
                return ScheduleDecision(month, False, "terminated")
    return decision


def _build_run_requests(decisions: list[ScheduleDecision]) -> list[dg.RunRequest]:
    pending = [decision for decision in decisions if decision.is_pending]
    months = " ".join(decision.month for decision in pending)
    return [
        dg.RunRequest(
            partition_key=str(decision.month),
            run_config=build_run_config(decision.overrides),
            tags={MONTHS_TAG: months, LISTING_TAG: decision.listing_fingerprint or ""},
        )
        for decision in pending
    ]
