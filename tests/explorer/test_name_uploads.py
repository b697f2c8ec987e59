from collections import Counter
from urllib.parse import unquote

import pytest
from bs4 import BeautifulSoup

from tests.explorer.conftest import get_element_text, read_gold_rows, read_sheet_rows


def upload_text(client, text, path="/planilha/nomes", **fields):
    return client.post(path, files={"arquivo": ("Clientes.csv", text.encode("cp1252"))}, data=fields)


def test_a_list_of_names_returns_its_columns_with_cnpjs_and_a_summary(client, demo_environment):
    rows = read_gold_rows(demo_environment, "estabelecimentos", "eh_matriz and razao_social is not null")
    word_counts = Counter(word for row in rows for word in set(row["razao_social"].split()))
    distinctive = max(rows, key=lambda row: sum(len(word) / word_counts[word] for word in row["razao_social"].split()))
    [(shared_name, _)] = Counter(row["razao_social"] for row in rows).most_common(1)
    response = upload_text(
        client,
        f"Código;Empresa;Cidade\nA;{distinctive['razao_social'].title()};Xyzzy\nB;{shared_name};\nC;Qwxz Kkyj;\n",
    )
    found, ambiguous, absent = read_sheet_rows(response.content)
    assert (found["Código"], found["cnpj_completo"]) == ("A", distinctive["cnpj_completo"])
    assert found["observacao"] == "Local desconhecido, que foi ignorado: 'Xyzzy'."
    assert (ambiguous["resultado"], ambiguous["cnpj_completo"]) == ("ambiguo", None)
    assert ambiguous["observacao"] == "Mais de uma empresa tem este nome, ou um parecido."
    assert shared_name in ambiguous["candidato_2"] and absent["resultado"] == "nao_encontrado"
    assert unquote(response.headers["x-summary"]) == "Encontrados: 1. Em dúvida, com candidatas: 1. Não encontrados: 1."


@pytest.mark.parametrize(
    ("text", "title", "suggestions"),
    [
        ("Quem;Quanto\nPadaria Sol;10\n", "Qual coluna tem os nomes das empresas?", ["Quem", "Quanto"]),
        ("", "Não foi possível ler este arquivo.", []),
    ],
)
def test_a_file_without_a_name_column_gets_an_error_page(client, text, title, suggestions):
    page = BeautifulSoup(upload_text(client, text).text, "html.parser")
    assert get_element_text(page.h1) == title
    assert list(map(get_element_text, page.select(".examples li"))) == suggestions
    assert all(upload_text(client, text, coluna=column).is_success for column in suggestions[:1])


def test_names_uploaded_as_cnpjs_get_a_link_to_the_name_upload(client):
    page = BeautifulSoup(upload_text(client, "Empresa\nPadaria Sol\n", "/planilha").text, "html.parser")
    assert (
        client.get_page(page.select_one(".problem p a")["href"]).select_one("form.upload")["action"]
        == "/planilha/nomes"
    )
