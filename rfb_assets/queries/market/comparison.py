"""The `compare` query: one market in several municipalities. Every value comes from the municipality's study."""

from dataclasses import replace

from rfb_assets.queries.errors import AnswerError
from rfb_assets.queries.market.requests import CompareRequest
from rfb_assets.queries.market.results import ComparedMunicipality, MarketStudy, MunicipalityComparison
from rfb_assets.queries.market.study import build_market_study
from rfb_assets.queries.resolvers import find_municipality, find_state
from rfb_assets.queries.session import QuerySession


class ComparedMunicipalityError(AnswerError):
    """A value of `municipio` does not identify a municipality. The attribute `municipality` holds that value."""

    municipality: str


def compare_municipalities(session: QuerySession, request: CompareRequest) -> MunicipalityComparison:
    """Return the comparison in the order of `request.municipio`, without duplicates."""
    states = [find_state(session, request.uf)] if request.uf else []
    municipality_ids = dict.fromkeys(_resolve_municipality(session, text, states) for text in request.municipio)
    studies = [
        build_market_study(session, request.build_study_request(str(municipality_id)))
        for municipality_id in municipality_ids
    ]
    first_study = studies[0]
    return MunicipalityComparison(
        mercado=first_study.mercado,
        raio_km=first_study.raio_km,
        data_referencia=first_study.data_referencia,
        recentes_desde=first_study.recentes_desde,
        cnaes_fornecedores=first_study.fornecedores.cnaes if first_study.fornecedores else [],
        municipios=[_summarize_study(study) for study in studies],
    )


def _resolve_municipality(session: QuerySession, text: str, states: list[str]) -> int:
    try:
        return find_municipality(session, text, states)
    except AnswerError as cause:
        error = ComparedMunicipalityError(cause.code, cause.message, cause.field, cause.suggestions)
        error.municipality = text
        raise error from cause


def _summarize_study(study: MarketStudy) -> ComparedMunicipality:
    suppliers = study.fornecedores
    nearest_suppliers = suppliers.mais_proximos if suppliers else []
    return ComparedMunicipality(
        **vars(replace(study.municipio, distancia_km=None)),
        mei=study.concorrentes.mei,
        mei_desconhecido=study.concorrentes.mei_desconhecido,
        idade_mediana=study.concorrentes.idade_mediana,
        fornecedores_no_raio=suppliers.por_distancia[-1].total if suppliers else None,
        fornecedor_mais_proximo_km=nearest_suppliers[0].distancia_km if nearest_suppliers else None,
    )
