"""Test that every blocking check can fail, on invalid input where possible and otherwise on a corrupt table."""

import json
import re

import pytest

from rfb_assets.dbt_runner.dag import PRIVACY_CHECK, load_enabled_nodes
from rfb_assets.errors import RfbError
from tests.support.pipeline import compute_gold_digest, read_gold_version
from tests.transform import small_month as month
from tests.transform.harness import (
    BucketedMonthBuild,
    corrupt_table,
    create_environment,
    get_node,
    ingest_month,
    open_build,
    rewrite_parquet_files,
    run_nodes,
)
from tests.transform.small_month import FUNDAO, MONTH, OVERRIDES, SAO_PAULO, get_cnpj
from tests.transform.source_writer import CompanyRecords, write_month

# tests/partners/test_pipeline.py covers the checks of the partners.
NODES = load_enabled_nodes(with_partners=False)
BLOCKING_CHECKS = {node.name for node in NODES.values() if node.is_test and node.blocking}
PARSING_CHECKS = [f"{entity}_lost_in_typing" for entity in ("empresas", "estabelecimentos", "simples")]
INVALID_INPUT_COUNTS = {
    **{f"{lookup}_set_aside": 6 for lookup in month.LOOKUPS},
    **dict.fromkeys([*PARSING_CHECKS, "wrong_check_digits", "rows_without_key"], 101),
}
# No generated month triggers these warning checks. The invalid input has one cause for each check.
RARE_WARNINGS = [
    *("unknown_cnae", "head_office_flag_outside_domain", "municipalities_missing_from_bd"),
    *("case_town_not_found", "population_year_not_found"),
]

CHANGED, MISSING, DUPLICATED = get_cnpj("plain"), get_cnpj("letter first", 7), get_cnpj("spaces")
WITH_CPF = "'ANA SEGREDO 12345678900'"
DUPLICATE_FIRST_ROW = "from t union all (from t order by all limit 1)"


def replace_value(column, value, where=f"cnpj_completo = '{CHANGED}'"):
    return f"select * replace (if({where}, {value}, {column}) as {column}) from t"


def delete_rows(where):
    return f"from t where not ({where})"


def duplicate_row(key):
    return f"from t union all from t where cnpj_completo = '{key}'"


def build_orphan_case(column):
    return "fct_estabelecimentos", replace_value(column, 77), 1


