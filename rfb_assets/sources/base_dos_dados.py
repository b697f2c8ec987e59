"""Fetch the reference tables from the Base dos Dados API, from IBGE or from a local directory."""

import gzip
import zlib
from base64 import b64encode
from pathlib import Path

from rfb_assets.errors import RfbError
from rfb_assets.settings import Settings, is_url
from rfb_assets.source_schemas import BD_TABLES, INCOME_TABLE, BdTable
from rfb_assets.sources import ibge
from rfb_assets.sources.download_cache import translate_disk_errors
from rfb_assets.sources.policy import DEFAULT_POLICY, MIB, DownloadPolicy
from rfb_assets.storage.files import atomic_write, compute_sha256
from rfb_assets.storage.manifest import Manifest

ERROR_HINT = "Try again later, or point BD_ORIGEM at a directory of <table>.csv.gz files."


def get_origin(settings: Settings, table: BdTable) -> str | None:
    """Return the URL or directory that `table` is read from, or None if it has no source."""
    return settings.income_source if table is INCOME_TABLE else settings.bd_origem


def fetch_bd_table(
    settings: Settings, table: BdTable, output_directory: Path, policy: DownloadPolicy = DEFAULT_POLICY
) -> Path:
    """Return the path of `table`'s source file: IBGE's zip, or a `.csv.gz` with a valid gzip stream.

    A local file is used in place, and a remote file is downloaded to `output_directory`.
    """
    file_name, origin = f"{table.name}.csv.gz", get_origin(settings, table)
    if origin is None:
        raise RfbError("IBGE_ORIGEM is not set, and IBGE is not contacted when BD_ORIGEM is a custom URL.")
    if is_url(origin):
        if table is INCOME_TABLE:
            return ibge.download_income_zip(origin, output_directory, policy)
        return _download_table(origin, table, output_directory / file_name, policy)
    if not (path := _find_local_file(settings, table)):
        if table is INCOME_TABLE:
            raise RfbError(f"{origin} contains neither IBGE's {ibge.INCOME_FILE_GLOB} nor {file_name}.")
        raise RfbError(
            f"{Path(origin, file_name)} does not exist. BD_ORIGEM must be a URL, or a directory with {file_name}."
        )
    if path.suffix == ".gz" and (gzip_error := _find_gzip_error(path, policy)):
        raise RfbError(f"{path} {gzip_error}. Replace the file with a valid .csv.gz.")
    return path


def hash_local_file(settings: Settings, table: BdTable) -> str | None:
    """Return the SHA-256 of the table's file, if its origin is a directory that contains it."""
    path = _find_local_file(settings, table)
    return compute_sha256(path) if path else None


def find_changed_bd_tables(settings: Settings, manifest: Manifest) -> list[str]:
    """Return the names of the tables whose local file's SHA-256 differs from the SHA-256 in `manifest`."""
    recorded_sha256_by_table = {name: None for name, table in BD_TABLES.items() if table.is_optional} | {
        name: snapshot.rejected_sha256 if snapshot.fallback_reason else snapshot.sha256
        for name, snapshot in manifest.bd.items()
    }
    return [
        name
        for name, table in BD_TABLES.items()
        if name in recorded_sha256_by_table
        and hash_local_file(settings, table) not in (None, recorded_sha256_by_table[name])
    ]


def _find_local_file(settings: Settings, table: BdTable) -> Path | None:
    origin = get_origin(settings, table)
    if origin is None or is_url(origin):
        return None
    if (path := Path(origin, f"{table.name}.csv.gz")).is_file():
        return path
    return ibge.find_income_zip(Path(origin)) if table is INCOME_TABLE else None


def _download_table(origin: str, table: BdTable, path: Path, policy: DownloadPolicy) -> Path:
    from rfb_assets.sources.http_client import HttpClient, RetryableHttpError

    client = HttpClient(origin, "BD_ORIGEM", ERROR_HINT, policy)
    query = {"p": table.dataset, "q": table.table, "d": "true", "s": "free"}
    url = client.url.copy_merge_params({key: b64encode(value.encode()).decode() for key, value in query.items()})

    def download_once(partial_path: Path) -> None:
        with (
            client.open_session() as session,
            client.send_request(session, "GET", url) as response,
            partial_path.open("wb") as file,
        ):
            file.writelines(client.iter_bounded_chunks(response, policy.bd_max_bytes, policy.bd_download_timeout_s))
        # The API sends no Content-Length, so only the gzip trailer detects a truncated response.
        if gzip_error := _find_gzip_error(partial_path, policy):
            raise RetryableHttpError(f"the response body {gzip_error}")

    operation = f"download table {table.name} from {client.location}"
    with translate_disk_errors(path), atomic_write(path) as partial_path:
        client.call_with_retries(
            lambda: download_once(partial_path),
            operation,
            max_attempts=policy.bd_max_attempts,
            timeout_s=policy.bd_retry_timeout_s,
        )
    return path


def _find_gzip_error(path: Path, policy: DownloadPolicy) -> str | None:
    """Return why `path` is not a complete, non-empty gzip stream, or None if it is one."""
    try:
        with gzip.open(path) as stream:
            while stream.read(MIB):
                if stream.tell() > policy.bd_max_inflated_bytes:
                    raise RfbError(
                        f"{path}: expected at most {policy.bd_max_inflated_bytes:,} decompressed bytes, "
                        f"got at least {stream.tell():,}. Check BD_ORIGEM."
                    )
            return None if stream.tell() else "is empty"
    except (OSError, EOFError, zlib.error) as error:
        return f"is not a complete gzip file ({error})"
