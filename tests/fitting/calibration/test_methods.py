"""Each method against an independent computation."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, gammainc, softmax
from sklearn.linear_model import LogisticRegression

import latentzoo as lz
from latentzoo.numerics.calibration.beta_scaling import BetaScaling
from latentzoo.numerics.calibration.coupling import hastie_tibshirani, wu_lin_weng
from latentzoo.numerics.calibration.dirichlet_density import log_strength
from tests.fitting.calibration.simulated import POINT, QUICK, logits_and_labels

REFERENCE = Path(__file__).parents[2] / "reference"
OWN_CODE = np.array([[1, 1, 0, 1], [1, -1, 0, -1], [-1, 0, 1, -1], [-1, 0, -1, 1]])
CODES = {"one_vs_rest": "one_vs_rest", "all_pairs": "all_pairs", "own": OWN_CODE, "tree": OWN_CODE[:, :3]}
each_code = pytest.mark.parametrize("code", CODES.values(), ids=CODES)


def task_probabilities(probability, code):
    return (probability @ (code > 0)) / (probability @ (code != 0))


def test_named_codes():
    assert_array_equal(lz.code_matrix("one_vs_rest", list("abc")), [[1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    pairs = lz.code_matrix("all_pairs", list("abc"))
    assert pairs.columns.tolist() == ["a_vs_b", "a_vs_c", "b_vs_c"]
    assert_array_equal(pairs, [[1, 1, 0], [-1, 0, 1], [0, -1, -1]])
    assert_array_equal(lz.code_matrix("all_pairs", [0, 1]), [[-1], [1]])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("pairs", "not known"),
        (OWN_CODE * 2, "matrix of -1, 0 and"),
        (OWN_CODE[:3], "3 rows, but there are 4 classes"),
        (np.c_[OWN_CODE, [1, 1, 0, 0]], "'task_4' .* needs both"),
        (OWN_CODE[:, :2], "cannot tell 'c' from 'd'"),
        (OWN_CODE[:, 1:3], "never compared"),
        (pd.DataFrame(OWN_CODE, index=list("abce")), "but the classes are"),
    ],
)
def test_senseless_codes_are_refused(code, message):
    with pytest.raises(lz.InputError, match=message):
        lz.code_matrix(code, list("abcd"))


@each_code
def test_coupling_recovers_consistent_probabilities(code):
    code = lz.code_matrix(code, range(4)).to_numpy()
    truth = np.random.default_rng(0).dirichlet(np.full(4, 0.5), (5, 200))
    r = task_probabilities(truth, code)
    assert_allclose(hastie_tibshirani(r, code, np.arange(1.0, 1 + code.shape[1])), truth, atol=1e-8)


def test_wu_lin_weng_recovers_consistent_probabilities_and_minimises_its_objective():
    rng, code = np.random.default_rng(0), lz.code_matrix("all_pairs", range(4)).to_numpy()
    truth = rng.dirichlet(np.ones(4), (1, 100))
    assert_allclose(wu_lin_weng(task_probabilities(truth, code), code), truth, atol=1e-10)
    r, (i, j) = rng.uniform(size=6), np.triu_indices(4, 1)
    best = minimize(
        lambda z: np.sum(((1 - r) * softmax(z)[i] - r * softmax(z)[j]) ** 2), np.zeros(4), tol=1e-12
    )
    assert_allclose(wu_lin_weng(r, code), softmax(best.x), atol=1e-5)


def iterative_scaling(r, code, weight):
    """Hastie and Tibshirani's own iteration, as Huang, Weng and Lin extend it to any code."""
    p, positive, negative = np.full((len(r), 4), 0.25), code > 0, code < 0
    for k in np.tile(np.arange(4), 1000):
        plus, minus = p @ positive, p @ negative
        wins = (weight * r / plus) @ positive[k] + (weight * (1 - r) / minus) @ negative[k]
        p[:, k] *= wins / ((weight / (plus + minus)) @ np.abs(code[k]))
        p /= p.sum(axis=1, keepdims=True)
    return p


@each_code
def test_coupling_agrees_with_iterative_scaling(code):
    code = lz.code_matrix(code, range(4)).to_numpy()
    rng = np.random.default_rng(1)
    r, weight = rng.uniform(0.1, 0.9, (30, code.shape[1])), rng.uniform(1, 3, code.shape[1])
    assert_allclose(
        hastie_tibshirani(r[None], code, weight)[0], iterative_scaling(r, code, weight), atol=1e-5
    )


