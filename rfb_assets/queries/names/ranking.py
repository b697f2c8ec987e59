"""Rank the establishments that match a name and a request's filters."""

from collections.abc import Sequence
from functools import partial

from rfb_assets.indexes.name_index import get_location_terms
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.filters import ResolvedFilters
from rfb_assets.queries.names import sources
from rfb_assets.queries.names.finder import (
    FILTER_ROUND_SIZES,
    MAX_NAME_MATCHES,
    NameFinder,
    NameMatch,
    NameSource,
    sort_matches,
)
from rfb_assets.queries.names.rows import select_registry_rows
from rfb_assets.queries.names.scoring import ParsedName, parse_names
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql, join_with_and

TRUNCATION_NOTE = (
    f"The filters were tested on only the {FILTER_ROUND_SIZES[-1]:,} closest names, so other matches may exist. "
    "Add words, or set municipio or uf."
)


def find_best_matches(session: QuerySession, words: str, filters: ResolvedFilters, limit: int) -> list[NameMatch]:
    """Return up to `limit` matches of the name `words`, best first. Warnings are appended to `filters.notes`."""
    [typed] = parse_names([words])
    if len("".join(typed)) < 2:
        message = f"'{words}' is too short to search for. Give two letters or digits besides the legal form."
        raise AnswerError(Code.INVALID, message, "words")
    return sources.retry_if_corrupt(session, partial(_search_sources, session, typed, filters, limit))


def _search_sources(session: QuerySession, typed: ParsedName, filters: ResolvedFilters, limit: int) -> list[NameMatch]:
    condition, base = filters.non_location_condition, session.database.base
    source = sources.open_ready_source(session)
    # A past month has the current release's unchanged rows, and the earlier values of the others.
    is_reconstructed = not source and base is not None
    indexed_session = session.open_sibling(base) if base and is_reconstructed else session
    if not (source := source or sources.open_ready_source(indexed_session)):
        if source := _index_filtered_rows(session, filters):
            return NameFinder(source, typed).find_matches(limit)
        source = sources.build_stored_source(indexed_session)
    if is_reconstructed:
        condition = join_with_and(
            [condition or "true", "cnpj_completo not in (select cnpj_completo from changed_keys)"]
        )
    finder = NameFinder(
        source,
        typed,
        get_location_terms(filters.municipality_keys, filters.states),
        None if condition is None else partial(_filter_lines, session, condition),
    )
    # A selective filter rejects most candidates of a common name, but selects few enough rows for a temporary index.
    if finder.is_first_window_truncated() and (filtered_source := _index_filtered_rows(session, filters)):
        return NameFinder(filtered_source, typed, weights_index=source.index).find_matches(limit)
    matches = finder.find_matches(MAX_NAME_MATCHES if is_reconstructed else limit)
    if finder.is_truncated:
        filters.notes.append(TRUNCATION_NOTE)
    if is_reconstructed:
        earlier_finder = NameFinder(_index_earlier_rows(session, filters), typed, weights_index=source.index)
        matches = sort_matches([*matches, *earlier_finder.find_matches(MAX_NAME_MATCHES)])[:MAX_NAME_MATCHES]
    return matches[:limit]


def _index_earlier_rows(session: QuerySession, filters: ResolvedFilters) -> NameSource:
    """Index the rows of a past month that have since changed and that pass `filters`."""
    rows = t"(from earlier_rows where {filters.registry_condition})"
    create_source = partial(sources.create_temporary_source, session, rows)
    return (
        create_source()
        if filters.is_restrictive
        else session.database.cache.get_or_compute("earlier_names", create_source)
    )


def _index_filtered_rows(session: QuerySession, filters: ResolvedFilters) -> NameSource | None:
    """Index the rows that `filters` select, if they are few, or are one municipality's and there is no timeout."""
    if not filters.is_restrictive:
        return None
    establishments = t"(from estabelecimentos where {filters.registry_condition})"
    is_one_municipality = len(filters.municipality_keys or ()) == 1 and session.deadline.seconds is None
    if is_one_municipality or session.count_rows(establishments) <= sources.MAX_TEMPORARY_ROWS:
        return sources.create_temporary_source(session, establishments)
    return None


def _filter_lines(session: QuerySession, condition: Sql, lines: Sequence[str]) -> list[str]:
    positions = session.fetch_values(t"select ordem from {select_registry_rows(lines)} where {condition:sql}")
    return [lines[position - 1] for position in sorted(positions)]
