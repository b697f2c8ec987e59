"""The files of the watchlists: `_listas/NAME/` has `lista.json`, `selecao.json`, `alertas/` and `entregas/`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rfb_assets.data_store import open_data_store
from rfb_assets.errors import RfbError
from rfb_assets.queries.cnpj import CnpjList
from rfb_assets.queries.requests import ChangesRequest
from rfb_assets.settings import Settings
from rfb_assets.storage.locks import lock_watchlists
from rfb_assets.storage.paths import make_private
from rfb_assets.watchlists.documents import Alert, Delivery, Watchlist, WatchlistSelection
from rfb_assets.watchlists.list_codec import decode_list

# A name is a directory on every platform, including those whose file names ignore case.
NAME_PATTERN = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,63}")
KEY_PATTERN = re.compile(r"\w[\w.-]*")


def validate_name(name: str) -> str:
    if not NAME_PATTERN.fullmatch(name):
        raise RfbError(
            "NAME: expected up to 64 lowercase letters without accents, digits, - or _, as in fornecedores-sp, "
            f"got '{name.partition('://')[0]}'."  # a notification URL in the wrong position stays secret
        )
    return name


@dataclass(frozen=True)
class WatchlistStore:
    settings: Settings

    def may_have_watchlists(self) -> bool:
        """Return False if no watchlist was ever added, without creating a file or contacting a bucket."""
        return self.settings.data_paths.watchlists.exists() or open_data_store(self.settings).is_shared

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Lock the watchlists. If the data store is a bucket, sync with it on entry and on a normal exit."""
        data_paths, data_store = self.settings.data_paths, open_data_store(self.settings)
        with lock_watchlists(data_paths) as lock:
            is_outermost = lock.lock_counter == 1
            if is_outermost:
                make_private(data_paths.watchlists)
                data_store.sync_watchlists()
            yield
            if is_outermost:
                data_store.sync_watchlists()

    def refresh_local_copy(self) -> None:
        """Sync with the data store if it is a bucket. A local data directory, which may be read-only, is unchanged."""
        if open_data_store(self.settings).is_shared:
            with self.open_transaction():
                pass

    def get_directory(self, name: str) -> Path:
        return self.settings.data_paths.watchlists / validate_name(name)

    def get_watchlist_path(self, name: str) -> Path:
        return self.get_directory(name) / "lista.json"

    def get_selection_path(self, name: str) -> Path:
        return self.get_directory(name) / "selecao.json"

    def get_alert_path(self, name: str, key: str, suffix: str = ".json") -> Path:
        if not KEY_PATTERN.fullmatch(key):
            raise RfbError(f"key: expected letters, digits, '.', '-' or '_', got '{key}'.")
        return self.get_directory(name) / "alertas" / f"{key}{suffix}"

    def get_attachment_path(self, name: str, alert: Alert) -> Path:
        return self.get_alert_path(name, alert.key, ".xlsx")

    def get_delivery_path(self, name: str, key: str, target_number: int) -> Path:
        return self.get_directory(name) / "entregas" / f"{self.get_alert_path(name, key).stem}.{target_number}.json"

    def list_watchlists(self) -> list[Watchlist]:
        """Return the watchlists in the local directory, by name."""
        documents = map(Watchlist.load, sorted(self.settings.data_paths.watchlists.glob("*/lista.json")))
        return [watchlist for watchlist in documents if watchlist and not watchlist.is_removed]

    def require_watchlist(self, name: str) -> Watchlist:
        watchlist = Watchlist.load(self.get_watchlist_path(name))
        if not watchlist or watchlist.is_removed:
            raise RfbError(f"There is no watchlist named '{name}'. `rfb watch list` prints the existing names.")
        return watchlist

    def read_request(self, name: str, **fields: object) -> ChangesRequest:
        """Return the request for the changes that the watchlist `name` selects, with the additional `fields`.

        Its `cnpjs` is a `CnpjList`, or is empty for a watchlist that has only filters.
        """
        if not (selection := WatchlistSelection.load(path := self.get_selection_path(name))):
            raise RfbError(f"{path} is missing. Save the watchlist again with `rfb watch add {name} --replace`.")
        lists: dict[str, CnpjList] = {field: decode_list(content) for field, content in selection.lists.items()}
        return ChangesRequest.parse(**selection.filters, **lists, **fields)

    def list_alerts(self, name: str) -> list[Alert]:
        """Return every alert of the watchlist `name`, oldest first."""
        alerts = filter(None, map(Alert.load, self.get_directory(name).glob("alertas/[!.]*.json")))
        return sorted(alerts, key=lambda alert: (alert.created_at, alert.key))

    def list_active_alerts(self, name: str) -> list[Alert]:
        """Return the alerts of the watchlist `name` that were not withdrawn, oldest first."""
        alerts = self.list_alerts(name)
        keys = {alert.key for alert in alerts}
        return [alert for alert in alerts if alert.withdrawal_key not in keys]

    def read_delivery(self, name: str, key: str, target_number: int) -> Delivery:
        delivery = Delivery.load(self.get_delivery_path(name, key, target_number))
        return delivery or Delivery(alert_key=key, target_number=target_number)
