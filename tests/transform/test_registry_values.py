"""Test cleaning, deduplication, masking and the flat tables on the month of `small_month.py`."""

import re
from collections import defaultdict
from datetime import date
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from tests.support.pipeline import compute_gold_digest, list_gold_tables
from tests.transform import small_month as month
from tests.transform.harness import (
    BucketedMonthBuild,
    build_and_release_month,
    create_environment,
    get_node,
    ingest_month,
    open_build,
)
from tests.transform.small_month import AIMORES, BOA_ESPERANCA, COMPANIES, RICE_CNAE, ROOTS, SAO_PAULO, get_cnpj
from tests.transform.source_writer import write_month

BH, FACT = "bh_empresas", "fct_estabelecimentos"
EXCLUSION_REASONS = {
    get_cnpj("no company"): "empresa",
    get_cnpj("no nature"): "natureza_juridica",
    get_cnpj(("nature", "9999")): "natureza_juridica",
    get_cnpj(("nature", "")): "natureza_juridica",
    get_cnpj("no cnae"): "cnae_principal",
    get_cnpj("no market", 2): "cnae_principal",
    get_cnpj("abroad"): "municipio",
    get_cnpj("linked by the seed"): "municipio",
    get_cnpj("ranked", 8): "municipio",
    get_cnpj("cohort", 5): "municipio",
    get_cnpj("no suppliers", 3): "municipio",
}
ALL_CNPJS = {
    get_cnpj(label, record.get("cnpj_ordem", 1))
    for label, company in COMPANIES.items()
    for record in company.estabelecimentos
}


@pytest.mark.parametrize("table", ["estabelecimentos", FACT])
def test_every_cnpj_has_exactly_one_row(row_fetcher, table):
    assert row_fetcher(f"select cnpj_completo from {table} order by 1") == [(key,) for key in sorted(ALL_CNPJS)]


def test_default_record_has_the_expected_fact_row(establishment_reader):
    expected = (get_cnpj("plain"), SAO_PAULO, 4781400, 2062, 1, 2, 20150228, 20150228, 10.0)
    assert establishment_reader("*", "plain", table=FACT) == (*expected, True, False, Decimal("1000.50"), True, True)


def test_default_record_has_the_expected_registry_row(establishment_reader):
    assert establishment_reader("razao_social, nome_fantasia, motivo_situacao, natureza_juridica", "plain") == (
        ("Padaria Pão Bom Ltda", None, "00", "2062")
    )
    assert establishment_reader(
        "dat_opcao_simples, dat_exclusao_simples, dat_opcao_mei, dat_exclusao_mei", "plain"
    ) == ((date(2015, 2, 28), None, date(2016, 1, 1), date(2017, 1, 1)))
    assert establishment_reader("logradouro, numero, complemento, bairro, cep, municipio_rfb, uf", "plain") == (
        ("RUA DO SOL", "7", "SALA 1", "CENTRO", "01001000", "7107", "SP")
    )


def test_the_fact_is_the_registry_with_fewer_columns(gold, row_fetcher):
    columns = ", ".join(gold.table(FACT).columns)
    known_options = "* replace (opcao_simples is true as opcao_simples, opcao_mei is true as opcao_mei)"
    registry = f"select {known_options} from (select {columns} from estabelecimentos) order by 1"
    assert row_fetcher(registry) == row_fetcher(f"from {FACT} order by 1")


def test_bh_empresas_is_upper_case_with_accents_and_the_names_of_bd(establishment_reader):
    assert establishment_reader("*", "trade name", table=BH) == (
        *(ROOTS["trade name"], get_cnpj("trade name"), "AÇAÍ DA PRAÇA", "SOCIEDADE EMPRESÁRIA LIMITADA", "MICRO"),
        *("4781400", "SUBCLASSE Nº 4781400", "COMÉRCIO", "4781400,111301, 0111301,8888888,"),
        *("SÃO PAULO", "MICRO DE SÃO PAULO", "MESO DE SÃO PAULO", "SP", "ATIVA", 10.0),
    )


