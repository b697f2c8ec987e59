"""The base class of requests, and field types that parse values in the formats that users write."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Self, Union, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic.fields import FieldInfo

from rfb_assets.month import MONTH_PATTERN, Month
from rfb_assets.queries.cnpj import CnpjList
from rfb_assets.queries.errors import AnswerError, Code, format_choices

MAX_TEXT_LENGTH = 200
MAX_VALUE_COUNT = 6000  # the limit per field, high enough to list every municipality
OPERATOR_CATEGORIES = ("Pd", "Sm")  # Unicode's dashes and mathematical symbols


class QueryRequest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True)

    @classmethod
    def parse(cls, /, **values: Any) -> Self:
        """Return the request, or raise an error that names the first invalid field. None in `values` means unset."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            first_error = error.errors()[0]
        field = str(first_error["loc"][0]) if first_error["loc"] else None
        if first_error["type"] == "extra_forbidden":
            from difflib import get_close_matches

            suggestions = get_close_matches(str(field), cls.model_fields)
            raise AnswerError(Code.INVALID, f"Expected a field of this query, got '{field}'.", field, suggestions)
        value = values.get(str(field))
        if isinstance(value, list | tuple) and len(value) > 1 and not accepts_many(cls.model_fields[str(field)]):
            raise build_repeated_field_error(str(field), len(value))
        code = Code.TOO_LARGE if first_error["type"].endswith("too_long") else Code.INVALID
        raise AnswerError(code, first_error["msg"].removeprefix("Value error, ").rstrip(".") + ".", field)


def accepts_many(field: FieldInfo) -> bool:
    """Return whether `field` accepts several values. A `Words` field accepts several, and joins them."""
    (annotation, *_) = get_args(field.annotation) if get_origin(field.annotation) is Union else (field.annotation,)
    return get_origin(annotation) in (tuple, list) or JOIN_WORDS_VALIDATOR in (*field.metadata, *get_args(annotation))


def build_repeated_field_error(field: str, value_count: int) -> AnswerError:
    return AnswerError(Code.INVALID, f"This field takes one value, and was given {value_count}.", field)


def validate_radius(center: str | None, radius_km: float | None) -> None:
    """Raise unless `center` (the field perto_de) and `radius_km` (the field raio) are both set or both unset."""
    if center is not None and radius_km is None:
        raise AnswerError(Code.INVALID, f"Expected raio (a distance in km) with perto_de='{center}', got none.", "raio")
    if center is None and radius_km is not None:
        message = f"Expected perto_de (the municipality at the center) with raio={radius_km:g} km, got none."
        raise AnswerError(Code.INVALID, message, "perto_de")


def _wrap_scalar(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def split_values(value: Any, *, keeps_states: bool = False) -> Any:
    """Split each item of `value` on commas. With `keeps_states`, "Serra, ES" stays one value."""
    if not isinstance(values := _wrap_scalar(value), list | tuple | set | frozenset):
        return value
    separator = r",(?!\s*[A-Za-z]{2}\s*(?:,|$))" if keeps_states else ","
    return [part.strip() for item in values for part in re.split(separator, str(item).strip(", "))]


def _join_words(value: Any) -> Any:
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else value


def _reject_blank(text: str) -> str:
    if not text.strip():
        raise ValueError(f"The value is blank: expected non-blank text, got '{text}'")
    return text


def _reject_operator(text: str) -> str:
    """Reject a leading operator in `text`: matching ignores punctuation, so `-ES` or `!ES` would select ES."""
    first = text.lstrip()[:1]
    if first and (first in "!^" or unicodedata.category(first) in OPERATOR_CATEGORIES):
        raise ValueError(
            f"'{text}' starts with '{first}', but operators are not supported. List the values to include; "
            "exceto_cnae excludes activities, and the suffix :desc reverses a sort"
        )
    return text


def _parse_number(value: Any) -> Any:
    """Accept a decimal comma or a decimal point in `value`. Reject `1.500`, whose separator is ambiguous."""
    if not isinstance(value, str):
        return value
    text = value.removeprefix("R$").strip()
    if re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", text):
        raise ValueError(f"'{value}' is ambiguous. Write {re.sub('[.,]', '', text)}, with no separator")
    if re.fullmatch(r"[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+)?", text):
        text = text.replace(".", "")
    if not re.fullmatch(r"-?[0-9]+([.,][0-9]+)?", text):
        raise ValueError(f"'{value}' is not a number such as 50000 or 1500,50")
    return text.replace(",", ".")


def _parse_date(value: Any) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"'{value}' is not a date in the format YYYY-MM-DD") from None


def _parse_month(text: str) -> Month:
    if not MONTH_PATTERN.fullmatch(text) or text < "1900":
        raise ValueError(f"'{text}' is not a month. Write it as YYYY-MM, such as 2026-09")
    return Month(text)


def _validate_cnpj_list(value: Any, validate_strings: ValidatorFunctionWrapHandler) -> Any:
    return value if isinstance(value, CnpjList) else validate_strings(_wrap_scalar(value))


@dataclass(frozen=True)
class ChoiceValidator:
    """A validator that requires each value to be one of `choices`, ignoring case."""

    choices: tuple[str, ...]

    def __call__(self, values: tuple[str, ...]) -> tuple[str, ...]:
        if unknown_values := [value for value in values if value.lower() not in self.choices]:
            raise ValueError(f"'{unknown_values[0]}' is not one of {format_choices(self.choices)}")
        return tuple(dict.fromkeys(value.lower() for value in values))


Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
FilterValue = Annotated[Text, AfterValidator(_reject_operator)]
JOIN_WORDS_VALIDATOR = BeforeValidator(_join_words)
Words = Annotated[Text, AfterValidator(_reject_blank), JOIN_WORDS_VALIDATOR]
CommaSeparatedValues = Annotated[
    tuple[FilterValue, ...], Field(max_length=MAX_VALUE_COUNT), BeforeValidator(split_values)
]
"""One value or several, which may also be separated by commas."""
MunicipalityValues = Annotated[
    tuple[FilterValue, ...],
    Field(max_length=MAX_VALUE_COUNT),
    BeforeValidator(partial(split_values, keeps_states=True)),
]
"""Comma-separated municipalities, each of which may be followed by a comma and its state."""
RepeatedValues = Annotated[tuple[FilterValue, ...], Field(max_length=MAX_VALUE_COUNT), BeforeValidator(_wrap_scalar)]
"""One value or several, each of which may contain a comma."""
Money = Annotated[Decimal, Field(ge=0, lt=10**16, decimal_places=2), BeforeValidator(_parse_number)]
Kilometres = Annotated[float, Field(ge=0, le=5000), BeforeValidator(_parse_number)]
Day = Annotated[date, BeforeValidator(_parse_date)]
MonthText = Annotated[str, AfterValidator(_parse_month)]
CNPJ_LIST_VALIDATOR = WrapValidator(_validate_cnpj_list)
CnpjValues = Annotated[tuple[str, ...], CNPJ_LIST_VALIDATOR]
"""CNPJs or roots, as strings or as a `CnpjList` read from a file. `CnpjList.from_values` accepts both."""
