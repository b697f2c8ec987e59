"""Generate the synthetic months that a benchmark reads, and cache them by generator options."""

import hashlib
import json
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

from rfb_assets import synthetic
from rfb_assets.month import Month
from rfb_assets.source_schemas import RFB_ENTITIES

FIRST_MONTH = Month("2026-09")


@dataclass(frozen=True)
class BenchmarkDataset:
    directory: Path
    row_counts: dict[str, int]  # The first month's row counts.

    @property
    def rfb(self) -> Path:
        return self.directory / "rfb"

    @property
    def bd(self) -> Path:
        return self.directory / "bd"

    def list_source_directories(self, *months: Month) -> list[Path]:
        return [self.bd, *(self.rfb / month for month in months)]

    def compute_bytes_per_row(self, entity: str) -> tuple[float, float]:
        """Return the compressed and the uncompressed bytes per row of `entity`."""
        members = []
        for path in (self.rfb / FIRST_MONTH).iterdir():
            if RFB_ENTITIES[entity].matches_zip_name(path.name):
                with zipfile.ZipFile(path) as archive:
                    members += archive.infolist()
        row_count = self.row_counts[entity]
        return sum(member.compress_size for member in members) / row_count, sum(
            member.file_size for member in members
        ) / row_count


def prepare_dataset(
    work_directory: Path, *, size: int, seed: int, month_count: int, invalid_rows: bool, lookups: Path | None
) -> BenchmarkDataset:
    input_digest = _compute_digest(
        Path(synthetic.__file__).parent, *([lookups / "rfb", lookups / "bd"] if lookups else [])
    )
    directory = (
        work_directory / f"source-{size}x{month_count}-seed{seed}-{'dirty' if invalid_rows else 'clean'}-{input_digest}"
    )
    row_counts_path = directory / "rows.json"
    if not row_counts_path.exists():
        print(f"Generating {size:,} establishments in {directory}", flush=True)
        shutil.rmtree(directory, ignore_errors=True)
        first, *_ = synthetic.generate_months(
            directory,
            first_month=FIRST_MONTH,
            months=month_count,
            establishments=size,
            seed=seed,
            dirt=invalid_rows,
            lookups=lookups,
        )
        row_counts_path.write_text(json.dumps(first.row_counts))
    return BenchmarkDataset(directory, json.loads(row_counts_path.read_text()))


def _compute_digest(*directories: Path) -> str:
    """Hash the files in `directories`, so that a change to the generator or the lookups invalidates the cache."""
    digest = hashlib.sha256()
    for directory in directories:
        for path in sorted(directory.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                digest.update(path.read_bytes())
    return digest.hexdigest()[:8]
