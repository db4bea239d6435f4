"""The pass over rows under a probit link: EM's expectations of the latent values, and the sampler's draws.

Both end in the statistics that exact cells would give, so the rest of the latent model needs no change.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.compiling import compiled, inlined, inner, lean
from latentzoo.numerics.bounded import draw_bounded
from latentzoo.numerics.latent.records import Prior, State, factor_posterior
from latentzoo.numerics.linalg import (
    add_matrix,
    add_scaled,
    assign,
    cholesky,
    choose,
    dot,
    gaussian,
    gram,
    normalise,
    product,
)
from latentzoo.numerics.probit import Analysers, Belief, new_belief, weigh_row
from latentzoo.numerics.row_pass import Statistics, count_levels, empty_statistics


@lean
def _responsibilities(belief: Belief, log_prior: Floats, out: Floats) -> float:
    for c in range(len(out)):
        out[c] = log_prior[c] + belief.evidence[c]
    return normalise(out)


@compiled
def expect(
    parts: Analysers, log_prior: Floats, lower: Floats, upper: Floats, positions: Ints, weight: Floats,
    n_classes: int, n_levels: int,
) -> tuple[Statistics, float]:  # fmt: skip
    """The E step: expected statistics of the latent values, and the log likelihood."""
    (n_cells, p), q = parts.mean.shape, parts.factor_variance.shape[1]
    stats, log_likelihood = empty_statistics(n_classes, n_cells, n_cells, p, n_levels), 0.0
    belief, shares, root = new_belief(n_cells, p, q), np.empty(n_cells), np.empty((q + 1, p))
    (mean, loadings, _, noise), gap, terms, scatter = parts, belief.mean, belief.terms, stats.scatter
    for i in range(len(weight)):
        weigh_row(parts, log_prior[i], lower[i], upper[i], belief, np.int64(0))  # type: ignore[arg-type]
        log_likelihood += weight[i] * _responsibilities(belief, log_prior[i], shares)
        for c in range(n_cells):
            if shares[c] < 1e-8:
                continue
            share, factor = weight[i] * shares[c], cholesky(belief.covariance[c])
            m, n = c % len(loadings), c % len(noise)
            for j in range(p):
                # Given the factors, a latent value is normal with this slope on `loadings[j] @ z`.
                seen = lower[i, j] > -np.inf or upper[i, j] < np.inf
                slope = 1 - noise[n, j] * terms[c, j, 2] if seen else 1.0
                root[q, j] = mean[c, j] + (noise[n, j] * terms[c, j, 1] if seen else 0.0)
                scatter[c, j, j] += share * noise[n, j] * slope
                for a in range(q):
                    total = 0.0
                    for b in range(a, q):
                        total += loadings[m, j, b] * factor[b, a]
                    root[a, j] = slope * total
                    root[q, j] += slope * loadings[m, j, a] * gap[c, a]
            stats.counts[c * n_classes // n_cells, c] += share
            stats.mass[c] += share
            add_scaled(stats.total[c], share, root[q])
            add_matrix(scatter[c], share, gram(root))
            count_levels(stats.levels, c, positions, i, share)
    return stats, log_likelihood


@compiled
def approximate_rows(
    parts: Analysers, log_prior: Floats, lower: Floats, upper: Floats, rng: Generator
) -> tuple[Ints, Floats]:
    """A draw of each row's cell from the approximation, and of its latent values by way of its factors."""
    (n_cells, p), q = parts.mean.shape, parts.factor_variance.shape[1]
    belief, shares, factors = new_belief(n_cells, p, q), np.empty(n_cells), np.empty(q)
    cell, latent = np.empty(len(lower), np.int64), lower.copy()
    for i in range(len(cell)):
        weigh_row(parts, log_prior[i], lower[i], upper[i], belief, np.int64(0))  # type: ignore[arg-type]
        _responsibilities(belief, log_prior[i], shares)
        c = cell[i] = choose(shares, rng)
        assign(factors, belief.mean[c])
        _add_noise(factors, cholesky(belief.covariance[c]).T.copy(), rng)
        for j in range(p):
            if lower[i, j] < upper[i, j]:
                centre = parts.mean[c, j] + dot(factors, parts.loadings[c % len(parts.loadings), j])
                sd = math.sqrt(parts.noise_variance[c % len(parts.noise_variance), j])
                latent[i, j] = _draw_between(centre, sd, lower[i, j], upper[i, j], rng)
    return cell, latent


@inlined
def _add_noise(values: Floats, root: Floats, rng: Generator) -> None:
    """Its covariance is the Gram matrix of `root`."""
    for b in range(len(root)):
        noise = rng.standard_normal()
        for a in range(len(values)):
            values[a] += root[b, a] * noise


@inlined
def _draw_between(centre: float, sd: float, lower: float, upper: float, rng: Generator) -> float:
    unit = 1 / sd
    return centre + sd * draw_bounded((lower - centre) * unit, (upper - centre) * unit, rng)


