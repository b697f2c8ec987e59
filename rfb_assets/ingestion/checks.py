"""Define the check and result types that the RFB and BD ingestions share."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from rfb_assets.errors import BlockingCheckError
from rfb_assets.month import Month
from rfb_assets.storage.audit_trail import CheckResult, CheckStatus, Sample

SAMPLE_ROWS = 20
FRESHNESS_WARN_AGE = timedelta(days=35)
FRESHNESS_FAIL_AGE = timedelta(days=65)


@dataclass(frozen=True)
class CheckDefinition:
    name: str
    description: str
    blocking: bool = True

    def build_result(
        self, asset: str, status: CheckStatus, failure_count: int = 0, message: str = "", sample: Sample = ()
    ) -> CheckResult:
        return CheckResult(asset, self.name, status, self.blocking, failure_count, message, sample=sample[:SAMPLE_ROWS])


FRESHNESS_CHECK = CheckDefinition(
    "freshness", "Ingested in the last 35 days; fails at 65. It never stops a release.", blocking=False
)


def evaluate_freshness(asset: str, age: timedelta) -> CheckResult:
    if age <= FRESHNESS_WARN_AGE:
        return FRESHNESS_CHECK.build_result(asset, "pass")
    return FRESHNESS_CHECK.build_result(
        asset, "fail" if age > FRESHNESS_FAIL_AGE else "warn", 1, f"Ingested {age.days} days ago."
    )


def raise_if_blocked(month: Month, results: Iterable[CheckResult]) -> None:
    assets_by_failure: dict[tuple[str, str], list[str]] = {}
    for result in results:
        if result.is_blocking_failure:
            assets_by_failure.setdefault((result.name, result.message), []).append(result.asset)
    if lines := [
        f"  {name} on {', '.join(assets)}: {message}" for (name, message), assets in assets_by_failure.items()
    ]:
        raise BlockingCheckError("\n".join([f"{month} failed a blocking check, and was not released:", *lines]))


@dataclass(frozen=True)
class IngestionResult:
    asset: str
    directory: Path
    records_read: int
    row_count: int
    rejected_count: int
    source_bytes: int
    seconds: float
    is_reused: bool  # True if no file had to be converted.
    check_results: list[CheckResult]
    extract_date: date | None = None

    @property
    def passed(self) -> bool:
        return not any(result.is_blocking_failure for result in self.check_results)
