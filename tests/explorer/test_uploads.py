"""Test the spreadsheet upload at /planilha."""

from collections import Counter
from urllib.parse import unquote

from bs4 import BeautifulSoup

from rfb_assets.explorer import downloads
from tests.explorer.conftest import read_gold_rows, read_sheet_rows


def upload_text(client, text, **fields):
    return client.post("/planilha", files={"arquivo": ("lista.csv", text.encode())}, data=fields)


def test_a_root_is_one_row_with_its_head_office_unless_expansion_is_requested(client, demo_environment):
    establishments = read_gold_rows(demo_environment, "estabelecimentos")
    [(root, establishment_count)] = Counter(row["cnpj_raiz"] for row in establishments).most_common(1)
    text = f"CNPJ;Valor\n{root};1.500,50\n"
    [row] = read_sheet_rows(upload_text(client, text).content)
    assert (row["cnpj_completo"][:8], row["eh_matriz"], row["Valor"]) == (root, True, 1500.5)
    assert "esta é a matriz" in row["observacao"]
    rows = read_sheet_rows(upload_text(client, text, filiais="on").content)
    assert len(rows) == establishment_count > 1
    assert sum("se repetem" in (row["observacao"] or "") for row in rows) == establishment_count - 1


def test_the_summary_counts_rows_throughout_and_names_skipped_lines(client, demo_environment):
    inactive_cnpj = read_gold_rows(demo_environment, "estabelecimentos", "not eh_ativa and situacao_especial is null")[
        0
    ]["cnpj_completo"]
    response = upload_text(client, "P&D\nCNPJ;Valor\n" + f"{inactive_cnpj};10\n" * 3 + "Total;30\n")
    assert unquote(response.headers["x-summary"]) == (
        "Encontrados: 3. Encontrados, mas não ativos: 3. Com alerta: 3. "
        "Fora da lista: a linha 1 (P&D), a linha 6 (Total | 30). Veja a aba linhas_ignoradas."
    )


def test_a_long_list_is_still_a_workbook(client, clothing_stores, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_WORKBOOK_ROW_COUNT", 1)
    response = upload_text(client, "CNPJ;Valor\n" + f"{clothing_stores[0]['cnpj_completo']};10\n" * 2)
    assert [row["Valor"] for row in read_sheet_rows(response.content)] == [10, 10]


def test_a_misspelled_column_lists_the_files_columns(client, clothing_stores):
    response = upload_text(client, f"Nome;Documento\nA;{clothing_stores[0]['cnpj_completo']}\n", coluna="Documneto")
    suggestions = BeautifulSoup(response.text, "html.parser").select(".examples span")
    assert response.is_client_error and [suggestion.get_text() for suggestion in suggestions] == ["Documento", "Nome"]