@pytest.mark.parametrize("code", ["one_vs_rest", "all_pairs"])
def test_coupling_reaches_the_minimum_for_confident_tasks_that_disagree(code):
    code = lz.code_matrix(code, range(4)).to_numpy()
    r = expit(8 * np.random.default_rng(2).standard_normal((500, code.shape[1])).clip(-2, 2))
    weight = np.ones(code.shape[1])

    def distance(p):
        return -(
            r * np.log(task_probabilities(p, code)) + (1 - r) * np.log(task_probabilities(p, -code))
        ).sum(axis=1)

    ours = hastie_tibshirani(r.reshape(2, 250, -1), code, weight).reshape(500, 4)
    assert (distance(ours) < distance(iterative_scaling(r, code, weight)) + 1e-7).all()


@pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
@pytest.mark.parametrize("coupling", ["hastie_tibshirani", "wu_lin_weng"])
def test_the_calibrator_couples_task_probabilities_as_they_are(coupling):
    logits, y = logits_and_labels(50, 4)
    truth = softmax(logits, axis=1)
    r = task_probabilities(truth, lz.code_matrix("all_pairs", range(4)).to_numpy())
    fitted = lz.CouplingCalibrator("all_pairs", method="none", coupling=coupling).fit(r, y)
    assert_allclose(fitted.predict_proba(r), truth, atol=1e-8)


def test_meaningless_combinations_are_refused():
    logits, y = logits_and_labels(50, 3)
    with pytest.raises(lz.InputError, match='needs code="all_pairs"'):
        lz.CouplingCalibrator(coupling="wu_lin_weng").fit(logits, y)
    with pytest.raises(lz.InputError, match='use method="mapping"'):
        lz.CouplingCalibrator(method="assignment").to_pymc(logits, y)
    with pytest.raises(lz.InputError, match="temperature_sd must be a number above 0"):
        lz.LogLinearPrior(temperature_sd=0)


def test_beta_scaling_matches_klar():
    table = pd.read_csv(REFERENCE / "betascale_b3.csv")
    membership, train = table.filter(regex="^in_").to_numpy(), (table.split == "train").to_numpy()
    y = np.unique(table["class"], return_inverse=True)[1]
    scaling = BetaScaling.fit(membership[train], y[train], np.ones(train.sum()))
    klar = pd.read_csv(REFERENCE / "betascale_b3_params.csv")
    assert_allclose([scaling.correctness, scaling.mean, scaling.size], [klar.CR, klar.pm, klar.NM])
    assert_allclose(
        scaling.apply(membership, scaling.correctness[None])[0], table.filter(regex="^out_"), atol=1e-12
    )


def test_assignment_draws_follow_the_beta_posterior():
    logits, y = logits_and_labels(40, 2)
    fitted = lz.CouplingCalibrator(method="assignment", random_state=0).fit(logits[:, 1], y)
    draws = fitted.idata_.posterior.correctness.sel(side="positive").to_numpy().ravel()
    right = y[logits[:, 1] > 0] == 1
    assert stats.kstest(draws, stats.beta(1 + right.sum(), 1 + (~right).sum()).cdf).pvalue > 0.001


def test_flat_mapping_is_logistic_regression():
    logits, y = logits_and_labels(200, 2)
    margin = 30 * logits[:, 1:] + 5
    fitted = lz.CouplingCalibrator(prior="flat", tol=1e-12, **POINT).fit(margin, y)
    expected = LogisticRegression(alpha=0, tol=1e-10).fit(margin, y).predict_proba(margin)
    assert_allclose(fitted.predict_proba(margin), expected, atol=1e-6)


def test_the_flat_full_map_is_multinomial_regression_on_log_probabilities():
    logits, y = logits_and_labels(400, 3)
    scores = softmax(2 * logits + [1, 0, -1], axis=1)
    fitted = lz.LogLinearCalibrator("full", floor=1e-4, prior="flat", tol=1e-12, **POINT).fit(scores, y)
    z = np.log(scores + 1e-4)
    expected = LogisticRegression(alpha=0, tol=1e-10, max_iter=1000).fit(z, y).predict_proba(z)
    assert_allclose(fitted.predict_proba(scores), expected, atol=1e-5)
    assert_allclose(softmax(z @ fitted.coef_.T + fitted.intercept_, axis=1), expected, atol=1e-5)


def test_the_flat_temperature_minimises_log_loss():
    logits, y = logits_and_labels(400, 4)
    settings = {"scores": "logit", "floor": 1e-200, "prior": "flat", "tol": 1e-12}
    fitted = lz.LogLinearCalibrator("temperature", **settings, **POINT).fit(3 * logits, y)
    best = minimize_scalar(lambda t: lz.metrics.log_loss(y, softmax(3 * logits / t, axis=1)), (2, 4))
    assert_allclose(np.exp(fitted.idata_.posterior.log_temperature), best.x, rtol=1e-5)


