"""The report's section on what the model found."""

import base64
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.special import expit, logit

import latentzoo as lz
from latentzoo.queries.prior_intervals import prior_intervals
from tests.models.clinic import QUICK, patients
from tests.queries.test_summary import factor_table
from tests.reporting.page import Page, numbers

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::latentzoo.DataNotice",
    "error:The report's section",
)


@pytest.mark.slow
def test_the_loadings_and_the_download_are_the_summarys(tmp_path):
    X, y = factor_table(np.random.default_rng(0), 150)
    fitted = lz.LatentClassifier(2, kinds=None, chains=2, draws=20, tune=5, thin=1, random_state=0).fit(X, y)
    page, table = Page(lz.report(fitted, X, y, tmp_path / "r.html", cv=2, baseline=False)), fitted.summary()
    own = table[(table["kind"] == "loading") & (table["detail"] == "varimax_1")]
    cells = page.tables("parameters")[1]["Varimax 1"]
    shown = [numbers(cell.replace("\N{DAGGER}", " "))[-1] for cell in cells]
    assert_allclose(shown, own["upper"], atol=0.0051)
    assert cells.str.contains("\N{DAGGER}").tolist() == (~own["chains_agree"]).tolist()
    assert page.sections["parameters"].find(".//img") is not None
    address = page.sections["parameters"].find(".//a[@download]").get("href")
    saved = pd.read_csv(io.BytesIO(base64.b64decode(address.partition(",")[2])), index_col=0)
    pd.testing.assert_series_equal(saved["estimate"], table["estimate"])


def evaluated(lines, X, knots):
    """A printed sum, worked out as its note says."""
    values = {"drug": X["drug"], "sex=male": X["sex"] == "male", "log(creatinine)": np.log(X["creatinine"])}
    for k in range(2, len(knots) + 1):
        values[f"cr(age, df=4)[{k}]"] = CubicSpline(knots, np.eye(len(knots))[k - 1], bc_type="natural")(
            X["age"]
        )
    total = 0.0
    for line in lines:
        number, _, term = line.strip().partition(" * ")
        total += float(number.replace(" ", "")) * np.prod(
            [values[each] for each in term.split(":") if each], axis=0
        )
    return total


@pytest.mark.slow
@pytest.mark.parametrize("make", [lz.LogisticClassifier, lz.OrdinalClassifier])
def test_the_printed_equation_rebuilds_the_model(make, tmp_path):
    X, latent = patients(400)
    y = pd.Series(np.digitize(latent, [1] if make is lz.LogisticClassifier else [-0.5, 1]), name="grade")
    fitted = make(formula="cr(age, df=4) + drug * sex + log(creatinine)", inference="em").fit(X, y)
    page = Page(lz.report(fitted, X, y, tmp_path / "r.html", cv=2, baseline=False))
    lines = page.sections["parameters"].find("pre").text.splitlines()
    knots = [float(line.rpartition("= ")[2]) for line in lines if line.startswith("knot")]
    total = evaluated([line for line in lines if line.startswith(" ")], X, knots)
    cuts = [numbers(line)[1] for line in lines if line.startswith("logit P(grade <=")] or [0]
    assert lines[0] in ("eta =", "log(P(grade = 1) / P(grade = 0)) =")
    assert_allclose(expit(np.c_[cuts] - total).T, fitted.predict_proba(X).cumsum(axis=1)[:, :-1], atol=2e-4)
    assert "y ~" not in page.text("model") and "grade" in page.text("model")


