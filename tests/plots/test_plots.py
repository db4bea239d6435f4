"""What each plot draws, read back from its artists and held against SciPy, scikit-learn and ArviZ."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.contour import ContourSet
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix

import latentzoo as lz
from latentzoo import plots
from latentzoo.plots import replicates, style
from latentzoo.queries.graphs import under_prior

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)

SHORT = {"chains": 2, "draws": 40, "tune": 30, "thin": 1, "n_init": 1, "n_jobs": 1, "random_state": 0}
MAXIMUM_LIKELIHOOD = {"inference": "em", "prior": "flat", "n_jobs": 1}
FORMULA = r"$\cost$"  # drawing this as a formula raises


@pytest.fixture(scope="module")
def two_classes():
    """Only `a` and `b` tell the classes apart, and their units are far from standard."""
    rng, y = np.random.default_rng(0), np.repeat(["no", "yes"], 100)
    a, b = (rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 200) + np.outer(y == "yes", [1.5, -1])).T
    return pd.DataFrame({"noise": rng.normal(size=200), "a": 1000 + 50 * a, "b": b / 10}), pd.Series(y)


@pytest.fixture(scope="module")
def latent(two_classes):
    return lz.LatentClassifier(2, **SHORT).fit(*two_classes)


@pytest.fixture(scope="module")
def eleven_classes():
    """With a formula for a name wherever one can go, missing cells, unlabelled rows and a class of one."""
    rng, numbers = np.random.default_rng(1), np.r_[np.repeat(np.arange(10), 12), 10]
    x = 3 * rng.normal(size=(11, 2))[numbers] + rng.normal(size=(121, 2))
    x[::17, 0] = np.nan
    X = pd.DataFrame(x, [f"{FORMULA}{i}" for i in range(121)], [FORMULA, "_plain"])
    y = pd.Series([f"_{FORMULA}{k}" for k in numbers], X.index).mask(np.arange(121) % 25 == 1)
    return lz.LatentClassifier(2, **SHORT).fit(X, y), X, y


def artists(axes, kind):
    return [child for child in axes.get_children() if isinstance(child, kind)]


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


EVERY_PLOT = {
    "decision_regions": lambda c, X, y, **more: plots.decision_regions(c, X, y, resolution=12, **more),
    "components": plots.components,
    "projection": lambda c, X, y, **more: plots.projection(c, X, y, 0, **more),
    "loadings": lambda c, X, y, **more: plots.loadings(c, 0, **more),
    "probability_intervals": lambda c, X, y, **more: plots.probability_intervals(c, X, max_rows=5, **more),
    "next_measurement": lambda c, X, y, **more: plots.next_measurement(c.next_measurement(X[:1]), **more),
    "confusion_matrix": lambda c, X, y, **more: plots.confusion_matrix(y, c.predict_proba(X), **more),
    "posterior_predictive": lambda c, X, y, **more: plots.posterior_predictive(c, X, y, 0, **more),
    "prior_predictive": lambda c, X, y, **more: plots.prior_predictive(c, X, y, 0, **more),
}


@pytest.mark.parametrize("name", EVERY_PLOT)
def test_a_plot_uses_the_given_axes_and_keeps_names_literal(name, eleven_classes):
    figure, (other, axes) = plt.subplots(2)
    assert EVERY_PLOT[name](*eleven_classes, ax=axes) is figure
    figure.savefig(io.BytesIO(), format="svg")
    assert any(FORMULA in text for text in texts(figure))
    assert axes.has_data() and not other.has_data()
    assert plt.get_fignums() == [figure.number]


def test_the_next_measurement_shows_one_cases_empty_cells_best_first(latent):
    X = pd.DataFrame({"noise": [np.nan, 0], "a": [np.nan, 1000], "b": [0.0, 0]}, ["Ann", "Bo"])
    worth = latent.next_measurement(X, [[0, 1], [3, 0]], 0.8)
    axes = plots.next_measurement(worth, "Ann").axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "noise"]
    assert axes.get_xlabel() == "Fall in expected cost, 80% interval"
    mean, lower, upper = (part.loc["Ann", ["a", "noise"]] for part in worth)
    assert_allclose(artists(axes, PathCollection)[0].get_offsets()[:, 0], mean)
    assert_allclose(np.array(artists(axes, LineCollection)[0].get_segments())[..., 0], np.c_[lower, upper])
    assert "No measurement would help" in texts(plots.next_measurement(worth, "Bo"))
    for arguments, cause in (([worth], "one of 'Ann', 'Bo'"), ([worth.mean], "Estimate")):
        with pytest.raises(lz.InputError, match=cause):
            plots.next_measurement(*arguments)


def test_eleven_classes_differ_in_both_colour_and_marker(eleven_classes):
    legend = plots.projection(*eleven_classes).axes[0].get_legend()
    keys = legend.legend_handles[:11]
    assert len({key.get_color() for key in keys}) == len({key.get_marker() for key in keys}) == 11
    assert [text.get_text() for text in legend.get_texts()] == [*eleven_classes[0].classes_, "No label"]


def test_the_boundary_is_that_of_lda_on_the_two_telling_features(two_classes):
    X, y = two_classes
    axes = plots.decision_regions(lz.GaussianClassifier("tied", **MAXIMUM_LIKELIHOOD).fit(X, y), X, y).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("a", "b")
    (boundary,) = artists(axes, ContourSet)  # a point estimate has no hatching
    reference = LinearDiscriminantAnalysis().fit(X[["a", "b"]].to_numpy(), y)
    assert_allclose(reference.predict_proba(boundary.get_paths()[0].vertices), 0.5, atol=1e-3)


def test_hatching_covers_the_places_where_the_draws_disagree(latent, two_classes):
    X, y = two_classes
    hatching = artists(plots.decision_regions(latent, X, y, resolution=50).axes[0], ContourSet)[-1]
    draws = latent.predict_draws(X.assign(noise=np.nan))
    votes = (draws.sel(label="yes") > 0.5).mean(["chain", "draw"]).to_numpy()
    hatched = hatching.get_paths()[0].contains_points(X[["a", "b"]])
    split = np.abs(votes - 0.5) < 0.3
    assert split.any() and hatched[split].all()
    assert not hatched[np.abs(votes - 0.5) > 0.48].any()


def test_a_classifier_that_needs_every_feature_gets_the_medians(two_classes):
    X, y = two_classes
    calibrator = lz.LogLinearCalibrator(inference="em")
    wrapped = lz.CalibratedClassifier(LogisticRegression(), calibrator, cv=2, n_jobs=1).fit(X, y)
    axes = plots.decision_regions(wrapped, X, y, ["noise", "b"], resolution=30).axes[0]
    noise, b = artists(axes, ContourSet)[0].get_paths()[0].vertices.T
    boundary = pd.DataFrame({"noise": noise, "a": X["a"].median(), "b": b})
    assert_allclose(wrapped.predict_proba(boundary), 0.5, atol=0.01)


def test_an_ellipse_is_the_class_gaussians_contour(two_classes):
    X, y = two_classes
    fitted = lz.GaussianClassifier("full", **MAXIMUM_LIKELIHOOD).fit(X, y)
    ellipses = plots.components(fitted, X, y, ["b", 1], mass=0.8).axes[0].patches
    angles = np.linspace(0, 6, 7)
    for ellipse, (_, rows) in zip(ellipses, X[["b", "a"]].groupby(y), strict=True):
        gap = (
            ellipse.get_patch_transform().transform(np.c_[np.cos(angles), np.sin(angles)])
            - rows.mean().values
        )
        distance = np.sum(gap @ np.linalg.inv(rows.cov(ddof=0)) * gap, axis=1)
        assert_allclose(stats.chi2.cdf(distance, 2), 0.8, atol=1e-4)


def test_features_that_few_rows_have_are_not_chosen_as_axes():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = pd.DataFrame(rng.normal(size=(300, 4)) + np.outer(y, [4, 4, 1, 1]), columns=list("abcd"))
    X.loc[20:, ["a", "b"]] = np.nan
    ax = plots.components(lz.GaussianClassifier("tied", inference="em").fit(X, y), X, y).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "d")


def test_one_discriminant_gives_a_strip_for_each_class(two_classes):
    X, y = two_classes
    fitted = lz.MixtureDiscriminantClassifier(1, **MAXIMUM_LIKELIHOOD).fit(X, y)
    score, height = np.vstack(
        [strip.get_offsets() for strip in plots.projection(fitted, X, y).axes[0].collections]
    ).T
    reference = LinearDiscriminantAnalysis().fit_transform(X, y)[:, 0]
    assert abs(np.corrcoef(score, reference)[0, 1]) == pytest.approx(1)
    assert_allclose(height.round(), y == "yes")


def test_loadings_show_arvizs_intervals_in_full(latent):
    import arviz_stats

    expected = arviz_stats.eti(latent.idata_, prob=0.8, var_names="loadings")["loadings"]
    for factor, axes in enumerate(plots.loadings(latent, standardize=False, ci_prob=0.8).axes):
        ends = np.array(artists(axes, LineCollection)[0].get_segments())[..., 0]
        assert_allclose(ends, expected.sel(factor=factor))
        assert axes.get_xlim()[0] < ends.min() and ends.max() < axes.get_xlim()[1]


def test_the_most_doubtful_rows_come_with_the_tables_intervals(latent, two_classes):
    X = two_classes[0].rename(index="row {}".format)
    axes = plots.probability_intervals(latent, X, max_rows=6, ci_prob=0.8).axes[0]
    expected = latent.predict_table(X, ci_prob=0.8).nsmallest(6, "probability")
    assert [label.get_text() for label in axes.get_yticklabels()] == expected.index.tolist()
    segments = np.concatenate([lines.get_segments() for lines in artists(axes, LineCollection)])
    assert_allclose(segments[segments[:, 0, 1].argsort(), :, 0], expected[["lower", "upper"]])

    axes = plots.probability_intervals(latent, X[:4], label="yes").axes[0]
    assert_allclose(
        artists(axes, PathCollection)[0].get_offsets()[:, 0], np.sort(latent.predict_proba(X[:4])[:, 1])
    )


def test_the_confusion_matrix_has_scikit_learns_counts_and_binomial_intervals(latent, two_classes):
    X, y = two_classes
    cells = [text.get_text() for text in plots.confusion_matrix(y, latent.predict_proba(X)).axes[0].texts]
    expected = confusion_matrix(y, latent.predict(X)).ravel()
    assert [int(count) for count in cells[::2]] == expected.tolist()
    for count, interval in zip(expected, cells[1::2], strict=True):
        ends = [float(end) / 100 for end in interval.removesuffix("%").split("\N{EN DASH}")]
        assert_allclose(ends, stats.binomtest(count, 100).proportion_ci(0.9, "wilson"), atol=0.015)


def test_the_posterior_check_singles_out_a_skewed_feature(two_classes):
    X, y = two_classes
    rng = np.random.default_rng(2)
    X = X.assign(
        skewed=rng.lognormal(size=200), count=rng.binomial(12, 0.5, 200), a=X["a"].mask(X.index < 30)
    )
    fitted = lz.GaussianClassifier(kinds=None, **SHORT).fit(X, y)
    tables = replicates.replicate_features(fitted.fit_, X, y, rng)
    assert X.columns[tables.misfit()[1] < 0.01].tolist() == ["skewed"]
    assert (np.isnan(tables.simulated) == X.isna().to_numpy()).all()
    assert_allclose(np.nanmean(tables.simulated[:, y == "yes", 1]), X["a"][y == "yes"].mean(), atol=5)
    worst = plots.posterior_predictive(fitted, X, y).axes[0]
    assert worst.get_xlabel() == "skewed"
    assert worst.patches[1].get_data().values.sum() == 200


def test_prior_tables_agree_with_pymcs_own_prior_predictive(latent, two_classes):
    import pymc as pm

    X, y = (part[::10] for part in two_classes)
    rng, before = np.random.default_rng(0), latent.predict_proba(X)
    ours = replicates.replicate_features(
        under_prior(latent.fit_.spec, latent.fit_, X, y, 200, rng), X, y, rng
    ).simulated
    theirs = pm.draw(latent.to_pymc(X, y)["x"], 200, random_seed=1, mode="FAST_COMPILE")
    for j in range(3):
        assert stats.ks_2samp(ours[:, 0, j], theirs[:, 0, j]).pvalue > 0.001
    assert_allclose(latent.predict_proba(X), before)


def test_a_calibrator_is_checked_on_its_labels():
    rng = np.random.default_rng(3)
    truth = rng.dirichlet([1, 1, 3], 300)
    y = rng.multinomial(1, truth).argmax(axis=1)
    fitted = lz.LogLinearCalibrator("vector", **SHORT).fit(truth, y)
    widths = []
    for check in (plots.posterior_predictive, plots.prior_predictive):
        axes = check(fitted, truth, y).axes[0]
        observed = axes.lines[0].get_xdata()
        lower, upper = np.array(axes.collections[0].get_segments())[..., 0].T
        assert_allclose(observed, [*np.bincount(y) / 300, np.mean(fitted.predict(truth) == y)])
        assert ((lower < observed) & (observed < upper)).all()
        widths.append(np.mean(upper - lower))
    assert widths[0] < widths[1]


def test_ems_history_and_the_chains_are_those_of_the_fit(latent, two_classes):
    mode = lz.LatentClassifier(1, inference="em", n_init=1, max_iter=5, random_state=0).fit(*two_classes)
    figure = plots.em_history(mode)
    assert_allclose(figure.axes[0].lines[0].get_ydata(), mode.history_)
    assert any(text.startswith("Not converged") for text in texts(figure))
    traces = [line.get_ydata() for line in plots.chains(latent).axes[0].lines]
    assert_allclose(traces, latent.log_likelihood(*two_classes)["joint"].sum("obs"))
    with pytest.raises(lz.InputError, match="no chains"):
        plots.chains(mode)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c, X, y: plots.components(lz.GaussianClassifier(), X, y), "Call fit"),
        (lambda c, X, y: plots.decision_regions(LogisticRegression(), X, y), "LogisticRegression is not"),
        (lambda c, X, y: plots.decision_regions(c, X, y, ["a", "z"]), "no feature 'z'"),
        (lambda c, X, y: plots.decision_regions(c, X, y, ["a", "a"]), "different features"),
        (lambda c, X, y: plots.components(c, X, y, "a"), "two features, not 1"),
        (lambda c, X, y: plots.components(c, X.assign(a=np.nan), y, ["a", "b"]), "No row has both"),
        (lambda c, X, y: plots.components(c, X, y, ax="left"), "one matplotlib Axes"),
        (lambda c, X, y: plots.projection(c, X, y, [0, 2]), "from 0 to 1"),
        (lambda c, X, y: plots.loadings(c, ax=plt.gca()), "this plot has 2"),
        (lambda c, X, y: plots.loadings(c, component=1), "from 0 to 0"),
        (lambda c, X, y: plots.probability_intervals(c, X, label="maybe"), "'maybe' was not seen"),
        (lambda c, X, y: plots.posterior_predictive(c, X, y, ci_prob=90), "ci_prob"),
        (lambda c, X, y: plots.em_history(c), "no EM iterations"),
    ],
)
def test_bad_input_is_refused_in_a_sentence(call, message, latent, two_classes):
    with pytest.raises(lz.InputError, match=message):
        call(latent, *two_classes)


def test_a_long_name_keeps_both_its_ends_on_one_line():
    assert style.shorten("absorbance\nat the wavelength of 1200 nm") == "absorbance a… of 1200 nm"