@pytest.mark.parametrize("scale", [0.05, 1, 100])
def test_a_known_distortion_is_undone_at_any_scale(scale):
    logits, y = logits_and_labels(3000, 3)
    distorted = scale * (logits + np.array([1.5, 0, -1]))
    fitted = lz.LogLinearCalibrator(scores="logit", **POINT).fit(distorted, y)
    assert np.abs(fitted.predict_proba(distorted) - softmax(logits, axis=1)).mean() < 0.02


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_many_classes_fall_back_to_vector_scaling():
    logits, y = logits_and_labels(600, 20)
    fitted = lz.LogLinearCalibrator(scores="logit", **QUICK).fit(2 * logits, y)
    assert fitted.structure_ == "vector"
    assert_allclose(np.diag(fitted.coef_).mean(), 0.5, atol=0.08)


def test_the_papers_recipe_step_by_step():
    margins, y = logits_and_labels(150, 3)
    fitted = lz.DirichletCalibrator(inference="moments").fit(margins, y)
    reach = 1.05 * np.abs(margins).max(axis=0)
    p = (margins + reach) / (2 * reach)
    r = np.column_stack([stats.gmean(np.where(np.arange(3) == k, p, 1 - p), axis=1) for k in range(3)])
    size = r.mean(axis=0) * (1 - r.mean(axis=0)) / r.var(axis=0) - 1
    u = stats.beta.cdf(r, r.mean(axis=0) * size, (1 - r.mean(axis=0)) * size)

    def probabilities(m):
        strength = stats.chi2.ppf(u, 2 * m * np.bincount(y) / len(y))
        return strength / strength.sum(axis=1, keepdims=True)

    def merit(m):
        return lz.metrics.summary(y, probabilities(m))[["correctness", "cal"]].prod()

    chosen = fitted.idata_.posterior.concentration.item()
    assert_allclose(fitted.predict_proba(margins), probabilities(chosen), atol=1e-9)
    assert merit(chosen) >= max(merit(m) for m in range(1, 6))


def test_the_log_gamma_quantile_holds_where_the_quantile_underflows():
    rank, one = np.geomspace(1e-12, 0.99, 50), np.ones(1)
    assert_allclose(gammainc(0.1, np.exp(log_strength(rank, one, one, 0.1 * one))), rank, rtol=1e-9)
    # For a vanishing shape h, S^h is uniform.
    assert_allclose(np.exp(1e-6 * log_strength(rank, one, one, 1e-6 * one)), rank, rtol=1e-5)


@pytest.mark.parametrize("make", [lz.DirichletCalibrator, lz.CouplingCalibrator])
def test_the_unit_of_a_margin_does_not_matter(make):
    margins, y = logits_and_labels(100, 3)
    one, other = (make(**POINT).fit(m, y).predict_proba(m) for m in (margins, margins * [1e-3, 1, 1e4]))
    assert_allclose(one, other, atol=1e-7)


@pytest.mark.parametrize(
    ("make", "prior"),
    [(lz.LogLinearCalibrator, lz.LogLinearPrior()), (lz.CouplingCalibrator, lz.CouplingPrior())],
)
def test_a_stronger_prior_listens_less_to_the_labels(make, prior):
    logits, y = logits_and_labels(100, 3)
    scores = softmax(logits, axis=1) if make is lz.LogLinearCalibrator else logits

    def sway(factor):
        fits = [make(prior=prior.scaled(factor), **POINT).fit(scores, labels) for labels in (y, y[::-1])]
        return np.abs(fits[0].predict_proba(scores) - fits[1].predict_proba(scores)).mean()

    assert sway(1e4) < sway(1) / 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("n_classes", "n_tasks"), [(2, 1), (4, 6)])
def test_dirichlet_calibration_samples_when_tasks_and_classes_differ_in_number(n_classes, n_tasks):
    rng, y = np.random.default_rng(0), np.arange(80) % n_classes
    margins = lz.code_matrix("all_pairs", range(n_classes)).to_numpy()[y] + rng.normal(size=(80, n_tasks))
    settings = {"chains": 2, "draws": 30, "tune": 10, "random_state": 0}
    sampled, mode = (
        lz.DirichletCalibrator("all_pairs", inference=e, **settings).fit(margins, y) for e in ("gibbs", "em")
    )
    table = sampled.predict_table(margins)
    at_mode = mode.predict_proba(margins)[np.arange(80), table["label"]]
    assert ((table["lower"] <= at_mode) & (at_mode <= table["upper"])).mean() > 0.9
    assert np.isfinite(mode.log_likelihood(margins, y)["joint"]).all()
