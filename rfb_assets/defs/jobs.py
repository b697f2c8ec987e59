"""The rollback job, which is the UI's equivalent of `rfb rollback --month`."""

import dagster as dg
from pydantic import Field

from rfb_assets.defs.partitions import ROLLBACK_JOB
from rfb_assets.defs.reconciliation import reconcile_instance
from rfb_assets.defs.resources import translate_errors
from rfb_assets.defs.runs import monitor_run
from rfb_assets.errors import RfbError
from rfb_assets.explorer.case_report import restore_case_report
from rfb_assets.month import Month
from rfb_assets.pipeline.rollback import roll_back_release, update_replicas
from rfb_assets.settings import Settings
from rfb_assets.watchlists.alerts import try_update_alerts


class RollbackConfig(dg.Config):
    month: str = Field(description="The current month of gold, as YYYY-MM. Any other month is rejected.")


def build_rollback_job(settings: Settings) -> dg.JobDefinition:
    data_paths = settings.data_paths

    @dg.op(
        name="withdraw_release",
        description="Restores the previous tables, and hides this month's summary and change feed.",
    )
    def roll_back_month(context: dg.OpExecutionContext, config: RollbackConfig) -> None:
        with translate_errors(), monitor_run(context.instance, context.run, data_paths):
            # The month may have been released again since the parent run, and a re-execution would roll that back.
            if context.run.parent_run_id:
                raise RfbError(
                    f"Rollback run {context.run.parent_run_id} cannot be re-executed. "
                    "To roll back the current release, use the Launchpad."
                )
            _, current = roll_back_release(data_paths, settings, Month(config.month))
            context.log.info(f"Withdrew {config.month}. Gold now holds {current.month} ({current.id}).")
            for watchlist, alert in try_update_alerts(settings):
                context.log.info(f"Withdrew the alert of {alert.month} of watchlist {watchlist.name}.")
            restore_case_report(data_paths, settings, current)
            reconcile_instance(context.instance, settings, own_run_id=context.run.run_id)

    @dg.op(
        name="update_the_copies",
        ins={"withdrawn": dg.In(dg.Nothing)},
        description="Updates the bucket and MotherDuck, if they are configured.",
    )
    def propagate_rollback() -> None:
        with translate_errors():
            update_replicas(data_paths, settings)

    @dg.job(
        name=ROLLBACK_JOB,
        description="Rolls back every build of the current month. Enter that month in the Launchpad.",
        config={"ops": {"withdraw_release": {"config": {"month": "YYYY-MM"}}}},
    )
    def run_rollback() -> None:
        propagate_rollback(roll_back_month())

    return run_rollback
