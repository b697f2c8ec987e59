"""The `study` query: one market in one municipality."""

from rfb_assets.queries.market import metrics
from rfb_assets.queries.market.activities import find_market
from rfb_assets.queries.market.business_types import find_type_by_codes
from rfb_assets.queries.market.competitors import select_competitors, summarize_competitors
from rfb_assets.queries.market.market_catalog import load_market_catalog
from rfb_assets.queries.market.requests import StudyRequest
from rfb_assets.queries.market.results import (
    Activity,
    AnnualEvents,
    CheckSummary,
    DensityRank,
    Market,
    MarketArea,
    MarketStudy,
    NearbyMunicipality,
    RankedMunicipality,
    SimilarMunicipalities,
    StateSummary,
    SurvivalGroup,
)
from rfb_assets.queries.market.row_mapping import fetch_model, fetch_models
from rfb_assets.queries.market.suppliers import find_suppliers
from rfb_assets.queries.mei import OPENED_AS_MEI
from rfb_assets.queries.resolvers import find_municipality, find_state
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.sql_files import load_sql
from rfb_assets.storage.audit_trail import TEST_HISTORY

DENSEST_MUNICIPALITY_COUNT = 8
SIMILAR_MUNICIPALITY_COUNT = 10
EVENT_YEAR_COUNT = 15


def build_market_study(session: QuerySession, request: StudyRequest) -> MarketStudy:
    """Return the study for `request`. Omitted fields default to the case in the settings."""
    settings = session.settings
    market = find_market(session, request.cnae or [settings.caso_cnae_alvo])
    state = request.uf if request.municipio else settings.caso_uf
    states = [find_state(session, state)] if state else []
    municipality_id = find_municipality(session, request.municipio or settings.caso_municipio, states)
    radius_km = settings.raio_fornecedores_km if request.raio is None else request.raio
    supplier_activities = _resolve_supplier_activities(session, request, market)

    metrics_table = metrics.create_metrics_table(session, market, municipality_id)
    competitors_table = session.create_table("competitors", select_competitors(market, municipality_id))
    events_table = session.create_table(
        "events", metrics.select_events(f"from {competitors_table}", "sk_municipio, opened_as_mei")
    )
    (center,) = session.fetch_rows(t"""
        select *, recent_period_start(ref()) as recentes_desde
        from {metrics_table:name} where id_municipio = {municipality_id}""")
    state_ranks = metrics.select_ranks(metrics_table, t"uf = {center['uf']}")
    municipality_query = metrics.select_ranked_municipalities(
        t"from ({state_ranks}) where id_municipio = {municipality_id}", metrics_table, events_table
    )
    similar_query = load_sql(
        __name__,
        "similar_municipalities",
        metrics_table=metrics_table,
        municipality_id=municipality_id,
        row_limit=SIMILAR_MUNICIPALITY_COUNT,
    )
    years_query = load_sql(__name__, "annual_events", competitors_table=competitors_table, year_count=EVENT_YEAR_COUNT)
    return MarketStudy(
        mercado=market,
        municipio=fetch_model(session, RankedMunicipality, municipality_query),
        ano_populacao=center["ano_populacao"],
        raio_km=radius_km,
        data_referencia=session.release.reference_date,
        recentes_desde=center["recentes_desde"],
        semelhantes=fetch_model(session, SimilarMunicipalities, similar_query),
        concorrentes=summarize_competitors(session, competitors_table, market, municipality_id),
        estado=_summarize_state(session, metrics_table, center),
        arredores=_summarize_market_area(session, metrics_table, municipality_id, radius_km),
        sobrevivencia=_fetch_survival_groups(session, events_table, market, municipality_id),
        anos=fetch_models(session, AnnualEvents, years_query),
        fornecedores=find_suppliers(session, supplier_activities, metrics_table, center, radius_km)
        if supplier_activities
        else None,
        verificacoes=_fetch_check_results(session),
    )


