"""The catalog: one small file, replaced atomically, that lists the releases and change feed partitions.

It is a log from which the current release and the visible history are derived, so two copies merge without loss.
"""

import os
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from rfb_assets.errors import RfbError
from rfb_assets.month import MONTH_PATTERN, Month
from rfb_assets.storage.documents import StoredDocument, StoredModel, StoredMonth
from rfb_assets.storage.files import skip_if_disk_full
from rfb_assets.storage.paths import STREETS, DataPaths

VERSION_FILE = "_versao.json"
REGISTRY = "estabelecimentos"
SUMMARY = "fct_resumo_mensal"
FEED = "fct_mudancas"
VERSIONS = "estabelecimentos_versoes"
HISTORY_TABLES = (SUMMARY, FEED, VERSIONS)
RELEASE_ID = re.compile(rf"{MONTH_PATTERN.pattern}\.[0-9a-f]{{12}}")

# Increment this version when earlier releases are incorrect or expose personal data; `rfb run` rebuilds them. See
# migrations.py.
TRANSFORM_VERSION = 3


class Overrides(BaseModel, frozen=True):
    """The options that override the defaults for one run."""

    force: bool = False
    allow_incomplete: bool = False
    allow_shrink: bool = False
    data_referencia: date | None = None

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        date_text = values.get("data_referencia")
        try:
            return cls(**{**values, "data_referencia": date.fromisoformat(date_text) if date_text else None})
        except ValueError:
            raise RfbError(f"data_referencia '{date_text}' is not a date in the format YYYY-MM-DD.") from None


class ReleaseMetadata(StoredDocument):
    """The content of `_versao.json`, which identifies a release's month and build."""

    id: str
    month: StoredMonth = Field(alias="mes_referencia")
    extract_date: date | None = Field(alias="data_extracao")
    reference_date: date = Field(alias="data_referencia")
    build_key: str = Field(alias="chave")  # a digest of the release's raw files, BD snapshot and configuration
    source_digest: str = Field(alias="zips")  # a digest of RFB's source files only
    configuration_hash: str = Field(alias="receita")  # a digest of the dbt project and the model settings
    is_complete: bool = Field(alias="completo")
    overrides: Overrides = Field(alias="excecoes")
    row_counts: dict[str, int] = Field(alias="linhas")
    run_id: str = Field(alias="execucao")
    pipeline_version: str = Field(alias="versao_pipeline")
    released_at: datetime = Field(alias="publicado_em")
    transform_version: int = Field(default=1, alias="regras")

    @property
    def is_outdated(self) -> bool:
        return self.transform_version < TRANSFORM_VERSION

    def raise_if_outdated(self) -> None:
        """Raise `RfbError` if the release is outdated. A direct copy of its files would bypass the migrations."""
        if self.is_outdated:
            raise RfbError(
                f"{self.month} may expose personal data that the current version masks. Run `rfb run` first."
            )


