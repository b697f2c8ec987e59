"""ASGI middleware around the routes. The lookup fast path runs before it."""

from contextlib import suppress

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send


def route_head_as_get(app: ASGIApp) -> ASGIApp:
    """Route HEAD requests to `app` as GET. The explorer's mount matches every path and preempts FastAPI's fallback."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        # `scope` is copied, so that the HTTP server still sees the method HEAD and omits the response body.
        routed_scope = {**scope, "method": "GET"} if scope.get("method") == "HEAD" else scope
        try:
            await app(routed_scope, receive, send)
        finally:
            scope["route"] = routed_scope.get("route")  # The request metrics read it.

    return handle_request


def ignore_disconnects(app: ASGIApp) -> ASGIApp:
    """Suppress ClientDisconnect in `app`, so that an aborted or timed-out upload logs no traceback."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            await app(scope, receive, send)

    return handle_request
