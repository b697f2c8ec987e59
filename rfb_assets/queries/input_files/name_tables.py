"""Extract a list of company names from sheets, with each row's municipality, state and CEP if it has them."""

import re
from itertools import islice

from rfb_assets.queries.cnpj import ListEntry, SkippedLine, SkipReason
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.input_files import tables
from rfb_assets.queries.input_files.columns import CnpjColumn
from rfb_assets.queries.input_files.headers import MAX_HEADER_LINE_COUNT, count_non_empty_cells, normalize_header
from rfb_assets.queries.input_files.number_formats import parse_column_letters
from rfb_assets.queries.input_files.sheets import Sheet, SheetLine, split_lines
from rfb_assets.queries.input_files.totals import find_total_rows
from rfb_assets.queries.name_list import ListedLocation, NameList

# These patterns match a whole normalized header. The name patterns are in descending order of preference.
_PARTY = "(empresa|cliente|fornecedor|conta|organizacao|company|account|organization|customer|supplier)e?s?"
NAME_HEADERS = (
    re.compile(rf"(nome |nome ou )?razao( ?social)?( d[ao] {_PARTY})?|nome empresarial|legal name"),
    re.compile(rf"(nome (d[ao] )?)?{_PARTY}( ?name)?"),
    re.compile("(nome )?fantasia|trade name"),
    re.compile("nomes?|names?"),
)
_ADDRESS_PART = "(nome |sigla |billing |company |mailing )?(d[aeo] )?({})( d[aeo] \\w+| uf)?"
LOCATION_HEADERS = [
    re.compile(_ADDRESS_PART.format(words))
    for words in ("municipio|cidade|city|town", "uf|estado|state( region| province)?", "cep|(zip|postal)( ?code)?")
]

type Header = tuple[int | None, int]
"""The index of the header line, if there is one, and the index of the column of names."""


def choose_delimiter(physical_lines: list[str], column: str | None) -> str:
    """Return the delimiter of a table. A single column gets a tab, so that a comma in a name does not split it."""
    for delimiter in "\t;|,":
        sample = list(islice(split_lines(physical_lines, delimiter), MAX_HEADER_LINE_COUNT))
        has_header = any(len(line.texts) > 1 and _find_name_columns(line, column) for line in sample)
        is_table = all(len(line.texts) > 1 for line in sample) and (delimiter != "," or column)
        if has_header or is_table:
            return delimiter
    return "\t"


def extract_names(sheets: list[Sheet], source_name: str, column: str | None = None) -> NameList:
    """Return the list of names in `sheets`. `column` is a header, a 1-based index or a column letter."""
    sheets = [sheet for sheet in sheets if sheet.lines]
    headers = [_find_header(sheet, source_name, column, is_only_sheet=len(sheets) == 1) for sheet in sheets]
    parts, skipped_lines = [], []
    for sheet, header in zip(sheets, headers, strict=True):
        if header and (part := _read_names(sheet, header, source_name)).entries:
            parts.append(part)
            skipped_lines += part.skipped_lines
        else:
            skipped_lines.append(tables.build_skipped_line(sheet, sheet.lines[0], SkipReason.SHEET))
    if not parts:
        expected = f"a column '{column}'" if column else "one name per line, or a column headed Empresa or Razão social"
        widest = max((line for sheet in sheets for line in sheet.lines[:5]), key=count_non_empty_cells, default=None)
        choices = [*filter(None, widest.texts if widest else ())][: tables.MAX_SUGGESTION_COUNT]
        raise AnswerError(Code.UNKNOWN, f"Found no names in {source_name}. Expected {expected}.", "column", choices)
    return NameList(
        [entry for part in parts for entry in part.entries],
        "; ".join(part.origin for part in parts),
        tables.merge_columns([*parts]),
        skipped_lines,
        [location for part in parts for location in part.locations],
    )


def _find_name_columns(line: SheetLine, column: str | None) -> list[int]:
    """Return the indexes of the cells of `line` that equal `column`, or else that are the best headers of names."""
    headers = list(map(normalize_header, line.texts))
    for pattern in [re.compile(re.escape(normalize_header(column)))] if column else NAME_HEADERS:
        if indexes := [index for index, header in enumerate(headers) if header and pattern.fullmatch(header)]:
            return indexes
    return []


