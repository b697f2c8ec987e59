"""Test that a list's input cells keep their headers, types and number formats in each output."""

import csv
import io
from datetime import date, datetime, time
from decimal import Decimal

import openpyxl
import polars as pl
import pytest

from rfb_assets.queries.cells import TypedCell
from rfb_assets.queries.input_files.cnpj_lists import parse_list
from tests.queries.conftest import NUMERIC_CNPJ, parse_csv_rows

ROOT, HEAD_OFFICE = "R5.523.1B3", "R55231B30001"
TIMESTAMP = datetime.fromisoformat("2026-01-02 10:30")
HEADER = ["CNPJ", "Desconto", "Cadastro", "Valor", "CEP", "Prazo", "Ativo", "Obs", "Obs", "Hora"]
FORMATS = ['00"."000"."000"/"0000"-"00', "0%", "yyyy-mm-dd h:mm", '"R$" #,##0.00', "00000-000", "mm-dd-yy"]
ROWS = [
    [191, 0.15, TIMESTAMP, 1500.5, 1310100, datetime.fromisoformat("2026-05-01"), True, "007", "x", time(8, 15)],
    [191, 0.2, TIMESTAMP, "a combinar", 29000000, "indeterminado", False, "linha 1\nlinha 2", "#N/A", None],
]


@pytest.fixture
def formatted_workbook(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["Fornecedores de 2026"], HEADER, *ROWS]:
        workbook.active.append(row)
    for row in workbook.active.iter_rows(min_row=3):
        for cell, number_format in zip(row, FORMATS, strict=False):
            cell.number_format = number_format
    workbook.active["D4"].number_format = workbook.active["F4"].number_format = "General"
    workbook.create_sheet("Capa").append(["Relatório mensal"])
    workbook.save(path := tmp_path / "in.xlsx")
    return path


def get_cell_values_and_formats(rows):
    return [[(cell.value, cell.number_format) for cell in row] for row in rows]


def test_an_xlsx_keeps_its_headers_cell_types_and_number_formats(cli, formatted_workbook, tmp_path):
    result = cli("lookup", "--file", formatted_workbook, "--out", tmp_path / "out.xlsx")
    source, output = openpyxl.load_workbook(formatted_workbook), openpyxl.load_workbook(tmp_path / "out.xlsx")
    start = next(output["dados"].values).index("CNPJ") + 1
    output_rows = output["dados"].iter_rows(min_col=start, max_col=start + len(HEADER) - 1)
    assert get_cell_values_and_formats(output_rows) == get_cell_values_and_formats(source.active.iter_rows(min_row=2))
    assert list(output["linhas_ignoradas"].values)[1:] == [
        ("Sheet", 1, "titulo", "Fornecedores de 2026"),
        ("Capa", 1, "planilha_sem_lista", "Relatório mensal"),
    ]
    assert "Skipped line of sheet 'Sheet': 1 (title: 'Fornecedores de 2026')" in result.stderr
    assert "Skipped sheet 'Capa'" in result.stderr


def test_an_xlsx_becomes_a_csv_that_excel_reads_as_the_same_values(cli, formatted_workbook):
    first, second = parse_csv_rows(cli("lookup", "--file", formatted_workbook).stdout)
    names = ("CNPJ", "Desconto", "Valor", "CEP_lista", "Prazo", "Ativo")
    assert [first[name] for name in names] == ["00.000.000/0001-91", "15%", "1500,5", "01310-100", "2026-05-01", "S"]
    assert second["Valor"] == "a combinar"


def test_python_gets_a_type_for_each_uniform_column(registry, formatted_workbook):
    table = registry.lookup(formatted_workbook)
    names = ("CNPJ", "Desconto", "Cadastro", "Valor", "Ativo", "Hora")
    assert [table[0][name] for name in names] == ["191", 0.15, TIMESTAMP, "1500.5", True, time(8, 15)]
    assert any("Skipped line" in note for note in table.notes)


