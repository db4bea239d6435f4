"""Cloning, pickling, refitting and failing to refit."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from latentzoo.inference import schedule
from latentzoo.tables.dataset import Dataset
from tests.estimators.support import Case, assert_same_answers, new_rows, refused, specimens

WITHOUT_PYMC = """
import sys
import latentzoo as lz
assert not {"pymc", "numba", "sklearn"} & set(sys.modules), "importing the package is not lazy"

from tests.estimators.support import Case, specimens, with_gaps
from tests.zoo import CLASSIFIERS

X, y = specimens()
X = with_gaps(X, 0.05)
for name in CLASSIFIERS:
    Case(name, "em").make().fit(X, y).save(sys.argv[1])
    lz.load(sys.argv[1]).predict_table(X)
    assert not {"pymc", "pytensor"} & set(sys.modules), name
"""


def test_a_pickled_model_predicts_identically(case):
    copy = pickle.loads(pickle.dumps(case.fitted))
    np.testing.assert_array_equal(copy.predict_draws(new_rows()), case.fitted.predict_draws(new_rows()))


def test_a_clone_is_unfitted_and_fits_to_the_same_answer(costly):
    copy = clone(costly.briefly_fitted)
    for method in (
        "predict",
        "predict_draws",
        "predict_table",
        "decide",
        "estimate_class_shares",
        "typicality",
    ):
        with pytest.raises(NotFittedError):
            getattr(copy, method)(new_rows())
    expected = costly.briefly_fitted.predict_draws(new_rows())
    np.testing.assert_array_equal(copy.fit(*specimens()).predict_draws(new_rows()), expected)


def test_a_refit_keeps_nothing_of_the_earlier_fit(point):
    X, y = specimens()
    X_other, y_other = X.to_numpy()[:, :3], (y == "red").to_numpy()
    refitted, fresh = point.make().fit(X, y), point.make().fit(X_other, y_other)
    getattr(refitted, "idata_", None)  # fills its cache
    refitted.fit(X_other, y_other)
    assert set(vars(refitted)) == set(vars(fresh))
    np.testing.assert_array_equal(refitted.predict_proba(X_other), fresh.predict_proba(X_other))


def test_a_refused_refit_leaves_the_earlier_fit_whole(point):
    X, y = specimens()
    classifier = point.make().fit(X, y)
    with refused("only one class"):
        classifier.fit(X, ["blue"] * 90)
    assert_same_answers(classifier.predict_proba(X), point.fitted.predict_proba(X), atol=0)


def test_a_refit_that_fails_late_leaves_the_earlier_fit_whole():
    X, y = specimens()
    classifier = Case("gaussian", "em").make(covariance_type="full", prior="flat").fit(X, y)
    expected = classifier.predict_table(X)
    with refused("singular"):
        classifier.fit(X.iloc[:5, :3], list("aabbb"))
    assert classifier.predict_table(X).equals(expected)


def test_an_interrupted_fit_changes_nothing(monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    X, y = specimens()
    blank, fitted = Case("cc", "gibbs").brief(), Case("cc", "gibbs").brief().fit(X, y)
    expected = fitted.predict_table(X)
    monkeypatch.setattr(schedule, "sample_gibbs", interrupt)
    for classifier in (blank, fitted):
        with pytest.raises(KeyboardInterrupt):
            classifier.fit(X.iloc[:, :2], y == "red")
    assert not hasattr(blank, "classes_")
    assert fitted.predict_table(X).equals(expected)


def test_a_model_works_in_a_pipeline_under_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), Case("lcm", "em").make(), Case("gaussian", "em").make())
    grid = {"latentclassifier__n_factors": [1, 2]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2, error_score="raise").fit(*specimens())
    assert search.score(*specimens(200, seed=1)) > -0.7 * np.log(3)


@pytest.mark.slow
def test_em_prediction_and_saved_files_do_not_import_pymc(tmp_path, pytestconfig):
    command = [sys.executable, "-c", WITHOUT_PYMC, tmp_path / "model.nc"]
    result = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_fit_knows_its_own_table_in_any_form(point):
    X, y = specimens()
    for table in (X, X.to_numpy(), X.iloc[:, ::-1].assign(number=range(90))):
        assert point.fitted.fit_.match(Dataset.read(table, y)).rows
    for other in [(X + X.std(), y), specimens(seed=1), (X[1:], y[1:]), (X, y.replace("red", "blue"))]:
        assert not point.fitted.fit_.match(Dataset.read(*other)).rows
