"""The supplier check of a list: its findings, most serious first, and a workbook with a summary of them."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Self

from rfb_assets.explorer.labels import format_name
from rfb_assets.explorer.language import Language
from rfb_assets.explorer.sources import SourceStatus, describe_registry_source, describe_sanction_sources
from rfb_assets.identifiers import format_cnpj
from rfb_assets.queries.cnpj import LookupStatus
from rfb_assets.queries.result import LazyTable, SummarySection
from rfb_assets.queries.session import Row
from rfb_assets.sql_files import load_sql

MAX_FINDING_COUNT = 1000


@dataclass(frozen=True)
class SupplierFinding:
    name: str
    reason: str
    cnpj: str  # empty for an entry that has no record
    line: int
    has_alert: bool  # False if the entry could not be checked


@dataclass(frozen=True)
class SupplierCheck:
    """A CNPJ that is on several lines is counted and listed once."""

    findings: list[SupplierFinding]  # at most MAX_FINDING_COUNT
    alert_count: int
    unverified_count: int
    sources: list[SourceStatus]
    day: date

    @classmethod
    def from_table(cls, table: LazyTable, language: Language) -> Self:
        """Return the check of `table`, which is the result of a lookup."""
        session = table.session
        rows = session.fetch_rows(
            load_sql(__name__, "supplier_findings", lookup_rows=table.query, row_limit=MAX_FINDING_COUNT)
        )
        return cls(
            [_build_finding(row, language) for row in rows],
            rows[0]["alert_count"] if rows else 0,
            rows[0]["unverified_count"] if rows else 0,
            [describe_registry_source(session, language), *describe_sanction_sources(session, language)],
            session.database.sanctions.today,
        )

    def build_workbook_table(self, table: LazyTable, counts: dict[str, int], language: Language) -> LazyTable:
        """Return `table` with `alerta` first and a summary sheet. `counts` has the number of lines for each label."""
        _ = language.gettext
        finding_rows = [
            (finding.name, finding.reason, format_cnpj(finding.cnpj), finding.line) for finding in self.findings
        ]
        sections = [
            SummarySection((_("Verificação de fornecedores"), language.format_date(self.day)), list(counts.items())),
            SummarySection((_("Fonte"), _("Situação")), [(source.name, source.description) for source in self.sources]),
        ]
        if finding_rows:
            sections.append(SummarySection((_("Empresa"), _("Motivo"), "CNPJ", _("Linha")), finding_rows))
        if len(finding_rows) < self.alert_count + self.unverified_count:
            sections.append(SummarySection((_("Estes são os primeiros. A aba dados traz todos."),), []))
        table = table.wrap_query(lambda query: t"select alerta, * exclude (alerta) from ({query:sql})")
        assert table.layout
        return replace(table, layout=replace(table.layout, summary=sections))


def _build_finding(row: Row, language: Language) -> SupplierFinding:
    _, reasons = language.gettext, [row["alerta"]]
    if row["resultado"] in (LookupStatus.FOUND, LookupStatus.REMOVED):
        name = format_name(row["razao_social"] or row["nome"], language)
    else:
        name = row["entrada"] or _("Linha %(linha)s", linha=row["linha"])
        reasons.append(_("Fora do cadastro") if row["resultado"] == LookupStatus.NOT_FOUND else row["observacao"])
    reason = "; ".join(filter(None, reasons))
    return SupplierFinding(str(name), reason, row["cnpj_completo"] or "", row["linha"], bool(row["alerta"]))
