"""The search page: a filter form, a sorted and paginated list of establishments, its total and its download."""

import math
from http import HTTPStatus

from fastapi import APIRouter
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from rfb_assets.explorer import downloads
from rfb_assets.explorer.dependencies import get_page_release, run_in_session
from rfb_assets.explorer.filter_controls import ACTIVITY_FIELDS, OUTPUT_FIELDS, FilterForm
from rfb_assets.explorer.filter_values import (
    FieldTexts,
    FieldType,
    get_field_types,
    parse_search_request,
    read_field_texts,
)
from rfb_assets.explorer.request_context import RELEASE_PARAMETER, RequestContext
from rfb_assets.explorer.views.errors import get_page_status, get_title_and_advice
from rfb_assets.queries.definitions import COUNT, EXPORT, SEARCH
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.market.cnpj_suggestions import extract_cnpj
from rfb_assets.queries.market.market_catalog import load_market_catalog
from rfb_assets.queries.market.market_scores import score_markets
from rfb_assets.queries.market.text_normalization import normalize_text
from rfb_assets.queries.names.finder import MAX_NAME_MATCHES
from rfb_assets.queries.past_months import open_month
from rfb_assets.queries.requests import CountRequest, SearchRequest
from rfb_assets.queries.search import MAX_MATCHES, SearchPage, find_page
from rfb_assets.queries.session import QuerySession
from rfb_assets.queries.sorting import STORAGE_ORDER
from rfb_assets.storage.catalog import REGISTRY

PAGE_SIZE = 25
# In a larger registry a count may scan for seconds, so the browser requests it after the page has loaded.
MAX_INLINE_COUNT_ROWS = 2_000_000
TOTAL_MAX_AGE_S = 3600

router = APIRouter()


@router.get("/empresas")
@run_in_session()
def show_establishments(session: QuerySession, context: RequestContext) -> Response:
    texts = read_field_texts(context)
    if cnpj := next(filter(None, map(extract_cnpj, texts.get("words", []))), None):
        return RedirectResponse(
            context.build_url("/empresa", cnpj=cnpj, month=texts.get("month")), HTTPStatus.SEE_OTHER
        )
    form, status = FilterForm(session, context.language, texts), HTTPStatus.OK
    try:
        variables = _build_results(session, context, texts)
    except AnswerError as error:
        if error.field not in get_field_types():
            raise
        # The form is shown again with the error, so that the other fields need not be retyped.
        variables, status = _describe_field_error(session, context, form, texts, error), get_page_status(error)
    html = context.render_template(
        "establishments.html",
        get_page_release(session, context),
        texts=texts,
        controls=form.build_controls(),
        active_filters=form.list_active_filters(),
        **variables,
    )
    return HTMLResponse(html, status)


@router.get("/empresas/total")
@run_in_session()
def get_total(session: QuerySession, context: RequestContext) -> Response:
    """Return the text of the total. A URL that names its release is cached, so that paging does not count again."""
    total = _count_matches(session, parse_search_request(read_field_texts(context)))
    headers = {"Cache-Control": f"private, max-age={TOTAL_MAX_AGE_S}"} if RELEASE_PARAMETER in context.query else {}
    return JSONResponse({"text": _format_total(context, total)}, headers=headers)


@router.get("/empresas/planilha")
@run_in_session()
def download_establishments(session: QuerySession, context: RequestContext) -> Response:
    """Return the rows of every page of the list."""
    request = parse_search_request(read_field_texts(context))
    if request.words:
        result = SEARCH.execute(session, request.model_copy(update={"limit": MAX_NAME_MATCHES}))
    else:
        # The download's row limit does not stop a sort early, and a count is much faster.
        downloads.validate_download_size(_count_matches(session, request))
        result = EXPORT.execute(session, request.model_copy(update={"ordenar": request.ordenar or (STORAGE_ORDER,)}))
    return downloads.create_spreadsheet_response(result.table, "empresas", request.words or "")


