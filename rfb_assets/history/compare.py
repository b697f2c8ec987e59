"""Compare the registries of two months, bucket by bucket. A CNPJ is in the same bucket every month."""

from dataclasses import dataclass
from itertools import batched

import duckdb

from rfb_assets.history.columns import COMPANY_COLUMNS, SIMPLES_COLUMNS, STORED_COLUMNS, STREET_COLUMNS
from rfb_assets.history.coverage import get_comparable_change_types
from rfb_assets.history.versions import AFTER, Reconstruction, VersionChain, VersionStep, list_steps
from rfb_assets.identifiers import BUCKET_COUNT
from rfb_assets.sql_files import format_sql
from rfb_assets.storage.catalog import REGISTRY, Catalog, FeedPartition, Release
from rfb_assets.storage.duckdb_sql import build_parquet_scan, quote_literal
from rfb_assets.storage.migrations import (
    build_spurious_change_condition,
    get_unknown_columns,
    migrate_table,
    select_raw_rejected_records,
)
from rfb_assets.storage.paths import DataPaths
from rfb_assets.storage.rejects import REJECTED_RECORDS

SINGLE_BATCH_MAX_ROWS = 1_000_000


@dataclass(frozen=True)
class RegistryComparison:
    """The comparison of `before` with `after`. `connection` must be new, and have the shared macros."""

    connection: duckdb.DuckDBPyConnection
    data_paths: DataPaths
    catalog: Catalog
    before: Reconstruction
    after: Reconstruction

    @property
    def compared_columns(self) -> str:
        """The columns that identify a version. The root and the bucket follow from the CNPJ."""
        unknown_columns = get_unknown_columns(self.before.release, self.after.release)
        ignored_columns = {"cnpj_raiz", "fatia", *unknown_columns, *(["alerta"] if unknown_columns else [])}
        return ", ".join(name for name in STORED_COLUMNS if name not in ignored_columns)

    def create_versions(self, previous_feed: FeedPartition | None, other_changes: str) -> None:
        """Create the tables `versions` and `digests`. `previous_feed` has the last readable versions of `before`.

        `other_changes` is a query of the changes that the registries do not show. Their companies get versions too, so
        that filters can match them.
        """
        rejected_before, rejected_after = (
            self._select_rejected_records(side.release) for side in self._reconstructions
        )
        self._execute(
            "prepare_comparison",
            rejected_before=rejected_before,
            rejected_after=rejected_after,
            other_changes=other_changes,
        )
        has_other_changes = len(self.connection.table("other_changes")) > 0
        columns = ", ".join(STORED_COLUMNS)
        self.connection.execute(
            f"create table published as select '' as lado, {columns} from {self._select_rows(self.after, (0,))} limit 0"
        )
        # For a month with few rows, query planning takes longer than the comparison, so all buckets form one batch.
        batch_size = 1 if self.after.release.row_counts[REGISTRY] > SINGLE_BATCH_MAX_ROWS else BUCKET_COUNT
        for buckets in batched(range(BUCKET_COUNT), batch_size, strict=True):
            before_rows, after_rows = (self._select_rows(side, buckets) for side in self._reconstructions)
            self._execute(
                "diff_registries",
                before_rows=before_rows,
                after_rows=after_rows,
                compared_columns=self.compared_columns,
                stored_columns=columns,
                has_other_change="cnpj_raiz in (select cnpj_raiz from other_changes)" if has_other_changes else "false",
            )
        self._carry_readable_versions(previous_feed)
        self._execute("collect_versions")

    def create_changes(self) -> None:
        """Create the table `changes` from `versions`."""
        before, after = self.before.release, self.after.release
        self._execute("derive_changes", recent_date=f"date '{before.month.add_months(-1)}-01'")
        self.connection.execute(f"""
            delete from changes
            where tipo not in ({", ".join(map(quote_literal, get_comparable_change_types(before, after)))})
                or {build_spurious_change_condition(before, after)}""")
        self._execute("add_other_changes")

    @property
    def _reconstructions(self) -> tuple[Reconstruction, Reconstruction]:
        return self.before, self.after

    def _execute(self, name: str, **fragments: str) -> None:
        self.connection.execute(format_sql(__name__, name, **fragments))

    def _select_rows(self, side: Reconstruction, buckets: tuple[int, ...]) -> str:
        paths = sorted(side.base.get_registry_paths(self.data_paths))
        files = build_parquet_scan(*(paths[bucket] for bucket in buckets))
        base_rows = migrate_table(self.data_paths, side.base, REGISTRY, files)
        return side.select_registry(base_rows, f"fatia between {buckets[0]} and {buckets[-1]}")

    def _select_rejected_records(self, release: Release) -> str:
        if release.has_table(self.data_paths, REJECTED_RECORDS):
            return build_parquet_scan(release.get_table_path(self.data_paths, REJECTED_RECORDS))
        if steps := [step for step, _ in list_steps(self.data_paths, self.catalog, release)]:
            return VersionChain(self.data_paths, steps).select_rejected_records()
        return select_raw_rejected_records(self.data_paths, release)

    def _carry_readable_versions(self, previous_feed: FeedPartition | None) -> None:
        rows = "(select *, null::varchar as entidade_rejeitada from published limit 0)"
        if previous_feed:
            chain = VersionChain(self.data_paths, [VersionStep(previous_feed, AFTER)], hides_streets=False)
            rows = f"{chain.select_versions()} where is_near and registro = 'ultimo_legivel'"
        self.connection.execute(
            f"create table carried_before as select {', '.join(STORED_COLUMNS)}, entidade_rejeitada from {rows}"
        )
        conditions = {
            **dict.fromkeys(COMPANY_COLUMNS, "lacks_company(b)"),
            **dict.fromkeys(SIMPLES_COLUMNS, "lacks_simples(b)"),
            **dict.fromkeys(STREET_COLUMNS, "keeps_street(a, b)"),
            "bairro": "keeps_street(a, b) and b.bairro is null",
        }
        carried_values = (f"if({condition}, a.{name}, b.{name}) as {name}" for name, condition in conditions.items())
        self._execute("carry_readable_versions", carried_values=", ".join(carried_values))
