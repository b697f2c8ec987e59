"""Write a table to a file atomically, with text escaped so that a spreadsheet does not evaluate it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from string.templatelib import Template

import duckdb

from rfb_assets.identifiers import MASKS_BY_COLUMN
from rfb_assets.queries.citation import Citation
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.result import LazyTable
from rfb_assets.queries.sql_builder import Sql, join_sql
from rfb_assets.storage.duckdb_sql import quote_literal
from rfb_assets.storage.files import atomic_write
from rfb_assets.storage.gold import GoldSnapshot

TABLE_FORMATS = (".csv", ".xlsx", ".parquet", ".jsonl")
CITATION_SUFFIX = ".fonte.txt"
BYTE_ORDER_MARK = "\ufeff"  # without a BOM, Excel reads UTF-8 as Windows-1252
FORMULA_PREFIXES = "-=+@\t\r"


def validate_output_path(path: Path, gold: GoldSnapshot, formats: tuple[str, ...] | None) -> None:
    """Reject a `path` that is inside the pipeline's tables, or whose suffix is not in `formats`.

    `formats` is None if `path` is a directory.
    """
    if formats and (path.suffix.lower() not in formats or path.is_dir()):
        raise AnswerError(Code.INVALID, f"Expected a file that ends in {', '.join(formats)}, got {path}.", "out")
    data_paths = gold.data_paths
    for directory in (data_paths.gold, data_paths.raw, data_paths.releases, data_paths.history):
        if path.resolve().is_relative_to(directory.resolve()):
            message = f"Output path {path} must be outside {directory}, which holds the pipeline's own tables."
            raise AnswerError(Code.INVALID, message, "out")


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success. I/O errors are raised as AnswerError."""
    try:
        with atomic_write(path.absolute()) as temporary_path:
            temporary_path.touch()
            yield temporary_path
    except (OSError, duckdb.IOException) as error:
        cause = getattr(error, "strerror", None) or _extract_os_error(str(error))
        advice = "Close it if it is open" if isinstance(error, PermissionError) else "Nothing was written. Fix that"
        raise AnswerError(Code.UNAVAILABLE, f"Cannot write {path}: {cause}. {advice}, or write elsewhere.") from error


def _extract_os_error(message: str) -> str:
    """Return the operating system's error text, which DuckDB puts at the end of `message`, sometimes inside JSON."""
    return message.splitlines()[0].rpartition(": ")[2].partition('"')[0]


def write_table(table: LazyTable, path: Path, *, plain: bool = False) -> int:
    """Write `table` in the format that the suffix of `path` selects, and return the row count.

    With `plain`, a CSV is neither localized nor escaped. CSV and JSON Lines have no metadata, and a comment line
    would break their readers, so their citation is a second file, named `path` plus CITATION_SUFFIX.
    """
    row_count = _write_rows(table, path, plain=plain)
    if path.suffix.lower() in (".csv", ".jsonl"):
        with atomic_output(path.with_name(path.name + CITATION_SUFFIX)) as temporary_path:
            temporary_path.write_text(f"{Citation.from_session(table.session)}\n", encoding="utf-8")
    return row_count


def _write_rows(table: LazyTable, path: Path, *, plain: bool) -> int:
    with atomic_output(path) as temporary_path:
        match path.suffix.lower():
            case ".csv":
                return copy_csv(table, temporary_path, plain=plain)
            case ".parquet":
                return copy_parquet(table, temporary_path)
            case ".jsonl":
                return _copy_to_file(table, table.query, temporary_path, "format json")
            case _:
                # The xlsx writer is imported lazily, so that the other formats do not load XlsxWriter.
                from rfb_assets.queries.output_files.xlsx import write_workbook

                return write_workbook(table, temporary_path)


def copy_parquet(table: LazyTable, path: Path) -> int:
    citation = Citation.from_session(table.session)
    metadata = f"{{fonte: {quote_literal(str(citation))}, citacao: {quote_literal(citation.to_json())}}}"
    return _copy_to_file(table, table.query, path, f"format parquet, compression zstd, kv_metadata {metadata}")


def copy_csv(table: LazyTable, path: Path, *, plain: bool = False, byte_order_mark: str = BYTE_ORDER_MARK) -> int:
    """Write `table` as CSV for Excel in Brazil, with semicolons and decimal commas, and return the row count.

    `byte_order_mark` precedes the header. With `plain`, write standard CSV with unmodified values.
    """
    if plain:
        return _copy_to_file(table, table.query, path, "format csv")
    table, columns = table.to_spreadsheet_table(), []
    for index, name in enumerate(table.column_types):
        header = ("" if index else byte_order_mark) + ("'" if name[0] in FORMULA_PREFIXES else "") + name
        value = _render_csv_cell(name) if table.is_cell_column(name) else _render_csv_value(name, table.column_types)
        columns.append(t"{value} as {header:name}")
    return _copy_to_file(
        table, t"select {join_sql(', ', columns)} from ({table.query:sql})", path, "format csv, delimiter ';'"
    )


def _copy_to_file(table: LazyTable, query: Sql, path: Path, options: str) -> int:
    statement = t"copy ({query:sql}) to {quote_literal(path):sql} ({options:sql}, use_tmp_file false)"
    return int(table.session.fetch_values(statement)[0])


def _render_csv_value(name: str, types: dict[str, str]) -> Template:
    value = column = t"{name:name}"
    match types[name]:
        case "BOOLEAN":
            return t"case {value} when true then 'S' when false then 'N' end"
        case "DOUBLE" | "FLOAT" | "DECIMAL":
            return t"replace({value}::text, '.', ',')"
        case sql_type if sql_type != "VARCHAR":
            return value
    if mask := MASKS_BY_COLUMN.get(name):
        value = t"regexp_replace({value}, {mask[0]}, {mask[1]}, 'g')"
    if name in ("valor_anterior", "valor_novo") and types.get("tipo") == "VARCHAR":
        value = t"if(tipo = 'capital_social', replace({value}, '.', ','), {value})"
    return _escape_csv_text(name, column, value)


def _render_csv_cell(name: str) -> Template:
    """Return the SQL for the typed input column `name`.

    Numbers and dates are not escaped, except a CNPJ, which Excel would round.
    """
    text = t"{name:name}.text"
    escaped = _escape_csv_text(name, text, text)
    return escaped if "cnpj" in name.lower() else t"if({name:name}.format_index is null, {escaped}, {text})"


def _escape_csv_text(name: str, column: Template, value: Template) -> Template:
    """Prefix `value` with an apostrophe if a spreadsheet would evaluate `column` as a formula, or round it."""
    needs_escaping = (
        t"contains({FORMULA_PREFIXES}, {column}[1]) and not regexp_full_match({column}, '(-[0-9][0-9.,]*)?')"
    )
    if name == "entrada":
        needs_escaping = t"{needs_escaping} or regexp_full_match({column}, '[0-9.,]+(E\\+?[0-9]+)?')"
    elif "cnpj" in name.lower() and name not in MASKS_BY_COLUMN:
        needs_escaping = t"{needs_escaping} or regexp_full_match({column}, '[0-9]+')"
    return t"if({needs_escaping}, '''' || {value}, {value})"
