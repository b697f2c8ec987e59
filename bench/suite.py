"""Run each benchmarked command in a new directory."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.dataset import FIRST_MONTH, BenchmarkDataset
from bench.measure import measure_command
from bench.report import INGEST, RUN, BenchmarkReport
from rfb_assets.month import Month
from rfb_assets.settings import Settings

RERUN, DAGSTER = "rfb run, already built", "dagster asset materialize"
MONTH_RUNS = (RUN, "rfb run, second month", "rfb run, third month")
RESERVED_NAMES = (INGEST, RERUN, DAGSTER, *MONTH_RUNS)
PLACEHOLDER_PATTERN = re.compile(r"\{(rfb|bd|month|work)\}")
BIN_DIRECTORY = Path(sys.executable).parent


@dataclass(frozen=True)
class BenchmarkSuite:
    work_directory: Path
    dataset: BenchmarkDataset
    report: BenchmarkReport

    def measure_ingest(self) -> None:
        with self._create_run_directory() as directory:
            self._measure_pipeline_command(INGEST, ["rfb", "ingest", "--month", FIRST_MONTH], directory, FIRST_MONTH)

    def measure_runs(self, *, month_count: int, keep: bool) -> None:
        with self._create_run_directory(keep=keep) as directory:
            if keep:
                print(f"The data directory will be kept: {directory / 'dados'}")
            for month_offset, name in enumerate(MONTH_RUNS[:month_count]):
                command = ["rfb", "run", "--month", month := FIRST_MONTH.add_months(month_offset)]
                if not self._measure_pipeline_command(name, command, directory, month):
                    return
                self.report.add_stages(directory / "dados", month, name)
            self._measure_pipeline_command(RERUN, command, directory, month)

    def measure_dagster(self) -> None:
        command = ["dagster", "asset", "materialize", "-m", "rfb_assets.definitions", "--select", "*"]
        with self._create_run_directory() as directory:
            self._measure_pipeline_command(DAGSTER, [*command, "--partition", FIRST_MONTH], directory, FIRST_MONTH)

    def measure_external_command(self, name: str, argv: Sequence[str]) -> None:
        with self._create_run_directory() as directory:
            values = {"rfb": self.dataset.rfb, "bd": self.dataset.bd, "month": FIRST_MONTH, "work": directory}
            command = [PLACEHOLDER_PATTERN.sub(lambda match: str(values[match[1]]), argument) for argument in argv]
            env = {**os.environ, "TMPDIR": str(directory / "tmp")}
            self.report.add_run(
                name,
                measure_command(command, [directory, *self.dataset.list_source_directories(FIRST_MONTH)], env),
                directory,
            )

    def _measure_pipeline_command(self, name: str, argv: Sequence[str], directory: Path, month: Month) -> bool:
        command = [str(BIN_DIRECTORY / argv[0]), *argv[1:]]
        # The command's working directory has no `.env` file, so the user's `.env` is not loaded.
        run = measure_command(
            command,
            [directory, *self.dataset.list_source_directories(month)],
            self.build_environment(directory),
            cwd=directory,
        )
        self.report.add_run(name, run, directory)
        return run.exit_code == 0

    def build_environment(self, directory: Path) -> dict[str, str]:
        """Return the environment with only the user's DuckDB settings, so that synthetic data is never published."""
        excluded_names = {name for name in Settings.model_fields if not name.startswith("duckdb_")} | {"dagster_home"}
        return {
            **{name: value for name, value in os.environ.items() if name.lower() not in excluded_names},
            "RAIZ_DADOS": str(directory / "dados"),
            "RFB_ORIGEM": str(self.dataset.rfb),
            "BD_ORIGEM": str(self.dataset.bd),
            "TMPDIR": str(directory / "tmp"),
            "DO_NOT_TRACK": "1",
            "DAGSTER_DISABLE_TELEMETRY": "1",
        }

    @contextmanager
    def _create_run_directory(self, *, keep: bool = False) -> Iterator[Path]:
        """Yield a new directory that contains TMPDIR, so that temporary files count as disk usage."""
        directory = Path(tempfile.mkdtemp(prefix="run-", dir=self.work_directory))
        (directory / "tmp").mkdir()
        try:
            yield directory
        finally:
            if not keep:
                shutil.rmtree(directory)
