"""Fetch and read IBGE's census income file, from its HTTPS directory index or from a local directory."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from rfb_assets.errors import RfbError
from rfb_assets.sources.download_cache import translate_disk_errors
from rfb_assets.sources.policy import MIB, DownloadPolicy

INCOME_FILE_GLOB = "Agregados_por_municipios_renda_responsavel_BR*_csv.zip"
# The file name of the first edition has no revision date.
INCOME_FILE_PATTERN = re.compile(r"Agregados_por_municipios_renda_responsavel_BR(?:_(?P<date>[0-9]{8}))?_csv\.zip")
# The size limit in bytes for the index page, the zip and its CSV. The CSV has one short row for each of 5,570
# municipalities.
MAX_BYTES = 16 * MIB


def select_newest_revision(texts: Iterable[str]) -> str | None:
    """Return the income file name with the latest revision date that occurs in `texts`, or None."""
    matches = (match for text in texts for match in INCOME_FILE_PATTERN.finditer(text))
    newest = max(matches, key=lambda match: match["date"] or "", default=None)
    return newest[0] if newest else None


def find_income_zip(directory: Path) -> Path | None:
    file_name = select_newest_revision(path.name for path in directory.glob(INCOME_FILE_GLOB) if path.is_file())
    return directory / file_name if file_name else None


def download_income_zip(index_url: str, output_directory: Path, policy: DownloadPolicy) -> Path:
    """Download the newest revision that `index_url` lists. Only the file name is taken from the page, never a link."""
    from rfb_assets.sources.http_client import HttpClient, RetryableHttpError

    client = HttpClient(index_url, "IBGE_ORIGEM", "Check IBGE_ORIGEM.", policy)

    def get_content(file_name: str = "") -> bytes:
        url = client.url.copy_with(path=f"{client.url.path.rstrip('/')}/{file_name}")
        with client.open_session() as session, client.send_request(session, "GET", url) as response:
            return b"".join(client.iter_bounded_chunks(response, MAX_BYTES, policy.listing_timeout_s))

    def download_newest_revision() -> tuple[str, bytes]:
        if not (file_name := select_newest_revision([get_content().decode("latin-1")])):
            raise RetryableHttpError(
                f"the index lists no {INCOME_FILE_GLOB}: expected at least one such file at IBGE_ORIGEM"
            )
        if not zipfile.is_zipfile(io.BytesIO(content := get_content(file_name))):
            raise RetryableHttpError(f"{file_name} is not a complete zip")
        return file_name, content

    operation = f"download the income file from {client.location}"
    file_name, content = client.call_with_retries(
        download_newest_revision, operation, max_attempts=policy.bd_max_attempts, timeout_s=policy.bd_retry_timeout_s
    )
    with translate_disk_errors(path := output_directory / file_name):
        path.write_bytes(content)
    return path


def read_zipped_csv(zip_path: Path) -> str:
    """Return the text of the only CSV in one of IBGE's zips, which are ISO-8859-1."""
    try:
        with zipfile.ZipFile(zip_path) as archive:
            members = [member for member in archive.infolist() if member.filename.lower().endswith(".csv")]
            if len(members) != 1:
                raise RfbError(f"{zip_path.name}: expected one CSV member, got {len(members)}.")
            if (size := members[0].file_size) > MAX_BYTES:
                raise RfbError(f"{zip_path.name}: expected a CSV of at most {MAX_BYTES:,} bytes, got {size:,}.")
            with archive.open(members[0]) as member:
                return member.read(MAX_BYTES + 1).decode("latin-1")
    # RuntimeError is zipfile's error for an encrypted member or an unsupported compression method.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise RfbError(f"{zip_path.name} cannot be read as a zip: {error}.") from error