def test_blank_trade_name_falls_back_to_the_legal_name(establishment_reader):
    assert establishment_reader("nome", "blank trade name", table=BH) == "PADARIA PÃO BOM LTDA"


def test_exclusion_reason_is_the_first_join_without_a_match(row_fetcher):
    assert dict(
        row_fetcher("select cnpj_completo, motivo_fora_bh from estabelecimentos where motivo_fora_bh is not null")
    ) == (EXCLUSION_REASONS)
    assert [key for (key,) in row_fetcher(f"select cnpj_completo from {BH} order by 1")] == sorted(
        ALL_CNPJS - {*EXCLUSION_REASONS}
    )


def test_agg_empresas_is_bh_empresas_grouped(gold, row_fetcher):
    keys = ", ".join(gold.table("agg_empresas").columns[:10])
    assert row_fetcher(
        f"select {keys}, qtd_empresas, round(media_idade, 9) from agg_empresas order by all"
    ) == row_fetcher(f"select {keys}, count(*), round(avg(idade_atual), 9) from {BH} group by all order by all")


@pytest.mark.parametrize(("reference_date", "age"), month.AGES.items())
def test_ages_are_the_published_ones(establishment_reader, reference_date, age):
    assert (
        establishment_reader("idade_anos", ("age", reference_date), table=FACT)
        == establishment_reader("idade_atual", ("age", reference_date), table=BH)
        == age
    )


@pytest.mark.parametrize(("start", "flat", "star"), [("0", None, None), ("18991231", 125.2, None)])
def test_a_start_outside_the_calendar_has_an_age_in_the_flat_table_alone(establishment_reader, start, flat, star):
    assert establishment_reader("idade_atual", ("date", start), table=BH) == flat
    assert establishment_reader("idade_anos", ("date", start), table=FACT) == star


@pytest.mark.parametrize(("text", "expected"), month.DATES.items())
def test_date_requires_eight_digits_and_a_valid_day(establishment_reader, text, expected):
    assert establishment_reader("dat_inicio_atividade, sk_data_inicio_atividade", ("date", text)) == expected
    assert establishment_reader("dat_situacao, sk_data_situacao", ("date", text)) == expected


@pytest.mark.parametrize(("text", "key"), month.STATUSES.items())
def test_only_status_2_is_active_and_has_an_age(establishment_reader, text, key):
    label, age = ("ATIVA", 10.0) if key == 2 else ("INATIVA", None)
    assert establishment_reader("sk_situacao_cadastral, eh_ativa, idade_anos", ("status", text)) == (key, key == 2, age)
    assert establishment_reader("situacao, idade_atual", ("status", text), table=BH) == (label, age)


@pytest.mark.parametrize(("text", "expected"), month.SIZES.items())
def test_a_blank_or_unknown_size_is_not_size_0(establishment_reader, text, expected):
    assert (
        establishment_reader("sk_porte", ("size", text)),
        establishment_reader("porte", ("size", text), table=BH),
    ) == expected


@pytest.mark.parametrize(("text", "masked"), month.MASKS.items())
def test_pii_is_masked_in_every_name_and_address_line(establishment_reader, text, masked):
    label = ("mask", text)
    assert (
        establishment_reader("razao_social, nome_fantasia, logradouro, numero, complemento, bairro", label)
        == (masked,) * 6
    )
    assert establishment_reader("nome", label, 1, BH) == establishment_reader("nome", label, 2, BH) == masked


def test_the_mask_hides_every_cpf_and_nothing_else_in_random_text(row_fetcher):
    names = dict(row_fetcher("select cnpj_completo, nome_fantasia from estabelecimentos"))
    for text in month.RANDOM_TEXTS:
        masked = re.sub(r"\d{3}\.\d{3}\.\d{3}-\d{2}", month.MASKED_CPF, text.strip(" "))
        masked = re.sub(r"(?<!\d)\d{11}(?!\d)", month.MASKED_CPF, masked)
        actual = names[get_cnpj(("random text", text))]
        if len(re.findall(r"\d", masked)) < 9:
            assert actual == (masked or None)
        else:  # The remaining digits may form a phone number or another CPF, so an exact comparison is not possible.
            assert not re.search(r"(?<!\d)\d{11}(?!\d)|\d{3}\.\d{3}\.\d{3}-\d{2}", actual)
            assert re.findall("[A-ZÇ]+", actual) == re.findall("[A-ZÇ]+", masked)


