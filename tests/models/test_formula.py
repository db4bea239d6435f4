"""Formulas: against R and formulaic, through every query, and as text that runs no code."""

from functools import partial

import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import latentzoo as lz
from tests.models.clinic import FORMULA, QUICK, REFERENCE, distance_from_r, patients

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)
X, LATENT = patients()
Y = LATENT > 0


def point(formula, table=X, **settings):
    return lz.LogisticClassifier(formula=formula, inference="em", **settings).fit(table, Y)


@pytest.mark.parametrize("settings", [{}, {"inference": "em"}, {"inference": "em", "prior": "flat"}])
def test_a_spline_and_an_interaction_agree_with_glm(settings):
    table, spline = (
        pd.read_csv(REFERENCE / "contraception.csv"),
        "cr(age, knots=[-5, 5], lower_bound=-14, upper_bound=20)",
    )
    formula = f"use ~ {spline} + urban * C(livch, Treatment('zero'))"
    fitted = lz.LogisticClassifier(formula=formula, random_state=0, **settings).fit(
        table.drop(columns="use"), table["use"]
    )
    estimates, errors = distance_from_r(
        fitted.summary().rename(lambda name: name.replace(spline, "spline")), "glm_contraception"
    )
    assert estimates < (1e-3 if "prior" in settings else 0.25)
    assert settings or errors < 0.08


@pytest.mark.parametrize(
    "formula",
    [
        "age * arm + np.sqrt(creatinine)",
        "arm / age",
        "arm:sex",
        "(age + drug + sex) ** 2",
        "cr(age, df=5) * drug",
        "cr(age, df=3, constraints='center') + np.log(creatinine)",
        "scale(age) + I(center(age) ** 2) + I(age >= 65) + C(hospital)",
        ". - arm",
        "(age + drug) ^ 2",
    ],
)
def test_the_terms_span_what_formulaic_builds(formula):
    design = formulaic.model_matrix(formula, X, context={}).astype(float).to_numpy()
    basis = np.linalg.svd(design, full_matrices=False)[0][:, : np.linalg.matrix_rank(design)]
    theirs = LogisticRegression(alpha=0, fit_intercept=False, solver="newton-cholesky", tol=1e-10).fit(
        basis, Y
    )
    ours = point(formula, prior="flat", tol=1e-13)
    assert ours.coef_.shape[1] == basis.shape[1] - 1
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(basis), atol=1e-5)


def test_the_summary_alone_rebuilds_the_predictions():
    fitted, new = point(FORMULA, site="hospital"), patients(50, seed=1)[0]
    new.loc[:1, "age"] = [5, 120]
    number = fitted.summary()["estimate"]
    knots = number.filter(like="knot").to_numpy()
    spline = CubicSpline(knots, [0, *number.filter(regex=r"^cr\(age")], bc_type="natural")
    inside, is_male = new["age"].clip(knots[0], knots[-1]), new["sex"] == "male"
    log_odds = (
        number["intercept"] + spline(inside) + spline(inside, 1) * (new["age"] - inside)
        + number["drug"] * new["drug"] + number["sex=male"] * is_male
        + number["drug:sex=male"] * new["drug"] * is_male
        + number["log(creatinine)"] * np.log(new["creatinine"])
        + new["arm"].map({"a": number["arm=a"], "b": number["arm=b"], "c": 0})
        + [number[f"hospital={each}"] for each in new["hospital"]]
    )  # fmt: skip
    np.testing.assert_allclose(fitted.predict_proba(new)[:, 1], expit(log_odds), atol=1e-10)


def test_odds_ratios_follow_every_term_of_a_column():
    fitted = point(FORMULA)
    found = fitted.odds_ratios().set_index(["feature", "contrast"])["odds_ratio"]

    def ratio(name, before, after, **others):
        rows = pd.concat([X[:1].assign(**{name: value}, **others) for value in (before, after)])
        return np.exp(np.diff(np.diff(fitted.predict_log_proba(rows)).ravel()).item())

    for name, quantiles in (("age", [0.5, 0.25]), ("age", [0.5, 0.75]), ("creatinine", [0.25, 0.75])):
        start, end = X[name].quantile(quantiles, interpolation="lower")
        assert found[name, f"{end:.5g} against {start:.5g}"] == pytest.approx(ratio(name, start, end))
    assert found["drug", "1 against 0 at sex=male"] == pytest.approx(ratio("drug", 0, 1, sex="male"))
    assert found["sex", "male against female at drug=0"] == pytest.approx(
        ratio("sex", "female", "male", drug=0)
    )
    assert found["arm", "a against c"] == pytest.approx(ratio("arm", "c", "a"))


