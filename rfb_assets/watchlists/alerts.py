"""Create each month's alert of a watchlist from the change feed, and withdraw the alerts of a rolled-back release."""

import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from rfb_assets.data_store import open_data_store
from rfb_assets.errors import RfbError, translate_system_error
from rfb_assets.month import Month
from rfb_assets.queries.definitions import CHANGES
from rfb_assets.queries.engine import open_session
from rfb_assets.queries.output_files.writers import write_table
from rfb_assets.queries.result import LazyTable, QueryResult
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import Catalog, Release
from rfb_assets.storage.files import atomic_write, compute_digest
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.watchlists.delivery import UNFINISHED_STATES, deliver_alerts, iter_deliveries, save_alert
from rfb_assets.watchlists.documents import Alert, DeliveryState, Watchlist
from rfb_assets.watchlists.store import WatchlistStore

log = logging.getLogger(__name__)

MAX_LISTED_CHANGES = MAX_LISTED_NOTES = 10
# A note may quote an invalid entry of the list, and that entry may be a person's CPF.
PERSONAL_NUMBER = re.compile(r"[0-9][0-9.]{6,}-?[0-9]{2}")
# The message lists these change types first, because they affect whether a company can still trade.
URGENT_TYPES = ["baixa", "removido", "situacao", "situacao_especial", "situacao_matriz"]


def update_alerts(settings: Settings, month: Month | None = None) -> list[tuple[Watchlist, Alert]]:
    """Withdraw the alerts of rolled-back releases, create the missing ones, and attempt the pending deliveries.

    The alerts of `month` are created again if its changes differ. Return the withdrawn alerts.
    """
    store, withdrawn_alerts = WatchlistStore(settings), []
    if not store.may_have_watchlists():
        return []
    with store.open_transaction():
        for watchlist in store.list_watchlists():
            withdrawn_alerts += [(watchlist, alert) for alert in _withdraw_alerts(store, watchlist)]
            create_alerts(store, watchlist, month)
            refresh_reports(store, watchlist)
            deliver_alerts(store, watchlist)
    return withdrawn_alerts


def try_update_alerts(settings: Settings) -> list[tuple[Watchlist, Alert]]:
    """Call `update_alerts` for a command that has another purpose, and log a failure instead of raising it."""
    try:
        return update_alerts(settings)
    except (RfbError, OSError) as error:
        log.warning("The alerts were not updated. %s The next `rfb run` retries.", translate_system_error(error))
        return []


def get_monthly_alerts(store: WatchlistStore, name: str) -> dict[Month, Alert]:
    """Return the latest active alert of each month of the watchlist `name`."""
    return {alert.month: alert for alert in store.list_active_alerts(name) if alert.month}


def retry_alerts(store: WatchlistStore, watchlist: Watchlist) -> None:
    """Create the current month's alert, and attempt every unfinished delivery. The caller must be in a transaction."""
    current = Catalog.read(store.settings.data_paths).current
    _withdraw_alerts(store, watchlist)
    create_alerts(store, watchlist, current.month if current else None)
    refresh_reports(store, watchlist)
    deliver_alerts(store, watchlist, force=True)


def find_alert_errors(store: WatchlistStore, watchlists: list[Watchlist] | None = None) -> list[str]:
    """Return a message for each failed alert and unfinished delivery of `watchlists`, which defaults to all."""
    try:
        return [
            error_message
            for item in watchlists or store.list_watchlists()
            for error_message in _iter_alert_errors(store, item)
        ]
    except RfbError as error:  # a document is corrupt
        return [str(error)]


def _iter_alert_errors(store: WatchlistStore, watchlist: Watchlist) -> Iterator[str]:
    name, alerts = watchlist.name, get_monthly_alerts(store, watchlist.name)
    if alerts and (newest := alerts[max(alerts)]).error:
        yield f"Alert {newest.key} of {name} has no spreadsheet. {newest.error} `rfb watch retry {name}` creates it."
    for status in iter_deliveries(store, watchlist):
        if status.delivery.state in UNFINISHED_STATES:
            yield str(status)


