"""The `rfb watch` commands."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import create_model
from typer import Argument, Option

from rfb_assets.cli.context import open_data_directory
from rfb_assets.cli.operations import update_dagster
from rfb_assets.cli.options import StrictCommand
from rfb_assets.cli.query_commands import (
    add_request_options,
    escape_control_characters,
    open_query_session,
    print_note,
    read_list_file,
)
from rfb_assets.errors import RfbError
from rfb_assets.queries.definitions import CHANGES, LOOKUP, QueryDefinition
from rfb_assets.queries.requests import ChangesRequest, Filters, LookupRequest

if TYPE_CHECKING:
    from rfb_assets.watchlists.store import WatchlistStore

app = typer.Typer(
    name="watch", description="Get an alert when a list changes, or a search has new matches.", no_args_is_help=True
)

NameArgument = Annotated[str, Argument(description="The watchlist's name, such as fornecedores.")]
NOTIFY_HELP = "An Apprise URL with one recipient, or env:VARIABLE to read it from there. May be repeated."
WatchFilters = create_model(  # type: ignore[call-overload]
    "WatchFilters",
    __base__=Filters,
    **{
        name: (field.annotation, field)
        for name, field in ChangesRequest.model_fields.items()
        if name in ("tipo", "lado")
    },
)


def _open_store() -> WatchlistStore:
    from rfb_assets.watchlists.store import WatchlistStore

    store = WatchlistStore(open_data_directory()[0])
    if (directory := store.settings.data_paths.watchlists).exists() and not os.access(directory, os.R_OK):
        raise RfbError(f"Cannot read {directory}, which is private. Run this command as the directory's owner.")
    store.refresh_local_copy()
    return store


@app.command("add", cls=StrictCommand, no_args_is_help=True)
@add_request_options(QueryDefinition("watch", CHANGES.summary, WatchFilters, CHANGES.target))
def add_watchlist(
    request: Filters,
    name: NameArgument,
    file: Annotated[Path | None, Option(description="A list of CNPJs or roots: text, CSV or a workbook.")] = None,
    column: Annotated[str | None, Option(description="The list's column, by header or by position.")] = None,
    notify: Annotated[list[str] | None, Option(description=NOTIFY_HELP)] = None,
    replace: Annotated[bool, Option("--replace", description="Overwrite the watchlist of this name.")] = False,
) -> None:
    """Save a list (--file) or a set of filters. Each release then writes its alert, and sends it to --notify.

    With filters alone, --lado defaults to entrou: the establishments that newly meet them.
    """
    from rfb_assets.watchlists.editing import save_watchlist
    from rfb_assets.watchlists.store import validate_name

    validate_name(name)
    store = _open_store()
    fields = {field: getattr(request, field) for field in request.model_fields_set}
    changes_request = ChangesRequest.parse(**fields, cnpjs=file and read_list_file(file, column))
    _validate_selection(changes_request)
    watchlist = save_watchlist(store, name, changes_request, notify or (), replace=replace)
    targets = ", ".join(map(str, watchlist.targets)) or "nobody"
    print(f"Saved {name} ({escape_control_characters(watchlist.description)}). Each release notifies {targets}.")


def _validate_selection(request: ChangesRequest) -> None:
    """Resolve the names in the filters of `request` and look up its list, so that a typo is reported at once."""
    from rfb_assets.queries.cnpj import CnpjList, LookupStatus
    from rfb_assets.queries.filters import ResolvedFilters

    if request.cnpjs and all(entry.problem for entry in CnpjList.from_values(request.cnpjs).entries):
        raise RfbError("--file: expected at least one valid CNPJ or root, got none.")
    with open_query_session() as session:
        print_note(*ResolvedFilters(session, request).notes)
        if request.cnpjs:
            result = LOOKUP.execute(session, LookupRequest.parse(cnpjs=request.cnpjs, filiais=False))
            outcomes = ", ".join(f"{count:,} {status}" for status, count in result.outcomes.items())
            print_note(*result.notes, f"Entries: {outcomes}.")
            if result.outcomes.keys() - {LookupStatus.FOUND}:
                print_note("`rfb lookup --file` gives the result of each entry.")


@app.command("list", cls=StrictCommand)
def list_watchlists() -> None:
    """List the watchlists."""
    watchlists = _open_store().list_watchlists()
    for watchlist in watchlists:
        targets = ", ".join(map(str, watchlist.targets)) or "nobody"
        print(escape_control_characters(f"{watchlist.name}: {watchlist.description}. Notifies {targets}."))
    if not watchlists:
        print("There are no watchlists. `rfb watch add` saves one.")


@app.command("show", cls=StrictCommand)
def show_watchlist(name: NameArgument) -> None:
    """Show a watchlist, its alerts and their deliveries. Notification URLs are never shown."""
    from rfb_assets.watchlists.delivery import iter_deliveries

    store = _open_store()
    watchlist = store.require_watchlist(name)
    active_keys = {alert.key for alert in store.list_active_alerts(name)}
    statuses = list(iter_deliveries(store, watchlist))
    print(
        f"Name:     {name}",
        f"Watches:  {escape_control_characters(watchlist.description)}",
        f"Notifies: {', '.join(map(str, watchlist.targets)) or 'nobody'}",
        f"Files:    {store.settings.data_paths.get_alert_reports_directory(name)}",
        sep="\n",
    )
    for alert in store.list_alerts(name):
        print(f"{alert.key}: {alert.title}{'' if alert.key in active_keys else ' (withdrawn)'}")
        for line in [alert.error, *(status for status in statuses if status.alert.key == alert.key)]:
            if line:
                print(f"  {escape_control_characters(line)}")


@app.command("remove", cls=StrictCommand)
def delete_watchlist(name: NameArgument) -> None:
    """Remove a watchlist and its notification URLs. Its spreadsheets are kept."""
    from rfb_assets.watchlists.editing import remove_watchlist

    remove_watchlist(_open_store(), name)
    print(f"Removed {name}.")


@app.command("retry", cls=StrictCommand)
def retry_deliveries(
    name: NameArgument,
    dismiss: Annotated[bool, Option("--dismiss", description="Drop the unfinished deliveries instead.")] = False,
) -> None:
    """Create the current month's alert if it is missing, and send every failed or interrupted delivery again."""
    from rfb_assets.watchlists.alerts import find_alert_errors, retry_alerts
    from rfb_assets.watchlists.delivery import dismiss_deliveries

    store = _open_store()
    with store.open_transaction():
        watchlist = store.require_watchlist(name)
        (dismiss_deliveries if dismiss else retry_alerts)(store, watchlist)
    update_dagster(store.settings, store.settings.data_paths)
    if error_messages := find_alert_errors(store, [watchlist]):
        raise RfbError("\n".join(error_messages))
    print(f"{name} has no unfinished delivery.")
