import csv
import io
import random
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rfb_assets.ingestion.csv_fields import TILE_ROWS
from rfb_assets.ingestion.csv_records import (
    MAX_RECORD_BYTES,
    RecordTooLongError,
    parse_block,
    split_at_record_boundaries,
)

deterministic_settings = settings(derandomize=True, max_examples=300, deadline=None, database=None)
special_text = st.text(st.sampled_from('";\n\r\\\t\x1a\x7f\x8f\xc3\xa9 A0,'), max_size=6) | st.sampled_from(
    ['";"', '"\n"1']
)
record_lists = st.lists(
    st.tuples(st.sampled_from(["00000000", "12ABC345"]), special_text, special_text), min_size=1, max_size=8
)
split_offsets = st.sets(st.integers(0, 250), max_size=60)


def parse_in_chunks(data, split_offsets=(), column_count=3):
    boundaries = [0, *sorted(split_offsets), None]
    rows, rejects = [], []
    for block in split_at_record_boundaries(data[start:end] for start, end in pairwise(boundaries)):
        parsed = parse_block(block, column_count)
        rows += zip(*(column.to_pylist() for column in parsed.fields.to_columns()), strict=True)
        rejects += parsed.rejects
    return rows, rejects


def format_csv(rows, line_terminator="\n"):
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=";", quoting=csv.QUOTE_ALL, lineterminator=line_terminator).writerows(rows)
    return text.getvalue().encode("latin-1")


def parse_with_csv_module(data):
    reader = csv.reader(io.StringIO(data.decode("latin-1"), newline=""), delimiter=";")
    return [tuple(field or None for field in row) for row in reader if row]


@deterministic_settings
@given(
    record_lists,
    split_offsets,
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["as is", "no final newline", "blank line"]),
)
def test_rows_match_the_csv_module_for_any_chunk_boundaries(rows, split_offsets, line_terminator, tail):
    data = format_csv(rows, line_terminator)
    data = {
        "as is": data,
        "no final newline": data[: -len(line_terminator)],
        "blank line": data + line_terminator.encode(),
    }[tail]
    assert parse_in_chunks(data, split_offsets) == (parse_with_csv_module(data), [])


@deterministic_settings
@given(record_lists, special_text, record_lists, split_offsets, st.integers(0, 40))
def test_unbalanced_quote_does_not_affect_other_records(before, text, after, split_offsets, offset):
    target_record = format_csv([("99999999", text.replace("\n", "").replace("\r", ""), "end")])
    offset %= len(target_record)
    data = format_csv(before) + target_record[:offset] + b'"' + target_record[offset:] + format_csv(after)
    rows, rejects = parse_in_chunks(data, split_offsets)
    assert rows == parse_with_csv_module(format_csv(before + after))
    assert len(rejects) == 1


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (b'"RUA ""B"" S/N"', 'RUA "B" S/N'),
        (b'"QUADRA 1;LOTE 2"', "QUADRA 1;LOTE 2"),
        (b'": ""B"";"', ': "B";'),
        (b'"ACME LTDA\\"', "ACME LTDA\\"),
        (b'"A\nB"', "A\nB"),
        (b'"LAST\n"', "LAST\n"),
        (b'"A\x8fB"', "A\u008fB"),
        (b'"A\x00B"', "AB"),
        (b'"\x1a\t\x7f\xc3\xa9"', "\x1a\t\x7fÃ©"),
        (b'""', None),
        (b'""""', '"'),
        *((b'"%s"' % text.encode(), text) for text in ("NA", "NULL", "N/A", "00000000")),
    ],
)
def test_special_values_are_preserved_for_a_split_at_any_byte(field, value):
    data = b'"1";"a";"b"\n"2";%s;"02"\n"3";"c";"d"\n' % field
    for offset in range(len(data)):
        assert parse_in_chunks(data, [offset]) == ([("1", "a", "b"), ("2", value, "02"), ("3", "c", "d")], [])


@pytest.mark.parametrize("values", [["", "A", "RUA 7", '"', 'É";"\n', "X" * 70], [""]], ids=["mixed", "all empty"])
@pytest.mark.parametrize("row_count", [1, 2, TILE_ROWS - 1, TILE_ROWS, TILE_ROWS + 1, 2 * TILE_ROWS, 7 * TILE_ROWS + 3])
@pytest.mark.parametrize("column_count", [2, 30])
def test_reordering_preserves_the_fields_of_each_row(column_count, row_count, values):
    rng = random.Random(row_count)
    data = format_csv([rng.choices(values, k=column_count) for _ in range(row_count)])
    order = rng.sample(range(row_count), row_count)
    columns = parse_block(data, column_count).fields.to_columns(np.array(order))
    for column in columns:
        column.validate(full=True)
    rows = parse_with_csv_module(data)
    assert list(zip(*(column.to_pylist() for column in columns), strict=True)) == [rows[index] for index in order]


def test_nul_bytes_are_counted():
    assert parse_block(b'"1";"a\0\0"\n', 2).nul_byte_count == 2


def test_records_with_the_wrong_field_count_are_rejected_and_not_padded():
    rows, rejects = parse_in_chunks(b'"1";"a"\n"2";"a";"b"\n"3";"x\ny";"b";"c"\n"4";"cut\n"5";"a";"b"\n')
    assert rows == [("2", "a", "b"), ("5", "a", "b")]
    assert [(reject.position, reject.field_count, reject.text) for reject in rejects] == [
        (1, 2, '"1";"a"'),
        (3, 4, '"3";"x\ny";"b";"c"'),
        (4, None, '"4";"cut'),
    ]


def test_unterminated_record_is_rejected_with_bounded_memory():
    chunk_sizes = []

    def iter_infinite_chunks():
        while True:
            chunk_sizes.append(4096)
            yield b"A" * 4096

    with pytest.raises(RecordTooLongError):
        list(split_at_record_boundaries(iter_infinite_chunks()))
    assert sum(chunk_sizes) < 2 * MAX_RECORD_BYTES
