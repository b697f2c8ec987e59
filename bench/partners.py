"""Measure groups and lookups on `rfb serve`, for a month that was released with RFB_SOCIOS=true. It requires wrk.

Run from the checkout: python -m bench.partners RAIZ_DADOS
The server uses the data directory's index, and builds it if it is missing.
"""

import argparse
import time
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from bench import serve
from bench.measure import measure_disk_usage
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.restricted import PARTNER_BRIDGE, PARTNER_TABLE, get_restricted_directory

GROUP_COUNT, WARM_UP_COUNT = 50, 10
WRK_RUN_COUNT, WRK_DURATION_S = 3, 4


def sample_deep_roots(gold: GoldSnapshot) -> list[str]:
    """Return random companies that have three levels of corporate owners."""
    bridge = build_parquet_scan(*gold.get_table_paths(PARTNER_BRIDGE))
    with connect_duckdb() as connection:
        rows = connection.sql(f"""
            with links as (from {bridge} where cnpj_raiz <> cnpj_raiz_socio)
            select a.cnpj_raiz from links as a
            join links as b on a.cnpj_raiz_socio = b.cnpj_raiz join links as c on b.cnpj_raiz_socio = c.cnpj_raiz
            group by a.cnpj_raiz order by hash(a.cnpj_raiz) limit {WARM_UP_COUNT + GROUP_COUNT}""").fetchall()
    return [root for (root,) in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("raiz_dados", type=Path)
    data_paths = DataPaths(parser.parse_args().raiz_dados.absolute())
    gold = GoldSnapshot.read(data_paths)
    roots, (cnpjs, _) = sample_deep_roots(gold), serve.sample_registry(gold)
    env = {"RAIZ_DADOS": str(data_paths.root), "RFB_API_TOKEN": "", "RFB_API_PUBLICA": "false"}
    with TemporaryDirectory() as directory_name, serve.run_server(serve.SERVE_COMMAND, env) as server:
        directory = Path(directory_name)
        (directory / "keys.txt").write_text("\n".join(cnpjs), encoding="utf-8")
        (directory / "lookups.lua").write_text(serve.WRK_SCRIPT, encoding="utf-8")
        serve.wait_for_index(server, cnpjs)
        while list(data_paths.derived.glob("*/*.novo")):  # Another index is still being built.
            time.sleep(1)
        serve.warm_page_cache(data_paths.derived)
        durations = [1000 * server.time_request("/api/v1/group", cnpj=root, profundidade=3) for root in roots][
            WARM_UP_COUNT:
        ]
        runs = [serve.run_wrk(server, directory, WRK_DURATION_S) for _ in range(1 + WRK_RUN_COUNT)][1:]
    print(f"A group three levels deep, ms: median {median(durations):.0f}, p90 {quantiles(durations, n=10)[-1]:.0f}")
    print(f"Lookups with partners, per second: {median(run['rate'] for run in runs):,.0f}")
    print(f"Failed lookups: {sum(run['failed'] for run in runs)}")
    for name, paths in {
        "Raw": [data_paths.get_rfb_partition(PARTNER_TABLE, gold.release.month)],
        "Restricted tables and bridge": [
            get_restricted_directory(data_paths, gold.release),
            *gold.tables[PARTNER_BRIDGE],
        ],
        "Partners in the server's index": list(data_paths.derived.glob(f"{gold.release.id}/*/{PARTNER_TABLE}")),
    }.items():
        print(f"{name}, GB: {measure_disk_usage(paths) / 1e9:.3f}")


if __name__ == "__main__":
    main()
