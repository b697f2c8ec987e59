"""Read the change feed with the current columns and privacy rules, regardless of its transform version."""

from collections.abc import Iterable

from rfb_assets.history.coverage import has_every_feed_since
from rfb_assets.month import Month
from rfb_assets.storage.duckdb_sql import build_parquet_scan
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.migrations import FeedContext, migrate_feed


def build_feed_scan(gold: GoldSnapshot, first_month: Month) -> str:
    """Return a scan of the stored rows from `first_month` on. They are not migrated, so use them only for matching."""
    files = [file for month in gold.catalog.months if month >= first_month and (file := gold.get_feed_path(month))]
    return build_parquet_scan(*files, by_name=True)


def select_feed_rows(gold: GoldSnapshot, months: Iterable[Month], registry: str) -> str:
    """Return the migrated rows of `months`. `registry` is the current registry, or at least its relevant rows."""
    queries = []
    for month in months:
        if (feed := gold.catalog.get_feed_partition(month)) and (file := gold.get_feed_path(month)):
            later_changes = build_feed_scan(gold, month) if has_every_feed_since(gold.catalog, month) else None
            rows = migrate_feed(feed, build_parquet_scan(file), FeedContext(registry, later_changes))
            # An older feed lacks `mes_anterior`.
            columns = f"columns(lambda name: name <> 'mes_anterior'), '{feed.before_month}' as mes_anterior"
            queries.append(f"select {columns} from {rows}")
    return f"({' union all by name '.join(queries)})"
