"""Extract the list from sheets. Every non-blank line becomes an entry, the header, or a named skipped line."""

import re
from collections.abc import Iterable
from dataclasses import replace
from difflib import SequenceMatcher

from rfb_assets.queries.cells import ListColumn
from rfb_assets.queries.cnpj import (
    SHORT_NUMBER_NOTE,
    CnpjList,
    ListEntry,
    LookupStatus,
    SkippedLine,
    SkipReason,
    parse_entry,
    reject_placeholders,
)
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.input_files.columns import CnpjColumn, find_candidates, is_identifier, resembles_identifier
from rfb_assets.queries.input_files.headers import count_non_empty_cells, normalize_header
from rfb_assets.queries.input_files.limits import MAX_COLUMN_COUNT, TOO_LARGE_ADVICE
from rfb_assets.queries.input_files.number_formats import parse_column_letters
from rfb_assets.queries.input_files.sheets import Sheet, SheetLine
from rfb_assets.queries.input_files.totals import find_total_rows
from rfb_assets.queries.input_files.type_inference import infer_types
from rfb_assets.queries.name_list import MATCH_ADVICE

COLUMN_LETTERS = re.compile("[A-Za-z]{1,2}")
ROOT_HEADER = re.compile(r"\b(raiz(es)?|basico|base)\b")
MAX_SUGGESTION_COUNT = 30
MAX_SKIPPED_TEXT_LENGTH = 1000
# This pattern matches Markdown's code fences and table rules, as in a list that was pasted from a chat.
MARKUP = re.compile(r"```\w*|(:?-{3,}:?)+")


def extract_list(sheets: list[Sheet], source_name: str, column: str | None = None) -> CnpjList:
    """Return the list of CNPJs in `sheets`. `column` is a header, a 1-based index or a column letter."""
    sheets = [sheet for sheet in sheets if sheet.lines]
    requested_column = resolve_column(sheets, column)
    lists, skipped_lines = [], []
    for sheet in sheets:
        part = _extract_sheet(sheet, source_name, requested_column, is_only_sheet=len(sheets) == 1)
        if part and part.entries:
            lists.append(part)
            skipped_lines += part.skipped_lines
        else:
            skipped_lines.append(build_skipped_line(sheet, sheet.lines[0], SkipReason.SHEET))
    if not lists:
        raise _build_no_list_error(sheets, source_name, column)
    entries = [entry for part in lists for entry in part.entries]
    return CnpjList(entries, "; ".join(part.origin for part in lists), merge_columns(lists), skipped_lines)


def resolve_column(sheets: Iterable[Sheet], column: str | None) -> str | int | None:
    """Return `column` as a header or a column index. A header named "B" takes precedence over the letter B."""
    if not (column := (column or "").strip()):
        return None
    if column.isdecimal() and len(column) <= len(str(MAX_COLUMN_COUNT)):
        return int(column) - 1
    if COLUMN_LETTERS.fullmatch(column) and not any(find_candidates(sheet, column) for sheet in sheets):
        return parse_column_letters(column)
    return column


def _extract_sheet(
    sheet: Sheet, source_name: str, requested_column: str | int | None, *, is_only_sheet: bool
) -> CnpjList | None:
    candidates = find_candidates(sheet, requested_column)
    best_candidate = max(candidates, key=lambda column: column.sort_key, default=None)
    if not best_candidate or not (
        best_candidate.sort_key.is_likely_cnpj_column
        or (is_only_sheet and _is_fallback_column(best_candidate, requested_column is not None))
    ):
        return None
    tied_candidates = [
        candidate
        for candidate in candidates
        if candidate.sort_key[:3] == best_candidate.sort_key[:3]
        and any(map(is_identifier, candidate.sample[best_candidate.data_start_index :]))
    ]
    # Columns that hold the same identifiers, such as a CNPJ and its joined parts, are not ambiguous.
    if all(_get_identifiers(candidate) == _get_identifiers(best_candidate) for candidate in tied_candidates):
        return _read_table(best_candidate, source_name)
    if all(candidate.sort_key.has_mostly_full_cnpjs for candidate in tied_candidates) and (
        grid := _read_grid(tied_candidates)
    ):
        return grid
    message = f"Several columns of {source_name}{describe_sheet(sheet)} could hold the CNPJs. Select a column."
    has_unique_names = len({normalize_header(candidate.name) for candidate in tied_candidates}) == len(tied_candidates)
    choices = [candidate.name if has_unique_names else candidate.column_number for candidate in tied_candidates]
    raise AnswerError(Code.AMBIGUOUS, message, "column", choices)


