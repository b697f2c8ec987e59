"""Fetch the newest zip of one of CGU's sanction lists, from its file host or from a local directory.

The zip is returned in memory, because it contains persons' CPFs and must not be written to disk.
"""

import io
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from http import HTTPStatus
from pathlib import Path

from rfb_assets.errors import RfbError
from rfb_assets.settings import is_url
from rfb_assets.sources.policy import MIB, DownloadPolicy

MAX_ZIP_BYTES = 64 * MIB
ERROR_HINT = "Try again later, or point CGU_ORIGEM at a directory of CGU's zips."


@dataclass(frozen=True)
class SanctionZip:
    name: str
    list_date: date
    content: bytes = field(repr=False)


def get_zip_name(list_name: str, list_date: date) -> str:
    return f"{list_date:%Y%m%d}_{list_name}.zip"


def parse_list_date(file_name: str) -> date | None:
    """Return the date at the start of `file_name`, or None if there is none."""
    with suppress(ValueError):
        return date.fromisoformat(match[1]) if (match := re.match(r"([0-9]{8})_", file_name)) else None
    return None


def fetch_sanction_zip(origin: str, list_name: str, today: date, min_date: date, policy: DownloadPolicy) -> SanctionZip:
    """Return the newest zip of `list_name` at `origin`. A host is queried for each date from `today` to `min_date`."""
    if is_url(origin):
        return _download_zip(origin, list_name, today, min_date, policy)
    paths_by_date = {
        list_date: path
        for directory in (Path(origin), Path(origin, list_name.lower()))
        for path in directory.glob(f"*_{list_name}.zip", case_sensitive=False)
        if (list_date := parse_list_date(path.name)) and list_date <= today
    }
    if not paths_by_date:
        raise RfbError(f"Expected a file such as {get_zip_name(list_name, today)} in CGU_ORIGEM ({origin}), got none.")
    list_date, path = max(paths_by_date.items())
    if (size := path.stat().st_size) > MAX_ZIP_BYTES:
        raise RfbError(f"{path}: expected at most {MAX_ZIP_BYTES:,} bytes, got {size:,}. Check CGU_ORIGEM.")
    return SanctionZip(path.name, list_date, path.read_bytes())


def _download_zip(origin: str, list_name: str, today: date, min_date: date, policy: DownloadPolicy) -> SanctionZip:
    from rfb_assets.sources.http_client import HttpClient, HttpClientError, RetryableHttpError

    client = HttpClient(origin, "CGU_ORIGEM", ERROR_HINT, policy)
    # The host has no listing. It serves only the newest date, and returns 403 for any other date.
    pending_dates = [min_date + timedelta(days) for days in range((today - min_date).days + 1)]

    def download_newest_zip() -> SanctionZip:
        with client.open_session() as session:
            while pending_dates:
                name = get_zip_name(list_name, pending_dates[-1])
                url = client.url.copy_with(path=f"{client.url.path.rstrip('/')}/{list_name.lower()}/{name}")
                try:
                    with client.send_request(session, "GET", url) as response:
                        content = b"".join(
                            client.iter_bounded_chunks(response, MAX_ZIP_BYTES, policy.listing_timeout_s)
                        )
                except HttpClientError as error:
                    if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                        raise
                    pending_dates.pop()
                    continue
                if not zipfile.is_zipfile(io.BytesIO(content)):  # a firewall's challenge page has status 202
                    raise RetryableHttpError(f"{name} (HTTP {response.status_code}) is not a complete zip")
                return SanctionZip(name, pending_dates[-1], content)
        raise RfbError(
            f"{client.location} returned 403 or 404 for every {list_name} list from {min_date} to {today}: "
            f"this machine is blocked, or no list was published. {ERROR_HINT}"
        )

    return client.call_with_retries(
        download_newest_zip,
        f"download {list_name} from {client.location}",
        max_attempts=policy.bd_max_attempts,
        timeout_s=policy.bd_retry_timeout_s,
    )
