"""Split well-formed CSV records into Arrow columns.

Every field is quoted, so the quote positions are the offsets of an Arrow array over the text, and one `take` both
gathers the columns and orders the rows. Arrow's CSV reader plus a sort is 50% slower, and that reader silently alters a
value that has an unbalanced quote.
"""

from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

QUOTE = ord('"')
# Reordered rows are gathered in tiles of this size, so that they stay in the CPU cache across columns.
TILE_ROWS = 256


@dataclass(frozen=True)
class FieldBuffer:
    text: bytes
    column_count: int
    offsets: npt.NDArray[np.int32]  # Alternating start and end offsets of the fields.
    columns_with_quotes: frozenset[int]

    @classmethod
    def from_text(cls, text: bytes, column_count: int) -> Self | None:
        """Locate the fields of `text`. Return None unless every record ends in LF and has `column_count` fields."""
        characters = np.frombuffer(text, np.uint8)
        quotes = np.flatnonzero(characters == QUOTE)
        if not len(quotes) or len(quotes) % 2 or quotes[0] != 0 or quotes[-1] != len(text) - 2:
            return None if text else cls(text, column_count, np.empty(0, np.int32), frozenset())
        separators = characters[1:][quotes[1::2]]
        offsets = quotes.astype(np.int32)
        # An opening quote is two bytes after the previous closing quote. A gap of one byte is an escaped quote.
        gaps = offsets[2::2] - offsets[1:-1:2]
        escaped_quotes = np.flatnonzero(gaps != 2)
        if np.any(gaps[escaped_quotes] != 1):
            return None
        if len(escaped_quotes):
            offsets = np.concatenate(np.split(offsets, (2 * escaped_quotes[:, None] + [1, 3]).ravel())[::2])
        record_count = len(offsets) // (2 * column_count)
        if separators.tobytes().replace(b'"', b"") != (b";" * (column_count - 1) + b"\n") * record_count:
            return None
        # Increment the start offsets to skip the opening quotes. This is twice as fast as `offsets[::2] += 1`.
        offsets.view(np.int64)[:] += np.array([1, 0], np.int32).view(np.int64)
        return cls(
            text,
            column_count,
            offsets,
            frozenset(((escaped_quotes - np.arange(len(escaped_quotes))) % column_count).tolist()),
        )

    def __len__(self) -> int:
        return len(self.offsets) // (2 * self.column_count)

    @property
    def columnar_byte_count(self) -> int:
        """Return the size in Arrow format, where a four-byte offset replaces a field's quotes and separator."""
        return len(self.text) + len(self) * self.column_count

    def get_first_field(self, row_index: int) -> str:
        start, end = self.offsets[2 * self.column_count * row_index :][:2]
        return self.text[start:end].decode().replace('""', '"')

    def get_record_prefixes(self, size: int) -> npt.NDArray[np.uint8]:
        """Return the `size` bytes after each record's opening quote. They may extend past the first field."""
        if not len(self):
            return np.empty((0, size), np.uint8)
        windows = np.ndarray(len(self.text) - size + 1, f"V{size}", self.text, strides=(1,))
        prefixes: npt.NDArray[np.uint8] = windows[self.offsets[:: 2 * self.column_count]].view(np.uint8)
        return prefixes.reshape(-1, size)

    def to_columns(self, order: npt.NDArray[np.intp] | None = None) -> list[pa.StringArray]:
        """Return the columns, with the rows permuted by `order`. An empty field becomes NULL."""
        if not (row_count := len(self)):
            return [pa.array([], pa.string())] * self.column_count
        # The even elements are the fields, and the odd elements are the `";"` separators.
        segments = pa.StringArray.from_buffers(
            len(self.offsets) - 1, pa.py_buffer(self.offsets), pa.py_buffer(self.text)
        )
        starts = (np.arange(row_count) if order is None else order).astype(np.int32) * (2 * self.column_count)
        tile_count = 1 if np.all(starts[:-1] < starts[1:]) else ceil(row_count / TILE_ROWS)
        tile_row_count = ceil(row_count / tile_count)
        # The last tile is padded with repeated rows, which are sliced off below.
        indices = (
            np.resize(starts, (tile_count, 1, tile_row_count))
            + np.arange(0, 2 * self.column_count, 2, dtype=np.int32)[:, None]
        )
        values = _convert_empty_to_null(
            _transpose_tiles(pc.take(segments, indices.ravel(), boundscheck=False), *indices.shape)
        )
        columns = [
            values.slice(column_index * tile_count * tile_row_count, row_count)
            for column_index in range(self.column_count)
        ]
        return [
            pc.replace_substring(column, '""', '"') if column_index in self.columns_with_quotes else column
            for column_index, column in enumerate(columns)
        ]


def _get_offsets(values: pa.StringArray) -> npt.NDArray[np.int32]:
    return np.frombuffer(values.buffers()[1], np.int32, len(values) + 1)


def _transpose_tiles(values: pa.StringArray, tile_count: int, column_count: int, tile_row_count: int) -> pa.StringArray:
    """Transpose `values` from (tile, column, row) to (column, tile, row), copying each run as one string."""
    if tile_count == 1:
        return values
    offsets = _get_offsets(values)
    run_starts = offsets[::tile_row_count].copy()
    run_order = np.arange(tile_count * column_count).reshape(tile_count, column_count).T.ravel()
    runs = pa.StringArray.from_buffers(tile_count * column_count, pa.py_buffer(run_starts), values.buffers()[2]).take(
        run_order
    )
    shifts = (_get_offsets(runs)[:-1] - run_starts[run_order]).reshape(column_count, tile_count, 1)
    new_offsets = np.empty_like(offsets)
    new_offsets[-1] = offsets[-1]
    np.add(
        offsets[:-1].reshape(tile_count, column_count, -1).swapaxes(0, 1),
        shifts,
        out=new_offsets[:-1].reshape(column_count, tile_count, -1),
    )
    return pa.StringArray.from_buffers(len(values), pa.py_buffer(new_offsets), runs.buffers()[2])


def _convert_empty_to_null(values: pa.StringArray) -> pa.StringArray:
    _, offset_buffer, data_buffer = values.buffers()
    offsets = _get_offsets(values)
    validity_bitmap = np.packbits(offsets[1:] != offsets[:-1], bitorder="little")
    return pa.StringArray.from_buffers(len(values), offset_buffer, data_buffer, pa.py_buffer(validity_bitmap))
