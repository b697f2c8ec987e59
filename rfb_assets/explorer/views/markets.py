"""The market views: the home page, a market's ranking, a municipality's gaps, the study and the comparison."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Self

from fastapi import APIRouter
from starlette.responses import HTMLResponse, RedirectResponse, Response

from rfb_assets.explorer.comparison import flatten_comparison, render_comparison
from rfb_assets.explorer.dependencies import run_in_session
from rfb_assets.explorer.downloads import build_attachment_headers, build_records_table, create_spreadsheet_response
from rfb_assets.explorer.maps import build_map
from rfb_assets.explorer.report import Report
from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.explorer.study import build_map_regions, render_study
from rfb_assets.queries.definitions import COMPARE, GAPS, STUDY, WHERE, QueryDefinition
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.market.competitors import COMPETITOR_LISTS, select_competitor_list
from rfb_assets.queries.market.ranking import build_ranking_with_table
from rfb_assets.queries.market.requests import GapsRequest, WhereRequest
from rfb_assets.queries.market.results import Market, MarketStudy, Municipality
from rfb_assets.queries.market.suppliers import select_supplier_list
from rfb_assets.queries.result import LazyTable
from rfb_assets.queries.session import QuerySession

MUNICIPALITY_PAGE_SIZE = 20
MAX_MAP_LABEL_COUNT = 6  # more labels would cover the municipalities' fill colors
MARKET_PAGE_SIZE = 20
MAX_FILE_KEY_LENGTH = 36
EXAMPLES = ("padaria", "farmácia", "academia", "pet shop", "salão de beleza", "oficina mecânica")

# A study holds these lists in full. Competitors and suppliers are truncated, so their spreadsheets run a query.
STUDY_LISTS: dict[str, Callable[[MarketStudy], Sequence[object]]] = {
    "bairros": lambda study: study.concorrentes.por_bairro,
    "portes": lambda study: study.concorrentes.por_porte,
    "anos": lambda study: study.anos,
    "arredores": lambda study: study.arredores.municipios,
    "sobrevivencia": lambda study: [
        {"area": group.area, "mei": group.mei, **vars(rate)}
        for group in study.sobrevivencia
        for rate in group.horizontes
    ],
}
LIST_NAMES = (*STUDY_LISTS, *COMPETITOR_LISTS, "fornecedores")

router = APIRouter()


@dataclass(frozen=True)
class Pagination[Row]:
    rows: Sequence[Row]
    number: int
    page_count: int
    first_position: int  # the 1-based position of the page's first row

    @classmethod
    def from_rows(cls, rows: Sequence[Row], page_size: int, context: RequestContext) -> Self:
        """Return the page of `rows` that the `pagina` parameter selects.

        The page number is clamped, because a shared URL may come from a month with more rows.
        """
        page_count = max(1, math.ceil(len(rows) / page_size))
        number = min(context.get_page_number(), page_count)
        offset = (number - 1) * page_size
        return cls(rows[offset : offset + page_size], number, page_count, offset + 1)


@router.get("/")
@run_in_session(quick=True)
def show_home(session: QuerySession, context: RequestContext) -> Response:
    return HTMLResponse(context.render_template("home.html", session.release, examples=EXAMPLES))


@router.get("/mercado")
@run_in_session()
def show_market(session: QuerySession, context: RequestContext) -> Response:
    ranking = WHERE.execute(session, context.parse_request(WhereRequest, limit=None))
    page = Pagination.from_rows(ranking.municipios, MUNICIPALITY_PAGE_SIZE, context)
    labels = [
        (municipality, f"{municipality.posicao}. {municipality.municipio}")
        for municipality in page.rows[:MAX_MAP_LABEL_COUNT]
        if municipality.posicao
    ]
    center_labels = [(ranking.centro, ranking.centro.municipio)] if ranking.centro else []
    choropleth = build_map(
        build_map_regions(context, ranking.mercado, ranking.municipios), [*center_labels, *labels], ranking.centro
    )
    states = session.execute("""
        select distinct sigla_uf, nome_uf from dim_municipio where sk_municipio <> -1 order by remove_accents(nome_uf)
    """)
    variables = {"ranking": ranking, "page": page, "choropleth": choropleth, "states": dict(states.fetchall())}
    return HTMLResponse(context.render_template("market.html", session.release, **variables))


@router.get("/mercado/planilha")
@run_in_session()
def download_market(session: QuerySession, context: RequestContext) -> Response:
    ranking, table = build_ranking_with_table(session, context.parse_request(WhereRequest, limit=None))
    return create_spreadsheet_response(table, "onde abrir", _get_file_stem(ranking.mercado), *ranking.ufs)


@router.get("/cidade")
@run_in_session()
def show_municipality(session: QuerySession, context: RequestContext) -> Response:
    gaps = GAPS.execute(session, context.parse_request(GapsRequest))
    page = Pagination.from_rows(gaps.mercados, MARKET_PAGE_SIZE, context)
    return HTMLResponse(context.render_template("municipality.html", session.release, gaps=gaps, page=page))


@router.get("/cidade/planilha")
@run_in_session()
def download_municipality(session: QuerySession, context: RequestContext) -> Response:
    gaps = GAPS.execute(session, context.parse_request(GapsRequest))
    rows = [vars(gap) | {"mercado": gap.mercado.nome, "cnaes": ",".join(gap.mercado.codes)} for gap in gaps.mercados]
    return create_spreadsheet_response(build_records_table(session, rows), "negocios", gaps.municipio.municipio)


@router.get("/estudo")
@run_in_session()
def show_study(session: QuerySession, context: RequestContext) -> Response:
    """Return the study page. Unless the URL has `cnae` and exactly one `municipio`, redirect to another view."""
    match "cnae" in context.query, len(context.query.get("municipio", [])):
        case True, 1:
            return HTMLResponse(render_study(context, _execute_case_query(session, context, STUDY), session.release))
        case True, 0:
            return RedirectResponse(
                context.build_current_url("/mercado", raio=None, fornecedores=None), HTTPStatus.SEE_OTHER
            )
        case True, _:
            return RedirectResponse(context.build_current_url("/comparar"), HTTPStatus.SEE_OTHER)
        case False, 0:
            return RedirectResponse(context.build_url("/"), HTTPStatus.SEE_OTHER)
        case _:
            return RedirectResponse(context.build_current_url("/cidade"), HTTPStatus.SEE_OTHER)


@router.get("/estudo/relatorio")
@run_in_session()
def download_study_report(session: QuerySession, context: RequestContext) -> Response:
    study = _execute_case_query(session, context, STUDY)
    return _create_report_response(Report(study, session.release, context.language.code), "estudo")


@router.get("/estudo/planilha")
@run_in_session()
def download_study_spreadsheet(session: QuerySession, context: RequestContext) -> Response:
    if (list_name := context.get_parameter("lista")) not in LIST_NAMES:
        raise AnswerError(Code.INVALID, f"Expected the name of a study list, got '{list_name}'.", "lista", LIST_NAMES)
    study = _execute_case_query(session, context, STUDY)
    if list_name in COMPETITOR_LISTS:
        table = LazyTable(session, select_competitor_list(study, list_name))
    elif list_name == "fornecedores" and study.fornecedores:
        table = LazyTable(session, select_supplier_list(session, study))
    else:
        table = build_records_table(session, STUDY_LISTS[list_name](study) if list_name in STUDY_LISTS else [])
    return create_spreadsheet_response(table, list_name, _get_file_stem(study.mercado, study.municipio))


@router.get("/comparar")
@run_in_session()
def show_comparison(session: QuerySession, context: RequestContext) -> Response:
    return HTMLResponse(render_comparison(context, _execute_case_query(session, context, COMPARE), session.release))


@router.get("/comparar/relatorio")
@run_in_session()
def download_comparison_report(session: QuerySession, context: RequestContext) -> Response:
    comparison = _execute_case_query(session, context, COMPARE)
    return _create_report_response(Report(comparison, session.release, context.language.code), "comparacao")


@router.get("/comparar/planilha")
@run_in_session()
def download_comparison_spreadsheet(session: QuerySession, context: RequestContext) -> Response:
    comparison = _execute_case_query(session, context, COMPARE)
    table = build_records_table(session, flatten_comparison(comparison))
    return create_spreadsheet_response(table, "comparacao", _get_file_stem(comparison.mercado, *comparison.municipios))


def _execute_case_query[Result](
    session: QuerySession, context: RequestContext, definition: QueryDefinition[Any, Result]
) -> Result:
    """Execute `definition`. Require `cnae` and `municipio`, which would default to the configured case study."""
    for field in ("cnae", "municipio"):
        if field not in context.query:
            raise AnswerError(Code.INVALID, f"The URL has no {field} parameter, which this page requires.", field)
    return definition.execute(session, context.parse_request(definition.request))


def _create_report_response(report: Report, name_prefix: str) -> Response:
    stem = _get_file_stem(report.study.mercado, *report.municipalities)
    return HTMLResponse(report.html, headers=build_attachment_headers(".html", report.release, name_prefix, stem))


def _get_file_stem(market: Market, *municipalities: Municipality) -> str:
    """Return a file stem for `market` and `municipalities`.

    The market's key is truncated, so that a long list of codes leaves room for the names.
    """
    return " ".join([market.chave[:MAX_FILE_KEY_LENGTH], *(municipality.municipio for municipality in municipalities)])
