"""Parameter-expanded moves: changes of basis for the factors, which leave L z, and so the fit, as it is.

The factors and the loadings can each move only a little while the other is held, but together they can
move far. The sampler draws each change, and EM takes the best.
"""

import math

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats
from latentzoo.compiling import inner, lean
from latentzoo.numerics.latent.conditionals import FactorMoments
from latentzoo.numerics.latent.records import Prior, State
from latentzoo.numerics.linalg import accept, add_matrix, dot, gaussian, gram

type Pair = tuple[float, float, float, float]
"""A 2 x 2 matrix, row by row."""


@lean
def _mix_columns(matrix: Floats, a: int, b: int, change: Pair) -> None:
    for i in range(len(matrix)):
        first, second = matrix[i, a], matrix[i, b]
        matrix[i, a] = change[0] * first + change[1] * second
        matrix[i, b] = change[2] * first + change[3] * second


@lean
def _change_basis(state: State, spread: Floats, a: int, b: int, change: Pair) -> None:
    """Multiply (z_a, z_b) by a matrix of determinant one, and the loadings by its inverse."""
    _mix_columns(state.factor_mean, a, b, change)
    for loadings in state.loadings:
        _mix_columns(loadings, a, b, (change[3], -change[2], -change[1], change[0]))
    for matrix in spread:
        _mix_columns(matrix, a, b, change)
        for i in range(len(matrix)):
            first, second = matrix[a, i], matrix[b, i]
            matrix[a, i] = change[0] * first + change[1] * second
            matrix[b, i] = change[2] * first + change[3] * second


@lean
def _column_product(matrix: Floats, a: int, b: int) -> float:
    total = 0.0
    for i in range(len(matrix)):
        total += matrix[i, a] * matrix[i, b]
    return total


@lean
def _loading_product(state: State, a: int, b: int) -> float:
    total = 0.0
    for loadings in state.loadings:
        total += _column_product(loadings, a, b)
    return total


@lean
def shear(state: State, moments: FactorMoments, prior: Prior, rng: Generator, draw: bool) -> None:
    """z_a += c z_b for each pair of factors. The conditional of c is Gaussian."""
    n_classes, q = state.factor_mean.shape
    for a in range(q):
        for b in range(q):
            if a == b:
                continue
            precision = prior.mean_precision * _column_product(state.factor_mean, b, b)
            precision += prior.loading_precision * _loading_product(state, a, a)
            linear = prior.loading_precision * _loading_product(state, a, b)
            linear -= prior.mean_precision * _column_product(state.factor_mean, a, b)
            for k in range(n_classes):
                precision += moments.spread[k, b, b] / state.factor_variance[k, a]
                linear -= moments.spread[k, a, b] / state.factor_variance[k, a]
            c = linear / precision + (rng.standard_normal() / math.sqrt(precision) if draw else 0.0)
            _change_basis(state, moments.spread, a, b, (1.0, c, 0.0, 1.0))


@lean
def rotate(state: State, moments: FactorMoments, prior: Prior, rng: Generator) -> None:
    """Metropolis rotations of each pair, with the factor variances integrated out: redraw those next.

    Only differences between the classes' variances fix a rotation, so shears explore it slowly. This move
    keeps the pooled scatter of the pair, and so can turn through any angle.
    """
    n_classes, q = state.factor_mean.shape
    for a in range(q):
        for b in range(a):
            aa = ab = bb = 0.0
            for k in range(n_classes):
                aa, ab, bb = (
                    aa + moments.spread[k, a, a],
                    ab + moments.spread[k, a, b],
                    bb + moments.spread[k, b, b],
                )
            if aa * bb - ab * ab <= 1e-12 * aa * bb:
                continue
            angle = rng.standard_normal() * 0.1 ** rng.random()
            cosine, sine = math.cos(angle), math.sin(angle) / math.sqrt(aa * bb - ab * ab)
            before = _pair_log_density(state, moments, prior, a, b)
            turn = (cosine + sine * ab, -sine * aa, sine * bb, cosine - sine * ab)
            _change_basis(state, moments.spread, a, b, turn)
            if not accept(_pair_log_density(state, moments, prior, a, b) - before, rng):
                _change_basis(state, moments.spread, a, b, (turn[3], -turn[1], -turn[2], turn[0]))


@lean
def _pair_log_density(state: State, moments: FactorMoments, prior: Prior, a: int, b: int) -> float:
    total = 0.0
    for factor in (a, b):
        total -= prior.mean_precision * _column_product(state.factor_mean, factor, factor) / 2
        total -= prior.loading_precision * _loading_product(state, factor, factor) / 2
        for k in range(len(moments.counts)):
            shape = prior.factor_shape + moments.counts[k] / 2
            total -= shape * math.log(prior.factor_scale + moments.spread[k, factor, factor] / 2)
    return total


@lean
def rescale(state: State, prior: Prior, rng: Generator, draw: bool) -> None:
    """Multiply each factor by exp(t / 2). The log density of t is `power t - rising e^t - falling e^-t`."""
    n_classes, q = state.factor_mean.shape
    n_components, n_features, _ = state.loadings.shape
    power = -(prior.factor_shape + 1) * n_classes
    if draw:  # the Jacobian of the move across mu, Gamma and L
        power += (3 * n_classes - n_components * n_features) / 2
    for a in range(q):
        rising = prior.mean_precision * _column_product(state.factor_mean, a, a) / 2
        falling = prior.loading_precision * _loading_product(state, a, a) / 2
        for k in range(n_classes):
            falling += prior.factor_scale / state.factor_variance[k, a]
        curvature = math.sqrt(power**2 + 4 * rising * falling)
        t = mode = math.log(2 * falling / (curvature - power))
        if draw:
            variance = 2 / curvature
            t += math.sqrt(variance) * rng.standard_normal()
            gain = power * t - rising * math.expm1(t) - falling * math.expm1(-t)
            if not accept(gain + ((t - mode) ** 2 - mode**2) / (2 * variance), rng):
                continue
        stretch = math.exp(t / 2)
        for k in range(n_classes):
            state.factor_mean[k, a] *= stretch
            state.factor_variance[k, a] *= stretch**2
        for m in range(n_components):
            for j in range(n_features):
                state.loadings[m, j, a] /= stretch


@inner
def translate(state: State, prior: Prior, rng: Generator, draw: bool) -> None:
    """Add one vector to every class's factors, and take its effect out of the offsets."""
    n_classes, q = state.factor_mean.shape
    n_components, n_features, _ = state.loadings.shape
    precision, linear = np.zeros((q, q)), np.zeros(q)
    for a in range(q):
        precision[a, a] = n_classes * prior.mean_precision
        for k in range(n_classes):
            linear[a] -= prior.mean_precision * state.factor_mean[k, a]
        for m in range(n_components):
            for j in range(n_features):
                linear[a] += prior.offset_precision * state.loadings[m, j, a] * state.offset[m, j]
    for m in range(n_components):
        add_matrix(precision, prior.offset_precision, gram(state.loadings[m]))
    shift = gaussian(precision, linear, rng, draw)
    for k in range(n_classes):
        for a in range(q):
            state.factor_mean[k, a] += shift[a]
    for m in range(n_components):
        for j in range(n_features):
            state.offset[m, j] -= dot(state.loadings[m, j], shift)
