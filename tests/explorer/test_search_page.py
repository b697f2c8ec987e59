from datetime import date

import pytest

from rfb_assets.explorer import downloads
from rfb_assets.explorer.filter_values import get_field_types, read_field_texts
from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.explorer.views import establishment_search
from rfb_assets.queries.requests import Filters, SearchRequest
from tests.explorer.conftest import LINHARES, get_element_text, open_explorer_client, read_gold_rows, read_sheet_rows
from tests.queries.market.conftest import CLOTHING_CNAE

STORES_URL = f"/empresas?cnae={CLOTHING_CNAE}&situacao=ativa"


def list_cnpjs(page):
    return [link["href"].partition("cnpj=")[2][:14] for link in page.select(".firms a")]


def get_total(page):
    return get_element_text(page.select_one("#total"))


def format_total(count):
    return f"{count:,} estabelecimentos".replace(",", ".")


def list_filter_links(page):
    return {get_element_text(link): link["href"] for link in page.select(".active-filters li:not(.clear) a")}


def serialize_form(page):
    """Return the name and value of each control of the filter form that a browser would submit."""
    form = page.select_one(".search-form")
    inputs = [(item["name"], item["value"]) for item in form.select("input:not([type=checkbox]), input[checked]")]
    return inputs + [(option.parent["name"], option["value"]) for option in form.select("option[selected]")]


def test_every_filter_has_a_control_with_a_translated_label(client):
    page = client.get_page("/empresas")
    assert {*Filters.model_fields, "words"} <= {control["name"] for control in page.select(".search-form [name]")}
    form_text = get_element_text(page.select_one(".search-form"))
    assert [name for name in get_field_types() if SearchRequest.model_fields[name].description in form_text] == []


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("aberta_desde", "01/06/2026", ["2026-06-01"]),
        ("aberta_desde", "1.6.2026", ["2026-06-01"]),
        ("baixada_ate", "31122025", ["2025-12-31"]),
        ("aberta_ate", "2026-06-01", ["2026-06-01"]),
        ("capital_min", "50.000", ["50000"]),
        ("capital_min", "R$\N{NO-BREAK SPACE}1.500,50", ["1500.5"]),
        ("capital_min", "1,500.50", ["1500.5"]),
        ("capital_max", "1,5 milhão", ["1500000"]),
        ("capital_max", "50 mil", ["50000"]),
        ("capital_max", "0", ["0"]),
        ("raio", "12,5 km", ["12.5"]),
        ("municipio", "Serra, ES, Vitória; Colatina", ["Serra, ES", "Vitória", "Colatina"]),
        ("uf", "ES, SP", ["ES", "SP"]),
        ("bairro", "Centro; Quadra 1, Norte", ["Centro", "Quadra 1, Norte"]),
        ("exceto", "00.000.000/0001-91 11222333", ["00.000.000/0001-91", "11222333"]),
    ],
)
def test_values_are_parsed_as_brazilians_type_them(name, text, expected):
    assert read_field_texts(RequestContext(query={name: [text]})) == {name: expected}


def test_pages_are_sorted_and_equal_the_download(client, clothing_stores, monkeypatch):
    monkeypatch.setattr(establishment_search, "PAGE_SIZE", 40)
    stores = [
        store
        for store in clothing_stores
        if (store["dat_inicio_atividade"] or date.min) >= date(2023, 2, 1) and (store["capital_social"] or 0) >= 5000
    ]
    stores.sort(key=lambda store: (-store["capital_social"], store["cnpj_completo"]))
    expected = [store["cnpj_completo"] for store in stores]
    url = f"{STORES_URL}&aberta_desde=01/02/2023&capital_min=5.000&ordenar=capital_social:desc"
    pages = [client.get_page(f"{url}&colunas=cnpj_completo&colunas=nome")]
    while next_link := pages[-1].select_one("[rel=next]"):
        pages.append(client.get_page(next_link["href"]))
    assert [cnpj for page in pages for cnpj in list_cnpjs(page)] == expected and len(pages) > 1
    assert {get_total(page) for page in pages} == {format_total(len(expected))}
    assert list_cnpjs(client.get_page(pages[-1].select_one("[rel=prev]")["href"])) == list_cnpjs(pages[-2])
    assert list_cnpjs(client.get_page(f"{url}&pagina=999")) == list_cnpjs(pages[-1])
    download_url = pages[-1].select_one("[data-download]")["href"]
    rows = read_sheet_rows(client.get(download_url).content)
    assert [row["cnpj_completo"] for row in rows] == expected and list(rows[0]) == ["cnpj_completo", "nome"]

    monkeypatch.setattr(downloads, "MAX_DOWNLOAD_ROW_COUNT", len(expected) - 1)
    assert get_element_text(client.get_page(download_url, 413).h1) == "O pedido é grande demais."


@pytest.mark.parametrize("query", ["words=padaria", "words=padaria&ordenar=nome:desc", "cnae=47"])
def test_a_download_starts_with_the_rows_of_the_first_page(client, query):
    page = client.get_page(f"/empresas?{query}&municipio={LINHARES}")
    rows = read_sheet_rows(client.get(page.select_one("[data-download]")["href"]).content)
    assert [row["cnpj_completo"] for row in rows[:25]] == list_cnpjs(page)
    assert get_total(page) == format_total(len(rows))


