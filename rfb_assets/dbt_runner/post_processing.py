"""The steps after a dbt node: exporting a mart or a test's sample to Parquet, and the privacy check."""

import functools
from fnmatch import fnmatch

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from rfb_assets.dbt_runner.build_cache import BuildCache, NodeResult
from rfb_assets.dbt_runner.cache_keys import find_identifiers
from rfb_assets.dbt_runner.dag import DagNode, load_nodes
from rfb_assets.quality import pii_scan
from rfb_assets.storage.catalog import REGISTRY
from rfb_assets.storage.duckdb_sql import connect_duckdb, disable_progress_bar, quote_literal
from rfb_assets.storage.macros import read_shared_macros

# The columns of each RFB entity that have a street, a contact or a person, under their raw and staging names.
PRIVATE_COLUMN_PATTERNS = {
    "estabelecimentos": ("*logradouro*", "*complemento*", "numero", "email", "fax", "ddd?*", "tel[0-9]"),
    "socios": ("nome_socio", "nome_representante", "documento_*", "cpf_*", "chave_pessoa"),
}


def save_output(
    connection: DuckDBPyConnection, cache: BuildCache, node: DagNode, result: NodeResult, test_query: str | None
) -> None:
    """Write to Parquet a gold model that dbt left as a table or view, or the masked sample of `test_query`."""
    connection.execute(f"set file_search_path = {quote_literal(cache.path)}")  # dbt's working directory
    if node.is_gold and result.passed and not cache.get_paths(node):
        connection.sql(f"from {node.relation}").write_parquet(str(cache.get_path(node)))
    elif test_query:
        pii_scan.select_masked_sample(connection, test_query).write_parquet(str(cache.get_path(node)))


def check_privacy(cache: BuildCache, check: DagNode, thread_count: int) -> NodeResult:
    """Scan the gold table of `check` for PII, and write a sample of the findings. Skip a table that was not built."""
    (table,) = (load_nodes()[parent] for parent in check.parents)
    if table.id not in cache.cached_results:
        return NodeResult(status="skipped")
    with _get_scan_connection(thread_count).cursor() as connection:
        scan = pii_scan.scan_for_pii(
            disable_progress_bar(connection),
            cache.get_paths(table),
            is_registry=table.name == REGISTRY,
            has_private_lineage=any(_has_private_lineage(table, entity) for entity in PRIVATE_COLUMN_PATTERNS),
        )
    if scan.sample:
        pq.write_table(pa.Table.from_pylist(scan.sample), cache.get_path(check))
    return NodeResult(
        status="fail" if scan.is_blocking else "warn" if scan.finding_count else "pass",
        failure_count=scan.finding_count,
    )


@functools.cache
def _get_scan_connection(thread_count: int) -> DuckDBPyConnection:
    """Return a database with the masking macros. Creating it takes longer than scanning a small table."""
    return connect_duckdb(threads=thread_count, enable_external_file_cache=False).execute(read_shared_macros())


def _has_private_lineage(node: DagNode, entity: str) -> bool:
    """Return whether `node` or an ancestor names a private column of `entity`, bypassing the registry's masking."""
    if node.name in (REGISTRY, f"stg_rfb__{entity}") or not _reads_private_source(node, entity):
        return False
    names = find_identifiers(node.code.lower())
    return any(fnmatch(name, pattern) for name in names for pattern in PRIVATE_COLUMN_PATTERNS[entity]) or any(
        _has_private_lineage(load_nodes()[parent], entity) for parent in node.parents
    )


def _reads_private_source(node: DagNode, entity: str) -> bool:
    """Return whether the manifest has a path from `entity` to `node` that does not include the registry."""
    return node.name != REGISTRY and (
        ("rfb", entity) in node.sources
        or any(_reads_private_source(load_nodes()[parent], entity) for parent in node.parents)
    )