@pytest.mark.slow
def test_effects_and_importance_speak_of_the_columns_and_share_the_reference():
    fitted = point(FORMULA)
    effects = fitted.effects(X, max_rows=len(X)).query("label").set_index("feature")
    assert set(effects.index) == set(X) - {"hospital"} and set(effects.loc["arm", "reference"]) == {"c"}
    change = np.diff([fitted.predict_proba(X.assign(drug=value))[:, 1].mean() for value in (0, 1)])
    assert effects.loc["drug", "effect"] == pytest.approx(change.item())
    without = lz.LogisticClassifier(formula=FORMULA.replace("drug * ", ""), inference="em")
    rise = lz.held_out(without, X, Y).log_loss - lz.held_out(fitted, X, Y).log_loss
    assert rise > 0.005 and fitted.importance(X, Y).loc["drug", "importance"] == pytest.approx(
        rise, abs=0.003
    )


def test_the_prior_does_not_depend_on_a_columns_zero_or_unit():
    formula, moved = (
        "(age + I(age ** 2)) * drug + age:creatinine + creatinine",
        X.assign(age=X["age"] / 7 + 2000),
    )
    np.testing.assert_allclose(
        point(formula, moved).predict_proba(moved), point(formula).predict_proba(X), atol=1e-4
    )


def test_a_missing_cell_is_integrated_through_the_curve():
    fitted, row = point("cr(age, df=4) + creatinine"), X[:1]
    everyone = fitted.predict_proba(row.loc[[0] * len(X)].assign(age=X["age"].to_numpy()))[:, 1].mean()
    at_the_mean = fitted.predict_proba(row.assign(age=60))[0, 1]
    assert fitted.predict_proba(row.assign(age=np.nan))[0, 1] == pytest.approx(everyone, abs=0.015)
    assert everyone - at_the_mean > 0.06


@pytest.mark.slow
def test_other_columns_are_neither_read_nor_needed():
    table = X.assign(outcome=Y, note=["1", "2", "n/a or so"] * 200, wild=np.inf)
    fitted = point("age + drug", table)
    assert not fitted.schema_.notices
    np.testing.assert_array_equal(
        fitted.predict_proba(X[["drug", "age"]]), point("age + drug").predict_proba(X)
    )
    assert lz.check_fit(point("cr(age, df=4)", table), table, Y).adequate


def test_awkward_names_and_a_total_of_other_columns():
    table = X.rename(columns={"age": "age (years)", "creatinine": "serum.creatinine"}).assign(
        total=X["age"] + X["creatinine"]
    )
    fitted = point("`age (years)` + log(`age (years)`) + log(serum.creatinine) + log(total)", table)
    assert fitted.coef_.shape[1] == 4


@pytest.mark.slow
def test_it_is_saved_whole_and_runs_on_dask(tmp_path):
    table = X.assign(age=X["age"].mask(X.index % 7 == 0), sex=X["sex"].mask(X.index % 9 == 0))
    fitted = lz.LogisticClassifier(formula=FORMULA, site="hospital", **QUICK).fit(table, Y)
    fitted.save(tmp_path / "model.nc")
    loaded = lz.load(tmp_path / "model.nc")
    np.testing.assert_array_equal(loaded.predict_proba(table), fitted.predict_proba(table))
    pd.testing.assert_frame_equal(loaded.summary(), fitted.summary())
    parts = dd.from_pandas(table.assign(y=Y), npartitions=3)
    spread = lz.LogisticClassifier(formula=FORMULA, inference="em").fit(parts[list(X)], parts["y"])
    np.testing.assert_allclose(spread.coef_, point(FORMULA, table).coef_, atol=1e-4)


@pytest.mark.slow
def test_it_can_be_a_member_of_a_pool():
    member = lz.LogisticClassifier(formula=FORMULA, **QUICK)
    pool = lz.AutoClassifier([member], cv=2, draws=40, random_state=0).fit(X, Y)
    assert not pool.failures_
    assert [list(each.coef_) for each in pool.members_.values()] == [list(point(FORMULA).coef_)]


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        ("age + open('MARK', 'w')", "open"),
        ("I(__import__('pathlib').Path('MARK').touch())", "touch"),
        ("{open('MARK', 'w')}", "open"),
        ("np.save('MARK', age)", "np.save"),
        ("log(age.to_csv('MARK'))", "to_csv"),
        ("cr(age, df=len(open('MARK', 'w').name))", "len"),
        ("C(arm, Treatment(open('MARK', 'w')))", "open"),
        ("open('MARK', 'w') ~ age", "open"),
        ("I([each for each in age])", "for each"),
        ("I(age.__class__)", "__class__"),
        ("I(age[0])", r"age\[0\]"),
    ],
)
def test_code_is_refused_by_name_and_not_run(formula, named, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(lz.InputError, match=f"cannot use.*{named}"):
        point(formula)
    assert not (tmp_path / "MARK").exists()


@pytest.mark.parametrize("where", ["formula", "factor"])
def test_code_in_a_saved_file_is_refused_too(where, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = (fitted := point("log(age)")).fit_
    if where == "formula":
        object.__setattr__(fit.spec, "formula", "open('MARK', 'w')")
    else:
        object.__setattr__(fit.model.terms.factors[0], "expression", ("open", ("column", "MARK")))
    fitted.save("model.nc")
    with pytest.raises(lz.InputError, match="cannot use the function open"):
        lz.load("model.nc")
    assert not (tmp_path / "MARK").exists()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age + weight", "names the column 'weight', but X has only 'age'"),
        ("age +", "cannot be read"),
        ("log(age", "cannot be read"),
        ("", "names no column"),
        ("age - 1", "always has an intercept"),
        ("age + (1 | hospital)", "site="),
        ("log(drug)", r"log\(drug\) is not defined where drug is 0"),
        ("log(arm)", "'arm' is a category"),
        ("cr(drug, df=4)", "needs 4 different values"),
        ("cr(age)", "cannot be built"),
        ("C(arm, Treatment('d'))", "'d' is no level of 'arm'"),
        ("C(arm, Sum)", "Write C"),
        ("factor(hospital)", r"use C\(\)"),
        ("arm + C(arm)", "in one way"),
        ("2:age", "Put arithmetic inside I"),
        ("age ~ age + drug", "both sides"),
        (["age"], "must be text"),
    ],
)
def test_a_bad_formula_is_refused_with_its_cause(formula, message):
    with pytest.raises(lz.InputError, match=message):
        point(formula)


