"""Test the header size limit and the read timeout, over sockets to a test server on loopback."""

import http.client
import json
import socket
import threading
import time
from contextlib import ExitStack
from unittest.mock import Mock

import pytest
import uvicorn

from rfb_assets.http_api import protocol
from rfb_assets.http_api.app import create_app
from tests.http_api.support import KNOWN_CNPJ, RECORDS_PATH, poll_until

TIMEOUT_S = 1
HEADER_LIMIT = 65_536
HEALTH_HEAD = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n"
POST_HEAD = b"POST /api/v1/count HTTP/1.1\r\nhost: localhost\r\n"
FORM_HEAD = b"POST /planilha HTTP/1.1\r\nhost: localhost\r\ncontent-type: multipart/form-data; boundary=b\r\n"


@pytest.fixture(scope="module")
def server_address(settings):
    config = uvicorn.Config(create_app(settings), http=protocol.BoundedHttpProtocol, log_config=None, ws="none")
    server = uvicorn.Server(config)
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as listener:
        patch.setattr(protocol, "READ_TIMEOUT_S", TIMEOUT_S)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        poll_until(lambda: server.started)
        yield listener.getsockname()
        server.should_exit = True
        thread.join()


@pytest.fixture
def connection(server_address):
    with socket.create_connection(server_address, timeout=30) as connection:
        yield connection


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def read_until_eof(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def pad_request(size):
    return (HEALTH_HEAD + b"x-padding: ").ljust(size - 4, b"a") + b"\r\n\r\n"


def test_the_header_limit_applies_to_each_request_of_a_connection(connection):
    statuses = []
    for size in (HEADER_LIMIT, HEADER_LIMIT, HEADER_LIMIT + 1):
        connection.sendall(pad_request(size))
        statuses.append(read_response(connection)[0])
    assert statuses == [200, 200, 431]


@pytest.mark.parametrize(
    "request_bytes",
    [
        pytest.param(pad_request(10**6), id="one header"),
        pytest.param(HEALTH_HEAD + b"x-a: b\r\n" * 20_000, id="many headers"),
        pytest.param(b"GET /healthz?" + b"a" * 200_000, id="URL"),
        pytest.param(POST_HEAD + b"transfer-encoding: chunked\r\n\r\n0\r\nx-a: " + b"a" * 200_000, id="trailer"),
    ],
)
def test_oversized_headers_get_431_and_the_connection_closes(connection, request_bytes):
    connection.sendall(request_bytes)
    status, body = read_response(connection)
    assert (status, body["code"]) == (431, "too_large") and "65,536" in body["message"]
    assert read_until_eof(connection) == b""


@pytest.mark.parametrize(
    "request_bytes",
    [
        pytest.param(b"\r\n", id="blank line"),
        pytest.param(HEALTH_HEAD, id="headers"),
        pytest.param(POST_HEAD + b"content-length: 100\r\n\r\n{", id="body"),
        pytest.param(FORM_HEAD + b"content-length: 100\r\n\r\n--b", id="explorer upload"),
    ],
)
def test_an_incomplete_request_gets_408_and_logs_no_error(connection, request_bytes, caplog):
    connection.sendall(request_bytes)
    assert read_response(connection)[0] == 408
    assert read_until_eof(connection) == b""
    time.sleep(0.3)  # Let the application observe the disconnect.
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


def test_incomplete_and_idle_connections_close_while_others_are_served(server_address, connection):
    connection.sendall(f"GET {RECORDS_PATH}/{KNOWN_CNPJ} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
    with ExitStack() as stack:
        stalled_connections = [
            stack.enter_context(socket.create_connection(server_address, timeout=30)) for _ in range(20)
        ]
        for stalled_connection in stalled_connections[:10]:
            stalled_connection.sendall(HEALTH_HEAD)
        assert read_response(connection)[1]["cnpj"] == KNOWN_CNPJ
        assert [read_until_eof(stalled_connection)[:12] for stalled_connection in stalled_connections] == [
            b"HTTP/1.1 408"
        ] * 10 + [b""] * 10


def test_slowly_sent_header_bytes_do_not_extend_the_timeout(connection):
    connection.sendall(HEALTH_HEAD + b"x-a: ")
    connection.settimeout(TIMEOUT_S / 10)
    for _ in range(100):
        try:
            assert connection.recv(12) == b"HTTP/1.1 408"
            return
        except TimeoutError:
            connection.sendall(b"a")
    pytest.fail("The connection was still open after ten timeouts.")


def test_a_slow_upload_that_progresses_does_not_time_out(connection):
    chunks = [b" " * 20_000] * 12 + [b"{}"]
    connection.sendall(POST_HEAD + b"content-length: %d\r\n\r\n" % sum(map(len, chunks)))
    for chunk in chunks:
        time.sleep(TIMEOUT_S / 5)
        connection.sendall(chunk)
    assert read_response(connection)[0] == 200


def test_a_keep_alive_connection_does_not_time_out(connection):
    connection.sendall(HEALTH_HEAD + b"\r\n")
    assert read_response(connection)[0] == 200
    time.sleep(TIMEOUT_S * 1.5)
    connection.sendall(HEALTH_HEAD + b"\r\n")
    assert read_response(connection)[0] == 200


def test_lookups_on_an_open_connection_start_no_timer(connection, monkeypatch):
    request = f"GET {RECORDS_PATH}/{KNOWN_CNPJ} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode()
    connection.sendall(request)
    assert read_response(connection)[0] == 200
    monkeypatch.setattr(protocol.BoundedHttpProtocol, "_start_timer", start_timer := Mock())
    for _ in range(10):
        connection.sendall(request)
        assert read_response(connection)[0] == 200
    start_timer.assert_not_called()


def test_a_connection_closes_when_its_body_ends_after_the_response(connection):
    connection.sendall(HEALTH_HEAD + b"content-length: 1\r\n\r\n")
    assert read_response(connection)[0] == 200
    connection.sendall(b"a")
    assert read_until_eof(connection) == b""


def test_a_head_response_has_no_body_on_the_socket(connection):
    connection.sendall(
        f"HEAD {RECORDS_PATH}/{KNOWN_CNPJ} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n".encode()
    )
    headers, _, body = read_until_eof(connection).partition(b"\r\n\r\n")
    assert headers.startswith(b"HTTP/1.1 200") and b"content-length: " in headers and body == b""
