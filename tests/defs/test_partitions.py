"""Dagster's partitions match the data directory after every UI action and command."""

import dagster as dg
import pytest

from rfb_assets.defs.builder import build_all_definitions
from rfb_assets.defs.partitions import BACKFILL_TAG, MONTHLY_JOB, PARTITION_TAG, REBUILD_JOB, ROLLBACK_JOB
from rfb_assets.defs.reconciliation import reconcile_instance
from rfb_assets.storage.catalog import Catalog
from tests.conftest import FIRST_MONTH as JUNE
from tests.conftest import generate_environment
from tests.support.dagster_instance import (
    evaluate_sensor,
    get_check_results,
    get_latest_metadata,
    get_run_errors,
    list_partitions,
    open_instance,
)
from tests.support.pipeline import compute_gold_digest, query_gold, read_gold_version, run_rfb

JULY = JUNE.add_months(1)


@pytest.fixture
def released_copy(released, tmp_path):
    return released.copy(tmp_path)


@pytest.fixture
def instance(released_copy):
    with open_instance(released_copy) as dagster_instance:
        yield dagster_instance


def resolve_job(environment, name, **settings):
    return build_all_definitions(environment.load_settings(**settings)).resolve_job_def(name)


def get_displayed_path(instance, asset, month):
    """Return the path that the partition's page shows. A later observation overrides the materialization's path."""
    records_filter = dg.AssetRecordsFilter(dg.AssetKey.from_user_string(asset), asset_partitions=[str(month)])
    fetch_functions = (instance.fetch_materializations, instance.fetch_observations)
    latest = max(
        (record for fetch in fetch_functions for record in fetch(records_filter, 1).records),
        key=lambda record: record.storage_id,
    )
    return (latest.asset_materialization or latest.asset_observation).metadata["path"].value


@pytest.mark.journey
def test_pruned_months_stay_materialized_and_a_rolled_back_month_does_not(released_copy, instance):
    run_rfb(released_copy.env | {"RFB_MESES_RETIDOS": "1"}, "prune")
    for key in resolve_job(released_copy, MONTHLY_JOB).asset_layer.executable_asset_keys:
        assert list_partitions(instance, key.to_user_string()) == [JUNE, JULY], key
    assert "not retained" in get_displayed_path(instance, "raw/rfb/empresas", JUNE)
    run_rfb(released_copy.env, "rollback")
    for asset in ("release", "bh_empresas", "fct_mudancas"):
        assert list_partitions(instance, asset) == [JUNE] and "rolled back" in get_displayed_path(instance, asset, JULY)
    assert get_latest_metadata(instance, "release")["gold_holds"] == read_gold_version(released_copy.data_paths)["id"]
    assert get_latest_metadata(instance, "bh_empresas")["path"] == str(
        released_copy.data_paths.gold / "bh_empresas.parquet"
    )


def test_reconciliation_populates_an_empty_instance_and_is_idempotent(released):
    with dg.instance_for_test() as instance:
        reconcile_instance(instance, released.load_settings())
        assert list_partitions(instance, "retention") == [JUNE, JULY]
        [(row_count,)] = query_gold(released.data_paths, "select count(*) from bh_empresas")
        assert get_latest_metadata(instance, "bh_empresas")["dagster/row_count"] == row_count
        assert get_check_results(instance, dg.AssetCheckKey(dg.AssetKey("bh_empresas"), "parity"))[JULY].passed
        event_count = instance.event_log_storage.get_maximum_record_id()
        reconcile_instance(instance, released.load_settings())
        assert instance.event_log_storage.get_maximum_record_id() == event_count


@pytest.mark.journey
def test_rollback_job_requires_the_current_month_and_only_a_forced_rebuild_reverts_it(
    released_copy, released, instance
):
    def roll_back(month):
        config = {"ops": {"withdraw_release": {"config": {"month": str(month)}}}}
        return resolve_job(released_copy, ROLLBACK_JOB).execute_in_process(
            config, instance=instance, raise_on_error=False
        )

    def run_job(name, **settings):
        return resolve_job(released_copy, name, **settings).execute_in_process(
            partition_key=str(JULY), instance=instance, raise_on_error=False
        )

    assert "Gold holds 2026-07, not 2026-06" in get_run_errors(roll_back(JUNE))
    assert roll_back(JULY).success
    assert "--force" in get_run_errors(run_job(MONTHLY_JOB, raio_fornecedores_km=50))
    assert read_gold_version(released_copy.data_paths)["mes_referencia"] == JUNE and list_partitions(
        instance, "release"
    ) == [JUNE]
    assert run_job(REBUILD_JOB).success
    assert compute_gold_digest(released_copy.data_paths) == compute_gold_digest(
        released.data_paths
    ) and list_partitions(instance, "release") == [JUNE, JULY]


