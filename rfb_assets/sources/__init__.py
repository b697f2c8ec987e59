"""List and fetch source files. HTTP modules are imported lazily, so that a local source never imports httpx."""

from pathlib import Path

from rfb_assets.settings import Settings, is_url
from rfb_assets.sources.listing import RfbSource, SourceChangedError, SourceFile, SourceListing
from rfb_assets.sources.local_directory import LocalDirectorySource
from rfb_assets.sources.policy import DEFAULT_POLICY, DownloadPolicy

__all__ = [
    "DownloadPolicy",
    "RfbSource",
    "SourceChangedError",
    "SourceFile",
    "SourceListing",
    "open_rfb_source",
]


def open_rfb_source(settings: Settings, policy: DownloadPolicy = DEFAULT_POLICY) -> RfbSource:
    if not is_url(settings.rfb_origem):
        return LocalDirectorySource(Path(settings.rfb_origem), with_partners=settings.rfb_socios)
    from rfb_assets.sources.webdav import WebDavSource

    return WebDavSource(settings, policy)
