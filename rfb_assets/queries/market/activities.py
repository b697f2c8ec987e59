"""Resolve search terms and CNAE codes to markets."""

import re
import textwrap
from collections.abc import Sequence

from rfb_assets.identifiers import parse_cnae
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.market.business_types import SUCCESSORS, find_type_by_codes
from rfb_assets.queries.market.market_catalog import MatchQuality, load_market_catalog
from rfb_assets.queries.market.requests import CnaeRequest
from rfb_assets.queries.market.results import Market
from rfb_assets.queries.resolvers import CNAE_ADVICE
from rfb_assets.queries.session import QuerySession

MAX_SUGGESTIONS = 5
MAX_DESCRIPTION_LENGTH = 120
LABELED_CODE = re.compile(r"([0-9]{7}) \(.*\)")


def search_markets(session: QuerySession, request: CnaeRequest) -> list[Market]:
    """Return the markets that match `request.words`, best first. Comma-separated names or codes form one market."""
    text, catalog = request.words, load_market_catalog(session)
    parts = [part.strip() for part in text.split(",")]
    if len(parts) > 1 and all(extract_digits(part) or catalog.find_by_name(part) for part in parts):
        return [find_market(session, parts)]
    if digits := _parse_code(text, "words"):
        return [catalog.get_subclass_market(code) for code in _find_subclasses(session, digits, "words")]
    if matches := catalog.search(text):
        # Unlike autocompletion input, these terms are complete: "pet" must not match "petiscaria" as a prefix.
        has_name_match = matches[0].quality <= MatchQuality.STEMS
        return [match.market for match in matches if not (has_name_match and match.quality == MatchQuality.TYPE_PREFIX)]
    raise _build_no_match_error(text, "words")


def find_market(session: QuerySession, texts: Sequence[str], field: str = "cnae") -> Market:
    """Return the union of the business types and CNAE codes in `texts`. An error refers to the request's `field`."""
    parts = {part.chave: part for part in (_resolve_market(session, text, field) for text in texts)}
    if len(parts) == 1:
        market = parts.popitem()[1]
    else:
        codes = [code for part in parts.values() for code in part.codes]
        name = (
            business_type.name
            if (business_type := find_type_by_codes(codes))
            else " + ".join(part.nome for part in parts.values())
        )
        market = load_market_catalog(session).create_market(",".join(parts), name, codes)
    if not any(activity.em_uso for activity in market.cnaes):
        successors = dict.fromkeys(code for activity in market.cnaes for code in activity.substitutos)
        message = f"CNAE {', '.join(market.codes)} was retired. Use a replacement CNAE code."
        suggestions = [
            _format_suggestion(load_market_catalog(session).get_subclass_market(code)) for code in successors
        ]
        raise AnswerError(Code.INVALID, message, field, suggestions)
    return market


def extract_digits(text: str) -> str | None:
    """Return the digits of `text`, or None if it is not numeric. Six digits get a CNAE subclass's leading zero."""
    digits = re.sub(r"[-./\s]", "", text)
    return (parse_cnae(digits) or digits) if re.fullmatch(r"[0-9]+", digits) else None


def _parse_code(text: str, field: str) -> str | None:
    """Return the digits of the CNAE code or prefix `text`, or None if not numeric. Raise if `text` is malformed."""
    digits = parse_cnae(text)
    if digits is None and extract_digits(text):
        raise AnswerError(Code.INVALID, f"'{text}' is not a CNAE code such as 4741-5/00 or its prefix.", field)
    return digits


def _resolve_market(session: QuerySession, text: str, field: str) -> Market:
    catalog = load_market_catalog(session)
    labeled_code = LABELED_CODE.fullmatch(text)
    if digits := labeled_code[1] if labeled_code else _parse_code(text, field):
        codes = _find_subclasses(session, digits, field)
        market = (
            catalog.get_subclass_market(codes[0])
            if len(codes) == 1
            else catalog.create_market(digits, f"CNAE {digits}", codes)
        )
        _require_market_data(session, market, field)
        return market
    if named_market := catalog.find_by_name(text):
        return named_market
    if not (matches := catalog.search(text)):
        raise _build_no_match_error(text, field)
    qualities = [match.quality for match in matches]
    is_single_match = qualities in ([MatchQuality.WITHIN_TYPE], [MatchQuality.WITHIN_DESCRIPTION])
    if is_single_match or (qualities[0] == MatchQuality.STEMS and qualities.count(MatchQuality.STEMS) == 1):
        return matches[0].market
    suggestions = [_format_suggestion(match.market) for match in matches[:MAX_SUGGESTIONS]]
    code = Code.UNKNOWN if qualities[0] == MatchQuality.FUZZY else Code.AMBIGUOUS
    raise AnswerError(code, f"'{text}' does not identify exactly one business type.", field, suggestions)


def _format_suggestion(market: Market) -> str:
    """Return a readable value that `find_market` accepts: a business type's name, or a described code."""
    if not market.chave.isdecimal():
        return market.nome
    if market.nome == market.chave:
        return market.chave
    # A comma in the suggestion would be parsed as a separator between two values.
    description = textwrap.shorten(market.nome.replace(",", ";"), MAX_DESCRIPTION_LENGTH, placeholder="…")
    return f"{market.chave} ({description})"


def _find_subclasses(session: QuerySession, digits: str, field: str) -> list[str]:
    codes = sorted(
        code for code in {*load_market_catalog(session).descriptions, *SUCCESSORS} if code.startswith(digits)
    )
    if not codes:
        raise AnswerError(Code.UNKNOWN, f"No CNAE starts with {digits}. {CNAE_ADVICE}", field)
    return codes


def _require_market_data(session: QuerySession, market: Market, field: str) -> None:
    """Raise if the code of `market` is in RFB's list but not in `dim_cnae`: the market would appear empty."""
    (code, *other_codes) = market.codes
    if not (
        other_codes
        or code in SUCCESSORS
        or session.fetch_values(t"select 1 from dim_cnae where codigo_subclasse = {code}")
    ):
        message = f"Base dos Dados lacks CNAE {code}, so it has no metrics. List its establishments with `rfb search`."
        raise AnswerError(Code.NOT_COMPUTED, message, field)


def _build_no_match_error(text: str, field: str) -> AnswerError:
    return AnswerError(Code.UNKNOWN, f"No activity matches '{text}'. Try other terms, in Portuguese.", field)
