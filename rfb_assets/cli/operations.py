"""The maintenance commands: status, rollback, index and prune."""

import logging
import os
from collections import Counter
from typing import Annotated

import typer
from rich.filesize import decimal as format_size
from typer import Option

from rfb_assets.cli.context import open_data_directory, open_gold, prepare_dagster_home
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.storage.paths import DataPaths

log = logging.getLogger(__name__)
app = typer.Typer()

CHECK_LEGEND = (
    "  A warning does not block a release. The number in parentheses is its failing rows.\n"
    "  For a check's description and sample rows, run `rfb ui` and open its asset's Checks tab."
)


@app.command("status")
def show_status(
    check: Annotated[bool, Option("--check", help="Exit non-zero when something needs attention.")] = False,
) -> None:
    """Show the available, ingested and released months, the check results and the disk usage."""

    from rfb_assets.pipeline.status import read_status
    from rfb_assets.watchlists.alerts import find_alert_errors
    from rfb_assets.watchlists.store import WatchlistStore

    settings, data_paths = open_data_directory(warn_if_corrupt=False)
    status = read_status(settings)
    (watchlist_store := WatchlistStore(settings)).refresh_local_copy()
    status.problems.extend(find_alert_errors(watchlist_store))
    current, ingested_months = status.current_release, status.ingested_months
    status_counts = sorted(Counter(result.status for result in status.check_results).items())
    print(
        f"Gold:      {f'{current.month}, extract of {current.extract_date}' if current else 'none'}",
        f"Available: {_format_month_ranges(status.available_months)}",
        f"Ingested:  {'hidden from this user' if ingested_months is None else _format_month_ranges(ingested_months)}",
        f"Released:  {_format_month_ranges(status.released_months)}",
        f"Disk:      {format_size(status.used_bytes)} used in {data_paths.root}, {format_size(status.free_bytes)} free",
        f"Checks:    {', '.join(f'{count} {name}' for name, count in status_counts) or 'none'}",
        sep="\n",
    )
    warnings = [result for result in status.check_results if result.status not in ("pass", "skipped")]
    for result in sorted(warnings, key=lambda result: (result.status, result.is_within_baseline, result.name)):
        name = f"{result.asset}:{result.name}" if result.asset else result.name
        print(
            f"  {result.status}: {name} ({result.failure_count:,}){', as usual' if result.is_within_baseline else ''}"
        )
    if warnings:
        print(CHECK_LEGEND)
    print("", *status.decisions, *(f"Warning: {text}" for text in status.warnings), *status.problems, sep="\n")
    if check and status.problems:
        raise typer.Exit(1)


@app.command("rollback")
def run_rollback(
    month: Annotated[str | None, Option(help="Roll back every build of this month, which must be current.")] = None,
) -> None:
    """Roll back the newest build. The previous tables are restored, in S3 and MotherDuck too."""
    from rfb_assets.explorer.case_report import restore_case_report
    from rfb_assets.pipeline.rollback import roll_back_release, update_replicas
    from rfb_assets.storage.gold import GoldSnapshot
    from rfb_assets.storage.gold_mirror import has_current_tables
    from rfb_assets.watchlists.alerts import try_update_alerts

    settings, data_paths = open_data_directory()
    rolled_back, current = roll_back_release(data_paths, settings, Month(month) if month else None)
    is_mirror_current = has_current_tables(GoldSnapshot.read(data_paths))
    gold_state = "Gold now holds" if is_mirror_current else "gold/ is out of date, but queries now read"
    builds = f"every build of {month}" if month else rolled_back.id
    print(f"Withdrew {builds}. {gold_state} {current.month} ({current.id}).", flush=True)
    for watchlist, alert in try_update_alerts(settings):
        print(f"Withdrew the alert of {alert.month} of watchlist {watchlist.name}.", flush=True)
    restore_case_report(data_paths, settings, current)
    try:
        update_replicas(data_paths, settings)
    finally:
        update_dagster(settings, data_paths)


@app.command("index")
def build_indexes() -> None:
    """Build the lookup index and the name index of the current release. Later releases then get theirs too."""
    from rich.filesize import decimal as format_size

    from rfb_assets.indexes.lookup_index import IndexStore
    from rfb_assets.storage.files import get_disk_usage

    settings, gold = open_gold()
    (store := IndexStore(settings)).build_with_progress(gold.release)
    size = format_size(get_disk_usage(*store.list_directories(gold.release)))
    print(f"The indexes of {gold.release.month} are ready: {size} in {store.root}.")


@app.command("prune")
def prune_old_months(
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the files that would be removed.")] = False,
) -> None:
    """Free the disk space that old months use. Every successful release also prunes old months."""

    from rfb_assets.data_store import open_data_store
    from rfb_assets.storage.retention import prune_data_directory

    settings, data_paths = open_data_directory()
    if not dry_run:
        open_data_store(settings).push_missing_files()
    removed_sizes = prune_data_directory(data_paths, settings, dry_run=dry_run)
    for path, size in removed_sizes.items():
        print(f"{format_size(size):>10}  {path.relative_to(data_paths.root)}")
    total = f"{'Would remove' if dry_run else 'Removed'} {format_size(sum(removed_sizes.values()))}."
    print(total if removed_sizes else "Nothing to remove.")
    if removed_sizes and not dry_run:
        update_dagster(settings, data_paths)


def update_dagster(settings: Settings, data_paths: DataPaths) -> None:
    if os.environ.get("DAGSTER_HOME") or data_paths.dagster_home.exists():
        try:
            from rfb_assets.defs.launch import refresh_instance

            refresh_instance(settings, prepare_dagster_home(data_paths))
        except Exception as error:  # the command has taken effect, and must not be reported as failed
            cause = str(error).partition("\n")[0]
            log.warning("Dagster's database was not updated (%s). `rfb ui` retries the update.", cause)


def _format_month_ranges(months: list[Month]) -> str:
    starts = [month for month in months if month.add_months(-1) not in months]
    ends = [month for month in months if month.add_months(1) not in months]
    ranges = (start if start == end else f"{start}..{end}" for start, end in zip(starts, ends, strict=True))
    return ", ".join(ranges) or "none"
