"""Awkward and bad tables of features get the right answer, a notice, or a refusal."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

import latentzoo as lz
from tests.estimators.brute_force import write_out
from tests.estimators.support import (
    SHARES,
    UNIT,
    assert_probabilities,
    assert_same_answers,
    new_rows,
    noticed,
    refused,
    specimens,
    with_gaps,
)
from tests.zoo import GENERATIVE


def with_idle_columns(X):
    """The total comes first, so that dropping the last dependent column would be wrong."""
    idle = pd.DataFrame({"total": X["length"] + X["tint"], "site": 7.0, "note": "seen", "blank": np.nan})
    return pd.concat([idle, X], axis=1).assign(day=pd.Timestamp("2020-05-01"))


def smallest_variance(classifier, unit):
    """Over draws, occupied components and columns, as a share of each column's `unit` squared."""
    model = write_out(classifier)
    variance = np.diagonal(model.scale, axis1=2, axis2=3) / unit**2
    return variance[model.weight.sum(axis=1) > 0.01].min()


def test_idle_columns_are_left_out_with_a_notice_and_change_nothing(case):
    X, y = specimens()
    with pytest.warns(lz.DataNotice) as notices:
        classifier = case.brief().fit(with_idle_columns(X), y)
    assert {str(notice.message) for notice in notices} >= {
        "Column 'total' is left out: it follows exactly from 'length', 'tint'.",
        "Column 'site' is left out: it is constant.",
        "Column 'note' is left out: it is constant.",
        "Column 'blank' is left out: it is empty.",
        "Column 'day' is left out: it holds free text, identifiers or dates.",
    }
    expected = case.briefly_fitted.predict_proba(new_rows())
    assert_same_answers(classifier.predict_proba(with_idle_columns(new_rows())), expected)
    assert_same_answers(classifier.predict_proba(new_rows()), expected)


def test_a_clean_table_gets_no_notice(point):
    with warnings.catch_warnings():
        warnings.simplefilter("error", lz.DataNotice)
        warnings.simplefilter("error", lz.DataWarning)
        assert point.make().fit(*specimens()).n_features_in_ == 4


@pytest.mark.parametrize("copies", [1, 10])
def test_columns_that_are_dependent_only_for_lack_of_distinct_rows_are_kept(copies):
    X, y = np.random.default_rng(0).normal(size=(8, 12)), np.arange(8) % 2
    classifier = lz.GaussianClassifier(inference="em").fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert classifier.schema_.left_out == {}


def test_tied_values_collapse_no_component(generative):
    X, y = specimens()
    X["code"] = np.random.default_rng(3).integers(3, size=len(X))
    X.loc[y == "red", "tint"] = 0.0
    classifier = generative.make(kinds=None).fit(X, y)  # or the code would have a table
    assert smallest_variance(classifier, np.r_[UNIT, 1]) > 1e-3


def test_a_row_just_off_a_tied_value_keeps_its_class(case):
    X, y = specimens()
    X["code"] = np.random.default_rng(3).integers(3, size=len(X))
    X.loc[y == "red", "tint"] = 0.0
    classifier, red = case.brief().fit(X, y), X[y == "red"]
    nudged = classifier.predict_proba(red.assign(tint=0.02, code=red["code"] + 0.02))
    assert_same_answers(nudged, classifier.predict_proba(red), atol=0.05)


def test_repeated_rows_are_counted_and_collapse_nothing(case):
    X, y = specimens()
    rows = np.r_[np.arange(90), np.zeros(40, int)]
    with pytest.warns(lz.DataWarning, match="40 of 130 rows repeat an earlier row"):
        classifier = case.brief().fit(X.iloc[rows], y.iloc[rows])
    X_new, y_new = specimens(200, seed=1)
    assert log_loss(y_new, classifier.predict_proba(X_new)) < 0.8 * np.log(3)
    if case.name in GENERATIVE:
        assert smallest_variance(classifier, UNIT) > 1e-3


def test_more_columns_than_rows_beats_a_uniform_guess(case):
    rng = np.random.default_rng(0)
    y = np.arange(345) % 3
    X = 0.6 * rng.normal(size=(3, 60))[y] + rng.normal(size=(345, 60))
    classifier = case.make(draws=20, tune=20).fit(X[:45], y[:45])
    assert log_loss(y[45:], classifier.predict_proba(X[45:])) < np.log(3)


def test_a_missing_value_code_is_pointed_at(point):
    X, y = specimens()
    X.loc["tag17", "tint"] = -999
    with noticed("Column 'tint' has -999 in row tag17, apart from", lz.DataWarning):
        classifier = point.make().fit(X, y)
    assert_probabilities(classifier.predict_proba(X))


