"""Measure name search, suggestions and `match` through HTTP, and the name index's size and build time.

Run from the checkout: python -m bench.names RAIZ_DADOS [--seed N] [--index-directory DIRECTORY]

The server builds both indexes, unless they are already in --index-directory. The targets are for a full-size month.
"""

import argparse
import random
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from statistics import median, quantiles
from string import ascii_uppercase
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from bench.measure import measure_disk_usage
from bench.serve import SERVE_COMMAND, BenchmarkMetric, RunningServer, build_max_metric, run_server, warm_page_cache
from rfb_assets.indexes.lookup_index import IndexStore
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import REGISTRY, Release
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb
from rfb_assets.storage.gold import GoldSnapshot

SEARCH_COUNT, WARM_UP_COUNT, MATCH_COUNT, MATCH_BATCH_SIZE = 400, 20, 10_000, 1000
MISSPELT_MATCH_SHARE = 0.3
BUILD_TIMEOUT_S = 1800


class SampledName(NamedTuple):
    root: str
    text: str
    municipality_key: int


def sample_names(gold: GoldSnapshot, seed: int, count: int) -> list[SampledName]:
    """Return the legal names of `count` random establishments, persons' included, without digits or masks."""
    modulus = max(1, gold.release.row_counts[REGISTRY] // (2 * count))
    with connect_duckdb() as connection:
        rows = connection.sql(f"""
            select cnpj_raiz, trim(regexp_replace(razao_social, '[0-9*][-0-9*.]{{7,}}', '', 'g')) as name, sk_municipio
            from {build_parquet_scan(*gold.tables[REGISTRY])}
            where hash(cnpj_completo || '{seed}') % {modulus} = 0 and sk_municipio > 0
                and regexp_matches(name, '[A-Z]{{5}}')
            order by cnpj_completo""").fetchall()
    return [SampledName(*row) for row in random.Random(seed).sample(rows, min(count, len(rows)))]


def misspell_name(name: str, rng: random.Random) -> str:
    """Return `name` with one deletion, insertion, substitution or transposition in a word of five letters or more."""
    word = rng.choice([word for word in name.split() if len(word) >= 5])
    index, letter = rng.randrange(len(word) - 1), rng.choice(ascii_uppercase)
    first, second = word[index : index + 2]
    edit = rng.choice([second, letter + first + second, letter + second, second + first])
    return name.replace(word, word[:index] + edit + word[index + 2 :], 1)


def measure_builds(store: IndexStore, release: Release) -> Iterator[BenchmarkMetric]:
    """Wait for the server to build each index that is missing, and time it."""
    durations = []
    for directory in store.list_directories(release):
        start_time, is_missing = time.monotonic(), not directory.exists()
        while not directory.exists():
            if time.monotonic() - start_time > BUILD_TIMEOUT_S:
                sys.exit(f"{directory} is not ready after {BUILD_TIMEOUT_S} s. See the server's log above.")
            time.sleep(0.1)
        durations += [time.monotonic() - start_time] * is_missing
    if len(durations) == 2:
        yield BenchmarkMetric("The lookup index's build, s", durations[0])
        yield build_max_metric("The name index's build, s", durations[1], round(2 * durations[0]))
    yield build_max_metric("The name index, GB", measure_disk_usage([store.get_name_directory(release)]) / 1e9, 2)


def time_requests(
    server: RunningServer, query: str, requests: Sequence[tuple[SampledName, dict[str, object]]]
) -> tuple[list[float], float]:
    """Return the milliseconds of each request, and the percentage of responses that have the sampled company."""
    durations, found_count = [], 0
    for name, parameters in requests:
        start_time = time.perf_counter()
        response = server.client.get(f"/api/v1/{query}", params=parameters).raise_for_status()
        durations.append(1000 * (time.perf_counter() - start_time))
        found_count += f'":"{name.root}' in response.text
    return durations, 100 * found_count / len(requests)


def measure_searches(
    server: RunningServer, names: list[SampledName], rng: random.Random, index_directory: Path
) -> Iterator[BenchmarkMetric]:
    batches = batched(names, len(names) // 4, strict=False)
    for is_warm, label in enumerate(["before warming the page cache", "in the country"]):
        if is_warm:
            warm_page_cache(index_directory)
        requests = [(name, {"words": misspell_name(name.text, rng)}) for name in next(batches)]
        durations, found_percent = time_requests(server, "search", requests)
        yield build_max_metric(f"A misspelt name {label}, median ms", median(durations[WARM_UP_COUNT:]), 18)
        yield build_max_metric("The same, p95 ms", quantiles(durations[WARM_UP_COUNT:], n=20)[-1], 60)
    yield BenchmarkMetric("The same, % with the company on the first page", found_percent)
    requests = [
        (name, {"words": misspell_name(name.text, rng), "municipio": name.municipality_key})
        for name in next(batches)[: SEARCH_COUNT // 4]
    ]
    durations, found_percent = time_requests(server, "search", requests)
    yield BenchmarkMetric("A misspelt name in its municipality, median ms", median(durations))
    yield BenchmarkMetric("The same, % with the company on the first page", found_percent)
    requests = [(name, {"words": name.text[: rng.randint(3, len(name.text))]}) for name in next(batches)]
    durations, _ = time_requests(server, "suggest", requests)
    yield build_max_metric("Suggestions for a random prefix of a name, median ms", median(durations), 30)
    yield BenchmarkMetric("The same, p95 ms", quantiles(durations, n=20)[-1])


def measure_match(server: RunningServer, names: list[SampledName], rng: random.Random) -> Iterator[BenchmarkMetric]:
    texts = [misspell_name(name.text, rng) if rng.random() < MISSPELT_MATCH_SHARE else name.text for name in names]
    start_time, cnpjs = time.perf_counter(), []
    for batch in batched(texts, MATCH_BATCH_SIZE, strict=False):
        rows = server.client.post("/api/v1/match", json={"nomes": batch}).raise_for_status().json()["data"]
        cnpjs += [row["cnpj_completo"] for row in rows]
    label = f"`match` of {len(names):,} names, {MISSPELT_MATCH_SHARE:.0%} misspelt, one request at a time, s"
    yield build_max_metric(label, time.perf_counter() - start_time, 60)
    outcomes = [cnpj.startswith(name.root) for cnpj, name in zip(cnpjs, names, strict=True) if cnpj]
    yield BenchmarkMetric("The same, % matched rightly", 100 * outcomes.count(True) / len(names))
    yield BenchmarkMetric("The same, % matched wrongly", 100 * outcomes.count(False) / len(names))


def measure_proportional_bytes() -> int:
    """Return the PSS of this process's descendants, in which a page that both workers map counts once."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total


def measure_names(
    data_directory: Path, index_directory: Path, seed: int, match_count: int
) -> Iterator[BenchmarkMetric]:
    settings = Settings.load(raiz_dados=str(data_directory), rfb_pasta_indice=index_directory)
    gold, rng = GoldSnapshot.acquire(settings.data_paths), random.Random(seed)
    names = sample_names(gold, seed, 4 * SEARCH_COUNT + match_count)
    env = {"RAIZ_DADOS": str(data_directory), "RFB_PASTA_INDICE": str(index_directory), "RFB_API_TOKEN": ""}
    with run_server(SERVE_COMMAND, env) as server:
        yield from measure_builds(IndexStore(settings), gold.release)
        yield build_max_metric("The server's peak RSS until then, GB", server.peak_memory_bytes / 1e9, 3)
        yield from measure_searches(server, names[: 4 * SEARCH_COUNT], rng, index_directory)
        yield from measure_match(server, names[4 * SEARCH_COUNT :], rng)
        yield build_max_metric("The server's PSS at the end, GB", measure_proportional_bytes() / 1e9, 3)
        yield BenchmarkMetric("Its peak RSS, with shared pages counted twice, GB", server.peak_memory_bytes / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--index-directory", type=Path, help="Keep the indexes here, and reuse any that exist.")
    parser.add_argument("--match-count", type=int, default=MATCH_COUNT)
    arguments = parser.parse_args()
    print(f"Seed {arguments.seed}.\n\n| Measure | Value | Target | Met |\n|---|---|---|---|")
    with TemporaryDirectory(dir=arguments.data_directory.resolve().parent) as temporary_directory:
        index_directory = (arguments.index_directory or Path(temporary_directory)).resolve()
        for metric in measure_names(
            arguments.data_directory.resolve(), index_directory, arguments.seed, arguments.match_count
        ):
            is_met_label = {True: "yes", False: "NO", None: ""}[metric.is_met]
            print(f"| {metric.name} | {metric.value:,.2f} | {metric.target} | {is_met_label} |", flush=True)


if __name__ == "__main__":
    main()