def _resolve_supplier_activities(session: QuerySession, request: StudyRequest, market: Market) -> list[Activity]:
    if request.fornecedores:
        return find_market(session, request.fornecedores, "fornecedores").cnaes
    catalog, business_type = load_market_catalog(session), find_type_by_codes(market.codes)
    # CASO_CNAES_FORNECEDORES applies only to the market of CASO_CNAE_ALVO.
    if market.codes == [session.settings.caso_cnae_alvo]:
        return [catalog.get_activity(code) for code in session.settings.caso_cnaes_fornecedores]
    codes = business_type.suppliers if business_type else ()
    return [catalog.get_activity(code) for code in codes if code in catalog.descriptions]


def _summarize_state(session: QuerySession, metrics_table: str, center: Row) -> StateSummary:
    ranks_query = t"""
        select *, rank() over (order by ativos_por_10k_hab desc) as posicao
        from {metrics_table:name} where uf = {center["uf"]} and ativos_por_10k_hab > 0 order by posicao, id_municipio"""
    ranks = fetch_models(session, DensityRank, ranks_query)
    (totals,) = session.fetch_rows(t"""
        select
            count(*) as municipios, sum(ativos) as ativos,
            per_10k_residents(sum(ativos) filter (populacao > 0), sum(populacao)) as ativos_por_10k_hab
        from {metrics_table:name} where uf = {center["uf"]}""")
    center_ranks = [rank for rank in ranks if rank.id_municipio == center["id_municipio"]]
    return StateSummary(
        uf=center["uf"],
        nome=center["nome_uf"],
        **totals,
        classificados=len(ranks),
        posicao=center_ranks[0].posicao if center_ranks else None,
        mais_densos=list(dict.fromkeys(ranks[:DENSEST_MUNICIPALITY_COUNT] + center_ranks)),
    )


def _summarize_market_area(
    session: QuerySession, metrics_table: str, municipality_id: int, radius_km: float
) -> MarketArea:
    area_table = session.create_table(
        "area",
        load_sql(
            __name__, "market_area", metrics_table=metrics_table, municipality_id=municipality_id, radius_km=radius_km
        ),
    )
    (center,) = session.fetch_rows(t"""
        select
            ativos_por_mil_domicilios, ativos_area_por_mil_domicilios, regiao_metropolitana,
            ativos_regiao_metropolitana, eh_vazio_de_mercado
        from {area_table:name} where id_municipio = {municipality_id}""")
    nearby_query = t"from {area_table:name} where id_municipio <> {municipality_id} order by distancia_km, id_municipio"
    return MarketArea(**center, municipios=fetch_models(session, NearbyMunicipality, nearby_query))


def _fetch_survival_groups(
    session: QuerySession, events_table: str, market: Market, municipality_id: int
) -> list[SurvivalGroup]:
    first_id = municipality_id - municipality_id % metrics.IDS_PER_STATE
    state_cohort = t"""
        from estabelecimentos
        where sk_municipio between {first_id} and {first_id + metrics.IDS_PER_STATE - 1}
            and {metrics.build_market_condition(market)} and is_in_survival_cohort(dat_inicio_atividade, ref())"""
    state_events = metrics.select_events(state_cohort, f"{OPENED_AS_MEI} as opened_as_mei")
    query = load_sql(__name__, "survival_groups", events_table=events_table, state_events=state_events)
    return fetch_models(session, SurvivalGroup, query)


def _fetch_check_results(session: QuerySession) -> list[CheckSummary]:
    """Return each check's last result before the release was published. Results may come from several runs."""
    if TEST_HISTORY not in session.gold.tables:
        return []
    session.attach_tables(TEST_HISTORY)
    query = t"""
        from {TEST_HISTORY:name}
        where mes_referencia = {str(session.release.month)} and status <> 'skipped'
            and executado_em <= {session.release.released_at.replace(tzinfo=None)}
        qualify row_number() over (partition by nome_teste order by executado_em desc) = 1
        order by falhas desc, nome_teste"""
    return fetch_models(session, CheckSummary, query)
