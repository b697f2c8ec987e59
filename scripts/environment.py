"""Create .venv with the Python version in .python-version. This script runs on any Python 3."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

REQUIRED_VERSION = Path(".python-version").read_text(encoding="utf-8").strip()
VENV = Path(".venv")


def has_required_version(python: str) -> bool:
    if not shutil.which(python):
        return False
    result = subprocess.run([python, "--version"], capture_output=True, text=True)
    return result.stdout.startswith(f"Python {REQUIRED_VERSION}.")


def list_candidate_interpreters() -> "list[str]":
    """Return the candidate interpreters: the current one, the one on PATH, and those from pyenv and uv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR", Path.home() / ".local/share/uv/python"))
    managed = [
        *pyenv.glob(f"versions/{REQUIRED_VERSION}*/bin/python"),
        *uv.glob(f"cpython-{REQUIRED_VERSION}*/bin/python"),
    ]
    return [sys.executable, f"python{REQUIRED_VERSION}", *map(str, managed)]


def main() -> None:
    if has_required_version(str(VENV / ("Scripts" if os.name == "nt" else "bin") / "python")):
        return
    python = next(filter(has_required_version, list_candidate_interpreters()), None)
    if python is None:
        sys.exit(
            f"rfb-assets needs Python {REQUIRED_VERSION}, the newest that Dagster supports, and none was found. "
            f"Install it from python.org, or with `uv python install {REQUIRED_VERSION}` or "
            f"`pyenv install {REQUIRED_VERSION}`, and run make again."
        )
    sys.exit(subprocess.call([python, "-m", "venv", "--clear", str(VENV)]))


if __name__ == "__main__":
    main()
