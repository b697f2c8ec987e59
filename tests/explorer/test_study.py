"""Compare the study's sentences, tables and spreadsheets with the reference implementation."""

import math
from dataclasses import replace
from urllib.parse import unquote

import pytest

from tests.explorer.conftest import LINHARES, VITORIA, get_element_text, open_explorer_client, read_sheet_rows
from tests.explorer.test_report import SERRA, build_report, parse_report
from tests.queries.market.conftest import CLOTHING_CNAE
from tests.queries.market.oracle import compute_distance_km

MARKET_CODES = ("5611201", "5611203", CLOTHING_CNAE, "9602501")
STUDY_URL = f"/estudo?cnae={CLOTHING_CNAE}&municipio={SERRA}"


def test_having_no_competitor_is_called_common_only_if_most_similar_municipalities_have_none(client, oracle):
    market, municipalities, outcomes = oracle.get_market([CLOTHING_CNAE]), list(oracle.municipalities.values()), set()
    empty_municipalities = [
        municipality
        for municipality in municipalities
        if not market.count_active_establishments([municipality]) and municipality.sk_municipio != VITORIA
    ]
    empty_municipalities.sort(key=lambda municipality: municipality.populacao)
    for municipality in (*empty_municipalities[:2], *empty_municipalities[-2:]):
        closest = sorted(
            municipalities,
            key=lambda peer, municipality=municipality: abs(math.log(peer.populacao / municipality.populacao)),
        )
        empty_count = sum(
            not market.count_active_establishments([peer])
            for peer in [candidate for candidate in closest if candidate is not municipality][:10]
        )
        summary = get_element_text(
            client.get_page(f"/estudo?cnae={CLOTHING_CNAE}&municipio={municipality.sk_municipio}").select_one(".answer")
        )
        assert ("isso é comum" in summary) == (empty_count >= 5)
        assert (f"próxima, {empty_count} também não" if empty_count else "próxima têm ao menos um") in summary
        outcomes.add(empty_count >= 5)
    assert False in outcomes


@pytest.mark.parametrize(
    ("covariates", "expected"),
    [([], "a população e o estado."), (["pib_per_capita", "renda"], "o estado, o PIB por morador e a renda.")],
)
def test_the_method_names_the_covariates_that_the_model_used(demo_environment, covariates, expected):
    report = build_report(demo_environment, cnae=CLOTHING_CNAE, municipio=SERRA)
    municipality = report.study.municipio
    study = replace(
        report.study, municipio=replace(municipality, pares=replace(municipality.pares, covariaveis=covariates))
    )
    assert expected in get_element_text(parse_report(replace(report, study=study)).select_one(".method"))


def test_no_page_mentions_income_in_a_release_without_it(released_sample):
    query = f"?cnae={CLOTHING_CNAE}&uf=ES&municipio={VITORIA}"
    with open_explorer_client(released_sample) as client:
        for path in ("/estudo", "/mercado", "/cidade", "/comparar"):
            assert " renda" not in get_element_text(client.get_page(path + query).main).lower(), path


def test_an_empty_market_has_no_rank_and_no_claim_about_chance(client):
    page = client.get_page("/mercado?cnae=cinema")
    assert set(map(get_element_text, page.select(".position"))) == {"–"}
    assert "Não há base para comparar as cidades." in get_element_text(page.select_one(".title"))


@pytest.mark.parametrize("municipality_id", [SERRA, VITORIA])
def test_the_district_table_sums_to_the_totals(client, oracle, municipality_id):
    establishments = oracle.get_market([CLOTHING_CNAE]).filter_by_municipalities(
        [oracle.municipalities[municipality_id]]
    )
    expected = [
        sum(establishment.eh_ativa for establishment in establishments),
        len(oracle.filter_recent_openings(establishments)),
        len(oracle.filter_recent_closings(establishments)),
    ]
    card = client.get_page(f"/estudo?cnae={CLOTHING_CNAE}&municipio={municipality_id}").select_one(
        "[data-list=bairros]"
    )
    *rows, total = [[int(cell.text) for cell in row.select("td")] for row in card.select("tbody tr")]
    assert list(map(sum, zip(*rows, strict=True))) == total == expected
    sheet_rows = read_sheet_rows(client.get(card.select_one("[data-download]")["href"]).content)
    columns = ("ativos", "aberturas_recentes", "encerramentos_recentes")
    assert [sum(row[name] for row in sheet_rows) for name in columns] == expected


