"""Score a text as the name or the CNAE code of a market, from 0 to 1."""

import re
from functools import cache

from rfb_assets.queries.market.activities import extract_digits
from rfb_assets.queries.market.business_types import BUSINESS_TYPES
from rfb_assets.queries.market.market_catalog import MarketCatalog, MatchQuality
from rfb_assets.queries.market.results import Market
from rfb_assets.queries.market.spelling import SpellingIndex
from rfb_assets.queries.market.text_normalization import GENERIC_TERMS, Phrase, to_singular

MAX_MARKETS = 4
SCORES_BY_QUALITY = {
    MatchQuality.NAME: 1.0,
    MatchQuality.STEMS: 0.9,
    MatchQuality.WITHIN_TYPE: 0.83,
    MatchQuality.TYPE_PREFIX: 0.82,
    MatchQuality.WITHIN_DESCRIPTION: 0.75,
    MatchQuality.DESCRIPTION_PREFIX: 0.6,
    MatchQuality.FUZZY: 0.4,
}
CODE_SCORE, HOMOPHONE_SCORE, MISSPELLED_SCORE = 0.95, 0.91, 0.87
CONJUNCTION_WEIGHT = 0.9
# A business type among other words scores PARTIAL_SCORE, plus COVERAGE_WEIGHT times its share of the words.
PARTIAL_SCORE, COVERAGE_WEIGHT = 0.53, 0.2
MAX_TYPE_WORDS = 3
# These words of a question such as "onde abrir uma padaria no Brasil" name neither a business nor a location.
FILLER_PATTERN = re.compile(r"^(?:(?:onde|quero|como|abrir|montar) )+| (?:em todo o|no) (?:brasil|pais)$")

type ScoredMarket = tuple[float, Market]


def score_markets(catalog: MarketCatalog, text: str) -> list[ScoredMarket]:
    """Return the markets that the normalized `text` may name, best first."""
    text = FILLER_PATTERN.sub("", text)
    if digits := extract_digits(text):
        markets = [catalog.get_subclass_market(code) for code in catalog.descriptions if code.startswith(digits)]
        return [(CODE_SCORE, market) for market in sorted(markets, key=lambda market: -market.ativos)[:MAX_MARKETS]]
    tokens = Phrase.from_text(text).tokens
    candidates = [(SCORES_BY_QUALITY[match.quality], match.market) for match in catalog.search(text)[:MAX_MARKETS]]
    candidates += _score_type_names(catalog, tokens)
    if len(parts := text.split(" e ")) == 2:  # two business types joined by "e", as in "gas e agua"
        first_markets, second_markets = (score_markets(catalog, part)[:1] for part in parts)
        if first_markets and second_markets and second_markets[0][0] >= SCORES_BY_QUALITY[MatchQuality.WITHIN_TYPE]:
            score = CONJUNCTION_WEIGHT * first_markets[0][0]
            candidates += [(score, market) for _, market in first_markets + second_markets]
    for word_count in range(min(len(tokens) - 1, MAX_TYPE_WORDS), 0, -1):
        weight = PARTIAL_SCORE + COVERAGE_WEIGHT * word_count / len(tokens)
        for start in range(len(tokens) - word_count + 1):
            matches = _score_type_names(catalog, tokens[start : start + word_count])
            candidates += [(weight * score, market) for score, market in matches]
    best_markets: dict[frozenset[str], ScoredMarket] = {}
    for candidate in sorted(candidates, key=lambda candidate: -candidate[0]):
        best_markets.setdefault(frozenset(candidate[1].codes), candidate)
    return list(best_markets.values())[:MAX_MARKETS]


def _score_type_names(catalog: MarketCatalog, tokens: tuple[str, ...]) -> list[ScoredMarket]:
    """Return the business types whose whole name or synonym is `tokens`, correctly spelled or not."""
    if market := catalog.find_by_name(" ".join(tokens)):
        return [(SCORES_BY_QUALITY[MatchQuality.NAME], market)]
    return [
        (HOMOPHONE_SCORE if is_homophone else MISSPELLED_SCORE, catalog.business_type_markets[index])
        for index, is_homophone in _build_type_index().find_matches(_join_significant_tokens(tokens))
    ]


def _join_significant_tokens(tokens: tuple[str, ...]) -> str:
    return "".join(word for word in map(to_singular, tokens) if word not in GENERIC_TERMS)


@cache
def _build_type_index() -> SpellingIndex[int]:
    return SpellingIndex(
        (_join_significant_tokens(Phrase.from_text(text).tokens), index)
        for index, business_type in enumerate(BUSINESS_TYPES)
        for text in (business_type.name, *business_type.synonyms)
    )