FACT, BRIDGE, COHORTS = "fct_estabelecimentos", "bridge_estabelecimento_cnae_secundario", "mart_sobrevivencia_coorte"
ONE_COHORT, ONE_PAIR = f"sk_cnae = {month.COHORT_CNAE} and uf = 'ES'", f"cnpj_completo = '{MISSING}'"
KEYED_TABLES = {node.name: node.target_table for node in NODES.values() if node.test_type == "unique_key"}
BD_TABLES = ("municipio", "cnae_2", "pib", "populacao", "censo_2022_municipio")
# Maps a check name to (table, SQL that corrupts the table, expected failure count). The count is None if another
# corruption also affects it.
TABLE_CORRUPTIONS = {
    **{check_name: (table, DUPLICATE_FIRST_ROW, 1) for check_name, table in KEYED_TABLES.items()},
    **{f"{table}_key": (table, duplicate_row(DUPLICATED), 1) for table in ("bh_empresas", FACT)},
    # The failure count includes the duplicate row added for estabelecimentos_reconciles.
    "estabelecimentos_key": (
        "estabelecimentos",
        duplicate_row(DUPLICATED),
        2,
    ),
    **{
        f"fct_sk_{dimension}": build_orphan_case(f"sk_{dimension}")
        for dimension in ("municipio", "cnae", "natureza_juridica", "porte")
    },
    **{
        f"fct_sk_{dimension}": build_orphan_case(f"sk_{dimension}")
        for dimension in ("situacao_cadastral", "data_inicio_atividade", "data_situacao")
    },
    "fct_flags_not_null": (FACT, replace_value("opcao_mei", "null"), 1),
    "bridge_sk_cnae": (BRIDGE, replace_value("sk_cnae", 77, ONE_PAIR), 1),
    "bridge_cnpj_completo": (BRIDGE, replace_value("cnpj_completo", "'R0000000000000'", ONE_PAIR), 1),
    "bridge_key": (BRIDGE, duplicate_row(get_cnpj("local supplier")), 1),
    "fct_resumo_mensal_foreign_keys": (
        "fct_resumo_mensal",
        replace_value("sk_porte", 77, f"sk_cnae = {month.INACTIVE_CNAE}"),
        1,
    ),
    "bridge_municipio_vizinho_foreign_keys": (
        "bridge_municipio_vizinho",
        f"from t union all values ({SAO_PAULO}, 77), (77, {SAO_PAULO})",
        2,
    ),
    "neighbours_symmetric": ("bridge_municipio_vizinho", delete_rows(f"sk_municipio = {month.VITORIA}"), 1),
    "calendar_without_gaps": ("dim_data", delete_rows("sk_data = 19500101"), None),
    "survival_rates_in_range": (COHORTS, replace_value("taxa_3a", 1.01, ONE_COHORT), 1),
    "survivors_never_grow": (COHORTS, replace_value("sobreviventes_5a", 3, ONE_COHORT), 1),
    "supplier_distances": (
        "mart_fornecedores_proximos",
        replace_value("distancia_km", 0.01, f"sk_municipio = {FUNDAO}"),
        None,
    ),
    "dim_municipio_rfb_code": (
        "dim_municipio",
        replace_value("codigo_rfb", "'7107'", f"sk_municipio = {FUNDAO}"),
        None,
    ),
    **{f"bd_{table}_set_aside": (f"stg_bd__{table}", "from t limit 0", None) for table in BD_TABLES},
    # The failure count includes the duplicate row added above and a changed name.
    "parity": (
        "bh_empresas",
        delete_rows(f"cnpj_completo = '{MISSING}'"),
        3,
    ),
    "fact_has_every_cnpj": (FACT, delete_rows(f"cnpj_completo = '{get_cnpj('abroad')}'"), 1),
    "fact_reconciles_with_raw": (FACT, delete_rows(f"cnpj_completo = '{get_cnpj('no cnae')}'"), 1),
    "estabelecimentos_reconciles": ("estabelecimentos", duplicate_row(get_cnpj("abroad")), 2),
    "bh_empresas_reconciles": ("estabelecimentos", replace_value("motivo_fora_bh", "null", "sk_cnae = -1"), None),
    "agg_empresas_reconciles": ("agg_empresas", replace_value("qtd_empresas", 50, "cnae_principal = '1091102'"), None),
    "summary_reconciles": (
        "fct_resumo_mensal",
        replace_value("qtd_ativos", 50, f"sk_cnae = {month.INACTIVE_CNAE}"),
        None,
    ),
}
CORRUPT_RAW_COUNTS = {"roots_in_wrong_slice": 1}
PRIVACY_CHECKS = {node.name: node.target_table for node in NODES.values() if node.test_type == PRIVACY_CHECK}


def build_invalid_companies(valid_count, unparsable_count, wrong_digit_count):
    unparsable_company = CompanyRecords(
        [{"dat_situacao": "ontem"}], [{"capital_soc": "muito"}], [{"dat_opcao_simples": "ontem"}]
    )
    companies = (
        [CompanyRecords(simples=[{}])] * valid_count
        + [unparsable_company] * unparsable_count
        + [CompanyRecords([{"cnpj_dv": "XX"}])] * wrong_digit_count
    )
    return dict(enumerate(companies))


def run_checks(build, check_names=None):
    """Run the checks `check_names`, or all checks, and return each check's status, failure count and sample."""
    results = run_nodes(build, *check_names or (node.name for node in NODES.values() if node.is_test))
    return {
        name: {
            "status": result.status,
            "failures": result.failure_count,
            "sample": build.cache.read_sample(get_node(name)),
        }
        for name, result in results.items()
    }


def get_cached_results(build_once, name, compute_results):
    def write_results(directory):
        results = compute_results(directory)
        (directory / "outcomes.json").write_text(json.dumps(results, default=str), encoding="utf-8")

    return json.loads((build_once(name, write_results) / "outcomes.json").read_bytes())


