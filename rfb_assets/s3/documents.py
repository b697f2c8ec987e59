"""The bucket's JSON documents: the catalog, and each month's manifest and latest attempt."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rfb_assets.errors import TransientError
from rfb_assets.month import MONTH_PATTERN, Month
from rfb_assets.s3.bucket import Bucket, ObjectSummary
from rfb_assets.s3.object_keys import get_object_key, list_history_paths, list_release_paths
from rfb_assets.storage.attempts import RunAttempt
from rfb_assets.storage.catalog import Catalog
from rfb_assets.storage.documents import StoredDocument
from rfb_assets.storage.manifest import Manifest
from rfb_assets.storage.paths import DataPaths

MAX_CONFLICT_RETRIES = 10


def retry_on_conflict(bucket: Bucket, key: str) -> Iterator[int]:
    """Yield the index of each attempt to update `key`, and raise if the caller's loop exhausts them."""
    yield from range(MAX_CONFLICT_RETRIES)
    raise TransientError(f"{bucket.get_url(key)} changed {MAX_CONFLICT_RETRIES} times during this sync. Sync again.")


def serialize_document(document: StoredDocument) -> bytes:
    return document.model_dump_json(indent=2).encode()


def has_content(summary: ObjectSummary, content: bytes) -> bool:
    """Return whether the ETag in `summary` is the MD5 of `content`, as for a small object without KMS encryption."""
    return summary.etag.strip('"') == hashlib.md5(content, usedforsecurity=False).hexdigest()


def read_catalog(data_paths: DataPaths, bucket: Bucket) -> tuple[Catalog, str | None]:
    key = get_object_key(data_paths, data_paths.catalog)
    if not (stored_object := bucket.read_object(key)):
        return Catalog(), None
    catalog = Catalog.parse(stored_object[0], bucket.get_url(key))
    table_paths = (path for release in catalog.releases for path in list_release_paths(data_paths, release))
    for path in (*table_paths, *list_history_paths(data_paths, catalog)):
        get_object_key(data_paths, path)  # rejects an unsafe path before retention or the gold/ mirror uses the path
    return catalog, stored_object[1]


@dataclass(frozen=True)
class MonthlyDocumentStore[Document: StoredDocument]:
    """A document type with one file per month. In a conflict, the copy with the greater sort key is kept."""

    model: type[Document]
    get_directory: Callable[[DataPaths], Path]
    get_sort_key: Callable[[Document], Any]

    def get_path(self, data_paths: DataPaths, month: Month) -> Path:
        return self.get_directory(data_paths) / f"{month}.json"

    def is_newer(self, document: Document, reference: Document | None) -> bool:
        return reference is None or bool(self.get_sort_key(document) > self.get_sort_key(reference))

    def read(self, data_paths: DataPaths, bucket: Bucket, month: Month) -> tuple[Document | None, str | None]:
        key = get_object_key(data_paths, self.get_path(data_paths, month))
        if not (stored_object := bucket.read_object(key)):
            return None, None
        document = self.model.parse(stored_object[0], bucket.get_url(key))
        for partition in document.list_partitions(data_paths) if isinstance(document, Manifest) else ():
            for path in (partition.directory, *partition.paths):
                get_object_key(data_paths, path)
        return document, stored_object[1]

    def read_remote_documents(
        self, data_paths: DataPaths, bucket: Bucket
    ) -> dict[Month, tuple[Document | None, str | None]]:
        """Return each month's document and ETag, with one listing and one request per changed document."""
        directory = get_object_key(data_paths, self.get_directory(data_paths))
        documents: dict[Month, tuple[Document | None, str | None]] = {}
        for key, summary in bucket.list_objects(directory).items():
            stem = key.removeprefix(f"{directory}/").removesuffix(".json")
            if not (key.endswith(".json") and MONTH_PATTERN.fullmatch(stem)):
                continue
            path = self.get_path(data_paths, month := Month(stem))
            content = path.read_bytes() if path.exists() else None
            if content and has_content(summary, content):
                documents[month] = self.model.parse(content, path), summary.etag
            else:
                documents[month] = self.read(data_paths, bucket, month)
        return documents


MANIFESTS = MonthlyDocumentStore(
    Manifest, lambda data_paths: data_paths.manifests, lambda document: document.updated_at or document.started_at
)
ATTEMPTS = MonthlyDocumentStore(
    RunAttempt,
    lambda data_paths: data_paths.attempts,
    lambda document: (document.started_at, document.state != "running"),
)
