"""No certainty from noise, and no clean bill of health that was not earned."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit, softmax
from sklearn.ensemble import RandomForestClassifier

import latentzoo as lz
from latentzoo.cli import main
from tests.reporting.page import Page
from tests.study.support import risks

pytestmark = pytest.mark.filterwarnings(
    "ignore::latentzoo.DataNotice", "ignore::sklearn.exceptions.ConvergenceWarning"
)


def excess_on_noise(model, n_rows, n_columns, n_classes):
    rng = np.random.default_rng(0)
    model.set_params(random_state=0).fit(rng.normal(size=(n_rows, n_columns)), np.arange(n_rows) % n_classes)
    return -np.log(model.predict_proba(rng.normal(size=(300, n_columns)))).mean() - np.log(n_classes)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(100, 300, 2), (80, 600, 2), (60, 400, 3)])
@pytest.mark.parametrize("kind", [lz.LogisticClassifier, lz.GPClassifier, lz.AutoClassifier])
def test_wide_noise_is_near_a_guess(kind, shape):
    assert excess_on_noise(kind(), *shape) < 0.1


def test_noise_that_parts_the_classes_by_chance_is_near_a_guess():
    assert excess_on_noise(lz.LogisticClassifier(draws=100, thin=1), 30, 20, 3) < 0.15


def test_slopes_keep_their_prior_where_no_row_reaches():
    X = np.random.default_rng(0).normal(size=(10, 60))
    fit = lz.LogisticClassifier(kinds=None, draws=50, thin=1, random_state=0).fit(X, np.arange(10) % 2).fit_
    unseen = np.linalg.svd((X - X.mean(axis=0)) / X.std(axis=0))[2][10:]
    log_odds = unseen @ np.diff(fit.posterior.draws["slope_z"], axis=2)
    assert stats.kstest(log_odds.ravel(), "norm").pvalue > 1e-3


def many_levels(n_levels, size, other):
    rng = np.random.default_rng(0)
    level, x = rng.integers(n_levels, size=1200), rng.normal(size=1200)
    b = rng.integers(22, size=1200)
    by, column = {"number": (x, x), "pair": (np.sign(x), x > 0), "levels": (1 - 2 * (b % 2), b.astype(str))}[
        other
    ]
    y = rng.random(1200) < expit(size * by * (1 - 2 * (level % 2)) + 0.5 * by)
    return pd.DataFrame(
        {"a": [f"k{i}" for i in level], "b": pd.Categorical(column) if other == "levels" else column}
    ), y


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_levels", "other"), [(24, "number"), (100, "number"), (40, "pair"), (22, "levels")]
)
def test_check_fit_sees_an_interaction_with_many_levels(n_levels, other):
    model = lz.LogisticClassifier(inference="em")
    assert not lz.check_fit(model, *many_levels(n_levels, 2.5, other)).adequate


@pytest.mark.slow
def test_many_levels_alone_are_no_fault():
    assert lz.check_fit(lz.LogisticClassifier(inference="em"), *many_levels(40, 0, "number")).adequate


@pytest.mark.slow
def test_the_report_and_the_command_give_one_answer_on_the_model(tmp_path, capsys):
    assert main(["fit", "crabs", "--model", "lda"]) == 0
    evidence = capsys.readouterr().out.partition("A smooth correction")[2].partition(").")[0]
    assert (
        main(["report", "crabs", "--model", "lda", "--baseline", "none", "--out", str(tmp_path / "a.html")])
        == 0
    )
    assert "standard error" in evidence and evidence in Page(tmp_path / "a.html").text("adequacy")


def test_a_verdict_says_that_it_judges_the_sampler():
    for model in (lz.GaussianClassifier(random_state=0), lz.LocalizedLDA(random_state=0)):
        assert "sampler, and not whether the model suits" in model.fit(*risks()).diagnose().verdict


def test_compare_does_not_say_that_a_forest_converged():
    models = {"forest": RandomForestClassifier(10), "lda": lz.GaussianClassifier("tied", inference="em")}
    converged = lz.compare(models, *risks())["converged"]
    assert pd.isna(converged["forest"]) and converged["lda"]


@pytest.mark.parametrize("unit", [1e-6, 1e-3, 0.05, 30, 1e4])
def test_logits_give_the_same_answer_at_any_scale(unit):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(400, 3))
    y, model = (
        (logits + rng.gumbel(size=(400, 3))).argmax(axis=1),
        lz.LogLinearCalibrator(scores="logit", inference="em"),
    )
    expected = model.fit(logits, y).predict_proba(logits)
    np.testing.assert_allclose(model.fit(unit * logits, y).predict_proba(unit * logits), expected, atol=0.01)
    assert np.abs(expected - softmax(logits, axis=1)).mean() < 0.03


@pytest.mark.slow
def test_draws_of_another_likelihood_are_refused():
    import pymc as pm

    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    y, model = rng.random(300) < expit(X["a"] + 3 * (X["b"] ** 2 - 1)), lz.LogisticClassifier(kinds=None)
    graph = model.to_pymc(X, y)
    settings = {"draws": 200, "tune": 300, "chains": 2, "random_seed": 0, "progressbar": False}
    model.fit_from_draws(X, y, pm.sample(model=graph, **settings))
    with pm.Model(coords=graph.coords) as own:
        intercept = pm.ZeroSumNormal("intercept", 3, dims="category")
        z = pm.ZeroSumNormal("slope_z", dims=("feature", "category"))
        slope = pm.Deterministic("slope", pm.HalfNormal("slope_scale") * z, dims=("feature", "category"))
        bend = pm.ZeroSumNormal("bend", 3, dims="category") * X[["b"]].to_numpy() ** 2
        pm.Categorical("y", logit_p=intercept + X.to_numpy() @ slope + bend, observed=y.to_numpy(int))
    with pytest.raises(lz.InputError, match="not of this model"):
        model.fit_from_draws(X, y, pm.sample(model=own, **settings))


@pytest.mark.slow
def test_a_pool_fitted_to_complete_rows_is_not_overconfident_on_nearly_empty_ones():
    """The class is the sign of a sum, so a full row settles it and the pool learns to sharpen its members."""
    X = np.random.default_rng(0).normal(size=(2400, 6))
    y = X.sum(axis=1) > 0
    pool = lz.AutoClassifier(random_state=0).fit(X[:400], y[:400])
    assert pool.weights_["weight"].sum() > 1.2
    new = np.where(np.arange(6) < 2, X[400:], np.nan)
    truth = stats.norm.cdf(np.nansum(new, axis=1) / 2)
    slope = np.polyfit(logit(truth), logit(pool.predict_proba(new)[:, 1]), 1)[0]
    assert 0.75 < slope < 1.2
