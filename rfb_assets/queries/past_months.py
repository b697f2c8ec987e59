"""Open a session on any released month. A past month's registry is the current one with row versions applied."""

from contextlib import ExitStack

from rfb_assets.history.versions import Reconstruction, add_dated_columns, find_reconstruction
from rfb_assets.month import Month
from rfb_assets.queries.engine import ReleaseDatabase
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.release_cache import ReleaseCache
from rfb_assets.queries.sanctions_snapshot import SanctionsSnapshot
from rfb_assets.queries.session import QueryDeadline, QuerySession
from rfb_assets.storage.catalog import REGISTRY, Catalog, Release
from rfb_assets.storage.rejects import REJECTED_RECORDS

MAX_SUGGESTED_MONTHS = 5


class HistoricalMonthDatabase(ReleaseDatabase):
    """A past month, as a schema of views in the database `base`. Its dimensions are those of `base`."""

    base: ReleaseDatabase
    reconstruction: Reconstruction

    def __init__(self, base: ReleaseDatabase, reconstruction: Reconstruction) -> None:
        vars(self).update(vars(base))
        self.base, self.reconstruction, self.release = base, reconstruction, reconstruction.release
        self._schema = f"month_{self.release.month.replace('-', '_')}"
        # This object is not cached, because a reference cycle would keep the release locked.
        self.cache, self.sanctions = base.cache.get_or_compute(self._schema, self._create_schema)

    def _create_schema(self) -> tuple[ReleaseCache, SanctionsSnapshot]:
        chain = self.reconstruction.chain
        registry = self.reconstruction.replace_rows(
            "main.registry_with_positions", "changed_keys", "earlier_rows", ["posicao"]
        )
        with self.connection.cursor() as cursor:
            cursor.execute(f"""
                drop schema if exists {self._schema} cascade;
                create schema {self._schema};
                set search_path = '{self._schema},main';
                create macro ref() as date '{self.release.reference_date}';
                create view changed_keys as from {chain.select_changed_keys()};
                create view earlier_rows as
                from {add_dated_columns(chain.select_earlier_rows(), "ref()", ["posicao"])};
                create view registry_with_positions as from {registry};
                create view {REGISTRY} as select * exclude (posicao) from registry_with_positions""")
            return ReleaseCache(), SanctionsSnapshot(cursor, self.settings, is_current_month=False)

    def get_relation(self, table: str) -> str:
        if table == REJECTED_RECORDS:
            return self.reconstruction.chain.select_rejected_records()
        return REGISTRY if table == REGISTRY else self.base.get_relation(table)

    def create_session(self, deadline: QueryDeadline, resources: ExitStack) -> QuerySession:
        session = super().create_session(deadline, resources)
        session.execute(f"set search_path = '{self._schema},main'")
        return session


def open_month(session: QuerySession, month: str | None) -> QuerySession:
    """Return a session on the released `month`, or `session` itself if `month` is None or its own month."""
    if month in (None, session.release.month):
        return session
    database = session.database.base or session.database
    catalog, data_paths = database.gold.catalog, database.gold.data_paths
    if not (release := catalog.months.get(Month(month))):
        raise AnswerError(
            Code.UNKNOWN, f"{month} has not been released.", "month", _list_nearest_months(catalog, month)
        )
    if release.id == database.release.id:
        return session.open_sibling(database)
    if reconstruction := _find_chain(database, release):
        past_session = session.open_sibling(HistoricalMonthDatabase(database, reconstruction))
        past_session.find_municipalities = session.find_municipalities
        return past_session
    database.gold.require_intact_versions(release.month.add_months(1))
    feeds = {later: catalog.get_feed_partition(later) for later in catalog.months if later > month}
    # The files of `release` contain streets that are now masked, so they are read only if a feed lacks versions.
    pending_months = (
        later for later, feed in feeds.items() if not feed or (feed.versions and not catalog.has_exact_versions(later))
    )
    if pending_month := next(pending_months, None):
        message = (
            f"{pending_month} has not been compared with the month before it. Run `rfb run --month {pending_month}`."
        )
        raise AnswerError(Code.NOT_COMPUTED, message, "month")
    if release.is_intact(data_paths) and not all(feed and feed.versions for feed in feeds.values()):
        return session.open_for_release(release)
    message = (
        f"The registry of {month} was pruned, and row versions do not reach back to it. `rfb changes` still has its "
        f"changes, and `rfb run --month {month}..{database.release.month}` rebuilds it while RFB has the files."
    )
    months = [str(earlier.month) for earlier in catalog.months.values() if _find_chain(database, earlier)]
    raise AnswerError(Code.UNKNOWN, message, "month", months[:MAX_SUGGESTED_MONTHS])


def _find_chain(database: ReleaseDatabase, release: Release) -> Reconstruction | None:
    gold = database.gold
    return find_reconstruction(gold.data_paths, gold.catalog, release, lambda base: base.id == database.release.id)


def _list_nearest_months(catalog: Catalog, month: str) -> list[str]:
    """Return the last released months up to `month`, or the first ones if there is none."""
    earlier_months = [str(released) for released in catalog.months if released < month]
    return earlier_months[-MAX_SUGGESTED_MONTHS:] or list(map(str, catalog.months))[:MAX_SUGGESTED_MONTHS]
