"""The source lines that ingestion rejected as malformed."""

from collections.abc import Mapping
from pathlib import Path

from rfb_assets.month import Month
from rfb_assets.storage.duckdb_sql import build_parquet_scan
from rfb_assets.storage.manifest import ConvertedFile
from rfb_assets.storage.paths import DataPaths

REJECTED_RECORDS = "registros_rejeitados"


def select_rejected_lines(
    data_paths: DataPaths, month: Month, entity: str, zips: Mapping[str, ConvertedFile] | None
) -> str:
    """Return a query for the rejected lines of `entity` in `month`, as the column `texto`.

    `zips` selects one version of each zip by name. None selects every version that RFB has published.
    """
    prefixes = [""] if zips is None else [get_part_prefix(name, file.sha256) for name, file in zips.items()]
    files = sorted(
        path
        for prefix in prefixes
        for path in data_paths.get_rejects_directory(entity, month).glob(f"{prefix}*.parquet")
    )
    return f"select texto from {build_parquet_scan(*files)}" if files else "select '' as texto limit 0"


def get_part_prefix(zip_name: str, sha256: str) -> str:
    """Return the prefix of the name of every Parquet file that one version of a zip was converted to."""
    return f"{Path(zip_name).stem}.{sha256[:12]}."
