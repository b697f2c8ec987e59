"""The sanction assets, their job and their daily schedule. They exist only with RFB_SANCOES=true.

The assets are not partitioned, because CGU serves only its newest list. A monthly run therefore includes them.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from pydantic import Field

from rfb_assets.defs.metadata import Metadata, to_asset_check_result
from rfb_assets.defs.partitions import get_run_month
from rfb_assets.defs.resources import Events, raise_as_failure
from rfb_assets.defs.runs import monitor_run
from rfb_assets.errors import translate_system_error
from rfb_assets.pipeline.sanctions import SANCTION_CHECKS, SanctionsRefresh, refresh_sanctions, replicate_sanctions
from rfb_assets.settings import Settings
from rfb_assets.storage.sanctions import SANCTION_COLUMNS, SANCTIONS, get_sanctions_path
from rfb_assets.watchlists.sanction_alerts import send_sanction_alerts

SANCTIONS_JOB = "cgu_sancoes"
GROUP_NAME = "sanctions"


class SanctionsConfig(dg.Config):
    allow_shrink: bool = Field(False, description="Accept a list that is older or over 5% smaller than the last one.")


def build_sanction_definitions(settings: Settings) -> dg.Definitions:
    @dg.asset(
        name=SANCTIONS,
        description="The companies in CGU's CEIS and CNEP. A list that fails a check keeps its previous rows.",
        group_name=GROUP_NAME,
        kinds={"duckdb"},
        metadata={"dagster/column_schema": dg.TableSchema.from_name_type_dict(SANCTION_COLUMNS)},
        check_specs=[
            dg.AssetCheckSpec(check.name, asset=SANCTIONS, description=check.description)
            for check in SANCTION_CHECKS.values()
        ],
        output_required=False,
    )
    def materialize_sanctions(context: dg.AssetExecutionContext, config: SanctionsConfig) -> Events:
        refresh = SanctionsRefresh()
        with _isolate_failure(context, settings):
            refresh = refresh_sanctions(settings, allow_shrink=config.allow_shrink)
        if refresh.row_count:  # after a failed fetch, the table is still rewritten, to record the failure
            yield dg.MaterializeResult(metadata=_describe_refresh(settings, refresh))
        yield from map(to_asset_check_result, refresh.build_check_results())

    @dg.asset(
        name="alertas_sancoes",
        description="Sends each watchlist one alert for the sanctions that a refresh found on its companies.",
        deps=[SANCTIONS],
        group_name=GROUP_NAME,
        kinds={"python"},
        output_required=False,
    )
    def materialize_sanction_alerts(context: dg.AssetExecutionContext) -> Events:
        with _isolate_failure(context, settings):
            yield dg.MaterializeResult(metadata={"alerts": send_sanction_alerts(settings)})

    @dg.asset(
        name="sync_sancoes",
        description="`sancoes` in the S3 bucket and in MotherDuck. A monthly run copies it with the other tables.",
        deps=[SANCTIONS],
        group_name=GROUP_NAME,
        kinds={"python"},
    )
    def materialize_sanction_replicas(context: dg.AssetExecutionContext) -> None:
        if not get_run_month(context.run):
            with _isolate_failure(context, settings):
                replicate_sanctions(settings)

    assets = [materialize_sanctions, materialize_sanction_alerts]
    if settings.sync_url or settings.publishes_to_motherduck:
        assets.append(materialize_sanction_replicas)
    job = dg.define_asset_job(
        SANCTIONS_JOB, dg.AssetSelection.groups(GROUP_NAME), description="Refreshes the sanctions, and sends alerts."
    )
    schedule = dg.ScheduleDefinition(
        name="sancoes_diarias",
        job=job,
        cron_schedule="0 7 * * *",
        execution_timezone="America/Sao_Paulo",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    return dg.Definitions(assets=assets, jobs=[job], schedules=[schedule])


@contextmanager
def _isolate_failure(context: dg.AssetExecutionContext, settings: Settings) -> Iterator[None]:
    """Log an error of the enclosed block if the run is a month's, which sanctions must not fail, and else raise it."""
    try:
        with monitor_run(context.instance, context.run, settings.data_paths):
            yield
    except Exception as error:
        if not get_run_month(context.run):
            raise_as_failure(translate_system_error(error))
        context.log.exception("This step failed, and the month continues.")


def _describe_refresh(settings: Settings, refresh: SanctionsRefresh) -> Metadata:
    metadata: Metadata = {
        "dagster/row_count": refresh.row_count,
        "path": dg.MetadataValue.path(get_sanctions_path(settings.data_paths)),
    }
    for name, parsed in refresh.lists.items():
        metadata |= {
            f"{name} date": str(parsed.list_date),
            f"{name} companies' rows": len(parsed.rows),
            f"{name} persons' rows, excluded": parsed.person_count,
            f"{name} rows without a CNPJ, excluded": parsed.unidentified_count,
            f"{name} rows with an invalid date": parsed.invalid_date_count,
        }
    return metadata
