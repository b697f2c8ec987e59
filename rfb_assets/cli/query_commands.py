"""Code that the query commands share. Data goes to stdout or the output file, and notes go to stderr."""

import functools
import inspect
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic.fields import FieldInfo
from typer import Argument, Option

from rfb_assets.cli.context import open_gold
from rfb_assets.queries.definitions import MATCH, QueryDefinition
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.field_types import CNPJ_LIST_VALIDATOR, accepts_many
from rfb_assets.queries.requests import Filters

if TYPE_CHECKING:
    from rfb_assets.queries.cnpj import CnpjList
    from rfb_assets.queries.result import QueryResult
    from rfb_assets.queries.session import QuerySession

type CommandFunction = Callable[..., None]

OutOption = Annotated[
    Path | None, Option(description="A .csv, .xlsx, .parquet or .jsonl file. Without it, the result is printed.")
]
PlainOption = Annotated[
    bool, Option("--plain", description="CSV for programs: commas, decimal points, and unformatted values.")
]
FILTERS_PANEL = "Filters (repeat a code or a name to accept several)"


def add_request_options(definition: QueryDefinition[Any, Any]) -> Callable[[CommandFunction], CommandFunction]:
    """Return a decorator that gives a command an option for each request field, and calls it with the `request`.

    The field `definition.cli_argument` is positional. If it is a list of CNPJs, it may come from --file instead.
    """
    fields, argument = definition.request.model_fields, definition.cli_argument
    flags = {name: definition.cli_flags.get(name, f"--{name.replace('_', '-')}") for name in fields if name != argument}
    accepts_file = argument is not None and CNPJ_LIST_VALIDATOR in fields[argument].metadata
    has_names = definition is MATCH

    def decorate_command(command: CommandFunction) -> CommandFunction:
        @functools.wraps(command, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def run_command(**options: Any) -> None:
            values = {name: options.pop(name) for name in fields}
            list_paths = {name: path for name in flags if isinstance(path := values[name], Path)}
            file, column = (options.pop("file"), options.pop("column")) if accepts_file else (None, None)
            try:
                if file and argument:
                    if values[argument]:
                        raise AnswerError(Code.INVALID, "Expected either arguments or --file, got both.", "file")
                    list_paths[argument] = file
                _reject_overwriting_input(options.get("out"), *list_paths.values())
                for name, path in list_paths.items():
                    values[name] = read_list_file(path, column if name == argument else None, has_names=has_names)
                command(request=definition.request.parse(**values), **options)
            except AnswerError as error:
                flag = None if error.field in (None, argument) else flags.get(str(error.field), f"--{error.field}")
                raise AnswerError(error.code, error.message, flag, error.suggestions) from error

        command_parameters = inspect.signature(command).parameters
        parameters = [
            *(_build_argument(name, field) for name, field in fields.items() if name == argument),
            *(FILE_PARAMETERS if accepts_file else ()),
            *(parameter for name, parameter in command_parameters.items() if name != "request"),
            *(_build_option(name, flag, fields[name]) for name, flag in flags.items()),
        ]
        signature = inspect.Signature([parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters])
        run_command.__signature__ = signature  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        del run_command.__wrapped__
        return run_command

    return decorate_command


def _build_parameter(name: str, annotation: Any, field: FieldInfo | None = None) -> inspect.Parameter:
    """Return a parameter without the field's default: the request model converts the text and applies defaults."""
    is_required = field is not None and field.is_required() and CNPJ_LIST_VALIDATOR not in field.metadata
    default = inspect.Parameter.empty if is_required else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _build_argument(name: str, field: FieldInfo) -> inspect.Parameter:
    value_type: Any = str if field.annotation is str else list[str] | None
    return _build_parameter(name, Annotated[value_type, Argument(description=field.description)], field)


def _build_option(name: str, flag: str, field: FieldInfo) -> inspect.Parameter:
    value_type: Any = str | None
    help_text, metavar = str(field.description), None
    if field.annotation in (bool, bool | None):
        value_type, flag = bool | None, flag if field.default is False else f"{flag}/--no-{flag[2:]}"
    elif CNPJ_LIST_VALIDATOR in field.metadata:
        value_type, metavar = Path | None, "FILE"
    elif accepts_many(field):
        value_type = list[str] | None
    elif not field.is_required() and field.default is not None:
        help_text += f" Default: {field.default}."
    is_filter = name in Filters.model_fields and Filters.model_fields[name].description == field.description
    option = Option(flag, description=help_text, metavar=metavar, rich_help_panel=FILTERS_PANEL if is_filter else None)
    return _build_parameter(name, Annotated[value_type, option], field)


FILE_PARAMETERS = (
    _build_parameter(
        "file", Annotated[Path | None, Option(description="The list, as a file: text, CSV or a workbook.")]
    ),
    _build_parameter(
        "column", Annotated[str | None, Option(description="The list's column, by header or by position.")]
    ),
)


def _reject_overwriting_input(out: Path | None, *input_paths: Path) -> None:
    if out and out.exists() and any(path.exists() and out.samefile(path) for path in input_paths):
        raise AnswerError(Code.INVALID, f"Output path {out} is the list being read (--file). Change --out.", "out")


def read_list_file(path: Path, column: str | None, *, has_names: bool = False) -> CnpjList:
    from rfb_assets.queries.input_files.cnpj_lists import read_list

    cnpj_list = read_list(path, column, has_names=has_names)
    print_note(f"Read {path}: {cnpj_list.origin}.")
    return cnpj_list


@contextmanager
def open_query_session(out: Path | None = None, *, is_directory: bool = False) -> Iterator[QuerySession]:
    """Validate the output path `out`, then yield a session on the current release."""
    from rfb_assets.queries.engine import open_session
    from rfb_assets.queries.output_files.writers import TABLE_FORMATS, validate_output_path

    settings, gold = open_gold()
    if out:
        validate_output_path(out, gold, None if is_directory else TABLE_FORMATS)
    with open_session(gold, settings) as session:
        yield session


def write_result(result: QueryResult, out: Path | None, *, plain: bool = False) -> None:
    """Write the rows of `result` to the file `out`, or to stdout as CSV if `out` is None."""
    from rfb_assets.queries.output_files.writers import atomic_output, copy_csv, write_table

    print_notes(result)
    if out:
        print_note(f"Wrote {_format_row_count(write_table(result.table, out, plain=plain))} to {out}.")
    else:
        with atomic_output(path := result.table.session.database.temporary_directory / "result.csv") as temporary_path:
            row_count = copy_csv(result.table, temporary_path, plain=plain, byte_order_mark="")
        with path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.flush()
        print_note(f"{_format_row_count(row_count)}.")
    if result.cursor:
        print_note(f"There are more. For the next page, add --cursor {result.cursor}")


def print_notes(result: QueryResult) -> None:
    from rfb_assets.queries.session import format_provenance

    print_note(format_provenance(result.release), *result.notes)
    if result.outcomes:
        print_note(f"Entries: {', '.join(f'{count:,} {status}' for status, count in result.outcomes.items())}.")


def _format_row_count(row_count: int) -> str:
    return "1 row" if row_count == 1 else f"{row_count:,} rows"


def escape_control_characters(value: object) -> str:
    """Return `value` as text without control characters, which a terminal would interpret."""
    text = "NS"[value] if isinstance(value, bool) else str(value)
    return "".join(character if character.isprintable() else " " for character in text).strip()


def print_note(*lines: str) -> None:
    for line in lines:
        print(escape_control_characters(line), file=sys.stderr)
