"""The dbt project: its location, its digest and its parsed manifest."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from rfb_assets.errors import RfbError
from rfb_assets.package_data import get_package_data_path
from rfb_assets.settings import Settings
from rfb_assets.storage.files import compute_digest, compute_sha256, list_files

PROJECT_DIR = get_package_data_path("transform")
PROJECT_ENTRIES = ("dbt_project.yml", "profiles.yml", "macros", "models", "seeds", "tests")
MODEL_SETTINGS = {
    *("ano_populacao", "caso_cnae_alvo", "caso_municipio", "caso_uf"),
    *("caso_cnaes_fornecedores", "raio_fornecedores_km", "rfb_socios"),
}
DBT = (sys.executable, "-P", "-c", "from dbt.cli.main import cli; cli(prog_name='dbt')")
PARTIAL_PARSE = "partial_parse.msgpack"


def compute_project_digest() -> str:
    files = [file for entry in PROJECT_ENTRIES for file in list_files(PROJECT_DIR / entry)]
    return compute_digest({file.relative_to(PROJECT_DIR).as_posix(): compute_sha256(file) for file in files})


@cache
def get_loaded_project_digest() -> str:
    """Return the digest that the project had when this process first read it."""
    return compute_project_digest()


def get_model_settings(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=MODEL_SETTINGS)


def compute_configuration_hash(settings: Settings) -> str:
    """Return the digest of every input of a build other than the data: the loaded project and `settings`."""
    return compute_digest(get_loaded_project_digest(), get_model_settings(settings))


def compute_current_configuration_hash(settings: Settings) -> str:
    """Return the configuration hash that a new process would compute. The sensor's process outlives project edits."""
    return compute_digest(compute_project_digest(), get_model_settings(settings))


def build_dbt_environment(target_directory: Path) -> dict[str, str]:
    """Return the environment for dbt, without the user's DBT_* variables, which are meant for other projects."""
    return {name: value for name, value in os.environ.items() if not name.startswith("DBT_")} | {
        "DBT_PROJECT_DIR": str(PROJECT_DIR),
        "DBT_PROFILES_DIR": str(PROJECT_DIR),
        "DBT_TARGET_PATH": str(target_directory),
        "DBT_LOG_PATH": str(target_directory),
        "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
        "DO_NOT_TRACK": "1",
        "PYTHONUTF8": "1",
    }


@cache
def parse_project() -> Path:
    """Run `dbt parse` once per project digest, and return its target directory. The project may be read-only."""
    cache_root = _get_cache_root()
    manifest_directory = cache_root / compute_digest(
        get_loaded_project_digest(), PROJECT_DIR, version("dbt-core"), version("dbt-duckdb")
    )
    if not manifest_directory.exists():
        with tempfile.TemporaryDirectory(dir=cache_root) as temporary_directory:
            target_directory = Path(temporary_directory) / "target"
            command = [*DBT, "parse", "--quiet"]
            process = subprocess.run(
                command,
                env=build_dbt_environment(target_directory),
                cwd=temporary_directory,
                capture_output=True,
                text=True,
            )
            if process.returncode:
                raise RfbError(f"dbt cannot parse the project in {PROJECT_DIR}:\n{process.stdout}{process.stderr}")
            try:
                target_directory.rename(manifest_directory)
            except OSError:
                # if the directory exists, another process has parsed the project concurrently
                if not manifest_directory.exists():
                    raise
    return manifest_directory


def _get_cache_root() -> Path:
    try:
        root = user_cache_path("rfb-assets", ensure_exists=True)
    except OSError:
        root = None
    # If the home directory is not writable, each process parses the project into its own temporary directory.
    return root if root and os.access(root, os.W_OK) else Path(_get_process_directory().name)


@cache
def _get_process_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="rfb-assets-")


@cache
def load_manifest() -> dict[str, Any]:
    """Return dbt's manifest. It may run `dbt parse`, so do not call it at import time."""
    return dict(json.loads((parse_project() / "manifest.json").read_bytes()))
