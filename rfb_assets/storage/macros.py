"""The DuckDB macros that dbt's models and the queries share."""

from functools import cache

from rfb_assets.package_data import get_package_data_path

MACROS_FILE = "_macros.sql"  # This file is stored in each release, for users who query the release with DuckDB.


@cache
def read_shared_macros() -> str:
    """Return the shared macro files as plain DuckDB SQL, which is each file without its first and last lines."""
    files = [
        get_package_data_path("transform") / "macros" / f"{name}.sql" for name in ("definitions", "privacy", "records")
    ]
    return "\n".join(line for file in files for line in file.read_text(encoding="utf-8").strip().splitlines()[1:-1])
