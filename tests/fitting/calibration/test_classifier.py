"""`CalibratedClassifier` around other estimators, and the paper's network."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import AdaBoostClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import latentzoo as lz
from tests.fitting.calibration.simulated import POINT, QUICK

X, y = lz.datasets.load("iris")
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def calibrated(estimator, calibrator=None, cv=3):
    return lz.CalibratedClassifier(
        estimator, calibrator or lz.LogLinearCalibrator(**POINT), cv, random_state=0, n_jobs=1
    )


def test_it_is_a_calibrator_of_out_of_fold_scores():
    fitted = calibrated(GaussianNB(), cv=FOLDS).fit(X, y)
    scores = cross_val_predict(GaussianNB(), X, y, cv=FOLDS, method="predict_proba")
    expected = (
        lz.LogLinearCalibrator(**POINT).fit(scores, y).predict_proba(GaussianNB().fit(X, y).predict_proba(X))
    )
    assert_allclose(fitted.predict_proba(X), expected, atol=1e-9)
    assert_allclose(fitted.predict_proba(X.iloc[:, ::-1].assign(note="x")), expected, atol=1e-9)
    assert_allclose(fitted.comparison_.log_loss["before"], lz.metrics.log_loss(y, scores))


def test_it_reports_whether_calibration_helped():
    glass, kind = lz.datasets.load("glass2")
    fitted = calibrated(GaussianNB()).fit(glass, kind)
    assert fitted.helped_
    assert "Calibration helped" in fitted.diagnose().verdict
    assert (
        "Calibration helped"
        not in calibrated(LogisticRegression(alpha=1e-4, max_iter=999)).fit(X, y).diagnose().verdict
    )


@pytest.mark.parametrize("estimator", [SVC(kernel=rbf_kernel), lz.LeastSquaresSVC(10.0, gamma=0.2)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_decision_function_is_enough(estimator, n_classes):
    rows = slice(150 - 50 * n_classes, None)
    fitted = calibrated(estimator).fit(X[rows], y[rows])
    assert fitted.calibrator_.scores == "logit"
    assert lz.metrics.log_loss(y[rows], fitted.predict_proba(X[rows])) < 0.25


@pytest.mark.parametrize("code", ["one_vs_rest", "all_pairs", [[1, 0], [-1, 1], [-1, -1]]])
def test_each_task_is_trained_on_its_own_classes(code):
    fitted = calibrated(GaussianNB(), lz.CouplingCalibrator(code, **POINT)).fit(X, y)
    tasks = lz.code_matrix(code, fitted.classes_)
    for member, task in zip(fitted.estimators_, tasks, strict=True):
        side = tasks[task][y].to_numpy()
        assert_allclose(member.theta_, [X[side < 0].mean(), X[side > 0].mean()])
    assert fitted.score(X, y) > 0.9


def test_a_frozen_estimator_is_not_refitted_and_keeps_its_classes():
    trained = LogisticRegression(max_iter=999).fit(X[::2], y[::2])
    with pytest.warns(lz.DataWarning, match="'setosa'"):
        fitted = calibrated(FrozenEstimator(trained)).fit(X[51::2], y[51::2])
    assert fitted.estimator_ is trained
    assert fitted.score(X, y) > 0.9


def test_a_frozen_svm_gives_its_pairwise_margins():
    pairwise = FrozenEstimator(SVC(decision_function_shape="ovo").fit(X[::2], y[::2]))
    assert (
        calibrated(pairwise, lz.CouplingCalibrator("all_pairs", **POINT)).fit(X[1::2], y[1::2]).score(X, y)
        > 0.9
    )
    with pytest.raises(lz.InputError, match='code="all_pairs"'):
        calibrated(pairwise, lz.DirichletCalibrator()).fit(X, y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("frozen", [False, True])
def test_seeds_and_saved_files(frozen, tmp_path):
    tree = FrozenEstimator(ExtraTreeClassifier().fit(X[::2], y[::2])) if frozen else ExtraTreeClassifier()
    one = calibrated(tree, lz.LogLinearCalibrator(**QUICK | {"random_state": None})).fit(X, y)
    one.save(tmp_path / "model.nc")
    expected = one.predict_table(X)
    pd.testing.assert_frame_equal(lz.load(tmp_path / "model.nc").predict_table(X), expected)
    pd.testing.assert_frame_equal(one.set_params(n_jobs=2).fit(X, y).predict_table(X), expected)
    assert one.idata_.posterior.sizes["draw"] == 100


def test_a_zoo_member_lends_its_density():
    member = lz.GaussianClassifier(**POINT)
    fitted, alone = calibrated(member).fit(X, y), lz.GaussianClassifier(**POINT).fit(X, y)
    new = pd.concat([X[:2], X[:1] + 30])
    assert_allclose(fitted.typicality(new), alone.typicality(new), atol=1e-6)
    assert fitted.predict_table(new).novel.tolist() == [False, False, True]
    assert fitted.simulate(7)[0].shape == (7, 4)
    assert np.isfinite(np.asarray(fitted.impute(X[:3].assign(petal_width=np.nan)))).all()
    assert hasattr(fitted, "to_pymc")
    assert not hasattr(calibrated(GaussianNB()), "simulate")


def test_unlabelled_rows_and_a_class_of_one_row():
    labels = y.astype(object).mask(np.arange(150) % 10 == 0).mask(np.arange(150) == 1, "rare")
    with (
        pytest.warns(lz.DataNotice, match="left out: 15 of 150"),
        pytest.warns(lz.DataWarning, match="'rare'"),
    ):
        fitted = calibrated(RidgeClassifier()).fit(X, labels)
    assert fitted.classes_.tolist() == ["rare", "setosa", "versicolor", "virginica"]


def test_weights_and_groups_reach_their_places():
    weight = np.where(y == "virginica", 4.0, 1.0)
    classifier = calibrated(make_pipeline(StandardScaler(), GaussianNB()), cv=GroupKFold(3))
    fitted = classifier.fit(X, y, weight, groups=np.arange(150) % 6)
    assert_allclose(fitted.estimator_[-1].class_count_, [50, 50, 200])
    assert_allclose(fitted.calibrator_.schema_.class_counts, [50, 50, 200])
    with pytest.raises(lz.InputError, match="takes no sample_weight"):
        calibrated(KNeighborsClassifier()).fit(X, y, weight)


def test_margins_that_never_fall_below_zero_are_still_margins():
    rows = np.random.default_rng(0).normal(size=(200, 1))
    fitted = calibrated(LogisticRegression(), lz.CouplingCalibrator(**POINT)).fit(
        rows, np.arange(200) % 3 > 0
    )
    assert_allclose(fitted.predict_proba([[0], [-50], [50]])[0], [1 / 3, 2 / 3], atol=0.05)


def test_an_ensemble_with_a_default_member():
    assert calibrated(AdaBoostClassifier(n_estimators=5)).fit(X, y).score(X, y) > 0.9


def test_rows_need_not_be_numbers():
    texts, labels = ["good fine", "bad poor", "fine day", "poor day"] * 6, [1, 0] * 12
    fitted = calibrated(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, labels)
    assert_array_equal(fitted.predict(["good", "bad"]), [1, 0])


@pytest.mark.parametrize(
    ("classifier", "message"),
    [
        (lz.CalibratedClassifier(LinearRegression()), "must be a classifier"),
        (lz.CalibratedClassifier(GaussianNB(), "sigmoid"), "calibrator must be"),
        (lz.CalibratedClassifier(GaussianNB(), cv=1), "cv must be"),
        (lz.CalibratedClassifier(GaussianNB(), cv=KFold(3)), "no row of the class 'setosa'"),
        (lz.CalibratedClassifier(SVC(kernel="precomputed")), "as a function"),
        (lz.CalibratedClassifier(SVC(decision_function_shape="ovo")), "ovr"),
    ],
)
def test_bad_settings_are_refused(classifier, message):
    with pytest.raises(lz.InputError, match=message):
        classifier.fit(X, y)


def test_the_network_learns_what_no_line_can():
    rows = np.random.default_rng(0).uniform(-1, 1, (400, 2)) * [1, 1000]
    quadrant = rows.prod(axis=1) > 0
    fitted = lz.NetworkClassifier(random_state=0).fit(rows[:150], quadrant[:150])
    assert fitted.score(rows[150:], quadrant[150:]) > 0.9
    assert fitted.alpha_ < 1  # the labels have no noise, so the strongest decay should lose


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([lz.NetworkClassifier(3, alpha=0.1, random_state=0)])
def test_the_network_passes_scikit_learns_checks(estimator, check):
    check(estimator)
