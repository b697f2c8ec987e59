"""The explorer's ASGI application: its routers, static files and error pages."""

from http import HTTPStatus

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles

from rfb_assets.errors import RfbError
from rfb_assets.explorer import maps
from rfb_assets.explorer.dependencies import QueryRunner, get_request_context
from rfb_assets.explorer.language import PORTUGUESE, load_language
from rfb_assets.explorer.request_context import STATIC_DIRECTORY, create_template_environment
from rfb_assets.explorer.views import (
    dossiers,
    establishment_search,
    establishments,
    markets,
    name_uploads,
    search_box,
    series,
    uploads,
)
from rfb_assets.explorer.views.errors import render_error_page, render_server_error_page
from rfb_assets.queries.errors import AnswerError, Code

ERROR_CODE_BY_STATUS: dict[int, Code] = {
    HTTPStatus.NOT_FOUND: Code.UNKNOWN,
    HTTPStatus.CONTENT_TOO_LARGE: Code.TOO_LARGE,
}


def create_explorer_app(execute_query: QueryRunner, max_upload_bytes: int) -> FastAPI:
    """Return the application, whose views run through `execute_query`. It has no OpenAPI document."""
    _warm_caches()
    app = FastAPI(
        openapi_url=None,
        exception_handlers=dict.fromkeys((RfbError, HTTPException, Exception), _handle_exception),
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.execute_query, app.state.max_upload_bytes = execute_query, max_upload_bytes
    for views in (search_box, markets, series, establishment_search, establishments, dossiers, uploads, name_uploads):
        app.include_router(views.router)
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    app.add_middleware(GZipMiddleware, compresslevel=3)
    return app


def list_page_paths() -> list[str]:
    """Return the path of every GET route that runs a query."""
    routers = (search_box.router, markets.router, establishment_search.router, establishments.router)
    return [route.path for router in routers for route in router.routes if isinstance(route, Route)]


def _warm_caches() -> None:
    """Load the maps and compile the templates, which would otherwise block the first request for nearly a second."""
    maps.warm_map_caches()
    environment = create_template_environment(load_language(PORTUGUESE))
    for name in environment.list_templates():
        environment.get_template(name)


async def _handle_exception(request: Request, error: Exception) -> Response:
    context = await get_request_context(request)
    match error:
        case AnswerError():
            return render_error_page(context, error)
        case RfbError():
            return render_error_page(context, AnswerError(Code.UNAVAILABLE, str(error)))
        case HTTPException(status_code=status, detail=detail):
            return render_error_page(context, AnswerError(ERROR_CODE_BY_STATUS.get(status, Code.INVALID), detail))
    return render_server_error_page(context)
