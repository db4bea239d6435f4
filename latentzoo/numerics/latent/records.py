"""The latent model's parameters and data as its kernels take them.

A cell is one class within one component: cell = class * n_components + component.
"""

import math
from typing import NamedTuple

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled, inner
from latentzoo.numerics.linalg import cholesky, invert_lower, product
from latentzoo.numerics.row_pass import Statistics


class State(NamedTuple):
    """The parameters. The kernels change them in place."""

    factor_mean: Floats  # mu: (class, factor)
    factor_variance: Floats  # Gamma: (class, factor)
    loadings: Floats  # L: (component, feature, factor)
    offset: Floats  # eta: (component, feature); stays zero in a model that has none
    noise_variance: Floats  # Theta: (component or 1, feature)


class Prior(NamedTuple):
    """Precisions of the normal priors, and shapes and scales of the inverse-gamma ones."""

    mean_precision: float
    loading_precision: float
    offset_precision: float
    factor_shape: float
    factor_scale: float
    noise_shape: float
    noise_scale: Floats
    has_offset: bool


class Cells(NamedTuple):
    """Each cell's rows, boiled down to at most one row for each feature."""

    counts: Floats  # (cell)
    mean: Floats  # (cell, feature)
    root: Floats  # (cell, row, feature): its Gram matrix is the scatter about the mean
    rank: Ints  # (cell): how many rows of the root are in use


@compiled
def compress(stats: Statistics) -> Cells:
    """Factor each cell's scatter by Cholesky's method, skipping the directions in which it has none."""
    n_cells, n_features = stats.total.shape
    mean, rank = np.zeros((n_cells, n_features)), np.zeros(n_cells, np.int64)
    root = np.zeros((n_cells, n_features, n_features))
    for c in range(n_cells):
        if stats.mass[c] < 1e-12:
            continue
        for j in range(n_features):
            mean[c, j] = stats.total[c, j] / stats.mass[c]
        for j in range(n_features):
            row = root[c, rank[c]]
            for i in range(j, n_features):
                row[i] = stats.scatter[c, j, i] - stats.total[c, j] * mean[c, i]
            for r in range(rank[c]):
                for i in range(j, n_features):
                    row[i] -= root[c, r, j] * root[c, r, i]
            independent = row[j] > 1e-10 * stats.scatter[c, j, j]
            factor = 1 / math.sqrt(row[j]) if independent else 0.0
            for i in range(j, n_features):
                row[i] *= factor
            rank[c] += independent
    return Cells(stats.mass, mean, root, rank)


@inner
def factor_posterior(state: State, cell: int) -> tuple[Floats, Floats]:
    """For a row of this cell: L' Theta^-1, and a triangle whose Gram matrix is the factors' covariance."""
    n_components, n_features, n_factors = state.loadings.shape
    k, m = cell // n_components, cell % n_components
    noise = state.noise_variance[m % len(state.noise_variance)]
    pull = np.empty((n_factors, n_features))
    for j in range(n_features):
        for a in range(n_factors):
            pull[a, j] = state.loadings[m, j, a] / noise[j]
    precision = product(pull, state.loadings[m])
    for a in range(n_factors):
        precision[a, a] += 1 / state.factor_variance[k, a]
    return pull, invert_lower(cholesky(precision))


@inner
def deviations(state: State, cells: Cells, cell: int) -> Floats:
    """A few rows whose Gram matrix is the cell's scatter about the model's mean. The first is the mean's."""
    n_components, n_features, n_factors = state.loadings.shape
    k, m = cell // n_components, cell % n_components
    rows = np.empty((1 + cells.rank[cell], n_features))
    for j in range(n_features):
        gap = cells.mean[cell, j] - state.offset[m, j]
        for a in range(n_factors):
            gap -= state.loadings[m, j, a] * state.factor_mean[k, a]
        rows[0, j] = math.sqrt(cells.counts[cell]) * gap
    for r in range(cells.rank[cell]):
        for j in range(n_features):
            rows[1 + r, j] = cells.root[cell, r, j]
    return rows
