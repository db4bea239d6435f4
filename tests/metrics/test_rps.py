"""The ranked probability score against closed forms and scikit-learn's Brier score."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score

import latentzoo as lz
from latentzoo.metrics import rps, scorer, summary

ORDER = ["low", "medium", "high", "extreme"]
RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=200)})
Y = pd.cut(2 * X["a"] + RNG.logistic(size=200), [-99, -1, 1, 2, 99], labels=ORDER)
P = pd.DataFrame(RNG.dirichlet(np.ones(4), 200), columns=ORDER)


def by_thresholds(y, table, weight=None):
    """The mean of the Brier scores of being above each level."""
    return np.mean(
        [
            brier_score_loss(y > ORDER[k - 1], table[ORDER[k:]].sum(axis=1), sample_weight=weight)
            for k in (1, 2, 3)
        ]
    )


def test_a_certain_forecast_costs_its_distance_from_the_truth():
    assert [rps([0], np.eye(4)[[k]], classes=range(4)) for k in range(4)] == pytest.approx(
        [0, 1 / 3, 2 / 3, 1]
    )


@pytest.mark.parametrize("weight", [None, RNG.integers(0, 4, 200), RNG.random(200)])
def test_it_is_the_mean_brier_score_of_the_thresholds_however_the_columns_come(weight):
    expected, mixed = by_thresholds(Y, P, weight), [2, 0, 3, 1]
    for y, table, classes in [
        (Y, P.iloc[:, mixed].add_prefix("p_"), None),
        (Y, P[sorted(ORDER)].to_numpy(), None),
        (Y, P.to_numpy()[:, mixed], np.array(ORDER)[mixed]),
        (Y.cat.codes * 5, P.to_numpy()[:, mixed], 5 * np.array(mixed)),
    ]:
        assert rps(y, table, classes=classes, sample_weight=weight) == pytest.approx(expected)
    assert summary(Y, P, sample_weight=weight)["rps"] == pytest.approx(expected)


def test_classes_without_an_order_are_refused():
    with pytest.raises(lz.InputError, match="ordered=True"):
        rps(Y.astype(str), P, classes=ORDER)
    with pytest.raises(lz.InputError, match="orders only"):
        rps(Y.cat.remove_categories("high"), P)
    assert "rps" not in summary(Y.astype(str), P)


def test_the_scorer_held_out_and_compare_agree():
    model, folds = LogisticRegression(), StratifiedKFold(2)
    held = lz.held_out(model, X, Y, cv=folds, n_jobs=1)
    expected = by_thresholds(Y, held.probabilities)
    assert held.rps == pytest.approx(expected)
    assert f"ranked probability score {expected:.3f}" in repr(held)
    assert cross_val_score(model, X, Y, cv=folds, scoring=scorer("rps")).mean() == pytest.approx(-expected)
    assert lz.compare([model], X, Y, cv=folds, n_jobs=1)["rps"].item() == pytest.approx(expected)
    assert "rps" not in lz.compare([model], X, Y.astype(str), cv=folds, n_jobs=1)
