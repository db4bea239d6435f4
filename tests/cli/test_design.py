"""A study's design on the command line: groups, weights and sites."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.cli import main
from tests.cli.support import LDA, figure
from tests.reporting.page import Page


@pytest.mark.slow
def test_fit_holds_out_groups_and_does_not_classify_by_them(run, iris):
    X, y = iris
    groups = np.arange(150) % 6
    X.assign(species=y, plot=groups, a=X.index**2, b=X.index**3).to_csv("plots.csv", index=False)
    out = run("fit", "plots.csv", *LDA, "--groups", "Plot", "--ignore", "a,b", "--seed", "3").out
    expected = lz.held_out(
        lz.GaussianClassifier("tied", inference="em", kinds="auto"), X, y, groups=groups, random_state=3
    )
    assert "4 features" in out
    assert figure("Log loss", out) == round(expected.log_loss, 3)


@pytest.fixture
def survey(iris):
    """Iris in 30 plots, with sampling weights."""
    X, y = iris
    plot, weight = np.arange(150) % 30, np.random.default_rng(0).uniform(0.2, 3, 150).round(2)
    X.assign(plot=plot, weight=weight, species=y).to_csv("survey.csv", index=False)
    return X, y, {"groups": plot, "sample_weight": weight}


DESIGN = ["survey.csv", *LDA, "--groups", "plot", "--weights", "Weight"]


@pytest.mark.slow
def test_fit_takes_groups_and_weights_as_python_does(run, survey):
    X, y, design = survey
    out = run("fit", *DESIGN, "--out", "new.nc").out
    model = lz.GaussianClassifier("tied", inference="em", random_state=0)
    assert figure("Log loss", out) == round(lz.held_out(model, X, y, **design).log_loss, 3)
    assert figure("Log loss", out) != round(lz.held_out(model, X, y, groups=design["groups"]).log_loss, 3)
    np.testing.assert_allclose(lz.load("new.nc").predict_proba(X), model.fit(X, y, **design).predict_proba(X))


def test_so_does_compare(run, survey):
    X, y, design = survey
    run("compare", *DESIGN, "--out", "out.csv")
    expected = lz.compare([lz.GaussianClassifier("tied", inference="em")], X, y, **design)
    for name in ("log_loss", "log_loss_se"):
        assert pd.read_csv("out.csv")[name].item() == pytest.approx(expected[name].item())


@pytest.mark.slow
def test_so_does_report(run, survey):
    X, y, design = survey
    run("report", *DESIGN, "--baseline", "none")
    expected = lz.held_out(lz.GaussianClassifier("tied", inference="em"), X, y, **design)
    page = Page(Path("report.html"))
    assert f"{expected.log_loss:.3f}" in page.text("performance")
    assert "grouped cross-validation" in page.text("performance")


@pytest.mark.parametrize("command", ["fit", "compare", "report"])
@pytest.mark.parametrize(
    ("option", "column", "cell", "cause"),
    [
        ("--groups", "plot", None, "no group"),
        ("--groups", "field", 1, "no column 'field'"),
        ("--weights", "weight", None, "row 3 has no weight"),
        ("--weights", "weight", -2, "row 3 has no weight"),
        ("--weights", "weight", "heavy", "'heavy'"),
        ("--weights", "mass", 1, "no column 'mass'"),
    ],
)
def test_a_column_that_does_not_fit_is_refused_before_any_fit(
    run, survey, monkeypatch, command, option, column, cell, cause
):
    table = pd.read_csv("survey.csv").astype(object)
    if column in table:
        table.loc[3, column] = cell
    table.to_csv("survey.csv", index=False)
    monkeypatch.setattr("latentzoo.fitting.run.ModelSpec.fit", lambda *_: pytest.fail("It was fitted."))
    assert cause in run(command, "survey.csv", *LDA, option, column, expected=1).err


@pytest.fixture
def wards():
    """A file whose wards are numbers, and so would not be taken for a category."""
    rng, ward = np.random.default_rng(0), np.arange(240) % 12
    X = pd.DataFrame({"x": rng.normal(size=240), "Ward": ward})
    y = np.where(rng.logistic(size=240) < X["x"] + rng.normal(0, 1.5, 12)[ward], "ill", "well")
    X.assign(state=y).to_csv("wards.csv", index=False)
    return X, y


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::latentzoo.DataNotice")
def test_site_is_the_models_argument_and_can_be_held_out_whole(run, wards):
    words = [
        "--model",
        "logistic",
        "--inference",
        "em",
        "--site",
        "ward",
        "--groups",
        "ward",
        "--out",
        "m.nc",
    ]
    out, (X, y) = run("fit", "wards.csv", *words).out, wards
    model = lz.LogisticClassifier(site="Ward", kinds="auto", inference="em", random_state=0).fit(X, y)
    assert "12 in 'Ward'" in out
    assert f"{lz.held_out(model, X, y, groups=X['Ward']).log_loss:.3f} (standard" in out
    predicted = pd.read_csv(io.StringIO(run("predict", "m.nc", "wards.csv").out))
    np.testing.assert_allclose(predicted["p_ill"], model.predict_proba(X)[:, 0], atol=1e-4)


def test_site_needs_a_model_that_pools_sites(run, wards, capsys):
    assert main(["fit", "wards.csv", "--site", "Ward", "--model", "lcm"]) == 1
    assert "--model logistic" in capsys.readouterr().err
    out = run("compare", "wards.csv", "--site", "Ward", "--model", "lda,logistic", "--inference", "em").out
    assert "lda" in out and "logistic" in out
