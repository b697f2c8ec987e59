"""Add, replace and remove watchlists."""

from collections.abc import Sequence

from rfb_assets.errors import RfbError
from rfb_assets.queries.cnpj import CnpjList
from rfb_assets.queries.requests import ChangesRequest
from rfb_assets.storage.catalog import Catalog
from rfb_assets.watchlists.delivery import dismiss_deliveries
from rfb_assets.watchlists.documents import Watchlist, WatchlistSelection
from rfb_assets.watchlists.list_codec import encode_list
from rfb_assets.watchlists.notifier import NotificationSecrets, build_targets
from rfb_assets.watchlists.store import WatchlistStore

LIST_FIELDS = ("cnpjs", "exceto")


def save_watchlist(
    store: WatchlistStore, name: str, request: ChangesRequest, references: Sequence[str] = (), *, replace: bool = False
) -> Watchlist:
    """Save the changes that `request` selects as the watchlist `name`.

    `references` are notification URLs, or `env:VARIABLE`. With `replace` and no `references`, the targets are kept.
    """
    data_paths = store.settings.data_paths
    lists = {field: CnpjList.from_values(values) for field in LIST_FIELDS if (values := getattr(request, field))}
    filters = request.model_dump(mode="json", exclude_defaults=True, exclude=set(LIST_FIELDS))
    if not (filters or "cnpjs" in lists):
        raise RfbError("Expected a list (--file) or at least one filter, got neither.")
    if not filters.keys() & {"tipo", "lado"} and "cnpjs" not in lists:
        filters["lado"] = "entrou"
    with store.open_transaction():
        watchlist = Watchlist.load(store.get_watchlist_path(name)) or Watchlist(name=name, is_removed=True)
        if not (watchlist.is_removed or replace):
            raise RfbError(f"A watchlist named '{name}' already exists. Add --replace to overwrite it.")
        if watchlist.is_removed:
            current = Catalog.read(data_paths).current
            watchlist.is_removed, watchlist.start_month = False, current.month if current else None
        secrets = NotificationSecrets.read(data_paths, name)
        if references:
            watchlist.targets = build_targets(references, watchlist.targets, secrets)
            secrets.write(data_paths, name)
        watchlist.description = "; ".join(
            [
                *(f"{field}: {len(cnpj_list.entries):,} entries" for field, cnpj_list in lists.items()),
                *(
                    f"{field}: {', '.join(value) if isinstance(value, list) else value}"
                    for field, value in filters.items()
                ),
            ]
        )
        encoded_lists = {field: encode_list(cnpj_list) for field, cnpj_list in lists.items()}
        _save_selection(store, name, WatchlistSelection(filters=filters, lists=encoded_lists))
        watchlist.save_revision(store.get_watchlist_path(name))
        _delete_unused_secrets(store, watchlist)
    return watchlist


def remove_watchlist(store: WatchlistStore, name: str) -> None:
    """Delete the selection and the notification URLs of the watchlist `name`. Its past alerts are kept."""
    with store.open_transaction():
        watchlist = store.require_watchlist(name)
        dismiss_deliveries(store, watchlist)
        watchlist = Watchlist(name=name, is_removed=True, revision=watchlist.revision)
        watchlist.save_revision(store.get_watchlist_path(name))
        _save_selection(store, name, WatchlistSelection())
        _delete_unused_secrets(store, watchlist)


def _save_selection(store: WatchlistStore, name: str, selection: WatchlistSelection) -> None:
    previous = WatchlistSelection.load(path := store.get_selection_path(name))
    selection.revision = previous.revision if previous else 0
    selection.save_revision(path)


def _delete_unused_secrets(store: WatchlistStore, watchlist: Watchlist) -> None:
    data_paths, used_ids = store.settings.data_paths, {target.secret_id for target in watchlist.targets}
    urls = NotificationSecrets.read(data_paths, watchlist.name).urls
    if urls.keys() - used_ids:
        used_urls = {secret_id: url for secret_id, url in urls.items() if secret_id in used_ids}
        NotificationSecrets(urls=used_urls).write(data_paths, watchlist.name)