class Release(ReleaseMetadata):
    """A release's catalog entry. Its directory is immutable until retention deletes it."""

    sequence_number: int = Field(alias="sequencia")
    file_names: list[str] = Field(alias="arquivos")  # paths relative to the release's directory
    listing_fingerprint: str = Field(alias="listagem")
    checksums: dict[str, str] = Field(default={}, alias="selos")  # the checksum of each file, keyed like `get_paths`
    summary_file_name: str | None = Field(default=None, alias="resumo")  # None means `<id>.parquet`
    # Adjacent months whose change feed may still need this release's registry.
    awaited_months: list[StoredMonth] = Field(default=[], alias="aguarda")
    is_rolled_back: bool = Field(default=False, alias="retirado")
    # Set when a corrupt, pruned or outdated release is rebuilt. A rollback never restores such a release.
    is_superseded: bool = Field(default=False, alias="substituido")
    updated_at: datetime = Field(alias="atualizado_em")

    def get_directory(self, data_paths: DataPaths) -> Path:
        return data_paths.releases / self.id

    def get_derived_directory(self, data_paths: DataPaths) -> Path:
        """Return the directory for derived data, such as an index, which is kept while the release is current."""
        return data_paths.derived / self.id

    def get_summary_path(self, data_paths: DataPaths) -> Path:
        return data_paths.history / SUMMARY / (self.summary_file_name or f"{self.id}.parquet")

    def get_registry_paths(self, data_paths: DataPaths) -> list[Path]:
        return [self.get_directory(data_paths) / name for name in self._registry_file_names]

    def get_table_path(self, data_paths: DataPaths, table: str) -> Path:
        return self.get_directory(data_paths) / f"{table}.parquet"

    def get_paths(self, data_paths: DataPaths) -> dict[str, Path]:
        directory = self.get_directory(data_paths)
        summary = {SUMMARY: self.get_summary_path(data_paths)} if self.is_complete else {}
        return {name: directory / name for name in self.file_names} | summary

    def get_checksums_by_path(self, data_paths: DataPaths) -> dict[Path, str | None]:
        return {path: self.checksums.get(name) for name, path in self.get_paths(data_paths).items()}

    def is_intact(self, data_paths: DataPaths) -> bool:
        """Return whether all of the release's tables exist locally and match their checksums."""
        return self._are_files_intact(data_paths, self.file_names)

    def has_registry(self, data_paths: DataPaths) -> bool:
        return self._are_files_intact(data_paths, self._registry_file_names)

    def has_table(self, data_paths: DataPaths, table: str) -> bool:
        return f"{table}.parquet" in self.file_names and self._are_files_intact(data_paths, [f"{table}.parquet"])

    @property
    def registry_key(self) -> tuple[str | None, ...]:
        """The identity of the registry. Two builds of one month share it if they wrote the same files."""
        return (self.month, self.source_digest, *map(self.checksums.get, self._registry_file_names))

    def has_summary(self, data_paths: DataPaths) -> bool:
        return data_paths.checksum_cache.matches_checksum(
            self.get_summary_path(data_paths), self.checksums.get(SUMMARY)
        )

    @property
    def _registry_file_names(self) -> list[str]:
        return [name for name in self.file_names if name.startswith(f"{REGISTRY}/")]

    def _are_files_intact(self, data_paths: DataPaths, names: list[str]) -> bool:
        return all(
            data_paths.checksum_cache.matches_checksum(self.get_directory(data_paths) / name, self.checksums.get(name))
            for name in names
        )


class VersionFiles(StoredModel, frozen=True):
    """The row versions of a comparison: one file for gold, and one with their streets."""

    revision: int = Field(alias="revisao")
    row_count: int = Field(alias="linhas")
    registry_version: int = Field(alias="regras")  # the older transform version of the two registries
    # The digests of the last readable versions of rejected records. One month's result is the next month's input.
    carried_before: str = Field(alias="legiveis_antes")
    carried_after: str = Field(alias="legiveis_depois")
    partners_digest: str = Field(default="", alias="socios")  # empty if the feed does not compare partners
    checksum: str | None = Field(default=None, alias="selo")
    streets_checksum: str | None = Field(default=None, alias="selo_ruas")


