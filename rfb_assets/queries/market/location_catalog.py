"""The municipalities and states of a release, and a scored search of their names."""

import heapq
import math
import re
from bisect import bisect_left
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from operator import attrgetter

from rfb_assets.queries.market.spelling import SpellingIndex
from rfb_assets.queries.market.text_normalization import STOP_WORDS, normalize_text
from rfb_assets.queries.session import QuerySession
from rfb_assets.sql_files import load_sql

MAX_MATCHES = 4
POPULATION_WEIGHT = 0.2
# A state ranks as a municipality of this population: after São Paulo/SP, but before Paranã/TO.
STATE_POPULATION = 2_000_000
GENITIVES = frozenset({"de", "do", "da", "dos", "das"})
MUNICIPALITY_IDS_BY_NICKNAME = {"bh": 3106200, "bsb": 5300108, "floripa": 4205407, "rio": 3304557, "sampa": 3550308}


class LocationMatchType(Enum):
    """How a text matches a name. The value is the score of the match before the population's share."""

    EXACT = 0.82
    HOMOPHONE = 0.74
    FIRST_WORDS = 0.71
    MISSPELLED = 0.66
    PREFIX = 0.64
    LATER_WORD = 0.55


@dataclass(frozen=True, eq=False)
class Location:
    """A municipality, or a state if `municipality_id` is None."""

    label: str
    uf: str
    population: int
    municipality_id: int | None = None

    @cached_property
    def population_score(self) -> float:
        return POPULATION_WEIGHT * math.log10(max(self.population, 1)) / 7


@dataclass(frozen=True)
class LocationMatch:
    location: Location
    match_type: LocationMatchType

    @property
    def score(self) -> float:
        return self.match_type.value + self.location.population_score


class LocationCatalog:
    def __init__(self, rows: list[tuple[int, str, str, str, str, int]]) -> None:
        """Each of `rows` is a municipality's id, IBGE name, RFB name, UF, state name and population."""
        self.municipalities: dict[int, Location] = {}
        names: list[tuple[str, Location]] = []
        aliases: list[tuple[str, Location]] = []  # an alias requires an exact match
        state_names = {uf: state_name for _, _, _, uf, state_name, _ in rows}
        normalized_states = {uf: normalize_text(state_name) for uf, state_name in state_names.items()}
        for municipality_id, name, rfb_name, uf, _, population in rows:
            location = self.municipalities[municipality_id] = Location(f"{name}/{uf}", uf, population, municipality_id)
            for spelling in dict.fromkeys(map(normalize_text, (name, rfb_name))):
                names.append((spelling, location))
                aliases += [(f"{spelling} {state}", location) for state in (uf.lower(), normalized_states[uf])]
        for uf, state_name in state_names.items():
            state = Location(state_name, uf, STATE_POPULATION)
            names.append((normalized_states[uf], state))
            aliases += [
                (uf.lower(), state),
                (f"estado {uf.lower()}", state),
                (f"estado {normalized_states[uf]}", state),
            ]
        aliases += [
            (nickname, self.municipalities[municipality_id])
            for nickname, municipality_id in MUNICIPALITY_IDS_BY_NICKNAME.items()
            if municipality_id in self.municipalities
        ]
        self._exact_names: dict[str, list[Location]] = {}
        for name, location in names + aliases:
            self._exact_names.setdefault(_remove_genitives(name), []).append(location)
        self._states = {uf.lower() for uf in state_names}
        self._spelling_index = SpellingIndex(names)
        # Each entry is a name from the start of one of its words, whether that word is the first, and the location.
        self._suffixes = sorted(
            (
                (" ".join(words[index:]), index == 0, location)
                for name, location in names
                for words in [name.split()]
                for index in range(len(words))
                if index == 0 or words[index] not in STOP_WORDS
            ),
            key=lambda entry: entry[0],
        )

    def find_by_code(self, text: str) -> Location | None:
        """Return the municipality whose IBGE id is `text`, with or without its check digit, or None."""
        if not re.fullmatch("[0-9]{6,7}", text):
            return None
        ids = {int(f"{text}{digit}"[:7]) for digit in range(10)}
        return next((self.municipalities[id_] for id_ in ids if id_ in self.municipalities), None)

    def search(self, text: str) -> list[LocationMatch]:
        """Return the best matches of the normalized `text`, which may end in a state's abbreviation."""
        exact_locations = self._exact_names.get(_remove_genitives(text), ())
        matches = [LocationMatch(location, LocationMatchType.EXACT) for location in exact_locations]
        matches += self._find_inexact_matches(text)
        name, _, last_word = text.rpartition(" ")
        if name and (states := {uf.upper() for uf in self._states if uf.startswith(last_word)}):
            matches += [
                match
                for match in self._find_inexact_matches(name)
                if match.location.uf in states and match.location.municipality_id
            ]
        best_matches: dict[Location, LocationMatch] = {}
        for match in heapq.nlargest(4 * MAX_MATCHES, matches, key=attrgetter("score")):
            best_matches.setdefault(match.location, match)
        return list(best_matches.values())[:MAX_MATCHES]

    def _find_inexact_matches(self, text: str) -> list[LocationMatch]:
        matches = [
            LocationMatch(location, LocationMatchType.HOMOPHONE if is_homophone else LocationMatchType.MISSPELLED)
            for location, is_homophone in self._spelling_index.find_matches(text)
        ]
        start, stop = (bisect_left(self._suffixes, bound, key=lambda entry: entry[0]) for bound in (text, f"{text}~"))
        for suffix, is_whole_name, location in self._suffixes[start:stop]:
            match_type = LocationMatchType.FIRST_WORDS if suffix.startswith(f"{text} ") else LocationMatchType.PREFIX
            matches.append(LocationMatch(location, match_type if is_whole_name else LocationMatchType.LATER_WORD))
        return matches


def _remove_genitives(name: str) -> str:
    """Return `name` without its inner prepositions, so that "belem do para" equals "belem para"."""
    words = name.split()
    return " ".join(word for index, word in enumerate(words) if word not in GENITIVES or index in (0, len(words) - 1))


def load_location_catalog(session: QuerySession) -> LocationCatalog:
    """Return the catalog of the session's release, cached per release."""
    return session.database.cache.get_or_compute(
        "location_catalog", lambda: LocationCatalog(session.execute(load_sql(__name__, "location_names")).fetchall())
    )
