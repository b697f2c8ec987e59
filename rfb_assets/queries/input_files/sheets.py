"""Read delimited text, in the encodings that spreadsheets save, or a workbook as lines of cells."""

import csv
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook, CellError

from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.queries.cells import GENERAL, Cell, NumberFormat, create_cell
from rfb_assets.queries.cnpj import parse_entry
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.input_files.limits import ParseLimits
from rfb_assets.queries.input_files.number_formats import read_number_formats

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Delimiters are in order of preference: a comma may be a decimal mark, and a space may be part of a CNPJ.
DELIMITERS = ";\t|, "
MAX_LINES_PER_RECORD = 200


class SheetLine(NamedTuple):
    """A row that is not blank."""

    number: int
    texts: list[str]
    typed_cells: Sequence[Cell] = ()  # the typed values, if the line is from a workbook or a data frame

    def get_text(self, index: int) -> str:
        return self.texts[index] if index < len(self.texts) else ""

    def get_cell(self, index: int) -> Cell:
        return self.typed_cells[index] if index < len(self.typed_cells) else self.get_text(index) or None


class Sheet(NamedTuple):
    name: str | None
    lines: list[SheetLine]
    delimiter: str | None = None  # set only for a text file, whose cell types are inferred
    has_schema: bool = False  # True for a data frame: the first line is the header, and every other line is data


def decode_text(data: bytes, file_name: str) -> list[str]:
    """Return the physical lines of a text file, with their line endings."""
    decoded = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None:
        message = f"{file_name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV or xlsx."
        raise AnswerError(Code.INVALID, message)
    text = str(decoded)
    if text.lstrip().startswith("<") and "</" in text:
        advice = "Open it in Excel, and save it as .xlsx or CSV."
        raise AnswerError(Code.INVALID, f"{file_name} is a web page (HTML or XML), not a workbook. {advice}")
    if PurePath(file_name).suffix.lower() in WORKBOOK_SUFFIXES:
        content_type = "tab-separated text" if "\t" in text else "plain text"
        advice = "Rename it to end in .csv, or open it and save it as .xlsx."
        raise AnswerError(Code.INVALID, f"{file_name} is {content_type}, not a workbook. {advice}")
    return io.StringIO(text, newline=None).readlines()


def split_lines(physical_lines: list[str], delimiter: str) -> Iterator[SheetLine]:
    """Yield the records that are not blank, each with the number of its first physical line."""
    index = 0
    while index < len(physical_lines):
        fields, line_count = _read_record(physical_lines, index, delimiter)
        if any(texts := [field.strip() for field in fields]):
            yield SheetLine(index + 1, texts)
        index += line_count


def _read_record(physical_lines: list[str], index: int, delimiter: str) -> tuple[list[str], int]:
    """Return the fields and physical line count of the record at `index`. An unbalanced quote is a literal."""
    line = physical_lines[index]
    if '"' in line:
        following_lines = map(physical_lines.__getitem__, range(index, len(physical_lines))[:MAX_LINES_PER_RECORD])
        reader = csv.reader(following_lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            fields = next(reader)
            if not any(_contains_row(field, delimiter) for field in fields if "\n" in field):
                return fields, reader.line_num
        except csv.Error:
            pass
        parts = (part.strip() for part in line.split(delimiter))
        return [part[1:-1] if len(part) > 1 and part[0] == part[-1] == '"' else part for part in parts], 1
    return line.split(None if delimiter == " " else delimiter), 1


def _contains_row(field: str, delimiter: str) -> bool:
    """Return whether two unbalanced quotes on different lines enclose delimited CNPJs."""
    rows = [row.split(delimiter) for row in field.split("\n") if delimiter in row and delimiter != " "]
    return any(len(text) > ROOT_LENGTH and parse_entry(text).cnpj for row in rows for text in row)


def read_workbook(data: bytes, file_name: str, limits: ParseLimits) -> list[Sheet]:
    try:
        rows_by_sheet = _read_values(data, file_name, limits)
        formats_by_sheet = read_number_formats(data)
    except OverflowError as error:
        message = f"Cannot read {file_name}: a long number in it is formatted as a time. Format that column as text."
        raise AnswerError(Code.INVALID, message) from error
    except (CalamineError, BadZipFile, ParseError, ExpatError) as error:
        message = f"Cannot read {file_name}: it is corrupt, encrypted, or not a workbook. Save it as .xlsx or CSV."
        raise AnswerError(Code.INVALID, message) from error
    sheets = []
    for name, rows in rows_by_sheet.items():
        formats = formats_by_sheet.get(name, {})
        lines = (create_line(number, row, formats.pop(number, {})) for number, row in rows)
        sheets.append(Sheet(name, [line for line in lines if any(line.texts)]))
    return sheets


def _read_values(data: bytes, file_name: str, limits: ParseLimits) -> dict[str, list[tuple[int, Sequence[object]]]]:
    """Return each sheet's non-empty rows, with their row numbers."""
    rows_by_sheet: dict[str, list[tuple[int, Sequence[object]]]] = {}
    cell_count = character_count = 0
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            row_count, column_count = (index + 1 for index in sheet.end or (0, 0))
            cell_count = limits.validate_cell_count(
                f"Sheet '{name}' of {file_name}", row_count, column_count, cell_count
            )
            rows: Sequence[Sequence[object]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            character_count += sum(len(value) for row in rows for value in row if isinstance(value, str))
            limits.validate_character_count(file_name, character_count)
            rows_by_sheet[name] = [(number, row) for number, row in enumerate(rows, 1) if row.count("") < column_count]
    return rows_by_sheet


def create_line(number: int, values: Sequence[object], formats: Mapping[int, NumberFormat]) -> SheetLine:
    """Return line `number` with the cells `values`. `formats` holds their number formats by column index."""
    texts = list(map(format_cell_text, values))
    cells = [create_cell(value, texts[index], formats.get(index, GENERAL)) for index, value in enumerate(values)]
    return SheetLine(number, texts, cells)


def format_cell_text(value: object) -> str:
    """Return `value` as text.

    A float that ends in six zeros was probably rounded, so it keeps scientific notation and is reported as a rounded
    CNPJ.
    """
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, float) or not value.is_integer():
        return value.value if isinstance(value, CellError) else str(value).strip()
    return f"{value:.5E}" if value >= 10**ROOT_LENGTH and value % 10**6 == 0 else f"{value:.0f}"
