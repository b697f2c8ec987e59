"""Negative binomial (NB2) regression with a log link: the variance of a count is `mean + dispersion * mean**2`.

It uses only NumPy, because importing statsmodels takes longer than a whole query. Tests check it against statsmodels.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Counts = NDArray[np.int64]

# At the lower bound of the dispersion, the distribution is practically Poisson.
MIN_DISPERSION, MAX_DISPERSION = 1e-4, 100.0
INITIAL_DISPERSION = 0.1
MAX_ITERATIONS = 200
TOLERANCE = 1e-7
# The maximum change of a log mean or of the log dispersion per iteration. A full Newton step can overshoot.
MAX_STEP = 1.5


@dataclass(frozen=True)
class RegressionFit:
    means: Floats
    dispersion: float


def fit_regression(counts: Counts, exposure: Floats, design: Floats, penalties: Floats) -> RegressionFit:
    """Maximize the log-likelihood minus `sum(penalties * coefficients**2) / 2`, over coefficients and dispersion.

    Column 0 of `design` is the intercept, and at least one count must be positive.
    """
    coefficients = np.zeros(design.shape[1])
    coefficients[0] = np.log(counts.sum() / exposure.sum())
    means, dispersion = exposure * np.exp(coefficients[0]), INITIAL_DISPERSION
    exceedances = len(counts) - np.cumsum(np.bincount(counts))[:-1]
    for _ in range(MAX_ITERATIONS):
        variance_ratios = 1 + dispersion * means
        gradient = design.T @ ((counts - means) / variance_ratios) - penalties * coefficients
        weights = means * (1 + dispersion * counts) / variance_ratios**2
        step = np.linalg.solve((design.T * weights) @ design + np.diag(penalties), gradient)
        largest_change = np.abs(design @ step).max()
        coefficients += step * MAX_STEP / max(largest_change, MAX_STEP)
        means = exposure * np.exp(design @ coefficients)
        previous_dispersion, dispersion = dispersion, _update_dispersion(counts, exceedances, means, dispersion)
        if max(largest_change, abs(np.log(dispersion / previous_dispersion))) < TOLERANCE:
            break
    return RegressionFit(means, dispersion)


def compute_tail_probabilities(counts: Counts, fit: RegressionFit) -> tuple[Floats, Floats]:
    """Return P(X <= count) and P(X >= count) for each count, by summing the probability mass from 0 to the count."""
    shape, odds = 1 / fit.dispersion, fit.dispersion * fit.means
    steps = np.arange(counts.max())
    log_binomials = np.concatenate(([0.0], np.cumsum(np.log((shape + steps) / (steps + 1)))))
    term_counts = counts + 1
    starts = np.cumsum(term_counts) - term_counts
    values = np.arange(term_counts.sum()) - np.repeat(starts, term_counts)
    log_masses = log_binomials[values] + values * np.repeat(-np.log1p(1 / odds), term_counts)
    masses = np.exp(log_masses - np.repeat(shape * np.log1p(odds), term_counts))
    lower_tails = np.add.reduceat(masses, starts)
    return np.minimum(lower_tails, 1), np.clip(1 - lower_tails + masses[starts + counts], 0, 1)


def _update_dispersion(counts: Counts, exceedances: Counts, means: Floats, dispersion: float) -> float:
    """Take one Newton step on the log dispersion.

    `exceedances[j]` is the number of counts above j. It turns the likelihood's gamma functions into a finite sum.
    """
    scaled_steps, odds = dispersion * np.arange(len(exceedances)), dispersion * means
    step_shares, shares = scaled_steps / (1 + scaled_steps), odds / (1 + odds)
    remainder = (np.log1p(odds) - shares).sum() / dispersion
    slope = exceedances @ step_shares + remainder - counts @ shares
    curvature = (
        exceedances @ (step_shares * (1 - step_shares))
        - remainder
        + shares @ shares / dispersion
        - counts @ (shares * (1 - shares))
    )
    step = np.clip(-slope / curvature, -MAX_STEP, MAX_STEP) if curvature < 0 else np.sign(slope) * MAX_STEP
    return float(np.clip(dispersion * np.exp(step), MIN_DISPERSION, MAX_DISPERSION))
