"""The measures of an event against scikit-learn, closed forms and their own stated coverage."""

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import latentzoo as lz
from latentzoo import metrics, plots
from latentzoo.metrics.events import read_event
from latentzoo.metrics.risk import calibration_curve

Z = stats.norm.ppf(0.95)


@pytest.fixture(scope="module")
def trial():
    """Risks with ties, which are too extreme and too high."""
    rng = np.random.default_rng(0)
    odds = rng.normal(-2, 1, 600)
    return rng.random(600) < expit(odds), expit(1.5 * odds + 1.4).round(2).clip(0.01, 0.99)


def test_auc_equals_scikit_learns_and_is_a_scorer():
    rng = np.random.default_rng(0)
    probability = rng.dirichlet([1, 1, 1], 300)
    y, weight = rng.multinomial(1, probability).argmax(axis=1), rng.random(300)
    expected = sklearn.metrics.roc_auc_score(y, probability, multi_class="ovr", sample_weight=weight)
    assert metrics.auc(y, probability, sample_weight=weight) == pytest.approx(expected)
    assert np.isnan(metrics.auc([0, 0], probability[:2], classes=[0, 1, 2]))
    ours, theirs = (
        cross_val_score(LogisticRegression(), probability, y == 0, scoring=scoring)
        for scoring in (metrics.scorer("auc"), "roc_auc")
    )
    assert_allclose(ours, theirs)


def test_discrimination_equals_scikit_learns_with_delongs_interval(trial):
    y, risk = trial
    found = metrics.discrimination(y, risk)
    wins = (np.sign(risk[y][:, None] - risk[~y]) + 1) / 2
    auc, variance = wins.mean(), sum(wins.mean(a).var(ddof=1) / wins.shape[1 - a] for a in (0, 1))
    ends = expit(logit(auc) + np.array([-Z, Z]) * np.sqrt(variance) / (auc * (1 - auc)))
    assert_allclose(found.loc["auc"], [auc, *ends])
    assert found.loc["average_precision", "estimate"] == sklearn.metrics.average_precision_score(y, risk)


def test_a_perfect_ranking_of_few_rows_still_has_an_interval():
    y = np.arange(30) < 5
    found = metrics.discrimination(y, 0.2 + 0.6 * y)
    assert_allclose(found, [[1, stats.beta.ppf(0.05, 5.5, 0.5), 1]] * 2)
    assert metrics.calibration(y, 0.2 + 0.6 * y).loc["slope"].isna().all()


def test_each_point_of_the_curves_is_the_result_at_its_threshold(trial):
    y, risk = trial
    roc, recall = metrics.roc_curve(y, risk), metrics.precision_recall_curve(y, risk)
    flagged = risk >= roc["threshold"].to_numpy()[:, None]
    assert_allclose(
        roc[["sensitivity", "specificity"]].T, [flagged[:, y].mean(1), 1 - flagged[:, ~y].mean(1)]
    )
    flagged = risk >= recall["threshold"].to_numpy()[:, None]
    assert_allclose(
        recall[["recall", "precision"]].T, [flagged[:, y].mean(1), flagged @ (1 * y) / flagged.sum(1)]
    )
    assert ((roc["lower"] <= roc["sensitivity"]) & (roc["sensitivity"] <= roc["upper"])).all()


def test_results_at_a_threshold_equal_the_confusion_matrix(trial):
    y, risk = trial
    (cleared, false), (missed, found) = sklearn.metrics.confusion_matrix(y, risk >= 0.2)
    at = metrics.at_threshold(y, risk, 0.2)
    pairs = {
        "sensitivity": (found, missed),
        "specificity": (cleared, false),
        "ppv": (found, false),
        "npv": (cleared, missed),
    }
    for name, (right, wrong) in pairs.items():
        jeffreys = stats.beta.ppf([0.05, 0.95], right + 0.5, wrong + 0.5)
        assert_allclose(at.loc[name], [right / (right + wrong), *jeffreys])
    curve = metrics.net_benefit(y, risk, [0.2]).iloc[0]
    assert (
        curve["net_benefit"] == at.loc["net_benefit", "estimate"] == pytest.approx((found - false / 4) / 600)
    )
    assert curve["flag_all"] == pytest.approx(y.mean() - (1 - y.mean()) / 4)
    assert metrics.at_threshold(y, risk, 0.999).loc["ppv"].isna().all()


def test_calibration_is_the_maximum_of_its_likelihood(trial):
    y, risk = trial
    found, odds = metrics.calibration(y, risk), logit(risk)
    for name, design, offset in (("intercept", np.ones((600, 1)), odds), ("slope", np.c_[odds**0, odds], 0)):

        def loss(coef, design=design, offset=offset):
            return -stats.bernoulli.logpmf(y, expit(offset + design @ coef)).sum()

        coef = optimize.minimize(loss, np.zeros(design.shape[1])).x
        fitted = expit(offset + design @ coef)
        error = np.sqrt(np.linalg.inv(design.T @ np.diag(fitted * (1 - fitted)) @ design)[-1, -1])
        assert_allclose(found.loc[name], coef[-1] + error * np.array([0, -Z, Z]), atol=1e-4)
    assert found.loc["slope", "upper"] < 1 and found.loc["intercept", "upper"] < 0
    assert found.loc["observed_to_expected", "estimate"] == pytest.approx(y.sum() / risk.sum())
    assert found.loc["brier", "estimate"] == pytest.approx(sklearn.metrics.brier_score_loss(y, risk))
    assert metrics.brier(y, risk) == pytest.approx(2 * found.loc["brier", "estimate"])


