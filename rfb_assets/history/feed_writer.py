"""Update the row versions and the change feed after a release or a rollback."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from rfb_assets.history.change_types import FEED_COLUMNS, PARTNER_CHANGE_TYPES
from rfb_assets.history.compare import RegistryComparison
from rfb_assets.history.coverage import explain_missing_feed, find_registry
from rfb_assets.history.feed_reader import select_feed_rows
from rfb_assets.history.partner_changes import can_compare_partners, compute_partners_digest, select_partner_changes
from rfb_assets.history.version_writer import VersionCheckError, write_versions
from rfb_assets.history.versions import build_visible_chain
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.sql_files import format_sql
from rfb_assets.storage.catalog import REGISTRY, TRANSFORM_VERSION, Catalog, FeedPartition
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb, quote_literal
from rfb_assets.storage.files import create_empty_directory, remove_path
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.gold_mirror import refresh_mirror
from rfb_assets.storage.history_files import write_history
from rfb_assets.storage.locks import lock_catalog
from rfb_assets.storage.macros import read_shared_macros
from rfb_assets.storage.migrations import find_outdated_feeds, migrate_table, reduce_addresses_to_cep
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.releases import add_feed_partition

NO_PARTNER_CHANGES = "select '' as cnpj_raiz, '' as tipo limit 0"
NO_VERSIONS = """(
    select '' as cnpj_completo, '' as mes_referencia, '' as lado, false as comparado, 0 as sk_natureza_juridica,
        false as opcao_mei, null::date as dat_opcao_mei, null::date as dat_exclusao_mei
)"""


@dataclass(frozen=True)
class FeedUpdateResult:
    """The number of changes in `month`, or None and the `reason` why they were not computed."""

    month: Month
    row_count: int | None
    reason: str | None = None


def update_history(data_paths: DataPaths, settings: Settings) -> dict[Month, FeedUpdateResult]:
    """Compare each released month with the nearest earlier one, unless that comparison is stored and up to date."""
    # The lock prevents retention from deleting a registry while it is being read.
    with lock_catalog(data_paths):
        results, errors = dict[Month, FeedUpdateResult](), list[VersionCheckError]()
        for month in Catalog.read(data_paths).months:
            try:
                results[month] = _update_month(data_paths, settings, month)
            except VersionCheckError as error:  # the later months are still compared
                errors.append(error)
        _migrate_outdated_feeds(data_paths, settings)
        _hide_private_streets(data_paths, settings)
        refresh_mirror(data_paths)
    if errors:
        raise errors[-1]
    return results


def is_comparison_pending(data_paths: DataPaths, catalog: Catalog, month: Month) -> bool:
    """Return whether the versions and feed of `month` are missing or outdated, and can be computed."""
    feed = catalog.get_feed_partition(month)
    is_up_to_date = (
        feed
        and feed.versions
        and catalog.has_exact_versions(month)
        and feed.versions.carried_before == _get_carried_digest(_find_previous_feed(data_paths, catalog, month))
        and feed.versions.partners_digest == _find_partner_changes(data_paths, catalog, month)[0]
        and not feed.is_outdated
        and feed.is_intact(data_paths)
        and feed.has_versions(data_paths)
        and feed.has_streets(data_paths)
    )
    return not (is_up_to_date or explain_missing_feed(data_paths, catalog, month))


def _update_month(data_paths: DataPaths, settings: Settings, month: Month) -> FeedUpdateResult:
    if is_comparison_pending(data_paths, Catalog.read(data_paths), month):
        _compare_month(data_paths, settings, month)
    catalog = Catalog.read(data_paths)
    if (feed := catalog.get_feed_partition(month)) and feed.is_intact(data_paths):
        return FeedUpdateResult(month, feed.row_count)
    return FeedUpdateResult(month, None, explain_missing_feed(data_paths, catalog, month))


def _find_previous_feed(data_paths: DataPaths, catalog: Catalog, month: Month) -> FeedPartition | None:
    """Return the comparison that ends at the month before `month`, if it has versions."""
    feed = (before := catalog.get_previous_release(month)) and catalog.get_feed_partition(before.month)
    return feed if feed and feed.has_versions(data_paths) else None


def _get_carried_digest(feed: FeedPartition | None) -> str:
    return feed.versions.carried_after if feed and feed.versions else ""


def _find_partner_changes(data_paths: DataPaths, catalog: Catalog, month: Month) -> tuple[str, str]:
    """Return a digest and a query of the partner changes of `month`. The digest is empty if they are unknown."""
    before, after = catalog.get_previous_release(month), catalog.months[month]
    if before and can_compare_partners(data_paths, before, after):
        return compute_partners_digest(before, after), select_partner_changes(data_paths, before, after)
    feed = catalog.get_feed_partition(month)
    if not (feed and feed.versions and feed.versions.partners_digest and feed.is_intact(data_paths)):
        return "", NO_PARTNER_CHANGES
    # The partners' tables are pruned, so the feed has the only copy of their changes.
    query = f"""
        select distinct cnpj_completo[:8] as cnpj_raiz, tipo, valor_anterior, valor_novo, dat_evento
        from {build_parquet_scan(feed.get_path(data_paths))} where tipo in {PARTNER_CHANGE_TYPES}"""
    return feed.versions.partners_digest, query


def _select_hidden_moves(data_paths: DataPaths, catalog: Catalog, month: Month) -> str:
    """Return the address changes of `month` that an earlier version found in streets that are hidden now."""
    feed = catalog.get_feed_partition(month)
    has_unmasked_origin = feed and (not feed.versions or feed.versions.registry_version < TRANSFORM_VERSION)
    if not (feed and has_unmasked_origin and feed.is_intact(data_paths)):
        return "(select '' as cnpj_completo limit 0)"
    return f"""(
        select
            upper(cnpj_completo) as cnpj_completo, upper(cnpj_completo[:8]) as cnpj_raiz,
            tipo, valor_anterior, valor_novo
        from {reduce_addresses_to_cep(build_parquet_scan(feed.get_path(data_paths)), "true")} where tipo = 'endereco'
    )"""


def _compare_month(data_paths: DataPaths, settings: Settings, month: Month) -> None:
    catalog = Catalog.read(data_paths)
    before, after = (
        release and find_registry(data_paths, catalog, release)
        for release in (catalog.get_previous_release(month), catalog.months[month])
    )
    assert before and after
    feed = _create_next_revision(
        catalog, FeedPartition(before_release_id=before.release.id, after_release_id=after.release.id, row_count=0)
    )
    previous_feed = _find_previous_feed(data_paths, catalog, month)
    partners_digest, partner_changes = _find_partner_changes(data_paths, catalog, month)
    other_changes = f"from ({partner_changes}) union all by name {_select_hidden_moves(data_paths, catalog, month)}"
    with _open_connection(data_paths, settings) as (connection, temporary_directory):
        comparison = RegistryComparison(connection, data_paths, catalog, before, after)
        comparison.create_versions(previous_feed, other_changes)
        comparison.create_changes()
        feed = write_versions(
            comparison,
            feed,
            temporary_directory,
            carried_before=_get_carried_digest(previous_feed),
            partners_digest=partners_digest,
        )
        feed = feed.model_copy(update={"row_count": len(connection.table("changes"))})
        _write_feed(connection, f"(select *, {quote_literal(month)} as mes_referencia from changes)", data_paths, feed)


def _create_next_revision(catalog: Catalog, feed: FeedPartition) -> FeedPartition:
    """Return `feed` with a new file name, because a bucket never replaces a released file."""
    revisions = (existing.revision for existing in catalog.feed_partitions if existing.release_ids == feed.release_ids)
    return feed.model_copy(update={"transform_version": TRANSFORM_VERSION, "revision": 1 + max(revisions, default=0)})


def _migrate_outdated_feeds(data_paths: DataPaths, settings: Settings) -> None:
    """Rewrite the feeds of older versions under the current privacy rules. Their registries may no longer exist."""
    gold = GoldSnapshot.read(data_paths)
    if not (outdated_feeds := find_outdated_feeds(gold.catalog)) or gold.find_corrupt_files():
        return
    registry = migrate_table(data_paths, gold.release, REGISTRY, build_parquet_scan(*gold.tables[REGISTRY]))
    with _open_connection(data_paths, settings) as (connection, _):
        for month, feed in outdated_feeds.items():
            rows = select_feed_rows(gold, [month], registry)
            _write_feed(connection, rows, data_paths, _create_next_revision(gold.catalog, feed))


def _hide_private_streets(data_paths: DataPaths, settings: Settings) -> None:
    """Remove from every feed, visible or not, the streets that a later month has hidden."""
    catalog = Catalog.read(data_paths)
    feeds = [feed for feed in catalog.feed_partitions if not feed.is_outdated and feed.is_intact(data_paths)]
    if len(feeds) < 2:
        return
    scans = [build_parquet_scan(feed.get_path(data_paths)) for feed in feeds]
    visible_feeds = list(map(catalog.get_feed_partition, catalog.months))
    changes = " union all by name ".join(
        f"select *, {index} as feed_index, {feed in visible_feeds} as is_visible from {scans[index]}"
        for index, feed in enumerate(feeds)
    )
    chain = build_visible_chain(data_paths, catalog)
    versions = chain.select_stored_rows() if chain.steps else NO_VERSIONS
    with _open_connection(data_paths, settings) as (connection, _):
        connection.execute(format_sql(__name__, "find_exposed_streets", changes=f"({changes})", versions=versions))
        for (index,) in connection.sql("select distinct feed_index from exposed_streets").fetchall():
            is_exposed = f"cnpj_completo in (select cnpj_completo from exposed_streets where feed_index = {index})"
            rows = reduce_addresses_to_cep(scans[index], is_exposed)
            _write_feed(connection, rows, data_paths, _create_next_revision(catalog, feeds[index]))


def _write_feed(
    connection: duckdb.DuckDBPyConnection, relation: str, data_paths: DataPaths, feed: FeedPartition
) -> None:
    previous_month = f"{quote_literal(feed.before_month)} as mes_anterior"
    columns = ", ".join(previous_month if name == "mes_anterior" else name for name in FEED_COLUMNS)
    write_history(
        connection, f"select {columns} from {relation} order by cnpj_completo, tipo", feed.get_path(data_paths)
    )
    add_feed_partition(data_paths, feed)


@contextmanager
def _open_connection(data_paths: DataPaths, settings: Settings) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """Yield a connection with the shared macros, and a temporary directory that is deleted afterwards."""
    temporary_directory = create_empty_directory(data_paths.releases / ".mudancas")
    try:
        with connect_duckdb(
            memory_limit=f"{settings.duckdb_memory_limit:d}B",
            threads=settings.duckdb_threads,
            temp_directory=str(temporary_directory / "spill"),
            preserve_insertion_order=False,
        ) as connection:
            yield connection.execute(read_shared_macros()), temporary_directory
    finally:
        remove_path(temporary_directory)
