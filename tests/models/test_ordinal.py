"""The cumulative logit, against R's polr, logistic regression and known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.utils import estimator_checks

import latentzoo as lz
from tests.models.clinic import FORMULA, QUICK, REFERENCE, distance_from_r, patients

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)
X, LATENT = patients()
ORDER = ["none", "mild", "severe", "fatal"]
GRADE = pd.Series(pd.cut(LATENT, [-np.inf, -1, 0.5, 2, np.inf], labels=ORDER))


@pytest.mark.parametrize("settings", [{}, {"inference": "em"}, {"inference": "em", "prior": "flat"}])
def test_it_agrees_with_polr(settings):
    table = pd.read_csv(REFERENCE / "contraception.csv")
    y = pd.Categorical(table.pop("livch"), ["zero", "one", "two", "three_plus"], ordered=True)
    clf = lz.OrdinalClassifier(formula="age + I(age ** 2) + urban * use", random_state=0, **settings)
    estimates, errors = distance_from_r(clf.fit(table, y).summary(), "polr_contraception")
    assert estimates < (1e-2 if "prior" in settings else 0.25)
    assert settings or errors < 0.08


def test_with_two_classes_it_is_logistic_regression():
    settings = {
        "formula": FORMULA,
        "site": "hospital",
        "coef_priors": {"drug": (-1, 0.3)},
        "inference": "em",
        "tol": 1e-13,
    }
    table = X.assign(age=X["age"].mask(X.index % 7 == 0))
    ordinal, logistic = (
        kind(**settings).fit(table, LATENT > 0) for kind in (lz.OrdinalClassifier, lz.LogisticClassifier)
    )
    np.testing.assert_allclose(ordinal.predict_proba(table), logistic.predict_proba(table), atol=1e-5)
    np.testing.assert_allclose(ordinal.intercept_, logistic.intercept_, atol=1e-4)


def test_the_printed_equation_is_the_model():
    table = X[["age", "drug", "creatinine"]]
    fitted = lz.OrdinalClassifier(inference="em").fit(table, GRADE)
    assert list(fitted.cutpoints_.index) == ["none|mild", "mild|severe", "severe|fatal"]
    at_least = expit((table @ fitted.coef_.T).to_numpy() - fitted.cutpoints_.to_numpy())
    np.testing.assert_allclose(fitted.predict_at_least(table).mean[ORDER[1:]], at_least)
    by_label = pd.DataFrame(fitted.predict_proba(table), columns=fitted.classes_)
    np.testing.assert_allclose(by_label["severe"], at_least[:, 1] - at_least[:, 2])
    np.testing.assert_allclose(fitted.odds_ratios()["odds_ratio"], np.exp(fitted.coef_.iloc[0]))


def test_a_posterior_with_sites_is_saved_whole(tmp_path):
    fitted = lz.OrdinalClassifier(formula=FORMULA, site="hospital", **QUICK).fit(X, GRADE)
    fitted.save(tmp_path / "model.nc")
    mean, lower, upper = lz.load(tmp_path / "model.nc").predict_at_least(X[:20])
    draws = fitted.predict_draws(X[:20]).sel(label=["severe", "fatal"]).sum("label")
    np.testing.assert_allclose(upper["severe"], draws.quantile(0.95, ("chain", "draw")))
    assert ((lower < mean) & (mean < upper)).all(axis=None)
    assert fitted.site_effects().mean.shape == (6, 1)


def test_text_without_an_order_is_refused():
    for attempt in (lambda clf, *table: clf.fit(*table), lz.held_out):
        with pytest.raises(lz.InputError, match="needs the order of the labels"):
            attempt(lz.OrdinalClassifier(inference="em"), X, GRADE.astype(str))
    with pytest.raises(lz.InputError, match="needs the order of the labels"):
        lz.OrdinalClassifier(inference="em").fit(X, np.where(LATENT > 0, "high", "low"))


def graded(seed, slopes, n_rows=600):
    """`b` has one of `slopes` at each of the two cutpoints."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "a": rng.normal(size=n_rows),
            "b": rng.integers(2, size=n_rows),
            "rare": 1 * (rng.random(n_rows) < 0.02),
        }
    )
    latent = (table["a"] + rng.logistic(size=n_rows)).to_numpy()
    return table, (latent[:, None] + np.outer(table["b"], slopes) > [-0.7, 1.2]).sum(axis=1)


@pytest.mark.slow
def test_check_fit_names_the_feature_whose_odds_are_not_proportional():
    check = lz.check_fit(lz.OrdinalClassifier(inference="em"), *graded(0, [0, 1.2]))
    assert not check.adequate and list(check.not_proportional) == ["b"]
    assert "not proportional: the effect of b" in check.verdict


@pytest.mark.slow
def test_missing_cells_that_go_with_the_class_are_not_taken_for_unequal_odds():
    table, y = graded(0, [1, 1], 1500)
    table["a"] = table["a"].mask((y > 0) & (table.index % 5 < 3))
    check = lz.check_fit(lz.OrdinalClassifier(inference="em"), table, y)
    assert check.not_proportional is None and "not tested" in check.verdict


@pytest.mark.slow
def test_proportional_odds_are_seldom_doubted():
    checks = [
        lz.check_fit(lz.OrdinalClassifier(inference="em"), *graded(seed, [1, 1], 300)) for seed in range(40)
    ]
    assert sum(bool(check.not_proportional) for check in checks) <= 2  # more has a chance of 0.008


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore::latentzoo.DataWarning")
def test_scikit_learns_checks_pass_but_for_classes_without_an_order():
    results = estimator_checks.check_estimator(lz.OrdinalClassifier(inference="em"), on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert failed == {"check_classifiers_classes", "check_classifiers_train"}