@pytest.fixture(scope="module")
def invalid_input_results(build_once):
    def compute_results(directory):
        environment = create_environment(directory)
        lookups = {name: [*dict(rows).items(), *[(rows[-1][0], "DE NOVO")] * 6] for name, rows in month.LOOKUPS.items()}
        lookups["municipios"].append(("9998", "LUGAR NENHUM"))
        unknown_codes = CompanyRecords([{"cnae_principal": "7777777", "ind_matriz_filial": "3"}])
        no_cnpj = CompanyRecords([{"cnpj_dv": "", "cnaes_secundarios": "4781400"}])
        companies = (
            build_invalid_companies(10, 101, 101)
            | {"odd": unknown_codes}
            | {("no CNPJ", index): no_cnpj for index in range(101)}
        )
        write_month(environment, month.EXTRACT_DATE, companies, lookups, month.BD)
        ingest_month(environment, MONTH)
        build = open_build(environment, MONTH, caso_municipio="Atlântida", ano_populacao=1999)
        run_nodes(build, *(node.name for node in NODES.values() if not node.is_test))
        return run_checks(build)

    return get_cached_results(build_once, "invalid input", compute_results)


@pytest.fixture(scope="module")
def corrupt_table_results(build_once, small_environment):
    def compute_results(directory):
        environment = small_environment.copy(directory)
        build = open_build(environment, MONTH, OVERRIDES, BucketedMonthBuild)
        for table, sql, _ in TABLE_CORRUPTIONS.values():
            corrupt_table(build, table, sql)
        corrupt_table(build, "bh_empresas", replace_value("nome", WITH_CPF))
        raw_files = list(environment.data_paths.get_rfb_partition("simples", MONTH).glob("*.parquet"))
        rewrite_parquet_files(
            raw_files, replace_value("_fatia", "(_fatia + 1)::utinyint", f"cnpj_raiz = '{CHANGED[:8]}'")
        )
        run_nodes(build, *(node.name for node in NODES.values() if node.layer == "audit" and not node.is_test))
        results = run_checks(build)
        for table in PRIVACY_CHECKS.values():
            corrupt_table(build, table, f"select *, if(row_number() over () = 1, {WITH_CPF}, null) as nota from t")
        return results | run_checks(build, PRIVACY_CHECKS)

    return get_cached_results(build_once, "corrupt tables", compute_results)


@pytest.mark.parametrize(("check_name", "failure_count"), INVALID_INPUT_COUNTS.items())
def test_invalid_input_fails_its_check(invalid_input_results, check_name, failure_count):
    assert (invalid_input_results[check_name]["status"], invalid_input_results[check_name]["failures"]) == (
        "fail",
        failure_count,
    )


@pytest.mark.parametrize(
    ("check_name", "failure_count"),
    ({check_name: case[-1] for check_name, case in TABLE_CORRUPTIONS.items()} | CORRUPT_RAW_COUNTS).items(),
)
def test_corrupt_table_fails_its_check(corrupt_table_results, check_name, failure_count):
    assert corrupt_table_results[check_name]["status"] == "fail"
    assert failure_count in (None, corrupt_table_results[check_name]["failures"])


@pytest.mark.parametrize("check_name", RARE_WARNINGS)
def test_a_rare_warning_can_be_raised(invalid_input_results, check_name):
    assert (invalid_input_results[check_name]["status"], invalid_input_results[check_name]["failures"]) == ("warn", 1)


def test_every_blocking_check_has_a_failing_case(invalid_input_results, corrupt_table_results):
    results = [*invalid_input_results.items(), *corrupt_table_results.items()]
    assert {check_name for check_name, result in results if result["status"] == "fail"} == BLOCKING_CHECKS
    assert {*INVALID_INPUT_COUNTS, *TABLE_CORRUPTIONS, *CORRUPT_RAW_COUNTS, *PRIVACY_CHECKS} == BLOCKING_CHECKS


