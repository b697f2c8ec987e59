"""Test that every data row of a list is read, and other non-blank lines are the header or are reported as skipped."""

import csv
import io
import random
from dataclasses import dataclass, field

import openpyxl
import pandas as pd
import pytest

from rfb_assets.queries.cells import TypedCell
from rfb_assets.queries.cnpj import CnpjList
from rfb_assets.queries.input_files.cnpj_lists import parse_in_process, parse_list
from rfb_assets.queries.input_files.limits import ParseLimits
from rfb_assets.registry.lists import to_cnpj_list
from tests.queries.conftest import capture_error

CNPJ_A, CNPJ_B, CNPJ_C = "11222333000181", "00360305000104", "12ABC34501DE35"
INVALID = "invalido"


def parse_cnpj_list(text, column=None):
    return parse_list(text.encode(), "lista.csv", column)


def get_identifiers(cnpj_list):
    return [entry.cnpj or entry.root or entry.problem for entry in cnpj_list.entries]


def get_skipped_lines(cnpj_list):
    return [(skipped_line.line, skipped_line.reason) for skipped_line in cnpj_list.skipped_lines]


@pytest.mark.parametrize(
    ("header", "first_rows"),
    [
        ("Fornecedor;CPF/CNPJ;Valor", ["Primeiro;sem CNPJ;10", "Segundo;aguardando CNPJ;11"]),
        ("Fornecedor;Documento;Valor", ["Primeiro sem doc;;10"]),
        ("Fornecedor;Identificação;Valor", ["Primeiro;CNPJ pendente;10", "Segundo;estrangeiro;a combinar"]),
        ("Fornecedor;Identificação;Valor", ["Primeiro;;", "Segundo;?;"]),
        ("Fornecedor;Identificação;Valor", ["Primeiro;CPF;10"]),
        ("Fornecedor;Documento;Valor", ["Pessoa;111.444.777-35;10"] * 30),
        ("Fornecedor;Id;Valor", ["Primeiro;pendente;10"] * 60),
        ("Fornecedor;CNPJ;Valor", [f"Dois;{CNPJ_A} / {CNPJ_B};10"] * 3),
    ],
)
def test_first_rows_without_a_cnpj_are_rows(header, first_rows):
    cnpj_list = parse_cnpj_list("\n".join([header, *first_rows, f"A;{CNPJ_A};1", f"B;{CNPJ_B};2"]))
    assert get_identifiers(cnpj_list) == [INVALID] * len(first_rows) + [CNPJ_A, CNPJ_B]
    assert (list(cnpj_list.columns), cnpj_list.skipped_lines) == (header.split(";"), [])


def test_a_list_without_a_header_keeps_its_invalid_first_row():
    cnpj_list = parse_cnpj_list(f"Primeiro;sem CNPJ;10\nA;{CNPJ_A};1\nB;{CNPJ_B};2\n")
    assert (get_identifiers(cnpj_list), cnpj_list.columns["coluna_1"].cells) == (
        [INVALID, CNPJ_A, CNPJ_B],
        ["Primeiro", "A", "B"],
    )


def test_a_list_is_read_if_its_first_600_rows_or_all_rows_lack_a_cnpj():
    assert get_identifiers(parse_cnpj_list("Nome;CNPJ\n" + "X;\n" * 600 + f"Y;{CNPJ_A}\n")) == [INVALID] * 600 + [
        CNPJ_A
    ]
    assert get_identifiers(parse_cnpj_list("Nome;CNPJ\nX;\nY;sem\n")) == [INVALID] * 2


@pytest.mark.parametrize(
    "title",
    [
        f"CNPJ:;{CNPJ_C}",
        "Relação de CNPJs dos fornecedores;;",
        "CNPJs dos fornecedores",
        "Cliente:;ACME",
        "ACME;Relatório;Pág. 1",
    ],
)
def test_a_title_is_not_the_header(title):
    cnpj_list = parse_cnpj_list(f"{title}\nDocumento;Fornecedor;Valor\n{CNPJ_A};A;1\n{CNPJ_B};B;2\n")
    assert (list(cnpj_list.columns), get_skipped_lines(cnpj_list)) == (
        ["Documento", "Fornecedor", "Valor"],
        [(1, "titulo")],
    )


