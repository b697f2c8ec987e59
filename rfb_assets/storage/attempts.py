"""The result of each month's latest run, from which the sensor and cron decide whether to retry."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from rfb_assets.month import Month
from rfb_assets.storage.catalog import TRANSFORM_VERSION
from rfb_assets.storage.documents import StoredDocument, StoredMonth
from rfb_assets.storage.paths import DataPaths, list_months

KILLED_MESSAGE = "It was stopped before it could finish."
TERMINATED_MESSAGE = "Someone terminated it."

# "seen": the month awaits its first run. "running" with no lock held: the run was killed. "stopped": it was terminated.
# Failures: "fault" is transient, "gate" is a failed blocking check, and "error" is any other.
AttemptState = Literal["seen", "running", "passed", "fault", "gate", "error", "stopped"]


class RunAttempt(StoredDocument):
    month: StoredMonth = Field(alias="mes_referencia")
    run_id: str = Field(default="", alias="execucao")
    started_at: datetime = Field(alias="iniciada_em")
    state: AttemptState = Field(default="running", alias="estado")
    listing_fingerprint: str | None = Field(default=None, alias="listagem")
    # The number of consecutive attempts on this source listing, including this attempt.
    attempt_count: int = Field(default=1, alias="tentativas")
    error: str | None = Field(default=None, alias="erro")
    warnings: list[str] = Field(default=[], alias="avisos")
    transform_version: int = Field(default=1, alias="regras")
    # None if the attempt did not record this field
    configuration_hash: str | None = Field(default=None, alias="receita")

    @property
    def is_outdated(self) -> bool:
        """Whether the attempt ran under an earlier transform version, so that its failure may not recur."""
        return self.transform_version < TRANSFORM_VERSION

    @classmethod
    def read(cls, data_paths: DataPaths, month: Month) -> Self | None:
        return cls.load(data_paths.attempts / f"{month}.json")

    @classmethod
    def read_unfinished(cls, data_paths: DataPaths) -> dict[Month, Self]:
        attempts = {month: cls.read(data_paths, month) for month in list_months(data_paths.attempts, ".json")}
        return {month: attempt for month, attempt in attempts.items() if attempt and attempt.state != "passed"}

    def write(self, data_paths: DataPaths) -> None:
        self.save(data_paths.attempts / f"{self.month}.json")
