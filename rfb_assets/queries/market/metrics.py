"""The per-municipality relations that rankings and studies share. transform/macros/definitions.sql has the formulas."""

from collections.abc import Iterable
from itertools import groupby
from string.templatelib import Template

from rfb_assets.queries.market.peers import select_estimates, select_municipalities
from rfb_assets.queries.market.results import Market
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql, build_in_condition, join_with_or
from rfb_assets.sql_files import load_sql

IDS_PER_STATE = 100_000  # the first two digits of a 7-digit IBGE id identify the state
# Significant shortfalls rank by probability, because a large city's marginal shortfall always has the largest deficit.
RANKING_ORDER = """
    case avaliacao when 'carente' then 1 when 'na_media' then 2 when 'concorrido' then 3 else 4 end,
    case when avaliacao = 'carente' then probabilidade end, deficit desc"""


def build_market_condition(market: Market) -> Template:
    return build_in_condition("sk_cnae", map(int, market.codes))


def build_municipality_condition(municipality_ids: Iterable[int]) -> Template:
    """Return a condition that matches a superset of `municipality_ids`, as one id range per state.

    The registry is clustered by municipality, so the ranges let DuckDB skip most row groups.
    """
    ids_by_state = [
        list(ids)
        for _, ids in groupby(sorted(municipality_ids), lambda municipality_id: municipality_id // IDS_PER_STATE)
    ]
    if not ids_by_state:
        return t"false"
    ranges = join_with_or(t"sk_municipio between {ids[0]} and {ids[-1]}" for ids in ids_by_state)
    return t"sk_municipio between {ids_by_state[0][0]} and {ids_by_state[-1][-1]} and {ranges}"


def create_metrics_table(session: QuerySession, market: Market, center_id: int | None) -> str:
    """Return a temporary table with the metrics of `market` in every municipality, and distances from `center_id`."""
    session.attach_tables("mart_concorrencia_municipio", "bridge_municipio_vizinho")
    counts_table = session.create_table(
        "counts",
        t"""
        select sk_municipio, sum(ativos)::bigint as ativos
        from mart_concorrencia_municipio where {build_market_condition(market)} group by all""",
    )
    estimates = select_estimates(session, dict(session.execute(f"from {counts_table}").fetchall()))
    municipalities = select_municipalities(center_id)
    return session.create_table(
        "metrics",
        load_sql(__name__, "metrics", municipalities=municipalities, counts_table=counts_table, estimates=estimates),
    )


def select_ranks(metrics_table: str, area_condition: Sql) -> Template:
    """Select the rows of `metrics_table` that meet `area_condition`, with their rank. `sem_base` rows have no rank."""
    return t"""
        select *, case when avaliacao <> 'sem_base' then rank() over (order by {RANKING_ORDER:sql}) end as posicao
        from {metrics_table:name} where {area_condition:sql}"""


def select_events(establishments: Sql, group_keys: str) -> Template:
    """Select the recent openings, recent closings and survival counts of `establishments`, grouped by `group_keys`."""
    return load_sql(__name__, "events", establishments=establishments, group_keys=group_keys)


def select_ranked_municipalities(ranking: Sql, metrics_table: str, events_table: str) -> Template:
    """Select the fields of a RankedMunicipality for each row of `ranking`, which is a subset of `select_ranks`."""
    return load_sql(
        __name__, "ranked_municipalities", ranking=ranking, metrics_table=metrics_table, events_table=events_table
    )
