"""The metadata that summarizes a release: row counts, change counts and check outcomes."""

from collections import Counter
from dataclasses import replace

import dagster as dg

from rfb_assets.dbt_runner.dag import load_nodes
from rfb_assets.defs.metadata import Metadata, describe_outcome, to_table_metadata
from rfb_assets.storage.audit_trail import CheckResult, read_release_results
from rfb_assets.storage.catalog import REGISTRY, Catalog, FeedPartition, Release
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb
from rfb_assets.storage.paths import DataPaths


def describe_release(data_paths: DataPaths, catalog: Catalog, release: Release) -> Metadata:
    month, current = release.month, catalog.require_current(data_paths)
    previous = next((candidate for candidate in reversed(catalog.months.values()) if candidate.month < month), None)
    feed = catalog.get_feed_partition(month)
    return {
        "month": f"{month}, extracted on {release.extract_date or 'an unknown day'}",
        "establishments": release.row_counts.get(REGISTRY, 0),
        **_describe_checks(assign_assets(read_release_results(data_paths, catalog, release))),
        **(describe_changes(data_paths, feed) if feed and feed.is_intact(data_paths) else {}),
        "tables": to_table_metadata(
            [_describe_table(name, row_count, previous) for name, row_count in sorted(release.row_counts.items())]
        ),
        **describe_build(release),
        "gold_holds": current.id,
        "path": dg.MetadataValue.path(data_paths.gold if release is current else release.get_summary_path(data_paths)),
    }


def describe_build(release: Release) -> Metadata:
    """Return the ID and the time of `release`. A re-emitted event has a new timestamp, so the time is metadata."""
    return {"release": release.id, "released_at": f"{release.released_at:%Y-%m-%d %H:%M} UTC"}


def describe_changes(data_paths: DataPaths, feed: FeedPartition) -> Metadata:
    scan = build_parquet_scan(feed.get_path(data_paths))
    with connect_duckdb() as connection:
        counts = connection.sql(f"select tipo, count(*) from {scan} group by all order by 2 desc, 1").fetchall()
    return {"changes": ", ".join(f"{count:,} {change_type}" for change_type, count in counts) or "none"}


def assign_assets(results: list[CheckResult]) -> list[CheckResult]:
    """Return `results` with each dbt test's asset, which the test history lacks. Deleted tests are dropped."""
    target_tables = {node.name: node.target_table for node in load_nodes().values()}
    return [
        replace(result, asset=asset) for result in results if (asset := result.asset or target_tables.get(result.name))
    ]


# Both metadata tables have two columns, because the asset page clips a wider table.
def _describe_table(name: str, row_count: int, previous: Release | None) -> dict[str, str]:
    if not previous:
        return {"table": name, "rows": f"{row_count:,}"}
    change = f"{row_count - previous.row_counts[name]:+,}" if name in previous.row_counts else "new"
    return {"table": name, f"rows (since {previous.month})": f"{row_count:,} ({change})"}


def _describe_checks(results: list[CheckResult]) -> Metadata:
    """Return the outcome counts of `results`, and a table of the non-passing checks, with unexpected results first."""
    results = sorted(results, key=lambda result: (result.is_expected, -result.failure_count, result.asset, result.name))
    counts = Counter(map(describe_outcome, results))
    rows = [
        {
            "check": f"{result.name} on {result.asset}",
            "outcome (rows)": f"{describe_outcome(result)} ({result.failure_count:,})",
        }
        for result in results
        if result.status != "pass"
    ]
    summary = "; ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    return ({"rules": summary} if results else {}) | ({"warnings": to_table_metadata(rows)} if rows else {})
