"""Synchronize gold/ and warehouse.duckdb with the catalog. Any command may do so, to recover from a crash.

gold/ itself is never renamed or replaced: it may be a symlink, a mount point, or open in another program.
"""

import logging
import shutil
from pathlib import Path

import duckdb

from rfb_assets.storage.catalog import HISTORY_TABLES, VERSION_FILE
from rfb_assets.storage.files import (
    atomic_write,
    create_empty_directory,
    get_file_signature,
    link_file,
    list_files,
    remove_path,
)
from rfb_assets.storage.gold import GoldSnapshot, get_history_file_name
from rfb_assets.storage.locks import lock_catalog
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.warehouse import is_warehouse_stale, write_warehouse

log = logging.getLogger(__name__)

# These directories are inside gold/, because a rename cannot cross a mount point.
INCOMING_DIRECTORY, OUTGOING_DIRECTORY = ".novo", ".antigo"
# FAT rounds an mtime to two seconds, and network shares round it too.
MAX_MTIME_ERROR_NS = 2 * 10**9


def refresh_mirror(data_paths: DataPaths) -> str | None:
    """Update gold/, and return the error message on failure instead of raising. Queries do not read gold/."""
    try:
        if not is_mirror_current(GoldSnapshot.read(data_paths)):
            with lock_catalog(data_paths):
                _update_mirror(GoldSnapshot.read(data_paths))
    except (OSError, duckdb.IOException, duckdb.TransactionException) as error:
        message = (
            f"{data_paths.gold} could not be updated ({error}). Close any program that has its files open, or check "
            "that it is mounted, is writable and has free space. Every `rfb` command retries the update."
        )
        log.warning(message)
        return message
    return None


def is_mirror_current(gold: GoldSnapshot) -> bool:
    was_interrupted = any(
        (gold.data_paths.gold / directory).exists() for directory in (INCOMING_DIRECTORY, OUTGOING_DIRECTORY)
    )
    return not (
        was_interrupted
        or _find_stale_entries(gold)
        or _find_stale_history(gold)
        or _find_hidden_history(gold)
        or is_warehouse_stale(gold)
    )


def has_current_tables(gold: GoldSnapshot) -> bool:
    return not _find_stale_entries(gold)


def list_managed_names(gold: GoldSnapshot) -> set[str]:
    """Return every file name in gold/ that belongs to a release. All other files in gold/ are user files."""
    names = set(gold.files)
    for release in gold.catalog.releases:
        names.update(release.file_names, (get_history_file_name(table, release.month) for table in HISTORY_TABLES))
    return names


def _update_mirror(gold: GoldSnapshot) -> None:
    directory = gold.data_paths.gold
    directory.mkdir(exist_ok=True)
    _clean_up_swap(gold)
    if stale_entries := _find_stale_entries(gold):
        try:
            _swap_tables(gold, stale_entries)
        finally:
            _clean_up_swap(gold)
    for name, source in _find_stale_history(gold).items():
        with atomic_write(directory / name) as temporary_path:
            link_file(source, temporary_path)
    for path in _find_hidden_history(gold):
        remove_path(path)
        if not any(path.parent.iterdir()):
            path.parent.rmdir()
    if is_warehouse_stale(gold):
        write_warehouse(gold)
    gold.data_paths.checksum_cache.save()


def _swap_tables(gold: GoldSnapshot, stale_entries: set[str]) -> None:
    """Move the `stale_entries` out of gold/, then move their replacements in, each with one rename.

    `_versao.json` is removed first and added last, so it exists only when the tables are complete.
    """
    directory, entries = gold.data_paths.gold, [VERSION_FILE, *sorted(stale_entries - {VERSION_FILE})]
    incoming, outgoing = (
        create_empty_directory(directory / INCOMING_DIRECTORY),
        create_empty_directory(directory / OUTGOING_DIRECTORY),
    )
    for name, source in gold.release_files.items():
        if name == VERSION_FILE:
            # Readers keep this file open, which on Windows would also lock a hard link.
            shutil.copy2(source, incoming / name)
        elif _get_top_level_entry(name) in stale_entries:
            link_file(source, incoming / name)
    try:
        _move_entries(entries, directory, outgoing)
    except OSError:  # another program has an entry open
        _move_entries(entries[::-1], outgoing, directory)
        raise
    _move_entries(entries[::-1], incoming, directory)


def _move_entries(entries: list[str], source: Path, target: Path) -> None:
    for entry in entries:
        if (source / entry).exists():
            (source / entry).rename(target / entry)


def _clean_up_swap(gold: GoldSnapshot) -> None:
    """Delete the temporary directories of a swap, after restoring any user files that were moved with a table."""
    directory, release_file_names = gold.data_paths.gold, _list_release_file_names(gold)
    for path in list_files(directory / OUTGOING_DIRECTORY):
        if (name := path.relative_to(directory / OUTGOING_DIRECTORY).as_posix()) not in release_file_names:
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            path.replace(directory / name)
    remove_path(directory / OUTGOING_DIRECTORY)
    remove_path(directory / INCOMING_DIRECTORY)


def _get_top_level_entry(name: str) -> str:
    return name.split("/")[0]


def _list_release_file_names(gold: GoldSnapshot) -> set[str]:
    """Return the file names of all releases, including those that a catalog restored from backup does not list."""
    names = {name for release in gold.catalog.releases for name in release.file_names}
    for directory in gold.catalog.find_untracked_directories(gold.data_paths):
        names.update(path.relative_to(directory).as_posix() for path in list_files(directory))
    return names


def _find_stale_entries(gold: GoldSnapshot) -> set[str]:
    """Return the entries of gold/ to replace or remove: none while the release is corrupt or only in the bucket."""
    if not gold.release_files or gold.find_corrupt_files(gold.release_files):
        return set()
    obsolete_names = [
        name
        for name in _list_release_file_names(gold) - gold.release_files.keys()
        if (gold.data_paths.gold / name).exists()
    ]
    changed_names = [
        name for name, source in gold.release_files.items() if not _is_mirrored(gold.data_paths, name, source)
    ]
    return set(map(_get_top_level_entry, [*obsolete_names, *changed_names]))


def _find_stale_history(gold: GoldSnapshot) -> dict[str, Path]:
    """Return the history files to update in gold/, excluding those whose source file is missing or corrupt."""
    return {
        name: source
        for name, source in gold.history_files.items()
        if not _is_mirrored(gold.data_paths, name, source) and not gold.find_corrupt_files([name])
    }


def _find_hidden_history(gold: GoldSnapshot) -> list[Path]:
    """Return the history files in gold/ that the catalog no longer makes visible."""
    if not gold.catalog.current:
        return []
    directory, visible_files = gold.data_paths.gold, gold.history_files
    paths = (path for table in HISTORY_TABLES for path in directory.glob(f"{table}/mes_referencia=*/dados.parquet"))
    return [path for path in paths if path.relative_to(directory).as_posix() not in visible_files]


def _is_mirrored(data_paths: DataPaths, name: str, source: Path) -> bool:
    mirror_path = data_paths.gold / name
    match get_file_signature(mirror_path), get_file_signature(source):
        case mirror_signature, source_signature if mirror_signature == source_signature:
            return True
        case (size, mtime_ns), (source_size, source_mtime_ns) if (
            size == source_size and abs(mtime_ns - source_mtime_ns) <= MAX_MTIME_ERROR_NS
        ):
            return data_paths.checksum_cache.get_checksum(mirror_path) == data_paths.checksum_cache.get_checksum(source)
        case _:
            return False