def test_a_threshold_has_an_odds_ratio_of_its_own():
    fitted = point("age + I(age >= 75)")
    found = fitted.odds_ratios().set_index("contrast")["odds_ratio"]
    np.testing.assert_allclose(found[["+1", "I(age >= 75)"]], np.exp(fitted.coef_.iloc[0]))
    hinge = point("I((age - 75) * (age > 75))")
    expected = np.exp(hinge.coef_.iloc[0, 0] * (X["age"].max() - 75))
    assert hinge.odds_ratios()["odds_ratio"].item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("formula", "table", "same"),
    [
        ("I(age ^ 2 + drug)", X, "I(age ** 2 + drug)"),
        (
            "I(hospital >= 30)",
            X.assign(hospital=pd.Categorical(10 * X["hospital"], ordered=True)),
            "I(hospital >= 3)",
        ),
        (".", X[["age", "drug", "creatinine"]].set_axis(["0", "1", "2"], axis=1), "age + drug + creatinine"),
        ("`0` * log1p(`1`)", X[["age", "drug"]].set_axis([0, 1], axis=1), "age * log1p(drug)"),
    ],
)
def test_other_spellings_give_the_same_model(formula, table, same):
    np.testing.assert_allclose(point(formula, table).coef_, point(same).coef_, rtol=1e-6)


def test_cells_below_a_limit_do_not_bend_the_slope():
    is_low = X["creatinine"] < 0.7
    table = X.assign(creatinine=X["creatinine"].astype(object).mask(is_low, "<0.7"))
    measured = lz.LogisticClassifier(formula="log(creatinine)", prior="flat", inference="em").fit(
        X[~is_low], Y[~is_low]
    )
    found = point("log(creatinine)", table, prior="flat").coef_.iloc[0]
    assert list(found.index) == ["log(creatinine)", "creatinine=floor"]
    assert found.iloc[0] == pytest.approx(measured.coef_.iloc[0, 0], rel=1e-4)


@pytest.mark.parametrize("term", ["I(2 * age)", "I(age > 200)"])
def test_a_term_that_the_rows_cannot_settle_is_named(term):
    with pytest.warns(lz.DataWarning, match="cannot tell 'I"):
        point(f"age + {term}")
    with pytest.raises(lz.InputError, match="cannot tell 'I"):
        point(f"age + {term}", prior="flat")


def test_a_rare_level_may_be_named_though_a_fold_lacks_it():
    table = X.assign(arm=X["arm"].mask(X.index == 0, "rare"), hospital=X["hospital"].mask(X.index == 0, 7))
    for own in (
        {"formula": "C(arm, Treatment('rare')) + cr(hospital, df=6)"},
        {"coef_priors": {"arm=rare": (0, 1)}},
    ):
        assert lz.held_out(lz.LogisticClassifier(inference="em", **own), table, Y).log_loss < 0.72
    misspelt = lz.LogisticClassifier(inference="em", coef_priors={"arm=rarer": (0, 1)})
    for attempt in (
        partial(lz.held_out, misspelt),
        lz.CalibratedClassifier(misspelt).fit,
        lz.AutoClassifier([misspelt]).fit,
    ):
        with pytest.raises(lz.InputError, match="arm=rarer"):
            attempt(table, Y)


@pytest.mark.parametrize("kind", [lz.LogisticClassifier, lz.OrdinalClassifier])
def test_random_intercepts_may_be_the_only_terms(kind):
    for own in ({"formula": "1", "site": "hospital"}, {"formula": "C(age)"}):
        fitted = kind(inference="em", **own).fit(X, Y)
        assert fitted.predict_proba(X)[:, 1].mean() == pytest.approx(Y.mean(), abs=0.005)
        assert "coefficient" not in set(fitted.summary()["kind"])


def test_a_new_cell_outside_a_functions_domain_is_refused():
    with pytest.raises(lz.InputError, match="not defined where creatinine is 0"):
        point("log(creatinine)").predict_proba(X.assign(creatinine=0.0))