def test_copies_of_a_row_count_once_when_they_are_grouped(trial):
    y, risk = trial
    copies = np.repeat(np.arange(600), 4)
    for measure in (
        metrics.discrimination,
        metrics.calibration,
        lambda *a, **k: metrics.at_threshold(*a, 0.2, **k),
    ):
        once, again = measure(y, risk), measure(y[copies], risk[copies], groups=copies)
        assert_allclose(again["estimate"], once["estimate"], atol=1e-6)
        assert_allclose(again["upper"] - again["lower"], once["upper"] - once["lower"], rtol=0.2)


@pytest.mark.slow
def test_the_intervals_cover_at_about_their_rate():
    def sample(rng, size):
        risk = expit(rng.normal(-1.8, 1.2, size))
        return rng.random(size) < risk, risk

    rng, repeats, covered = np.random.default_rng(0), 100, []
    y, risk = sample(rng, 300_000)
    alarms, sensitivity, _ = sklearn.metrics.roc_curve(y, risk)
    truth = [sklearn.metrics.roc_auc_score(y, risk), sklearn.metrics.average_precision_score(y, risk), 0, 1]
    truth.append(np.interp(0.3, alarms, sensitivity))
    for _ in range(repeats):
        y, risk = sample(rng, 400)
        ends, roc = (
            pd.concat([metrics.discrimination(y, risk), metrics.calibration(y, risk)[:2]]),
            metrics.roc_curve(y, risk),
        )
        ends.loc["roc"] = {
            end: np.interp(0.3, 1 - roc["specificity"], roc[end]) for end in ("lower", "upper")
        }
        covered.append((ends["lower"] <= truth) & (truth <= ends["upper"]))
    assert_allclose(np.mean(covered, axis=0), 0.9, atol=3 * np.sqrt(0.09 / repeats))


def test_a_loss_implies_the_threshold_at_which_predict_turns():
    X, y = lz.datasets.load("glass2")
    clf, loss = lz.GaussianClassifier("tied", inference="em").fit(X, y), [[1, 3], [9, 1]]
    for k, expected in enumerate([0.8, 0.2]):
        assert metrics.threshold_for(loss, clf.classes_, positive=clf.classes_[k]) == pytest.approx(expected)
        assert_allclose(clf.predict(X, loss=loss) == clf.classes_[k], clf.predict_proba(X)[:, k] >= expected)


@pytest.mark.parametrize(
    ("rare", "common", "event"),
    [("low", "normal", "low"), ("no", "yes", "yes"), ("absent", "Present", "Present"), (0, 1, 1)],
)
def test_the_event_is_the_yes_or_else_the_rarer_class(trial, rare, common, event):
    y, risk = trial
    table, labels = pd.DataFrame({rare: risk, common: 1 - risk}), np.where(y, rare, common)
    found = metrics.calibration(labels, table)
    assert found.columns.name == f"event: {event}"
    expected = metrics.calibration(*((y, risk) if event == rare else (~y, 1 - risk)))
    assert_allclose(found, expected, atol=1e-6)
    # One column alone is the risk of the class that is named.
    assert_allclose(
        metrics.calibration(labels, risk, positive=str(rare)), metrics.calibration(y, risk), atol=1e-6
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.discrimination(list("abc"), np.eye(3)), "name the event in positive"),
        (lambda: metrics.discrimination(list("ab"), np.eye(2), positive="c"), "not one of the classes"),
        (lambda: metrics.calibration([0, 0], [0.1, 0.2], classes=[0, 1]), "No row has the label 1"),
        (lambda: metrics.at_threshold([0, 1], [0.1, 0.2], 20), "between 0 and 1"),
        (lambda: metrics.net_benefit([0, 1], [0.1, 0.2], [0.5, 1]), "between 0 and 1"),
        (lambda: metrics.roc_curve([0, 1], [0.1, 0.2], groups=[1]), "groups has shape"),
        (lambda: metrics.threshold_for([[0, 0], [1, 0]], [0, 1]), "each mistake must cost more"),
        (lambda: metrics.threshold_for(1 - np.eye(3), [0, 1, 2]), "no one threshold"),
    ],
)
def test_bad_input_is_refused_in_a_sentence(call, message):
    with pytest.raises(lz.InputError, match=message):
        call()


def test_the_plots_draw_the_measures(trial):
    y, risk = trial
    at = metrics.at_threshold(y, risk, 0.2)["estimate"]
    marks = {
        plots.roc: (1 - at["specificity"], at["sensitivity"]),
        plots.precision_recall: (at["sensitivity"], at["ppv"]),
        plots.decision_curve: (0.2, at["net_benefit"]),
    }
    for plot, mark in marks.items():
        lines = plot(y, {"ours": risk, "blunt": risk.round(1)}, threshold=0.2).axes[0].lines
        assert_allclose(lines[-1].get_xydata()[0], mark)
    points = plots.risk_calibration(y, risk, n_bins=2).axes[0].lines[0].get_xydata()
    halves = [risk <= np.median(risk), risk > np.median(risk)]
    assert_allclose(points, [[risk[own].mean(), y[own].mean()] for own in halves])
    plt.close("all")


@pytest.mark.slow
def test_the_smooth_calibration_curves_band_holds_the_true_share():
    rng, hits = np.random.default_rng(0), []
    for _ in range(150):
        odds = rng.normal(-1, 1.2, 600)
        event = read_event(rng.logistic(size=600) < 0.6 * odds + 0.3, expit(odds), None, None, None, None)
        risk, _, lower, upper = calibration_curve(event, [0.05, 0.95])
        truth = expit(0.6 * logit(risk) + 0.3)
        hits.append(np.mean((lower < truth) & (truth < upper)))
    assert np.mean(hits) == pytest.approx(0.9, abs=3 * np.std(hits) / np.sqrt(len(hits)))