def _build_results(session: QuerySession, context: RequestContext, texts: FieldTexts) -> dict[str, object]:
    """Return the template variables of the page that `pagina` selects, or of the last page if there are fewer."""
    request, last_page_number = parse_search_request(texts), MAX_MATCHES // PAGE_SIZE
    page_number = min(context.get_page_number(), last_page_number)
    matches = _find_matches(session, request, MAX_NAME_MATCHES if request.words else page_number * PAGE_SIZE)
    match_count = len(matches.row_addresses)
    page_number = min(page_number, max(1, math.ceil(match_count / PAGE_SIZE)))
    offset = (page_number - 1) * PAGE_SIZE
    result = matches.slice_rows(offset, offset + PAGE_SIZE).to_result()
    total = None
    if request.words or not matches.cursor:
        total = match_count
    elif session.release.row_counts[REGISTRY] <= MAX_INLINE_COUNT_ROWS:
        total = _count_matches(session, request)
    has_more = total is None or offset + PAGE_SIZE < total
    filter_texts = {name: values for name, values in texts.items() if name not in OUTPUT_FIELDS}
    filter_texts[RELEASE_PARAMETER] = [get_page_release(session, context).id]
    return {
        "establishments": result.table.fetch_rows(),
        "notes": result.notes,
        "offset": offset,
        "page_number": page_number,
        "has_next_page": has_more and page_number < last_page_number,
        "is_at_page_limit": has_more and page_number == last_page_number,
        "is_at_name_limit": bool(request.words) and match_count == MAX_NAME_MATCHES,
        "match_count": match_count,
        "total_text": None if total is None else _format_total(context, total),
        "total_url": context.build_url("/empresas/total", **filter_texts),
    }


def _find_matches(session: QuerySession, request: SearchRequest, limit: int) -> SearchPage:
    return find_page(
        open_month(session, request.month), request, limit, words=request.words, sort_terms=request.ordenar
    )


def _count_matches(session: QuerySession, request: SearchRequest) -> int:
    if request.words:
        return len(_find_matches(session, request, MAX_NAME_MATCHES).row_addresses)
    filters = {name: value for name, value in request if name in CountRequest.model_fields}
    [row] = COUNT.execute(session, CountRequest.model_construct(**filters)).table.fetch_rows()
    return int(row["estabelecimentos"] or 0)


def _format_total(context: RequestContext, total: int) -> str:
    return context.language.ngettext("%(n)s estabelecimento", "%(n)s estabelecimentos", total)


def _describe_field_error(
    session: QuerySession, context: RequestContext, form: FilterForm, texts: FieldTexts, error: AnswerError
) -> dict[str, object]:
    """Return the template variables of `error`. Each suggestion replaces only the value that the error quotes."""
    _, name = context.language.gettext, str(error.field)
    values = texts.get(name, [])
    invalid_value = next((value for value in values if f"'{value}'" in error.message), None)
    title, advice = get_title_and_advice(context, error, default=("", ""))
    suggestions = list(error.suggestions)
    if name in ACTIVITY_FIELDS and invalid_value and not suggestions:
        markets = score_markets(load_market_catalog(session), normalize_text(invalid_value))
        corrections = {market.nome: market.chave for _score, market in markets}
    else:
        corrections = dict(zip(suggestions, suggestions, strict=True))
    if not title or error.code is Code.TOO_LARGE:
        title = _("Confira o campo “%(campo)s”.", campo=form.get_label(name))
        advice_by_type = {
            FieldType.DATE: _("Escreva uma data como 31/12/2025. A inicial não pode vir depois da final."),
            FieldType.MONEY: _("Escreva um valor como 50.000 ou 1.500,50. O mínimo não pode passar do máximo."),
        }
        advice = advice_by_type.get(get_field_types()[name], _("Corrija-o ou tire este filtro."))
    if name == "perto_de" and not values:
        title, advice = _("Falta a cidade do raio."), _("Preencha “Perto da cidade”, ou tire o raio.")
    other_values = [value for value in values if invalid_value not in (None, value)]
    links = [
        (label, context.build_url("/empresas", **texts | {name: [*other_values, value]}))
        for label, value in corrections.items()
    ]
    return {"error": {"field": name, "title": title, "advice": advice, "cause": error.message, "suggestions": links}}
