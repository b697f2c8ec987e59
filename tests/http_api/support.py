"""Helpers that start a server, either in this process or with `rfb serve`."""

import asyncio
import os
import re
import signal
import subprocess
import time
from contextlib import contextmanager

import httpx
from mcp import Client
from starlette.testclient import TestClient

from rfb_assets.http_api.app import create_app
from rfb_assets.indexes.lookup_index import IndexStore
from rfb_assets.storage.catalog import Catalog
from tests.support.pipeline import BIN

RECORDS_PATH = "/api/cnpj/v1"
KNOWN_CNPJ = "00000000000191"  # Every synthetic month contains this CNPJ.


def create_settings(environment, temporary_directory, *, indexed=True, **overrides):
    """Return server settings with the index built. If `indexed` is false, a file at the index path blocks the build."""
    settings = environment.load_settings(rfb_pasta_indice=temporary_directory / "indice", **overrides)
    if indexed:
        IndexStore(settings).build_index(Catalog.read(environment.data_paths).current)
    else:
        settings.rfb_pasta_indice.touch()
    return settings


def create_client(settings, address="127.0.0.1"):
    return TestClient(create_app(settings, address), base_url="http://127.0.0.1:8000")


@contextmanager
def run_rfb_serve(env, *arguments, cwd=BIN):
    command = [BIN / "rfb", "serve", "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | env, cwd=cwd, **pipes) as process:
        try:
            first_line = process.stdout.readline()
            url = re.search(r"http://[\d.:]+\d", first_line)
            assert url, first_line + process.stdout.read()
            with httpx.Client(base_url=url[0], timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.send_signal(signal.SIGTERM)
            output = process.communicate(timeout=60)[0]
    assert process.returncode == 0 and "Traceback" not in output, output


def call_tools(server, calls):
    async def call_all_tools():
        async with Client(server) as client:
            return [await client.call_tool(name, arguments) for name, arguments in calls]

    return asyncio.run(call_all_tools())


def poll_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "The condition was still false after 90 s."
        time.sleep(0.05)


def parse_error(response):
    body = response.json()
    return response.status_code, body["code"], body["field"]


def iter_pages(client, path, **parameters):
    cursor = ""
    while cursor is not None:
        response = client.get(path, params=parameters | {"cursor": cursor})
        assert response.status_code == 200, response.text
        cursor = response.json()["cursor"]
        yield response.json()["data"]
