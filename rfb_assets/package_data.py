"""Locate data files, which are at the root of a checkout and inside the package in a wheel."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent


def get_package_data_path(name: str) -> Path:
    return _PACKAGE_DIRECTORY / name if (_PACKAGE_DIRECTORY / name).exists() else _PACKAGE_DIRECTORY.parent / name
