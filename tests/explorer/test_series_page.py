import io
from collections import Counter
from datetime import date

import openpyxl
import pytest

from tests.explorer.conftest import VITORIA, get_element_text, read_gold_rows, read_sheet_rows
from tests.queries.market.conftest import CLOTHING_CNAE
from tests.support.pipeline import read_gold_version


def find_series_url(page):
    return page.select_one('main a[href^="/serie?"]')["href"]


def test_the_page_and_its_spreadsheet_show_the_openings_of_every_month(client, demo_environment):
    url = find_series_url(client.get_page(f"/estudo?cnae={CLOTHING_CNAE}&municipio={VITORIA}"))
    page = client.get_page(f"{url}&desde=2015-01&ate=2024-12")
    condition = f"cnae_principal = '{CLOTHING_CNAE}' and sk_municipio = {VITORIA}"
    days = (
        row["dat_inicio_atividade"] or date.min
        for row in read_gold_rows(demo_environment, "estabelecimentos", condition)
    )
    expected = Counter(f"{day:%Y-%m}" for day in days if 2015 <= day.year <= 2024)
    assert get_element_text(page.select_one(".tiles li")) == f"{expected.total()} Abriram" != "0 Abriram"
    assert page.select_one("figure svg") and len(page.select("tbody tr")) == 120
    assert "Vitória/ES" in page.title.text

    content = client.get(page.select_one("a[data-download]")["href"]).content
    rows = read_sheet_rows(content)
    assert len(rows) == 120 and +Counter({row["mes"]: row["aberturas"] for row in rows}) == expected
    assert dict(list(openpyxl.load_workbook(io.BytesIO(content))["fonte"].values)[1:])["municipio"] == str(VITORIA)


def test_the_menu_opens_the_national_series_whose_last_month_is_partial(client):
    page = client.get_page(client.get_page("/").select_one('nav a[href="/serie"]')["href"])
    assert ["parcial" in row.text for row in page.select("tbody tr")] == [True] + [False] * 59


@pytest.mark.parametrize(
    "url",
    [f"/cidade?municipio={VITORIA}", "/mercado?cnae=padaria&uf=ES", "/mercado?cnae=padaria&perto_de=Serra&raio=50"],
)
def test_a_market_page_links_to_its_series(client, url):
    assert client.get_page(find_series_url(client.get_page(url))).select_one("figure svg")


def test_the_form_keeps_the_filters_that_it_has_no_field_for(client):
    page = client.get_page("/serie?perto_de=Serra&raio=20&mei=false&desde=1901-01&ate=1901-01")
    assert {field["name"] for field in page.select("main input[type=hidden]")} == {"perto_de", "raio"}
    assert page.select_one("option[selected]").text == "Sem MEI" and "Nenhum abriu" in page.text
    client.get_page("/serie?desde=ontem", expected_status=400)


def test_a_csv_download_cites_the_source_and_the_release_in_its_name(client, demo_environment, monkeypatch):
    monkeypatch.setattr("rfb_assets.explorer.downloads.MAX_WORKBOOK_ROW_COUNT", 10)
    release_id = read_gold_version(demo_environment.data_paths)["id"]
    disposition = client.get("/serie/planilha?uf=ES").headers["content-disposition"]
    assert disposition.endswith(f"serie-es-receita-federal-{release_id}.csv")
