import io
import tempfile
from collections import Counter
from urllib.parse import unquote

import openpyxl
import pytest
from bs4 import BeautifulSoup

from rfb_assets.explorer import downloads
from rfb_assets.explorer.app import create_explorer_app
from rfb_assets.explorer.views import establishment_search
from tests.explorer.conftest import (
    LINHARES,
    VITORIA,
    ExplorerClient,
    get_element_text,
    open_explorer_client,
    read_gold_rows,
    read_sheet_rows,
)
from tests.queries.market.conftest import CLOTHING_CNAE, MARKUP_TEXT

SERRA = 3205002
MARKET_URL, STUDY_URL = f"/mercado?cnae={CLOTHING_CNAE}&uf=ES", f"/estudo?cnae={CLOTHING_CNAE}&municipio={SERRA}"


@pytest.mark.parametrize(
    ("query", "url"),
    [
        ("q=padarias", "/mercado?cnae=padaria"),
        ("q=vitoria/es", f"/cidade?municipio={VITORIA}"),
        ("q=padaria em vitória&idioma=en", f"/estudo?idioma=en&cnae=padaria&municipio={VITORIA}"),
        ("q=00.000.000/0001-91", "/empresa?cnpj=00000000000191"),
        ("q=xyzzy qwerty", "/empresas?words=xyzzy+qwerty"),
        ("q=serra&cnae=padaria", f"/mercado?cnae=padaria&perto_de={SERRA}&raio=50"),
        (f"q=padaria&municipio={SERRA}", f"/estudo?cnae=padaria&municipio={SERRA}"),
        ("q=x", "/empresas?words=x"),
        ("q=+", "/"),
    ],
)
def test_a_search_redirects_to_the_matching_view(client, query, url):
    assert client.get(f"/buscar?{query}", follow_redirects=False).headers["location"] == url


@pytest.mark.parametrize("language", ["", "&idioma=en"])
def test_every_type_of_link_opens_and_keeps_the_language(client, language):
    def get_url_signature(url):
        path, _, query = url.partition("?")
        if path == "/empresas":  # each filter has a link that removes it, so every subset of them is reachable
            return (path,)
        return path, *sorted(pair if "lista" in pair else pair.partition("=")[0] for pair in query.split("&"))

    pending_urls, visited_signatures = (
        [f"{start}{language}" for start in ("/?a=b", STUDY_URL, f"{MARKET_URL}&perto_de=Serra&raio=25")],
        set(),
    )
    while pending_urls:
        url = pending_urls.pop()
        if get_url_signature(url) in visited_signatures or (language and "/planilha?" in url):
            continue
        visited_signatures.add(get_url_signature(url))
        if "/planilha?" in url and not url.startswith("/planilha"):
            response = client.get(url)
            assert response.headers["content-disposition"].endswith(".csv") or read_sheet_rows(response.content), url
            continue
        page = client.get_page(url)
        assert page.html["lang"] == ("en-GB" if language else "pt-BR"), url
        pending_urls += [link["href"] for link in page.select("a[href^='/']:not([hreflang])")]
    assert {"/mercado", "/cidade", "/empresa", "/empresas", "/estudo/relatorio"} <= {
        path for path, *_ in visited_signatures
    }


def test_the_ranking_spreadsheet_has_every_municipality_with_the_registrys_counts(client, active_count_by_municipality):
    rows = read_sheet_rows(client.get(f"/mercado/planilha?cnae={CLOTHING_CNAE}&uf=ES&pagina=2").content)
    assert len(rows) == 78 and rows[0]["municipio"] == "Vitória"
    assert all(row["ativos"] == active_count_by_municipality[int(row["id_municipio_ibge"])] for row in rows)


def test_an_establishment_list_is_paginated_and_downloads_in_full(client, clothing_stores, monkeypatch):
    monkeypatch.setattr(establishment_search, "PAGE_SIZE", 8)
    expected = sorted(store["cnpj_completo"] for store in clothing_stores if store["sk_municipio"] == SERRA)
    query = f"?cnae={CLOTHING_CNAE}&municipio={SERRA}&situacao=ativa"
    cnpjs, next_link = [], {"href": f"/empresas{query}"}
    while next_link:
        page = client.get_page(next_link["href"])
        cnpjs += [link["href"][-14:] for link in page.select(".firms a")]
        next_link = page.select_one("[rel=next]")
    assert sorted(cnpjs) == expected and len(expected) > 16
    assert page.select_one("[name=municipio]")["value"] == "Serra/ES"
    assert (
        sorted(row["cnpj_completo"] for row in read_sheet_rows(client.get(f"/empresas/planilha{query}").content))
        == expected
    )

    monkeypatch.setattr(downloads, "MAX_WORKBOOK_ROW_COUNT", len(expected) - 1)
    csv_response = client.get(f"/empresas/planilha{query}")
    assert (
        csv_response.headers["content-disposition"].endswith(".csv")
        and len(csv_response.text.splitlines()) == len(expected) + 1
    )
    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_ROW_COUNT", len(expected) - 1)
    assert get_element_text(client.get_page(f"/empresas/planilha{query}", 413).h1) == "O pedido é grande demais."


