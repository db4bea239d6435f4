"""An ordered label keeps its order, and gives the probabilities of the same labels as plain text."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import latentzoo as lz
from latentzoo.tables.dataset import Dataset
from tests.zoo import CLASSIFIERS, SHORT

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::latentzoo.DataNotice"
)

ORDER, SORTED = ["low", "medium", "high"], ["high", "low", "medium"]
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(180, 3)), columns=list("abc"))
Y = pd.cut(4 * X["a"] + RNG.logistic(size=180), [-99, -0.3, 3.5, 99], labels=ORDER).rename("grade")
TEXT = Y.astype(str)
LDA = lz.GaussianClassifier("tied", inference="em", n_init=1, n_jobs=1, random_state=0)
EM = {"inference": "em", "n_jobs": 1}


def fresh(model, **settings):
    return clone(model).set_params(random_state=0, n_jobs=1, **settings)


def loss_by_name(table, y):
    return -np.mean([np.log(table[f"p_{label}"].iloc[at]) for at, label in enumerate(y)])


LEVELS = ["none", *ORDER]
ARROW = pa.array(pd.Categorical(TEXT, LEVELS, ordered=True))


@pytest.mark.parametrize(
    "y",
    [
        Y,
        pd.Categorical(TEXT, LEVELS, ordered=True),
        pl.Series(TEXT.tolist(), dtype=pl.Enum(LEVELS)),
        ARROW,
        pa.chunked_array([ARROW[:50], ARROW[50:]]),
        pd.Series(pd.arrays.ArrowExtensionArray(ARROW)),
        dd.from_pandas(Y, npartitions=3),
    ],
    ids=["series", "bare", "polars", "arrow", "chunks", "pandas-arrow", "dask"],
)
def test_each_kind_of_ordered_label_is_read(y):
    data = Dataset.read(X, y)
    assert data.ordered and data.classes.tolist() == ORDER
    assert_array_equal(data.y, Y.cat.codes)
    part = data.take(data.y > 0).with_own_classes()
    assert part.ordered and part.labels.categories.tolist() == ["medium", "high"]


def test_a_category_without_an_order_is_sorted():
    data = Dataset.read(X, Y.cat.as_unordered())
    assert not data.ordered and data.classes.tolist() == SORTED


@pytest.mark.parametrize("levels", [[3, 1, 2], [True, False], [2.0, 1.0]])
def test_numbers_and_flags_keep_their_order_beside_gaps(levels):
    y = pd.Series(pd.Categorical.from_codes(Y.cat.codes.clip(upper=len(levels) - 1), levels, ordered=True))
    y = y.mask(X.index < 5)
    held, plain = (lz.held_out(LDA, X, own, n_jobs=1) for own in (y, y.astype(object)))
    assert held.probabilities.columns.tolist() == levels
    assert held.log_loss == pytest.approx(plain.log_loss)
    assert_array_equal(clone(LDA).fit(X, y).predict(X), clone(LDA).fit(X, y.astype(object)).predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_tables_follow_the_order_and_scikit_learn_scores_rightly(name, tmp_path):
    fresh(CLASSIFIERS[name]).fit(X, Y).save(tmp_path / "model.nc")
    clf = lz.load(tmp_path / "model.nc")
    table = clf.predict_table(X)
    assert clf.schema_.ordered and clf.classes_.tolist() == SORTED
    assert list(table.columns[-3:]) == [f"p_{label}" for label in ORDER]
    assert clf.predict_draws(X[:2])["label"].values.tolist() == ORDER
    assert clf.effects(X[:20], "a")["label"].tolist() == ORDER
    assert_array_equal(clf.predict(X), table["label"])
    assert log_loss(Y, clf.predict_proba(X)) == pytest.approx(loss_by_name(table, Y))
    assert clf.score(X, Y) > 0.65  # the largest class has under half of the rows

    split = next(StratifiedKFold(2).split(X, Y))
    (score,) = cross_val_score(fresh(clf), X, Y, cv=[split], scoring="neg_log_loss")
    (train, y_train), (test, y_test) = ((X.iloc[rows], Y.iloc[rows]) for rows in split)
    assert -score == pytest.approx(loss_by_name(fresh(clf).fit(train, y_train).predict_table(test), y_test))


def calibrated(estimator, calibrator=None):
    return lz.CalibratedClassifier(estimator, calibrator or lz.LogLinearCalibrator(**EM), cv=3)


POINTS = {name: model for name, model in CLASSIFIERS.items() if name != "calibrated"}
POINTS = {name: clone(model).set_params(inference="em") for name, model in POINTS.items()} | {
    "calibrated": calibrated(LDA),
    "foreign": calibrated(LogisticRegression()),
    "logits": calibrated(LinearSVC()),
    "pipeline": calibrated(make_pipeline(StandardScaler(), LDA)),
    "tasks": calibrated(LinearSVC(), lz.DirichletCalibrator(**EM)),
    "pairs": calibrated(LDA, lz.CouplingCalibrator(code="all_pairs", coupling="wu_lin_weng", **EM)),
}


@pytest.mark.parametrize("name", POINTS)
def test_a_point_estimate_is_that_of_plain_text(name):
    ordered, plain = (fresh(POINTS[name]).fit(X, y) for y in (Y, TEXT))
    assert ordered.schema_.classes.tolist() == ORDER
    assert_allclose(ordered.predict_proba(X), plain.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("trained_on", [Y, TEXT], ids=["ordered", "text"])
@pytest.mark.parametrize(
    ("model", "calibrator"),
    [
        (LDA, None),
        (LDA, lz.DirichletCalibrator(**EM)),
        (LogisticRegression(), None),
        (SVC(decision_function_shape="ovo"), lz.CouplingCalibrator(code="all_pairs", **EM)),
    ],
)
def test_a_frozen_classifier_may_have_another_order(model, calibrator, trained_on):
    def fit(first, second):
        return fresh(calibrated(FrozenEstimator(clone(model).fit(X, first)), calibrator)).fit(X, second)

    for y, classes in ((Y, ORDER), (TEXT, SORTED)):
        clf = fit(trained_on, y)
        assert clf.schema_.classes.tolist() == classes
        assert_array_equal(clf.schema_.class_counts, TEXT.value_counts()[classes])
        assert_allclose(clf.predict_proba(X), fit(TEXT, TEXT).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("kind", [lz.LogLinearCalibrator, lz.DirichletCalibrator, lz.CouplingCalibrator])
def test_a_calibrators_unnamed_columns_are_sorted(kind):
    scores = clone(LDA).fit(X, Y).predict_proba(X)
    expected = kind(**EM).fit(scores, TEXT).predict_proba(scores)
    for table in (scores, pd.DataFrame(scores, columns=SORTED)[ORDER]):
        calibrator = kind(**EM).fit(table, Y)
        assert calibrator.schema_.ordered and calibrator.schema_.classes.tolist() == ORDER
        assert_allclose(calibrator.predict_proba(table), expected, atol=1e-4)


def test_a_calibrators_coefficients_are_labelled_rightly():
    scores = clone(LDA).fit(X, Y).predict_proba(X)
    ordered, plain = (lz.LogLinearCalibrator(**EM).fit(scores, y) for y in (Y, TEXT))
    pd.testing.assert_frame_equal(ordered.coef_, plain.coef_.loc[ORDER, ORDER], atol=1e-4)
    pd.testing.assert_series_equal(ordered.intercept_, plain.intercept_[ORDER], atol=1e-4)


def test_dask_gives_the_same_columns():
    parts = dd.from_pandas(X.assign(grade=Y), npartitions=3)
    clf, plain = clone(LDA).fit(parts[list(X)], parts["grade"]), clone(LDA).fit(X, TEXT)
    assert list(clf.predict_table(parts).compute().columns[-3:]) == [f"p_{label}" for label in ORDER]
    assert_allclose(clf.predict_log_proba(parts).compute(), plain.predict_log_proba(X), atol=1e-6)
    assert_array_equal(clf.predict(parts).compute(), plain.predict(X))


def test_arguments_by_position_are_refused_and_labelled_ones_are_right():
    costs, shares = np.array([[0, 1, 1], [1, 0, 1], [20, 20, 0]]), [0.1, 0.2, 0.7]
    clf, plain = clone(LDA).fit(X, Y), clone(LDA).fit(X, TEXT)
    mda = lz.MixtureDiscriminantClassifier([1, 2, 1], random_state=0, **EM)
    weighty = lz.MixturePrior(concentration=[1, 2, 300])
    code = lz.DirichletCalibrator(code=2 * np.eye(3) - 1, **EM)
    for name, call in [
        ("loss", lambda: clf.predict(X, loss=costs)),
        ("loss", lambda: clf.decide(X, loss=costs)),
        ("class_prior", lambda: clf.predict_proba(X, class_prior=shares)),
        ("class_prior", lambda: fresh(LDA, class_prior=shares).fit(X, Y)),
        ("concentration", lambda: fresh(LDA, prior=weighty).fit(X, Y)),
        ("n_components", lambda: mda.fit(X, Y)),
        ("code", lambda: code.fit(plain.predict_proba(X), Y)),
        ("code", lambda: calibrated(LDA, code).fit(X, Y)),
    ]:
        with pytest.raises(lz.InputError, match=f"{name} has no labels"):
            call()

    by_label = dict(zip(ORDER, shares, strict=True))
    risk = pd.DataFrame(plain.predict_proba(X, class_prior=by_label), columns=SORTED)[ORDER] @ costs
    chosen = clf.predict(X, class_prior=by_label, loss=pd.DataFrame(costs, ORDER, ORDER))
    assert_array_equal(chosen, np.array(ORDER)[risk.to_numpy().argmin(axis=1)])
    prior = lz.MixturePrior(concentration={"low": 1, "medium": 2, "high": 300})
    for model in (fresh(LDA, prior=prior), fresh(mda, n_components={"low": 1, "medium": 2, "high": 1})):
        assert_allclose(*(clone(model).fit(X, y).predict_proba(X) for y in (Y, TEXT)), atol=1e-4)


def test_an_order_that_is_the_sorted_one_takes_arguments_by_position():
    clf = clone(LDA).fit(X, Y.cat.rename_categories([1, 2, 3]))
    assert clf.schema_.ordered
    assert set(clf.predict(X, class_prior=[0, 0, 1])) == {3}


@pytest.mark.parametrize("model", [LDA, LogisticRegression(), make_pipeline(StandardScaler(), LDA)])
def test_held_out_rows_and_their_confusion_matrix_follow_the_order(model):
    held, plain = (lz.held_out(model, X, y, n_jobs=1) for y in (Y, TEXT))
    pd.testing.assert_frame_equal(held.probabilities, plain.probabilities[ORDER], atol=1e-6)
    expected = confusion_matrix(TEXT, plain.pointwise["predicted"], labels=ORDER)
    for table in (held.probabilities, plain.probabilities.to_numpy()):
        (axes,) = lz.plots.confusion_matrix(held.labels, table).axes
        assert [tick.get_text() for tick in axes.get_xticklabels()] == ORDER
        assert [int(t.get_text()) for t in axes.texts if "%" not in t.get_text()] == expected.ravel().tolist()


def test_a_fit_and_its_labels_may_differ_in_order():
    for fitted_to, scored_on in ((Y, TEXT), (TEXT, Y)):
        clf = fresh(lz.GaussianClassifier("tied", chains=2, draws=200)).fit(X, fitted_to)
        held = lz.loo(clf, X, scored_on)
        assert held.ordered and held.probabilities.columns.tolist() == ORDER
        assert held.log_loss == pytest.approx(lz.loo(clf, X, fitted_to).log_loss)


@pytest.mark.slow
def test_draws_simulated_labels_and_a_saved_pool_keep_the_order(tmp_path):
    clf = fresh(lz.GaussianClassifier(**SHORT)).fit(X, Y)
    assert clf.idata_.posterior["category"].values.tolist() == ORDER
    assert clf.simulate(20)[1].dtype == Y.dtype
    assert_allclose(*(clf.log_likelihood(X, y)["conditional"] for y in (Y, TEXT)))
    fresh(POINTS["auto"]).fit(X, Y).save(tmp_path / "pool.nc")
    assert lz.load(tmp_path / "pool.nc").held_out_.labels.dtype == Y.dtype


def test_of_two_classes_the_event_is_the_rarer_or_on_a_tie_the_higher():
    for counts, event in (([10, 10], "high"), ([5, 15], "low")):
        y = pd.Categorical(np.repeat(["low", "high"], counts), ["low", "high"], ordered=True)
        high = np.where(y == "high", 0.8, 0.3)
        found = lz.metrics.discrimination(y, np.c_[high, 1 - high])
        assert found.columns.name == f"event: {event}"
        assert found.loc["auc", "estimate"] == 1


@pytest.mark.slow
def test_a_report_refits_a_classifier_whose_classes_are_in_another_order(tmp_path):
    loss = pd.DataFrame(1 - np.eye(3), ORDER, ORDER)
    with pytest.warns(lz.DataWarning, match="order of the labels"):
        path = lz.report(clone(LDA).fit(X, TEXT), X, Y, tmp_path / "report.html", loss=loss, n_jobs=1)
    assert sorted(SORTED, key=lambda label: path.read_text().index(f"Chosen: {label}")) == ORDER
