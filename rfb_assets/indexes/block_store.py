"""A read-only key-value store of text lines, each keyed by the CNPJ that it starts with.

It is custom code instead of a library because two goals depend on its layout: 16,000 lookups per second, and 73 million
records in 5.7 GB of disk.

Lines are stored in small blocks, so a lookup costs one short read. Such blocks compress well only with a zstd
dictionary, which is trained on the first blocks. Lines keep their input order and only the keys are sorted, which takes
far less time and memory, and compresses better because adjacent registry rows are similar.
"""

from array import array
from collections.abc import Iterable, Iterator
from compression import zstd
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rfb_assets.indexes.file_reader import CorruptIndexError, SharedFile
from rfb_assets.indexes.key_index import KeyIndex, KeyIndexWriter
from rfb_assets.storage.files import flush_file

if TYPE_CHECKING:
    import pyarrow as pa

LINES_PER_BLOCK = 16
DICTIONARY_BYTES = 110_000
TRAINING_BLOCK_COUNT = 3000
COMPRESSION_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 3,
    zstd.CompressionParameter.checksum_flag: 1,
}

type BucketLines = Iterable[pa.StringArray]


def write_blocks(directory: Path, buckets: Iterable[BucketLines]) -> None:
    """Write the lines of `buckets` to `directory`.

    Each line starts with a line feed and its CNPJ. Every CNPJ of a bucket sorts before those of the next bucket.
    """
    with KeyIndexWriter(directory) as key_writer, (directory / "blocks").open("wb", buffering=2**20) as file:
        blocks = _iter_blocks(buckets, key_writer)
        training_blocks = list(islice(blocks, TRAINING_BLOCK_COUNT))
        # A small input has too few blocks to train a zstd dictionary, so it is compressed without a dictionary.
        dictionary = (
            zstd.train_dict(training_blocks, DICTIONARY_BYTES).dict_content
            if len(training_blocks) == TRAINING_BLOCK_COUNT
            else bytes(8)
        )
        compressor = zstd.ZstdCompressor(options=COMPRESSION_OPTIONS, zstd_dict=_load_dictionary(dictionary))
        offsets = array("q", [0])
        for block in chain(training_blocks, blocks):
            offsets.append(offsets[-1] + file.write(compressor.compress(block, compressor.FLUSH_FRAME)))
    (directory / "dictionary").write_bytes(dictionary)
    np.save(directory / "offsets.npy", np.frombuffer(offsets, np.int64))
    for path in filter(Path.is_file, directory.iterdir()):
        flush_file(path)


def _iter_blocks(buckets: Iterable[BucketLines], key_writer: KeyIndexWriter) -> Iterator[bytes]:
    """Yield the blocks, and record each line's block number in `key_writer`. A block is a slice of Arrow's buffer."""
    block_count = 0
    for bucket in buckets:
        for lines in filter(len, bucket):
            _, offsets, buffer = lines.buffers()
            starts = np.frombuffer(offsets, np.int32, len(lines) + 1, lines.offset * 4)
            text = buffer.to_pybytes()
            key_writer.add_keys(text, starts[:-1] + 1, block_count + np.arange(len(lines)) // LINES_PER_BLOCK)
            boundaries = [*starts[:-1:LINES_PER_BLOCK].tolist(), int(starts[-1])]
            yield from (text[start:end] for start, end in pairwise(boundaries))
            block_count += len(boundaries) - 1
        key_writer.flush_bucket()


def _load_dictionary(content: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(content, is_raw=True).as_digested_dict


class BlockStore:
    """A reader of the block files. The files stay open, so reads succeed even after the files are deleted."""

    def __init__(self, directory: Path) -> None:
        try:
            self._dictionary = _load_dictionary((directory / "dictionary").read_bytes())
            self._offsets = np.load(directory / "offsets.npy", mmap_mode="r").data
            self._file = SharedFile(directory / "blocks", self._offsets[-1])
            self._key_index = KeyIndex(directory)
        except (OSError, ValueError, EOFError, zstd.ZstdError) as error:
            raise CorruptIndexError(error) from error

    def find_line(self, cnpj: str) -> bytes | None:
        for block_number in self._key_index.find_blocks(cnpj):
            text = self._read_block(block_number)
            if start := text.find(f"\n{cnpj}".encode()) + 1:
                return text[start:end] if (end := text.find(b"\n", start)) > 0 else text[start:]
        return None

    def get_line(self, address: int) -> bytes:
        """Return the line at `address`: its block's number times LINES_PER_BLOCK, plus its index in the block."""
        block_number, index = divmod(address, LINES_PER_BLOCK)
        try:
            return self._read_block(block_number).split(b"\n", index + 2)[index + 1]
        except IndexError as error:
            raise CorruptIndexError(f"expected a line at address {address}, got none") from error

    def iter_by_prefix(self, root: str) -> Iterator[bytes]:
        for block_number in set(self._key_index.find_blocks(root)):
            yield from (line for line in self._read_block(block_number).split(b"\n") if line.startswith(root.encode()))

    def _read_block(self, block_number: int) -> bytes:
        start = self._offsets[block_number]
        decompressor = zstd.ZstdDecompressor(self._dictionary)
        try:
            text = decompressor.decompress(self._file.read_range(start, self._offsets[block_number + 1] - start))
        except zstd.ZstdError as error:
            raise CorruptIndexError(error) from error
        if not decompressor.eof:
            raise CorruptIndexError(f"block {block_number} is truncated: expected a complete zstd frame")
        return text
