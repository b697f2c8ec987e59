"""Browser tests, which share one server and one Chromium page."""

import os
import re
import shutil
import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from rfb_assets.explorer import downloads
from rfb_assets.http_api.app import MAX_UPLOAD_BYTES, create_app
from tests.explorer.conftest import LINHARES, VITORIA, read_sheet_rows
from tests.http_api.support import create_settings
from tests.queries.market.conftest import CLOTHING_CNAE, MARKUP_TEXT

PHONE, DESKTOP = {"width": 390, "height": 844}, {"width": 1280, "height": 800}
NARROW_PHONE = {"width": 320, "height": 640}
MARKET_URL, STUDY_URL = f"/mercado?cnae={CLOTHING_CNAE}&uf=ES", f"/estudo?cnae={CLOTHING_CNAE}&municipio={LINHARES}"
URLS_BY_VIEW = {
    "home": "/",
    "market": MARKET_URL,
    "nearby": f"/mercado?cnae={CLOTHING_CNAE}&perto_de={LINHARES}&raio=50&idioma=en",
    "municipality": f"/cidade?municipio={VITORIA}",
    "study": STUDY_URL,
    "comparison": f"/comparar?cnae={CLOTHING_CNAE}&municipio={LINHARES}&municipio=Colatina",
    "establishments": f"/empresas?cnae={CLOTHING_CNAE}&municipio={LINHARES}&situacao=ativa",
    "no establishments": "/empresas?words=xyzzy",
    "establishment": "/empresa?cnpj={cnpj}",
    "company": "/empresa?cnpj={cnpj:.8}&lista=filiais",
    "upload": "/planilha",
    "name upload": "/planilha/nomes",
    "invalid filter": "/empresas?perto_de=Fundoa",
    "error": "/estudo?cnae=padaria&municipio=Fundoa",
}
# Returns the elements that overflow the viewport or their card, and the smallest rendered font size.
MEASURE_LAYOUT_SCRIPT = """() => {
    const visible = [...document.querySelectorAll('main *')].filter((element) => element.checkVisibility());
    const getRightBound = (element) =>
        (element.parentElement.closest('.card') ?? document.body).getBoundingClientRect().right;
    const getFontSize = (element) => parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1);
    return {
        overflowing: visible
            .filter((element) => element.getBoundingClientRect().right > getRightBound(element) + 1)
            .map((element) => element.outerHTML),
        width: document.documentElement.scrollWidth,
        minFontSize: Math.min(
            ...visible.filter((element) => !element.children.length && element.textContent.trim()).map(getFontSize)
        ),
    };
}"""


