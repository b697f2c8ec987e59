"""The restricted tables of a release, which name persons.

The catalog does not list their files, so nothing that mirrors, syncs, publishes or queries gold can reach them.
"""

import stat
from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from rfb_assets.errors import RfbError
from rfb_assets.settings import Settings
from rfb_assets.source_schemas import PARTNERS
from rfb_assets.storage.catalog import Catalog, ReleaseMetadata
from rfb_assets.storage.documents import StoredDocument
from rfb_assets.storage.files import create_empty_directory, flush_file, link_file
from rfb_assets.storage.paths import DataPaths, make_private

PARTNER_BRIDGE, REJECTED_PARTNERS = "bridge_participacao", "socios_rejeitados"
PARTNER_TABLE, PERSON_INDEX = "socios", "socios_por_pessoa"
CHECKSUMS_FILE = "_selos.json"


class RestrictedChecksums(StoredDocument):
    checksums: dict[str, str] = Field(alias="selos")  # keyed by the path relative to the document's directory


def has_partners(release: ReleaseMetadata) -> bool:
    return PARTNER_BRIDGE in release.row_counts


def get_restricted_directory(data_paths: DataPaths, release: ReleaseMetadata) -> Path:
    """Return the directory of the restricted tables of `release`. Releases with the same inputs share it."""
    return data_paths.restricted / f"{release.month}.{release.build_key}"


def store_restricted_tables(data_paths: DataPaths, release: ReleaseMetadata, files: Mapping[str, Path]) -> None:
    """Link `files`, keyed by relative path, for `release`. The caller must hold the catalog lock until it is listed."""
    if find_restricted_tables(data_paths, release):
        return
    make_private(data_paths.restricted)
    directory = create_empty_directory(get_restricted_directory(data_paths, release))
    for name, source in files.items():
        link_file(source, directory / name)
        flush_file(directory / name)
        (directory / name).chmod(stat.S_IRUSR)
    checksums = {name: data_paths.checksum_cache.require_checksum(directory / name) for name in files}
    RestrictedChecksums(checksums=checksums).save(directory / CHECKSUMS_FILE)  # this last write commits the tables


def find_restricted_tables(data_paths: DataPaths, release: ReleaseMetadata) -> dict[str, list[Path]]:
    """Return the files of each restricted table of `release`, or {} if any is missing, unreadable or corrupt."""
    directory, tables = get_restricted_directory(data_paths, release), dict[str, list[Path]]()
    try:
        document = RestrictedChecksums.load(directory / CHECKSUMS_FILE)
    except RfbError, PermissionError:
        return {}
    for name, checksum in sorted(document.checksums.items() if document else ()):
        if not data_paths.checksum_cache.matches_checksum(directory / name, checksum):
            return {}
        tables.setdefault(name.partition("/")[0], []).append(directory / name)
    return tables


def find_expired_restricted_paths(data_paths: DataPaths, catalog: Catalog, settings: Settings) -> list[Path]:
    """Return the restricted tables that no retained release has or, without RFB_SOCIOS, every copy of any."""
    if settings.rfb_socios:
        retained = {get_restricted_directory(data_paths, release) for release in catalog.retained_releases}
        return [directory for directory in data_paths.restricted.glob("*") if directory not in retained]
    return [
        data_paths.restricted,
        *(path for table in (PARTNER_TABLE, PERSON_INDEX) for path in data_paths.builds.glob(f"**/{table}/")),
        *(settings.rfb_pasta_indice or data_paths.derived).glob(f"*/indice-*/{PARTNER_TABLE}"),
    ]


def describe_remaining_raw(data_paths: DataPaths) -> str:
    """Return a message that lists the directories of raw that still name partners."""
    patterns = (
        f"rfb/{PARTNERS.name}",
        f"_rejeitos/{PARTNERS.name}",
        f"_preparo/*/{PARTNERS.name}",
        "_baixados/*/Socios*",
    )
    paths = [str(path) for pattern in patterns for path in sorted(data_paths.raw.glob(pattern))]
    remainder = (
        f"Partners' names remain in {', '.join(paths)}, and in raw/ of a private bucket that it was synced to. "
        "You may delete those paths."
        if paths
        else "No partner remains in the local raw/."
    )
    return f"RFB_SOCIOS is off, so the restricted table of partners was removed. {remainder}"
