"""Parsing a list is bounded in memory, time and size, and the caller's process survives any file."""

import io
import os
import time
from dataclasses import replace
from functools import partial
from zipfile import ZIP_DEFLATED, ZipFile

import psutil
import pytest
import xlsxwriter

from rfb_assets.queries.errors import Code
from rfb_assets.queries.input_files.cnpj_lists import MAX_IN_PROCESS_BYTES, parse_list
from rfb_assets.queries.input_files.limits import ParseLimits
from rfb_assets.queries.input_files.worker import run_with_limits
from tests.queries.conftest import NUMERIC_CNPJ, capture_error

LIMITS = ParseLimits.from_file_size(0)
SHARED_STRING_ROW = b"<row>" + b'<c t="s"><v>1</v></c>' * 10 + b"</row>"


def create_workbook(row_xml, row_count):
    """Return a small xlsx file that repeats `row_xml`. Its shared string 1 has 32,000 characters."""
    skeleton, file = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(skeleton) as workbook:
        workbook.add_worksheet().write_row(0, 0, [NUMERIC_CNPJ, "x" * 32_000])
    with ZipFile(skeleton) as parts, ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for name in parts.namelist():
            archive.writestr(name, parts.read(name).replace(b"</sheetData>", row_xml * row_count + b"</sheetData>"))
    return file.getvalue()


@pytest.mark.parametrize(
    ("row_xml", "row_count", "cause"),
    [
        (SHARED_STRING_ROW, 10_000, "exceeded its memory limit"),
        (SHARED_STRING_ROW, 50, "characters"),
        (b"<row>" + b"<c><v>1</v></c>" * 10 + b"</row>", 250_000, "reaches row 250,001 and column 10"),
    ],
    ids=["memory", "characters", "cells"],
)
def test_a_small_workbook_that_expands_is_rejected(row_xml, row_count, cause):
    error = capture_error(parse_list, create_workbook(row_xml, row_count), "lista.xlsx")
    assert error.code == Code.TOO_LARGE and cause in error.message


def test_a_ragged_text_file_is_rejected_by_its_area():
    data = ("cnpj" + ";" * 10_000 + "x\n" + "191\n" * 1000).encode()
    assert "reaches row 1,001 and column 10,001" in capture_error(parse_list, data, "lista.csv").message


def test_a_parser_is_killed_at_its_timeout():
    children_before = set(psutil.Process().children())
    error = capture_error(run_with_limits, partial(time.sleep, 600), replace(LIMITS, timeout_seconds=0.5), "lista.xlsx")
    assert error.code == Code.TOO_LARGE and "lista.xlsx exceeded its timeout of 0.5 s" in error.message
    assert set(psutil.Process().children()) <= children_before


def test_a_parser_that_crashes_is_reported():
    assert (
        "exited with status 134" in capture_error(run_with_limits, partial(os._exit, 134), LIMITS, "lista.xlsx").message
    )


def test_a_long_text_file_is_parsed_in_the_subprocess_with_the_same_result():
    row_count = MAX_IN_PROCESS_BYTES // 10
    cnpj_list = parse_list(("Título\ncnpj;valor\n" + f"{NUMERIC_CNPJ};1,5\n" * row_count).encode(), "lista.csv")
    assert [entry.cnpj for entry in cnpj_list.entries] == [NUMERIC_CNPJ] * row_count
    assert (cnpj_list.columns["valor"].cells[-1].value, cnpj_list.skipped_lines[0].text) == (1.5, "Título")
