"""Detect released files that are missing or fail their checksum."""

from dataclasses import dataclass
from pathlib import Path

from rfb_assets.month import Month
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.paths import DataPaths


@dataclass(frozen=True)
class CorruptFile:
    month: Month
    name: str  # the file's path relative to gold/
    path: Path

    def __str__(self) -> str:
        problem = "was changed after its release" if self.path.exists() else "is missing"
        return f"{self.name} of {self.month} {problem} ({self.path}). `rfb run` repairs it."


def get_expected_checksums(data_paths: DataPaths, catalog: Catalog) -> dict[Path, str | None]:
    """Return the checksum recorded at release time for every file that `catalog` lists, visible or not."""
    files = {
        path: checksum
        for release in catalog.releases
        for path, checksum in release.get_checksums_by_path(data_paths).items()
    }
    for feed in catalog.feed_partitions:
        files |= feed.get_checksums_by_path(data_paths)
    return files


def find_corrupt_paths(data_paths: DataPaths, catalog: Catalog) -> set[Path]:
    """Return the local files of `catalog` that exist and fail their checksum. They must not be replicated."""
    return {
        path
        for path, checksum in get_expected_checksums(data_paths, catalog).items()
        if path.exists() and not data_paths.checksum_cache.matches_checksum(path, checksum)
    }
