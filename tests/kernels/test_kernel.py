"""The paper's propositions, the kernel's place in scikit-learn, and its refusals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import latentzoo as lz
from benchmarks.kernels import peak_memory_ratio, polar
from latentzoo.kernels import (
    Continuous,
    Discrete,
    DynamicTimeWarping,
    InvariantKernel,
    Reflection,
    Rotation,
    Scaling,
    Shift,
    TangentDistance,
    check_definiteness,
    check_triangle_inequality,
)

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(30, 2)), rng.normal(size=(7, 2))
ORDINARY = {
    "rbf": rbf_kernel,
    "linear": linear_kernel,
    "polynomial": polynomial_kernel,
    "negative_distance": lambda A, B: -cdist(A, B),
}


@pytest.mark.parametrize("base", ORDINARY)
@pytest.mark.parametrize("steps", [None, [], Rotation(0, 0), Scaling(1, 1), Discrete(np.copy)])
def test_the_identity_alone_gives_the_ordinary_kernel(steps, base):
    np.testing.assert_allclose(InvariantKernel(steps, base)(X, Y), ORDINARY[base](X, Y), atol=1e-12)


@pytest.mark.parametrize(
    ("steps", "n_features"),
    [
        (Shift([1, 2]), 2),
        (Rotation(), 2),
        (Reflection(), 2),
        (Scaling(), 2),
        ([Reflection(), Rotation(-1, 1)], 2),
        ([Rotation(-1, 1), Shift([1, 0], -1, 1)], 2),
        (TangentDistance((5, 5)), 25),
        (DynamicTimeWarping(), 9),
    ],
)
def test_a_growing_penalty_leads_to_the_ordinary_kernel(steps, n_features):
    A, B = np.random.default_rng(1).normal(size=(2, 4, n_features))
    path = np.array([InvariantKernel(steps, penalty=penalty).distances(A, B) for penalty in (0, 0.1, 1, 1e6)])
    assert np.diff(path, axis=0).min() > -1e-7
    assert path[0].sum() < path[1].sum() < path[-1].sum()
    for base, ordinary in ORDINARY.items():
        np.testing.assert_allclose(InvariantKernel(steps, base, penalty=1e6)(A, B), ordinary(A, B), atol=1e-9)


@pytest.mark.parametrize(("base", "peak"), [("rbf", 1), ("negative_distance", 0)])
@pytest.mark.parametrize(
    ("step", "reached", "beyond"),
    [
        (Shift([1, 0], -0.2, 0.5), [[1.7, 0], [0.3, 0], [1.2, 0]], [[1.8, 0]]),
        (Rotation(-0.2, 0.5), polar(1, np.array([0.7, -0.7, 0.1])), polar(1, np.array([0.8]))),
        (Scaling(0.5, 1.5), [[3, 0], [1 / 3, 0], [2, 0]], [[3.2, 0]]),
    ],
)
def test_the_kernel_is_constant_over_one_transformation_and_one_inverse(step, reached, beyond, base, peak):
    kernel = InvariantKernel(step, base)
    np.testing.assert_allclose(kernel(reached, [[1, 0]]), peak, atol=1e-12)
    assert kernel(beyond, [[1, 0]]) < peak - 1e-3


@pytest.mark.parametrize("base", ORDINARY)
@pytest.mark.parametrize(
    ("group", "move"),
    [
        (Shift([1, 2]), lambda rows, a: rows + np.outer(a, [1, 2])),
        (Rotation(), lambda rows, a: polar(np.linalg.norm(rows, axis=1), a)),
        (Reflection(), lambda rows, a: rows * np.column_stack([np.sign(a), np.ones(len(a))])),
        ([Reflection(0), Reflection(1)], lambda rows, a: rows * np.sign([a, np.roll(a, 1)]).T),
    ],
)
def test_a_group_gives_total_invariance(group, move, base):
    amounts = np.random.default_rng(1).normal(size=37)
    kernel = InvariantKernel(group, base)
    np.testing.assert_allclose(kernel(move(X, amounts[:30]), move(Y, amounts[30:])), kernel(X, Y), atol=1e-10)


@pytest.mark.parametrize("base", ORDINARY)
def test_whole_lines_give_definite_kernels_and_bounded_shifts_do_not(base):
    whole, bounded = InvariantKernel(Shift([1, 2]), base), InvariantKernel(Shift([1, 2], -0.3, 0.3), base)
    assert check_triangle_inequality(whole.distances(X)).holds
    assert check_definiteness(whole(X)).conditionally_positive_definite
    assert check_definiteness(whole(X)).positive_definite == (base != "negative_distance")
    assert not check_triangle_inequality(bounded.distances(X)).holds
    assert not check_definiteness(bounded(X)).conditionally_positive_definite


def test_the_settings_of_each_base():
    found = InvariantKernel(None, "polynomial", 0.3, degree=2, origin=[1, 2])(X, Y)
    np.testing.assert_allclose(found, polynomial_kernel(X - [1, 2], Y - [1, 2], degree=2, gamma=0.3))
    np.testing.assert_allclose(InvariantKernel(None, "negative_distance", beta=0.5)(X), -(cdist(X, X) ** 0.5))
    np.testing.assert_array_equal(InvariantKernel(None, "negative_distance", beta=0)(X), np.eye(30) - 1)


@pytest.mark.parametrize("base", ORDINARY)
def test_every_route_gives_the_same_values(base):
    kernel = InvariantKernel(Rotation(-0.4, 0.2), base, gamma=0.7, penalty=0.1)
    gram, saved = kernel(X, Y), kernel.distances(X, Y)
    np.testing.assert_allclose(kernel.from_distances(saved, X, Y), gram, atol=1e-12)
    np.testing.assert_array_equal(saved, kernel.distances(X, Y))
    np.testing.assert_allclose(kernel(Y, X).T, gram, atol=1e-12)
    np.testing.assert_allclose(kernel.diag(X), np.diag(kernel(X)))
    np.testing.assert_array_equal(kernel(X), kernel(X).T)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(kernel))(pd.DataFrame(X), Y.tolist()), gram)
    assert kernel(X[3], Y[4]) == pytest.approx(gram[3, 4])


def test_integer_pixels_do_not_wrap_round():
    pixels = np.array([[0, 255], [255, 0]], dtype=np.uint8)
    assert InvariantKernel().distances(pixels)[0, 1] == pytest.approx(255 * np.sqrt(2))


def test_a_function_that_works_in_place_changes_no_data():
    def push(rows, amounts):
        rows[:, 0] += amounts
        return rows

    rows = Y.copy()
    found = InvariantKernel(Continuous(push, -1, 1))(rows)
    np.testing.assert_array_equal(rows, Y)
    np.testing.assert_allclose(found, InvariantKernel(Shift([1, 0], -1, 1))(Y), atol=1e-9)


def test_estimators_see_only_the_invariant():
    radii = np.linalg.norm(X, axis=1, keepdims=True)
    y = radii[:, 0] > 1
    kernel = InvariantKernel(Rotation(), gamma=0.5)
    for ours, plain in [
        (SVC(kernel=kernel), SVC(gamma=0.5)),
        (lz.LeastSquaresSVC(kernel=kernel), lz.LeastSquaresSVC(gamma=0.5)),
    ]:
        expected = plain.fit(radii, y).decision_function(radii)
        np.testing.assert_allclose(ours.fit(X, y).decision_function(-X), expected, atol=1e-6)
    np.testing.assert_allclose(
        KernelPCA(2, kernel=kernel).fit(X).transform(-X[:4]),
        KernelPCA(2, kernel="rbf", gamma=0.5).fit(radii).transform(radii[:4]),
        atol=1e-9,
    )
    grid = {"kernel__transformations": [Shift([1, 0]), Rotation()], "kernel__gamma": [0.5, 2]}
    best = GridSearchCV(SVC(kernel=kernel), grid, cv=3).fit(X, y).best_params_
    assert best["kernel__transformations"] == Rotation()


@pytest.mark.parametrize("base", ["rbf", "polynomial"])
def test_a_large_matrix_needs_little_more_than_its_own_memory(base):
    A, B = np.random.default_rng(1).normal(size=(2, 2000, 2))
    assert peak_memory_ratio(InvariantKernel(Rotation(-1, 1), base), A, B) < 1.5


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Rotation(1, -1), "empty"),
        (lambda: Rotation(0.1, 1), "must include 0"),
        (lambda: Rotation(-90, 90), "radians"),
        (lambda: Rotation(np.nan, 1), "a number"),
        (lambda: Rotation(plane=(1, 1)), "two different"),
        (lambda: Shift([0, 0]), "zero"),
        (lambda: Shift([[1, 0]]), "vector"),
        (lambda: Scaling(0, 2), "positive"),
        (lambda: Scaling(2, 3), "must include 1"),
        (lambda: Continuous(np.add, -np.inf, 1), "finite"),
        (lambda: Scaling(True, 2), "not True"),
        (lambda: Reflection(True), "not True"),
        (lambda: DynamicTimeWarping(window=True), "not True"),
        (lambda: InvariantKernel(degree=True)(X), "degree must be .* not True"),
        (lambda: InvariantKernel(gamma=True)(X), "gamma must be .* not True"),
        (lambda: InvariantKernel(penalty=True)(X), "penalty must be .* not True"),
        (lambda: Discrete(), "one or more"),
        (lambda: TangentDistance((3, 3)), "fewer tangents"),
        (lambda: TangentDistance((8, 8), ["twist"]), "names from"),
        (lambda: DynamicTimeWarping(-1), "window"),
        (lambda: InvariantKernel(Shift([1, 0, 0]))(X), "3 entries.*2 columns"),
        (lambda: InvariantKernel(Rotation())(np.eye(3)), "plane="),
        (lambda: InvariantKernel(Reflection(2))(X), "column 2"),
        (lambda: InvariantKernel(TangentDistance((8, 8)))(X), "64 pixels"),
        (lambda: InvariantKernel(np.abs)(X), "Wrap a function"),
        (lambda: InvariantKernel(Discrete(np.transpose))(X), "transpose has shape"),
        (lambda: InvariantKernel(Discrete(lambda rows: rows * np.nan))(X), "finite"),
        (lambda: InvariantKernel(Continuous(lambda rows, a: rows + 1, -1, 1))(X), "unchanged"),
        (lambda: InvariantKernel([Shift([1, 0]), Rotation()])(X), "whole line"),
        (lambda: InvariantKernel([DynamicTimeWarping(), Reflection()])(X), "must come last"),
        (lambda: InvariantKernel([Rotation()] * 4, resolution=100)(X), "GB.*resolution"),
        (lambda: InvariantKernel()(np.zeros((10**6, 1))), "GB"),
        (lambda: InvariantKernel()(X, np.eye(3)), "2 columns and Y has 3"),
        (lambda: InvariantKernel()(X[0], Y), "shape"),
        (lambda: InvariantKernel()(X[:0]), "shape"),
        (lambda: InvariantKernel()([[0, 1], [np.nan, 2]]), r"X\[1, 0\] is nan"),
        (lambda: InvariantKernel()([["a", "b"]]), "real numbers"),
        (lambda: InvariantKernel()(pd.DataFrame(X), pd.DataFrame(X)[[1, 0]]), "same order"),
        (lambda: InvariantKernel(base="cubic")(X), "base"),
        (lambda: InvariantKernel(gamma=-1)(X), "gamma"),
        (lambda: InvariantKernel(penalty=-1)(X), "penalty"),
        (lambda: InvariantKernel(beta=3)(X), "beta"),
        (lambda: InvariantKernel(base="linear", origin=[0])(X), "origin"),
        (lambda: InvariantKernel(base="polynomial", degree=999)(X), "overflows"),
        (lambda: InvariantKernel().from_distances(cdist(X, Y)), "default gamma"),
        (lambda: InvariantKernel().from_distances(cdist(X, Y), Y, X), "shape"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(lz.InputError, match=message):
        attempt()
