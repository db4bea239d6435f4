"""Every way of computing the invariant distance, against brute force or another package."""

import sys
from itertools import product

import numpy as np
import pytest
from scipy import ndimage
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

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
)

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 5, 2))
CENTER = np.array([0.3, -0.2])


def distances(steps, penalty=0, left=X, right=Y):
    return InvariantKernel(steps, penalty=penalty).distances(left, right)


def brute_force(choices, penalty):
    """The definition itself, over a list of (map of rows, cost)."""
    costs = penalty * np.array([cost for _, cost in choices])
    left, right = (np.stack([move(rows) for move, _ in choices], axis=1) for rows in (X, Y))
    return np.array([[(cdist(x, y) + costs + costs[:, None]).min() for y in right] for x in left])


def along(move, low, high, n=401):
    return [(lambda rows, a=a: move(rows, a), abs(a)) for a in np.r_[0, np.linspace(low, high, n)]]


def then(first, second):
    return [(lambda rows, f=f, g=g: g(f(rows)), a + b) for (f, a), (g, b) in product(first, second)]


def turn(rows, a):
    return rows @ np.array([[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]])


def slide(rows, a):
    return rows + a * np.array([1, 2])


def grow(rows, a):
    return CENTER + (1 + a) * (rows - CENTER)


def wave(rows, a):
    return np.column_stack([rows[:, 0] + a, rows[:, 1] + np.sin(rows[:, 0] + a) - np.sin(rows[:, 0])])


STAY = (lambda rows: rows, 0)
MIRROR = [STAY, (lambda rows: rows * [-1, 1], 1)]
CASES = {
    "bounded shift": (Shift([1, 2], -0.1, 0.4), along(slide, -0.1, 0.4)),
    "line": (Shift([1, 2]), along(slide, -1.5, 1.5)),
    "rotation": (Rotation(-0.2, 0.7), along(turn, -0.2, 0.7)),
    "any rotation": (Rotation(center=CENTER), along(lambda x, a: turn(x - CENTER, a) + CENTER, -1.6, 1.6)),
    "scaling": (Scaling(0.6, 1.3, center=CENTER), along(grow, -0.4, 0.3)),
    "reflection": (Reflection(), MIRROR),
    "slant mirror": (Reflection([1, -1], center=[1, 0]), [STAY, (lambda x: x[:, ::-1] + [1, -1], 1)]),
    "own function": (Continuous(wave, -1, 1), along(wave, -1, 1)),
    "own maps": (Discrete(np.abs, np.sin), [STAY, (np.abs, 1), (np.sin, 1)]),
    "mirror, shift": ([Reflection(), Shift([1, 2], 0, 0.3)], then(MIRROR, along(slide, 0, 0.3, 201))),
    "shift, mirror": ([Shift([1, 2], 0, 0.3), Reflection()], then(along(slide, 0, 0.3, 201), MIRROR)),
    "turn, shift": (
        [Rotation(0, 0.2), Shift([1, 2], 0, 0.1)],
        then(along(turn, 0, 0.2, 21), along(slide, 0, 0.1, 21)),
    ),
}


@pytest.mark.parametrize("penalty", [0, 0.2, 1.5])
@pytest.mark.parametrize("case", CASES)
def test_the_distance_is_the_least_over_all_transformations(case, penalty):
    steps, choices = CASES[case]
    excess = brute_force(choices, penalty) - distances(steps, penalty)
    assert excess.min() > -1e-6
    assert excess.max() < 0.01  # the brute-force grid's own coarseness


@pytest.mark.parametrize("penalty", [0, 0.3, 2])
@pytest.mark.parametrize("step", [Shift([1, 2], -0.5, 0.2), Rotation(-0.5, 0.3), Rotation()])
def test_the_search_meets_the_closed_form_from_above(step, penalty):
    rows = np.random.default_rng(1).normal(size=(2, 25, 2))
    excess = distances(Continuous(step.move, *step.bounds), penalty, *rows) - distances(step, penalty, *rows)
    assert excess.min() > -1e-12
    assert np.quantile(excess, 0.99) < 1e-6
    assert excess.max() < np.linalg.norm(rows, axis=-1).max() * (step.high - step.low) / 32


def test_whole_lines_are_projected_out():
    left, right = np.random.default_rng(1).normal(size=(2, 6, 3))
    lines = [Shift([1, 0, 0]), Shift([1e-9, 1e-9, 0]), Shift([2, 0, 0])]
    np.testing.assert_allclose(distances(lines, 0, left, right), cdist(left[:, 2:], right[:, 2:]), atol=1e-12)


def test_a_final_line_is_projected_out_of_a_search():
    heights = np.stack([turn(np.vstack([X, Y]), a)[:, 1] for a in np.linspace(-0.3, 0.3, 2001)])
    gaps = heights.min(axis=0)[:, None] - heights.max(axis=0)
    expected = np.maximum(np.maximum(gaps, gaps.T), 0)[:5, 5:]
    np.testing.assert_allclose(distances([Rotation(-0.3, 0.3), Shift([1, 0])]), expected, atol=1e-6)


def test_penalised_lines_compose():
    np.testing.assert_allclose(distances([Shift([1, 2])] * 2, 0.4), distances(Shift([1, 2]), 0.4), atol=1e-8)


def test_rotation_leaves_other_columns_alone():
    left, right = np.insert(X, 1, 3, axis=1), np.insert(Y, 1, 0, axis=1)
    found = distances(Rotation(-0.3, 0.3, plane=(0, 2)), 0, left, right)
    np.testing.assert_allclose(found, np.hypot(distances(Rotation(-0.3, 0.3)), 3))


