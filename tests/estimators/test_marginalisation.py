"""Every way of scoring a row, with or without missing cells, gives SciPy's marginal density."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import latentzoo as lz
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.scales import Dense, Factored
from latentzoo.tables.rows import Rows
from tests.estimators.brute_force import WrittenOut, write_out
from tests.estimators.support import assert_same_answers

N_CLASSES, N_COMPONENTS, N_FEATURES = 2, 4, 5


def dense(rng, n_draws, n_scales=N_COMPONENTS):
    """Random components, and their covariances worked out apart from the class under test."""
    root = rng.normal(size=(n_draws, n_scales, N_FEATURES, 2 * N_FEATURES))
    mean, covariance = rng.normal(size=(n_draws, N_COMPONENTS, N_FEATURES)), root @ root.swapaxes(2, 3) / 8
    return Dense(mean, np.linalg.inv(covariance)), np.tile(covariance, (1, N_COMPONENTS // n_scales, 1, 1))


def factored(rng, n_draws, n_factors=2):
    mean = rng.normal(size=(n_draws, N_COMPONENTS, N_FEATURES))
    loadings = rng.normal(size=(n_draws, 2, N_FEATURES, n_factors))
    variance = rng.uniform(0.5, 2, (n_draws, N_COMPONENTS, n_factors))
    noise = rng.uniform(0.1, 1, (n_draws, 2, N_FEATURES))
    covariance = np.empty((*mean.shape, N_FEATURES))
    for s, c in np.ndindex(n_draws, N_COMPONENTS):
        own = loadings[s, c % 2]
        covariance[s, c] = own @ np.diag(variance[s, c]) @ own.T + np.diag(noise[s, c % 2])
    return Factored(mean, loadings, variance, noise), covariance


KINDS = {
    "dense": dense,
    "tied": lambda rng, n_draws: dense(rng, n_draws, n_scales=1),
    "factored": factored,
    "diagonal": lambda rng, n_draws: factored(rng, n_draws, n_factors=0),
}


def random_weights(rng, n_draws):
    return rng.dirichlet(np.ones(N_CLASSES * N_COMPONENTS), n_draws).reshape(n_draws, N_CLASSES, -1)


def assert_scores(mixture, covariance, x, atol):
    log_joint = WrittenOut(mixture.weights, mixture.components.mean, covariance, mixture.df).log_joint(x)
    scores = mixture.score(Rows.unlabelled(x, 2))
    assert_same_answers(scores.probability, softmax(log_joint, axis=2).swapaxes(1, 2), atol)
    assert_same_answers(scores.log_density, logsumexp(log_joint, axis=2), atol)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_draws", [1, 16])
@pytest.mark.parametrize("df", [None, 3.5])
def test_missing_cells_are_integrated_out(kind, n_draws, df):
    rng = np.random.default_rng(0)
    components, covariance = KINDS[kind](rng, n_draws)
    seen = np.array([[1, 1, 1, 1, 1], [0, 1, 1, 1, 1], [1, 0, 1, 0, 1], [0, 0, 0, 1, 0], [0, 0, 0, 0, 0]])
    x = np.where(seen[rng.integers(len(seen), size=300)], 2 * rng.normal(size=(300, N_FEATURES)), np.nan)
    assert_scores(Mixture.of(random_weights(rng, n_draws), components, df), covariance, x, atol=1e-9)


@pytest.mark.parametrize("kind", ["dense", "tied"])
def test_the_expanded_distance_equals_the_cholesky_one(kind):
    rng = np.random.default_rng(1)
    many, x = KINDS[kind](rng, 16)[0], 3 * rng.normal(size=(30, N_FEATURES))
    few = many.take([3, 4])
    assert many._coefficients is not None and few._coefficients is None
    np.testing.assert_allclose(many.geometry(x)(slice(3, 5))[0], few.geometry(x)(slice(None))[0], rtol=1e-10)


@pytest.mark.parametrize("kind", ["dense", "factored", "diagonal"])
def test_a_tight_component_far_from_the_origin_loses_no_digits(kind):
    """Expanded, its distances would be differences of numbers near 1e14, and wrong in the second digit."""
    rng = np.random.default_rng(2)
    components, covariance = KINDS[kind](rng, 16)
    mean, covariance = 100 + 1e-5 * components.mean, 1e-10 * covariance
    if kind == "dense":
        components = Dense(mean, 1e10 * components.precision)
        assert components._coefficients is None
    else:
        loadings, noise = 1e-5 * components.loadings, 1e-10 * components.noise_variance
        components = Factored(mean, loadings, components.factor_variance, noise)
    x = 100 + 1e-5 * rng.normal(size=(6, N_FEATURES))
    x[:2, 1] = np.nan
    assert_scores(Mixture.of(random_weights(rng, 16), components), covariance, x, atol=1e-6)


@pytest.mark.parametrize("inference", ["gibbs", "em"])
def test_a_wide_latent_model_stays_factored_and_exact(inference):
    rng = np.random.default_rng(3)
    y = np.arange(66) % 2
    X = 50 + (y[:, None] + rng.normal(size=(66, 2))) @ rng.normal(size=(2, 30)) + rng.normal(size=(66, 30))
    settings = {"inference": inference, "chains": 1, "draws": 4, "tune": 5, "n_init": 1, "random_state": 0}
    classifier = lz.LatentClassifier(2, 2, noise="untied", **settings).fit(X[:60], y[:60])
    new = np.where(rng.random((6, 30)) < np.linspace(0, 0.9, 6)[:, None], np.nan, X[60:])
    assert isinstance(classifier.fit_.mixture().components, Factored)
    expected = softmax(write_out(classifier).log_joint(new), axis=2)
    assert_same_answers(classifier.predict_draws(new)[0], expected, atol=1e-9)
