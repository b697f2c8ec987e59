"""Find the establishments whose names are closest to a typed name, in one name index.

The search widens in stages, and stops at the first that finds a good match: every word as typed, every word with its
other spellings, and then subsets of the words. No stage depends on the page size, so pages never overlap.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

from rfb_assets.indexes.block_store import BlockStore
from rfb_assets.indexes.name_index import NameIndex
from rfb_assets.indexes.record_codec import split_line
from rfb_assets.queries.names import scoring
from rfb_assets.queries.names.scoring import EQUIVALENTS, ParsedName

MAX_NAME_MATCHES = 1000
# The first LEADING_COUNT matches are the best of WINDOW_SIZE candidates. Later pages score MAX_NAME_MATCHES of them.
LEADING_COUNT, WINDOW_SIZE, SUBSET_WINDOW_SIZE = 21, 40, 10
GOOD_SCORE, MIN_SCORE, MIN_RELATIVE_SCORE = 0.86, 0.3, 0.6
MAX_SPELLING_COUNT, MAX_CLAUSE_COUNT = 24, 7
# Reading the postings of a word in more names than this takes milliseconds.
COMMON_FREQUENCY = 100_000
MIN_SUBSET_SHARE, MIN_COMMON_SUBSET_SHARE = 0.3, 0.7  # fractions of the typed name's weight
# A filter that the index lacks is tested on this many candidates, in rounds, until enough have passed.
FILTER_ROUND_SIZES = (200, 2000, 20_000)

type Clause = dict[str, int]
"""The spellings of one typed word, any of which a name must contain, and their frequencies."""
type LineFilter = Callable[[Sequence[str]], Sequence[str]]


@dataclass(frozen=True)
class NameSource:
    index: NameIndex
    block_store: BlockStore


class NameMatch(NamedTuple):
    score: float
    line: str  # the establishment's line in the lookup index
    fields: dict[str, str]

    @property
    def sort_key(self) -> tuple[float, bool, bool, str]:
        fields = self.fields
        return -self.score, fields["eh_ativa"] != "1", fields["eh_matriz"] != "1", fields["cnpj_completo"]


def sort_matches(matches: Collection[NameMatch]) -> list[NameMatch]:
    """Return `matches`, best first, without those below MIN_SCORE or MIN_RELATIVE_SCORE times the best score."""
    min_score = max(MIN_SCORE, MIN_RELATIVE_SCORE * max((match.score for match in matches), default=0))
    return sorted((match for match in matches if match.score >= min_score), key=lambda match: match.sort_key)


@dataclass
class NameFinder:
    """One search for the name `typed` in `source`."""

    source: NameSource
    typed: ParsedName
    location_terms: Collection[str] | None = None
    line_filter: LineFilter | None = None
    is_incomplete: bool = False  # For autocompletion: the last word is a prefix, and a search may stop early.
    weights_index: NameIndex | None = None  # the index whose word frequencies are used, if not that of `source`
    window_size: int = WINDOW_SIZE
    trade_name_factor: float = 1
    is_truncated: bool = field(default=False, init=False)  # True if `line_filter` left some candidates untested
    _matches: dict[str, NameMatch] = field(default_factory=dict, init=False)
    _searched_clauses: list[list[Clause]] = field(default_factory=list, init=False)

    def find_matches(self, limit: int = LEADING_COUNT) -> list[NameMatch]:
        """Return up to `limit` matches, best first. A greater `limit` only appends matches."""
        saturated_clauses = self._saturated_clauses
        matches = sort_matches(self._matches.values())
        if saturated_clauses and limit > LEADING_COUNT:
            leading = matches[:LEADING_COUNT]
            self._add_candidates(saturated_clauses, MAX_NAME_MATCHES)
            leading_lines = {match.line for match in leading}
            matches = [
                *leading,
                *(match for match in sort_matches(self._matches.values()) if match.line not in leading_lines),
            ]
        return matches[: min(limit, MAX_NAME_MATCHES)]

    def is_first_window_truncated(self) -> bool:
        """Return whether `line_filter` rejected too many candidates to fill the first page reliably."""
        return self._saturated_clauses is not None and self.is_truncated

    @cached_property
    def _saturated_clauses(self) -> list[Clause] | None:
        """Run the stages, and return the clauses of the last if they match more names than were collected."""
        if not self.typed or self.location_terms == []:
            return None
        major_words = [word for word, weight in self.typed.items() if weight == max(self.typed.values())]
        clauses: dict[str, Clause] = {}
        for words, is_fuzzy in (self.typed, False), (major_words, False), (major_words, True):
            clauses = {word: self._build_clause(word, is_fuzzy=is_fuzzy) for word in words}
            if self._add_candidates([*clauses.values()], self.window_size):
                return [*clauses.values()]
            if self._has_good_match():
                return None
        for subset in self._iter_subsets(clauses):
            self._add_candidates(subset, SUBSET_WINDOW_SIZE)
            if self.is_truncated:
                return subset
        return None

    def _build_clause(self, word: str, *, is_fuzzy: bool) -> Clause:
        """Return the spellings of `word`. Unless `is_fuzzy`, a word that is in the index is taken as correct."""
        vocabulary = self.source.index.vocabulary
        clause = vocabulary.get_frequencies([*EQUIVALENTS.get(word, [word])])
        is_prefix = self.is_incomplete and word == next(reversed(self.typed))
        is_correct = bool(clause) and (not is_fuzzy or clause.get(word, 0) > COMMON_FREQUENCY)
        if is_prefix or (not is_correct and word.isalpha() and len(word) >= scoring.MIN_PREFIX_LENGTH):
            spellings = vocabulary.find_completions(word, MAX_SPELLING_COUNT)
            if len(word) >= scoring.MIN_PREFIX_LENGTH and (is_fuzzy or not (is_prefix and spellings)):
                spellings |= vocabulary.find_one_typo_spellings(word)
            if is_fuzzy and not spellings and len(word) >= scoring.TWO_TYPOS_MIN_LENGTH - 1:
                spellings = vocabulary.find_two_typo_spellings(word)
            similar = [other for other in spellings if is_prefix or scoring.compute_similarity(word, other)]
            clause |= {
                other: spellings[other] for other in nlargest(MAX_SPELLING_COUNT, similar, spellings.__getitem__)
            }
        return clause

    def _iter_subsets(self, clauses: dict[str, Clause]) -> Iterator[list[Clause]]:
        """Yield the clauses for a name with two words joined, a word split, or some words missing."""
        vocabulary = self.source.index.vocabulary
        known = {word: clause for word, clause in clauses.items() if clause}
        for pair in pairwise(self.typed):
            if joined := vocabulary.get_frequencies(["".join(pair)]):
                yield [joined, *(clause for word, clause in known.items() if word not in pair)]
        for word in sorted(clauses.keys() - known.keys()):
            splits = [(word[:index], word[index:]) for index in range(2, len(word) - 1)]
            parts = vocabulary.get_frequencies([part for split in splits for part in split])
            if splits := [split for split in splits if all(part in parts for part in split)]:
                best_split = max(splits, key=lambda split: min(parts[part] for part in split))
                yield [*({part: parts[part]} for part in best_split), *known.values()]
        frequencies = {word: sum(clause.values()) for word, clause in known.items()}
        words, rarest = [*known], sorted(known, key=frequencies.__getitem__)[:MAX_CLAUSE_COUNT]
        [weights] = scoring.apply_weights([dict.fromkeys(known, 1)], frequencies, self.source.index.name_count)
        subsets = [rarest, *([other for other in rarest if other != word] for word in rarest)]
        for subset in filter(None, [*subsets, words[:2], words[:1], rarest[:2], rarest[:1]]):
            is_common = min(frequencies[word] for word in subset) > COMMON_FREQUENCY
            min_share = MIN_COMMON_SUBSET_SHARE if is_common else MIN_SUBSET_SHARE
            if sum(weights[word] for word in subset) >= min_share * sum(weights.values()):
                yield [known[word] for word in subset]

    def _add_candidates(self, clauses: list[Clause], count: int) -> bool:
        """Score the first `count` names that satisfy `clauses` and the filters. Return whether there may be more."""
        clauses = sorted(clauses, key=lambda clause: (sum(clause.values()), sorted(clause)))[:MAX_CLAUSE_COUNT]
        if not all(clauses) or (clauses in self._searched_clauses and count != MAX_NAME_MATCHES):
            return False
        self._searched_clauses.append(clauses)
        terms = [*clauses, *filter(None, [self.location_terms])]
        stop_early = self.is_incomplete and sum(clauses[0].values()) > COMMON_FREQUENCY
        lines: list[str] = []
        tested_count = 0
        for size in FILTER_ROUND_SIZES if self.line_filter else [count]:
            addresses = self.source.index.find_addresses(terms, size, stop_early=stop_early)
            new_lines = [self.source.block_store.get_line(address).decode() for address in addresses[tested_count:]]
            lines += self.line_filter(new_lines) if self.line_filter and new_lines else new_lines
            tested_count = len(addresses)
            if len(lines) >= count or tested_count < size:
                break
        else:
            self.is_truncated = True
        self._score_lines([line for line in dict.fromkeys(lines[:count]) if line not in self._matches])
        return len(lines) >= count or self.is_truncated

    def _score_lines(self, lines: Sequence[str]) -> None:
        if not lines:
            return
        index, rows = self.weights_index or self.source.index, list(map(split_line, lines))
        texts = list(dict.fromkeys(row[name] for row in rows for name in ("razao_social", "nome_fantasia")))
        names = [self.typed, *scoring.parse_names(texts)]
        frequencies = index.vocabulary.get_frequencies([*set().union(*names)])
        typed, *names = scoring.apply_weights(names, frequencies, index.name_count)
        names_by_text = dict(zip(texts, names, strict=True))
        for line, row in zip(lines, rows, strict=True):
            legal_name, trade_name = names_by_text[row["razao_social"]], names_by_text[row["nome_fantasia"]]
            score = scoring.score_name(typed, legal_name, trade_name)
            if trade_name:
                score = max(score, self.trade_name_factor * scoring.score_name(typed, trade_name, legal_name))
            self._matches[line] = NameMatch(round(score, 3), line, row)

    def _has_good_match(self) -> bool:
        return any(match.score >= GOOD_SCORE for match in self._matches.values())