def test_a_name_in_a_spreadsheet_is_not_a_formula(client):
    content = client.get(f"/estudo/planilha?cnae={CLOTHING_CNAE}&municipio={LINHARES}&lista=bairros").content
    cell = openpyxl.load_workbook(io.BytesIO(content)).worksheets[0]["A2"]
    assert (cell.value.lower(), cell.data_type) == (MARKUP_TEXT.lower(), "s")


def test_an_upload_returns_its_input_columns_and_a_summary(client, clothing_stores):
    store = clothing_stores[0]
    text = f"Cliente;CNPJ\nJoão;{store['cnpj_completo']}\nAna;11.222.333/0001-81\nZé;11.111.111/1111-11\n"
    response = client.post("/planilha", files={"arquivo": ("Relação.csv", text.encode("cp1252"))})
    actual = [(row["Cliente"], row["resultado"], row["razao_social"]) for row in read_sheet_rows(response.content)]
    assert actual == [
        ("João", "encontrado", store["razao_social"]),
        ("Ana", "nao_encontrado", None),
        ("Zé", "invalido", None),
    ]
    assert unquote(response.headers["x-summary"]) == "Encontrados: 1. Inválidos: 1. Fora do cadastro: 1."
    assert read_sheet_rows(response.content)[-1]["observacao"] == "Os dígitos verificadores estão errados."
    assert unquote(response.headers["content-disposition"]).endswith("''relação-rfb-2026-06.xlsx")


@pytest.mark.parametrize(
    ("files", "title"),
    [
        ({"arquivo": ("a.csv", b"nome\nAna\n")}, "Não há CNPJs neste arquivo."),
        ({"arquivo": ("a.xls", b"<html><table></table></html>")}, "Não foi possível ler este arquivo."),
        ({"outro": ("a.csv", b"")}, "Não foi possível ler este arquivo."),
    ],
)
def test_an_upload_without_a_list_gets_an_error_page(client, files, title):
    response = client.post("/planilha", files=files)
    assert response.is_client_error and f"<h1>{title}</h1>" in response.text


@pytest.mark.parametrize(
    ("url", "status", "title"),
    [
        ("/nada", 404, "Esta página não existe."),
        ("/mercado", 400, "Não encontramos este tipo de negócio."),
        ("/mercado?cnae=xyzzy", 404, "Não encontramos este tipo de negócio."),
        ("/mercado?cnae=4721101", 400, "Este código saiu de uso."),
        ("/mercado?cnae=padaria&uf=XX", 404, "Não encontramos este estado."),
        ("/estudo?cnae=padaria&municipio=Fundoa", 404, "Não encontramos esta cidade."),
        ("/estudo?cnae=padaria&municipio=Serra&raio=-1", 400, "Há algo errado neste endereço."),
        (f"/estudo/planilha?cnae=padaria&municipio={SERRA}&lista=x", 400, "Há algo errado neste endereço."),
        ("/empresa?cnpj=11222333000181", 404, "O CNPJ 11222333000181 não está no cadastro."),
        ("/empresa?cnpj=<b>1</b>", 400, "“<b>1</b>” não é um CNPJ válido."),
        (f"/buscar?q={'a' * 300}", 413, "O pedido é grande demais."),
    ],
)
def test_an_invalid_url_gets_an_error_page_with_working_suggestions(client, url, status, title):
    page = client.get_page(url, status)
    assert get_element_text(page.h1) == title
    for suggestion in page.select(".examples a")[:1]:
        assert client.get(suggestion["href"]).is_success
    assert page.select(".examples a") or not ("Fundoa" in url or "4721101" in url)


@pytest.mark.parametrize(
    ("requested_page", "expected_position"), [("2", "21"), ("0", "1"), ("x", "1"), ("9" * 5000, "61")]
)
def test_the_page_number_is_clamped_and_unknown_parameters_are_ignored(client, requested_page, expected_position):
    assert (
        get_element_text(
            client.get_page(f"{MARKET_URL}&fbclid=1&path=2&self=3&pagina={requested_page}").select_one(".position")
        )
        == expected_position
    )


def test_a_directory_without_a_release_gets_a_503_page(environment):
    with open_explorer_client(environment) as client:
        assert get_element_text(client.get_page("/", 503).h1) == "Os dados não estão disponíveis agora."


