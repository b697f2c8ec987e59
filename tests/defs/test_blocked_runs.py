"""A failed or inconsistent month is never released, and the error message gives the cause."""

import os

import dagster as dg
import duckdb
import pytest

from rfb_assets.dbt_runner.dag import load_nodes
from rfb_assets.dbt_runner.runner import MonthBuild
from rfb_assets.defs.builder import build_all_definitions
from rfb_assets.defs.partitions import MONTHLY_JOB
from rfb_assets.errors import RfbError
from rfb_assets.storage.catalog import Overrides
from tests.conftest import FIRST_MONTH as JUNE
from tests.support.dagster_instance import get_run_errors
from tests.support.ingest import ingest_rfb
from tests.support.pipeline import compute_gold_digest, query_gold, read_gold_version, rewrite_zip, run_rfb

JULY = JUNE.add_months(1)


@pytest.fixture
def released_copy(released, tmp_path):
    """Yield a copy of `released`. The teardown asserts that the test did not change the released tables."""
    environment = released.copy(tmp_path)
    yield environment
    assert compute_gold_digest(environment.data_paths) == compute_gold_digest(released.data_paths)
    assert read_gold_version(environment.data_paths) == read_gold_version(released.data_paths)


def run_assets(environment, selection, month=JULY, **config):
    definitions = build_all_definitions(environment.load_settings())
    job = definitions.resolve_job_def(MONTHLY_JOB)
    keys = dg.AssetSelection.from_string(selection).resolve(definitions.resolve_asset_graph())
    result = job.execute_in_process(
        partition_key=str(month),
        asset_selection=[key for key in keys if key in job.asset_layer.executable_asset_keys],
        raise_on_error=False,
        run_config={"resources": {"run": {"config": config}}},
    )
    return result, get_run_errors(result)


def open_build(environment, month=JULY, **settings):
    return MonthBuild(environment.data_paths, month, environment.load_settings(**settings), Overrides())


def get_node_id(name):
    return next(node.id for node in load_nodes().values() if node.name == name)


def append_invalid_records(environment):
    rewrite_zip(environment.rfb / JULY / "Empresas2.zip", lambda data: data + b'"12345678";"SHORT"\n' * 9)


def truncate_shard(environment):
    rewrite_zip(environment.rfb / JULY / "Estabelecimentos0.zip", lambda _: b"")


def corrupt_zip(environment):
    path = environment.rfb / JULY / "Simples.zip"
    path.write_bytes(path.read_bytes()[:300] + path.read_bytes()[600:])


@pytest.mark.parametrize(
    ("inject_fault", "month", "cause"),
    [
        pytest.param(truncate_shard, JULY, "There are no rows in Estabelecimentos0.zip", marks=pytest.mark.journey),
        pytest.param(corrupt_zip, JULY, "Simples.zip is corrupt", marks=pytest.mark.journey),
        (lambda environment: (environment.rfb / JULY / "Empresas9.zip").unlink(), JULY, "lacks Empresas9.zip"),
        pytest.param(
            lambda environment: None, "2024-01", "Available months: 2026-06, 2026-07", marks=pytest.mark.journey
        ),
    ],
    ids=["an empty shard", "a corrupt zip", "an incomplete month", "an unknown month"],
)
def test_invalid_month_exits_with_its_cause(released_copy, inject_fault, month, cause):
    inject_fault(released_copy)
    process = run_rfb(released_copy.env, "run", "--month", month, check=False)
    assert process.returncode == 1 and cause in process.stderr and "Traceback" not in process.output
    last_run_sql = "from linhagem qualify executado_em = max(executado_em) over ()"
    statuses = dict(query_gold(released_copy.data_paths, f"select ativo, status from ({last_run_sql})"))
    assert "failed" in statuses.values() and statuses["bh_empresas"] == statuses["release"] == "skipped"


