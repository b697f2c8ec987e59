"""A command that is stopped by a signal, or runs out of memory or disk space, prints a one-line message."""

import os
import signal
import subprocess
import sys

import duckdb
import pytest

from rfb_assets.errors import TransientError, translate_system_error
from tests.support.pipeline import BIN
from tests.support.servers import FaultConfig, run_webdav_server


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_a_command_with_a_one_line_message(tmp_path, stop_signal):
    faults = FaultConfig(intercept=lambda _: process.send_signal(stop_signal))
    with run_webdav_server(tmp_path, faults) as url:
        env = os.environ | {"RAIZ_DADOS": str(tmp_path / "dados"), "RFB_ORIGEM": url}
        process = subprocess.Popen([BIN / "rfb", "run"], env=env, cwd=tmp_path, stderr=subprocess.PIPE, text=True)
        message = process.communicate(timeout=120)[1]
    assert (message.strip(), process.returncode) == (f"Stopped by {stop_signal.name}.", 128 + stop_signal)


def test_out_of_memory_error_has_a_one_line_message():
    with duckdb.connect(config={"memory_limit": "2MB"}) as connection, pytest.raises(duckdb.Error) as raised:
        connection.execute("select list(range) from range(10_000_000)")
    error = translate_system_error(raised.value)
    assert isinstance(error, TransientError) and "not enough memory" in str(error) and "\n" not in str(error)


def test_full_disk_error_is_translated_after_pyarrow_is_loaded():
    """pyarrow loads the system's libstdc++, after which conda's sqlite3 may fail to load."""
    code = (
        "import pyarrow; from rfb_assets.errors import translate_system_error; "
        "print(translate_system_error(OSError(28, 'No space left on device')))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith("The disk is full")
