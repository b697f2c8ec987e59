"""Request parsing that FastAPI does not provide: repeated and empty parameters, and bodies of several media types."""

from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, override

import orjson
from fastapi import Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.datastructures import ImmutableMultiDict, UploadFile

from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.field_types import CNPJ_LIST_VALIDATOR, QueryRequest, build_repeated_field_error
from rfb_assets.queries.input_files.cnpj_lists import parse_list
from rfb_assets.queries.names.requests import MatchRequest

MULTIPART_TYPE, URLENCODED_TYPE = "multipart/form-data", "application/x-www-form-urlencoded"
COLUMN_FIELD = "column"
# This dependency only declares the token in OpenAPI, for the docs page's Authorize button. AuthMiddleware checks it.
TOKEN_SCHEME = Security(HTTPBearer(auto_error=False, description="RFB_API_TOKEN, if the server has one."))

type FieldValues = dict[str, Any]


@dataclass(frozen=True)
class UploadedList:
    file_name: str
    content: bytes


class _MultiValueRequest(Request):
    @property
    @override
    def query_params(self) -> FieldValues:  # type: ignore[override]
        return _group_values(super().query_params)


class MultiValueRoute(APIRoute):
    """A route whose request model receives every non-empty value of a query parameter.

    By default FastAPI keeps only the last value of a scalar parameter, so `?mei=true&mei=false` would be accepted.
    """

    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            return await handler(_MultiValueRequest(request.scope, request.receive))

        return handle_request


async def read_post_fields(request: Request) -> FieldValues:
    """Return the fields of the query string and the body of `request`, which comes from a `MultiValueRoute`.

    A FastAPI body parameter has one media type, whereas these routes accept both JSON and forms.
    """
    query_fields, body_fields = dict(request.query_params), await _read_body_fields(request)
    if duplicates := query_fields.keys() & body_fields.keys():
        name = min(duplicates)
        raise AnswerError(Code.INVALID, f"Expected {name} in either the query string or the body, got both.", name)
    return query_fields | body_fields


def parse_fields[Model: QueryRequest](model: type[Model], fields: FieldValues) -> Model:
    """Validate `fields` against `model`, after parsing each uploaded file as a list of CNPJs."""
    for name, value in fields.items():
        if isinstance(value, list) and (name == COLUMN_FIELD or any(isinstance(item, UploadedList) for item in value)):
            raise build_repeated_field_error(name, len(value))
    if uploads := {name: value for name, value in fields.items() if isinstance(value, UploadedList)}:
        column = (fields := dict(fields)).pop(COLUMN_FIELD, None)
        for name, upload in uploads.items():
            if name not in (file_fields := _list_file_fields(model)):
                raise AnswerError(Code.INVALID, f"Expected a text value for {name}, got a file.", name, file_fields)
            try:
                fields[name] = parse_list(
                    upload.content, upload.file_name, column and str(column), has_names=issubclass(model, MatchRequest)
                )
            except AnswerError as error:
                field = COLUMN_FIELD if error.field == COLUMN_FIELD else name
                raise AnswerError(error.code, error.message, field, error.suggestions) from error
    return model.parse(**fields)


def build_body_schema(model: type[QueryRequest], example: Mapping[str, Any]) -> dict[str, Any]:
    """Return the OpenAPI `requestBody` that `read_post_fields` accepts for `model`. `example` is a valid request.

    Every form has an example, because the docs page would otherwise fill each field with an invalid placeholder.
    """
    schema = model.model_json_schema()
    content = {"application/json": {"schema": schema, "example": dict(example)}}
    if file_fields := _list_file_fields(model):
        file = {"type": "string", "format": "binary", "description": "A spreadsheet or a text file."}
        column = {
            "type": "string",
            "description": "The file's column of CNPJs or names, if it is not detected automatically.",
        }
        # A form's values are text, and a blank one is unset.
        text_fields = {
            name: {"type": "string", "description": field.get("description", ""), "example": ""}
            for name, field in (schema["properties"] | {COLUMN_FIELD: column}).items()
        }
        properties = text_fields | dict.fromkeys(file_fields, file)
        content[MULTIPART_TYPE] = {"schema": schema | {"properties": properties}}
    return {"requestBody": {"content": content}}


def _list_file_fields(model: type[QueryRequest]) -> list[str]:
    """Return the fields of `model` that take a list of CNPJs, and therefore accept a file."""
    return [name for name, field in model.model_fields.items() if CNPJ_LIST_VALIDATOR in field.metadata]


def _group_values(fields: ImmutableMultiDict[str, Any]) -> FieldValues:
    """Map each name in `fields` to its value, or to a list if it is repeated. Empty values are omitted."""
    non_empty = {name: [value for value in fields.getlist(name) if value != ""] for name in fields}
    return {name: values if len(values) > 1 else values[0] for name, values in non_empty.items() if values}


async def _read_body_fields(request: Request) -> FieldValues:
    content_type, body = request.headers.get("content-type", "").lower(), await request.body()
    # `curl -d` sends JSON with a form's content type.
    if content_type.startswith((MULTIPART_TYPE, URLENCODED_TYPE)) and not body.lstrip().startswith(b"{"):
        async with request.form(max_files=2) as form:
            items = [
                (name, UploadedList(part.filename or name, await part.read()) if isinstance(part, UploadFile) else part)
                for name, part in form.multi_items()
            ]
        return _group_values(ImmutableMultiDict(items))
    try:
        fields = orjson.loads(body or b"{}")
    except orjson.JSONDecodeError as error:
        raise AnswerError(Code.INVALID, f"Expected JSON or a form, got invalid JSON: {error}.", "body") from error
    if not isinstance(fields, dict):
        raise AnswerError(Code.INVALID, f"Expected a JSON object of query fields, got {type(fields).__name__}.", "body")
    return fields
