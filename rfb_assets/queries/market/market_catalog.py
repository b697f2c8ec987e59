"""The markets of a release, and a ranked text search over their names and descriptions."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

from rfb_assets.queries.market.business_types import BUSINESS_TYPES, SUCCESSORS, find_type_by_name
from rfb_assets.queries.market.results import Activity, Market
from rfb_assets.queries.market.text_normalization import Phrase, find_closest_word, stem_word
from rfb_assets.queries.session import QuerySession
from rfb_assets.sql_files import load_sql

MAX_FUZZY_MATCHES = 10
INDEXED_PREFIX_LENGTH = 4
EXCLUSION_CLAUSE = re.compile(r"\bexceto\b.*", re.IGNORECASE | re.DOTALL)


class MatchQuality(IntEnum):
    """How well a market matches a query. A lower value is a better match."""

    NAME = auto()  # equals a business type's name or synonym
    STEMS = auto()  # has the same stems as a name or synonym
    WITHIN_TYPE = auto()
    TYPE_PREFIX = auto()
    WITHIN_DESCRIPTION = auto()
    DESCRIPTION_PREFIX = auto()
    FUZZY = auto()  # matches after spelling correction, or on a subset of the tokens


@dataclass(frozen=True)
class MarketEntry:
    """A `market` and the normalized `phrases` that search terms are matched against."""

    market: Market
    phrases: list[Phrase]
    is_business_type: bool

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset().union(*(phrase.stems for phrase in self.phrases))

    def get_match_quality(self, query: Phrase) -> MatchQuality | None:
        if self.is_business_type and any(query.key == phrase.key for phrase in self.phrases):
            return MatchQuality.NAME
        if self.is_business_type and any(query.stems == phrase.stems for phrase in self.phrases):
            return MatchQuality.STEMS
        if query.stems <= self.stems:
            return MatchQuality.WITHIN_TYPE if self.is_business_type else MatchQuality.WITHIN_DESCRIPTION
        if any(phrase.matches_prefixes(query) for phrase in self.phrases):
            return MatchQuality.TYPE_PREFIX if self.is_business_type else MatchQuality.DESCRIPTION_PREFIX
        return None


@dataclass(frozen=True)
class MarketMatch:
    quality: MatchQuality
    market: Market


class MarketCatalog:
    def __init__(self, descriptions: dict[str, list[str]], active_counts: dict[int, int]) -> None:
        """`descriptions` maps each CNAE code to its descriptions, and `active_counts` is keyed by `sk_cnae`."""
        self.descriptions, self._active_counts = descriptions, active_counts
        self.business_type_markets = [
            self.create_market(business_type.key, business_type.name, list(business_type.cnaes))
            for business_type in BUSINESS_TYPES
        ]

    def get_activity(self, code: str, default_name: str = "") -> Activity:
        description = self.descriptions[code][0] if code in self.descriptions else default_name or code
        successors = SUCCESSORS.get(code, [])
        return Activity(code, description, self._active_counts.get(int(code), 0), not successors, successors)

    def create_market(self, key: str, name: str, codes: list[str]) -> Market:
        activities = [self.get_activity(code, name) for code in dict.fromkeys(codes)]
        return Market(key, name, activities, sum(activity.ativos for activity in activities))

    def get_subclass_market(self, code: str) -> Market:
        return self.create_market(code, self.get_activity(code).descricao, [code])

    def find_by_name(self, text: str) -> Market | None:
        return (
            self.business_type_markets[BUSINESS_TYPES.index(business_type)]
            if (business_type := find_type_by_name(text))
            else None
        )

    def search(self, text: str) -> list[MarketMatch]:
        """Return the matches for `text`, sorted by quality and then by descending active establishment count."""
        query = Phrase.from_text(text)
        if not query.tokens:
            return []
        matches = self._find_matches(query) or [
            MarketMatch(MatchQuality.FUZZY, market) for market in self._find_fuzzy_matches(query)[:MAX_FUZZY_MATCHES]
        ]
        # A full match on a business type suppresses description prefixes: "pet" must not also return "petróleo".
        if matches and matches[0].quality < MatchQuality.TYPE_PREFIX:
            matches = [match for match in matches if match.quality != MatchQuality.DESCRIPTION_PREFIX]
        matches_by_codes: dict[frozenset[str], MarketMatch] = {}
        for match in matches:
            matches_by_codes.setdefault(frozenset(match.market.codes), match)
        return list(matches_by_codes.values())

    def _find_matches(self, query: Phrase) -> list[MarketMatch]:
        # A matching entry has the query's key, or every stem, or a word that starts with each token.
        terms = (query.key, max(query.stems, key=len), max(query.tokens, key=len)[:INDEXED_PREFIX_LENGTH])
        candidates = self._get_entries(terms)
        matches = [
            MarketMatch(quality, entry.market) for entry in candidates if (quality := entry.get_match_quality(query))
        ]
        return sorted(matches, key=lambda match: (match.quality, -match.market.ativos))

    def _find_fuzzy_matches(self, query: Phrase) -> list[Market]:
        corrected_query = Phrase.from_text(" ".join(map(self._correct_spelling, query.tokens)))
        if matches := self._find_matches(corrected_query):
            return [match.market for match in matches]

        def score_entry(entry: MarketEntry) -> tuple[float, bool, bool, int]:
            shared_stem_weight = sum(self._idf_by_stem[stem] for stem in sorted(corrected_query.stems & entry.stems))
            has_full_phrase_match = any(phrase.stems <= corrected_query.stems for phrase in entry.phrases)
            return shared_stem_weight, has_full_phrase_match, entry.is_business_type, entry.market.ativos

        candidates = [
            entry for entry in self._get_entries(corrected_query.stems) if corrected_query.stems & entry.stems
        ]
        return [entry.market for entry in sorted(candidates, key=score_entry, reverse=True)]

    def _get_entries(self, terms: Iterable[str]) -> list[MarketEntry]:
        indexes = {index for term in terms for index in self._entry_indexes_by_term.get(term, ())}
        return [self._entries[index] for index in sorted(indexes)]

    def _correct_spelling(self, token: str) -> str:
        return token if stem_word(token) in self._idf_by_stem else find_closest_word(token, self._vocabulary)

    @cached_property
    def _entries(self) -> list[MarketEntry]:
        business_type_entries = [
            MarketEntry(
                market,
                [Phrase.from_text(text) for text in (business_type.name, *business_type.synonyms)],
                is_business_type=True,
            )
            for business_type, market in zip(BUSINESS_TYPES, self.business_type_markets, strict=True)
        ]
        return business_type_entries + [
            MarketEntry(
                self.get_subclass_market(code),
                [Phrase.from_text(EXCLUSION_CLAUSE.sub("", text)) for text in texts],
                is_business_type=False,
            )
            for code, texts in self.descriptions.items()
        ]

    @cached_property
    def _entry_indexes_by_term(self) -> dict[str, list[int]]:
        """An inverted index of each entry's stems, phrase keys and short token prefixes."""
        indexes_by_term = defaultdict(list)
        for index, entry in enumerate(self._entries):
            tokens = {token for phrase in entry.phrases for token in phrase.tokens}
            prefixes = {token[: length + 1] for token in tokens for length in range(INDEXED_PREFIX_LENGTH)}
            for term in entry.stems | prefixes | {phrase.key for phrase in entry.phrases}:
                indexes_by_term[term].append(index)
        return indexes_by_term

    @cached_property
    def _idf_by_stem(self) -> dict[str, float]:
        """The inverse document frequency of each stem."""
        counts = Counter(stem for entry in self._entries for stem in entry.stems)
        return {stem: math.log(len(self._entries) / count) for stem, count in counts.items()}

    @cached_property
    def _vocabulary(self) -> list[str]:
        return list(
            dict.fromkeys(token for entry in self._entries for phrase in entry.phrases for token in phrase.tokens)
        )


def load_market_catalog(session: QuerySession) -> MarketCatalog:
    """Return the catalog of the session's release, cached per release."""
    return session.database.cache.get_or_compute("market_catalog", lambda: _fetch_market_catalog(session))


def _fetch_market_catalog(session: QuerySession) -> MarketCatalog:
    session.attach_tables("mart_concorrencia_municipio")
    descriptions = dict(session.execute(load_sql(__name__, "cnae_descriptions")).fetchall())
    counts = session.execute("select sk_cnae, sum(ativos) from mart_concorrencia_municipio group by all").fetchall()
    return MarketCatalog(descriptions, dict(counts))
