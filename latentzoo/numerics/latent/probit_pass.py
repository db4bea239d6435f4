"""The pass over rows under a probit link: EM's expectations of the latent values, and the sampler's draws.

Both end in the statistics that exact cells would give, so the rest of the latent model needs no change.
"""

import math

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.compiling import compiled, lean
from latentzoo.numerics.bounded import draw_bounded
from latentzoo.numerics.latent.records import Prior, State
from latentzoo.numerics.linalg import (
    add_matrix,
    add_scaled,
    assign,
    cholesky,
    choose,
    gaussian,
    gram,
    normalise,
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
def approximate_factors(
    parts: Analysers, log_prior: Floats, lower: Floats, upper: Floats, rng: Generator
) -> tuple[Ints, Floats]:
    """A draw of each row's cell, and of its factors about their mean, from the approximation."""
    (n_cells, p), q = parts.mean.shape, parts.factor_variance.shape[1]
    belief, shares = new_belief(n_cells, p, q), np.empty(n_cells)
    cell, gaps = np.empty(len(lower), np.int64), np.empty((len(lower), q))
    for i in range(len(cell)):
        weigh_row(parts, log_prior[i], lower[i], upper[i], belief, np.int64(0))  # type: ignore[arg-type]
        _responsibilities(belief, log_prior[i], shares)
        c = cell[i] = choose(shares, rng)
        root = cholesky(belief.covariance[c])
        assign(gaps[i], belief.mean[c])
        for b in range(q):
            noise = rng.standard_normal()
            for a in range(b, q):
                gaps[i, a] += root[a, b] * noise
    return cell, gaps


@compiled
def draw_factors(
    parts: Analysers,
    log_prior: Floats,
    seen: Floats,
    latent: Floats,
    cell: Ints,
    gaps: Floats,
    rng: Generator,
) -> None:
    """Each row's cell, and its factors about their mean, given the latent values that are `seen` (1 or 0)."""
    mean, loadings, factor_variance, noise = parts
    (n_cells, p), q, n_components = mean.shape, gaps.shape[1], len(loadings)
    squares = np.empty((p, q * q))
    lower, linear, heights = np.zeros((q, q)), np.empty(q), np.full(len(cell), -np.inf)
    for m in range(n_components):
        own, weight = loadings[m], 1 / noise[m % len(noise)]
        for j in range(p):
            for a in range(q):
                for b in range(q):
                    squares[j, a * q + b] = weight[j] * own[j, a] * own[j, b]
        information, log_weight = np.dot(seen, squares), np.dot(seen, np.log(weight))
        for c in range(m, n_cells, n_components):
            log_spread = np.log(factor_variance[c]).sum()
            for i in range(len(cell)):
                if log_prior[i, c] == -np.inf:
                    continue
                height, root = log_weight[i] - log_spread, 1.0
                for a in range(q):
                    linear[a] = 0.0
                for j in range(p):
                    if seen[i, j]:
                        pull = weight[j] * (latent[i, j] - mean[c, j])
                        height -= pull * (latent[i, j] - mean[c, j])
                        for a in range(q):
                            linear[a] += pull * own[j, a]
                for a in range(q):  # Cholesky's factor and the forward solve, without allocating
                    for b in range(a + 1):
                        total = information[i, a * q + b] + (1 / factor_variance[c, a] if a == b else 0.0)
                        for k in range(b):
                            total -= lower[a, k] * lower[b, k]
                        lower[a, b] = math.sqrt(max(total, 1e-12)) if a == b else total / lower[b, b]
                        linear[a] -= lower[a, b] * linear[b] if b < a else 0.0
                    linear[a] /= lower[a, a]
                    height, root = height + linear[a] ** 2, root * lower[a, a]
                # The cell of greatest log weight plus Gumbel noise is a draw in proportion to the weights.
                height = log_prior[i, c] + height / 2 - math.log(root * rng.standard_exponential())
                if height > heights[i]:
                    heights[i], cell[i] = height, c
                    for a in range(q - 1, -1, -1):
                        total = linear[a] + rng.standard_normal()
                        for b in range(a + 1, q):
                            total -= lower[b, a] * gaps[i, b]
                        gaps[i, a] = total / lower[a, a]


@compiled
def draw_values(
    parts: Analysers, lower: Floats, upper: Floats, cell: Ints, gaps: Floats, latent: Floats, rng: Generator
) -> None:
    """The latent values of the cells that are seen, given the factors, within their bounds."""
    mean, loadings, sds = parts.mean, parts.loadings, np.sqrt(parts.noise_variance)
    for i in range(len(cell)):
        c = cell[i]
        m, n = c % len(loadings), c % len(sds)
        for j in range(latent.shape[1]):
            if lower[i, j] == upper[i, j]:
                latent[i, j] = lower[i, j]
            elif lower[i, j] > -np.inf or upper[i, j] < np.inf:
                centre, sd = mean[c, j], sds[n, j]
                for a in range(gaps.shape[1]):
                    centre += loadings[m, j, a] * gaps[i, a]
                low, high = (lower[i, j] - centre) / sd, (upper[i, j] - centre) / sd
                latent[i, j] = centre + sd * draw_bounded(low, high, rng)


@compiled
def fill_gaps(
    state: State, prior: Prior, missing: Bools, sparse: Ints, latent: Floats, cell: Ints, factors: Floats,
    weight: Floats, rng: Generator,
) -> None:  # fmt: skip
    """Redraw the loadings of the `sparse` columns from their seen cells alone, then draw the missing values.

    A rare level's column is nearly all missing, and values that were filled in would hold its loadings still.
    """
    loadings, offset, noise = state.loadings, state.offset, state.noise_variance
    n_components, p, q = loadings.shape
    for j in sparse:
        precision, linear = np.zeros((n_components, q + 1, q + 1)), np.zeros((n_components, q + 1))
        for i in range(len(cell)):
            if not missing[i, j]:
                m = cell[i] % n_components
                share = weight[i] / noise[m % len(noise), j]
                for a in range(q + 1):
                    linear[m, a] += share * factors[i, a] * latent[i, j]
                    for b in range(a + 1):  # the lower triangle is all that is read
                        precision[m, a, b] += share * factors[i, a] * factors[i, b]
        for m in range(n_components):
            for a in range(q + 1):
                precision[m, a, a] += prior.loading_precision if a < q else prior.offset_precision
            slopes = gaussian(precision[m], linear[m], rng, True)
            offset[m, j] = slopes[q]
            for a in range(q):
                loadings[m, j, a] = slopes[a]
    sds = np.sqrt(noise)
    for i in range(len(cell)):
        m, n = cell[i] % n_components, cell[i] % len(noise)
        for j in range(p):
            if missing[i, j]:
                value = offset[m, j] + sds[n, j] * rng.standard_normal()
                for a in range(q):
                    value += loadings[m, j, a] * factors[i, a]
                latent[i, j] = value
