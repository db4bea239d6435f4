"""Weights in the measures and their plots, against repeated rows, scikit-learn, sandwiches and coverage."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit, logit

import latentzoo as lz
from latentzoo import metrics, plots
from latentzoo.metrics.intervals import Units
from latentzoo.tables.weights import Settled

LEVELS = [0.05, 0.95]
MEASURES = {
    "discrimination": metrics.discrimination,
    "roc_curve": metrics.roc_curve,
    "precision_recall_curve": metrics.precision_recall_curve,
    "calibration": metrics.calibration,
    "at_threshold": partial(metrics.at_threshold, threshold=0.3),
    "net_benefit": partial(metrics.net_benefit, thresholds=[0.1, 0.4]),
}
EVENT_PLOTS = [plots.roc, plots.precision_recall, plots.decision_curve, plots.risk_calibration]

rng = np.random.default_rng(0)
RISK = expit(rng.normal(-1, 1.2, 300)).round(2).clip(0.01, 0.99)  # with ties
Y, GROUPS = rng.random(300) < RISK, rng.integers(40, size=300)
COUNTS, SAMPLING = rng.integers(4, size=300) * (1 + Y), rng.lognormal(0, 0.6, 300) * (1 + Y)
REPEATS = np.repeat(np.arange(300), COUNTS)
PROBABILITY = rng.dirichlet([1, 2, 3], 300)
LABELS = rng.multinomial(1, PROBABILITY).argmax(axis=1)


def kish(weight):
    return weight.sum() ** 2 / (weight**2).sum()


def drawn(figure):
    """Every coordinate and every text in a figure."""
    axes = figure.axes[0]
    paths = [path for part in axes.collections for path in part.get_paths()]
    paths += [part.get_path() for part in (*axes.lines, *axes.patches)]
    plt.close(figure)
    points = np.vstack([axes.get_xlim(), axes.get_ylim(), *(path.vertices for path in paths)])
    return points, [text.get_text() for text in axes.texts]


def assert_same_picture(first, second):
    (points, texts), (other_points, other_texts) = drawn(first), drawn(second)
    assert_allclose(points, other_points, atol=1e-9)
    assert texts == other_texts


@pytest.mark.parametrize("name", MEASURES)
def test_counts_in_groups_equal_the_repeated_table(name):
    found = MEASURES[name](Y, RISK, groups=GROUPS, sample_weight=COUNTS)
    assert_allclose(found, MEASURES[name](Y[REPEATS], RISK[REPEATS], groups=GROUPS[REPEATS]), atol=1e-7)


@pytest.mark.parametrize("name", MEASURES)
def test_counts_equal_the_repeated_table(name):
    found, expected = MEASURES[name](Y, RISK, sample_weight=COUNTS), MEASURES[name](Y[REPEATS], RISK[REPEATS])
    resampled = np.zeros(found.shape, bool)
    if name.endswith("curve") or name == "discrimination":
        resampled[found.index != "auc", -2:] = True
        # The bootstraps draw other numbers. A 5% quantile of 400 errs by 0.106 SD, and a band is 3.29 SD.
        error = np.sqrt(2) * 0.106 / 3.29 * (expected["upper"] - expected["lower"]).mean()
        assert np.abs(found.to_numpy()[resampled] - expected.to_numpy()[resampled]).mean() < 2 * error
    assert_allclose(found.to_numpy()[~resampled], expected.to_numpy()[~resampled], atol=1e-7)


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
@pytest.mark.parametrize("name", MEASURES)
def test_the_scale_of_sampling_weights_changes_nothing(name, groups):
    weight = np.where(Y, 1, 2.7)  # the events' weights alone would pass for counts
    first, *others = (
        MEASURES[name](Y, RISK, groups=groups, sample_weight=c * weight) for c in (1, 1e-6, 731.3)
    )
    for other in others:
        assert_allclose(other, first, atol=1e-7)


def test_counts_too_large_to_repeat_narrow_the_intervals_by_their_root():
    table = pd.DataFrame({"y": Y, "risk": RISK}).value_counts().reset_index()  # a table of frequencies
    few, many = (
        metrics.discrimination(table["y"], table["risk"], sample_weight=c * table["count"])
        for c in (10**5, 10**9)
    )
    assert_allclose(few["upper"] - few["lower"], 100 * (many["upper"] - many["lower"]), rtol=0.01)


def test_weighted_estimates_equal_scikit_learns():
    given = {"sample_weight": SAMPLING}
    expected = [
        sklearn.metrics.roc_auc_score(Y, RISK, **given),
        sklearn.metrics.average_precision_score(Y, RISK, **given),
        sklearn.metrics.brier_score_loss(Y, RISK, **given),
        sklearn.metrics.recall_score(Y, RISK >= 0.3, **given),
        sklearn.metrics.precision_score(Y, RISK >= 0.3, **given),
    ]
    found = pd.concat(
        [MEASURES[name](Y, RISK, **given) for name in ("discrimination", "calibration", "at_threshold")]
    )
    assert_allclose(
        found.loc[["auc", "average_precision", "brier", "sensitivity", "ppv"], "estimate"], expected
    )


def test_a_mean_has_the_sandwich_error_of_a_regression_on_a_constant():
    mean = np.average(RISK, weights=SAMPLING)
    scores = pd.Series(SAMPLING * (RISK - mean))
    for groups, totals in ((GROUPS, scores.groupby(GROUPS).sum()), (None, scores)):
        units, error = Units(SAMPLING, groups), np.sqrt(len(totals) * totals.var()) / SAMPLING.sum()
        count = kish(SAMPLING) if groups is None else len(totals)
        assert_allclose([units.count, units.standard_error(RISK)], [count, error])
        assert_allclose(
            units.mean_interval(RISK, LEVELS), [mean, *stats.t.interval(0.9, count - 1, mean, error)]
        )


def test_the_calibration_slope_has_the_sandwich_error():
    design = np.c_[np.ones(300), logit(RISK)]

    def scores(coef):
        return design.T * SAMPLING * (Y - expit(design @ coef))

    coef = optimize.root(lambda coef: scores(coef).sum(axis=1), [0, 1]).x
    bread = np.linalg.inv(optimize.approx_fprime(coef, lambda coef: scores(coef).sum(axis=1)))
    error = np.sqrt((bread @ (300 * np.cov(scores(coef))) @ bread.T)[1, 1])
    expected = [coef[1], *stats.t.interval(0.9, kish(SAMPLING) - 1, coef[1], error)]
    assert_allclose(metrics.calibration(Y, RISK, sample_weight=SAMPLING).loc["slope"], expected, atol=1e-5)


def test_a_share_rests_on_no_more_rows_than_kishs_size():
    hits, size = np.quantile(SAMPLING, 0.2) > SAMPLING, kish(SAMPLING)  # light hits have a small sandwich
    share, *ends = Units(SAMPLING).share_interval(hits, LEVELS)
    assert_allclose(ends, stats.beta.ppf(LEVELS, share * size + 0.5, (1 - share) * size + 0.5))
    assert_allclose(*(Units(np.full(300, c)).share_interval(hits, LEVELS) for c in (0.1, 1.0)))


def test_a_row_with_nearly_all_the_weight_gives_no_precise_result():
    weight = np.r_[1e9, SAMPLING[1:]]
    assert np.isnan(Units(weight).standard_error(RISK))
    found = metrics.discrimination(Y, RISK, sample_weight=weight)
    assert found.loc["auc", "upper"] - found.loc["auc", "lower"] > 0.5


def test_the_rarer_class_is_the_rarer_by_weight():
    labels, table = np.where(Y, "a", "b"), np.c_[RISK, 1 - RISK]
    assert metrics.calibration(labels, table).columns.name == "event: a"
    assert metrics.calibration(labels, table, sample_weight=1 + 9 * Y).columns.name == "event: b"


def test_bad_weights_are_refused():
    with pytest.raises(lz.InputError, match="sample_weight is -1"):
        metrics.roc_curve(Y, RISK, sample_weight=-np.ones(300))
    with pytest.raises(lz.InputError, match="No row has the label True"):
        metrics.roc_curve(Y, RISK, sample_weight=~Y)


@pytest.mark.slow
def test_intervals_cover_the_populations_figures_from_an_unequal_sample():
    def population(size):
        risk = expit(rng.normal(-1.5, 1.2, size))
        return rng.random(size) < risk, risk

    def figures(y, risk, weight=None):
        names = ("discrimination", "calibration", "at_threshold")
        return pd.concat([MEASURES[name](y, risk, sample_weight=weight) for name in names])

    rng, repeats, covered = np.random.default_rng(1), 300, []
    y, risk = population(400_000)
    # Rows with the same rounded risk and outcome are counted, so that the truth is quick to find.
    cells, counts = np.unique(np.c_[y, risk.round(4)], axis=0, return_counts=True)
    truth = figures(cells[:, 0] == 1, cells[:, 1], counts)["estimate"]
    for _ in range(repeats):
        y, risk = population(2000)
        chance = np.where(risk > 0.25, 0.3, 0.15) * np.where(y, 1.5, 1)
        taken = rng.random(2000) < chance
        found = figures(y[taken], risk[taken], 1 / chance[taken])
        covered.append((found["lower"] <= truth) & (truth <= found["upper"]))
    rate, tolerance = pd.DataFrame(covered).mean(), 3 * np.sqrt(0.09 / repeats)
    assert (rate > 0.9 - tolerance).all()
    # Shares may cover more often, as Kish's size limits them even where the design gains precision.
    assert (rate[["auc", "intercept", "slope", "brier", "net_benefit"]] < 0.9 + tolerance).all()


@pytest.mark.parametrize("plot", EVENT_PLOTS)
def test_large_counts_that_a_report_has_settled_stay_counts_in_its_plots(plot):
    counts, repeats = 20.0 * COUNTS, np.repeat(REPEATS, 20)
    ours, theirs = plot(Y, RISK, sample_weight=counts.view(Settled)), plot(Y[repeats], RISK[repeats])
    # The two bootstraps differ by chance. As sampling weights, the bands would be five times as wide.
    assert np.abs(drawn(ours)[0] - drawn(theirs)[0]).mean() < 0.002


@pytest.mark.parametrize("plot", EVENT_PLOTS)
def test_plots_of_an_event_follow_the_rule(plot):
    assert_same_picture(
        plot(Y, RISK, groups=GROUPS, sample_weight=COUNTS),
        plot(Y[REPEATS], RISK[REPEATS], groups=GROUPS[REPEATS]),
    )
    assert_same_picture(*(plot(Y, RISK, sample_weight=c * SAMPLING) for c in (1e-3, 50)))


@pytest.mark.parametrize("plot", [plots.reliability, plots.confusion_matrix])
def test_plots_of_all_classes_follow_the_rule(plot):
    assert_same_picture(
        plot(LABELS, PROBABILITY, sample_weight=COUNTS), plot(LABELS[REPEATS], PROBABILITY[REPEATS])
    )
    assert_same_picture(*(plot(LABELS, PROBABILITY, sample_weight=c * SAMPLING) for c in (1e-3, 50)))


def test_the_confusion_matrix_scales_sampling_weights_to_the_rows():
    _, texts = drawn(plots.confusion_matrix(LABELS, PROBABILITY, sample_weight=SAMPLING))
    expected = sklearn.metrics.confusion_matrix(
        LABELS, PROBABILITY.argmax(axis=1), sample_weight=SAMPLING, normalize="all"
    )
    assert_allclose(np.array(texts[::2], float), 300 * expected.ravel(), atol=0.05)
