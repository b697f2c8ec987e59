"""The commands that run the asset graph: run, ingest, demo and ui."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from rfb_assets.cli.context import (
    DEMO_DIRECTORY,
    load_demo_settings,
    open_data_directory,
    prepare_dagster_home,
    read_demo_values,
)
from rfb_assets.errors import RfbError
from rfb_assets.month import Month, parse_months
from rfb_assets.package_data import get_package_data_path
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Catalog, Overrides
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.locks import lock_scheduler

log = logging.getLogger(__name__)
app = typer.Typer()

DEMO_SETTINGS = """\
RAIZ_DADOS=dados
RFB_ORIGEM=fonte/rfb
BD_ORIGEM=fonte/bd
CGU_ORIGEM=fonte/cgu
RFB_SANCOES=true
RFB_SOCIOS=true
RFB_ESPERA_S=0
"""
# Dagster's default timeout of 60 s would expire during the source's retries, and hide the source's error.
SENSOR_TIMEOUT_VARIABLES = {"DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS": "600"}

MONTH_HELP = "A month as YYYY-MM, or a range as YYYY-MM..YYYY-MM. May be repeated."
Force = Annotated[bool, Option("--force", help="Rebuild even if nothing changed, with a new BD snapshot.")]
AllowIncomplete = Annotated[bool, Option("--allow-incomplete", help="Accept a month that lacks some zips.")]
AllowShrink = Annotated[bool, Option("--allow-shrink", help="Accept a month over 5% smaller than the previous one.")]


@app.command("run")
def run_pipeline(
    month: Annotated[list[str] | None, Option(help=f"{MONTH_HELP} Default: every pending month.")] = None,
    force: Force = False,
    allow_incomplete: AllowIncomplete = False,
    allow_shrink: AllowShrink = False,
    data_referencia: Annotated[str | None, Option(help="Compute ages at this date, not the extract date.")] = None,
) -> None:
    """Ingest, build and release months."""
    from rfb_assets.pipeline.scheduler import Scheduler
    from rfb_assets.watchlists.alerts import try_update_alerts

    flags = {"force": force, "allow_incomplete": allow_incomplete, "allow_shrink": allow_shrink}
    overrides, months = Overrides.parse({**flags, "data_referencia": data_referencia}), parse_months(month or [])
    if not months and overrides != Overrides():
        raise RfbError("--force, --allow-incomplete, --allow-shrink and --data-referencia require --month.")
    settings, data_paths = open_data_directory()
    try_update_alerts(settings)
    if months:
        _launch_runs(settings, dict.fromkeys(_exclude_up_to_date_months(settings, months, overrides), overrides))
        return
    with lock_scheduler(data_paths):
        scheduler, problems = Scheduler.from_settings(settings), []
        try:
            available_months = scheduler.source.list_months()
        except RfbError as error:  # a repair from stored raw tables can still run
            available_months, problems = [], [str(error)]
        decisions = scheduler.evaluate_months(available_months)
        scheduler.record_pending_months(decisions)
        pending = {decision.month: decision.overrides for decision in decisions if decision.is_pending}
        problems += [str(decision) for decision in decisions if decision.has_listing_error]
        for line in [*decisions, *([] if pending or problems else ["There is nothing new."])]:
            print(line, flush=True)
        _launch_runs(settings, pending)
    if problems:
        raise RfbError("\n".join(problems))


@app.command("refresh-sanctions")
def run_sanctions_refresh(
    allow_shrink: Annotated[bool, Option("--allow-shrink", help="Accept a list that is older or 5% smaller.")] = False,
) -> None:
    """Fetch CGU's sanction lists now. Exits with status 1 if a list fails a check."""
    settings, _ = open_data_directory()
    if not settings.rfb_sancoes:
        raise RfbError("Expected RFB_SANCOES=true, got false. Set it in the environment or in .env.")
    if not _refresh_sanctions(settings, allow_shrink=allow_shrink):
        raise typer.Exit(1)


def _refresh_sanctions(settings: Settings, *, allow_shrink: bool = False, is_demo: bool = False) -> bool:
    from rfb_assets.defs.launch import run_sanctions_job

    dagster_home = prepare_dagster_home(settings.data_paths, is_demo=is_demo)
    return run_sanctions_job(settings, dagster_home, allow_shrink=allow_shrink)


@app.command("ingest")
def ingest_months(
    month: Annotated[list[str], Option(help=MONTH_HELP)],
    force: Force = False,
    allow_incomplete: AllowIncomplete = False,
    allow_shrink: AllowShrink = False,
) -> None:
    """Convert months to raw Parquet, without building gold."""

    overrides = Overrides(force=force, allow_incomplete=allow_incomplete, allow_shrink=allow_shrink)
    _launch_runs(open_data_directory()[0], dict.fromkeys(parse_months(month), overrides), raw_only=True)


