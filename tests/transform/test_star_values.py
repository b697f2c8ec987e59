"""Test the dimension, bridge and analytics tables on the month of `small_month.py`."""

import math
from datetime import date

import pytest

from tests.transform import small_month as month
from tests.transform.harness import open_build, run_nodes
from tests.transform.small_month import (
    AIMORES,
    ARACRUZ,
    BOA_ESPERANCA,
    FUNDAO,
    IBIRACU,
    MASKED_CPF,
    SAO_PAULO,
    SERRA,
    UNKNOWN_LABEL,
    VILA_NOVA,
    VITORIA,
    get_cnpj,
)

AREA = "mart_concorrencia_area_mercado"
SEATS = {  # Each value is the seat's (latitude, longitude) in degrees, from GeoNames.
    FUNDAO: (-19.9341, -40.4047),
    SERRA: (-20.1286, -40.3078),
    VITORIA: (-20.3194, -40.3378),
    AIMORES: (-19.4958, -41.0639),
}


def compute_distance_km(origin, destination):
    """Return the distance between two seats from the chord length, independently of gold's haversine formula."""
    points = [
        (math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat))
        for lat, lon in (map(math.radians, SEATS[municipality]) for municipality in (origin, destination))
    ]
    return round(6371.0088 * 2 * math.asin(math.dist(*points) / 2), 2)


def index_by_first_column(records):
    indexed = {row[0]: row[1:] for row in records}
    assert len(indexed) == len(records)
    return indexed


def test_municipality_has_the_indicators_of_the_latest_complete_year_and_its_first_metro_region(row_fetcher):
    assert row_fetcher(f"from dim_municipio where sk_municipio = {FUNDAO}") == [
        (
            *(FUNDAO, "3202207", "5643", "Fundão", "ES", "Estado ES", "Região"),
            *("11", "Meso de Fundão", "22", "Micro de Fundão", "33", "Intermediária", "44", "Imediata", -20, -40),
            *(
                2024,
                10_000,
                2021,
                500_000,
                9000,
                4000,
                200,
                45,
                0.95,
                36,
                60.5,
                99.5,
                "RM Vitória",
                *SEATS[FUNDAO],
                2345.67,
            ),
        )
    ]


def test_every_bd_municipality_is_a_member_even_with_missing_attributes(row_fetcher):
    municipalities = index_by_first_column(
        row_fetcher("select sk_municipio, codigo_rfb, populacao, nome_regiao_metropolitana from dim_municipio")
    )
    assert municipalities.keys() == {*month.MUNICIPALITIES, -1}
    # Ibiraçu has a population only for an earlier year, so its population is NULL.
    assert municipalities[IBIRACU] == ("5649", None, "RM Vitória")
    assert municipalities[AIMORES] == ("0021", 5000, "NÃO PERTENCE")
    assert municipalities[BOA_ESPERANCA] == ("1182", None, "NÃO PERTENCE")


@pytest.mark.parametrize("name", ["municipio", "cnae", "natureza_juridica", "porte", "situacao_cadastral"])
def test_member_minus_one_has_codes_minus_one_unknown_names_and_no_numbers(gold, name):
    member = gold.sql(f"select * exclude (sk_{name}) from dim_{name} where sk_{name} = -1")
    by_prefix = {
        "id": "-1",
        "codigo": "-1",
        "nome": UNKNOWN_LABEL,
        "descricao": UNKNOWN_LABEL,
        "rotulo": UNKNOWN_LABEL,
        "sigla": "NI",
    }
    assert member.fetchall() == [tuple(by_prefix.get(column.split("_")[0]) for column in member.columns)]


def test_an_activity_has_its_whole_hierarchy_under_its_code_as_an_integer(row_fetcher):
    assert row_fetcher("from dim_cnae where sk_cnae = 111301") == [
        (111301, "G", "Seção", "01", "Divisão", "011", "Comércio", "01113", "Classe", "0111301", "Subclasse nº 0111301")
    ]
    assert {key for (key,) in row_fetcher("select sk_cnae from dim_cnae")} == {*month.CNAES, -1}


def test_the_small_dimensions_have_their_members(row_fetcher):
    assert row_fetcher("from dim_natureza_juridica where sk_natureza_juridica = 0") == [
        (0, "0000", "Natureza não informada")
    ]
    sizes = {-1: UNKNOWN_LABEL, 0: "N/A", 1: "MICRO", 3: "PEQUENA", 5: "DEMAIS"}
    assert dict(row_fetcher("select sk_porte, rotulo_porte from dim_porte")) == sizes
    statuses = {-1: UNKNOWN_LABEL, 1: "NULA", 2: "ATIVA", 3: "SUSPENSA", 4: "INAPTA", 8: "BAIXADA"}
    assert (
        dict(row_fetcher("select sk_situacao_cadastral, rotulo_situacao_cadastral from dim_situacao_cadastral"))
        == statuses
    )


