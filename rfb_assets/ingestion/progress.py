"""Log the download and conversion progress of an ingestion at a limited rate."""

import logging
import time
from collections.abc import Sequence

from rfb_assets.sources import SourceFile

logger = logging.getLogger(__name__)

LOG_INTERVAL_S = 10


class ProgressLogger:
    def __init__(self, files: Sequence[SourceFile], *, is_remote: bool) -> None:
        self.files, self.is_remote = files, is_remote
        self.total_bytes = sum(file.size for file in files)
        self.fetched_bytes = 0
        self.converted_files: list[SourceFile] = []
        self.last_log_time = time.monotonic()
        logger.info("Converting %d zips, %s MB.", len(files), f"{self.total_bytes / 1e6:,.1f}")

    def record_download(self, byte_count: int) -> None:
        self.fetched_bytes += byte_count
        if self.is_remote and self._should_log():
            logger.info("Downloaded %s of %s MB.", f"{self.fetched_bytes / 1e6:,.0f}", f"{self.total_bytes / 1e6:,.0f}")

    def record_conversion(self, file: SourceFile, row_count: int) -> None:
        self.converted_files.append(file)
        if self._should_log():
            logger.info(
                "Converted %s, %s rows (%d of %d zips).",
                file.name,
                f"{row_count:,}",
                len(self.converted_files),
                len(self.files),
            )

    def _should_log(self) -> bool:
        """Return whether `LOG_INTERVAL_S` has elapsed, and restart the interval if it has."""
        if is_due := time.monotonic() - self.last_log_time >= LOG_INTERVAL_S:
            self.last_log_time = time.monotonic()
        return is_due
