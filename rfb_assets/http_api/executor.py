"""Execution of queries in threads, with a concurrency limit and a timeout."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from rfb_assets.indexes.file_reader import CorruptIndexError
from rfb_assets.indexes.refresher import IndexRefresher
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.session import QuerySession

MAX_CONCURRENT_QUERIES = 2
MAX_QUEUED_QUERIES = 32


def build_busy_error() -> AnswerError:
    return AnswerError(Code.UNAVAILABLE, "The server is busy with other queries. Retry in a few seconds.")


class ConcurrencyLimiter:
    def __init__(self, timeout_s: float) -> None:
        self._timeout_s, self._semaphore, self._waiting_count = timeout_s, asyncio.Semaphore(MAX_CONCURRENT_QUERIES), 0

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[None]:
        if self._semaphore.locked() and self._waiting_count >= MAX_QUEUED_QUERIES:
            raise build_busy_error()
        self._waiting_count += 1
        try:
            await asyncio.wait_for(self._semaphore.acquire(), self._timeout_s)
        except TimeoutError:
            raise build_busy_error() from None
        finally:
            self._waiting_count -= 1
        try:
            yield
        finally:
            self._semaphore.release()


class QueryExecutor:
    def __init__(self, engine: QueryEngine, refresher: IndexRefresher) -> None:
        self._engine, self._refresher, self._timeout_s = engine, refresher, engine.settings.rfb_api_tempo_limite_s
        self._scan_limiter = ConcurrencyLimiter(self._timeout_s)
        self._quick_limiter = ConcurrencyLimiter(self._timeout_s)

    async def execute[T](self, function: Callable[[QuerySession], T], /, *, quick: bool = False) -> T:
        """Call `function` with a session on one release. `quick` selects a separate limiter, which no scan blocks."""
        async with (self._quick_limiter if quick else self._scan_limiter).acquire():
            return await self.execute_unlimited(function)

    async def execute_unlimited[T](self, function: Callable[[QuerySession], T]) -> T:
        """Call `function` without acquiring a limiter. The caller must limit its own concurrency."""
        return await asyncio.to_thread(self._execute_in_session, function)

    def _execute_in_session[T](self, function: Callable[[QuerySession], T]) -> T:
        with self._engine.open_session(self._timeout_s) as session:
            if not (index := self._refresher.get_index(session.release)):
                return function(session)
            session.find_municipalities = index.find_municipalities
            session.find_head_offices = index.find_head_offices
            try:
                return function(session)
            except CorruptIndexError as error:
                self._refresher.discard_index(index, error)
        return self._execute_in_session(function)
