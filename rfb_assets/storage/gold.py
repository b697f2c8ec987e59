"""A consistent snapshot of gold: the current release and the visible history, according to one catalog."""

import os
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.storage import reader_locks
from rfb_assets.storage.audit_trail import LINEAGE, RUN_SUMMARY, TEST_HISTORY
from rfb_assets.storage.catalog import FEED, SUMMARY, VERSION_FILE, VERSIONS, Catalog, Release
from rfb_assets.storage.files import FileSignature, get_file_signature
from rfb_assets.storage.integrity import CorruptFile
from rfb_assets.storage.paths import STREETS, DataPaths, get_partition_name
from rfb_assets.storage.sanctions import SANCTIONS

# Older files of these tables may lack a column that was added later.
EVOLVING_SCHEMA_TABLES = (FEED, SUMMARY, TEST_HISTORY, LINEAGE)


def get_history_file_name(table: str, month: Month) -> str:
    return f"{table}/{get_partition_name(month)}/dados.parquet"


def get_table_name(file_name: str) -> str:
    return file_name.split("/")[0].removesuffix(".parquet")


@dataclass(frozen=True)
class ChecksummedFile:
    month: Month
    path: Path
    checksum: str | None


@dataclass(frozen=True)
class GoldSnapshot(AbstractContextManager["GoldSnapshot"]):
    data_paths: DataPaths
    catalog: Catalog
    _catalog_signature: FileSignature | None = None
    _release_override: Release | None = None
    _close_callbacks: list[Callable[[], object]] = field(default_factory=list, compare=False)

    @classmethod
    def read(cls, data_paths: DataPaths) -> Self:
        """Return a snapshot of the catalog, which a later release does not affect."""
        signature = get_file_signature(data_paths.catalog)
        return cls(data_paths, Catalog.read(data_paths), signature)

    @classmethod
    def acquire(cls, data_paths: DataPaths) -> Self:
        """Return a verified snapshot, whose release is locked against retention until it is closed. Writes no file."""
        while True:
            gold = cls.read(data_paths)
            gold._acquire_reader_lock()
            try:
                gold.require_intact()
                return gold
            except RfbError:
                gold.close()
                # if this check fails, the release was replaced and pruned before the lock was acquired
                if gold.is_current():
                    raise

    def acquire_release(self, release: Release) -> GoldSnapshot:
        """Return a locked snapshot of the tables of the earlier `release`, with the current history."""
        gold = GoldSnapshot(self.data_paths, self.catalog, self._catalog_signature, release)
        gold._acquire_reader_lock()
        if not release.is_intact(self.data_paths):
            gold.close()
            month = release.month
            raise RfbError(
                f"The tables of {month} were pruned or are corrupt. `rfb run --month {month}` rebuilds the tables."
            )
        return gold

    def _acquire_reader_lock(self) -> None:
        with suppress(FileNotFoundError):
            lock_file = reader_locks.acquire_reader_lock(self.release.get_directory(self.data_paths) / VERSION_FILE)
            self._close_callbacks.append(weakref.finalize(self, lock_file.close))

    def close(self) -> None:
        for callback in self._close_callbacks:
            callback()

    def __exit__(self, *_: object) -> None:
        self.close()

    def is_current(self) -> bool:
        """Return whether the catalog is unchanged since the snapshot was read."""
        return get_file_signature(self.data_paths.catalog) == self._catalog_signature

    @property
    def release(self) -> Release:
        return self._release_override or self.catalog.require_current(self.data_paths)

    @cached_property
    def release_files(self) -> dict[str, Path]:
        selected_release = self._release_override or self.catalog.current
        return (
            {name: selected_release.get_directory(self.data_paths) / name for name in selected_release.file_names}
            if selected_release
            else {}
        )

    @cached_property
    def history_files(self) -> dict[str, Path]:
        files = {
            name: file.path
            for name, file in self._checksummed_files.items()
            if name not in self.release_files and get_table_name(name) != STREETS
        }
        single_file_patterns = (f"{RUN_SUMMARY}.parquet", f"{SANCTIONS}.parquet")
        for pattern in (f"{TEST_HISTORY}/*/*.parquet", f"{LINEAGE}/*/*.parquet", *single_file_patterns):
            files |= {
                path.relative_to(self.data_paths.history).as_posix(): path
                for path in self.data_paths.history.glob(pattern)
            }
        return files

    @cached_property
    def _checksummed_files(self) -> dict[str, ChecksummedFile]:
        files = {}
        if selected_release := self._release_override or self.catalog.current:
            for name, path in self.release_files.items():
                files[name] = ChecksummedFile(selected_release.month, path, selected_release.checksums.get(name))
        for month, release in self.catalog.months.items():
            files[get_history_file_name(SUMMARY, month)] = ChecksummedFile(
                month, release.get_summary_path(self.data_paths), release.checksums.get(SUMMARY)
            )
            if feed := self.catalog.get_feed_partition(month):
                for path, checksum in feed.get_checksums_by_path(self.data_paths).items():
                    # Only the data directory's owner can read the streets.
                    if not path.parent.exists() or os.access(path.parent, os.X_OK):
                        files[get_history_file_name(path.parent.name, month)] = ChecksummedFile(month, path, checksum)
        return files

    @property
    def street_paths(self) -> list[Path]:
        """The files with the streets of the visible row versions, which gold/ does not mirror."""
        return [file.path for name, file in self._checksummed_files.items() if get_table_name(name) == STREETS]

    @property
    def files(self) -> dict[str, Path]:
        """The immutable source file of each file name in gold/."""
        return self.release_files | self.history_files

    @cached_property
    def tables(self) -> dict[str, list[Path]]:
        tables = defaultdict(list)
        for name, path in sorted(self.files.items()):
            if name.endswith(".parquet"):
                tables[get_table_name(name)].append(path)
        return dict(tables)

    def find_corrupt_files(self, file_names: Iterable[str] | None = None) -> list[CorruptFile]:
        """Return the missing or corrupt files. `file_names` are relative to gold/; None checks all."""
        return [
            CorruptFile(file.month, name, file.path)
            for name in (self._checksummed_files if file_names is None else file_names)
            if (file := self._checksummed_files.get(name))
            and not self.data_paths.checksum_cache.matches_checksum(file.path, file.checksum)
        ]

    def require_intact(self) -> None:
        self._require_intact_files(self.release_files)

    def _require_intact_files(self, file_names: Iterable[str]) -> None:
        if corrupt_files := self.find_corrupt_files(file_names):
            raise RfbError(str(corrupt_files[0]))

    def get_table_paths(self, table: str) -> list[Path]:
        if table not in self.tables:
            month = self.release.month
            raise RfbError(f"The release of {month} has no {table}. Build the table with `rfb run --month {month}`.")
        self._require_intact_files(name for name in self._checksummed_files if get_table_name(name) == table)
        return self.tables[table]

    def get_feed_path(self, month: Month) -> Path | None:
        self._require_intact_files([name := get_history_file_name(FEED, month)])
        return self.history_files.get(name)

    def require_intact_versions(self, first_month: Month) -> None:
        months = (month for month in self.catalog.months if month >= first_month)
        self._require_intact_files(get_history_file_name(VERSIONS, month) for month in months)
