"""Select the column that holds the CNPJs, or the columns that hold their parts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from rfb_assets.identifiers import CNPJ_LENGTH, ROOT_LENGTH, is_valid_cnpj
from rfb_assets.queries.cnpj import WRONG_CHECK_DIGITS_NOTE, ListEntry, LookupStatus, parse_entry
from rfb_assets.queries.input_files.headers import (
    CNPJ_TERM,
    MAX_HEADER_LINE_COUNT,
    TableShape,
    is_identifier_label,
    normalize_header,
    score_header,
)
from rfb_assets.queries.input_files.limits import MAX_COLUMN_COUNT
from rfb_assets.queries.input_files.sheets import Sheet, SheetLine

SAMPLE_LINE_COUNT = 500
# The character widths of the root, order and check digits, as in RFB's files. Two parts may share a column.
PART_WIDTHS = ((8, 4, 2), (8, 6), (12, 2))
PART_HEADERS = tuple(map(re.compile, (r"\b(basico|base|raiz)\b|^cnpj$", r"\b(ordem|filial)\b", r"\b(dv|digitos?)\b")))
PART_PUNCTUATION = str.maketrans("", "", ".-/' ")
MIN_SPLIT_MATCH_COUNT = 3


class ColumnSortKey(NamedTuple):
    """The sort key of a candidate column. Valid check digits rank first, since phones and CEPs have none."""

    is_likely_cnpj_column: bool
    has_mostly_full_cnpjs: bool
    is_labeled: bool
    identifier_count: int
    has_cnpj_header: bool
    has_identifier_header: bool


@dataclass(frozen=True)
class CnpjColumn:
    """A candidate for the CNPJ column, evaluated on the sheet's first lines."""

    sheet: Sheet
    indexes: tuple[int, ...]
    part_widths: tuple[int, ...] = ()  # the width of each part, if the CNPJ is split over several `indexes`
    requested_header: str | None = None

    def get_text(self, line: SheetLine) -> str:
        return self.join_parts(line) if self.part_widths else line.get_text(self.indexes[0])

    def join_parts(self, line: SheetLine) -> str:
        """Join the CNPJ's parts in `line`, restoring their leading zeros.

        A root whose other parts are empty stays a root.
        """
        texts = [line.get_text(index) for index in self.indexes]
        parts = [text.translate(PART_PUNCTUATION) for text in texts]
        has_valid_widths = all(0 < len(part) <= width for part, width in zip(parts, self.part_widths, strict=True))
        if has_valid_widths and parts[-1][-1].isdigit():
            return "".join(map(str.zfill, parts, self.part_widths, strict=True))
        return "/".join(texts) if any(parts[1:]) else texts[0]

    @cached_property
    def sample(self) -> list[ListEntry]:
        return list(map(cache(parse_entry), map(self.get_text, self.sheet.lines[:SAMPLE_LINE_COUNT])))

    @cached_property
    def shape(self) -> TableShape:
        lines = self.sheet.lines[:SAMPLE_LINE_COUNT]
        data_lines = [
            line for line, entry in zip(lines, self.sample, strict=True) if entry.text and is_identifier(entry)
        ]
        return TableShape(data_lines or lines[len(lines) // 2 :])

    @cached_property
    def header_index(self) -> int | None:
        if self.sheet.has_schema:
            return 0
        scores = {}
        identifier_count = 0
        for index, entry in enumerate(self.sample[:MAX_HEADER_LINE_COUNT]):
            line = self.sheet.lines[index]
            text = line.get_text(self.indexes[0])
            is_label = bool(text) and (self.is_requested(text) or is_identifier_label(text))
            # A letterhead may hold its company's CNPJ, so a label also counts below the first identifier.
            if (identifier_count := identifier_count + (is_identifier(entry) and not is_label)) > 1:
                break
            is_candidate = is_label or not (identifier_count or resembles_identifier(entry))
            if is_candidate and (score := score_header(line, self.indexes[0], self.shape, is_label)):
                scores[index] = score
        return max(scores, key=scores.__getitem__, default=None)

    @cached_property
    def header(self) -> str:
        return "" if self.header_index is None else self.sheet.lines[self.header_index].get_text(self.indexes[0])

    @cached_property
    def data_start_index(self) -> int:
        """Return the index of the first data line: the line after the header, or else the first non-title line."""
        if self.header_index is not None:
            return self.header_index + 1
        is_data = (
            resembles_identifier(entry) or self.shape.is_full_width(line)
            for entry, line in zip(self.sample, self.sheet.lines, strict=False)
        )
        return next((index for index, matches in enumerate(is_data) if matches), 0)

    @cached_property
    def non_empty_entries(self) -> list[ListEntry]:
        return [entry for entry in self.sample[self.data_start_index :] if entry.text]

    @cached_property
    def sort_key(self) -> ColumnSortKey:
        identifiers = list(filter(is_identifier, self.non_empty_entries))
        full_count = sum(not entry.root for entry in identifiers)
        # Eight unpunctuated digits may be an order number or a CEP, and 1% of such numbers have valid check digits.
        unambiguous_count = sum(not (entry.root and entry.text.isdigit()) for entry in identifiers)
        has_rows = self.data_start_index < len(self.sheet.lines)
        has_cnpj_header = bool(CNPJ_TERM.search(normalize_header(self.header))) or self.is_requested(self.header)
        has_identifier_like_values = any(map(resembles_identifier, self.non_empty_entries))
        is_labeled = has_cnpj_header and has_rows and (has_identifier_like_values or is_identifier_label(self.header))
        is_labeled_document = is_identifier_label(self.header) and self.has_complete_cnpj
        return ColumnSortKey(
            is_likely_cnpj_column=is_labeled
            or is_labeled_document
            or 10 * unambiguous_count > len(self.non_empty_entries),
            has_mostly_full_cnpjs=2 * full_count >= sum(map(resembles_identifier, self.non_empty_entries)) > 0,
            is_labeled=is_labeled and bool(identifiers),
            identifier_count=len(identifiers),
            has_cnpj_header=is_labeled,
            has_identifier_header=is_identifier_label(self.header),
        )

    @property
    def has_complete_cnpj(self) -> bool:
        return any(entry.cnpj and len(entry.text) >= CNPJ_LENGTH for entry in self.non_empty_entries)

    @property
    def name(self) -> str:
        """Return a value of the `column` parameter that selects this column."""
        return self.header or self.column_number

    @property
    def column_number(self) -> str:
        return str(self.indexes[0] + 1)

    def is_requested(self, text: str) -> bool:
        if not (self.requested_header and text):
            return False
        return (normalize_header(text) or text) == (normalize_header(self.requested_header) or self.requested_header)


def find_candidates(sheet: Sheet, requested_column: str | int | None) -> list[CnpjColumn]:
    """Return the candidate columns of `sheet`. A split CNPJ replaces the candidates for its parts.

    `requested_column` is a header or a column index that restricts the candidates.
    """
    sample = sheet.lines[:SAMPLE_LINE_COUNT]
    width = min(max((len(line.texts) for line in sample), default=0), MAX_COLUMN_COUNT)
    header = requested_column if isinstance(requested_column, str) else None
    candidates = {index: CnpjColumn(sheet, (index,), (), header) for index in range(width)}
    for split in _find_split_columns(sheet, width, header):
        if all(index in candidates and not candidates[index].part_widths for index in split.indexes):
            candidates = {index: column for index, column in candidates.items() if index not in split.indexes}
            candidates[split.indexes[0]] = split
    columns = [candidates[index] for index in sorted(candidates)]
    if isinstance(requested_column, int):
        return [column for column in columns if requested_column in column.indexes]
    return [column for column in columns if header is None or column.is_requested(column.header)]


def _find_split_columns(sheet: Sheet, width: int, requested_header: str | None) -> Iterator[CnpjColumn]:
    """Yield the columns that are named as a CNPJ's parts, then adjacent columns that form valid CNPJs."""
    first_lines = sheet.lines[:MAX_HEADER_LINE_COUNT]
    for line in first_lines:
        headers = [normalize_header(text) for text in line.texts[:width]]
        matches = [[index for index, text in enumerate(headers) if pattern.search(text)] for pattern in PART_HEADERS]
        if all(matches):
            # A "cnpj_basico" column takes precedence over a "cnpj" column in the same header.
            root_index = min(matches[0], key=lambda index: headers[index] == "cnpj")
            indexes = (root_index, matches[1][0], matches[2][0])
            column = CnpjColumn(sheet, indexes, PART_WIDTHS[0], requested_header)
            has_cnpj_headers = all(CNPJ_TERM.search(headers[index]) for index in indexes)
            if len(set(indexes)) == len(indexes) and (has_cnpj_headers or _has_valid_parts(column, first_lines, 1)):
                yield column
            break
    for widths in PART_WIDTHS:
        for start in range(width - len(widths) + 1):
            column = CnpjColumn(sheet, tuple(range(start, start + len(widths))), widths, requested_header)
            if _has_valid_parts(column, first_lines, MIN_SPLIT_MATCH_COUNT):
                yield column


def _has_valid_parts(column: CnpjColumn, lines: list[SheetLine], min_match_count: int) -> bool:
    """Return whether most of `lines` join into valid CNPJs in `column`.

    1% of arbitrary numbers pass the check digits, so with fewer than `min_match_count` matches the parts must also have
    their full width.
    """
    numeric_lines = (line for line in lines if line.get_text(column.indexes[-1])[-1:].isdigit())
    sample = list(islice(numeric_lines, 20))
    matches = [line for line in sample if is_valid_cnpj(column.join_parts(line).upper())]
    has_full_width = any(
        len(line.get_text(column.indexes[0])) >= column.part_widths[0]
        and (len(column.indexes) > 2 or len(line.get_text(column.indexes[1])) >= column.part_widths[1])
        for line in matches
    )
    return 2 * len(matches) > len(sample) and (len(matches) >= min_match_count or has_full_width)


def is_identifier(entry: ListEntry) -> bool:
    """Return whether `entry` is a CNPJ or a root. Short numbers and eight-letter words are excluded."""
    if entry.root:
        return len(entry.text) >= ROOT_LENGTH and not entry.note and sum(map(str.isdigit, entry.root)) > 2
    return bool(entry.cnpj) or entry.problem in (LookupStatus.ROUNDED, LookupStatus.AMBIGUOUS)


def resembles_identifier(entry: ListEntry) -> bool:
    """Return whether `entry` is an identifier, a mistyped CNPJ, or another value that is mostly digits."""
    is_mostly_digits = sum(map(str.isdigit, entry.text)) > sum(map(str.isalpha, entry.text))
    return is_mostly_digits or is_identifier(entry) or (entry.note == WRONG_CHECK_DIGITS_NOTE and " " not in entry.text)