def create_alerts(store: WatchlistStore, watchlist: Watchlist, requested_month: Month | None) -> None:
    """Create the alerts of `requested_month` and of each month after the last alert. The caller is in a transaction.

    The later months are those whose run ended between its release and its alerts.
    """
    data_paths, alerts = store.settings.data_paths, get_monthly_alerts(store, watchlist.name)
    last_month, catalog = max([watchlist.start_month or "", *alerts]), Catalog.read(data_paths)
    for month, release in catalog.months.items():
        if (month == requested_month or month > last_month) and catalog.get_feed_partition(month):
            open_data_store(store.settings).pull_gold()
            with GoldSnapshot.acquire(data_paths) as gold, open_session(gold, store.settings) as session:
                # A backfill writes the spreadsheet of an old month, and sends no notification.
                should_notify = month > last_month or month == gold.release.month
                _create_alert(store, watchlist, session, release, alerts.get(month), should_notify=should_notify)


def _create_alert(
    store: WatchlistStore,
    watchlist: Watchlist,
    session: QuerySession,
    release: Release,
    previous: Alert | None,
    *,
    should_notify: bool,
) -> None:
    """Store the alert of `release`, unless `previous`, the month's latest alert, has the same changes."""
    name, month = watchlist.name, release.month
    number = 1 + sum(alert.month == month for alert in store.list_alerts(name))
    alert = Alert(key=f"{month}.{number}", title="", body="", month=month, release_id=release.id)
    spreadsheet: Path | None = None
    try:
        result = CHANGES.execute(session, store.read_request(name, desde=month, ate=month))
        alert.change_count, alert.change_digest = _digest_changes(result.table)
        if previous and previous.change_digest == alert.change_digest:
            return
        write_table(result.table, path := session.database.temporary_directory / f"{name}-{month}.xlsx")
        alert.title = f"{name}: {alert.change_count:,} {'change' if alert.change_count == 1 else 'changes'} in {month}"
        alert.body, spreadsheet = _format_summary(name, result, alert.change_count, release), path
    except Exception as error:  # the other watchlists must still get their alerts
        alert.error = str(translate_system_error(error))
        log.warning("The changes of watchlist %s in %s could not be listed. %s", name, month, alert.error)
        # `previous` is kept if it also failed, or if it belongs to the same release.
        if previous and (previous.error or previous.release_id == release.id):
            return
        alert.title, alert.body = f"{name}: the changes of {month} could not be listed", alert.error
    is_correction = bool(previous and previous.change_count and previous.target_numbers)
    if is_correction and not alert.error:
        alert.title += " (correction)"
        alert.body = f"This replaces the earlier alert of {month}, whose data or list has changed.\n\n{alert.body}"
    # The recipients of an error are notified when a retry creates the alert, even if the alert is empty.
    was_error_sent = bool(previous and previous.error and previous.target_numbers)
    if is_correction or was_error_sent or (should_notify and (alert.change_count or alert.error)):
        alert.target_numbers = [target.number for target in watchlist.targets]
    save_alert(store, watchlist, alert, spreadsheet)


def _digest_changes(table: LazyTable) -> tuple[int, str]:
    """Return the row count of `table`, and a digest of its changes that is independent of row order."""
    [row] = table.session.fetch_rows(t"""
        select count(*) as row_count, sum(md5_number_lower(
            concat_ws('|', cnpj_completo, tipo, coalesce(valor_anterior, ''), coalesce(valor_novo, ''))
        )::hugeint) as checksum
        from ({table.query:sql})""")
    return row["row_count"], compute_digest(row)


