"""The parts of a supplier check's workbook that other workbooks lack: highlighted rows, and the sheet `resumo`."""

from collections.abc import Sequence
from typing import Any

from xlsxwriter.utility import xl_col_to_name

from rfb_assets.queries.cnpj import LookupStatus
from rfb_assets.queries.result import SummarySection

ALERT_FORMAT = {"bg_color": "#FFC7CE", "font_color": "#9C0006"}
UNVERIFIED_FORMAT = {"bg_color": "#FFEB9C", "font_color": "#6B4A00"}
COLUMN_WIDTHS = (48, 60, 22, 10)


def highlight_rows(workbook: Any, sheet: Any, column_names: list[str], row_count: int) -> None:
    """Highlight the rows with an `alerta`, and those without a record. Conditional formats survive a sort."""
    alert, status = (f"${xl_col_to_name(column_names.index(name))}2" for name in ("alerta", "resultado"))
    for formula, properties in (
        (f'={alert}<>""', ALERT_FORMAT),
        (f'={status}<>"{LookupStatus.FOUND}"', UNVERIFIED_FORMAT),
    ):
        rule = {"type": "formula", "criteria": formula, "format": workbook.add_format(properties), "stop_if_true": True}
        sheet.conditional_format(1, 0, row_count, len(column_names) - 1, rule)


def write_summary_sheet(workbook: Any, sections: Sequence[SummarySection]) -> None:
    sheet, row_index = workbook.add_worksheet("resumo"), 0
    header_format = workbook.add_format({"bold": True, "bottom": 1})
    cell_format = workbook.add_format({"text_wrap": True, "align": "left", "valign": "top"})
    for column_index, width in enumerate(COLUMN_WIDTHS):
        sheet.set_column(column_index, column_index, width)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    for section in sections:
        for index, row in enumerate([section.headers, *section.rows]):
            for column_index, value in enumerate(row):
                if isinstance(value, int):
                    sheet.write_number(row_index, column_index, value, cell_format)
                else:
                    write_text(sheet, row_index, column_index, value, cell_format if index else header_format)
            row_index += 1
        row_index += 1


def write_text(sheet: Any, row_index: int, column_index: int, text: str, cell_format: Any = None) -> None:
    # XlsxWriter treats text that starts with <r> as rich-text XML, and would not escape it.
    sheet.write_string(row_index, column_index, f" {text}" if text.startswith("<r>") else text, cell_format)
