"""List and download `YYYY-MM/*.zip` from RFB's Nextcloud share or another WebDAV directory."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

import httpx

from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.settings import Settings
from rfb_assets.sources.download_cache import CachedZip
from rfb_assets.sources.downloader import Downloader
from rfb_assets.sources.http_client import HttpClient, HttpClientError, RetryableHttpError
from rfb_assets.sources.listing import (
    SourceFile,
    SourceListing,
    build_unknown_month_error,
    find_entity,
    parse_month_directories,
)
from rfb_assets.sources.policy import DownloadPolicy
from rfb_assets.sources.ranges import normalize_etag, parse_http_date

ERROR_HINT = (
    "Run again later: downloads resume where they stopped. RFB sometimes resets connections from outside Brazil "
    "and from data centres; if so, get the zips another way and set RFB_ORIGEM to a local directory of YYYY-MM/*.zip."
)
DAV_NAMESPACES = {"": "DAV:"}
PROPFIND_BODY = (
    '<?xml version="1.0"?><propfind xmlns="DAV:">'
    "<prop><resourcetype/><getcontentlength/><getetag/><getlastmodified/></prop></propfind>"
)
PROPFIND_HEADERS = {"Depth": "1", "Content-Type": "application/xml"}


@dataclass(frozen=True)
class DirectoryListing:
    directory_names: list[str]
    zips: list[SourceFile]


class WebDavSource:
    is_remote = True

    def __init__(self, settings: Settings, policy: DownloadPolicy) -> None:
        self._settings = settings
        self._client = HttpClient(settings.rfb_origem, "RFB_ORIGEM", ERROR_HINT, policy)
        self._root_url = self._client.url.copy_with(path=self._client.url.path.rstrip("/") + "/")
        self.location = self._client.location

    def list_months(self) -> list[Month]:
        listing = self._list_directory(self._root_url)
        months = parse_month_directories(listing.directory_names)
        if listing.zips and not months:
            raise RfbError(
                f"RFB_ORIGEM is {self.location}, which contains one month's zips. "
                "It must be the parent of the YYYY-MM directories."
            )
        return months

    def list_files(self, month: Month) -> SourceListing:
        try:
            zips = self._list_directory(self._get_month_url(month)).zips
            return SourceListing.from_files(month, zips, self.location, self._settings.rfb_socios)
        except HttpClientError as error:
            if error.status == httpx.codes.NOT_FOUND and month not in (available_months := self.list_months()):
                raise build_unknown_month_error(month, available_months, self.location) from None
            raise

    def fetch_files(
        self, month: Month, files: Sequence[SourceFile], cache_directory: Path, on_bytes: Callable[[int], None]
    ) -> Generator[tuple[SourceFile, Path]]:
        downloader = Downloader(self._client, self._get_month_url(month), self._settings, on_bytes)
        return downloader.download_files([self._get_cached_zip(file, cache_directory) for file in files])

    def discard(self, file: SourceFile, cache_directory: Path) -> None:
        self._get_cached_zip(file, cache_directory).discard()

    def _get_cached_zip(self, file: SourceFile, cache_directory: Path) -> CachedZip:
        return CachedZip(file, cache_directory, self._client.policy.checkpoint_bytes)

    def _get_month_url(self, month: Month) -> httpx.URL:
        return self._root_url.join(f"{month}/")

    def _list_directory(self, url: httpx.URL) -> DirectoryListing:
        client = self._client

        def request_listing() -> DirectoryListing:
            with client.send_request(session, "PROPFIND", url, PROPFIND_HEADERS, PROPFIND_BODY) as response:
                if response.status_code != httpx.codes.MULTI_STATUS:
                    raise RetryableHttpError(f"expected status 207 for PROPFIND, got {response.status_code}")
                body = client.iter_bounded_chunks(
                    response, client.policy.listing_max_bytes, client.policy.listing_timeout_s
                )
                return parse_listing(b"".join(body), self._settings.rfb_socios)

        with client.open_session() as session:
            return client.call_with_retries(request_listing, f"list {url}")


def parse_listing(xml: bytes, with_partners: bool = False) -> DirectoryListing:
    """Parse the PROPFIND response `xml`. Only an href's last segment is used, never its host or path."""
    try:
        responses = ElementTree.fromstring(xml).iterfind("response", DAV_NAMESPACES)
        entries = [(_parse_href_segments(response), response) for response in responses]
    except (ElementTree.ParseError, ValueError) as error:
        raise RetryableHttpError(f"the PROPFIND response is malformed: {error}") from error
    if not entries:
        raise RetryableHttpError("expected at least one entry in the PROPFIND response, got none")
    directory_segments = min((path for path, _ in entries), key=len)
    listing = DirectoryListing([], [])
    for path, response in entries:
        if not path or path[:-1] != directory_segments:
            continue
        if response.find("propstat/prop/resourcetype/collection", DAV_NAMESPACES) is not None:
            listing.directory_names.append(path[-1])
        elif find_entity(path[-1], with_partners):
            listing.zips.append(_parse_source_file(path[-1], response))
    return listing


def _parse_href_segments(response: ElementTree.Element) -> list[str]:
    path = urlsplit(response.findtext("href", "", DAV_NAMESPACES).strip()).path
    return [unquote(segment) for segment in path.split("/") if segment]


def _parse_source_file(name: str, response: ElementTree.Element) -> SourceFile:
    # An unsupported property is returned empty, in a separate propstat with status 404.
    properties = {
        prop.tag: prop.text.strip() for prop in response.iterfind("propstat/prop/*", DAV_NAMESPACES) if prop.text
    }
    size, etag, last_modified = (
        properties.get(f"{{DAV:}}get{key}", "") for key in ("contentlength", "etag", "lastmodified")
    )
    if not size.isdecimal():
        raise RetryableHttpError(f"expected an integer getcontentlength for {name}, got {size!r}")
    # Without an ETag, the modification date is the validator: `If-Range` accepts either.
    return SourceFile(name, int(size), normalize_etag(etag) if etag else last_modified, parse_http_date(last_modified))
