"""The ASGI application that each worker process runs."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from rfb_assets.errors import RfbError
from rfb_assets.explorer.app import create_explorer_app
from rfb_assets.http_api.auth import AuthMiddleware
from rfb_assets.http_api.executor import MAX_CONCURRENT_QUERIES, QueryExecutor
from rfb_assets.http_api.middleware import ignore_disconnects, route_head_as_get
from rfb_assets.http_api.records import RecordFinder
from rfb_assets.http_api.request_metrics import RequestMetrics, observe_requests
from rfb_assets.http_api.responses import (
    DOCS_PATH,
    MAX_UPLOAD_BYTES,
    RELEASE_HEADER,
    handle_exception,
)
from rfb_assets.http_api.routes import minha_receita, monitoring, queries
from rfb_assets.indexes.refresher import IndexRefresher, warm_caches
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.settings import Settings

# The DuckDB memory limit of each worker. Two workers and the index builder use under 2 GB in total.
DUCKDB_MEMORY = 400 * 10**6
# Each scan thread buffers a row group, so more threads would exceed DUCKDB_MEMORY.
DUCKDB_THREADS = 3
# The response headers that another site's page may read from a public server.
EXPOSED_HEADERS = (RELEASE_HEADER, "x-cursor", "x-notes", "x-fonte", "content-disposition", "retry-after")


def create_app(settings: Settings, address: str = "127.0.0.1", metrics_directory: Path | None = None) -> ASGIApp:
    """Return the ASGI application. `address` is the host name or IP address at which clients reach the server.

    Worker processes share their request metrics through `metrics_directory`.
    """
    request_metrics = RequestMetrics(metrics_directory)
    engine = QueryEngine(
        settings, min(settings.duckdb_memory_limit, DUCKDB_MEMORY), min(settings.duckdb_threads, DUCKDB_THREADS)
    )
    refresher = IndexRefresher(engine)
    executor = QueryExecutor(engine, refresher)
    record_finder = RecordFinder(engine, executor, refresher)

    @asynccontextmanager
    async def manage_lifespan(_: FastAPI) -> AsyncIterator[None]:
        # The pool has a thread per slot of both limiters, plus the lookup scan, index refresher and cache warmer.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * MAX_CONCURRENT_QUERIES + 3))
        stop_event = asyncio.Event()
        await asyncio.to_thread(refresher.refresh_index)
        background_tasks = asyncio.gather(refresher.run_refresh_loop(stop_event), warm_caches(engine, stop_event))
        flush_task = asyncio.create_task(request_metrics.run_flush_loop())
        yield
        flush_task.cancel()
        stop_event.set()
        await background_tasks
        engine.close()

    api = FastAPIOffline(
        title="rfb-assets",
        summary="Brazil's CNPJ registry.",
        version=version("rfb-assets"),
        lifespan=manage_lifespan,
        openapi_url=f"{queries.PREFIX}/openapi.json",
        docs_url=None,
        redoc_url=None,
        static_url=f"{DOCS_PATH}/static",
        max_body_size=MAX_UPLOAD_BYTES,
        exception_handlers=dict.fromkeys((RfbError, HTTPException, Exception), handle_exception),
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @api.get(DOCS_PATH, include_in_schema=False)
    async def get_docs_page() -> Response:
        return get_swagger_ui_html(
            # This is inside a JavaScript string. A relative URL would inherit a token in the page's URL, and fail.
            openapi_url=f"' + location.origin + '{api.openapi_url}",
            title=api.title,
            swagger_js_url=f"{DOCS_PATH}/static/swagger-ui-bundle.js",
            swagger_css_url=f"{DOCS_PATH}/static/swagger-ui.css",
            swagger_favicon_url=f"{DOCS_PATH}/static/favicon.png",
            swagger_ui_parameters={"validatorUrl": None},  # Otherwise the page requests swagger.io.
        )

    api.include_router(monitoring.create_router(engine, refresher, request_metrics))
    api.include_router(queries.create_router(executor))
    api.include_router(minha_receita.create_router(executor, record_finder))

    @api.api_route("/api/{_:path}", methods=["GET", "POST"], include_in_schema=False)
    async def reject_unknown_route() -> Response:
        raise HTTPException(HTTPStatus.NOT_FOUND)

    api.mount("/", create_explorer_app(executor.execute, MAX_UPLOAD_BYTES))

    if is_public := settings.rfb_api_publica and not settings.rfb_api_token:
        api.add_middleware(
            CORSMiddleware,
            allow_origins=["*"],
            allow_methods=["GET", "HEAD", "POST"],
            allow_headers=["*"],
            expose_headers=EXPOSED_HEADERS,
        )
    cors_headers = [(b"access-control-allow-origin", b"*"), (b"access-control-expose-headers", RELEASE_HEADER.encode())]
    routed_app = ignore_disconnects(route_head_as_get(api))
    authenticated_app = AuthMiddleware(
        minha_receita.LookupFastPath(routed_app, record_finder, cors_headers if is_public else []), settings, address
    )
    return observe_requests(authenticated_app, request_metrics, has_access_log=settings.rfb_api_log_acesso)
