"""Read `YYYY-MM/*.zip` from a local directory, without modifying it."""

import re
import zipfile
from collections.abc import Callable, Generator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from rfb_assets.errors import RfbError
from rfb_assets.month import MONTH_PATTERN, Month
from rfb_assets.source_schemas import RFB_ENTITIES
from rfb_assets.sources.listing import (
    SourceChangedError,
    SourceFile,
    SourceListing,
    build_unknown_month_error,
    find_entity,
    parse_month_directories,
)

LAYOUT_HINT = "It must be the parent of the month directories, as in <directory>/2026-09/Empresas0.zip."
LOOSE_MONTH_PATTERN = re.compile(r"(?<![0-9])(20[0-9]{2})\D?([01]?[0-9])|([01]?[0-9])\D(20[0-9]{2})")
UNZIPPED_FILE_PATTERN = re.compile(r".*(CSV|ESTABELE|\.D[0-9]{5})", re.IGNORECASE)


class LocalDirectorySource:
    is_remote = False

    def __init__(self, root: Path, *, with_partners: bool = False) -> None:
        self.root, self._with_partners = root, with_partners
        self.location = str(root)

    def list_months(self) -> list[Month]:
        if not self.root.is_dir():
            raise RfbError(f"RFB_ORIGEM is {self.root}, which is not a directory. {LAYOUT_HINT}")
        entries = _list_directory(self.root)
        months = parse_month_directories(entry.name for entry in entries if entry.is_dir())
        if not months and any(find_entity(entry.name) for entry in entries):
            is_month = MONTH_PATTERN.fullmatch(self.root.name)
            hint = f"Set it to {self.root.parent}." if is_month else "Move them into a directory named YYYY-MM."
            raise RfbError(f"RFB_ORIGEM is {self.root}, which contains one month's zips. {LAYOUT_HINT} {hint}")
        for directory in filter(Path.is_dir, entries):
            if directory.name not in months:
                self._raise_if_misplaced_month(directory, months)
        return months

    def _raise_if_misplaced_month(self, directory: Path, months: list[Month]) -> None:
        """Raise if `directory` is a misnamed or nested month, which would otherwise be skipped silently."""
        match = LOOSE_MONTH_PATTERN.search(directory.name)
        intended_month = match and f"{match[1] or match[4]}-{match[2] or match[3]:0>2}"
        if intended_month in months or (months and not intended_month):
            return  # The directory is a copy of a listed month, or is unrelated.
        if zip_directory := _find_zip_directory(directory):
            hint = f"Move them to {self.root / (intended_month or 'YYYY-MM')}."
            if MONTH_PATTERN.fullmatch(zip_directory.name):
                hint = f"Set RFB_ORIGEM to {zip_directory.parent}."
            raise RfbError(
                f"{zip_directory} contains RFB's zips, but is not a YYYY-MM directory directly in RFB_ORIGEM. {hint}"
            )

    def list_files(self, month: Month) -> SourceListing:
        if month not in (available_months := self.list_months()):
            raise build_unknown_month_error(month, available_months, self.location)
        zip_paths = [
            path
            for path in _list_directory(self.root / month)
            if find_entity(path.name, self._with_partners) and path.is_file()
        ]
        listing = SourceListing.from_files(
            month, map(_build_source_file, zip_paths), self.location, self._with_partners
        )
        if not any(entity.is_sharded and listing.get_entity_files(entity) for entity in RFB_ENTITIES.values()):
            _raise_if_misplaced_files(self.root / month)
        return listing

    def fetch_files(
        self, month: Month, files: Sequence[SourceFile], cache_directory: Path, on_bytes: Callable[[int], None]
    ) -> Generator[tuple[SourceFile, Path]]:
        for file in files:
            path = self.root / month / file.name
            if not path.is_file() or _build_source_file(path).fingerprint != file.fingerprint:
                raise SourceChangedError(
                    f"{path} changed after it was listed. Retry when no process is writing to {path.parent}."
                )
            on_bytes(file.size)
            yield file, path

    def discard(self, file: SourceFile, cache_directory: Path) -> None:
        """Do nothing, because a file of a local source is never deleted."""


def _list_descendants(directory: Path) -> list[Path]:
    """Return the paths in `directory`, to a depth of three."""
    return [path for pattern in ("*", "*/*", "*/*/*") for path in sorted(directory.glob(pattern))]


def _find_zip_directory(directory: Path) -> Path | None:
    return next((path.parent for path in _list_descendants(directory) if find_entity(path.name)), None)


def _raise_if_misplaced_files(directory: Path) -> None:
    if (zip_directory := _find_zip_directory(directory)) and zip_directory != directory:
        raise RfbError(f"The zips of {directory.name} are in {zip_directory}. Move them up into {directory}.")
    for path in _list_descendants(directory):
        if UNZIPPED_FILE_PATTERN.fullmatch(path.name) and path.is_file():
            raise RfbError(f"{directory}: expected RFB's zips as published, got unzipped files such as {path.name}.")


def _list_directory(directory: Path) -> list[Path]:
    try:
        return list(directory.iterdir())
    except OSError as error:
        raise RfbError(f"Cannot read {directory}, in RFB_ORIGEM: {error.strerror}.") from error


def _build_source_file(path: Path) -> SourceFile:
    file_stat = path.stat()
    # A replaced file may have the same size and mtime, so the ETag includes the CRCs.
    etag = "-".join([str(file_stat.st_mtime_ns), *_read_member_crcs(path)])
    return SourceFile(path.name, file_stat.st_size, etag, datetime.fromtimestamp(file_stat.st_mtime, UTC))


def _read_member_crcs(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return [f"{member.CRC:08x}" for member in archive.infolist()]
    except zipfile.BadZipFile, NotImplementedError, OSError, ValueError:
        return []  # Conversion reports an unreadable zip; the month can still be listed.