def test_a_large_registry_is_counted_by_a_separate_cacheable_request(client, clothing_stores, monkeypatch):
    monkeypatch.setattr(establishment_search, "MAX_INLINE_COUNT_ROWS", 0)
    with monkeypatch.context() as patch:
        patch.delattr(establishment_search, "COUNT")
        first_page, second_page = client.get_page(STORES_URL), client.get_page(f"{STORES_URL}&pagina=2&ordenar=nome")
    assert get_total(second_page) == "Mais de 50 estabelecimentos" and second_page.select_one("[rel=next]")
    assert first_page.select_one("#total")["data-url"] == second_page.select_one("#total")["data-url"]
    response = client.get(first_page.select_one("#total")["data-url"])
    assert response.json() == {"text": format_total(len(clothing_stores))}
    assert "max-age" in response.headers["cache-control"]


def test_each_filter_is_shown_is_removable_and_survives_a_resubmission(client):
    url = (
        f"/empresas?cnae=loja-de-roupas,{CLOTHING_CNAE[:2]}&secundarios=1&perto_de={LINHARES}&raio=80&situacao=2,INAPTA"
        "&mei=0&capital_min=1500.5&aberta_ate=2026-01-31&exceto=00000000000191&exceto=11222333&ordenar=cep:desc"
    )
    page = client.get_page(url)
    links = list_filter_links(page)
    assert set(links) == {
        *("Atividade: Loja de roupas", "Atividade: 47", "Incluir atividades secundárias: Sim"),
        *("Perto da cidade: Linhares/ES", "Raio (km): 80", "Situação: 2", "Situação: Inapta", "É MEI: Não"),
        *("Capital mínimo (R$): 1.500,5", "Aberta até: 31/01/2026", "Exceto os CNPJs: 00000000000191 (+1)"),
    }
    radius_labels = {"Perto da cidade: Linhares/ES", "Raio (km): 80"}
    for label in ("Raio (km): 80", "Atividade: 47", "É MEI: Não", "Exceto os CNPJs: 00000000000191 (+1)"):
        removed_labels = set(links) - set(list_filter_links(client.get_page(links[label])))
        assert removed_labels == (radius_labels if label in radius_labels else {label})
    resubmitted_page = client.get_page(client.build_request("GET", "/empresas", params=serialize_form(page)).url)
    assert set(list_filter_links(resubmitted_page)) == set(links)
    assert (list_cnpjs(resubmitted_page), get_total(resubmitted_page)) == (list_cnpjs(page), get_total(page))


@pytest.mark.parametrize(
    ("query", "status", "field", "title"),
    [
        ("aberta_desde=31/02/2026", 400, "aberta_desde", "Confira o campo “Aberta desde”."),
        ("capital_min=1.50.0", 400, "capital_min", "Confira o campo “Capital mínimo (R$)”."),
        ("capital_min=NaN", 400, "capital_min", "Confira o campo “Capital mínimo (R$)”."),
        ("raio=10", 400, "perto_de", "Falta a cidade do raio."),
        ("municipio=Serra,Fundoa", 404, "municipio", "Não encontramos esta cidade."),
        ("cnae=farmasia", 400, "cnae", "Não encontramos este tipo de negócio."),
        ("cep=<b>", 400, "cep", "Confira o campo “CEP”."),
    ],
)
def test_an_invalid_value_is_marked_in_the_form_and_other_fields_are_kept(client, query, status, field, title):
    page = client.get_page(f"/empresas?{query}&porte=micro", status)
    assert get_element_text(page.select_one("#erro h2")) == title
    assert page.select_one("[aria-invalid]")["name"] == field and ("porte", "micro") in serialize_form(page)
    expected_labels = {"municipio": {"Cidade: Serra", "Cidade: Fundão/ES"}, "cnae": {"Atividade: Farmácia"}}
    if field in expected_labels:
        corrected_page = client.get_page(page.select_one("#erro .examples a")["href"])
        assert set(list_filter_links(corrected_page)) == {"Porte: Microempresa", *expected_labels[field]}


def test_the_menu_and_a_market_link_to_the_search_page(client, clothing_stores):
    assert client.get_page("/").select_one("header nav a[href='/empresas']")
    page = client.get_page(f"/mercado?cnae={CLOTHING_CNAE}&perto_de=Linhares&raio=25")
    # Sooretama is the only other municipality within 25 km.
    expected_count = sum(store["sk_municipio"] in (LINHARES, 3205010) for store in clothing_stores)
    assert get_total(client.get_page(page.select_one("main a[href^='/empresas']")["href"])) == format_total(
        expected_count
    )


def test_a_past_month_is_listed_counted_and_downloaded(released, june):
    june_cnpjs = sorted(
        row["cnpj_completo"] for row in read_gold_rows(june, "estabelecimentos", "uf = 'ES' and eh_ativa")
    )
    with open_explorer_client(released) as client:
        page = client.get_page("/empresas?uf=ES&situacao=ativa&month=2026-06")
        rows = read_sheet_rows(client.get(page.select_one("[data-download]")["href"]).content)
        current_page = client.get_page(list_filter_links(page)["Mês do cadastro: junho de 2026"])
        establishment_page = client.get_page(page.select_one(".firms a")["href"])
        assert client.get(establishment_page.select_one("[href^='/empresa/planilha']")["href"]).is_success
    assert get_total(page) == format_total(len(june_cnpjs)) != get_total(current_page)
    assert sorted(row["cnpj_completo"] for row in rows) == june_cnpjs
    assert [row["cnpj_completo"] for row in rows[:25]] == list_cnpjs(page)
    assert "junho de 2026" in get_element_text(page.footer)
