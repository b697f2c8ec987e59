"""Validate the range and the file version of the response to an HTTP range request."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from rfb_assets.sources.http_client import RetryableHttpError
from rfb_assets.sources.listing import SourceChangedError, SourceFile


def normalize_etag(etag: str) -> str:
    """Return `etag` in canonical form: wsgidav omits the quotes, nginx adds `W/` and Apache adds `-gzip`."""
    opaque_tag = re.sub(r"-(gzip|br|deflate)$", "", etag.strip().removeprefix("W/").strip('"'))
    return f'"{opaque_tag}"'


def parse_http_date(text: str) -> datetime:
    try:
        timestamp = parsedate_to_datetime(text)
    except ValueError as error:
        raise RetryableHttpError(f"expected an HTTP date, got {text!r}") from error
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC)


def build_source_changed_error(file: SourceFile) -> SourceChangedError:
    return SourceChangedError(f"{file.name} changed on the server while it was downloading. Run again.")


def validate_range_response(response: httpx.Response, file: SourceFile, start: int) -> None:
    """Raise unless `response` is a 206 at offset `start`, or a complete 200, of `file`'s listed version."""
    headers = response.headers
    # Nextcloud returns an empty 200 instead of 416 for a range past the end of the file.
    if "text/html" in headers.get("Content-Type", "") or headers.get("Content-Length") == "0":
        raise RetryableHttpError(f"expected the content of {file.name}, got HTML or an empty body")
    if (encoding := headers.get("Content-Encoding", "identity")) != "identity":
        raise RetryableHttpError(f"expected Content-Encoding 'identity', got {encoding!r}")
    is_same_version = _is_same_version(headers, file)
    if is_same_version is False:
        raise build_source_changed_error(file)
    if response.status_code == httpx.codes.PARTIAL_CONTENT:
        match = re.fullmatch(r"bytes ([0-9]+)-[0-9]+/([0-9]+)", content_range := headers.get("Content-Range", ""))
        if match and int(match[2]) != file.size:
            raise build_source_changed_error(file)
        if not match or int(match[1]) != start:
            raise RetryableHttpError(f"expected Content-Range to start at byte {start}, got {content_range!r}")
    elif headers.get("Content-Length", str(file.size) if is_same_version else None) != str(file.size):
        raise RetryableHttpError(
            f"expected status 206 or Content-Length {file.size}, "
            f"got status {response.status_code} with Content-Length {headers.get('Content-Length')}"
        )


def _is_same_version(headers: httpx.Headers, file: SourceFile) -> bool | None:
    """Return whether `headers` match the version of `file`, or None if they have no validator."""
    # Nextcloud copies the ETag to OC-ETag, which proxies do not rewrite.
    etag = headers.get("OC-ETag") or headers.get("ETag")
    if etag and file.etag.startswith('"'):
        return normalize_etag(etag) == file.etag
    if "Last-Modified" in headers:
        return parse_http_date(headers["Last-Modified"]) == file.modified_at
    return None
