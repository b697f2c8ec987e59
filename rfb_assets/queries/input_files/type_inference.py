"""Infer the numbers and dates of a text file. An ambiguous value stays text."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cache, partial

from rfb_assets.queries.cells import GENERAL, MAX_EXCEL_DIGITS, MAX_GENERAL_DIGITS, Cell, ListColumn, TypedCell

SAMPLE_SIZE = 2000
NUMBER_BY_DECIMAL_MARK = {
    decimal_mark: re.compile(
        r"(?P<open>\()?(?P<sign>[-\u2212])?(?P<currency>R\$\s*)?(?P<inner_sign>-)?"
        rf"(?P<integer>0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:[{group_mark} \xa0\u202f][0-9]{{3}})+)"
        rf"(?:[{decimal_mark}](?P<fraction>[0-9]+))?(?P<percent>\s?%)?(?(open)\))"
    )
    for decimal_mark, group_mark in (",.", ".,")
}
TIME = r"(?:[ T](?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))?)?"
ISO_DATE = re.compile(r"(?P<year>[0-9]{4})[-/](?P<month>[0-9]{2})[-/](?P<day>[0-9]{2})" + TIME)
# With dots or dashes, a two-digit year would match account codes such as 1.01.02.
LOCAL_DATE = re.compile(
    r"(?P<day>[0-9]{1,2})[-/.](?P<month>[0-9]{1,2})(?:/|[-.](?=[0-9]{4}))(?P<year>[0-9]{4}|[0-9]{2})" + TIME
)
PORTUGUESE_MONTHS = "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro"
ENGLISH_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    spelling: number
    for names in (PORTUGUESE_MONTHS, ENGLISH_MONTHS)
    for number, name in enumerate(names.split(), 1)
    for spelling in (name, name[:3])
}
NAMED_MONTH_DATE = re.compile(
    rf"(?P<day>[0-9]{{1,2}})(?:[-/ ]| de )(?P<month>{'|'.join(MONTH_NUMBERS)})\.?(?:[-/ ]| de )"
    rf"(?P<year>[0-9]{{4}}|[0-9]{{2}}){TIME}",
    re.IGNORECASE,
)
DATE_PATTERNS = (ISO_DATE, LOCAL_DATE, NAMED_MONTH_DATE)
TWO_DIGIT_YEAR_PIVOT = 30  # as in Excel: 29 is 2029, and 30 is 1930
CODE_VALUE = re.compile(rf"0[0-9]+|[0-9]{{{MAX_GENERAL_DIGITS},}}")
CODE_HEADER = re.compile(r"(?<![a-z])(cep|cpf|cnpj|cnae|ncm|ddd|(tele)?fone|celular|c[oó]d(igo)?)(?![a-z])", re.I)
SWAP_MARKS = str.maketrans(",.", ".,")


def infer_types(columns: Sequence[ListColumn], delimiter: str) -> list[ListColumn]:
    """Convert the cells of each column in which at least half of the values are numbers or dates."""
    samples = [_get_sample(column) for column in columns]
    marks_by_column = [_find_decimal_marks(sample) for sample in samples]
    # Excel uses a semicolon delimiter only in locales whose decimal mark is a comma.
    file_marks = set[str]().union(*marks_by_column, "," if delimiter == ";" else "")
    typed_columns = []
    for column, sample, column_marks in zip(columns, samples, marks_by_column, strict=True):
        marks = column_marks or file_marks
        decimal_mark = next(iter(marks)) if len(marks) == 1 else None
        parse = cache(partial(_parse_cell, decimal_mark=decimal_mark, is_month_first=_is_month_first(sample)))
        cells = (parse(cell) if isinstance(cell, str) else cell for cell in column.cells)
        typed_columns.append(ListColumn(column.header, list(cells)) if sample else column)
    return typed_columns


def is_number_or_date(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (*NUMBER_BY_DECIMAL_MARK.values(), *DATE_PATTERNS))


def _get_sample(column: ListColumn) -> list[str]:
    """Return evenly spaced values of `column`. The sample is empty if `column` holds codes, not quantities."""
    texts = [cell for cell in column.cells if isinstance(cell, str)]
    if column.is_identifier or CODE_HEADER.search(column.header) or any(map(CODE_VALUE.fullmatch, texts)):
        return []
    sample = texts[:: len(texts) // SAMPLE_SIZE + 1]
    return sample if 2 * sum(map(is_number_or_date, sample)) >= len(sample) else []


def _find_decimal_marks(sample: list[str]) -> set[str]:
    """Return the decimal marks that `sample` requires: 1,5 requires the comma, and 1,500 allows either mark."""
    matches = ([mark for mark, pattern in NUMBER_BY_DECIMAL_MARK.items() if pattern.fullmatch(text)] for text in sample)
    return {marks[0] for marks in matches if len(marks) == 1}


def _is_month_first(sample: list[str]) -> bool:
    """Return whether the dates in `sample` are valid only as month-first. The default is day-first, as in Brazil."""
    dates = [match for text in sample if (match := LOCAL_DATE.fullmatch(text))]
    return any(int(match["month"]) > 12 for match in dates) and all(int(match["day"]) <= 12 for match in dates)


def _parse_cell(text: str, decimal_mark: str | None, is_month_first: bool) -> Cell:
    for pattern in DATE_PATTERNS:
        if match := pattern.fullmatch(text):
            return _parse_date(match, is_month_first and pattern is LOCAL_DATE)
    interpretations = {
        _parse_number(match, text if mark == "," else text.translate(SWAP_MARKS))
        for mark, pattern in NUMBER_BY_DECIMAL_MARK.items()
        if decimal_mark in (mark, None) and (match := pattern.fullmatch(text))
    }
    return interpretations.pop() if len(interpretations) == 1 else text


def _parse_number(match: re.Match[str], localized_text: str) -> Cell:
    integer, fraction = re.sub(r"\D", "", match["integer"]), match["fraction"] or ""
    if len(integer) > MAX_EXCEL_DIGITS or len(fraction) > 2 * MAX_EXCEL_DIGITS:
        return match.string
    sign = "-" if match["open"] or match["sign"] or match["inner_sign"] else ""
    exponent = "e-2" if match["percent"] else ""
    value = float(f"{sign}{integer}.{fraction}{exponent}") if fraction or exponent else int(sign + integer)
    number_format = (
        ('"R$" ' if match["currency"] else "")
        + ("0" if integer == match["integer"] else "#,##0")
        + (f".{'0' * len(fraction)}" if fraction else "")
        + ("%" if match["percent"] else "")
    )
    return TypedCell(value, match.string, localized_text, GENERAL if number_format == "0" else number_format)


def _parse_date(match: re.Match[str], is_month_first: bool) -> Cell:
    year, day, hour, minute, second = (int(match[name] or 0) for name in ("year", "day", "hour", "minute", "second"))
    month = int(match["month"]) if match["month"].isdigit() else MONTH_NUMBERS.get(match["month"].casefold(), 0)
    if is_month_first:
        day, month = month, day
    if len(match["year"]) == 2:
        year += 2000 if year < TWO_DIGIT_YEAR_PIVOT else 1900
    try:
        timestamp = datetime(year, month, day, hour, minute, second)  # noqa: DTZ001 (spreadsheets have no time zones)
    except ValueError:
        return match.string
    value = timestamp if match["hour"] else timestamp.date()
    date_format = "yyyy-mm-dd" if match.re is ISO_DATE else "dd/mm/yyyy"
    time_format = " hh:mm:ss" if match["second"] else " hh:mm" if match["hour"] else ""
    return TypedCell(value, match.string, str(value) if is_month_first else match.string, date_format + time_format)
