"""JSON responses, and the exception handler that converts every error to a JSON response."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from rfb_assets.errors import RfbError
from rfb_assets.http_responses import get_http_status
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.responses import ErrorResponse, to_json
from rfb_assets.storage.catalog import Release

DOCS_PATH = "/api/v1/docs"
RELEASE_HEADER = "x-release"
MAX_UPLOAD_BYTES = 5 * 10**6
# Declaring a default response also removes FastAPI's 422, which this API never returns.
ERROR_RESPONSES: dict[int | str, dict[str, object]] = {
    "default": {"model": ErrorResponse, "description": "The invalid field and the cause of the error."}
}


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: object) -> bytes:
        return to_json(content)


def build_release_headers(release: Release) -> dict[str, str]:
    return {RELEASE_HEADER: release.id}


def build_error_response(status: int, error: ErrorResponse, headers: Mapping[str, str] | None = None) -> Response:
    """Return `error` as JSON, with the `type` and `name` keys that BrasilAPI's clients read."""
    status_name = HTTPStatus(status).name
    body = vars(error) | {"type": status_name.lower(), "name": f"{status_name.title().replace('_', '')}Error"}
    return JsonResponse(body, status, headers)


def build_too_large_response() -> Response:
    message = f"The request body exceeds {MAX_UPLOAD_BYTES // 10**6} MB. Split the list, or use the command line."
    return _convert_query_error(AnswerError(Code.TOO_LARGE, message, "body"))


async def handle_exception(request: Request, error: Exception) -> Response:
    match error:
        case AnswerError():
            return _convert_query_error(error)
        case RfbError():
            return _convert_query_error(AnswerError(Code.UNAVAILABLE, str(error)))
        case HTTPException(status_code=HTTPStatus.CONTENT_TOO_LARGE):
            return build_too_large_response()
        case HTTPException(status_code=HTTPStatus.NOT_FOUND | HTTPStatus.METHOD_NOT_ALLOWED):
            message = f"No route matches {request.method} {request.scope['path'][:200]}. {DOCS_PATH} lists the routes."
            return build_error_response(error.status_code, ErrorResponse(Code.UNKNOWN, None, message), error.headers)
        case HTTPException():
            return build_error_response(
                error.status_code, ErrorResponse(Code.INVALID, "body", error.detail), error.headers
            )
    return build_error_response(
        HTTPStatus.INTERNAL_SERVER_ERROR,
        ErrorResponse("internal", None, "Internal server error. The server's log has the traceback."),
    )


def _convert_query_error(error: AnswerError) -> Response:
    headers = {"retry-after": "5"} if error.code is Code.UNAVAILABLE else None
    return build_error_response(
        get_http_status(error.code), ErrorResponse(error.code, error.field, error.message, error.suggestions), headers
    )
