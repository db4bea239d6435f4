"""Coefficients that can be printed: their coverage, their priors, and the equation that they make."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit
from sklearn.metrics import log_loss

import latentzoo as lz
from benchmarks.odds_ratios import DESIGNS, missing, missing_category
from tests.models.clinic import QUICK, patients
from tests.study.support import notices, quick_fit, risks

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.slow if "missing" in name else ()) for name in list(DESIGNS)[:6]],
)
def test_intervals_cover_a_known_odds_ratio(name):
    draw, odds_ratio, _ = DESIGNS[name]
    tables = (draw(np.random.default_rng(seed), np.log(odds_ratio)) for seed in range(20))
    found = [lz.LogisticClassifier(**QUICK).fit(*table).odds_ratios().iloc[-1] for table in tables]
    assert sum(row["lower"] < odds_ratio < row["upper"] for row in found) >= 13  # at 85%, fewer is 0.006


@pytest.mark.parametrize("design", [{}, {"by_label": True}, {"shape": "binary"}, {"shape": "skewed"}, None])
def test_missing_cells_in_a_confounder_leave_a_null_exposure_null(design):
    rng = np.random.default_rng(0)
    if design is None:
        parts = [missing_category(rng, 0) for _ in range(10)]
        X, y = (
            pd.concat([own for own, _ in parts], ignore_index=True),
            np.concatenate([own for _, own in parts]),
        )
    else:
        X, y = missing(rng, 0, 10_000, **design)
    # Its standard error is 0.04 to 0.1. Filling each cell with its mean gives about 0.3 or more.
    assert abs(quick_fit(X, y).coef_["exposure"].item()) < (
        0.25 if design and "binary" in design.values() else 0.17
    )


def test_so_do_missing_cells_in_a_category_with_many_levels():
    rng = np.random.default_rng(0)
    level = rng.integers(25, size=6000)
    exposure, y = rng.random((2, 6000)) < expit(rng.normal(0, 1.2, 25)[level])
    X = pd.DataFrame(
        {"region": pd.Series(level).map("r{}".format).mask(rng.random(6000) < 0.4), "exposure": exposure}
    )
    assert (
        abs(quick_fit(X, y).coef_["exposure"].item()) < 0.2
    )  # its standard error is 0.07; an indicator gives 0.4


@pytest.mark.slow
def test_missing_cells_widen_the_interval_and_the_notice_says_what_is_done():
    X, y = risks(400)
    lacking = X.assign(score=X["score"].mask(X.index % 2 == 0))
    whole, fitted, only_complete = (
        lz.LogisticClassifier(**QUICK | {"draws": 1000}).fit(*table)
        for table in ((X, y), (lacking, y), (X[1::2], y[1::2]))
    )
    errors = [each.summary().loc["score", "sd"] for each in (whole, fitted, only_complete)]
    assert errors[1] > 1.2 * errors[0] and errors[1] == pytest.approx(errors[2], rel=0.1)
    assert "suit its row and its label" in notices(fitted, "missing")[0].text
    assert "indicator" in notices(lz.GPClassifier(inference="em").fit(lacking, y), "missing")[0].text


@pytest.mark.slow
@pytest.mark.parametrize("kinds", ["auto", None])
@pytest.mark.parametrize("doses", [[1, 1], [1, 2, 1]])
def test_a_rare_flag_or_count_gets_a_sane_odds_ratio(kinds, doses):
    X, y = risks(400)
    X["flag"] = 0
    X.loc[np.flatnonzero(y == 0)[: len(doses)], "flag"] = doses
    found = lz.LogisticClassifier(kinds=kinds, random_state=0).fit(X, y).odds_ratios().iloc[-1]
    assert 1e-3 < found["lower"] < 0.5 < found["upper"]


@pytest.mark.parametrize("sigma", [1, 2])
def test_a_skewed_number_is_taken_as_it_is(sigma):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"v": rng.lognormal(0, sigma, 2000)})
    fitted = lz.LogisticClassifier(**QUICK).fit(X, rng.random(2000) < expit(-2 + 0.8 * X["v"]))
    assert fitted.odds_ratios()["contrast"].tolist() == ["+1"]
    assert abs(fitted.coef_["v"].item() - 0.8) < 3 * fitted.summary().loc["v", "sd"]


def test_the_coefficients_are_the_model_whatever_the_columns_are_like():
    X, latent = patients()
    X = X.drop(columns="arm").assign(sex=(X["sex"] == "male") + 1, amount=np.maximum(X["age"] - 60, 0))
    fitted = quick_fit(X.mask(np.random.default_rng(0).random(X.shape) < 0.1), latent > 0)
    new = X.assign(hospital=X["hospital"] + 0.4, drug=2)
    line = fitted.intercept_.item() + new @ fitted.coef_.iloc[0]
    np.testing.assert_allclose(fitted.predict_proba(new)[:, 1], expit(line))


def test_coefficients_odds_ratios_and_effects_have_one_reference_level():
    X, latent = patients()
    fitted = quick_fit(X[["sex", "arm"]], latent > 0)
    assert list(fitted.coef_) == ["sex=male", "arm=b", "arm=c"]
    assert fitted.odds_ratios()["contrast"].tolist() == ["male against female", "b against a", "c against a"]
    np.testing.assert_allclose(fitted.odds_ratios()["odds_ratio"], np.exp(fitted.coef_.iloc[0]))
    assert set(fitted.effects(X)["reference"]) == {"female", "a"}


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [("category", {}), (int, {"kinds": {"stage": "categorical"}}), ("category", {"formula": "C(stage)"})],
)
def test_the_reference_of_a_numbered_category_is_its_lowest_level(dtype, settings):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"stage": rng.choice([2, 5, 10], 300, p=[0.2, 0.3, 0.5])}).astype(dtype)
    contrasts = quick_fit(X, rng.random(300) < 0.4, **settings).odds_ratios()["contrast"]
    assert sorted(contrasts) == ["10 against 2", "5 against 2"]


@pytest.mark.parametrize(("reference", "mean"), [(False, 0.05), (True, -0.05)])
def test_the_summary_gives_a_prior_against_the_same_class_as_its_coefficient(reference, mean):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(60, 8, 100)})
    fitted = quick_fit(X, rng.random(100) < 0.4, coef_priors={"age": (0.05, 0.001)})
    row = fitted.summary(reference=reference).loc["age"]
    assert row["prior"] == f"Normal({mean}, 0.001)"
    assert row["estimate"] == pytest.approx(mean, abs=0.001)


def test_nearly_collinear_columns_widen_the_default_prior_and_no_given_one():
    rng = np.random.default_rng(0)
    age = rng.normal(60, 8, 1500)
    X, y = pd.DataFrame({"age": age, "square": age**2}), rng.random(1500) < expit(((age - 60) / 8) ** 2 - 1)
    best, default, fixed = (
        quick_fit(X, y, prior=prior).coef_["square"].item() for prior in ("flat", None, lz.LogisticPrior())
    )
    assert default == pytest.approx(best, rel=0.02) and fixed < 0.8 * best


@pytest.mark.slow
def test_a_coefficients_prior_is_in_its_own_units_and_gives_the_exact_posterior():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(60, 10, 80)})
    y = rng.random(80) < expit(0.1 * (X["age"] - 60))
    found = (
        lz.LogisticClassifier(coef_priors={"age": (-0.02, 0.03)}, random_state=0)
        .fit(X, y)
        .summary()
        .loc["age"]
    )
    slope, level = np.linspace(-0.1, 0.2, 301)[:, None], np.linspace(-2, 2, 201)
    log_odds = level[..., None] + slope[..., None] * (X["age"] - X["age"].mean()).to_numpy()
    height = (
        stats.bernoulli.logpmf(y, expit(log_odds)).sum(axis=2)
        + stats.norm.logpdf(slope, -0.02, 0.03)
        + stats.norm.logpdf(level, 0, 5)
    )
    density = integrate.trapezoid(np.exp(height))
    mean = np.average(slope[:, 0], weights=density)
    sd = np.sqrt(np.average((slope[:, 0] - mean) ** 2, weights=density))
    assert found["estimate"] == pytest.approx(mean, abs=4 * sd / np.sqrt(1500))
    assert found["sd"] == pytest.approx(sd, rel=0.07) and found["prior"] == "Normal(-0.02, 0.03)"


@pytest.mark.parametrize("shrinkage", ["none", "ridge", "horseshoe"])
@pytest.mark.parametrize(
    ("name", "term"), [("sex", "sex=male"), ("age", "age"), ("sex=male : age", "age:sex=male")]
)
def test_a_tight_prior_holds_its_coefficient_in_an_interaction(shrinkage, name, term):
    X, latent = patients()
    fitted = quick_fit(
        X, latent > 0, formula="age * sex", shrinkage=shrinkage, coef_priors={name: (0.2, 1e-5)}
    )
    assert fitted.coef_[term].item() == pytest.approx(0.2, abs=1e-4)


def test_a_named_level_keeps_its_meaning_in_every_fold():
    X, y = risks(90)
    X["arm"] = np.tile(["a", "b", "c"], 30)
    held = lz.held_out(
        lz.LogisticClassifier(coef_priors={"arm=b": (0, 1), "arm=c": (0, 1)}, inference="em"), X, y
    )
    assert held.log_loss < np.log(2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"coef_priors": {"dose": (0, 1)}}, "names 'dose', but the coefficients are 'score', 'noise'"),
        ({"coef_priors": {"score": (0, 0)}}, "SD above 0"),
        ({"coef_priors": {"score": 0.5}}, "means and SDs"),
        ({"coef_priors": {"score": (0, 1)}, "prior": "flat"}, "no prior"),
        ({"shrinkage": "lasso"}, "horseshoe"),
    ],
)
def test_a_bad_prior_is_refused(arguments, message):
    with pytest.raises(lz.InputError, match=message):
        quick_fit(*risks(), **arguments)


def test_a_mean_is_refused_where_a_term_has_several_odds_ratios():
    with pytest.raises(lz.InputError, match="several odds ratios"):
        quick_fit(risks()[0], np.arange(200) % 3, coef_priors={"score": (0.5, 1)})


@pytest.mark.parametrize("family", ["Normal", "HalfNormal"])
def test_a_prior_that_would_cancel_between_the_classes_is_refused(family):
    import pymc as pm

    def slope(name, dims):
        return (
            pm.Normal(name, 0.2, 0.001, dims=dims) if family == "Normal" else pm.HalfNormal(name, dims=dims)
        )

    with pytest.raises(lz.InputError, match="use coef_priors"):
        lz.LogisticClassifier(priors={"slope": slope}, inference="nuts").fit(*risks())


def sparse(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 500))
    return X, rng.random(n_rows) < expit(1.5 * X[:, :5].sum(axis=1))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [QUICK, {"inference": "em"}], ids=["gibbs", "em"])
def test_the_horseshoe_finds_five_columns_among_500(settings):
    X, y = sparse(2200)
    ridge, horseshoe = (
        log_loss(
            y[200:],
            lz.LogisticClassifier(shrinkage=name, **settings).fit(X[:200], y[:200]).predict_proba(X[200:]),
        )
        for name in ("ridge", "horseshoe")
    )
    assert horseshoe < 0.9 * ridge


def test_odds_ratios_say_when_too_few_rows_made_them_shrunk():
    fitted = quick_fit(*sparse(60))
    assert fitted.shrinkage_ == "ridge" and quick_fit(*risks()).shrinkage_ == "none"
    for table in (fitted.odds_ratios, fitted.summary):
        with pytest.warns(lz.DataWarning, match="shrunk towards 1"):
            table()
