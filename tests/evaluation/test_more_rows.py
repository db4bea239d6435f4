"""What more rows would gain, against what they do gain."""

import numpy as np
import pytest
from scipy.special import expit, xlogy

import latentzoo as lz

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"kinds": None, "chains": 2, "draws": 150, "tune": 30, "thin": 1, "random_state": 0, "n_jobs": 1}
SHIFT, THRESHOLD = np.array([1.0, -0.7, 0.5, 0.3, 0, 0]), 0.3


def table(rng, n_rows):
    """Gaussian classes with one covariance, under which both LDA and logistic regression are true."""
    y = rng.random(n_rows) < 0.35
    X = rng.normal(size=(n_rows, len(SHIFT))) + np.outer(y, SHIFT)
    return X, y, expit(X @ SHIFT - SHIFT @ SHIFT / 2 + np.log(0.35 / 0.65))


def test_unlimited_rows_gain_half_a_nat_for_each_parameter_over_the_rows():
    X, y, _ = table(np.random.default_rng(0), 2000)
    found = lz.more_rows(lz.LogisticClassifier(**QUICK).fit(X, y), X)
    assert found["rows"].tolist() == [4000, 8000, np.inf]
    # The draws estimate a sum of 7 variances.
    assert found["log_loss_gain"].tolist() == pytest.approx(7 / 4000 * np.array([0.5, 0.75, 1]), rel=0.15)


def test_a_table_of_counts_has_as_many_rows_as_it_counts():
    X, y = np.c_[[0, 0, 1, 1, 2, 2]], [0, 1] * 3
    fitted = lz.LogisticClassifier(**QUICK).fit(X, y, sample_weight=[90, 10, 60, 40, 30, 70])
    assert lz.more_rows(fitted, X)["rows"].tolist() == [600, 1200, np.inf]


def test_a_point_estimate_is_refused():
    X, y, _ = table(np.random.default_rng(0), 100)
    with pytest.raises(lz.InputError, match="point estimate"):
        lz.more_rows(lz.LogisticClassifier(inference="em").fit(X, y), X)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [lz.LogisticClassifier(**QUICK), lz.GaussianClassifier("tied", **QUICK)], ids=["logistic", "lda"]
)
def test_twice_the_rows_gain_what_was_foretold(model):
    rng, foretold, real = np.random.default_rng(0), [], []
    new, _, truth = table(rng, 3000)

    def worth(risk):
        score = xlogy(truth, risk) + xlogy(1 - truth, 1 - risk)
        return np.mean([score, (risk >= THRESHOLD) * (truth - THRESHOLD) / (1 - THRESHOLD)], axis=1)

    for _ in range(80):
        X, y, _ = table(rng, 400)
        before = worth(model.fit(X[:200], y[:200]).predict_proba(new)[:, 1])
        foretold.append(lz.more_rows(model, X[:200], threshold=THRESHOLD).iloc[0, 1:])
        real.append(worth(model.fit(X, y).predict_proba(new)[:, 1]) - before)
    ratio = np.mean(foretold, axis=0) / np.mean(real, axis=0)
    assert (np.abs(np.log(ratio)) < np.log(1.5)).all()