def _find_location_columns(line: SheetLine) -> list[int | None]:
    headers = list(enumerate(map(normalize_header, line.texts)))
    return [next((index for index, text in headers if pattern.fullmatch(text)), None) for pattern in LOCATION_HEADERS]


def _find_header(sheet: Sheet, source_name: str, column: str | None, *, is_only_sheet: bool) -> Header | None:
    lines = sheet.lines[: 1 if sheet.has_schema else MAX_HEADER_LINE_COUNT]
    is_single_column = all(count_non_empty_cells(line) == 1 for line in lines)
    # A title such as "Clientes" has one cell, so only a single column's header can have one cell too.
    candidates = [
        (index, line) for index, line in enumerate(lines) if is_single_column or count_non_empty_cells(line) > 1
    ]
    is_position = bool(column and re.fullmatch("[1-9][0-9]{0,3}|[A-Za-z]{1,2}", column))
    for index, line in candidates[:3] if is_single_column else candidates:
        if not (column and column.isdecimal()) and (indexes := _find_name_columns(line, column)):
            if len(indexes) > 1:
                message = f"Several columns of {source_name} could hold the names. Select a column."
                raise AnswerError(Code.AMBIGUOUS, message, "column", [line.texts[index] for index in indexes])
            return index, indexes[0]
    first_index = 0 if sheet.has_schema else None
    if column and is_position:
        position = int(column) - 1 if column.isdecimal() else parse_column_letters(column)
        header_indexes = (
            index
            for index, line in candidates
            if _find_name_columns(line, None) or _find_location_columns(line) != [None] * len(LOCATION_HEADERS)
        )
        return (next(header_indexes, first_index), position) if any(line.get_text(position) for line in lines) else None
    if is_single_column and is_only_sheet and not column:
        return first_index, next(index for index, text in enumerate(lines[0].texts) if text)
    return None


def _read_names(sheet: Sheet, header: Header, source_name: str) -> NameList:
    header_index, name_index = header
    header_line = None if header_index is None else sheet.lines[header_index]
    reasons = dict.fromkeys(range(header_index or 0), SkipReason.TITLE)
    data_indexes = range(0 if header_index is None else header_index + 1, len(sheet.lines))
    name_column = CnpjColumn(sheet, (name_index,))
    if not sheet.has_schema and data_indexes:
        texts = header_line.texts if header_line else None
        reasons |= {index: SkipReason.REPEATED_HEADER for index in data_indexes if sheet.lines[index].texts == texts}
        # Only the last line can be a total, because a company may be named Total.
        lines = [sheet.lines[index] for index in data_indexes]
        entries = [ListEntry(line.number, line.get_text(name_index)) for line in lines]
        if len(lines) - 1 in find_total_rows(
            entries, tables.read_columns(name_column, header_line, lines, source_name)
        ):
            reasons[data_indexes[-1]] = SkipReason.TOTAL
    lines = [sheet.lines[index] for index in data_indexes if index not in reasons]
    location_indexes = _find_location_columns(header_line) if header_line else []
    skipped_lines: list[SkippedLine] = [
        tables.build_skipped_line(sheet, sheet.lines[index], reason) for index, reason in reasons.items()
    ]
    origin = f"column {name_index + 1}, with no header"
    if header_line:
        labels = [f"'{header_line.get_text(index)}'" for index in (name_index, *location_indexes) if index is not None]
        origin = f"names in column {labels[0]}" + (f", locations in {', '.join(labels[1:])}" if labels[1:] else "")
    return NameList(
        [ListEntry(line.number, line.get_text(name_index), sheet=sheet.name) for line in lines],
        origin + tables.describe_sheet(sheet),
        tables.assign_unique_names(tables.read_columns(name_column, header_line, lines, source_name)),
        skipped_lines,
        [
            ListedLocation(*("" if index is None else line.get_text(index) for index in location_indexes))
            for line in lines
        ],
    )