class FeedPartition(StoredModel, frozen=True):
    """The comparison of a release with that of the nearest earlier month: its changes and its row versions."""

    before_release_id: str = Field(alias="antes")
    after_release_id: str = Field(alias="depois")
    row_count: int = Field(alias="linhas")
    transform_version: int = Field(default=1, alias="regras")
    revision: int = Field(default=0, alias="revisao")
    checksum: str | None = Field(default=None, alias="selo")
    checksummed_at: datetime | None = Field(default=None, alias="selado_em")
    versions: VersionFiles | None = Field(default=None, alias="versoes")  # None if a registry was pruned too early

    @property
    def is_outdated(self) -> bool:
        return self.transform_version < TRANSFORM_VERSION

    @property
    def release_ids(self) -> tuple[str, str]:
        return self.before_release_id, self.after_release_id

    @property
    def before_month(self) -> Month:
        return Month(self.before_release_id.partition(".")[0])

    def get_path(self, data_paths: DataPaths) -> Path:
        version_suffix = f".r{self.transform_version}" if self.transform_version > 1 else ""
        return self.get_revision_path(data_paths, FEED, self.revision, version_suffix)

    def get_versions_path(self, data_paths: DataPaths) -> Path:
        return self.get_revision_path(data_paths, VERSIONS, self.versions.revision if self.versions else 0)

    def get_streets_path(self, data_paths: DataPaths) -> Path:
        return data_paths.history / STREETS / self.get_versions_path(data_paths).name

    def get_revision_path(self, data_paths: DataPaths, table: str, revision: int, version_suffix: str = "") -> Path:
        suffix = f"{version_suffix}.{revision}" if revision else version_suffix
        return data_paths.history / table / f"{'_'.join(self.release_ids)}{suffix}.parquet"

    def get_checksums_by_path(self, data_paths: DataPaths) -> dict[Path, str | None]:
        checksums = {self.get_path(data_paths): self.checksum}
        if self.versions:
            checksums[self.get_versions_path(data_paths)] = self.versions.checksum
            checksums[self.get_streets_path(data_paths)] = self.versions.streets_checksum
        return checksums

    def is_intact(self, data_paths: DataPaths) -> bool:
        return self._is_file_intact(data_paths, self.get_path(data_paths))

    def has_versions(self, data_paths: DataPaths) -> bool:
        return self._is_file_intact(data_paths, self.get_versions_path(data_paths))

    def has_streets(self, data_paths: DataPaths) -> bool:
        """Return whether the streets' file is intact. Only the data directory's owner can read it."""
        path = self.get_streets_path(data_paths)
        return os.access(path, os.R_OK) and self._is_file_intact(data_paths, path)

    def _is_file_intact(self, data_paths: DataPaths, path: Path) -> bool:
        checksums = self.get_checksums_by_path(data_paths)
        return path in checksums and data_paths.checksum_cache.matches_checksum(path, checksums[path])