@pytest.mark.parametrize(
    "label",
    [
        *[("nature", nature) for nature in ("2135", "4014", "4120", "0000", "9999", "")],
        *("no company", "mei", "mei by its dates alone"),
    ],
    ids=str,
)
def test_a_street_is_hidden_unless_it_is_known_to_be_a_legal_entitys(establishment_reader, label):
    address = establishment_reader("tipo_logradouro, logradouro, numero, complemento, bairro, cep", label)
    assert address == (None, None, None, None, "CENTRO", "01001000")


@pytest.mark.parametrize(("text", "capital"), month.CAPITALS.items())
def test_capital_has_a_decimal_comma_and_nothing_else(establishment_reader, text, capital):
    assert establishment_reader("capital_social", ("capital", text)) == capital


def test_a_cnpj_in_lower_case_is_stored_in_upper_case_and_finds_its_company(establishment_reader):
    assert establishment_reader("cnpj_raiz, razao_social", "lower case") == ("12ABC346", "Padaria Pão Bom Ltda")


def test_a_special_status_is_kept(establishment_reader):
    assert establishment_reader("situacao_especial, dat_situacao_especial", "in recovery") == (
        "RECUPERACAO JUDICIAL",
        date(2023, 6, 15),
    )


def test_invalid_row_is_excluded_and_counted_and_the_month_is_released(small_environment, row_fetcher):
    results = open_build(small_environment, month.MONTH, month.OVERRIDES).cache.cached_results
    expected_counts = {"rows_without_key": 1, "motivos_set_aside": 1, "empresas_lost_in_typing": 4}
    assert {
        check_name: (results[get_node(check_name).id].status, results[get_node(check_name).id].failure_count)
        for check_name in expected_counts
    } == {check_name: ("warn", count) for check_name, count in expected_counts.items()}
    assert row_fetcher("select descricao from codigos_rfb where lista = 'motivos' and codigo = '01'") == [("EXTINCAO",)]


@pytest.mark.parametrize(("text", "cep"), month.CEPS.items())
def test_cep_is_padded_by_one_zero_and_is_null_if_malformed(establishment_reader, text, cep):
    assert establishment_reader("cep", ("cep", text)) == cep


def test_capital_is_exact(establishment_reader):
    assert establishment_reader("capital_social", "largest capital") == Decimal("999999999999.99")


def test_short_codes_are_padded_and_still_join(establishment_reader):
    assert establishment_reader("cnae_principal, municipio_rfb, natureza_juridica, motivo_situacao", "short codes") == (
        ("0111301", "0021", "0000", "01")
    )
    assert establishment_reader("sk_cnae, sk_municipio, sk_natureza_juridica, opcao_simples", "short codes") == (
        RICE_CNAE,
        AIMORES,
        0,
        True,
    )
    assert establishment_reader("cnpj_raiz, cnae_principal, uf", "short codes", table=BH) == (
        "00000191",
        "0111301",
        "MG",
    )


def test_codes_are_trimmed_and_still_join(establishment_reader):
    assert establishment_reader("sk_cnae, sk_municipio, sk_natureza_juridica, sk_porte", "spaces") == (
        4781400,
        SAO_PAULO,
        2062,
        3,
    )
    assert establishment_reader("capital_social, opcao_simples, eh_ativa", "spaces") == (5, True, True)


@pytest.mark.parametrize("published", ["00000000000191", "00000000E08G12", "12ABC34501DE35", "R55231B3000757"])
def test_zeros_and_letters_stay_in_a_cnpj(row_fetcher, published):
    actual = row_fetcher(f"select cnpj_raiz, nome from {BH} where cnpj_completo = '{published}'")
    assert actual == [(published[:8], "PADARIA PÃO BOM LTDA")]


