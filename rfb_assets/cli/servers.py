"""The `serve` and `mcp` commands."""

import logging
import threading
import time
from importlib.util import find_spec
from typing import Annotated

import typer
from typer import Option

from rfb_assets.cli.context import load_demo_settings, open_data_directory
from rfb_assets.errors import RfbError
from rfb_assets.settings import Settings

app = typer.Typer()
log = logging.getLogger(__name__)

DEFAULT_WORKER_COUNT = 2
PULL_INTERVAL_S = 60

DemoOption = Annotated[bool, Option("--demo", help="Serve the data that `rfb demo` built.")]


@app.command("serve")
def serve_http(
    host: Annotated[str, Option(help="The address to listen on. Non-loopback requires RFB_API_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on. 0 selects a free port.")] = 8000,
    workers: Annotated[int | None, Option(min=1, help="Worker processes. Default: 2, or 1 on a single core.")] = None,
    published_on: Annotated[
        str | None, Option(help="In a container: the address on which its port is published. Default: --host.")
    ] = None,
    demo: DemoOption = False,
) -> None:
    """Serve the explorer and the HTTP API."""
    from rfb_assets import system_resources
    from rfb_assets.http_api import auth, server

    settings, address = _prepare_data_directory(demo), published_on or host
    auth.require_token_or_public_access(settings, address)
    with server.bind_socket(host, port) as listener:
        display_host = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://{f'[{display_host}]' if ':' in display_host else display_host}:{listener.getsockname()[1]}"
        print(
            f"Serving {settings.data_directory} at {url}, with API docs at {url}/api/v1/docs. Ctrl-C stops it.",
            flush=True,
        )
        server.run_server(
            settings, address, listener, workers or min(system_resources.get_cpu_count(), DEFAULT_WORKER_COUNT)
        )


@app.command("mcp")
def serve_mcp(demo: DemoOption = False) -> None:
    """Serve the queries to an AI assistant over the Model Context Protocol, on standard input and output."""
    if not find_spec("mcp"):
        raise RfbError("`rfb mcp` requires the `mcp` extra, which is not installed. Install `rfb-assets[mcp]`.")
    import asyncio

    from rfb_assets.mcp_server import tools
    from rfb_assets.queries.engine import QueryEngine

    asyncio.run(tools.serve_stdio(QueryEngine(_prepare_data_directory(demo))))


def _prepare_data_directory(demo: bool) -> Settings:
    from rfb_assets.data_store import open_data_store

    settings, _ = open_data_directory(load_demo_settings() if demo else None, with_tables=True)
    if open_data_store(settings).is_shared:
        threading.Thread(target=_poll_bucket, args=(settings,), daemon=True).start()
    return settings


def _poll_bucket(settings: Settings) -> None:
    """Pull new releases periodically. Queries read the local replica, and another machine may publish to the bucket."""
    while True:
        time.sleep(PULL_INTERVAL_S)
        try:
            open_data_directory(settings, with_tables=True)
        except (RfbError, OSError) as error:
            log.warning("Cannot pull from the bucket, so the local release is still served: %s", error)
