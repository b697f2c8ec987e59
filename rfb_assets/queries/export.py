"""Export the establishments that match filters, as records or as a star schema."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from rfb_assets.queries.engine import DIMENSIONS
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.filters import ResolvedFilters
from rfb_assets.queries.output_files.writers import atomic_output, copy_parquet
from rfb_assets.queries.past_months import open_month
from rfb_assets.queries.record import get_record_notes, select_records
from rfb_assets.queries.requests import ExportRequest
from rfb_assets.queries.result import LazyTable, QueryResult
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sorting import build_order_clause, list_sort_columns, select_columns
from rfb_assets.queries.sql_builder import Sql
from rfb_assets.storage.catalog import SUMMARY, VERSION_FILE, Release, ReleaseMetadata

FACT = "fct_estabelecimentos"
BRIDGE = "bridge_estabelecimento_cnae_secundario"
UNFILTERED_TABLES = ("dim_data", "bridge_municipio_vizinho")
TAX_OPTION_COLUMNS = ("opcao_simples", "opcao_mei")
POWER_BI_LIMIT_BYTES = 10**9


@dataclass(frozen=True)
class StarExport:
    row_counts: dict[str, int]
    byte_count: int
    notes: list[str]
    release: Release

    @property
    def establishment_count(self) -> int:
        return self.row_counts[FACT]


def export_establishments(session: QuerySession, request: ExportRequest) -> QueryResult:
    resolved = ResolvedFilters(session, request)
    registry = "registry_with_positions" if "posicao" in list_sort_columns(request.ordenar) else "estabelecimentos"
    query = select_records(t"(from {registry:sql} where {resolved.registry_condition})")
    table = LazyTable(session, t"{query} {build_order_clause(request.ordenar):sql}")
    return QueryResult(select_columns(table, request.colunas), resolved.notes + get_record_notes(session))


def write_star(session: QuerySession, request: ExportRequest, directory: Path) -> StarExport:
    """Write one Parquet file for each table to `directory`, without changing its other files."""
    if directory.exists() and not directory.is_dir():
        raise AnswerError(Code.INVALID, f"{directory} is a file, but a star schema requires a directory.", "out")
    session = open_month(session, request.month)
    session.request = request
    if field := "ordenar" if request.ordenar else "colunas" if request.colunas else None:
        raise AnswerError(Code.INVALID, f"A star schema has fixed tables: expected either star or {field}.", field)
    resolved = ResolvedFilters(session, request)
    queries = _build_star_queries(session, resolved)
    paths = {table: directory / f"{table}.parquet" for table in queries}
    # No file is renamed to its final path until every file is written.
    with ExitStack() as outputs:
        row_counts = {
            table: copy_parquet(LazyTable(session, query), outputs.enter_context(atomic_output(paths[table])))
            for table, query in queries.items()
        }
        metadata = session.release.model_dump_json(indent=2, include=set(ReleaseMetadata.model_fields))
        outputs.enter_context(atomic_output(directory / VERSION_FILE)).write_text(metadata, encoding="utf-8")
    byte_count = sum(path.stat().st_size for path in paths.values())
    if SUMMARY not in row_counts:
        # A summary file that is already in `directory` comes from an earlier export, whose filters may differ.
        (directory / f"{SUMMARY}.parquet").unlink(missing_ok=True)
    if resolved.summary_condition is None:
        resolved.notes.append(f"{SUMMARY} is left out: it has no column for one of these filters.")
    if byte_count > POWER_BI_LIMIT_BYTES:
        resolved.notes.append("That is over Power BI's 1 GB limit. Narrow the filters to fit it.")
    return StarExport(row_counts, byte_count, resolved.notes, session.release)


def _build_star_queries(session: QuerySession, resolved: ResolvedFilters) -> dict[str, Sql]:
    session.attach_tables(FACT, *UNFILTERED_TABLES)
    matching_rows = t"from estabelecimentos where {resolved.registry_condition}"
    # An unknown option is NULL in the registry, and false in the fact table, whose flags are never NULL.
    columns = [
        f"{name} is true as {name}" if name in TAX_OPTION_COLUMNS else name for name in session.get_column_types(FACT)
    ]
    queries: dict[str, Sql] = {
        FACT: t"select {', '.join(columns):sql} {matching_rows}",
        # Filtering the stored bridge table would require a full scan of that table.
        BRIDGE: t"""
            with selected as not materialized ({matching_rows})
            from select_secondary_cnae_bridge('selected')""",
        **{table: f"from {table}" for table in (*DIMENSIONS, *UNFILTERED_TABLES)},
    }
    if resolved.summary_condition is not None and SUMMARY in session.gold.tables:
        session.attach_tables(SUMMARY)
        queries[SUMMARY] = t"""
            from {SUMMARY:name} where {resolved.summary_condition} and mes_referencia <= {str(session.release.month)}"""
    return queries
