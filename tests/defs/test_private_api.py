"""Test each use of Dagster's private API. defs/private_api.py explains why each use is necessary."""

import gc
import re
import runpy

import dagster as dg
import psutil
import pytest

from rfb_assets.defs import private_api
from rfb_assets.defs.partitions import MONTHS
from rfb_assets.month import Month
from tests.support.dagster_instance import get_check_results, list_partitions
from tests.support.pipeline import CHECKOUT
from tests.support.postgres import find_free_port, run_postgres_server


@pytest.fixture
def instance(tmp_path):
    (tmp_path / "dagster.yaml").write_bytes((CHECKOUT / "dagster.yaml").read_bytes())
    with dg.DagsterInstance.from_config(str(tmp_path)) as dagster_instance:
        yield dagster_instance


@pytest.fixture
def started_run(instance):
    """Return a started Dagster run that no run launcher tracks, like a run that `rfb run` creates."""
    return instance.add_run(dg.DagsterRun("job", status=dg.DagsterRunStatus.STARTED))


def test_no_other_file_imports_a_private_module_of_dagster_or_dbt():
    private_import = re.compile(r"^\s*(from|import) (dagster\w*(\.\w+)*\._|dbt(?!\.cli\.main\b))", re.MULTILINE)
    files = [path for directory in ("rfb_assets", "deploy") for path in (CHECKOUT / directory).rglob("*.py")]
    file_names = {path.name for path in files if private_import.search(path.read_text(encoding="utf-8"))}
    assert file_names == {"private_api.py", "watchful_launcher.py"}


def test_wiped_partition_can_be_materialized_again(instance):
    def report_materialization(month):
        instance.report_runless_asset_event(dg.AssetMaterialization("table", partition=month))

    report_materialization("2026-05")
    report_materialization("2026-06")
    assert list_partitions(instance, "table") == ["2026-05", "2026-06"]
    private_api.wipe_partitions(instance, dg.AssetKey("table"), materialized_months=["2026-06"])
    report_materialization("2026-07")
    assert list_partitions(instance, "table") == ["2026-05", "2026-07"]
    report_materialization("2026-06")
    assert list_partitions(instance, "table") == ["2026-05", "2026-06", "2026-07"]


def test_check_of_an_unpartitioned_run_is_stored_under_its_month(instance):
    spec = dg.AssetCheckSpec("check", asset="table", partitions_def=MONTHS)

    @dg.multi_asset(
        name="table", specs=[dg.AssetSpec("table", partitions_def=MONTHS)], check_specs=[spec], can_subset=True
    )
    def materialize_table(context):
        private_api.set_check_partition(context.run, Month("2026-06"))
        yield dg.AssetCheckResult(passed=True)

    dg.materialize([materialize_table], selection=dg.AssetSelection.checks(spec.key), instance=instance)
    assert get_check_results(instance, spec.key)["2026-06"].passed


@pytest.fixture
def postgres_instance(tmp_path):
    with run_postgres_server(find_free_port(), "dagster", "password") as default_url:
        url = default_url.replace("postgresql:", "postgresql+psycopg2:")  # deploy/ configures the psycopg2 driver.
        (tmp_path / "dagster.yaml").write_text(
            f"telemetry: {{enabled: false}}\nstorage: {{postgres: {{postgres_url: '{url}'}}}}"
        )
        with dg.DagsterInstance.from_config(str(tmp_path)) as dagster_instance:
            yield dagster_instance


@pytest.mark.parametrize("fixture_name", ["instance", "postgres_instance"])
def test_unexecuted_check_is_deleted_and_a_result_can_be_reemitted_or_detached(request, fixture_name):
    instance = request.getfixturevalue(fixture_name)
    key = dg.AssetCheckKey(dg.AssetKey("table"), "check")

    @dg.asset(
        name="table",
        partitions_def=MONTHS,
        check_specs=[dg.AssetCheckSpec("check", asset="table", partitions_def=MONTHS)],
    )
    def materialize_table(context):
        assert context.partition_key == "2026-06"
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=False)])

    def get_statuses():
        state = instance.event_log_storage.get_asset_check_state([(key, MONTHS)])[key]
        return {status.name for status, subset in state.subsets.items() if not subset.is_empty}

    for month in ("2026-06", "2026-07"):
        dg.materialize([materialize_table], partition_key=month, instance=instance, raise_on_error=False)
    assert get_statuses() == {"FAILED", "EXECUTION_FAILED"}
    assert private_api.read_partition_statuses(instance, key.asset_key) == ({"2026-06"}, {"2026-07"})
    [materialization] = instance.fetch_materializations(key.asset_key, limit=1).records
    assert private_api.get_last_failure_time(instance, key.asset_key) > materialization.timestamp
    private_api.delete_unexecuted_checks(instance, [key.asset_key], None)
    assert get_statuses() == {"FAILED"}
    executions = private_api.read_check_executions(instance, [key.asset_key])[key.asset_key]
    private_api.detach_check_executions(instance, executions)
    assert get_statuses() == set()
    evaluation = private_api.find_check_evaluation(instance, key, materialization.run_id)
    private_api.report_check_evaluations(instance, [evaluation, evaluation], materialization)
    assert get_statuses() == {"FAILED"}


def test_set_run_location_sets_the_code_location(instance, started_run):
    private_api.set_run_location(instance, started_run.run_id)
    [tagged_run] = instance.get_runs(dg.RunsFilter(tags={".dagster/repository": "__repository__@rfb_assets"}))
    assert tagged_run.remote_job_origin.location_name == "rfb_assets"
    assert "location_name: rfb_assets" in (CHECKOUT / "workspace.yaml").read_text()


def test_fail_run_marks_the_run_as_failed(instance, started_run):
    private_api.fail_run(instance, started_run, "It was killed.")
    assert instance.get_run_by_id(started_run.run_id).is_failure


def test_terminate_succeeds_on_a_cli_run(instance, started_run):
    assert instance.run_launcher.terminate(started_run.run_id)
    assert instance.get_run_by_id(started_run.run_id).status.name == "CANCELING"


def test_event_log_connection_uses_synchronous_normal(instance):
    private_api.speed_up_sqlite()
    with instance.event_log_storage.index_connection() as connection:
        # 1 is SQLite's NORMAL mode. The default is 2 (FULL).
        assert connection.exec_driver_sql("pragma synchronous").scalar() == 1


def test_event_log_reuses_its_connection(instance):
    private_api.speed_up_sqlite()
    with instance.event_log_storage.index_connection() as connection:
        connection.exec_driver_sql("create temp table visible_to_one_connection (id integer)")
    assert instance.event_log_storage.has_table("visible_to_one_connection")
    assert not instance.event_log_storage.has_table("absent")


def test_event_log_of_each_sensor_tick_closes_its_files_without_garbage_collection(instance):
    private_api.speed_up_sqlite()

    def count_files_after_ticks(tick_count):
        for _ in range(tick_count):
            with dg.DagsterInstance.from_ref(instance.get_ref()) as tick_instance:
                tick_instance.get_asset_keys()
        return sum("index.db" in file.path for file in psutil.Process().open_files())

    gc.disable()
    try:
        assert count_files_after_ticks(10) == count_files_after_ticks(5)
    finally:
        gc.enable()


def test_celery_launcher_reports_a_cli_run_as_running(started_run):
    launcher = runpy.run_path(CHECKOUT / "deploy" / "celery" / "watchful_launcher.py")[
        "HealthCheckingCeleryRunLauncher"
    ]
    assert (
        launcher(default_queue="rfb", broker="memory://").check_run_worker_health(started_run).status.name == "RUNNING"
    )
