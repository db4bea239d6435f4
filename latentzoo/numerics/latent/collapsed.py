"""Updates with the factors integrated out.

Small noise pins the factors to the loadings, and small factor variances pin them to the class means, so
updates that condition on the factors crawl. These do not.
"""

import math

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats
from latentzoo.compiling import compiled, inner, lean
from latentzoo.numerics.latent.records import Cells, Prior, State, deviations, factor_posterior
from latentzoo.numerics.linalg import (
    accept,
    add_matrix,
    add_outer,
    dot,
    gaussian,
    gram,
    log_det,
    multiply,
    product,
)


@compiled
def log_likelihood(state: State, cells: Cells) -> float:
    """The sum over rows of log p(x | cell), by Woodbury's identity."""
    n_components, n_features, q = state.loadings.shape
    total = 0.0
    for cell in range(len(cells.counts)):
        noise = state.noise_variance[cell % n_components % len(state.noise_variance)]
        pull, triangle = factor_posterior(state, cell)
        rows = deviations(state, cells, cell)
        determinant = -log_det(triangle)
        for a in range(q):
            determinant += math.log(state.factor_variance[cell // n_components, a])
        for j in range(n_features):
            determinant += math.log(2 * math.pi * noise[j])
        total -= cells.counts[cell] * determinant / 2
        explained = product(rows, product(triangle, pull).T)
        for r in range(len(rows)):
            total += dot(explained[r], explained[r]) / 2
            for j in range(n_features):
                total -= rows[r, j] ** 2 / noise[j] / 2
    return total


@inner
def update_factor_mean(state: State, cells: Cells, prior: Prior, rng: Generator, draw: bool) -> None:
    """A cell's mean row is Normal(L mu + eta, Sigma / n), which is conjugate for mu."""
    n_components, n_features, q = state.loadings.shape
    gap, pulled = np.empty(n_features), np.empty(q)
    for k in range(len(state.factor_mean)):
        precision, linear = np.zeros((q, q)), np.zeros(q)
        for m in range(n_components):
            cell = k * n_components + m
            pull, triangle = factor_posterior(state, cell)
            gain = product(gram(triangle), pull)  # Gamma L' Sigma^-1
            response = product(gain, state.loadings[m])
            for j in range(n_features):
                gap[j] = cells.mean[cell, j] - state.offset[m, j]
            multiply(gain, gap, pulled)
            for a in range(q):
                weight = cells.counts[cell] / state.factor_variance[k, a]
                linear[a] += weight * pulled[a]
                for b in range(q):
                    precision[a, b] += weight * response[a, b]
        for a in range(q):
            precision[a, a] += prior.mean_precision
        mean = gaussian(precision, linear, rng, draw)
        for a in range(q):
            state.factor_mean[k, a] = mean[a]


@inner
def resample_variances(state: State, cells: Cells, prior: Prior, rng: Generator) -> None:
    """Metropolis updates of every noise variance and factor variance.

    Each belongs to one observation of the factors: feature j observes L_j z, and the prior on factor a
    observes z_a - mu_a as 0. Changing its variance is a rank-one change to the factors' posterior.
    """
    n_components, n_features, q = state.loadings.shape
    n_cells, n_rows = len(cells.counts), 1
    for rank in cells.rank:
        n_rows = max(n_rows, rank + 1)
    covariance, factors = np.zeros((n_cells, q, q)), np.zeros((n_cells, q, n_rows))
    seen = np.zeros((n_cells, n_features + q, n_rows))
    for cell in range(n_cells):
        pull, triangle = factor_posterior(state, cell)
        add_matrix(covariance[cell], 1.0, gram(triangle))
        rows = deviations(state, cells, cell)
        for r in range(len(rows)):
            for j in range(n_features):
                seen[cell, j, r] = rows[r, j]
        add_matrix(factors[cell], 1.0, product(product(covariance[cell], pull), seen[cell][:n_features]))

    residual, gain = np.empty((n_cells, n_rows)), np.empty((n_cells, q))
    leverage, counts, squares, slopes = np.zeros(n_cells), np.zeros(n_cells), np.zeros(n_cells), np.empty(q)
    for j in range(n_features + q):
        is_noise, column = j < n_features, j if j < n_features else j - n_features
        variances = state.noise_variance if is_noise else state.factor_variance
        shape = prior.noise_shape if is_noise else prior.factor_shape
        scale = prior.noise_scale[column] if is_noise else prior.factor_scale
        for owner in range(len(variances)):
            for cell in range(n_cells):
                k, m = cell // n_components, cell % n_components
                counts[cell] = cells.counts[cell] if (m % len(variances) if is_noise else k) == owner else 0.0
                if counts[cell] == 0:
                    continue
                for r in range(n_rows):
                    residual[cell, r] = seen[cell, j, r]
                for a in range(q):
                    slopes[a] = state.loadings[m, column, a] if is_noise else 1.0 * (a == column)
                    for r in range(n_rows):
                        residual[cell, r] -= slopes[a] * factors[cell, a, r]
                multiply(covariance[cell], slopes, gain[cell])
                leverage[cell], squares[cell] = dot(slopes, gain[cell]), dot(residual[cell], residual[cell])
            old = variances[owner, column]
            new = variances[owner, column] = _metropolis(old, shape, scale, counts, leverage, squares, rng)
            change = 1 / new - 1 / old
            for cell in range(n_cells):
                if counts[cell] > 0:
                    step = change / (1 + change * leverage[cell])
                    add_outer(covariance[cell], -step, gain[cell], gain[cell])
                    add_outer(factors[cell], step, gain[cell], residual[cell])


@lean
def _metropolis(
    start: float,
    shape: float,
    scale: float,
    counts: Floats,
    leverage: Floats,
    squares: Floats,
    rng: Generator,
) -> float:
    """A few steps on the log of one variance, in sizes from a sharp posterior's to the prior's."""
    total = 1.0
    for count in counts:
        total += count
    current, height = start, 0.0
    for _ in range(3):
        proposal = current * math.exp(rng.standard_normal() * 2.5 * total ** (-0.5 * rng.random()))
        change, growth = 1 / proposal - 1 / start, math.log(proposal / start)
        proposed = -shape * growth - scale * change
        for cell in range(len(counts)):
            if counts[cell] > 0:
                stretch = 1 + change * leverage[cell]
                proposed -= (
                    counts[cell] * (growth + math.log(stretch)) + change * squares[cell] / stretch
                ) / 2
        if accept(proposed - height, rng):
            current, height = proposal, proposed
    return current
