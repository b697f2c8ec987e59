"""The liveness probe, the readiness probe and the Prometheus metrics."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, time
from enum import StrEnum, auto
from http import HTTPStatus
from itertools import accumulate
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from rfb_assets.errors import RfbError
from rfb_assets.http_api.auth import HEALTH_PATH, HEALTH_PATH_ALIASES, READINESS_PATH
from rfb_assets.http_api.parameters import TOKEN_SCHEME
from rfb_assets.http_api.request_metrics import (
    LATENCY_BOUNDS_S,
    LatencyHistogram,
    RequestKey,
    RequestMetrics,
    add_histograms,
)
from rfb_assets.http_api.responses import JsonResponse
from rfb_assets.indexes.lookup_index import TEMPORARY_SUFFIX, IndexStore
from rfb_assets.indexes.refresher import IndexRefresher
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.storage.catalog import Release


class IndexState(StrEnum):
    READY = auto()
    STALE = auto()  # The index of an earlier release is served.
    BUILDING = auto()
    MISSING = auto()


@dataclass(frozen=True)
class ServerState:
    release: Release | None  # None if there is no valid release
    index_states: dict[str, IndexState]

    @property
    def is_ready(self) -> bool:
        """Whether lookups are served from an index. Without one, each lookup scans the registry for seconds."""
        return self.index_states["lookup"] in (IndexState.READY, IndexState.STALE)


@dataclass(frozen=True)
class MetricsSnapshot:
    """A prometheus_client collector of metrics that are already computed."""

    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def create_router(engine: QueryEngine, refresher: IndexRefresher, request_metrics: RequestMetrics) -> APIRouter:
    router = APIRouter(tags=["server"])

    @router.get(HEALTH_PATH, name="health", summary="Report that the server is up, and the months that it serves.")
    async def get_health() -> Response:
        release, index = refresher.release, refresher.index
        return JsonResponse(
            {"status": "ok", "mes_referencia": release and release.month, "indice": index and index.release.month}
        )

    for path in HEALTH_PATH_ALIASES:
        router.add_api_route(path, get_health, include_in_schema=False)

    # The state is read in anyio's thread pool, because queries may occupy every thread of the default executor.
    @router.get(READINESS_PATH, name="readiness", summary="Report whether a release and its lookup index are served.")
    def get_readiness() -> Response:
        state = _read_server_state(engine, refresher)
        body = {
            "status": "ok" if state.is_ready else "unavailable",
            "mes_referencia": state.release and state.release.month,
            "indices": state.index_states,
        }
        return JsonResponse(body, HTTPStatus.OK if state.is_ready else HTTPStatus.SERVICE_UNAVAILABLE)

    @router.get(
        "/metrics",
        name="metrics",
        summary="Get the metrics of all workers, in Prometheus's text format.",
        response_class=PlainTextResponse,
        dependencies=[TOKEN_SCHEME],
    )
    async def get_metrics() -> Response:
        state = await run_in_threadpool(_read_server_state, engine, refresher)
        metrics = [*_build_request_metrics(request_metrics.read_totals()), *_build_state_metrics(state)]
        return Response(generate_latest(MetricsSnapshot(metrics)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


def _read_server_state(engine: QueryEngine, refresher: IndexRefresher) -> ServerState:
    try:
        gold = engine.get_snapshot()
    except RfbError:
        return ServerState(None, {"lookup": IndexState.MISSING, "name": IndexState.MISSING})
    store, release, index = IndexStore(engine.settings), gold.release, refresher.index
    lookup_directory, name_directory = store.list_directories(release)
    # A name search falls back to the latest active release that has both indexes.
    name_directories = (
        store.get_name_directory(candidate)
        for candidate in (release, *reversed(gold.catalog.releases))
        if not candidate.is_rolled_back and store.is_built(candidate)
    )
    return ServerState(
        release,
        {
            "lookup": _get_index_state(lookup_directory, index.directory if index else None),
            "name": _get_index_state(name_directory, next(name_directories, None)),
        },
    )


def _get_index_state(current_directory: Path, served_directory: Path | None) -> IndexState:
    if served_directory:
        return IndexState.READY if served_directory == current_directory else IndexState.STALE
    return IndexState.BUILDING if current_directory.with_suffix(TEMPORARY_SUFFIX).exists() else IndexState.MISSING


def _build_request_metrics(histograms: Mapping[RequestKey, LatencyHistogram]) -> list[Metric]:
    requests = CounterMetricFamily("rfb_http_requests", "Completed requests.", labels=["method", "route", "status"])
    latency = HistogramMetricFamily("rfb_http_request_duration_seconds", "Request latency.", labels=["route"])
    histograms_by_route: dict[str, LatencyHistogram] = {}
    for (method, route, status), histogram in sorted(histograms.items()):
        requests.add_metric([method, route, str(status)], sum(histogram[:-1]))
        histograms_by_route[route] = add_histograms(histograms_by_route.get(route), histogram)
    bounds = [*map(str, LATENCY_BOUNDS_S), "+Inf"]
    for route, (*counts, total_s) in histograms_by_route.items():
        latency.add_metric([route], list(zip(bounds, accumulate(counts), strict=True)), total_s)
    return [requests, latency]


def _build_state_metrics(state: ServerState) -> Iterator[Metric]:
    yield GaugeMetricFamily("rfb_ready", "1 if /readyz returns 200, and otherwise 0.", int(state.is_ready))
    index_states = GaugeMetricFamily("rfb_index_state", "1 for the state of each index.", labels=["index", "state"])
    for index_name, actual_state in state.index_states.items():
        for index_state in IndexState:
            index_states.add_metric([index_name, index_state], int(index_state is actual_state))
    yield index_states
    if release := state.release:
        now = datetime.now(UTC)
        release_age = now - release.released_at
        extract_age = now - datetime.combine(release.extract_date or release.reference_date, time(), UTC)
        yield GaugeMetricFamily("rfb_release_age_seconds", "Time since the release.", release_age.total_seconds())
        yield GaugeMetricFamily("rfb_extract_age_seconds", "Time since RFB's extract.", extract_age.total_seconds())
