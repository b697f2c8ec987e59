"""Read the number formats of an xlsx file, which calamine does not expose."""

import io
from collections import defaultdict
from functools import cache
from pathlib import PurePosixPath
from typing import IO
from xml.etree import ElementTree
from xml.parsers import expat
from zipfile import ZipFile, is_zipfile

from rfb_assets.queries.cells import GENERAL, NumberFormat

WORKBOOK_PART = "xl/workbook.xml"
RELATIONSHIPS_PART = "xl/_rels/workbook.xml.rels"
MIN_CUSTOM_FORMAT_ID = 164

type SheetFormats = dict[int, dict[int, NumberFormat]]
"""The formats other than General, by row number (from 1) and column index (from 0)."""


def read_number_formats(data: bytes) -> dict[str, SheetFormats]:
    """Return the formats by sheet name. The result is empty for xls, xlsb and ods files."""
    if not is_zipfile(io.BytesIO(data)):
        return {}
    with ZipFile(io.BytesIO(data)) as archive:
        part_names = set(archive.namelist())
        if not {WORKBOOK_PART, RELATIONSHIPS_PART} <= part_names:
            return {}
        relationships = ElementTree.fromstring(archive.read(RELATIONSHIPS_PART))
        part_by_id = {element.get("Id"): _resolve_part(element.get("Target", "")) for element in relationships}
        styles_id = next(
            (element.get("Id") for element in relationships if element.get("Type", "").endswith("/styles")), ""
        )
        format_by_style = (
            _read_styles(archive.read(part_by_id[styles_id])) if part_by_id.get(styles_id) in part_names else {}
        )
        if not format_by_style:
            return {}
        formats = {}
        for sheet in ElementTree.fromstring(archive.read(WORKBOOK_PART)).iterfind("{*}sheets/{*}sheet"):
            relationship_id = next((value for key, value in sheet.items() if key.endswith("}id")), "")
            if part_by_id.get(relationship_id) in part_names:
                with archive.open(part_by_id[relationship_id]) as part:
                    formats[sheet.get("name", "")] = _read_sheet_formats(part, format_by_style)
        return formats


def _resolve_part(target: str) -> str:
    return str(PurePosixPath("/xl", target)).removeprefix("/")


def _read_styles(xml: bytes) -> dict[str, NumberFormat]:
    """Map each value of a cell's `s` attribute to its format, omitting General."""
    styles = ElementTree.fromstring(xml)
    codes = {element.get("numFmtId"): element.get("formatCode") for element in styles.iterfind("{*}numFmts/{*}numFmt")}
    formats: dict[str, NumberFormat] = {}
    for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        format_id = style.get("numFmtId", "0")
        number_format = codes.get(format_id) or (int(format_id) if int(format_id) < MIN_CUSTOM_FORMAT_ID else GENERAL)
        if number_format not in (GENERAL, "General"):
            formats[str(index)] = number_format
    return formats


def _read_sheet_formats(part: IO[bytes], format_by_style: dict[str, NumberFormat]) -> SheetFormats:
    formats: SheetFormats = defaultdict(dict)
    parse_letters = cache(parse_column_letters)
    row_number, column_index = 0, -1

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row_number, column_index
        # A row or cell element without an `r` (reference) attribute directly follows the previous element.
        if tag == "c" or tag.endswith(":c"):
            letters = attributes.get("r", "").rstrip("0123456789")
            column_index = parse_letters(letters) if letters else column_index + 1
            if number_format := format_by_style.get(attributes.get("s", "0")):
                formats[row_number][column_index] = number_format
        elif tag == "row" or tag.endswith(":row"):
            row_number, column_index = int(attributes.get("r", row_number + 1)), -1

    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    parser.ParseFile(part)
    return formats


def parse_column_letters(letters: str) -> int:
    """Return the index of a spreadsheet column: 0 for A, and 26 for AA."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper()))) - 1
