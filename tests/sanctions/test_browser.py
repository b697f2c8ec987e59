"""Test the supplier check on a phone, and the dossier offline, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.explorer.conftest import read_sheet_rows
from tests.explorer.test_browser import PHONE, assert_layout_and_accessibility, base_url, page, shared_page  # noqa: F401
from tests.sanctions.conftest import UNREGISTERED_CNPJ

pytestmark = pytest.mark.journey


@pytest.fixture(scope="module")
def demo_environment(sanctions_environment):
    """Replace the data directory that `base_url` serves."""
    return sanctions_environment


def test_the_companies_with_an_alert_are_visible_on_a_phone_without_scrolling(page, sample_companies):  # noqa: F811
    cnpjs = [
        *[sample_companies.clean] * 40,
        "123456789",
        sample_companies.closed,
        UNREGISTERED_CNPJ,
        sample_companies.sanctioned,
    ]
    page.set_viewport_size(PHONE | {"height": 664})  # the height that the browser's toolbars leave
    page.goto("/planilha")
    page.get_by_role("checkbox").scroll_into_view_if_needed()
    with page.expect_download() as download:
        page.set_input_files("[type=file]", {"name": "a.csv", "mimeType": "", "buffer": "\n".join(cnpjs).encode()})
    assert len(read_sheet_rows(download.value.path().read_bytes())) == len(cnpjs)
    for text in (
        "3 empresas com alerta",
        sample_companies.names[sample_companies.sanctioned],
        "Suspensão (CEIS)",
        "BAIXADA",
    ):
        expect(page.get_by_text(text)).to_be_in_viewport(ratio=1)
    expect(page.locator("#report")).to_contain_text("Com alerta: 3.")
    with page.expect_download() as second_download:
        page.get_by_role("link", name="Planilha").click()
    assert second_download.value.path().read_bytes() == download.value.path().read_bytes()
    assert_layout_and_accessibility(page)

    page.set_input_files("[type=file]", {"name": "b.csv", "mimeType": "", "buffer": b"Nome\nPadaria Modelo\n"})
    expect(page.locator("#outcome")).to_contain_text("Não há CNPJs neste arquivo.")
    expect(page.locator("#report")).to_be_hidden()


def test_the_saved_dossier_opens_from_disk_and_prints(page, sample_companies, tmp_path):  # noqa: F811
    page.goto(f"/empresa?cnpj={sample_companies.sanctioned}")
    assert_layout_and_accessibility(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Dossiê").click()
    download.value.save_as(path := tmp_path / download.value.suggested_filename)
    page.goto(path.as_uri())
    assert page.evaluate("performance.getEntriesByType('resource')") == []
    assert_layout_and_accessibility(page)
    page.emulate_media(media="print", color_scheme="dark")
    expect(page.locator("#sancoes")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator("#estabelecimentos li").first).to_be_visible()
