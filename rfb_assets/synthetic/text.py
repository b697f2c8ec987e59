"""Build columns of Latin-1 text as Arrow binary arrays, and format them in RFB's CSV dialect."""

from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rfb_assets.synthetic.rng import BoolArray, IntArray

type TextColumn = pa.Array
type ColumnOrScalar = TextColumn | str

EPOCH = date(1960, 1, 1)  # The epoch of day numbers. Day 0 encodes a null date.
CHECK_DIGIT_WEIGHTS = np.array([6, 5, 4, 3, 2, 9, 8, 7, 6, 5, 4, 3, 2])


def _to_arrow(part: ColumnOrScalar) -> TextColumn:
    return pa.scalar(part.encode("latin-1"), pa.binary()) if isinstance(part, str) else part


def encode_strings(strings: Iterable[str]) -> TextColumn:
    return pa.array([word.encode("latin-1") for word in strings], pa.binary())


def concatenate_columns(*parts: ColumnOrScalar, separator: str = "") -> TextColumn:
    return pc.binary_join_element_wise(*map(_to_arrow, parts), _to_arrow(separator))


def select_where(condition: BoolArray, if_true: ColumnOrScalar, if_false: ColumnOrScalar = "") -> TextColumn:
    return pc.if_else(condition, _to_arrow(if_true), _to_arrow(if_false))


def format_digits(numbers: IntArray, width: int = 0) -> TextColumn:
    if 0 < width <= 4:
        return _build_padded_numbers(width).take(numbers)
    text = pa.array(numbers).cast(pa.string())
    return (pc.ascii_lpad(text, width, "0") if width else text).cast(pa.binary())


@cache
def _build_padded_numbers(width: int) -> TextColumn:
    return encode_strings(str(number).zfill(width) for number in range(10**width))


def to_day_number(day: date) -> int:
    return (day - EPOCH).days


def build_calendar(last_date: date) -> TextColumn:
    """Return the `yyyymmdd` string of each day number up to `last_date`."""
    days = (EPOCH + timedelta(number) for number in range(1, to_day_number(last_date) + 1))
    return encode_strings(["00000000", *(day.isoformat().replace("-", "") for day in days)])


def get_bytes(column: TextColumn) -> memoryview:
    """Return the concatenated values of `column`, without copying."""
    _, offsets, data = column.buffers()
    bounds = np.frombuffer(offsets, np.int32)
    return memoryview(data)[bounds[column.offset] : bounds[column.offset + len(column)]]


def compute_check_digits(root_and_order: TextColumn) -> TextColumn:
    """Return the CNPJ check digits of each value, computed independently of `identifiers` to cross-check it."""
    values = np.frombuffer(get_bytes(root_and_order), np.uint8).reshape(-1, 12).astype(np.int64) - ord("0")
    first = values @ CHECK_DIGIT_WEIGHTS[1:] * 10 % 11 % 10
    second = (values @ CHECK_DIGIT_WEIGHTS[:-1] + first * CHECK_DIGIT_WEIGHTS[-1]) * 10 % 11 % 10
    return format_digits(first * 10 + second, 2)


def format_records(*columns: ColumnOrScalar) -> TextColumn:
    """Return one CSV line per row of `columns`. Quotes in the values must already be escaped."""
    return concatenate_columns('"', concatenate_columns(*columns, separator='";"'), '"\n')


def format_record(fields: Iterable[str]) -> bytes:
    return (";".join('"' + field.replace('"', '""') + '"' for field in fields) + "\n").encode("latin-1")
