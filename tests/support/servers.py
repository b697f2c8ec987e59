"""Run loopback test servers: a WebDAV share with fault injection, and a stub of the Base dos Dados API."""

import random
import select
import socket
import socketserver
import threading
import time
from base64 import b64decode, b64encode
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter
from wsgidav.wsgidav_app import WsgiDAVApp

from rfb_assets.source_schemas import BD_TABLES

SHARE_PATH = "/public.php/dav/files/TestToken"
LEGACY_SHARE_PATH = "/public.php/webdav"
CHUNK_BYTES = 16 * 1024


@dataclass(frozen=True)
class RecordedRequest:
    method: str
    path: str
    headers: dict  # Header names are lowercase.
    query: dict

    @classmethod
    def from_environ(cls, environ):
        headers = {
            key[5:].lower().replace("_", "-"): value for key, value in environ.items() if key.startswith("HTTP_")
        }
        return cls(environ["REQUEST_METHOD"], environ["PATH_INFO"], headers, dict(parse_qsl(environ["QUERY_STRING"])))

    @property
    def name(self):
        return self.path.rstrip("/").rpartition("/")[2]


@dataclass
class StubResponse:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)

    def send(self, start_response):
        start_response(f"{self.status} Stub", [*self.headers.items(), ("Content-Length", str(len(self.body)))])
        return [self.body]


EMPTY_200 = StubResponse(200, headers={"Content-Type": "text/html; charset=UTF-8"})


def build_redirect(location, status=302):
    return StubResponse(status, headers={"Location": location})


@dataclass
class FaultConfig:
    """The faults to inject, and the log of requests. Any field may be changed while the server runs."""

    seed: int = 0
    error_rate: float = 0  # The fraction of requests that return HTTP 500.
    empty_rate: float = 0  # The fraction of requests that return HTTP 200 with an empty body.
    disconnect_rate: float = 0  # The fraction of downloads that are disconnected mid-body.
    stall_rate: float = 0  # The fraction of downloads that pause mid-body for `stall_s`, and are then disconnected.
    stall_s: float = 1
    bytes_per_second: float | None = None  # The rate limit per connection.
    ignore_range: bool = False
    ignore_if_range: bool = False
    credentials: str | None = None  # If set, the "user:password" that Basic authentication requires.
    # Called before each request is handled. A returned StubResponse replaces the real response.
    intercept: Callable[[RecordedRequest], StubResponse | None] | None = None
    # Mutates the response headers of each download, which are keyed by lowercase name.
    edit_headers: Callable[[dict], None] | None = None

    requests: list[RecordedRequest] = field(default_factory=list)
    bytes_sent: int = 0

    @property
    def downloads(self):
        return [request for request in self.requests if request.method == "GET"]


@contextmanager
def serve_wsgi_app(app, certificate=None):
    """Serve `app` and yield its base URL. `certificate` is a PEM file with its private key, and enables HTTPS."""
    server = wsgi.Server(("127.0.0.1", 0), app, numthreads=20, request_queue_size=64, shutdown_timeout=1)
    server.expiration_interval = 0.02  # This polling interval, in seconds, bounds the shutdown latency.
    server.keep_alive_conn_limit = None
    server.error_log = lambda *args, **kwargs: None
    if certificate:
        server.ssl_adapter = BuiltinSSLAdapter(str(certificate), str(certificate))
    server.prepare()
    thread = threading.Thread(target=server.serve, daemon=True)
    thread.start()
    try:
        yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.bind_addr[1]}"
    finally:
        server.stop()
        thread.join()


@contextmanager
def run_webdav_server(directory, faults=None, certificate=None):
    """Share a directory of `YYYY-MM/*.zip` through wsgidav, and yield the URL for RFB_ORIGEM."""
    dav_app = WsgiDAVApp(
        {
            "provider_mapping": {
                path: {"root": str(directory), "readonly": True} for path in (SHARE_PATH, LEGACY_SHARE_PATH)
            },
            "simple_dc": {"user_mapping": {"*": True}},
            "dir_browser": {"enable": False},
            "logging": {"enable": False},
            "block_size": CHUNK_BYTES,
            "verbose": 0,
        }
    )
    app = _FaultInjectionMiddleware(dav_app, faults or FaultConfig())
    with serve_wsgi_app(app, certificate) as base_url:
        try:
            yield f"{base_url}{SHARE_PATH}/"
        finally:
            app.stop_event.set()


