"""The commands that write a standalone file: `rfb report` for a market, and `rfb dossier` for a company."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from rfb_assets.cli.query_commands import add_request_options, open_query_session, print_note
from rfb_assets.queries.definitions import STUDY
from rfb_assets.queries.market.requests import ReportRequest

app = typer.Typer()


@app.command("report")
@add_request_options(replace(STUDY, request=ReportRequest))  # type: ignore[arg-type]
def run_report(
    request: ReportRequest,
    out: Annotated[Path, Option(description="An .html or .md file.")],
    idioma: Annotated[Literal["pt", "en"], Option(description="The report's language.")] = "pt",
) -> None:
    """Write the study of one business type in one municipality, or a comparison of up to five."""
    from rfb_assets.explorer.report import write_report
    from rfb_assets.queries.session import format_provenance

    with open_query_session() as session:
        report = write_report(session, request.resolve_request(), out, idioma)
    subject = "study" if len(report.municipalities) == 1 else "comparison"
    municipality_names = ", ".join(
        f"{municipality.municipio}/{municipality.uf}" for municipality in report.municipalities
    )
    print_note(
        format_provenance(report.release),
        f"Wrote the {subject} of {report.study.mercado.nome} in {municipality_names} to {out}.",
    )


@app.command("dossier", no_args_is_help=True)
def run_dossier(
    cnpj: Annotated[str, Argument(description="A CNPJ, or a root for the company's head office.")],
    out: Annotated[Path, Option(description="An .html file.")],
    idioma: Annotated[Literal["pt", "en"], Option(description="The dossier's language.")] = "pt",
) -> None:
    """Write a company's record, branches, partners, group, sanctions and timeline as one file that prints."""
    from rfb_assets.explorer.dossier import write_dossier
    from rfb_assets.queries.session import format_provenance

    with open_query_session() as session:
        dossier = write_dossier(session, cnpj, out, idioma)
        print_note(format_provenance(session.release), f"Wrote the dossier of {dossier.cnpj} to {out}.")
