"""Compare a month's download time over one rate-limited connection and over the default connection count.

Run from the checkout: python -m bench.download
"""

import argparse
import filecmp
import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.source_schemas import MIN_SHARDS, RFB_ENTITIES
from rfb_assets.sources import open_rfb_source
from tests.support.servers import FaultConfig, run_webdav_server

MONTH = Month("2026-09")
TARGET_RATIO = 3
# Each *_SHARE(S) value is a fraction of a real month's compressed bytes, except FIRST_SHARD_SHARE, which is the
# fraction of an entity's bytes in shard 0.
ENTITY_SHARES = {"estabelecimentos": 0.76, "empresas": 0.197, "simples": 0.042}
LOOKUP_SHARE = 0.00001
FIRST_SHARD_SHARE = 0.42


def write_month(directory: Path, total_bytes: float) -> None:
    directory.mkdir(parents=True)
    rng = random.Random(0)
    other_shard_shares = [(1 - FIRST_SHARD_SHARE) / (MIN_SHARDS - 1)] * (MIN_SHARDS - 1)
    for entity in RFB_ENTITIES.values():
        entity_bytes = total_bytes * ENTITY_SHARES.get(entity.name, LOOKUP_SHARE)
        for shard, share in enumerate([FIRST_SHARD_SHARE, *other_shard_shares] if entity.is_sharded else [1]):
            (directory / entity.get_zip_name(shard)).write_bytes(rng.randbytes(int(entity_bytes * share)))


def time_download(url: str, connection_count: int, source_directory: Path) -> float:
    source = open_rfb_source(Settings.load(rfb_origem=url, rfb_conexoes=connection_count))
    # The largest file goes last: the worst order for a pool that gives each file one connection.
    files = sorted(source.list_files(MONTH).files, key=lambda file: file.size)
    with TemporaryDirectory() as cache_directory:
        start_time = time.monotonic()
        zips = dict(source.fetch_files(MONTH, files, Path(cache_directory), lambda _: None))
        seconds = time.monotonic() - start_time
        if not all(filecmp.cmp(zips[file], source_directory / file.name, shallow=False) for file in files):
            sys.exit(
                f"Expected the downloaded zips to equal the files in {source_directory}, but at least one differs."
            )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=70, help="size of the month (a real one is 7,000)")
    parser.add_argument("--rate", type=float, default=4, help="MB/s that the server allows each connection")
    options = parser.parse_args()
    default_connection_count = Settings.model_fields["rfb_conexoes"].default
    with TemporaryDirectory() as share_directory:
        source_directory = Path(share_directory, MONTH)
        write_month(source_directory, options.megabytes * 1e6)
        with run_webdav_server(share_directory, FaultConfig(bytes_per_second=options.rate * 1e6)) as url:
            single_s, pooled_s = (
                time_download(url, connection_count, source_directory)
                for connection_count in (1, default_connection_count)
            )
    print(
        f"1 connection: {single_s:.1f} s; {default_connection_count} connections: {pooled_s:.1f} s; "
        f"ratio {single_s / pooled_s:.2f}x"
    )
    if single_s / pooled_s < TARGET_RATIO:
        sys.exit(f"Expected a speedup of at least {TARGET_RATIO}x, got {single_s / pooled_s:.2f}x.")


if __name__ == "__main__":
    main()