def _is_fallback_column(column: CnpjColumn, is_requested: bool) -> bool:
    """Return whether to use `column` although it is not a likely CNPJ column.

    A single-column list may hold only invalid entries or roots. In a wider table, numbers need sort_key.
    """
    is_single_column = all(
        count_non_empty_cells(line) == 1 and not _has_delimited_text(line) for line in column.sheet.lines
    )
    if is_requested or is_single_column:
        return any(map(resembles_identifier, column.non_empty_entries))
    is_root_table = bool(column.sort_key.identifier_count) and column.data_start_index == 0
    return column.has_complete_cnpj or is_root_table


def _has_delimited_text(line: SheetLine) -> bool:
    return bool(re.search(r"[\t|]|,\s*[^\W\d]", line.texts[0]))


def _get_identifiers(column: CnpjColumn) -> list[str | None]:
    return [entry.cnpj or entry.root if is_identifier(entry) else None for entry in column.sample]


def _read_grid(columns: list[CnpjColumn]) -> CnpjList | None:
    """Read several CNPJs per line from `columns`, if the sheet has no header and no other data."""
    sheet, start_index = columns[0].sheet, min(column.data_start_index for column in columns)
    if any(column.header_index is not None for column in columns):
        return None
    lines = sheet.lines[start_index:]
    entries = [parse_entry(text, line.number, sheet.name) for line in lines for text in line.texts if text]
    if not all(map(resembles_identifier, entries)):
        return None
    titles = [build_skipped_line(sheet, line, SkipReason.TITLE) for line in sheet.lines[:start_index]]
    return CnpjList(reject_placeholders(entries, expects_roots=False), f"every cell{describe_sheet(sheet)}", {}, titles)


def _read_table(column: CnpjColumn, source_name: str) -> CnpjList:
    sheet = column.sheet
    header = None if column.header_index is None else sheet.lines[column.header_index]
    lines, skipped_lines = [], []
    for index, line in enumerate(sheet.lines):
        if line is not header:
            if reason := _get_skip_reason(column, index, header):
                skipped_lines.append(build_skipped_line(sheet, line, reason))
            else:
                lines.append(line)
    entries = [parse_entry(column.get_text(line), line.number, sheet.name) for line in lines]
    columns = read_columns(column, header, lines, source_name)
    if total_indexes := set() if sheet.has_schema else find_total_rows(entries, columns):
        skipped_lines += [build_skipped_line(sheet, lines[index], SkipReason.TOTAL) for index in total_indexes]
        entries = _drop_indexes(entries, total_indexes)
        columns = [
            replace(input_column, cells=_drop_indexes(input_column.cells, total_indexes)) for input_column in columns
        ]
    positions = "+".join(str(index + 1) for index in column.indexes)
    names = "+".join(header.get_text(index) for index in column.indexes) if header else ""
    origin = f"column '{names}'" if names else f"column {positions}"
    origin += describe_sheet(sheet) + (f", with the header on line {header.number}" if header else ", with no header")
    expects_roots = bool(ROOT_HEADER.search(normalize_header(column.header)))
    entries = _reject_short_numbers(reject_placeholders(entries, expects_roots=expects_roots), column)
    return CnpjList(
        entries,
        origin,
        assign_unique_names(columns),
        sorted(skipped_lines, key=lambda skipped_line: skipped_line.line),
    )


def _get_skip_reason(column: CnpjColumn, index: int, header: SheetLine | None) -> SkipReason | None:
    line = column.sheet.lines[index]
    if column.sheet.has_schema:
        return None
    if index < column.data_start_index:
        return None if is_identifier(column.sample[index]) else SkipReason.TITLE
    if header and line.texts == header.texts:
        return SkipReason.REPEATED_HEADER
    return SkipReason.MARKUP if column.sheet.delimiter and MARKUP.fullmatch("".join(line.texts)) else None


