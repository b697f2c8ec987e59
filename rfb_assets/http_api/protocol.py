"""Uvicorn's HTTP protocol with a header size limit and a request timeout. Uvicorn has no setting for either."""

import asyncio
from http import HTTPStatus
from typing import override

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from rfb_assets.http_api.responses import build_error_response
from rfb_assets.queries.errors import Code
from rfb_assets.queries.responses import ErrorResponse

MAX_HEADER_BYTES = 64 * 1024
READ_TIMEOUT_S = 10
MIN_BODY_BYTES_PER_TIMEOUT = 10_000


class BoundedHttpProtocol(HttpToolsProtocol):
    """A protocol with a header size limit and a request timeout. A request received in one read starts no timer."""

    # The byte count since the parser last yielded headers or body: request line, headers, chunk sizes, trailers.
    _header_bytes = 0
    _body_bytes = 0  # The body bytes received since the timer started.
    _is_request_complete = True
    _is_rejected = False
    _read_timer: asyncio.TimerHandle | None = None

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_timer()
        super().connection_lost(exc)

    @override
    def data_received(self, data: bytes | memoryview) -> None:
        # The data is fed in chunks, so that the parser never buffers more than MAX_HEADER_BYTES.
        while data and not self._is_rejected and not self.transport.is_closing():
            remaining_bytes = MAX_HEADER_BYTES - self._header_bytes
            chunk, data = data[:remaining_bytes], data[remaining_bytes:]
            self._header_bytes += len(chunk)
            self._is_request_complete = False
            super().data_received(chunk)
            if self._header_bytes >= MAX_HEADER_BYTES:
                message = f"The URL and headers exceed {MAX_HEADER_BYTES:,} bytes. Send long lists in a POST body."
                self._reject_request(
                    HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, ErrorResponse(Code.TOO_LARGE, None, message)
                )
        # Uvicorn starts its keep-alive timer when a response ends, but not when the request body ends later.
        if self._is_request_complete and not self.cycle.response_complete:
            self._cancel_timer()
        elif not self._read_timer:
            self._start_timer()

    @override
    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    @override
    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if not self.cycle.response_complete:
            self._body_bytes += len(body)
        super().on_body(body)

    @override
    def on_message_complete(self) -> None:
        self._header_bytes, self._is_request_complete = 0, True
        super().on_message_complete()

    def _start_timer(self) -> None:
        self._cancel_timer()
        self._body_bytes = 0
        self._read_timer = self.loop.call_later(READ_TIMEOUT_S, self._handle_timeout)

    def _cancel_timer(self) -> None:
        if self._read_timer:
            self._read_timer.cancel()
            self._read_timer = None

    def _handle_timeout(self) -> None:
        is_responding = self.cycle and not self.cycle.response_complete
        if self._is_rejected:
            self.transport.abort()
        elif self._body_bytes >= MIN_BODY_BYTES_PER_TIMEOUT or (is_responding and not self.cycle.more_body):
            self._start_timer()  # an upload is progressing, or this request is pipelined behind another
        elif self._is_request_complete:
            # The connection is idle: a client would treat a 408 as the response to its next request.
            self.transport.close()
        else:
            message = f"The request was still incomplete after the read timeout of {READ_TIMEOUT_S} s."
            self._reject_request(HTTPStatus.REQUEST_TIMEOUT, ErrorResponse(Code.TIMEOUT, None, message))

    def _reject_request(self, status: HTTPStatus, error: ErrorResponse) -> None:
        """Respond with `status` and `error`, then discard input until the client disconnects or the timeout expires.

        Closing with unread input would reset the connection, and the client could lose the response.
        """
        self._is_rejected = True
        if self.cycle and not self.cycle.response_complete:
            if self.cycle.response_started or not self.cycle.more_body or self.pipeline:
                return self.transport.abort()  # the client is waiting for another response on this connection
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        response = build_error_response(status, error, {"connection": "close"})
        headers = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
        self.transport.write(STATUS_LINE[status] + headers + b"\r\n" + response.body)
        self.transport.write_eof()
        self.flow.resume_reading()
        return self._start_timer()