class Catalog(StoredDocument):
    releases: list[Release] = []
    feed_partitions: list[FeedPartition] = Field(default=[], alias="mudancas")

    @classmethod
    def read(cls, data_paths: DataPaths) -> Catalog:
        """Return the catalog merged with its backup, so that restoring a stale file loses no release or rollback."""
        backup, catalog = cls.load(data_paths.catalog_backup), cls.load(data_paths.catalog) or cls()
        return backup.merge(catalog) if backup and backup != catalog else catalog

    def write(self, data_paths: DataPaths) -> None:
        """Save the catalog and its backup. The caller must hold the catalog lock from `read` through this call."""
        self.save(data_paths.catalog)
        with skip_if_disk_full("the catalog's backup"):  # the first of the two writes commits the change
            self.save(data_paths.catalog_backup)

    def differs_from_backup(self, data_paths: DataPaths) -> bool:
        return bool(self.releases) and Catalog.load(data_paths.catalog) != Catalog.load(data_paths.catalog_backup)

    def find_untracked_directories(self, data_paths: DataPaths) -> list[Path]:
        """Return the release directories that the catalog does not list, after a crash or a restore from backup."""
        release_ids = {release.id for release in self.releases}
        return [
            path
            for path in data_paths.releases.glob("*")
            if RELEASE_ID.fullmatch(path.name) and path.name not in release_ids
        ]

    @property
    def _active_releases(self) -> list[Release]:
        return [release for release in self.releases if not (release.is_rolled_back or release.is_superseded)]

    @staticmethod
    def _get_newest(releases: list[Release]) -> Release | None:
        return max(reversed(releases), key=lambda release: (release.month, release.is_complete), default=None)

    @property
    def current(self) -> Release | None:
        return self._get_newest(self._active_releases)

    def require_current(self, data_paths: DataPaths) -> Release:
        if not (current := self.current):
            raise RfbError(
                f"No month has been released in {data_paths.root}. Run `rfb run` first, or check RAIZ_DADOS."
            )
        return current

    @property
    def rollback_target(self) -> Release | None:
        current = self.current
        return self._get_newest([release for release in self._active_releases if release is not current])

    @property
    def previous_month_release(self) -> Release | None:
        """The release that becomes current when every build of the current month is rolled back."""
        month = self.current and self.current.month
        return self._get_newest([release for release in self._active_releases if release.month != month])

    @property
    def retained_releases(self) -> list[Release]:
        """The releases that keep all their tables: the current release, and those that one rollback can restore."""
        return [release for release in (self.current, self.rollback_target, self.previous_month_release) if release]

    @property
    def months(self) -> dict[Month, Release]:
        """The active release of each complete month, oldest first. These releases form the history."""
        return dict(
            sorted({release.month: release for release in self._active_releases if release.is_complete}.items())
        )

    def get_active_release(self, month: Month) -> Release | None:
        """Return the active release of `month`, complete or not."""
        return self._get_newest([release for release in self._active_releases if release.month == month])

    def get_rolled_back_releases(self, month: Month) -> list[Release]:
        return [release for release in self.releases if release.is_rolled_back and release.month == month]

    def get_previous_release(self, month: Month) -> Release | None:
        """Return the release of the nearest complete month before `month`."""
        return next((release for release in reversed(self.months.values()) if release.month < month), None)

    def get_next_release(self, month: Month) -> Release | None:
        return next((release for release in self.months.values() if release.month > month), None)

    def list_equivalent_releases(self, release: Release) -> list[Release]:
        """Return every release that has the same registry as `release`, newest first."""
        same_month = (candidate for candidate in reversed(self.releases) if candidate.month == release.month)
        return [candidate for candidate in same_month if candidate.registry_key == release.registry_key]

    def get_feed_partition(self, month: Month) -> FeedPartition | None:
        """Return the feed of `month`, if it was computed from the source files of the two active releases."""
        feeds = self._list_feed_partitions(month, attrgetter("registry_key"))
        return next(iter(feeds or self._list_feed_partitions(month, attrgetter("month", "source_digest"))), None)

    def has_exact_versions(self, month: Month) -> bool:
        """Return whether `month` has versions of the two active registries, and not only of other builds of them."""
        return any(feed.versions for feed in self._list_feed_partitions(month, attrgetter("registry_key")))

    def _list_feed_partitions(self, month: Month, get_key: Callable[[Release], object]) -> list[FeedPartition]:
        """Return the comparisons whose releases have the keys of the two active ones, those with versions first."""
        before, after = self.get_previous_release(month), self.months.get(month)
        if not (before and after):
            return []
        before_ids, after_ids = (
            {
                release.id
                for release in self.releases
                if release.month == active.month and not release.is_rolled_back and get_key(release) == get_key(active)
            }
            for active in (before, after)
        )
        feeds = (
            feed
            for feed in reversed(self.feed_partitions)
            if feed.before_release_id in before_ids and feed.after_release_id in after_ids
        )
        return sorted(feeds, key=lambda feed: feed.versions is None)

    def merge(self, other: Catalog) -> Catalog:
        """Return the union of this catalog and `other`. Conflicts prefer a rollback, then the later update."""
        all_releases = sorted(
            [*self.releases, *other.releases], key=lambda release: (release.is_rolled_back, release.updated_at)
        )
        releases = {release.id: release for release in all_releases}.values()
        feeds = sorted(
            [*self.feed_partitions, *other.feed_partitions],
            key=lambda feed: (feed.transform_version, feed.revision, str(feed.checksummed_at or "")),
        )
        return Catalog(
            releases=sorted(releases, key=lambda release: (release.sequence_number, release.released_at)),
            feed_partitions=list({feed.release_ids: feed for feed in feeds}.values()),
        )
