"""Find a table's header among the lines above its first CNPJ.

A line is scored by its width and its cell types. Ties go to the earliest line, so an ambiguous line is returned
as a row instead of being skipped as a title.
"""

import re
import unicodedata
from collections.abc import Sequence
from statistics import median_low

from rfb_assets.identifiers import CNPJ_LENGTH
from rfb_assets.queries.cnpj import parse_entry
from rfb_assets.queries.input_files.sheets import SheetLine
from rfb_assets.queries.input_files.type_inference import is_number_or_date

MAX_HEADER_LINE_COUNT = 50
SHAPE_SAMPLE_SIZE = 50
# These patterns apply to the output of normalize_header.
CNPJ_TERM = re.compile(r"c ?n ?p ?j|^raiz(es)?$")
_IDENTIFIER_WORD = r"(c ?n ?p ?js?|cpfs?|cgc|raiz(es)?|doc(umento)?s?|document|inscricao|tax ?id)"
_QUALIFIER_WORD = (
    r"(n[or]?|nro|num(ero)?|cod(igo)?|d[aeo]s?|e|ou|mf|basico|base|completo|federal|matriz|filial"
    r"|(fornecedor|cliente|empresa|emitente|destinatario|tomador|prestador|favorecido|credor|sacado)(e?s)?)"
)
IDENTIFIER_LABEL = re.compile(rf"({_QUALIFIER_WORD} )*{_IDENTIFIER_WORD}( ({_IDENTIFIER_WORD}|{_QUALIFIER_WORD}))*")
PERIOD_LABEL = re.compile(r"20[0-9]{2}(-[0-9]{2}-01)?|01/[0-9]{2}/20[0-9]{2}")
MISSING_VALUE = re.compile(r"(sem|nao|aguardando|pendente|isento|n ?[ad]|s ?n|null|none|a (confirmar|definir))( .*)?")


def normalize_header(text: str) -> str:
    """Return the lowercase words of `text`, without accents or punctuation."""
    unaccented = "".join(
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )
    return " ".join(re.findall(r"[^\W_]+", unaccented.casefold()))


def is_identifier_label(text: str) -> bool:
    """Return whether `text` is a label such as "CPF/CNPJ" or "Nº do documento", unlike "sem CNPJ"."""
    return bool(IDENTIFIER_LABEL.fullmatch(normalize_header(text)))


def count_non_empty_cells(line: SheetLine) -> int:
    return len(line.texts) - line.texts.count("")


class TableShape:
    """The typical width and the numeric columns of a table's data lines."""

    def __init__(self, data_lines: Sequence[SheetLine]) -> None:
        data_lines = data_lines[:SHAPE_SAMPLE_SIZE]
        self.width = median_low(map(count_non_empty_cells, data_lines)) if data_lines else 1
        self._data_lines = data_lines

    def is_full_width(self, line: SheetLine) -> bool:
        """Return whether `line` has about as many filled cells as a data line. A title has one or only a few."""
        return count_non_empty_cells(line) >= max(min(self.width, 2), self.width / 2)

    def is_numeric_column(self, index: int) -> bool:
        texts = [text for line in self._data_lines if (text := line.get_text(index))]
        return 2 * sum(map(is_number_or_date, texts)) > len(texts)


def score_header(
    line: SheetLine, column_index: int, shape: TableShape, is_label: bool
) -> tuple[bool, bool, int] | None:
    """Rank `line` as the header of the CNPJs in `column_index`, or return None if it is a title or a data row.

    `is_label` is whether the cell at `column_index` is an identifier label, or the header that the user requested.
    """
    other_texts = {index: text for index, text in enumerate(line.texts) if text and index != column_index}
    normalized_header = normalize_header(line.get_text(column_index))
    values = [text for text in other_texts.values() if is_number_or_date(text) or _is_cnpj(text)]
    if is_label or CNPJ_TERM.match(normalized_header):  # such a header may name its other columns by year or month
        values = [text for text in values if not PERIOD_LABEL.fullmatch(text)]
    has_header_shape = shape.is_full_width(line) and not values
    coverage = min(count_non_empty_cells(line), shape.width)
    if is_label:
        return has_header_shape, True, coverage
    if not has_header_shape or MISSING_VALUE.fullmatch(normalized_header):
        return None
    labels_numeric_column = any(map(shape.is_numeric_column, other_texts))
    return (labels_numeric_column, False, coverage) if normalized_header or labels_numeric_column else None


def _is_cnpj(text: str) -> bool:
    return len(text) >= CNPJ_LENGTH and bool(parse_entry(text).cnpj)