def test_a_letterheads_cnpj_does_not_hide_the_header():
    cnpj_list = parse_cnpj_list(f"Emitente:;{CNPJ_C}\nNome;CNPJ;2025;2026\nA;{CNPJ_A};1;2\nB;{CNPJ_B};3;4\n")
    assert (list(cnpj_list.columns), get_identifiers(cnpj_list)) == (
        ["Nome", "CNPJ", "2025", "2026"],
        [CNPJ_C, CNPJ_A, CNPJ_B],
    )


@pytest.mark.parametrize(
    ("last_rows", "skipped_line_numbers"),
    [
        (["Total;00.000.000/0001-92;30", "Soma;;2", f"C;{CNPJ_C};3"], []),
        (["Soma;;2"], []),
        (["Total;;7"], []),
        (["Total Distribuidora;;"], []),
        (["Total;;30"], [4]),
        ([";TOTAL GERAL:;30"], [4]),
        ([";;30"], [4]),
        (["Total de fornecedores;;2"], [4]),
        (["Total Norte;;30", f"C;{CNPJ_C};5", "Subtotal;;5", "Total;;35"], [4, 6, 7]),
    ],
)
def test_a_total_row_is_skipped_only_if_it_matches_the_sum(last_rows, skipped_line_numbers):
    cnpj_list = parse_cnpj_list("\n".join(["Fornecedor;CNPJ;Valor", f"A;{CNPJ_A};10", f"B;{CNPJ_B};20", *last_rows]))
    assert get_skipped_lines(cnpj_list) == [(number, "total") for number in skipped_line_numbers]
    assert len(cnpj_list.entries) == 2 + len(last_rows) - len(skipped_line_numbers)


def test_a_data_frame_has_no_titles_or_totals():
    frame = pd.DataFrame(
        {"nome": ["CNPJ", "A", "B", "Total"], "id": ["CNPJ", CNPJ_A, CNPJ_B, None], "valor": [0, 1, 2, 3]}
    )
    assert get_identifiers(to_cnpj_list(frame)) == [INVALID, CNPJ_A, CNPJ_B, INVALID]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("CNPJ_BASICO;CNPJ_ORDEM;CNPJ_DV;FORNECEDOR\n99000004;0002;18;FILIAL\n", ["99000004000218"]),
        ('"99000004";"0002";"18";"2";"FILIAL"\n', ["99000004000218"]),
        ("dv;nome;raiz;ordem\n4;X;360305;1\n81;Y;11222333;1\n", [CNPJ_B, CNPJ_A]),
        ("a;b\n11.222.333;0001-81\n00.360.305;0001-04\n", [CNPJ_A, CNPJ_B]),
        (
            "cnpj_basico;cnpj_ordem;cnpj_dv\n99000004;0002;19\n99000004;;\n99000004;0002;\n",
            [INVALID, "99000004", INVALID],
        ),
        (f"cnpj;cnpj_basico;cnpj_ordem;cnpj_dv\n{CNPJ_A};11222333;0001;81\n", [CNPJ_A]),
        ("raiz;ordem;valor\n11222333;1;10\n00360305;2;20\n", [CNPJ_A[:8], CNPJ_B[:8]]),
    ],
)
def test_a_cnpj_that_is_split_over_columns_is_joined(text, expected):
    assert get_identifiers(parse_cnpj_list(text)) == expected


def test_a_placeholder_among_cnpjs_is_not_a_root():
    placeholders = ["0", "00000000", "99999999", "1", "00.000.000/0000-00"]
    cnpj_list = parse_cnpj_list("\n".join(["CNPJ", CNPJ_A, *placeholders, "00.000.000"]))
    assert get_identifiers(cnpj_list) == [CNPJ_A, *[INVALID] * len(placeholders), "00000000"]
    assert get_identifiers(CnpjList.from_values([CNPJ_A, "00000000", "0"])) == [CNPJ_A, INVALID, INVALID]
    assert get_identifiers(parse_cnpj_list("Nome;CNPJ\nA;00000000\n")) == [INVALID]
    assert get_identifiers(parse_cnpj_list("raiz\n00000000\n11222333\n")) == ["00000000", "11222333"]


