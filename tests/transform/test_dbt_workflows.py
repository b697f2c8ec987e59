"""Test the workflows of docs/dbt.md in a copy of the checkout."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest

from rfb_assets.dbt_runner.dag import load_enabled_nodes
from rfb_assets.dbt_runner.workspace import open_workspace
from rfb_assets.source_schemas import BD_TABLES, RFB_ENTITIES
from rfb_assets.storage.files import compute_sha256
from scripts import docs
from tests.support.pipeline import (
    BIN,
    CHECKOUT,
    PipelineEnvironment,
    list_gold_tables,
    query_gold,
    read_gold_version,
    run_rfb,
)
from tests.transform import small_month as month
from tests.transform.harness import open_build, run_nodes

DBT_GUIDE = (CHECKOUT / "docs" / "dbt.md").read_text(encoding="utf-8")
ANALYTICS = "transform/models/marts/analytics"


@dataclass
class Checkout:
    directory: Path
    environment: PipelineEnvironment

    def write_file(self, path, text):
        (self.directory / path).write_text(text, encoding="utf-8")

    def add_mart(self, name, sql, **columns):
        self.write_file(f"{ANALYTICS}/{name}.sql", sql)
        declarations = [{"name": column, "data_type": data_type} for column, data_type in columns.items()]
        self.write_file(f"{ANALYTICS}/{name}.yml", json.dumps({"models": [{"name": name, "columns": declarations}]}))

    def run_shell(self, script, expect_success=True):
        env = os.environ | self.environment.env | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        env |= {"PYTHONPATH": str(self.directory), "XDG_CACHE_HOME": str(self.directory / "cache")}
        process = subprocess.run(["bash", "-ec", script], env=env, cwd=self.directory, capture_output=True, text=True)
        assert (process.returncode == 0) == expect_success, process.stdout[-4000:] + process.stderr[-4000:]
        return process.stdout + process.stderr


@pytest.fixture
def checkout(released, tmp_path):
    ignored = shutil.ignore_patterns("target", "logs", "build.duckdb*")
    for name in ("rfb_assets", "transform", "scripts", "docs"):
        shutil.copytree(CHECKOUT / name, tmp_path / name, ignore=ignored)
    shutil.copy(CHECKOUT / "dagster.yaml", tmp_path)
    return Checkout(tmp_path, released.copy(tmp_path))


def find_commands(prefix):
    (block,) = [block for block in re.findall(r"(?s)```(?:ba)?sh\n(.*?)```", DBT_GUIDE) if block.startswith(prefix)]
    return block


def compute_release_checksums(data_paths):
    return {
        file: compute_sha256(file)
        for directory in (data_paths.gold, data_paths.releases)
        for file in directory.rglob("*.parquet")
    }


def query_last_run(data_paths, table, columns, where):
    sql = f"select {columns} from {table} where invocation_id = ? and {where}"
    return sorted(query_gold(data_paths, sql, read_gold_version(data_paths)["execucao"]))


@pytest.mark.journey
def test_example_mart_is_released_documented_checked_for_privacy_and_shown_in_dagster(checkout):
    files = re.findall(r"(?s)`(transform/\S+)`:\n\n```\w+\n(.*?)```", DBT_GUIDE)
    assert len(files) == 3
    for path, text in files:
        checkout.write_file(path, text)
    data_paths = checkout.environment.data_paths

    assert "meis" in checkout.run_shell(find_commands("rfb dbt build -s mart_mei"))

    states = query_gold(data_paths, "select uf, opcao_mei from estabelecimentos where eh_ativa and uf is not null")
    assert sorted(query_gold(data_paths, "from mart_mei_por_uf")) == [
        (uf, states.count((uf, True)) + states.count((uf, False)), states.count((uf, True)))
        for uf in sorted({uf for uf, _ in states})
    ]
    assert query_last_run(data_paths, "linhagem", "ativo", "status = 'success' and ativo ~ '(stg|dim|mart)_.*'") == [
        ("mart_mei_por_uf",)
    ]
    check_names = ["meis_within_active", "no_personal_data_in_mart_mei_por_uf"]
    assert query_last_run(data_paths, "dq_historico_testes", "nome_teste, status", f"nome_teste in {check_names}") == [
        (check_name, "pass") for check_name in check_names
    ]
    checkout.write_file(
        "inspect_mart.py",
        "import dagster as dg\n"
        "from rfb_assets.definitions import defs\n"
        "from scripts import docs\n"
        "checks = defs().resolve_asset_graph().get(dg.AssetKey('mart_mei_por_uf')).check_keys\n"
        "print(sorted(key.name for key in checks), *docs.render_pages().values())",
    )
    output = checkout.run_shell("python inspect_mart.py")
    assert str(check_names) in output
    assert "| `meis` | bigint | Those in the MEI option. |" in output
    assert "No state has more MEIs than active establishments." in output


@pytest.mark.journey
def test_builtin_materializations_hooks_and_tests_work_and_an_edit_rebuilds_only_its_descendants(checkout):
    sizes, data_paths = "select sk_porte from {{ ref('dim_porte') }}", checkout.environment.data_paths
    configs = {
        "mart_table": "materialized='table', post_hook='delete from {{ this }} where sk_porte = -1'",
        "mart_view": "materialized='view'",
        "mart_hooked": "post_hook='create or replace table hooked as select max(sk_porte) from {{ this }}'",
    }
    for name, config in configs.items():
        checkout.add_mart(name, f"{{{{ config({config}) }}}} {sizes}", sk_porte="integer")
    column = {"name": "sk_porte", "data_type": "integer", "data_tests": ["unique"]}
    checkout.write_file(
        f"{ANALYTICS}/mart_table.yml", json.dumps({"models": [{"name": "mart_table", "columns": [column]}]})
    )
    edited = f"{ANALYTICS}/mart_concorrencia_municipio.sql"
    checkout.write_file(edited, (CHECKOUT / edited).read_text(encoding="utf-8") + "where ranked.sk_cnae <> -1")

    checkout.run_shell("rfb run --month 2026-07")

    assert sorted(query_gold(data_paths, "from mart_table")) == [(0,), (1,), (3,), (5,)]
    assert sorted(query_gold(data_paths, "from mart_view")) == [(-1,), (0,), (1,), (3,), (5,)]
    with duckdb.connect(
        data_paths.get_build_directory(checkout.environment.months[-1].month) / "build.duckdb"
    ) as database:
        assert database.sql("from hooked").fetchall() == [(5,)]
    assert query_last_run(data_paths, "dq_historico_testes", "status", "tipo_teste = 'unique'") == [("pass",)]
    built_rows = query_last_run(
        data_paths, "linhagem", "ativo", "status = 'success' and ativo ~ '^(stg|dim|mart|audit|estabelecimentos$)'"
    )
    assert {name for (name,) in built_rows} == {
        *configs,
        "mart_concorrencia_municipio",
        "mart_concorrencia_area_mercado",
    }


@pytest.mark.journey
def test_new_mart_with_a_contact_or_home_address_is_not_released(checkout):
    raw, staged = "{{ source('rfb', 'estabelecimentos') }}", "{{ ref('stg_rfb__estabelecimentos') }}"
    leaking_marts = {
        "mart_email": (f"select email from {raw}", "email"),
        "mart_street": (f"select logradouro as rua from {staged}", "rua"),
        "mart_owner": ("select razao_social as dono from {{ source('rfb', 'empresas') }}", "dono"),
    }
    for name, (sql, column) in leaking_marts.items():
        checkout.add_mart(name, sql, **{column: "varchar"})
    before = read_gold_version(checkout.environment.data_paths)

    output = checkout.run_shell("rfb run --month 2026-07", expect_success=False)

    assert [name for name in leaking_marts if f"no_personal_data_in_{name}" not in output] == []
    assert read_gold_version(checkout.environment.data_paths) == before
    assert not leaking_marts.keys() & list_gold_tables(checkout.environment.data_paths).keys()


@pytest.mark.journey
def test_plain_dbt_works_after_setup_and_a_missing_setting_is_an_error(checkout):
    data_paths = checkout.environment.data_paths
    before = compute_release_checksums(data_paths)
    assert "rfb dbt --setup" in checkout.run_shell("cd transform; dbt build -s dim_porte", expect_success=False)

    assert "Previewing node 'mart_dinamica_mercado'" in checkout.run_shell(find_commands("rfb dbt --setup"))

    with duckdb.connect(checkout.directory / "transform" / "build.duckdb") as database:
        built_rows = database.sql("from mart_dinamica_mercado order by all").fetchall()
    assert built_rows == query_gold(data_paths, "from mart_dinamica_mercado order by all") != []
    inline = """cd transform; dbt show --inline "select {{ setting('no_such_setting') }}" """
    assert "no_such_setting does not exist" in checkout.run_shell(inline, expect_success=False)
    assert compute_release_checksums(data_paths) == before


@pytest.mark.journey
def test_documented_rfb_dbt_commands_succeed(checkout):
    output = checkout.run_shell(
        find_commands("rfb dbt show -s dim_porte") + find_commands("rfb dbt show -s maiores_redes")
    )
    assert "MICRO" in output and "Previewing node 'maiores_redes'" in output


def test_rfb_dbt_builds_in_a_workspace_and_never_alters_a_release(small_environment, tmp_path):
    environment = small_environment.copy(tmp_path)
    before, mart = compute_release_checksums(environment.data_paths), "mart_fornecedores_proximos"
    checksums = {
        file: compute_sha256(file) for file in environment.data_paths.get_build_directory(month.MONTH).glob("*.parquet")
    }

    run_rfb(environment.env, "dbt", "run", "-s", mart, "--vars", "{raio_fornecedores_km: 30}", "--month", month.MONTH)

    output_path = environment.data_paths.get_build_directory(month.MONTH) / "_dbt" / f"{mart}.parquet"
    assert sorted(duckdb.read_parquet(str(output_path)).select("municipio").fetchall()) == [("Fundão",), ("Serra",)]
    assert compute_release_checksums(environment.data_paths) == before
    assert {file: compute_sha256(file) for file in checksums} == checksums


def test_another_case_municipality_rebuilds_its_suppliers_and_nothing_else(small_environment, tmp_path):
    build = open_build(small_environment.copy(tmp_path), month.MONTH, month.OVERRIDES, caso_municipio="VITORIA")
    _, nodes = build.plan_nodes(set(build.nodes))
    assert {node.name for node in nodes if not node.is_test} == {"int_municipio_do_caso", "mart_fornecedores_proximos"}
    assert {node.target_table for node in nodes if node.is_test} == {"mart_fornecedores_proximos"}

    run_nodes(build, *(node.name for node in nodes))
    build.release_month("test")

    assert query_gold(build.data_paths, "select municipio from mart_fornecedores_proximos where distancia_km = 0") == [
        ("Vitória",)
    ]


@pytest.fixture(scope="module")
def docs_site(build_once, released):
    """Return the directory of the site that `make docs` builds, and the environment that it was built from."""

    def build_docs_site(directory):
        docs.build_site(released.copy(directory).data_paths, directory / "site")

    directory = build_once("docs site", build_docs_site)
    return directory / "site", PipelineEnvironment(
        type(released.data_paths)(directory / "dados"), released.rfb, released.bd, []
    )


def test_the_docs_site_has_compiled_sql_and_every_column_with_its_type(docs_site):
    manifest, catalog = (json.loads((docs_site[0] / f"{name}.json").read_bytes()) for name in ("manifest", "catalog"))
    models = {node_id: node for node_id, node in manifest["nodes"].items() if node["resource_type"] == "model"}
    assert [node_id for node_id, model in models.items() if "select" not in model["compiled_code"]] == []
    assert models.keys() & load_enabled_nodes(with_partners=False).keys() <= catalog["nodes"].keys()
    assert {source["name"] for source in manifest["sources"].values()} >= {*RFB_ENTITIES, *BD_TABLES, "fct_mudancas"}
    for node_id, source in manifest["sources"].items():
        if source["name"] in ("socios", "sancoes"):  # their settings are off
            continue
        typed_columns = {name for name, column in catalog["sources"][node_id]["columns"].items() if column["type"]}
        assert typed_columns - {"_linha"} <= {
            name for name, column in source["columns"].items() if column["description"]
        }, node_id
    page = (docs_site[0] / "static_index.html").read_text(encoding="utf-8")
    assert '"compiled_code"' in page and "DECIMAL(18,2)" in page


def test_each_example_query_runs_and_finds_rows(docs_site):
    manifest = json.loads((docs_site[0] / "manifest.json").read_bytes())
    examples = {
        node["name"]: node["compiled_code"]
        for node in manifest["nodes"].values()
        if node["resource_type"] == "analysis"
    }
    assert examples.keys() == {file.stem for file in (CHECKOUT / "transform" / "analyses").iterdir()}
    with duckdb.connect(
        open_workspace(docs_site[1].data_paths, None, docs_site[1].load_settings()) / "build.duckdb"
    ) as database:
        results = {name: database.sql(sql).fetchall() for name, sql in examples.items()}
    assert all(results.values())
    assert all(0 <= low <= high <= 1 for *_, low, high in results["sobrevivencia_por_porte"])
