"""Define the checks on an RFB entity, which run before its partition is replaced and again before a build."""

from datetime import date
from itertools import islice

import pyarrow.parquet as pq

from rfb_assets.ingestion.baselines import BaselineFinder
from rfb_assets.ingestion.checks import FRESHNESS_CHECK, SAMPLE_ROWS, CheckDefinition, evaluate_freshness
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.source_schemas import ALL_RFB_ENTITIES, RfbEntity, get_rfb_entities
from rfb_assets.storage.audit_trail import CheckResult, CheckStatus, Sample
from rfb_assets.storage.catalog import Catalog, Overrides
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.manifest import EntityManifest, Manifest
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.rejects import get_part_prefix

MAX_SHRINKAGE = 0.05
MAX_EXTRACT_AGE_DAYS = 65
# A maximum reject rate alone is too strict for small tables: 1 rejected row out of 63 exceeds 1%.
TOLERATED_REJECT_COUNT = 5
# Real Latin-1 zips contain a few byte pairs that are valid UTF-8.
MAX_UTF8_CHARACTER_COUNT = 3

REJECT_RATE_CHECK = CheckDefinition(
    "reject_rate", "Malformed records are at most five, or within RFB_MAX_TAXA_REJEITO. Any warns."
)
ROW_COUNT_CHECK = CheckDefinition(
    "row_count", "Every zip has rows, and records read equal rows kept plus rows rejected."
)
ENCODING_CHECK = CheckDefinition("encoding", "The zips are in ISO-8859-1, as RFB publishes them, and not in UTF-8.")
EXTRACT_DATE_CHECK = CheckDefinition("one_extract_date", "Every zip of the month carries the same extract date.")
SHRINKAGE_CHECK = CheckDefinition(
    "shrinkage", "At most 5% smaller than in the month's own release and the nearest earlier month. Any loss warns."
)
EXTRACT_AGE_CHECK = CheckDefinition(
    "extract_age", "The extract was at most 65 days old when it was ingested.", blocking=False
)

type CheckOutcome = tuple[CheckStatus, int, str]
PASS: CheckOutcome = ("pass", 0, "")


def get_rfb_checks(entity: RfbEntity) -> list[CheckDefinition]:
    large_entity_checks = [EXTRACT_AGE_CHECK, FRESHNESS_CHECK] if entity.is_large else []
    return [
        REJECT_RATE_CHECK,
        ROW_COUNT_CHECK,
        ENCODING_CHECK,
        EXTRACT_DATE_CHECK,
        SHRINKAGE_CHECK,
        *large_entity_checks,
    ]


