"""With more columns than rows, the models work in the rows' span. The answers are those of whole matrices."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import softmax

import latentzoo as lz
from latentzoo.numerics.data_scale import data_scale
from latentzoo.numerics.regression.fitting import Problem
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.rows import Rows

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataWarning", "ignore:Not c")
EM = {"inference": "em", "n_init": 1, "random_state": 0}


def table(n_rows, n_columns):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 3
    factors = 2 * np.eye(3)[y, :2] + rng.normal(size=(n_rows, 2))
    return factors @ rng.normal(size=(2, n_columns)) + rng.normal(size=(n_rows, n_columns)), y


def test_the_prior_scale_is_that_of_the_whole_covariance():
    x, y = table(12, 40)
    scale = data_scale(Rows(x, y, np.linspace(0.5, 2, 12), 3))
    np.testing.assert_allclose(scale.unexplained, 1 / np.diag(np.linalg.inv(scale.covariance)))
    np.testing.assert_allclose(scale.variance, np.diag(scale.covariance))


@pytest.mark.parametrize("model", [lz.LatentClassifier(2, **EM), lz.GaussianClassifier("diag", **EM)])
def test_em_gives_what_it_gives_on_scatter_matrices(model, monkeypatch):
    (x, y), weight = table(15, 30), np.arange(15) % 2 + 1
    found = model.fit(x, y, weight).history_
    monkeypatch.setattr(Rows, "is_wide", False)
    np.testing.assert_allclose(found, model.fit(x, y, weight).history_, rtol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("model", [lz.LatentClassifier(2), lz.GaussianClassifier("diag")])
def test_no_features_by_features_matrix_is_made(model):
    x, y = table(20, 3000)
    model.set_params(chains=1, draws=5, tune=2, n_init=1, random_state=0).fit(x[:, :40], y)  # to compile
    tracemalloc.start()
    model.fit(x, y).predict_proba(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2


@pytest.mark.slow
def test_row_moves_alone_sample_the_posterior_that_weighted_prior_draws_give():
    (x, y), rng = table(4, 9), np.random.default_rng(1)
    fitted = lz.LogisticClassifier(inference="em").fit(x, y)
    density = Problem(
        fitted.fit_.model, fitted.fit_.spec.labelled(fitted.schema_, Dataset.read(x, y, [1, 1, 2, 0.5]))
    ).density
    scales, n_chains = np.array([0.8]), 4000
    sd = (density.precision(scales) + density.scales.fixed_precision) ** -0.5
    prior = sd * rng.standard_normal((1_000_000, len(sd)))
    weight = softmax(density.likelihoods(prior))
    points = prior[:n_chains]
    for _ in range(150):
        points = density.redraw_rows(points, np.tile(scales, (n_chains, 1)), rng)
    for power in (1, 2):
        error = (points**power).std(axis=0) * np.sqrt(1 / n_chains + weight @ weight)
        assert (np.abs((points**power).mean(axis=0) - weight @ prior**power) < 4 * error).all()


@pytest.mark.slow
def test_logistic_regression_converges_on_a_separable_wide_table():
    assert lz.LogisticClassifier(thin=1, random_state=0).fit(*table(45, 1500)).converged_
