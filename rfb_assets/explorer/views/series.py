"""The monthly series of openings and closings: its page and its spreadsheet."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from rfb_assets.explorer.charts import render_monthly_chart
from rfb_assets.explorer.dependencies import run_in_session
from rfb_assets.explorer.downloads import create_spreadsheet_response
from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.queries.citation import Citation
from rfb_assets.queries.definitions import SERIES
from rfb_assets.queries.market.activities import find_market
from rfb_assets.queries.market.results import Market
from rfb_assets.queries.requests import SeriesRequest
from rfb_assets.queries.resolvers import find_municipality, find_state
from rfb_assets.queries.series import MEASURES, find_history_start
from rfb_assets.queries.session import QuerySession

FORM_FIELDS = ("cnae", "uf", "municipio", "mei", "desde", "ate")

router = APIRouter()


@router.get("/serie")
@run_in_session()
def show_series(session: QuerySession, context: RequestContext) -> Response:
    # The page draws one series. `por` applies only to its spreadsheet.
    request, market = _parse_request(session, context, por=None)
    months = SERIES.execute(session, request).table.fetch_rows()
    states = [find_state(session, text) for text in request.uf]
    keys = [find_municipality(session, text, states) for text in request.municipio]
    municipalities = session.fetch_values(t"""
        select nome_municipio || '/' || sigla_uf from dim_municipio
        where list_contains({keys}::integer[], sk_municipio) order by 1""")
    filter_texts = Citation.from_session(session).filter_texts
    page = context.render_template(
        "series.html",
        session.release,
        request=request,
        months=months,
        totals={name: sum(month[name] for month in months) for name in MEASURES},
        chart=render_monthly_chart(months, context.language),
        market=market,
        states=states,
        municipalities=municipalities,
        other_filters={name: text for name, text in filter_texts.items() if name not in FORM_FIELDS},
        history_start=find_history_start(session),
    )
    return HTMLResponse(page)


@router.get("/serie/planilha")
@run_in_session()
def download_series(session: QuerySession, context: RequestContext) -> Response:
    request, _ = _parse_request(session, context)
    name_parts = ("serie", *request.municipio, *request.uf, *context.query.get("cnae", ()))
    return create_spreadsheet_response(SERIES.execute(session, request).table, *name_parts)


def _parse_request(
    session: QuerySession, context: RequestContext, **overrides: object
) -> tuple[SeriesRequest, Market | None]:
    """Return the page's request, with `cnae` resolved to codes as on the market pages, and that market."""
    request = context.parse_request(SeriesRequest, **overrides)
    if not request.cnae:
        return request, None
    market = find_market(session, request.cnae)
    return request.model_copy(update={"cnae": tuple(market.codes)}), market
