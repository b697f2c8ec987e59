"""Apply the count model to a release. A municipality's peers are the municipalities of its IBGE macro-region."""

from collections.abc import Mapping
from dataclasses import dataclass
from string.templatelib import Template

import numpy as np
import orjson

from rfb_assets.queries.market.count_model import CountModel
from rfb_assets.queries.market.negative_binomial import Counts
from rfb_assets.queries.market.results import Municipality
from rfb_assets.queries.market.row_mapping import fetch_model
from rfb_assets.queries.session import QuerySession, Row
from rfb_assets.sql_files import load_sql

COVARIATES = ("pib_per_capita", "renda")


@dataclass(frozen=True)
class Region:
    name: str | None
    municipality_ids: list[int]  # only municipalities with a population, in the order of the model's arrays
    model: CountModel

    def align_counts(self, counts_by_id: Mapping[int, int]) -> Counts:
        """Return `counts_by_id` in the order of `municipality_ids`, with 0 for a missing id."""
        counts = [counts_by_id.get(municipality_id, 0) for municipality_id in self.municipality_ids]
        return np.array(counts, dtype=np.int64)


def select_municipalities(center_id: int | None = None) -> Template:
    """Select every municipality. `distancia_km` is measured from `center_id`, and is NULL if `center_id` is None."""
    return load_sql(__name__, "municipalities", center_id=center_id)


def fetch_municipality(session: QuerySession, municipality_id: int) -> Municipality:
    query = t"from ({select_municipalities()}) where id_municipio = {municipality_id}"
    return fetch_model(session, Municipality, query)


def load_regions(session: QuerySession) -> list[Region]:
    """Return the macro-regions with their count models, cached per release."""
    query = load_sql(__name__, "regions", municipalities=select_municipalities())
    return session.database.cache.get_or_compute("regions", lambda: list(map(_build_region, session.fetch_rows(query))))


def select_estimates(session: QuerySession, counts_by_id: Mapping[int, int]) -> Template:
    """Fit one market's `counts_by_id` in every region, and select a row for each municipality with an estimate."""
    regions = [
        {
            "ids": region.municipality_ids,
            "expected_counts": estimates.expected_counts.tolist(),
            "probabilities": estimates.lower_tail_probabilities.tolist(),
            "assessments": estimates.assessments,
            "regiao": region.name,
            "covariaveis": region.model.covariate_names,
            "dispersao": estimates.dispersion,
        }
        for region in load_regions(session)
        if (estimates := region.model.estimate_market(region.align_counts(counts_by_id)))
    ]
    return load_sql(__name__, "estimates", regions_json=orjson.dumps(regions).decode())


def _build_region(row: Row) -> Region:
    covariates = {name: np.array(row[name], dtype=float) for name in COVARIATES}
    model = CountModel.build(np.array(row["populacao"], dtype=float), np.array(row["uf"]), covariates)
    return Region(row["nome_regiao"], row["id_municipio"], model)