def test_two_stray_quotes_do_not_merge_the_rows_between_them():
    cnpj_list = parse_cnpj_list(f'nome;cnpj\n"BAR DO ZE;{CNPJ_A}\nC;{CNPJ_B}\nTUBO 5";{CNPJ_C}\n')
    assert (get_identifiers(cnpj_list), cnpj_list.columns["nome"].cells) == (
        [CNPJ_A, CNPJ_B, CNPJ_C],
        ['"BAR DO ZE', "C", 'TUBO 5"'],
    )


TWO_CNPJ_COLUMNS = f"Nome;CNPJ cliente;Inscrição do fornecedor\nX;{CNPJ_A};{CNPJ_B}\nY;{CNPJ_C};{CNPJ_A}\n"


@pytest.mark.parametrize("column", ["C", "c", "3", "inscricao do  fornecedor", "INSCRIÇÃO_DO_FORNECEDOR"])
def test_a_column_is_chosen_by_letter_position_or_header(column):
    cnpj_list = parse_cnpj_list(TWO_CNPJ_COLUMNS, column)
    assert (get_identifiers(cnpj_list), next(iter(cnpj_list.columns))) == ([CNPJ_B, CNPJ_A], "Nome")


def test_columns_with_the_same_header_are_suggested_by_position():
    assert capture_error(parse_cnpj_list, f"CNPJ;cnpj\n{CNPJ_A};{CNPJ_B}\n").suggestions == ("1", "2")


def test_a_header_takes_precedence_over_a_column_letter():
    assert get_identifiers(parse_cnpj_list(f"B;A\n{CNPJ_A};{CNPJ_B}\n", "B")) == [CNPJ_A]


@pytest.mark.parametrize("column", ["CNJP cliente", "Z", "9", "Nome"])
def test_an_unknown_column_lists_the_columns(column):
    error = capture_error(parse_cnpj_list, TWO_CNPJ_COLUMNS, column)
    assert (error.field, set(error.suggestions)) == ("column", {"Nome", "CNPJ cliente", "Inscrição do fornecedor"})
    assert column != "CNJP cliente" or error.suggestions[0] == "CNPJ cliente"


TITLES = [
    ["Relação de CNPJs"],
    ["CNPJs dos fornecedores"],
    ["Emitido em", "31/01/2026"],
    ["Total a pagar"],
    ["ACME SA"],
]
CNPJ_HEADERS = ["CNPJ", "CPF/CNPJ", "Documento", "C.N.P.J.", "CNPJ do fornecedor", "Identificação", "Cadastro"]
INVALID_VALUES = ["", "sem CNPJ", "aguardando CNPJ", "CNPJ pendente", "n/d", "-", "0", "00000000", "00.000.000/0001-92"]
NAMES = ["Total", "Soma", "Total Pneus", "Padaria Sol", "SILVA, ANA; ME", 'Bar "do Zé"', "Duas\nlinhas", "CNPJ Fácil"]


@dataclass
class GeneratedList:
    header: list
    rows: list = field(default_factory=list)
    expected_entries: list = field(default_factory=list)  # Each item is (row index, name, amount, CNPJ).
    expected_skipped: list = field(default_factory=list)  # Each item is (row index, skip reason).


def generate_cnpj(rng):
    digits = f"{rng.randrange(10**8):08}{rng.randrange(1, 30):04}"
    for _ in range(2):
        weighted_sum = sum(int(digit) * (index % 8 + 2) for index, digit in enumerate(reversed(digits)))
        digits += str(10 * weighted_sum % 11 % 10)
    return digits


