"""Paginated search of establishments, by filters and by a name that may be misspelled."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from string.templatelib import Template
from typing import Any, override

from rfb_assets.identifiers import BUCKET_COUNT
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.filters import ResolvedFilters
from rfb_assets.queries.names.finder import MAX_NAME_MATCHES, NameMatch
from rfb_assets.queries.names.ranking import find_best_matches
from rfb_assets.queries.names.rows import MatchTable, select_registry_rows
from rfb_assets.queries.names.sources import select_indexed_session
from rfb_assets.queries.record import get_record_notes, select_records
from rfb_assets.queries.requests import Filters, SearchRequest
from rfb_assets.queries.result import LazyTable, QueryResult
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sorting import select_columns, select_sorted
from rfb_assets.queries.sql_builder import Sql, build_in_condition, join_with_and

MAX_MATCHES = 10_000
# A cursor is a release id, then either a row's bucket and position, or `rank` and an offset into ordered matches.
CURSOR_PATTERN = re.compile(r"(?P<release>[\w.-]+)_(?P<bucket>[0-9]{1,2}|rank)_(?P<position>[0-9]{1,9})", re.ASCII)

type RowAddress = tuple[int, int]


@dataclass(frozen=True)
class SearchPage:
    """The bucket and position of each row of a page. `session` reads the same release as the first page."""

    session: QuerySession
    row_addresses: list[Any]
    cursor: str | None
    notes: list[str]

    def fetch_columns(self, columns: Sql = "*") -> Template:
        """Return a relation of the page's `columns` and each row's rank `ordem`. Each column adds random reads."""
        ranks_by_bucket: dict[int, dict[int, int]] = defaultdict(dict)
        for rank, (bucket, position) in enumerate(self.row_addresses):
            ranks_by_bucket[bucket][position] = rank
        page = self.session.create_table(
            "page", t"select {columns:sql}, 0 as ordem from registry_with_positions limit 0"
        )
        for bucket, ranks in ranks_by_bucket.items():
            self.session.execute(t"""
                insert into {page:sql}
                select {columns:sql}, {[*ranks.values()]}[list_position({[*ranks]}, posicao)]
                from registry_with_positions where fatia = {bucket} and {build_in_condition("posicao", ranks)}""")
        return t"(from {page:sql} order by ordem)"

    def slice_rows(self, start: int, stop: int) -> SearchPage:
        return replace(self, row_addresses=self.row_addresses[start:stop])

    def to_result(self, columns: Sequence[str] = ()) -> QueryResult:
        """Return the page's records, with only `columns` if there are any."""
        table = LazyTable(self.session, t"{select_records(self.fetch_columns())} order by e.ordem")
        return QueryResult(select_columns(table, columns), self.notes + get_record_notes(self.session), self.cursor)


class NameSearchPage(SearchPage):
    """A page whose `row_addresses` are each a `NameMatch`, which holds its whole row."""

    @override
    def fetch_columns(self, columns: Sql = "*") -> Template:
        rows = select_registry_rows([match.line for match in self.row_addresses])
        return t"(select {columns:sql} from {rows} order by ordem)"

    @override
    def to_result(self, columns: Sequence[str] = ()) -> QueryResult:
        scores = [match.score for match in self.row_addresses]
        records = select_records(self.fetch_columns(), t"({scores}::double[])[e.ordem] as pontuacao,")
        query = t"select * exclude (pontuacao), pontuacao from ({records} order by e.ordem)"
        table = MatchTable(self.session, query, matches=self.row_addresses)
        return QueryResult(select_columns(table, columns), self.notes + get_record_notes(self.session), self.cursor)


def search_establishments(session: QuerySession, request: SearchRequest) -> QueryResult:
    page = find_page(session, request, request.limit, request.cursor, request.words, sort_terms=request.ordenar)
    return page.to_result(request.colunas)


