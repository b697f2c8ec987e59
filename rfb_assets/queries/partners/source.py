"""The partners that a session may read: all of them, only the legal entities, or none."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from string.templatelib import Template
from typing import Self

from rfb_assets.identifiers import get_bucket
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.queries.sql_builder import Sql, build_in_condition
from rfb_assets.sql_files import format_sql, load_sql
from rfb_assets.storage.duckdb_sql import build_parquet_scan, quote_literal
from rfb_assets.storage.restricted import (
    PARTNER_BRIDGE,
    PARTNER_TABLE,
    PERSON_INDEX,
    REJECTED_PARTNERS,
    find_restricted_tables,
    has_partners,
)

CORPORATE_PARTNER = 1
OMITTED_NAME = "NOME OMITIDO"
# Above this count, a semi join is faster than a list of constants that skips row groups.
MAX_CONSTANT_ROOTS = 200
MAX_SUMMARY_PARTNERS = 100  # A spreadsheet's cell holds 32,767 characters.


class PartnerGap(StrEnum):
    """A reason why a company may have more partners than those listed. The values are shown in results."""

    NOT_LOADED = "SÓCIOS NÃO CARREGADOS (RFB_SOCIOS)"
    PAST_MONTH = "SÓCIOS INDISPONÍVEIS EM MÊS ANTERIOR"
    PERSONS_WITHHELD = "PESSOAS FÍSICAS E ESTRANGEIROS NÃO EXIBIDOS"
    UNREADABLE = "HÁ SÓCIO COM REGISTRO ILEGÍVEL"


GAP_NOTES = {
    PartnerGap.NOT_LOADED: "Partners are not loaded for this month, so they are unknown. RFB_SOCIOS=true loads them.",
    PartnerGap.PAST_MONTH: "Partners are known only for the current month.",
    PartnerGap.PERSONS_WITHHELD: (
        "Only corporate partners are listed. Persons and foreigners are in the restricted table, which is read only "
        "by its owner, on the machine that built the release, and never with RFB_API_PUBLICA=true."
    ),
    PartnerGap.UNREADABLE: "RFB published a partner of this company in a record that could not be read.",
}


@dataclass(frozen=True)
class PartnerSource:
    session: QuerySession
    is_loaded: bool
    restricted_tables: dict[str, list[Path]]  # empty if persons are withheld

    @classmethod
    def from_session(cls, session: QuerySession) -> Self:
        is_loaded = has_partners(session.release) and not session.database.reconstruction
        shows_persons = is_loaded and not session.settings.rfb_api_publica
        tables = find_restricted_tables(session.gold.data_paths, session.release) if shows_persons else {}
        return cls(session, is_loaded, tables)

    @property
    def gap(self) -> PartnerGap | None:
        """The gap that applies to every company."""
        if not self.is_loaded:
            return PartnerGap.PAST_MONTH if self.session.database.reconstruction else PartnerGap.NOT_LOADED
        return None if self.restricted_tables else PartnerGap.PERSONS_WITHHELD

    def find_gap(self, root: str) -> PartnerGap | None:
        return self.gap or (PartnerGap.UNREADABLE if root in self.get_unreadable_roots() else None)

    def get_unreadable_roots(self) -> frozenset[str]:
        def fetch_roots() -> frozenset[str]:
            relation = self.session.database.get_relation(REJECTED_PARTNERS)
            return frozenset(filter(None, self.session.fetch_values(f"select cnpj_raiz from {relation}")))

        return (
            self.session.database.cache.get_or_compute(REJECTED_PARTNERS, fetch_roots)
            if self.is_loaded
            else frozenset()
        )

    def get_relation(self, buckets: Collection[int] = ()) -> str:
        """Return the partners, with the restricted table's columns. It may omit those outside `buckets`."""
        if not self.restricted_tables:
            bridge = self.session.database.get_relation(PARTNER_BRIDGE)
            return f"({format_sql(__name__, 'corporate_partners', bridge=bridge)})"
        paths = self.restricted_tables[PARTNER_TABLE]
        return build_parquet_scan(*([paths[bucket] for bucket in sorted(buckets)] or paths))

    def get_person_index(self) -> str:
        return build_parquet_scan(*self.restricted_tables[PERSON_INDEX])

    def select_by_roots(self, roots: Collection[str]) -> Template:
        """Return a query of the partners of `roots`."""
        return (
            t"from {self.get_relation(set(map(get_bucket, roots))):sql} where {build_in_condition('cnpj_raiz', roots)}"
        )

    def fetch_partners(self, root: str) -> list[Row]:
        """Return the partners of `root` with the label of each role, companies first."""
        if not self.is_loaded:
            return []
        return self.session.fetch_rows(t"{_add_labels(self.select_by_roots([root]))} order by tipo_socio, nome_socio")

    def select_summary_column(self, establishments: str) -> str:
        """Return the table `establishments` with the column `socios`, which lists each company's partners as text."""
        if self.gap and not self.is_loaded:
            return f"(select *, {quote_literal(self.gap)} as socios from {establishments})"
        roots = self.session.fetch_values(
            f"select distinct cnpj_raiz from {establishments} limit {MAX_CONSTANT_ROOTS + 1}"
        )
        partners: Sql = (
            self.select_by_roots(roots)
            if len(roots) <= MAX_CONSTANT_ROOTS
            else f"from {self.get_relation()} semi join {establishments} using (cnpj_raiz)"
        )
        summaries = self.session.create_table(
            "partner_summaries",
            load_sql(
                __name__,
                "partner_summaries",
                partners=_add_labels(partners),
                rejected_partners=self.session.database.get_relation(REJECTED_PARTNERS),
                omitted_name=OMITTED_NAME,
                unreadable_text=PartnerGap.UNREADABLE.value,
                max_count=MAX_SUMMARY_PARTNERS,
            ),
        )
        text = (
            f"concat_ws('; ', partners_text, {quote_literal(self.gap)})"
            if self.gap
            else "coalesce(partners_text, 'NENHUM')"
        )
        return f"""(
            select * exclude (partners_text), {text} as socios
            from {establishments} left join {summaries} using (cnpj_raiz))"""


def _add_labels(partners: Sql) -> Template:
    return t"""
        select partners.*, coalesce(roles.descricao, qualificacao_socio) as desc_qualificacao_socio
        from ({partners:sql}) as partners
        left join (from codigos_rfb where lista = 'qualificacoes') as roles on qualificacao_socio = roles.codigo"""