def generate_list(rng):
    order = rng.sample(range(4), 4)

    def reorder_cells(*cells):
        return [cells[index] for index in order]

    generated = GeneratedList(reorder_cells("Fornecedor", rng.choice(CNPJ_HEADERS), "Valor", "Cidade"))

    def add_row(row, skip_reason=None):
        generated.rows += [[]] * rng.choice([0, 0, 0, 1, 2]) + [row]
        if skip_reason:
            generated.expected_skipped.append((len(generated.rows) - 1, skip_reason))

    for title in rng.sample(TITLES, rng.randrange(3)):
        add_row(title, "titulo")
    add_row(generated.header)
    total, section_count = 0, rng.choice([1, 1, 2, 3])
    for section in range(section_count):
        if section and rng.random() < 0.3:
            add_row(generated.header, "cabecalho_repetido")
        is_valid = [False] * rng.randrange(4) + [True, True] + [rng.random() < 0.7 for _ in range(rng.randrange(6))]
        amounts = [rng.randrange(100_000, 10_000_000) / 100 for _ in is_valid]
        for amount, has_cnpj in zip(amounts, is_valid, strict=True):
            name, cnpj = rng.choice(NAMES), generate_cnpj(rng)
            punctuated = f"{cnpj[:2]}.{cnpj[2:5]}.{cnpj[5:8]}/{cnpj[8:12]}-{cnpj[12:]}"
            text = rng.choice([cnpj, punctuated] if has_cnpj else INVALID_VALUES)
            add_row(reorder_cells(name, text, amount, rng.choice(["Serra", "Vila Velha", ""])))
            generated.expected_entries.append((len(generated.rows) - 1, name, amount, cnpj if has_cnpj else INVALID))
        total += sum(amounts)
        if section_count > 1:
            add_row(reorder_cells("Subtotal", "", sum(amounts), ""), "total")
    if rng.random() < 0.6:
        add_row(reorder_cells(*rng.sample([rng.choice(["Total", "TOTAL GERAL", "Soma:"]), ""], 2), total, ""), "total")
    return generated


def write_csv(rows, rng):
    """Return `rows` as CSV content, and the line number at which each row starts."""
    delimiter, file, line_numbers = rng.choice(";,\t|"), io.StringIO(), []
    writer = csv.writer(file, delimiter=delimiter, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    marks = str.maketrans(",.", ".," if delimiter != "," else ",.")
    for row in rows:
        line_numbers.append(file.getvalue().count("\n") + 1)
        writer.writerow([f"{cell:,.2f}".translate(marks) if isinstance(cell, float) else cell for cell in row])
    return file.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"])), line_numbers


def write_xlsx(rows, rng):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        workbook.active.append([cell or None for cell in row])
    workbook.save(file)
    return file.getvalue(), range(1, len(rows) + 1)


@pytest.mark.parametrize(("write_file", "seed_count"), [(write_csv, 300), (write_xlsx, 60)])
def test_every_generated_line_is_an_entry_the_header_or_a_skipped_line(write_file, seed_count):
    for seed in range(seed_count):
        rng = random.Random(seed)
        generated = generate_list(rng)
        data, line_numbers = write_file(generated.rows, rng)
        cnpj_list = parse_in_process(data, "lista", None, ParseLimits.from_file_size(len(data)))

        assert list(cnpj_list.columns) == generated.header, seed
        amounts = [cell.value if isinstance(cell, TypedCell) else cell for cell in cnpj_list.columns["Valor"].cells]
        lines = [entry.line for entry in cnpj_list.entries]
        actual = list(
            zip(lines, cnpj_list.columns["Fornecedor"].cells, amounts, get_identifiers(cnpj_list), strict=True)
        )
        assert actual == [(line_numbers[index], *values) for index, *values in generated.expected_entries], seed
        assert get_skipped_lines(cnpj_list) == [
            (line_numbers[index], reason) for index, reason in generated.expected_skipped
        ], seed
        assert sum(map(bool, generated.rows)) == 1 + len(cnpj_list.entries) + len(cnpj_list.skipped_lines), seed
