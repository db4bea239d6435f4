"""The conjugate updates given the factors. EM takes their modes, and the sampler draws from them.

They need the factors only through a few moments, and those are drawn directly, so a sweep costs nothing in
the number of rows.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats
from latentzoo.compiling import inner, lean
from latentzoo.numerics.latent.records import Cells, Prior, State, deviations, factor_posterior
from latentzoo.numerics.linalg import add_matrix, add_outer, bartlett, dot, gaussian, gram, product


class FactorMoments(NamedTuple):
    """Sums over rows of the factors z, with v = (z, 1)."""

    design: Floats  # (component): v v'
    cross: Floats  # (component): x v'
    squares: Floats  # (component): x squared
    counts: Floats  # (class)
    spread: Floats  # (class): (z - mu)(z - mu)'


@inner
def factor_moments(state: State, cells: Cells, rng: Generator, draw: bool) -> FactorMoments:
    """The moments of one draw of every row's factors, or else their expectation."""
    n_components, n_features, q = state.loadings.shape
    n_classes = len(state.factor_mean)
    moments = FactorMoments(
        np.zeros((n_components, q + 1, q + 1)),
        np.zeros((n_components, n_features, q + 1)),
        np.zeros((n_components, n_features)),
        np.zeros(n_classes),
        np.zeros((n_classes, q, q)),
    )
    centre = np.ones(q + 1)
    for cell in range(len(cells.counts)):
        k, m, count = cell // n_components, cell % n_components, cells.counts[cell]
        if count < 1e-12:
            continue
        pull, triangle = factor_posterior(state, cell)
        covariance, rows = gram(triangle), deviations(state, cells, cell)
        factors = product(product(rows, pull.T), covariance)
        if draw:
            noise = np.empty((len(rows), q))
            for r in range(len(rows)):
                for a in range(q):
                    noise[r, a] = rng.standard_normal()
            add_matrix(factors, 1.0, product(noise, triangle))
            # The rows that compression removed lie at the mean, and add only a Wishart matrix.
            spread = gram(product(bartlett(count - len(rows), q, rng), triangle))
        else:
            spread = np.zeros((q, q))
            add_matrix(spread, count, covariance)
        add_matrix(spread, 1.0, gram(factors))

        moments.counts[k] += count
        add_matrix(moments.spread[k], 1.0, spread)
        for a in range(q):
            centre[a] = state.factor_mean[k, a] + factors[0, a] / math.sqrt(count)
            for b in range(q):
                moments.design[m, a, b] += spread[a, b] - factors[0, a] * factors[0, b]
        add_outer(moments.design[m], count, centre, centre)
        add_outer(moments.cross[m], count, cells.mean[cell], centre)
        for j in range(n_features):
            moments.squares[m, j] += count * cells.mean[cell, j] ** 2
        for r in range(1, len(rows)):
            add_outer(moments.cross[m], 1.0, rows[r], factors[r])
            for j in range(n_features):
                moments.squares[m, j] += rows[r, j] ** 2
    return moments


@lean
def inverse_gamma(shape: float, scale: float, rng: Generator, draw: bool) -> float:
    """A draw from the inverse gamma distribution, or else its mode."""
    return scale / (rng.standard_gamma(shape) if draw else shape + 1)


@inner
def update_loadings(state: State, moments: FactorMoments, prior: Prior, rng: Generator, draw: bool) -> None:
    """Regress each feature on the factors within each component, then update the noise."""
    n_components, n_features, q = state.loadings.shape
    n_noises = len(state.noise_variance)
    size = q + 1 if prior.has_offset else q
    precision, linear = np.empty((size, size)), np.empty(size)
    residual, counts = np.zeros((n_noises, n_features)), np.zeros(n_noises)
    for m in range(n_components):
        counts[m % n_noises] += moments.design[m, q, q]
        for j in range(n_features):
            noise = state.noise_variance[m % n_noises, j]
            for a in range(size):
                linear[a] = moments.cross[m, j, a] / noise
                for b in range(size):
                    precision[a, b] = moments.design[m, a, b] / noise
                precision[a, a] += prior.loading_precision if a < q else prior.offset_precision
            slopes = gaussian(precision, linear, rng, draw)
            error = moments.squares[m, j]
            for a in range(size):
                error += slopes[a] * (dot(slopes, moments.design[m, a]) - 2 * moments.cross[m, j, a])
                if a < q:
                    state.loadings[m, j, a] = slopes[a]
                else:
                    state.offset[m, j] = slopes[a]
            residual[m % n_noises, j] += max(error, 0.0)
    for t in range(n_noises):
        for j in range(n_features):
            shape, scale = prior.noise_shape + counts[t] / 2, prior.noise_scale[j] + residual[t, j] / 2
            state.noise_variance[t, j] = inverse_gamma(shape, scale, rng, draw)


@lean
def update_factor_variance(
    state: State, moments: FactorMoments, prior: Prior, rng: Generator, draw: bool
) -> None:
    """Each class's variance along each factor."""
    for k in range(len(moments.counts)):
        for a in range(moments.spread.shape[1]):
            shape = prior.factor_shape + moments.counts[k] / 2
            scale = prior.factor_scale + moments.spread[k, a, a] / 2
            state.factor_variance[k, a] = inverse_gamma(shape, scale, rng, draw)
