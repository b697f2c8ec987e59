"""The record of each changed establishment before and after its month: what a filter on the change feed matches."""

from collections.abc import Sequence
from dataclasses import dataclass

from rfb_assets.history.columns import STORED_COLUMNS
from rfb_assets.history.feed_reader import build_feed_scan
from rfb_assets.history.versions import add_dated_columns, build_visible_chain
from rfb_assets.month import Month
from rfb_assets.queries.record import fetch_establishments_by_root
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sql_builder import Sql
from rfb_assets.sql_files import format_sql
from rfb_assets.storage.duckdb_sql import quote_literal

STATE_COLUMNS = f"mes_referencia, lado, {', '.join(STORED_COLUMNS)}"


@dataclass
class ChangeStates:
    """The states of `months`. Each has the registry's columns, `mes_referencia` and `lado`."""

    session: QuerySession
    months: Sequence[Month]

    def __post_init__(self) -> None:
        gold = self.session.gold
        gold.require_intact_versions(self.months[0])
        self.chain = build_visible_chain(gold.data_paths, gold.catalog, self.months[0])
        self.months_without_versions = [
            month for month in self.months if (feed := gold.catalog.get_feed_partition(month)) and not feed.versions
        ]
        # The current records of the establishments that changed in `months_without_versions`.
        self.current_records = "(from main.estabelecimentos limit 0)"

    def fetch_current_records(self, feed_condition: Sql) -> None:
        """Fetch the records that replace the missing versions, for the feed rows that match `feed_condition`."""
        if self.months_without_versions:
            changes = t"{self._select_unversioned_feed():sql} where {feed_condition:sql}"
            roots = t"select upper(cnpj_completo[:8]) from {changes}"
            self.current_records = fetch_establishments_by_root(self.session, roots)

    def select_states(self, condition: str = "true") -> str:
        """Return the states that match `condition`, which is on `cnpj_completo` or `cnpj_raiz`."""
        queries = []
        if self.chain.steps:
            queries.append(f"""
                select {STATE_COLUMNS} from {self.chain.select_versions(condition)}
                where comparado and mes_referencia <= {quote_literal(self.months[-1])}""")
        if self.months_without_versions:
            states = format_sql(
                __name__, "unversioned_states", changes=self._select_unversioned_feed(), records=self.current_records
            )
            queries.append(f"select {STATE_COLUMNS} from ({states}) where {condition}")
        releases = self.session.gold.catalog.months
        dates = ", ".join(f"'{month}': date '{releases[month].reference_date}'" for month in self.months)
        as_of = f"(map {{{dates}}})[mes_referencia]"
        return add_dated_columns(f"({' union all '.join(queries)})", as_of, ["mes_referencia", "lado"])

    def _select_unversioned_feed(self) -> str:
        months = ", ".join(map(quote_literal, self.months_without_versions))
        return f"(from {build_feed_scan(self.session.gold, self.months[0])} where mes_referencia in ({months}))"
