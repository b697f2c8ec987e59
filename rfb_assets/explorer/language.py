"""Translation and locale-aware formatting. Messages are written in Portuguese, and `locale/` translates them."""

import gettext
import io
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cache
from importlib.resources import files

from babel import Locale, dates, lists, numbers
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from markupsafe import Markup

PORTUGUESE = "pt"
LOCALES = {PORTUGUESE: "pt_BR", "en": "en_GB"}
MISSING_VALUE = "–"

type Number = float | Decimal


@dataclass(frozen=True, eq=False)
class Language:
    code: str
    locale: Locale
    translations: gettext.NullTranslations

    def gettext(self, message: str, **values: object) -> Markup:
        """Translate `message`, which may contain HTML, and interpolate `values` with escaping."""
        return Markup(self.translations.gettext(message)) % values

    def ngettext(self, singular: str, plural: str, count: int, **values: object) -> Markup:
        return Markup(self.translations.ngettext(singular, plural, count)) % {"n": self.format_number(count), **values}

    def format_number(self, value: Number | None, max_decimals: int = 0) -> str:
        pattern = f"#,##0.{'#' * max_decimals}".rstrip(".")
        return MISSING_VALUE if value is None else numbers.format_decimal(value, pattern, locale=self.locale)

    def format_estimate(self, value: float | None) -> str:
        """Format `value` with one decimal if it is under 10. A positive value is never rounded to zero."""
        if value is not None and 0 < value < 0.1:
            return self.gettext("menos de %(valor)s", valor=self.format_number(0.1, 1))
        return self.format_number(value, 1 if value and value < 10 else 0)

    def format_percent(self, fraction: float | None) -> str:
        return MISSING_VALUE if fraction is None else numbers.format_percent(fraction, locale=self.locale)

    def format_money(self, amount: Number | None, show_cents: bool = False) -> str:
        pattern = "¤\N{NO-BREAK SPACE}#,##0.00" if show_cents else "¤\N{NO-BREAK SPACE}#,##0"
        return (
            MISSING_VALUE
            if amount is None
            else numbers.format_currency(amount, "BRL", pattern, locale=self.locale, currency_digits=False)
        )

    def format_date(self, day: date | None) -> str:
        return (
            dates.format_date(day, "dd/MM/y" if self.code == PORTUGUESE else "medium", self.locale)
            if day
            else MISSING_VALUE
        )

    def format_month(self, month: date | str) -> str:
        """Return the month name and year of `month`, which is a date or a YYYY-MM string."""
        first_day = date.fromisoformat(f"{str(month)[:7]}-01")
        return dates.format_date(first_day, "MMMM 'de' y" if self.code == PORTUGUESE else "MMMM y", self.locale)

    def format_list(self, items: list[str]) -> str:
        return lists.format_list(items, locale=self.locale)


@cache
def load_language(code: str) -> Language:
    return Language(code, Locale.parse(LOCALES[code]), _load_translations(code))


def _load_translations(code: str) -> gettext.NullTranslations:
    if code == PORTUGUESE:
        return gettext.NullTranslations()
    # The .po catalog is compiled at load time, so that there is no .mo file to become outdated.
    mo_file = io.BytesIO()
    with (files(__package__) / "locale" / f"{code}.po").open("rb") as po_file:
        write_mo(mo_file, read_po(po_file))
    mo_file.seek(0)
    return gettext.GNUTranslations(mo_file)
