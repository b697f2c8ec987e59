"""Decide which company, if any, a name denotes. An uncertain match is `ambiguo`, to avoid false positives."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.queries.cnpj import LookupStatus
from rfb_assets.queries.names.finder import NameFinder, NameMatch, NameSource
from rfb_assets.queries.names.scoring import parse_names

# A match needs FOUND_SCORE, and a lead of MIN_MARGIN over every other company. bench/match.py measures the effect.
FOUND_SCORE, MIN_MARGIN, CANDIDATE_SCORE = 0.87, 0.15, 0.6
MAX_CANDIDATES = 3
MATCH_WINDOW_SIZE = 20
TRADE_NAME_FACTOR = 0.92  # Unrelated companies and franchisees share trade names.
NO_NAME_NOTE = "The cell has no name."
MULTIPLE_MATCHES_NOTE = "Several companies have this name or a similar one."
LOW_SCORE_NOTE = "No name is close enough to be sure."
OTHER_LOCATION_NOTE = "No establishment in the given location has this name, but one elsewhere does."


class MatchOutcome(NamedTuple):
    status: LookupStatus
    candidates: Sequence[NameMatch] = ()  # the best establishment of each company; only one if `status` is FOUND
    note: str | None = None


def match_name(
    source: NameSource, name: str, location_terms: Sequence[str] | None = None, cep: str = ""
) -> MatchOutcome:
    """Return the outcome for `name`. Only an establishment within `location_terms` can be FOUND; `cep` breaks ties."""
    [typed] = parse_names([name])
    if len("".join(typed)) < 2:
        return MatchOutcome(LookupStatus.NOT_FOUND, note=NO_NAME_NOTE)
    create_finder = partial(
        NameFinder, source, typed, window_size=MATCH_WINDOW_SIZE, trade_name_factor=TRADE_NAME_FACTOR
    )
    outcome = _classify_matches(create_finder(location_terms).find_matches(), cep)
    if location_terms and (not outcome.candidates or outcome.candidates[0].score < FOUND_SCORE):
        nationwide = _classify_matches(create_finder().find_matches(), cep)
        if nationwide.candidates and nationwide.candidates[0].score >= FOUND_SCORE:
            return MatchOutcome(LookupStatus.AMBIGUOUS, nationwide.candidates, OTHER_LOCATION_NOTE)
    return outcome


def _classify_matches(matches: Sequence[NameMatch], cep: str) -> MatchOutcome:
    def rank_match(match: NameMatch) -> tuple[float, bool, bool]:
        return -match.score, not cep or match.fields["cep"] != cep, match.fields["eh_matriz"] != "1"

    matches_by_root: dict[str, NameMatch] = {}
    for match in sorted(matches, key=rank_match):
        if match.score >= CANDIDATE_SCORE:
            matches_by_root.setdefault(match.fields["cnpj_completo"][:ROOT_LENGTH], match)
    if not (candidates := list(matches_by_root.values())):
        return MatchOutcome(LookupStatus.NOT_FOUND)
    best = candidates[0]
    if best.score < FOUND_SCORE:
        return MatchOutcome(LookupStatus.AMBIGUOUS, candidates[:MAX_CANDIDATES], LOW_SCORE_NOTE)
    close_matches = [match for match in candidates[1:] if match.score > best.score - MIN_MARGIN]
    if cep and best.fields["cep"] == cep:
        close_matches = [match for match in close_matches if match.fields["cep"] == cep]
    if close_matches:
        return MatchOutcome(LookupStatus.AMBIGUOUS, candidates[:MAX_CANDIDATES], MULTIPLE_MATCHES_NOTE)
    return MatchOutcome(LookupStatus.FOUND, [best])
