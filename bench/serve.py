"""Measure `rfb serve` on the released month in a data directory, with random keys. It requires wrk.

Run from the checkout: python -m bench.serve RAIZ_DADOS
"""

import argparse
import json
import math
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx
import psutil

from bench.measure import measure_disk_usage, measure_resident_bytes
from rfb_assets.explorer.app import list_page_paths
from rfb_assets.http_api.routes.queries import FORMATS
from rfb_assets.identifiers import is_valid_cnpj
from rfb_assets.queries.definitions import QUERIES
from rfb_assets.storage.catalog import REGISTRY
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.paths import DataPaths

KEY_COUNT = 500_000
SEARCH_COUNT = 5
INDEX_TIMEOUT_S = 600
RECORDS_PATH, SEARCH_PATH = "/api/cnpj/v1", "/api/v1/search"
SERVE_COMMAND = [str(Path(sys.executable).with_name("rfb")), "serve"]
WORKER_COUNT = "2"
SCAN_INTERVAL_S = 30
WRK_SCRIPT = """
local requests, index = {}, 0
function init(arguments)
  for key in io.lines(arguments[1]) do requests[#requests + 1] = wrk.format("GET", "/api/cnpj/v1/" .. key) end
  index = tonumber(arguments[2])
end
function request()
  index = index % #requests + 1
  return requests[index]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"rate": %f, "p99_ms": %f, "failed": %d}', summary.requests / summary.duration * 1e6,
    latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout))
end
"""


class BenchmarkMetric(NamedTuple):
    name: str
    value: float
    target: str = ""
    is_met: bool | None = None


@dataclass
class RunningServer:
    client: httpx.Client
    peak_memory_bytes: int = 0

    def time_request(self, path: str, **parameters: object) -> float:
        start_time = time.perf_counter()
        self.client.get(path, params=parameters, follow_redirects=True).raise_for_status()
        return time.perf_counter() - start_time


