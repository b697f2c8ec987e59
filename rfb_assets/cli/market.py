"""The market commands: `rfb cnae` and `rfb where`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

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
from rfb_assets.queries.definitions import CNAE, WHERE
from rfb_assets.queries.errors import AnswerError
from rfb_assets.queries.market.requests import CnaeRequest, WhereRequest

if TYPE_CHECKING:
    from rfb_assets.queries.market.results import Activity, Market, RankedMunicipality, Ranking

TERMINAL_ROW_COUNT = 20
HEADINGS = (
    *("#", "Town", "Verdict", "Has", "Should\nhave", "Next\ndoor"),
    *("Nearest\nkm", "Opened,\nclosed", "3-year\nsurvival"),
)

app = typer.Typer()


@app.command("cnae")
def run_cnae(words: Annotated[list[str], Argument(description=CnaeRequest.model_fields["words"].description)]) -> None:
    """Find the codes of a business type, from everyday words such as padaria."""
    from rfb_assets.queries.session import format_provenance

    with open_query_session() as session:
        try:
            markets = CNAE.execute(session, CnaeRequest.parse(words=words))
        except AnswerError as error:
            raise AnswerError(error.code, error.message, suggestions=error.suggestions) from error
        print_note(format_provenance(session.release))
    lines: dict[str, str] = {}
    for market in markets:
        for activity in market.cnaes:
            lines.setdefault(activity.codigo, _format_activity(activity, market))
    print(*lines.values(), sep="\n")


@app.command("where")
@add_request_options(WHERE)
def run_where(request: WhereRequest, out: OutOption = None, plain: PlainOption = False) -> None:
    """Rank municipalities by how under-served a business type is in each."""
    from rfb_assets.queries.market.ranking import build_ranking_with_table
    from rfb_assets.queries.result import QueryResult

    with open_query_session(out) as session:
        ranking, table = build_ranking_with_table(session, request)
        result = QueryResult(table, _build_ranking_notes(ranking))
        if out or plain or not sys.stdout.isatty():
            write_result(result, out, plain=plain)
        else:
            print_notes(result)
            _print_ranking(ranking.municipios[: request.limit or TERMINAL_ROW_COUNT])


def _format_activity(activity: Activity, market: Market) -> str:
    details = [f"{activity.ativos:,} active"]
    if not activity.em_uso:
        details.append(f"retired: use {', '.join(activity.substitutos)}")
    if market.chave != activity.codigo:
        details.append(f"--cnae {market.chave}")
    return escape_control_characters(f"{activity.codigo}  {activity.descricao}  [{'; '.join(details)}]")


def _build_ranking_notes(ranking: Ranking) -> list[str]:
    return [
        *(f"Counted: {activity.codigo} {activity.descricao}" for activity in ranking.mercado.cnaes),
        f"Active in the area: {ranking.ativos:,}. Under-served municipalities (carente): {ranking.carentes:,}.",
        f"Openings and closings are since {ranking.recentes_desde}.",
        "This compares registrations with those of similar municipalities. It does not forecast demand.",
    ]


def _print_ranking(municipalities: list[RankedMunicipality]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(heading, justify="left" if heading in ("Town", "Verdict") else "right") for heading in HEADINGS]
    table = Table(*columns, box=None, pad_edge=False, collapse_padding=True)
    for municipality in municipalities:
        table.add_row(*map(escape_control_characters, _format_cells(municipality)))
    Console(markup=False).print(table)
    print_note("For every row and column, add --out municipalities.xlsx.")


def _format_cells(municipality: RankedMunicipality) -> list[str]:
    survival = municipality.sobrevivencia
    return [
        _format_integer(municipality.posicao),
        f"{municipality.municipio}/{municipality.uf}",
        municipality.avaliacao,
        _format_integer(municipality.ativos),
        _format_integer(municipality.esperados),
        _format_integer(municipality.ativos_vizinhos),
        _format_integer(municipality.concorrente_mais_proximo_km),
        f"{municipality.aberturas_recentes:,}, {municipality.encerramentos_recentes:,}",
        "too few" if survival.amostra_pequena else f"{survival.taxa_minima:.0%}-{survival.taxa_maxima:.0%}",
    ]


def _format_integer(number: float | None) -> str:
    return "" if number is None else f"{number:,.0f}"
