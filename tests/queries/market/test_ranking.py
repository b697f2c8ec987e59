import csv
import io

import pytest

from rfb_assets.queries.errors import AnswerError
from rfb_assets.queries.market.business_types import BUSINESS_TYPES
from tests.queries.market.conftest import CLOTHING_CNAE, LOCKSMITH_CNAE, open_query_runner
from tests.queries.market.oracle import ReleaseOracle, approximate_floats, compute_distance_km, to_dict
from tests.support.pipeline import run_rfb

BAKERIES = ["1091102", "4721102"]


@pytest.mark.parametrize(
    ("words", "codes"), [("padarias", BAKERIES), (CLOTHING_CNAE, [CLOTHING_CNAE]), ("chaveiro", [LOCKSMITH_CNAE])]
)
def test_state_ranking_matches_the_oracle(query_runner, oracle, words, codes):
    ranking, market, municipalities = (
        query_runner("where", cnae=words, uf="es"),
        oracle.get_market(codes),
        list(oracle.municipalities.values()),
    )
    expected = market.rank_municipalities(municipalities)
    assert len(expected) == 78
    assert to_dict(ranking.municipios) == approximate_floats(expected)
    assert ranking.mercado.codes == codes
    assert (ranking.ativos, ranking.recentes_desde) == (
        market.count_active_establishments(municipalities),
        oracle.recent_period_start,
    )
    assert ranking.carentes == sum(municipality["avaliacao"] == "carente" for municipality in expected)
    assert to_dict(ranking.sobrevivencia) == approximate_floats(
        oracle.compute_survival(market.filter_by_municipalities(municipalities), 3)
    )


def test_radius_ranking_uses_peers_outside_the_radius(query_runner, oracle):
    fundao, market = oracle.municipalities[3202207], oracle.get_market(BAKERIES)
    nearby_municipalities = [
        municipality
        for municipality in oracle.municipalities.values()
        if compute_distance_km(fundao, municipality) <= 40
    ]
    ranking = query_runner("where", cnae=BAKERIES, perto_de="fundao", raio=40)
    assert 3 < len(nearby_municipalities) < 20
    assert to_dict(ranking.municipios) == approximate_floats(market.rank_municipalities(nearby_municipalities, fundao))
    assert to_dict(ranking.sobrevivencia) == approximate_floats(
        oracle.compute_survival(market.filter_by_municipalities(nearby_municipalities), 3)
    )
    assert ranking.centro.municipio == "Fundão"


def test_limit_truncates_the_list_but_not_the_totals(query_runner):
    full_ranking, limited_ranking = (
        query_runner("where", cnae="padaria"),
        query_runner("where", cnae="padaria", limit=3),
    )
    assert limited_ranking.municipios == full_ranking.municipios[:3]
    assert (limited_ranking.ativos, limited_ranking.carentes, limited_ranking.sobrevivencia) == (
        full_ranking.ativos,
        full_ranking.carentes,
        full_ranking.sobrevivencia,
    )


def test_injected_shortfall_ranks_first(query_runner):
    top_municipality = query_runner("where", cnae="loja de roupas", uf="ES").municipios[0]
    assert (
        top_municipality.municipio,
        top_municipality.posicao,
        top_municipality.avaliacao,
        top_municipality.ativos,
    ) == ("Vitória", 1, "carente", 0)
    assert top_municipality.encerramentos_recentes > 10


def test_small_municipality_with_no_establishment_is_not_under_served(query_runner):
    empty_municipalities = [
        municipality
        for municipality in query_runner("where", cnae="chaveiro").municipios
        if municipality.populacao < 20_000 and not municipality.ativos
    ]
    assert "Itarana" in [municipality.municipio for municipality in empty_municipalities]
    assert any(municipality.deficit for municipality in empty_municipalities)
    assert all(municipality.avaliacao != "carente" for municipality in empty_municipalities)


def test_empty_market_has_no_estimates(query_runner):
    ranking = query_runner("where", cnae="cinema")
    assert {(municipality.avaliacao, municipality.concorrente_mais_proximo) for municipality in ranking.municipios} == {
        ("sem_base", None)
    }
    assert {municipality.posicao for municipality in ranking.municipios} == {None}
    assert ranking.sobrevivencia.taxa_maxima is None


def test_gaps_match_the_oracle_for_each_market(query_runner, oracle):
    gaps = query_runner("gaps", municipio="Vitória")
    # With this seed, Vitória has 10% of its expected salon count, which is as significant as the injected shortfall.
    leading_gaps = {(gap.mercado.nome, gap.avaliacao) for gap in gaps.mercados[:2]}
    assert leading_gaps == {("Loja de roupas", "carente"), ("Salão de beleza e barbearia", "carente")}
    assert len(gaps.mercados) > 70
    for gap in gaps.mercados[::5]:
        actual, expected = (
            to_dict(gap),
            oracle.get_market(gap.mercado.codes).compute_estimate(oracle.municipalities[3205309]),
        )
        del actual["mercado"]
        assert actual == approximate_floats({name: expected[name] for name in actual})


