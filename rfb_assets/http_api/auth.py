"""Access control: validation of the Host header, and of the token if one is configured."""

import base64
import hmac
from collections.abc import Iterable
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from rfb_assets.errors import RfbError
from rfb_assets.http_api.responses import MAX_UPLOAD_BYTES, build_error_response, build_too_large_response
from rfb_assets.queries.responses import ErrorResponse
from rfb_assets.settings import Settings, is_loopback

HEALTH_PATH, READINESS_PATH = "/healthz", "/readyz"
HEALTH_PATH_ALIASES = ("/api/healthz", "/api/cnpj/v1/healthz")  # under BrasilAPI's and minha-receita's base URLs
PROBE_PATHS = frozenset({HEALTH_PATH, READINESS_PATH, *HEALTH_PATH_ALIASES})


def require_token_or_public_access(settings: Settings, address: str) -> None:
    """Raise if other machines can reach `address` and neither RFB_API_TOKEN nor RFB_API_PUBLICA is set.

    A host name in RFB_API_HOSTS implies a reverse proxy, which exposes even a loopback address.
    """
    public_hosts = [name for name in (address, *map(_parse_host_name, settings.rfb_api_hosts)) if not is_loopback(name)]
    if public_hosts and not (settings.rfb_api_token or settings.rfb_api_publica):
        raise RfbError(
            f"Host {public_hosts[0] or '(wildcard)'} is not a loopback address (see --host and "
            "RFB_API_HOSTS), but RFB_API_TOKEN is unset. Set RFB_API_TOKEN to a secret of 16 characters or more, "
            "or set RFB_API_PUBLICA=true to allow anonymous access."
        )


class AuthMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings, address: str) -> None:
        self._app = app
        self._token = settings.rfb_api_token.get_secret_value().encode() if settings.rfb_api_token else None
        # DNS rebinding can target loopback. On other IP addresses, valid host names come only from RFB_API_HOSTS.
        self._validates_host = is_loopback(address) or bool(settings.rfb_api_hosts)
        self._allowed_hosts = frozenset(map(_parse_host_name, settings.rfb_api_hosts))
        self._is_allowed_host_cached = lru_cache(64)(self._is_allowed_host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_response = (
            self._validate_headers(scope["headers"])
            if scope["type"] == "http" and scope["path"] not in PROBE_PATHS
            else None
        )
        await (error_response or self._app)(scope, receive, send)

    def _validate_headers(self, raw_headers: Iterable[tuple[bytes, bytes]]) -> Response | None:
        headers = dict(raw_headers)
        if self._validates_host and not self._is_allowed_host_cached(headers.get(b"host", b"")):
            message = "Invalid Host header: expected a host name that is listed in RFB_API_HOSTS."
            return build_error_response(HTTPStatus.BAD_REQUEST, ErrorResponse("invalid", "Host", message))
        if self._token and not hmac.compare_digest(_parse_token(headers.get(b"authorization", b"")), self._token):
            message = "Expected RFB_API_TOKEN as `Authorization: Bearer TOKEN`, or as the Basic auth password."
            return build_error_response(
                HTTPStatus.UNAUTHORIZED,
                ErrorResponse("unauthorized", "Authorization", message),
                {"www-authenticate": 'Basic realm="rfb", charset="UTF-8"'},
            )
        # Starlette's body limit would also reject this request, but with a plain-text response.
        return build_too_large_response() if int(headers.get(b"content-length", 0)) > MAX_UPLOAD_BYTES else None

    def _is_allowed_host(self, header: bytes) -> bool:
        name = _parse_host_name(header.decode("latin-1"))
        return bool(name) and (is_loopback(name) or name in self._allowed_hosts)


def _parse_host_name(text: str) -> str:
    """Return the host name in `text`, without its scheme and port."""
    try:
        return urlsplit(text if "://" in text else f"//{text}").hostname or ""
    except ValueError:
        return ""


def _parse_token(authorization: bytes) -> bytes:
    """Return the token in `authorization`. Basic auth serves browsers, and clients that take only a base URL."""
    scheme, _, value = authorization.partition(b" ")
    if scheme.lower() != b"basic":
        return value.strip() if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
