"""Open the indexes that a name query reads: those of the release, or temporary ones of a few rows."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from rfb_assets.indexes.block_store import BlockStore
from rfb_assets.indexes.file_reader import CorruptIndexError
from rfb_assets.indexes.lookup_index import IndexStore, discard_index, write_lines, write_names
from rfb_assets.indexes.name_index import CorruptNameIndexError, NameIndex
from rfb_assets.indexes.progress import show_progress
from rfb_assets.queries.engine import ReleaseDatabase
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.names.finder import NameSource
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql
from rfb_assets.storage.catalog import REGISTRY, Release
from rfb_assets.storage.files import get_file_signature

# Indexing this many rows takes about two seconds, so a smaller release needs no index on disk.
MAX_TEMPORARY_ROWS = 300_000


def open_ready_source(session: QuerySession) -> NameSource | None:
    """Return the indexes of every row of the session's release, or None if building them would take long."""
    if source := open_stored_source(session.database):
        return source
    if session.release.row_counts[REGISTRY] > MAX_TEMPORARY_ROWS:
        return None
    return session.database.cache.get_or_compute("name_source", lambda: create_temporary_source(session, REGISTRY))


def open_stored_source(database: ReleaseDatabase) -> NameSource | None:
    """Return the release's indexes on disk, if they exist. They are reopened if another process rebuilt them."""
    store, release = IndexStore(database.settings), database.release
    directories = store.get_name_directory(release), store.get_directory(release)
    signatures = tuple(map(get_file_signature, directories))
    sources: dict[object, NameSource] = database.cache.get_or_compute("stored_name_sources", dict)
    if source := sources.get(signatures):
        return source
    sources.clear()
    if not all(signatures):
        return None
    try:
        source = sources[signatures] = NameSource(NameIndex(directories[0]), BlockStore(directories[1]))
    except CorruptIndexError as error:
        _discard_source(store, release, error)
    return source


def build_stored_source(session: QuerySession) -> NameSource:
    """Build the release's indexes and return them. A session with a timeout cannot wait, so it gets an error."""
    store, release = IndexStore(session.settings), session.release
    if _is_current(session):
        if session.deadline.seconds is not None:
            _start_build(session)
            message = (
                f"The name index of {release.month} is not built yet, which takes about five minutes. "
                "Retry then, or search within a municipio. If this persists, run `rfb index` to see the cause."
            )
            raise AnswerError(Code.UNAVAILABLE, message)
        store.build_with_progress(release)
    if not (source := open_stored_source(session.database)):
        message = f"Release {release.id} is not current, and has no name index. Set municipio, or start a new search."
        raise AnswerError(Code.UNAVAILABLE, message)
    return source


def create_temporary_source(session: QuerySession, establishments: Sql) -> NameSource:
    """Index the rows of the relation `establishments`. The files are deleted with the returned index."""
    directory = Path(tempfile.mkdtemp(dir=session.database.temporary_directory))
    # Both indexes must read the rows in one order, which only a table guarantees.
    table = session.create_table("indexed", t"from {establishments:sql} order by cnpj_completo")
    row_count = session.count_rows(f"from {table}")
    (name_directory := directory / "names").mkdir()
    with show_progress(2 * row_count) if row_count > MAX_TEMPORARY_ROWS else nullcontext(int) as on_rows:
        write_lines(session, [table], directory, on_rows)
        write_names(session, [table], block_store := BlockStore(directory), name_directory, on_rows)
    session.execute(f"drop table {table}")
    weakref.finalize(index := NameIndex(name_directory), shutil.rmtree, directory, ignore_errors=True)
    return NameSource(index, block_store)


def select_indexed_session(session: QuerySession) -> QuerySession:
    """Return `session`, or one on the previous release while a server builds the current release's name index."""
    if session.deadline.seconds is None or not _is_current(session) or open_ready_source(session):
        return session
    gold, store = session.gold, IndexStore(session.settings)
    for release in reversed(gold.catalog.releases):
        if not release.is_rolled_back and store.is_built(release) and release.has_registry(gold.data_paths):
            _start_build(session)
            return session.open_for_release(release)
    return session


def retry_if_corrupt[T](session: QuerySession, function: Callable[[], T]) -> T:
    """Call `function`. If it finds an index corrupt, delete that index and call it again."""
    try:
        return function()
    except CorruptIndexError as error:
        _discard_source(IndexStore(session.settings), (session.database.base or session.database).release, error)
        return function()


def _is_current(session: QuerySession) -> bool:
    return session.release.id == session.gold.catalog.require_current(session.gold.data_paths).id


def _discard_source(store: IndexStore, release: Release, error: CorruptIndexError) -> None:
    is_name_index = isinstance(error, CorruptNameIndexError)
    discard_index(store.get_name_directory(release) if is_name_index else store.get_directory(release), error)


def _start_build(session: QuerySession) -> None:
    """Start one background build for the release. It exits at once if another process is building."""
    store = IndexStore(session.settings)
    session.database.cache.get_or_compute("index_build", lambda: store.start_build(session.release))