def test_gaps_count_each_code_once_and_list_only_shops_and_services(sample_query_runner):
    markets = [gap.mercado for gap in sample_query_runner("gaps", municipio="Presidente Kennedy/ES").mercados]
    codes = [code for business_type in BUSINESS_TYPES if business_type.is_in_gaps for code in business_type.cnaes]
    assert len(codes) == len(set(codes)) and {code for market in markets for code in market.codes} <= set(codes)
    names = {market.nome for market in markets}
    assert {"Padaria", "Restaurantes e lanchonetes", "Pet shop"} <= names
    assert not names & {"Lanchonete", "Igreja", "Agência bancária", "Cartório", "Criação de gado"}


def test_significant_shortfalls_rank_before_larger_insignificant_deficits(query_runner):
    rankings = [
        query_runner("where", cnae=business_type).municipios
        for business_type in ("padaria", "bar", "academia", "farmácia", "pedreiro")
    ]
    rankings += [
        query_runner("gaps", municipio=municipality).mercados for municipality in ("Linhares", "Colatina", "Serra")
    ]
    outranked_count = 0
    for rows in rankings:
        shortfalls = [row for row in rows if row.avaliacao == "carente"]
        assert rows[: len(shortfalls)] == sorted(shortfalls, key=lambda row: row.probabilidade)
        outranked_count += sum(row.deficit < rows[len(shortfalls)].deficit for row in shortfalls)
    assert outranked_count


def test_largest_municipality_gets_an_estimate(query_runner, oracle):
    assert [
        municipality.nome_municipio
        for municipality in oracle.municipalities.values()
        if municipality.populacao > 520_000
    ] == ["Serra"]
    serra = query_runner("study", cnae="padaria", municipio="Serra").municipio
    assert serra.avaliacao != "sem_base" and serra.ativos / 2 < serra.esperados < serra.ativos * 2


def test_national_ranking_matches_the_oracle(sample_query_runner, released_sample):
    oracle, ranking = ReleaseOracle(released_sample.data_paths), sample_query_runner("where", cnae=CLOTHING_CNAE)
    market = oracle.get_market([CLOTHING_CNAE])
    assert len(ranking.municipios) == 5571
    last_municipality = ranking.municipios[-1]
    assert (last_municipality.municipio, last_municipality.populacao, last_municipality.avaliacao) == (
        "Boa Esperança do Norte",
        None,
        "sem_base",
    )
    for municipality in ranking.municipios[::400]:
        expected = market.compute_estimate(oracle.municipalities[municipality.id_municipio])
        assert {name: to_dict(municipality)[name] for name in expected} == approximate_floats(expected)


@pytest.mark.parametrize(
    ("values", "field"),
    [
        ({}, "cnae"),
        ({"cnae": "padaria", "uf": "XX"}, "uf"),
        ({"cnae": "padaria", "uf": "EX"}, "uf"),
        ({"cnae": "padaria", "raio": 30}, "perto_de"),
        ({"cnae": "padaria", "perto_de": "Serra"}, "raio"),
        ({"cnae": "padaria", "perto_de": "Serrra", "raio": 30}, "perto_de"),
    ],
)
def test_invalid_request_error_names_the_field(query_runner, values, field):
    with pytest.raises(AnswerError) as error:
        query_runner("where", **values)
    assert error.value.field == field


def test_where_command_prints_the_ranking_and_its_codes(query_runner, demo_environment):
    process = run_rfb(demo_environment.env, "where", "--cnae", "padaria", "--uf", "ES", "--plain")
    rows = list(csv.DictReader(io.StringIO(process.stdout)))
    municipalities = query_runner("where", cnae="padaria", uf="ES").municipios
    assert [(row["municipio"], int(row["ativos"])) for row in rows] == [
        (municipality.municipio, municipality.ativos) for municipality in municipalities
    ]
    assert all(code in process.stderr and code in rows[0]["cnaes"] for code in BAKERIES)


def test_format_1_release_has_seat_distances_and_a_survival_range(v1_environment):
    with open_query_runner(v1_environment) as query_runner:
        study, ranking = (
            query_runner("study", cnae="loja de roupas", municipio="Vitória"),
            query_runner("where", cnae="4"),
        )
        assert query_runner("suggest", words="vitoria")[0].rotulo == "Vitória/ES"
        assert query_runner("gaps", municipio="Vitória").mercados
    distances = {municipality.municipio: municipality.distancia_km for municipality in study.arredores.municipios}
    assert distances["Vila Velha"] == pytest.approx(4.9, abs=0.1)
    assert study.municipio.renda is None and study.municipio.pares.covariaveis == ["pib_per_capita"]
    assert ranking.sobrevivencia.taxa_minima < ranking.sobrevivencia.taxa_maxima
