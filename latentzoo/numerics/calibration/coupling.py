"""Coupling: the class probabilities that best explain the probabilities of the binary tasks.

If the classes had probabilities P, task b would give its positive side

    mu_b = sum(P over its positive classes) / sum(P over its classes)
"""

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled, inner, lean

_EDGE = 1e-9
_BARRIER = 1e-12  # a pseudo-count for each class keeps the solution off the simplex's boundary
_RESTART = 1e-5  # lifts a starting point off the boundary, where the objective is too flat to descend
_ITERATIONS = 100
_LONGEST_STEP = 4.0
_SETTLED = 1e-6  # Newton's next step would be about the square of this


def hastie_tibshirani(task_probability: Floats, code: Ints, task_weight: Floats) -> Floats:
    """The P that minimises `sum_b weight_b KL(r_b, mu_b)`, for any code matrix.

    `task_probability` is (draw, row, task), and the result (draw, row, class). The minimum is found by
    Newton's method, since the authors' iterative scaling crawls when some class is nearly certain.
    """
    r = np.ascontiguousarray(np.clip(task_probability, _EDGE, 1 - _EDGE))
    weight = np.maximum(task_weight, 1e-3 * task_weight.max())
    sides, weight = np.ascontiguousarray(code.T, dtype=np.int64), weight / weight.sum()
    typical = _couple(r.mean(axis=0)[None], sides, weight, np.full((r.shape[1], len(code)), 1 / len(code)))
    start = (typical[0] + _RESTART) / (1 + len(code) * _RESTART)
    return typical if len(r) == 1 else _couple(r, sides, weight, start)


def wu_lin_weng(task_probability: Floats, code: Ints) -> Floats:
    """The P that minimises `sum_{i<j} (r_ji P_i - r_ij P_j)^2` on the simplex, for tasks that are pairs."""
    r, n_classes = np.clip(task_probability, _EDGE, 1 - _EDGE), len(code)
    system = np.zeros((*r.shape[:-1], n_classes + 1, n_classes + 1))
    system[..., -1, :-1] = system[..., :-1, -1] = 1
    for task, (i, j) in enumerate(zip(code.argmax(axis=0), code.argmin(axis=0), strict=True)):
        wins, loses = r[..., task], 1 - r[..., task]
        system[..., i, i] += loses**2
        system[..., j, j] += wins**2
        system[..., i, j] -= wins * loses
        system[..., j, i] -= wins * loses
    probability = np.maximum(np.linalg.solve(system, np.eye(n_classes + 1)[-1])[..., :-1], _BARRIER)
    return np.asarray(probability / probability.sum(axis=-1, keepdims=True))


@inner
def _distance(p: Floats, r: Floats, sides: Ints, weight: Floats) -> float:
    """The objective, up to a constant."""
    total = 0.0
    for b in range(len(r)):
        plus, minus = 0.0, 0.0
        for k in range(len(p)):
            plus += p[k] * (sides[b, k] > 0)
            minus += p[k] * (sides[b, k] < 0)
        total += weight[b] * (r[b] * np.log1p(minus / plus) + (1 - r[b]) * np.log1p(plus / minus))
    for k in range(len(p)):
        total -= _BARRIER * np.log(p[k])
    return total


@lean
def _differentiate(
    p: Floats, r: Floats, sides: Ints, weight: Floats, gradient: Floats, curvature: Floats
) -> None:
    """The gradient and the Hessian in log P."""
    n = len(p)
    for j in range(n):
        gradient[j] = _BARRIER * (n * p[j] - 1)
        for k in range(n):
            curvature[j, k] = _BARRIER * n * p[j] * ((j == k) - p[k])
    for b in range(len(r)):
        plus, minus = 0.0, 0.0
        for k in range(n):
            plus += p[k] * (sides[b, k] > 0)
            minus += p[k] * (sides[b, k] < 0)
        residual = weight[b] * ((1 - r[b]) * plus - r[b] * minus) / (plus + minus)
        information = weight[b] * plus * minus / (plus + minus) ** 2
        for j in range(n):
            if sides[b, j] == 0:
                continue
            slope = p[j] / (plus if sides[b, j] > 0 else -minus)  # of the task's log odds
            gradient[j] += residual * slope
            for k in range(n):
                if sides[b, k] == 0:
                    continue
                other = p[k] / (plus if sides[b, k] > 0 else -minus)
                curvature[j, k] += information * slope * other
                if sides[b, j] == sides[b, k]:
                    curvature[j, k] += residual * slope * ((j == k) - abs(other))


@lean
def _solve(matrix: Floats, vector: Floats, fixed: int) -> None:
    """The Newton step, by Gaussian elimination in place, with one unknown held at zero."""
    n = len(vector)
    for k in range(n):
        matrix[fixed, k] = matrix[k, fixed] = 0.0
    matrix[fixed, fixed], vector[fixed] = 1.0, 0.0
    for j in range(n):
        # Raising a negative or tiny pivot keeps the step downhill, and of moderate length.
        matrix[j, j] = max(abs(matrix[j, j]), abs(vector[j]) / _LONGEST_STEP, 1e-300)
        for i in range(j + 1, n):
            ratio = matrix[i, j] / matrix[j, j]
            vector[i] -= ratio * vector[j]
            for k in range(j + 1, n):
                matrix[i, k] -= ratio * matrix[j, k]
    for j in range(n - 1, -1, -1):
        for k in range(j + 1, n):
            vector[j] -= matrix[j, k] * vector[k]
        vector[j] /= matrix[j, j]


@inner
def _descend(
    p: Floats, r: Floats, sides: Ints, weight: Floats, step: Floats, curvature: Floats, trial: Floats
) -> None:
    """Move `p` to the minimum. The last three arguments are work space."""
    distance = _distance(p, r, sides, weight)
    for _ in range(_ITERATIONS):
        top = 0
        for k in range(len(p)):
            top = k if p[k] > p[top] else top
        _differentiate(p, r, sides, weight, step, curvature)
        _solve(curvature, step, top)
        length = 0.0
        for k in range(len(p)):
            length = max(length, abs(step[k]))
        fraction = min(1.0, _LONGEST_STEP / length)
        while True:
            total = 0.0
            for k in range(len(p)):
                trial[k] = p[k] * np.exp(-fraction * step[k])
                total += trial[k]
            for k in range(len(p)):
                trial[k] /= total
            following = _distance(trial, r, sides, weight)
            if following <= distance + 1e-15 or not fraction * length > _SETTLED:
                break
            fraction /= 2
        for k in range(len(p)):
            p[k] = trial[k]
        distance = following
        if not fraction * length > _SETTLED:
            return


@compiled
def _couple(r: Floats, sides: Ints, weight: Floats, start: Floats) -> Floats:
    n_draws, n_rows, n = r.shape[0], r.shape[1], sides.shape[1]
    result = np.empty((n_draws, n_rows, n))
    step, curvature, trial = np.empty(n), np.empty((n, n)), np.empty(n)
    for draw in range(n_draws):
        for row in range(n_rows):
            for k in range(n):
                result[draw, row, k] = start[row, k]
            _descend(result[draw, row], r[draw, row], sides, weight, step, curvature, trial)
    return result
