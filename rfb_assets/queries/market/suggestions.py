"""The `suggest` query: every interpretation of a phrase is scored on one scale, and they are ranked together."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from rfb_assets.identifiers import CNPJ_LENGTH, ROOT_LENGTH, format_cnae, format_cnpj
from rfb_assets.queries.market.cnpj_suggestions import extract_cnpj, find_by_cnpj_prefix, has_wrong_check_digits
from rfb_assets.queries.market.establishment_suggestions import find_by_name
from rfb_assets.queries.market.gaps import load_region_estimates
from rfb_assets.queries.market.location_catalog import Location, LocationMatchType, load_location_catalog
from rfb_assets.queries.market.market_catalog import load_market_catalog
from rfb_assets.queries.market.market_scores import MISSPELLED_SCORE, score_markets
from rfb_assets.queries.market.peers import load_regions
from rfb_assets.queries.market.phrase_parser import LocatedSubject, split_phrase
from rfb_assets.queries.market.requests import SuggestRequest
from rfb_assets.queries.market.results import Market, Suggestion
from rfb_assets.queries.market.suppliers import cache_default_suppliers
from rfb_assets.queries.market.text_normalization import normalize_text
from rfb_assets.queries.session import QuerySession, Row

MAX_PER_TYPE = 4
MAX_SPLITS = 3
MIN_QUERY_LENGTH, MIN_NAME_QUERY_LENGTH = 2, 3
# Nearly every word is the name of some establishment, so an exact name ranks below a misspelled business type.
NAME_WEIGHT = 0.85
# The search of every name has a fixed score, so that it precedes the low-confidence interpretations.
NAME_SEARCH_SCORE = 0.5
MIN_SCORE = 0.35
MIN_RELATIVE_SCORE = 0.8  # a location is combined only with the markets that score this share of the best

type ScoredSuggestion = tuple[float, Suggestion]


def get_suggestions(session: QuerySession, request: SuggestRequest) -> list[Suggestion]:
    """Return the suggestions for `request.words`, best first."""
    raw_text, text = request.words.strip(), normalize_text(request.words)
    if len(text) < MIN_QUERY_LENGTH:
        return []
    if cnpj := extract_cnpj(raw_text):
        return _suggest_by_cnpj(session, cnpj)
    candidates = [(NAME_SEARCH_SCORE, Suggestion("busca", raw_text))]
    if municipality := load_location_catalog(session).find_by_code(raw_text):
        candidates.append((1, _build_location_suggestion(municipality)))
    return _rank_suggestions([*candidates, *_interpret_phrase(session, raw_text, text)])


def warm_suggestion_cache(session: QuerySession) -> None:
    """Fill the release's cache. Without the cache, the first suggestions and studies are slower."""
    get_suggestions(session, SuggestRequest(words="zzz"))
    cache_default_suppliers(session)
    for region in load_regions(session):
        load_region_estimates(session, region)


def _rank_suggestions(candidates: list[ScoredSuggestion]) -> list[Suggestion]:
    """Return the distinct `candidates` by descending score, with at most MAX_PER_TYPE of each type."""
    ranked = sorted(candidates, key=lambda candidate: -candidate[0])
    type_counts: Counter[str] = Counter()
    suggestions = []
    for suggestion in dict.fromkeys(suggestion for score, suggestion in ranked if score >= MIN_SCORE):
        type_counts[suggestion.tipo] += 1
        if type_counts[suggestion.tipo] <= MAX_PER_TYPE:
            suggestions.append(suggestion)
    return suggestions


