"""The mapping from CNPJ to block number: sorted pages of keys on disk, and a small page table in memory.

A key is a CNPJ without its check digits, parsed as a base-36 integer, which fits in 64 bits.
"""

from array import array
from bisect import bisect_left, bisect_right
from compression import zstd
from pathlib import Path
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from rfb_assets.indexes.file_reader import CorruptIndexError, SharedFile

KEY_LENGTH, BASE = 12, 36
KEYS_PER_PAGE = 128
# A page contains its keys, followed by their block numbers.
KEYS_BYTES = KEYS_PER_PAGE * 8
PAGE_BYTES = KEYS_BYTES + KEYS_PER_PAGE * 4


class KeyIndexWriter:
    def __init__(self, directory: Path) -> None:
        self._directory, self._file = directory, (directory / "keys").open("wb", buffering=2**20)
        self._keys, self._blocks = array("q"), array("I")
        self._last_keys, self._checksums = array("q"), array("q")

    def add_keys(self, text: bytes, starts: NDArray[np.integer], blocks: NDArray[np.integer]) -> None:
        """Add the CNPJs that start at the offsets `starts` in `text`, with their block numbers in `blocks`."""
        characters = sliding_window_view(np.frombuffer(text, np.uint8), KEY_LENGTH)[starts]
        digits = np.where(characters >= ord("A"), characters - (ord("A") - 10), characters - ord("0"))
        self._keys.frombytes((digits @ BASE ** np.arange(KEY_LENGTH, dtype=np.int64)[::-1]).tobytes())
        self._blocks.frombytes(blocks.astype(np.uint32).tobytes())

    def flush_bucket(self) -> None:
        """Sort and write the added keys. Every key that is added later must sort after the written keys."""
        keys, blocks = np.frombuffer(self._keys, np.int64), np.frombuffer(self._blocks, np.uint32)
        self._keys, self._blocks = array("q"), array("I")
        order = keys.argsort()
        for start in range(0, len(order), KEYS_PER_PAGE):
            rows = order[start : start + KEYS_PER_PAGE]
            if len(rows) < KEYS_PER_PAGE:
                rows = np.pad(rows, (0, KEYS_PER_PAGE - len(rows)), "edge")
            self._file.write(page := keys[rows].tobytes() + blocks[rows].tobytes())
            self._last_keys.append(int(keys[rows[-1]]))
            self._checksums.append(crc32(page))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        page_table = (self._last_keys + self._checksums).tobytes()
        (self._directory / "pages").write_bytes(
            zstd.compress(page_table, options={zstd.CompressionParameter.checksum_flag: 1})
        )


class KeyIndex:
    def __init__(self, directory: Path) -> None:
        page_table = memoryview(zstd.decompress((directory / "pages").read_bytes())).cast("q")
        page_count = len(page_table) // 2
        self._last_keys, self._checksums = page_table[:page_count], page_table[page_count:]
        self._file = SharedFile(directory / "keys", page_count * PAGE_BYTES)

    def find_blocks(self, prefix: str) -> list[int]:
        """Return the block numbers of the CNPJs that start with `prefix`. Check digits are ignored."""
        if not (prefix.isascii() and prefix.isalnum()):
            return []
        digits = prefix[:KEY_LENGTH]
        min_key, max_key = int(digits.ljust(KEY_LENGTH, "0"), BASE), int(digits.ljust(KEY_LENGTH, "Z"), BASE)
        block_numbers: list[int] = []
        for page_number in range(bisect_left(self._last_keys, min_key), len(self._last_keys)):
            page = memoryview(self._file.read_range(page_number * PAGE_BYTES, PAGE_BYTES))
            if crc32(page) != self._checksums[page_number]:
                raise CorruptIndexError(
                    f"key page {page_number}: expected CRC {self._checksums[page_number]:08x}, got {crc32(page):08x}"
                )
            keys, blocks = page[:KEYS_BYTES].cast("q"), page[KEYS_BYTES:].cast("I")
            block_numbers += blocks[bisect_left(keys, min_key) : bisect_right(keys, max_key)]
            if keys[-1] > max_key:
                break
        return block_numbers
