"""Compare the count model with statsmodels and SciPy, and test its calibration on real and simulated counts."""

import duckdb
import numpy as np
import pytest
from scipy import stats
from statsmodels.discrete.discrete_model import NegativeBinomial

from rfb_assets.queries.market.count_model import SIGNIFICANCE_LEVEL, CountModel
from rfb_assets.queries.market.negative_binomial import RegressionFit, compute_tail_probabilities, fit_regression
from tests.support.pipeline import REFERENCE

SEEDS = range(1000, 1040)
# January and February were the model's development set, so every reported figure excludes them.
HELD_OUT = "mes_abertura not in ('Janeiro', 'Fevereiro')"
REAL_MARKETS = {
    "all": "true",
    "MEI": "opcao_mei = 'MEI'",
    "not MEI": "opcao_mei <> 'MEI'",
    "limited companies": "natureza_juridica = 'Sociedade Limitada'",
    "small": "porte = 'Empresa de pequeno porte'",
    "other sizes": "porte = 'Outras'",
    "closed": "tipo_situacao = 'Baixada'",
    "October": "mes_abertura = 'Outubro'",
}


class SimulatedMarket:
    """A market with random establishment counts whose rate depends on population, state, GDP and income."""

    def __init__(self, seed, municipality_count, *, noise="gamma", has_income=True, dispersion=None):
        rng = np.random.default_rng(seed)
        self.populations = np.exp(rng.normal(9.5, 1.2, municipality_count)).clip(800).round()
        state_indexes = rng.integers(max(1, municipality_count // 250), size=municipality_count)
        gdp = np.exp(rng.normal(10, 0.6, municipality_count))
        income = gdp**0.4 * np.exp(rng.normal(3.5, 0.15, municipality_count))
        rates = 10 ** rng.uniform(-3, -2) * (income / 1800) ** 0.8 * (self.populations / 15_000) ** 0.1
        self.means = self.populations * rates * np.exp(rng.normal(0, 0.4, 8))[state_indexes]
        self.dispersion = dispersion or rng.uniform(0.03, 0.3)
        factors = {
            "gamma": rng.gamma(1 / self.dispersion, self.dispersion, municipality_count),
            "lognormal": rng.lognormal(0, np.sqrt(np.log1p(self.dispersion)), municipality_count),
        }
        self.counts = rng.poisson(self.means * factors[noise])
        covariates = {"pib_per_capita": gdp, "renda": income if has_income else np.full(municipality_count, np.nan)}
        self.states = state_indexes.astype(str)
        self.model = CountModel.build(self.populations, self.states, covariates)


def compute_assessment_proportion(estimates, assessment):
    return estimates.assessments.count(assessment) / len(estimates.assessments)


def compute_uncapped_proportion(estimates):
    """Return the `carente` fraction without the MAX_SIGNIFICANT_SHARE cap, which would hide miscalibration."""
    return np.mean(estimates.lower_tail_probabilities < SIGNIFICANCE_LEVEL)


def assert_injected_shortfall_ranks_first(model, counts, index):
    counts = counts.copy()
    counts[index] //= 20
    estimates = model.estimate_market(counts)
    assert (estimates.lower_tail_probabilities.argmin(), estimates.assessments[index]) == (index, "carente")


@pytest.fixture(scope="module")
def santa_catarina_count_model():
    """Return the count model of the state's 295 municipalities, without income, and a function that counts real
    openings.
    """
    if not REFERENCE.exists():
        pytest.skip("the real counts are not beside this checkout")
    with duckdb.connect() as connection:
        for name in ("municipio", "populacao", "pib"):
            connection.read_csv(str(REFERENCE / "bd" / f"{name}.csv.gz")).to_table(name)
        connection.read_csv(str(REFERENCE / "totals" / "mapa_sc_2025_openings.csv.gz")).to_table("openings")
        municipalities = connection.sql("""
            select lower(nome || ' - SC') as name, populacao, pib / populacao as gdp
            from (from municipio where sigla_uf = 'SC')
            join (select id_municipio, arg_max(populacao, ano) as populacao from populacao group by 1)
                using (id_municipio)
            join (select id_municipio, arg_max(pib, ano) as pib from pib group by 1) using (id_municipio)
            order by id_municipio""").fetchnumpy()

        def count_openings(condition):
            query = f"select lower(municipio), sum(quantidade_empresas) from openings where {HELD_OUT} and {condition}"
            counts = dict(connection.sql(f"{query} group by 1").fetchall())
            assert set(counts) <= set(municipalities["name"])
            return np.array([counts.get(name, 0) for name in municipalities["name"]])

        covariates = {"pib_per_capita": municipalities["gdp"], "renda": np.full(295, np.nan)}
        yield (
            CountModel.build(municipalities["populacao"].astype(float), np.full(295, "SC"), covariates),
            count_openings,
        )


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_unpenalized_fit_equals_statsmodels(seed):
    market = SimulatedMarket(seed, 295)
    design = market.model.design[:, :-1]  # Drop the state indicator column, which is constant with a single state.
    fit = fit_regression(market.counts, market.populations, design, np.zeros(design.shape[1]))
    model = NegativeBinomial(market.counts, design, exposure=market.populations)
    expected = model.fit(model.fit(disp=False, maxiter=500).params, method="newton", disp=False)
    assert fit.dispersion == pytest.approx(expected.params[-1], rel=1e-5)
    assert fit.means == pytest.approx(expected.predict(), rel=1e-5)


@pytest.mark.parametrize("dispersion", [1e-4, 0.1, 100])
def test_tail_probabilities_equal_scipy(dispersion):
    counts, means = np.array([0, 0, 1, 7, 90, 150_000]), np.array([1e-6, 60, 0.01, 7.5, 200, 152_000])
    distribution = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * means))
    lower_tails, upper_tails = compute_tail_probabilities(counts, RegressionFit(means, dispersion))
    assert lower_tails == pytest.approx(distribution.cdf(counts), rel=1e-6, abs=0)
    assert upper_tails == pytest.approx(distribution.sf(counts - 1), abs=1e-6)


