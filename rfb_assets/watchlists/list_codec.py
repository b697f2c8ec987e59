"""Convert a parsed list to JSON values and back, keeping the type and the number format of each cell."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from rfb_assets.queries.cells import Cell, ListColumn, TypedCell
from rfb_assets.queries.cnpj import CnpjList, ListEntry, SkippedLine

CELL_ADAPTERS: dict[str, TypeAdapter[Any]] = {
    value_type.__name__: TypeAdapter(value_type)
    for value_type in (bool, int, float, Decimal, date, datetime, time, timedelta)
}
ROWS_ADAPTER = TypeAdapter(tuple[list[ListEntry], list[SkippedLine]])


def encode_list(cnpj_list: CnpjList) -> dict[str, Any]:
    rows = (cnpj_list.entries, cnpj_list.skipped_lines)
    return {
        "linhas": ROWS_ADAPTER.dump_python(rows, mode="json", exclude_defaults=True),
        "colunas": [
            [name, column.header, list(map(_encode_cell, column.cells)), column.is_identifier]
            for name, column in cnpj_list.columns.items()
        ],
    }


def decode_list(content: dict[str, Any]) -> CnpjList:
    entries, skipped_lines = ROWS_ADAPTER.validate_python(content["linhas"])
    columns = {
        name: ListColumn(header, list(map(_decode_cell, cells)), is_identifier)
        for name, header, cells, is_identifier in content["colunas"]
    }
    return CnpjList(entries, columns=columns, skipped_lines=skipped_lines)


def _encode_cell(cell: Cell) -> Any:
    if not isinstance(cell, TypedCell):
        return cell
    type_name = type(cell.value).__name__
    return [type_name, CELL_ADAPTERS[type_name].dump_python(cell.value, mode="json"), *cell[1:]]


def _decode_cell(content: Any) -> Cell:
    if not isinstance(content, list):
        return content  # type: ignore[no-any-return]
    type_name, value, *presentation = content
    return TypedCell(CELL_ADAPTERS[type_name].validate_python(value), *presentation)
