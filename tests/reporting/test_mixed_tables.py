"""Plots, reports and comparisons of tables with levels, skew and floors."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression

import latentzoo as lz
from latentzoo import catalogue, plots
from latentzoo.plots import replicates
from latentzoo.reporting.sections import kinds, prior
from latentzoo.tables import coding
from tests.reporting.page import Page

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::latentzoo.DataNotice",
    "error:The report's section",
)

MARKUP = r"<b>$\x$</b>"
GRADES = ["low", "mid", "high"]
KINDS = {"grade": GRADES, "size": "skewed", "dose": "floored"}
EM = {"inference": "em", "n_jobs": 1, "random_state": 0}
SHORT = EM | {"n_init": 1, "max_iter": 10}
MODELS = {
    "tables": lambda k: lz.GaussianClassifier(kinds=k, **SHORT),
    "lda": lambda k: lz.GaussianClassifier("tied", kinds=k, **SHORT),
    "mda": lambda k: lz.MixtureDiscriminantClassifier(2, kinds=k, **SHORT),
    "latent": lambda k: lz.LatentClassifier(2, n_components=1, kinds=k, **SHORT),
    "local": lambda k: lz.LocalizedLDA(50, gamma=1.0, df=None, temperature=1.0, kinds=k, **EM),
    "pool": lambda k: lz.AutoClassifier(["lda", "nb"], cv=2, kinds=k, **EM),
    "calibrated": lambda k: lz.CalibratedClassifier(
        MODELS["tables"](k), lz.LogLinearCalibrator(**EM), cv=2, n_jobs=1, random_state=0
    ),
}


@pytest.fixture(scope="module")
def table():
    """The categories come first, so that a column's number is not that of its axis."""
    rng, y = np.random.default_rng(0), np.arange(240) % 2
    columns = {
        "colour": np.where(rng.random(240) < 0.15 + 0.5 * y, MARKUP, rng.choice(["red", "blue"], 240)),
        "town": rng.choice(list("abcdefghijklmn"), 240),
        "grade": np.array(GRADES)[rng.binomial(2, 0.3 + 0.3 * y)],
        "dose": np.where(rng.random(240) < 0.7, 0, rng.lognormal(size=240)),
        "size": rng.lognormal(y, 0.7),
        "height": rng.normal(1000 + 30 * y, 20),
    }
    return pd.DataFrame(columns), pd.Series(y)


def names_along(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


@pytest.mark.slow
def test_levels_get_bars_and_a_floor_gets_its_share(table):
    X, y = table
    fitted = MODELS["tables"](KINDS).fit(X, y)
    for check in (plots.prior_predictive, plots.posterior_predictive):
        figure = check(fitted, X, y, ["colour", "town", "grade", "dose"])
        figure.savefig(io.BytesIO(), format="svg")
        colour, town, grade, dose = figure.axes
        shares = X["colour"].value_counts(normalize=True)
        assert names_along(colour) == shares.index.tolist()
        assert_allclose(colour.containers[1].datavalues, shares)
        assert names_along(town)[9:] == ["(5 others)"]
        assert_allclose(town.containers[1].datavalues.sum(), 1)
        assert names_along(grade) == GRADES
    assert f"At the floor of 0: {np.mean(X['dose'] == 0):.1%}" in dose.get_title("left")
    assert dose.patches[1].get_data().values.sum() == np.sum(X["dose"] > 0)


def test_a_categorys_misfit_is_the_largest_gap_in_a_share(table):
    X, y = table
    fitted = MODELS["tables"](KINDS).fit(X, y)
    changed = X.assign(colour=X["colour"].replace("red", "blue"))
    distance, rarity = replicates.replicate_features(
        fitted.fit_, changed, y, np.random.default_rng(0)
    ).misfit()
    assert_allclose(distance[0], np.mean(X["colour"] == "red"), atol=0.02)
    assert rarity[0] < 0.01 < rarity[1]


@pytest.mark.parametrize("name", ["tables", "lda", "latent"])
def test_components_and_class_moments_are_in_the_users_units(table, name):
    X, y = table
    fitted = MODELS[name](KINDS).fit(X, y)
    axes = plots.components(fitted, X, y).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("size", "height")
    for k, patch in enumerate(axes.patches):
        assert 0.8 < patch.get_path().contains_points(X.loc[y == k, ["size", "height"]]).mean() < 0.98
    mean = prior.class_moments(fitted.fit_, np.random.default_rng(0))[0].mean(axis=0)
    assert_allclose(mean[:, 0], (X["colour"] == MARKUP).groupby(y).mean(), atol=0.12)
    assert_allclose(mean[:, 5], X["height"].groupby(y).mean(), atol=6)
    if name == "latent":
        assert names_along(plots.loadings(fitted).axes[0]) == fitted.schema_.axes


def test_a_category_is_no_axis_of_the_plane(table):
    X, y = table
    with pytest.raises(lz.InputError, match=r"'colour' is categorical.*Choose among 'dose'"):
        plots.decision_regions(MODELS["tables"](KINDS).fit(X, y), X, y, ["colour", "size"])
    with pytest.raises(lz.InputError, match="two numeric features, but the model has none"):
        plots.components(MODELS["tables"](None).fit(X.iloc[:, :2], y), X, y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "only_categories"),
    [
        ("tables", False),
        ("mda", True),
        *(
            pytest.param(name, only, marks=pytest.mark.slow)
            for name in ("latent", "local", "pool", "calibrated")
            for only in (False, True)
        ),
    ],
)
def test_every_classifier_gets_a_whole_report(table, tmp_path, name, only_categories):
    X, y = table
    X, asked = (X.iloc[:, :2], None) if only_categories else (X, KINDS)
    fitted = MODELS[name](asked).fit(X, y)
    page = Page(lz.report(fitted, X, y, tmp_path / "report.html", X[:3], cv=2, n_jobs=1))
    assert MARKUP not in page.source
    shares = page.tables("data")[-1].loc["colour", "Levels and their shares"]
    assert shares.startswith(f"{MARKUP}\N{NO-BREAK SPACE}({np.mean(X['colour'] == MARKUP):.1%})")
    assert "How it takes the features" in page.text("model")
    if name in ("tables", "latent"):
        assert ("level_rows" in page.text("model")) == (name == "tables")
        assert ("Categorical(table_c)" in page.text("model")) == (name == "tables")
    assert "Logistic regression" in page.tables("performance")[0].index
    if not only_categories:
        assert plots.decision_regions(fitted, X, y, resolution=5).axes[0].get_xlabel() == "size"


