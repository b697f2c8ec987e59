"""The `where` query: rank the municipalities of an area, the most under-served first."""

from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.market import metrics
from rfb_assets.queries.market.activities import find_market
from rfb_assets.queries.market.peers import fetch_municipality
from rfb_assets.queries.market.requests import WhereRequest
from rfb_assets.queries.market.results import Market, RankedMunicipality, Ranking, Survival
from rfb_assets.queries.market.row_mapping import fetch_model, fetch_models
from rfb_assets.queries.resolvers import find_center, find_state
from rfb_assets.queries.result import LazyTable
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import build_in_condition, join_with_and
from rfb_assets.sql_files import load_sql


def rank_municipalities(session: QuerySession, request: WhereRequest) -> Ranking:
    return build_ranking_with_table(session, request)[0]


def build_ranking_with_table(session: QuerySession, request: WhereRequest) -> tuple[Ranking, LazyTable]:
    """Return the ranking for `request`, and its rows as a flat table for export."""
    session.request = request
    market = find_market(session, request.cnae)
    states = list(dict.fromkeys(find_state(session, text) for text in request.uf))
    center_id = find_center(session, request.perto_de, states) if request.perto_de is not None else None
    area_condition = join_with_and(
        [
            build_in_condition("uf", states) if states else "true",
            t"distancia_km <= {request.raio}" if center_id else "true",
        ]
    )

    metrics_table = metrics.create_metrics_table(session, market, center_id)
    ranks_table = session.create_table("ranks", metrics.select_ranks(metrics_table, area_condition))
    if not (municipality_ids := session.fetch_values(f"select id_municipio from {ranks_table}")):
        message = f"Expected at least one municipality in the area, got none for uf={states}, raio={request.raio}."
        raise AnswerError(Code.UNKNOWN, message, "raio" if center_id else "uf")
    (totals,) = session.fetch_rows(f"""
        select
            sum(ativos) as ativos, count(*) filter (avaliacao = 'carente') as carentes,
            recent_period_start(ref()) as recentes_desde
        from {ranks_table}""")
    events_table = _create_events_table(session, market, municipality_ids, ranks_table)
    row_limit = request.limit or len(municipality_ids)
    top_rows = t"from {ranks_table:name} order by posicao nulls last, id_municipio limit {row_limit}"
    ranking_table = session.create_table(
        "ranking", metrics.select_ranked_municipalities(top_rows, metrics_table, events_table)
    )
    survival_query = f"select unnest(summarize_survival(3, survival_counts_3)) from {events_table}"
    ranking = Ranking(
        mercado=market,
        ufs=states,
        centro=fetch_municipality(session, center_id) if center_id else None,
        raio_km=request.raio,
        **totals,
        sobrevivencia=fetch_model(session, Survival, survival_query),
        municipios=fetch_models(session, RankedMunicipality, f"from {ranking_table}"),
    )
    export_query = load_sql(
        __name__,
        "ranking_export",
        ranking_table=ranking_table,
        location_columns="distancia_km, id_municipio_ibge" if center_id else "id_municipio_ibge",
        market_codes=",".join(market.codes),
    )
    return ranking, LazyTable(session, export_query)


def _create_events_table(session: QuerySession, market: Market, municipality_ids: list[int], ranks_table: str) -> str:
    establishments = t"""
        from estabelecimentos
        where {metrics.build_municipality_condition(municipality_ids)} and {metrics.build_market_condition(market)}"""
    events = metrics.select_events(establishments, "sk_municipio")
    return session.create_table("events", load_sql(__name__, "ranking_events", events=events, ranks_table=ranks_table))
