"""Fetch establishments from the registry, and select their records: every non-personal field, with its label."""

from string.templatelib import Template

from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql, build_in_condition
from rfb_assets.sql_files import load_sql
from rfb_assets.storage.duckdb_sql import quote_literal
from rfb_assets.storage.migrations import get_unknown_columns
from rfb_assets.storage.rejects import REJECTED_RECORDS

MAX_ROOTS_BY_MUNICIPALITY = MAX_CONSTANT_ROOTS = 100
# Both limits are per bucket. Above them, a read by row position would touch most of the bucket's row groups.
MAX_ROOTS_BY_POSITION, MAX_POSITIONS = 200, 2000
OUTDATED_RELEASE_NOTE = (
    "This release was built by an earlier version, which did not keep the special status, the country and the "
    "responsible's role: blank means unknown there. Rebuild it with `rfb run --month {month}`."
)
MISSING_STREETS_NOTE = (
    "The streets of earlier versions are not in this data directory, so a blank street may be unknown."
)


def select_records(establishments: Sql, extra_columns: Sql = "") -> Template:
    """Return a query of the user-facing columns of the relation `establishments`, whose alias is `e`.

    `extra_columns` come first, each followed by a comma.
    """
    return load_sql(__name__, "records", establishments=establishments, extra_columns=extra_columns)


def has_rejected_record(session: QuerySession, entity: str, key: Sql) -> Template:
    """Return a condition that is true if RFB's `entity` file has a rejected record that may belong to `key`.

    `key` is an SQL expression for a CNPJ or a root, qualified with its table's name.
    """
    return t"""exists (
        from {session.database.get_relation(REJECTED_RECORDS):sql} as rejected
        where rejected.entidade = {entity} and rejected.cnpj_raiz = left({key:sql}, 8)
            and (length({key:sql}) = 8 or rejected.cnpj_ordem is null or rejected.cnpj_ordem = substr({key:sql}, 9, 4))
    )"""


def get_record_notes(session: QuerySession) -> list[str]:
    notes = [OUTDATED_RELEASE_NOTE.format(month=session.release.month)] if get_unknown_columns(session.release) else []
    if (reconstruction := session.database.reconstruction) and not reconstruction.chain.has_streets:
        notes.append(MISSING_STREETS_NOTE)
    return notes + session.database.sanctions.notes


def fetch_establishments_by_root(session: QuerySession, root_query: Sql) -> str:
    """Return the name of a new temporary table of every establishment whose root `root_query` selects."""
    roots = session.create_table(
        "roots", t"select distinct cnpj_raiz from ({root_query:sql}) as roots(cnpj_raiz) where cnpj_raiz is not null"
    )
    establishments = session.create_table("establishments", "from main.estabelecimentos limit 0")
    location = t"true"
    if session.find_municipalities and session.count_rows(f"from {roots}") <= MAX_ROOTS_BY_MUNICIPALITY:
        keys = session.find_municipalities(session.fetch_values(f"from {roots}"))
        location = build_in_condition("sk_municipio", keys)
    # The registry has one file for each bucket, and each statement reads one file.
    root_counts = session.execute(f"select get_bucket(cnpj_raiz), count(*) from {roots} group by all").fetchall()
    for bucket, root_count in root_counts:
        rows = t"""
            from (from main.registry_with_positions where fatia = {bucket} and {location})
            semi join (from {roots:sql} where get_bucket(cnpj_raiz) = {bucket}) using (cnpj_raiz)"""
        # Locating a few rows by their roots first avoids reading the other columns of every row.
        if root_count <= MAX_ROOTS_BY_POSITION:
            positions = session.fetch_values(t"select posicao {rows} limit {MAX_POSITIONS + 1}")
            if len(positions) <= MAX_POSITIONS:
                position_condition = build_in_condition("posicao", positions)
                rows = t"from main.registry_with_positions where fatia = {bucket} and {position_condition}"
        session.execute(t"insert into {establishments:sql} by name select * exclude (posicao) {rows}")
    if reconstruction := session.database.reconstruction:
        rows_of_month = reconstruction.select_registry(establishments, build_root_condition(session, roots))
        return session.create_table("establishments", f"from {rows_of_month}")
    return establishments


def build_root_condition(session: QuerySession, roots: str) -> str:
    """Return a condition that `cnpj_raiz` is in the relation `roots`. Constants let Parquet skip row groups."""
    query = f"select distinct cnpj_raiz from {roots} where cnpj_raiz is not null"
    values = session.fetch_values(f"{query} limit {MAX_CONSTANT_ROOTS + 1}")
    return (
        f"cnpj_raiz in ({query if len(values) > MAX_CONSTANT_ROOTS else ', '.join(map(quote_literal, values or ['']))})"
    )
