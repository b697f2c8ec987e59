"""Write a table as an xlsx file. Each cell has its column's type, so text is never evaluated as a formula.

XlsxWriter creates the workbook and its header row, but DuckDB generates the XML of the data rows. A library that writes
one cell at a time from Python is many times slower, and misses the export target of 40,000 rows a second.
"""

import io
import re
import shutil
import tempfile
from pathlib import Path
from string.templatelib import Template
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import xlsxwriter
from xlsxwriter.utility import xl_col_to_name, xl_rowcol_to_cell
from zlib_ng import zlib_ng

from rfb_assets.queries.cells import GENERAL, NumberFormat
from rfb_assets.queries.citation import Citation
from rfb_assets.queries.cnpj import SkippedLine
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.output_files.summary_sheet import highlight_rows, write_summary_sheet, write_text
from rfb_assets.queries.result import BOOLEAN_FORMAT_INDEX, LazyTable
from rfb_assets.queries.sql_builder import Sql, join_sql
from rfb_assets.sql_files import load_sql
from rfb_assets.storage.duckdb_sql import quote_literal

MAX_ROW_COUNT = 1_048_575  # Excel's limit, minus the header row
WIDE_COLUMN_NAME = re.compile("razao|nome|desc|logradouro|valor|observacao|alerta|sancoes")
SHEET_PART = "xl/worksheets/sheet1.xml"
NUMBER_FORMATS = {"DATE": "dd/mm/yyyy", "DECIMAL": "#,##0.00"}
BOOLEAN_ATTRIBUTE = quote_literal('t="b"')
ROW_NUMBER_COLUMN = "xlsx row number"
SKIPPED_HEADERS = ("planilha", "linha", "motivo", "conteudo")
NUMERIC_TYPE = re.compile("U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL")


def write_workbook(table: LazyTable, path: Path) -> int:
    session = table.session
    if (row_count := session.count_rows(table.limit_rows(MAX_ROW_COUNT + 1).query)) > MAX_ROW_COUNT:
        message = f"The result exceeds the xlsx limit of {MAX_ROW_COUNT:,} rows. Add filters, or use .csv or .parquet."
        raise AnswerError(Code.TOO_LARGE, message)
    table = table.to_spreadsheet_table()
    skeleton, style_by_type, cell_styles = _create_skeleton(table, row_count)
    cells = []
    for index, (name, sql_type) in enumerate(table.column_types.items()):
        # A cell's `r` (reference) attribute is optional in OOXML, but the exceljs reader requires it.
        reference = t"{quote_literal(xl_col_to_name(index)):sql}, {ROW_NUMBER_COLUMN:name}"
        if table.is_cell_column(name):
            cells.append(_render_list_cell(reference, name, cell_styles))
        else:
            cells.append(_render_value(reference, name, sql_type, style_by_type.get(sql_type, 0)))
    session.execute(load_sql(__name__, "create_xlsx_macros"))
    with tempfile.TemporaryDirectory(dir=session.database.temporary_directory) as directory:
        rows_path = Path(directory, "rows.xml")
        session.execute(t"""
            copy (
                select concat('<row r="', {ROW_NUMBER_COLUMN:name}, '">', {join_sql(", ", cells)}, '</row>')
                from (select *, (row_number() over () + 1)::text as {ROW_NUMBER_COLUMN:name} from ({table.query:sql}))
            ) to {quote_literal(rows_path):sql} (format csv, header false, quote '', escape '')""")
        _assemble_workbook(skeleton, rows_path, xl_rowcol_to_cell(row_count, len(table.column_types) - 1), path)
    return row_count


def _render_value(reference: Template, name: str, sql_type: str, style: int) -> Template:
    """Return the SQL for the XML of a cell in column `name`, which is NULL for an empty cell.

    `reference` is the cell's column letters and row number.
    """
    value = t"{name:name}"
    as_text = t"render_text_cell({reference}, {value}::text)"
    if sql_type == "BOOLEAN":
        return t"if({value} is null, null, {_render_number(reference, BOOLEAN_ATTRIBUTE, t"if({value}, '1', '0')")})"
    if sql_type == "DATE":
        # Excel's date serial numbers are wrong before 1900-03-01, and cannot represent a year before 1900.
        is_representable = t"{value} between date '1900-03-01' and date '9999-12-31'"
        number = t"{value} - date '1899-12-30'"
    elif NUMERIC_TYPE.fullmatch(sql_type):
        # Excel keeps 15 significant digits. In DuckDB, NaN is greater than any number, so NaN is also text.
        is_representable, number = t"abs({value}::double) < 1e15", value
    else:
        return as_text
    return t"if({is_representable}, {_render_number(reference, quote_literal(f's="{style}"'), number)}, {as_text})"


