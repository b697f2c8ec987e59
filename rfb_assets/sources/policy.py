"""Define the timeouts, retry limits and size limits of downloads."""

from dataclasses import dataclass

MIB = 2**20


@dataclass(frozen=True)
class DownloadPolicy:
    connect_timeout_s: float = 10
    read_timeout_s: float = 30
    initial_backoff_s: float = 0.5
    max_backoff_s: float = 10
    max_retry_after_s: float = 60
    # The maximum number of consecutive attempts that receive no bytes. At a 50% error rate, 20 attempts all fail with
    # probability 1e-6.
    max_attempts_without_progress: int = 20
    # Retries stop early if no connection has received a response for this many seconds.
    unreachable_timeout_s: float = 75

    listing_timeout_s: float = 120
    listing_max_bytes: int = 16 * MIB

    range_bytes: int = 32 * MIB
    min_range_bytes: int = MIB
    checkpoint_bytes: int = 8 * MIB
    # The concurrency limit rises by one after this many bytes without overload. RFB's server typically stalls every few
    # dozen MB.
    recovery_bytes: int = 16 * MIB

    bd_max_attempts: int = 3
    bd_retry_timeout_s: float = 20  # No retry starts after this many seconds.
    bd_download_timeout_s: float = 900
    bd_max_bytes: int = 512 * MIB
    bd_max_inflated_bytes: int = 2048 * MIB


DEFAULT_POLICY = DownloadPolicy()
