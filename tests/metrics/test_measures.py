"""The measures against sums worked by hand and against scikit-learn, and the reliability diagram."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.calibration import calibration_curve
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB

import latentzoo as lz
from latentzoo import metrics
from latentzoo.plots.reliability import reliability

matplotlib.use("agg")

Y = np.array(["a", "b", "b", "c"])
P = np.array([[0.8, 0.1, 0.1], [0.6, 0.3, 0.1], [0.1, 0.7, 0.2], [0.2, 0.55, 0.25]])


@pytest.fixture
def forecasts():
    rng = np.random.default_rng(0)
    probability = rng.dirichlet(np.ones(3), 500)
    yield rng.multinomial(1, probability).argmax(axis=1), probability
    plt.close("all")


def test_a_worked_example():
    rmse = np.mean(np.sqrt(np.array([0.06, 0.86, 0.14, 0.905]) / 3))
    # Predicted a: (.7, .2, .1) against (.5, .5, 0). Predicted b: (.15, .625, .225) against (0, .5, .5).
    wcr = 1 - (0.6 + 0.55) / 9
    ece = (0.2 + 0.3 + abs(0.6 + 0.55)) / 4
    expected = {"correctness": 0.5, "rmse": rmse, "wcr": wcr, "cal": (1 - rmse) * wcr, "ece": ece}
    assert_allclose(metrics.summary(Y, P)[list(expected)], list(expected.values()))
    assert_allclose(metrics.cal(Y, P, root=True) ** 2, expected["cal"])


def test_proper_scores_agree_with_scikit_learn(forecasts):
    y, probability = forecasts
    weight = np.arange(500) % 4
    for ours, theirs in [
        (metrics.log_loss, sklearn.metrics.log_loss),
        (metrics.brier, sklearn.metrics.brier_score_loss),
    ]:
        assert_allclose(
            ours(y, probability, sample_weight=weight), theirs(y, probability, sample_weight=weight)
        )
    repeated = metrics.summary(y.repeat(weight), probability.repeat(weight, axis=0))
    assert_allclose(metrics.summary(y, probability, sample_weight=weight), repeated)


def test_columns_are_found_by_name_or_by_classes():
    expected = metrics.summary(Y, P)
    frame = pd.DataFrame(P[:, ::-1], columns=["p_c", "p_b", "p_a"]).assign(label="a")
    assert_allclose(metrics.summary(Y, frame), expected)
    assert_allclose(metrics.summary(Y, P[:, ::-1], classes=["c", "b", "a"]), expected)
    assert_allclose(metrics.log_loss(Y[:3], frame[:3]), -np.log([0.8, 0.3, 0.7]).mean())
    assert_allclose(metrics.log_loss(["a", None, None, None], P, classes=list("abc")), -np.log(0.8))
    assert_allclose(metrics.log_loss([0, 1], [0.1, 0.6]), -np.log([0.9, 0.6]).mean())
    assert_allclose(
        metrics.log_loss(["n", "y"], pd.Series([0.9, 0.4], name="p_n")), -np.log([0.9, 0.6]).mean()
    )


@pytest.mark.parametrize(
    ("y", "probability", "message"),
    [
        (Y, np.log(P), "Row 0 does not hold probabilities"),
        (Y, np.where(P == 0.7, np.nan, P), "Row 2 does not hold"),
        (Y[:3], P[:3], "3 columns, but there are 2 classes"),
        (Y[:3], P, "4 rows and y has 3"),
        (pd.Series(Y, index=[3, 2, 1, 0]), pd.DataFrame(P), "different pandas indexes"),
    ],
)
def test_bad_input_is_refused(y, probability, message):
    with pytest.raises(lz.InputError, match=message):
        metrics.cal(y, probability)


def test_scorers_work_in_scikit_learn():
    X, y = lz.datasets.load("glass2")
    y = y == "float"
    ours = cross_val_score(GaussianNB(), X, y, scoring=metrics.scorer("brier"))
    assert_allclose(ours, 2 * cross_val_score(GaussianNB(), X, y, scoring="neg_brier_score"))
    made = sklearn.metrics.make_scorer(metrics.cal, response_method="predict_proba", root=True)
    ours = cross_val_score(GaussianNB(), X, y, scoring=metrics.scorer("cal", root=True))
    assert_allclose(ours, cross_val_score(GaussianNB(), X, y, scoring=made))


@pytest.mark.parametrize(
    ("name", "covariance_type", "published"),
    [
        ("iris", "tied", 0.972),
        ("iris", "full", 0.969),
        ("iris", "diag", 0.936),
        ("balance_scale", "tied", 0.835),
        ("balance_scale", "full", 0.866),
        ("balance_scale", "diag", 0.710),
    ],
)
def test_cal_reproduces_gebel_and_weihs(name, covariance_type, published):
    X, y = lz.datasets.load(name)
    classifier = lz.GaussianClassifier(
        covariance_type=covariance_type, prior="flat", inference="em", n_jobs=1
    )
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    pooled = cross_val_predict(classifier, X, y, cv=folds, method="predict_proba")
    assert abs(metrics.cal(y, pooled) - published) < 0.015


def test_the_diagram_draws_the_calibration_curve_inside_its_band(forecasts):
    y, probability = forecasts
    axes = reliability(y, probability, by_class=True, n_bins=4, ci_prob=0.8).axes[1]
    observed, predicted = calibration_curve(y == 1, probability[:, 1], n_bins=4, strategy="uniform")
    assert_allclose(axes.lines[1].get_xydata(), np.c_[predicted, observed])
    first = y[probability[:, 1] <= 0.25] == 1
    band = stats.binomtest(first.sum(), len(first)).proportion_ci(0.8, "wilson")
    assert_allclose(axes.collections[1].get_segments()[0][:, 1], band, atol=0.002)


def test_the_diagram_keeps_names_literal(forecasts):
    y, probability = forecasts
    names = np.array([r"$\notacommand$", "$5 to $9", "_low"])
    figure = reliability(names[y], {r"$\bad$": probability, "_raw": probability}, names, by_class=True)
    figure.savefig(io.BytesIO())  # a name read as a formula would raise here
    assert [axes.get_title() for axes in figure.axes] == names.tolist()
    assert [text.get_text() for text in figure.legends[0].get_texts()][:2] == [r"$\bad$", "_raw"]