def test_unknown_code_gets_key_minus_one(establishment_reader):
    assert establishment_reader("sk_municipio, sk_cnae, sk_natureza_juridica, sk_porte", "no company") == (
        -1,
        -1,
        -1,
        -1,
    )
    assert establishment_reader("capital_social, opcao_simples, opcao_mei, eh_matriz", "no company") == (
        None,
        False,
        False,
        True,
    )
    assert establishment_reader("sk_natureza_juridica, natureza_juridica", ("nature", "9999")) == (-1, "9999")
    assert establishment_reader("cnae_principal, municipio_rfb, uf", "no cnae") == ("8888888", "9707", "EX")


def test_the_seed_links_a_municipality_that_bd_leaves_without_a_code(establishment_reader):
    assert establishment_reader("sk_municipio", "linked by the seed") == BOA_ESPERANCA


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("label", "columns", "expected"),
    [
        ("blank company", "razao_social, natureza_juridica, sk_porte", ("Padaria Pão Bom Ltda", "2062", 1)),
        ("named", "razao_social, natureza_juridica", ("Z", "0000")),
        ("with a nature", "razao_social, natureza_juridica", ("Z", "2062")),
        ("lowest nature", "razao_social, natureza_juridica", ("Z", "2062")),
        ("lowest name", "razao_social, sk_porte", ("A", 5)),
        ("latest status", "sk_situacao_cadastral, sk_data_situacao", (8, 20200131)),
        ("dated status", "sk_situacao_cadastral, sk_data_situacao", (2, 20150228)),
        ("latest option", "opcao_simples, dat_opcao_simples", (False, date(2019, 1, 1))),
    ],
)
def test_preferred_duplicate_is_kept_in_either_order(establishment_reader, label, columns, expected, order):
    assert establishment_reader(columns, (label, order)) == expected


@pytest.mark.parametrize(("label", "column"), [("tied", "nome_fantasia"), ("tied option", "opcao_simples")])
def test_tie_breaking_is_independent_of_file_order(establishment_reader, label, column):
    assert establishment_reader(column, (label, 1)) == establishment_reader(column, (label, 2))


def test_a_duplicate_is_found_under_another_spelling_of_its_root(establishment_reader):
    assert establishment_reader("sk_data_situacao", "spelled twice") == 20200131


@pytest.mark.parametrize(
    ("label", "order"),
    [("active second head office", 2), ("two active head offices", 2), ("two closed head offices", 1)],
)
def test_of_two_head_offices_the_active_one_counts_and_then_the_lowest(row_fetcher, label, order):
    actual = row_fetcher(f"select cnpj_completo from {FACT} where eh_matriz and cnpj_completo like '{ROOTS[label]}%'")
    assert actual == [(get_cnpj(label, order),)]


@pytest.mark.journey
def test_gold_is_identical_with_reversed_files_bucket_scans_and_a_low_memory_limit(small_environment, tmp_path):
    environment = create_environment(tmp_path)
    write_month(
        environment, month.EXTRACT_DATE, COMPANIES | month.WITHOUT_A_KEY, month.LOOKUPS, month.BD, order=reversed
    )
    ingest_month(environment, month.MONTH)
    build_and_release_month(
        open_build(environment, month.MONTH, month.OVERRIDES, BucketedMonthBuild, duckdb_memory_limit="1GB")
    )
    test_the_registry_is_clustered_by_activity_within_each_municipality(environment)
    assert compute_gold_digest(environment.data_paths) == compute_gold_digest(small_environment.data_paths)


def test_the_registry_is_clustered_by_activity_within_each_municipality(small_environment):
    municipalities = defaultdict(list)
    for file in list_gold_tables(small_environment.data_paths)["estabelecimentos"]:
        for row in pq.read_table(file).to_pylist():
            # Within each vector of 2,048 rows, DuckDB 1.5 outputs a left join's matched rows first.
            joins = row["consta_no_simples"], row["motivo_situacao"], row["motivo_fora_bh"], row["eh_matriz"]
            municipalities[file, row["sk_municipio"], row["sk_situacao_cadastral"], joins].append(row["sk_cnae"])
    assert max(len(set(codes)) for codes in municipalities.values()) > 2
    assert all(codes in (sorted(codes), sorted(codes, reverse=True)) for codes in municipalities.values())
