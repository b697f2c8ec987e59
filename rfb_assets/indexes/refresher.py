"""Background tasks that keep the indexes and the caches in sync with the current release."""

import asyncio
import logging
import signal
import time
from contextlib import suppress
from multiprocessing.process import BaseProcess
from weakref import WeakSet

from rfb_assets.indexes.lookup_index import IndexStore, LookupIndex, discard_index, warn_index_unavailable
from rfb_assets.queries.engine import QueryEngine, ReleaseDatabase
from rfb_assets.queries.errors import AnswerError
from rfb_assets.queries.market.suggestions import warm_suggestion_cache
from rfb_assets.storage.catalog import Catalog, Release

log = logging.getLogger(__name__)

REFRESH_INTERVAL_S = 0.1
WARMING_INTERVAL_S = 1
MIN_RETRY_DELAY_S = 2
MAX_RETRY_DELAY_S = 600
# The number of killed builds after which lookups stop reading the previous release's index.
MAX_KILLS_WITH_STALE_INDEX = 2


class IndexRefresher:
    """The maintainer of `index`, which lookups read. `index` is None when lookups must scan the registry.

    After a release, the previous index is served until the new one is built, because scans cannot sustain the load.
    After a rollback, the index is dropped immediately, because its rows are no longer valid.
    """

    def __init__(self, engine: QueryEngine) -> None:
        self.index: LookupIndex | None = None
        self._engine, self._index_store = engine, IndexStore(engine.settings)
        self.release: Release | None = None
        self._build_process: BaseProcess | None = None
        self._retry_at, self._failure_count = 0.0, 0
        self._is_cleaned_up = False

    async def run_refresh_loop(self, stop_event: asyncio.Event) -> None:
        while not stop_event.is_set():
            try:
                await asyncio.to_thread(self.refresh_index)
            except Exception:
                log.exception("Cannot refresh the lookup index from the data directory.")
                self.index = None
                await _sleep_unless_stopped(stop_event, 5)
            await _sleep_unless_stopped(stop_event, REFRESH_INTERVAL_S)
        await asyncio.to_thread(self._stop_build)

    def get_index(self, release: Release) -> LookupIndex | None:
        index = self.index
        return index if index and index.release.id == release.id else None

    def discard_index(self, index: LookupIndex, error: Exception) -> None:
        if self.index is index:
            discard_index(index.directory, error)
            self.index = None

    def refresh_index(self) -> None:
        try:
            gold = self._engine.get_snapshot()
        except AnswerError:  # There is no valid release. Each request reports the cause.
            self.index = None
            return
        release = gold.release
        if (index := self.index) and not _is_active(index.release, gold.catalog):
            self.index = None
        if not self.release or self.release.id != release.id:
            self._stop_build()
            self.release, self._retry_at, self._failure_count, self._is_cleaned_up = release, 0, 0, False
        if not self.get_index(release):
            if index := self._index_store.open_index(release):
                self.index, self._failure_count, self._is_cleaned_up = index, 0, False
            else:
                self._advance_build(release)
        elif not self._index_store.is_built(release):  # The name index is built after the lookup index.
            self._advance_build(release)
        elif not self._is_cleaned_up:
            self._is_cleaned_up = True
            with suppress(OSError):  # The directory may be read-only for this user.
                self._is_cleaned_up = self._index_store.remove_stale_indexes(keep=[release])

    def _advance_build(self, release: Release) -> None:
        if self._build_process:
            if not self._build_process.is_alive():
                exit_code, self._build_process = self._build_process.exitcode, None
                if exit_code and exit_code < 0:
                    cause = f"its process was killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
                    self._schedule_retry(release, cause, keep_index=self._failure_count < MAX_KILLS_WITH_STALE_INDEX)
                elif exit_code:
                    self._schedule_retry(release, f"its process exited with status {exit_code}")
        elif time.monotonic() >= self._retry_at:
            try:
                if self._index_store.remove_stale_indexes(
                    keep=[release, *([index.release] if (index := self.index) else [])]
                ):
                    self._build_process = self._index_store.start_build(release)
            except OSError as error:
                warn_index_unavailable(self._index_store, error)
                self._schedule_retry(release, "its directory is not writable")

    def _schedule_retry(self, release: Release, cause: str, *, keep_index: bool = False) -> None:
        """Retry the build with exponential backoff. Unless `keep_index` is true, lookups scan `release`."""
        delay_s = min(MIN_RETRY_DELAY_S * 2**self._failure_count, MAX_RETRY_DELAY_S)
        log.warning("An index of %s was not built: %s. Retrying in %d s.", release.month, cause, delay_s)
        self._retry_at, self._failure_count = time.monotonic() + delay_s, self._failure_count + 1
        if not keep_index and not self.get_index(release):
            self.index = None
        self._stop_build()

    def _stop_build(self) -> None:
        if self._build_process:
            self._build_process.kill()
            self._build_process.join()
            self._build_process = None
        if self.release:
            self._index_store.remove_partial_index(self.release)


async def warm_caches(engine: QueryEngine, stop_event: asyncio.Event) -> None:
    """Precompute the suggestion cache once per release, because suggestions are requested on every keystroke."""
    attempted_databases: WeakSet[ReleaseDatabase] = WeakSet()

    def warm_current_release() -> None:
        with suppress(AnswerError):  # There is no valid release.
            if (database := engine.get_database()) not in attempted_databases:
                attempted_databases.add(database)
                try:
                    with database.open_session() as session:
                        warm_suggestion_cache(session)
                except Exception:
                    log.exception("Cannot warm the cache of establishment suggestions.")

    while not stop_event.is_set():
        await asyncio.to_thread(warm_current_release)
        await _sleep_unless_stopped(stop_event, WARMING_INTERVAL_S)


def _is_active(release: Release, catalog: Catalog) -> bool:
    return any(entry.id == release.id and not entry.is_rolled_back for entry in catalog.releases)


async def _sleep_unless_stopped(stop_event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(stop_event.wait(), seconds)
