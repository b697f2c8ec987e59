"""The study page. Rendered standalone, the same page is the study report."""

from collections.abc import Iterable
from dataclasses import dataclass

from rfb_assets.explorer.labels import get_category, get_category_labels
from rfb_assets.explorer.maps import ChoroplethMap, MapRegion, build_map
from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.queries.market.results import (
    Market,
    MarketStudy,
    NearbyMunicipality,
    RankedMunicipality,
    Survival,
    SurvivalGroup,
)
from rfb_assets.storage.catalog import Release

MAX_TABLE_ROW_COUNT = 12


@dataclass(frozen=True)
class SummarySurvivalRate:
    """The survival rate that the page's summary shows, with its group."""

    group: SurvivalGroup
    rate: Survival


def render_study(context: RequestContext, study: MarketStudy, release: Release) -> str:
    return context.render_template(
        "study.html",
        release,
        study=study,
        choropleth=_build_surroundings_map(context, study),
        summary_survival=_find_summary_survival_rate(study),
        max_row_count=MAX_TABLE_ROW_COUNT,
    )


def build_map_regions(
    context: RequestContext, market: Market, municipalities: Iterable[RankedMunicipality | NearbyMunicipality]
) -> list[MapRegion]:
    language = context.language
    _, category_labels = language.gettext, get_category_labels(language)
    tooltip = "{}/{}\n" + str(_("Tem %(ativos)s, esperado %(esperados)s", ativos="{}", esperados="{}")) + "\n{}"
    return [
        MapRegion(
            municipality,
            category := get_category(municipality),
            tooltip.format(
                municipality.municipio,
                municipality.uf,
                language.format_number(municipality.ativos),
                language.format_estimate(municipality.esperados),
                category_labels[category],
            ),
            context.build_url("/estudo", cnae=market.chave, municipio=municipality.id_municipio),
        )
        for municipality in municipalities
    ]


def _build_surroundings_map(context: RequestContext, study: MarketStudy) -> ChoroplethMap | None:
    center = study.municipio
    nearby_municipalities = [
        municipality for municipality in study.arredores.municipios if municipality.id_municipio != center.id_municipio
    ]
    municipalities: list[RankedMunicipality | NearbyMunicipality] = [
        center,
        *sorted(nearby_municipalities, key=lambda municipality: -(municipality.populacao or 0)),
    ]
    return build_map(
        build_map_regions(context, study.mercado, municipalities),
        [(municipality, municipality.municipio) for municipality in municipalities],
        center,
    )


def _find_summary_survival_rate(study: MarketStudy) -> SummarySurvivalRate | None:
    """Return the municipality's survival rate at the ranking's horizon, or the state's rate for a small sample."""
    candidates = (
        SummarySurvivalRate(group, rate)
        for area in ("municipio", "uf")
        for group in study.sobrevivencia
        for rate in group.horizontes
        if (group.area, group.mei, rate.anos) == (area, None, study.municipio.sobrevivencia.anos)
    )
    return next((candidate for candidate in candidates if not candidate.rate.amostra_pequena), None)
