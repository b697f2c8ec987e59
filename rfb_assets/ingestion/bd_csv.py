"""Parse a Base dos Dados CSV, in BD's dialect or as exported by a spreadsheet."""

import csv
import io
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rfb_assets.errors import RfbError
from rfb_assets.source_schemas import BdTable
from rfb_assets.sources.ibge import read_zipped_csv

# A CSV record must fit in one read block, and a polygon value can be several megabytes.
BLOCK_BYTES = 32 << 20
SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20
MAX_HEADER_CHARACTERS = 4096
# The null markers of R, pandas and IBGE in numeric columns.
NULL_MARKERS = ["NA", "N/A", "NULL", "NAN", "-", ".", "..", "...", "X"]


@dataclass(frozen=True)
class CsvHeader:
    line_index: int
    separator: str
    column_names: list[str]


def read_bd_csv(path: Path, table: BdTable) -> pa.Table:
    """Read `path` with all columns as strings. Empty rows are dropped, and `table`'s columns are normalized."""
    try:
        header = _find_header(path, table)
        rows = pyarrow.csv.read_csv(
            _open_csv(path),
            pyarrow.csv.ReadOptions(
                block_size=BLOCK_BYTES, skip_rows=header.line_index + 1, column_names=header.column_names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            pyarrow.csv.ConvertOptions(default_column_type=pa.string()),
        )
    except (UnicodeError, pa.ArrowInvalid, csv.Error, OSError) as error:
        raise RfbError(f"{path.name} cannot be read as CSV in UTF-8: {str(error)[:200]}.") from error
    columns = {
        name: _trim_to_null(rows[name]) for name in header.column_names if name and header.column_names.count(name) == 1
    }
    columns |= {name: _normalize_text(columns[name]) for name in table.columns}
    columns |= {name: _normalize_numbers(columns[name]) for name in table.numeric_ranges}
    return pa.table(columns).filter(reduce(pc.or_, map(pc.is_valid, columns.values())))


def _open_csv(path: Path) -> pa.NativeFile:
    """Return a UTF-8 stream of a `.csv.gz`, or of the CSV in IBGE's zip."""
    return pa.BufferReader(read_zipped_csv(path).encode()) if path.suffix == ".zip" else pa.input_stream(path)


def _find_header(path: Path, table: BdTable) -> CsvHeader:
    """Return the header candidate, by line and separator, that matches the most columns of `table`."""
    with io.TextIOWrapper(_open_csv(path), encoding="utf-8-sig") as file:
        lines = [line[:MAX_HEADER_CHARACTERS] for line in islice(file, MAX_TITLE_LINES + 1)] or [""]
    candidates = (
        CsvHeader(line_index, separator, ["_".join(name.lower().split()) for name in _split_line(line, separator)])
        for line_index, line in enumerate(lines)
        for separator in SEPARATORS
    )
    header = max(candidates, key=lambda candidate: len(set(candidate.column_names).intersection(table.columns)))
    if missing_columns := [name for name in table.columns if name not in header.column_names]:
        raise RfbError(f"{path.name} lacks the columns {', '.join(missing_columns)}.")
    if duplicate_columns := [name for name in table.columns if header.column_names.count(name) > 1]:
        raise RfbError(f"{path.name} has more than one column named {', '.join(duplicate_columns)}.")
    return header


def _split_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _normalize_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Normalize non-breaking spaces, curly apostrophes, and integer codes written as floats (`5103.0`)."""
    for pattern, replacement in ((r"\x{a0}", " "), ("[‘’]", "'"), (r"^(-?[0-9]+)[.,]00?$", r"\1")):
        values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def _trim_to_null(values: pa.ChunkedArray) -> pa.ChunkedArray:
    trimmed = pc.utf8_trim_whitespace(values)
    return pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def _normalize_numbers(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert null markers to NULL and decimal commas to points. Thousands separators are left for validation."""
    values = pc.if_else(pc.is_in(pc.utf8_upper(values), pa.array(NULL_MARKERS)), None, values)
    return values if pc.any(pc.match_substring(values, ".")).as_py() else pc.replace_substring(values, ",", ".")
