"""A month's manifest, which records the source files that its raw tables were converted from."""

from collections.abc import Iterator
from datetime import date, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import Field, computed_field

from rfb_assets.month import Month
from rfb_assets.source_schemas import PARTNERS, RFB_ENTITIES
from rfb_assets.storage.documents import StoredDocument, StoredModel, StoredMonth, get_utc_now
from rfb_assets.storage.files import compute_digest
from rfb_assets.storage.paths import DataPaths, list_months


class ConvertedFile(StoredDocument):
    """The result of converting one zip. A zip without this record has not been attempted."""

    state: Literal["convertido", "vazio"] = Field(alias="estado")
    fingerprint: str = Field(alias="impressao")  # the source's fingerprint of the file
    size: int = Field(alias="tamanho")
    sha256: str
    extract_date: date | None = Field(alias="data_referencia")
    records_read: int = Field(alias="lidas")
    row_count: int = Field(alias="linhas")
    rejected_count: int = Field(alias="rejeitadas")
    nul_byte_count: int = Field(alias="nuls_removidos")
    # The number of accented characters, if the whole zip is valid UTF-8.
    utf8_character_count: int = Field(default=0, alias="caracteres_utf8")
    part_names: list[str] = Field(alias="partes")
    ingested_at: datetime = Field(alias="ingerido_em")


class EntityManifest(StoredModel):
    listing_fingerprint: str = Field(alias="listagem")  # the fingerprint of the whole month's listing
    missing_zips: list[str] = Field(alias="faltando")  # zips that the listing lacked, or that were empty
    files: dict[str, ConvertedFile] = Field(alias="arquivos")

    @computed_field(alias="linhas")  # type: ignore[prop-decorator]
    @property
    def row_count(self) -> int:
        return sum(file.row_count for file in self.files.values())

    @computed_field(alias="rejeitadas")  # type: ignore[prop-decorator]
    @property
    def rejected_count(self) -> int:
        return sum(file.rejected_count for file in self.files.values())

    @property
    def records_read(self) -> int:
        return sum(file.records_read for file in self.files.values())

    @property
    def empty_zips(self) -> list[str]:
        return [name for name, file in self.files.items() if not file.row_count]

    @property
    def part_names(self) -> list[str]:
        return [part for file in self.files.values() for part in file.part_names]

    @property
    def extract_dates(self) -> set[date]:
        return {file.extract_date for file in self.files.values() if file.extract_date}


class BdSnapshot(StoredModel):
    size: int = Field(alias="tamanho")
    sha256: str
    row_count: int = Field(alias="linhas")
    part_names: list[str] = Field(alias="partes")
    ingested_at: datetime = Field(alias="ingerido_em")
    # Set when the fetch from BD failed, and the nearest valid snapshot is used as the fallback.
    fallback_month: StoredMonth | None = Field(default=None, alias="mes_de_origem")
    fallback_reason: str | None = Field(default=None, alias="motivo")
    # The hash of a user-supplied file that was rejected.
    rejected_sha256: str | None = Field(default=None, alias="sha256_recusado")


class RawPartition(NamedTuple):
    """The files of one month of a raw table, as its manifest lists them."""

    asset: str
    directory: Path
    part_names: list[str]
    row_count: int

    @property
    def paths(self) -> list[Path]:
        return [self.directory / name for name in self.part_names]

    @property
    def is_complete(self) -> bool:
        return has_exact_parts(self.directory, self.part_names)


