import openpyxl
import pytest

from rfb_assets.errors import RfbError
from rfb_assets.queries.input_files import cnpj_lists
from rfb_assets.queries.input_files.cnpj_lists import read_list

CNPJ_A, CNPJ_B, CNPJ_C = "11222333000181", "00360305000104", "12ABC34501DE35"


def write_and_read_identifiers(tmp_path, content, column=None, encoding="utf-8"):
    path = tmp_path / "lista.csv"
    path.write_bytes(content.encode(encoding))
    return read_identifiers(path, column)


def read_identifiers(path, column=None):
    return [entry.cnpj or entry.root or entry.problem for entry in read_list(path, column).entries]


@pytest.mark.parametrize(
    "content",
    [
        f"{CNPJ_A}\n{CNPJ_B}\n{CNPJ_C}",
        f"{CNPJ_A}\r{CNPJ_B}\r{CNPJ_C}\r",
        f"\ufeffCNPJ\r\n{CNPJ_A}\r\n\r\n{CNPJ_B[2:]}\r\n{CNPJ_C.lower()}\r\n",
        f"Clientes de 2026\n{CNPJ_A}\n{CNPJ_B}\n{CNPJ_C}\n",
        f"Lista de CNPJs;;\n01/02/2026;;\n;;\nid;documento;cep\n"
        f"1;{CNPJ_A};29185000\n2;{CNPJ_B};01001000\n3;{CNPJ_C};29160000\n",
        f'nome,C.N.P.J.\n"SILVA, ANA; ME",{CNPJ_A}\n"DUAS\nLINHAS",{CNPJ_B}\nX,{CNPJ_C}\n',
        f"sep=;\nnome;cnpj\nA, B;{CNPJ_A}\nC;{CNPJ_B}\nD;{CNPJ_C}\n",
        f'nome;cnpj\n"BAR DO ZE;{CNPJ_A}\nC;{CNPJ_B}\nD;{CNPJ_C}\n',
        f"nome\tcnpj\nA B\t{CNPJ_A}\nC\t{CNPJ_B}\nD\t{CNPJ_C}\n",
        f"A|{CNPJ_A}\nB|{CNPJ_B}\nC|{CNPJ_C}\n",
        f"{CNPJ_A}, {CNPJ_B},\n{CNPJ_C}\n",
        f"{CNPJ_A} {CNPJ_B} {CNPJ_C}\n",
        f"```csv\ncnpj,nome\n{CNPJ_A},X\n{CNPJ_B},Y\n{CNPJ_C},Z\n```\n",
        f"{CNPJ_A} PADARIA DO SOL\n{CNPJ_B} BANCO\n{CNPJ_C} LOJA\n",
        f"cnpj_raiz;cnpj\n{CNPJ_A[:8]};{CNPJ_A}\n{CNPJ_B[:8]};{CNPJ_B}\n{CNPJ_C[:8]};{CNPJ_C}\n",
    ],
)
def test_every_usual_layout_gives_the_same_entries(tmp_path, content):
    assert write_and_read_identifiers(tmp_path, content) == [CNPJ_A, CNPJ_B, CNPJ_C]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_every_encoding_that_excel_saves_is_read(tmp_path, encoding):
    assert write_and_read_identifiers(
        tmp_path, f"Razão\tCNPJ\nAÇÚCAR É\t{CNPJ_A}\nJOÃO\t{CNPJ_B}\n", encoding=encoding
    ) == [CNPJ_A, CNPJ_B]


def test_invalid_entries_keep_their_order_and_line_number(tmp_path):
    path = tmp_path / "lista.csv"
    path.write_text(f"Título\nnome;cnpj\na;sem CNPJ\nb;1,23E+13\n\nc;\nd;{CNPJ_A}\n", encoding="utf-8")
    actual = [(entry.line, entry.cnpj or entry.problem) for entry in read_list(path).entries]
    assert actual == [(3, "invalido"), (4, "corrompido"), (6, "invalido"), (7, CNPJ_A)]


def test_an_invalid_first_entry_is_not_parsed_as_a_title(tmp_path):
    assert write_and_read_identifiers(tmp_path, f"ABCDEFGH000100\n{CNPJ_A}\n") == ["invalido", CNPJ_A]


