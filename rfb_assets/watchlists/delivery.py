"""Store alerts, and deliver each once to each of its targets.

A delivery is stored as SENDING before the message is sent, and as SENT or FAILED afterwards. No protocol lets a sender
that was killed in between determine whether the message arrived, so that delivery is reported and is not repeated.
"""

import logging
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from rfb_assets.data_store import open_data_store
from rfb_assets.errors import RfbError
from rfb_assets.storage.files import atomic_write
from rfb_assets.watchlists.documents import Alert, Delivery, DeliveryState, NotificationTarget, Watchlist
from rfb_assets.watchlists.notifier import NotificationSecrets, open_service, send_message
from rfb_assets.watchlists.store import WatchlistStore

log = logging.getLogger(__name__)

UNFINISHED_STATES = (DeliveryState.PENDING, DeliveryState.SENDING, DeliveryState.FAILED)


@dataclass(frozen=True)
class DeliveryStatus:
    watchlist: Watchlist
    alert: Alert
    target: NotificationTarget
    delivery: Delivery

    def __str__(self) -> str:
        name, delivery = self.watchlist.name, self.delivery
        subject, command = f"Alert {self.alert.key} of {name} to {self.target}", f"`rfb watch retry {name}`"
        match delivery.state:
            case DeliveryState.SENT:
                return f"{subject} was sent on {delivery.updated_at:%Y-%m-%d %H:%M} UTC."
            case DeliveryState.DISMISSED:
                return f"{subject} was dismissed."
            case DeliveryState.SENDING:
                return f"{subject} was started, and may not have arrived. {command} repeats it; --dismiss drops it."
            case DeliveryState.FAILED:
                return f"{subject} failed on attempt {delivery.attempt_count}. {delivery.error} {command} retries now."
        return f"{subject} is not sent yet. {f'{delivery.error} ' if delivery.error else ''}{command} sends it now."


def send_alert(store: WatchlistStore, watchlist: Watchlist, alert: Alert, attachment: Path | None = None) -> None:
    """Send `alert` to every target of `watchlist`, unless an alert with its key was stored before.

    `attachment` is an xlsx file, which is copied. A failed delivery is stored for a retry, and is not raised.
    """
    with store.open_transaction():
        alert.target_numbers = [target.number for target in watchlist.targets]
        save_alert(store, watchlist, alert, attachment)
        deliver_alerts(store, watchlist)


def save_alert(store: WatchlistStore, watchlist: Watchlist, alert: Alert, attachment: Path | None = None) -> None:
    """Store `alert` and a copy of `attachment`, unless its key exists. The caller must be in a transaction."""
    if (path := store.get_alert_path(watchlist.name, alert.key)).exists():
        return
    if attachment:
        alert.attachment_name = alert.attachment_name or attachment.name
        with atomic_write(store.get_attachment_path(watchlist.name, alert)) as temporary_path:
            shutil.copyfile(attachment, temporary_path)
    alert.save_revision(path)


def iter_deliveries(store: WatchlistStore, watchlist: Watchlist) -> Iterator[DeliveryStatus]:
    """Yield the delivery of each active alert of `watchlist` to each target that it still has, oldest first."""
    for alert in store.list_active_alerts(watchlist.name):
        for target in watchlist.targets:
            if target.number in alert.target_numbers:
                delivery = store.read_delivery(watchlist.name, alert.key, target.number)
                yield DeliveryStatus(watchlist, alert, target, delivery)


def deliver_alerts(store: WatchlistStore, watchlist: Watchlist, *, force: bool = False) -> None:
    """Attempt the pending and failed deliveries of `watchlist`. The caller must be in a transaction.

    `force` also attempts those that were interrupted, or that failed RFB_MAX_TENTATIVAS times.
    """
    states: Collection[DeliveryState] = UNFINISHED_STATES if force else (DeliveryState.PENDING, DeliveryState.FAILED)
    for status in iter_deliveries(store, watchlist):
        delivery = status.delivery
        if delivery.state in states and (force or delivery.attempt_count < store.settings.rfb_max_tentativas):
            _attempt_delivery(store, status)


def dismiss_deliveries(store: WatchlistStore, watchlist: Watchlist) -> None:
    """Mark every unfinished delivery of `watchlist` as dismissed. The caller must be in a transaction."""
    for status in iter_deliveries(store, watchlist):
        if status.delivery.state in UNFINISHED_STATES:
            status.delivery.state = DeliveryState.DISMISSED
            _commit_delivery(store, status)


def _commit_delivery(store: WatchlistStore, status: DeliveryStatus) -> bool:
    """Store the next revision of `status.delivery`, and return False if another machine stored one first."""
    path = store.get_delivery_path(status.watchlist.name, status.alert.key, status.target.number)
    return open_data_store(store.settings).commit_revision(path, status.delivery)


def _attempt_delivery(store: WatchlistStore, status: DeliveryStatus) -> None:
    name, alert, delivery = status.watchlist.name, status.alert, status.delivery
    try:
        service = open_service(status.target, NotificationSecrets.read(store.settings.data_paths, name))
    except RfbError as error:  # this is not an attempt, because another machine may have the URL
        if delivery.error != str(error):
            delivery.error = str(error)
            _commit_delivery(store, status)
        log.warning("%s", status)
        return
    delivery.state, delivery.error, delivery.attempt_count = DeliveryState.SENDING, None, delivery.attempt_count + 1
    if not _commit_delivery(store, status):
        return
    attachment = (store.get_attachment_path(name, alert), alert.attachment_name) if alert.attachment_name else None
    try:
        send_message(service, alert.title, alert.body, attachment)
        delivery.state = DeliveryState.SENT
    except (RfbError, OSError) as error:  # OSError: the attachment is unreadable
        delivery.state, delivery.error = DeliveryState.FAILED, str(error)
    # The result is saved locally first, so that an unreachable bucket cannot lose it.
    delivery.save_revision(store.get_delivery_path(name, alert.key, status.target.number))
    log.log(logging.WARNING if delivery.error else logging.INFO, "%s", status)
