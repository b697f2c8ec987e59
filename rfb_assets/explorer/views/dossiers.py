"""The download of an establishment's dossier."""

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from rfb_assets.explorer.dependencies import run_in_session
from rfb_assets.explorer.dossier import Dossier
from rfb_assets.explorer.downloads import build_attachment_headers
from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.queries.session import QuerySession

router = APIRouter()


@router.get("/empresa/dossie")
@run_in_session()
def download_dossier(session: QuerySession, context: RequestContext) -> Response:
    dossier = Dossier.from_cnpj(session, context.get_parameter("cnpj"), context.language.code)
    return HTMLResponse(
        dossier.html, headers=build_attachment_headers(".html", session.release, "dossie", dossier.cnpj)
    )
