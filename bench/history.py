"""Measure the disk and the query times of the history in a data directory with at least three released months.

Run from the checkout: python -m bench.history RAIZ_DADOS

Each time is the median of several calls with random keys. A past month is timed beside the current one.
"""

import argparse
import os
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import rfb_assets
from bench.answers import sample_keys
from bench.measure import measure_command
from rfb_assets.storage.catalog import REGISTRY
from rfb_assets.storage.files import get_disk_usage
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.paths import DataPaths

REPEAT_COUNT = 5


def measure_median(call: Callable[..., object], arguments: Iterable[object]) -> float:
    """Return the median seconds of `call` on each of `arguments`."""
    durations = []
    for argument in arguments:
        start_time = time.perf_counter()
        call(argument)
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def measure_state_changes(data_paths: DataPaths, uf: str) -> float:
    """Return the seconds that `rfb changes` takes to write the newest month's changes in `uf`."""
    command = [str(Path(sys.executable).with_name("rfb")), "changes", "--uf", uf, "--out", "changes.csv"]
    with TemporaryDirectory() as directory:
        run = measure_command(command, [], {**os.environ, "RAIZ_DADOS": str(data_paths.root)}, Path(directory))
    if run.exit_code:
        sys.exit(run.output_tail)
    return run.wall_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("raiz_dados", type=Path)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="random seed, to repeat a run")
    options = parser.parse_args()
    gold = GoldSnapshot.read(data_paths := DataPaths(options.raiz_dados.absolute()))
    if len(months := list(gold.catalog.months)) < 3 or not (feed := gold.catalog.get_feed_partition(months[-1])):
        sys.exit(f"Expected three released months with a change feed in {data_paths.root}, got {months}.")
    keys, registry = sample_keys(gold, options.seed), rfb_assets.open(data_paths.root)
    history_bytes = get_disk_usage(*feed.get_checksums_by_path(data_paths))
    share = history_bytes / get_disk_usage(*gold.tables[REGISTRY])
    print(f"Seed {options.seed}.")
    print(f"{feed.row_count:,} changes and their versions: {history_bytes / 1e6:,.0f} MB, {share:.1%} of a registry")
    for uf in dict.fromkeys([keys.uf, "SP", "ES"]):
        print(f"rfb changes --uf {uf}: {measure_state_changes(data_paths, uf):.2f} s")
    cnpj_lists = (keys.cnpjs[start * 100 :][:100] for start in range(REPEAT_COUNT))
    print(f"changes(), 100 CNPJs: {measure_median(registry.changes, cnpj_lists):.2f} s")
    cases = {
        "lookup(), one CNPJ": (registry.lookup, keys.cnpjs[-REPEAT_COUNT:]),
        "count(), the country by state": (registry.count, ["uf"] * REPEAT_COUNT),
        "count(), one state by activity": (partial(registry.count, uf=keys.uf), ["cnae"] * REPEAT_COUNT),
        "count(), one municipality": (partial(registry.count, municipio=keys.municipality), ["porte"] * REPEAT_COUNT),
    }
    for name, (call, arguments) in cases.items():
        current_s, past_s = (measure_median(partial(call, month=month), arguments) for month in (None, months[-3]))
        print(f"{name}: {current_s:.2f} s, and {past_s:.2f} s two months back ({past_s / current_s:.2f}×)")


if __name__ == "__main__":
    main()
