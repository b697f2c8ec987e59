"""Download a month's zips as byte ranges, in the given order, over a pool of connections."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue

import httpx

from rfb_assets.settings import Settings
from rfb_assets.sources.concurrency_limiter import AdaptiveConcurrencyLimiter
from rfb_assets.sources.download_cache import CachedZip, DownloadCancelledError
from rfb_assets.sources.http_client import HttpClient, HttpClientError, RetryableHttpError
from rfb_assets.sources.listing import SourceFile
from rfb_assets.sources.policy import DownloadPolicy
from rfb_assets.sources.ranges import build_source_changed_error, validate_range_response

logger = logging.getLogger(__name__)

SOURCE_CHANGED_STATUSES = {httpx.codes.NOT_FOUND, httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE}


@dataclass
class ByteRange:
    cached_zip: CachedZip
    priority: int
    offset: int  # The offset of the next byte to request.
    end: int
    deadline: float = 0


def plan_ranges(zips: Sequence[CachedZip], connection_count: int, policy: DownloadPolicy) -> list[ByteRange]:
    """Split the missing spans of `zips` into byte ranges of decreasing size, to balance load across connections."""
    missing_spans = [(cached_zip, start, end) for cached_zip in zips for start, end in cached_zip.find_missing_spans()]
    remaining_bytes = sum(end - start for _, start, end in missing_spans)
    ranges: list[ByteRange] = []
    for cached_zip, start, end in missing_spans:
        while start < end:
            balanced_length = max(remaining_bytes // (2 * connection_count), policy.min_range_bytes)
            length = min(balanced_length, policy.range_bytes, end - start)
            ranges.append(ByteRange(cached_zip, len(ranges), start, start + length))
            start += length
            remaining_bytes -= length
    return ranges


class Downloader:
    def __init__(
        self, client: HttpClient, directory_url: httpx.URL, settings: Settings, on_bytes: Callable[[int], None]
    ) -> None:
        self._client = client
        self._directory_url = directory_url
        self._settings = settings
        self._on_bytes = on_bytes
        self._limiter = AdaptiveConcurrencyLimiter(settings.rfb_conexoes, client.policy.recovery_bytes)
        self._lock = threading.Lock()
        self._queue: deque[ByteRange] = deque()
        self._pending_range_counts: Counter[CachedZip] = Counter()
        self._full_file_ranges: dict[CachedZip, ByteRange] = {}
        self._results: SimpleQueue[CachedZip | Exception] = SimpleQueue()
        self._cancel_event = threading.Event()

    def download_files(self, zips: Sequence[CachedZip]) -> Generator[tuple[SourceFile, Path]]:
        self._on_bytes(sum(cached_zip.load_checkpoint() for cached_zip in zips))
        self._queue.extend(plan_ranges(zips, self._settings.rfb_conexoes, self._client.policy))
        self._pending_range_counts.update(byte_range.cached_zip for byte_range in self._queue)
        for cached_zip in zips:
            if not self._pending_range_counts[cached_zip]:
                self._results.put(cached_zip)
        try:
            for _ in range(min(self._settings.rfb_conexoes, len(self._queue))):
                # The threads are not joined: a blocked read would delay Ctrl-C, and a closed CachedZip rejects writes.
                threading.Thread(target=self._run_worker, name="rfb-download", daemon=True).start()
            for _ in zips:
                result = self._results.get()
                if isinstance(result, Exception):
                    raise result
                yield result.file, result.finalize()
        finally:
            with self._lock:
                self._cancel_event.set()
            for cached_zip in zips:
                cached_zip.close()

    def _run_worker(self) -> None:
        try:
            with self._client.open_session() as session:
                while byte_range := self._pop_range():
                    self._download_range(session, byte_range)
                    with self._lock:
                        self._pending_range_counts[byte_range.cached_zip] -= 1
                        if not self._pending_range_counts[byte_range.cached_zip]:
                            self._results.put(byte_range.cached_zip)
        except DownloadCancelledError:
            pass
        except Exception as error:
            self._results.put(error)
            self._cancel_event.set()

    def _pop_range(self) -> ByteRange | None:
        with self._lock:
            return self._queue.popleft() if self._queue else None

    def _download_range(self, session: httpx.Client, byte_range: ByteRange) -> None:
        """Resume `byte_range` until it is complete. Backoff applies only to attempts that receive no bytes."""
        max_resume_count = self._settings.rfb_max_retomadas
        byte_range.deadline = time.monotonic() + self._settings.rfb_tempo_limite_total_s
        operation = self._describe_operation(byte_range)
        resume_count = 0
        while error := self._client.call_with_retries(
            lambda: self._attempt_range(session, byte_range), operation, sleep=self._sleep_unless_cancelled
        ):
            resume_count += 1
            if resume_count > max_resume_count:
                raise self._client.build_retries_exhausted_error(
                    operation, f"{error}; a byte range exceeded RFB_MAX_RETOMADAS ({max_resume_count} resumes)"
                )
            logger.info("Resuming %s at byte %d: %s.", byte_range.cached_zip.file.name, byte_range.offset, error)

    def _attempt_range(self, session: httpx.Client, byte_range: ByteRange) -> RetryableHttpError | None:
        """Send one request for `byte_range`. Return a retryable error if bytes were received, otherwise raise it."""
        start_offset = byte_range.offset
        try:
            with self._limiter.acquire(byte_range.priority):
                self._raise_if_cancelled_or_expired(byte_range)
                if self._full_file_ranges.get(byte_range.cached_zip, byte_range) is byte_range:
                    self._stream_range(session, byte_range)
        except RetryableHttpError as error:
            if byte_range.offset >= byte_range.end:
                return None
            if byte_range.offset == start_offset:
                raise
            return error
        except HttpClientError as error:
            if error.status in SOURCE_CHANGED_STATUSES:
                raise build_source_changed_error(byte_range.cached_zip.file) from error
            raise
        return None

    def _stream_range(self, session: httpx.Client, byte_range: ByteRange) -> None:
        file = byte_range.cached_zip.file
        headers = {"Range": f"bytes={byte_range.offset}-{byte_range.end - 1}", "If-Range": file.etag}
        with self._client.send_request(session, "GET", self._directory_url.join(file.name), headers) as response:
            validate_range_response(response, file, byte_range.offset)
            position = byte_range.offset
            if response.status_code != httpx.codes.PARTIAL_CONTENT:
                if not self._claim_full_file(byte_range):
                    return
                position = 0
            for chunk in self._client.iter_chunks(response):
                self._raise_if_cancelled_or_expired(byte_range)
                if position >= byte_range.end:
                    break
                self._write_chunk(byte_range, chunk[byte_range.offset - position : byte_range.end - position])
                position += len(chunk)
        if byte_range.offset < byte_range.end:
            raise RetryableHttpError(f"expected data up to byte {byte_range.end}, got {byte_range.offset}")

    def _claim_full_file(self, byte_range: ByteRange) -> bool:
        """Return whether `byte_range` downloads the entire file from a server that ignores `Range`.

        The first range to call this is extended to the end of the file, and the file's other ranges are skipped.
        """
        with self._lock:
            if byte_range.cached_zip not in self._full_file_ranges:
                self._full_file_ranges[byte_range.cached_zip] = byte_range
                byte_range.offset = byte_range.cached_zip.find_missing_spans()[0][0]
                byte_range.end = byte_range.cached_zip.file.size
            return self._full_file_ranges[byte_range.cached_zip] is byte_range

    def _write_chunk(self, byte_range: ByteRange, data: bytes) -> None:
        if not data:
            return
        new_byte_count = byte_range.cached_zip.write(byte_range.offset, data)
        byte_range.offset += len(data)
        self._limiter.record_bytes(len(data))
        with self._lock:
            if not self._cancel_event.is_set():
                self._on_bytes(new_byte_count)

    def _raise_if_cancelled_or_expired(self, byte_range: ByteRange) -> None:
        if self._cancel_event.is_set():
            raise DownloadCancelledError
        if time.monotonic() > byte_range.deadline:
            timeout_s = self._settings.rfb_tempo_limite_total_s
            raise self._client.build_retries_exhausted_error(
                self._describe_operation(byte_range),
                f"a byte range exceeded RFB_TEMPO_LIMITE_TOTAL_S ({timeout_s:g} s)",
            )

    def _sleep_unless_cancelled(self, seconds: float) -> None:
        if self._cancel_event.wait(seconds):
            raise DownloadCancelledError

    def _describe_operation(self, byte_range: ByteRange) -> str:
        return f"download {self._directory_url.join(byte_range.cached_zip.file.name)}"
