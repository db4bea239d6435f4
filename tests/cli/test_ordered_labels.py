"""The labels' order, from `--kind` or from the file."""

import io
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import latentzoo as lz
from tests.cli.support import LDA

ORDER = ["virginica", "setosa", "versicolor"]
KIND = ["--kind", f"Species=ordinal:{','.join(ORDER)},unseen"]


@pytest.fixture(autouse=True)
def files(in_a_copy, iris):
    X, y = iris
    Path("parts").mkdir()
    Path("plain").mkdir()
    table = X.assign(species=pd.Categorical(y, ORDER, ordered=True))
    table.to_parquet("ordered.parquet")
    for part in range(2):
        table[part::2].to_parquet(f"parts/{part}.parquet", index=False)
        table[part::2].astype({"species": str}).to_parquet(f"plain/{part}.parquet", index=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "classes"),
    [
        (["iris.csv", *KIND], ORDER),
        (["iris.csv", *KIND, "--kind", "continuous"], ORDER),
        (["iris", "--kind", f"class=ordinal:{','.join(ORDER)}"], ORDER),
        (["ordered.parquet"], ORDER),
        (["parts"], ORDER),
        (["parts", "--dask"], ORDER),
        (["plain", "--dask", *KIND], ORDER),
        (["ordered.parquet", "--kind", "species=categorical"], sorted(ORDER)),
    ],
)
def test_fit_and_predict_follow_the_order(run, iris, source, classes):
    X, y = iris
    run("fit", *source, *LDA, "--jobs", "1", "--out", "own.nc")
    assert lz.load("own.nc").schema_.ordered == (classes == ORDER)
    choices = [
        "--class-prior",
        "setosa=0.1,versicolor=0.2,virginica=0.7",
        "--loss",
        "versicolor:virginica=50",
    ]
    table = pd.read_csv(io.StringIO(run("predict", "own.nc", "iris.csv", *choices).out))
    assert list(table.columns[-3:]) == [f"p_{label}" for label in classes]
    kinds = None if "continuous" in source else "auto"
    plain = lz.GaussianClassifier("tied", inference="em", kinds=kinds).fit(X, y)
    expected = plain.predict_table(X, class_prior=[0.1, 0.2, 0.7], loss=[[0, 1, 1], [1, 0, 50], [1, 1, 0]])
    assert_allclose(table["p_virginica"], expected["p_virginica"], atol=1e-4)
    assert table["label"].tolist() == expected["label"].tolist()


def test_numbers_are_ordered_as_they_rise_or_as_listed(run, iris):
    X, y = iris
    X.assign(grade=pd.factorize(y)[0] + 9).to_csv("grades.csv", index=False)
    for kind, classes in (("ordinal", [9, 10, 11]), ("ordinal:11,9,10", [11, 9, 10])):
        run("fit", "grades.csv", *LDA, "--kind", f"grade={kind}", "--no-held-out", "--out", "own.nc")
        schema = lz.load("own.nc").schema_
        assert schema.ordered and schema.classes.tolist() == classes


def test_calibrate_takes_the_order(run, iris):
    X, y = iris
    scores = lz.load("model.nc").predict_table(X).filter(regex="^p_")
    scores.assign(species=y).to_csv("scores.csv", index=False)
    run("calibrate", "scores.csv", *KIND, "--inference", "em", "--out", "own.nc")
    assert lz.load("own.nc").schema_.classes.tolist() == ORDER


def test_compare_shows_the_ranked_probability_score(run):
    command = ["compare", "iris.csv", *LDA, "--jobs", "1"]
    assert "RPS" in run(*command, *KIND).out
    assert "RPS" not in run(*command).out


@pytest.mark.slow
def test_the_report_follows_the_order(run):
    more = ["--loss", "versicolor:virginica=50", "--test", "iris.csv", "--new", "iris.csv", "--jobs", "1"]
    run("report", "iris.csv", *LDA, *KIND, *more, "--out", "report.html")
    page = Path("report.html").read_text()
    assert sorted(ORDER, key=lambda label: page.index(f"Chosen: {label}")) == ORDER
    assert page.count("Ranked probability score") >= 2  # held out, and on the external table
    assert "could not be" not in page
