"""A reference implementation of the market metrics in plain Python, from gold's rows and docs/markets.md."""

import dataclasses
import math
from collections import Counter
from datetime import date
from functools import cache
from types import SimpleNamespace

import numpy as np
import pyarrow.dataset as ds
import pytest
from scipy import optimize, special, stats

from tests.support.pipeline import list_gold_tables, read_gold_version

EX_OFFICIO_REASONS = {"13", "14", "15", "63", "64", "66", "71", "73"}
ASSESSMENT_ORDER = ["carente", "na_media", "concorrido", "sem_base"]


def approximate_floats(expected):
    """Return `expected` with every nested float wrapped in `pytest.approx`."""
    if isinstance(expected, dict):
        return {name: approximate_floats(value) for name, value in expected.items()}
    if isinstance(expected, list):
        return [approximate_floats(value) for value in expected]
    return pytest.approx(expected, rel=1e-5, abs=1e-6) if isinstance(expected, float) else expected


def to_dict(result):
    return [to_dict(item) for item in result] if isinstance(result, list) else dataclasses.asdict(result)


def add_years(day, years):
    return date(day.year + years, day.month, 28 if (day.month, day.day) == (2, 29) and years % 4 else day.day)


def compute_distance_km(origin, destination):
    a, b = (
        (math.radians(municipality.latitude_sede), math.radians(municipality.longitude_sede))
        for municipality in (origin, destination)
    )
    haversine = math.sin((b[0] - a[0]) / 2) ** 2 + math.cos(a[0]) * math.cos(b[0]) * math.sin((b[1] - a[1]) / 2) ** 2
    return round(2 * 6371.0088 * math.asin(math.sqrt(haversine)), 2)


def build_design(municipalities):
    """Return the design matrix of the count model in docs/markets.md, and the names of its covariates."""
    log_populations = np.log([municipality.populacao for municipality in municipalities])
    knots = np.log([2_000, 20_000, 100_000, 500_000])
    columns = [
        np.ones(len(municipalities)),
        *(log_populations.clip(knots[index], knots[index + 1]) - knots[index] for index in range(3)),
    ]
    covariates = {
        "pib_per_capita": [
            municipality.pib and float(municipality.pib) / municipality.populacao for municipality in municipalities
        ],
        "renda": [municipality.renda_media_responsavel_2022 for municipality in municipalities],
    }
    covariates = {name: values for name, values in covariates.items() if any(values)}
    for values in covariates.values():
        known_values = [value for value in values if value]
        low, median, high = np.percentile(known_values, [5, 50, 95])
        columns.append(np.log([min(max(value or median, low), high) / median for value in values]))
    states = Counter(municipality.sigla_uf for municipality in municipalities)
    columns += [
        [municipality.sigla_uf == state for municipality in municipalities]
        for state, size in states.items()
        if size >= 10
    ]
    return np.column_stack(columns), list(covariates)


def fit_reference_model(counts, populations, design):
    """Return the fitted means and dispersion, computed by SciPy's solvers on the penalized likelihood."""
    offsets = np.log(populations * counts.sum() / populations.sum())
    penalties = np.arange(design.shape[1]) > 0

    def fit_means(shape):
        def compute_gradient(coefficients):
            means = np.exp(offsets + design @ coefficients)
            return design.T @ ((counts - means) * shape / (shape + means)) - penalties * coefficients

        solution = optimize.root(compute_gradient, np.zeros(design.shape[1]), method="lm", tol=1e-13)
        return np.exp(offsets + design @ solution.x)

    def compute_profile_slope(log_shape):
        means = fit_means(shape := math.exp(log_shape))
        gamma_terms = special.digamma(counts + shape) - special.digamma(shape)
        return np.sum(gamma_terms - np.log1p(means / shape) + (means - counts) / (shape + means))

    low, high = math.log(1 / 100), math.log(10_000)
    shape = math.exp(high if compute_profile_slope(high) > 0 else optimize.brentq(compute_profile_slope, low, high))
    return fit_means(shape), 1 / shape


