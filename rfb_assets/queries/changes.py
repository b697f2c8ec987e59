"""Read the change feed for a range of months, restricted by filters or by a watchlist."""

from string.templatelib import Template

from rfb_assets.history.change_types import PARTNER_CHANGE_TYPES, REGISTRY_CHANGE_TYPES
from rfb_assets.history.coverage import explain_missing_feed, get_computed_change_types
from rfb_assets.history.feed_reader import build_feed_scan, select_feed_rows
from rfb_assets.history.versions import AFTER, BEFORE
from rfb_assets.month import FIRST_MONTH, Month
from rfb_assets.queries.change_states import ChangeStates
from rfb_assets.queries.cnpj import CnpjList, LookupStatus
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.filters import ResolvedFilters
from rfb_assets.queries.list_table import create_entries_relation, create_list_table, describe_skipped_lines
from rfb_assets.queries.lookup import count_outcomes, match_entries, select_entry_roots
from rfb_assets.queries.record import MISSING_STREETS_NOTE, build_root_condition, fetch_establishments_by_root
from rfb_assets.queries.requests import ChangesRequest
from rfb_assets.queries.result import LazyTable, QueryResult
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql, build_optional_in_condition
from rfb_assets.sql_files import load_sql
from rfb_assets.storage.gold import GoldSnapshot

MAX_ENTRY_NOTES = 50
# For each value of `lado`, a condition on whether an establishment matches the filters before and after its month.
SIDE_CONDITIONS = {
    None: "true",
    "antes": "bool_or(lado = 'anterior')",
    "depois": "bool_or(lado = 'novo')",
    "entrou": "bool_and(lado = 'novo')",
    "saiu": "bool_and(lado = 'anterior')",
}
UNVERSIONED_NOTE = (
    "{month} was compared by an earlier version, and has no row versions. Its changes are filtered by the "
    "municipality and main activity of that time, and by the current record's other values."
)
UNCHANGED_NOTE = "Entries with no change: {count:,}. A lookup of the list shows whether each is in the registry."


def list_changes(session: QuerySession, request: ChangesRequest) -> QueryResult:
    """Return each change whose establishment matched the filters on the side of its month that `lado` selects."""
    months, notes = _find_computed_months(session.gold, request)
    # A sibling session has its own temporary views.
    parent, session = session, session.open_sibling(session.database)
    session.find_municipalities = parent.find_municipalities
    states, watchlist = ChangeStates(session, months), CnpjList.from_values(request.cnpjs)
    notes = [UNVERSIONED_NOTE.format(month=month) for month in states.months_without_versions] + notes
    notes += [] if states.chain.has_streets else [MISSING_STREETS_NOTE]
    filters = _resolve_filters(session, request, states)
    condition = t"{build_optional_in_condition('tipo', request.tipo)} and {_build_feed_prefilter(request, filters)}"
    if request.cnpjs:
        outcomes = _match_watchlist(session, watchlist, months[0])
        condition = t"{condition} and upper(cnpj_completo[:8]) in ({select_entry_roots(outcomes):sql})"
        notes += describe_skipped_lines(watchlist) + _describe_unmatched_entries(session, outcomes)
    states.fetch_current_records(condition)
    feed = session.create_table(
        "feed", t"from {select_feed_rows(session.gold, months, states.current_records):sql} where {condition}"
    )
    root_condition = build_root_condition(session, f"(select cnpj_completo[:8] as cnpj_raiz from {feed})")
    feed_states = session.create_table("states", f"from {states.select_states(root_condition)}")
    changes: Sql = t"""(
        from {feed:sql} semi join (
            select cnpj_completo, mes_referencia from {feed_states:sql} where {filters.registry_condition}
            group by all having {SIDE_CONDITIONS[request.lado]:sql}
        ) using (cnpj_completo, mes_referencia)
    )"""
    if not request.cnpjs:
        return QueryResult(LazyTable(session, _add_labels(session, changes, feed_states)), notes + filters.notes)
    changes = _join_watchlist(changes, outcomes, keeps_duplicates=bool(watchlist.columns))

    def build_query(list_columns: Sql) -> Template:
        entry_columns = t"c.line as linha, c.text as entrada, {list_columns:sql}"
        return _add_labels(session, changes, feed_states, entry_columns, ", c.position")

    table = create_list_table(session, watchlist, "c", build_query)
    return QueryResult(table, notes + filters.notes, outcomes=count_outcomes(session, outcomes))


def _resolve_filters(session: QuerySession, request: ChangesRequest, states: ChangeStates) -> ResolvedFilters:
    """Resolve the filters of `request`. A bairro or a special status may exist only among `states`."""
    if states.chain.steps and (request.bairro or request.situacao_especial):
        session.execute(f"""
            create temp view estabelecimentos as
            from memory.main.estabelecimentos union all by name from {states.chain.select_versions()}""")
    filters = ResolvedFilters(session, request)
    session.execute("drop view if exists temp.main.estabelecimentos")
    return filters


