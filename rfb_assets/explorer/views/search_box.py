"""The search box's views: autocomplete suggestions, and the redirect on submit."""

from http import HTTPStatus

from fastapi import APIRouter
from starlette.responses import JSONResponse, RedirectResponse, Response

from rfb_assets.explorer.dependencies import run_in_session
from rfb_assets.explorer.filter_values import DEFAULT_RADIUS_KM
from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.queries.definitions import SUGGEST
from rfb_assets.queries.market.cnpj_suggestions import extract_cnpj
from rfb_assets.queries.market.requests import SuggestRequest
from rfb_assets.queries.market.results import Suggestion
from rfb_assets.queries.session import QuerySession

LOCATION_TYPES = ("municipio", "estado")

router = APIRouter()


@router.get("/sugestoes")
@run_in_session(quick=True)
def list_suggestions(session: QuerySession, context: RequestContext) -> Response:
    _ = context.language.gettext
    type_labels = {
        "mercado": _("Tipo de negócio"),
        "municipio": _("Cidade"),
        "estudo": _("Estudo"),
        "estado": _("Estado"),
        "empresa": _("Empresa"),
        "raiz": _("Matriz e filiais"),
        "cnpj_invalido": _("Os dígitos verificadores estão errados"),
        "busca": _("Empresas com este nome"),
    }
    return JSONResponse(
        [
            {
                "label": suggestion.rotulo,
                "detail": suggestion.detalhe,
                "type": type_labels[suggestion.tipo],
                "url": _build_suggestion_url(context, suggestion),
            }
            for suggestion in _fetch_suggestions(session, context)
        ]
    )


@router.get("/buscar")
@run_in_session(quick=True)
def redirect_to_first_suggestion(session: QuerySession, context: RequestContext) -> Response:
    if not (text := context.get_parameter("q")):
        return RedirectResponse(context.build_url("/"), HTTPStatus.SEE_OTHER)
    # If there is no suggestion, the fallback URL's page reports that the search text was not found.
    fallback = Suggestion("municipio" if context.get_parameter("cnae") else "busca", text)
    suggestion = next(iter(_fetch_suggestions(session, context)), fallback)
    return RedirectResponse(_build_suggestion_url(context, suggestion), HTTPStatus.SEE_OTHER)


def _fetch_suggestions(session: QuerySession, context: RequestContext) -> list[Suggestion]:
    """Return the suggestions for `q`.

    A comparison gets only municipalities, a market's page only locations, and a municipality's page no locations.
    """
    if not (text := context.get_parameter("q")):
        return []
    suggestions = SUGGEST.execute(session, SuggestRequest.parse(words=text))
    if context.get_parameter("cnae"):
        types = ("municipio",) if "comparar" in context.query else LOCATION_TYPES
        return [suggestion for suggestion in suggestions if suggestion.tipo in types]
    if context.get_parameter("municipio"):
        # An establishment that was matched by name may be anywhere; the name search stays within the municipality.
        excluded_types = () if extract_cnpj(text) else (*LOCATION_TYPES, "empresa")
        return [suggestion for suggestion in suggestions if suggestion.tipo not in excluded_types]
    return suggestions


def _build_suggestion_url(context: RequestContext, suggestion: Suggestion) -> str:
    market, state = suggestion.mercado, None if suggestion.id_municipio else suggestion.uf
    # A location in the phrase overrides the municipality of the page.
    municipality = suggestion.id_municipio if suggestion.uf else context.get_parameter("municipio") or None
    match suggestion.tipo:
        case "empresa" | "raiz" | "cnpj_invalido":
            return context.build_url("/empresa", cnpj=suggestion.cnpj)
        case "busca":
            return context.build_url("/empresas", words=suggestion.rotulo, municipio=municipality, uf=state)
        case "estado" if context.get_parameter("cnae"):
            return context.build_url("/mercado", cnae=context.get_parameter("cnae"), uf=state)
        case "estado":
            return context.build_url("/empresas", uf=state, situacao="ativa")
        case "municipio" if "comparar" in context.query:
            options = {name: context.query.get(name) for name in ("cnae", "raio", "fornecedores")}
            return context.build_url(
                "/comparar", **options, municipio=[*context.query["comparar"], municipality or suggestion.rotulo]
            )
        case "municipio" if context.get_parameter("cnae"):
            return context.build_url(
                "/mercado",
                cnae=context.get_parameter("cnae"),
                perto_de=municipality or suggestion.rotulo,
                raio=DEFAULT_RADIUS_KM,
            )
        case "municipio":
            return context.build_url("/cidade", municipio=municipality)
        case _ if municipality:
            return context.build_url("/estudo", cnae=market, municipio=municipality)
        case _:
            return context.build_url("/mercado", cnae=market, uf=state)
