import random
from collections import defaultdict

import pytest

from rfb_assets.identifiers import format_cnpj
from tests.explorer.conftest import LINHARES, get_element_text, read_gold_rows


def get_redirect(client, text, **parameters):
    return client.get("/buscar", params={"q": text, **parameters}, follow_redirects=False).headers["location"]


@pytest.mark.parametrize(
    ("text", "parameters", "expected_url"),
    [
        ("padaria no Espírito Santo", {}, "/mercado?cnae=padaria&uf=ES"),
        ("padaria no Espírito Santo", {"municipio": LINHARES}, "/mercado?cnae=padaria&uf=ES"),
        ("espirito santo", {"cnae": "padaria"}, "/mercado?cnae=padaria&uf=ES"),
        ("espirito santo", {}, "/empresas?uf=ES&situacao=ativa"),
        ("xyzzy em linhares", {}, f"/empresas?words=xyzzy&municipio={LINHARES}"),
        ("CNPJ 00.000.000/0001-91", {}, "/empresa?cnpj=00000000000191"),
        ("cnpj nº 00000000000191", {"municipio": LINHARES}, "/empresa?cnpj=00000000000191"),
        ("ACME LTDA (00.000.000/0001-91)", {}, "/empresa?cnpj=00000000000191"),
        ("CNPJ: 12.ABC.345/01DE-35", {}, "/empresa?cnpj=12ABC34501DE35"),
        ("00.000.000/0001", {}, "/empresa?cnpj=00000000000191"),
        ("xyzzyqwertyz24", {}, "/empresas?words=xyzzyqwertyz24"),
    ],
)
def test_a_phrase_opens_its_view(client, text, parameters, expected_url):
    assert get_redirect(client, text, **parameters) == expected_url


def test_wrong_check_digits_are_reported(client):
    invalid, corrected = client.get("/sugestoes", params={"q": "00.000.000/0001-92"}).json()
    assert invalid["type"] == "Os dígitos verificadores estão errados"
    assert corrected["url"] == "/empresa?cnpj=00000000000191"
    for url in ("/buscar?q=00.000.000/0001-92", "/empresas?words=00.000.000/0001-92"):
        heading = get_element_text(client.get_page(url, 400).h1)
        assert heading == "Os dígitos verificadores de 00.000.000/0001-92 estão errados."


def test_a_cnpj_in_the_name_field_opens_the_establishment(client):
    assert client.get("/empresas?words=00.000.000/0001-91").url.query == b"cnpj=00000000000191"


def test_a_root_opens_the_company_with_its_head_office_first(client, demo_environment):
    companies = defaultdict(list)
    for row in read_gold_rows(demo_environment, "estabelecimentos"):
        companies[row["cnpj_raiz"]].append(row)
    head_offices = [row for rows in companies.values() if 1 < len(rows) <= 100 for row in rows if row["eh_matriz"]]
    closed_head_office = next(
        row
        for row in head_offices
        if not row["eh_ativa"] and any(branch["eh_ativa"] for branch in companies[row["cnpj_raiz"]])
    )
    for head_office in (closed_head_office, max(head_offices, key=lambda row: row["cnpj_completo"][8:12])):
        page = client.get_page(f"/buscar?q={format_cnpj(head_office['cnpj_completo'])[:10]}")
        cnpjs = [link["href"][-14:] for link in page.select(".firms a")]
        assert cnpjs[0] == head_office["cnpj_completo"] and len(cnpjs) == len(companies[head_office["cnpj_raiz"]])


def test_a_name_with_one_typo_opens_its_establishment(client, demo_environment):
    rows = read_gold_rows(
        demo_environment, "estabelecimentos", "regexp_full_match(nome_fantasia, '[A-Z]+( [A-Z]+){2,}')"
    )
    names_by_cnpj = {row["cnpj_completo"]: row["nome_fantasia"] for row in rows}
    rng, unmatched_queries = random.Random(23), []
    for name in rng.sample(sorted(set(names_by_cnpj.values())), 30):
        word = max(name.split(), key=len)
        index = rng.randrange(1, len(word))
        text = name.replace(word, word[:index] + rng.choice(["", "X", word[index] * 2]) + word[index + 1 :], 1)
        if names_by_cnpj.get(get_redirect(client, text.lower()).partition("cnpj=")[2]) != name:
            unmatched_queries.append(text)
    assert unmatched_queries == []
