"""Estimate the establishment count of each municipality in a region, and classify the actual count against it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rfb_assets.queries.market.negative_binomial import Counts, Floats, compute_tail_probabilities, fit_regression
from rfb_assets.queries.market.results import Assessment

ASSESSMENTS: tuple[Assessment, ...] = ("na_media", "carente", "concorrido")
SIGNIFICANCE_LEVEL = 0.05
# If the model fits a market badly, the significance level is lowered until at most this share of municipalities is
# significant.
MAX_SIGNIFICANT_SHARE = 0.08
MIN_MUNICIPALITIES = 2
# The log rate is piecewise linear in log population between these knots, and constant outside them. A straight line
# would extrapolate the growth among small municipalities to the largest cities.
POPULATION_KNOTS = (2_000, 20_000, 100_000, 500_000)
# Covariates are winsorized, because oil royalties or a dam inflate GDP per capita without raising local demand.
COVARIATE_QUANTILES = (0.05, 0.95)
# A state with fewer municipalities (the Federal District) gets no intercept, which would absorb its own shortfall.
MIN_MUNICIPALITIES_PER_STATE = 10
# Each coefficient except the intercept has a normal prior, which keeps the fit finite in a very small market.
PRIOR_STANDARD_DEVIATION = 1.0


@dataclass(frozen=True)
class CountEstimates:
    """The model's output. Each sequence has one element per municipality, in the order of the model's arrays."""

    expected_counts: Floats
    lower_tail_probabilities: Floats
    assessments: list[Assessment]
    dispersion: float


@dataclass(frozen=True)
class CountModel:
    populations: Floats
    design: Floats
    covariate_names: list[str]  # the covariates with a value for at least one municipality

    @classmethod
    def build(cls, populations: Floats, states: NDArray[np.str_], covariates: Mapping[str, Floats]) -> Self:
        """Build the design matrix. `populations` must be positive. A NaN in `covariates` is imputed with the median."""
        known_covariates = {name: values for name, values in covariates.items() if (values > 0).any()}
        state_names, state_sizes = np.unique(states, return_counts=True)
        columns = [
            *(np.log(np.clip(populations, lower, upper)) for lower, upper in pairwise(POPULATION_KNOTS)),
            *map(_transform_covariate, known_covariates.values()),
            *(states == state for state in state_names[state_sizes >= MIN_MUNICIPALITIES_PER_STATE]),
        ]
        design = np.column_stack([np.ones(len(populations)), *(column - column.mean() for column in columns)])
        return cls(populations, design, list(known_covariates))

    def estimate_market(self, counts: Counts) -> CountEstimates | None:
        """Fit the model to one market's `counts`. Return None if all counts are zero, or are too few to compare."""
        if len(counts) < MIN_MUNICIPALITIES or not counts.any():
            return None
        penalties = np.full(self.design.shape[1], PRIOR_STANDARD_DEVIATION**-2)
        penalties[0] = 0
        fit = fit_regression(counts, self.populations, self.design, penalties)
        lower_tails, upper_tails = compute_tail_probabilities(counts, fit)
        assessment_indexes = np.select(
            [_compute_significance_mask(lower_tails), _compute_significance_mask(upper_tails)], [1, 2]
        )
        assessments = [ASSESSMENTS[index] for index in assessment_indexes.tolist()]
        return CountEstimates(fit.means, lower_tails, assessments, fit.dispersion)


def _transform_covariate(values: Floats) -> Floats:
    known_values = values[values > 0]
    filled_values = np.where(values > 0, values, np.median(known_values))
    return np.log(np.clip(filled_values, *np.quantile(known_values, COVARIATE_QUANTILES)))


def _compute_significance_mask(probabilities: Floats) -> NDArray[np.bool_]:
    max_count = max(1, int(MAX_SIGNIFICANT_SHARE * len(probabilities)))
    ranks = np.argsort(np.argsort(probabilities, kind="stable"))
    return (probabilities < SIGNIFICANCE_LEVEL) & (ranks < max_count)
