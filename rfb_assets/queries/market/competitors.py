"""The establishments of one market in one municipality."""

from dataclasses import fields
from string.templatelib import Template

from rfb_assets.queries.market.metrics import build_market_condition
from rfb_assets.queries.market.results import Competitor, Competitors, DistrictCounts, Market, MarketStudy, SizeCounts
from rfb_assets.queries.market.row_mapping import fetch_models
from rfb_assets.queries.mei import OPENED_AS_MEI
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql
from rfb_assets.sql_files import load_sql

MAX_LIST_ROWS = 12
# A bairro with no competitor is listed only with this share of active establishments. Smaller ones are often typos.
MIN_DISTRICT_SHARE = 0.002
# The filter and sort order of each list, over the columns of `select_competitors`.
COMPETITOR_LISTS = {
    "antigos": "where eh_ativa order by is_in_calendar(dat_inicio_atividade, ref()) desc, dat_inicio_atividade",
    "abertos": "where is_recent(dat_inicio_atividade, ref()) order by dat_inicio_atividade desc",
    "fechados": "where is_recent_closing(sk_situacao_cadastral, dat_situacao, ref()) order by dat_situacao desc",
}


def select_competitors(market: Market, municipality_id: int) -> Template:
    return load_sql(
        __name__,
        "competitors",
        municipality_id=municipality_id,
        market_condition=build_market_condition(market),
        mei_at_opening=OPENED_AS_MEI,
    )


def summarize_competitors(
    session: QuerySession, competitors_table: str, market: Market, municipality_id: int
) -> Competitors:
    """Return the counts and the truncated lists of `competitors_table`, which has the rows of `select_competitors`."""
    (totals,) = session.fetch_rows(load_sql(__name__, "competitor_totals", competitors_table=competitors_table))
    counts_by_code = session.execute(f"select cnae, count(*) from {competitors_table} where eh_ativa group by cnae")
    districts_query = load_sql(
        __name__,
        "district_counts",
        competitors_table=competitors_table,
        municipality_id=municipality_id,
        min_share=MIN_DISTRICT_SHARE,
    )

    def fetch_list(list_name: str) -> list[Competitor]:
        query = _select_list(f"from {competitors_table}", list_name)
        return fetch_models(session, Competitor, t"{query} limit {MAX_LIST_ROWS:sql}")

    return Competitors(
        **totals,
        por_cnae=dict.fromkeys(market.codes, 0) | dict(counts_by_code.fetchall()),
        por_porte=fetch_models(
            session, SizeCounts, load_sql(__name__, "size_counts", competitors_table=competitors_table)
        ),
        por_bairro=fetch_models(session, DistrictCounts, districts_query),
        mais_antigos=fetch_list("antigos"),
        abertos_recentemente=fetch_list("abertos"),
        encerrados_recentemente=fetch_list("fechados"),
    )


def select_competitor_list(study: MarketStudy, list_name: str) -> Template:
    """Select every row of the list `list_name`, which `study` holds truncated."""
    return _select_list(select_competitors(study.mercado, study.municipio.id_municipio), list_name)


def _select_list(competitors: Sql, list_name: str) -> Template:
    columns = ", ".join(field.name for field in fields(Competitor))
    return t"select {columns:sql} from ({competitors:sql}) {COMPETITOR_LISTS[list_name]:sql} nulls last, cnpj"
