"""The `match` query: find the CNPJ of each name in a list. Every entry gets one row, whatever its outcome."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from string.templatelib import Template

from rfb_assets.identifiers import format_cnpj
from rfb_assets.queries import resolvers
from rfb_assets.queries.cnpj import LookupStatus
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.field_types import MAX_TEXT_LENGTH
from rfb_assets.queries.list_table import create_entries_relation, create_list_table, describe_skipped_lines
from rfb_assets.queries.name_list import ListedLocation, NameList
from rfb_assets.queries.names import sources
from rfb_assets.queries.names.finder import NameMatch
from rfb_assets.queries.names.locations import resolve_locations
from rfb_assets.queries.names.matcher import MatchOutcome, match_name
from rfb_assets.queries.names.requests import MatchRequest
from rfb_assets.queries.names.rows import load_labels, select_registry_rows
from rfb_assets.queries.record import get_record_notes, select_records
from rfb_assets.queries.result import QueryResult
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql
from rfb_assets.sql_files import load_sql

MAX_NAMES = 200_000
MAX_NAMES_PER_TIMEOUT_SECOND = 150  # A server accepts only as many names as it can match within its timeout.
THREAD_COUNT, PENDING_NAME_COUNT = 2, 64  # tantivy releases the GIL, and takes most of the time on a full month.
LEADING_COLUMNS = "linha, entrada, resultado, pontuacao, observacao, alerta"
ENTRY_COLUMNS = "e.line as linha, e.text as entrada, e.resultado, e.pontuacao, e.observacao,"
CANDIDATE_COLUMNS = "e.candidates[1] as candidato_1, e.candidates[2] as candidato_2, e.candidates[3] as candidato_3,"


def match_names(session: QuerySession, request: MatchRequest) -> QueryResult:
    """Return a row for each name, in the list's order. Only a row that is `encontrado` has a record."""
    name_list = NameList.from_names(request.nomes)
    _validate_size(session, len(name_list.entries))
    session = sources.select_indexed_session(session)
    default_location = _resolve_default_location(session, request)
    locations = [location if any(location) else default_location for location in name_list.locations]
    outcomes = sources.retry_if_corrupt(session, partial(_match_entries, session, name_list, locations))
    found_lines = [outcome.candidates[0].line for outcome in outcomes if outcome.status is LookupStatus.FOUND]
    outcome_rows = [
        {
            "resultado": status,
            "pontuacao": candidates[0].score if candidates else None,
            "observacao": note,
            "candidates": [_describe_candidate(session, match) for match in candidates]
            if status is LookupStatus.AMBIGUOUS
            else [],
        }
        for status, candidates, note in outcomes
    ]
    rows = session.create_table(
        "matched",
        load_sql(
            __name__,
            "matched_entries",
            entries=create_entries_relation(session, name_list),
            outcomes_json=json.dumps(outcome_rows),
            establishments=select_registry_rows(found_lines),
            found_status=LookupStatus.FOUND.value,
        ),
    )

    def build_query(list_columns: Sql) -> Template:
        records = select_records(rows, t"{ENTRY_COLUMNS:sql} {list_columns:sql} {CANDIDATE_COLUMNS:sql}")
        return t"select {LEADING_COLUMNS:sql}, * exclude ({LEADING_COLUMNS:sql}) from ({records} order by e.position)"

    return QueryResult(
        create_list_table(session, name_list, "e", build_query),
        [*get_record_notes(session), *describe_skipped_lines(name_list)],
        outcomes=dict(Counter(outcome.status.value for outcome in outcomes).most_common()),
    )


def _validate_size(session: QuerySession, name_count: int) -> None:
    if not name_count:
        raise AnswerError(Code.INVALID, "Expected at least one company name; got none.", "nomes")
    timeout_s = session.deadline.seconds
    limit = MAX_NAMES if timeout_s is None else min(MAX_NAMES, int(MAX_NAMES_PER_TIMEOUT_SECOND * timeout_s))
    if name_count > limit:
        advice = "Split the list." if timeout_s is None else "Split the list, or use `rfb match`."
        raise AnswerError(Code.TOO_LARGE, f"Expected at most {limit:,} names, got {name_count:,}. {advice}", "nomes")


def _resolve_default_location(session: QuerySession, request: MatchRequest) -> ListedLocation:
    """Return the request's own location. Unlike a list's cell, an unknown one is an error."""
    states = [resolvers.find_state(session, request.uf)] if request.uf else []
    key = resolvers.find_municipality(session, request.municipio, states) if request.municipio else ""
    return ListedLocation(str(key), "".join(states))


def _match_entries(session: QuerySession, name_list: NameList, locations: list[ListedLocation]) -> list[MatchOutcome]:
    source = sources.open_ready_source(session) or sources.build_stored_source(session)
    resolved_locations = resolve_locations(session, set(locations))

    def match_entry(entry: tuple[str, ListedLocation]) -> MatchOutcome:
        session.deadline.raise_if_expired()
        terms, cep, location_note = resolved_locations[entry[1]]
        outcome = match_name(source, entry[0][:MAX_TEXT_LENGTH], terms, cep)
        return outcome._replace(note=" ".join(filter(None, [outcome.note, location_note])) or None)

    entries = [(entry.text, location) for entry, location in zip(name_list.entries, locations, strict=True)]
    distinct_entries = list(dict.fromkeys(entries))
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        results = executor.map(match_entry, distinct_entries, buffersize=PENDING_NAME_COUNT)
        outcomes = dict(zip(distinct_entries, results, strict=True))
    return [outcomes[entry] for entry in entries]


def _describe_candidate(session: QuerySession, match: NameMatch) -> str:
    fields, labels = match.fields, load_labels(session)
    municipality, _ = labels["municipality"].get(fields["municipio_rfb"], ("", None))
    parts = (
        format_cnpj(fields["cnpj_completo"]),
        fields["razao_social"],
        fields["nome_fantasia"],
        "/".join(filter(None, [municipality, fields["uf"]])),
        labels["status"].get(int(fields["sk_situacao_cadastral"] or -1)),
    )
    return " · ".join(filter(None, parts))