def test_two_missing_value_codes_do_not_hide_each_other():
    X, y = specimens()
    X.loc[["tag3", "tag8", "tag9"], "tint"] = [-999, 999, 999]
    with pytest.warns(lz.DataWarning) as caught:
        lz.GaussianClassifier(inference="em").fit(X, y)
    places = sorted(str(warning.message).partition(" is far")[0] for warning in caught)
    assert places == [
        "The value -999 in row tag3, column 'tint'",
        "The value 999 in row tag8, column 'tint' and 1 more",
    ]


def test_missing_cells_are_counted_and_their_rows_used(case):
    X, y = specimens()
    for column in range(4):  # no row is complete, so dropping incomplete rows would leave nothing
        X.iloc[column::4, column] = np.nan
    X.iloc[0] = np.nan
    with noticed("Missing cells: 93."):
        classifier = case.brief().fit(X, y)
    X_new, y_new = specimens(200, seed=1)
    assert log_loss(y_new, classifier.predict_proba(with_gaps(X_new, 0.1))) < 0.7 * np.log(3)


def test_a_wholly_empty_row_gets_the_class_prior(case):
    if case.has("calibrator"):
        pytest.skip("A calibrator is handed the member's class prior as a score like any other.")
    empty = new_rows().iloc[:1] * np.nan
    # The prior adds two rows to each class, and 80 draws leave a standard error of 0.006.
    assert_same_answers(case.fitted.predict_proba(empty), [SHARES], atol=0.03)
    assert_same_answers(
        case.fitted.predict_proba(empty, class_prior=[0.1, 0.2, 0.7]), [[0.1, 0.2, 0.7]], 1e-9
    )


def test_a_column_that_one_class_never_shows(case):
    X, y = specimens()
    X.loc[y == "red", "mass"] = np.nan
    X_new, y_new = specimens(200, seed=1)
    assert log_loss(y_new, case.brief().fit(X, y).predict_proba(X_new)) < 0.8 * np.log(3)


@pytest.mark.parametrize("distance", [50, 1e9, 1e300])
def test_a_far_row_has_finite_probabilities_and_is_novel(case, distance):
    far = new_rows().iloc[:3] + distance * UNIT * [[1, -1, 1, -1], [0, 0, 0, 1], [-1, np.nan, 0, 0]]
    table = case.fitted.predict_table(far)
    assert_probabilities(table.filter(like="p_").to_numpy())
    assert table["novel"].all()


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinity_is_refused_by_cell(point, value):
    X, y = specimens()
    X.loc["tag5", "mass"] = value
    with refused("infinity", "row tag5, column 'mass'"):
        point.make().fit(X, y)
    with refused("infinity", "row tag5, column 'mass'"):
        point.fitted.predict(X)
    with refused("infinity", "row 5, column 'x1'"):
        point.fitted.predict(X.to_numpy())


def test_columns_are_matched_by_name(case):
    X, classifier = new_rows(), case.fitted
    shuffled = X[["tint", "depth", "length", "mass"]].assign(remark="text", other=np.inf)
    np.testing.assert_array_equal(classifier.predict_proba(shuffled), classifier.predict_proba(X))
    with refused("lacks the column 'depth'"):
        classifier.predict(shuffled.drop(columns="depth"))
    with refused("more than one column named 'mass'"):
        classifier.predict(pd.concat([X, X["mass"]], axis=1))
    with refused("3 features", "4 features"):
        classifier.predict(X.to_numpy()[:, :3])
    with refused("text or dates", "'mass'"):
        classifier.predict(X.assign(mass="heavy"))


def test_a_stray_word_is_refused_by_cell(point):
    X, y = specimens()
    X = X.astype(object)
    X.loc["tag5", "mass"] = "lost"
    with refused("'mass'", "row tag5", "'lost'"):
        point.make().fit(X, y)
    with refused("'x1'", "row 5", "'lost'"):
        point.make().fit(X.to_numpy(), y)


def test_no_rows_are_refused(point):
    X, y = specimens()
    with refused("no rows"):
        point.make().fit(X.iloc[:0], y.iloc[:0])
    with refused("no rows"):
        point.fitted.predict(X.iloc[:0])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (np.ones((6, 2)), "no column of numbers or categories that varies"),
        (pd.DataFrame({"name": list("abcdef")}), "no column of numbers or categories that varies"),
        (pd.DataFrame(index=range(6)), "no column of numbers or categories that varies"),
        (np.arange(6.0), "Reshape"),
        (np.ones((6, 2, 2)), "dim 3"),
        (pd.DataFrame({"wave": np.arange(6) * 1j}), "'wave' is complex"),
        ([[1, 2], [3]] * 3, "not a table of numbers"),
        (sparse.eye_array(6), "toarray"),
        ("crabs.csv", "read_labelled"),
        ({"length": range(6)}, "DataFrame"),
    ],
)
def test_what_is_not_a_table_of_numbers_is_refused(table, cause):
    with refused(cause):
        lz.GaussianClassifier().fit(table, [0, 1] * 3)
