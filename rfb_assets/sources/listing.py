"""Define the interface of an RFB source, and the listing of a month's zips."""

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Protocol, Self

from rfb_assets.errors import RfbError, TransientError
from rfb_assets.month import MONTH_PATTERN, Month
from rfb_assets.source_schemas import MIN_SHARDS, PARTNERS, RfbEntity, get_rfb_entities
from rfb_assets.storage.files import compute_digest

# This limit bounds the list of missing shards: a name such as Empresas20260912.zip would otherwise produce 20 million
# entries.
MAX_MISSING_SHARDS_LISTED = 100


class SourceChangedError(TransientError):
    """A file changed between its listing and its download. The caller must list the month again."""


@dataclass(frozen=True)
class SourceFile:
    name: str
    size: int
    etag: str
    modified_at: datetime

    @property
    def fingerprint(self) -> str:
        return compute_digest(self.name, self.size, self.etag)


@dataclass(frozen=True)
class SourceListing:
    month: Month
    files: tuple[SourceFile, ...]
    with_partners: bool = False

    @classmethod
    def from_files(cls, month: Month, files: Iterable[SourceFile], location: str, with_partners: bool = False) -> Self:
        """Build a listing of the `files` that belong to an entity. Raise `RfbError` if two files are the same shard."""
        files_by_zip_name: dict[str, SourceFile] = {}
        for file in sorted(files, key=lambda file: (file.name.lower(), file.name)):
            if entity := find_entity(file.name, with_partners):
                first_file = files_by_zip_name.setdefault(entity.get_zip_name(_parse_shard_number(file)), file)
                if first_file is not file:
                    raise RfbError(
                        f"{month} in {location} has both {first_file.name} and {file.name}, which are the same shard. "
                        "Remove one of the two files."
                    )
        return cls(month, tuple(files_by_zip_name.values()), with_partners)

    @property
    def fingerprint(self) -> str:
        """A digest of the files. That of the partners' files is a suffix, which `strip_partners` removes."""
        partner_files = self.get_entity_files(PARTNERS)
        digest = compute_digest(sorted(file.fingerprint for file in self.files if file not in partner_files))
        if self.with_partners:
            return f"{digest}+{compute_digest([file.fingerprint for file in partner_files])}"
        return digest

    def get_entity_files(self, entity: RfbEntity) -> list[SourceFile]:
        return [file for file in self.files if entity.matches_zip_name(file.name)]

    @property
    def missing_zips(self) -> list[str]:
        """Return the names of the zips that a complete month has and this listing lacks."""
        names: list[str] = []
        for entity in get_rfb_entities(self.with_partners).values():
            shards = {_parse_shard_number(file) for file in self.get_entity_files(entity)}
            expected_shard_count = max(MIN_SHARDS, max(shards, default=0)) if entity.is_sharded else 1
            missing_names = (entity.get_zip_name(shard) for shard in range(expected_shard_count) if shard not in shards)
            names.extend(islice(missing_names, MAX_MISSING_SHARDS_LISTED))
        return names

    @property
    def last_modified_at(self) -> datetime | None:
        return max((file.modified_at for file in self.files), default=None)


class RfbSource(Protocol):
    location: str  # The URL or path, without credentials.
    is_remote: bool

    def list_months(self) -> list[Month]:
        """Return the available months, oldest first."""

    def list_files(self, month: Month) -> SourceListing:
        """Return the current listing of `month`."""

    def fetch_files(
        self, month: Month, files: Sequence[SourceFile], cache_directory: Path, on_bytes: Callable[[int], None]
    ) -> Generator[tuple[SourceFile, Path]]:
        """Yield each of `files` with its local path as soon as it is complete, while the others download.

        Closing the generator cancels the downloads. `cache_directory` is specific to `month`. The arguments of
        `on_bytes` sum to the size of `files`, including cached bytes; calls are serialized, but may come from any
        thread.
        """

    def discard(self, file: SourceFile, cache_directory: Path) -> None:
        """Delete `file` from `cache_directory`. A file of a local source is never deleted."""


def strip_partners(fingerprint: str) -> str:
    """Return the fingerprint that the listing `fingerprint` would have without RFB_SOCIOS."""
    return fingerprint.partition("+")[0]


def find_entity(file_name: str, with_partners: bool = False) -> RfbEntity | None:
    return next(
        (entity for entity in get_rfb_entities(with_partners).values() if entity.matches_zip_name(file_name)), None
    )


def parse_month_directories(directory_names: Iterable[str]) -> list[Month]:
    return sorted({Month(name) for name in directory_names if MONTH_PATTERN.fullmatch(name)})


def build_unknown_month_error(month: Month, available_months: Sequence[Month], location: str) -> RfbError:
    return RfbError(f"{location} has no month {month}. Available months: {', '.join(available_months) or 'none'}.")


def _parse_shard_number(file: SourceFile) -> int:
    return int("".join(filter(str.isdigit, file.name)) or 0)
