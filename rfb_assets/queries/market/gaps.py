"""The `gaps` query: rank the business types of one municipality, the most under-served first."""

import numpy as np

from rfb_assets.queries.market.business_types import BUSINESS_TYPES
from rfb_assets.queries.market.count_model import CountEstimates
from rfb_assets.queries.market.market_catalog import load_market_catalog
from rfb_assets.queries.market.metrics import RANKING_ORDER
from rfb_assets.queries.market.negative_binomial import Counts
from rfb_assets.queries.market.peers import Region, fetch_municipality, load_regions
from rfb_assets.queries.market.requests import GapsRequest
from rfb_assets.queries.market.results import Gap, Gaps, Market
from rfb_assets.queries.resolvers import find_municipality, find_state
from rfb_assets.queries.session import QuerySession

type MarketEstimates = tuple[Market, Counts, CountEstimates]


def find_market_gaps(session: QuerySession, request: GapsRequest) -> Gaps:
    states = [find_state(session, request.uf)] if request.uf else []
    municipality_id = find_municipality(session, request.municipio, states)
    region = next((region for region in load_regions(session) if municipality_id in region.municipality_ids), None)
    return Gaps(
        municipio=fetch_municipality(session, municipality_id),
        mercados=_rank_gaps(session, region, region.municipality_ids.index(municipality_id)) if region else [],
    )


def load_region_estimates(session: QuerySession, region: Region) -> list[MarketEstimates]:
    """Return the estimates in `region` of every business type with `is_in_gaps`, cached per release."""
    cache_key = "region_estimates", region.municipality_ids[0]
    return session.database.cache.get_or_compute(cache_key, lambda: _estimate_markets(session, region))


def _estimate_markets(session: QuerySession, region: Region) -> list[MarketEstimates]:
    markets = [
        market
        for business_type, market in zip(
            BUSINESS_TYPES, load_market_catalog(session).business_type_markets, strict=True
        )
        if business_type.is_in_gaps
    ]
    return [
        (market, counts, estimates)
        for market, counts in zip(markets, _count_establishments(session, region, markets), strict=True)
        if (estimates := region.model.estimate_market(counts))
    ]


def _count_establishments(session: QuerySession, region: Region, markets: list[Market]) -> Counts:
    """Return the active establishment counts, with a row per market and a column per municipality of `region`."""
    indexes, codes = zip(
        *((index, int(code)) for index, market in enumerate(markets) for code in market.codes), strict=True
    )
    ids = region.municipality_ids
    session.attach_tables("mart_concorrencia_municipio")
    columns = session.execute(t"""
        select market_index, sk_municipio, sum(ativos)::bigint as ativos
        from mart_concorrencia_municipio
        join (select unnest({list(indexes)}) as market_index, unnest({list(codes)}) as sk_cnae) using (sk_cnae)
        semi join (from dim_municipio where populacao > 0) using (sk_municipio)
        where sk_municipio between {ids[0]} and {ids[-1]} group by all""").fetchnumpy()
    counts = np.zeros((len(markets), len(ids)), dtype=np.int64)
    counts[columns["market_index"], np.searchsorted(ids, columns["sk_municipio"])] = columns["ativos"]
    return counts


def _rank_gaps(session: QuerySession, region: Region, municipality_index: int) -> list[Gap]:
    gaps = [
        Gap(
            mercado=market,
            ativos=int(counts[municipality_index]),
            esperados=float(estimates.expected_counts[municipality_index]),
            deficit=float(estimates.expected_counts[municipality_index] - counts[municipality_index]),
            probabilidade=float(estimates.lower_tail_probabilities[municipality_index]),
            avaliacao=estimates.assessments[municipality_index],
        )
        for market, counts, estimates in load_region_estimates(session, region)
    ]
    sorted_indexes = session.fetch_values(t"""
        select gap_index from (
            select
                unnest(range({len(gaps)})) as gap_index,
                unnest({[gap.avaliacao for gap in gaps]}::varchar[]) as avaliacao,
                unnest({[gap.probabilidade for gap in gaps]}::double[]) as probabilidade,
                unnest({[gap.deficit for gap in gaps]}::double[]) as deficit
        ) order by {RANKING_ORDER:sql}, gap_index""")
    return [gaps[gap_index] for gap_index in sorted_indexes]
