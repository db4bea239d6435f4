"""What is particular to the latent classification model."""

import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import special, stats
from sklearn.decomposition import FactorAnalysis
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import latentzoo as lz
from latentzoo.inference.protocol import as_draws
from latentzoo.models.latent import LatentModel
from latentzoo.tables.rows import Rows


def test_any_class_gaussians_are_a_linear_model():
    rng, n_classes, p = np.random.default_rng(0), 3, 4
    means = rng.normal(size=(n_classes, p))
    covariances = stats.wishart(p + 2, np.eye(p) / p).rvs(n_classes, random_state=rng)
    eigenvalues, eigenvectors = np.linalg.eigh(covariances)
    loadings = np.hstack(list(eigenvectors))
    shares = np.array([0.2, 0.3, 0.5])
    parameters = {
        "class_prob": shares,
        "loadings": loadings,
        "factor_mean": means @ np.linalg.pinv(loadings).T,
        "factor_variance": np.repeat(np.eye(n_classes), p, axis=1) * eigenvalues.ravel(),
        "noise_variance": np.full(p, 1e-12),
    }
    model = LatentModel(n_classes, p * n_classes, 1, True, "flat", np.zeros(p))
    x = rng.normal(size=(20, p))
    scores = model.predictor(as_draws(parameters))(Rows.unlabelled(x, n_classes))
    expected = [
        w * stats.multivariate_normal(m, c).pdf(x) for w, m, c in zip(shares, means, covariances, strict=True)
    ]
    np.testing.assert_allclose(scores.probability[0] * np.exp(scores.log_density), expected, rtol=1e-7)


def test_two_identical_classes_reach_the_likelihood_of_factor_analysis():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 10)) + rng.normal(size=(300, 10))
    both, y = np.vstack([X, X]), np.repeat([0, 1], len(X))
    with pytest.warns(lz.DataNotice, match="repeat"):
        fitted = lz.LatentClassifier(2, inference="em", prior="flat", tol=1e-11, random_state=0).fit(both, y)
    ours = float(fitted.log_likelihood(both, y)["joint"].mean()) + np.log(2)
    assert ours == pytest.approx(FactorAnalysis(2, tol=1e-10, svd_method="lapack").fit(X).score(X), abs=1e-5)


@pytest.mark.parametrize("n_components", [1, 2])
def test_the_textbook_form_integrates_to_the_collapsed_one(n_components):
    X, y = np.array([[0.2, 1.0], [1.5, 2.5], [0.7, 0.1], [2.0, 2.2]]), np.array([0, 1, 0, 1])
    estimator = lz.LatentClassifier(1, n_components)
    collapsed = remove_value_transforms(estimator.to_pymc(X, y))
    textbook = remove_value_transforms(estimator.to_pymc(X, y, latents=True))
    point = {rv.name: pm.draw(rv, random_seed=3, mode="FAST_COMPILE") for rv in collapsed.free_RVs}
    point["noise_variance"] = np.array([0.5, 0.8])
    expected = collapsed.compile_logp([collapsed["x"]], sum=False, mode="FAST_COMPILE")(point)[0]
    latents = ["z", "x", *(["m"] if n_components > 1 else [])]
    logp = textbook.compile_logp([textbook[name] for name in latents], sum=False, mode="FAST_COMPILE")
    grid, terms = np.linspace(-14, 14, 141), []
    for m in range(n_components):
        for z in grid:
            row_latents = {"z": np.full((4, 1), z)} | ({"m": np.full(4, m)} if n_components > 1 else {})
            terms.append(sum(part.reshape(4, -1).sum(axis=1) for part in logp(point | row_latents)))
    np.testing.assert_allclose(
        special.logsumexp(terms, axis=0) + np.log(grid[1] - grid[0]), expected, atol=1e-5
    )


def test_the_search_finds_the_number_of_factors_that_separates_the_classes():
    rng = np.random.default_rng(2)
    y = np.arange(400) % 4
    factors = np.array([[0, 0], [0, 2], [2, 0], [2, 2]])[y] + 0.7 * rng.normal(size=(400, 2))
    X = factors @ rng.normal(size=(2, 8)) + 0.3 * rng.normal(size=(400, 8))
    fitted = lz.LatentClassifier(inference="em", random_state=0).fit(X, y)
    scores = fitted.search_.set_index("n_factors")
    assert scores.loc[1, "log_loss"] > scores.loc[2, "log_loss"] + 0.1
    assert fitted.n_factors_ == 2 == scores["chosen"].idxmax()
    by_accuracy = lz.LatentClassifier(inference="em", select_by="accuracy", random_state=0).fit(X, y)
    assert by_accuracy.n_factors_ == by_accuracy.search_.set_index("n_factors")["accuracy"].idxmax()


@pytest.mark.slow
def test_crabs_converge_with_defaults():
    diagnosis = lz.LatentClassifier(random_state=0).fit(*lz.datasets.load("crabs")).diagnose()
    assert diagnosis.converged
    assert diagnosis.r_hat <= 1.01
    assert diagnosis.ess >= 400


@pytest.mark.slow
@pytest.mark.parametrize("inference", ["em", "gibbs"])
def test_crabs_accuracy(inference):
    X, y = lz.datasets.load("crabs")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    predicted = cross_val_predict(lz.LatentClassifier(inference=inference, random_state=0), X, y, cv=folds)
    assert (predicted == y).mean() >= 0.94