def read_columns(
    column: CnpjColumn, header: SheetLine | None, lines: list[SheetLine], source_name: str
) -> list[ListColumn]:
    """Return every column that has a header or a value."""
    indexes = {index for line in [*lines, *filter(None, [header])] for index, text in enumerate(line.texts) if text}
    if len(indexes) > MAX_COLUMN_COUNT:
        message = f"{source_name} has {len(indexes):,} columns, and the limit is {MAX_COLUMN_COUNT}. {TOO_LARGE_ADVICE}"
        raise AnswerError(Code.TOO_LARGE, message)
    columns = [
        ListColumn(
            " ".join((header.get_text(index) if header else "").replace("\0", "").split()) or f"coluna_{index + 1}",
            [line.get_cell(index) for line in lines],
            is_identifier=index in column.indexes,
        )
        for index in sorted(indexes)
    ]
    return infer_types(columns, column.sheet.delimiter) if column.sheet.delimiter else columns


def assign_unique_names(columns: list[ListColumn]) -> dict[str, ListColumn]:
    """Key `columns` by unique names. A list's only column is omitted, since `entrada` has the same values."""
    columns_by_name: dict[str, ListColumn] = {}
    for position, column in enumerate(columns, 1):
        name = column.header
        while name in columns_by_name:
            name += f"_{position}"
        columns_by_name[name] = column
    return columns_by_name if len(columns_by_name) > 1 else {}


def merge_columns(lists: list[CnpjList]) -> dict[str, ListColumn]:
    merged: dict[str, ListColumn] = {}
    row_count = 0
    for part in lists:
        for name, column in part.columns.items():
            merged.setdefault(name, replace(column, cells=[None] * row_count)).cells.extend(column.cells)
        row_count += len(part.entries)
        for column in merged.values():
            column.cells.extend([None] * (row_count - len(column.cells)))
    return merged


def _reject_short_numbers(entries: list[ListEntry], column: CnpjColumn) -> list[ListEntry]:
    """Mark short numbers as invalid if `column` has mostly full CNPJs and `entries` has no 8-character root."""
    if not column.sort_key.has_mostly_full_cnpjs or any(entry.root and is_identifier(entry) for entry in entries):
        return entries
    return [
        replace(entry, root=None, problem=LookupStatus.INVALID, note=SHORT_NUMBER_NOTE)
        if entry.root and entry.note and not entry.cnpj
        else entry
        for entry in entries
    ]


def _build_no_list_error(sheets: list[Sheet], source_name: str, column: str | None) -> AnswerError:
    if not column:
        message = f"Found no CNPJ in {source_name}. Expected one CNPJ per line, or a column headed CNPJ. {MATCH_ADVICE}"
        return AnswerError(Code.UNKNOWN, message)
    candidates = [candidate for sheet in sheets for candidate in find_candidates(sheet, None)]
    names: list[str] = []
    if best_candidate := max(candidates, key=lambda candidate: candidate.sort_key, default=None):
        header_texts = (
            [] if best_candidate.header_index is None else best_candidate.sheet.lines[best_candidate.header_index].texts
        )
        names = [*filter(None, header_texts)] or [
            candidate.name for candidate in candidates if candidate.sheet is best_candidate.sheet
        ]
    normalized_column = normalize_header(column)
    names.sort(key=lambda name: -SequenceMatcher(None, normalized_column, normalize_header(name)).ratio())
    message = f"{source_name} has no column '{column}' with CNPJs."
    return AnswerError(Code.UNKNOWN, message, "column", list(dict.fromkeys(names))[:MAX_SUGGESTION_COUNT])


def build_skipped_line(sheet: Sheet, line: SheetLine, reason: SkipReason) -> SkippedLine:
    return SkippedLine(sheet.name, line.number, reason, " | ".join(filter(None, line.texts))[:MAX_SKIPPED_TEXT_LENGTH])


def _drop_indexes[T](items: list[T], indexes: set[int]) -> list[T]:
    return [item for index, item in enumerate(items) if index not in indexes]


def describe_sheet(sheet: Sheet) -> str:
    return f" of sheet '{sheet.name}'" if sheet.name else ""
