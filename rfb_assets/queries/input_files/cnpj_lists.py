"""Read a list of CNPJs, or of company names, from a file, within a memory limit and a timeout."""

from functools import partial
from itertools import islice
from pathlib import Path

from rfb_assets.queries.cnpj import CnpjList
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.input_files.columns import SAMPLE_LINE_COUNT, find_candidates
from rfb_assets.queries.input_files.limits import MAX_FILE_BYTES, MEGABYTE, ParseLimits
from rfb_assets.queries.input_files.name_tables import choose_delimiter, extract_names
from rfb_assets.queries.input_files.sheets import (
    DELIMITERS,
    WORKBOOK_SIGNATURES,
    Sheet,
    decode_text,
    read_workbook,
    split_lines,
)
from rfb_assets.queries.input_files.tables import extract_list
from rfb_assets.queries.input_files.worker import run_with_limits

# A text file is uncompressed, so a small text file is parsed without the cost of starting a subprocess.
MAX_IN_PROCESS_BYTES = 32_000


def read_list(path: Path, column: str | None = None, *, has_names: bool = False) -> CnpjList:
    """Read the list of CNPJs at `path`, or with `has_names` a `NameList`.

    `column` is a header, a 1-based index or a column letter. It is needed only if several columns hold CNPJs.
    """
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise AnswerError(Code.INVALID, f"Cannot read {path}: {error.strerror}.") from error
    return parse_list(data, str(path), column, has_names=has_names)


def parse_list(data: bytes, file_name: str, column: str | None = None, *, has_names: bool = False) -> CnpjList:
    """Parse `data`, the content of `file_name`, as `read_list` does.

    A workbook or a large file is parsed in a subprocess.
    """
    if len(data) > MAX_FILE_BYTES:
        message = (
            f"{file_name} is over the size limit of {MAX_FILE_BYTES // MEGABYTE} MB. Keep only its CNPJs, or split it."
        )
        raise AnswerError(Code.TOO_LARGE, message)
    if not data:
        raise AnswerError(
            Code.UNKNOWN, f"Found no {'names' if has_names else 'CNPJ'} in {file_name}: the file is empty."
        )
    limits = ParseLimits.from_file_size(len(data))
    parse = partial(_parse_names if has_names else parse_in_process, data, file_name, column, limits)
    is_small_text = len(data) <= MAX_IN_PROCESS_BYTES and not data.startswith(WORKBOOK_SIGNATURES)
    return parse() if is_small_text else run_with_limits(parse, limits, file_name)


def parse_in_process(data: bytes, file_name: str, column: str | None, limits: ParseLimits) -> CnpjList:
    """Parse `data` within the cell and character counts of `limits`.

    `parse_list` adds the memory limit and the timeout.
    """
    if data.startswith(WORKBOOK_SIGNATURES):
        return extract_list(read_workbook(data, file_name, limits), file_name, column)
    physical_lines = decode_text(data, file_name)
    delimiters = [delimiter for delimiter in DELIMITERS if any(delimiter in line for line in physical_lines)]
    scores = {
        delimiter: _score_delimiter(physical_lines, delimiter)
        for delimiter in dict.fromkeys([DELIMITERS[0], *delimiters])
    }
    # A space also splits a CNPJ out of a cell, so it is discarded if a delimiter other than a comma
    # yields a CNPJ column.
    if any(scores[delimiter][0] for delimiter in delimiters if delimiter not in ", "):
        scores.pop(" ", None)
    delimiter = max(scores, key=scores.__getitem__)
    return extract_list([_split_sheet(physical_lines, delimiter, file_name, limits)], file_name, column)


def _parse_names(data: bytes, file_name: str, column: str | None, limits: ParseLimits) -> CnpjList:
    if data.startswith(WORKBOOK_SIGNATURES):
        return extract_names(read_workbook(data, file_name, limits), file_name, column)
    physical_lines = decode_text(data, file_name)
    sheet = _split_sheet(physical_lines, choose_delimiter(physical_lines, column), file_name, limits)
    return extract_names([sheet], file_name, column)


def _split_sheet(physical_lines: list[str], delimiter: str, file_name: str, limits: ParseLimits) -> Sheet:
    lines = list(split_lines(physical_lines, delimiter))
    limits.validate_cell_count(file_name, len(lines), max((len(line.texts) for line in lines), default=0))
    return Sheet(None, lines, delimiter)


def _score_delimiter(physical_lines: list[str], delimiter: str) -> tuple[bool, bool, int]:
    """Return a sort key for how well `delimiter` isolates a column of CNPJs in `physical_lines`."""
    sample = Sheet(None, list(islice(split_lines(physical_lines, delimiter), SAMPLE_LINE_COUNT)), delimiter)
    sort_keys = [column.sort_key for column in find_candidates(sample, None)]
    return max(
        (
            (sort_key.is_likely_cnpj_column, sort_key.has_mostly_full_cnpjs, sort_key.identifier_count)
            for sort_key in sort_keys
        ),
        default=(False, False, 0),
    )
