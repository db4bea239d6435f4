"""The pass over rows under a probit link: EM's expectations of the latent values, and the sampler's draws.

Both end in the statistics that exact cells would give, so the rest of the latent model needs no change.
"""

import math

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.compiling import compiled, inner
from latentzoo.numerics.latent.bounded import draw_bounded
from latentzoo.numerics.latent.probit import REVISITS, Analysers, Belief, new_belief, weigh_row
from latentzoo.numerics.latent.records import Prior, State
from latentzoo.numerics.linalg import (
    add_matrix,
    add_outer,
    add_scaled,
    cholesky,
    choose,
    dot,
    gaussian,
    gram,
    normalise,
)
from latentzoo.numerics.row_pass import Statistics, count_levels, empty_statistics


@inner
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
    stats, total = empty_statistics(n_classes, n_cells, n_cells, p, n_levels), 0.0
    belief, shares, root = new_belief(n_cells, p, q), np.empty(n_cells), np.empty((q + 1, p))
    for i in range(len(weight)):
        weigh_row(parts, log_prior[i], lower[i], upper[i], belief, REVISITS, np.int64(0))  # type: ignore[arg-type]
        total += weight[i] * _responsibilities(belief, log_prior[i], shares)
        for c in range(n_cells):
            if shares[c] < 1e-8:
                continue
            share, factor = weight[i] * shares[c], cholesky(belief.covariance[c])
            loadings, noise = (
                parts.loadings[c % len(parts.loadings)],
                parts.noise_variance[c % len(parts.noise_variance)],
            )
            for j in range(p):
                # Given the factors, a latent value is normal with this slope on `loadings[j] @ z`.
                seen = lower[i, j] > -np.inf or upper[i, j] < np.inf
                slope = 1 - noise[j] * belief.terms[c, j, 2] if seen else 1.0
                root[q, j] = parts.mean[c, j] + slope * dot(loadings[j], belief.mean[c])
                root[q, j] += noise[j] * belief.terms[c, j, 1] if seen else 0.0
                stats.scatter[c, j, j] += share * noise[j] * slope
                for a in range(q):
                    root[a, j] = 0.0
                    for b in range(a, q):
                        root[a, j] += slope * loadings[j, b] * factor[b, a]
            stats.counts[c * n_classes // n_cells, c] += share
            stats.mass[c] += share
            add_scaled(stats.total[c], share, root[q])
            add_matrix(stats.scatter[c], share, gram(root))
            count_levels(stats.levels, c, positions, i, share)
    return stats, total


@compiled
def draw_rows(
    parts: Analysers, factor_mean: Floats, log_prior: Floats, lower: Floats, upper: Floats, latent: Floats,
    cell: Ints, factors: Floats, afresh: bool, rng: Generator,
) -> None:  # fmt: skip
    """Each row's cell and factors given its seen latent values, and then those values within their bounds.

    With `afresh` there are no latent values yet, and the first draw is from the approximation.
    """
    (n_cells, p), q = parts.mean.shape, parts.factor_variance.shape[1]
    belief, shares, noise = new_belief(n_cells, p, q), np.empty(n_cells), np.empty(q)
    low, high, gap = np.empty(p), np.empty(p), np.empty(q)
    for i in range(len(cell)):
        for j in range(p):
            known = not afresh and (lower[i, j] > -np.inf or upper[i, j] < np.inf)
            low[j], high[j] = (latent[i, j], latent[i, j]) if known else (lower[i, j], upper[i, j])
        weigh_row(parts, log_prior[i], low, high, belief, REVISITS, cell[i])
        _responsibilities(belief, log_prior[i], shares)
        c = cell[i] = choose(shares, rng)
        m, n, root = c % len(parts.loadings), c % len(parts.noise_variance), cholesky(belief.covariance[c])
        for a in range(q):
            noise[a], gap[a] = rng.standard_normal(), belief.mean[c, a]
            for b in range(a + 1):
                gap[a] += root[a, b] * noise[b]
            factors[i, a] = factor_mean[c // len(parts.loadings), a] + gap[a]
        for j in range(p):
            if lower[i, j] == upper[i, j]:
                latent[i, j] = lower[i, j]
            elif lower[i, j] > -np.inf or upper[i, j] < np.inf:
                centre, sd = parts.mean[c, j], math.sqrt(parts.noise_variance[n, j])
                for a in range(q):
                    centre += parts.loadings[m, j, a] * gap[a]
                latent[i, j] = centre + sd * draw_bounded(
                    (lower[i, j] - centre) / sd, (upper[i, j] - centre) / sd, rng
                )


@compiled
def fill_gaps(
    state: State, prior: Prior, missing: Bools, sparse: Ints, latent: Floats, cell: Ints, factors: Floats,
    weight: Floats, rng: Generator,
) -> None:  # fmt: skip
    """Redraw the loadings of the `sparse` columns from their seen cells alone, then draw the missing values.

    A rare level's column is nearly all missing, and values that were filled in would hold its loadings still.
    """
    n_components, p, q = state.loadings.shape
    for j in sparse:
        precision, linear = np.zeros((n_components, q + 1, q + 1)), np.zeros((n_components, q + 1))
        for i in range(len(cell)):
            if not missing[i, j]:
                m = cell[i] % n_components
                share = weight[i] / state.noise_variance[m % len(state.noise_variance), j]
                add_outer(precision[m], share, factors[i], factors[i])
                add_scaled(linear[m], share * latent[i, j], factors[i])
        for m in range(n_components):
            for a in range(q + 1):
                precision[m, a, a] += prior.loading_precision if a < q else prior.offset_precision
            slopes = gaussian(precision[m], linear[m], rng, True)
            state.offset[m, j] = slopes[q]
            for a in range(q):
                state.loadings[m, j, a] = slopes[a]
    for i in range(len(cell)):
        m = cell[i] % n_components
        for j in range(p):
            if missing[i, j]:
                value = (
                    math.sqrt(state.noise_variance[m % len(state.noise_variance), j]) * rng.standard_normal()
                )
                for a in range(q):
                    value += state.loadings[m, j, a] * factors[i, a]
                latent[i, j] = state.offset[m, j] + value
