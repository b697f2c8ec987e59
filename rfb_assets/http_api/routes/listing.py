"""The parameters of minha-receita's listing, which tolerates unknown parameters, unknown codes and any limit."""

from collections.abc import Callable, Iterable
from string.templatelib import Template
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from rfb_assets.identifiers import parse_cnae_subclass, parse_legal_nature
from rfb_assets.queries import resolvers
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.field_types import CommaSeparatedValues, QueryRequest, Text, split_values
from rfb_assets.queries.filters import ResolvedFilters
from rfb_assets.queries.requests import MAX_PAGE_SIZE, Filters
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import build_in_condition, join_with_and

DEFAULT_LIMIT = 256
PARTNER_PARAMETER = "cnpf"


def _parse_limit(value: Any) -> int:
    """Return the first positive integer in `value`, at most MAX_PAGE_SIZE, or else DEFAULT_LIMIT."""
    limits = (float(text) for text in split_values(value) if text.isdecimal())  # int() rejects very long numbers.
    return int(min(next(filter(None, limits), DEFAULT_LIMIT), MAX_PAGE_SIZE))


class ListingParameters(QueryRequest, defer_build=False):
    uf: CommaSeparatedValues = Field((), description="State, such as ES.")
    municipio: CommaSeparatedValues = Field((), description="IBGE's or RFB's code of a municipality.")
    cnae: CommaSeparatedValues = Field((), description="A main or secondary activity.")
    cnae_fiscal: CommaSeparatedValues = Field((), description="A main activity.")
    natureza_juridica: CommaSeparatedValues = Field((), description="The code of a legal nature, such as 2062.")
    limit: Annotated[int, BeforeValidator(_parse_limit)] = Field(
        DEFAULT_LIMIT, description=f"The number of establishments per page, at most {MAX_PAGE_SIZE}."
    )
    cursor: Text | None = Field(None, description="The cursor that the previous page returned.")


def parse_listing_parameters(fields: dict[str, Any]) -> ListingParameters:
    # minha-receita applies this filter, so ignoring it would return the wrong establishments.
    if PARTNER_PARAMETER in fields:
        message = f"The filter by partner, {PARTNER_PARAMETER}, is not supported. /api/v1/group lists subsidiaries."
        raise AnswerError(Code.INVALID, message, PARTNER_PARAMETER)
    return ListingParameters.parse(**{name: fields.get(name) for name in ListingParameters.model_fields})


def resolve_listing_filters(session: QuerySession, parameters: ListingParameters) -> tuple[Filters, Template] | None:
    """Return the filters and the extra condition of `parameters`, or None if no establishment can match.

    An unknown value matches nothing. So does a CNAE prefix, because minha-receita compares whole codes.
    """

    def find_cnae(text: str) -> object:
        return (code := parse_cnae_subclass(text)) and resolvers.find_cnaes(session, code)

    states = _keep_known_values(parameters.uf, lambda text: resolvers.find_state(session, text))
    state_codes = [resolvers.find_state(session, text) for text in states]
    known_values = {
        "uf": states,
        "municipio": _keep_known_values(
            parameters.municipio, lambda text: resolvers.find_municipality(session, text, state_codes)
        ),
        "cnae": _keep_known_values(parameters.cnae, find_cnae),
        "cnae_fiscal": _keep_known_values(parameters.cnae_fiscal, find_cnae),
        "natureza_juridica": tuple(filter(None, map(parse_legal_nature, parameters.natureza_juridica))),
    }
    if any(getattr(parameters, name) and not values for name, values in known_values.items()):
        return None
    conditions = [ResolvedFilters(session, Filters(cnae=known_values["cnae_fiscal"])).activity_condition]
    if natures := known_values["natureza_juridica"]:
        conditions.append(build_in_condition("natureza_juridica", natures))
    filters = Filters(
        uf=states, municipio=known_values["municipio"], cnae=known_values["cnae"], secundarios=bool(parameters.cnae)
    )
    return filters, join_with_and(conditions)


def _keep_known_values(texts: Iterable[str], resolve: Callable[[str], object]) -> tuple[str, ...]:
    """Return the `texts` for which `resolve` returns a true value, instead of reporting an unknown one."""
    known_texts = []
    for text in filter(None, dict.fromkeys(texts)):
        try:
            if resolve(text):
                known_texts.append(text)
        except AnswerError as error:
            if error.code is not Code.UNKNOWN:
                raise
    return tuple(known_texts)