def _interpret_phrase(session: QuerySession, raw_text: str, text: str) -> Iterator[ScoredSuggestion]:
    """Yield `text` as a location, a market and a name, and then as a market or a name within a location."""
    markets, locations = load_market_catalog(session), load_location_catalog(session)
    yield from ((match.score, _build_location_suggestion(match.location)) for match in locations.search(text))
    yield from ((score, _build_market_suggestion(market)) for score, market in score_markets(markets, text))
    yield from _suggest_by_name(session, raw_text)
    is_name_searched = False
    for split in split_phrase(text, locations)[:MAX_SPLITS]:
        scored_markets = score_markets(markets, split.subject)
        for market_score, market in scored_markets:
            if market_score < MIN_RELATIVE_SCORE * scored_markets[0][0]:
                break
            for location_score, match in split.locations:
                yield market_score * location_score, _build_market_suggestion(market, match.location)
        is_market = bool(scored_markets) and scored_markets[0][0] >= MISSPELLED_SCORE
        if not (is_market or is_name_searched) and split.locations[0][1].match_type is LocationMatchType.EXACT:
            is_name_searched = True  # one more index search at most, which bounds the latency
            yield from _suggest_by_located_name(session, split)


def _suggest_by_name(session: QuerySession, text: str, location: Location | None = None) -> list[ScoredSuggestion]:
    if len(text) < MIN_NAME_QUERY_LENGTH:
        return []
    municipality_id, uf = (location.municipality_id, location.uf) if location else (None, None)
    rows = find_by_name(session, text, MAX_PER_TYPE, municipality_id=municipality_id, uf=uf)
    return [(NAME_WEIGHT * row["pontuacao"], _build_establishment_suggestion(session, row)) for row in rows]


def _suggest_by_located_name(session: QuerySession, split: LocatedSubject) -> Iterator[ScoredSuggestion]:
    location = split.locations[0][1].location
    for score, suggestion in _suggest_by_name(session, split.subject, location):
        yield score * split.score, suggestion
    search = Suggestion("busca", split.subject, location.label, id_municipio=location.municipality_id, uf=location.uf)
    yield NAME_SEARCH_SCORE * split.score, search


def _suggest_by_cnpj(session: QuerySession, cnpj: str) -> list[Suggestion]:
    """Return the establishments that start with `cnpj`. A root is suggested as its whole company."""
    label = format_cnpj(cnpj) if len(cnpj) == CNPJ_LENGTH else cnpj
    if has_wrong_check_digits(cnpj):
        rows = find_by_cnpj_prefix(session, cnpj[:-2], 1)
        invalid_suggestion = Suggestion("cnpj_invalido", label, cnpj=cnpj)
        return [invalid_suggestion, *(_build_establishment_suggestion(session, row) for row in rows)]
    if not (rows := find_by_cnpj_prefix(session, cnpj, MAX_PER_TYPE)):
        return [Suggestion("empresa", label, cnpj=cnpj)]  # the company page explains why the CNPJ has no record
    suggestions = [_build_establishment_suggestion(session, row) for row in rows]
    if len(cnpj) == ROOT_LENGTH and len(rows) > 1:
        suggestions.insert(0, Suggestion("raiz", rows[0]["razao_social"] or label, cnpj=cnpj))
    return suggestions


def _build_market_suggestion(market: Market, location: Location | None = None) -> Suggestion:
    suggestion = Suggestion("mercado", market.nome, ", ".join(map(format_cnae, market.codes)), market.chave)
    if location is None:
        return suggestion
    suggestion = replace(suggestion, detalhe=location.label, id_municipio=location.municipality_id, uf=location.uf)
    return replace(suggestion, tipo="estudo") if location.municipality_id else suggestion


def _build_location_suggestion(location: Location) -> Suggestion:
    if location.municipality_id is None:
        return Suggestion("estado", location.label, uf=location.uf)
    return Suggestion("municipio", location.label, id_municipio=location.municipality_id, uf=location.uf)


def _build_establishment_suggestion(session: QuerySession, row: Row) -> Suggestion:
    municipality = load_location_catalog(session).municipalities.get(row["sk_municipio"])
    cnpj = format_cnpj(row["cnpj"])
    detail = f"{cnpj} · {municipality.label}" if municipality else cnpj
    return Suggestion("empresa", row["nome"] or cnpj, detail, cnpj=row["cnpj"])
