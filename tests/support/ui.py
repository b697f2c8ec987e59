"""Helpers that start and control `rfb ui` as a subprocess, with the real Dagster webserver and daemon."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import dagster as dg
import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.pipeline import BIN


def wait_until(condition, description, timeout_s=240):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_s} s waiting for {description}"
        time.sleep(0.5)
    return result


@contextmanager
def run_dagster_ui(environment, **settings):
    """Start `rfb ui` on `environment` with the extra variables `settings`, and yield its URL and its instance."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url, env = f"http://127.0.0.1:{port}", os.environ | environment.env | settings

    def is_server_ready():
        assert process.poll() is None, f"rfb ui exited with status {process.returncode}"
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/server_info", trust_env=False).is_success

    command = [BIN / "rfb", "ui", "--port", str(port)]
    with subprocess.Popen(command, env=env, cwd=environment.rfb.parent, start_new_session=True) as process:
        try:
            wait_until(is_server_ready, "the UI")
            with dg.DagsterInstance.from_config(str(environment.data_paths.dagster_home)) as instance:
                yield url, instance
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for_run(instance, run_number):
    """Wait until the run at the 1-based index `run_number` has finished, and return that run."""

    def get_finished_runs():
        return [run for run in instance.get_runs(ascending=True)[run_number - 1 : run_number] if run.is_finished]

    return wait_until(get_finished_runs, f"run {run_number}")[0]


def query_graphql(url, query):
    response = httpx.post(f"{url}/graphql", json={"query": query}, timeout=120, trust_env=False).json()
    assert "errors" not in response, response
    return next(iter(response["data"].values()))


@contextmanager
def open_browser_page(url, screenshot_directory):
    """Yield a browser page at `url` that resolves only loopback hosts.

    Save a screenshot in `screenshot_directory` on exit.
    """
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        offline_arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        page = playwright.chromium.launch(executable_path=chromium, args=offline_arguments).new_page(
            base_url=url, viewport={"width": 1600, "height": 1000}, reduced_motion="reduce"
        )
        page.set_default_timeout(90_000)
        expect.set_options(timeout=90_000)
        try:
            yield page
        finally:
            page.screenshot(path=screenshot_directory / "last.png")
