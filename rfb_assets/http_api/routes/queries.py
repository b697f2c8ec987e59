"""The routes of /api/v1, generated from the query definitions."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, get_type_hints
from urllib.parse import quote

import fastapi
from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import FileResponse
from pydantic import BeforeValidator, create_model

from rfb_assets.http_api.executor import QueryExecutor
from rfb_assets.http_api.parameters import (
    TOKEN_SCHEME,
    FieldValues,
    MultiValueRoute,
    build_body_schema,
    parse_fields,
    read_post_fields,
)
from rfb_assets.http_api.responses import ERROR_RESPONSES, JsonResponse, build_release_headers
from rfb_assets.http_responses import create_download_response
from rfb_assets.queries.citation import Citation
from rfb_assets.queries.definitions import QUERIES, SQL, QueryDefinition
from rfb_assets.queries.errors import AnswerError, Code, format_choices
from rfb_assets.queries.output_files.writers import TABLE_FORMATS, write_table
from rfb_assets.queries.responses import QueryResponse, build_response, build_row_limit_error
from rfb_assets.queries.result import QueryResult
from rfb_assets.queries.session import QuerySession, Row

PREFIX = "/api/v1"
MAX_JSON_ROWS = 10_000
MAX_FILE_ROWS = 250_000
MAX_NOTES_LENGTH = 1000  # The limit is in characters. Proxies reject long headers.
TRUNCATION_SUFFIX = "... The JSON response has every note."
FORMATS = [suffix.removeprefix(".") for suffix in TABLE_FORMATS]

type AnyDefinition = QueryDefinition[Any, Any]
type BoundQuery = Callable[[QuerySession], Any]


def create_router(executor: QueryExecutor) -> APIRouter:
    router = APIRouter(
        prefix=PREFIX,
        tags=["questions"],
        default_response_class=JsonResponse,
        responses=ERROR_RESPONSES,
        dependencies=[TOKEN_SCHEME],
        route_class=MultiValueRoute,
    )
    for definition in QUERIES.values():
        if definition is not SQL:
            _add_routes(router, definition, executor)
    return router


def _add_routes(router: APIRouter, definition: AnyDefinition, executor: QueryExecutor) -> None:
    """Add GET and POST routes for `definition`, and two file download routes if its result is a table."""
    # FastAPI must build the validator immediately: a deferred build logs a warning on the first request.
    model, name = (
        create_model(definition.request.__name__, __base__=definition.request, __cls_kwargs__={"defer_build": False}),
        definition.name,
    )
    result_type = get_type_hints(resolve_name(definition.target))["return"]
    data_type: Any = list[Row] if result_type is QueryResult else result_type

    # `parse_fields` raises the same errors as the command line, instead of FastAPI's 422.
    async def bind_query_string(
        request: Annotated[model, BeforeValidator(partial(parse_fields, model)), Query()],  # type: ignore[valid-type]
    ) -> BoundQuery:
        return lambda session: definition.execute(session, request)

    # Parsing an upload is slow, so it is deferred to the executor's thread and counts against its concurrency limit.
    async def bind_body(fields: Annotated[FieldValues, Depends(read_post_fields)]) -> BoundQuery:
        return lambda session: definition.execute(session, parse_fields(model, fields))

    def add_method_routes(method: str, dependency: Callable[..., Any], body_schema: dict[str, Any] | None) -> None:
        route = partial(router.api_route, methods=[method], openapi_extra=body_schema)

        @route(
            f"/{name}",
            operation_id=f"{method.lower()}_{name}",
            summary=definition.summary,
            response_model=QueryResponse[data_type],
        )
        async def get_json(query: Annotated[BoundQuery, Depends(dependency)]) -> Response:
            return await executor.execute(partial(_build_json_response, name, query))

        if result_type is QueryResult:

            @route(
                f"/{name}.{{format}}",
                operation_id=f"{method.lower()}_{name}_file",
                summary="Download the same rows as a file.",
                response_class=FileResponse,
            )
            async def get_file(
                format: Annotated[str, Depends(_validate_format)], query: Annotated[BoundQuery, Depends(dependency)]
            ) -> Response:
                return await executor.execute(partial(_build_file_response, name, query, format))

    add_method_routes("GET", bind_query_string, None)
    add_method_routes("POST", bind_body, build_body_schema(definition.request, definition.example))


async def _validate_format(format: Annotated[str, fastapi.Path(json_schema_extra={"enum": FORMATS})]) -> str:
    if format not in FORMATS:
        raise AnswerError(Code.INVALID, f"Expected {format_choices(FORMATS)}, got '{format}'.", "format")
    return format


def _build_json_response(query_name: str, query: BoundQuery, session: QuerySession) -> Response:
    result = query(session)
    advice = f"Add filters, or request a file such as {PREFIX}/{query_name}.csv."
    release = result.release if isinstance(result, QueryResult) else session.release
    return JsonResponse(build_response(session, result, MAX_JSON_ROWS, advice), headers=build_release_headers(release))


def _encode_header(text: str, truncation_suffix: str) -> str:
    if len(text) > MAX_NOTES_LENGTH:
        text = text[: MAX_NOTES_LENGTH - len(truncation_suffix)] + truncation_suffix
    return quote(text, safe=" ,:;='`")


def _build_file_response(query_name: str, query: BoundQuery, format: str, session: QuerySession) -> Response:
    result: QueryResult = query(session)

    def write_file(path: Path) -> None:
        if write_table(result.table.limit_rows(MAX_FILE_ROWS + 1), path) > MAX_FILE_ROWS:
            raise build_row_limit_error(MAX_FILE_ROWS, f"Add filters, or use `rfb {query_name}`.")

    headers = build_release_headers(result.release) | ({"x-cursor": result.cursor} if result.cursor else {})
    headers["x-fonte"] = _encode_header(str(Citation.from_session(result.table.session)), "...")
    if notes := " ".join(result.notes):
        headers["x-notes"] = _encode_header(notes, TRUNCATION_SUFFIX)
    return create_download_response(f"{query_name}-{result.release.month}.{format}", write_file, headers)