def test_a_decimal_comma_is_not_parsed_as_a_delimiter(tmp_path):
    assert write_and_read_identifiers(tmp_path, "1,23E+13\n3,60305E+11\n") == ["corrompido"] * 2


def test_a_header_distinguishes_roots_from_other_numbers(tmp_path):
    assert write_and_read_identifiers(tmp_path, "cep;CNPJ básico\n29185000;11222333\n29160000;360305\n") == [
        CNPJ_A[:8],
        CNPJ_B[:8],
    ]


def test_two_columns_of_cnpjs_require_the_column_parameter(tmp_path):
    content = f"cnpj cliente;cnpj fornecedor\n{CNPJ_A};{CNPJ_B}\n{CNPJ_C};{CNPJ_A}\n"
    with pytest.raises(RfbError, match=r"column: .* cnpj cliente or cnpj fornecedor"):
        write_and_read_identifiers(tmp_path, content)
    assert (
        write_and_read_identifiers(tmp_path, content, "CNPJ Fornecedor")
        == write_and_read_identifiers(tmp_path, content, "2")
        == [CNPJ_B, CNPJ_A]
    )


@pytest.mark.parametrize("content", ["", "cnpj\n", "id;nome\n1;ANA\n2;BIA\n", "id,nome\n1,ANA\n2,BIA\n"])
def test_a_file_without_cnpjs_is_rejected(tmp_path, content):
    with pytest.raises(RfbError, match="Found no CNPJ"):
        write_and_read_identifiers(tmp_path, content)


def test_a_workbook_is_read_on_every_sheet_that_has_a_list(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Capa", 2026])
    for name, values in {"Norte": [int(CNPJ_A), int(CNPJ_B), 1.12223e13], "Sul": [CNPJ_C]}.items():
        sheet = workbook.create_sheet(name)
        for row in [["Clientes"], [], [None, "Nome", "CNPJ"], *([None, "X", value] for value in values)]:
            sheet.append(row)
    workbook.save(tmp_path / "lista.xlsx")
    assert read_identifiers(tmp_path / "lista.xlsx") == [CNPJ_A, CNPJ_B, "corrompido", CNPJ_C]


def test_totals_and_order_numbers_are_not_parsed_as_roots(tmp_path):
    assert write_and_read_identifiers(tmp_path, f"nome;cnpj\nA;{CNPJ_A}\nB;{CNPJ_B}\nTotal;5401\n") == [CNPJ_A, CNPJ_B]
    workbook = openpyxl.Workbook()
    sheets = {
        "Norte": [["CNPJ"], [CNPJ_A]],
        "Pedidos": [["pedido"], [20260001], [20260002]],
        "Sul": [["CNPJ"], [CNPJ_B]],
    }
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "lista.xlsx")
    entries = read_list(tmp_path / "lista.xlsx").entries
    assert [(entry.sheet, entry.line, entry.cnpj) for entry in entries] == [("Norte", 2, CNPJ_A), ("Sul", 2, CNPJ_B)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"<html><table><tr><td>{CNPJ_A}</td></tr></table></html>", "is a web page .* save it as .xlsx"),
        ("", "the file is empty"),
        (f"nome\tcnpj\nA\t{CNPJ_A}\n", "is tab-separated text, not a workbook. Rename it"),
    ],
)
def test_text_with_a_workbook_suffix_is_rejected_with_its_actual_format(tmp_path, content, message):
    (tmp_path / "lista.xls").write_text(content)
    with pytest.raises(RfbError, match=message):
        read_list(tmp_path / "lista.xls")


def test_the_error_for_an_unreadable_file_names_it(tmp_path, monkeypatch):
    (tmp_path / "falso.xlsx").write_bytes(b"PK\x03\x04 cut short")
    for name in ("falso.xlsx", "ausente.csv"):
        with pytest.raises(RfbError, match=f"Cannot read .*{name}"):
            read_list(tmp_path / name)
    monkeypatch.setattr(cnpj_lists, "MAX_FILE_BYTES", 10)
    with pytest.raises(RfbError, match="is over"):
        write_and_read_identifiers(tmp_path, CNPJ_A)
