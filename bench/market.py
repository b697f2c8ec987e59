"""Time the market queries on the released month in a data directory, with random markets and municipalities.

Each query is executed on the query engine, and then requested as an explorer page from `rfb serve`.
Run from the checkout: python -m bench.market RAIZ_DADOS
"""

import argparse
import random
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from bench.serve import SERVE_COMMAND, RunningServer, run_server
from rfb_assets.http_api.app import DUCKDB_MEMORY
from rfb_assets.indexes.lookup_index import IndexStore
from rfb_assets.queries.definitions import QUERIES
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.market.market_catalog import load_market_catalog
from rfb_assets.queries.market.suggestions import warm_suggestion_cache
from rfb_assets.queries.session import QuerySession
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import REGISTRY

PAGES = {"suggest": "/sugestoes", "where": "/mercado", "study": "/estudo", "gaps": "/cidade"}
KEYSTROKES_PER_RUN = 10
CLIENT_COUNT = 4
IDLE_CORES = 0.3
MAX_WAIT_S = 45

type RequestValues = dict[str, object]


@dataclass(frozen=True)
class BenchmarkCase:
    label: str
    query_name: str
    target_s: float | None
    requests: list[RequestValues]


def sample_cases(session: QuerySession, rng: random.Random, run_count: int) -> list[BenchmarkCase]:
    """Return the benchmark cases, with markets and municipalities sampled in proportion to their size."""
    business_types = sorted(
        load_market_catalog(session).business_type_markets, key=lambda business_type: -business_type.ativos
    )
    municipalities = session.fetch_rows("""
        select sk_municipio as id, nome_municipio as name, sigla_uf as uf, populacao from dim_municipio
        where populacao > 0 order by populacao desc, id""")
    largest_municipality, *other_municipalities = municipalities
    same_state = [
        municipality for municipality in other_municipalities if municipality["uf"] == largest_municipality["uf"]
    ]
    other_states = [
        municipality for municipality in other_municipalities if municipality["uf"] != largest_municipality["uf"]
    ] or other_municipalities
    legal_names = session.fetch_values(
        t"select razao_social from estabelecimentos where razao_social is not null limit 1000"
    )

    def sample_market() -> str:
        return rng.choices(business_types, [business_type.ativos for business_type in business_types])[0].chave

    def sample_municipality(candidates: list[dict]) -> dict:
        return rng.choices(candidates, [candidate["populacao"] for candidate in candidates])[0]

    def sample_search_text() -> RequestValues:
        business_type, municipality_name = rng.choice(business_types).nome, sample_municipality(municipalities)["name"]
        text = rng.choice(
            [business_type, municipality_name, f"{business_type} em {municipality_name}", rng.choice(legal_names)]
        )
        return {"words": text[: rng.randint(2, max(2, len(text)))]}

    def build_case(
        label: str,
        query_name: str,
        target_s: float | None,
        sample_request: Callable[[], RequestValues],
        request_count: int = run_count,
    ) -> BenchmarkCase:
        return BenchmarkCase(label, query_name, target_s, [sample_request() for _ in range(request_count)])

    name, uf, largest_market = largest_municipality["name"], largest_municipality["uf"], business_types[0].chave
    return [
        build_case("Suggestions", "suggest", 0.1, sample_search_text, run_count * KEYSTROKES_PER_RUN),
        build_case(
            "A state's map",
            "where",
            1,
            lambda: {"cnae": sample_market(), "uf": sample_municipality(other_states)["uf"]},
        ),
        build_case(f"The map of {uf}", "where", 2, lambda: {"cnae": sample_market(), "uf": uf}),
        build_case("The country's map", "where", None, lambda: {"cnae": sample_market()}, 1),
        build_case(
            "A municipality's study",
            "study",
            1,
            lambda: {"cnae": sample_market(), "municipio": sample_municipality(other_states)["id"]},
        ),
        build_case(
            f"A municipality's study in {uf}",
            "study",
            1,
            lambda: {"cnae": sample_market(), "municipio": sample_municipality(same_state)["id"]},
        ),
        build_case(
            f"{name}'s study", "study", 2, lambda: {"cnae": sample_market(), "municipio": largest_municipality["id"]}
        ),
        build_case(
            f"{name}'s study of the largest market",
            "study",
            2,
            lambda: {"cnae": largest_market, "municipio": largest_municipality["id"]},
            1,
        ),
        build_case(
            "A municipality's gaps", "gaps", 1, lambda: {"municipio": sample_municipality(municipalities)["id"]}
        ),
    ]