class _FaultInjectionMiddleware:
    def __init__(self, app, faults):
        self.app = app
        self.faults = faults
        self.stop_event = threading.Event()
        self.lock = threading.Lock()

    def __call__(self, environ, start_response):
        faults, request = self.faults, RecordedRequest.from_environ(environ)
        with self.lock:
            faults.requests.append(request)
            rng = random.Random(f"{faults.seed}/{len(faults.requests)}")
        if response := self._get_stub_response(request, rng):
            return response.send(start_response)
        environ.pop("HTTP_AUTHORIZATION", None)
        if request.method != "GET":
            return self.app(environ, start_response)
        if faults.ignore_range:
            environ.pop("HTTP_RANGE", None)
        if faults.ignore_range or faults.ignore_if_range:
            environ.pop("HTTP_IF_RANGE", None)
        return self._stream_download(environ, start_response, rng)

    def _get_stub_response(self, request, rng):
        faults = self.faults
        expected = faults.credentials and f"Basic {b64encode(faults.credentials.encode()).decode()}"
        if expected and request.headers.get("authorization") != expected:
            return StubResponse(401)
        if faults.intercept and (response := faults.intercept(request)):
            return response
        if rng.random() < faults.error_rate:
            return StubResponse(500)
        return EMPTY_200 if rng.random() < faults.empty_rate else None

    def _stream_download(self, environ, start_response, rng):
        faults, headers = self.faults, {}

        def start_response_with_edits(status, header_items, exc_info=None):
            headers.update((name.lower(), value) for name, value in header_items)
            if faults.edit_headers:
                faults.edit_headers(headers)
            return start_response(status, list(headers.items()), exc_info)

        should_stall, should_disconnect = rng.random() < faults.stall_rate, rng.random() < faults.disconnect_rate
        fraction_to_send = rng.random()
        start_time, sent_byte_count = time.monotonic(), 0
        for chunk in self.app(environ, start_response_with_edits):
            remaining_byte_count = int(fraction_to_send * int(headers.get("content-length", 0))) - sent_byte_count
            is_last_chunk = (should_stall or should_disconnect) and remaining_byte_count < len(chunk)
            chunk = chunk[:remaining_byte_count] if is_last_chunk else chunk
            sent_byte_count += len(chunk)
            if faults.bytes_per_second:
                self.stop_event.wait(start_time + sent_byte_count / faults.bytes_per_second - time.monotonic())
            with self.lock:
                faults.bytes_sent += len(chunk)
            yield chunk
            if is_last_chunk:
                self.stop_event.wait(faults.stall_s if should_stall else 0)
                raise ConnectionResetError(104, "injected disconnect")


@contextmanager
def run_unresponsive_server(silent=False):
    """Yield the URL of a server that closes every connection or, if `silent`, never responds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(0.02)
        stop_event = threading.Event()

        def drop_connections():
            while not (silent or stop_event.is_set()):
                with suppress(TimeoutError):
                    listener.accept()[0].close()

        thread = threading.Thread(target=drop_connections, daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            stop_event.set()
            thread.join()


@contextmanager
def run_socks_proxy():
    """Yield the URL of a SOCKS 5 proxy that connects only to loopback, and the list of requested ports."""
    ports = []

    class SocksHandler(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            client.recv(256), client.sendall(b"\x05\x00")
            ports.append(port := int.from_bytes(client.recv(256)[-2:]))
            with socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
                client.sendall(b"\x05\x00\x00\x01" + bytes(6))
                while data := (sender := select.select([client, server], [], [])[0][0]).recv(CHUNK_BYTES):
                    (server if sender is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SocksHandler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"socks5://127.0.0.1:{proxy.server_address[1]}", ports
        finally:
            proxy.shutdown()


@dataclass
class BdFaultConfig:
    """The faults to inject, as sets of table names. Any field may be changed while the server runs."""

    failing_tables: set = field(default_factory=set)  # Requests for these tables return HTTP 500.
    # Requests for these tables return HTTP 200 with a JSON error body.
    non_gzip_tables: set = field(default_factory=set)
    # Requests for these tables return HTTP 200 with the first half of the gzip file.
    truncated_tables: set = field(default_factory=set)
    intercept: Callable[[RecordedRequest], StubResponse | None] | None = None
    requests: list[RecordedRequest] = field(default_factory=list)


@contextmanager
def run_bd_server(directory, faults=None):
    """Serve the `<table>.csv.gz` files of `directory` like the BD API, and yield the URL for BD_ORIGEM."""
    faults = faults or BdFaultConfig()
    names = {(table.dataset, table.table, "true", "free"): table.name for table in BD_TABLES.values()}

    def app(environ, start_response):
        request = RecordedRequest.from_environ(environ)
        faults.requests.append(request)
        if faults.intercept and (response := faults.intercept(request)):
            return response.send(start_response)
        name = names.get(tuple(b64decode(request.query.get(key, "")).decode() for key in "pqds"))
        path = Path(directory, f"{name}.csv.gz")
        if name in faults.failing_tables or not path.exists():
            return StubResponse(500).send(start_response)
        body = b'{"error": "try again"}' if name in faults.non_gzip_tables else path.read_bytes()
        start_response("200 OK", [("Content-Type", "application/gzip")])
        return iter([body[: len(body) // 2] if name in faults.truncated_tables else body])

    with serve_wsgi_app(app) as base_url:
        yield f"{base_url}/api/tables/downloadTable"
