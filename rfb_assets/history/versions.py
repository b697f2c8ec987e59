"""Read row versions, and reconstruct the registry of a release from that of another release.

Each comparison of two releases stores both sides of every row that differs, so it can be applied in either direction.
Every `condition` here is an SQL condition on `cnpj_completo`, `cnpj_raiz` or `fatia`. The SQL needs the shared macros.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rfb_assets.history.columns import DATED_COLUMNS, REGISTRY_COLUMNS, STORED_COLUMNS, STREET_COLUMNS, WEIGHTED_COLUMNS
from rfb_assets.sql_files import format_sql
from rfb_assets.storage.catalog import Catalog, FeedPartition, Release
from rfb_assets.storage.duckdb_sql import build_parquet_scan
from rfb_assets.storage.migrations import get_unknown_columns, mask_outdated_versions, restrict_to_known_columns
from rfb_assets.storage.paths import DataPaths

BEFORE, AFTER = "anterior", "novo"
# A reconstructed row's `posicao` is at least this number, which no row of a registry file reaches.
FIRST_RECONSTRUCTED_POSITION = 100_000_000


@dataclass(frozen=True)
class VersionStep:
    """One comparison of a chain. `near_side` is the value of `lado` for the release nearer to the chain's start."""

    feed: FeedPartition
    near_side: str = BEFORE


@dataclass(frozen=True)
class VersionChain:
    """The comparisons that lead from one release to another."""

    data_paths: DataPaths
    steps: Sequence[VersionStep]
    # If True, a street is hidden in every step unless the last version of its establishment shows it.
    hides_streets: bool = True
    street_table: str | None = None  # a table of `select_visible_streets`, to read instead of the files

    @property
    def has_streets(self) -> bool:
        return all(step.feed.has_streets(self.data_paths) for step in self.steps)

    def select_stored_rows(self, condition: str = "true") -> str:
        """Return the rows of gold's files, with the index of their `step` and `is_near`. They have no street."""
        queries = (
            f"""select *, {index} as step, lado = '{step.near_side}' as is_near
            from {build_parquet_scan(step.feed.get_versions_path(self.data_paths))} where {condition}"""
            for index, step in enumerate(self.steps)
        )
        return f"({' union all '.join(queries)})"

    def select_versions(self, condition: str = "true") -> str:
        """Return the rows of `select_stored_rows` with their streets."""
        streets = (
            f"""select *, {index} as step
            from {build_parquet_scan(step.feed.get_streets_path(self.data_paths))} where {condition}"""
            for index, step in enumerate(self.steps)
            if step.feed.has_streets(self.data_paths)
        )
        query = format_sql(
            __name__,
            "versions_with_streets",
            stored_rows=self.select_stored_rows(condition),
            streets=self.street_table or f"({' union all '.join(streets) or 'select 0 as step limit 0'})",
            hides_streets=str(self.hides_streets),
        )
        return mask_outdated_versions([step.feed for step in self.steps], f"({query})")

    def select_visible_streets(self) -> str:
        """Return the streets of `select_versions`, in the form of `street_table`."""
        return f"""(
            select cnpj_completo, step, lado, registro, bairro, {", ".join(STREET_COLUMNS)}
            from {self.select_versions()}
            where coalesce({", ".join(STREET_COLUMNS)}) is not null or starts_with_street_type(bairro)
        )"""

    def select_changed_keys(self, condition: str = "true") -> str:
        """Return each CNPJ that differs in any step, with the first such step and a position that is unique."""
        query = format_sql(
            __name__,
            "changed_keys",
            stored_rows=self.select_stored_rows(condition),
            first_position=str(FIRST_RECONSTRUCTED_POSITION),
        )
        return f"({query})"

    def select_earlier_rows(self, condition: str = "true") -> str:
        """Return the rows of the chain's first release that differ in any step, with `posicao`."""
        return f"""(
            select {", ".join(STORED_COLUMNS)}, posicao
            from (from {self.select_versions(condition)} where is_near and registro = 'publicado')
            join {self.select_changed_keys(condition)} using (fatia, cnpj_completo, step)
        )"""

    def select_rejected_records(self) -> str:
        """Return the table `registros_rejeitados` of the chain's first release."""
        rows = VersionChain(self.data_paths, self.steps[:1]).select_stored_rows()
        return f"""(
            select entidade_rejeitada as entidade, cnpj_raiz, ordem_rejeitada as cnpj_ordem
            from {rows} where is_near and registro = 'rejeitado'
        )"""


