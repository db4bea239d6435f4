"""Intervals cover as often as they say."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.real_tables import Population, coverage
from tests.estimators.support import Case, assert_same_answers


def test_the_simulated_population_is_as_described():
    rng = np.random.default_rng(0)
    population = Population.at_random(rng)
    x = population.sample(20, rng)[0]
    classes = zip(population.mean, population.covariance, strict=True)
    density = np.transpose([stats.multivariate_normal.pdf(x, *moments) for moments in classes])
    assert_same_answers(population.probability(x), density / density.sum(axis=1, keepdims=True))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "populations"),
    [("gaussian", "at_random"), pytest.param("lcm", "from_factors", marks=pytest.mark.slow)],
)
def test_intervals_keep_their_rates_on_simulated_populations(name, populations):
    """Each model meets populations of its own kind. No interval can cover what a model cannot express."""
    assert (
        0.85 < coverage(Case(name, "gibbs").make(chains=1, draws=200), populations, repeats=20).mean() < 0.95
    )
