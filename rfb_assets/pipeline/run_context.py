"""The state of one run of one month. It holds the month's lock, and records the attempt and the audit trail."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from rfb_assets.data_store import open_data_store
from rfb_assets.dbt_runner.project import compute_configuration_hash
from rfb_assets.errors import BlockingCheckError, TransientError, translate_system_error
from rfb_assets.month import Month
from rfb_assets.pipeline.notifications import report_failure
from rfb_assets.pipeline.scheduler import is_attempt_on_listing
from rfb_assets.s3.clients import check_credentials
from rfb_assets.s3.push import push_data_directory
from rfb_assets.settings import Settings
from rfb_assets.storage.attempts import KILLED_MESSAGE, TERMINATED_MESSAGE, AttemptState, RunAttempt
from rfb_assets.storage.audit_trail import AssetResult, AuditTrail
from rfb_assets.storage.catalog import TRANSFORM_VERSION, Overrides
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.locks import lock_month
from rfb_assets.storage.maintenance import repair_data_directory
from rfb_assets.storage.migrations import reencode_v1_history
from rfb_assets.storage.paths import DataPaths

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunPlan:
    """The assets and checks that a run has selected."""

    asset_layers: Mapping[str, str] = field(default_factory=dict)  # the layer of each selected asset, by asset name
    is_full_graph: bool = True  # True if the plan includes the last asset, even as the re-execution of a failed run
    is_checks_only: bool = False
    backfill: Collection[Month] = ()

    @property
    def reads_source(self) -> bool:
        return any(name.startswith("raw/rfb/") for name in self.asset_layers)


@dataclass
class RunContext:
    settings: Settings
    data_paths: DataPaths
    month: Month
    overrides: Overrides
    id: str
    plan: RunPlan
    audit_trail: AuditTrail
    pending_assets: set[str]  # the assets whose step has not finished
    failures: list[BaseException] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # True if the month is up to date and its build directory was pruned, so steps re-emit their stored results.
    should_reemit: bool = False
    is_terminated: bool = False
    _previous_attempt: RunAttempt | None = None
    _attempt: RunAttempt | None = None

    @classmethod
    @contextmanager
    def open(cls, settings: Settings, month: Month, overrides: Overrides, run_id: str, plan: RunPlan) -> Iterator[Self]:
        """Lock `month` and yield the context of run `run_id`. The outcome is recorded on exit, even after an error."""
        data_paths = settings.data_paths
        data_paths.create()
        audit_trail = AuditTrail(data_paths, month, run_id)
        audit_trail.assets = {name: AssetResult(name, layer, "skipped") for name, layer in plan.asset_layers.items()}
        with lock_month(data_paths, month):
            run = cls(settings, data_paths, month, overrides, run_id, plan, audit_trail, set(plan.asset_layers))
            try:
                run._start_run()
                yield run
            except Exception as error:
                run.record_failure(error)
                raise
            finally:
                run._finish_run()

    def record_listing(self, fingerprint: str) -> None:
        """Count this run as an attempt on the source listing that `fingerprint` identifies."""
        if self.plan.is_checks_only:
            return
        previous = self._previous_attempt
        previous_count = previous.attempt_count if previous and is_attempt_on_listing(previous, fingerprint) else 0
        self._attempt = RunAttempt(
            month=self.month,
            run_id=self.id,
            started_at=get_utc_now(),
            transform_version=TRANSFORM_VERSION,
            listing_fingerprint=fingerprint,
            attempt_count=previous_count + 1,
            configuration_hash=compute_configuration_hash(self.settings),
        )
        self._attempt.write(self.data_paths)

    def record_failure(self, error: BaseException) -> BaseException:
        """Record `error` and return the exception to raise. An interrupt is returned as is, and counts as transient."""
        if not isinstance(error, Exception):
            self.failures.append(TransientError(KILLED_MESSAGE))
            return error
        self.failures.append(translate_system_error(error))
        return self.failures[-1]

    def record_warning(self, message: str) -> None:
        """Log `message` about a non-fatal error, and store it for `rfb status`."""
        log.warning("%s", message)
        self.warnings.append(message)

    def _start_run(self) -> None:
        previous = None if self.plan.is_checks_only else RunAttempt.read(self.data_paths, self.month)
        self._previous_attempt = previous
        if previous and previous.state == "running":
            previous.state, previous.error = "fault", KILLED_MESSAGE
            report_failure(self.settings, self.month, previous.run_id, KILLED_MESSAGE)
        if previous and previous.state == "passed":
            previous.attempt_count = 0
        elif previous and previous.listing_fingerprint:
            # a run that fails before listing the source also counts as an attempt
            self.record_listing(previous.listing_fingerprint)
        if self.settings.sync_url:
            check_credentials(self.settings)
        open_data_store(self.settings).pull_month(self.month)
        repair_data_directory(self.data_paths)
        reencode_v1_history(self.data_paths)

    def _finish_run(self) -> None:
        if self.pending_assets and not self.failures:  # an interrupt between two steps raises no exception here
            self.failures.append(TransientError(KILLED_MESSAGE))
        state, message = self._get_outcome()
        # A partial run changes the month's state only through a blocking check failure or a transient error.
        updates_state = self.plan.is_full_graph or (state in ("gate", "fault") and not self.plan.is_checks_only)
        if updates_state and self.failures and not self.is_terminated:
            report_failure(self.settings, self.month, self.id, message)
        try:
            if self._attempt:
                self._write_attempt(self._attempt, state if updates_state else None, message)
            if not self.should_reemit or self.failures:
                self.audit_trail.save()
            refresh_mirror(self.data_paths)
            if self._attempt and self.settings.sync_url:
                push_data_directory(self.data_paths, self.settings, self.settings.sync_url)
        except Exception as error:
            if not self.failures:
                raise
            log.warning("Could not save the attempt and audit trail of failed run %s: %s", self.id, error)

    def _get_outcome(self) -> tuple[AttemptState, str]:
        if not self.failures:
            return "passed", ""
        if self.is_terminated:
            return "stopped", TERMINATED_MESSAGE
        message = "\n".join(dict.fromkeys(str(failure) or type(failure).__name__ for failure in self.failures))
        if any(isinstance(failure, BlockingCheckError) for failure in self.failures):
            return "gate", message
        is_transient = all(isinstance(failure, TransientError | OSError) for failure in self.failures)
        return "fault" if is_transient else "error", message

    def _write_attempt(self, attempt: RunAttempt, state: AttemptState | None, message: str) -> None:
        """Write `attempt` with its final `state`. A `state` of None restores the previous attempt, if there is one."""
        if not state and self._previous_attempt:
            attempt = self._previous_attempt.model_copy(update={"started_at": get_utc_now()})
        else:
            attempt.state, attempt.error = state or "passed", message if state and message else None
            attempt.warnings = self.warnings
        attempt.write(self.data_paths)
