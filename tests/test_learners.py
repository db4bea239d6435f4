"""The least-squares SVM against its defining linear system and scikit-learn's ridge classifier."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_circles
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import KernelCenterer, scale
from sklearn.utils.estimator_checks import check_estimator

import latentzoo as lz

X, y = load_iris(return_X_y=True)


def bordered_margins(gram, targets, C):
    ones = np.ones((len(gram), 1))
    system = np.block([[np.zeros((1, 1)), ones.T], [ones, gram + np.eye(len(gram)) / C]])
    solution = np.linalg.solve(system, np.r_[0, targets])
    return gram @ solution[1:] + solution[0]


def test_each_task_solves_the_defining_system():
    margins = lz.LeastSquaresSVC(3.0, gamma=0.4).fit(X, y).decision_function(X)
    for label in range(3):
        expected = bordered_margins(rbf_kernel(X, gamma=0.4), np.where(y == label, 1, -1), 3.0)
        np.testing.assert_allclose(margins[:, label], expected, atol=1e-9)


def test_a_conditionally_positive_definite_kernel_solves_the_system():
    model = lz.LeastSquaresSVC(3.0, kernel=lambda A, B: -cdist(A, B)).fit(X, y == 1)
    expected = bordered_margins(-cdist(X, X), np.where(y == 1, 1, -1), 3.0)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-9)


@pytest.mark.parametrize("labels", [y, y == 1])
def test_the_linear_kernel_is_ridge_regression(labels):
    ours = lz.LeastSquaresSVC(0.5, kernel="linear").fit(X + 1e6, labels).decision_function(X + 1e6)
    np.testing.assert_allclose(ours, RidgeClassifier(2.0).fit(X, labels).decision_function(X), atol=1e-7)


def test_a_precomputed_kernel_survives_cross_validation():
    def margins(model, data):
        return cross_val_predict(model, data, y, method="decision_function")

    np.testing.assert_allclose(
        margins(lz.LeastSquaresSVC(kernel="precomputed"), rbf_kernel(X, gamma=0.4)),
        margins(lz.LeastSquaresSVC(gamma=0.4), X),
        atol=1e-7,
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_search_ignores_units(kernel):
    model = lz.LeastSquaresSVC(kernel=kernel)
    expected = model.fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.fit(1e3 * X, y).decision_function(1e3 * X), expected, atol=1e-6)


def test_the_search_learns_a_curved_boundary():
    rows, labels = make_circles(400, noise=0.1, factor=0.4, random_state=0)
    assert lz.LeastSquaresSVC().fit(rows[:100], labels[:100]).score(rows[100:], labels[100:]) > 0.97


def test_an_indefinite_kernel_is_fitted_on_its_positive_part():
    gram = KernelCenterer().fit_transform(np.tanh(scale(X) @ scale(X).T))
    values, vectors = np.linalg.eigh(gram)
    singular_C = -1 / values[0]
    expected = bordered_margins(vectors * values.clip(0) @ vectors.T, np.where(y == 1, 1, -1), singular_C)
    model = lz.LeastSquaresSVC(singular_C, kernel="precomputed").fit(gram, y == 1)
    np.testing.assert_allclose(model.decision_function(gram), expected, atol=1e-7)


def test_a_class_of_one_row_keeps_its_column():
    assert lz.LeastSquaresSVC().fit(X[:101], y[:101]).decision_function(X).shape == (150, 3)


@pytest.mark.parametrize(
    ("settings", "data", "labels", "message"),
    [
        ({"C": 0}, X, y, "C must be"),
        ({"C": True}, X, y, 'C must be a number above 0, or "auto", not True'),
        ({"gamma": True}, X, y, "gamma must be .* not True"),
        ({"gamma": "scale"}, X, y, "gamma must be"),
        ({"kernel": "cubic"}, X, y, "kernel must be"),
        ({"kernel": lambda A, B: 1.0}, X, y, "whole Gram matrix"),
        ({"kernel": "precomputed"}, X, y, "square"),
        ({"kernel": "precomputed"}, np.triu(X @ X.T), y, "symmetric"),
        ({}, X[:50], y[:50], "one class"),
    ],
)
def test_bad_input_is_refused(settings, data, labels, message):
    with pytest.raises(lz.InputError, match=message):
        lz.LeastSquaresSVC(**settings).fit(data, labels)


def test_scikit_learn_contract():
    results = check_estimator(lz.LeastSquaresSVC(C=10.0, gamma=0.5), on_fail=None, on_skip=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []
