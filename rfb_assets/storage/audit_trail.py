"""The audit trail of every run, passed or failed: one row for each check result and one for each asset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from rfb_assets.month import Month
from rfb_assets.sql_files import format_sql
from rfb_assets.storage.catalog import REGISTRY, Catalog, Release
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb, quote_literal
from rfb_assets.storage.files import atomic_write
from rfb_assets.storage.history_files import write_history
from rfb_assets.storage.locks import lock_catalog
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import DataPaths, get_partition_name

TEST_HISTORY = "dq_historico_testes"
RUN_SUMMARY = "dq_resumo_execucao"
LINEAGE = "linhagem"
MAX_BASELINE_RATIO = 2
# The other raw checks have their own thresholds. The check named here warns for every month of a backfill.
RAW_CHECKS_WITH_BASELINE = ("extract_age",)

CheckStatus = Literal["pass", "warn", "fail", "error", "skipped"]
Sample = Sequence[dict[str, Any]]
AssetStatus = Literal["success", "reused", "failed", "skipped"]


@dataclass(frozen=True)
class CheckResult:
    asset: str
    name: str
    status: CheckStatus
    blocking: bool
    failure_count: int = 0
    message: str = ""
    check_type: str = "raw"
    scope: str = "escopo_adicao"
    sample: Sample = ()
    is_within_baseline: bool = False  # True if the check warned, with a failure count within the baseline
    has_no_baseline: bool = False  # True if the check warned, and no earlier release provides a baseline
    run_id: str = ""  # set only when the result is read from the test history

    @property
    def qualified_name(self) -> str:
        """The name in the test history. It includes the asset for raw checks, whose names are not unique."""
        return f"{self.asset}:{self.name}" if self.check_type == "raw" else self.name

    @property
    def is_expected(self) -> bool:
        """Whether the check passed, or warned without exceeding a baseline."""
        return self.status == "pass" or self.is_within_baseline or self.has_no_baseline

    @property
    def is_blocking_failure(self) -> bool:
        return self.blocking and self.status == "fail"


@dataclass(frozen=True)
class AssetResult:
    asset: str
    layer: str
    status: AssetStatus
    row_count: int | None = None
    seconds: float | None = None
    records_read: int | None = None
    rejected_count: int | None = None


@dataclass
class AuditTrail:
    data_paths: DataPaths
    month: Month
    run_id: str
    started_at: datetime = field(default_factory=get_utc_now)
    check_results: list[CheckResult] = field(default_factory=list)
    assets: dict[str, AssetResult] = field(default_factory=dict)

    def record_asset(self, asset: str, status: AssetStatus, **metrics: Any) -> None:
        self.assets[asset] = replace(self.assets[asset], status=status, **metrics)

    def save(self) -> None:
        """Rewrite this run's test history and lineage files, so that its progress is recorded even if it is killed."""
        check_rows = [
            (result.qualified_name, result.check_type, result.status, result.failure_count, severity, result.scope)
            for result in self.check_results
            for severity in ["error" if result.blocking else "warn"]
        ]
        asset_rows = [
            (
                asset.asset,
                asset.layer,
                asset.row_count,
                asset.status,
                asset.seconds,
                asset.records_read,
                asset.rejected_count,
            )
            for asset in self.assets.values()
        ]
        with lock_catalog(self.data_paths):
            self._write_rows(
                TEST_HISTORY,
                "nome_teste text, tipo_teste text, status text, falhas bigint, severidade text, escopo text",
                check_rows,
            )
            self._write_rows(
                LINEAGE,
                "ativo text, camada text, linhas bigint, status text, segundos double, lidas bigint, rejeitadas bigint",
                asset_rows,
            )
            write_run_summary(self.data_paths)

    def get_path(self, table: str) -> Path:
        return self.data_paths.history / table / get_partition_name(self.month) / f"{self.run_id}.parquet"

    def _write_rows(self, table: str, columns: str, rows: list[Any]) -> None:
        if not rows:
            return
        values = ", ".join(
            f"({', '.join('null' if value is None else quote_literal(value) for value in row)})" for row in rows
        )
        with connect_duckdb() as connection:
            connection.execute(f"create table results ({columns}); insert into results values {values}")
            query = f"""
                select {quote_literal(self.run_id)} as invocation_id, {quote_literal(self.month)} as mes_referencia,
                    timestamp {quote_literal(self.started_at.replace(tzinfo=None))} as executado_em, *
                from results"""
            write_history(connection, query, self.get_path(table))


@dataclass(frozen=True)
class WarningBaseline:
    """The failure count of each check in the previous release, scaled to this month's row count."""

    expected_failure_counts: dict[str, float] | None  # None for a first release

    @classmethod
    def read(cls, data_paths: DataPaths, month: Month) -> Self:
        """Return the warning baseline for the current raw files of `month`."""
        manifest = Manifest.read(data_paths, month)
        if REGISTRY not in manifest.entities:
            return cls(None)
        row_count = manifest.entities[REGISTRY].row_count
        return cls._from_releases(data_paths, Catalog.read(data_paths).releases, month, manifest.rfb_digest, row_count)

    @classmethod
    def read_for_release(cls, data_paths: DataPaths, catalog: Catalog, release: Release) -> Self:
        """Return the baseline at the build time of `release`, ignoring later ingestions and backfills."""
        earlier_releases = [
            candidate for candidate in catalog.releases if candidate.sequence_number < release.sequence_number
        ]
        return cls._from_releases(
            data_paths, earlier_releases, release.month, release.source_digest, release.row_counts.get(REGISTRY, 0)
        )

    @classmethod
    def _from_releases(
        cls, data_paths: DataPaths, releases: list[Release], month: Month, source_digest: str, row_count: int
    ) -> Self:
        """Return the baseline from the latest of `releases` up to `month` that has another `source_digest`."""
        earlier_releases = [
            candidate
            for candidate in releases
            if not candidate.is_rolled_back and candidate.month <= month and candidate.source_digest != source_digest
        ]
        if not (
            previous_release := max(
                earlier_releases, key=lambda candidate: (candidate.month, candidate.sequence_number), default=None
            )
        ):
            return cls(None)
        growth_ratio = row_count / max(previous_release.row_counts.get(REGISTRY, 0), 1)
        results = _read_results(
            data_paths, previous_release.month, lambda _, started_at: started_at <= previous_release.released_at
        )
        return cls({result.qualified_name: result.failure_count * growth_ratio for result in results})

    def evaluate(self, result: CheckResult) -> CheckResult:
        """Return `result` marked with its relation to the baseline, so that a recurring warning raises no alert."""
        if result.status != "warn" or (result.check_type == "raw" and result.name not in RAW_CHECKS_WITH_BASELINE):
            return result
        if self.expected_failure_counts is None:
            return replace(result, has_no_baseline=True)
        return replace(
            result,
            is_within_baseline=result.failure_count
            <= MAX_BASELINE_RATIO * self.expected_failure_counts.get(result.qualified_name, 0),
        )


def read_latest_results(data_paths: DataPaths, catalog: Catalog, month: Month) -> list[CheckResult]:
    """Return each check's latest result for `month`, from any run, released or not."""
    release = catalog.get_active_release(month)
    baseline = (
        WarningBaseline.read_for_release(data_paths, catalog, release)
        if release
        else WarningBaseline.read(data_paths, month)
    )
    return [baseline.evaluate(result) for result in _read_results(data_paths, month, lambda *_: True)]


def read_release_results(data_paths: DataPaths, catalog: Catalog, release: Release) -> list[CheckResult]:
    """Return each check's latest result on the build of `release`, excluding later builds of the same month."""
    month = release.month
    later_releases = [
        candidate
        for candidate in catalog.releases
        if candidate.month == month and candidate.sequence_number > release.sequence_number
    ]

    def is_run_of_release(run_id: str, started_at: datetime) -> bool:
        if started_at <= release.released_at:
            return True
        # A run that only executes checks writes no lineage, and checks the build that is released at that time.
        has_lineage = AuditTrail(data_paths, month, run_id).get_path(LINEAGE).exists()
        return not (
            has_lineage
            or any(candidate.released_at <= started_at <= candidate.updated_at for candidate in later_releases)
        )

    baseline = WarningBaseline.read_for_release(data_paths, catalog, release)
    return [baseline.evaluate(result) for result in _read_results(data_paths, month, is_run_of_release)]


def _read_results(
    data_paths: DataPaths, month: Month, includes_run: Callable[[str, datetime], bool]
) -> list[CheckResult]:
    """Return each check's latest result among the runs for which `includes_run(run_id, started_at)` is true.

    The test history stores no message, no sample and no asset of a dbt test.
    """
    columns = "invocation_id, executado_em, nome_teste, status, severidade = 'error', falhas, tipo_teste, escopo"
    rows = _read_history(data_paths, TEST_HISTORY, month, columns)
    run_ids = {
        run_id
        for run_id, started_at in {row[:2] for row in rows}
        if includes_run(run_id, started_at.replace(tzinfo=UTC))
    }
    latest_results = {
        qualified_name: CheckResult(
            asset, name, status, blocking, failure_count, check_type=check_type, scope=scope, run_id=run_id
        )
        for run_id, _, qualified_name, status, blocking, failure_count, check_type, scope in rows
        if run_id in run_ids and status != "skipped"
        for asset, _, name in [qualified_name.rpartition(":")]
    }
    return [latest_results[name] for name in sorted(latest_results)]


def find_failed_assets(data_paths: DataPaths, month: Month) -> set[str]:
    """Return the assets that failed in the latest run of `month` that planned them. A skipped asset did not fail."""
    statuses = dict(_read_history(data_paths, LINEAGE, month, "ativo, status"))
    return {asset for asset, status in statuses.items() if status == "failed"}


def _read_history(data_paths: DataPaths, table: str, month: Month, columns: str) -> list[tuple[Any, ...]]:
    """Return `columns` of the history `table` for `month`, oldest run first."""
    if not (files := sorted((data_paths.history / table / get_partition_name(month)).glob("*.parquet"))):
        return []
    with connect_duckdb() as connection:
        query = f"select {columns} from {build_parquet_scan(*files, by_name=True)} order by executado_em"
        return connection.execute(query).fetchall()


def write_run_summary(data_paths: DataPaths) -> None:
    """Aggregate the test history by run. The caller holds the catalog lock."""
    if files := sorted((data_paths.history / TEST_HISTORY).glob("*/*.parquet")):
        with (
            atomic_write(data_paths.history / f"{RUN_SUMMARY}.parquet") as temporary_path,
            connect_duckdb() as connection,
        ):
            query = format_sql(__name__, "run_summary", test_history=build_parquet_scan(*files))
            connection.execute(f"copy ({query}) to {quote_literal(temporary_path)} (format parquet)")
