"""Load a list of CNPJs into a table, and carry the input file's columns through to the result."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date, datetime, time
from decimal import Decimal
from itertools import batched, groupby
from string.templatelib import Template

from rfb_assets.queries.cells import Cell, ListColumn, NumberFormat, TypedCell, to_excel_number
from rfb_assets.queries.cnpj import CnpjList, SkippedLine, SkipReason
from rfb_assets.queries.name_list import NameList
from rfb_assets.queries.result import BOOLEAN_FORMAT_INDEX, LazyTable, SpreadsheetLayout
from rfb_assets.queries.session import QuerySession, generate_table_name
from rfb_assets.queries.sql_builder import Sql, join_sql

CELLS_PER_BATCH = 500_000
MAX_DECIMAL_SCALE = 19  # DuckDB's DECIMAL has 38 digits, and the other 19 hold any integer under 2**63
ENTRY_TYPES = {"position": "integer", "line": "integer"} | dict.fromkeys(
    ("sheet", "text", "cnpj", "root", "problem", "note"), "varchar"
)
SQL_TYPES: dict[frozenset[type], str] = {
    frozenset({int}): "bigint",
    frozenset({float}): "double",
    frozenset({int, float}): "double",
    frozenset({date}): "date",
    frozenset({datetime}): "timestamp",
    frozenset({date, datetime}): "timestamp",
    frozenset({time}): "time",
    frozenset({bool}): "boolean",
}
SKIP_DESCRIPTIONS = {
    SkipReason.TITLE: "title",
    SkipReason.TOTAL: "total",
    SkipReason.REPEATED_HEADER: "repeated header",
    SkipReason.MARKUP: "Markdown",
}
MAX_QUOTED_LINE_COUNT, MAX_QUOTED_LENGTH = 5, 60


def create_entries_relation(session: QuerySession, cnpj_list: CnpjList) -> str:
    """Load `cnpj_list` into a new temporary table, and return its name, which needs no quoting.

    The table has the columns of ENTRY_TYPES, and the input file's columns as `input_0`, `input_1` and so on.

    A column with typed cells also has `input_N_text`, `input_N_number` and `input_N_format`, for spreadsheets.
    """
    types = dict(ENTRY_TYPES)
    format_indexes = {number_format: index for index, number_format in enumerate(_list_number_formats(cnpj_list))}
    values_by_column: list[Iterable[object]] = []
    for index, column in enumerate(cnpj_list.columns.values()):
        sql_type = types[f"input_{index}"] = _get_sql_type(column)
        values_by_column.append(_get_sql_values(column, sql_type))
        if _has_typed_cells(column):
            types |= {
                f"input_{index}_text": "varchar",
                f"input_{index}_number": "double",
                f"input_{index}_format": "integer",
            }
            values_by_column += zip(*(_encode_cell(cell, format_indexes) for cell in column.cells), strict=True)
    columns = ", ".join(f"{name} {sql_type}" for name, sql_type in types.items())
    table = generate_table_name("entries")
    session.execute(f"create temp table {table} ({columns})")
    rows = (
        (position, entry.line, entry.sheet, entry.text, entry.cnpj, entry.root, entry.problem, entry.note, *cells)
        for position, (entry, *cells) in enumerate(zip(cnpj_list.entries, *values_by_column, strict=True))
    )
    cells = ", ".join(f"cells[{number}]" for number in range(1, len(types) + 1))
    for batch in batched(rows, CELLS_PER_BATCH // len(types), strict=False):
        # DuckDB parses one JSON string much faster than it binds a Python list.
        text = json.dumps(batch, default=str, ensure_ascii=False).encode(errors="replace").decode()
        session.execute(t"""
            insert into {table:name}
            select {cells:sql} from (select unnest(from_json({text}, '[["varchar"]]')) as cells)""")
    return table


def create_list_table(
    session: QuerySession, cnpj_list: CnpjList, alias: str, build_query: Callable[[Sql], Sql]
) -> LazyTable:
    """Return the table that `build_query` builds from a select list of the input columns of `cnpj_list`.

    `alias` names the relation that holds those columns.
    """
    reserved_names = session.get_column_types(build_query("")) if cnpj_list.columns else {}
    query = build_query(_select_input_columns(cnpj_list, alias, reserved_names))
    names = _get_output_names(cnpj_list, reserved_names)
    layout = SpreadsheetLayout(
        build_query(_select_input_columns(cnpj_list, alias, reserved_names, as_cells=True)),
        {name: column.header for name, column in names.items() if column.header not in reserved_names},
        _list_number_formats(cnpj_list),
        cnpj_list.skipped_lines,
    )
    return LazyTable(session, query, layout)


def _select_input_columns(
    cnpj_list: CnpjList, alias: str, reserved_names: Collection[str], *, as_cells: bool = False
) -> Template:
    """Return a select list of the sheet name and the input columns, each followed by a comma.

    With `as_cells`, a typed column is the struct that `SpreadsheetLayout` describes.
    """
    columns = [t"{alias:sql}.sheet as planilha,"] if any(entry.sheet for entry in cnpj_list.entries) else []
    for index, (name, column) in enumerate(_get_output_names(cnpj_list, reserved_names).items()):
        value = f"{alias}.input_{index}"
        if as_cells and _has_typed_cells(column):
            value = f"struct_pack(text := {value}_text, number := {value}_number, format_index := {value}_format)"
        columns.append(t"{value:sql} as {name:name},")
    return join_sql(" ", columns)


def describe_skipped_lines(cnpj_list: CnpjList) -> list[str]:
    """Return one note per sheet, which lists the sheet's skipped lines and quotes the first few lines."""
    notes, entry_type = [], "names" if isinstance(cnpj_list, NameList) else "CNPJs"
    for sheet, group in groupby(cnpj_list.skipped_lines, key=lambda skipped_line: skipped_line.sheet):
        lines = list(group)
        if lines[0].reason is SkipReason.SHEET:
            notes.append(f"Skipped sheet '{sheet}', which has no column of {entry_type}.")
        else:
            descriptions = (_describe_line(line, index < MAX_QUOTED_LINE_COUNT) for index, line in enumerate(lines))
            location = f" of sheet '{sheet}'" if sheet else ""
            notes.append(f"Skipped {'line' if len(lines) == 1 else 'lines'}{location}: {', '.join(descriptions)}.")
    return notes


