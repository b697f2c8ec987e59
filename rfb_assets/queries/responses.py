"""Serialize a result as JSON, identically for HTTP and MCP."""

from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import orjson

from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.result import QueryResult
from rfb_assets.queries.session import INCOMPLETE_MONTH_NOTE, QuerySession


@dataclass(frozen=True)
class QueryResponse[Data]:
    mes_referencia: str
    data_extracao: date | None
    data: Data
    notes: list[str] = field(default_factory=list)
    cursor: str | None = None
    outcomes: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ErrorResponse:
    code: str
    field: str | None
    message: str
    suggestions: tuple[str, ...] = ()


def build_response(session: QuerySession, result: object, max_rows: int, advice: str) -> QueryResponse[Any]:
    """Return `result` as a response. If it exceeds `max_rows`, raise with `advice` instead of truncating."""
    if not isinstance(result, QueryResult):
        return wrap_result(session, result, result)
    rows = result.table.limit_rows(max_rows + 1).fetch_rows()
    if len(rows) > max_rows:
        raise build_row_limit_error(max_rows, advice)
    return wrap_result(session, result, rows)


def wrap_result[Data](session: QuerySession, result: object, data: Data) -> QueryResponse[Data]:
    """Wrap `data`, which is all or part of `result`, with the release and the notes of `result`."""
    release = result.release if isinstance(result, QueryResult) else session.release
    notes = [] if release.is_complete else [INCOMPLETE_MONTH_NOTE]
    if not isinstance(result, QueryResult):
        return QueryResponse(release.month, release.extract_date, data, notes)
    return QueryResponse(
        release.month, release.extract_date, data, notes + result.notes, result.cursor, result.outcomes
    )


def build_row_limit_error(max_rows: int, advice: str) -> AnswerError:
    return AnswerError(Code.TOO_LARGE, f"The result has over {max_rows:,} rows. {advice}")


def to_json(value: object) -> bytes:
    return orjson.dumps(value, default=_serialize_value, option=orjson.OPT_NON_STR_KEYS)


def _serialize_value(value: object) -> object:
    match value:
        case Decimal():
            return orjson.Fragment(f"{value:f}")  # keeps the Decimal's exact digits, which a float would round
        case bytes():
            return value.hex()
        case timedelta():
            return str(value)
    raise TypeError(f"Cannot serialize a value of type {type(value).__name__} as JSON")