@pytest.mark.slow
@pytest.mark.parametrize("formula", [None, "I(stage) + crp"])
def test_the_equation_says_what_stands_for_a_level_and_for_a_censored_value(formula, tmp_path):
    rng = np.random.default_rng(0)
    crp, rank = np.exp(rng.normal(size=300)).round(2), rng.choice([0, 1, 3], 300)
    y = rng.random(300) < expit(0.4 * crp + 0.5 * rank - 1)
    X = pd.DataFrame(
        {
            "stage": pd.Categorical.from_codes(rank, ["I", "II", "III", "IV"], ordered=True),
            "crp": np.where(crp < 0.4, "<0.4", np.where(crp > 3, ">3", crp.astype(str))),
        }
    )
    fitted = lz.LogisticClassifier(formula=formula, class_prior="uniform", inference="em").fit(X, y)
    page = Page(lz.report(fitted, X, y, tmp_path / "r.html", cv=2, baseline=False))
    lines = page.sections["parameters"].find("pre").text.splitlines()
    given = {name: float(value) for name, _, value in (own.rpartition(" = ") for own in lines[6:])}
    score = [given[f"score of stage={level}"] for level in X["stage"]]
    values = {"": 1, "stage": score, "I(stage)": score, "crp=floor": crp < 0.4, "crp>3": crp > 3}
    values["crp"] = np.select([crp < 0.4, crp > 3], [given["crp at its floor"], given["crp at >3"]], crp)
    parts = (line.partition(" * ") for line in lines[1:6])
    total = sum(float(number.replace(" ", "")) * np.asarray(values[term]) for number, _, term in parts)
    assert_allclose(expit(total - logit(y.mean())), fitted.predict_proba(X)[:, 1], atol=2e-3)
    for words in ("crp=floor is 1 where crp is given as <0.4", "given as >3", "shifted to class_prior"):
        assert words in page.text("parameters")
    assert "0.5 or more" in page.text("decisions") and "share under class_prior" in page.text("decisions")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "arguments",
    [
        {"coef_priors": {"drug": (-0.4, 0.2)}},
        {"shrinkage": "ridge", "site": "hospital"},
        {"shrinkage": "horseshoe"},
        {"formula": "cr(age, df=4) + drug * sex"},
    ],
    ids=["given", "ridge", "horseshoe", "formula"],
)
def test_exact_prior_intervals_hold_their_share_of_the_priors_draws(arguments, n_classes):
    X, latent = patients(200)
    y, size = np.digitize(latent, [0, 1.5][: n_classes - 1]), 4000
    arguments = {name: own for name, own in arguments.items() if name != "coef_priors" or n_classes == 2}
    fitted = lz.LogisticClassifier(inference="em", **arguments).fit(X, y)
    drawn = fitted.to_idata(X, y, prior_draws=size, random_state=0)["prior"].to_dataset().isel(chain=0)
    drawn = drawn.diff("category") if n_classes == 2 else drawn
    exact = prior_intervals(fitted.fit_, [0.05, 0.95])
    assert {"intercept", "slope"} <= set(exact)
    for name, (lower, upper) in exact.items():
        for share in (
            (drawn[name].to_numpy() < lower).mean(axis=0),
            (drawn[name].to_numpy() > upper).mean(axis=0),
        ):
            assert_allclose(share, 0.05, atol=4.5 * np.sqrt(0.05 * 0.95 / size), err_msg=name)


@pytest.mark.slow
def test_a_symmetric_prior_prints_so_and_on_the_side_of_the_equation(tmp_path):
    X, latent = patients(300)
    y = np.where(latent > 1.5, "died", "lived")
    fitted = lz.LogisticClassifier(coef_priors={"drug": (-0.4, 0.2)}, **QUICK).fit(X, y)
    page = Page(
        lz.report(fitted, X, y, tmp_path / "r.html", cv=2, baseline=False, positive="died", ci_prob=0.95)
    )
    table, reach = page.tables("model")[-1], stats.norm.ppf(0.975)
    assert numbers(table["Prior"].iloc[0]) == pytest.approx([-5 * reach, 5 * reach], abs=0.006)
    prior, estimate = map(numbers, table.loc["slope [drug, died]"])
    assert prior == pytest.approx([0.4 - 0.2 * reach, 0.4 + 0.2 * reach], abs=0.006)
    assert estimate[0] == pytest.approx(
        numbers(page.tables("parameters")[0].loc["drug", "Estimate"])[0], abs=0.01
    )
