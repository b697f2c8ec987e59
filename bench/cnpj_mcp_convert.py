"""Convert a local month with cnpj-mcp 0.1.0, offline, like its `main` function: three threads, largest files first.

    python cnpj_mcp_convert.py RFB_DIRECTORY MONTH OUTPUT_DIRECTORY

Run it with the Python of an environment that has `cnpj-mcp[ingest]`.
It requires `curl` and `unzip`. RFB_DIRECTORY and OUTPUT_DIRECTORY must be on the same file system.
"""

import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cnpj_mcp import ingest  # type: ignore[import-not-found]

THREAD_COUNT = 3


def main(rfb_directory: Path, month: str, output_directory: Path) -> None:
    ingest.BASE = rfb_directory.absolute().as_uri()
    # cnpj-mcp cannot read zip64 files below `ingest.BIG` bytes, so set that threshold to 0. Every file then goes
    # through `_ranged_download`, which is replaced with a hard link to the local zip.
    ingest.BIG = 0
    ingest._ranged_download = lambda url, path, size: os.link(rfb_directory / month / url.rpartition("/")[2], path)

    files = [(table, name) for table, name in ingest.files(month) if table != "socios"]
    files.sort(key=lambda file: -(rfb_directory / month / f"{file[1]}.zip").stat().st_size)
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        counts = pool.map(lambda file: ingest.ingest_file(month, *file, str(output_directory), retries=1), files)
    row_counts: Counter[str] = Counter()
    for (table, _), count in zip(files, counts, strict=True):
        row_counts[table] += count
    print(dict(row_counts))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
