"""Resolve the location cells of a list to the name index's terms. A cell that cannot be resolved gets a note."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from rfb_assets.identifiers import CEP_DIGITS
from rfb_assets.indexes.name_index import get_location_terms
from rfb_assets.queries import resolvers
from rfb_assets.queries.market.text_normalization import normalize_text
from rfb_assets.queries.name_list import ListedLocation
from rfb_assets.queries.session import QuerySession

CEP_SECTOR_DIGITS = 5


class ResolvedLocation(NamedTuple):
    terms: list[str] | None  # None means no location filter
    cep: str
    note: str | None


def resolve_locations(
    session: QuerySession, locations: Collection[ListedLocation]
) -> dict[ListedLocation, ResolvedLocation]:
    """Resolve each of `locations` to its municipality, or else to its CEP's municipalities, or else to its state."""
    if not any(map(any, locations)):
        return dict.fromkeys(locations, ResolvedLocation(None, "", None))
    states, municipalities = session.database.cache.get_or_compute("location_names", lambda: _fetch_names(session))
    resolved: dict[ListedLocation, ResolvedLocation] = {}
    keys_by_location = {}
    for location in locations:
        state = states.get(normalize_text(location.uf))
        candidates = municipalities.get(normalize_text(location.municipio), {})
        keys_by_location[location] = [key for key, uf in candidates.items() if state in (None, uf)]
    sectors = {_parse_cep(location.cep)[:CEP_SECTOR_DIGITS] for location, keys in keys_by_location.items() if not keys}
    keys_by_sector = _fetch_sector_municipalities(session, sectors - {""})
    for location, keys in keys_by_location.items():
        state, cep = states.get(normalize_text(location.uf)), _parse_cep(location.cep)
        ignored = [f"'{text}'" for text, value in zip(location, (keys, state, cep), strict=True) if text and not value]
        resolved[location] = ResolvedLocation(
            get_location_terms(keys or keys_by_sector.get(cep[:CEP_SECTOR_DIGITS]), [state] if state else []),
            cep,
            f"Unknown location, which was ignored: {', '.join(ignored)}." if ignored else None,
        )
    return resolved


def _fetch_names(session: QuerySession) -> tuple[dict[str, str], dict[str, dict[int, str]]]:
    """Return the state of each normalized name, and the key and state of each municipality with a normalized name."""
    municipalities: dict[str, dict[int, str]] = defaultdict(dict)
    for name, _, key, state in session.execute(resolvers.select_municipality_names()).fetchall():
        if name:
            municipalities[normalize_text(name)][key] = state
    states = session.execute(resolvers.STATE_NAMES).fetchall()
    return {normalize_text(name): state for name, state in states if name}, municipalities


def _fetch_sector_municipalities(session: QuerySession, sectors: Collection[str]) -> dict[str, list[int]]:
    """Return the municipalities that have establishments in each of `sectors`, which are the first digits of CEPs."""
    if not sectors:
        return {}
    query = t"""
        select left(cep, {CEP_SECTOR_DIGITS}) as sector, list(distinct sk_municipio)
        from estabelecimentos where sector in (select unnest({[*sectors]})) group by sector"""
    return dict(session.execute(query).fetchall())


def _parse_cep(text: str) -> str:
    """Return the digits of `text` with any leading zero that a spreadsheet removed, or "" if it is not a CEP."""
    digits = re.sub(r"[.,]0$|[-. ]", "", text)
    return digits.zfill(CEP_DIGITS) if re.fullmatch("[0-9]{7,8}", digits) else ""
