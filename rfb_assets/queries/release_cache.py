"""A thread-safe cache for values that are derived from one release."""

import threading
from collections.abc import Callable, Hashable
from typing import Any


class ReleaseCache:
    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._values

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value of `key`, calling `compute` on a cache miss. Only callers with the same `key` block."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._values:
                self._values[key] = compute()
        value: Value = self._values[key]
        return value