@contextmanager
def run_server(settings):
    server = uvicorn.Server(uvicorn.Config(create_app(settings), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@contextmanager
def launch_browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def base_url(demo_environment, tmp_path_factory):
    with run_server(create_settings(demo_environment, tmp_path_factory.mktemp("served"))) as url:
        yield url


@pytest.fixture(scope="module")
def shared_page(base_url):
    with launch_browser() as browser:
        yield browser.new_page(base_url=base_url)


@pytest.fixture
def page(shared_page, base_url):
    """Yield the shared page. A script error, dialog, CSP violation or request to another host fails the test."""

    def handle_request(request):
        if not request.url.startswith((f"{base_url}/", "blob:", "file:")):
            errors.append(request.url)

    def handle_page_error(error):
        errors.append(error)

    def handle_console_message(message):
        if "Content Security Policy" in message.text:  # The browser blocked this resource.
            errors.append(message.text)

    def handle_dialog(dialog):
        errors.append(dialog.message)
        dialog.dismiss()

    errors = []
    listeners = {
        "request": handle_request,
        "pageerror": handle_page_error,
        "dialog": handle_dialog,
        "console": handle_console_message,
    }
    for event, listener in listeners.items():
        shared_page.on(event, listener)
    shared_page.set_viewport_size(DESKTOP)
    shared_page.emulate_media(media="screen", color_scheme="light")
    yield shared_page
    shared_page.unroute_all()
    for event, listener in listeners.items():
        shared_page.remove_listener(event, listener)
    assert not errors


@pytest.fixture(scope="module")
def cnpj_with_markup_name(clothing_stores):
    return next(store["cnpj_completo"] for store in clothing_stores if store["nome_fantasia"] == MARKUP_TEXT)


def assert_layout_and_accessibility(page):
    """Check `page` at phone width in the dark theme, and at desktop width in the light theme."""
    for viewport, scheme in ((PHONE, "dark"), (DESKTOP, "light")):
        page.set_viewport_size(viewport)
        page.emulate_media(color_scheme=scheme)
        layout = page.evaluate(MEASURE_LAYOUT_SCRIPT)
        assert (layout["overflowing"], layout["width"]) == ([], viewport["width"]) and layout["minFontSize"] >= 11
        audit = Axe().run(page)
        assert not audit.violations_count, audit.generate_report()


@pytest.mark.parametrize("view", URLS_BY_VIEW)
def test_each_view_fits_is_readable_and_is_accessible(page, view, cnpj_with_markup_name):
    page.goto(URLS_BY_VIEW[view].format(cnpj=cnpj_with_markup_name))
    page.evaluate("document.querySelectorAll('details').forEach((element) => (element.open = true))")
    assert_layout_and_accessibility(page)
    if view in ("study", "establishments", "establishment"):
        expect(page.get_by_text(MARKUP_TEXT).first).to_be_visible()
        assert page.locator("script").count() == 1


def test_the_map_and_the_ranking_show_the_registrys_counts(page, active_count_by_municipality):
    page.goto(MARKET_URL)
    map_rows = page.locator("svg [data-town]").evaluate_all(
        "(elements) => elements.map((element) => [element.dataset.town, element.textContent.split('\\n')])"
    )
    ranking_rows = []
    while True:
        ranking_rows += page.locator(".ranking > li").evaluate_all("""(elements) => elements.map((element) => {
            const getText = (selector) => element.querySelector(selector).textContent;
            const counts = `Tem ${getText('[data-figure=ativos]')}, esperado ${getText('[data-figure=esperados]')}`;
            return [element.dataset.town, [getText('h3'), counts, getText('.chip')]];
        })""")
        if not page.get_by_role("link", name="Próxima").count():
            break
        with page.expect_navigation():
            page.get_by_role("link", name="Próxima").click()
    assert sorted(map_rows) == sorted(ranking_rows) and len(ranking_rows) == 78
    assert all(
        lines[1].startswith(f"Tem {active_count_by_municipality[int(municipality)]},")
        for municipality, lines in map_rows
    )
    assert ranking_rows[0][1][::2] == ["Vitória/ES", "Pouca concorrência"]


def test_navigation_from_the_search_box_to_a_competitor_and_back(page, cnpj_with_markup_name):
    page.goto("/")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Pular para o conteúdo")).to_be_in_viewport()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("loja de roup")
    expect(page.get_by_role("option").last).to_contain_text("loja de roup" + "Empresas com este nome")
    page.keyboard.press("ArrowDown")
    assert not Axe().run(page).violations_count
    page.keyboard.press("Enter")

    page.get_by_label("Estado").select_option("ES")
    page.get_by_role("button", name="Ver").click()
    expect(page).to_have_url(re.compile("uf=ES"))
    market_url, region = page.url, page.locator(f"svg [data-town='{LINHARES}']")
    region.hover()
    expect(page.locator(".tip")).to_contain_text("Linhares/ES")
    region.click()
    page.get_by_role("link", name=MARKUP_TEXT).first.click()
    expect(page.locator("h1")).to_have_text(MARKUP_TEXT)

    page.get_by_role("combobox").fill(cnpj_with_markup_name)
    expect(page.get_by_role("option").first).to_contain_text(MARKUP_TEXT)
    page.keyboard.press("Escape")
    expect(page.get_by_role("listbox")).to_be_hidden()
    page.go_back()
    expect(page.locator("h1")).to_contain_text("em Linhares/ES")
    page.go_back()
    expect(page).to_have_url(market_url)
    expect(page.locator("#progress")).to_be_empty()


def test_the_radius_filter_and_the_language_persist_across_links(page):
    page.goto(MARKET_URL)
    search_box = page.get_by_role("combobox", name="Ou perto de uma cidade")
    page.route("**/sugestoes?*", lambda route: route.abort(), times=1)
    with page.expect_event("requestfailed"):
        search_box.fill("lin")
    search_box.fill("linha")
    page.get_by_role("option", name="Linhares/ES").click()
    expect(page.locator(".eyebrow")).to_contain_text("Até 50 km de Linhares/ES")
    page.get_by_role("link", name="25 km").click()
    # Sooretama's seat is 23 km away, inside the 25 km radius. The next nearest seat is 30 km away.
    expect(page.locator(".ranking h3")).to_have_count(2)
    page.get_by_role("link", name="English").click()
    page.locator(".actions a").first.click()
    expect(page.locator("h1")).to_contain_text(" in Linhares/ES")


def test_municipalities_are_added_to_a_comparison_and_removed(page):
    page.goto(STUDY_URL)
    for municipality in ("Colatina", "Serra", "Vitória", "Cachoeiro de Itapemirim"):
        page.locator("#comparar").fill(municipality)
        page.locator("#comparar").press("Enter")
        expect(page.locator("thead th").last).to_have_text(f"{municipality}/ES")
    expect(page.locator("#comparar")).to_have_count(0)
    page.set_viewport_size(NARROW_PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == NARROW_PHONE["width"]
    page.get_by_role("link", name="Tirar Serra").click()
    expect(page.locator("thead a")).to_have_text([re.compile(name) for name in ("Linh", "Cola", "Vit", "Cach")])


def test_a_comparison_of_three_municipalities_fits_320_px(page):
    page.set_viewport_size(NARROW_PHONE)
    page.goto(f"{URLS_BY_VIEW['comparison']}&municipio=Serra")
    assert page.evaluate(MEASURE_LAYOUT_SCRIPT)["overflowing"] == []


def test_the_survival_table_fits_320_px_without_breaking_a_word(page):
    page.set_viewport_size(NARROW_PHONE)
    page.goto(f"/estudo?cnae={CLOTHING_CNAE}&municipio=Serra")
    page.get_by_text("Ver os números, com e sem MEI").click()
    assert page.evaluate(MEASURE_LAYOUT_SCRIPT)["overflowing"] == []
    heights = page.locator(".survival tbody th").evaluate_all("cells => cells.map((cell) => cell.offsetHeight)")
    assert len(heights) == 6 and max(heights) < 40


def test_the_state_select_matches_the_page_after_back(page):
    page.goto(f"/mercado?cnae={CLOTHING_CNAE}")
    page.get_by_label("Estado", exact=True).select_option("ES")
    page.get_by_role("button", name="Ver", exact=True).click()
    page.wait_for_url("**uf=ES")
    page.go_back()
    expect(page.get_by_label("Estado", exact=True)).to_have_value("")


def test_every_download_of_a_study_works_twice(page):
    page.goto(STUDY_URL)
    buttons = page.locator("[data-download]").all()
    for button in [*buttons, buttons[0], buttons[-1]]:
        with page.expect_download() as download:
            button.click()
        assert download.value.path().stat().st_size and "Pronto" in page.locator("#progress").inner_text()
    assert len(buttons) >= 8


def test_a_rejected_download_shows_its_error_and_can_be_retried(page, monkeypatch):
    page.goto(URLS_BY_VIEW["establishments"])
    button = page.get_by_role("link", name="Baixar planilha")
    with monkeypatch.context() as patch:
        patch.setattr(downloads, "MAX_DOWNLOAD_ROW_COUNT", 1)
        button.click()
        expect(page.locator("#progress")).to_contain_text("O pedido é grande demais. Escolha uma área menor")
    with page.expect_download() as download:
        button.click()
    assert len(read_sheet_rows(download.value.path().read_bytes())) == page.locator(".firms li").count()
    page.get_by_label("Cidade", exact=True).fill("Fundoa")
    page.get_by_role("button", name="Filtrar").click()
    page.get_by_role("link", name="Fundão/ES").click()
    expect(page.get_by_label("Cidade", exact=True)).to_have_value("Fundão/ES")


def test_a_pending_download_shows_a_status_and_a_failed_one_can_be_retried(page):
    page.goto(MARKET_URL)
    button, progress, pending_routes = page.get_by_role("link", name="Baixar planilha"), page.locator("#progress"), []
    page.route("**/mercado/planilha?*", lambda route: pending_routes.append(route), times=1)
    button.click()
    expect(progress).to_have_text("Preparando o arquivo…")
    while not pending_routes:
        page.wait_for_timeout(10)
    pending_routes[0].abort()
    expect(progress).to_contain_text("O servidor não respondeu")
    for _ in range(2):
        with page.expect_download() as download:
            button.click()
        assert len(read_sheet_rows(download.value.path().read_bytes())) == 78
    assert download.value.suggested_filename == f"onde-abrir-{CLOTHING_CNAE}-es-2026-06.xlsx"


def test_a_pending_navigation_shows_the_loading_status(page):
    page.goto(MARKET_URL)
    # A 204 response leaves the browser on this page, which simulates a pending navigation.
    page.route("**/estudo?*", lambda route: route.fulfill(status=204))
    page.get_by_role("link", name="Vitória/ES").click()
    expect(page.locator("#progress")).to_have_text("Consultando o cadastro…")


def test_a_dropped_file_is_looked_up_after_its_column_is_selected(page, clothing_stores):
    def drop_file(text):
        files = page.evaluate_handle(
            "(text) => { const files = new DataTransfer(); files.items.add(new File([text], 'a.csv')); return files }",
            text,
        )
        page.dispatch_event(".drop", "drop", {"dataTransfer": files})

    customer, supplier = clothing_stores[:2]
    page.goto("/planilha")
    page.set_input_files("[type=file]", {"name": "a.csv", "mimeType": "", "buffer": b"1" * (MAX_UPLOAD_BYTES + 1)})
    expect(page.locator("#outcome")).to_contain_text("O arquivo passa de 5 MB")
    drop_file(f"CNPJ cliente;CNPJ fornecedor\n{customer['cnpj_completo']};{supplier['cnpj_completo']}\n")
    expect(page.locator("#outcome")).to_contain_text("Mais de uma coluna tem CNPJs.")
    with page.expect_download() as download:
        page.get_by_role("button", name="CNPJ fornecedor").click()
    assert [row["razao_social"] for row in read_sheet_rows(download.value.path().read_bytes())] == [
        supplier["razao_social"]
    ]
    expect(page.locator("#report")).to_contain_text("Encontrados: 1.")
    with page.expect_download() as download:
        drop_file(f"CNPJ\n{customer['cnpj_completo']}\n")
    assert [row["razao_social"] for row in read_sheet_rows(download.value.path().read_bytes())] == [
        customer["razao_social"]
    ]


def test_the_saved_report_opens_from_disk_and_prints_dark_on_white(page, tmp_path):
    page.goto(STUDY_URL)
    with page.expect_download() as download:
        page.get_by_role("link", name="Salvar relatório").click()
    download.value.save_as(path := tmp_path / download.value.suggested_filename)
    page.goto(path.as_uri())
    assert page.evaluate("performance.getEntriesByType('resource')") == []
    expect(page.get_by_text(MARKUP_TEXT).first).to_be_visible()
    assert_layout_and_accessibility(page)

    page.emulate_media(media="print", color_scheme="dark")
    expect(page.locator(".answer")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator(".answer")).to_have_css("color", "rgb(23, 35, 31)")


def test_a_column_typed_before_the_file_is_chosen_is_used(page, clothing_stores):
    customer, supplier = clothing_stores[:2]
    text = f"Compras\nCNPJ cliente;CNPJ fornecedor\n{customer['cnpj_completo']};{supplier['cnpj_completo']}\n"
    page.goto("/planilha")
    page.fill("[name=coluna]", "B")
    with page.expect_download() as download:
        page.set_input_files("[type=file]", {"name": "a.csv", "mimeType": "", "buffer": text.encode()})
    assert [row["razao_social"] for row in read_sheet_rows(download.value.path().read_bytes())] == [
        supplier["razao_social"]
    ]
    expect(page.locator("[name=coluna]")).to_have_value("B")
