"""The upload of a list of company names, which returns their CNPJs."""

from pathlib import PurePath
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from rfb_assets.explorer.dependencies import ContextDependency, RunnerDependency
from rfb_assets.explorer.downloads import create_file_response
from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.explorer.views.uploads import UploadForm, parse_upload_form, replace_notes, summarize_skipped_lines
from rfb_assets.queries.cnpj import LookupStatus
from rfb_assets.queries.definitions import MATCH
from rfb_assets.queries.errors import AnswerError
from rfb_assets.queries.input_files.cnpj_lists import parse_list
from rfb_assets.queries.names import matcher
from rfb_assets.queries.names.requests import MatchRequest
from rfb_assets.queries.session import QuerySession

router = APIRouter()


@router.get("/planilha/nomes")
async def show_name_upload_form(request: Request, context: ContextDependency) -> Response:
    max_bytes = request.app.state.max_upload_bytes
    return HTMLResponse(context.render_template("name_upload.html", None, max_bytes=max_bytes))


@router.post("/planilha/nomes")
async def match_upload(
    upload: Annotated[UploadForm, Depends(parse_upload_form)],
    context: ContextDependency,
    execute_query: RunnerDependency,
) -> Response:
    return await execute_query(lambda session: _create_match_response(session, context, upload))


def _create_match_response(session: QuerySession, context: RequestContext, upload: UploadForm) -> Response:
    try:
        name_list = parse_list(upload.content, upload.file_name, upload.column, has_names=True)
    except AnswerError as error:
        field = "coluna_nomes" if error.field == "column" else "arquivo_nomes"
        raise AnswerError(error.code, error.message, field, error.suggestions) from error
    result = MATCH.execute(session, MatchRequest.parse(nomes=name_list))
    language, _ = context.language, context.language.gettext
    notes = {
        matcher.NO_NAME_NOTE: _("A célula não tem um nome."),
        matcher.MULTIPLE_MATCHES_NOTE: _("Mais de uma empresa tem este nome, ou um parecido."),
        matcher.LOW_SCORE_NOTE: _("Nenhum nome é parecido o bastante para ter certeza."),
        matcher.OTHER_LOCATION_NOTE: _("Não há empresa com este nome no local informado, mas há em outro."),
        "Unknown location, which was ignored:": _("Local desconhecido, que foi ignorado:"),
    }
    response = create_file_response(
        replace_notes(result.table, notes), ".xlsx", PurePath(upload.file_name).stem, "cnpj"
    )
    labels = {
        LookupStatus.FOUND: _("Encontrados"),
        LookupStatus.AMBIGUOUS: _("Em dúvida, com candidatas"),
        LookupStatus.NOT_FOUND: _("Não encontrados"),
    }
    counts = [f"{label}: {language.format_number(result.outcomes.get(status, 0))}." for status, label in labels.items()]
    response.headers["X-Summary"] = quote(" ".join([*counts, *summarize_skipped_lines(name_list, language)]))
    return response
