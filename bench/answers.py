"""Time every query command and every Python method on the released month in a data directory.

Run from the checkout: python -m bench.answers RAIZ_DADOS

Each case runs once, with keys drawn at random. A command is timed as a whole process, and a method on an open registry.
"""

import argparse
import os
import random
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import rfb_assets
from bench.measure import measure_command
from rfb_assets.queries.market.business_types import SUCCESSORS
from rfb_assets.storage.catalog import REGISTRY
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.paths import DataPaths

LIST_SIZE = 100_000
SHEET_ROW_COUNT = 200_000
SHEET_ROWS_PER_SECOND = 40_000
MEMORY_TARGET_BYTES = 2 * 10**9
QUERY = "select uf, count(*) from estabelecimentos where eh_ativa group by uf"


@dataclass(frozen=True)
class SampledKeys:
    cnpjs: list[str]
    name: str  # The name of an establishment in `municipality`, with two letters swapped.
    municipality: str
    uf: str
    cnae: str
    largest_municipality: str
    sheet_municipality: str  # The municipality whose row count is nearest to SHEET_ROW_COUNT.
    sheet_row_count: int


def sample_keys(gold: GoldSnapshot, seed: int) -> SampledKeys:
    """Sample keys from the whole registry, so that a municipality or an activity is weighted by its size."""
    row_count, rng = gold.release.row_counts[REGISTRY], random.Random(seed)
    with connect_duckdb() as connection:
        connection.execute(f"create view registry as from {build_parquet_scan(*gold.tables[REGISTRY])}")
        connection.execute(f"""
            create table sample as select cnpj_completo, razao_social, sk_municipio, uf, cnae_principal, sk_cnae
            from registry where hash(cnpj_completo || {seed}) % {max(1, row_count // LIST_SIZE)} = 0 order by 1""")

        def fetch_rows(query: str) -> list[tuple]:
            return connection.execute(query).fetchall()

        cnpjs = [cnpj for (cnpj,) in fetch_rows("select cnpj_completo from sample")]
        establishments = fetch_rows("""
            select razao_social, sk_municipio, uf from sample
            where sk_municipio > 0 and regexp_full_match(razao_social, '[A-Z]{5,}( [A-Z]+){1,3}') order by all""")
        activities = fetch_rows("""
            select cnae_principal from sample where sk_cnae > 0
            order by count(*) over (partition by cnae_principal), cnae_principal""")
        activities = [item for item in activities if item[0] not in SUCCESSORS]  # A retired CNAE code has no market.
        # Keep the first half of `activities`, which is sorted by ascending row count.
        activities = activities[: len(activities) // 2]
        sizes = dict(fetch_rows("select sk_municipio, count(*) from registry where sk_municipio > 0 group by all"))
    rng.shuffle(cnpjs)
    name, municipality, uf = rng.choice(establishments)
    sheet_municipality = min(sizes, key=lambda item: abs(sizes[item] - SHEET_ROW_COUNT))
    misspelled_name, (cnae,) = name[:2] + name[3] + name[2] + name[4:], rng.choice(activities)
    largest = max(sizes, key=sizes.__getitem__)
    return SampledKeys(
        cnpjs[:LIST_SIZE],
        misspelled_name,
        str(municipality),
        uf,
        cnae,
        str(largest),
        str(sheet_municipality),
        sizes[sheet_municipality],
    )


def build_command_cases(keys: SampledKeys, has_feed: bool) -> dict[str, tuple[list[str], float | None]]:
    """Map each label to the command's arguments and its optional target duration in seconds."""
    cnae, municipality = ["--cnae", keys.cnae], ["--municipio", keys.municipality]
    sheet = ["export", "--municipio", keys.sheet_municipality, "--out", "town.xlsx"]
    return {
        "lookup, one CNPJ": (["lookup", keys.cnpjs[0]], 1.5),
        f"lookup, {len(keys.cnpjs):,} CNPJs": (["lookup", "--file", "list.txt", "--out", "found.csv"], 30),
        "search, a misspelt name in its municipality": (["search", keys.name, *municipality], 2),
        "search, that name in the largest municipality": (
            ["search", keys.name, "--municipio", keys.largest_municipality],
            2,
        ),
        "search, that name in the country": (["search", keys.name], 8),
        "export, one activity nationwide": (["export", *cnae, "--out", "activity.csv"], 3),
        "export, one municipality": (["export", *municipality, "--out", "town.parquet"], None),
        f"export, {keys.sheet_row_count:,} rows to xlsx": (sheet, max(1, keys.sheet_row_count / SHEET_ROWS_PER_SECOND)),
        "count, the country by state and year": (["count", "--por", "uf,ano_abertura"], None),
        **({"changes, one state": (["changes", "--uf", keys.uf, "--out", "changes.csv"], None)} if has_feed else {}),
        "sql, the country by state": (["sql", QUERY], None),
        "cnae": (["cnae", "padaria"], None),
        "where, one state": (["where", *cnae, "--uf", keys.uf], None),
        "report, one municipality": (["report", *cnae, *municipality, "--out", "town.html"], 10),
    }


def build_method_cases(
    directory: Path, keys: SampledKeys, has_feed: bool
) -> dict[str, tuple[Callable[[], object], float | None]]:
    registry, cnae, municipality = rfb_assets.open(directory), keys.cnae, keys.municipality
    return {
        "open()": (lambda: rfb_assets.open(directory), None),
        "lookup(), one CNPJ": (lambda: registry.lookup(keys.cnpjs[-1]), None),
        "search(), a page of 256 in a state": (lambda: registry.search(uf=keys.uf, limit=256), 0.5),
        "search(), a page of 256 of an activity": (lambda: registry.search(cnae=cnae, limit=256), 0.5),
        "search(), a misspelt name in its municipality": (
            lambda: registry.search(keys.name, municipio=municipality),
            2,
        ),
        "count(), one state by municipality": (lambda: registry.count("municipio", uf=keys.uf), None),
        "export(), an activity in a state": (lambda: registry.export(cnae=cnae, uf=keys.uf), None),
        **({"changes(), 100 CNPJs": (lambda: registry.changes(keys.cnpjs[:100]), None)} if has_feed else {}),
        "sql(), the country by state": (lambda: registry.sql(QUERY), None),
        "cnae()": (lambda: registry.cnae("padaria"), None),
        "where(), the country": (lambda: registry.where(cnae), None),
        "gaps()": (lambda: registry.gaps(municipality), None),
        "study()": (lambda: registry.study(cnae, municipality), None),
        "report()": (lambda: registry.report(cnae, municipality).html, None),
    }


def print_result(
    name: str, wall_s: float, cpu_s: float, memory_bytes: int | None, target_s: float | None, failure: str = ""
) -> bool:
    """Print one table row, and return whether the case met its targets."""
    is_met = not failure and (memory_bytes or 0) < MEMORY_TARGET_BYTES and (target_s is None or wall_s <= target_s)
    outcome = f"FAILED: {' '.join(failure.split())[-200:]}" if failure else "yes" if is_met else "NO"
    cells = [
        f"{wall_s:.2f}",
        f"{cpu_s:.2f}",
        f"{memory_bytes / 1e6:,.0f}" if memory_bytes else "",
        f"{target_s:.3g}" if target_s else "",
    ]
    print(f"| {name} | {' | '.join(cells)} | {outcome} |", flush=True)
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("raiz_dados", type=Path, nargs="?", default=os.environ.get("RAIZ_DADOS", "dados"))
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="random seed, to repeat a run")
    options = parser.parse_args()
    gold = GoldSnapshot.read(DataPaths(options.raiz_dados.absolute()))
    keys, has_feed = sample_keys(gold, options.seed), bool(gold.catalog.get_feed_partition(gold.release.month))
    seed_note = f"Seed {options.seed}: municipality {keys.municipality} in {keys.uf}, activity {keys.cnae}."
    feed_note = "" if has_feed else " With no month before it, changes are not timed."
    print(f"{gold.release.row_counts[REGISTRY]:,} establishments. {seed_note}{feed_note}\n")
    print("| Query | Wall s | CPU s | Peak MB | Target s | Met |\n|---|--:|--:|--:|--:|---|")
    rfb, env = str(Path(sys.executable).with_name("rfb")), {**os.environ, "RAIZ_DADOS": str(gold.data_paths.root)}
    outcomes = []
    with TemporaryDirectory() as temporary_directory:
        Path(temporary_directory, "list.txt").write_text("\n".join(keys.cnpjs), encoding="utf-8")
        for name, (arguments, target_s) in build_command_cases(keys, has_feed).items():
            run = measure_command([rfb, *arguments], [], env, Path(temporary_directory))
            failure = (run.output_tail or f"exit status {run.exit_code}") if run.exit_code else ""
            outcomes.append(
                print_result(f"rfb {name}", run.wall_s, run.cpu_s, run.peak_memory_bytes, target_s, failure)
            )
    for name, (call, target_s) in build_method_cases(gold.data_paths.root, keys, has_feed).items():
        wall_s, cpu_s, failure = time.perf_counter(), time.process_time(), ""
        try:
            call()
        except Exception as error:  # Record the failure, so that the remaining cases still run.
            failure = repr(error)
        outcomes.append(
            print_result(name, time.perf_counter() - wall_s, time.process_time() - cpu_s, None, target_s, failure)
        )
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