def test_districts_without_a_competitor_are_listed(client, oracle):
    active_establishments = [
        establishment
        for establishment in oracle.establishments
        if establishment.sk_municipio == LINHARES and establishment.eh_ativa
    ]
    page = client.get_page(f"/estudo?cnae=4741500&municipio={LINHARES}")
    names = set(map(get_element_text, page.select("[data-list=bairros-sem-concorrente] tbody th")))
    assert len(names) == 6 and names <= {establishment.bairro for establishment in active_establishments}
    assert not names & {
        establishment.bairro for establishment in active_establishments if establishment.cnae_principal == "4741500"
    }


def test_the_establishment_spreadsheets_are_not_truncated(client, oracle):
    serra_establishments = [
        establishment
        for establishment in oracle.establishments
        if establishment.sk_municipio == SERRA and establishment.cnae_principal in MARKET_CODES
    ]
    center = oracle.municipalities[SERRA]
    nearby_ids = {
        municipality.sk_municipio
        for municipality in oracle.municipalities.values()
        if compute_distance_km(center, municipality) <= 30
    }
    expected_lists = {
        "antigos": [establishment for establishment in serra_establishments if establishment.eh_ativa],
        "abertos": oracle.filter_recent_openings(serra_establishments),
        "fechados": oracle.filter_recent_closings(serra_establishments),
        "fornecedores": [
            establishment
            for establishment in oracle.establishments
            if establishment.eh_ativa and establishment.sk_municipio in nearby_ids
            if "4741500" in f"{establishment.cnae_principal},{establishment.cnaes_secundarios}"
        ],
    }
    for name, establishments in expected_lists.items():
        query = f"?cnae={','.join(MARKET_CODES)}&municipio=Serra&fornecedores=4741500&raio=30&lista={name}"
        response = client.get(f"/estudo/planilha{query}")
        assert sorted(row["cnpj"] for row in read_sheet_rows(response.content)) == sorted(
            establishment.cnpj_completo for establishment in establishments
        )
        assert len(establishments) > 12, name


@pytest.mark.parametrize("name", ["antigos", "abertos", "fechados", "fornecedores"])
def test_a_spreadsheet_is_named_for_its_list_market_and_municipality(client, name):
    response = client.get(f"/estudo/planilha?cnae=padaria&municipio={VITORIA}&lista={name}")
    assert unquote(response.headers["content-disposition"]).endswith(f"''{name}-padaria-vitória-2026-06.xlsx")


def test_a_recently_opened_establishment_that_is_inactive_is_marked(client):
    rows = client.get_page(f"/estudo?cnae={CLOTHING_CNAE}&municipio={VITORIA}").select("[data-list=abertos] tbody tr")
    assert rows and all(get_element_text(row.select_one(".chip")) in ("Baixada", "Inapta", "Suspensa") for row in rows)
    assert not client.get_page(STUDY_URL).select("[data-list=antigos] .chip")


def test_porte_demais_and_survival_are_labelled_literally(client):
    assert "Demais" in map(get_element_text, client.get_page(f"/estudo?cnae=4&municipio={SERRA}").select("tbody th"))
    assert "Survive 3 years" in map(
        get_element_text, client.get_page(f"/mercado?cnae={CLOTHING_CNAE}&idioma=en").select("dt")
    )


@pytest.mark.parametrize(
    ("query", "location"),
    [
        ("", "/"),
        ("?cnae=padaria&uf=ES", "/mercado?cnae=padaria&uf=ES"),
        ("?municipio=Serra", "/cidade?municipio=Serra"),
        ("?cnae=bar&municipio=Serra&municipio=Viana", "/comparar?cnae=bar&municipio=Serra&municipio=Viana"),
    ],
)
def test_a_study_url_never_falls_back_to_the_configured_case(client, query, location):
    assert client.get(f"/estudo{query}", follow_redirects=False).headers["location"] == location
    assert client.get(f"/estudo/relatorio{query}").status_code == 400


def test_a_download_from_a_page_of_another_release_is_rejected(june, released):
    with open_explorer_client(june) as client:
        url = client.get_page(f"/estudo?cnae={CLOTHING_CNAE}&municipio={VITORIA}").find("a", string="Salvar relatório")[
            "href"
        ]
        assert "junho de 2026" in client.get(url).text
    with open_explorer_client(released) as client:
        error_page = client.get_page(url, 400)
        assert get_element_text(error_page.h1) == "Os dados mudaram depois que a página foi aberta."
        assert "julho de 2026" in client.get(error_page.select_one(".examples a")["href"]).text