def time_query(engine: QueryEngine, name: str, values: RequestValues) -> float:
    start_time = time.perf_counter()
    with engine.open_session() as session:
        QUERIES[name].execute(session, QUERIES[name].request.parse(**values))
    return time.perf_counter() - start_time


def time_page(server: RunningServer, name: str, values: RequestValues) -> float:
    return server.time_request(PAGES[name], **({"q": values["words"]} if name == "suggest" else values))


@contextmanager
def run_idle_server(directory: Path) -> Iterator[RunningServer]:
    """Start `rfb serve` with the index lock held. No page reads the lookup index, and its build uses both cores."""
    with (
        TemporaryDirectory() as index_directory,
        IndexStore(Settings.load(rfb_pasta_indice=index_directory)).create_lock(),
    ):
        env = {"RAIZ_DADOS": str(directory), "RFB_PASTA_INDICE": index_directory, "RFB_API_TOKEN": ""}
        with run_server(SERVE_COMMAND, env) as server:
            _wait_until_idle()
            yield server


def _wait_until_idle() -> None:
    def get_cpu_seconds() -> float:
        total = 0.0
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                total += sum(child.cpu_times()[:2])
        return total

    for _ in range(MAX_WAIT_S):
        before = get_cpu_seconds()
        time.sleep(1)
        if get_cpu_seconds() - before < IDLE_CORES:
            return
    print(f"The server is still busy after {MAX_WAIT_S} s, so its pages will be slow.", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("raiz_dados", type=Path)
    parser.add_argument("--runs", type=int, default=5, help="number of random requests per case")
    parser.add_argument("--seed", type=int, default=random.randrange(10_000), help="random seed, to repeat a run")
    options = parser.parse_args()
    directory = options.raiz_dados.absolute()
    engine = QueryEngine(Settings.load(raiz_dados=str(directory)), memory_limit=DUCKDB_MEMORY)
    with engine.open_session() as session:
        start_time = time.perf_counter()
        warm_suggestion_cache(session)
        warmup_s = time.perf_counter() - start_time
        cases = sample_cases(session, random.Random(options.seed), options.runs)
        row_count = session.release.row_counts[REGISTRY]
    print(f"{row_count:,} establishments, seed {options.seed}. The cache warm-up took {warmup_s:.1f} s.\n")
    print("| Query | Via | Requests | Median s | Slowest s | Target s | Median meets it |")
    print("|---|---|--:|--:|--:|--:|---|")

    def run_cases(interface: str, time_request: Callable[[str, RequestValues], float]) -> int:
        miss_count = 0
        for case in cases:
            times = [time_request(case.query_name, values) for values in case.requests]
            is_missed = case.target_s is not None and median(times) > case.target_s
            miss_count += is_missed
            outcome = f"{case.target_s} | {'NO' if is_missed else 'yes'}" if case.target_s else " | "
            cells = f"{len(times)} | {median(times):.3f} | {max(times):.3f}"
            print(f"| {case.label} | {interface} | {cells} | {outcome} |", flush=True)
        return miss_count

    miss_count = run_cases("query engine", partial(time_query, engine))
    engine.close()
    with run_idle_server(directory) as server:
        miss_count += run_cases("explorer page", partial(time_page, server))
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            list(pool.map(lambda case: time_page(server, case.query_name, case.requests[0]), cases * 2))
    print(
        f"\nThe server's peak memory, with {CLIENT_COUNT} concurrent clients: {server.peak_memory_bytes / 1e9:.2f} GB."
    )
    return 1 if miss_count else 0


if __name__ == "__main__":
    sys.exit(main())
