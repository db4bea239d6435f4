"""Other packages' estimators in a saved model: what is kept, and which damage is caught."""

import copy
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import BisectingKMeans, FeatureAgglomeration
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer, StandardScaler

import latentzoo as lz
from latentzoo.storage import foreign

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)
X, y = lz.datasets.load("iris")
LDA = lz.GaussianClassifier("tied", inference="em", n_jobs=1, random_state=0)
TREES = {
    "forest": RandomForestClassifier(2, random_state=0),
    "boosted": GradientBoostingClassifier(n_estimators=2, random_state=0),
    "histogram": HistGradientBoostingClassifier(max_iter=2),
    "kd": KNeighborsClassifier(algorithm="kd_tree", p=1),
    "ball": KNeighborsClassifier(algorithm="ball_tree"),
}
MEMBERS = {
    "svm": lambda: make_pipeline(StandardScaler(), lz.LeastSquaresSVC(1.0, gamma=0.2)),
    "pipeline": lambda: make_pipeline(SelectKBest(k=2), LDA),
    "frozen": lambda: FrozenEstimator(copy.deepcopy(LDA).fit(X[::2], y[::2])),
    "search": lambda: GridSearchCV(LDA, {"covariance_type": ["tied", "diag"]}, scoring="neg_log_loss", cv=2),
    "voting": lambda: VotingClassifier([("lda", LDA), *TREES.items()], voting="soft"),
    "calibrated": lambda: CalibratedClassifierCV(LogisticRegression(), cv=2),
}


def calibrated(member):
    return lz.CalibratedClassifier(member, lz.LogLinearCalibrator(inference="em"), 2, n_jobs=1).fit(X, y)


@pytest.mark.parametrize("name", MEMBERS)
def test_scikit_learns_wrappers_come_back_whole(name, tmp_path):
    fitted = calibrated(MEMBERS[name]())
    fitted.save(tmp_path / "model.nc")
    np.testing.assert_array_equal(lz.load(tmp_path / "model.nc").predict_proba(X), fitted.predict_proba(X))


def by_type():
    columns = [(StandardScaler(), np.number), (OneHotEncoder(), ["category", object])]
    return make_column_transformer(
        *((step, make_column_selector(dtype_include=own)) for step, own in columns)
    )


@pytest.mark.parametrize(
    "member",
    [
        HistGradientBoostingClassifier(max_iter=2),
        make_pipeline(by_type(), SplineTransformer(), LogisticRegression()),
        make_pipeline(by_type(), FeatureAgglomeration(), BisectingKMeans(2), KNeighborsClassifier(p=3)),
        TunedThresholdClassifierCV(make_pipeline(by_type(), LogisticRegression()), cv=2),
        make_pipeline(by_type(), GridSearchCV(LDA, {"df": [None]}, scoring=lz.metrics.scorer("brier"), cv=2)),
    ],
)
def test_the_helpers_inside_scikit_learns_estimators_are_trusted(member, tmp_path):
    table, labels = X.assign(plot=pd.Categorical(list("abc") * 50)), y == "virginica"
    fitted = lz.CalibratedClassifier(member, lz.LogLinearCalibrator(inference="em"), 2, n_jobs=1)
    fitted.fit(table, labels).save(tmp_path / "model.nc")
    loaded = lz.load(tmp_path / "model.nc")
    np.testing.assert_array_equal(loaded.predict_proba(table), fitted.predict_proba(table))


def halved(table):
    return table / 2


def test_other_code_is_saved_and_loaded_only_where_it_is_trusted(tmp_path):
    fitted, path = calibrated(make_pipeline(FunctionTransformer(halved), LDA)), tmp_path / "model.nc"
    with pytest.raises(lz.InputError, match=r"trusted=\[.*halved'\]"):
        fitted.save(path)
    fitted.save(path, trusted=[halved])
    for wrong in ([], ["math.sqrt"]):
        with pytest.raises(lz.InputError, match=r"was not opened.*not trusted: .*halved"):
            lz.load(path, trusted=wrong)
    with pytest.raises(lz.InputError, match="trusted must be a list"):
        lz.load(path, trusted=True)
    loaded = lz.load(path, trusted=[f"{__name__}.halved"])
    np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))


def test_a_lambda_is_refused_even_if_trusted(tmp_path):
    step = FunctionTransformer(lambda table: table / 2)
    with pytest.raises(lz.InputError, match=r"cannot be rebuilt.*lambda"):
        calibrated(make_pipeline(step, LDA)).save(tmp_path / "model.nc", trusted=[step.func])


def test_a_spline_with_too_few_coefficients_is_refused_on_loading():
    splines = SplineTransformer().fit(X)
    splines.bsplines_[0].c = splines.bsplines_[0].c[:2]
    with pytest.raises(ValueError, match="points outside itself"):
        foreign.restore(foreign.dump(splines)[0], sklearn.__version__, [])


def test_a_zoo_model_in_a_pipeline_is_not_saved_by_the_path_of_its_module():
    pipeline = make_pipeline(StandardScaler(), copy.deepcopy(LDA)).fit(X, y)
    content, ours = foreign.dump(pipeline)
    assert ours == [pipeline[-1]]
    assert b"latentzoo." not in zipfile.ZipFile(io.BytesIO(content)).read("schema.json")


def test_a_function_that_a_trusted_module_only_imports_is_refused():
    content, _ = foreign.dump(SelectKBest())
    changed = io.BytesIO()
    with zipfile.ZipFile(changed, "w") as archive:
        schema = zipfile.ZipFile(io.BytesIO(content)).read("schema.json")
        archive.writestr("schema.json", schema.replace(b"f_classif", b"issparse"))
    with pytest.raises(ValueError, match=r"not trusted: .*issparse"):
        foreign.restore(changed.getvalue(), sklearn.__version__, [])


@pytest.mark.parametrize(
    ("name", "numbers", "wrong"),
    [
        ("forest", lambda m: m.estimators_[1].tree_.children_left, 10**7),
        ("forest", lambda m: m.estimators_[0].tree_.children_right, 0),  # a loop
        ("forest", lambda m: m.estimators_[0].tree_.feature, 4),
        ("boosted", lambda m: m.estimators_[1, 2].tree_.children_right, -5),
        ("histogram", lambda m: m._predictors[1][0].nodes["left"], 10**7),
        ("histogram", lambda m: m._predictors[0][0].nodes["feature_idx"], 4),
        ("kd", lambda m: m._tree.get_arrays()[1], 150),
        ("ball", lambda m: m._tree.get_arrays()[2]["idx_end"], 151),
    ],
)
def test_a_tree_with_one_wrong_number_is_refused_on_loading(name, numbers, wrong, tmp_path):
    fitted = calibrated(LDA)
    fitted.estimator = copy.deepcopy(TREES[name]).fit(X, y)
    numbers(fitted.estimator)[0] = wrong
    fitted.save(tmp_path / "model.nc")
    with pytest.raises(lz.InputError, match=r"damaged.*trees points outside itself"):
        lz.load(tmp_path / "model.nc")
