"""Convert a zip to Parquet as a stream: decompress and parse it in blocks, and write it in batches."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import partial
from pathlib import Path
from threading import Event
from typing import Self

from rfb_assets.errors import BlockingCheckError
from rfb_assets.ingestion import parquet_writer, zip_reader
from rfb_assets.ingestion.csv_records import (
    MAX_RECORD_BYTES,
    RecordTooLongError,
    RejectedRecord,
    count_utf8_characters,
    parse_block,
    split_at_record_boundaries,
    strip_byte_order_mark,
)
from rfb_assets.ingestion.worker_pool import WorkerPool
from rfb_assets.month import Month
from rfb_assets.source_schemas import RfbEntity

# Each batch is written as one Parquet file, and each worker may hold one batch in memory.
MAX_BATCH_BYTES = 128 << 20
MAX_TOTAL_BATCH_BYTES = 768 << 20
REJECT_OVERHEAD_BYTES = 300


class ConversionCancelledError(Exception):
    """The conversion was cancelled."""


@dataclass
class RecordBatch:
    """Consecutive parsed records. Reject positions are relative to the first record."""

    blocks: list[parquet_writer.BucketedRows] = field(default_factory=list)
    rejects: list[RejectedRecord] = field(default_factory=list)
    record_count: int = 0
    nul_byte_count: int = 0
    memory_bytes: int = 0

    @classmethod
    def from_block(cls, entity: RfbEntity, text: bytes) -> Self:
        fields, rejects, nul_byte_count = parse_block(text, len(entity.columns))
        memory_bytes = fields.columnar_byte_count + sum(len(reject.text) + REJECT_OVERHEAD_BYTES for reject in rejects)
        return cls(
            [parquet_writer.split_into_buckets(fields, entity)],
            rejects,
            len(fields) + len(rejects),
            nul_byte_count,
            memory_bytes,
        )

    def extend(self, next_batch: Self) -> None:
        self.blocks += next_batch.blocks
        self.rejects += next_batch.shift_reject_positions(self.record_count)
        self.record_count += next_batch.record_count
        self.nul_byte_count += next_batch.nul_byte_count
        self.memory_bytes += next_batch.memory_bytes

    def shift_reject_positions(self, record_count: int) -> list[RejectedRecord]:
        return [replace(reject, position=record_count + reject.position) for reject in self.rejects]


@dataclass
class ConversionResult:
    extract_date: date | None
    sha256: str = ""  # The SHA-256 of the zip file.
    record_count: int = 0
    row_count: int = 0  # The row count from the footers of the written Parquet files.
    rejected_count: int = 0
    nul_byte_count: int = 0
    utf8_character_count: int | None = 0  # This count becomes None when a block fails to decode as UTF-8.

    def track_encoding(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        for block in blocks:
            if self.utf8_character_count is not None:
                character_count = count_utf8_characters(block)
                self.utf8_character_count = (
                    None if character_count is None else self.utf8_character_count + character_count
                )
            yield block


class ZipConverter:
    """Converts a month's zips. Each conversion runs on the calling thread and on any idle worker threads."""

    def __init__(self, worker_count: int, month: Month, ingested_at: datetime) -> None:
        self.worker_pool, self.month, self.ingested_at = WorkerPool(worker_count), month, ingested_at
        self.batch_bytes = min(MAX_BATCH_BYTES, MAX_TOTAL_BATCH_BYTES // worker_count)
        self.cancel_event = Event()
        # Freeing this large allocation raises glibc's mmap threshold, so malloc reuses smaller allocations. Conversion
        # is about 10% faster.
        bytes(30 << 20)

    def convert_zip(
        self, path: Path, entity: RfbEntity, rows_directory: Path, rejects_directory: Path
    ) -> ConversionResult:
        """Convert the zip at `path` to one file per batch, `NNN.parquet`, in `rows_directory`.

        A batch's malformed records are written under the same name in `rejects_directory`.
        """
        member, digest = zip_reader.get_single_member(path), hashlib.sha256()
        result = ConversionResult(zip_reader.parse_extract_date(member.filename, self.month))
        provenance = parquet_writer.build_rfb_provenance(path.name, self.month, self.ingested_at, result.extract_date)
        write_futures: list[Future[int]] = []
        try:
            with self.worker_pool.slots:
                blocks = strip_byte_order_mark(
                    split_at_record_boundaries(zip_reader.inflate_member(path, member, digest))
                )
                for batch in self._iter_batches(path, entity, result.track_encoding(blocks)):
                    file_name = f"{len(write_futures):03}.parquet"
                    if batch.rejects:
                        rejects = batch.shift_reject_positions(result.record_count)
                        parquet_writer.write_rejects(rejects, entity, provenance, rejects_directory / file_name)
                    result.record_count += batch.record_count
                    result.rejected_count += len(batch.rejects)
                    result.nul_byte_count += batch.nul_byte_count
                    write_batch = partial(
                        parquet_writer.write_rows, entity=entity, provenance=provenance, path=rows_directory / file_name
                    )
                    write_futures.append(self.worker_pool.submit(write_batch, batch.blocks))
                    del batch  # Free the batch before the next one is accumulated.
                    for future in filter(Future.done, write_futures):
                        future.result()
        except RecordTooLongError:
            raise BlockingCheckError(
                f"{path}: expected a record boundary within {MAX_RECORD_BYTES:,} bytes, found none. "
                "Either a record is too long, or RFB changed the file's layout."
            ) from None
        finally:
            wait(write_futures)
        result.row_count = sum(future.result() for future in write_futures)
        result.sha256 = digest.hexdigest()
        return result

    def _iter_batches(self, path: Path, entity: RfbEntity, blocks: Iterator[bytes]) -> Iterator[RecordBatch]:
        """Parse `blocks` and yield batches. At least one is yielded, so an empty zip also produces a file."""
        batch, has_rows = RecordBatch(), False
        for block in self.worker_pool.map(partial(RecordBatch.from_block, entity), blocks):
            if self.cancel_event.is_set():
                raise ConversionCancelledError
            if batch.memory_bytes >= self.batch_bytes:
                yield batch
                batch = RecordBatch()
            batch.extend(block)
            has_rows |= block.record_count > len(block.rejects)
            if not has_rows:
                _raise_if_layout_changed(path, entity, batch.rejects)
        yield batch


def _raise_if_layout_changed(path: Path, entity: RfbEntity, rejects: list[RejectedRecord]) -> None:
    if len(rejects) > 1:
        raise BlockingCheckError(
            f"The layout of {path} has changed: none of its first {len(rejects):,} records can be parsed "
            f"({parquet_writer.describe_reject(rejects[0], entity)}). "
            "This version of rfb-assets does not support the new layout."
        )
