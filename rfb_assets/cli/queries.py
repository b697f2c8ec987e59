"""The commands that query released gold. Commands without extra options come from `definitions.QUERIES`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from rfb_assets.cli.query_commands import (
    OutOption,
    PlainOption,
    add_request_options,
    escape_control_characters,
    open_query_session,
    print_note,
    print_notes,
    write_result,
)
from rfb_assets.queries import requests
from rfb_assets.queries.cnpj import CnpjList, LookupStatus
from rfb_assets.queries.definitions import EXPORT, LOOKUP, QUERIES, QueryDefinition

if TYPE_CHECKING:
    from rfb_assets.queries.session import Row

app = typer.Typer()


@app.command("lookup", no_args_is_help=True)
@add_request_options(LOOKUP)
def run_lookup(request: requests.LookupRequest, out: OutOption = None, plain: PlainOption = False) -> None:
    """Look up the full record of each CNPJ or root. Exits with status 1 if none is found."""
    with open_query_session(out) as session:
        result = LOOKUP.execute(session, request)
        if out or plain or isinstance(request.cnpjs, CnpjList):
            write_result(result, out, plain=plain)
        else:
            print_notes(result)
            text = "\n\n".join(map(_format_record, result.table.fetch_rows()))
            print(text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))  # stdout may be ASCII
    if LookupStatus.FOUND not in result.outcomes:
        raise typer.Exit(1)


@app.command("export")
@add_request_options(EXPORT)
def run_export(
    request: requests.ExportRequest,
    out: Annotated[Path, Option(description="A .csv, .xlsx, .parquet or .jsonl file; with --star, a directory.")],
    star: Annotated[bool, Option("--star", description="Write the filtered star schema, for Power BI.")] = False,
    plain: PlainOption = False,
) -> None:
    """Write the establishments that match the filters."""
    from rfb_assets.queries.export import write_star
    from rfb_assets.queries.session import format_provenance

    with open_query_session(out, is_directory=star) as session:
        if not star:
            write_result(EXPORT.execute(session, request), out, plain=plain)
            return
        export = write_star(session, request, out)
        print_note(
            format_provenance(export.release),
            *(f"{table}: {row_count:,} rows" for table, row_count in export.row_counts.items()),
            f"Wrote {export.byte_count / 1e6:,.1f} MB to {out}.",
            *export.notes,
        )


def _add_command(definition: QueryDefinition[Any, Any]) -> None:
    """Add to `app` a command that writes the rows of the query, which must return a `QueryResult`."""

    @app.command(definition.name, description=definition.summary)
    @add_request_options(definition)
    def run_query(request: requests.QueryRequest, out: OutOption = None, plain: PlainOption = False) -> None:
        with open_query_session(out) as session:
            write_result(definition.execute(session, request), out, plain=plain)


def _format_record(row: Row) -> str:
    """Return the lookup status of `row` as a heading, followed by one line for each field that has a value."""
    heading = escape_control_characters(f"{row['entrada']}: {row['resultado']}. {row['observacao'] or ''}")
    record = {"alerta": row["alerta"], **dict(list(row.items())[4:])}
    if row["resultado"] == LookupStatus.FOUND:  # an omitted tax option could be mistaken for "no"
        record |= {name: "unknown" for name in ("opcao_simples", "opcao_mei") if row[name] is None}
    fields = {name: value for name, value in record.items() if value is not None}
    return "\n".join([heading, *(f"  {name:<31}{escape_control_characters(value)}" for name, value in fields.items())])


for _definition in QUERIES.values():
    if _definition.generates_command:
        _add_command(_definition)
