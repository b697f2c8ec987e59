"""Look up a list of CNPJs and roots. Every entry gets at least one row, whatever its outcome."""

from string.templatelib import Template
from typing import NamedTuple

from rfb_assets.queries.cnpj import CnpjList, ListEntry, LookupStatus
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.list_table import create_entries_relation, create_list_table, describe_skipped_lines
from rfb_assets.queries.name_list import MATCH_ADVICE
from rfb_assets.queries.partners.source import PartnerSource
from rfb_assets.queries.record import (
    fetch_establishments_by_root,
    get_record_notes,
    has_rejected_record,
    select_records,
)
from rfb_assets.queries.removed import fetch_removed_establishments
from rfb_assets.queries.requests import LookupRequest
from rfb_assets.queries.result import QueryResult
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql
from rfb_assets.sql_files import load_sql

AMBIGUITY_NOTE = "Both a root and a CNPJ that lost its zeros match. Write it in full, with its punctuation."
UNREADABLE_NOTE = "RFB published this record this month, but it could not be read. Its status is unknown."
COMPANY_UNREADABLE_NOTE = "RFB's company record could not be read this month, so its name, size and nature are unknown."
SIMPLES_UNREADABLE_NOTE = (
    "RFB's Simples record could not be read this month, so its Simples and MEI options are unknown."
)
ESTABLISHMENT_UNREADABLE_NOTE = "The record of an establishment of this company could not be read this month."
HEAD_OFFICE_ONLY_NOTE = "A root: this is the head office. The company has other establishments."
NO_HEAD_OFFICE_NOTE = "A root whose head office is not in the registry: this is a branch."
REPEATED_ROW_NOTE = "Another establishment of this root. The list's own values are repeated."
ENTRY_COLUMNS = "e.line as linha, e.text as entrada, e.resultado, e.note_text as observacao,"
LEADING_COLUMNS = "linha, entrada, resultado, observacao, alerta"
TRAILING_COLUMNS = "socios, situacao_sancoes, sancoes, dat_lista_sancoes"


class AlertCounts(NamedTuple):
    """The number of list entries with each alert. A root is counted once, by its head office's status."""

    inactive_count: int
    special_status_count: int
    alert_count: int


