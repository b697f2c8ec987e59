"""Retrieval of records in minha-receita's schema, from the lookup index or else from the registry."""

import asyncio
from collections.abc import Collection
from functools import partial
from typing import Any

from rfb_assets.http_api.executor import QueryExecutor, build_busy_error
from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.indexes.file_reader import CorruptIndexError
from rfb_assets.indexes.partner_index import annotate_records
from rfb_assets.indexes.record_codec import RECORD_SQL, RecordDecoder
from rfb_assets.indexes.refresher import IndexRefresher
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.partners.source import PartnerSource
from rfb_assets.queries.record import fetch_establishments_by_root
from rfb_assets.queries.search import SearchPage
from rfb_assets.queries.session import QuerySession
from rfb_assets.storage.catalog import Release

MAX_PENDING_LOOKUPS = 1024

type Record = dict[str, Any]
type ScanResult = tuple[Release, RecordDecoder, dict[str, Record]]
type LookupResult = tuple[Release, RecordDecoder, Record | None]


class RecordFinder:
    def __init__(self, engine: QueryEngine, executor: QueryExecutor, refresher: IndexRefresher) -> None:
        self._engine, self._executor, self._refresher = engine, executor, refresher
        self._scan_lock = asyncio.Lock()
        self._pending_cnpjs: list[str] = []
        self._next_scan: asyncio.Task[ScanResult] | None = None

    async def get_release(self) -> Release:
        """Return the release that `find_record` reads."""
        index = self._refresher.index
        return index.release if index else await self._executor.execute(lambda session: session.release, quick=True)

    def find_in_index(self, cnpj: str) -> LookupResult | None:
        """Look up `cnpj` in the index. Return None if no index is available."""
        if index := self._refresher.index:
            try:
                line = index.block_store.find_line(cnpj)
                # Sanctions change daily, so they are not in the index. The refresher updates the engine's sanctions.
                annotate_record = self._engine.get_cached_sanctions().annotate_record
                record = annotate_record(index.decode_record(line)) if line else None
                return index.release, index.decoder, record
            except CorruptIndexError as error:
                self._refresher.discard_index(index, error)
        return None

    async def find_record(self, cnpj: str) -> LookupResult:
        if result := self.find_in_index(cnpj):
            return result
        # A scan for many CNPJs is barely slower than a scan for one CNPJ, so pending lookups are batched.
        if len(self._pending_cnpjs) >= MAX_PENDING_LOOKUPS:
            raise build_busy_error()
        self._pending_cnpjs.append(cnpj)
        self._next_scan = self._next_scan or asyncio.create_task(self._scan_pending_cnpjs())
        release, decoder, records = await asyncio.shield(self._next_scan)
        return release, decoder, records.get(cnpj)

    async def _scan_pending_cnpjs(self) -> ScanResult:
        async with self._scan_lock:
            cnpjs, self._pending_cnpjs, self._next_scan = self._pending_cnpjs, [], None
            return await self._executor.execute_unlimited(partial(self._scan_registry, cnpjs))

    def _scan_registry(self, cnpjs: Collection[str], session: QuerySession) -> ScanResult:
        table = fetch_establishments_by_root(session, t"select unnest({[cnpj[:ROOT_LENGTH] for cnpj in cnpjs]})")
        lines = session.fetch_values(
            t"select {RECORD_SQL:sql} from {table:sql} where cnpj_completo in (select unnest({cnpjs}))"
        )
        records = {record["cnpj"]: record for record in self._decode_records(session, lines)}
        return session.release, self._get_decoder(session), records

    def fetch_page(self, page: SearchPage) -> list[Record]:
        """Return the records of `page`. The index is preferred: reading all columns of scattered rows is slow."""
        session = page.session
        if index := self._refresher.get_index(session.release):
            cnpjs = session.fetch_values(t"select cnpj_completo from {page.fetch_columns('cnpj_completo')}")
            lines = [line for cnpj in cnpjs if (line := index.block_store.find_line(cnpj))]
            if len(lines) == len(cnpjs):  # The index omits malformed CNPJs.
                return [session.database.sanctions.annotate_record(index.decode_record(line)) for line in lines]
        return self._decode_records(
            session, session.fetch_values(t"select {RECORD_SQL:sql} from {page.fetch_columns()}")
        )

    def _decode_records(self, session: QuerySession, lines: list[str]) -> list[Record]:
        decoder = self._get_decoder(session)
        records = [session.database.sanctions.annotate_record(decoder.decode_record(line.encode())) for line in lines]
        return annotate_records(PartnerSource.from_session(session), records)

    def _get_decoder(self, session: QuerySession) -> RecordDecoder:
        return session.database.cache.get_or_compute("record_decoder", lambda: RecordDecoder.from_session(session))
