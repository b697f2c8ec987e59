"""Request counts and latencies, summed over the worker processes, and the access log.

Both identify a request by its route's template. Its path, query string and headers may contain a CNPJ, a name or the
token, so they are never read.
"""

import asyncio
import logging
import sys
from bisect import bisect_left
from collections.abc import Awaitable
from datetime import UTC, datetime
from pathlib import Path
from time import perf_counter
from uuid import uuid4

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger(__name__)

LATENCY_BOUNDS_S = (0.0005, 0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
FLUSH_INTERVAL_S = 1
KNOWN_METHODS = frozenset({"GET", "HEAD", "POST", "OPTIONS"})
CLIENT_CLOSED_STATUS = 499  # This is nginx's status for a request whose client left before the response.

type RequestKey = tuple[str, str, int]  # the method, the route's template and the status
# The request count of each latency bucket, then that of slower requests, then the total duration in seconds.
type LatencyHistogram = list[float]


def add_histograms(first: LatencyHistogram | None, second: LatencyHistogram) -> LatencyHistogram:
    return [left + right for left, right in zip(first, second, strict=True)] if first else second


class RequestMetrics:
    """The histograms of one worker, which it shares through a file in `directory`. None means a single process.

    prometheus_client's multiprocess mode would take a lock and write a memory map several times for each request.
    The file of a worker that exited is kept, so that no total decreases.
    """

    def __init__(self, directory: Path | None) -> None:
        self._histograms: dict[RequestKey, LatencyHistogram] = {}
        self._path = directory and directory / f"{uuid4().hex}.json"

    def record_request(self, key: RequestKey, duration_s: float) -> None:
        if not (histogram := self._histograms.get(key)):
            histogram = self._histograms[key] = [0] * (len(LATENCY_BOUNDS_S) + 2)
        histogram[bisect_left(LATENCY_BOUNDS_S, duration_s)] += 1
        histogram[-1] += duration_s

    def read_totals(self) -> dict[RequestKey, LatencyHistogram]:
        """Return the histograms of all workers. Those of other workers are at most FLUSH_INTERVAL_S old."""
        if not self._path:
            return self._histograms
        # This worker is read from its file too. Otherwise the next scrape, on another worker, could report less.
        self._write_file(self._path)
        totals: dict[RequestKey, LatencyHistogram] = {}
        for path in self._path.parent.glob("*.json"):
            for key, histogram in orjson.loads(path.read_bytes()):
                totals[tuple(key)] = add_histograms(totals.get(tuple(key)), histogram)
        return totals

    async def run_flush_loop(self) -> None:
        """Write this worker's file periodically, until the task is cancelled."""
        is_failing = False
        while self._path:
            await asyncio.sleep(FLUSH_INTERVAL_S)
            try:
                self._write_file(self._path)
                is_failing = False
            except OSError as error:
                if not is_failing:
                    log.warning("Cannot write the request metrics to %s: %s", self._path, error)
                is_failing = True

    def _write_file(self, path: Path) -> None:
        # The file is disposable, so it is not synced to disk, which would block the event loop.
        temporary_path = path.with_suffix(".tmp")
        temporary_path.write_bytes(orjson.dumps(list(self._histograms.items())))
        temporary_path.replace(path)


def observe_requests(app: ASGIApp, metrics: RequestMetrics, *, has_access_log: bool) -> ASGIApp:
    """Record each request to `app` in `metrics`. With `has_access_log`, also write it to standard output."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        status, start_time = CLIENT_CLOSED_STATUS, perf_counter()

        # This returns the awaitable of `send`, which is faster than awaiting it in another coroutine.
        def capture_status(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        try:
            return await app(scope, receive, capture_status)
        finally:
            duration_s, method, route = perf_counter() - start_time, scope["method"], scope.get("route")
            key = (method if method in KNOWN_METHODS else "other", route.path_format if route else "none", status)
            metrics.record_request(key, duration_s)
            if has_access_log:
                _write_access_line(scope, key, duration_s)

    return handle_request


def _write_access_line(scope: Scope, key: RequestKey, duration_s: float) -> None:
    method, route, status = key
    entry = {
        "time": datetime.now(UTC),
        "client": (client := scope.get("client")) and client[0],
        "method": method,
        "route": route,
        "status": status,
        "duration_ms": round(duration_s * 1000, 2),
    }
    # Each line is one write, so that the lines of several workers do not interleave.
    sys.stdout.write(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE).decode())
    sys.stdout.flush()
