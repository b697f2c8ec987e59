"""The `rfb` entry point. Commands import their dependencies lazily, to keep start-up time low."""

import atexit
import gc
import logging
import signal
import sqlite3  # noqa: F401 (must load before pyarrow; see rfb_assets.defs)
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from rfb_assets.cli import dbt, market, operations, pipeline, queries, replicas, report, servers, watchlists
from rfb_assets.cli.options import StrictCommand
from rfb_assets.errors import RfbError, translate_system_error

app = typer.Typer(
    help="Brazil's CNPJ registry as checked Parquet tables. Settings come from the environment or .env.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
HELP_PANELS = {
    pipeline.app: "Pipeline",
    dbt.app: "Pipeline",
    queries.app: "Queries",
    market.app: "Queries",
    servers.app: "Queries",
    report.app: "Queries",
    operations.app: "Operations",
    replicas.app: "Operations",
}
for group, panel in HELP_PANELS.items():
    for command in group.registered_commands:
        command.cls, command.rich_help_panel = StrictCommand, panel
    app.add_typer(group)
app.add_typer(watchlists.app, rich_help_panel="Operations")


class _StderrHandler(logging.Handler):
    """A handler that resolves `sys.stderr` for each record, because the progress spinner redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        # During a run, Dagster prefixes each message with the job name, the run ID and the step key.
        text = getattr(record, "dagster_meta", {}).get("orig_message") or record.getMessage()
        print(time.strftime("%H:%M:%S"), text, file=sys.stderr)


@contextmanager
def _handle_stop_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGINT and SIGTERM, so that cleanup runs, then exit with a one-line message."""
    received_signals: list[int] = []

    def raise_interrupt(signal_number: int, _: object) -> None:
        received_signals.append(signal_number)
        raise KeyboardInterrupt

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, raise_interrupt)
    try:
        yield
    finally:
        # The signal is handled in `finally`, because DuckDB and Typer each convert KeyboardInterrupt to another
        # exception type.
        if received_signals:
            print(f"Stopped by {signal.Signals(received_signals[0]).name}.", file=sys.stderr)
            sys.exit(128 + received_signals[0])


def main() -> None:
    # Imports allocate many long-lived objects, so frequent garbage collection only slows start-up.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # the collection at exit would otherwise traverse every imported object
    # The handler is on the root logger, because Dagster replaces the handlers of the `rfb_assets` logger during a run.
    handler = _StderrHandler()
    handler.addFilter(logging.Filter("rfb_assets"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("rfb_assets").setLevel(logging.INFO)
    try:
        with _handle_stop_signals():
            app()
    except Exception as error:
        if not isinstance(translated_error := translate_system_error(error), RfbError):
            raise
        sys.exit(f"Error: {translated_error}")