def is_ex_officio_closing(establishment):
    return establishment.sk_situacao_cadastral == 8 and establishment.motivo_situacao in EX_OFFICIO_REASONS


class ReleaseOracle:
    def __init__(self, data_paths):
        def read_rows(table):
            return [
                SimpleNamespace(**row) for row in ds.dataset(list_gold_tables(data_paths)[table]).to_table().to_pylist()
            ]

        self.reference_date = date.fromisoformat(read_gold_version(data_paths)["data_referencia"])
        self.recent_period_start = add_years(self.reference_date, -2)
        self.establishments = read_rows("estabelecimentos")
        self.municipalities = {
            municipality.sk_municipio: municipality
            for municipality in read_rows("dim_municipio")
            if municipality.sk_municipio > 0
        }
        self.sizes = {size.sk_porte: size.rotulo_porte for size in read_rows("dim_porte")}
        self.neighbors = {municipality: [] for municipality in self.municipalities}
        for border in read_rows("bridge_municipio_vizinho"):
            self.neighbors[border.sk_municipio].append(self.municipalities[border.sk_municipio_vizinho])

    def get_market(self, codes):
        return MarketOracle(self, codes)

    def filter_recent_openings(self, establishments):
        return [
            establishment
            for establishment in establishments
            if establishment.dat_inicio_atividade
            and self.recent_period_start <= establishment.dat_inicio_atividade <= self.reference_date
        ]

    def filter_recent_closings(self, establishments):
        closed = [
            establishment
            for establishment in establishments
            if establishment.sk_situacao_cadastral == 8 and establishment.dat_situacao
        ]
        return [
            establishment
            for establishment in closed
            if self.recent_period_start <= establishment.dat_situacao <= self.reference_date
        ]

    def compute_survival(self, establishments, years):
        cohort = [
            establishment
            for establishment in establishments
            if establishment.dat_inicio_atividade
            and establishment.dat_inicio_atividade >= add_years(self.reference_date, -10)
        ]
        eligible = [
            establishment
            for establishment in cohort
            if add_years(establishment.dat_inicio_atividade, years) <= self.reference_date
        ]
        survivors = [
            establishment
            for establishment in eligible
            if establishment.eh_ativa
            or (
                establishment.dat_situacao
                and establishment.dat_situacao >= add_years(establishment.dat_inicio_atividade, years)
            )
        ]
        uncertain_count = sum(
            establishment.sk_situacao_cadastral == 4 or is_ex_officio_closing(establishment)
            for establishment in survivors
        )
        return {
            "anos": years,
            "elegiveis": len(eligible),
            "sobreviventes": len(survivors),
            "incertos": uncertain_count,
            "taxa_minima": (len(survivors) - uncertain_count) / len(eligible) if eligible else None,
            "taxa_maxima": len(survivors) / len(eligible) if eligible else None,
            "amostra_pequena": len(eligible) < 30,
        }


