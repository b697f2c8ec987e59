"""The words of a name index and their frequencies, in sorted arrays.

A query expands a word to its likely spellings here, and sends tantivy only exact terms. tantivy's fuzzy and prefix
queries read the postings of every matching word, which takes tens of milliseconds if one of them is common.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

MAX_WORD_LENGTH = 20  # A longer word is not stored here. It counts as rare, and is found by its exact spelling.
WORD_TYPE = np.dtype(f"S{MAX_WORD_LENGTH}")
EXACT_PREFIX_LENGTH = 3  # Two typos are corrected only after this many letters.


def write_vocabulary(directory: Path, shard_counts: Iterable[pa.Table]) -> None:
    """Write the totals of `shard_counts`, which have the columns `word` and `count`, to `directory`."""
    totals = pa.concat_tables(shard_counts).group_by("word").aggregate([("count", "sum")])
    totals = totals.filter(pc.less_equal(pc.binary_length(totals["word"]), MAX_WORD_LENGTH)).sort_by("word")
    padded = pc.ascii_rpad(totals["word"].combine_chunks(), MAX_WORD_LENGTH, "\0").cast(pa.binary(MAX_WORD_LENGTH))
    np.save(directory / "words.npy", np.frombuffer(padded.buffers()[1] or b"", WORD_TYPE, len(padded)))
    np.save(directory / "frequencies.npy", totals["count_sum"].to_numpy().astype(np.int32))


class Vocabulary:
    def __init__(self, directory: Path) -> None:
        self._words = np.asarray(np.load(directory / "words.npy", mmap_mode="r"))
        self._frequencies = np.asarray(np.load(directory / "frequencies.npy", mmap_mode="r"))

    def get_frequencies(self, words: Sequence[str]) -> dict[str, int]:
        """Return the number of names that contain each of `words`. An unknown word is omitted."""
        if not len(self._words):
            return {}
        keys = np.array(words, WORD_TYPE)
        indexes = self._words.searchsorted(keys).clip(max=len(self._words) - 1)
        (known,) = np.nonzero(self._words[indexes] == keys)
        frequencies = self._frequencies[indexes[known]].tolist()
        found = {words[index]: frequency for index, frequency in zip(known.tolist(), frequencies, strict=True)}
        return found | {word: 1 for word in words if len(word) > MAX_WORD_LENGTH}

    def find_completions(self, prefix: str, limit: int) -> dict[str, int]:
        """Return the `limit` most frequent words that start with `prefix`."""
        start, stop = self._find_range(prefix)
        indexes = np.arange(start, stop)
        if len(indexes) > limit:
            indexes = start + np.argpartition(-self._frequencies[start:stop], limit)[:limit]
        return self._get_entries(indexes)

    def find_one_typo_spellings(self, word: str) -> dict[str, int]:
        """Return the words that are one deletion, transposition, substitution or insertion away from `word`."""
        if len(word) >= MAX_WORD_LENGTH:
            return {}
        splits = [(word[:index], word[index:]) for index in range(len(word) + 1)]
        edits = [
            head + tail[1:2] + swapped_letter + tail[2:] for head, tail in splits for swapped_letter in ("", tail[:1])
        ]
        edits += [
            head + letter + suffix for head, tail in splits for suffix in (tail, tail[1:]) for letter in ascii_uppercase
        ]
        return self.get_frequencies(edits)

    def find_two_typo_spellings(self, word: str) -> dict[str, int]:
        start, stop = self._find_range(word[:EXACT_PREFIX_LENGTH])
        matches = process.extract(
            word.encode(), self._words[start:stop].tolist(), scorer=OSA.distance, score_cutoff=2, limit=None
        )
        return self._get_entries(np.array([start + index for _, _, index in matches], int))

    def _find_range(self, prefix: str) -> list[int]:
        return list(self._words.searchsorted(np.array([prefix, f"{prefix}~"], WORD_TYPE)).tolist())

    def _get_entries(self, indexes: NDArray[Any]) -> dict[str, int]:
        return dict(zip(self._words[indexes].astype(str).tolist(), self._frequencies[indexes].tolist(), strict=True))
