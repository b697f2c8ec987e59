"""Responses that send a table or a report as an attachment."""

import re
from collections.abc import Sequence
from functools import partial
from urllib.parse import quote

import pyarrow as pa
from starlette.responses import Response

from rfb_assets.http_responses import create_download_response
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.output_files.writers import write_table
from rfb_assets.queries.result import LazyTable
from rfb_assets.queries.session import QuerySession, generate_table_name
from rfb_assets.storage.catalog import Release

# A table with more rows is sent as a CSV for Excel, which is much faster to write than a workbook.
MAX_WORKBOOK_ROW_COUNT = 10_000
MAX_DOWNLOAD_ROW_COUNT = 200_000


def create_spreadsheet_response(table: LazyTable, *name_parts: str) -> Response:
    """Return `table` as an xlsx or CSV attachment, depending on its row count. `name_parts` form the file name."""
    session = table.session
    # The table is materialized, so that counting its rows does not require a second scan.
    table_name = session.create_table("download", table.limit_rows(MAX_DOWNLOAD_ROW_COUNT + 1).query)
    validate_download_size(row_count := session.count_rows(f"from {table_name}"))
    suffix = ".xlsx" if row_count <= MAX_WORKBOOK_ROW_COUNT else ".csv"
    return create_file_response(LazyTable(session, f"from {table_name}"), suffix, *name_parts)


def validate_download_size(row_count: int) -> None:
    if row_count > MAX_DOWNLOAD_ROW_COUNT:
        message = (
            f"The result exceeds the download limit of {MAX_DOWNLOAD_ROW_COUNT:,} rows. `rfb export` has no limit."
        )
        raise AnswerError(Code.TOO_LARGE, message)


def create_file_response(table: LazyTable, suffix: str, *name_parts: str) -> Response:
    headers = build_attachment_headers(suffix, table.session.release, *name_parts)
    return create_download_response(f"download{suffix}", partial(write_table, table), headers)


def build_records_table(session: QuerySession, records: Sequence[object]) -> LazyTable:
    """Return a table with one row for each of `records`, which are flat dataclasses or dicts."""
    if not records:
        raise AnswerError(Code.UNKNOWN, "Expected at least one row to download in lista, got none.", "lista")
    rows = [record if isinstance(record, dict) else vars(record) for record in records]
    session.connection.register(table_name := generate_table_name("records"), pa.Table.from_pylist(rows))
    return LazyTable(session, f"from {table_name}")


def build_attachment_headers(suffix: str, release: Release, *name_parts: str) -> dict[str, str]:
    """Return a Content-Disposition header whose file name joins `name_parts`, the month of `release` and `suffix`."""
    stem = "-".join(re.findall(r"\w+", " ".join(name_parts).lower()))[:80]
    # A CSV has no metadata, so its name cites the source and the release, whose id starts with the month.
    version = f"receita-federal-{release.id}" if suffix == ".csv" else release.month
    # explorer.js parses only this form of the Content-Disposition header.
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(f'{stem}-{version}{suffix}')}"}
