"""Alert each watchlist about the sanctions that a refresh of CGU's lists has found on its companies."""

import logging
from datetime import datetime
from string.templatelib import Template

from rfb_assets.data_store import open_data_store
from rfb_assets.errors import RfbError
from rfb_assets.queries.cnpj import CnpjList
from rfb_assets.queries.engine import open_session
from rfb_assets.queries.filters import ResolvedFilters
from rfb_assets.queries.list_table import create_entries_relation
from rfb_assets.queries.lookup import select_entry_roots
from rfb_assets.queries.output_files.writers import write_table
from rfb_assets.queries.record import fetch_establishments_by_root
from rfb_assets.queries.requests import ChangesRequest
from rfb_assets.queries.result import LazyTable
from rfb_assets.queries.sanctions_snapshot import SANCTION_FIELDS
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.documents import get_utc_now
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.sanctions import MAX_LIST_AGE
from rfb_assets.watchlists.delivery import send_alert
from rfb_assets.watchlists.documents import Alert, Watchlist
from rfb_assets.watchlists.store import WatchlistStore

log = logging.getLogger(__name__)

MAX_LISTED_SANCTIONS = 10


def send_sanction_alerts(settings: Settings) -> int:
    """Send each watchlist one alert for each refresh that found a sanction on it, and return the new alerts' count.

    The refreshes of the last MAX_LIST_AGE are examined, so that an interrupted run loses no alert.
    """
    store, alert_count, errors = WatchlistStore(settings), 0, []
    if not store.may_have_watchlists():
        return 0
    open_data_store(settings).pull_gold()
    if not Catalog.read(settings.data_paths).current:
        return 0
    with (
        store.open_transaction(),
        GoldSnapshot.acquire(settings.data_paths) as gold,
        open_session(gold, settings) as session,
    ):
        min_time, today = get_utc_now().replace(tzinfo=None) - MAX_LIST_AGE, session.database.sanctions.today
        new_sanctions = session.create_table(
            "new_sanctions",
            t"from sanctions where detectada_em >= {min_time} and coalesce(dat_fim >= {today}, true)",
        )
        if not ((watchlists := store.list_watchlists()) and session.count_rows(f"from {new_sanctions}")):
            return 0
        establishments = fetch_establishments_by_root(session, f"select cnpj_raiz from {new_sanctions}")
        for watchlist in watchlists:
            try:
                condition = _build_root_condition(session, store.read_request(watchlist.name), establishments)
                sanctions = t"""
                    from {new_sanctions:sql} left join (
                        select cnpj_raiz, min(razao_social) as razao_social from {establishments:sql} group by all
                    ) using (cnpj_raiz) where {condition}"""
                for detection_time in session.fetch_values(t"select distinct detectada_em {sanctions} order by 1"):
                    alert_count += _send_alert_once(store, watchlist, session, sanctions, detection_time)
            except RfbError as error:  # the other watchlists must still get their alerts
                errors.append(f"The sanctions of watchlist {watchlist.name} could not be listed. {error}")
    if errors:
        raise RfbError("\n".join(errors))
    return alert_count


def _build_root_condition(session: QuerySession, request: ChangesRequest, establishments: str) -> Template:
    """Return the condition on `cnpj_raiz` of a company that is in the list of `request`, and meets its filters."""
    condition = t"true"
    if request.cnpjs:
        entries = create_entries_relation(session, CnpjList.from_values(request.cnpjs))
        condition = t"cnpj_raiz in ({select_entry_roots(entries):sql} where problem is null)"
    if (filters := ResolvedFilters(session, request)).is_restrictive:
        roots = t"select cnpj_raiz from {establishments:sql} where {filters.registry_condition}"
        condition = t"{condition} and cnpj_raiz in ({roots})"
    return condition


def _send_alert_once(
    store: WatchlistStore, watchlist: Watchlist, session: QuerySession, sanctions: Template, detection_time: datetime
) -> bool:
    """Send the alert of the rows of `sanctions` found at `detection_time`, and return False if it already exists."""
    key = f"sancoes-{detection_time:%Y-%m-%d-%H%M%S-%f}"
    if store.get_alert_path(watchlist.name, key).exists():
        return False
    table = LazyTable(
        session,
        t"""
        select razao_social, {", ".join(SANCTION_FIELDS):sql} {sanctions} and detectada_em = {detection_time}
        order by cnpj_completo, cadastro, codigo""",
    )
    rows = table.fetch_rows()
    write_table(table, path := session.database.temporary_directory / f"sancoes-{detection_time:%Y-%m-%d}.xlsx")
    lines = list(map(_format_sanction, rows[:MAX_LISTED_SANCTIONS]))
    if len(rows) > MAX_LISTED_SANCTIONS:
        lines.append(f"And {len(rows) - MAX_LISTED_SANCTIONS:,} more, in the spreadsheet.")
    lists = ", ".join(sorted({f"{row['cadastro']} of {row['dat_lista']}" for row in rows}))
    title = f"{watchlist.name}: {len(rows):,} new {'sanction' if len(rows) == 1 else 'sanctions'}"
    log.info("%s.", title)
    send_alert(
        store, watchlist, Alert(key=key, title=title, body="\n".join([*lines, "", f"Source: CGU, {lists}."])), path
    )
    return True


def _format_sanction(row: Row) -> str:
    company = " ".join(filter(None, (row["cnpj_completo"], row["razao_social"])))
    return (
        f"{company}: {row['tipo'] or 'sanction'} ({row['cadastro']}), by {row['orgao'] or 'an unstated authority'}, "
        f"from {row['dat_inicio'] or 'an unstated date'} to {row['dat_fim'] or 'no stated end'}. "
        f"Scope: {row['abrangencia'] or 'not stated'}."
    )