def look_up_cnpjs(session: QuerySession, request: LookupRequest) -> QueryResult:
    """Return a row for each matching establishment and for each entry without a match, in the list's order."""
    cnpj_list = CnpjList.from_values(request.cnpjs)
    if not cnpj_list.entries:
        raise AnswerError(Code.INVALID, "Expected at least one CNPJ, such as 00.000.000/0001-91; got none.", "cnpjs")
    entries = create_entries_relation(session, cnpj_list)
    establishments = fetch_establishments_by_root(session, select_entry_roots(entries))
    outcomes = match_entries(session, entries, establishments)
    removed = fetch_removed_establishments(session, outcomes, establishments)
    matches = session.create_table(
        "matches",
        load_sql(
            __name__,
            "entry_matches",
            outcomes=outcomes,
            establishments=establishments,
            expands_roots=request.filiais,
            has_rejected_company=has_rejected_record(session, "empresas", "e.cnpj_raiz"),
            has_rejected_simples=has_rejected_record(session, "simples", "e.cnpj_raiz"),
            has_rejected_establishment=has_rejected_record(session, "estabelecimentos", "e.cnpj_raiz"),
            repeated_row_note=REPEATED_ROW_NOTE if cnpj_list.columns else None,
            no_head_office_note=NO_HEAD_OFFICE_NOTE,
            head_office_only_note=HEAD_OFFICE_ONLY_NOTE,
            company_note=COMPANY_UNREADABLE_NOTE,
            simples_note=SIMPLES_UNREADABLE_NOTE,
            establishment_note=ESTABLISHMENT_UNREADABLE_NOTE,
        ),
    )
    with_partners = PartnerSource.from_session(session).select_summary_column(establishments)
    rows = f"""(
        select {outcomes}.*, {establishments}.*, note_text
        from {with_partners} as {establishments}
        join {matches} using (cnpj_completo) join {outcomes} using (position)
        union all by name
        select *, observacao as note_text from {removed} join {outcomes} using (position)
        union all by name
        select *, observacao as note_text, entry_root as cnpj_raiz from {outcomes}
        where resultado not in ('{LookupStatus.FOUND}', '{LookupStatus.REMOVED}')
    )"""
    sanctions = session.database.sanctions
    descriptions = load_sql(
        __name__, "sanction_descriptions", roots=f"select entry_root from {outcomes}", today=sanctions.today
    )
    rows_with_sanctions = t"(from {rows:sql} left join ({descriptions}) on cnpj_raiz = described_root)"
    sanction_columns = t"""
        {sanctions.select_status("e.cnpj_raiz")} as situacao_sancoes, sanctions_text as sancoes,
        {sanctions.list_date}::date as dat_lista_sancoes,"""

    def build_query(list_columns: Sql) -> Template:
        records = select_records(
            rows_with_sanctions, t"{ENTRY_COLUMNS:sql} {list_columns:sql} e.socios, {sanction_columns}"
        )
        return t"""
            select {LEADING_COLUMNS:sql}, * exclude ({LEADING_COLUMNS:sql}, {TRAILING_COLUMNS:sql}),
                {TRAILING_COLUMNS:sql}
            from ({records} order by e.position, e.cnpj_completo)"""

    result = QueryResult(
        create_list_table(session, cnpj_list, "e", build_query),
        [*get_record_notes(session), *describe_skipped_lines(cnpj_list)],
        outcomes=count_outcomes(session, outcomes),
        first_matches=f"(from {establishments} join {matches} using (cnpj_completo) where match_rank = 1)",
    )
    if cnpj_list.columns and (added_row_count := session.count_rows(f"from {matches} where match_rank > 1")):
        result.notes.append(
            f"Roots were expanded to every establishment, so the list's own values repeat in {added_row_count:,} "
            "added rows. Before summing them, set filiais to false (--no-filiais) for one row per entry."
        )
    if 2 * sum(map(_resembles_name, cnpj_list.entries)) > len(cnpj_list.entries):
        result.notes.append(MATCH_ADVICE)
    if len(cnpj_list.entries) > 1 and any(counts := count_alerts(result)):
        result.notes.append(
            "Found, but not active: {:,}. Found, and in a special status: {:,}. With an alerta: {:,}.".format(*counts)
        )
    return result


def _resembles_name(entry: ListEntry) -> bool:
    return bool(entry.problem) and sum(map(str.isalpha, entry.text)) > sum(map(str.isdigit, entry.text))


def count_alerts(result: QueryResult) -> AlertCounts:
    """Count the entries that need attention in `result`, which must come from a lookup."""
    [counts] = result.table.session.execute(f"""
        select count(*) filter (not eh_ativa), count(situacao_especial), count(coalesce(alerta, sanction_alert))
        from {result.first_matches} left join sanctioned_roots on cnpj_raiz = sanctioned_root""").fetchall()
    return AlertCounts(*counts)


def match_entries(
    session: QuerySession, entries: str, establishments: str, default_status: LookupStatus = LookupStatus.NOT_FOUND
) -> str:
    """Return a new table of `entries` with each `resultado`, which is `default_status` if not in `establishments`."""
    return session.create_table(
        "outcomes",
        load_sql(
            __name__,
            "entry_outcomes",
            list_entries=entries,
            establishments=establishments,
            has_rejected_record=has_rejected_record(
                session, "estabelecimentos", "coalesce(entries.cnpj, entries.root)"
            ),
            ambiguous_status=LookupStatus.AMBIGUOUS.value,
            found_status=LookupStatus.FOUND.value,
            unreadable_status=LookupStatus.UNREADABLE.value,
            not_found_status=default_status.value,
            ambiguity_note=AMBIGUITY_NOTE,
            unreadable_note=UNREADABLE_NOTE,
        ),
    )


def count_outcomes(session: QuerySession, outcomes: str) -> dict[str, int]:
    return dict(session.execute(f"select resultado, count(*) from {outcomes} group by 1 order by 2 desc, 1").fetchall())


def select_entry_roots(entries: str) -> str:
    """Return a query of the roots in `entries`, each entry parsed as a CNPJ and as a root. A root may be NULL."""
    return f"select unnest([left(cnpj, 8), root]) from {entries}"