class RfbCheckEvaluator:
    """Evaluates the checks on the `entities` of one listing, from their manifest records."""

    def __init__(
        self,
        data_paths: DataPaths,
        month: Month,
        entities: dict[str, EntityManifest],
        settings: Settings,
        overrides: Overrides,
    ) -> None:
        self.data_paths, self.month, self.overrides = data_paths, month, overrides
        self.entities = {name: raw for name, raw in entities.items() if name in get_rfb_entities(settings.rfb_socios)}
        self.max_reject_rate = settings.rfb_max_taxa_rejeito
        self.baselines = BaselineFinder(data_paths, Catalog.read(data_paths), month)

    def evaluate(self, name: str) -> list[CheckResult]:
        raw_entity, asset = self.entities[name], f"raw/rfb/{name}"
        rejects = self._sample_rejects(name, raw_entity)
        results = [
            REJECT_RATE_CHECK.build_result(asset, *self._check_reject_rate(name, raw_entity, rejects), rejects),
            ROW_COUNT_CHECK.build_result(asset, *self._check_row_count(raw_entity)),
            ENCODING_CHECK.build_result(asset, *_check_encoding(raw_entity)),
            EXTRACT_DATE_CHECK.build_result(asset, *self._check_extract_dates()),
            SHRINKAGE_CHECK.build_result(asset, *self._check_shrinkage(name, raw_entity)),
        ]
        if ALL_RFB_ENTITIES[name].is_large and raw_entity.files:
            ingested_at = max(file.ingested_at for file in raw_entity.files.values())
            results += [
                EXTRACT_AGE_CHECK.build_result(asset, *_check_extract_age(raw_entity, ingested_at.date())),
                evaluate_freshness(asset, get_utc_now() - ingested_at),
            ]
        return results

    def _sample_rejects(self, name: str, raw_entity: EntityManifest) -> Sample:
        """Return the first rejected records of `raw_entity`, without their text, which may have personal data."""
        directory = self.data_paths.get_rejects_directory(name, self.month)
        rejects = (
            {"arquivo": zip_name, **reject}
            for zip_name, file in raw_entity.files.items()
            if file.rejected_count
            for path in sorted(directory.glob(f"{get_part_prefix(zip_name, file.sha256)}*"))
            for reject in pq.ParquetFile(path).read(["posicao", "motivo"]).slice(0, SAMPLE_ROWS).to_pylist()
        )
        return list(islice(rejects, SAMPLE_ROWS))

    def _check_reject_rate(self, name: str, raw_entity: EntityManifest, rejects: Sample) -> CheckOutcome:
        if not raw_entity.rejected_count:
            return PASS
        rate = raw_entity.rejected_count / raw_entity.records_read
        message = (
            f"{raw_entity.rejected_count:,} of {raw_entity.records_read:,} records were rejected, a rate of {rate:.3g}"
        )
        example = "The first is record {posicao:,} of {arquivo}: {motivo}. ".format(**rejects[0]) if rejects else ""
        details = f"{example}They are in {self.data_paths.get_rejects_directory(name, self.month)}."
        # A maximum reject rate of zero also disables TOLERATED_REJECT_COUNT.
        if not self.max_reject_rate or (
            rate > self.max_reject_rate and raw_entity.rejected_count > TOLERATED_REJECT_COUNT
        ):
            return (
                "fail",
                raw_entity.rejected_count,
                f"{message}, above RFB_MAX_TAXA_REJEITO ({self.max_reject_rate:g}). {details}",
            )
        return "warn", raw_entity.rejected_count, f"{message}. {details}"

    def _check_row_count(self, raw_entity: EntityManifest) -> CheckOutcome:
        if count_difference := raw_entity.records_read - raw_entity.row_count - raw_entity.rejected_count:
            message = (
                f"{raw_entity.records_read:,} records were read, "
                f"but {raw_entity.row_count:,} were written and {raw_entity.rejected_count:,} rejected."
            )
            return "fail", abs(count_difference), message
        if not raw_entity.row_count:
            cause = "its zips are empty" if raw_entity.files else "the month has no zip for it"
            return "fail", 1, f"The entity has no rows: {cause}."
        if not (empty_zips := raw_entity.empty_zips):
            return PASS
        message = f"There are no rows in {', '.join(empty_zips)}, so the month is incomplete."
        if Manifest.read(self.data_paths, self.month).has_every_zip:
            return "fail", len(empty_zips), f"{message} It was complete when it was ingested, and that data is kept."
        if not self.overrides.allow_incomplete:
            return (
                "fail",
                len(empty_zips),
                f"{message} Wait for RFB to publish it again, or run with --allow-incomplete.",
            )
        return "warn", len(empty_zips), message

    def _check_extract_dates(self) -> CheckOutcome:
        zips_by_date: dict[date, list[str]] = {}
        for raw_entity in self.entities.values():
            for zip_name, file in raw_entity.files.items():
                if file.extract_date:
                    zips_by_date.setdefault(file.extract_date, []).append(zip_name)
        if len(zips_by_date) <= 1:
            return PASS
        majority_date = max(zips_by_date, key=lambda day: len(zips_by_date[day]))
        mismatched_zips = [
            f"{zip_name} ({day})" for day in zips_by_date if day != majority_date for zip_name in zips_by_date[day]
        ]
        return (
            "fail",
            len(mismatched_zips),
            f"The zips have different extract dates: expected {majority_date}, got {', '.join(mismatched_zips)}.",
        )

    def _check_shrinkage(self, name: str, raw_entity: EntityManifest) -> CheckOutcome:
        same_month_baseline = self.baselines.find_same_month_baseline(name)
        baselines = filter(None, [same_month_baseline, self.baselines.find_earlier_month_baseline(name)])
        max_baseline = max(baselines, key=lambda baseline: baseline.row_count, default=None)
        if not max_baseline or (lost_row_count := max_baseline.row_count - raw_entity.row_count) <= 0:
            return PASS
        lost_ratio = lost_row_count / max_baseline.row_count
        message = (
            f"The entity shrank: {raw_entity.row_count:,} rows are {lost_ratio:.1%} fewer than in {max_baseline.label}."
        )
        is_allowed = self.overrides.allow_shrink or (
            same_month_baseline and same_month_baseline.row_count <= raw_entity.row_count
        )
        if lost_ratio > MAX_SHRINKAGE and lost_row_count > TOLERATED_REJECT_COUNT and not is_allowed:
            return "fail", lost_row_count, f"{message} If the decrease is correct, run with --allow-shrink."
        return "warn", lost_row_count, message


def _check_encoding(raw_entity: EntityManifest) -> CheckOutcome:
    if utf8_zips := [
        name for name, file in raw_entity.files.items() if file.utf8_character_count > MAX_UTF8_CHARACTER_COUNT
    ]:
        message = (
            f"The text of {', '.join(utf8_zips)} is UTF-8, expected ISO-8859-1: accents would be decoded incorrectly. "
            "Use the zips as RFB publishes them."
        )
        return "fail", len(utf8_zips), message
    return PASS


def _check_extract_age(raw_entity: EntityManifest, ingested_on: date) -> CheckOutcome:
    days = (ingested_on - max(raw_entity.extract_dates, default=ingested_on)).days
    if days > MAX_EXTRACT_AGE_DAYS:
        return "warn", 1, f"The extract was {days} days old when it was ingested."
    return PASS