@app.command("demo")
def run_demo() -> None:
    """Generate two small months and run them, offline, in ./dados-demo."""
    from rfb_assets.synthetic import generate_demo
    from rfb_assets.synthetic.sanctions import generate_sanctions

    DEMO_DIRECTORY.mkdir(exist_ok=True)
    if not (DEMO_DIRECTORY / ".env").exists():
        log.info("Generating two months of synthetic establishments.")
        generate_demo(DEMO_DIRECTORY / "fonte", first_month=Month.from_date(get_utc_now()).add_months(-2))
        (DEMO_DIRECTORY / ".env").write_text(DEMO_SETTINGS, encoding="utf-8")
    # The lists are generated on every run, because they become stale in a few days.
    sanctioned_cnpjs = generate_sanctions(DEMO_DIRECTORY / "fonte")
    settings, data_paths = open_data_directory(load_demo_settings())
    months = parse_months(sorted(directory.name for directory in (DEMO_DIRECTORY / "fonte/rfb").iterdir()))
    pending_months = _exclude_up_to_date_months(settings, months, Overrides())
    _launch_runs(settings, dict.fromkeys(pending_months, Overrides()), is_demo=True)
    release, executable = Catalog.read(data_paths).require_current(data_paths), Path(sys.argv[0]).absolute()
    print(
        f"\nThe demo built these tables for {release.month}, in {data_paths.gold}:",
        *(f"  {table:<42}{row_count:>10,} rows" for table, row_count in sorted(release.row_counts.items())),
        "\nLike RFB's data, the demo's has invalid rows, so some checks warn. The asset `release` lists them.",
        f"\nOpen the asset graph:  {executable} ui --demo",
        f"Run a query:           cd {DEMO_DIRECTORY} && {executable} where --cnae padaria --uf ES",
        f"Check a supplier:      cd {DEMO_DIRECTORY} && {executable} lookup {sanctioned_cnpjs[0]}",
        f"Where to open a shop:  {executable} serve --demo, then http://127.0.0.1:8000 (try padaria)",
        sep="\n",
    )


@app.command("ui")
def start_ui(
    port: Annotated[int, Option(help="The port to serve on, on loopback.")] = 3000,
    demo: Annotated[bool, Option("--demo", help="Show what `rfb demo` built.")] = False,
) -> None:
    """Start the Dagster UI and its daemon. The UI also shows the runs started from the command line."""
    from rfb_assets.defs.launch import refresh_instance

    settings, data_paths = open_data_directory(load_demo_settings() if demo else None)
    refresh_instance(settings, home := prepare_dagster_home(data_paths, is_demo=demo))
    print(f"Starting the UI at http://127.0.0.1:{port}. It takes a few seconds. Ctrl-C stops it.", flush=True)
    workspace = str(get_package_data_path("workspace.yaml"))
    command = [sys.executable, "-m", "dagster", "dev", "-w", workspace, "-h", "127.0.0.1", "-p", str(port)]
    environment = SENSOR_TIMEOUT_VARIABLES | (_build_demo_environment() if demo else dict(os.environ))
    environment |= {"DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1"}
    # Dagster and the code location both load `.env` from the working directory.
    working_directory = DEMO_DIRECTORY if demo else Path()
    # Dagster shuts down on SIGINT, which a shell's background job inherits as ignored.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform != "win32":
        os.chdir(working_directory)  # execve has no `cwd` parameter
        os.execve(sys.executable, command, environment)
    # Windows has no exec. Ctrl-C also reaches the child process, so the parent only waits for the child to exit.
    with subprocess.Popen(command, env=environment, cwd=working_directory) as process:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise typer.Exit(process.returncode)


def _build_demo_environment() -> dict[str, str]:
    """Return a copy of the environment in which the demo's settings replace the user's."""

    environment = {name: value for name, value in os.environ.items() if name.lower() not in Settings.model_fields}
    return environment | {name.upper(): value for name, value in read_demo_values().items()}


def _exclude_up_to_date_months(settings: Settings, months: list[Month], overrides: Overrides) -> Iterator[Month]:
    """Yield the `months` that a run with `overrides` would change, and print a line for each skipped month."""
    from rfb_assets.pipeline.scheduler import Scheduler

    scheduler = Scheduler.from_settings(settings)
    for month in months:
        if scheduler.is_up_to_date(month, overrides, months):
            print(f"{month} is already released from these files and settings. --force builds it again.")
        else:
            yield month


def _launch_runs(
    settings: Settings, month_overrides: dict[Month, Overrides], *, raw_only: bool = False, is_demo: bool = False
) -> None:
    """Run each month of `month_overrides` in order. Continue after a failed month, but stop on an interrupt."""
    if not month_overrides:
        if settings.rfb_sancoes and not raw_only:  # a month's run includes the sanctions
            _refresh_sanctions(settings, is_demo=is_demo)
        return
    from rich.console import Console

    data_paths, failures = settings.data_paths, []
    with Console(stderr=True).status("Starting") as spinner:
        from rfb_assets.defs.launch import InProcessLauncher, RunInterruptedError

        launcher = InProcessLauncher(settings, prepare_dagster_home(data_paths, is_demo=is_demo), raw_only=raw_only)
        for month, overrides in month_overrides.items() if raw_only else _iter_runs(settings, month_overrides):
            start_time = time.monotonic()
            spinner.update(f"Running {month}")
            try:
                launcher.run_month(month, overrides, backfill=list(month_overrides))
                elapsed_s, directory = time.monotonic() - start_time, data_paths.raw if raw_only else data_paths.gold
                log.info("%s finished in %.0f s. Its tables are in %s.", month, elapsed_s, directory)
            except RfbError as error:
                failures.append(str(error))
                if isinstance(error, RunInterruptedError):
                    break
                log.error("%s failed.", month)
    if failures:
        raise RfbError("\n".join(failures))


def _iter_runs(settings: Settings, month_overrides: dict[Month, Overrides]) -> Iterator[tuple[Month, Overrides]]:
    """Yield the items of `month_overrides`, then the pruned adjacent months that their change feeds need."""
    from rfb_assets.pipeline.scheduler import Scheduler

    yield from month_overrides.items()
    for decision in Scheduler.from_settings(settings).find_follow_up_runs():
        if decision.month not in month_overrides:
            log.info("%s", decision)
            yield decision.month, decision.overrides
