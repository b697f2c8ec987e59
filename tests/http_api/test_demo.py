"""Test that `--demo` keeps the user's access control and resource limits, and ignores their data settings."""

import os
import shutil
from unittest.mock import patch

import pytest

from rfb_assets.cli.context import load_demo_settings
from rfb_assets.errors import RfbError
from rfb_assets.settings import Settings
from tests.http_api.support import KNOWN_CNPJ, RECORDS_PATH, run_rfb_serve

TOKEN = "a-secret-of-some-length"
USER_SETTINGS = {
    "RFB_API_TOKEN": TOKEN,
    "RFB_API_HOSTS": "a.example.test, b.example.test",
    "RFB_API_TEMPO_LIMITE_S": "2,5",
    "DUCKDB_MEMORY_LIMIT": "300MB",
    "DUCKDB_THREADS": "17",
    "RAIZ_DADOS": "producao",
    "RFB_DESTINO_S3": "s3://producao",
    "RFB_PASTA_INDICE": "indice",
    "RFB_CONEXOES": "invalid",
}


@pytest.fixture
def demo_directory(tmp_path):
    (directory := tmp_path / "dados-demo").mkdir()
    (directory / ".env").write_text("RAIZ_DADOS=dados\n")
    return directory


@pytest.fixture
def working_directory(demo_directory, monkeypatch):
    """Change to the demo's parent directory with `.env` enabled, and restore `os.environ` afterwards."""
    monkeypatch.chdir(demo_directory.parent)
    monkeypatch.setitem(Settings.model_config, "env_file", ".env")
    with patch.dict(os.environ):
        yield demo_directory.parent


@pytest.mark.parametrize("source", ["environment", ".env"])
def test_the_demo_inherits_only_access_control_and_limits(working_directory, demo_directory, source):
    if source == ".env":
        (working_directory / ".env").write_text("".join(f"{name}={value}\n" for name, value in USER_SETTINGS.items()))
    else:
        os.environ.update(USER_SETTINGS)
        (working_directory / ".env").write_text("DUCKDB_THREADS=3\n")
    settings = load_demo_settings()
    assert settings.rfb_api_token.get_secret_value() == TOKEN
    assert (settings.rfb_api_hosts, settings.rfb_api_tempo_limite_s) == (("a.example.test", "b.example.test"), 2.5)
    assert (settings.duckdb_memory_limit, settings.duckdb_threads) == (300 * 10**6, 17)
    assert (settings.data_directory, settings.sync_url, settings.rfb_pasta_indice) == (
        demo_directory / "dados",
        None,
        None,
    )


def test_an_unreadable_env_file_stops_the_demo(working_directory):
    (working_directory / ".env").write_text(f"RFB_API_TOKEN={TOKEN}\n", encoding="utf-16")
    with pytest.raises(RfbError, match="not UTF-8"):
        load_demo_settings()


def test_serve_demo_requires_the_token_and_limits_headers(released, demo_directory):
    shutil.copytree(released.data_paths.root, demo_directory / "dados")
    with run_rfb_serve({"RFB_API_TOKEN": TOKEN}, "--demo", "--workers", "1", cwd=demo_directory.parent) as client:
        assert client.get(f"{RECORDS_PATH}/{KNOWN_CNPJ}").status_code == 401
        assert client.get(f"{RECORDS_PATH}/{KNOWN_CNPJ}", auth=("rfb", TOKEN)).json()["cnpj"] == KNOWN_CNPJ
        assert client.get("/healthz", headers={"x-padding": "a" * 100_000}).status_code == 431
