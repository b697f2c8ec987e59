"""Test the comparison of municipalities in the query layer, the explorer, the Python API and the command line."""

import pytest

import rfb_assets
from rfb_assets.errors import RfbError
from tests.explorer.conftest import LINHARES, VITORIA, get_element_text, read_sheet_rows
from tests.explorer.test_report import run_report_command
from tests.queries.market.conftest import CLOTHING_CNAE
from tests.queries.market.oracle import approximate_floats, to_dict

COLATINA = 3201506
QUERY = f"?cnae={CLOTHING_CNAE}&municipio=Linhares&municipio=Colatina"


@pytest.fixture(scope="module")
def registry(demo_environment):
    with rfb_assets.open(demo_environment.data_paths.root) as registry:
        yield registry


def test_each_municipality_matches_the_reference_in_the_requested_order(registry, oracle):
    market = oracle.get_market([CLOTHING_CNAE])
    ranked_municipalities = {
        row["id_municipio"]: row for row in market.rank_municipalities(list(oracle.municipalities.values()))
    }
    comparison = registry.compare(
        CLOTHING_CNAE, ["Linhares", VITORIA, "colatina/es", LINHARES], fornecedores=CLOTHING_CNAE, raio=0
    )
    assert [municipality.id_municipio for municipality in comparison.municipios] == [LINHARES, VITORIA, COLATINA]
    for municipality in comparison.municipios:
        expected = ranked_municipalities[municipality.id_municipio]
        assert {name: to_dict(municipality)[name] for name in expected} == approximate_floats(expected)
        active_establishments = [
            establishment
            for establishment in oracle.establishments
            if establishment.eh_ativa and establishment.sk_municipio == municipality.id_municipio
        ]
        assert municipality.mei == sum(
            establishment.cnae_principal == CLOTHING_CNAE and establishment.opcao_mei is True
            for establishment in active_establishments
        )
        assert municipality.fornecedores_no_raio == sum(
            CLOTHING_CNAE in f"{establishment.cnae_principal},{establishment.cnaes_secundarios}"
            for establishment in active_establishments
        )


@pytest.mark.parametrize(
    ("municipalities", "message"),
    [
        ([], "municipio"),
        (["Serra"] * 6, "at most 5 municipalities, got 6"),
        (["Serra", "Fundoa"], "'Fundoa' is not a municipality"),
    ],
)
def test_an_invalid_list_of_municipalities_is_rejected(registry, municipalities, message):
    with pytest.raises(RfbError, match=message):
        registry.compare(CLOTHING_CNAE, municipalities)


def test_the_command_python_and_the_explorer_write_the_same_report(
    demo_environment, registry, client, active_count_by_municipality, tmp_path
):
    output_file = tmp_path / "comparison.html"
    run_report_command(
        demo_environment,
        "--cnae",
        CLOTHING_CNAE,
        "--municipio",
        "Linhares",
        "--municipio",
        "Colatina",
        "--out",
        output_file,
    )
    report = registry.report(CLOTHING_CNAE, ["Linhares", "Colatina"])
    assert output_file.read_text("utf-8") == report.html == client.get(f"/comparar/relatorio{QUERY}").text
    assert "| Cidade | Linhares/ES | Colatina/ES |" in report.markdown
    assert (
        f"| Concorrentes ativos | {active_count_by_municipality[LINHARES]} | {active_count_by_municipality[COLATINA]} |"
        in report.markdown
    )


def test_the_spreadsheet_has_a_row_for_each_municipality(client, active_count_by_municipality):
    rows = read_sheet_rows(client.get(f"/comparar/planilha{QUERY}").content)
    assert [(row["municipio"], row["ativos"]) for row in rows] == [
        ("Linhares", active_count_by_municipality[LINHARES]),
        ("Colatina", active_count_by_municipality[COLATINA]),
    ]


def test_correcting_one_municipality_keeps_the_others(client):
    error_page = client.get_page(f"/comparar{QUERY}&municipio=Fundoa&municipio=Serra", 404)
    page = client.get_page(error_page.select_one(".examples a")["href"])
    assert list(map(get_element_text, page.select("thead a"))) == [
        "Linhares/ES",
        "Colatina/ES",
        "Fundão/ES",
        "Serra/ES",
    ]


def test_the_error_page_shows_the_municipality_limit(client):
    assert (
        get_element_text(client.get_page(f"/comparar{QUERY}{'&municipio=Serra' * 4}", 400).h1)
        == "Dá para comparar até 5 cidades."
    )
