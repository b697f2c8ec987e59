"""List the sanctions of CNPJs and roots. A match is by root, because a sanction applies to the whole company."""

from string.templatelib import Template

from rfb_assets.queries.cnpj import CnpjList
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.list_table import create_entries_relation, create_list_table, describe_skipped_lines
from rfb_assets.queries.lookup import count_outcomes, match_entries, select_entry_roots
from rfb_assets.queries.record import fetch_establishments_by_root
from rfb_assets.queries.requests import SanctionsRequest
from rfb_assets.queries.result import QueryResult
from rfb_assets.queries.sanctions_snapshot import NOT_LOADED_NOTE, SANCTION_FIELDS, SANCTION_ORDER
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.queries.sql_builder import Sql
from rfb_assets.sql_files import load_sql


def list_sanctions(session: QuerySession, request: SanctionsRequest) -> QueryResult:
    """Return a row for each sanction of each entry, and one row for an entry that has none, in the list's order."""
    cnpj_list, snapshot = CnpjList.from_values(request.cnpjs), session.database.sanctions
    if not cnpj_list.entries:
        raise AnswerError(Code.INVALID, "Expected at least one CNPJ, such as 00.000.000/0001-91; got none.", "cnpjs")
    entries = create_entries_relation(session, cnpj_list)
    establishments = fetch_establishments_by_root(session, select_entry_roots(entries))
    outcomes = match_entries(session, entries, establishments)

    def build_query(list_columns: Sql) -> Template:
        return load_sql(
            __name__,
            "entry_sanctions",
            list_columns=list_columns,
            outcomes=outcomes,
            establishments=establishments,
            status=snapshot.select_status("e.entry_root"),
            list_date=snapshot.list_date,
        )

    notes = [snapshot.unknown_reason] if snapshot.unknown_reason else [] if snapshot.is_enabled else [NOT_LOADED_NOTE]
    table = create_list_table(session, cnpj_list, "e", build_query)
    return QueryResult(table, [*notes, *describe_skipped_lines(cnpj_list)], outcomes=count_outcomes(session, outcomes))


def fetch_sanctions(session: QuerySession, root: str) -> list[Row]:
    """Return the sanctions of the company `root`, with those in force first."""
    return session.fetch_rows(
        t"select {', '.join(SANCTION_FIELDS):sql} from sanctions where cnpj_raiz = {root} order by {SANCTION_ORDER:sql}"
    )
