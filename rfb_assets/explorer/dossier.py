"""The dossier: everything on an establishment's page, and its company's branches, as one standalone HTML file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rfb_assets.explorer.language import LOCALES, PORTUGUESE
from rfb_assets.explorer.request_context import LANGUAGE_PARAMETER, RequestContext
from rfb_assets.explorer.views.establishments import fetch_page_variables, look_up_establishments
from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.output_files.writers import atomic_output, validate_output_path
from rfb_assets.queries.session import QuerySession

DOSSIER_SUFFIXES = (".html", ".htm")
MAX_BRANCH_COUNT = 10_000


@dataclass(frozen=True, repr=False)
class Dossier:
    cnpj: str
    html: str  # has no script, link or external resource

    @classmethod
    def from_cnpj(cls, session: QuerySession, cnpj: str, language: str = PORTUGUESE) -> Self:
        """Return the dossier of the establishment `cnpj`, or of the head office if `cnpj` is a root."""
        if language not in LOCALES:
            message = f"Expected a supported language, got '{language}'."
            raise AnswerError(Code.INVALID, message, LANGUAGE_PARAMETER, LOCALES)
        record, *other_records = look_up_establishments(session, cnpj, filiais=False).fetch_rows()
        if other_records:
            raise AnswerError(Code.INVALID, f"Expected one CNPJ or root, got {1 + len(other_records)}.", "cnpj")
        cnpj = record["cnpj_completo"]
        # The dots mark the text as a root, even if it is also a CNPJ without its leading zeros.
        company = look_up_establishments(session, f"{cnpj[:2]}.{cnpj[2:5]}.{cnpj[5:ROOT_LENGTH]}")
        branches = session.fetch_rows(t"""
            select *, count(*) over () as branch_count from ({company.query:sql})
            order by eh_matriz desc, situacao = 'ATIVA' desc, cnpj_completo limit {MAX_BRANCH_COUNT}""")
        context = RequestContext(query={LANGUAGE_PARAMETER: [language]}, is_standalone=True)
        variables = fetch_page_variables(session, context, record)
        variables |= {"branches": branches, "branch_count": branches[0]["branch_count"]}
        return cls(cnpj, context.render_template("dossier.html", session.release, **variables))


def write_dossier(session: QuerySession, cnpj: str, output_path: Path, language: str) -> Dossier:
    validate_output_path(output_path, session.gold, DOSSIER_SUFFIXES)
    dossier = Dossier.from_cnpj(session, cnpj, language)
    with atomic_output(output_path) as temporary_path:
        temporary_path.write_text(dossier.html, encoding="utf-8")
    return dossier