class _Marginals(NamedTuple):
    """Each cell's latent values with the factors integrated out, and its factors given those values."""

    mean: Floats  # (cell, feature)
    precision: Floats  # (cell, feature, feature)
    sd: Floats  # (cell, feature): given the other features
    log_volume: Floats  # (cell): half the precision's log determinant
    gain: Floats  # (cell, factor, feature)
    root: Floats  # (cell, factor, factor)


@inner
def _marginals(state: State) -> _Marginals:
    n_components, p, q = state.loadings.shape
    n = n_components * len(state.factor_mean)
    found = _Marginals(
        np.empty((n, p)), np.zeros((n, p, p)), np.empty((n, p)), np.zeros(n), np.zeros((n, q, p)),
        np.zeros((n, q, q)),
    )  # fmt: skip
    for c in range(n):
        k, m = c // n_components, c % n_components
        (pull, root), noise = factor_posterior(state, c), state.noise_variance[m % len(state.noise_variance)]
        whitened = product(root, pull)
        add_matrix(found.precision[c], -1.0, gram(whitened))
        add_matrix(found.gain[c], 1.0, product(root.T.copy(), whitened))
        add_matrix(found.root[c], 1.0, root)
        for a in range(q):
            found.log_volume[c] += math.log(root[a, a] ** 2 / state.factor_variance[k, a]) / 2
        for j in range(p):
            found.mean[c, j] = state.offset[m, j] + dot(state.loadings[m, j], state.factor_mean[k])
            found.precision[c, j, j] += 1 / noise[j]
            found.sd[c, j] = 1 / math.sqrt(found.precision[c, j, j])
            found.log_volume[c] -= math.log(noise[j]) / 2
    return found


@compiled
def redraw_rows(
    state: State, log_prior: Floats, lower: Floats, upper: Floats, latent: Floats, cell: Ints,
    factors: Floats, rng: Generator,
) -> None:  # fmt: skip
    """Each latent value given the row's others; then its cell; then its factors.

    The factors are integrated out until then, since small noise would pin them and the values to each other.
    `log_prior` has no rows if every cell is known, and `factors` has none if they are not wanted.
    """
    mean, precision, sd, log_volume, gain, root = _marginals(state)
    (n_cells, q, p), n_components = gain.shape, len(state.loadings)
    gap, heights = np.empty(p), np.empty(n_cells)
    for i in range(len(cell)):
        c, values = cell[i], latent[i]
        _subtract(values, mean[c], gap)
        for j in range(p):
            if lower[i, j] < upper[i, j]:
                centre = values[j] - dot(precision[c, j], gap) * sd[c, j] ** 2
                values[j] = _draw_between(centre, sd[c, j], lower[i, j], upper[i, j], rng)
                gap[j] = values[j] - mean[c, j]
        if len(log_prior):
            for c in range(n_cells):
                heights[c] = log_prior[i, c] + log_volume[c]
                _subtract(values, mean[c], gap)
                for j in range(p if heights[c] > -np.inf else 0):
                    heights[c] -= dot(precision[c, j], gap) * gap[j] / 2
            normalise(heights)
            c = cell[i] = choose(heights, rng)
            _subtract(values, mean[c], gap)
        if len(factors):
            for a in range(q):
                factors[i, a] = state.factor_mean[c // n_components, a] + dot(gain[c, a], gap)
            _add_noise(factors[i][:q], root[c], rng)


@inlined
def _subtract(left: Floats, right: Floats, out: Floats) -> None:
    for j in range(len(out)):
        out[j] = left[j] - right[j]


@compiled
def redraw_sparse(
    state: State, prior: Prior, missing: Bools, sparse: Ints, latent: Floats, cell: Ints, factors: Floats,
    weight: Floats, rng: Generator,
) -> None:  # fmt: skip
    """Redraw the loadings of the `sparse` columns from their seen cells alone, and then their missing values.

    A rare level's column is nearly all missing, and values that were filled in would hold its loadings still.
    `factors` ends in a column of ones, for the offset.
    """
    n_components, _, q = state.loadings.shape
    seen, precision = np.empty((len(cell), q + 2)), np.empty((q + 1, q + 1))
    for j in sparse:
        for m in range(n_components):
            noise, n_seen = state.noise_variance[m % len(state.noise_variance), j], 0
            for i in range(len(cell)):
                if not missing[i, j] and (n_components == 1 or cell[i] % n_components == m):
                    share = math.sqrt(weight[i] / noise)
                    for a in range(q + 1):
                        seen[n_seen, a] = share * factors[i, a]
                    seen[n_seen, q + 1] = share * latent[i, j]
                    n_seen += 1
            moments = gram(seen[:n_seen])
            for a in range(q + 1):
                for b in range(q + 1):
                    precision[a, b] = moments[a, b]
                precision[a, a] += prior.loading_precision if a < q else prior.offset_precision
            slopes, sd = gaussian(precision, moments[q + 1][: q + 1], rng, True), math.sqrt(noise)
            state.offset[m, j] = slopes[q]
            for a in range(q):
                state.loadings[m, j, a] = slopes[a]
            for i in range(len(cell)):
                if missing[i, j] and (n_components == 1 or cell[i] % n_components == m):
                    latent[i, j] = dot(slopes, factors[i]) + sd * rng.standard_normal()
