"""Write the versions of a comparison, and run their two blocking checks."""

from pathlib import Path

from rfb_assets.errors import BlockingCheckError
from rfb_assets.history.columns import STORED_COLUMNS, STREET_COLUMNS
from rfb_assets.history.compare import RegistryComparison
from rfb_assets.history.versions import VersionChain, VersionStep
from rfb_assets.sql_files import format_sql
from rfb_assets.storage.catalog import REGISTRY, VERSIONS, FeedPartition, VersionFiles
from rfb_assets.storage.duckdb_sql import quote_literal
from rfb_assets.storage.files import remove_path
from rfb_assets.storage.history_files import write_history
from rfb_assets.storage.paths import make_private

PRIVACY_CHECK, RECONCILIATION_CHECK = "no_personal_data", "reconciles_with_registries"
# A lookup reads one row group of each month.
ROW_GROUP_SIZE = 30_000
KEY_COLUMNS = "cnpj_completo, cnpj_raiz, fatia, lado, registro"
CARRIED_DIGEST = """
    select coalesce(md5(string_agg(carried_after::text, '' order by cnpj_completo)), '') from carried_after"""


class VersionCheckError(BlockingCheckError):
    """The versions failed the check `check_name`, and were not stored."""

    def __init__(self, check_name: str, month: str, reason: str) -> None:
        super().__init__(f"{VERSIONS} of {month} failed the check {check_name}, and was not stored: {reason}")
        self.check_name = check_name


def write_versions(
    comparison: RegistryComparison,
    feed: FeedPartition,
    temporary_directory: Path,
    *,
    carried_before: str,
    partners_digest: str,
) -> FeedPartition:
    """Write the table `versions` of `comparison`, and return `feed` with its files. The catalog is not changed.

    `carried_before` and `partners_digest` identify the comparison's inputs other than the two registries.
    """
    connection, data_paths = comparison.connection, comparison.data_paths
    before, after = comparison.before.release, comparison.after.release
    files = VersionFiles(
        revision=feed.revision,
        row_count=len(connection.table("versions")),
        registry_version=min(before.transform_version, after.transform_version),
        carried_before=carried_before,
        partners_digest=partners_digest,
        carried_after=connection.sql(CARRIED_DIGEST).fetchall()[0][0],
    )
    feed = feed.model_copy(update={"versions": files})
    # The two sides of a row are adjacent, so their equal values compress to almost nothing.
    sorted_path = temporary_directory / "versions.parquet"
    connection.execute(f"""
        set preserve_insertion_order = true;
        copy (from versions order by cnpj_raiz, cnpj_completo, lado, registro, entidade_rejeitada, ordem_rejeitada)
        to {quote_literal(sorted_path)} (compression uncompressed, dictionary_size_limit 10000)""")
    _check_privacy(comparison, sorted_path)
    public_columns = (
        "mask_district(bairro, false) as bairro" if name == "bairro" else name
        for name in STORED_COLUMNS
        if name not in STREET_COLUMNS
    )
    queries = {
        feed.get_versions_path(data_paths): f"""
            select
                {quote_literal(after.month)} as mes_referencia, {quote_literal(before.month)} as mes_anterior, lado,
                registro, comparado, {", ".join(public_columns)}, entidade_rejeitada, ordem_rejeitada
            from {quote_literal(sorted_path)}""",
        feed.get_streets_path(data_paths): f"""
            select
                {KEY_COLUMNS}, {", ".join(STREET_COLUMNS)},
                if(starts_with_street_type(bairro), bairro, null) as bairro
            from {quote_literal(sorted_path)}
            where coalesce({", ".join(STREET_COLUMNS)}) is not null or starts_with_street_type(bairro)""",
    }
    make_private(feed.get_streets_path(data_paths).parent)
    for path, query in queries.items():
        write_history(connection, query, path, ROW_GROUP_SIZE)
    checksums = dict(
        zip(("checksum", "streets_checksum"), map(data_paths.checksum_cache.require_checksum, queries), strict=True)
    )
    feed = feed.model_copy(update={"versions": files.model_copy(update=checksums)})
    if discrepancy := _find_discrepancy(comparison, feed):
        for path in queries:
            remove_path(path)
        raise VersionCheckError(RECONCILIATION_CHECK, after.month, discrepancy)
    return feed


def _check_privacy(comparison: RegistryComparison, path: Path) -> None:
    from rfb_assets.quality.pii_scan import scan_for_pii

    if (scan := scan_for_pii(comparison.connection, [path], is_registry=True)).is_blocking:
        finding = scan.sample[0]
        raise VersionCheckError(
            PRIVACY_CHECK,
            comparison.after.release.month,
            f"expected no personal data, got {scan.finding_count:,} findings. The first is {finding['achado']}, in "
            f"{finding['coluna']} of {finding['cnpj_completo']}.",
        )


def _find_discrepancy(comparison: RegistryComparison, feed: FeedPartition) -> str | None:
    """Return how the stored files of `feed` fail to turn one registry of `comparison` into the other, or None."""
    chain = VersionChain(comparison.data_paths, [VersionStep(feed)], hides_streets=False)
    before, after = comparison.connection.sql(
        format_sql(
            __name__,
            "reconcile_versions",
            versions=chain.select_versions(),
            compared_columns=comparison.compared_columns,
        )
    ).fetchall()
    for release, (row_count, *_) in ((comparison.before.release, before), (comparison.after.release, after)):
        if row_count != release.row_counts[REGISTRY]:
            return (
                f"expected {release.row_counts[REGISTRY]:,} rows in the registry of {release.month}, got {row_count:,}."
            )
    if before[1:] != after[1:]:
        return (
            f"expected the same unchanged rows in both registries, got {before[1]:,} and {after[1]:,} rows with the "
            f"digests {before[2]} and {after[2]}."
        )
    return None