@contextmanager
def run_server(command: list[str], env: dict[str, str]) -> Iterator[RunningServer]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--port", str(port), "--workers", WORKER_COUNT]
    with (
        subprocess.Popen(command, env=os.environ | env, stdout=sys.stderr) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        server = RunningServer(client)
        threading.Thread(target=_watch_memory, args=(psutil.Process(process.pid), server), daemon=True).start()
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    client.get("/healthz")
                    break
                time.sleep(0.1)
            else:
                sys.exit(f"The server exited with status {process.returncode} before accepting a connection.")
            yield server
        finally:
            process.terminate()


def _watch_memory(root: psutil.Process, server: RunningServer) -> None:
    """Record the peak total RSS of the process tree of `root`. Shared memory pages count once per process."""
    while root.is_running():
        server.peak_memory_bytes = max(server.peak_memory_bytes, measure_resident_bytes(root))
        time.sleep(0.25)


def sample_registry(gold: GoldSnapshot) -> tuple[list[str], list[dict]]:
    """Return random CNPJs, and a few rows of legal entities from which to build requests."""
    files, fraction = gold.tables[REGISTRY], KEY_COUNT / gold.release.row_counts[REGISTRY]
    with connect_duckdb() as connection:
        keys = connection.sql(
            f"select cnpj_completo from {build_parquet_scan(*files)} where random() < {fraction}"
        ).fetchall()
        rows = connection.sql(f"""
            select cnpj_completo, razao_social, uf, sk_municipio, cnae_principal
            from {build_parquet_scan(max(files, key=lambda file: file.stat().st_size))}
            where natureza_juridica = '2062' and eh_ativa and sk_municipio > 0 and sk_cnae > 0
                and length(razao_social) > 20
            order by random() limit {SEARCH_COUNT}""").to_arrow_table()
    cnpjs = [cnpj for (cnpj,) in keys if is_valid_cnpj(cnpj)]
    random.shuffle(cnpjs)
    return cnpjs, rows.to_pylist()


def wait_for_index(server: RunningServer, cnpjs: list[str]) -> list[float]:
    """Wait until the index is ready, and return the durations of the lookups that were sent meanwhile."""
    durations, next_lookup, deadline = [], 0.0, time.monotonic() + INDEX_TIMEOUT_S
    while not server.client.get("/healthz").json()["indice"]:
        if time.monotonic() > deadline:
            sys.exit(f"The lookup index is not ready after {INDEX_TIMEOUT_S} s. See the server's log above.")
        if time.monotonic() >= next_lookup:
            durations.append(time_request_or_inf(server, f"{RECORDS_PATH}/{random.choice(cnpjs)}"))
            next_lookup = time.monotonic() + SCAN_INTERVAL_S
        time.sleep(0.25)
    return durations


def wait_for_name_index(index_directory: Path) -> None:
    """Wait for the second build, which would take the cores from the measurements. bench.names times it."""
    deadline = time.monotonic() + INDEX_TIMEOUT_S
    while not any(index_directory.glob("*/indice-*-nomes")):
        if time.monotonic() > deadline:
            sys.exit(f"The name index is not ready after {INDEX_TIMEOUT_S} s. See the server's log above.")
        time.sleep(0.25)


def time_request_or_inf(server: RunningServer, path: str, **parameters: object) -> float:
    """Return the duration of a request to `path`, or infinity if it fails, so that the benchmark continues."""
    try:
        return server.time_request(path, **parameters)
    except httpx.HTTPError as error:
        cause = error.response.text[:300] if isinstance(error, httpx.HTTPStatusError) else repr(error)
        print(f"{path} {parameters} failed: {cause}", file=sys.stderr)
        return math.inf


def run_wrk(server: RunningServer, temporary_directory: Path, duration_s: int) -> dict[str, float]:
    options = ["-t1", "-c16", f"-d{duration_s}s", "-s", temporary_directory / "lookups.lua"]
    command = [
        "wrk",
        *options,
        server.client.base_url,
        "--",
        temporary_directory / "keys.txt",
        random.randrange(KEY_COUNT),
    ]
    return json.loads(subprocess.check_output(list(map(str, command)), text=True).splitlines()[-1])


def misspell_name(name: str) -> str:
    """Return `name` with one letter removed from its longest word."""
    longest = max(name.split(), key=len)
    return name.replace(longest, longest[:2] + longest[3:], 1)


def build_max_metric(name: str, value: float, target: float) -> BenchmarkMetric:
    return BenchmarkMetric(name, value, f"at most {target:g}", value <= target)


def warm_page_cache(directory: Path) -> None:
    """Read every file in `directory` into the page cache, as on a server under load."""
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("rb") as file, Path(os.devnull).open("wb") as null_device:
            shutil.copyfileobj(file, null_device)


def measure_lookups(
    server: RunningServer, temporary_directory: Path, duration_s: int, run_count: int
) -> Iterator[BenchmarkMetric]:
    baseline_command = [sys.executable, "-m", "uvicorn", "bench.empty:app", "--no-access-log", "--log-level", "warning"]
    with run_server(baseline_command, {}) as baseline:
        time.sleep(2)  # Wait for the second worker to start.
        cold = run_wrk(server, temporary_directory, duration_s)
        warm_page_cache(temporary_directory / "index")
        pairs = [
            (run_wrk(server, temporary_directory, duration_s), run_wrk(baseline, temporary_directory, duration_s))
            for _ in range(run_count)
        ]
    rate, empty_rate = (median(pair[side]["rate"] for pair in pairs) for side in (0, 1))
    yield BenchmarkMetric("An empty Starlette route, per second", empty_rate)
    yield BenchmarkMetric("Lookups per second, before warming the page cache", cold["rate"])
    yield BenchmarkMetric("Lookups per second", rate, f"{empty_rate / 2:,.0f}; aim at 27,000", rate >= empty_rate / 2)
    yield build_max_metric("Lookup p99, ms", median(result["p99_ms"] for result, _ in pairs), 10)
    yield build_max_metric("Failed lookups", sum(result["failed"] for result, _ in pairs), 0)


def measure_searches(server: RunningServer, rows: list[dict]) -> Iterator[BenchmarkMetric]:
    def build_metric(name: str, times: list[float], target: float) -> BenchmarkMetric:
        return build_max_metric(f"{name}, s (slowest of {len(times)}: {max(times):.2f})", median(times), target)

    columns = {"uf": "uf", "municipio": "sk_municipio", "cnae": "cnae_principal", "cnae_fiscal": "cnae_principal"}
    for names in (["uf"], ["municipio"], ["cnae_fiscal"], ["cnae"], ["uf", "cnae"], ["municipio", "cnae"]):
        times = [
            time_request_or_inf(server, f"{RECORDS_PATH}/", **{name: row[columns[name]] for name in names})
            for row in rows
        ]
        yield build_metric(f"A page of 256 by {' and '.join(names)}", times, 0.5)
    times = [time_request_or_inf(server, SEARCH_PATH, cnae=row["cnae_principal"], limit=256) for row in rows]
    yield build_metric("A page of 256 by cnae under /api/v1", times, 0.5)
    times = [
        time_request_or_inf(
            server, SEARCH_PATH, words=misspell_name(row["razao_social"]), municipio=row["sk_municipio"]
        )
        for row in rows
    ]
    yield build_metric("A misspelt name in a municipality", times, 2)
    yield build_metric(
        "A misspelt name in the country",
        [time_request_or_inf(server, SEARCH_PATH, words=misspell_name(rows[0]["razao_social"]))],
        8,
    )


def measure_routes(server: RunningServer, row: dict) -> Iterator[BenchmarkMetric]:
    """Time each route once, for the establishment in `row`, its activity and its municipality."""
    cnpj, activity, municipality = (
        row["cnpj_completo"],
        {"cnae": row["cnae_principal"]},
        {"municipio": row["sk_municipio"]},
    )
    study, state = activity | municipality, activity | {"uf": row["uf"]}
    comparison = activity | {"municipio": [row["sk_municipio"], "Serra/ES" if row["uf"] == "SP" else "São Paulo/SP"]}
    narrow_filters = study | {"natureza": "2062", "situacao": "ativa", "aberta_desde": "2024-01-01"}
    parameters_by_query = {
        "lookup": {"cnpjs": cnpj},
        "search": study,
        "export": narrow_filters,
        "count": {"por": "uf"},
        "changes": narrow_filters,
        "cnae": {"words": "padaria"},
        "where": state,
        "study": study,
        "compare": comparison,
        "gaps": municipality,
        "suggest": {"words": "pad"},
    }
    pages = {
        "sugestoes": {"q": "pad"},
        "buscar": {"q": "padaria"},
        "mercado": state,
        "cidade": municipality,
        "comparar": comparison,
        "estudo": study | {"lista": "bairros"},
        "empresas": narrow_filters,
        "empresa": {"cnpj": cnpj},
        "": {},
    }
    if not server.client.get("/api/v1/changes", params={"cnpjs": cnpj}).is_success:
        del parameters_by_query["changes"]  # The change feed requires two released months.
    parameters_by_path = {
        **{
            path: {}
            for path in ("/healthz", "/api/v1/openapi.json", f"{RECORDS_PATH}/updated", f"{RECORDS_PATH}/{cnpj}")
        },
        **{f"/api/v1/{name}": parameters_by_query[name] for name in QUERIES if name in parameters_by_query},
        **{f"/api/v1/export.{format}": narrow_filters for format in FORMATS},
        **{path: pages[path.split("/")[1]] for path in list_page_paths()},
    }
    for path, parameters in parameters_by_path.items():
        seconds = time_request_or_inf(server, path, **parameters)
        yield BenchmarkMetric(f"`{path.replace(cnpj, '{cnpj}')}`, s", seconds, "succeeds", math.isfinite(seconds))


def measure_server(
    gold: GoldSnapshot, temporary_directory: Path, duration_s: int, run_count: int
) -> Iterator[BenchmarkMetric]:
    cnpjs, rows = sample_registry(gold)
    (temporary_directory / "keys.txt").write_text("\n".join(cnpjs), encoding="utf-8")
    (temporary_directory / "lookups.lua").write_text(WRK_SCRIPT, encoding="utf-8")
    env = {
        "RAIZ_DADOS": str(gold.data_paths.root),
        "RFB_PASTA_INDICE": str(temporary_directory / "index"),
        "RFB_API_TOKEN": "",
    }
    start_time = time.perf_counter()
    with run_server(SERVE_COMMAND, env) as server:
        durations = wait_for_index(server, cnpjs)
        yield build_max_metric("From the start until the index is ready, s", time.perf_counter() - start_time, 180)
        yield build_max_metric("The index, GB", measure_disk_usage([temporary_directory / "index"]) / 1e9, 6)
        if durations:
            slowest = max(durations)
            yield BenchmarkMetric(
                f"Slowest of {len(durations)} lookups meanwhile, s", slowest, "succeeds", math.isfinite(slowest)
            )
        yield build_max_metric("Peak memory of all its processes until then, GB", server.peak_memory_bytes / 1e9, 2)
        wait_for_name_index(temporary_directory / "index")
        yield from measure_lookups(server, temporary_directory, duration_s, run_count)
        yield from measure_searches(server, rows)
        yield from measure_routes(server, rows[0])
        yield build_max_metric("Peak memory of all its processes, GB", server.peak_memory_bytes / 1e9, 3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("raiz_dados", type=Path, nargs="?", default=os.environ.get("RAIZ_DADOS", "dados"))
    parser.add_argument("--runs", type=int, default=3, help="number of wrk runs; the median is shown")
    parser.add_argument("--seconds", type=int, default=4, help="duration of each run")
    parser.add_argument("--scratch", type=Path, help="where to build the index; by default, beside the data directory")
    options = parser.parse_args()
    if not shutil.which("wrk"):
        sys.exit("wrk was not found on PATH. Install it, for example with `apt install wrk`.")
    gold = GoldSnapshot.read(DataPaths(options.raiz_dados.absolute()))
    print(f"{gold.release.row_counts[REGISTRY]:,} establishments. Times are medians.\n")
    print("| Metric | Measured | Target | Met |\n|---|--:|---|---|")
    miss_count = 0
    with TemporaryDirectory(dir=options.scratch or gold.data_paths.root.parent) as temporary_directory:
        for name, value, target, is_met in measure_server(
            gold, Path(temporary_directory).absolute(), options.seconds, options.runs
        ):
            miss_count += is_met is False
            value_text = "failed" if math.isinf(value) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
            print(
                f"| {name} | {value_text} | {target} | { {True: 'yes', False: 'NO', None: ''}[is_met] } |", flush=True
            )
    return 1 if miss_count else 0


if __name__ == "__main__":
    sys.exit(main())
