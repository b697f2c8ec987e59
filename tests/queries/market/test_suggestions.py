import random

import pytest


@pytest.mark.parametrize(
    ("text", "expected_fields"),
    [
        ("pada", {"tipo": "mercado", "mercado": "padaria"}),
        ("Farmácias", {"tipo": "mercado", "mercado": "farmacia"}),
        ("4741-5", {"tipo": "mercado", "mercado": "4741500"}),
        ("vitoria", {"tipo": "municipio", "id_municipio": 3205309, "rotulo": "Vitória/ES"}),
        ("Serra/ES", {"tipo": "municipio", "id_municipio": 3205002}),
        ("cachoeiro", {"tipo": "municipio", "id_municipio": 3201209}),
        ("3205309", {"tipo": "municipio", "id_municipio": 3205309}),
        ("guarapary", {"tipo": "municipio", "id_municipio": 3202405}),
        ("padaria em vila v", {"tipo": "estudo", "mercado": "padaria", "id_municipio": 3205200}),
        ("loja de tintas fundão", {"tipo": "estudo", "mercado": "loja-de-tintas", "id_municipio": 3202207}),
        ("casa das cores", {"tipo": "empresa", "rotulo": "CASA DAS CORES"}),
        ("00.000.000/0001-91", {"tipo": "empresa", "cnpj": "00000000000191", "rotulo": "ARMARINHO MODELO LTDA"}),
        ("12abc34501de35", {"tipo": "empresa", "cnpj": "12ABC34501DE35"}),
        ("11.222.333/0001-81", {"tipo": "empresa", "cnpj": "11222333000181"}),
        ("xqzwy", {"tipo": "busca", "rotulo": "xqzwy"}),
    ],
)
def test_first_suggestion_has_the_expected_fields(query_runner, text, expected_fields):
    actual_fields = vars(query_runner("suggest", words=text)[0])
    assert {name: actual_fields[name] for name in expected_fields} == expected_fields


def test_random_text_returns_at_most_20_suggestions(query_runner):
    rng = random.Random(14)
    fragments = [
        "pa",
        "em",
        "de",
        " ",
        " ",
        "vi",
        "'",
        "%",
        "\\",
        "<",
        "0",
        "47",
        "/",
        ".",
        "ç",
        "²",
        "٣",
        "🙂",
        "padaria ",
    ]
    for _ in range(150):
        assert len(query_runner("suggest", words="".join(rng.choices(fragments, k=rng.randrange(7))))) <= 20