@pytest.mark.slow
def test_the_baseline_has_the_classifiers_columns_and_kinds(table, tmp_path):
    X, y = table
    fitted = lz.GaussianClassifier("tied", kinds=KINDS, **EM).fit(X, y)
    wider = X.assign(leak=np.where(y, "yes", "no"))
    both = {"lda": "lda", "spelt out": lz.GaussianClassifier("tied", kinds=KINDS, draws=80, tune=38)}
    page = Page(lz.report(fitted, wider, y, tmp_path / "r.html", cv=2, n_jobs=1, baseline=both))
    scores = page.tables("performance")[0]
    assert scores.loc["LDA", "Log loss"] == scores.loc["spelt out", "Log loss"]
    assert float(scores.loc["LDA", "Log loss"].split()[0]) > 0.2


def test_the_report_has_words_for_every_form():
    assert {form for style in coding._FORMS.values() for form in style.values()} <= set(kinds.FORMS)


@pytest.mark.filterwarnings("error::latentzoo.DataNotice")
def test_compare_gives_kinds_to_the_models_that_go_by_name(table, monkeypatch):
    monkeypatch.setitem(catalogue.CLASSIFIERS, "gaussian", ("GaussianClassifier", SHORT))
    models = {"name": "gaussian", "same": MODELS["tables"](KINDS), "own": MODELS["tables"](None)}
    models["foreign"] = LogisticRegression()
    with pytest.warns(FitFailedWarning, match="'foreign' failed.*could not convert string"):
        loss = lz.compare(models, *table, kinds=KINDS, cv=2, n_jobs=1)["log_loss"]
    assert loss["name"] == loss["same"] != loss["own"]
    with pytest.raises(lz.InputError, match="Give kinds to each model"):
        lz.compare([lz.GaussianClassifier()], *table, kinds=KINDS)


@pytest.mark.parametrize("inference", ["em", "gibbs"])
@pytest.mark.parametrize(
    "classifier",
    [
        lz.GaussianClassifier,
        lz.CommonComponentsClassifier,
        lz.HierarchicalMixtureClassifier,
        lz.MixtureDiscriminantClassifier,
        lz.LatentClassifier,
        lz.LocalizedLDA,
    ],
)
def test_default_sizes_are_found_without_any_number_in_the_table(table, classifier, inference):
    X, y = table[0][["colour"]], table[1]
    fitted = classifier(kinds="auto", inference=inference, draws=50, n_jobs=1, random_state=0).fit(X, y)
    shares, rows = (y.groupby(X.colour).transform(what) for what in ("mean", "size"))
    # Two standard errors of a share, at their largest.
    assert (abs(fitted.predict_proba(X)[:, 1] - shares) < 2 * 0.5 / np.sqrt(rows)).all()
