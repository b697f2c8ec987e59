"""Count openings and closings by month, with the location, the activity and the MEI option at the time of each."""

from datetime import date, timedelta
from string.templatelib import Template

from rfb_assets.month import Month
from rfb_assets.queries.count import GROUPS, group_by_month, select_group_totals
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.filters import ResolvedFilters
from rfb_assets.queries.mei import CLOSED_AS_MEI, CURRENT_FLAG_NOTE, OPENED_AS_MEI
from rfb_assets.queries.monthly import complete_series, get_extract_day
from rfb_assets.queries.requests import SeriesRequest
from rfb_assets.queries.result import LazyTable, QueryResult
from rfb_assets.queries.session import QuerySession
from rfb_assets.sql_files import load_sql
from rfb_assets.storage.catalog import FEED

DEFAULT_MONTH_COUNT = 60
MEASURES = {
    "aberturas": "count(*) filter (not is_closing)",
    "baixas": "count(*) filter (is_closing)",
    "baixas_de_oficio": "count(*) filter (is_closing and eh_baixa_de_oficio)",
    "saldo": "sum(if(is_closing, -1, 1))",
}
CLOSINGS_NOTE = "A closing counts only while the establishment is still BAIXADA. `baixas_de_oficio` are RFB's own."
HISTORY_NOTE = "Location and activity are those at the event. For one before {month}, they are those of that month."


def build_monthly_series(session: QuerySession, request: SeriesRequest) -> QueryResult:
    first_day, last_day = _get_period(session, request)
    filters = ResolvedFilters(session, request, request.por)
    moves, period = _create_moves_table(session), t"between {first_day} and {last_day}"
    # Key -1 always matches, because it represents a value that only the registry has, such as the state EX.
    activity_condition = t"true" if request.secundarios else filters.build_activity_condition("sk_cnae")
    prefilter = t"""
        ({filters.build_location_condition("sk_municipio")} or sk_municipio = -1)
        and ({activity_condition} or sk_cnae = -1)"""
    events = [_select_events(filters, moves, period, prefilter, is_closing=flag) for flag in (False, True)]
    groups = [group_by_month("occurred_on", "mes"), *(GROUPS[name] for name in request.por)]
    counts = select_group_totals(t"({events[0]} union all {events[1]})", groups, MEASURES)
    query, partial_note = complete_series(session, counts, "mes", MEASURES, (first_day, last_day))
    # In a series, `mei` is the option at the event, so the note on the current flag does not apply.
    notes = [note for note in filters.notes if note != CURRENT_FLAG_NOTE]
    history_note = HISTORY_NOTE.format(month=find_history_start(session))
    return QueryResult(LazyTable(session, query), [*notes, partial_note, history_note, CLOSINGS_NOTE])


def _get_period(session: QuerySession, request: SeriesRequest) -> tuple[date, date]:
    """Return the first and the last day of the series of `request`, which ends no later than the extract's month."""
    newest = Month.from_date(get_extract_day(session.release))
    last = min(Month(request.ate or newest), newest)
    first = Month(request.desde or max(last.add_months(1 - DEFAULT_MONTH_COUNT), "1900-01"))
    if first > last:
        limit = f"ate ({last})" if request.ate == last else f"the month of the newest extract ({last})"
        raise AnswerError(Code.INVALID, f"desde ({first}) is later than {limit}.", "desde")
    return first.first_day, last.add_months(1).first_day - timedelta(1)


def find_history_start(session: QuerySession) -> Month:
    """Return the oldest month from which the change feed is unbroken up to the session's release."""
    catalog = session.gold.catalog
    months_without_feed = (month for month in catalog.months if not catalog.get_feed_partition(month))
    return max(months_without_feed, default=session.release.month)


def _create_moves_table(session: QuerySession) -> str | None:
    """Return the name of a table of earlier_classifications.sql, or None if there is no change feed."""
    if FEED not in session.gold.tables:
        return None
    feed = session.database.get_relation(FEED)
    return session.create_table("moves", load_sql(__name__, "earlier_classifications", feed=feed))


def _select_events(
    filters: ResolvedFilters, moves_table: str | None, period: Template, prefilter: Template, *, is_closing: bool
) -> Template:
    """Return the openings or the closings in `period`. `prefilter` selects the moved establishments that may match."""
    event_day, struct = ("dat_situacao", "at_closing") if is_closing else ("dat_inicio_atividade", "at_opening")
    status_condition = "is_closed(sk_situacao_cadastral)" if is_closing else "true"
    moves = (
        f"select cnpj_completo, {struct}.municipio as sk_municipio, {struct}.cnae as sk_cnae from {moves_table} "
        f"where {struct} is not null"
        if moves_table
        else "select cnpj_completo, sk_municipio, sk_cnae from estabelecimentos limit 0"
    )
    events = load_sql(
        __name__,
        "events",
        mei_option=CLOSED_AS_MEI if is_closing else OPENED_AS_MEI,
        event_day=event_day,
        period_condition=t"{event_day:sql} {period} and {status_condition:sql}",
        moves=moves,
        candidates=t"from ({moves:sql}) where {prefilter}",
        condition=filters.registry_condition,
    )
    return t"select *, {str(is_closing):sql} as is_closing from ({events})"
