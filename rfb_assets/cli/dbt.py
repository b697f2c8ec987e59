"""`rfb dbt`: dbt's own command line, against a built month."""

import subprocess
from typing import Annotated

import typer

from rfb_assets.cli.context import open_data_directory
from rfb_assets.month import Month

app = typer.Typer()


@app.command(
    "dbt", context_settings={"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
)
def run_dbt(
    context: typer.Context,
    month: Annotated[str | None, typer.Option(help="YYYY-MM. By default, the released month.")] = None,
    setup: Annotated[
        bool, typer.Option("--setup", help="Configure dbt and editors in transform/ for the month.")
    ] = False,
) -> None:
    """Run any dbt command against a built month, as in `rfb dbt show -s dim_porte`. It never alters a release."""
    from rfb_assets.dbt_runner.project import DBT, build_dbt_environment
    from rfb_assets.dbt_runner.workspace import open_workspace

    if not setup and context.args in ([], ["--help"]):
        typer.echo(context.get_help())
        return
    settings, data_paths = open_data_directory()
    directory = open_workspace(data_paths, Month(month) if month else None, settings, for_editor=setup)
    if setup:
        typer.echo(f"dbt now works in {directory}. Run this again after each `rfb run`, or a change of settings.")
    if context.args:
        process = subprocess.run(
            [*DBT, *context.args], env=build_dbt_environment(directory / "target"), cwd=directory, check=False
        )
        raise typer.Exit(process.returncode)
