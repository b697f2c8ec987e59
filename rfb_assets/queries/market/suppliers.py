"""Find the active establishments around a municipality whose main or secondary CNAE is a supplier CNAE."""

from string.templatelib import Template

from rfb_assets.queries.market.business_types import BUSINESS_TYPES
from rfb_assets.queries.market.competitors import MAX_LIST_ROWS
from rfb_assets.queries.market.metrics import build_municipality_condition
from rfb_assets.queries.market.peers import select_municipalities
from rfb_assets.queries.market.results import Activity, MarketStudy, Supplier, SupplierCount, Suppliers
from rfb_assets.queries.market.row_mapping import fetch_model, fetch_models
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.queries.sql_builder import Sql, build_in_condition
from rfb_assets.sql_files import load_sql
from rfb_assets.storage.duckdb_sql import quote_literal

# The id column and the name column of each area that contains the municipality.
AREA_COLUMNS = {
    "municipio": ("id_municipio", "municipio"),
    "microrregiao": ("id_microrregiao", "nome_microrregiao"),
    "mesorregiao": ("id_mesorregiao", "nome_mesorregiao"),
    "uf": ("uf", "nome_uf"),
}
RADIUS_FRACTIONS = (0.25, 0.5, 1)
DEFAULT_SUPPLIER_CODES = sorted({code for business_type in BUSINESS_TYPES for code in business_type.suppliers})
CACHE_KEY = "default_suppliers"
ACTIVE_ESTABLISHMENTS = """
    select sk_municipio, cnpj_completo, nome_fantasia, razao_social, alerta, cnae_principal, cnaes_secundarios
    from estabelecimentos where eh_ativa"""


def cache_default_suppliers(session: QuerySession) -> str:
    """Write the candidates for DEFAULT_SUPPLIER_CODES to Parquet once per release; return a query of that file.

    A server calls this function so that most studies avoid a scan of the registry's secondary CNAEs.
    """

    def write_file() -> str:
        path = quote_literal(session.database.temporary_directory / "suppliers.parquet")
        session.execute(t"""
            copy (from ({ACTIVE_ESTABLISHMENTS:sql}) where {_build_prefilter(DEFAULT_SUPPLIER_CODES)})
            to {path:sql} (format parquet, compression snappy, row_group_size 20480)""")
        return f"from read_parquet({path})"

    return session.database.cache.get_or_compute(CACHE_KEY, write_file)


def find_suppliers(
    session: QuerySession, activities: list[Activity], metrics_table: str, center: Row, radius_km: float
) -> Suppliers:
    """Count and list the suppliers of `activities`. `center` is the row of `metrics_table` at distance 0."""
    codes = [activity.codigo for activity in activities]
    municipality_ids = session.fetch_values(
        t"select id_municipio from {metrics_table:name} where uf = {center['uf']} or distancia_km <= {radius_km}"
    )
    establishments = t"""
        select sk_municipio, cnae_principal, cnaes_secundarios
        from ({_select_candidates(session, codes):sql}) where {build_municipality_condition(municipality_ids)}"""
    suppliers = _select_suppliers(codes, establishments)
    counts_table = session.create_table(
        "counts", load_sql(__name__, "supplier_counts", suppliers=suppliers, metrics_table=metrics_table)
    )

    def count_suppliers(area: str, name: str | None, km: float | None, condition: Sql) -> SupplierCount:
        query = t"""
            select {area} as area, {name} as nome, {km} as km, *, total - principal as secundario from (
                select coalesce(sum(principal), 0) as principal, coalesce(sum(total), 0) as total
                from {counts_table:name} where {condition:sql}
            )"""
        return fetch_model(session, SupplierCount, query)

    distances_km = sorted({radius_km * fraction for fraction in RADIUS_FRACTIONS})
    return Suppliers(
        cnaes=activities,
        por_area=[
            count_suppliers(area, center[name_column], None, t"{id_column:name} = {center[id_column]}")
            for area, (id_column, name_column) in AREA_COLUMNS.items()
        ],
        por_distancia=[count_suppliers("raio", None, km, t"distancia_km <= {km}") for km in distances_km],
        mais_proximos=_fetch_nearest_suppliers(session, codes, counts_table, radius_km),
    )


def select_supplier_list(session: QuerySession, study: MarketStudy) -> Template:
    """Select every supplier within the radius of `study`, nearest first. `study.fornecedores` must not be None."""
    assert study.fornecedores
    municipalities = (
        t"from ({select_municipalities(study.municipio.id_municipio)}) where distancia_km <= {study.raio_km}"
    )
    municipality_ids = session.fetch_values(t"select id_municipio {municipalities}")
    codes = [activity.codigo for activity in study.fornecedores.cnaes]
    return _select_supplier_list(session, codes, municipalities, municipality_ids)


def _select_candidates(session: QuerySession, codes: list[str]) -> str:
    is_cached = set(codes) <= set(DEFAULT_SUPPLIER_CODES) and CACHE_KEY in session.database.cache
    return cache_default_suppliers(session) if is_cached else ACTIVE_ESTABLISHMENTS


def _fetch_nearest_suppliers(
    session: QuerySession, codes: list[str], counts_table: str, radius_km: float
) -> list[Supplier]:
    """Return the first MAX_LIST_ROWS suppliers. Text columns are read only for their municipalities, for speed."""
    rows = session.fetch_rows(t"""
        select
            id_municipio, principal,
            coalesce(sum(total) over (order by distancia_km range unbounded preceding exclude group), 0) as nearer_count
        from {counts_table:name} where distancia_km <= {radius_km} qualify nearer_count < {MAX_LIST_ROWS}""")
    main_activity_only = all(row["nearer_count"] + row["principal"] >= MAX_LIST_ROWS for row in rows)
    municipality_ids = [row["id_municipio"] for row in rows]
    query = _select_supplier_list(
        session, codes, f"from {counts_table}", municipality_ids, main_activity_only=main_activity_only
    )
    return fetch_models(session, Supplier, t"{query} limit {MAX_LIST_ROWS}")


def _select_supplier_list(
    session: QuerySession,
    codes: list[str],
    municipalities: Sql,
    municipality_ids: list[int],
    *,
    main_activity_only: bool = False,
) -> Template:
    """Select the suppliers of `codes` in `municipality_ids`, with the names and distances in `municipalities`."""
    establishments = t"""
        select
            sk_municipio, cnpj_completo, nome_fantasia, razao_social, alerta, cnae_principal,
            {"null::varchar" if main_activity_only else "cnaes_secundarios":sql} as cnaes_secundarios
        from ({_select_candidates(session, codes):sql}) where {build_in_condition("sk_municipio", municipality_ids)}"""
    suppliers = _select_suppliers(codes, establishments)
    return load_sql(__name__, "supplier_list", suppliers=suppliers, municipalities=municipalities)


def _select_suppliers(codes: list[str], establishments: Sql) -> Template:
    return load_sql(
        __name__, "suppliers", establishments=establishments, codes=codes, prefilter=_build_prefilter(codes)
    )


def _build_prefilter(codes: list[str]) -> Template:
    """Return a condition that matches a superset of the suppliers of `codes`, without splitting `cnaes_secundarios`."""
    # `cnaes_secundarios` is unnormalized source text, in which a code may lack its leading zero.
    pattern = "|".join(code.lstrip("0") for code in codes)
    return t"({build_in_condition('cnae_principal', codes)} or regexp_matches(cnaes_secundarios, {pattern}))"