def test_failed_check_has_a_bounded_sample_without_pii(invalid_input_results, corrupt_table_results):
    for check_name, result in [*invalid_input_results.items(), *corrupt_table_results.items()]:
        assert bool(result["sample"]) == bool(result["failures"]), check_name
        assert len(result["sample"]) <= 20, check_name
        assert not re.search("segredo|12345678900|padaria|do sol|example.com|55550100", str(result), re.I), check_name


def test_parity_names_the_cnpjs_and_columns_that_differ(corrupt_table_results):
    sample = corrupt_table_results["parity"]["sample"]
    assert {
        row["cnpj_completo"]: (row["linhas_esperadas"], row["linhas_obtidas"], row["colunas"]) for row in sample
    } == {
        CHANGED: (1, 1, "nome"),
        MISSING: (1, 0, None),
        DUPLICATED: (1, 2, None),
    }


@pytest.mark.parametrize(
    ("sql", "key"),
    [
        (replace_value("idade_atual", 10.1), CHANGED),
        (delete_rows(ONE_PAIR), MISSING),
        (duplicate_row(DUPLICATED), DUPLICATED),
    ],
    ids=["changed value", "missing row", "doubled row"],
)
def test_one_wrong_row_fails_parity_and_nothing_is_released(small_environment, tmp_path, sql, key):
    environment = small_environment.copy(tmp_path)
    build = open_build(environment, MONTH, OVERRIDES)
    corrupt_table(build, "bh_empresas", sql)

    parity = run_nodes(build, "audit_paridade", "audit_diferencas", "parity")["parity"]

    assert (parity.status, parity.failure_count) == ("fail", 1)
    assert [row["cnpj_completo"] for row in build.cache.read_sample(get_node("parity"))] == [key]
    with pytest.raises(RfbError, match="was not released: parity did not pass"):
        build.release_month("test")
    assert (read_gold_version(environment.data_paths), compute_gold_digest(environment.data_paths)) == (
        read_gold_version(small_environment.data_paths),
        compute_gold_digest(small_environment.data_paths),
    )


def test_release_requires_every_blocking_check_to_pass(small_environment, tmp_path):
    environment = small_environment.copy(tmp_path)
    build = open_build(environment, MONTH, OVERRIDES)
    for check_name in BLOCKING_CHECKS:
        cached_result = build.cache.cached_results.pop(get_node(check_name).id)
        with pytest.raises(RfbError, match=f"was not released: {check_name} did not pass"):
            build.release_month("test")
        build.cache.cached_results[get_node(check_name).id] = cached_result
    assert read_gold_version(environment.data_paths) == read_gold_version(small_environment.data_paths)


def test_invalid_rows_block_only_above_both_the_relative_and_absolute_thresholds(tmp_path):
    environment = create_environment(tmp_path)
    write_month(environment, month.EXTRACT_DATE, build_invalid_companies(1819, 101, 100), month.LOOKUPS, month.BD)
    ingest_month(environment, MONTH)
    # 101 rows is exactly 5% of the 2,020 rows.
    expected = dict.fromkeys(PARSING_CHECKS[:2], 101) | {"wrong_check_digits": 100}

    results = run_nodes(open_build(environment, MONTH), upstream_of=[*expected, "simples_lost_in_typing"])

    assert {check_name: (results[check_name].status, results[check_name].failure_count) for check_name in expected} == {
        check_name: ("warn", failure_count) for check_name, failure_count in expected.items()
    }
    # Simples has 100 fewer rows, so its invalid rows exceed 5%.
    assert results["simples_lost_in_typing"].status == "fail"
    with pytest.raises(RfbError, match="was not released"):
        open_build(environment, MONTH).release_month("test")
    assert not environment.data_paths.gold.exists()


def test_a_column_of_another_type_breaks_the_contract(small_environment, tmp_path):
    build = open_build(small_environment.copy(tmp_path), MONTH, OVERRIDES)
    corrupt_table(build, "estabelecimentos", "select * replace (sk_porte::text as sk_porte) from t")
    with pytest.raises(RfbError, match=r"(?s)enforced contract.*sk_porte.*data type mismatch"):
        run_nodes(build, FACT)
    with pytest.raises(RfbError, match=f"was not released: .*{FACT}"):
        build.release_month("test")
