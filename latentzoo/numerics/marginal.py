"""A component's density at a row with missing cells, which are integrated out exactly.

With precision P and missing cells m, those cells given the others have precision P_mm. The marginal
distance is the full distance at their conditional mean, and the marginal log determinant is that of P
less that of P_mm. So a pattern costs one small factorisation, which the rows that share it reuse.
"""

import math

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled, inner, lean
from latentzoo.numerics.linalg import cholesky, log_det, solve_lower, solve_upper


@inner
def missing_cells(row: Floats) -> Ints:
    """The positions of the row's missing cells."""
    found, count = np.empty(len(row), np.int64), 0
    for j in range(len(row)):
        if math.isnan(row[j]):
            found[count] = j
            count += 1
    return found[:count]


@lean
def end_of_pattern(x: Floats, start: int, limit: int) -> int:
    """The first row after `start` whose missing cells are different ones."""
    for i in range(start + 1, limit):
        for j in range(x.shape[1]):
            if math.isnan(x[i, j]) != math.isnan(x[start, j]):
                return i
    return limit


@inner
def missing_factor(precision: Floats, missing: Ints) -> Floats:
    """The Cholesky factor of P_mm."""
    block = np.empty((len(missing), len(missing)))
    for a in range(len(missing)):
        for b in range(len(missing)):
            block[a, b] = precision[missing[a], missing[b]]
    return cholesky(block)


@lean
def fill_in(
    row: Floats, mean: Floats, precision: Floats, missing: Ints, factor: Floats, filled: Floats, work: Floats
) -> float:
    """Write the row, its gaps at their conditional mean, to `filled`. Gives the marginal squared distance."""
    n_features = len(row)
    for j in range(n_features):
        filled[j] = 0.0 if math.isnan(row[j]) else row[j] - mean[j]
    for a in range(len(missing)):
        pull = 0.0
        for j in range(n_features):
            pull -= precision[missing[a], j] * filled[j]
        work[a] = pull
    solve_lower(factor, work)
    solve_upper(factor, work)
    for a in range(len(missing)):
        filled[missing[a]] = work[a]
    distance = 0.0
    for i in range(n_features):
        pull = 0.0
        for j in range(n_features):
            pull += precision[i, j] * filled[j]
        distance += pull * filled[i]
    for j in range(n_features):
        filled[j] += mean[j]
    return distance


@compiled
def marginal_geometry(x: Floats, mean: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """Squared distances, and log det P_mm, each (draw, component, row). Rows are best sorted by pattern."""
    n_draws, n_components, n_features = mean.shape
    distance = np.empty((n_draws, n_components, len(x)))
    lost = np.empty((n_draws, n_components, len(x)))
    filled, start = np.empty(n_features), 0
    while start < len(x):
        stop, missing = end_of_pattern(x, start, len(x)), missing_cells(x[start])
        work, factor, determinant = np.empty(len(missing)), np.empty((0, 0)), 0.0
        for s in range(n_draws):
            for c in range(n_components):
                own = precision[s, c % precision.shape[1]]
                if c < precision.shape[1]:
                    factor = missing_factor(own, missing)
                    determinant = log_det(factor)
                for i in range(start, stop):
                    distance[s, c, i] = fill_in(x[i], mean[s, c], own, missing, factor, filled, work)
                    lost[s, c, i] = determinant
        start = stop
    return distance, lost
