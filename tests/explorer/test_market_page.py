"""Compare the rendered metrics with the reference implementation, which computes them in Python from gold's rows."""

from decimal import Decimal

import pytest

from tests.explorer.conftest import LINHARES, get_element_text
from tests.queries.market.conftest import CLOTHING_CNAE

VERDICTS = {
    "carente": {"Pouca concorrência"},
    "concorrido": {"Muita concorrência"},
    "na_media": {"Na média", "Abaixo, pode ser acaso", "Acima, pode ser acaso"},
    "sem_base": {"Sem base de comparação"},
}


@pytest.fixture(scope="module")
def ranked_municipalities(oracle):
    return oracle.get_market([CLOTHING_CNAE]).rank_municipalities(list(oracle.municipalities.values()))


def format_integer(number):
    return f"{round(number):_}".replace("_", ".")


def format_estimate(number):
    if number is None:
        return "–"
    return (
        format_integer(number) if number >= 10 else f"{Decimal(str(number)):.1f}".removesuffix(".0").replace(".", ",")
    )


def format_survival(survival):
    low, high = (f"{survival[bound] or 0:.0%}" for bound in ("taxa_minima", "taxa_maxima"))
    return "poucos casos" if survival["amostra_pequena"] else low if low == high else f"{low} a {high}"


@pytest.mark.parametrize(
    ("url", "min_shape_count"),
    [(f"/mercado?cnae={CLOTHING_CNAE}&uf=ES", 78), (f"/estudo?cnae={CLOTHING_CNAE}&municipio={LINHARES}", 20)],
)
def test_each_map_region_has_its_counts_and_category(client, ranked_municipalities, url, min_shape_count):
    expected = {str(municipality["id_municipio"]): municipality for municipality in ranked_municipalities}
    shapes = client.get_page(url).select("svg [data-town]")
    for shape in shapes:
        municipality = expected[shape["data-town"]]
        name, counts, verdict = shape.title.get_text().split("\n")
        assert name == f"{municipality['municipio']}/ES" and verdict in VERDICTS[municipality["avaliacao"]]
        assert (
            counts
            == f"Tem {format_integer(municipality['ativos'])}, esperado {format_estimate(municipality['esperados'])}"
        )
        direction = (
            "na_media"
            if abs(municipality["deficit"] or 0) < 1
            else "abaixo"
            if municipality["deficit"] > 0
            else "acima"
        )
        assert shape["class"][0] == (
            direction if municipality["avaliacao"] == "na_media" else municipality["avaliacao"]
        )
    assert len(shapes) >= min_shape_count


def test_each_ranking_row_has_its_position_and_metrics(client, ranked_municipalities):
    pages = (client.get_page(f"/mercado?cnae={CLOTHING_CNAE}&uf=ES&pagina={number}") for number in (1, 2, 3, 4))
    rows = [row for page in pages for row in page.select(".ranking > li")]
    for row, municipality in zip(rows, ranked_municipalities, strict=True):
        assert list(map(get_element_text, row.select(".position, h3, [data-figure], dd"))) == [
            format_estimate(municipality["posicao"]),
            f"{municipality['municipio']}/ES",
            format_integer(municipality["ativos"]),
            format_estimate(municipality["esperados"]),
            format_integer(municipality["populacao"]),
            f"R$ {format_integer(municipality['renda'])}",
            format_integer(municipality["ativos_vizinhos"]),
            f"{format_estimate(municipality['concorrente_mais_proximo_km'])} km",
            f"+{municipality['aberturas_recentes']} \N{MINUS SIGN}{municipality['encerramentos_recentes']}",
            format_survival(municipality["sobrevivencia"]),
        ]
