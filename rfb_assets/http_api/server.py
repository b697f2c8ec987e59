"""The listening socket and the supervisor of the worker processes."""

import os
import socket
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from rfb_assets.errors import RfbError
from rfb_assets.logging_setup import log_to_stderr
from rfb_assets.settings import Settings

SHUTDOWN_TIMEOUT_S = 5


def bind_socket(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise RfbError(f"Cannot listen on {address}, port {port}: {cause}. Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def run_server(settings: Settings, address: str, listener: socket.socket, worker_count: int) -> None:
    """Serve on `listener` until a signal arrives. A worker that exits is restarted."""
    metrics_directory = TemporaryDirectory(prefix="rfb-metrics-")
    config = uvicorn.Config(
        partial(_create_worker_app, settings, address, Path(metrics_directory.name)),
        factory=True,
        workers=worker_count,
        http="rfb_assets.http_api.protocol:BoundedHttpProtocol",
        ws="none",
        lifespan="on",
        log_level="warning",
        access_log=False,  # Uvicorn's access log would record which client looked up which CNPJ.
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
        timeout_worker_healthcheck=60,
    )
    with metrics_directory:
        Multiprocess(config, sockets=[listener]).run()


def _create_worker_app(settings: Settings, address: str, metrics_directory: Path) -> ASGIApp:
    from rfb_assets.http_api.app import create_app  # A lazy import reduces the supervisor's memory.

    log_to_stderr()
    return create_app(settings, address, metrics_directory)