def test_the_calendar_runs_from_its_two_special_members_to_the_end_of_next_year(row_fetcher):
    days = [date.fromordinal(ordinal) for ordinal in range(date(1900, 1, 1).toordinal(), date(2027, 1, 1).toordinal())]
    columns = "sk_data, data, ano, semestre, trimestre, mes, ano_mes, dia, dia_semana_numero"
    assert row_fetcher(f"select {columns} from dim_data where sk_data > 0 order by 1") == [
        (
            int(f"{day:%Y%m%d}"),
            day,
            day.year,
            (day.month + 5) // 6,
            (day.month + 2) // 3,
            day.month,
            f"{day:%Y-%m}",
            day.day,
            weekday,
        )
        for day in days
        for weekday in [day.isoweekday()]
    ]
    assert row_fetcher("select sk_data, data, nome_mes, ano from dim_data where sk_data < 0 order by 1") == [
        (-2, date(1899, 12, 30), "DATA INVÁLIDA", None),
        (-1, date(1899, 12, 31), UNKNOWN_LABEL, None),
    ]
    assert row_fetcher("select lower(nome_mes), lower(dia_semana) from dim_data where sk_data = 20250301") == [
        ("março", "sábado")
    ]


def test_the_summary_is_the_fact_summed_with_zero_for_an_empty_sum(row_fetcher):
    keys = "sk_municipio, sk_cnae, sk_porte, sk_situacao_cadastral, opcao_mei"
    assert row_fetcher(
        "select * replace (round(soma_idade_anos, 6) as soma_idade_anos) from fct_resumo_mensal order by all"
    ) == (
        row_fetcher(f"""
            select 20250201, {keys}, count(*), count_if(eh_ativa), round(sum(coalesce(idade_anos, 0)), 6),
                count_if(eh_matriz), coalesce(sum(capital_social) filter (eh_matriz), 0), '2025-02'
            from fct_estabelecimentos group by all order by all""")
    )


def test_secondary_activities_are_distinct_padded_and_kept_when_main_or_unknown(row_fetcher):
    bridge = "select sk_cnae, codigo_cnae_secundario from bridge_estabelecimento_cnae_secundario where cnpj_completo"
    assert row_fetcher(f"{bridge} = '{get_cnpj('trade name')}' order by 1") == [
        (-1, "8888888"),
        (111301, "0111301"),
        (4781400, "4781400"),
    ]
    assert row_fetcher(f"{bridge} = 'R55231B3000757'") == [(111301, "0111301")]
    assert row_fetcher(f"{bridge} = '{get_cnpj('plain')}'") == []


def test_neighbours_are_the_latest_years_once_in_each_direction(row_fetcher):
    borders = [(AIMORES, ARACRUZ), (ARACRUZ, FUNDAO), (FUNDAO, SERRA), (SERRA, VITORIA)]
    assert row_fetcher("from bridge_municipio_vizinho order by all") == sorted(
        borders + [pair[::-1] for pair in borders]
    )


def test_municipalities_rank_by_unrounded_density_within_their_state_and_ties_share_a_rank(row_fetcher):
    records = row_fetcher(
        f"select * exclude (sk_cnae) from mart_concorrencia_municipio where sk_cnae = {month.RANKING_CNAE}"
    )
    assert {row[:2] for row in records} == {("4741500", "Subclasse nº 4741500")}
    assert index_by_first_column([row[2:] for row in records]) == {
        FUNDAO: ("Fundão", "ES", 10_000, 1, 0, 1.0, 1),
        SERRA: ("Serra", "ES", 20_000, 2, 1, 1.0, 1),
        ARACRUZ: ("Aracruz", "ES", 20_001, 2, 0, 1.0, 3),
        VITORIA: ("Vitória", "ES", 40_000, 0, 1, 0.0, 4),
        IBIRACU: ("Ibiraçu", "ES", None, 1, 0, None, None),
        AIMORES: ("Aimorés", "MG", 5000, 1, 0, 2.0, 1),
        -1: (UNKNOWN_LABEL, "NI", None, 1, 0, None, None),
    }


def query_market_area(row_fetcher, columns, cnae=month.MARKET_CNAE):
    return index_by_first_column(row_fetcher(f"select sk_municipio, {columns} from {AREA} where sk_cnae = {cnae}"))


