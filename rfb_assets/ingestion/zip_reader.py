"""Read the single member of an RFB zip as a CRC-checked stream, and parse its extract date."""

import hashlib
import re
import struct
import zipfile
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, BinaryIO

from zlib_ng import zlib_ng

from rfb_assets.errors import BlockingCheckError
from rfb_assets.month import Month

# The largest zip member that RFB has published decompresses to 7.3 GB, and the highest compression ratio is 11:1.
MAX_INFLATED_BYTES = 50 * 10**9
MAX_COMPRESSION_RATIO = 100
RATIO_EXEMPT_BYTES = 64 * 10**6

READ_BYTES = 1 << 20
MAX_CHUNK_BYTES = 1 << 22
LOCAL_HEADER = struct.Struct("<26xHH")
CORRUPTION_ERRORS: Any = (zlib_ng.error, zipfile.BadZipFile, struct.error, EOFError, NotImplementedError)


class CorruptZipError(BlockingCheckError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} is corrupt: {cause}. Fetch the file again, then rerun.")


def get_single_member(path: Path) -> zipfile.ZipInfo:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile as error:
        raise CorruptZipError(path, "it is truncated, or is not a zip") from error
    if len(members) != 1:
        raise BlockingCheckError(f"{path}: expected one member, got {len(members)}. Use the zip as published.")
    member = members[0]
    max_size = min(MAX_INFLATED_BYTES, max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size))
    if member.file_size > max_size:
        raise BlockingCheckError(f"{path}: expected at most {max_size:,} decompressed bytes, got {member.file_size:,}.")
    return member


def parse_extract_date(member_name: str, month: Month) -> date | None:
    """Return the extract date in `member_name`, or None if it has no valid one.

    `D60912` encodes the last digit of the year, the month and the day. The year is the one nearest to `month`.
    """
    match = re.search(r"\.D([0-9])([0-9]{2})([0-9]{2})(\.|$)", member_name)
    if not match:
        return None
    directory_year = month.first_day.year
    try:
        return date(directory_year + (int(match[1]) - directory_year + 5) % 10 - 5, int(match[2]), int(match[3]))
    except ValueError:
        return None


def inflate_member(path: Path, member: zipfile.ZipInfo, digest: hashlib._Hash) -> Iterator[bytes]:
    """Yield the decompressed chunks of `member`, and verify its size and CRC. `digest` receives the entire zip."""
    if member.header_offset < 0:
        raise CorruptZipError(path, f"expected a non-negative header offset, got {member.header_offset}")
    try:
        with path.open("rb") as file:
            if member.compress_type == zipfile.ZIP_DEFLATED and member.header_offset == 0:
                yield from _inflate_with_zlib_ng(file, member, digest)
            else:
                yield from _inflate_with_zipfile(path, member)
            hashlib.file_digest(file, lambda: digest)  # Hash the remainder of the file.
    except CORRUPTION_ERRORS as error:
        raise CorruptZipError(path, error) from error


def _inflate_with_zipfile(path: Path, member: zipfile.ZipInfo) -> Iterator[bytes]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        yield from iter(lambda: stream.read(MAX_CHUNK_BYTES), b"")


def _inflate_with_zlib_ng(file: BinaryIO, member: zipfile.ZipInfo, digest: hashlib._Hash) -> Iterator[bytes]:
    """Decompress `member` with zlib-ng, which is twice as fast as zlib but cannot be plugged into `zipfile`."""

    def read_and_hash(size: int) -> bytes:
        digest.update(data := file.read(size))
        return data

    read_and_hash(sum(LOCAL_HEADER.unpack(read_and_hash(LOCAL_HEADER.size))))
    inflater, size, crc = zlib_ng.decompressobj(wbits=-15), 0, 0
    while not inflater.eof and size <= member.file_size:
        compressed = inflater.unconsumed_tail or read_and_hash(READ_BYTES)
        if not compressed:
            raise zipfile.BadZipFile(f"expected {member.file_size:,} decompressed bytes, got {size:,}")
        chunk = inflater.decompress(compressed, MAX_CHUNK_BYTES)
        size, crc = size + len(chunk), zlib_ng.crc32(chunk, crc)
        yield chunk
    if (size, crc) != (member.file_size, member.CRC):
        raise zipfile.BadZipFile(
            f"expected {member.file_size:,} bytes with CRC {member.CRC:08x}, got {size:,} bytes with CRC {crc:08x}"
        )
