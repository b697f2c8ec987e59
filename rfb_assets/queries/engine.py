"""The query engine: one in-memory database for each release, shared by every thread."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Self

import duckdb

from rfb_assets.errors import RfbError
from rfb_assets.history.versions import Reconstruction
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.macros import MACROS
from rfb_assets.queries.release_cache import ReleaseCache
from rfb_assets.queries.sanctions_snapshot import SanctionsSnapshot
from rfb_assets.queries.session import QueryDeadline, QuerySession
from rfb_assets.settings import Settings
from rfb_assets.storage.catalog import REGISTRY
from rfb_assets.storage.duckdb_sql import build_parquet_scan, connect_duckdb, disable_progress_bar
from rfb_assets.storage.files import get_temporary_directory
from rfb_assets.storage.gold import EVOLVING_SCHEMA_TABLES, GoldSnapshot
from rfb_assets.storage.macros import read_shared_macros
from rfb_assets.storage.migrations import migrate_table, select_added_table

# With this DuckDB memory limit, a query's process stays under 2 GB, including allocations outside the limit.
MAX_MEMORY_BYTES = 1200 * 10**6
MAX_THREADS = 8
DIMENSIONS = ("dim_municipio", "dim_cnae", "dim_natureza_juridica", "dim_porte", "dim_situacao_cadastral")
CODES_TABLE = "codigos_rfb"


class ReleaseDatabase:
    """An in-memory DuckDB over one release. The release stays locked until this object is garbage-collected."""

    # Both are set only for a past month, whose registry is that of `base` with row versions applied.
    base: ReleaseDatabase | None = None
    reconstruction: Reconstruction | None = None

    def __init__(
        self,
        gold: GoldSnapshot,
        settings: Settings,
        memory_limit: int | None = None,
        threads: int | None = None,
        temporary_root: Path | None = None,
    ) -> None:
        self.gold, self.release, self.settings = gold, gold.release, settings
        self.cache = ReleaseCache()
        self.memory_limit = memory_limit or min(settings.duckdb_memory_limit, MAX_MEMORY_BYTES)
        self.threads = threads or min(settings.duckdb_threads, MAX_THREADS)
        # The data directory may be read-only, so DuckDB spills to the temporary directory.
        self.temporary_directory = Path(
            tempfile.mkdtemp(prefix="rfb-", dir=temporary_root or get_temporary_directory())
        )
        weakref.finalize(self, shutil.rmtree, self.temporary_directory, ignore_errors=True)
        self.connection = connect_duckdb(
            memory_limit=f"{self.memory_limit:d}B",
            threads=self.threads,
            temp_directory=str(self.temporary_directory / "spill"),
        )
        self.connection.execute(f"""
            set global enable_external_file_cache = false;
            set global parquet_metadata_cache = true;
            {read_shared_macros()};
            {MACROS};
            create macro ref() as date '{self.release.reference_date}'""")
        self.create_tables()

    def create_tables(self) -> None:
        # Joins run as written: the registry streams on the left, and is never a hash join's build side.
        self.connection.execute("set global disabled_optimizers = 'join_order,build_side_probe_side'")
        is_current_month = self.release.month == self.gold.catalog.require_current(self.gold.data_paths).month
        self.sanctions = SanctionsSnapshot(self.connection, self.settings, is_current_month=is_current_month)
        for table in (*DIMENSIONS, CODES_TABLE):
            self.connection.execute(f"create table {table} as from {self.get_relation(table)}")
        files = (
            f"(select *, file_row_number as posicao from {build_parquet_scan(*self.gold.get_table_paths(REGISTRY))})"
        )
        with_positions = migrate_table(self.gold.data_paths, self.release, REGISTRY, files)
        self.connection.execute(f"""
            create view {REGISTRY} as from {self.get_relation(REGISTRY)};
            create view registry_with_positions as from {with_positions}""")

    def get_relation(self, table: str) -> str:
        """Return the SQL relation of the gold table `table`, migrated to the current version."""
        if added_table := select_added_table(self.gold.data_paths, self.release, table):
            return added_table
        files = build_parquet_scan(*self.gold.get_table_paths(table), by_name=table in EVOLVING_SCHEMA_TABLES)
        return migrate_table(self.gold.data_paths, self.release, table, files)

    def open_for_release(self, gold: GoldSnapshot) -> Self:
        return type(self)(gold, self.settings, self.memory_limit, self.threads)

    @contextmanager
    def open_session(self, timeout_s: float | None = None) -> Iterator[QuerySession]:
        deadline = QueryDeadline(timeout_s)
        try:
            with ExitStack() as resources, ExitStack() as watchdog:
                if timeout_s is not None:
                    watchdog.enter_context(deadline.enforce())
                yield self.create_session(deadline, resources)
        except (duckdb.Error, OSError, MemoryError) as error:  # Arrow reports DuckDB's errors as OSError
            if deadline.is_expired:
                raise deadline.error from error
            if isinstance(error, duckdb.OutOfMemoryException | MemoryError):
                message = f"Out of memory: the query's memory limit is {self.memory_limit // 10**6:,} MB."
                raise AnswerError(Code.TOO_LARGE, f"{message} Narrow the query, or free some memory.") from error
            raise

    def create_session(self, deadline: QueryDeadline, resources: ExitStack) -> QuerySession:
        connection = disable_progress_bar(resources.enter_context(self.connection.cursor()))
        deadline.connections.append(connection)
        return QuerySession(self, connection, deadline, resources)


class QueryEngine:
    """Opens sessions on a data directory. Each session reads the release that is current when it opens."""

    def __init__(self, settings: Settings, memory_limit: int | None = None, threads: int | None = None) -> None:
        self.settings, self._resource_limits = settings, (memory_limit, threads)
        self._lock = threading.Lock()
        self._database: ReleaseDatabase | None = None

    def open_session(self, timeout_s: float | None = None) -> AbstractContextManager[QuerySession]:
        return self.get_database().open_session(timeout_s)

    def get_snapshot(self) -> GoldSnapshot:
        return self.get_database().gold

    def get_cached_sanctions(self) -> SanctionsSnapshot:
        """Return the sanctions of the last `get_database` call, without checking the data directory for changes."""
        return (self._database or self.get_database()).sanctions

    def get_database(self) -> ReleaseDatabase:
        with self._lock:
            try:
                if self._database and self._database.gold.is_current() and self._database.sanctions.is_current():
                    self._database.gold.require_intact()
                else:
                    self._database = ReleaseDatabase(
                        GoldSnapshot.acquire(self.settings.data_paths),
                        self.settings,
                        *self._resource_limits,
                    )
            except RfbError as error:
                raise AnswerError(Code.UNAVAILABLE, str(error)) from error
            return self._database

    def close(self) -> None:
        """Drop the reference to the release. Open sessions finish, and a later session reopens the directory."""
        with self._lock:
            self._database = None


def open_session(gold: GoldSnapshot, settings: Settings) -> AbstractContextManager[QuerySession]:
    """Open a session on a new database, for a process that executes a single query."""
    return ReleaseDatabase(gold, settings).open_session()