class Manifest(StoredDocument):
    month: StoredMonth = Field(alias="mes_referencia")
    pipeline_version: str = Field(default="", alias="versao_pipeline")
    extract_date: date | None = Field(default=None, alias="data_referencia")
    started_at: datetime = Field(alias="iniciado_em")
    updated_at: datetime | None = Field(default=None, alias="atualizado_em")
    entities: dict[str, EntityManifest] = Field(default={}, alias="entidades")
    # The entities that failed a blocking check.
    blocked_entities: dict[str, EntityManifest] = Field(default={}, alias="recusadas")
    bd: dict[str, BdSnapshot] = {}
    # Row counts by listing fingerprint and entity, for the listings that a republication replaced.
    previous_row_counts: dict[str, dict[str, int]] = Field(default={}, alias="linhas_anteriores")

    @classmethod
    def read(cls, data_paths: DataPaths, month: Month) -> Self:
        return cls.load(data_paths.get_manifest_path(month)) or cls(month=month, started_at=get_utc_now())

    @classmethod
    def iter_nearest_manifests(cls, data_paths: DataPaths, month: Month) -> Iterator[Self]:
        """Yield the stored manifests by increasing distance from `month`. On a tie, the earlier month is first."""
        for stored_month in sorted(list_months(data_paths.manifests, ".json"), key=month.get_distance):
            yield cls.read(data_paths, stored_month)

    def write(self, data_paths: DataPaths) -> None:
        dates = {extract_date for entity in self.entities.values() for extract_date in entity.extract_dates}
        self.extract_date = max(dates, default=None)
        self.pipeline_version, self.updated_at = version("rfb-assets"), get_utc_now()
        self.save(data_paths.get_manifest_path(self.month))

    def add_entity(self, name: str, raw: EntityManifest) -> None:
        if (previous := self.entities.get(name)) and previous.listing_fingerprint != raw.listing_fingerprint:
            self.previous_row_counts.setdefault(previous.listing_fingerprint, {})[name] = previous.row_count
        self.entities[name] = raw
        self.blocked_entities.pop(name, None)

    def list_partitions(self, data_paths: DataPaths) -> list[RawPartition]:
        """Return the partition of each RFB entity, then that of each BD table."""
        return [
            RawPartition(f"raw/{source}/{name}", get_directory(name, self.month), table.part_names, table.row_count)
            for source, tables, get_directory in (
                ("rfb", self.entities, data_paths.get_rfb_partition),
                ("bd", self.bd, data_paths.get_bd_partition),
            )
            for name, table in tables.items()
        ]

    def get_row_count(self, name: str, listing_fingerprint: str) -> int | None:
        """Return the row count of the entity `name` in the given listing, even if a republication replaced it."""
        raw = self.entities.get(name)
        return (
            raw.row_count
            if raw and raw.listing_fingerprint == listing_fingerprint
            else self.previous_row_counts.get(listing_fingerprint, {}).get(name)
        )

    @property
    def listing_fingerprint(self) -> str | None:
        """The fingerprint of the listing that all nine entities come from, or None if they share no listing."""
        fingerprints = {entity.listing_fingerprint for entity in self._required_entities}
        return fingerprints.pop() if len(fingerprints) == 1 and self.entities.keys() >= RFB_ENTITIES.keys() else None

    @property
    def _required_entities(self) -> list[EntityManifest]:
        return [entity for name, entity in self.entities.items() if name in RFB_ENTITIES]

    @property
    def partners(self) -> EntityManifest | None:
        """The partners, if they come from the month's listing. Disabling RFB_SOCIOS leaves an outdated entry."""
        entity = self.entities.get(PARTNERS.name)
        return entity if entity and entity.listing_fingerprint == self.listing_fingerprint else None

    @property
    def is_complete(self) -> bool:
        return self.listing_fingerprint is not None and not any(
            entity and entity.missing_zips for entity in (*self._required_entities, self.partners)
        )

    @property
    def has_every_zip(self) -> bool:
        """Whether no zip is missing or empty. A rejected republication leaves entities on different listings."""
        complete_entities = {name for name, raw in self.entities.items() if not (raw.missing_zips or raw.empty_zips)}
        return complete_entities >= RFB_ENTITIES.keys()

    @property
    def rfb_digest(self) -> str:
        """A digest of the zips other than the partners', so that toggling RFB_SOCIOS is not a republication."""
        return compute_digest(
            sorted(file.sha256 for entity in self._required_entities for file in entity.files.values())
        )

    @property
    def bd_digest(self) -> str:
        return compute_digest({name: snapshot.sha256 for name, snapshot in self.bd.items()})


def has_exact_parts(directory: Path, parts: list[str]) -> bool:
    """Return whether the Parquet files in `directory` are exactly `parts`. Retention or a crash may change them."""
    return {path.name for path in directory.glob("*.parquet")} == set(parts)
