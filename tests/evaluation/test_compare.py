"""Held-out probabilities, PSIS-LOO and the ranking of models."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import accuracy_score, brier_score_loss, log_loss, pairwise_distances
from sklearn.model_selection import KFold, LeaveOneOut, RepeatedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import latentzoo as lz
from latentzoo.catalogue import default_names
from latentzoo.evaluation.assessment import assess
from latentzoo.fitting.run import ModelSpec
from latentzoo.tables.dataset import Dataset

# The small case has one row near the limit for k. The test of that warning asks for it by name.
pytestmark = pytest.mark.filterwarnings("ignore:.*Pareto k is above")

SHUFFLED = KFold(4, shuffle=True, random_state=0)
SHORT = {"chains": 2, "draws": 500, "tune": 30, "thin": 1, "random_state": 0, "n_jobs": 1}


@pytest.fixture(scope="module")
def iris():
    X, y = lz.datasets.load("iris")
    names = pd.Index([f"plant {i}" for i in range(len(X))])
    return X.set_axis(names), y.set_axis(names)


@pytest.fixture(scope="module")
def small():
    """Two overlapping classes of 15 rows: few enough that leaving one out matters."""
    y = np.repeat([0, 1], 15)
    return np.random.default_rng(3).normal(size=(30, 3)) + 0.8 * y[:, None], y


@pytest.fixture(scope="module")
def lda(small):
    return lz.GaussianClassifier("tied", **SHORT).fit(*small)


@pytest.fixture
def trained_on(monkeypatch):
    """The row names of every table that a zoo model is fitted to."""
    seen, fit = [], ModelSpec.fit

    def recording(self, data):
        seen.append(set(data.index))
        return fit(self, data)

    monkeypatch.setattr(ModelSpec, "fit", recording)
    return seen


class Broken(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        raise RuntimeError("out of cheese\nsecond line")

    def predict_proba(self, X):
        raise AssertionError("never fitted")


def test_probabilities_and_scores_match_scikit_learn(iris):
    X, y = iris
    result = lz.held_out(GaussianNB(), X, y, cv=SHUFFLED)
    expected = cross_val_predict(GaussianNB(), X, y, cv=SHUFFLED, method="predict_proba")
    pd.testing.assert_frame_equal(result.probabilities, pd.DataFrame(expected, X.index, sorted(set(y))))
    assert result.labels.tolist() == y.tolist()
    assert result.log_loss == pytest.approx(log_loss(y, expected))
    assert result.brier == pytest.approx(brier_score_loss(y, expected, scale_by_half=False))
    assert result.accuracy == accuracy_score(y, np.unique(y)[expected.argmax(axis=1)])
    assert not len(result.converged)


def test_a_precomputed_matrix_is_cut_both_ways(iris):
    X, y = iris
    distances, neighbours = pairwise_distances(X), KNeighborsClassifier(metric="precomputed")
    expected = cross_val_predict(neighbours, distances, y, cv=SHUFFLED, method="predict_proba")
    np.testing.assert_allclose(lz.held_out(neighbours, distances, y, cv=SHUFFLED).probabilities, expected)


def test_default_folds_are_stratified(iris):
    np.testing.assert_allclose(lz.held_out(DummyClassifier(), *iris).probabilities, 1 / 3)


def test_one_seed_gives_one_result_for_an_unseeded_classifier(iris):
    forest = make_pipeline(StandardScaler(), ExtraTreesClassifier(3))
    one, two, other = (
        lz.held_out(forest, *iris, n_jobs=n_jobs, random_state=seed).probabilities
        for n_jobs, seed in [(1, 0), (2, 0), (1, 1)]
    )
    assert one.equals(two)
    assert not one.equals(other)
    assert forest[-1].random_state is None


def test_unlabelled_rows_are_trained_on_and_not_scored(iris, trained_on):
    X, y = iris
    hidden = y.mask(np.arange(len(y)) % 10 == 0)
    result = lz.held_out(lz.GaussianClassifier("tied", inference="em"), X, hidden, cv=3)
    assert result.probabilities.index.equals(hidden.dropna().index)
    assert [set(X.index[hidden.isna()]) <= rows for rows in trained_on] == [True] * 3
    # scikit-learn's classifiers cannot take them, and get the labelled rows alone.
    alone = lz.held_out(GaussianNB(), X[hidden.notna()], hidden.dropna())
    pd.testing.assert_frame_equal(lz.held_out(GaussianNB(), X, hidden).probabilities, alone.probabilities)


def test_groups_are_held_out_whole_with_their_unlabelled_rows(iris, trained_on):
    X, y = iris
    groups = pd.Series(np.arange(len(y)) % 7, X.index)
    lz.held_out(
        lz.GaussianClassifier("tied", inference="em"), X, y.mask(X.index.str.endswith("0")), groups=groups
    )
    assert len(trained_on) == 5
    for rows in trained_on:
        assert rows == set(X.index[groups.isin(groups[list(rows)])]) != set(X.index)


def test_copies_of_a_row_in_one_group_do_not_shrink_the_standard_error(iris):
    X, y = (part.to_numpy().repeat(4, axis=0) for part in iris)
    result = lz.held_out(GaussianNB(), X, y, groups=np.arange(150).repeat(4))
    values = result.pointwise["log_probability"].to_numpy()
    assert result.standard_error(values) == pytest.approx(sem(values[::4]))


@pytest.mark.parametrize("labels", [["a"] * 10 + ["b"] * 9 + ["c"], ["a"] * 19 + ["c"]])
def test_a_class_absent_from_training_gets_laplaces_share(labels):
    result = lz.held_out(GaussianNB(), np.random.default_rng(0).normal(size=(20, 2)), labels)
    assert result.probabilities.loc[19, "c"] == pytest.approx(1 / (16 + len(set(labels))))
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1)


def test_rows_that_a_splitter_never_tests_are_not_scored(small):
    order = np.random.default_rng(0).permutation(30)
    result = lz.held_out(GaussianNB(), small[0][order], small[1][order], cv=TimeSeriesSplit(2))
    assert result.probabilities.index.tolist() == list(range(10, 30))


@pytest.mark.filterwarnings("ignore:Not converged")
def test_the_size_search_never_sees_the_test_rows(small):
    X, y = small
    model = lz.MixtureDiscriminantClassifier(inference="em", n_init=1, max_iter=5, random_state=0)
    folds = [(np.arange(5, 25), np.r_[0:5, 25:30])]
    expected = lz.held_out(model, X, y, cv=folds).probabilities
    np.testing.assert_allclose(expected, model.fit(X[5:25], y[5:25]).predict_proba(X[folds[0][1]]))


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (LinearSVC(), {}, "no class probabilities"),
        (GaussianNB, {}, "not a classifier"),
        (GaussianNB(), {"cv": 1}, "cv must be"),
        (GaussianNB(), {"cv": KFold(200)}, "KFold cannot split"),
        (GaussianNB(), {"cv": RepeatedKFold(n_repeats=2)}, "more than once"),
        (GaussianNB(), {"cv": [(np.arange(100), np.arange(90, 150))]}, "same row"),
        (GaussianNB(), {"cv": list(SHUFFLED.split(range(150))), "groups": np.arange(150) % 9}, "same group"),
        (GaussianNB(), {"groups": np.zeros(150)}, "one group"),
        (GaussianNB(), {"groups": [1, 2]}, "150 rows"),
        (GaussianNB(), {"groups": [None, *range(149)]}, "plant 0 has no group"),
        (GaussianNB(), {"random_state": -1}, "random_state"),
    ],
)
def test_bad_arguments_are_refused(iris, model, arguments, message):
    with pytest.raises(lz.InputError, match=message):
        lz.held_out(model, *iris, **arguments)


def test_the_ranking_matches_a_calculation_by_hand(iris):
    X, y = iris
    models = {"guess": DummyClassifier(), "nb": GaussianNB(), "lda": LinearDiscriminantAnalysis()}
    table = lz.compare(models, X, y, cv=SHUFFLED)
    truth = np.arange(150), pd.factorize(y, sort=True)[0]
    loss = {
        name: -np.log(cross_val_predict(model, X, y, cv=SHUFFLED, method="predict_proba")[truth])
        for name, model in models.items()
    }
    assert table["rank"].to_dict() == {"lda": 1, "nb": 2, "guess": 3}
    for name, own in loss.items():
        expected = [own.mean(), sem(own), (own - loss["lda"]).mean(), sem(own - loss["lda"]), -own.sum()]
        found = table.loc[name, ["log_loss", "log_loss_se", "difference", "difference_se", "elpd"]]
        assert found.tolist() == pytest.approx(expected)


def test_a_failing_model_is_named_and_the_run_goes_on(iris):
    with pytest.warns(FitFailedWarning, match="'Broken' failed.*out of cheese$"):
        table = lz.compare([Broken(), GaussianNB(), GaussianNB(var_smoothing=1)], *iris)
    assert table.index.tolist() == ["GaussianNB-1", "GaussianNB-2", "Broken"]
    assert table["log_loss"].isna().tolist() == [False, False, True]
    with pytest.raises(lz.InputError, match=r"No model could be scored.*out of cheese"):
        lz.compare([Broken()], *iris)


def test_an_unconverged_model_is_marked(iris):
    table = lz.compare(
        [lz.MixtureDiscriminantClassifier(2, inference="em", max_iter=2, n_init=1)], *iris, cv=2
    )
    assert table[["converged", "note"]].to_numpy().tolist() == [[False, "Not converged in 2 of 2 fits."]]


@pytest.mark.parametrize(
    ("models", "arguments", "message"),
    [
        ([], {}, "empty"),
        (GaussianNB(), {}, "a dict or a list"),
        (["forest"], {}, "no model 'forest'"),
        (["lda"], {"method": "waic"}, "method='waic'"),
        (["lda"], {"method": "loo", "groups": np.arange(150)}, "takes no cv or groups"),
    ],
)
def test_bad_comparisons_are_refused(iris, models, arguments, message):
    with pytest.raises(lz.InputError, match=message):
        lz.compare(models, *iris, **arguments)


@pytest.mark.slow
def test_the_default_comparison_finds_naive_bayes_worst_on_crabs():
    table = lz.compare(None, *lz.datasets.load("crabs"), cv=2)
    assert sorted(table.index) == sorted(default_names("cv"))
    assert table.index[-1] == "nb"
    assert table["log_loss"].notna().all()


@pytest.mark.slow
def test_psis_loo_agrees_with_exact_leave_one_out(small, lda):
    X, y = small
    approximate, exact = lz.loo(lda, X, y), lz.held_out(lda, X, y, cv=LeaveOneOut(), n_jobs=1)
    error = len(y) * exact.standard_error(exact.pointwise["log_probability"])
    assert abs(approximate.elpd - exact.elpd) < 0.25 * error
    # The training rows' own probabilities are far off, so agreeing is no matter of course.
    miss = np.abs(approximate.probabilities - exact.probabilities).mean(axis=None)
    assert miss < 0.25 * np.abs(lda.predict_proba(X) - exact.probabilities).mean(axis=None)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_scores_and_compares_our_results(small, lda):
    import arviz as az

    X, y = small
    theirs = az.loo(lda.idata_, pointwise=True, reff=1.0)
    np.testing.assert_allclose(lz.loo(lda, X, y).pareto_k, theirs.pareto_k, atol=1e-6)

    together = np.c_[X[:, 0], X[:, 0] + 0.1 * X[:, 1]]  # correlated, which naive Bayes cannot describe
    fits = {kind: lz.GaussianClassifier(kind, **SHORT).fit(together, y).idata_ for kind in ("diag", "tied")}
    assert az.compare(fits).index.tolist() == ["tied", "diag"]


def test_an_influential_row_is_reported_and_can_be_refitted(small):
    X, y = small[0].copy(), small[1]
    X[4] = [9, -9, 9]
    clf = lz.GaussianClassifier("tied", **SHORT).fit(X, y)
    with pytest.warns(lz.DataWarning, match="Pareto k is above .* of 30 rows"):
        assert lz.loo(clf, X, y).pareto_k.idxmax() == 4
    with pytest.warns(lz.DataWarning, match="'lda': Pareto k"):
        assert "Pareto k" in lz.compare({"lda": clf}, X, y, method="loo").loc["lda", "note"]

    mended = lz.loo(clf, X, y, refits=30)
    without = lz.GaussianClassifier("tied", **SHORT).fit(np.delete(X, 4, axis=0), np.delete(y, 4))
    np.testing.assert_allclose(mended.probabilities.loc[4], without.predict_proba(X[[4]])[0])
    assert np.isnan(mended.pareto_k[4])
    assert "refits" in assess(clf.fit_, Dataset.read(X, y)).method


def test_loo_refuses_rows_that_the_model_was_not_fitted_to(small, lda):
    X, y = small
    for other in [(X[:-1], y[:-1]), (X + 1, y), (X, y[::-1])]:
        with pytest.raises(lz.InputError, match="very rows"):
            lz.loo(lda, *other)
    assert lz.loo(lda, X[::-1], y[::-1]).elpd == pytest.approx(lz.loo(lda, X, y).elpd)


def test_models_without_draws_are_cross_validated_or_named(small, lda):
    point = lz.GaussianClassifier(inference="em").fit(*small)
    with pytest.raises(lz.InputError, match="needs draws"):
        lz.loo(point, *small)
    assert assess(point.fit_, Dataset.read(*small)).method == "5-fold stratified cross-validation"
    with pytest.warns(FitFailedWarning, match="'nb' failed.*cross-validation"):
        table = lz.compare({"nb": GaussianNB(), "lda": lda}, *small, method="loo")
    assert table.loc["lda", "elpd"] == pytest.approx(lz.loo(lda, *small).elpd)
    assert table.attrs["method"] == "PSIS-LOO"