def _format_summary(name: str, result: QueryResult, change_count: int, release: Release) -> str:
    session, query = result.table.session, result.table.query
    type_counts = session.fetch_rows(
        t"select tipo, count(*) as total from ({query:sql}) group by all order by 2 desc, 1"
    )
    changes = session.fetch_rows(t"""
        from ({query:sql}) order by list_position({URGENT_TYPES}, tipo) nulls last, cnpj_completo, tipo
        limit {MAX_LISTED_CHANGES}""")
    lines = [", ".join(f"{row['tipo']}: {row['total']:,}" for row in type_counts) or "Nothing changed.", ""]
    lines += map(_format_change, changes)
    if omitted_count := change_count - len(changes):
        lines.append(f"And {omitted_count:,} more.")
    lines += ["", f"Spreadsheet: relatorios/alertas/{name}/{release.month}.xlsx"]
    if result.outcomes:
        lines.append(f"Entries: {', '.join(f'{count:,} {status}' for status, count in result.outcomes.items())}.")
    lines += [PERSONAL_NUMBER.sub("***", note) for note in result.notes[:MAX_LISTED_NOTES]]
    return "\n".join([*lines, f"Source: Receita Federal, release {release.id}."])


def _format_change(row: Row) -> str:
    values = " -> ".join(filter(None, (row["valor_anterior"], row["valor_novo"])))
    return " ".join(f"{row['cnpj_completo']} {row['razao_social'] or ''}: {row['tipo']} {values}".split())


def _withdraw_alerts(store: WatchlistStore, watchlist: Watchlist) -> list[Alert]:
    """Store a withdrawal for each alert of a rolled-back release, for the targets that may have received it."""
    catalog, name = Catalog.read(store.settings.data_paths), watchlist.name
    invalid_ids = {
        release.id
        for release in catalog.releases
        if release.is_rolled_back or not catalog.get_active_release(release.month)
    }
    alerts = [alert for alert in store.list_active_alerts(name) if alert.release_id in invalid_ids]
    for alert in alerts:
        withdrawal = Alert(
            key=alert.withdrawal_key,
            title=f"{name}: the alert of {alert.month} was withdrawn",
            body=f"Release {alert.release_id} was rolled back. Disregard the alert '{alert.title}'.",
            target_numbers=[
                number
                for number in alert.target_numbers
                if store.read_delivery(name, alert.key, number).state
                not in (DeliveryState.PENDING, DeliveryState.FAILED)
            ],
        )
        save_alert(store, watchlist, withdrawal)
    return alerts


def refresh_reports(store: WatchlistStore, watchlist: Watchlist) -> None:
    """Make relatorios/alertas/NAME/ hold each month's latest spreadsheet. A withdrawn one is YYYY-MM.retirado.xlsx."""
    name, alerts = watchlist.name, store.list_alerts(watchlist.name)
    active_alerts = get_monthly_alerts(store, name)
    for month, alert in ({alert.month: alert for alert in alerts if alert.month} | active_alerts).items():
        path = store.settings.data_paths.get_alert_reports_directory(name) / f"{month}.xlsx"
        withdrawn_path, source = path.with_suffix(".retirado.xlsx"), store.get_attachment_path(name, alert)
        # The file is replaced only when the month's alert changes, so that a user's annotations in it are kept.
        marker = path.with_name(f".{month}.txt")
        try:
            if month not in active_alerts and path.exists():
                path.replace(withdrawn_path)
            target = path if month in active_alerts else withdrawn_path
            if not (target.exists() and marker.exists() and marker.read_text(encoding="utf-8") == alert.key):
                if source.exists():
                    with atomic_write(target) as temporary_path:
                        shutil.copyfile(source, temporary_path)
                    marker.write_text(alert.key, encoding="utf-8")
                else:
                    target.unlink(missing_ok=True)
        except OSError as error:  # on Windows, the file may be open in Excel
            log.warning("%s was not updated: %s. The next `rfb run` retries.", path, error.strerror)