def test_market_gap_has_active_establishments_only_in_a_neighbor_or_the_metro_region(row_fetcher):
    assert query_market_area(row_fetcher, "tem_estabelecimento_local, eh_vazio_de_mercado, ativos, inativos") == {
        SERRA: (True, False, 3, 1),
        AIMORES: (True, False, 1, 0),
        FUNDAO: (True, True, 0, 2),
        VITORIA: (False, True, 0, 0),
        ARACRUZ: (False, True, 0, 0),  # Aracruz is included only through a neighbouring municipality in another state.
        IBIRACU: (False, True, 0, 0),  # Ibiraçu is included only through its metropolitan region.
        SAO_PAULO: (True, False, 0, 1),
    }


@pytest.mark.parametrize(("cnae", "municipalities"), [(month.INACTIVE_CNAE, {SERRA}), (-1, {SERRA, -1})])
def test_closed_establishment_or_unknown_activity_creates_no_gap(row_fetcher, cnae, municipalities):
    assert query_market_area(row_fetcher, "eh_vazio_de_mercado", cnae) == dict.fromkeys(municipalities, (False,))


def test_neighbor_sums_exclude_the_municipality_and_metro_sums_include_it(row_fetcher):
    metro = "ativos_regiao_metropolitana, inativos_regiao_metropolitana"
    assert query_market_area(row_fetcher, f"qtd_vizinhos, ativos_vizinhos, inativos_vizinhos, {metro}") == {
        SERRA: (2, 0, 2, 3, 3),
        AIMORES: (1, 0, 0, None, None),
        FUNDAO: (2, 3, 1, 3, 3),
        VITORIA: (1, 3, 1, 3, 3),
        ARACRUZ: (2, 1, 2, None, None),
        IBIRACU: (0, 0, 0, 3, 3),
        SAO_PAULO: (0, 0, 0, None, None),
    }


def test_area_ratios_sum_the_municipality_and_its_neighbours_and_are_null_without_a_denominator(row_fetcher):
    columns = "ativos_por_mil_domicilios, ativos_por_km2, ativos_area_por_mil_domicilios, ativos_area_por_km2"
    assert query_market_area(row_fetcher, columns) == {
        # Serra's market area has 3 active establishments, 10,000 households and 600 km².
        SERRA: (0.5, 0.01, 0.3, 0.005),
        # Aimorés's market area has 1 active establishment, 7,000 households and 1,900 km².
        AIMORES: (0.5, 0.000714, 0.142857, 0.000526),
        FUNDAO: (0, 0, 0.2, 0.003),  # This market area has 3 active establishments, 15,000 households and 1,000 km².
        VITORIA: (None, 0, 0.5, 0.0075),  # This market area has 3 active establishments, 6,000 households and 400 km².
        # This market area has 1 active establishment, 11,000 households and 2,100 km².
        ARACRUZ: (0, 0, 0.090909, 0.000476),
        IBIRACU: (None, None, None, None),
        SAO_PAULO: (0, 0, 0, 0),
    }


def test_a_gap_is_labelled_from_the_dimensions(row_fetcher):
    labels = "cnae_principal, desc_cnae_principal, municipio, uf, nome_regiao_metropolitana, domicilios_2022, area_km2"
    assert query_market_area(row_fetcher, labels)[ARACRUZ] == (
        "5611201",
        "Subclasse nº 5611201",
        "Aracruz",
        "ES",
        "NÃO PERTENCE",
        5000,
        500,
    )


@pytest.mark.parametrize("case", month.SURVIVAL)
def test_survival_is_evaluated_on_the_anniversary(row_fetcher, case):
    counts = ", ".join(f"elegiveis_{years}a, sobreviventes_{years}a" for years in (1, 3, 5))
    records = row_fetcher(
        f"select {counts} from mart_sobrevivencia_coorte where sk_cnae = {month.SURVIVAL_CNAES[case]}"
    )
    assert records == [month.SURVIVAL[case][-1]]


def test_cohort_is_per_year_and_state_and_has_no_rate_without_eligible_establishments(row_fetcher):
    cohort = (2021, month.COHORT_CNAE, "9602501", 1, "MICRO")
    assert row_fetcher(f"from mart_sobrevivencia_coorte where sk_cnae = {month.COHORT_CNAE} order by uf") == [
        (*cohort, "ES", 4, 4, 3, 0.75, 4, 2, 0.5, 0, 0, None, 0, 0, 0),
        (*cohort, "NI", 1, 1, 1, 1.0, 1, 1, 1.0, 0, 0, None, 0, 0, 0),
    ]


