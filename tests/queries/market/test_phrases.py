"""Search phrases against the real municipalities and CNAEs."""

import random

import pytest

from rfb_assets.queries.definitions import COUNT
from rfb_assets.queries.market import suggestions

COLATINA, VITORIA, LINHARES, SERRA, SAO_PAULO = 3201506, 3205309, 3203205, 3205002, 3550308
BEAUTY_SALON, COSMETICS = "salao-de-beleza-e-barbearia", "perfumaria-e-cosmeticos"
# Each phrase maps to the type, the market and the location (an IBGE id or a state) of its first suggestion.
EXPECTED_BY_PHRASE = {
    "buteco": ("mercado", "bar", None),
    "cabelereiro": ("mercado", BEAUTY_SALON, None),
    "pizaria": ("mercado", "restaurantes-e-lanchonetes", None),
    "lanxonete": ("mercado", "lanchonete", None),
    "bolo de pote": ("mercado", "padaria", None),
    "gás e água": ("mercado", "revenda-de-gas", None),
    "pet chop": ("mercado", "pet-shop", None),
    "padaria no Espírito Santo": ("mercado", "padaria", "ES"),
    "padaria em ES": ("mercado", "padaria", "ES"),
    "padaria no Paraná": ("mercado", "padaria", "PR"),
    "padaria no rio grande do sul": ("mercado", "padaria", "RS"),
    "dentista no pará": ("mercado", "dentista", "PA"),
    "academia em goiás": ("mercado", "academia", "GO"),
    "assougue no estado de são paulo": ("mercado", "acougue", "SP"),
    "4721-1/02 em es": ("mercado", "4721102", "ES"),
    "açougue em são paulo": ("estudo", "acougue", SAO_PAULO),
    "mecanica em colatina": ("estudo", "oficina-mecanica", COLATINA),
    "farmasia em vitoria": ("estudo", "farmacia", VITORIA),
    "loja de cosméticos em Linhares": ("estudo", COSMETICS, LINHARES),
    "padarias de colatina": ("estudo", "padaria", COLATINA),
    "colatina padaria": ("estudo", "padaria", COLATINA),
    "onde abrir uma padaria perto de linhares": ("estudo", "padaria", LINHARES),
    "ótica em belem do para": ("estudo", "otica", 1501402),
    "pousada em parati": ("estudo", "hotel-e-pousada", 3303807),
    "borraxaria em floripa": ("estudo", "borracharia", 4205407),
    "mercadinho em bom jesus, rs": ("estudo", "mercearia", 4302303),
    "padaria em tocantins mg": ("estudo", "padaria", 3169000),
    "Serra, ES": ("municipio", None, SERRA),
    "355030": ("municipio", None, SAO_PAULO),
    "espirito santo": ("estado", None, "ES"),
}


def summarize_suggestion(suggestion):
    return suggestion.tipo, suggestion.mercado, suggestion.id_municipio or suggestion.uf


@pytest.fixture
def get_suggestions(sample_query_runner):
    return lambda text: sample_query_runner("suggest", words=text)


@pytest.fixture
def name_search_stub(monkeypatch):
    """Replace the name search with a test double that matches any text exactly, as a full registry nearly does."""

    def find_by_name(session, text, limit, **area):
        return [{"cnpj": "00000000000191", "nome": text.upper(), "sk_municipio": VITORIA, "pontuacao": 1.0}]

    monkeypatch.setattr(suggestions, "find_by_name", find_by_name)


@pytest.mark.parametrize("phrase", EXPECTED_BY_PHRASE)
def test_a_phrase_outranks_an_establishment_of_the_same_name(get_suggestions, name_search_stub, phrase):
    results = get_suggestions(phrase)
    assert summarize_suggestion(results[0]) == EXPECTED_BY_PHRASE[phrase]
    assert {"empresa", "busca"} <= {suggestion.tipo for suggestion in results}


@pytest.mark.parametrize("name", ["banco do brasil", "casas bahia", "magazine luiza", "papelaria mare alta", "natura"])
def test_an_exact_name_outranks_a_market_that_matches_only_part_of_it(get_suggestions, name_search_stub, name):
    assert [suggestion.tipo for suggestion in get_suggestions(name)[:1]] == ["empresa"]


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("bolo de milho", ("mercado", "padaria", None)),
        ("sorvete de goiabeira", ("mercado", "sorveterias-e-lanchonetes", None)),  # Goiabeira/MG is a municipality
        ("advogado trabalhista em colatina", ("estudo", "advocacia", COLATINA)),
        ("padaria no centro de vitoria", ("estudo", "padaria", VITORIA)),
        ("xyzzy qwerty em linhares", ("busca", None, LINHARES)),
    ],
)
def test_unknown_words_lose_neither_the_market_nor_the_location(get_suggestions, phrase, expected):
    assert summarize_suggestion(get_suggestions(phrase)[0]) == expected


def test_a_municipality_with_its_state_is_found_alone_and_after_a_business(sample_query_runner, get_suggestions):
    with sample_query_runner.engine.open_session() as session:
        query = "select sk_municipio, nome_municipio, sigla_uf from dim_municipio where sk_municipio > 0 order by all"
        municipalities = session.execute(query).fetchall()
    for municipality_id, name, uf in random.Random(23).sample(municipalities, 60):
        assert summarize_suggestion(get_suggestions(f"{name}, {uf}")[0]) == ("municipio", None, municipality_id)
        study = get_suggestions(f"farmasia em {name} - {uf}")[0]
        assert summarize_suggestion(study) == ("estudo", "farmacia", municipality_id)


@pytest.mark.parametrize("text", ["Serra, ES", "serra,es", "320500", "Serra, ES, Serra/ES"])
def test_the_municipality_filter_accepts_a_state_after_a_comma_and_a_six_digit_code(sample_query_runner, text):
    with sample_query_runner.engine.open_session() as session:
        rows = COUNT.execute(session, COUNT.request.parse(municipio=text, por="municipio")).table.fetch_rows()
    assert [row["id_municipio_ibge"] for row in rows] == [str(SERRA)]
