"""Parse the search page's parameters, as users type them, into the values of a search request."""

import re
from contextlib import suppress
from datetime import date
from decimal import Decimal
from enum import StrEnum, auto
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.queries.field_types import CNPJ_LIST_VALIDATOR, accepts_many, split_values
from rfb_assets.queries.requests import SearchRequest

DEFAULT_RADIUS_KM = 50
PAGING_FIELDS = ("limit", "cursor")
# A bairro's name may contain a comma.
SEPARATORS_BY_FIELD = {"bairro": "; "}
DAY_FIRST_PATTERN = re.compile(r"([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})|([0-9]{2})([0-9]{2})((?:19|20)[0-9]{2})")
AMOUNT_PATTERN = re.compile(
    r"(?:r\$)?\s*(?P<whole>[0-9]+|[1-9][0-9]{0,2}(?P<separator>[., ])[0-9]{3}(?:(?P=separator)[0-9]{3})*)"
    r"(?:[.,](?P<fraction>[0-9]{1,2}))?\s*(?P<scale>mil|k|mi|milh[aã]o|milh[oõ]es|bi|bilh[aã]o|bilh[oõ]es)?"
    r"\s*(?:(?:de )?reais|km)?"
)

type FieldTexts = dict[str, list[str]]


class FieldType(StrEnum):
    FLAG = auto()  # false by default
    BOOLEAN = auto()  # true, false or unset
    DATE = auto()
    MONEY = auto()
    NUMBER = auto()
    LIST = auto()
    TEXT = auto()


@cache
def get_field_types() -> dict[str, FieldType]:
    """Return the type of each field of `SearchRequest` that the page exposes."""
    return {name: _get_field_type(name) for name in SearchRequest.model_fields if name not in PAGING_FIELDS}


def read_field_texts(context: RequestContext) -> FieldTexts:
    """Return the non-blank values of each field in `context`. Dates become ISO, and amounts plain decimals."""
    texts = {
        name: [text for value in context.query.get(name, []) for text in _normalize_value(name, value.strip()) if text]
        for name in get_field_types()
    }
    if texts["perto_de"] and not texts["raio"]:
        texts["raio"] = [str(DEFAULT_RADIUS_KM)]
    return {name: list(dict.fromkeys(values)) for name, values in texts.items() if values}


def parse_search_request(texts: FieldTexts) -> SearchRequest:
    return SearchRequest.parse(**{name: values[0] if len(values) == 1 else values for name, values in texts.items()})


def _get_field_type(name: str) -> FieldType:
    field = SearchRequest.model_fields[name]
    if field.annotation in (bool, bool | None):
        return FieldType.FLAG if field.default is False else FieldType.BOOLEAN
    if accepts_many(field) and field.default == ():
        return FieldType.LIST
    annotation: Any = field.annotation
    schemas = TypeAdapter(annotation).json_schema().get("anyOf", [])
    if any(schema.get("format") == "date" for schema in schemas):
        return FieldType.DATE
    types = {schema.get("type") for schema in schemas}
    if types & {"number", "integer"}:
        return FieldType.MONEY if "string" in types else FieldType.NUMBER  # a Decimal's schema has both types
    return FieldType.TEXT


def _normalize_value(name: str, text: str) -> list[str]:
    """Return the values in `text` for the field `name`. Invalid text is unchanged, and the request rejects it."""
    match get_field_types()[name]:
        case FieldType.DATE:
            return [_normalize_date(text)]
        case FieldType.MONEY | FieldType.NUMBER:
            return [_normalize_amount(text)]
        case FieldType.LIST if CNPJ_LIST_VALIDATOR in SearchRequest.model_fields[name].metadata:
            return re.split(r"[\s,;]+", text)
        case FieldType.LIST:
            parts = [part.strip() for part in text.split(";")]
            return parts if name in SEPARATORS_BY_FIELD else split_values(parts, keeps_states=name == "municipio")
        case _:
            return [text]


def _normalize_date(text: str) -> str:
    if match := DAY_FIRST_PATTERN.fullmatch(text):
        day, month, year = (int(group) for group in match.groups() if group)
        with suppress(ValueError):
            return date(year, month, day).isoformat()
    return text


def _normalize_amount(text: str) -> str:
    """Return `text` as a plain decimal. Amounts have at most two decimals, so three digits are a thousands group."""
    if not (match := AMOUNT_PATTERN.fullmatch(" ".join(text.lower().split()))):
        return text
    scale = match["scale"] or ""
    exponent = 3 if scale in ("mil", "k") else {"m": 6, "b": 9, "": 0}[scale[:1]]
    amount = Decimal(f"{re.sub('[., ]', '', match['whole'])}.{match['fraction'] or 0}").scaleb(exponent)
    return f"{amount.normalize():f}"
