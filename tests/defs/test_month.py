"""Test the results of a month's run through the real asset graph, with Dagster, dbt and DuckDB."""

import dagster as dg
import duckdb
import pyarrow.parquet as pq
import pytest

from rfb_assets.defs.builder import build_all_definitions
from rfb_assets.defs.metadata import to_asset_check_result
from rfb_assets.defs.partitions import MONTHLY_JOB
from rfb_assets.storage.audit_trail import CheckResult, WarningBaseline
from rfb_assets.storage.files import get_disk_usage
from rfb_assets.storage.paths import DataPaths
from tests.support.dagster_instance import get_check_results, get_latest_metadata, open_instance
from tests.support.pipeline import PipelineEnvironment, compute_gold_digest, query_gold, read_gold_version, run_rfb
from tests.support.servers import FaultConfig, run_bd_server, run_webdav_server


@pytest.fixture
def instance(released):
    with open_instance(released) as dagster_instance:
        yield dagster_instance


@pytest.fixture(scope="module")
def asset_graph(released):
    return build_all_definitions(released.load_settings()).resolve_asset_graph()


def test_real_sample_has_the_expected_row_counts(released_sample):
    data_paths = released_sample.data_paths
    aggregates = "count(*), count_if(sk_situacao_cadastral = 2), count_if(sk_cnae = -1), count_if(sk_municipio = -1)"
    assert query_gold(data_paths, f"select {aggregates} from fct_estabelecimentos") == [(12000, 8632, 126, 17)]
    [(*row_counts, masked_count)] = query_gold(
        data_paths, "select count(*), count_if(situacao = 'ATIVA'), count_if(nome like '%***.***%') from bh_empresas"
    )
    assert (row_counts, masked_count) == ([11857, 8620], 4119)
    version = read_gold_version(data_paths)
    assert version["data_extracao"] == "2026-05-09"
    assert version["linhas"]["bridge_estabelecimento_cnae_secundario"] == 20870


@pytest.mark.journey
def test_faulty_webdav_server_produces_the_same_gold_as_a_directory(released_sample, tmp_path):
    environment = PipelineEnvironment(DataPaths(tmp_path / "dados"), released_sample.rfb, released_sample.bd, [])
    faults = FaultConfig(error_rate=0.05, disconnect_rate=0.1, credentials="token:s3cret")
    with run_webdav_server(environment.rfb, faults=faults) as share, run_bd_server(environment.bd) as api:
        share = share.replace("://", "://token:s3cret@")
        process = run_rfb(environment.env | {"RFB_ORIGEM": share, "BD_ORIGEM": api}, "run", "--month", "2026-05")
    assert compute_gold_digest(environment.data_paths) == compute_gold_digest(released_sample.data_paths)
    assert "s3cret" not in process.output
    assert not [
        path for path in environment.data_paths.root.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()
    ]


def test_run_with_no_pending_month_does_not_import_dagster(released):
    process = run_rfb(released.env | {"PYTHONPROFILEIMPORTTIME": "1"}, "run")
    assert "nothing new" in process.stdout and "dagster" not in process.stderr
    assert "already released" in run_rfb(released.env, "run", "--month", released.months[0].month).stdout


@pytest.mark.parametrize("table", ["fct_resumo_mensal", "fct_mudancas", "dq_historico_testes", "linhagem"])
def test_history_directory_is_readable_as_a_dataset(released, table):
    assert released.months[-1].month in pq.read_table(released.data_paths.gold / table)["mes_referencia"].to_pylist()


def test_status_reports_months_and_checks(released):
    text = run_rfb(released.env, "status", "--check").stdout
    assert "Released:  2026-06..2026-07" in text and "warn: duplicate_roots (1)" in text
    assert "does not block a release" in text and "docs/" not in text


def test_raw_materialization_has_counts_and_schema_metadata(released, instance):
    metadata = get_latest_metadata(instance, "raw/rfb/empresas")
    last_month = released.months[-1]
    assert metadata["dagster/partition_row_count"] == last_month.row_counts["empresas"]
    assert (metadata["rejected"], metadata["extract_date"]) == (0, str(last_month.extract_date))
    assert metadata["bytes"] > 0 and metadata["seconds"] > 0
    assert metadata["dagster/column_schema"].columns[1].name == "razao_social"


def test_test_history_materialization_has_the_appended_row_count(released, instance):
    metadata = instance.get_latest_materialization_event(
        dg.AssetKey("dq_historico_testes")
    ).asset_materialization.metadata
    stored_counts = query_gold(
        released.data_paths, "select count(*) from dq_historico_testes where invocation_id = ?", metadata["run"].value
    )
    assert stored_counts == [(metadata["rows_added"].value,)]


def test_every_check_has_a_result_for_each_month(released, instance, asset_graph):
    for key in asset_graph.asset_check_keys:
        assert get_check_results(instance, key).keys() == {generated.month for generated in released.months}, key


def test_check_is_attached_to_its_target_table(asset_graph):
    tables = {key.name: key.asset_key.path[-1] for key in asset_graph.asset_check_keys}
    assert tables["parity"] == "bh_empresas" and {"estabelecimentos", "fct_estabelecimentos"} <= set(tables.values())
    assert not [table for table in tables.values() if table.startswith("audit_")]


