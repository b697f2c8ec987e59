"""Print the benchmark's tables and write its JSON results."""

import json
import platform
import textwrap
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import duckdb
from rich.console import Console
from rich.table import Column, Table

from bench.dataset import BenchmarkDataset
from bench.measure import Measurement, measure_disk_usage
from rfb_assets import system_resources
from rfb_assets.month import Month

INGEST, RUN = "rfb ingest", "rfb run"
# The compressed and uncompressed bytes per row in RFB's month of 2026-09.
REAL_BYTES_PER_ROW = {"estabelecimentos": (72, 230), "empresas": (19, 73), "simples": (6, 63)}
SLOWEST_ASSET_COUNT = 12


def _print_table(headers: list[str], rows: list[list[str]]) -> None:
    table = Table(headers[0], *(Column(header, justify="right") for header in headers[1:]), box=None)
    for row in rows:
        table.add_row(*row)
    Console(width=120, markup=False).print(table, "")


@dataclass
class BenchmarkReport:
    """The results, saved after each addition so that an interrupted benchmark keeps its measurements."""

    path: Path
    metadata: dict[str, Any]
    runs: dict[str, Measurement] = field(default_factory=dict)

    def add_dataset(self, dataset: BenchmarkDataset) -> None:
        bytes_per_row = {entity: dataset.compute_bytes_per_row(entity) for entity in REAL_BYTES_PER_ROW}
        self.metadata["rows"] = dataset.row_counts
        self.metadata["bytes_a_row"] = {
            entity: {"zipped": zipped, "inflated": inflated} for entity, (zipped, inflated) in bytes_per_row.items()
        }
        rows = [
            [
                entity,
                f"{dataset.row_counts[entity]:,}",
                f"{bytes_per_row[entity][0]:.1f}",
                str(zipped),
                f"{bytes_per_row[entity][1]:.1f}",
                str(inflated),
            ]
            for entity, (zipped, inflated) in REAL_BYTES_PER_ROW.items()
        ]
        _print_table(["Generated", "Rows", "Zipped bytes per row", "Real", "Inflated bytes per row", "Real"], rows)
        self._save_results()

    def add_run(self, name: str, run: Measurement, directory: Path) -> None:
        """Record `run` as `name`, with the disk usage that the command left in `directory`."""
        self.runs[name] = run
        self.metadata.setdefault("kept_bytes", {})[name] = measure_disk_usage([directory])
        print(f"{name}: {run.wall_s:.1f} s, exit code {run.exit_code}")
        print(textwrap.indent(run.output_tail, "  | "), flush=True)
        self._save_results()

    def add_stages(self, data_directory: Path, month: Month, name: str) -> None:
        """Record the time per layer and per asset of the run `name`, from the lineage table of `month`."""
        files = [
            str(path) for path in (data_directory / "gold" / "linhagem" / f"mes_referencia={month}").glob("*.parquet")
        ]
        with duckdb.connect() as connection:
            lineage = connection.read_parquet(files)
            layers, assets = (
                lineage.aggregate(f"{key}, coalesce(sum(segundos), 0)::double as total").order("total desc").fetchall()
                for key in ("camada", "ativo")
            )
        self.metadata.setdefault("stages", {})[name] = {"layers": dict(layers), "assets": dict(assets)}
        _print_table([f"Layer of {name}", "Seconds"], [[layer, f"{seconds:.1f}"] for layer, seconds in layers])
        _print_table(
            ["Slowest assets", "Seconds"],
            [[asset, f"{seconds:.1f}"] for asset, seconds in assets[:SLOWEST_ASSET_COUNT]],
        )
        self._save_results()

    def compute_ratio(self, name: str, baseline: str) -> float | None:
        """Return the wall time of the run `name` divided by that of `baseline`, or None if either failed."""
        if baseline not in self.runs or self.runs[baseline].exit_code or self.runs[name].exit_code:
            return None
        return round(self.runs[name].wall_s / self.runs[baseline].wall_s, 2)

    def print_summary(self) -> None:
        rows = [
            [
                f"{name} (FAILED)" if run.exit_code else name,
                f"{run.wall_s:.1f}",
                f"{run.cpu_s:.1f}",
                f"{run.peak_memory_bytes / 1e9:.2f}",
                f"{run.peak_disk_bytes / 1e9:.2f}",
                f"{self.metadata['kept_bytes'][name] / 1e9:.2f}",
                *(
                    "" if (ratio := self.compute_ratio(name, baseline)) is None else f"{ratio:.2f}×"
                    for baseline in (INGEST, RUN)
                ),
            ]
            for name, run in self.runs.items()
        ]
        headers = ["Wall s", "CPU s", "Peak memory GB", "Peak disk GB", "Kept GB", f"÷ {INGEST}", f"÷ {RUN}"]
        _print_table(["Command", *headers], rows)
        print(f"Saved in {self.path}")

    def _save_results(self) -> None:
        hardware = {
            "processor": platform.machine(),
            "cores": system_resources.get_cpu_count(),
            "memory_bytes": system_resources.get_memory_limit(),
        }
        runs = {
            name: {
                **asdict(run),
                "wall_over": {baseline: self.compute_ratio(name, baseline) for baseline in (INGEST, RUN)},
            }
            for name, run in self.runs.items()
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps({**self.metadata, "hardware": hardware, "runs": runs}, indent=2, default=str))