@pytest.mark.parametrize("penalty", [0, 0.3])
@pytest.mark.parametrize("step", [Rotation(-1, 1), Scaling(), Reflection()])
def test_a_row_at_the_fixed_point(step, penalty):
    lengths = np.linalg.norm(X, axis=1)
    expected = np.minimum(lengths, (lengths + penalty) / 2) if isinstance(step, Scaling) else lengths
    found = distances(step, penalty, np.vstack([X, [0, 0]]), np.zeros((1, 2)))
    np.testing.assert_allclose(found[:, 0], np.r_[expected, 0], atol=1e-8)


def test_close_rows_far_from_the_origin_keep_their_distance():
    rows = np.vstack([1e6 + 1e-3 * X, -1e6 + 1e-3 * Y])
    np.testing.assert_allclose(distances(None, 0, rows, rows), cdist(rows, rows), rtol=1e-9)


def test_tiles_join_up():
    rows = np.random.default_rng(1).normal(size=(600, 2))
    radii = np.linalg.norm(rows, axis=1, keepdims=True)
    kernel = InvariantKernel(Rotation())
    np.testing.assert_allclose(kernel.distances(rows), cdist(radii, radii), atol=1e-9)
    np.testing.assert_allclose(kernel.distances(rows[:300], rows), cdist(radii[:300], radii), atol=1e-9)


IMAGES = ndimage.gaussian_filter(rng.normal(size=(6, 6, 7)), 1, axes=(1, 2)).reshape(6, -1)


@pytest.mark.parametrize("penalty", [0, 0.05, 0.3])
def test_tangent_distance_minimises_its_definition(penalty):
    step = TangentDistance((6, 7))
    tangents = step.tangent_vectors(IMAGES)
    found = distances(step, penalty, IMAGES[:2], IMAGES[2:4])
    for i, j in np.ndindex(2, 2):
        both, gap = np.vstack([tangents[i], tangents[j + 2]]).T, IMAGES[i] - IMAGES[j + 2]

        def value(amounts, both=both, gap=gap):
            return np.linalg.norm(gap - both @ amounts) + penalty * np.linalg.norm(amounts)

        assert found[i, j] == pytest.approx(minimize(value, np.linalg.lstsq(both, gap)[0]).fun, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "matrix", "offset"),
    [
        ("horizontal", [[0, 0], [0, 0]], [0, 5]),
        ("vertical", [[0, 0], [0, 0]], [5, 0]),
        ("rotation", [[0, -1], [1, 0]], [0, 0]),
        ("scaling", [[1, 0], [0, 1]], [0, 0]),
        ("stretch", [[1, 0], [0, -1]], [0, 0]),
        ("shear", [[0, 1], [1, 0]], [0, 0]),
    ],
)
def test_each_tangent_absorbs_its_own_deformation(name, matrix, offset):
    def picture(amount):
        pixels = np.indices((25, 31)).reshape(2, -1).T - [12, 15]
        moved = pixels + amount * (pixels @ np.transpose(matrix) + offset)
        return np.exp(-(((moved - [2, -3]) / [4, 6]) ** 2).sum(axis=1))[None]

    pair = picture(0), picture(0.03)
    assert distances(TangentDistance((25, 31), [name], smoothing=0), 0, *pair) < 0.05 * distances(
        None, 0, *pair
    )
    assert distances(TangentDistance((25, 31), ["thickness"]), 0, *pair) > 0.3 * distances(None, 0, *pair)


def test_the_thickness_tangent_absorbs_a_wider_stroke():
    radius = np.hypot(*(np.indices((25, 25)) - 12)).reshape(1, -1)
    pair = np.tanh((6 - radius) / 3), np.tanh((6.2 - radius) / 3)
    assert distances(TangentDistance((25, 25), ["thickness"]), 0, *pair) < 0.05 * distances(None, 0, *pair)


@pytest.mark.parametrize("penalty", [0, 0.1])
def test_blank_and_equal_images(penalty):
    blank = np.zeros((1, 42))
    step = TangentDistance((6, 7))
    assert distances(step, penalty, blank, blank + 1) == pytest.approx(np.sqrt(42))
    assert distances(step, penalty, IMAGES[:1], IMAGES)[0, 0] < 1e-7


def warping_by_recursion(x, y, window, penalty):
    cost = np.full((len(x) + 1, len(y) + 1), np.inf)
    cost[0, 0] = 0
    for i, j in np.ndindex(len(x), len(y)):
        if window is None or abs(i - j) <= window:
            before = min(cost[i, j], cost[i, j + 1] + penalty**2, cost[i + 1, j] + penalty**2)
            cost[i + 1, j + 1] = before + (x[i] - y[j]) ** 2
    return np.sqrt(cost[-1, -1])


@pytest.mark.parametrize(("window", "penalty"), [(None, 0), (None, 0.5), (0, 0), (2, 0.3)])
def test_time_warping_matches_the_recursion(window, penalty):
    series = np.random.default_rng(1).normal(size=(7, 12))
    expected = [[warping_by_recursion(x, y, window, penalty) for y in series[3:]] for x in series[:3]]
    np.testing.assert_allclose(
        distances(DynamicTimeWarping(window), penalty, series[:3], series[3:]), expected
    )


def test_time_warping_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "dtaidistance", None)
    with pytest.raises(ImportError, match=r"latentzoo\[dtw\]"):
        distances(DynamicTimeWarping())
