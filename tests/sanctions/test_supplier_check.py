"""Test the upload's report and workbook, and the dossier."""

import io
from base64 import b64decode
from datetime import timedelta

import openpyxl
import pytest
from bs4 import BeautifulSoup
from typer.testing import CliRunner

import rfb_assets
from rfb_assets.cli import app
from rfb_assets.identifiers import format_cnpj
from tests.explorer.conftest import get_element_text, open_explorer_client
from tests.queries.conftest import capture_error
from tests.sanctions.conftest import TODAY, format_relative_date


def check_suppliers(environment, *cnpjs):
    """Upload `cnpjs`, and return the report and the workbook."""
    text = "Valor;CNPJ\n" + "".join(f"10;{cnpj}\n" for cnpj in cnpjs)
    with open_explorer_client(environment) as client:
        files = {"arquivo": ("lista.csv", text.encode())}
        content = client.post("/planilha", files=files, headers={"Accept": "application/json"}).json()
    assert content["name"].startswith("lista-rfb-2026-") and content["name"].endswith(".xlsx")
    workbook = openpyxl.load_workbook(io.BytesIO(b64decode(content["file"])))
    return BeautifulSoup(content["report"], "html.parser"), workbook


def test_the_report_and_the_workbook_lead_with_the_companies_that_have_an_alert(
    sanctions_environment, sample_companies
):
    invalid_text = "<b>=1+1"
    cnpjs = (
        invalid_text,
        sample_companies.clean,
        sample_companies.closed,
        sample_companies.ended,
        *[sample_companies.sanctioned] * 2,
    )
    report, workbook = check_suppliers(sanctions_environment, *cnpjs)
    expected = [
        (sample_companies.names[sample_companies.sanctioned], "SANÇÃO VIGENTE: Suspensão (CEIS)"),
        (sample_companies.names[sample_companies.closed], "BAIXADA"),
        (invalid_text, "Não é um CNPJ (14 caracteres) nem uma raiz (8)."),
    ]
    assert get_element_text(report.h2) == "2 empresas com alerta"
    assert [
        (item.strong.get_text().strip(), item.span.get_text()) for item in report.select(".problems li")
    ] == expected

    sheet = workbook.worksheets[0]
    assert [cell.value for cell in sheet["A"]] == ["alerta", None, None, "BAIXADA", None, *[expected[0][1]] * 2]
    [highlight] = sheet.conditional_formatting
    assert str(highlight.sqref) == f"A2:{sheet.dimensions.partition(':')[2]}" and sheet["D1"].value == "resultado"
    assert [rule.formula for rule in highlight.rules] == [['$A2<>""'], ['$D2<>"encontrado"']]
    assert workbook["fonte"]["A1"].value.endswith(f"Sanctions from CGU: CEIS of {TODAY}, CNEP of {TODAY}.")
    summary = [row[:2] for row in workbook["resumo"].values]
    assert summary[0] == ("Verificação de fornecedores", format_relative_date(0)) and summary[-3:] == expected
    assert {
        ("Receita Federal", "Cadastro de CNPJ de junho de 2026. Extraído em 13/06/2026."),
        *((f"{name} (CGU)", f"Lista de {format_relative_date(0)}.") for name in ("CEIS", "CNEP")),
    } <= set(summary)


def test_a_list_has_no_alert_only_if_every_source_is_current(
    sanctions_environment, june, environment_without_lists, sample_companies
):
    assert (
        get_element_text(check_suppliers(sanctions_environment, sample_companies.clean)[0].h2)
        == "Nenhuma empresa com alerta"
    )
    environment_without_lists.refresh(sample_companies.build_rows(), TODAY - timedelta(9))
    for environment, description in (
        (june, "Não consultado: as sanções não foram carregadas."),
        (environment_without_lists, f"Desconhecido: a lista de {format_relative_date(-9)} está desatualizada."),
    ):
        report, workbook = check_suppliers(environment, sample_companies.clean)
        assert get_element_text(report.h2) == "Nenhum alerta no que foi verificado"
        assert get_element_text(report.select_one(".notice")) == "Sem verificação completa: CEIS (CGU) e CNEP (CGU)."
        assert ("CEIS (CGU)", description) in [row[:2] for row in workbook["resumo"].values]


def test_the_dossier_is_one_offline_file_and_is_the_same_from_each_interface(
    sanctions_environment, sample_companies, tmp_path
):
    with open_explorer_client(sanctions_environment) as client:
        page = client.get_page(f"/empresa?cnpj={sample_companies.sanctioned}")
        response = client.get(page.find("a", string="Dossiê")["href"])
    assert response.headers["content-disposition"].endswith(
        f"dossie-{sample_companies.sanctioned.lower()}-2026-06.html"
    )
    arguments = ["dossier", sample_companies.sanctioned[:8], "--out", str(path := tmp_path / "dossie.html")]
    assert CliRunner().invoke(app, arguments, env=sanctions_environment.env, catch_exceptions=False).exit_code == 0
    registry = rfb_assets.open(sanctions_environment.data_paths.root)
    assert response.text == path.read_text("utf-8") == registry.dossier(sample_companies.sanctioned).html

    dossier = BeautifulSoup(response.text, "html.parser")
    assert not dossier.select("script, link, form, [href], [src]")
    assert {"Cadastro", "Sanções", "Sócios e administradores", "Histórico"} <= set(
        map(get_element_text, dossier.select("h2"))
    )
    assert {element.get_text() for element in dossier.select("#estabelecimentos b")} == {
        format_cnpj(cnpj) for cnpj in sample_companies.names if cnpj[:8] == sample_companies.sanctioned[:8]
    }
    assert get_element_text(dossier.select_one("#sancoes li")).startswith(
        "Vigente Suspensão (CEIS) Prefeitura Municipal de Exemplo · ES Abrangência: Em todos os Poderes"
    )
    ended_html = registry.dossier(sample_companies.ended, idioma="en").html
    assert get_element_text(BeautifulSoup(ended_html, "html.parser").select_one("#sancoes .chip")) == "Ended"


@pytest.mark.parametrize(
    ("cnpj", "options", "field"),
    [
        ("11222333000181", {}, "cnpj"),
        ("00000000000191,00000000000191", {}, "cnpj"),
        ("00000000000191", {"out": "a.pdf"}, "out"),
        ("00000000000191", {"idioma": "fr"}, "idioma"),
    ],
)
def test_an_invalid_dossier_request_names_its_field(sanctions_environment, cnpj, options, field):
    assert capture_error(rfb_assets.open(sanctions_environment.data_paths.root).dossier, cnpj, **options).field == field
