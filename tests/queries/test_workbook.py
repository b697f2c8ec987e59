"""Test that exported workbooks have the XML structure that strict xlsx readers, such as exceljs, require."""

from xml.etree import ElementTree
from zipfile import ZipFile

import openpyxl


def test_every_row_and_cell_has_its_reference_in_order(cli, tmp_path):
    row_count = 5000  # This exceeds one DuckDB vector (2,048 rows).
    query = f"select n, if(n % 2 = 0, 'par', null) as texto, true as fim from range({row_count}) t(n) order by n desc"
    cli("sql", query, "--out", path := tmp_path / "out.xlsx")
    with ZipFile(path) as archive:
        rows = ElementTree.fromstring(archive.read("xl/worksheets/sheet1.xml")).findall("{*}sheetData/{*}row")
    assert [row.get("r") for row in rows] == [str(number) for number in range(1, row_count + 2)]
    assert [[cell.get("r") for cell in row] for row in rows[:3]] == [
        ["A1", "B1", "C1"],
        ["A2", "C2"],
        ["A3", "B3", "C3"],
    ]
    assert all(cell.get("r")[1:] == row.get("r") for row in rows for cell in row)
    values = list(openpyxl.load_workbook(path)["dados"].values)[1:]
    assert values == [(n, None if n % 2 else "par", True) for n in reversed(range(row_count))]