def test_backfill_reemits_an_unchanged_month_and_the_current_month_stays_latest(released_copy, instance):
    released_copy.data_paths.get_report_path(JUNE).unlink()
    catalog_before = Catalog.read(released_copy.data_paths)
    tags = {BACKFILL_TAG: "backfill"}
    assert (
        resolve_job(released_copy, MONTHLY_JOB)
        .execute_in_process(partition_key=str(JUNE), instance=instance, tags=tags)
        .success
    )
    assert (
        Catalog.read(released_copy.data_paths) == catalog_before
        and not released_copy.data_paths.get_build_directory(JUNE).exists()
    )
    latest, reemitted = instance.fetch_materializations(dg.AssetKey("bh_empresas"), limit=2).records
    assert "already released" in reemitted.asset_materialization.metadata["skipped"].value
    assert (latest.partition_key, reemitted.partition_key) == (JULY, JUNE)
    assert "not retained" in get_displayed_path(instance, "relatorio_caso", JUNE)


@pytest.mark.journey
def test_unknown_case_municipality_skips_only_the_report_and_reuses_the_registry(released_copy, instance):
    env, report = (
        released_copy.env | {"CASO_MUNICIPIO": "Fundoa"},
        released_copy.data_paths.get_report_path(JULY).read_text(encoding="utf-8"),
    )
    first_release_id = read_gold_version(released_copy.data_paths)["id"]
    registry_stat = (released_copy.data_paths.gold / "estabelecimentos" / "fatia_00.parquet").stat()
    assert "its report was not written" in run_rfb(env, "run").output
    assert (
        released_copy.data_paths.gold / "estabelecimentos" / "fatia_00.parquet"
    ).stat().st_ino == registry_stat.st_ino
    assert "Warning: 2026-07 is released" in run_rfb(env, "status", "--check").stdout
    assert evaluate_sensor(released_copy, instance, "novo_mes", caso_municipio="Fundoa").run_requests == []
    assert (list_partitions(instance, "release"), list_partitions(instance, "relatorio_caso")) == ([JUNE, JULY], [JUNE])
    run_rfb(released_copy.env, "rollback")
    assert released_copy.data_paths.get_report_path(JULY).read_text(encoding="utf-8") == report
    assert get_latest_metadata(instance, "relatorio_caso")["release"] == first_release_id
    assert "Warning" not in run_rfb(released_copy.env, "status", "--check").stdout


def test_sensor_does_not_request_a_terminated_run_again(environment):
    with dg.instance_for_test() as instance:
        [request] = evaluate_sensor(environment, instance, "novo_mes").run_requests
        tags = request.tags | {PARTITION_TAG: request.partition_key}
        instance.add_run(dg.DagsterRun(MONTHLY_JOB, tags=tags, status=dg.DagsterRunStatus.CANCELED))
        assert evaluate_sensor(environment, instance, "novo_mes").run_requests == []
    with dg.instance_for_test() as empty_instance:
        assert "terminated" in evaluate_sensor(environment, empty_instance, "novo_mes").skip_reason.skip_message


@pytest.mark.journey
def test_backfill_next_to_a_pruned_month_rebuilds_its_change_feed(tmp_path):
    environment = generate_environment(tmp_path, months=4, establishments=300)
    first_month, *later_months = months = [generated.month for generated in environment.months]
    env = environment.env | {"RFB_MESES_RETIDOS": "1"}
    run_rfb(env, "run", "--month", f"{later_months[0]}..{later_months[-1]}")
    with open_instance(environment) as instance:
        assert "needs complete releases" in get_displayed_path(instance, "fct_mudancas", later_months[0])
        assert not Catalog.read(environment.data_paths).months[later_months[0]].has_registry(environment.data_paths)
        run_rfb(env, "run", "--month", first_month)
        assert list_partitions(instance, "release") == list_partitions(instance, "fct_mudancas") == months
        assert get_displayed_path(instance, "fct_mudancas", later_months[0]).endswith(
            f"{later_months[0]}/dados.parquet"
        )
    changes = query_gold(
        environment.data_paths, "select count(*) from fct_mudancas group by mes_referencia order by mes_referencia"
    )
    assert changes == [(generated.changes.num_rows,) for generated in environment.months[1:]]
