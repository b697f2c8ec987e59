"""Run dbt's unit tests and source freshness checks, and test the properties that every model must declare."""

from rfb_assets.dbt_runner.dag import load_nodes
from rfb_assets.dbt_runner.project import load_manifest
from rfb_assets.source_schemas import BD_TABLES, RFB_ENTITIES
from tests.transform.harness import rewrite_parquet_files, run_dbt

MODELS = {entry["name"]: entry for entry in load_manifest()["nodes"].values() if entry["resource_type"] == "model"}
GOLD_MODELS = [MODELS[node.name] for node in load_nodes().values() if node.is_gold]


def test_every_model_states_its_grain():
    assert [name for name, model in MODELS.items() if "Grain: " not in " ".join(model["description"].split())] == []


def test_every_model_has_its_scope_and_the_tag_to_match():
    special_scopes = {"agg_empresas": "escopo_original", "bh_empresas": "escopo_adaptado"}
    for name, model in MODELS.items():
        scope = special_scopes.get(name, "escopo_adicao")
        tags = [tag for tag in model["tags"] if tag.startswith("escopo_")]
        assert (model["config"]["meta"]["escopo"], tags) == (scope, [scope]), name


def test_every_gold_model_has_an_enforced_contract_and_describes_each_column():
    for model in GOLD_MODELS:
        assert model["contract"]["enforced"], model["name"]
        assert [name for name, column in model["columns"].items() if not column["description"]] == [], model["name"]


def test_every_node_has_a_description_and_a_unique_name():
    assert [node.name for node in load_nodes().values() if not node.description] == []
    assert len({node.name for node in load_nodes().values()}) == len(load_nodes())


def test_the_unit_tests_pass(small_environment, tmp_path):
    results = run_dbt(small_environment.copy(tmp_path), "test", "--select", "test_type:unit")
    assert results.keys() == load_manifest()["unit_tests"].keys() != set()
    assert {name: result["message"] for name, result in results.items() if result["status"] != "pass"} == {}


def test_sources_warn_after_35_days_and_fail_after_65(small_environment, tmp_path):
    environment = small_environment.copy(tmp_path)
    ages = {"rfb.cnaes": 34, "rfb.empresas": 36, "bd.pib": 64, "rfb.estabelecimentos": 66, "bd.municipio": 66}
    for source, days in ages.items():
        files = list(environment.data_paths.raw.joinpath(*source.split(".")).rglob("*.parquet"))
        rewrite_parquet_files(files, f"select * replace (_ingerido_em - interval {days} day as _ingerido_em) from t")

    results = run_dbt(environment, "source", "freshness", artifact="sources.json")

    # An optional table can be empty, and source freshness is undefined for an empty table.
    required = [name for name, table in BD_TABLES.items() if not table.is_optional]
    sources = [*(f"rfb.{name}" for name in RFB_ENTITIES), *(f"bd.{name}" for name in required)]
    stale = {"rfb.empresas": "warn", "bd.pib": "warn", "rfb.estabelecimentos": "error", "bd.municipio": "error"}
    assert {
        source_id.removeprefix("source.rfb_assets."): result["status"] for source_id, result in results.items()
    } == (dict.fromkeys(sources, "pass") | stale)
