"""The views of one establishment's record and timeline, and of a company's establishments."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from rfb_assets.explorer.dependencies import run_in_session
from rfb_assets.explorer.downloads import create_spreadsheet_response
from rfb_assets.explorer.ownership import build_ownership_context
from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.explorer.sources import describe_sanction_sources
from rfb_assets.explorer.timeline import build_timeline
from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.month import Month
from rfb_assets.queries.cnpj import LookupStatus
from rfb_assets.queries.definitions import CHANGES, GROUP, LOOKUP
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.partners.requests import GroupRequest
from rfb_assets.queries.past_months import open_month
from rfb_assets.queries.record import has_rejected_record
from rfb_assets.queries.requests import ChangesRequest, LookupRequest
from rfb_assets.queries.result import LazyTable
from rfb_assets.queries.sanctions import fetch_sanctions
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.queries.sql_builder import build_in_condition
from rfb_assets.storage.migrations import get_unknown_columns

MAX_BRANCH_COUNT = 100

router = APIRouter()


@router.get("/empresa")
@run_in_session()
def show_establishment(session: QuerySession, context: RequestContext) -> Response:
    """Return an establishment's page, or the company's list for a multi-establishment root or `lista=filiais`."""
    table = look_up_establishments(session, context.get_parameter("cnpj"), month=context.get_parameter("month"))
    session, records = table.session, table.limit_rows(MAX_BRANCH_COUNT + 1).fetch_rows()
    if len(records) > 1 or context.get_parameter("lista") == "filiais":
        is_truncated = len(records) > MAX_BRANCH_COUNT
        return HTMLResponse(
            context.render_template(
                "company.html", session.release, establishments=records[:MAX_BRANCH_COUNT], is_truncated=is_truncated
            )
        )
    variables = fetch_page_variables(session, context, records[0])
    return HTMLResponse(context.render_template("establishment.html", session.release, **variables))


def fetch_page_variables(session: QuerySession, context: RequestContext, record: Row) -> dict[str, object]:
    """Return the template variables of the establishment `record`, which its page and its dossier share."""
    months = _list_feed_months(session)
    changes = _select_changes(session, record["cnpj_completo"], months).fetch_rows() if months else []
    return {
        "establishment": record,
        **build_ownership_context(session, record["cnpj_completo"][:ROOT_LENGTH]),
        "sanctions": fetch_sanctions(session, record["cnpj_completo"][:ROOT_LENGTH]),
        "sanction_sources": describe_sanction_sources(session, context.language),
        "today": session.database.sanctions.today,
        "lacks_special_status": "situacao_especial" in get_unknown_columns(session.release),
        "is_partly_unreadable": record["opcao_mei"] is None or _has_rejected_company(session, record),
        "activities": _fetch_secondary_activities(session, record),
        "timeline": build_timeline(record, changes, context.language),
        "has_changes": bool(changes),
        "first_feed_month": months[0] if months else None,
        "released_months": list(reversed(session.gold.catalog.months)),
        "past_month": session.release.month
        if session.release.month < session.gold.catalog.require_current(session.gold.data_paths).month
        else None,
    }


@router.get("/empresa/planilha")
@run_in_session()
def download_establishment(session: QuerySession, context: RequestContext) -> Response:
    cnpj = context.get_parameter("cnpj")
    if context.get_parameter("lista") == "grupo":
        return create_spreadsheet_response(GROUP.execute(session, GroupRequest.parse(cnpj=cnpj)).table, "grupo", cnpj)
    if context.get_parameter("lista") == "historico" and (months := _list_feed_months(session)):
        return create_spreadsheet_response(_select_changes(session, cnpj, months), "historico", cnpj)
    return create_spreadsheet_response(
        look_up_establishments(session, cnpj, month=context.get_parameter("month")), "empresa", cnpj
    )


def look_up_establishments(session: QuerySession, cnpj: str, *, filiais: bool = True, month: str = "") -> LazyTable:
    """Return the records of the CNPJ or root `cnpj` in `month`, or its last record, or raise `AnswerError`."""
    result = LOOKUP.execute(session, LookupRequest.parse(cnpjs=cnpj, filiais=filiais, month=month or None))
    if not result.outcomes.keys() & {LookupStatus.FOUND, LookupStatus.REMOVED}:
        error_codes = {
            LookupStatus.NOT_FOUND: Code.UNKNOWN,
            LookupStatus.AMBIGUOUS: Code.AMBIGUOUS,
            LookupStatus.UNREADABLE: Code.NOT_COMPUTED,
        }
        row = result.table.fetch_rows()[0]
        message = row["observacao"] or f"CNPJ {row['entrada']} is not in the registry of {result.release.month}."
        raise AnswerError(error_codes.get(row["resultado"], Code.INVALID), message, "cnpj")
    return result.table.wrap_query(lambda query: t"from ({query:sql}) order by eh_matriz desc, cnpj_completo")


def _has_rejected_company(session: QuerySession, record: Row) -> bool:
    is_rejected = has_rejected_record(session, "empresas", t"{record['cnpj_completo']}")
    return record["razao_social"] is None and session.fetch_values(t"select {is_rejected}")[0]


def _list_feed_months(session: QuerySession) -> list[Month]:
    catalog = session.gold.catalog
    return sorted(month for month in catalog.months if catalog.get_feed_partition(month))


def _select_changes(session: QuerySession, cnpj: str, months: list[Month]) -> LazyTable:
    session = open_month(session, session.gold.catalog.require_current(session.gold.data_paths).month)
    return CHANGES.execute(session, ChangesRequest.parse(cnpjs=cnpj, desde=months[0], ate=months[-1])).table


def _fetch_secondary_activities(session: QuerySession, record: Row) -> list[Row]:
    """Return the secondary CNAE codes of `record`, with their descriptions."""
    codes = list(dict.fromkeys(filter(None, (record["cnaes_secundarios"] or "").split(","))))
    condition = build_in_condition("codigo_subclasse", codes)
    query = t"select codigo_subclasse, descricao_subclasse from dim_cnae where {condition}"
    descriptions = dict(session.execute(query).fetchall())
    return [{"codigo": code, "descricao": descriptions.get(code, "")} for code in codes]
