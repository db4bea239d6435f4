"""The three kernel methods against versions in explicit coordinates, and the paper's experiments."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Perceptron
from sklearn.metrics.pairwise import linear_kernel
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import OneClassSVM
from sklearn.utils.estimator_checks import check_estimator

from benchmarks import kernels as benchmark
from latentzoo import InputError
from latentzoo.kernels import (
    EnclosingHypersphere,
    InvariantKernel,
    KernelNeighborsClassifier,
    KernelPerceptron,
)

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(2, 40, 2))
y = rng.integers(3, size=40)


@pytest.mark.parametrize("kernel", [None, InvariantKernel(gamma=1e9), linear_kernel])
def test_neighbours_are_the_ordinary_ones_under_an_ordinary_kernel(kernel):
    found = KernelNeighborsClassifier(kernel, 3).fit(X, y).predict_proba(NEW)
    np.testing.assert_allclose(found, KNeighborsClassifier(3).fit(X, y).predict_proba(NEW))


def test_neighbours_under_the_quadratic_kernel_are_those_of_its_features():
    def features(rows):
        extended = np.column_stack([np.ones(len(rows)), rows])
        return np.einsum("ij,ik->ijk", extended, extended).reshape(len(rows), -1)

    model = KernelNeighborsClassifier(InvariantKernel(None, "polynomial", 1, degree=2)).fit(X, y)
    expected = KNeighborsClassifier(1).fit(features(X), y).predict(features(NEW))
    np.testing.assert_array_equal(model.predict(NEW), expected)


def test_the_dual_perceptron_is_the_primal_one():
    with pytest.warns(ConvergenceWarning):
        dual = KernelPerceptron(linear_kernel, max_iter=7).fit(X, y)
    primal = Perceptron(fit_intercept=False, shuffle=False, max_iter=7, tol=None).fit(X, y)
    np.testing.assert_allclose(dual.decision_function(NEW), primal.decision_function(NEW), atol=1e-10)


def test_the_perceptron_keeps_to_novikoffs_bound():
    model = KernelPerceptron(linear_kernel).fit(X, X[:, 0] > 0)
    assert model.converged_ and model.score(X, X[:, 0] > 0) == 1
    assert 0 < model.n_updates_ <= (X**2).sum(axis=1).max() / (X[:, 0] ** 2).min()


def test_the_sphere_round_a_right_triangle_has_the_hypotenuse_as_diameter():
    rows = np.array([[0, 0], [3, 0], [0, 4], [1, 1]]) + 10
    sphere = EnclosingHypersphere(linear_kernel, nu=0).fit(rows)
    assert sphere.radius_ == pytest.approx(2.5, abs=1e-5)
    np.testing.assert_allclose(sphere.dual_coef_ @ sphere.support_vectors_, [11.5, 12], atol=1e-5)
    assert (sphere.predict(rows) == 1).all()


def test_the_soft_sphere_solves_the_primal_problem():
    def cost(sphere):
        return sphere[2] + np.maximum(((X - sphere[:2]) ** 2).sum(axis=1) - sphere[2], 0).mean() / 0.21

    model = EnclosingHypersphere(InvariantKernel(base="linear"), nu=0.21).fit(X)
    ours = np.r_[model.dual_coef_ @ model.support_vectors_, model.radius_**2]
    assert cost(ours) <= minimize(cost, [0, 0, 1], method="Nelder-Mead", tol=1e-9).fun + 1e-6
    assert 0 < (model.predict(X) == -1).mean() <= 0.21


def test_under_the_rbf_kernel_the_sphere_is_the_one_class_svm():
    svm = OneClassSVM(gamma=0.5, nu=0.3, tol=1e-8).fit(X)
    found = EnclosingHypersphere(nu=0.3).fit(X).decision_function(NEW)
    np.testing.assert_allclose(found, 2 * svm.decision_function(NEW) / svm.dual_coef_.sum(), atol=1e-5)


def test_a_sphere_round_identical_rows_holds_only_them():
    sphere = EnclosingHypersphere().fit(np.ones((5, 2)))
    assert sphere.predict([[1, 1], [1, 2]]).tolist() == [1, -1]


@pytest.mark.parametrize(
    "experiment", [benchmark.stripes, benchmark.sine_curve, benchmark.rings, benchmark.wedges]
)
def test_the_papers_experiments_show_its_direction_of_effect(experiment):
    for results in benchmark.repeat(experiment).values():
        plain, invariant = results.mean(axis=0)
        assert len(results) == 20 and invariant < plain


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KernelNeighborsClassifier(n_neighbors=151), "150 rows"),
        (KernelNeighborsClassifier(n_neighbors=True), "n_neighbors must be .* not True"),
        (KernelPerceptron(max_iter=True), "max_iter must be .* not True"),
        (EnclosingHypersphere(nu=False), "nu must be .* not False"),
        (KernelNeighborsClassifier("rbf"), "must be a function"),
        (KernelPerceptron(lambda A, B: A), "whole Gram matrix"),
        (KernelPerceptron(max_iter=0), "max_iter"),
        (EnclosingHypersphere(nu=1), "nu"),
    ],
)
def test_bad_settings_are_refused(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*load_iris(return_X_y=True))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model", [KernelNeighborsClassifier(), KernelPerceptron(max_iter=20), EnclosingHypersphere(nu=0.3)]
)
def test_scikit_learn_contract(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []
