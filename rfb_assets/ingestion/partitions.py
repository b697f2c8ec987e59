"""Convert a zip in a staging directory, then link its files into the entity's raw partition.

File names contain the zip's SHA-256, so a directory listing is enough to compare a partition with its manifest.
"""

from dataclasses import dataclass
from pathlib import Path

from rfb_assets.ingestion.converter import ZipConverter
from rfb_assets.month import Month
from rfb_assets.source_schemas import RfbEntity
from rfb_assets.sources import SourceFile
from rfb_assets.storage.files import (
    create_empty_directory,
    flush_file,
    link_file,
    list_files,
    remove_path,
    swap_directory,
)
from rfb_assets.storage.manifest import ConvertedFile, EntityManifest, Manifest, has_exact_parts
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.rejects import get_part_prefix

CONVERSION_RECORD_FILE = "convertido.json"


@dataclass(frozen=True)
class StagedConversion:
    record: ConvertedFile
    rows_directory: Path
    rejects_directory: Path


def replace_partition(directory: Path, files: list[Path], temporary_directory: Path) -> None:
    """Replace the Parquet files of `directory` with `files` by a directory swap. Other files are preserved."""
    new_directory = create_empty_directory(temporary_directory / f".{directory.parent.name}.novo")
    for path in list_files(directory):
        if path.suffix != ".parquet" or path.parent != directory:
            link_file(path, new_directory / path.relative_to(directory))
    for path in files:
        link_file(path, new_directory / path.name)
    swap_directory(new_directory, directory, temporary_directory / f".{directory.parent.name}.antigo")


@dataclass(frozen=True)
class EntityPartition:
    data_paths: DataPaths
    month: Month
    entity: RfbEntity

    @property
    def directory(self) -> Path:
        return self.data_paths.get_rfb_partition(self.entity.name, self.month)

    @property
    def rejects_directory(self) -> Path:
        return self.data_paths.get_rejects_directory(self.entity.name, self.month)

    @property
    def staging_directory(self) -> Path:
        return self.data_paths.get_staging_directory(self.month) / self.entity.name

    def find_earlier_conversions(self, file: SourceFile, manifest: Manifest) -> list[StagedConversion]:
        """Return the complete conversions, staged or promoted, of any zip with the name of `file`."""
        conversions = []
        zip_directory = self.staging_directory / file.name
        if record := ConvertedFile.load(zip_directory / CONVERSION_RECORD_FILE):
            conversions.append(StagedConversion(record, zip_directory, zip_directory / "rejeitos"))
        if (raw_entity := manifest.entities.get(self.entity.name)) and file.name in raw_entity.files:
            conversions.append(StagedConversion(raw_entity.files[file.name], self.directory, self.rejects_directory))
        return [
            conversion
            for conversion in conversions
            if all((conversion.rows_directory / part).exists() for part in conversion.record.part_names)
        ]

    def stage_zip(self, converter: ZipConverter, file: SourceFile, path: Path) -> StagedConversion:
        zip_directory = self.staging_directory / file.name
        remove_path(zip_directory / CONVERSION_RECORD_FILE)
        rejects_directory = create_empty_directory(create_empty_directory(zip_directory) / "rejeitos")
        result = converter.convert_zip(path, self.entity, zip_directory, rejects_directory)
        for part_path in list(zip_directory.rglob("*.parquet")):
            part_path.rename(part_path.with_name(get_part_prefix(file.name, result.sha256) + part_path.name))
        record = ConvertedFile(
            state="convertido" if result.record_count else "vazio",
            fingerprint=file.fingerprint,
            size=file.size,
            sha256=result.sha256,
            extract_date=result.extract_date,
            records_read=result.record_count,
            row_count=result.row_count,
            rejected_count=result.rejected_count,
            nul_byte_count=result.nul_byte_count,
            utf8_character_count=result.utf8_character_count or 0,
            part_names=sorted(part.name for part in zip_directory.glob("*.parquet")),
            ingested_at=converter.ingested_at,
        )
        for part in record.part_names:
            # The Parquet parts must be fsynced before the conversion record is written, because that record allows
            # deleting the zip.
            flush_file(zip_directory / part)
        record.save(zip_directory / CONVERSION_RECORD_FILE)
        return StagedConversion(record, zip_directory, rejects_directory)

    def store_rejects(self, conversions: list[StagedConversion]) -> None:
        """Store the rejected records of `conversions` for auditing, even if checks fail. They are never deleted."""
        for conversion in conversions:
            if conversion.rejects_directory != self.rejects_directory:
                for path in conversion.rejects_directory.glob("*.parquet"):
                    link_file(path, self.rejects_directory / path.name)

    def promote_conversions(self, conversions: list[StagedConversion], raw_entity: EntityManifest) -> None:
        if not has_exact_parts(self.directory, raw_entity.part_names) or any(
            conversion.rows_directory != self.directory for conversion in conversions
        ):
            files = [
                conversion.rows_directory / part for conversion in conversions for part in conversion.record.part_names
            ]
            replace_partition(self.directory, files, self.data_paths.get_staging_directory(self.month))
