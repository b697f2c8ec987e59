"""The lookup index, which is one release's registry keyed by CNPJ, and the store that holds it and the name index.

Both are caches, and may be deleted at any time.
"""

import logging
import multiprocessing
import shutil
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import orjson
from filelock import FileLock, Timeout

from rfb_assets.errors import RfbError
from rfb_assets.identifiers import BUCKET_COUNT
from rfb_assets.indexes.block_store import BlockStore, write_blocks
from rfb_assets.indexes.file_reader import CorruptIndexError
from rfb_assets.indexes.name_index import NAME_COLUMNS_SQL, NameIndex, write_name_index
from rfb_assets.indexes.partner_index import PARTNER_SQL, PartnerIndex, Record, write_partner_index
from rfb_assets.indexes.progress import ProgressCallback, show_progress
from rfb_assets.indexes.record_codec import RECORD_SQL, RecordDecoder, split_line
from rfb_assets.logging_setup import log_to_stderr
from rfb_assets.queries.engine import ReleaseDatabase
from rfb_assets.queries.partners.graph import HeadOffice
from rfb_assets.queries.partners.source import PartnerSource
from rfb_assets.queries.session import QuerySession
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import REGISTRY, RELEASE_ID, TRANSFORM_VERSION, Catalog, Release
from rfb_assets.storage.files import compute_digest, create_empty_directory, get_disk_usage
from rfb_assets.storage.gold import GoldSnapshot
from rfb_assets.storage.macros import read_shared_macros

if TYPE_CHECKING:
    import pyarrow as pa

log = logging.getLogger(__name__)

# Increment this version when the format of the index files changes.
FORMAT_VERSION = 4
TEMPORARY_SUFFIX = ".novo"
LOOKUP_BYTES_PER_ROW, NAME_BYTES_PER_ROW = 82, 26
BUILD_MEMORY_BYTES = 300 * 10**6
BUILD_THREAD_COUNT = 2
BATCH_ROW_COUNT = 2**15
BUCKET_RELATIONS = [f"(from {REGISTRY} where fatia = {bucket})" for bucket in range(BUCKET_COUNT)]  # in CNPJ order