class MarketOracle:
    def __init__(self, oracle, codes):
        self.oracle = oracle
        self.establishments = [
            establishment for establishment in oracle.establishments if establishment.cnae_principal in codes
        ]
        self.active_counts = Counter(
            establishment.sk_municipio for establishment in self.establishments if establishment.eh_ativa
        )
        self.fit_region = cache(self._fit_region)

    def filter_by_municipalities(self, municipalities):
        ids = {municipality.sk_municipio for municipality in municipalities}
        return [establishment for establishment in self.establishments if establishment.sk_municipio in ids]

    def count_active_establishments(self, municipalities):
        return sum(self.active_counts[municipality.sk_municipio] for municipality in municipalities)

    def compute_density(self, municipalities):
        return (
            self.count_active_establishments(municipalities)
            * 10_000
            / sum(municipality.populacao for municipality in municipalities)
            if municipalities
            else None
        )

    def _fit_region(self, region):
        """Return the expected count, lower tail, assessment and model of each municipality of `region`, by id."""
        municipalities = [
            municipality
            for municipality in self.oracle.municipalities.values()
            if municipality.nome_regiao == region and municipality.populacao
        ]
        counts = np.array([self.count_active_establishments([municipality]) for municipality in municipalities])
        if len(municipalities) < 2 or not counts.any():
            return {}
        design, covariates = build_design(municipalities)
        means, dispersion = fit_reference_model(
            counts, np.array([municipality.populacao for municipality in municipalities]), design
        )
        distribution = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * means))
        tails = {"carente": distribution.cdf(counts), "concorrido": distribution.sf(counts - 1)}
        assessments = {
            index: assessment
            for assessment, tail in tails.items()
            for index in tail.argsort()[: max(1, len(municipalities) * 8 // 100)]
            if tail[index] < 0.05
        }
        model = {
            "regiao": region,
            "municipios": len(municipalities),
            "covariaveis": covariates,
            "dispersao": dispersion,
        }
        return {
            municipality.sk_municipio: (
                *(float(means[index]), float(tails["carente"][index]), assessments.get(index, "na_media")),
                model | {"ativos_por_10k_hab": float(means[index]) * 10_000 / municipality.populacao},
            )
            for index, municipality in enumerate(municipalities)
        }

    def compute_estimate(self, municipality):
        actual, estimates = self.count_active_establishments([municipality]), self.fit_region(municipality.nome_regiao)
        expected, probability, assessment, model = estimates.get(
            municipality.sk_municipio, (None, None, "sem_base", None)
        )
        return {
            "id_municipio": municipality.sk_municipio,
            "municipio": municipality.nome_municipio,
            "uf": municipality.sigla_uf,
            "latitude": municipality.latitude_sede,
            "longitude": municipality.longitude_sede,
            "populacao": municipality.populacao,
            "renda": municipality.renda_media_responsavel_2022,
            "avaliacao": assessment,
            "ativos": actual,
            "esperados": expected,
            "deficit": None if expected is None else expected - actual,
            "probabilidade": probability,
            "ativos_por_10k_hab": self.compute_density([municipality]),
            "pares": model,
            "ativos_vizinhos": self.count_active_establishments(self.oracle.neighbors[municipality.sk_municipio]),
        }

    def rank_municipalities(self, municipalities, center=None):
        oracle, rows = self.oracle, [self.compute_estimate(municipality) for municipality in municipalities]

        def get_sort_key(row):
            is_shortfall = row["avaliacao"] == "carente"
            return ASSESSMENT_ORDER.index(row["avaliacao"]), is_shortfall and row["probabilidade"], -row["deficit"]

        keys = [get_sort_key(row) for row in rows if row["deficit"] is not None]
        for municipality, row in zip(municipalities, rows, strict=True):
            candidates = [
                candidate
                for candidate in oracle.municipalities.values()
                if candidate is not municipality and self.count_active_establishments([candidate])
            ]
            nearest = min(
                candidates,
                key=lambda candidate, municipality=municipality: compute_distance_km(municipality, candidate),
                default=None,
            )
            local_establishments, neighbors = (
                self.filter_by_municipalities([municipality]),
                oracle.neighbors[municipality.sk_municipio],
            )
            row |= {
                "posicao": None if row["deficit"] is None else 1 + sum(key < get_sort_key(row) for key in keys),
                "distancia_km": compute_distance_km(center, municipality) if center else None,
                "vizinhos": len(neighbors),
                "ativos_vizinhos_por_10k_hab": self.compute_density(neighbors),
                "concorrente_mais_proximo": nearest and f"{nearest.nome_municipio}/{nearest.sigla_uf}",
                "concorrente_mais_proximo_km": nearest and compute_distance_km(municipality, nearest),
                "aberturas_recentes": len(oracle.filter_recent_openings(local_establishments)),
                "encerramentos_recentes": len(oracle.filter_recent_closings(local_establishments)),
                "baixas_de_oficio_recentes": sum(
                    map(is_ex_officio_closing, oracle.filter_recent_closings(local_establishments))
                ),
                "sobrevivencia": oracle.compute_survival(local_establishments, 3),
            }
        return sorted(rows, key=lambda row: (row["posicao"] or math.inf, row["id_municipio"]))
