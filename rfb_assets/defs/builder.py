"""The construction of the definitions, shared by the code location, the CLI and the tests."""

from collections.abc import Sequence

import dagster as dg

from rfb_assets.defs.assets.audit_trail import AUDIT_TRAIL_SPECS
from rfb_assets.defs.assets.raw import build_rfb_raw_assets, materialize_bd_raw
from rfb_assets.defs.metadata import load_column_schema
from rfb_assets.defs.partitions import INGEST_JOB, MONTHLY_JOB, REBUILD_JOB
from rfb_assets.defs.private_api import speed_up_sqlite
from rfb_assets.defs.resources import build_run_config, build_run_resource
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Overrides


def _build_raw_steps(settings: Settings) -> list[dg.AssetsDefinition]:
    return [build_rfb_raw_assets(settings.rfb_socios), materialize_bd_raw]


def build_raw_definitions(settings: Settings, steps: Sequence[dg.AssetsDefinition] = ()) -> dg.Definitions:
    """Return `steps` with the ingestion job and the `run` resource. With the default `steps`, dbt is not loaded."""
    speed_up_sqlite()
    steps = steps or _build_raw_steps(settings)
    selection = dg.AssetSelection.key_prefixes("raw")
    return dg.Definitions(
        assets=steps,
        jobs=[dg.define_asset_job(INGEST_JOB, selection, description="Ingests a month's raw tables only.")],
        resources={"run": build_run_resource(settings, steps)},
        # One process holds the month's lock for the whole run, and steps have no process start-up cost.
        executor=dg.in_process_executor,
    )


def _add_column_schema(spec: dg.AssetSpec) -> dg.AssetSpec:
    _, source, table = spec.key.path
    return spec.merge_attributes(metadata={"dagster/column_schema": load_column_schema(source, table)})


def build_all_definitions(settings: Settings) -> dg.Definitions:
    from dagster_duckdb import DuckDBResource

    from rfb_assets.defs.assets.after_release import build_after_release_assets
    from rfb_assets.defs.assets.release import build_release_asset
    from rfb_assets.defs.assets.sanctions import build_sanction_definitions
    from rfb_assets.defs.assets.transform import build_dbt_assets
    from rfb_assets.defs.jobs import build_rollback_job
    from rfb_assets.defs.sensors import build_new_month_sensor, build_reconciliation_sensor

    raw_steps = [step.map_asset_specs(_add_column_schema) for step in _build_raw_steps(settings)]
    steps = [
        *raw_steps,
        build_dbt_assets(settings.rfb_socios),
        build_release_asset(settings.rfb_socios),
        build_after_release_assets(settings),
    ]
    gold_definitions = dg.Definitions(
        assets=AUDIT_TRAIL_SPECS,
        jobs=[
            dg.define_asset_job(MONTHLY_JOB, description="Ingests, builds and releases a month."),
            dg.define_asset_job(
                REBUILD_JOB,
                description="Rebuilds a month from its zips, even if unchanged or rolled back, like `rfb run --force`.",
                config=build_run_config(Overrides(force=True)),
            ),
            build_rollback_job(settings),
        ],
        sensors=[build_new_month_sensor(settings), build_reconciliation_sensor(settings)],
        resources={"duckdb": DuckDBResource(database=":memory:")},
    )
    sanction_definitions = [build_sanction_definitions(settings)] if settings.rfb_sancoes else []
    return dg.Definitions.merge(build_raw_definitions(settings, steps), gold_definitions, *sanction_definitions)