def find_page(
    session: QuerySession,
    filters: Filters,
    limit: int,
    cursor: str | None = None,
    words: str | None = None,
    extra_condition: Sql = "true",
    sort_terms: Sequence[str] = (),
) -> SearchPage:
    """Return the page at `cursor`, sorted by `sort_terms`, or else with the best match of `words` first.

    With neither, the rows are in the registry's storage order, in which a scan can stop early. `extra_condition`
    applies only without `words`.
    """
    is_ranked = bool(words or sort_terms)
    session, start = _resume_from_cursor(session, cursor, is_ranked=is_ranked) if cursor else (session, (0, 0))
    session = select_indexed_session(session) if words and not cursor else session
    resolved = ResolvedFilters(session, filters)
    condition = join_with_and([resolved.registry_condition, extra_condition])
    row_limit, next_start = start[1] + limit + 1, f"rank_{start[1] + limit}"
    addresses: list[Any]
    if words:
        addresses = _rank_by_name(session, words, resolved, row_limit, sort_terms)[start[1] :]
    elif sort_terms:
        sorted_rows = select_sorted("fatia, posicao", t"(from registry_with_positions where {condition})", sort_terms)
        addresses = session.execute(t"{sorted_rows} limit {row_limit}").fetchall()[start[1] :]
    else:
        addresses = _scan_addresses(session, condition, start, limit + 1)
        next_start = "_".join(map(str, addresses[-1])) if addresses else ""
    next_cursor = f"{session.release.id}_{next_start}" if len(addresses) > limit else None
    return (NameSearchPage if words else SearchPage)(session, addresses[:limit], next_cursor, resolved.notes)


def _rank_by_name(
    session: QuerySession, words: str, filters: ResolvedFilters, limit: int, sort_terms: Sequence[str]
) -> list[NameMatch]:
    """Return the matches of `words`, sorted by `sort_terms` or else by score. Only the first `limit` are needed."""
    matches = find_best_matches(session, words, filters, MAX_NAME_MATCHES if sort_terms else limit)
    if len(matches) == MAX_NAME_MATCHES:
        action = "sorted" if sort_terms else "listed"
        filters.notes.append(f"Only the {MAX_NAME_MATCHES:,} best matches of the name were {action}.")
    if not sort_terms:
        return matches
    rows = select_registry_rows([match.line for match in matches])
    return [matches[position - 1] for position in session.fetch_values(select_sorted("ordem", rows, sort_terms))]


def _resume_from_cursor(session: QuerySession, cursor: str, *, is_ranked: bool) -> tuple[QuerySession, RowAddress]:
    """Return a session on the release of `cursor`, so that no row repeats or is skipped, and the start position."""
    match = CURSOR_PATTERN.fullmatch(cursor)
    if not match or (match["bucket"] == "rank") != is_ranked:
        raise AnswerError(Code.INVALID, f"Invalid cursor '{cursor}': expected the cursor of a previous page.", "cursor")
    gold, position = session.gold, int(match["position"])
    release = next((release for release in gold.catalog.releases if release.id == match["release"]), None)
    # A past month's session reads a reconstructed registry, whose own files may be pruned.
    is_readable = release and (release.id == session.release.id or release.has_registry(gold.data_paths))
    if not release or release.is_rolled_back or not is_readable:
        message = f"The cursor's release, {match['release']}, is no longer available. Start the search again."
        raise AnswerError(Code.INVALID, message, "cursor")
    if is_ranked and position > MAX_MATCHES:
        message = f"A sorted search returns at most {MAX_MATCHES:,} rows. Add filters, or use export."
        raise AnswerError(Code.TOO_LARGE, message, "cursor")
    return session.open_for_release(release), (0 if is_ranked else int(match["bucket"]), position)


def _scan_addresses(session: QuerySession, condition: Template, start: RowAddress, limit: int) -> list[RowAddress]:
    """Return the (bucket, position) of up to `limit` rows from `start` that match `condition`."""
    addresses: list[RowAddress] = []
    for bucket in range(start[0], BUCKET_COUNT):
        addresses += session.execute(t"""
            select fatia, posicao from registry_with_positions
            where fatia = {bucket} and posicao >= {start[1] if bucket == start[0] else 0} and {condition}
            order by posicao limit {limit - len(addresses)}""").fetchall()
        if len(addresses) == limit:
            break
    return addresses
