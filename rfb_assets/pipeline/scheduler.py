"""Decide which months need a run, from the source listing and the catalog. Used by the sensor and `rfb run`."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Self

from rfb_assets.dbt_runner.inputs import compute_build_key
from rfb_assets.errors import RfbError
from rfb_assets.history.feed_writer import is_comparison_pending
from rfb_assets.month import FIRST_MONTH, Month
from rfb_assets.pipeline.repairs import CONFIGURATION_CHANGED, RepairDetector, get_rebuild_overrides
from rfb_assets.settings import Settings
from rfb_assets.sources import RfbSource, SourceListing, open_rfb_source
from rfb_assets.sources.base_dos_dados import find_changed_bd_tables
from rfb_assets.sources.listing import strip_partners
from rfb_assets.storage.attempts import TERMINATED_MESSAGE, RunAttempt
from rfb_assets.storage.catalog import TRANSFORM_VERSION, Catalog, Overrides, Release
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.locks import MonthLockedError, is_month_locked, lock_month
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.restricted import has_partners
from rfb_assets.storage.retention import get_retained_months

MAX_REPORTED_MISSING_ZIPS = 5


@dataclass(frozen=True)
class ScheduleDecision:
    month: Month
    is_pending: bool
    reason: str
    has_listing_error: bool = False
    listing_fingerprint: str | None = None
    overrides: Overrides = field(default_factory=Overrides)

    def __str__(self) -> str:
        return f"{self.month}: {self.reason}."


def is_attempt_on_listing(attempt: RunAttempt, fingerprint: str) -> bool:
    """Return whether `attempt` read the listing `fingerprint`, with a transform version that is not outdated."""
    return attempt.listing_fingerprint == fingerprint and not attempt.is_outdated


def _differs_only_by_partners(release: Release, listing: SourceListing) -> bool:
    """Return whether RFB_SOCIOS was toggled since `release`, and the other files of `listing` are unchanged."""
    has_same_files = strip_partners(release.listing_fingerprint) == strip_partners(listing.fingerprint)
    return has_same_files and has_partners(release) != listing.with_partners


class Scheduler:
    def __init__(self, source: RfbSource, data_paths: DataPaths, settings: Settings) -> None:
        self.source, self.data_paths, self.settings = source, data_paths, settings
        self.catalog, self.unfinished_attempts = Catalog.read(data_paths), RunAttempt.read_unfinished(data_paths)
        self.repairs = RepairDetector(data_paths, settings, self.catalog)
        self._listings: dict[Month, SourceListing] = {}

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(open_rfb_source(settings), settings.data_paths, settings)

    def evaluate_months(self, available_months: list[Month]) -> list[ScheduleDecision]:
        """Return a decision for each candidate month, oldest first. `available_months` are the months in the source."""
        available = [month for month in available_months if FIRST_MONTH <= month <= Month.from_date(get_utc_now())]
        released = self.catalog.months
        newest = max(released) if released else self._find_newest_complete_month(available)
        rolled_back = {release.month for release in self.catalog.releases} - released.keys()
        # A skipped month is still tracked after a later month is released, so that the history has no gap.
        tracked = {*get_retained_months(self.catalog, self.settings), *self.unfinished_attempts, *rolled_back}
        months = {month for month in available if month >= newest or month in tracked} | self.repairs.reasons.keys()
        decisions = [self._evaluate_month(month, is_available=month in available) for month in sorted(months)]
        last_pending = max((decision.month for decision in decisions if decision.is_pending), default="")
        return [
            ScheduleDecision(decision.month, False, f"{decision.reason}, but {last_pending} is about to replace it")
            if decision.reason == CONFIGURATION_CHANGED and decision.month < last_pending
            else decision
            for decision in decisions
        ]

    def find_follow_up_runs(self) -> list[ScheduleDecision]:
        """Return the pruned months to rebuild after a backfill, so that the change feed has no gap."""
        months = [month for month, release in self.catalog.months.items() if self.repairs.is_needed_for_feed(release)]
        decisions = (self._evaluate_month(month, is_available=True) for month in months)
        return [decision for decision in decisions if decision.is_pending]

    def record_termination(self, decision: ScheduleDecision, run_id: str) -> None:
        """Write a "stopped" attempt for `decision`, whose run `run_id` was terminated before writing its attempt."""
        with suppress(MonthLockedError), lock_month(self.data_paths, decision.month, timeout_s=0):
            RunAttempt(
                month=decision.month,
                run_id=run_id,
                started_at=get_utc_now(),
                transform_version=TRANSFORM_VERSION,
                state="stopped",
                listing_fingerprint=decision.listing_fingerprint,
                error=TERMINATED_MESSAGE,
            ).write(self.data_paths)

    def record_pending_months(self, decisions: list[ScheduleDecision]) -> None:
        """Write an empty attempt for each unreleased month in `decisions`, so that it is tracked until its release."""
        for month in (decision.month for decision in decisions if not self.catalog.get_active_release(decision.month)):
            with suppress(MonthLockedError), lock_month(self.data_paths, month, timeout_s=0):
                if not RunAttempt.read(self.data_paths, month):
                    RunAttempt(
                        month=month,
                        started_at=get_utc_now(),
                        state="seen",
                        attempt_count=0,
                        listing_fingerprint=listing.fingerprint if (listing := self._listings.get(month)) else None,
                    ).write(self.data_paths)

    def _get_listing(self, month: Month) -> SourceListing:
        if month not in self._listings:
            self._listings[month] = self.source.list_files(month)
        return self._listings[month]

    def _find_newest_complete_month(self, months: list[Month]) -> str:
        """Return the newest of `months` that has every zip, or an empty string. An empty catalog starts from it."""
        return next((month for month in reversed(months) if not self._get_listing(month).missing_zips), "")

    def _evaluate_month(self, month: Month, *, is_available: bool) -> ScheduleDecision:
        if is_month_locked(self.data_paths, month):
            return ScheduleDecision(month, False, "a run is in progress")
        release, repair_reason = self.catalog.get_active_release(month), self.repairs.reasons.get(month)
        try:
            listing = self._get_listing(month) if is_available else None
        except RfbError as error:
            if not (release and repair_reason and self.repairs.has_raw(release)):
                reason = f"cannot be listed. {str(error).rstrip('.')}"
                return ScheduleDecision(month, False, reason, has_listing_error=True)
            listing = None
        has_same_files = bool(release and listing and release.listing_fingerprint == listing.fingerprint)
        is_toggle = bool(release and listing and _differs_only_by_partners(release, listing))
        if release and repair_reason and (not listing or (listing.missing_zips and not is_toggle) or has_same_files):
            return self._evaluate_repair(release, repair_reason, has_source_files=has_same_files)
        assert listing
        return ScheduleDecision(
            month,
            *self._evaluate_listing(listing),
            listing_fingerprint=listing.fingerprint,
            overrides=get_rebuild_overrides(release) if release and (has_same_files or is_toggle) else Overrides(),
        )

    def _evaluate_repair(self, release: Release, reason: str, *, has_source_files: bool) -> ScheduleDecision:
        month, fingerprint = release.month, release.listing_fingerprint
        if not (has_source_files or self.repairs.has_raw(release)):
            return ScheduleDecision(month, False, f"{reason}, but neither its zips nor its raw tables are available")
        attempt = self._find_failed_attempt(month, fingerprint)
        is_pending, reason = self._evaluate_retry(attempt) if attempt else (True, reason)
        return ScheduleDecision(
            month, is_pending, reason, listing_fingerprint=fingerprint, overrides=get_rebuild_overrides(release)
        )

    def _evaluate_listing(self, listing: SourceListing) -> tuple[bool, str]:
        """Return whether the month of `listing` needs a run, and the reason."""
        month, fingerprint = listing.month, listing.fingerprint
        release, attempt = self.catalog.months.get(month), self._find_failed_attempt(month, fingerprint)
        if release and (release.listing_fingerprint == fingerprint or self._is_exempt_from_toggle(release, listing)):
            if self._has_failed_with_other_configuration(month):
                return True, "its last run failed with other models or settings"
            if not attempt:
                return False, "released, and its files are unchanged"
        elif self.is_rolled_back(month, fingerprint):
            return False, "rolled back, and its files are unchanged"
        if missing := listing.missing_zips:
            reported, omitted = missing[:MAX_REPORTED_MISSING_ZIPS], missing[MAX_REPORTED_MISSING_ZIPS:]
            return False, f"incomplete, lacking {', '.join(reported)}{f' and {len(omitted)} more' if omitted else ''}"
        if attempt:
            return self._evaluate_retry(attempt)
        if listing.last_modified_at and get_utc_now() - listing.last_modified_at < timedelta(
            seconds=self.settings.rfb_espera_s
        ):
            condition = f"its newest file is {self.settings.rfb_espera_s} s old (RFB_ESPERA_S)"
            return False, f"complete, but waiting until {condition}; `rfb run --month {month}` starts it now"
        if release and has_partners(release) != listing.with_partners:
            return True, f"RFB_SOCIOS was switched {'on' if listing.with_partners else 'off'}"
        return True, "republished with different files" if release else "new and complete"

    def _is_exempt_from_toggle(self, release: Release, listing: SourceListing) -> bool:
        """Return whether `release` is an earlier month that would be rebuilt only because RFB_SOCIOS was toggled."""
        return (
            release is not self.catalog.current
            and release.month not in self.repairs.reasons
            and _differs_only_by_partners(release, listing)
        )

    def _find_failed_attempt(self, month: Month, fingerprint: str) -> RunAttempt | None:
        """Return the failed attempt of `month` on the listing `fingerprint` with the current configuration, if any."""
        attempt = self.unfinished_attempts.get(month)
        is_match = attempt and attempt.attempt_count and is_attempt_on_listing(attempt, fingerprint)
        return attempt if is_match and not self._has_failed_with_other_configuration(month) else None

    def _has_failed_with_other_configuration(self, month: Month) -> bool:
        attempt = self.unfinished_attempts.get(month)
        return attempt is not None and attempt.configuration_hash not in (None, self.repairs.configuration_hash)

    def _evaluate_retry(self, attempt: RunAttempt) -> tuple[bool, str]:
        command, max_attempts = f"`rfb run --month {attempt.month}`", self.settings.rfb_max_tentativas
        match attempt.state:
            case "gate":
                return False, "failed a blocking check, and its files are unchanged"
            case "stopped":
                return False, f"terminated; {command} starts it again"
            case "error":
                return False, f"failed with a non-retryable error; fix it, then run {command}"
            case _ if attempt.attempt_count >= max_attempts:
                return False, f"failed {attempt.attempt_count} times (RFB_MAX_TENTATIVAS); retry with {command}"
            case _:
                return True, f"attempt {attempt.attempt_count + 1} of {max_attempts}, after a transient error"

    def is_rolled_back(self, month: Month, fingerprint: str | None) -> bool:
        """Return whether a release of `month` from the listing `fingerprint` was rolled back, and none is active."""
        if (active := self.catalog.get_active_release(month)) and active.listing_fingerprint == fingerprint:
            return False
        fingerprints = {release.listing_fingerprint for release in self.catalog.get_rolled_back_releases(month)}
        if fingerprint and not active:  # toggling RFB_SOCIOS must not release a rolled-back month again
            return strip_partners(fingerprint) in map(strip_partners, fingerprints)
        return fingerprint in fingerprints

    def is_up_to_date(self, month: Month, overrides: Overrides, backfill: Collection[Month]) -> bool:
        """Return whether a run of `month` with `overrides`, as one of the `backfill` months, would change nothing."""
        release = self.catalog.months.get(month)
        if not release or overrides.force or month in self.unfinished_attempts or month in self.repairs.reasons:
            return False
        if (
            release.is_outdated
            or release.configuration_hash != self.repairs.configuration_hash
            or release.reference_date != (overrides.data_referencia or release.extract_date)
            or self._is_missing_required_files(release, backfill)
            or find_changed_bd_tables(self.settings, manifest := Manifest.read(self.data_paths, month))
            or release.build_key != compute_build_key(manifest, release.configuration_hash, release.reference_date)
        ):
            return False
        with suppress(RfbError):  # the run itself reports the listing error
            return release.listing_fingerprint == self._get_listing(month).fingerprint
        return False

    def _is_missing_required_files(self, release: Release, backfill: Collection[Month]) -> bool:
        """Return whether a run must compare two months, or restore pruned tables of `release`."""
        if release in self.catalog.retained_releases and not release.is_intact(self.data_paths):
            return True
        month, releases = release.month, self.catalog.months
        return any(is_comparison_pending(self.data_paths, self.catalog, released) for released in releases) or any(
            (adjacent in releases and releases[adjacent].has_registry(self.data_paths))
            or (adjacent in backfill and not release.has_registry(self.data_paths))
            for adjacent in (month.add_months(-1), month.add_months(1))
            if not self.catalog.get_feed_partition(max(month, adjacent))
        )
