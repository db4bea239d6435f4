"""Awkward and bad labels get the right answer, a notice, or a refusal."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import latentzoo as lz
from tests.estimators.support import (
    CLASSES,
    assert_probabilities,
    assert_same_answers,
    new_rows,
    noticed,
    refused,
    specimens,
)

WORDS = ["a", "b", None, "a", "b", "a"]
NUMBERS = [1, 2, None, 1, 2, 1]
TRUTHS = [False, True, None, False, True, False]


def with_few_red(n_red):
    X, y = specimens()
    kept = (y != "red") | ((y == "red").cumsum() <= n_red)
    return X[kept], y[kept]


@pytest.mark.parametrize("n_red", [1, 5])
@pytest.mark.filterwarnings("ignore::latentzoo.DataWarning")
def test_a_tiny_class_borrows_its_spread(case, n_red):
    X, y = with_few_red(n_red)
    classifier = case.make().fit(X, y)
    X_new, y_new = specimens(200, seed=1)
    red = classifier.predict_proba(X_new)[:, 2]
    # A class collapsed on to its few rows would give new red rows no more than it gives the others.
    assert red[y_new == "red"].mean() > 3 * red[y_new != "red"].mean()
    assert red[y_new == "red"].mean() > n_red / len(y)


@pytest.mark.filterwarnings("ignore::latentzoo.DataWarning")
def test_a_class_of_one_row_has_wide_intervals(sampled):
    if sampled.has("calibrator"):
        pytest.skip("These intervals hold the calibrator's doubt alone, and one row cannot be held out.")
    X_new, y_new = specimens(200, seed=1)

    def doubt(classifier):
        red = classifier.predict_draws(X_new[y_new == "red"]).sel(label="red")
        lower, upper = np.log(red.quantile([0.05, 0.95], ("chain", "draw")))
        return float((upper - lower).median())

    assert doubt(sampled.make().fit(*with_few_red(1))) > 2 * doubt(sampled.fitted)


def test_missing_labels_are_counted(case):
    X, y = specimens()
    y = y.astype(object)
    y.iloc[:20] = [None, np.nan, "", "  ", pd.NA] * 4
    with noticed("Rows without a label: 20 of 90."):
        classifier = case.brief().fit(X, y)
    assert classifier.classes_.tolist() == CLASSES
    assert_probabilities(classifier.predict_proba(X))


def test_unlabelled_rows_are_used(generative):
    """Labelled rows in equal numbers cannot show the class shares. Only the unlabelled ones can.

    A mixture may put other classes in a cluster, up to about two rows in as many as are labelled there.
    """
    numbers = np.r_[np.repeat([0, 1, 2], 150), np.repeat([0, 1, 2], [900, 100, 50])]
    X = 8.0 * numbers[:, None] + np.random.default_rng(0).normal(size=(1500, 3))
    classifier = generative.make().fit(X, [*numbers[:450], *[None] * 1050])
    assert_same_answers(classifier.predict_proba([[np.nan] * 3]), [np.bincount(numbers) / 1500], atol=0.03)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (WORDS, ["a", "b"]),
        (["a", "b", np.nan, "a", "b", "a"], ["a", "b"]),
        (np.array(["a", "b", "", "a", "b", "a"]), ["a", "b"]),
        (pd.Series(WORDS, dtype="string"), ["a", "b"]),
        (pd.Series(WORDS, dtype="string[pyarrow]"), ["a", "b"]),
        (pd.Categorical(WORDS, ["z", "b", "a"]), ["a", "b"]),
        (pd.Series(NUMBERS, dtype="Int64"), [1, 2]),
        (pd.array(NUMBERS, dtype="Int64"), [1, 2]),
        (pd.Series(pd.Categorical(NUMBERS, [2, 1, 9])), [1, 2]),
        (pd.Categorical(NUMBERS, [2, 1, 9]), [1, 2]),
        (pd.Series(TRUTHS, dtype="boolean"), [False, True]),
        (np.array(NUMBERS, dtype=float), [1.0, 2.0]),
        (np.ma.masked_equal([1, 2, -1, 1, 2, 1], -1), [1, 2]),
        (pl.Series(WORDS), ["a", "b"]),
        (pl.Series(WORDS, dtype=pl.Enum(["z", "b", "a"])), ["a", "b"]),
        (pl.Series(NUMBERS), [1, 2]),
        (pl.Series(TRUTHS), [False, True]),
    ],
)
def test_labels_of_any_container_keep_their_type_and_their_gaps(y, classes):
    X = np.array([[0.0], [5.0], [4.5], [0.5], [5.5], [1.0]])
    classifier = lz.GaussianClassifier(inference="em").fit(X, y)
    assert repr(classifier.classes_.tolist()) == repr(classes)
    assert classifier.schema_.n_unlabelled == 1
    assert classifier.predict(X).tolist() == [classes[k] for k in (0, 1, 1, 0, 1, 0)]
    assert classifier.score(X, y) == 1


def test_unused_category_levels_are_dropped(costly):
    X, y = specimens()
    classifier = costly.brief().fit(X, y.astype(pd.CategoricalDtype(["red", "violet", "green", "blue"])))
    assert classifier.classes_.tolist() == CLASSES
    assert_same_answers(classifier.predict_proba(new_rows()), costly.briefly_fitted.predict_proba(new_rows()))


def test_labels_that_differ_only_in_case_are_merged_unless_they_are_declared(point):
    X, y = specimens()
    with noticed("reading 'Blue ' as 'blue'"):
        assert point.make().fit(X, y.replace("green", "Blue ")).classes_.tolist() == ["blue", "red"]
    with noticed("look alike are kept apart: 'Blue ' and 'blue'", lz.DataWarning):
        classifier = point.make().fit(X, y.replace("green", "Blue ").astype("category"))
    assert classifier.classes_.tolist() == ["Blue ", "blue", "red"]


def test_indexes_that_disagree_are_refused(point):
    X, y = specimens()
    with refused("X and y have different pandas indexes"):
        point.make().fit(X, y.iloc[::-1])
    with refused("X and sample_weight have different pandas indexes"):
        point.make().fit(X, y, pd.Series(np.ones(len(X))))
    with refused("X and y have different pandas indexes"):
        point.fitted.score(X, y.iloc[::-1])


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (["blue"] * 90, "only one class, 'blue'"),
        (["blue"] * 45 + [None] * 45, "only one class, 'blue'"),
        ([None] * 90, "no labelled rows"),
        (np.linspace(0, 1, 90), "continuous"),
        (np.arange(90), "a measurement or an identifier"),
        (["blue", 1] * 45, "int and str"),
        ([0, 1] * 44, "90 rows and y has 88"),
        (np.eye(2)[[0, 1] * 45], "one label for each row"),
        (None, "y is None"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_column_of_classes_is_refused(point, y, cause):
    with refused(cause):
        point.make().fit(specimens()[0], y)


def test_score_is_the_weighted_accuracy_over_the_labelled_rows(point):
    X, y = specimens(40, seed=1)
    weight, right = np.arange(40.0), point.fitted.predict(X) == y
    given = y.mask(np.arange(40) < 10)
    assert point.fitted.score(X, given, weight) == pytest.approx(np.average(right[10:], weights=weight[10:]))
    with refused("labels such as 0"):
        point.fitted.score(X, np.zeros(40, int))
