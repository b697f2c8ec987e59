"""Convert the values that the Python API accepts as a list of CNPJs."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from rfb_assets.queries.cnpj import CnpjList
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.input_files.cnpj_lists import read_list
from rfb_assets.queries.input_files.name_tables import extract_names
from rfb_assets.queries.input_files.sheets import WORKBOOK_SUFFIXES, Sheet, create_line, format_cell_text
from rfb_assets.queries.input_files.tables import extract_list
from rfb_assets.queries.name_list import NameList

LIST_FILE_SUFFIXES = {".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES}

type CnpjInput = str | int | PathLike[str] | Iterable[Any]
"""One CNPJ or root, several, a file, or a data frame."""


def to_cnpj_list(cnpjs: CnpjInput, column: str | int | None = None, *, has_names: bool = False) -> CnpjList:
    """Return `cnpjs` as a list. A file or a data frame keeps its columns, and `column` selects its CNPJ column.

    With `has_names`, the entries are company names instead.
    """
    requested_column = None if column is None else str(column)
    if isinstance(cnpjs, str) and Path(cnpjs).suffix.lower() in LIST_FILE_SUFFIXES:
        cnpjs = Path(cnpjs)
    if isinstance(cnpjs, PathLike):
        return read_list(Path(cnpjs), requested_column, has_names=has_names)
    if hasattr(cnpjs, "columns") and hasattr(cnpjs, "__arrow_c_stream__"):
        lines = [create_line(number, row, {}) for number, row in enumerate(_read_frame_rows(cnpjs))]
        extract = extract_names if has_names else extract_list
        return extract([Sheet(None, lines, has_schema=True)], "the data frame", requested_column)
    texts = map(format_cell_text, [cnpjs] if isinstance(cnpjs, str | int) else cnpjs)
    return NameList.from_names(texts) if has_names else CnpjList.from_values(texts)


def _read_frame_rows(frame: Any) -> list[Sequence[object]]:
    """Return the header of `frame`, followed by its rows."""
    import pyarrow as pa

    try:
        table = pa.table(frame)
    except pa.ArrowException as error:
        message = f"A column of the data frame `cnpjs` mixes types. Convert that column to text. {error.args[-1]}"
        raise AnswerError(Code.INVALID, message, "cnpjs") from error
    column_names = [name for name in table.column_names if not name.startswith("__index_level_")]  # pandas' index
    return [column_names, *zip(*(table[name].to_pylist() for name in column_names), strict=True)]
