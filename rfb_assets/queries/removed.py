"""The last record of each list entry that has left the registry."""

from rfb_assets.history.versions import add_dated_columns, build_visible_chain
from rfb_assets.queries.cnpj import LookupStatus
from rfb_assets.queries.record import build_root_condition
from rfb_assets.queries.session import QuerySession
from rfb_assets.sql_files import load_sql

REMOVED_NOTE = "RFB has not listed it since {}. This is its last record."


def fetch_removed_establishments(session: QuerySession, outcomes: str, establishments: str) -> str:
    """Mark as removed the entries of `outcomes` that have a last record, and return a relation of those records.

    The relation has the columns of the table `establishments`, and each entry's `position`.
    """
    missing_entries = f"(from {outcomes} where resultado = '{LookupStatus.NOT_FOUND}')"
    gold = session.gold
    if not (
        session.count_rows(missing_entries) and (chain := build_visible_chain(gold.data_paths, gold.catalog)).steps
    ):
        return f"(select *, 0 as position from {establishments} limit 0)"
    roots = f"(select unnest([left(cnpj, 8), root]) as cnpj_raiz from {missing_entries})"
    # The narrow query comes first, because most entries that are not found never existed.
    stored_rows = chain.select_stored_rows(build_root_condition(session, roots))
    known_roots = session.create_table("known_roots", f"select distinct cnpj_raiz from {stored_rows}")
    versions = chain.select_versions(build_root_condition(session, known_roots))
    removed = session.create_table(
        "removed",
        load_sql(
            __name__,
            "removed_establishments",
            versions=add_dated_columns(versions, "ref()", ["mes_referencia", "lado", "comparado"]),
            entries=missing_entries,
            month=str(session.release.month),
        ),
    )
    session.execute(t"""
        update {outcomes:sql} as outcomes
        set resultado = {LookupStatus.REMOVED.value}, observacao = format({REMOVED_NOTE}, mes_referencia)
        from {removed:sql} as removed where outcomes.position = removed.position""")
    return f"(select * exclude (mes_referencia) from {removed})"
