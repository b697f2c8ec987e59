"""The inputs of a build: a month's raw tables, the settings and the reference date."""

from dataclasses import dataclass
from datetime import date
from typing import Self

from rfb_assets.dbt_runner.project import compute_configuration_hash, get_model_settings
from rfb_assets.errors import BlockingCheckError, RfbError
from rfb_assets.ingestion.checks import raise_if_blocked
from rfb_assets.ingestion.rfb_checks import RfbCheckEvaluator
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.source_schemas import BD_TABLES, get_rfb_entities
from rfb_assets.storage.catalog import Overrides
from rfb_assets.storage.files import compute_digest
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import DataPaths


@dataclass(frozen=True)
class BuildInputs:
    manifest: Manifest
    listing: str
    reference_date: date
    configuration_hash: str
    model_settings: dict[str, object]  # the values that a model can read with setting()

    @property
    def build_key(self) -> str:
        return compute_build_key(self.manifest, self.configuration_hash, self.reference_date)

    @property
    def raw_fingerprints(self) -> dict[tuple[str, str], object]:
        """A fingerprint of the content of each raw table, by (source name, table name)."""
        rfb, bd = self.manifest.entities.items(), self.manifest.bd.items()
        files = {
            ("rfb", name): [(file.sha256, file.part_names) for _, file in sorted(raw.files.items())]
            for name, raw in rfb
            if name in get_rfb_entities(bool(self.model_settings["rfb_socios"]))
        }
        return {**files, **{("bd", name): snapshot.sha256 for name, snapshot in bd}}

    @classmethod
    def read(cls, data_paths: DataPaths, month: Month, settings: Settings, overrides: Overrides) -> Self:
        """Read the inputs of `month`. Raise if raw data is incomplete, mixes listings, or failed a blocking check."""
        manifest = Manifest.read(data_paths, month)
        if blocked_entities := ", ".join(manifest.blocked_entities):
            raise BlockingCheckError(
                f"The latest {blocked_entities} of {month} failed a blocking check. "
                "Materialize the raw assets to see the failed checks."
            )
        if missing_tables := _find_missing_tables(data_paths, manifest, settings):
            raise RfbError(f"{month} has no raw files for {', '.join(missing_tables)}. Materialize those assets first.")
        if not manifest.listing_fingerprint or (settings.rfb_socios and not manifest.partners):
            raise RfbError(
                f"Expected every table of raw/rfb of {month} to come from one listing of RFB's files, got several. "
                "Materialize all of raw/rfb again."
            )
        if not (manifest.is_complete or overrides.allow_incomplete):
            raise BlockingCheckError(
                f"The ingestion of {month} is incomplete. "
                f"Retry with `rfb run --month {month}`, or run with --allow-incomplete."
            )
        evaluator = RfbCheckEvaluator(data_paths, month, manifest.entities, settings, overrides)
        raise_if_blocked(month, [result for name in evaluator.entities for result in evaluator.evaluate(name)])
        if not (reference_date := overrides.data_referencia or manifest.extract_date):
            raise BlockingCheckError(
                f"The zips of {month} contain no extract date. Set the date with --data-referencia."
            )
        dates = {
            "mes_referencia": str(month),
            "data_referencia": reference_date,
            "data_extracao": manifest.extract_date,
        }
        return cls(
            manifest,
            manifest.listing_fingerprint,
            reference_date,
            compute_configuration_hash(settings),
            get_model_settings(settings) | dates,
        )


def compute_build_key(manifest: Manifest, configuration_hash: str, reference_date: date) -> str:
    """Return the digest of a build's inputs, which its release stores as `chave`."""
    partner_zips = sorted(file.sha256 for file in manifest.partners.files.values()) if manifest.partners else []
    return compute_digest(
        manifest.month, manifest.rfb_digest, manifest.bd_digest, configuration_hash, reference_date, *partner_zips
    )


def _find_missing_tables(data_paths: DataPaths, manifest: Manifest, settings: Settings) -> list[str]:
    """Return the required raw tables that `manifest` lacks, or whose files differ from those that it lists."""
    is_complete = {raw.asset.removeprefix("raw/"): raw.is_complete for raw in manifest.list_partitions(data_paths)}
    return [
        *(f"rfb/{name}" for name in get_rfb_entities(settings.rfb_socios) if not is_complete.get(f"rfb/{name}")),
        *(f"bd/{name}" for name, table in BD_TABLES.items() if not is_complete.get(f"bd/{name}", table.is_optional)),
    ]