@dataclass(frozen=True)
class Reconstruction:
    """The registry of `release`, as that of `base` with the versions of `chain` applied."""

    release: Release
    base: Release
    chain: VersionChain

    def select_registry(self, base_rows: str, condition: str = "true", extra_columns: Sequence[str] = ()) -> str:
        """Return the reconstructed rows that match `condition`. `base_rows` are the rows of `base` that match it."""
        if not self.chain.steps:
            return base_rows
        return self.replace_rows(
            base_rows,
            self.chain.select_changed_keys(condition),
            self.chain.select_earlier_rows(condition),
            extra_columns,
        )

    def replace_rows(self, base_rows: str, keys: str, earlier_rows: str, extra_columns: Sequence[str] = ()) -> str:
        """Return `base_rows` with `earlier_rows` in place of the CNPJs in `keys`."""
        unchanged_rows = f"from {base_rows} anti join {keys} using (fatia, cnpj_completo)"
        return self.complete_rows(f"({unchanged_rows} union all by name from {earlier_rows})", extra_columns)

    def select_weighted_rows(self, base_rows: str) -> str:
        """Return rows of WEIGHTED_COLUMNS whose `peso` sums to the reconstructed registry's row count in any group.

        This is faster than `select_registry`, because it does not read the keys of `base_rows`.
        """
        columns = ", ".join(WEIGHTED_COLUMNS)
        return f"""(
            select {columns}, 1 as peso from {base_rows}
            union all
            select {columns}, if(is_near, 1, -1) from {self.chain.select_stored_rows("registro = 'publicado'")}
        )"""

    def complete_rows(self, rows: str, extra_columns: Sequence[str] = ()) -> str:
        """Return `rows`, which have the stored columns, with the registry's columns and then `extra_columns`."""
        rows = add_dated_columns(rows, f"date '{self.release.reference_date}'", extra_columns)
        return restrict_to_known_columns(self.chain.data_paths, self.release, rows)


def add_dated_columns(rows: str, as_of: str, extra_columns: Sequence[str] = ()) -> str:
    """Return `rows` with the registry's columns as of the SQL date `as_of`, and then `extra_columns`."""
    columns = (
        f"{DATED_COLUMNS[name].format(as_of=as_of)} as {name}" if name in DATED_COLUMNS else name
        for name in (*REGISTRY_COLUMNS, *extra_columns)
    )
    return f"(select {', '.join(columns)} from {rows})"


def build_visible_chain(data_paths: DataPaths, catalog: Catalog, first_month: str = "") -> VersionChain:
    """Return the versions that gold has, from those of `first_month` on."""
    feeds = (catalog.get_feed_partition(month) for month in catalog.months if month >= first_month)
    return VersionChain(data_paths, [VersionStep(feed) for feed in feeds if feed and feed.has_versions(data_paths)])


def find_reconstruction(
    data_paths: DataPaths,
    catalog: Catalog,
    release: Release,
    is_base: Callable[[Release], bool],
    *,
    is_for_query: bool = True,
) -> Reconstruction | None:
    """Return the shortest chain from `release` to a release that satisfies `is_base`, or None if there is none.

    If `is_for_query` is true, the chain has only visible comparisons, because each establishment's last version in it
    decides whether its street is hidden. Otherwise it hides no street, and has any comparison whose streets are intact.
    """
    visible_feeds = list(map(catalog.get_feed_partition, catalog.months))
    pending, visited_keys = deque([(release, list[VersionStep]())]), {release.registry_key}
    while pending:
        reached, steps = pending.popleft()
        if base := next(filter(is_base, catalog.list_equivalent_releases(reached)), None):
            chain = VersionChain(data_paths, steps, hides_streets=is_for_query)
            return Reconstruction(_limit_to_chain_version(release, steps), base, chain)
        for step, neighbor in list_steps(data_paths, catalog, reached):
            is_usable = step.feed in visible_feeds if is_for_query else step.feed.has_streets(data_paths)
            if is_usable and neighbor.registry_key not in visited_keys:
                visited_keys.add(neighbor.registry_key)
                pending.append((neighbor, [*steps, step]))
    return None


def list_steps(data_paths: DataPaths, catalog: Catalog, release: Release) -> list[tuple[VersionStep, Release]]:
    """Return each intact comparison of the registry of `release`, with the release on its other side."""
    releases = {candidate.id: candidate for candidate in catalog.releases}
    release_ids = {candidate.id for candidate in catalog.list_equivalent_releases(release)}
    return [
        (VersionStep(feed, side), releases[far_id])
        for feed in reversed(catalog.feed_partitions)
        for side, near_id, far_id in (
            (BEFORE, feed.before_release_id, feed.after_release_id),
            (AFTER, feed.after_release_id, feed.before_release_id),
        )
        if near_id in release_ids and far_id in releases and feed.has_versions(data_paths)
    ]


def _limit_to_chain_version(release: Release, steps: Sequence[VersionStep]) -> Release:
    """Return `release` with the oldest transform version of `steps`, if that version did not store every column."""
    versions = (step.feed.versions.registry_version for step in steps if step.feed.versions)
    oldest = release.model_copy(update={"transform_version": min([release.transform_version, *versions])})
    return oldest if get_unknown_columns(oldest) else release
