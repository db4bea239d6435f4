"""A fold or a check reads the table as the fit did."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import latentzoo as lz
from tests.estimators.support import specimens
from tests.reporting.page import Page

pytestmark = pytest.mark.filterwarnings("ignore:Spellings that look alike", "error:The report's section")

X, Y = specimens()
LDA = lz.GaussianClassifier("tied", inference="em", random_state=0, n_jobs=1)
DECLARED = Y.replace("green", "Blue").astype("category")


def test_declared_labels_stay_apart_in_a_pipelines_folds():
    pipeline = make_pipeline(StandardScaler(), LDA)
    declared, plain = (lz.held_out(pipeline, X, labels).log_loss for labels in (DECLARED, Y))
    assert declared == pytest.approx(plain)


@pytest.mark.slow
def test_and_in_the_report(tmp_path):
    page = Page(lz.report(LDA, X, DECLARED, tmp_path / "r.html", cv=2, baseline=False))
    assert f"{lz.held_out(LDA, X, Y, cv=2).log_loss:.3f}" in page.text("performance")


@pytest.mark.slow
def test_check_fit_sees_only_the_columns_that_the_fit_saw():
    fitted = clone(LDA).fit(X, Y)
    assert lz.check_fit(fitted, X.assign(leak=Y), Y) == lz.check_fit(fitted, X, Y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "kinds"),
    [
        (pd.DataFrame({"id": np.arange(90) % 17}, X.index), None),
        (X.assign(rooms=np.resize([*"1234567", "none"], 90)), {"rooms": "categorical"}),
    ],
    ids=["a name like an identifier", "a word among numbers"],
)
def test_check_fit_takes_a_column_that_only_its_kind_lets_in(table, kinds):
    model = clone(LDA).set_params(kinds=kinds)
    expected = lz.held_out(model, table, Y).log_loss
    assert lz.check_fit(model, table, Y).log_loss == pytest.approx(expected, abs=0.005)


def test_an_array_stands_for_the_named_table():
    fitted = clone(LDA).set_params(kinds={"mass": "continuous"}).fit(X, Y)
    pd.testing.assert_frame_equal(fitted.importance(X.to_numpy(), Y.to_numpy()), fitted.importance(X, Y))


@pytest.mark.slow
def test_binary_tasks_give_the_tables_notices_once():
    model = lz.CalibratedClassifier(LDA, lz.DirichletCalibrator(inference="moments"), random_state=0)
    with pytest.warns(lz.DataNotice) as notices:
        model.fit(X.assign(one=1.0), Y)
    assert sum("'one' is left out" in str(notice.message) for notice in notices) == 1
