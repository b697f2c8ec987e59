"""The cells of an input file's columns, with their original types and number formats."""

import math
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

type NumberFormat = str | int
"""An Excel format code, or the id of a built-in format, which Excel displays in the user's locale."""

GENERAL: NumberFormat = 0
DEFAULT_FORMATS: dict[type, NumberFormat] = {
    date: "dd/mm/yyyy",
    datetime: "dd/mm/yyyy hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
BUILTIN_PERCENT_FORMATS = (9, 10)
FORMAT_LITERAL = re.compile(r'"[^"]*"|\\.')
DIGIT_MASK = re.compile(r'0(0|[-/]|"[-./ ]"|\\[-./ ])+')
MAX_EXCEL_DIGITS = 15
MAX_GENERAL_DIGITS = 11  # in Excel's General format, a longer number is in scientific notation
EXCEL_EPOCH = datetime.fromisoformat("1899-12-30")
MIN_DATE_SERIAL = 61  # the serial number of 1900-03-01; Excel's earlier dates are wrong


class TypedCell(NamedTuple):
    """A cell that holds a number, a date, a time or a boolean."""

    value: object
    source_text: str  # the text for a column of mixed types, which SQL stores as text
    localized_text: str  # the text for a CSV that Excel opens in the Brazilian locale
    number_format: NumberFormat


type Cell = TypedCell | str | None


@dataclass(frozen=True)
class ListColumn:
    header: str
    cells: list[Cell]
    is_identifier: bool = False  # a CNPJ is text in SQL, even if a workbook stored it as a number


def create_cell(value: object, source_text: str, number_format: NumberFormat = GENERAL) -> Cell:
    """Convert `value` from a workbook or a data frame. A type that spreadsheets lack becomes `source_text`."""
    if not source_text:
        return None
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return TypedCell(value, source_text, "NS"[value], GENERAL)
    if isinstance(value, int | float | Decimal):
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
            value = int(value)
        if number_format == GENERAL and isinstance(value, int) and abs(value) >= 10**MAX_GENERAL_DIGITS:
            number_format = "0"
        return TypedCell(value, str(value), _localize_number(value, number_format), number_format)
    if isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None):
        default_format = next(
            DEFAULT_FORMATS[base_type] for base_type in type(value).__mro__ if base_type in DEFAULT_FORMATS
        )
        return TypedCell(value, source_text, source_text, number_format or default_format)
    return source_text


def get_number(cell: Cell) -> float | None:
    value = cell.value if isinstance(cell, TypedCell) else None
    return float(value) if isinstance(value, int | float | Decimal) and not isinstance(value, bool) else None


def to_excel_number(value: object) -> object:
    """Return the number that a worksheet stores for `value`, or None if it can only be stored as text."""
    match value:
        case bool():
            return int(value)
        case int() | float() | Decimal():
            return value if math.isfinite(value) and abs(value) < 10**MAX_EXCEL_DIGITS else None
        case date():
            timestamp = value if isinstance(value, datetime) else datetime.combine(value, time())
            serial = (timestamp.toordinal() - EXCEL_EPOCH.toordinal()) + _get_day_fraction(timestamp.time())
            return serial if serial >= MIN_DATE_SERIAL else None
        case time():
            return _get_day_fraction(value)
        case timedelta():
            return value / timedelta(days=1)
    return None


def _get_day_fraction(value: time) -> float:
    return (datetime.combine(EXCEL_EPOCH, value) - EXCEL_EPOCH) / timedelta(days=1)


def _localize_number(value: float | Decimal, number_format: NumberFormat) -> str:
    """Apply the parts of `number_format` that carry meaning: a percent sign, or a mask such as 00000-000."""
    code = number_format if isinstance(number_format, str) else ""
    if number_format in BUILTIN_PERCENT_FORMATS or ("%" in code and "%" in FORMAT_LITERAL.sub("", code)):
        return f"{value * 100:.{MAX_EXCEL_DIGITS}g}%".replace(".", ",")
    if isinstance(value, int) and DIGIT_MASK.fullmatch(code) and 0 <= value < 10 ** code.count("0"):
        digits = iter(str(value).zfill(code.count("0")))
        return "".join(next(digits) if character == "0" else character for character in code if character not in '"\\')
    return str(value).replace(".", ",")
