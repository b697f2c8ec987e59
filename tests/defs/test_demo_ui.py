"""Test the environment variables and working directory of the Dagster process that `rfb ui --demo` starts."""

import os
import signal
import sys
from pathlib import Path

import pytest

from rfb_assets.cli import pipeline
from rfb_assets.defs import launch


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no exec")
def test_demo_ui_replaces_user_settings_without_modifying_the_environment(tmp_path, monkeypatch):
    (demo_directory := tmp_path / "dados-demo").mkdir()
    (demo_directory / ".env").write_text(pipeline.DEMO_SETTINGS)
    user_variables = {"RAIZ_DADOS": "producao", "DAGSTER_HOME": "dagster", "CASO_UF": "SP", "DUCKDB_THREADS": "17"}
    for name, value in user_variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(launch, "refresh_instance", lambda *_: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(os, "execve", lambda _path, _arguments, variables: sys.exit(variables))
    with pytest.raises(SystemExit) as raised:
        pipeline.start_ui(demo=True)
    variables = raised.value.code
    assert Path.cwd() == demo_directory and variables["RAIZ_DADOS"] == str(demo_directory / "dados")
    assert Path(variables["DAGSTER_HOME"]).is_relative_to(demo_directory / "dados")
    assert variables["DUCKDB_THREADS"] == "17" and "CASO_UF" not in variables
    assert user_variables.items() <= os.environ.items()
