"""RFB raw files contain personal data, and watchlists a user's own, so both are uploaded only to private prefixes."""

import logging
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from rfb_assets.s3.object_keys import get_object_key
from rfb_assets.s3.transfers import TransferManager
from rfb_assets.settings import Settings, is_url
from rfb_assets.storage.paths import STREETS

log = logging.getLogger(__name__)


class PublicAccessFilter:
    def __init__(self, transfers: TransferManager, settings: Settings) -> None:
        self._is_raw_requested = is_url(settings.raiz_dados) or settings.rfb_s3_apenas_gold is False
        self._transfers, raw = transfers, transfers.data_paths.raw
        self._personal_data_directories = (
            raw / "rfb",
            raw / "_rejeitos",
            transfers.data_paths.watchlists,
            transfers.data_paths.history / STREETS,
        )
        self._is_excluded = cache(self._should_exclude_directory)

    def filter_uploadable(self, paths: Iterable[Path]) -> Iterator[Path]:
        for path in paths:
            if not any(map(self._is_excluded, filter(path.is_relative_to, self._personal_data_directories))):
                yield path

    def _should_exclude_directory(self, directory: Path) -> bool:
        bucket, prefix = self._transfers.bucket, f"{get_object_key(self._transfers.data_paths, directory)}/"
        is_public = bucket.is_public(prefix)
        if is_public is None and not self._is_raw_requested:
            log.warning(
                "Cannot determine whether %s is public, so no personal data was uploaded to it. "
                "If it is private, set RFB_S3_APENAS_GOLD=false.",
                bucket.get_url(prefix),
            )
            return True
        if is_public:
            has_objects = any(key.startswith(prefix) for key in self._transfers.objects)
            advice = (
                "The prefix already contains personal data: make the prefix private or delete its objects now"
                if has_objects
                else "Make the prefix private, or sync with --gold-only"
            )
            log.warning(
                "Anyone can read %s, so no personal data was uploaded to it. %s.", bucket.get_url(prefix), advice
            )
        return bool(is_public)
