"""Compare the corporate partners of two releases. Persons are not compared, because gold never names them."""

from rfb_assets.sql_files import format_sql
from rfb_assets.storage.catalog import Release
from rfb_assets.storage.duckdb_sql import build_parquet_scan
from rfb_assets.storage.files import compute_digest
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.restricted import PARTNER_BRIDGE, REJECTED_PARTNERS, has_partners

FILE_NAMES = {"links": f"{PARTNER_BRIDGE}.parquet", "rejected": f"{REJECTED_PARTNERS}.parquet"}


def can_compare_partners(data_paths: DataPaths, before: Release, after: Release) -> bool:
    """Return whether both releases were built with partners, and still have those tables intact."""
    return all(
        has_partners(release)
        and data_paths.checksum_cache.matches_checksum(
            release.get_directory(data_paths) / name, release.checksums[name]
        )
        for release in (before, after)
        for name in FILE_NAMES.values()
    )


def compute_partners_digest(before: Release, after: Release) -> str:
    """Return the identity of the tables that `select_partner_changes` reads."""
    return compute_digest([release.checksums[name] for release in (before, after) for name in FILE_NAMES.values()])


def select_partner_changes(data_paths: DataPaths, before: Release, after: Release) -> str:
    """Return a query of `cnpj_raiz, tipo, valor_anterior, valor_novo, dat_evento`. A value is the partner's root."""
    scans = {
        f"{table}_{side}": build_parquet_scan(release.get_directory(data_paths) / name)
        for side, release in {"before": before, "after": after}.items()
        for table, name in FILE_NAMES.items()
    }
    return format_sql(__name__, "partner_changes", **scans)
