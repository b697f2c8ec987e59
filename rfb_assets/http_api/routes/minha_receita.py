"""The routes that are compatible with minha-receita and BrasilAPI clients."""

import re
from functools import partial
from http import HTTPStatus
from typing import Annotated

import orjson
from fastapi import APIRouter, Path, Query, Response
from pydantic import BeforeValidator
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from rfb_assets.http_api.executor import QueryExecutor
from rfb_assets.http_api.parameters import TOKEN_SCHEME, MultiValueRoute
from rfb_assets.http_api.records import RecordFinder
from rfb_assets.http_api.responses import (
    ERROR_RESPONSES,
    RELEASE_HEADER,
    JsonResponse,
    build_error_response,
    build_release_headers,
)
from rfb_assets.http_api.routes.listing import ListingParameters, parse_listing_parameters, resolve_listing_filters
from rfb_assets.identifiers import is_valid_cnpj
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.responses import ErrorResponse
from rfb_assets.queries.search import find_page
from rfb_assets.queries.session import QuerySession

PREFIX = "/api/cnpj/v1"
PUNCTUATION_PATTERN = re.compile(r"[-./\s]")


def create_router(executor: QueryExecutor, record_finder: RecordFinder) -> APIRouter:
    router = APIRouter(
        prefix=PREFIX,
        tags=["minha-receita"],
        default_response_class=JsonResponse,
        route_class=MultiValueRoute,
        dependencies=[TOKEN_SCHEME],
    )

    @router.get("", include_in_schema=False)
    @router.get(
        "/",
        name="listing",
        summary="List the establishments that match the filters, with pagination.",
        responses=ERROR_RESPONSES,
    )
    async def list_records(
        parameters: Annotated[ListingParameters, BeforeValidator(parse_listing_parameters), Query()],
    ) -> Response:
        # A client that appends a blank cell to the base URL must not get other establishments' records.
        if not parameters.model_fields_set:
            raise AnswerError(Code.INVALID, "CNPJ não informado. Informe um CNPJ ou um filtro, como ?uf=ES.", "cnpj")
        return await executor.execute(partial(_build_listing_response, parameters, record_finder))

    @router.get("/updated", name="updated", summary="Get the date on which RFB extracted the records.")
    async def get_extract_date() -> Response:
        release = await record_finder.get_release()
        return JsonResponse(
            {"message": release.extract_date or release.reference_date}, headers=build_release_headers(release)
        )

    @router.get("/{cnpj:path}", name="record", summary="Get the record of one establishment.")
    async def get_record(cnpj: Annotated[str, Path(description="With or without punctuation.")]) -> Response:
        if not is_valid_cnpj(normalized_cnpj := PUNCTUATION_PATTERN.sub("", cnpj).upper()):
            raise AnswerError(Code.INVALID, f"CNPJ {cnpj[:30]} inválido.", "cnpj")
        release, decoder, record = await record_finder.find_record(normalized_cnpj)
        if record:
            return JsonResponse(record, headers=build_release_headers(release))
        error = ErrorResponse(Code.UNKNOWN, "cnpj", f"CNPJ {normalized_cnpj} não encontrado.")
        if decoder.is_rejected(normalized_cnpj):
            message = f"O registro do CNPJ {normalized_cnpj} veio ilegível nos arquivos da Receita de {release.month}."
            error = ErrorResponse("unreadable", "cnpj", message)
        return build_error_response(HTTPStatus.NOT_FOUND, error, build_release_headers(release))

    return router


def _build_listing_response(
    parameters: ListingParameters, record_finder: RecordFinder, session: QuerySession
) -> Response:
    if not (resolved_filters := resolve_listing_filters(session, parameters)):
        return JsonResponse({"data": [], "cursor": None}, headers=build_release_headers(session.release))
    filters, extra_condition = resolved_filters
    page = find_page(session, filters, parameters.limit, parameters.cursor, extra_condition=extra_condition)
    return JsonResponse(
        {"data": record_finder.fetch_page(page), "cursor": page.cursor},
        headers=build_release_headers(page.session.release),
    )


class LookupFastPath:
    """ASGI middleware that serves the most common request: an unpunctuated CNPJ that is in the index.

    FastAPI's routing takes longer than the lookup itself. Every other request is passed to `app`.
    """

    def __init__(self, app: ASGIApp, record_finder: RecordFinder, headers: list[tuple[bytes, bytes]]) -> None:
        self._app, self._record_finder = app, record_finder
        self._headers = [(b"content-type", b"application/json"), *headers]
        self._prefix, self._release_header = f"{PREFIX}/", RELEASE_HEADER.encode()
        self._route = Route(f"{PREFIX}/{{cnpj}}", self)  # This only labels the request metrics.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_lookup = scope.get("method") == "GET" and is_valid_cnpj(cnpj := scope["path"].removeprefix(self._prefix))
        if not (is_lookup and (result := self._record_finder.find_in_index(cnpj)) and result[2]):
            return await self._app(scope, receive, send)
        scope["route"] = self._route
        release, _, record = result
        body = orjson.dumps(record)
        headers = [*self._headers, (b"content-length", b"%d" % len(body)), (self._release_header, release.id.encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})
