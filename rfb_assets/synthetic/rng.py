"""Generate counter-based random values, keyed by row id, so that any range of rows can be generated independently."""

import math
from collections.abc import Mapping
from functools import cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.float64]


@cache
def _hash_to_odd_integer(key: str) -> np.uint64:
    return np.uint64(int.from_bytes(blake2b(key.encode(), digest_size=8).digest()) | 1)


class KeyedRng:
    """Draws one value per id, as a pure function of `seed`, the id and the name of the `stream`.

    A stream's name is hashed into its values, so renaming one changes the generated data.
    """

    def __init__(self, seed: str, ids: IntArray) -> None:
        # Apply SplitMix64's finalizer once, so that each draw costs only one multiplication and one shift.
        state: NDArray[Any] = ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + _hash_to_odd_integer(seed)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        self._state = state ^ (state >> 31)

    def uniform(self, stream: str) -> FloatArray:
        bits: IntArray = ((self._state * _hash_to_odd_integer(stream)) >> 24).view(np.int64)
        return bits.astype(np.float64) * 2.0**-40

    def bernoulli(self, stream: str, probability: float | FloatArray) -> BoolArray:
        return self.uniform(stream) < probability

    def integers(self, stream: str, limit: int | IntArray, skew: int = 1) -> IntArray:
        """Return integers in [0, `limit`). A `skew` above 1 favors low values."""
        # Use repeated multiplication, because the rounding of pow() depends on the platform.
        return np.asarray(math.prod([self.uniform(stream)] * skew) * limit).astype(np.int64)

    def choose_index(self, stream: str, weights: ArrayLike) -> IntArray:
        """Return indexes into `weights`, sampled in proportion to the weights."""
        cumulative_weights = np.cumsum(weights)
        return np.asarray(
            np.searchsorted(cumulative_weights, self.uniform(stream) * cumulative_weights[-1], side="right")
        )

    def choose_value(self, stream: str, weights_by_value: Mapping[int, float]) -> IntArray:
        values: IntArray = np.array(list(weights_by_value))[self.choose_index(stream, list(weights_by_value.values()))]
        return values


def permute_positions(positions: IntArray, size: int) -> IntArray:
    """Map `positions` through a fixed permutation of `range(size)`."""
    stride = int(size * 0.618034)
    while np.gcd(stride, size) != 1:
        stride += 1
    return positions * stride % size