def _match_watchlist(session: QuerySession, watchlist: CnpjList, first_month: Month) -> str:
    """Return the outcome of each entry. The registry is scanned only for an entry that may be a CNPJ or a root."""
    entries = create_entries_relation(session, watchlist)
    ambiguous_entries = f"(from {entries} where cnpj is not null and root is not null)"
    known_keys = session.create_table(
        "known_keys",
        f"""select upper(cnpj_completo) as cnpj_completo, upper(cnpj_completo[:8]) as cnpj_raiz
        from {build_feed_scan(session.gold, first_month)} where cnpj_raiz in ({select_entry_roots(entries)})""",
    )
    if session.count_rows(ambiguous_entries):
        establishments = fetch_establishments_by_root(session, select_entry_roots(ambiguous_entries))
        session.execute(f"insert into {known_keys} select cnpj_completo, cnpj_raiz from {establishments}")
    return match_entries(session, entries, known_keys, LookupStatus.UNCHANGED)


def _find_computed_months(gold: GoldSnapshot, request: ChangesRequest) -> tuple[list[Month], list[str]]:
    """Return the months from `desde` through `ate` that have a feed, and a note on each requested month."""
    newest, catalog = gold.release.month, gold.catalog
    last = Month(request.ate or max(newest, request.desde or newest))
    first = Month(request.desde or last)
    if first > last:
        raise AnswerError(Code.INVALID, f"desde ({first}) is later than ate ({last}).", "desde")
    months, notes, missing_notes = list[Month](), list[str](), list[str]()
    requested_types = request.tipo or REGISTRY_CHANGE_TYPES
    # No month before RFB's first month or after the newest has a feed, so each of those two spans gets one note.
    start, end = min(max(first, FIRST_MONTH), last), max(min(last, newest.add_months(1)), first)
    for month in start.list_months_through(end):
        if not (feed := catalog.get_feed_partition(month)):
            reason = explain_missing_feed(gold.data_paths, catalog, month) or f"Run `rfb run --month {month}`."
            missing_notes.append(f"The changes of {month} are not computed. {reason}")
            continue
        if missing_types := [name for name in requested_types if name not in get_computed_change_types(catalog, feed)]:
            setting = " with RFB_SOCIOS=true" if set(missing_types) & set(PARTNER_CHANGE_TYPES) else ""
            missing_notes.append(
                f"For {month}, these change types are not computed: {', '.join(missing_types)}. "
                f"Run `rfb run --month {feed.before_month}..{month}`{setting}."
            )
        if len(missing_types) < len(requested_types):
            months.append(month)
            span = "" if feed.before_month == month.add_months(-1) else f", since {feed.before_month}"
            notes.append(f"Changes of {month}{span}, extracted on {catalog.months[month].extract_date}.")
    if not months:
        raise AnswerError(Code.NOT_COMPUTED, missing_notes[-1])
    return months, notes + missing_notes


def _build_feed_prefilter(request: ChangesRequest, filters: ResolvedFilters) -> Template:
    """Return a condition on the feed's own columns, which reduces the number of records to fetch."""
    # Key -1 always matches, because it represents a value that only the registry has, such as the state EX.
    before, after = (filters.build_location_condition(f"sk_municipio_{side}") for side in (BEFORE, AFTER))
    condition = t"({before} or {after} or -1 in (sk_municipio_anterior, sk_municipio_novo))"
    if not request.cnae or request.secundarios:
        return condition
    before, after = (filters.build_activity_condition(f"sk_cnae_{side}") for side in (BEFORE, AFTER))
    return t"{condition} and ({before} or {after} or -1 in (sk_cnae_anterior, sk_cnae_novo))"


def _add_labels(
    session: QuerySession, changes: Sql, states: str, extra_columns: Sql = "", extra_order: str = ""
) -> Template:
    """Return `changes` with labels, and with the later of its two `states`. A removed establishment has only one."""
    later_states = f"select cnpj_completo, mes_referencia, max(lado) as lado from {states} group by all"
    return load_sql(
        __name__,
        "labeled_changes",
        changes=changes,
        records=f"(from {states} semi join ({later_states}) using (cnpj_completo, mes_referencia, lado))",
        change_labels=session.database.get_relation("rotulos_mudancas"),
        extra_columns=extra_columns,
        extra_order=extra_order,
    )


def _join_watchlist(changes: Sql, outcomes: str, *, keeps_duplicates: bool) -> Template:
    """Join each of `changes` to its first matching watchlist entry, or to all if `keeps_duplicates` is true."""
    joined = t"""(
        select c.*, o.* from {changes:sql} as c join {outcomes:sql} as o on cnpj_completo = cnpj and not is_root
        union all
        select c.*, o.* from {changes:sql} as c join {outcomes:sql} as o on cnpj_completo[:8] = root and not is_cnpj
    )"""
    if keeps_duplicates:
        return joined
    return t"(from {joined} qualify position = min(position) over (partition by cnpj_completo))"


def _describe_unmatched_entries(session: QuerySession, outcomes: str) -> list[str]:
    """Return a note for each entry of `outcomes` that is invalid or unreadable, and one for those with no change."""
    entries = session.fetch_rows(
        f"from {outcomes} where resultado not in ('{LookupStatus.FOUND}', '{LookupStatus.UNCHANGED}') order by position"
    )
    notes = [
        f"Line {entry['line']}: {entry['text']}: {entry['resultado']}. {entry['observacao'] or ''}".strip()
        for entry in entries[:MAX_ENTRY_NOTES]
    ]
    if omitted_count := len(entries) - len(notes):
        notes.append(f"And {omitted_count:,} more. A lookup of the list gives the result of each entry.")
    if unchanged_count := count_outcomes(session, outcomes).get(LookupStatus.UNCHANGED):
        notes.append(UNCHANGED_NOTE.format(count=unchanged_count))
    return notes