def test_a_data_frame_keeps_its_timestamps_and_decimals(registry):
    [row] = registry.lookup(pl.DataFrame({"cnpj": [NUMERIC_CNPJ], "em": [TIMESTAMP], "valor": [Decimal("0.10")]}))
    assert (row["em"], str(row["valor"])) == (TIMESTAMP, "0.10")


def test_a_csvs_numbers_and_dates_are_typed_in_xlsx_and_unchanged_in_csv(cli, tmp_path):
    values = {"Valor": "1.500,50", "Data": "31/01/2026", "Taxa": "-15%", "Conta": "0012", "Obs": "=1+1"}
    (path := tmp_path / "in.csv").write_text(f"CNPJ;{';'.join(values)}\n{NUMERIC_CNPJ};{';'.join(values.values())}\n")
    cli("lookup", "--file", path, "--out", tmp_path / "out.xlsx")
    header, row = openpyxl.load_workbook(tmp_path / "out.xlsx")["dados"].rows
    cells = {name.value: cell for name, cell in zip(header, row, strict=True)}
    assert [(cells[name].value, cells[name].data_type, cells[name].number_format) for name in values] == [
        (1500.5, "n", "#,##0.00"),
        (datetime.fromisoformat("2026-01-31"), "d", "dd/mm/yyyy"),
        (-0.15, "n", "0%"),
        ("0012", "s", "General"),
        ("=1+1", "s", "General"),
    ]
    [row] = parse_csv_rows(cli("lookup", "--file", path).stdout)
    assert {name: row[name] for name in values} == values | {"Obs": "'=1+1"}


@pytest.mark.parametrize(
    ("delimiter", "texts", "expected"),
    [
        (";", ["1.500", "R$ 2,50", "(3,00)", "a combinar"], [1500, 2.5, -3, "a combinar"]),
        (";", ["1.500", "2"], [1500, 2]),
        (";", ["1.500", "2.25"], [1.5, 2.25]),
        (",", ["1,500.50", "1,500"], [1500.5, 1500]),
        ("\t", ["1.500", "2"], ["1.500", 2]),
        (";", ["01310100", "29000000"], ["01310100", "29000000"]),
        (";", ["27999998888", "1"], ["27999998888", "1"]),
        (";", ["12", "s/n", "km 4"], ["12", "s/n", "km 4"]),
        (";", ["01/02/2026", "1/2/26", "31/02/2026"], [date(2026, 2, 1), date(2026, 2, 1), "31/02/2026"]),
        (";", ["1/fev/2026", "01 Feb 2026", "1 de fevereiro de 2026"], [date(2026, 2, 1)] * 3),
        (",", ["01/02/2026", "01/31/2026"], [date(2026, 1, 2), date(2026, 1, 31)]),
        (",", ["2026-01-02T10:30:00", "2026-01-03"], [TIMESTAMP, date(2026, 1, 3)]),
    ],
)
def test_a_text_columns_types_are_inferred_only_where_they_are_unambiguous(delimiter, texts, expected):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter).writerows([["cnpj", "x"], *([NUMERIC_CNPJ, text] for text in texts)])
    cells = parse_list(file.getvalue().encode(), "lista.csv").columns["x"].cells
    assert [cell.value if isinstance(cell, TypedCell) else cell for cell in cells] == expected


def test_root_expansion_adds_a_note_and_can_be_disabled(cli, tmp_path):
    (path := tmp_path / "in.csv").write_text(f"CNPJ;Valor\n{ROOT};100\n")
    expanded = cli("lookup", "--file", path, "--plain")
    first, second = csv.DictReader(expanded.stdout.splitlines())
    assert (first["observacao"], "repeated" in second["observacao"]) == ("", True)
    assert "repeat in 1 added row" in expanded.stderr
    [row] = csv.DictReader(cli("lookup", "--file", path, "--plain", "--no-filiais").stdout.splitlines())
    assert (row["cnpj_completo"][:12], row["Valor"]) == (HEAD_OFFICE, "100")
