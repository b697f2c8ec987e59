"""The reference month, which identifies every partition, build and release."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Self

from rfb_assets.errors import RfbError

MONTH_PATTERN = re.compile(r"[0-9]{4}-(0[1-9]|1[0-2])")


class Month(str):
    """A `YYYY-MM` string. It sorts chronologically, and serves as a directory name and a partition key."""

    __slots__ = ()

    def __new__(cls, text: str) -> Self:
        if not MONTH_PATTERN.fullmatch(text):
            raise RfbError(f"'{text}' is not a month. Write it as YYYY-MM, such as 2026-09.")
        return super().__new__(cls, text)

    @classmethod
    def from_date(cls, day: date) -> Self:
        return cls(f"{day:%Y-%m}")

    @property
    def first_day(self) -> date:
        return date.fromisoformat(f"{self}-01")

    @property
    def _ordinal(self) -> int:
        return int(self[:4]) * 12 + int(self[5:]) - 1

    def add_months(self, month_count: int) -> Self:
        year, month = divmod(self._ordinal + month_count, 12)
        return self.from_date(date(year, month + 1, 1))

    def get_distance(self, other: Month) -> int:
        return abs(self._ordinal - other._ordinal)

    def list_months_through(self, last: Month) -> list[Self]:
        return [self.add_months(offset) for offset in range(last._ordinal - self._ordinal + 1)]


def parse_months(texts: Iterable[str]) -> list[Month]:
    """Return the distinct months of `texts` in the order given. Each text is a month or a `first..last` range."""
    months: list[Month] = []
    for text in texts:
        first, _, last = text.partition("..")
        bounds = [Month(first), Month(last or first)]
        months += sorted(min(bounds).list_months_through(max(bounds)), reverse=bounds[0] > bounds[1])
    return list(dict.fromkeys(months))


# The month of the oldest directory on RFB's WebDAV share.
FIRST_MONTH = Month("2023-05")
