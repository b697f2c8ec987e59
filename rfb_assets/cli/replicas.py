"""Commands that replicate the data directory to a bucket or a database."""

from typing import Annotated

import typer
from typer import Argument, Option

from rfb_assets.cli.context import open_data_directory, open_gold
from rfb_assets.errors import RfbError
from rfb_assets.settings import Settings

app = typer.Typer()


@app.command("sync")
def sync_data_directory(
    url: Annotated[str | None, Argument(help="s3://bucket/prefix. Default: RFB_DESTINO_S3.")] = None,
    gold_only: Annotated[bool, Option("--gold-only", help="Do not upload raw.")] = False,
) -> None:
    """Upload raw and gold to an S3-compatible store, skipping unchanged files."""
    from rfb_assets.s3.push import push_data_directory

    settings, data_paths = open_data_directory()
    if not (url := url or settings.sync_url):
        raise RfbError("Expected a bucket URL, got none. Run `rfb sync s3://bucket/prefix`, or set RFB_DESTINO_S3.")
    settings = settings.model_copy(update={"rfb_s3_apenas_gold": True}) if gold_only else settings
    result = push_data_directory(data_paths, settings, url)
    print(f"Uploaded {result.uploaded_count} files to {url}; skipped {result.skipped_count} unchanged files.")


@app.command("publish")
def publish_gold(
    tables: Annotated[str, Option(help="Comma-separated names. Default: all of gold.")] = "",
    to: Annotated[str | None, Option(help="A .duckdb file or a postgresql:// URL. Default: MotherDuck.")] = None,
) -> None:
    """Replace the gold tables in PostgreSQL, a DuckDB file or MotherDuck, atomically."""
    from rfb_assets.publishing.publisher import choose_target, publish_tables

    if not (target := choose_target(Settings.load(), to)):
        print("MOTHERDUCK_BANCO is not set, and there is no --to: nothing published.")
        return
    settings, gold = open_gold()
    row_counts = publish_tables(gold, settings, to=to, tables=tables.replace(",", " ").split()) or {}
    print(f"Published {len(row_counts)} tables of {gold.release.month} to {target.name}.")
