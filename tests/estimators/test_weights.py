"""`sample_weight` counts rows."""

import numpy as np
import pytest

from tests.estimators.support import (
    Case,
    assert_same_answers,
    new_rows,
    noticed,
    refused,
    specimens,
    with_gaps,
)


@pytest.mark.parametrize("gaps", [0, 0.1], ids=["complete", "with gaps"])
def test_a_whole_weight_equals_that_many_copies(case, gaps):
    X, y = specimens(60)
    X, y = with_gaps(X, gaps), y.mask(np.arange(60) < 60 * gaps)
    counts = np.random.default_rng(0).integers(4, size=60)
    copies = np.repeat(np.arange(60), counts)

    def blank(rows):
        """With folds that keep a row's copies together, as its weight does."""
        halves = [np.flatnonzero(rows % 2 == half) for half in (0, 1)]
        return case.brief(cv=[halves, halves[::-1]]) if case.has("cv") else case.brief()

    weighted = blank(np.arange(60)).fit(X, y, counts)
    repeated = blank(copies).fit(X.iloc[copies], y.iloc[copies])
    assert_same_answers(weighted.predict_proba(new_rows()), repeated.predict_proba(new_rows()))


def test_fractional_weights_give_the_weighted_mean_and_covariance():
    X, y = specimens()
    weight, red = np.random.default_rng(0).uniform(0.1, 2, 90), (y == "red").to_numpy()
    classifier = Case("gaussian", "em").make(covariance_type="full", prior="flat").fit(X, y, weight)
    fit = classifier.idata_["posterior"].to_dataset().sel(chain=0, draw=0, category="red")
    np.testing.assert_allclose(fit["class_prob"], weight[red].sum() / weight.sum())
    np.testing.assert_allclose(fit["mean"], np.average(X[red], axis=0, weights=weight[red]))
    np.testing.assert_allclose(
        np.linalg.inv(fit["precision"]), np.cov(X[red].T, aweights=weight[red], ddof=0)
    )


def test_sampling_a_mixture_with_fractional_weights_says_that_it_is_approximate():
    with noticed("approximate"):
        Case("cc", "gibbs").brief().fit(*specimens(), np.resize([1.5, 0.5], 90))


@pytest.mark.parametrize(
    ("weight", "cause"),
    [
        (np.r_[1, -1, np.ones(88)], "-1.0 at position 1"),
        (np.r_[1, 1, np.nan, np.ones(87)], "nan at position 2"),
        (np.ones(89), "X has 90 rows"),
        (np.zeros(90), "zero for every row"),
        (["heavy"] * 90, "must hold numbers"),
        ((specimens()[1] == "red").to_numpy(), "only one class"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_weights_are_refused(point, weight, cause):
    with refused(cause):
        point.make().fit(*specimens(), weight)
