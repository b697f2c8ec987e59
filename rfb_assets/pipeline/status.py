"""The pipeline status that `rfb status` prints."""

import os
import shutil
from dataclasses import dataclass

from rfb_assets.data_store import open_data_store
from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.pipeline.repairs import OUTDATED
from rfb_assets.pipeline.sanctions import find_sanction_errors
from rfb_assets.pipeline.scheduler import ScheduleDecision, Scheduler
from rfb_assets.settings import Settings
from rfb_assets.storage.attempts import KILLED_MESSAGE, RunAttempt
from rfb_assets.storage.audit_trail import CheckResult, read_release_results
from rfb_assets.storage.catalog import Release
from rfb_assets.storage.files import get_disk_usage
from rfb_assets.storage.locks import is_month_locked
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import list_months


@dataclass(frozen=True)
class PipelineStatus:
    current_release: Release | None
    available_months: list[Month]
    ingested_months: list[Month] | None  # None if the user cannot read raw/
    released_months: list[Month]
    decisions: list[ScheduleDecision]
    check_results: list[CheckResult]  # the check results of `current_release`
    warnings: list[str]
    problems: list[str]
    used_bytes: int
    free_bytes: int


def read_status(settings: Settings) -> PipelineStatus:
    scheduler = Scheduler.from_settings(settings)
    data_paths, catalog, current = scheduler.data_paths, scheduler.catalog, scheduler.catalog.current
    problems = [
        f"The last run of {month} failed. {attempt.error or KILLED_MESSAGE}"
        for month, attempt in scheduler.unfinished_attempts.items()
        if attempt.attempt_count and not is_month_locked(data_paths, month)
        if not scheduler.is_rolled_back(month, attempt.listing_fingerprint)
    ]
    try:
        available_months = scheduler.source.list_months()
    except RfbError as error:
        available_months = []
        problems.append(f"The source cannot be listed. {error}")
    # Schedule decisions depend on raw/, which a read-only user has no permission to list.
    can_read_raw = not data_paths.raw.exists() or os.access(data_paths.raw, os.R_OK)
    decisions = scheduler.evaluate_months(available_months) if can_read_raw else []
    problems += [f"Pending: {decision}" for decision in decisions if decision.is_pending]
    problems += [str(decision) for decision in decisions if decision.has_listing_error]
    attempt = current and RunAttempt.read(data_paths, current.month)
    if attempt and any(release.is_rolled_back and release.run_id == attempt.run_id for release in catalog.releases):
        attempt = None  # the attempt's warnings describe a build that was rolled back
    manifests = [Manifest.read(data_paths, month) for month in list_months(data_paths.manifests, ".json")]
    return PipelineStatus(
        current_release=current,
        available_months=available_months,
        ingested_months=[manifest.month for manifest in manifests if manifest.listing_fingerprint]
        if can_read_raw
        else None,
        released_months=list(catalog.months),
        decisions=decisions,
        check_results=read_release_results(data_paths, catalog, current) if current else [],
        warnings=attempt.warnings if attempt else [],
        problems=problems + _find_gold_problems(scheduler) + find_sanction_errors(settings),
        used_bytes=get_disk_usage(data_paths.root),
        free_bytes=shutil.disk_usage(
            next(path for path in (data_paths.root, *data_paths.root.parents) if path.exists())
        ).free,
    )


def _find_gold_problems(scheduler: Scheduler) -> list[str]:
    if not (current := scheduler.catalog.current):
        return ["No month has been released."]
    problems = [str(corrupt_file) for corrupt_file in scheduler.repairs.corrupt_files]
    if current.is_outdated:
        problems.append(
            f"{current.month} was {OUTDATED}, which masked less personal data and computed some values incorrectly. "
            "`rfb run` rebuilds it."
        )
    if not open_data_store(scheduler.settings).has_current_mirror(scheduler.catalog):
        problems.append(f"{scheduler.data_paths.gold} does not contain the current release, {current.id}.")
    return problems