@pytest.mark.parametrize("has_income", [True, False])
@pytest.mark.parametrize("noise", ["gamma", "lognormal"])
@pytest.mark.parametrize("municipality_count", [78, 295, 1700])
def test_about_one_simulated_municipality_in_twenty_is_under_served(municipality_count, noise, has_income):
    markets = [SimulatedMarket(seed, municipality_count, noise=noise, has_income=has_income) for seed in SEEDS]
    estimates = [market.model.estimate_market(market.counts) for market in markets]
    assert 0.025 < np.mean([compute_uncapped_proportion(estimate) for estimate in estimates]) < 0.06
    assert 0.025 < np.mean([compute_assessment_proportion(estimate, "carente") for estimate in estimates]) < 0.06
    assert (
        max(
            compute_assessment_proportion(estimate, assessment)
            for estimate in estimates
            for assessment in ("carente", "concorrido")
        )
        <= 0.08
    )


@pytest.mark.parametrize("has_income", [True, False])
def test_injected_shortfall_ranks_first_in_simulated_markets(has_income):
    for seed in SEEDS:
        market = SimulatedMarket(seed, 295, has_income=has_income, dispersion=0.1)
        assert_injected_shortfall_ranks_first(market.model, market.counts, market.means.argsort()[-1 - seed % 30])


@pytest.mark.parametrize("name", REAL_MARKETS)
def test_at_most_8_percent_of_real_municipalities_are_under_served(santa_catarina_count_model, name):
    model, count_openings = santa_catarina_count_model
    estimates = model.estimate_market(count_openings(REAL_MARKETS[name]))
    assert compute_assessment_proportion(estimates, "carente") == compute_uncapped_proportion(estimates) <= 0.08
    assert compute_assessment_proportion(estimates, "carente") > (0.025 if name in ("all", "MEI") else 0)


def test_injected_shortfall_ranks_first_in_real_counts(santa_catarina_count_model):
    model, count_openings = santa_catarina_count_model
    counts = count_openings("true")
    for index in model.populations.argsort()[:-150:-7]:
        assert_injected_shortfall_ranks_first(model, counts, index)


def test_the_share_is_capped_where_the_model_does_not_fit():
    counts = np.random.default_rng(1000).poisson(np.where(np.arange(200) < 24, 20, 100))
    estimates = CountModel.build(np.full(200, 10_000.0), np.full(200, "SC"), {}).estimate_market(counts)
    assert compute_uncapped_proportion(estimates) == 0.12
    assert estimates.assessments[:24].count("carente") == estimates.assessments.count("carente") == 16


def test_a_state_with_a_lower_rate_is_not_under_served_as_a_whole():
    market = SimulatedMarket(1000, 1700)
    is_in_state = market.states == "0"
    assessments = market.model.estimate_market(np.where(is_in_state, market.counts // 3, market.counts)).assessments
    assert np.mean(np.array(assessments)[is_in_state] == "carente") <= 0.08


@pytest.mark.parametrize("size_rank", [0, -1], ids=["smallest municipality", "largest municipality"])
def test_a_market_of_one_establishment_has_no_under_served_municipality(size_rank):
    model, counts = SimulatedMarket(1000, 295).model, np.zeros(295, dtype=int)
    counts[model.populations.argsort()[size_rank]] = 1
    estimates = model.estimate_market(counts)
    assert "carente" not in estimates.assessments and (estimates.expected_counts > 0).all()


def test_there_is_no_estimate_without_an_establishment_or_a_second_municipality():
    assert SimulatedMarket(1000, 78).model.estimate_market(np.zeros(78, dtype=int)) is None
    assert SimulatedMarket(1000, 1).model.estimate_market(np.array([5])) is None