def _render_list_cell(reference: Template, name: str, cell_styles: list[int]) -> Template:
    """Return the SQL for the XML of a cell in the struct column `name` of a `SpreadsheetLayout`.

    `cell_styles` is indexed by the struct's `format_index`.
    """
    number, format_index = t"{name:name}.number", t"{name:name}.format_index"
    style_attributes = [f's="{style}"' for style in cell_styles]
    is_boolean = t"{format_index} = {BOOLEAN_FORMAT_INDEX}"
    attribute = t"if({is_boolean}, {BOOLEAN_ATTRIBUTE:sql}, {style_attributes}[{format_index} + 1])"
    digits = t"if({number} = trunc({number}), {number}::bigint::text, {number}::text)"
    as_text = t"render_text_cell({reference}, {name:name}.text)"
    return t"if({number} is null, {as_text}, {_render_number(reference, attribute, digits)})"


def _render_number(reference: Template, attribute: Sql, number: Template) -> Template:
    return t"""concat('<c r="', {reference}, '" ', {attribute:sql}, '><v>', {number}, '</v></c>')"""


def _create_skeleton(table: LazyTable, row_count: int) -> tuple[io.BytesIO, dict[str, int], list[int]]:
    """Return a workbook with no data rows, and the style indexes by SQL type and by input number format."""
    file = io.BytesIO()
    headers = table.layout.headers if table.layout else {}
    with xlsxwriter.Workbook(file, {"in_memory": True}) as workbook:
        sheet, bold = workbook.add_worksheet("dados"), workbook.add_format({"bold": True})
        formats = {sql_type: workbook.add_format({"num_format": code}) for sql_type, code in NUMBER_FORMATS.items()}
        for column_index, (name, sql_type) in enumerate(table.column_types.items()):
            sheet.set_column(
                column_index, column_index, 42 if WIDE_COLUMN_NAME.match(name) else 20, formats.get(sql_type)
            )
            write_text(sheet, 0, column_index, headers.get(name, name), bold)
        style_by_type = {sql_type: _register_style(workbook, code) for sql_type, code in NUMBER_FORMATS.items()}
        cell_styles = [
            _register_style(workbook, code) for code in (table.layout.number_formats if table.layout else ())
        ]
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, row_count, len(table.column_types) - 1)
        if table.layout and table.layout.summary:
            highlight_rows(workbook, sheet, list(table.column_types), row_count)
            write_summary_sheet(workbook, table.layout.summary)
        _write_citation(workbook.add_worksheet("fonte"), Citation.from_session(table.session))
        if table.layout and table.layout.skipped_lines:
            _write_skipped_lines(workbook.add_worksheet("linhas_ignoradas"), table.layout.skipped_lines, bold)
    return file, style_by_type, cell_styles


def _register_style(workbook: Any, number_format: NumberFormat) -> int:
    """Register `number_format` and return its style index.

    XlsxWriter has no public API for a format that none of its cells use.
    """
    return 0 if number_format == GENERAL else int(workbook.add_format({"num_format": number_format})._get_xf_index())


def _write_citation(sheet: Any, citation: Citation) -> None:
    sheet.set_column(0, 1, 28)
    write_text(sheet, 0, 0, citation.fonte)
    for row_index, cells in enumerate([("versao", citation.versao), *citation.filter_texts.items()], 1):
        for column_index, text in enumerate(cells):
            write_text(sheet, row_index, column_index, text)


def _write_skipped_lines(sheet: Any, skipped_lines: list[SkippedLine], header_format: Any) -> None:
    sheet.set_column(0, len(SKIPPED_HEADERS) - 1, 20)
    sheet.write_row(0, 0, SKIPPED_HEADERS, header_format)
    for row_index, skipped_line in enumerate(skipped_lines, 1):
        sheet.write_number(row_index, 1, skipped_line.line)
        for column_index, text in ((0, skipped_line.sheet), (2, skipped_line.reason), (3, skipped_line.text)):
            if text:
                write_text(sheet, row_index, column_index, text)


def _assemble_workbook(skeleton: io.BytesIO, rows_path: Path, last_cell: str, path: Path) -> None:
    """Write `skeleton` to `path`, with the XML in `rows_path` inserted into its first sheet."""
    with ZipFile(skeleton) as parts, ZipFile(path, "w", ZIP_DEFLATED) as workbook:
        for name in parts.namelist():
            if name != SHEET_PART:
                workbook.writestr(name, parts.read(name))
        xml = re.sub(
            '<dimension ref="[^"]*"', f'<dimension ref="A1:{last_cell}"', parts.read(SHEET_PART).decode(), count=1
        )
        head, closing_tag, tail = xml.partition("</sheetData>")
        # Given the member's size, zipfile uses Zip64 only when required. Older spreadsheet programs reject Zip64.
        entry = ZipInfo(SHEET_PART)
        entry.file_size, entry.compress_type = len(xml) + rows_path.stat().st_size, ZIP_DEFLATED
        with workbook.open(entry, "w") as sheet, rows_path.open("rb") as rows_file:
            # zlib-ng is a third faster than zlib at the same compression ratio; zipfile has no public API for it.
            sheet._compressor = zlib_ng.compressobj(2, wbits=-zlib_ng.MAX_WBITS)  # type: ignore[attr-defined]
            sheet.write(head.encode())
            shutil.copyfileobj(rows_file, sheet, 1 << 20)
            sheet.write((closing_tag + tail).encode())
