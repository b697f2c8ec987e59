"""The page and the report that compare one market in up to five municipalities."""

from dataclasses import asdict

from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.queries.market.requests import MAX_COMPARED_MUNICIPALITIES
from rfb_assets.queries.market.results import MunicipalityComparison
from rfb_assets.storage.catalog import Release

COLUMNS_NOT_EXPORTED = ("latitude", "longitude", "distancia_km", "pares", "sobrevivencia")


def render_comparison(context: RequestContext, comparison: MunicipalityComparison, release: Release) -> str:
    return context.render_template(
        "comparison.html", release, comparison=comparison, max_municipality_count=MAX_COMPARED_MUNICIPALITIES
    )


def flatten_comparison(comparison: MunicipalityComparison) -> list[dict[str, object]]:
    """Return one spreadsheet row per municipality of `comparison`.

    The survival columns are named as in the ranking's spreadsheet.
    """
    return [
        {name: value for name, value in asdict(municipality).items() if name not in COLUMNS_NOT_EXPORTED}
        | {
            "elegiveis_3a": municipality.sobrevivencia.elegiveis,
            "taxa_minima_3a": municipality.sobrevivencia.taxa_minima,
            "taxa_maxima_3a": municipality.sobrevivencia.taxa_maxima,
            "cnaes": ",".join(comparison.mercado.codes),
        }
        for municipality in comparison.municipios
    ]
