"""The standalone report: the study page or the comparison page as one HTML or Markdown file."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from rfb_assets.explorer.comparison import render_comparison
from rfb_assets.explorer.language import LOCALES, PORTUGUESE
from rfb_assets.explorer.request_context import LANGUAGE_PARAMETER, RequestContext
from rfb_assets.explorer.study import render_study
from rfb_assets.queries.definitions import COMPARE, STUDY
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.market.requests import CompareRequest, StudyRequest
from rfb_assets.queries.market.results import MarketStudy, MunicipalityComparison, RankedMunicipality
from rfb_assets.queries.output_files.writers import atomic_output, validate_output_path
from rfb_assets.queries.session import QuerySession
from rfb_assets.storage.catalog import Release

REPORT_SUFFIXES = (".html", ".htm", ".md")


@dataclass(frozen=True, repr=False)
class Report:
    study: MarketStudy | MunicipalityComparison
    release: Release
    language: str = PORTUGUESE

    def __post_init__(self) -> None:
        if self.language not in LOCALES:
            raise AnswerError(
                Code.INVALID, f"Expected a supported language, got '{self.language}'.", LANGUAGE_PARAMETER, LOCALES
            )

    @classmethod
    def from_request(
        cls, session: QuerySession, request: StudyRequest | CompareRequest, language: str = PORTUGUESE
    ) -> Self:
        result = (
            COMPARE.execute(session, request)
            if isinstance(request, CompareRequest)
            else STUDY.execute(session, request)
        )
        return cls(result, session.release, language)

    @property
    def municipalities(self) -> list[RankedMunicipality]:
        return [*self.study.municipios] if isinstance(self.study, MunicipalityComparison) else [self.study.municipio]

    @cached_property
    def html(self) -> str:
        """Return the report as HTML with no scripts or external resources, so that attachment previews can show it."""
        context = RequestContext(query={LANGUAGE_PARAMETER: [self.language]}, is_standalone=True)
        if isinstance(self.study, MunicipalityComparison):
            return render_comparison(context, self.study, self.release)
        return render_study(context, self.study, self.release)

    @cached_property
    def markdown(self) -> str:
        """Return the report as Markdown. Charts and maps are omitted, since the tables repeat their data."""
        from bs4 import BeautifulSoup
        from markdownify import MarkdownConverter

        page = BeautifulSoup(self.html, "html.parser")
        for element in page.select("head, header, summary, .drawn"):
            element.decompose()
        # CSS puts a detail on its own line, but a Markdown cell cannot contain a line break.
        for detail in page.select("table small:not(:has(*))"):
            detail.string = f"({detail.get_text()})"
        # Line breaks in the template source would become line breaks in Markdown.
        for text_node in page.find_all(string=re.compile("\n")):
            text_node.replace_with(re.sub(r"\s+", " ", text_node))
        text = MarkdownConverter(heading_style="atx", bullets="-", escape_misc=True).convert_soup(page)
        return re.sub(r"\n\s*\n", "\n\n", text).strip() + "\n"

    def _repr_markdown_(self) -> str:
        return self.markdown


def write_report(
    session: QuerySession, request: StudyRequest | CompareRequest, output_path: Path, language: str
) -> Report:
    validate_output_path(output_path, session.gold, REPORT_SUFFIXES)
    report = Report.from_request(session, request, language)
    with atomic_output(output_path) as temporary_path:
        temporary_path.write_text(
            report.markdown if output_path.suffix.lower() == ".md" else report.html, encoding="utf-8"
        )
    return report
