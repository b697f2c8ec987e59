"""Recognize total rows by their arithmetic, since a supplier may be named "Total" or "Soma"."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.queries.cells import Cell, ListColumn, get_number
from rfb_assets.queries.cnpj import ListEntry
from rfb_assets.queries.input_files.columns import is_identifier
from rfb_assets.queries.input_files.headers import normalize_header

TOTAL_WORD = re.compile(r"\b((sub ?)?tota(l|is)|soma|sum|contagem|quantidade|qtde?|count)\b")
TOTAL_LABEL = re.compile(rf"(grand )?{TOTAL_WORD.pattern}( geral| d[eao]s? \w+)?( [0-9]+( \w+)?)?")
SUM_LABELS = ("soma", "sum")
ROUNDING_TOLERANCE = 0.0051  # the tolerance per summed row, whose amount may have been rounded to cents


@dataclass
class RunningTotal:
    row_count: int = 0
    sums: Counter[int] = field(default_factory=Counter)

    def add_row(self, numbers: dict[int, float]) -> None:
        self.row_count += 1
        self.sums.update(numbers)

    def matches_sum(self, numbers: dict[int, float]) -> bool:
        tolerance = ROUNDING_TOLERANCE * self.row_count
        return any(
            number and index in self.sums and abs(self.sums[index] - number) <= min(tolerance, abs(number) / 1000)
            for index, number in numbers.items()
        )


def find_total_rows(entries: Sequence[ListEntry], columns: Sequence[ListColumn]) -> set[int]:
    """Return the indexes of the rows that summarize the rows above them. Rows with a CNPJ are excluded."""
    has_identifier = list(map(_has_identifier, entries))
    if all(has_identifier):
        return set()
    last_identifier_index = max((index for index, is_present in enumerate(has_identifier) if is_present), default=-1)
    grand_total, section_total = RunningTotal(), RunningTotal()
    total_indexes = set()
    for index, entry in enumerate(entries):
        cells = [column.cells[index] for column in columns if not column.is_identifier]
        numbers = {
            column_index: number for column_index, cell in enumerate(cells) if (number := get_number(cell)) is not None
        }
        is_trailing = index > last_identifier_index
        if not has_identifier[index] and _is_total(entry, cells, numbers, (grand_total, section_total), is_trailing):
            total_indexes.add(index)
            section_total = RunningTotal()
        else:
            grand_total.add_row(numbers)
            section_total.add_row(numbers)
    return total_indexes


def _has_identifier(entry: ListEntry) -> bool:
    """Return whether `entry` marks a data row: a CNPJ, a root, a mistyped CNPJ or a CPF."""
    return is_identifier(entry) or sum(map(str.isdigit, entry.text)) >= ROOT_LENGTH


def _is_total(
    entry: ListEntry, cells: list[Cell], numbers: dict[int, float], totals: tuple[RunningTotal, ...], is_trailing: bool
) -> bool:
    texts = [normalize_header(text) for text in (entry.text, *cells) if isinstance(text, str)]
    labels = [text for text in texts if text and not text.isdigit()]
    if not labels:
        has_only_numbers = is_trailing and not entry.text and len(numbers) == sum(cell is not None for cell in cells)
        return has_only_numbers and any(total.row_count > 1 and total.matches_sum(numbers) for total in totals)
    if not any(map(TOTAL_WORD.search, labels)):
        return False
    # A match with one preceding row is weak evidence: two suppliers often have the same amount.
    is_plain_label = all(map(TOTAL_LABEL.fullmatch, labels))
    is_subtotal = any(label.startswith("sub") for label in labels)
    min_row_count = 1 if is_subtotal or (is_plain_label and is_trailing) else 2
    if any(total.row_count >= min_row_count and total.matches_sum(numbers) for total in totals):
        return True
    if not (is_trailing and is_plain_label) or labels[0] in SUM_LABELS:
        return False
    return all(any(number == total.row_count for total in totals) for number in numbers.values())
