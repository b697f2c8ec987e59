"""Time the pipeline on a synthetic month, and optionally other commands for comparison."""

import argparse
import os
import shlex
import shutil
import sys
from pathlib import Path

from bench.dataset import prepare_dataset
from bench.report import BenchmarkReport
from bench.suite import RESERVED_NAMES, BenchmarkSuite
from rfb_assets.errors import RfbError


def _parse_named_command(text: str) -> tuple[str, list[str]]:
    name, _, command = text.partition("=")
    argv = shlex.split(command)
    if not name or not argv:
        raise argparse.ArgumentTypeError(f"expected NAME=COMMAND, got '{text}'")
    if not shutil.which(argv[0]):
        raise argparse.ArgumentTypeError(f"executable '{argv[0]}' not found on PATH")
    return name, argv


def _parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add_argument = parser.add_argument
    add_argument(
        "--size", type=int, default=7_300_000, help="establishments (default: %(default)s; a real month: 73000000)"
    )
    add_argument("--seed", type=int, default=0)
    add_argument(
        "--lookups", type=Path, help="directory with the real rfb/*CSV and bd/*.csv.gz (default: small built-in tables)"
    )
    add_argument(
        "--dirt", action="store_true", help="add invalid rows as in real months, which other tools may fail on"
    )
    add_argument(
        "--months", type=int, choices=[1, 2, 3], default=1, help="later months have a change feed, and retention"
    )
    add_argument("--dagster", action="store_true", help="also time `dagster asset materialize`")
    add_argument(
        "--skip", action="append", choices=["ingest", "run"], default=[], help="skip `rfb ingest` or `rfb run`"
    )
    add_argument(
        "--against",
        action="append",
        type=_parse_named_command,
        default=[],
        metavar="NAME=COMMAND",
        help="also time this command, without a shell; {rfb}, {bd}, {month} and {work} are substituted",
    )
    add_argument(
        "--work",
        type=Path,
        default=Path(".bench"),
        help="cache directory for the synthetic months (default: %(default)s)",
    )
    add_argument("--json", type=Path, help="output file (default: results.json in the work directory)")
    add_argument("--keep", action="store_true", help="keep the data directory of `rfb run`")
    options = parser.parse_args(arguments)
    names = [*RESERVED_NAMES, *(name for name, _ in options.against)]
    if len(set(names)) < len(names):
        parser.error(f"each --against requires a unique NAME, got {names} (including the reserved names)")
    return options


def main(arguments: list[str] | None = None) -> int:
    options = _parse_arguments(arguments)
    work_directory = options.work.absolute()
    dataset_options = {name: getattr(options, name) for name in ("size", "seed", "months", "dirt", "lookups")}
    dataset = prepare_dataset(
        work_directory,
        size=options.size,
        seed=options.seed,
        month_count=options.months,
        invalid_rows=options.dirt,
        lookups=options.lookups,
    )
    limits = {name: value for name, value in os.environ.items() if name in ("DUCKDB_MEMORY_LIMIT", "DUCKDB_THREADS")}
    report = BenchmarkReport(options.json or work_directory / "results.json", {**dataset_options, "settings": limits})
    report.add_dataset(dataset)

    suite = BenchmarkSuite(work_directory, dataset, report)
    if "ingest" not in options.skip:
        suite.measure_ingest()
    if "run" not in options.skip:
        suite.measure_runs(month_count=options.months, keep=options.keep)
    if options.dagster:
        suite.measure_dagster()
    for name, argv in options.against:
        suite.measure_external_command(name, argv)
    report.print_summary()
    return int(any(run.exit_code for run in report.runs.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RfbError as error:
        sys.exit(str(error))
