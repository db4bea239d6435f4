"""`novel` fires, and intervals cover, as often as they say."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.real_tables import FAR, Population, simulated_rates
from tests.estimators.support import Case, assert_same_answers, specimens, with_gaps


@pytest.mark.parametrize("gaps", [0, 0.3], ids=["complete", "with gaps"])
def test_typicality_is_uniform_for_rows_from_the_fitted_model(generative, gaps):
    X = with_gaps(generative.briefly_fitted.simulate(1500, random_state=1)[0], gaps).dropna(how="all")
    typicality = generative.briefly_fitted.typicality(X)
    # The 0.1% point of Kolmogorov's statistic between these rows and the 6,000 that they are ranked among.
    assert stats.kstest(typicality, "uniform").statistic < 1.95 * np.sqrt(1 / len(X) + 1 / 6000)


def test_typicality_under_distant_classes_is_the_chi_squared_tail():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    X = rng.normal(size=(200, 5)) + 50 * y[:, None]
    classifier = Case("gaussian", "em").make(covariance_type="full", prior="flat").fit(X, y)
    gap = X[y == 0] - X[y == 0].mean(axis=0)
    distance = np.einsum("ni,ij,nj->n", gap, np.linalg.inv(gap.T @ gap / len(gap)), gap)
    assert_same_answers(classifier.typicality(X[y == 0]), stats.chi2.sf(distance, 5), 1.95 / np.sqrt(6000))


def test_a_wholly_empty_row_is_not_novel(point):
    assert not point.fitted.predict_table(specimens(10)[0] * np.nan)["novel"].any()


def test_the_simulated_population_is_as_described():
    rng = np.random.default_rng(0)
    population = Population.at_random(rng)
    assert_same_answers(population.distance(population.far_rows(50, rng)).min(axis=1), FAR)
    x = population.sample(20, rng)[0]
    classes = zip(population.mean, population.covariance, strict=True)
    density = np.transpose([stats.multivariate_normal.pdf(x, *moments) for moments in classes])
    assert_same_answers(population.probability(x), density / density.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("name", "populations"),
    [("gaussian", "at_random"), pytest.param("lcm", "from_factors", marks=pytest.mark.slow)],
)
def test_flags_and_intervals_keep_their_rates_on_simulated_populations(name, populations):
    """Each model meets populations of its own kind. No interval can cover what a model cannot express."""
    rates = simulated_rates(Case(name, "gibbs").make(chains=1, draws=200), populations, repeats=20)
    ordinary = rates["novel, ordinary rows"]
    assert ordinary.mean() == pytest.approx(0.01, abs=3 * ordinary.sem())
    assert (rates["novel, far rows"] == 1).all()
    assert 0.85 < rates["coverage"].mean() < 0.95