def _describe_line(skipped_line: SkippedLine, is_quoted: bool) -> str:
    quotation = f": '{skipped_line.text[:MAX_QUOTED_LENGTH]}'" if is_quoted else ""
    return f"{skipped_line.line} ({SKIP_DESCRIPTIONS[skipped_line.reason]}{quotation})"


def _get_output_names(cnpj_list: CnpjList, reserved_names: Collection[str]) -> dict[str, ListColumn]:
    """Key the input columns by output name. A name that collides, ignoring case, gets the suffix `_lista`."""
    used_names = {name.lower() for name in reserved_names} | {"planilha"}
    columns = {}
    for name, column in cnpj_list.columns.items():
        while name.lower() in used_names:
            name += "_lista"
        used_names.add(name.lower())
        columns[name] = column
    return columns


def _list_number_formats(cnpj_list: CnpjList) -> list[NumberFormat]:
    cells = (cell for column in cnpj_list.columns.values() for cell in column.cells)
    return list(dict.fromkeys(cell.number_format for cell in cells if isinstance(cell, TypedCell)))


def _has_typed_cells(column: ListColumn) -> bool:
    return TypedCell in map(type, column.cells)


def _get_sql_type(column: ListColumn) -> str:
    values = [cell.value if isinstance(cell, TypedCell) else cell for cell in column.cells if cell is not None]
    if column.is_identifier or any(
        isinstance(value, int | Decimal) and not -(2**63) < value < 2**63 for value in values
    ):
        return "varchar"
    if values and isinstance(values[0], Decimal):  # Decimals come from a data frame, whose column has one scale
        scale = -int(values[0].as_tuple().exponent)
        return f"decimal(38, {scale})" if 0 <= scale <= MAX_DECIMAL_SCALE else "varchar"
    return SQL_TYPES.get(frozenset(map(type, values)), "varchar")


def _get_sql_values(column: ListColumn, sql_type: str) -> Iterator[object]:
    return (
        (cell.source_text if sql_type == "varchar" else cell.value) if isinstance(cell, TypedCell) else cell
        for cell in column.cells
    )


def _encode_cell(cell: Cell, format_indexes: dict[NumberFormat, int]) -> tuple[str | None, object, int | None]:
    if not isinstance(cell, TypedCell):
        return cell, None, None
    format_index = BOOLEAN_FORMAT_INDEX if isinstance(cell.value, bool) else format_indexes[cell.number_format]
    return cell.localized_text, to_excel_number(cell.value), format_index