@pytest.mark.journey
def test_parity_mismatch_exits_with_its_cause(released_copy):
    # Simulate a model with one incorrect value: edit its output file, and record that file in the build cache.
    build, model = open_build(released_copy), load_nodes()[get_node_id("bh_empresas")]
    result, path = build.cache.cached_results[model.id], build.cache.get_paths(model)[0]
    duckdb.execute("create or replace table modified as from read_parquet(?, hive_partitioning = false)", [str(path)])
    cnpj = duckdb.execute("update modified set nome = 'OTHER' where rowid = 0 returning cnpj_completo").fetchone()[0]
    build.cache.invalidate([model.id])
    duckdb.table("modified").write_parquet(str(path))
    build.cache.record_result(model, result)
    # This changes the listing fingerprint, so the month is no longer up to date.
    os.utime(released_copy.rfb / JULY / "Paises.zip")

    process = run_rfb(released_copy.env, "run", "--month", JULY, check=False)
    assert process.returncode == 1 and "parity" in process.stderr and "Traceback" not in process.output
    assert cnpj in str(open_build(released_copy).cache.read_sample(load_nodes()[get_node_id("parity")]))
    assert query_gold(released_copy.data_paths, "select nome_teste from dq_historico_testes where status = 'fail'") == [
        ("parity",)
    ]
    assert "did not pass" in run_assets(released_copy, "release")[1]


def test_dbt_does_not_start_after_a_blocking_check_fails(released_copy):
    append_invalid_records(released_copy)
    result, _ = run_assets(released_copy, "*")
    assert not result.success and not result.is_node_success("dbt_models")
    blocked = [check for check in result.get_asset_check_evaluations() if check.metadata["outcome"].value == "blocked"]
    assert [(check.asset_key.path[-1], check.check_name) for check in blocked] == [("empresas", "reject_rate")]
    assert blocked[0].severity.name == "ERROR" and "of Empresas2.zip" in blocked[0].description
    assert blocked[0].metadata["sample"].records[0].data.keys() == {"arquivo", "posicao", "motivo"}
    for selection in ("group:staging", "release"):
        assert "empresas of 2026-07 failed a blocking check" in run_assets(released_copy, selection)[1]


def test_raw_tables_from_two_listings_are_rejected(released_copy):
    rewrite_zip(released_copy.rfb / JULY / "Cnaes.zip", lambda data: data + b'"1";"A"\n')
    ingest_rfb(released_copy, JULY, "cnaes")
    assert "from one listing of RFB" in run_assets(released_copy, "release")[1]


def test_mart_without_upstream_models_of_its_month_fails(released_copy):
    assert "this build of 2026-06 lacks" in run_assets(released_copy, "agg_empresas", JUNE)[1]


def test_rebuilding_a_model_invalidates_downstream_models_and_leaves_gold_unchanged(released_copy):
    stat_before = (released_copy.data_paths.gold / "bh_empresas.parquet").stat()
    assert run_assets(released_copy, "bh_empresas")[0].success
    assert (released_copy.data_paths.gold / "bh_empresas.parquet").stat().st_mtime_ns == stat_before.st_mtime_ns
    assert "agg_empresas" in run_assets(released_copy, "release")[1]


def test_changed_settings_or_a_missing_file_invalidate_cached_results(released_copy):
    with pytest.raises(RfbError, match="did not pass"):
        open_build(released_copy, raio_fornecedores_km=5).release_month("run")
    (released_copy.data_paths.get_build_directory(JULY) / "dim_cnae.parquet").unlink()
    with pytest.raises(RfbError, match=r"dim_cnae.*did not pass"):
        open_build(released_copy).release_month("run")


@pytest.mark.journey
def test_zips_without_an_extract_date_require_data_referencia(environment):
    for path in (environment.rfb / JUNE).iterdir():
        rewrite_zip(path, rename=lambda _: "dados.csv")
    assert "no extract date" in run_assets(environment, "*", JUNE)[1]
    assert run_assets(environment, "*release", JUNE, data_referencia="2026-06-30")[1] == ""
    version = read_gold_version(environment.data_paths)
    assert version["data_referencia"] == version["excecoes"]["data_referencia"] == "2026-06-30"
