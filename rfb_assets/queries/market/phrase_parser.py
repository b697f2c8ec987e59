"""Split a search phrase into a subject, which is a business type or a name, and a location."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rfb_assets.queries.market.location_catalog import LocationCatalog, LocationMatch, LocationMatchType
from rfb_assets.queries.market.text_normalization import STOP_WORDS, to_singular

MAX_LOCATION_WORDS = 9
LOCATIVE_PATTERN = re.compile(
    r" (?:(?:em|no|na)(?: (?:cidade|municipio|regiao) d[eoa])?|perto d[eoa]|proxim[oa]s? (?:d[eoa]|ao?))$"
)
GENITIVE_PATTERN = re.compile(r" d[eoa]$")
LOCATIVE_PREPOSITIONS = frozenset({"em", "no", "na"})
# The weight of a location depends on how it is joined to the subject.
LOCATIVE_WEIGHT, ADJACENT_WEIGHT, UNLIKELY_WEIGHT = 1.1, 0.9, 0.6
# "de" also introduces a product, so after it only a well-known location is likely: "bolo de pote" is not in Poté/MG.
MIN_GENITIVE_POPULATION = 50_000


@dataclass(frozen=True)
class LocatedSubject:
    """One way to split a phrase. `locations` are the candidates for its location, each with a score of about 0 to 1."""

    subject: str
    locations: list[tuple[float, LocationMatch]]

    @property
    def score(self) -> float:
        return self.locations[0][0]


def split_phrase(text: str, catalog: LocationCatalog) -> list[LocatedSubject]:
    """Return each split of the normalized `text` whose first or last words match a location, best first."""
    splits = [split for split in _iter_splits(text.split(), catalog) if split.locations]
    return sorted(splits, key=lambda split: -split.score)


def _iter_splits(words: list[str], catalog: LocationCatalog) -> Iterator[LocatedSubject]:
    for word_count in range(1, min(len(words), MAX_LOCATION_WORDS + 1)):
        head, tail = " ".join(words[:-word_count]), " ".join(words[-word_count:])
        if (subject := LOCATIVE_PATTERN.sub("", head)) != head:
            yield _create_split(subject, catalog.search(tail), LOCATIVE_WEIGHT)
        elif (subject := GENITIVE_PATTERN.sub("", head)) != head:
            yield _create_genitive_split(subject, _filter_exact_matches(catalog.search(tail)))
        elif words[-word_count - 1] not in STOP_WORDS and words[-word_count] not in STOP_WORDS:
            # An earlier preposition introduces a bairro: "padaria no centro vitoria".
            weight = LOCATIVE_WEIGHT if LOCATIVE_PREPOSITIONS.intersection(head.split()) else ADJACENT_WEIGHT
            matches = catalog.search(tail)
            yield _create_split(head, matches if len(tail) > 2 else _filter_exact_matches(matches), weight)
        if words[word_count] not in STOP_WORDS:
            leading_matches = _filter_exact_matches(catalog.search(" ".join(words[:word_count])))
            yield _create_split(" ".join(words[word_count:]), leading_matches, ADJACENT_WEIGHT)


def _create_genitive_split(subject: str, matches: list[LocationMatch]) -> LocatedSubject:
    first_word, *other_words = subject.split()
    if LOCATIVE_PREPOSITIONS.intersection(other_words):
        return _create_split(subject, matches, LOCATIVE_WEIGHT)
    is_plural = to_singular(first_word) != first_word
    is_likely = is_plural or any(match.location.population >= MIN_GENITIVE_POPULATION for match in matches)
    return _create_split(subject, matches, ADJACENT_WEIGHT if is_likely else UNLIKELY_WEIGHT)


def _create_split(subject: str, matches: list[LocationMatch], weight: float) -> LocatedSubject:
    return LocatedSubject(subject, [(weight * match.score, match) for match in matches])


def _filter_exact_matches(matches: list[LocationMatch]) -> list[LocationMatch]:
    return [match for match in matches if match.match_type is LocationMatchType.EXACT]
