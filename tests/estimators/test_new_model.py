"""A model with only a graph and a predictor works throughout the zoo; and what the layout promises."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import latentzoo as lz
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.inference.protocol import Scores, Variable
from latentzoo.tables.rows import Rows
from tests.estimators.support import new_rows, refused, specimens
from tests.estimators.test_workflow import pymc_probability
from tests.reporting.page import Page

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)
X, Y = specimens(150)


class Softmax:
    @property
    def variables(self):
        return {"slope": Variable(("category", "feature"), power=-1), "intercept": Variable(("category",))}

    def coords(self, classes, features):
        return {"category": classes, "feature": features}

    def graph(self, table):
        slope = pm.Normal("slope", 0, 1 / table.scale, dims=("category", "feature"))
        intercept = pm.Normal("intercept", 0, 5, dims="category")
        pm.Categorical(
            "y", logit_p=(table.x - table.location) @ slope.T + intercept, observed=table.y, dims="obs"
        )

    def predictor(self, draws):
        return lambda rows: Scores(softmax(draws["slope"] @ rows.x.T + draws["intercept"][..., None], axis=1))


class SoftmaxClassifier(ModelClassifier):
    """Softmax regression."""

    def _build_model(self, data, rng):
        return Softmax()


NEW = SoftmaxClassifier(chains=2, draws=300, tune=300, random_state=0)
PEER = make_pipeline(StandardScaler(), LogisticRegression())  # the mode of nearly the same posterior


@pytest.mark.slow
@pytest.mark.filterwarnings("error:The report's section")
def test_a_new_model_is_fitted_and_reported(tmp_path):
    fitted, new = clone(NEW).fit(X, Y), new_rows()
    assert fitted.converged_
    table, theirs = fitted.predict_table(new), clone(PEER).fit(X, Y).predict_proba(new)
    of_label = theirs[np.arange(len(new)), pd.Index(fitted.classes_).get_indexer(table["label"])]
    assert ((table["lower"] < of_label) & (of_label < table["upper"])).all()

    through_pymc = pymc_probability(fitted, fitted.to_pymc(X, Y, predictive=True), new)
    np.testing.assert_allclose(through_pymc, fitted.predict_proba(new), atol=1e-9)
    assert set(fitted.to_idata(X, Y, prior_draws=20)["log_prior"]) == {"slope", "intercept"}

    page = Page(lz.report(fitted, X, Y, tmp_path / "report.html", cv=2))
    assert "intercept ~ Normal(0, 5)" in page.text("model")
    assert "slope [blue, length]" in page.tables("model")[0].index
    assert "Before the fit" in page.text("checks")


@pytest.mark.slow
def test_a_new_model_is_compared_and_pooled():
    ranking = lz.compare({"new": NEW, "peer": PEER}, X, Y, cv=2)
    assert ranking["rank"].notna().all()
    assert ranking["difference"].max() < ranking["log_loss_se"].min()

    pool = lz.AutoClassifier({"new": NEW, "nb": "nb"}, cv=2, ranks=False, random_state=0).fit(X, Y)
    assert pool.weights_.index.tolist() == ["new", "nb"]  # naive Bayes counts the correlated features twice
    assert pool.predict_table(new_rows())["typicality"].notna().all()


@pytest.mark.parametrize("engine", ["em", "gibbs"])
def test_an_engine_that_a_model_lacks_is_refused(engine):
    with refused('Use inference="nuts"'):
        SoftmaxClassifier(inference=engine).fit(X, Y)


def test_rows_that_its_graph_does_not_allow_for_are_refused():
    for table in [(X.mask(X > 1900), Y), (X, Y.mask(Y.index == "tag3")), (X, Y, np.arange(150) % 3)]:
        with refused("takes no missing cells"):
            clone(NEW).fit(*table)


def test_a_row_keeps_its_discrete_cells_and_its_site():
    number = np.arange(12)
    x = np.c_[number, np.where(number % 3, 1.0, np.nan)]
    rows = replace(Rows(x, number % 2, 1.0 + number % 4, 2), levels=np.c_[number, -number], evidence=10 * x)
    for part in (rows.take([5, 2]), rows.grouped, rows.repeated()):
        np.testing.assert_array_equal(part.levels[:, 0], part.x[:, 0])
        np.testing.assert_array_equal(part.evidence, 10 * part.x)


LIGHT = """
import importlib, pkgutil, sys
import latentzoo.models

found = [module.name for module in pkgutil.walk_packages(latentzoo.models.__path__, "latentzoo.models.")]
assert "latentzoo.models.parts.observed" in found
for name in found:
    importlib.import_module(name)
    assert not {"numba", "pymc", "pytensor"} & set(sys.modules), name
"""


@pytest.mark.slow
def test_importing_the_models_loads_neither_numba_nor_pymc():
    result = subprocess.run([sys.executable, "-c", LIGHT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
