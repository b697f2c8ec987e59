"""Browser tests of the search page and the API page, on a server that requires a token."""

import re
from datetime import date

import pytest
from playwright.sync_api import expect

from rfb_assets.explorer.views import establishment_search
from tests.explorer.conftest import LINHARES, read_sheet_rows
from tests.explorer.test_browser import DESKTOP, MEASURE_LAYOUT_SCRIPT, PHONE, launch_browser, run_server
from tests.http_api.support import KNOWN_CNPJ, create_settings
from tests.queries.market.conftest import CLOTHING_CNAE

pytestmark = pytest.mark.journey

TOKEN = "a-token-for-browser-tests"


@pytest.fixture(scope="module")
def base_url(demo_environment, tmp_path_factory):
    with run_server(create_settings(demo_environment, tmp_path_factory.mktemp("served"), rfb_api_token=TOKEN)) as url:
        yield url


@pytest.fixture(scope="module")
def chromium():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def open_page(chromium, base_url):
    """Provide a function that opens a URL, with the token in it, in a new browser context."""

    def open_url(url, viewport=DESKTOP):
        pages.append(page := chromium.new_page(viewport=viewport))
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(base_url.replace("//", f"//rfb:{TOKEN}@") + re.sub("^http://[^/]+", "", url))
        return page

    pages, errors = [], []
    yield open_url
    for page in pages:
        page.close()
    assert not errors


def list_cnpjs(page):
    return page.locator(".firms a").evaluate_all("links => links.map((link) => link.href.slice(-14))")


def click_and_wait(locator):
    with locator.page.expect_navigation():
        locator.click()


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["390", "1280"])
def test_a_lead_list_is_built_shared_and_downloaded(open_page, viewport, clothing_stores, monkeypatch):
    monkeypatch.setattr(establishment_search, "MAX_INLINE_COUNT_ROWS", 0)
    stores = [
        store
        for store in clothing_stores
        if store["uf"] == "ES"
        and store["opcao_mei"] is False
        and (store["dat_inicio_atividade"] or date.min) >= date(2020, 6, 1)
        and (store["capital_social"] or 0) >= 1000
    ]
    stores.sort(key=lambda store: (-store["dat_inicio_atividade"].toordinal(), store["cnpj_completo"]))
    expected = [store["cnpj_completo"] for store in stores]

    page = open_page("/", viewport)
    click_and_wait(page.get_by_role("link", name="Empresas", exact=True))
    page.get_by_label("Atividade", exact=True).fill("4781-4/00")
    page.get_by_label("Estado", exact=True).fill("ES")
    page.get_by_label("Ativa", exact=True).check()
    page.get_by_label("Ordenar por").select_option(label="Mais novas")
    page.get_by_text("Mais filtros").click()
    page.get_by_label("É MEI").select_option(label="Não")
    page.get_by_label("Aberta desde").fill("31/06/2020")
    page.get_by_label("Capital mínimo").fill("R$ 1.000")
    page.get_by_text("Escolher as colunas").click()
    page.get_by_label("cnpj_completo").check()
    layout = page.evaluate(MEASURE_LAYOUT_SCRIPT)
    assert (layout["overflowing"], layout["width"]) == ([], viewport["width"])
    click_and_wait(page.get_by_role("button", name="Filtrar"))
    expect(page.get_by_role("alert")).to_contain_text("Confira o campo “Aberta desde”.")
    page.get_by_role("textbox", name="Aberta desde").fill("01/06/2020")
    click_and_wait(page.get_by_role("button", name="Filtrar"))

    expect(page.locator("#total")).to_have_text(f"{len(expected)} estabelecimentos")
    assert list_cnpjs(page) == expected[:25] and not re.search("=(&|$)", page.url)
    click_and_wait(page.get_by_role("link", name="Próxima"))

    shared_page = open_page(page.url, viewport)
    assert list_cnpjs(shared_page) == expected[25:50] != []
    with shared_page.expect_download() as download:
        shared_page.get_by_role("link", name="Baixar planilha").click()
    assert read_sheet_rows(download.value.path().read_bytes()) == [{"cnpj_completo": cnpj} for cnpj in expected]
    click_and_wait(shared_page.get_by_role("link", name="Anterior"))
    assert list_cnpjs(shared_page) == expected[:25]
    click_and_wait(shared_page.get_by_role("link", name="Tirar o filtro É MEI: Não"))
    expect(shared_page.locator("[name=mei]")).to_have_value("")
    shared_page.go_back()
    expect(shared_page.locator("[name=mei]")).to_have_value("false")


def test_suggestions_downloads_and_uploads_work_with_the_token_in_the_url(open_page):
    page = open_page(f"/estudo?cnae={CLOTHING_CNAE}&municipio={LINHARES}")
    page.locator("#busca").fill("padaria em vit")
    expect(page.get_by_role("option").first).to_contain_text("Vitória/ES")
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        page.get_by_role("link", name="Salvar relatório").click()
    assert b"Linhares" in download.value.path().read_bytes()

    page = open_page("/planilha")
    with page.expect_response(lambda response: response.request.method == "POST") as upload:
        page.set_input_files("[type=file]", {"name": "a.csv", "mimeType": "", "buffer": KNOWN_CNPJ.encode()})
    assert upload.value.status == 200


def test_the_api_page_has_an_authorize_button_and_its_prefilled_forms_work(open_page):
    def execute_operation(operation_id, media_type):
        operation = page.locator(f"#operations-questions-{operation_id}")
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Try it out").click()
        operation.get_by_label("Request content type").select_option(media_type)
        if media_type == "multipart/form-data":
            operation.locator("[type=file]").set_input_files(
                {"name": "a.csv", "mimeType": "", "buffer": KNOWN_CNPJ.encode()}
            )
        with page.expect_response(lambda response: response.request.method == "POST") as response:
            operation.get_by_role("button", name="Execute").click()
        assert response.value.status == 200, response.value.text()
        assert response.value.request.headers["authorization"] == f"Bearer {TOKEN}"

    page = open_page("/api/v1/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").fill(TOKEN)
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close").click()
    execute_operation("post_count", "application/json")
    execute_operation("post_search", "multipart/form-data")
    execute_operation("post_lookup", "multipart/form-data")
