"""Split a byte stream into blocks of complete records, and parse a block into fields and rejected records.

RFB's CSV dialect has no header, `;` separators, every field quoted, quotes escaped by doubling, and ISO-8859-1 text.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from rfb_assets.ingestion.csv_fields import FieldBuffer

# The longest record in RFB's published files is under 2,000 bytes.
MAX_RECORD_BYTES = 1 << 20

FIELD_PATTERN = rb'"(?:[^"]++|"")*+"'
QUOTED_RECORD_PATTERN = re.compile(rb"%s(?:;%s)*+\r?\n" % (FIELD_PATTERN, FIELD_PATTERN))
# Inside a field, a quote is followed by another, and a closing one by `;` or a line end. So a line that opens with a
# quote and an alphanumeric always starts a record. Quote counting would fail after one unbalanced quote.
RECORD_START_PATTERN = re.compile(rb'"[0-9A-Za-z]')
LAST_BOUNDARY_PATTERN = re.compile(rb"(?s).*\n(?=%s)" % RECORD_START_PATTERN.pattern)


class RecordTooLongError(Exception):
    """No record boundary was found within `MAX_RECORD_BYTES`."""


@dataclass(frozen=True)
class RejectedRecord:
    position: int  # The 1-based index of the record in its block.
    text: str
    field_count: int | None  # None if the record's quotes are unbalanced.


class ParsedBlock(NamedTuple):
    fields: FieldBuffer
    rejects: list[RejectedRecord]
    nul_byte_count: int


def split_at_record_boundaries(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Regroup `chunks`, which may be split at any byte, into blocks that end at a record boundary."""
    pending = b""
    for chunk in chunks:
        if match := LAST_BOUNDARY_PATTERN.match(chunk):
            yield b"".join((pending, memoryview(chunk)[: match.end()]))
            pending = chunk[match.end() :]
        else:
            pending += chunk
        if len(pending) > MAX_RECORD_BYTES:
            raise RecordTooLongError
    if pending:
        yield pending if pending.endswith(b"\n") else pending + b"\n"


def strip_byte_order_mark(blocks: Iterator[bytes]) -> Iterator[bytes]:
    yield next(blocks, b"").removeprefix(BOM_UTF8)
    yield from blocks


def count_utf8_characters(block: bytes) -> int | None:
    """Estimate the number of non-ASCII characters in `block` as UTF-8, or return None if it is invalid UTF-8.

    Accented Latin-1 text is invalid UTF-8.
    """
    try:
        return 0 if block.isascii() else len(block) - len(block.decode())
    except UnicodeDecodeError:
        return None


def parse_block(block: bytes, column_count: int) -> ParsedBlock:
    without_nul = block.replace(b"\0", b"") if b"\0" in block else block
    # Transcode in 4 KiB chunks: CPython copies an all-ASCII chunk with memcpy, but encodes others byte by byte.
    text = b"".join(
        [without_nul[offset : offset + 4096].decode("latin-1").encode() for offset in range(0, len(block), 4096)]
    )
    fields, rejects = FieldBuffer.from_text(text, column_count), list[RejectedRecord]()
    if fields is None:
        valid_records, rejects = _partition_records(text, column_count)
        fields = FieldBuffer.from_text(b"".join(valid_records), column_count)
    assert fields is not None
    return ParsedBlock(fields, rejects, nul_byte_count=len(block) - len(without_nul))


def _partition_records(text: bytes, column_count: int) -> tuple[list[bytes], list[RejectedRecord]]:
    """Return the valid and the rejected records of `text`. This slow path runs only when the fast path fails."""
    valid_record_pattern = re.compile(rb"%s(?:;%s){%d}\r?\n" % (FIELD_PATTERN, FIELD_PATTERN, column_count - 1))
    valid_records: list[bytes] = []
    rejects: list[RejectedRecord] = []
    start, is_inside_reject = 0, False
    while start < len(text):
        valid_match = valid_record_pattern.match(text, start)
        quoted_match = valid_match or QUOTED_RECORD_PATTERN.match(text, start)
        record = text[start : quoted_match.end() if quoted_match else text.index(b"\n", start) + 1]
        start += len(record)
        if valid_match:
            valid_records.append(record.rstrip(b"\r\n") + b"\n")
            is_inside_reject = False
        elif line := record.rstrip(b"\r\n").decode():
            if is_inside_reject and not RECORD_START_PATTERN.match(record):
                rejects[-1] = replace(rejects[-1], text=f"{rejects[-1].text}\n{line}")
                is_inside_reject = False
            else:
                field_count = len(re.findall(FIELD_PATTERN, record)) if quoted_match else None
                rejects.append(RejectedRecord(len(valid_records) + len(rejects) + 1, line, field_count))
                is_inside_reject = not line.endswith('"')
    return valid_records, rejects
