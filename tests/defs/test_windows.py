"""Test the Windows-specific code paths on POSIX with test doubles. These tests have not run on Windows."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
import typer

from rfb_assets.cli import pipeline
from rfb_assets.defs import launch

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the test doubles are POSIX programs")


def test_ui_runs_as_a_child_process_and_propagates_its_exit_code(environment, tmp_path, monkeypatch):
    """On Windows, os.execve spawns a process and exits the caller, which returns the console to the shell."""
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\necho "$@" > "$DAGSTER_HOME/command"\nexit 3\n')
    python.chmod(0o755)
    for name, value in environment.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(pipeline, "sys", SimpleNamespace(platform="win32", executable=str(python)))
    monkeypatch.setattr(launch, "refresh_instance", lambda *_: None)
    monkeypatch.setattr(os, "execve", lambda *_: pytest.fail("start_ui called os.execve"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    with pytest.raises(typer.Exit) as raised:
        pipeline.start_ui(port=3001)
    assert (
        raised.value.exit_code == 3
        and "-m dagster dev" in (environment.data_paths.dagster_home / "command").read_text()
    )


def test_dbt_exits_with_its_parent_without_reading_stdin(tmp_path):
    """On Windows, a thread blocked on stdin prevents native modules from loading. The stub of dbt only sleeps."""
    (tmp_path / "dbt" / "cli").mkdir(parents=True)
    (tmp_path / "dbt" / "__init__.py").touch()
    (tmp_path / "dbt" / "cli" / "main.py").write_text("import time; print('loading', flush=True); time.sleep(600)")
    with subprocess.Popen(["sleep", "600"]) as parent:
        command = [sys.executable, "-m", "rfb_assets.dbt_runner.dbt_process", str(parent.pid)]
        with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as dbt:
            first_line, is_running_without_stdin = dbt.stdout.readline(), dbt.poll() is None
            parent.kill()
            parent.wait()
            assert (first_line, is_running_without_stdin, dbt.wait(60)) == (b"loading\n", True, 1)
