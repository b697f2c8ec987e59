"""Limit concurrent requests. The limit falls on overload, and rises after `recovery_bytes` bytes without overload."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rfb_assets.sources.http_client import ServerOverloadedError

logger = logging.getLogger(__name__)


class AdaptiveConcurrencyLimiter:
    def __init__(self, max_connections: int, recovery_bytes: int) -> None:
        self.limit = self._max_connections = max_connections
        self._recovery_bytes = recovery_bytes
        self._bytes_since_adjustment = 0
        self._active_count = 0
        self._waiting_priorities: set[int] = set()
        self._condition = threading.Condition()

    @contextmanager
    def acquire(self, priority: int) -> Iterator[None]:
        """Acquire a connection slot. The lowest `priority` value is served first, so files finish in order."""
        with self._condition:
            self._waiting_priorities.add(priority)
            self._condition.wait_for(
                lambda: self._active_count < self.limit and priority == min(self._waiting_priorities)
            )
            self._waiting_priorities.remove(priority)
            self._active_count += 1
            self._condition.notify_all()
        try:
            yield
        except ServerOverloadedError:
            self._decrease_limit()
            raise
        finally:
            with self._condition:
                self._active_count -= 1
                self._condition.notify_all()

    def record_bytes(self, byte_count: int) -> None:
        with self._condition:
            self._bytes_since_adjustment += byte_count
            if self._bytes_since_adjustment >= self._recovery_bytes:
                self._bytes_since_adjustment = 0
                self.limit = min(self.limit + 1, self._max_connections)
                self._condition.notify_all()

    def _decrease_limit(self) -> None:
        with self._condition:
            self._bytes_since_adjustment = 0
            if self.limit > 1:
                self.limit -= 1
                logger.info(
                    "The server is overloaded: reducing concurrency to %d of %d connections.",
                    self.limit,
                    self._max_connections,
                )
