"""The structured error of a query, which each interface renders in its own format."""

from collections.abc import Iterable
from enum import StrEnum

from rfb_assets.errors import RfbError


class Code(StrEnum):
    INVALID = "invalid"
    UNKNOWN = "unknown"
    AMBIGUOUS = "ambiguous"
    TOO_LARGE = "too_large"
    NOT_COMPUTED = "not_computed"
    UNAVAILABLE = "unavailable"
    TIMEOUT = "timeout"


class AnswerError(RfbError):
    """A query failed. `field` is the invalid field of the request, and `suggestions` are valid values for it."""

    def __init__(self, code: Code, message: str, field: str | None = None, suggestions: Iterable[str] = ()) -> None:
        self.code, self.message, self.field, self.suggestions = code, message, field, tuple(suggestions)
        super().__init__(code, message, field, self.suggestions)

    def __str__(self) -> str:
        hint = f" Did you mean {format_choices(self.suggestions)}?" if self.suggestions else ""
        return f"{self.field}: {self.message}{hint}" if self.field else f"{self.message}{hint}"


def format_choices(choices: Iterable[str]) -> str:
    *leading, last = choices
    return f"{', '.join(leading)} or {last}" if leading else last