def test_every_view_opens_on_a_version_1_release(v1_environment):
    establishment = read_gold_rows(
        v1_environment, "estabelecimentos", f"cnae_principal = '{CLOTHING_CNAE}' and sk_municipio > 0"
    )[0]
    query = f"?cnae={CLOTHING_CNAE}&municipio={establishment['sk_municipio']}"
    with open_explorer_client(v1_environment) as client:
        assert client.get_page(MARKET_URL).select("svg [data-town]") and client.get_page(f"/cidade{query}").select(
            ".ranking h3"
        )
        assert client.get_page(f"/estudo{query}").select(".answer") and client.get_page(f"/empresas{query}").select(
            ".firms"
        )
        assert "versão antiga" in get_element_text(
            client.get_page(f"/empresa?cnpj={establishment['cnpj_completo']}").main
        )


def test_an_unexpected_error_gets_a_500_page_with_a_retry_link_and_no_details():
    async def raise_unexpected_error(function, *, quick=False):
        raise KeyError("/a/private/path")

    page = ExplorerClient(create_explorer_app(raise_unexpected_error, 1), raise_server_exceptions=False).get_page(
        MARKET_URL, 500
    )
    assert get_element_text(page.h1) == "Algo deu errado do nosso lado." and "private" not in str(page)
    assert page.find("a", string="Tentar de novo")["href"] == MARKET_URL


def test_a_download_removes_its_temporary_file(client, tmp_path, monkeypatch):
    client.get_page("/")  # creates the engine's own temporary directory before tempdir is patched
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert read_sheet_rows(client.get(f"/mercado/planilha?cnae={CLOTHING_CNAE}&uf=ES").content)
    assert not list(tmp_path.iterdir())


def test_a_municipality_page_has_the_registrys_count_for_each_market(client, active_count_by_municipality):
    page = client.get_page(f"/cidade?municipio={VITORIA}")
    clothing_row = page.find("a", string="Loja de roupas").find_parent("li")
    assert get_element_text(clothing_row.select_one("[data-figure=ativos]")) == str(
        active_count_by_municipality[VITORIA]
    )
    assert get_element_text(clothing_row.select_one(".chip")) == "Pouca concorrência"
    assert "moradores. Quem chefia" in get_element_text(page.main)


class TestEstablishmentPage:
    @pytest.fixture(scope="class")
    @staticmethod
    def page_loader(released):
        with open_explorer_client(released) as client:
            yield lambda row, path="/empresa", **query: client.get(path, params={"cnpj": row["cnpj_completo"]} | query)

    @staticmethod
    def get_response_text(response, selector="main"):
        return get_element_text(BeautifulSoup(response.text, "html.parser").select_one(selector))

    def test_shows_the_record(self, page_loader, released):
        establishment = read_gold_rows(
            released, "estabelecimentos", "situacao_especial is not null and logradouro is not null"
        )[0]
        page_text = self.get_response_text(page_loader(establishment))
        assert "Recuperacao judicial" in page_text and establishment["logradouro"] in page_text
        assert f"{establishment['dat_inicio_atividade']:%d/%m/%Y} Abriu" in page_text

    def test_omits_the_street_of_a_sole_proprietor(self, page_loader, released):
        person = read_gold_rows(released, "estabelecimentos", "natureza_juridica = '2135'")[0]
        assert "A rua não aparece" in self.get_response_text(page_loader(person))

    def test_shows_a_timeline_that_can_be_downloaded(self, page_loader, released):
        public_cnpjs = {
            row["cnpj_completo"] for row in read_gold_rows(released, "estabelecimentos", "logradouro is not null")
        }
        address_changes = read_gold_rows(released, "fct_mudancas", "tipo = 'endereco'")
        address_change = next(row for row in address_changes if row["cnpj_completo"] in public_cnpjs)
        expected = (
            f"julho de 2026 Mudou de endereço {address_change['valor_anterior']} → {address_change['valor_novo']}"
        )
        assert " ".join(expected.split()) in self.get_response_text(page_loader(address_change), ".timeline")
        rows = read_sheet_rows(page_loader(address_change, "/empresa/planilha", lista="historico").content)
        assert "endereco" in [row["tipo"] for row in rows]

    def test_shows_a_closing_once(self, page_loader, released):
        closing = read_gold_rows(released, "fct_mudancas", "tipo = 'baixa'")[0]
        assert self.get_response_text(page_loader(closing), ".timeline").count("Baixada") == 1

    def test_lists_the_companys_establishments_even_if_there_is_only_one(self, page_loader, released):
        establishments = read_gold_rows(released, "estabelecimentos")
        establishment_counts = Counter(establishment["cnpj_raiz"] for establishment in establishments)
        for establishment_count in (1, 2):
            root = next(root for root, count in establishment_counts.items() if count == establishment_count)
            page = BeautifulSoup(page_loader({"cnpj_completo": root}, lista="filiais").text, "html.parser")
            assert len(page.select(".firms li")) == establishment_count