@pytest.mark.parametrize(("case", "is_uncertain"), month.UNCERTAIN.items(), ids=str)
def test_survivor_closed_ex_officio_or_declared_inapta_is_uncertain(row_fetcher, case, is_uncertain):
    activity = f"sk_cnae = {month.UNCERTAIN_CNAES[case]}"
    assert row_fetcher(f"select sobreviventes_5a, incertos_5a from mart_sobrevivencia_coorte where {activity}") == [
        (1, is_uncertain)
    ]
    assert row_fetcher(f"select sum(baixas_de_oficio) from mart_dinamica_mercado where {activity}") == [
        (is_uncertain and case[0] == "08",)
    ]


def test_establishment_that_starts_after_the_reference_date_has_no_age_in_the_star(establishment_reader, row_fetcher):
    assert establishment_reader("idade_anos", "not started yet", table="fct_estabelecimentos") is None
    assert row_fetcher("from fct_resumo_mensal where soma_idade_anos < 0") == []
    # A future start date gives a negative age, as in the reference query.
    assert establishment_reader("idade_atual", "not started yet", table="bh_empresas") == -0.3


def test_only_status_8_is_a_closure_and_an_invalid_date_omits_only_its_own_event(row_fetcher):
    labels = (month.EVENTS_CNAE, SAO_PAULO, "6201501", "Subclasse nº 6201501", "São Paulo", "SP")
    assert row_fetcher(f"from mart_dinamica_mercado where sk_cnae = {month.EVENTS_CNAE} order by ano") == [
        (2018, *labels, 3, 0, 0, 3, 0),
        (2020, *labels, 1, 2, 1, -1, 0),
        (2021, *labels, 0, 0, 1, 0, 0),
        (2022, *labels, 1, 0, 0, 1, 0),
        (2023, *labels, 0, 0, 2, 0, 0),
    ]


def test_suppliers_are_the_active_ones_within_the_radius_by_their_best_code(row_fetcher):
    columns = "cnpj_completo, cnae_fornecido, via, sk_municipio, municipio, uf, distancia_km"
    assert index_by_first_column(row_fetcher(f"select {columns} from mart_fornecedores_proximos")) == {
        get_cnpj("local supplier"): ("4679601", "principal", FUNDAO, "Fundão", "ES", 0),
        get_cnpj("secondary supplier"): (
            "4679601",
            "secundario",
            SERRA,
            "Serra",
            "ES",
            compute_distance_km(FUNDAO, SERRA),
        ),
        get_cnpj("supplier in the capital"): (
            "2071100",
            "principal",
            VITORIA,
            "Vitória",
            "ES",
            compute_distance_km(FUNDAO, VITORIA),
        ),
        # This supplier is 0.899° of latitude (99.96 km) to the south.
        get_cnpj("supplier at the edge"): ("2071100", "principal", VILA_NOVA, "Vila Nova", "ES", 99.96),
        get_cnpj("supplier in another state"): (
            "4679699",
            "principal",
            AIMORES,
            "Aimorés",
            "MG",
            compute_distance_km(FUNDAO, AIMORES),
        ),
    }


def test_a_supplier_has_a_masked_name_and_the_key_of_the_code_that_matched(establishment_reader):
    table = "mart_fornecedores_proximos"
    assert establishment_reader("nome", "local supplier", table=table) == f"ANA {MASKED_CPF}"
    assert establishment_reader("upper(nome), sk_cnae", "secondary supplier", table=table) == (
        "PADARIA PÃO BOM LTDA",
        4679601,
    )


def test_the_settings_choose_the_case_and_the_year_of_population(small_environment, gold, tmp_path):
    environment = small_environment.copy(tmp_path)
    radius = compute_distance_km(VITORIA, SERRA)
    case = {"caso_municipio": "Vitória", "caso_cnaes_fornecedores": "2071100,111301", "raio_fornecedores_km": radius}
    build = open_build(environment, month.MONTH, month.OVERRIDES, ano_populacao=2020, **case)
    assert all(result.passed for result in run_nodes(build, upstream_of=["mart_fornecedores_proximos"]).values())

    def read_model(table, columns):
        return index_by_first_column(
            gold.read_parquet(str(build.cache.path / f"{table}.parquet")).select(columns).fetchall()
        )

    assert read_model("mart_fornecedores_proximos", "cnpj_completo, cnae_fornecido, via, distancia_km") == {
        get_cnpj("supplier in the capital"): ("2071100", "principal", 0),
        get_cnpj("secondary supplier"): ("0111301", "secundario", radius),
    }
    assert read_model("dim_municipio", "sk_municipio, ano_populacao, populacao")[FUNDAO] == (2020, 8000)
