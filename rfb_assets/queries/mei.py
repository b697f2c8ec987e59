"""The MEI option at opening, and the notes on what the current MEI and Simples flags cannot show."""

from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rfb_assets.queries.requests import Filters
    from rfb_assets.queries.session import QuerySession

# This SQL expression over the registry's columns is NULL where the company's Simples record is unknown.
MEI_ON_DAY = """case when opcao_mei is not null then
    ({day} between dat_opcao_mei and coalesce(dat_exclusao_mei, 'infinity')) is true
end"""
OPENED_AS_MEI, CLOSED_AS_MEI = MEI_ON_DAY.format(day="dat_inicio_atividade"), MEI_ON_DAY.format(day="dat_situacao")
CURRENT_FLAG_NOTE = (
    "`mei` is the option as of this month: RFB clears it when a company closes or leaves the option. "
    "For those that opened as MEI, filter or group by `aberta_como_mei` (--aberta-como-mei)."
)
TAX_OPTION_FIELDS = ("mei", "aberta_como_mei", "simples")
OPENING_GROUPS = frozenset({"ano_abertura", "mes_abertura"})
CLOSING_GROUPS = frozenset({"ano_baixa", "mes_baixa", "situacao"})


def get_mei_notes(filters: Filters, groups: Collection[str], *, only_active: bool) -> list[str]:
    """Return a note if the current MEI flag is combined with opening dates or with inactive establishments."""
    if (
        (filters.mei is None and "mei" not in groups)
        or filters.aberta_como_mei is not None
        or "aberta_como_mei" in groups
    ):
        return []
    uses_opening_dates = filters.aberta_desde or filters.aberta_ate or OPENING_GROUPS.intersection(groups)
    # `mei=true` with no status selects the current MEIs, as the user expects.
    uses_inactive = not only_active and (filters.situacao or not filters.mei or CLOSING_GROUPS.intersection(groups))
    uses_closing_dates = filters.baixada_desde or filters.baixada_ate
    return [CURRENT_FLAG_NOTE] if uses_opening_dates or uses_closing_dates or uses_inactive else []


def get_unknown_option_notes(session: QuerySession, filters: Filters, groups: Collection[str]) -> list[str]:
    """Return a note if a tax option is filtered or grouped by, and lines of RFB's Simples file were rejected."""
    from rfb_assets.storage.rejects import REJECTED_RECORDS  # imported lazily: `rfb --help` imports this module

    if not any(getattr(filters, name) is not None or name in groups for name in TAX_OPTION_FIELDS):
        return []
    line_count = session.count_rows(
        t"from {session.database.get_relation(REJECTED_RECORDS):sql} where entidade = 'simples'"
    )
    note = (
        f"Unreadable lines in RFB's Simples file this month: {line_count:,}. Where that leaves a company's options "
        "unknown, it matches neither value of a filter on them, and its group is blank."
    )
    return [note] if line_count else []