def test_warning_without_or_within_baseline_passes_with_count_and_sample(instance, asset_graph):
    key = next(key for key in asset_graph.asset_check_keys if key.name == "duplicate_roots")
    first, second = (result for _, result in sorted(get_check_results(instance, key).items()))
    assert (first.passed, first.metadata["outcome"].value) == (True, "warned, no baseline")
    assert (second.passed, second.metadata["outcome"].value) == (True, "warned, as usual")
    assert second.metadata["failing_rows"].value == len(second.metadata["sample"].records) == 1
    assert "cnpj_raiz" in second.metadata["sample"].records[0].data


@pytest.mark.parametrize(
    ("name", "failure_count", "expected_passed"), [("known", 20, True), ("known", 21, False), ("new", 1, False)]
)
def test_warning_does_not_pass_when_new_or_more_than_doubled(name, failure_count, expected_passed):
    warning = CheckResult(
        "bh_empresas", name, "warn", blocking=False, failure_count=failure_count, check_type="singular"
    )
    result = to_asset_check_result(WarningBaseline({"known": 10}).evaluate(warning))
    assert (result.passed, result.severity.name) == (expected_passed, "WARN")


def test_release_metadata_summarizes_its_month(released, instance, asset_graph):
    metadata, july = get_latest_metadata(instance, "release"), released.months[-1]
    assert [(metadata["establishments"],)] == query_gold(released.data_paths, "select count(*) from estabelecimentos")
    assert metadata["month"] == f"2026-07, extracted on {july.extract_date}"
    outcomes = {row.data["check"]: row.data["outcome (rows)"] for row in metadata["warnings"].records}
    results = [get_check_results(instance, key)[july.month] for key in asset_graph.asset_check_keys]
    assert outcomes == {
        f"{result.check_name} on {result.asset_key.to_user_string()}": f"{outcome} ({row_count:,})"
        for result in results
        if "outcome" in result.metadata and (outcome := result.metadata["outcome"].value) != "passed"
        for row_count in [result.metadata["failing_rows"].value]
    }
    assert outcomes["extract_age on raw/rfb/empresas"] == "warned, as usual (1)"
    opening_count = july.changes["tipo"].to_pylist().count("abertura")
    assert f"{opening_count} abertura" in metadata["changes"]


def test_table_metadata_has_its_location_and_column_descriptions(released, asset_graph):
    def get_described_columns(*key):
        columns = asset_graph.get(dg.AssetKey(key)).metadata["dagster/column_schema"].columns
        return {column.name for column in columns if column.description and column.type}

    assert asset_graph.get(dg.AssetKey("bh_empresas")).metadata["dagster/table_name"] == "gold/bh_empresas.parquet"
    for key, directory in [
        (["fct_mudancas"], released.data_paths.gold / "fct_mudancas"),
        (["raw", "rfb", "empresas"], released.data_paths.raw / "rfb" / "empresas"),
    ]:
        assert get_described_columns(*key) == set(pq.read_schema(next(directory.rglob("*.parquet"))).names)


def test_cli_runs_have_the_repository_tag(instance):
    job_filter = dg.RunsFilter(job_name=MONTHLY_JOB, tags={".dagster/repository": "__repository__@rfb_assets"})
    assert len(instance.get_runs(job_filter)) == 2


def test_tables_are_hard_linked_and_only_the_current_build_directory_remains(released):
    data_paths = released.data_paths
    [build], release = data_paths.builds.iterdir(), data_paths.releases / read_gold_version(data_paths)["id"]
    for table in release.rglob("*.parquet"):
        name = table.relative_to(release)
        assert table.samefile(build / name) and table.samefile(data_paths.gold / name)
    assert (
        not (build / "_temp").exists()
        and get_disk_usage(data_paths.raw / "_baixados", data_paths.raw / "_preparo") == 0
    )
    with duckdb.connect(build / "build.duckdb", read_only=True) as database:
        assert (
            database.sql(
                "select table_name from duckdb_tables() where estimated_size > 1000 and table_name not like 'seed_%'"
            ).fetchall()
            == []
        )


def test_definitions_have_descriptions_one_backfill_policy_and_checks_upstream_of_release(environment):
    definitions = build_all_definitions(environment.load_settings())
    asset_graph = definitions.resolve_asset_graph()
    assert all(node.description for node in asset_graph.asset_nodes)
    assert all(asset_graph.get_check_spec(key).description for key in asset_graph.asset_check_keys)
    assert {asset_graph.get(key).backfill_policy for key in asset_graph.materializable_asset_keys} == {
        dg.BackfillPolicy.multi_run(1)
    }
    upstream_keys = dg.AssetSelection.assets("release").upstream().resolve(asset_graph)
    checked_keys = {key.asset_key for key in asset_graph.asset_check_keys}
    assert checked_keys - upstream_keys == {dg.AssetKey("estabelecimentos_versoes"), dg.AssetKey("alertas")}
    assert definitions.resolve_job_def(MONTHLY_JOB).executor_def.name == "in_process"
    assert definitions.resolve_sensor_def("novo_mes").default_status.name == "STOPPED"


def test_replica_assets_exist_only_when_configured(environment):
    def get_asset_names(**settings):
        return {
            key.path[-1]
            for key in build_all_definitions(environment.load_settings(**settings)).resolve_all_asset_keys()
        }

    assert get_asset_names(
        rfb_destino_s3="s3://a/b", motherduck_token="t", motherduck_banco="b"
    ) - get_asset_names() == {
        "sync_s3",
        "motherduck",
    }