class LookupIndex:
    def __init__(self, release: Release, directory: Path, settings: Settings) -> None:
        self.partners = PartnerIndex(directory, release, settings)
        self.release, self.directory, self.block_store = release, directory, BlockStore(directory)
        try:
            self.decoder = RecordDecoder(**orjson.loads((directory / "labels.json").read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise CorruptIndexError(error) from error

    def decode_record(self, line: bytes) -> Record:
        return self.partners.annotate_record(self.decoder.decode_record(line))

    def find_municipalities(self, roots: Sequence[str]) -> set[int]:
        return {
            self.decoder.get_municipality_key(line) for root in roots for line in self.block_store.iter_by_prefix(root)
        }

    def find_head_offices(self, roots: Collection[str]) -> dict[str, HeadOffice]:
        """Return the head office of each of `roots` that is registered, or else its first branch."""
        head_offices = {}
        for root in roots:
            # Nearly every head office has the order 0001, and a chain may have thousands of other lines.
            for prefix in (f"{root}0001", root):
                rows = (split_line(line.decode()) for line in sorted(self.block_store.iter_by_prefix(prefix)))
                if row := max(rows, key=lambda row: row["eh_matriz"], default=None):
                    head_offices[root] = HeadOffice(
                        row["cnpj_completo"], row["razao_social"] or None, row["alerta"] or None
                    )
                    if row["eh_matriz"] == "1":
                        break
        return head_offices


@cache
def _get_index_name() -> str:
    """Return the index's directory name, a digest that changes with the record format and the privacy macros."""
    return f"indice-{compute_digest(FORMAT_VERSION, RECORD_SQL, PARTNER_SQL, TRANSFORM_VERSION, read_shared_macros())}"


@dataclass(frozen=True)
class IndexStore:
    """The indexes of a data directory, shared by worker processes. A file lock allows one build at a time."""

    settings: Settings

    @property
    def root(self) -> Path:
        return self.settings.rfb_pasta_indice or self.settings.data_paths.derived

    def get_directory(self, release: Release) -> Path:
        return self.root / release.id / _get_index_name()

    def get_name_directory(self, release: Release) -> Path:
        return self.root / release.id / f"{_get_index_name()}-nomes"

    def list_directories(self, release: Release) -> list[Path]:
        return [self.get_directory(release), self.get_name_directory(release)]

    def is_built(self, release: Release) -> bool:
        return all(directory.exists() for directory in self.list_directories(release))

    def open_index(self, release: Release) -> LookupIndex | None:
        if not (directory := self.get_directory(release)).exists():
            return None
        try:
            return LookupIndex(release, directory, self.settings)
        except CorruptIndexError as error:
            discard_index(directory, error)
            return None

    def create_lock(self, *, blocking: bool = False) -> FileLock:
        return FileLock(self.root / ".indice.lock", blocking=blocking)

    def remove_stale_indexes(self, keep: Collection[Release]) -> bool:
        """Remove partial indexes, and indexes of releases not in `keep`. Return False if a build holds the lock."""
        retained_directories = {directory for release in keep for directory in self.list_directories(release)}
        try:
            with self.create_lock():
                for directory in self._list_index_directories() - retained_directories:
                    shutil.rmtree(directory, ignore_errors=True)  # Windows cannot delete open files.
                    with suppress(OSError):
                        directory.parent.rmdir()
        except Timeout:
            return False
        return True

    def remove_partial_index(self, release: Release) -> None:
        """Remove the temporary directory that a killed build of `release` left."""
        for directory in self.list_directories(release):
            if (temporary_directory := directory.with_suffix(TEMPORARY_SUFFIX)).exists():
                with suppress(OSError), self.create_lock():  # filelock's Timeout, an OSError, means a build is running.
                    shutil.rmtree(temporary_directory)

    def start_build(self, release: Release) -> BaseProcess:
        """Build the index of `release` in a child process, so that the build uses neither the server's GIL nor heap."""
        process = multiprocessing.get_context("spawn").Process(
            target=_run_build_process, args=(self, release, _get_index_name()), daemon=True
        )
        process.start()
        return process

    def build_index(self, release: Release, on_rows: ProgressCallback = int, *, blocking: bool = False) -> None:
        """Build each index that `release` lacks, if `release` is current.

        If another build is running, wait for it if `blocking` is set, and otherwise do nothing.
        """
        with (
            suppress(Timeout),
            self.create_lock(blocking=blocking),
            GoldSnapshot.acquire(self.settings.data_paths) as gold,
        ):
            if gold.release.id != release.id:
                return
            lookup_directory, name_directory = self.list_directories(release)

            def write_lookup_index(session: QuerySession, directory: Path) -> None:
                (directory / "labels.json").write_bytes(orjson.dumps(RecordDecoder.from_session(session)))
                write_lines(session, BUCKET_RELATIONS, directory, on_rows)
                write_partner_index(PartnerSource.from_session(session), directory)

            def write_name_files(session: QuerySession, directory: Path) -> None:
                write_names(session, BUCKET_RELATIONS, BlockStore(lookup_directory), directory, on_rows)

            if not self.open_index(release):
                self._write_atomically(gold, "lookup", lookup_directory, LOOKUP_BYTES_PER_ROW, write_lookup_index)
            try:
                if not self._has_valid_name_index(release):
                    self._write_atomically(gold, "name", name_directory, NAME_BYTES_PER_ROW, write_name_files)
            except CorruptIndexError as error:
                discard_index(lookup_directory, error)
                raise RfbError("the lookup index was corrupt, and was deleted; build the indexes again") from error

    def build_with_progress(self, release: Release) -> None:
        """Build each index that `release` lacks, with a progress bar, and remove those of other releases."""
        missing_count = sum(not directory.exists() for directory in self.list_directories(release))
        try:
            with show_progress(missing_count * release.row_counts[REGISTRY]) as on_rows:
                self.build_index(release, on_rows, blocking=True)
            if self.is_built(release):
                self.remove_stale_indexes(keep=[release])
        except (RfbError, OSError) as error:
            cause = str(error).rstrip(".")
            message = f"Cannot build the indexes in {self.root}: {cause}. RFB_PASTA_INDICE can name another directory."
            raise RfbError(message) from error

    def replace_existing_indexes(self) -> None:
        """Build the current release's indexes if any release has one, and then remove those of the others."""
        release = Catalog.read(self.settings.data_paths).current
        if release and not self.is_built(release) and self._list_index_directories():
            self.build_index(release)
            if self.is_built(release):
                self.remove_stale_indexes(keep=[release])

    def _list_index_directories(self) -> set[Path]:
        return {path for path in self.root.glob("*/indice-*") if RELEASE_ID.fullmatch(path.parent.name)}

    def _has_valid_name_index(self, release: Release) -> bool:
        if (directory := self.get_name_directory(release)).exists():
            try:
                NameIndex(directory)
            except CorruptIndexError as error:
                discard_index(directory, error)
        return directory.exists()

    def _write_atomically(
        self,
        gold: GoldSnapshot,
        index_type: str,
        directory: Path,
        bytes_per_row: int,
        write_files: Callable[[QuerySession, Path], None],
    ) -> None:
        index_bytes, start_time = gold.release.row_counts[REGISTRY] * bytes_per_row, time.monotonic()
        if (free_bytes := shutil.disk_usage(self.root).free) < 2 * index_bytes:
            raise RfbError(
                f"expected {2 * index_bytes / 1e9:.1f} GB of free disk space, twice the index size, "
                f"got {free_bytes / 1e9:.1f} GB"
            )
        log.info("Building the %s index of %s.", index_type, gold.release.month)
        temporary_directory = create_empty_directory(directory.with_suffix(TEMPORARY_SUFFIX))
        thread_count = min(BUILD_THREAD_COUNT, self.settings.duckdb_threads)
        try:
            # DuckDB spills inside the directory, so removing a killed build's directory removes the spill files.
            database = ReleaseDatabase(gold, self.settings, BUILD_MEMORY_BYTES, thread_count, temporary_directory)
            with database.open_session() as session:
                write_files(session, temporary_directory)
            shutil.rmtree(database.temporary_directory, ignore_errors=True)
            temporary_directory.rename(directory)
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)
        megabytes, seconds = get_disk_usage(directory) / 1e6, time.monotonic() - start_time
        log.info("The %s index is ready: %.0f MB, in %.0f s.", index_type, megabytes, seconds)


def discard_index(directory: Path, error: Exception) -> None:
    log.warning("The index in %s is corrupt (%s) and will be rebuilt.", directory, error)
    shutil.rmtree(directory, ignore_errors=True)


def warn_index_unavailable(index_store: IndexStore, error: Exception) -> None:
    log.warning(
        "Cannot build the indexes in %s: %s. Without them, lookups are slow and a name search needs a municipality. "
        "RFB_PASTA_INDICE can name another directory.",
        index_store.root,
        str(error).rstrip("."),
    )


def _run_build_process(index_store: IndexStore, release: Release, index_name: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C, the server terminates this process.
    log_to_stderr()
    try:
        if index_name != _get_index_name():  # The server would never find this index, and would rebuild it forever.
            raise RfbError("rfb-assets was upgraded while the server was running; restart the server")
        index_store.build_index(release)
    except (RfbError, OSError, duckdb.Error) as error:
        warn_index_unavailable(index_store, error)
        sys.exit(1)


def write_lines(session: QuerySession, relations: Sequence[str], directory: Path, on_rows: ProgressCallback) -> None:
    """Write the block store of the rows of `relations`, which are in CNPJ order, to `directory`."""
    batch_lists = (_read_batches(session, f"chr(10) || {RECORD_SQL}", relation, on_rows) for relation in relations)
    write_blocks(directory, ((batch.column(0) for batch in batches) for batches in batch_lists))


def write_names(
    session: QuerySession, relations: Sequence[str], block_store: BlockStore, directory: Path, on_rows: ProgressCallback
) -> None:
    """Write the name index of `relations` to `directory`. `write_lines` wrote the same rows to `block_store`."""
    batches = (batch for relation in relations for batch in _read_batches(session, NAME_COLUMNS_SQL, relation, on_rows))
    write_name_index(directory, batches, block_store)


def _read_batches(
    session: QuerySession, columns: str, relation: str, on_rows: ProgressCallback
) -> Iterator[pa.RecordBatch]:
    query = f"select {columns} from {relation} where regexp_full_match(cnpj_completo, '[0-9A-Z]{{14}}')"
    for batch in session.connection.sql(query).to_arrow_reader(BATCH_ROW_COUNT):
        session.deadline.raise_if_expired()
        yield batch
        on_rows(len(batch))
