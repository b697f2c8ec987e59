import random
from itertools import groupby

import pyarrow as pa
import pytest

from rfb_assets.indexes import block_store
from rfb_assets.indexes.file_reader import CorruptIndexError


def write_random_lines(directory, line_count, seed=0):
    """Write `line_count` unsorted lines, up to 300 per root, and return them by key.

    Some keys differ only in their check digits, and batches do not end at block boundaries.
    """
    rng, lines = random.Random(seed), {}
    while len(lines) < line_count:
        root = "".join(rng.choices("0123456789AZ", k=8))
        for order in range(min(rng.choice([1] * 50 + [2, 40, 300]), line_count - len(lines))):
            key = f"{root}{order * 50:06}"
            lines[key] = f"{key}\0{rng.choice(['PÃO', '', next(iter(lines), '')])}\0{rng.random()}"
    keys = sorted(lines, key=lambda key: (key[0], rng.random()))
    buckets = [pa.array([f"\n{lines[key]}" for key in bucket]) for _, bucket in groupby(keys, lambda key: key[0])]
    block_store.write_blocks(
        directory, [[], *([bucket[start : start + 101] for start in range(0, line_count, 101)] for bucket in buckets)]
    )
    return {key: line.encode() for key, line in lines.items()}


@pytest.mark.parametrize("line_count", [0, 1, 16, 17, 5000])
def test_lines_are_found_by_key_and_by_root_and_absent_keys_are_not(line_count, tmp_path, monkeypatch):
    # With this threshold, the largest `line_count` trains a compression dictionary.
    monkeypatch.setattr(block_store, "TRAINING_BLOCK_COUNT", 200)
    monkeypatch.setattr(block_store, "DICTIONARY_BYTES", 2000)
    lines = write_random_lines(tmp_path, line_count, seed=line_count)
    store = block_store.BlockStore(tmp_path)

    assert {key: store.find_line(key) for key in lines} == lines
    absent_keys = ["0" * 13 + "1", "Z" * 14, "", "é" * 14, *(key[:12] + "99" for key in lines)]
    assert {store.find_line(key) for key in absent_keys} == {None}
    lines_by_root = [line for root in {key[:8] for key in lines} for line in store.iter_by_prefix(root)]
    assert sorted(lines_by_root) == sorted(lines.values())


@pytest.mark.parametrize("name", ["blocks", "keys", "pages", "offsets.npy", "dictionary"])
@pytest.mark.parametrize(
    "truncate", [lambda data: data[: len(data) // 3], lambda data: b""], ids=["truncated", "empty"]
)
def test_a_truncated_file_is_detected(name, truncate, tmp_path):
    write_random_lines(tmp_path, 500)
    (tmp_path / name).write_bytes(truncate((tmp_path / name).read_bytes()))
    with pytest.raises(CorruptIndexError):
        block_store.BlockStore(tmp_path)


@pytest.mark.parametrize("name", ["blocks", "keys", "pages"])
def test_a_modified_byte_is_detected(name, tmp_path):
    [key] = write_random_lines(tmp_path, 1)
    data = bytearray((tmp_path / name).read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / name).write_bytes(data)
    with pytest.raises(CorruptIndexError):
        block_store.BlockStore(tmp_path).find_line(key)
