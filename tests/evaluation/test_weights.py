"""Weights reach the fit of every fold, the scores and their standard errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import latentzoo as lz
from tests.estimators.support import specimens

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.DataNotice", "ignore:.*repeat an earlier row")

X, Y = specimens(120)
LDA = lz.GaussianClassifier("tied", kinds=None, inference="em", n_jobs=1)
COUNTS = np.random.default_rng(0).integers(4, size=120)
SAMPLING = np.random.default_rng(0).uniform(0.2, 4, 120)
COPIES = np.repeat(np.arange(120), COUNTS)


def thirds(rows):
    return [(np.flatnonzero(rows % 3 != k), np.flatnonzero(rows % 3 == k)) for k in range(3)]


@pytest.mark.parametrize("model", [LDA, GaussianNB()], ids=["ours", "theirs"])
def test_the_scores_are_scikit_learns_weighted_ones(model):
    params = {"sample_weight": SAMPLING / 4}  # under their effective size, so that no fit scales them
    held = lz.held_out(model, X, Y, cv=KFold(3), **params)
    expected = cross_val_predict(model, X, Y, cv=KFold(3), method="predict_proba", params=params)
    np.testing.assert_allclose(held.probabilities, expected, atol=1e-9)
    assert held.log_loss == pytest.approx(log_loss(Y, expected, **params))
    assert held.accuracy == pytest.approx(accuracy_score(Y, held.pointwise["predicted"], **params))


def test_a_standard_error_under_sampling_weights_is_the_jackknifes():
    loss = -lz.held_out(LDA, X, Y, sample_weight=SAMPLING).pointwise["log_probability"].to_numpy()
    without_each = (SAMPLING @ loss - SAMPLING * loss) / (SAMPLING.sum() - SAMPLING)
    error = lz.compare([LDA], X, Y, sample_weight=SAMPLING)["log_loss_se"].item()
    assert error == pytest.approx(np.sqrt(119) * without_each.std(), rel=0.02)
    assert error != pytest.approx(stats.sem(loss), rel=0.02)


def test_whole_weights_rank_models_as_copies_do():
    models = {"lda": LDA, "nb": lz.GaussianClassifier("diag", kinds=None, inference="em")}
    weighted = lz.compare(models, X, Y, cv=thirds(np.arange(120)), sample_weight=COUNTS)
    repeated = lz.compare(models, X.iloc[COPIES], Y.iloc[COPIES], cv=thirds(COPIES))
    pd.testing.assert_frame_equal(weighted.drop(columns="seconds"), repeated.drop(columns="seconds"))


def test_whole_weights_give_the_importance_and_the_effects_that_copies_do():
    rows, labels = X.iloc[COPIES], Y.iloc[COPIES]
    weighted, repeated = clone(LDA).fit(X, Y, COUNTS), clone(LDA).fit(rows, labels)
    pd.testing.assert_frame_equal(
        weighted.importance(X, Y, list(X), cv=thirds(np.arange(120))),
        repeated.importance(rows, labels, list(X), cv=thirds(COPIES), groups=False),
    )
    np.testing.assert_allclose(
        weighted.effects(X, sample_weight=COUNTS)["effect"], repeated.effects(rows)["effect"], atol=1e-9
    )


def test_a_size_search_scores_the_rows_by_their_weight():
    """The light rows have random labels, and would otherwise halve the accuracy."""
    rng, is_light = np.random.default_rng(0), np.arange(400) % 2 == 0
    y = rng.integers(2, size=400)
    table = rng.normal(size=(400, 2)) + 8 * np.where(is_light, rng.integers(2, size=400), y)[:, None]
    model = lz.LatentClassifier(kinds=None, inference="em", n_init=1, random_state=0)
    assert model.fit(table, y).search_["accuracy"].max() < 0.85
    assert model.fit(table, y, np.where(is_light, 0.01, 1)).search_["accuracy"].max() > 0.98


def test_a_table_of_counts_scores_as_its_cases_do():
    """Holding out a whole row would leave its pattern with only the other class."""
    counts = pd.DataFrame({"dose": np.repeat(np.arange(6) / 2, 2), "died": [0, 1] * 6})
    n = np.array([95, 5, 85, 15, 65, 35, 40, 60, 20, 80, 5, 95])
    cases = counts.loc[counts.index.repeat(n)].reset_index(drop=True)
    model = lz.LogisticClassifier(kinds=None, inference="em")
    held = lz.held_out(model, counts[["dose"]], counts["died"], sample_weight=n)
    expected = lz.held_out(model, cases[["dose"]], cases["died"])
    assert held.log_loss == pytest.approx(expected.log_loss, abs=0.01)


def test_check_fit_reports_the_weighted_loss():
    check = lz.check_fit(LDA, X, Y, cv=3, sample_weight=SAMPLING)
    weighted, plain = (lz.held_out(LDA, X, Y, cv=3, sample_weight=w).log_loss for w in (SAMPLING, None))
    assert check.log_loss == pytest.approx(weighted, abs=0.002) and abs(weighted - plain) > 0.004


def test_a_classifier_that_takes_no_weights_is_refused():
    with pytest.raises(lz.InputError, match="takes no sample_weight"):
        lz.held_out(KNeighborsClassifier(), X, Y, sample_weight=SAMPLING)


def test_a_fit_remembers_weights_that_only_leave_rows_out():
    kept = np.arange(120) >= 40
    wrong = Y.where(kept, "red")
    lent = clone(LDA).fit(X, wrong, 1.0 * kept).importance(X, wrong, "length")
    pd.testing.assert_frame_equal(
        lent, clone(LDA).fit(X[kept], Y[kept]).importance(X[kept], Y[kept], "length")
    )


@pytest.mark.slow
def test_another_packages_classifier_is_calibrated_without_a_weightless_class():
    model, kept = lz.CalibratedClassifier(GaussianNB(), random_state=0), (Y != "red").to_numpy()
    weighted, without = clone(model).fit(X, Y, 1.0 * kept), model.fit(X[kept], Y[kept])
    np.testing.assert_allclose(weighted.predict_proba(X), without.predict_proba(X), atol=1e-6)


def test_a_frequency_tables_held_out_auc_is_that_of_its_cases():
    X, y = lz.datasets.load("titanic")
    X, model = X[["pclass", "sex"]], lz.LogisticClassifier(inference="em")
    table = X.assign(y=y).value_counts().reset_index()
    held = lz.held_out(model, table[list(X)], table["y"], sample_weight=table["count"], random_state=0)
    ours = roc_auc_score(table["y"], held.probabilities["survived"], sample_weight=table["count"])
    # Six patterns keep their order in every fold, so holding rows out costs nothing. Only the count of 5
    # may miss a fold, and so lose its tie with a count of 139: half of those pairs, among 500 x 809.
    whole = roc_auc_score(y, model.fit(X, y).predict_proba(X)[:, 1])
    assert ours == pytest.approx(whole, abs=5 * 139 / 2 / (500 * 809) + 1e-9)
