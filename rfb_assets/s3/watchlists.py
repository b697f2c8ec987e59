"""Sync `_listas/`. Of two copies of a JSON document the later revision is kept, and every other file is immutable."""

from pathlib import Path

from rfb_assets.s3.documents import has_content, serialize_document
from rfb_assets.s3.object_keys import SAFE_KEY_PATTERN, get_object_key
from rfb_assets.s3.public_access import PublicAccessFilter
from rfb_assets.s3.transfers import TransferManager
from rfb_assets.settings import Settings
from rfb_assets.storage.documents import RevisedDocument
from rfb_assets.storage.files import atomic_write, list_files


def sync_watchlist_files(transfers: TransferManager, settings: Settings, *, download: bool) -> None:
    """Upload the newer local files if the prefix is private. With `download`, also download the newer objects."""
    data_paths, bucket = transfers.data_paths, transfers.bucket
    paths = {path for path in list_files(data_paths.watchlists) if not path.name.startswith(".")}
    if not (paths or download):
        return
    transfers.refresh_listing(data_paths.watchlists)
    prefix, access_filter = get_object_key(data_paths, data_paths.watchlists), PublicAccessFilter(transfers, settings)
    keys = (key for key in transfers.objects if key.startswith(f"{prefix}/") and SAFE_KEY_PATTERN.fullmatch(key))
    paths |= {data_paths.root / key for key in keys} if download else set()
    # A spreadsheet is transferred before the alert that refers to it, and a selection before its watchlist.
    for path in sorted(paths, key=lambda path: (path.suffix == ".json", path.name == "lista.json", path)):
        key = get_object_key(data_paths, path)
        summary = transfers.objects.get(key)
        if summary and path.exists() and (path.suffix != ".json" or has_content(summary, path.read_bytes())):
            transfers.skipped_keys.add(key)
            continue
        local_content = path.read_bytes() if path.exists() else None
        remote_content, etag = (bucket.read_object(key) if summary else None) or (None, None)
        local_order, remote_order = _get_order(local_content, path), _get_order(remote_content, path)
        if remote_content and remote_order > local_order and download:
            with atomic_write(path) as temporary_path:
                temporary_path.write_bytes(remote_content)
        elif (
            local_content
            and local_order > remote_order
            and any(access_filter.filter_uploadable([path]))
            and bucket.put_if_match(key, local_content, etag)  # after a conflict, the next sync compares the copies
        ):
            transfers.uploaded_sizes[key] = len(local_content)


def _get_order(content: bytes | None, path: Path) -> tuple[float, ...]:
    """Return the sort key of one copy of the file `path`. A missing copy, whose `content` is None, sorts first."""
    if content is None:
        return ()
    if path.suffix != ".json":
        return (0,)
    document = RevisedDocument.parse(content, path)
    return document.revision, document.updated_at.timestamp()


def put_revision(transfers: TransferManager, settings: Settings, path: Path, document: RevisedDocument) -> bool:
    """Upload `document` as `path`, and return False if the bucket already has that revision or a later one."""
    if not any(PublicAccessFilter(transfers, settings).filter_uploadable([path])):
        return True  # no other machine has the watchlist
    key = get_object_key(transfers.data_paths, path)
    content, etag = transfers.bucket.read_object(key) or (None, None)
    if content and RevisedDocument.parse(content, transfers.bucket.get_url(key)).revision >= document.revision:
        return False
    return transfers.bucket.put_if_match(key, serialize_document(document), etag)
