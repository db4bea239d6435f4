"""Logistic regression, the Gaussian process and site effects, against other packages and known truths."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import latentzoo as lz
from benchmarks.coverage import tables
from latentzoo.kernels import Continuous, InvariantKernel, Reflection, Rotation, Scaling, Shift
from latentzoo.numerics.regression import relevance

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)
REFERENCE = Path(__file__).parents[1] / "reference"
QUICK = {"draws": 100, "tune": 50, "thin": 1, "random_state": 0}


def wards(n_rows=400):
    """Twenty wards that differ in their log odds, and those differences."""
    rng = np.random.default_rng(0)
    effect, ward, x = rng.normal(0, 1.2, 20), np.arange(n_rows) % 20, rng.normal(size=n_rows)
    y = rng.random(n_rows) < special.expit(x + effect[ward])
    return pd.DataFrame({"x": x, "ward": ward}), y, effect


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_flat_prior_gives_scikit_learns_coefficients_in_the_tables_units(n_classes):
    rng, y = np.random.default_rng(0), np.arange(300) % n_classes
    X = pd.DataFrame(
        (rng.normal(size=(300, 2)) + 0.6 * y[:, None]) * [0.1, 30] + [5, -40], columns=["a", "b"]
    )
    X["kind"] = np.where(rng.random(300) < 0.2 + 0.1 * y, "rare", "usual")
    weight = rng.integers(1, 4, 300)
    ours = lz.LogisticClassifier(prior="flat", inference="em", tol=1e-12).fit(X, y, weight)
    coded = X.assign(kind=X["kind"] == "usual")
    theirs = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10).fit(coded, y, weight)
    assert list(ours.coef_) == ["a", "b", "kind=usual"]
    for own, other in ((ours.coef_, theirs.coef_), (ours.intercept_, theirs.intercept_)):
        np.testing.assert_allclose(own, other - other.mean(axis=0) * (n_classes > 2), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(coded), atol=1e-6)


@pytest.mark.parametrize("inference", ["gibbs", "em"])
def test_the_site_model_agrees_with_glmer(inference):
    X, glmer = (pd.read_csv(REFERENCE / f"{name}.csv") for name in ("contraception", "glmer_contraception"))
    y, glmer = X.pop("use"), glmer.set_index("term")
    fitted = lz.LogisticClassifier(site="district", kinds=None, inference=inference, random_state=0).fit(X, y)
    ours, fixed = fitted.coef_.loc["yes"].to_dict() | {"intercept": fitted.intercept_["yes"]}, glmer.dropna()
    assert ours.keys() == set(fixed.index)
    assert ((pd.Series(ours)[fixed.index] - fixed["estimate"]).abs() < fixed["error"] / 4).all()
    # The posterior's standard deviation is about 0.08.
    spread = fitted.idata_["posterior"]["site_scale"].mean()
    assert spread == pytest.approx(glmer.loc["site_sd", "estimate"], abs=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [lz.LogisticClassifier(), lz.GPClassifier(), lz.AutoClassifier(["lda"])],
    ids=["logistic", "gp", "pool"],
)
def test_sites_are_pooled_and_a_new_one_gets_wider_intervals(model):
    X, y, effect = wards()
    model.set_params(site="ward", draws=250, random_state=0).fit(X, y)
    found = model.site_effects()
    lower, upper = (end.iloc[:-1, 0].rename(int).sort_index() for end in (found.lower, found.upper))
    assert ((lower < effect) & (effect < upper)).sum() >= 14  # fewer has a chance of 0.002
    known, new = (model.predict_table(X.assign(ward=ward)) for ward in (X["ward"], 99))
    assert (new["upper"] - new["lower"]).mean() > 1.5 * (known["upper"] - known["lower"]).mean()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"site": "clinic"}, "clinic"),
        ({"site": ["ward"]}, "name of one"),
        ({"site": "ward", "prior": "flat"}, "pooled"),
    ],
)
def test_a_bad_site_is_refused(arguments, message):
    with pytest.raises(lz.InputError, match=message):
        lz.LogisticClassifier(inference="em", **arguments).fit(*wards()[:2])


@pytest.mark.parametrize("inference", ["gibbs", "em"])
def test_perfect_separation_leaves_finite_slopes_and_doubt_at_the_boundary(inference):
    x = np.r_[-10:0, 1:11.0][:, None]
    fitted = lz.LogisticClassifier(inference=inference, random_state=0).fit(x, x[:, 0] > 0)
    low, middle, high = fitted.predict_proba([[-10], [0], [10]])[:, 1]
    assert 0 < fitted.coef_.iloc[0, 0] < 5
    assert 0 < low < 0.02 and 0.98 < high < 1
    assert middle == pytest.approx(0.5, abs=0.03)  # by symmetry


def test_with_more_columns_than_rows_the_mode_is_that_of_ridge_regression():
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    X = rng.normal(size=(30, 400)) + 0.3 * y[:, None]
    X, prior = (X - X.mean(axis=0)) / X.std(axis=0), lz.LogisticPrior(intercept_sd=1e4)
    ours = lz.LogisticClassifier(kinds=None, prior=prior, inference="em", tol=1e-13).fit(X, y)
    scale = ours.idata_["posterior"]["slope_scale"].item() / ours.schema_.scale[0]
    theirs = LogisticRegression(alpha=scale**-2, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert ours.fit_.model.span.shape[1] <= 30
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)


def test_a_longer_run_is_taken_only_if_it_is_affordable(monkeypatch):
    X, y = lz.datasets.load("iris")
    clf = lz.LogisticClassifier(draws=30, tune=10, random_state=0)
    assert clf.fit(X, y).fit_.posterior.thin > 1
    monkeypatch.setattr("latentzoo.numerics.regression.fitting._MOST_WORK", 1.0)
    assert clf.fit(X, y).fit_.posterior.thin == 1 and not clf.converged_


def test_the_process_learns_what_a_missing_cell_says():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 2))
    X[rng.random(400) < 0.1 + 0.5 * y, 0] = np.nan
    share, n_gaps = y[np.isnan(X[:, 0])].mean(), np.isnan(X[:, 0]).sum()
    ours = lz.GPClassifier(**QUICK).fit(X, y).predict_proba([[np.nan, 0.0]])[0, 1]
    assert ours == pytest.approx(share, abs=2 * np.sqrt(share * (1 - share) / n_gaps))


def test_the_process_learns_a_curved_truth_and_which_columns_matter():
    X, y, new, truth = tables("wavy", 0)
    process = lz.GPClassifier(**QUICK).fit(X, y)
    line = LogisticRegression().fit(X, y)
    excess = [
        special.rel_entr(truth, model.predict_proba(new)).sum(axis=1).mean() for model in (process, line)
    ]
    assert excess[0] < excess[1] / 3
    assert process.relevance_["radial"].idxmin() == "d"


def test_the_gradient_that_learns_the_relevances_is_right(monkeypatch):
    errors, minimize = [], optimize.minimize

    def checked(objective, start, **options):
        point = np.random.default_rng(0).normal(0, 0.5, len(start))
        errors.append(objective(point)[1] - optimize.approx_fprime(point, lambda at: objective(at)[0], 1e-6))
        return minimize(objective, start, **options)

    monkeypatch.setattr(relevance.optimize, "minimize", checked)
    X, y, *_ = tables("few rows", 0)
    lz.GPClassifier(inference="em").fit(X, y, 1 + np.arange(len(y)) % 2)
    assert np.abs(errors).max() < 1e-3


def test_an_invariant_kernel_carries_what_it_learnt_to_other_angles():
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    points = (1 + y + rng.normal(0, 0.15, 80)) * np.exp(1j * rng.uniform(0, 1, 80))
    X, turned = (np.c_[each.real, each.imag] for each in (points, -points))
    fitted = lz.GPClassifier(InvariantKernel(Rotation(), gamma=1), kinds="auto", **QUICK).fit(X, y)
    np.testing.assert_allclose(fitted.predict_draws(turned), fitted.predict_draws(X), atol=1e-6)
    assert log_loss(y, fitted.predict_proba(turned)) < 0.15


@pytest.mark.parametrize("moves", [None, Shift([1, 0]), Scaling(), [Rotation(-0.1, 0.1), Reflection([1, 1])]])
def test_a_process_with_an_invariant_kernel_is_saved_whole(moves, tmp_path):
    X, y = np.random.default_rng(0).normal(size=(20, 2)), np.arange(20) % 2
    fitted = lz.GPClassifier(InvariantKernel(moves), inference="em").fit(X, y)
    fitted.save(tmp_path / "model.nc")
    loaded = lz.load(tmp_path / "model.nc")
    assert loaded.kernel.transformations == moves
    np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))


def test_a_kernel_refuses_categories_and_one_that_holds_code_is_not_saved(tmp_path):
    X, y, _ = wards(40)
    process = lz.GPClassifier(InvariantKernel(Continuous(lambda x, a: x + a[:, None], -1, 1)), inference="em")
    with pytest.raises(lz.InputError, match="numbers only"):
        process.fit(X.assign(ward=np.where(y, "a", "b")), y)
    with pytest.raises(lz.InputError, match="cannot be saved"):
        process.fit(X, y).save(tmp_path / "model.nc")
