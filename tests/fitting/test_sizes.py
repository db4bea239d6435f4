"""What "auto" chooses, on tables whose true structure is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score, log_loss

import latentzoo as lz
from benchmarks.coverage import judge_intervals, tables

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)
QUICK = {"chains": 2, "draws": 50, "tune": 20, "thin": 1, "random_state": 0, "n_jobs": 1}
MIXTURES = [lz.HierarchicalMixtureClassifier, lz.CommonComponentsClassifier, lz.MixtureDiscriminantClassifier]


@pytest.mark.parametrize("make", MIXTURES)
def test_subclasses_are_found_though_they_do_not_help_to_classify(make):
    rng = np.random.default_rng(0)
    hidden = rng.choice(4, 400, p=[0.3, 0.2, 0.35, 0.15])
    X = np.array([[0, 0], [0, 6], [9, 0], [9, 6]])[hidden] + rng.normal(size=(400, 2))
    fitted = make(kinds=None, **QUICK).fit(X, hidden // 2)
    memberships = fitted.memberships(X, hidden // 2).mean
    assert memberships.shape[1] <= 8
    assert adjusted_rand_score(hidden, memberships.to_numpy().argmax(axis=1)) > 0.9
    assert (fitted.summary()["kind"] == "mean").sum() == 4 * 2


@pytest.mark.parametrize("make", MIXTURES)
def test_gaussian_classes_get_no_subclasses_and_the_density_of_their_closed_form(make):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 600, p=[0.5, 0.3, 0.2])
    centres = np.array([[0, 0], [6, 0], [0, 6]])
    X = centres[y] + rng.normal(size=(600, 2))
    search = make(kinds=None, **QUICK).fit(X, y).search_
    assert search["chosen"].iloc[0]
    truth = stats.norm.logpdf(X - centres[y]).sum(axis=1) + np.log([0.5, 0.3, 0.2])[y]
    # Each of some 15 parameters costs half a nat over the 480 training rows.
    assert search["log_density"].iloc[0] == pytest.approx(
        truth.mean() + np.log(X.std(axis=0)).sum(), abs=0.03
    )


@pytest.mark.parametrize("n_factors", [2, 3, 4])
def test_factors_are_found_though_only_one_bears_on_the_class(n_factors):
    rng = np.random.default_rng(n_factors)
    y = rng.choice(2, 400, p=[0.6, 0.4])
    factors = rng.normal(size=(400, n_factors)) + 6 * np.outer(y, np.eye(n_factors)[0])
    X = factors @ rng.normal(size=(n_factors, 12)) + rng.normal(size=(400, 12))
    assert lz.LatentClassifier(kinds=None, inference="em", n_init=1).fit(X, y).n_factors_ == n_factors


@pytest.mark.slow
def test_the_search_goes_on_past_leading_factors_that_ignore_the_class():
    rng = np.random.default_rng(0)
    y = np.arange(260) % 2
    X = 3 * rng.normal(size=(260, 5)) @ rng.normal(size=(5, 150)) + rng.normal(size=(260, 150))
    X += np.outer(y, rng.normal(size=150))
    fitted = lz.LatentClassifier(kinds=None, inference="em", n_init=1, random_state=0).fit(X[:60], y[:60])
    assert fitted.n_factors_ >= 6
    assert fitted.score(X[60:], y[60:]) > 0.95


@pytest.mark.parametrize("is_censored", [False, True])
def test_one_factor_takes_the_class_over_a_weak_pattern_in_the_other_columns(is_censored):
    rng = np.random.default_rng(3)
    y = rng.integers(2, size=300)
    signal, common = 40 + 10 * (rng.normal(size=300) + 1.5 * y), rng.normal(size=300)
    X = pd.DataFrame({f"n{i}": rng.normal(size=300) + 0.45 * common for i in range(3)})
    X["a"] = [">50" if value > 50 else f"{value:.2f}" for value in signal] if is_censored else signal
    fitted = lz.LatentClassifier(1, inference="em", n_init=1, random_state=0).fit(X, y)
    best = log_loss(y, stats.logistic.cdf(0.15 * (signal - 47.5)))
    assert log_loss(y, fitted.predict_proba(X)) < best + 0.05


def test_copies_of_a_category_do_not_make_the_default_gaussian_model_surer():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    sign = np.where(rng.random(600) < 0.75, y, 1 - y)
    copies = {f"c{i}": np.where(rng.random(600) < 0.97, sign, 1 - sign) for i in range(6)}
    X = pd.DataFrame(copies).replace({0: "no", 1: "yes"}).assign(x=rng.normal(size=600))
    row = pd.DataFrame([dict.fromkeys(copies, "yes") | {"x": 0.0}])
    fitted = lz.GaussianClassifier(**QUICK).fit(X, y)
    assert fitted.covariance_type_ == "tied"
    once = lz.GaussianClassifier("tied", **QUICK).fit(X[["c0", "x"]], y).predict_proba(row[["c0", "x"]])
    # Six noisy copies are truly worth 0.015 more than one.
    assert fitted.predict_proba(row)[0, 1] == pytest.approx(once[0, 1] + 0.015, abs=0.05)
    assert lz.GaussianClassifier("pooled", **QUICK).fit(X, y).predict_proba(row)[0, 1] > 0.99


def test_the_default_gaussian_model_keeps_unequal_covariances_beside_categories():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    X = pd.DataFrame(rng.normal(size=(400, 3)) * (1 + 2 * y[:, None]), columns=[*"abc"])
    assert lz.GaussianClassifier(**QUICK).fit(X, y).covariance_type_ == "pooled"
    fitted = lz.GaussianClassifier(**QUICK).fit(
        X.assign(d=rng.choice([*"pq"], 400), e=rng.choice([*"rst"], 400)), y
    )
    assert fitted.covariance_type_ == "pooled"
    assert fitted.search_["covariance_type"].tolist() == ["tied", "pooled"]


def test_the_default_gaussian_model_does_not_tie_its_covariances_for_a_gain_within_the_noise():
    fitted = lz.GaussianClassifier(**QUICK).fit(*tables("logistic", 1)[:2])
    assert fitted.search_["log_loss"].argmin() == 1
    assert fitted.covariance_type_ == "pooled"


def test_subclasses_stay_sharp_where_the_draws_disagree_on_which_share_a_group():
    """The four clusters lie at the corners of a regular tetrahedron, so either pairing is as good."""
    rng, hidden = np.random.default_rng(0), np.arange(400) % 4
    X = 4 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])[hidden] + rng.normal(size=(400, 3))
    settings = QUICK | {"chains": 8, "draws": 20}
    fitted = lz.HierarchicalMixtureClassifier(2, kinds=None, **settings).fit(X, hidden // 2)
    assert fitted.memberships(X, level="group").mean.max(axis=1).min() < 0.9
    memberships = fitted.memberships(X, hidden // 2).mean
    assert memberships.max(axis=1).min() > 0.99
    means = fitted.summary().query("kind == 'mean'")["estimate"].to_numpy().reshape(4, 3)
    np.testing.assert_allclose(memberships.T @ X / 100, means, atol=0.05)


@pytest.mark.slow
def test_common_components_tries_many_where_a_few_more_do_not_help():
    X, y, new, truth = tables("many rows", 0)
    fitted = lz.CommonComponentsClassifier(**QUICK).fit(X, y)
    quadratic = lz.GaussianClassifier("full", inference="em").fit(X, y)
    ours, theirs = (
        stats.entropy(truth, each.predict_proba(new), axis=1).mean() for each in (fitted, quadratic)
    )
    assert fitted.n_components_ >= 24
    assert ours < theirs / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "truth"), [(lz.LatentClassifier, "step"), (lz.CommonComponentsClassifier, "wavy")]
)
def test_a_smaller_size_with_nothing_to_show_does_not_cost_the_intervals_their_truth(make, truth):
    """Here a small size is within the noise of the best log loss, but it cannot follow the boundary."""
    X, y, new, probability = tables(truth, 0)
    fitted = make(random_state=0).fit(X, y)
    search = fitted.search_
    assert search.query("chosen")["log_loss"].item() <= search["log_loss"].min() + 0.005
    small = make(2, random_state=0).fit(X, y)
    ours, theirs = (judge_intervals(each.predict_table(new), probability) for each in (fitted, small))
    assert ours["coverage"] > theirs["coverage"] + 0.1 and ours["score"] < 0.8 * theirs["score"]
