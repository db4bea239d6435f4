"""The conjugate Gaussian block: its update, and the Gibbs draws from it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled, inner, lean
from latentzoo.numerics.linalg import (
    accept,
    add_matrix,
    add_outer,
    add_scaled,
    assign,
    bartlett,
    cholesky,
    dot,
    gaussian,
    gram,
    inverse,
    invert_lower,
    log_det,
    log_gamma_sum,
    multiply,
    product,
    solve_upper,
    wishart,
)
from latentzoo.numerics.row_pass import Statistics

POOLED, TIED, FULL, DIAG = range(4)
KINDS = {"pooled": POOLED, "tied": TIED, "full": FULL, "diag": DIAG}


class Block(NamedTuple):
    """The parameters. The kernels change them in place."""

    mean: Floats  # (component, feature)
    precision: Floats  # (component or 1, feature, feature)
    centre: Floats  # (parent, feature)
    shared_precision: Floats  # (feature, feature); only if pooled
    pooling: Floats  # (1); only if pooled
    shrinkage: Floats  # (1)


class BlockPrior(NamedTuple):
    """The fixed numbers of the prior."""

    kind: int
    parent: Ints  # (component): the centre that it gathers round
    dof: float  # of the top-level Wishart, or twice the shape of the diagonal's gammas
    scatter: Floats  # its inverse scale
    tie_scatter: Floats  # (feature): added to each pooled component's scatter
    pooling_log_median: float
    pooling_log_sd: float
    shrinkage_rate: float
    centre_precision: float


class Update(NamedTuple):
    """The normal-Wishart update, without the Wishart prior's own part."""

    confidence: Floats  # (component): the precision of a mean, in rows
    mean: Floats  # (component, feature)
    rows: Floats  # (component or 1): what the degrees of freedom gain
    scatter: Floats  # (component or 1, feature, feature): what the inverse scale gains


@compiled
def conjugate_update(stats: Statistics, centre: Floats, parent: Ints, shrinkage: float) -> Update:
    """Combine each component's rows with `shrinkage` rows at its centre."""
    n_components, n_scales = len(stats.mass), len(stats.scatter)
    update = Update(
        np.empty(n_components), np.zeros(stats.total.shape), np.zeros(n_scales), stats.scatter.copy()
    )
    for c in range(n_components):
        b, own_centre, mean = c % n_scales, centre[parent[c]], update.mean[c]
        confidence = update.confidence[c] = shrinkage + stats.mass[c]
        add_scaled(mean, 1 / max(confidence, 1e-300), stats.total[c])
        add_scaled(mean, shrinkage / max(confidence, 1e-300), own_centre)
        if stats.mass[c] > 0:
            add_outer(update.scatter[b], shrinkage, own_centre, own_centre)
            add_outer(update.scatter[b], -confidence, mean, mean)
        for k in range(len(stats.counts)):
            update.rows[b] += stats.counts[k, c]
    return update


@inner
def component_prior(block: Block, prior: BlockPrior) -> tuple[float, Floats]:
    """The degrees of freedom and the inverse scale that each precision matrix starts from."""
    if prior.kind != POOLED:
        return prior.dof, prior.scatter
    nu = len(prior.scatter) + 1 + block.pooling[0]
    return nu, _pooled_scatter(nu, inverse(block.shared_precision), prior)


@inner
def _pooled_scatter(nu: float, shared_covariance: Floats, prior: BlockPrior) -> Floats:
    scatter = np.zeros(prior.scatter.shape)
    add_matrix(scatter, nu, shared_covariance)
    for j in range(len(scatter)):
        scatter[j, j] += prior.tie_scatter[j]
    return scatter


@inner
def posterior_factors(prior_scatter: Floats, update: Update) -> Floats:
    """The Cholesky factor of each posterior inverse scale."""
    factors, unused = update.scatter.copy(), cholesky(prior_scatter)
    for b in range(len(factors)):
        if update.rows[b] > 0:
            add_matrix(factors[b], 1.0, prior_scatter)
        assign(factors[b], cholesky(factors[b]) if update.rows[b] > 0 else unused)
    return factors


@compiled
def draw_block(
    block: Block, stats: Statistics, prior: BlockPrior, repeats: int, whole: bool, rng: Generator
) -> None:
    """Gibbs sweeps over the block.

    The means and the empty components are integrated out of every step before their own, since they would
    only tie the hyperparameters to their last values. They are drawn at the end, if the `whole` is wanted.
    """
    n_features, n_scales = len(prior.scatter), len(block.precision)
    for repeat in range(repeats if n_features else 0):
        update = conjugate_update(stats, block.centre, prior.parent, block.shrinkage[0])
        # If precision = (A' L^-1)' (A' L^-1), then L A^-1 is a square root of the covariance.
        triangles = np.zeros(block.precision.shape)
        if prior.kind == POOLED:
            dof, factors = _draw_pooling(block, update, prior, rng)
        else:
            dof, factors = prior.dof, posterior_factors(prior.scatter, update)
        for b in range(n_scales):
            if update.rows[b] > 0:
                assign(triangles[b], bartlett(dof + update.rows[b], n_features, rng))
                assign(block.precision[b], gram(product(triangles[b], invert_lower(factors[b]))))
        update_centres(block, stats, prior, rng, np.bool_(True))  # type: ignore[arg-type]
        _draw_shrinkage(block, stats, prior, rng)
        if prior.kind == POOLED:
            _draw_shared_precision(block, update.rows, prior, rng)
        if whole and repeat == repeats - 1:
            _draw_unused(block, update.rows, prior, factors, triangles, rng)
            _draw_means(block, stats, prior, factors, triangles, rng)


@inner
def _draw_unused(
    block: Block, rows: Floats, prior: BlockPrior, factors: Floats, triangles: Floats, rng: Generator
) -> None:
    """The precisions that no row uses, from their prior."""
    if rows.min() > 0:
        return
    dof, scatter = component_prior(block, prior)
    factor = cholesky(scatter)
    inverted = invert_lower(factor)
    for b in range(len(rows)):
        if rows[b] == 0:
            assign(factors[b], factor)
            assign(triangles[b], bartlett(dof, len(factor), rng))
            assign(block.precision[b], gram(product(triangles[b], inverted)))


@inner
def _draw_pooling(block: Block, update: Update, prior: BlockPrior, rng: Generator) -> tuple[float, Floats]:
    """A Metropolis step with the precisions integrated out. Gives nu, and the factors that go with it."""
    n_features, n_scales = len(prior.scatter), len(block.precision)
    shared_covariance = inverse(block.shared_precision)
    step = min(1.5, 10 / (n_features * math.sqrt(n_scales))) * math.exp(0.5 * rng.standard_normal())
    proposal = block.pooling[0] * math.exp(step * rng.standard_normal())
    old, old_factors = _pooling_log_density(block.pooling[0], shared_covariance, update, prior)
    new, new_factors = _pooling_log_density(proposal, shared_covariance, update, prior)
    if accept(new - old, rng):
        block.pooling[0], old_factors = proposal, new_factors
    return n_features + 1 + block.pooling[0], old_factors


@inner
def _pooling_log_density(
    pooling: float, shared_covariance: Floats, update: Update, prior: BlockPrior
) -> tuple[float, Floats]:
    p = len(shared_covariance)
    nu = p + 1 + pooling
    factors = posterior_factors(_pooled_scatter(nu, shared_covariance, prior), update)
    each = nu / 2 * (p * math.log(nu) + log_det(cholesky(shared_covariance))) - log_gamma_sum(nu / 2, p)
    total = -(((math.log(pooling) - prior.pooling_log_median) / prior.pooling_log_sd) ** 2) / 2
    rows, gammas = -1.0, 0.0
    for b in range(len(factors)):
        half = (nu + update.rows[b]) / 2
        if update.rows[b] != rows:  # many components are empty, or of one size
            rows, gammas = update.rows[b], log_gamma_sum(half, p)
        total += each + gammas - half * log_det(factors[b])
    return total, factors


@compiled
def update_centres(block: Block, stats: Statistics, prior: BlockPrior, rng: Generator, draw: bool) -> None:
    """Each centre given the precisions, with the means integrated out: a draw, or else the mode."""
    for g in range(len(block.centre)):
        precision, linear = centre_conditional(block, stats, prior, prior.parent, g)
        assign(block.centre[g], gaussian(precision, linear, rng, draw))


@inner
def centre_conditional(
    block: Block, stats: Statistics, prior: BlockPrior, parent: Ints, g: int
) -> tuple[Floats, Floats]:
    """The precision and the linear term of centre g, if the components had these parents."""
    n_features, shrinkage = len(prior.scatter), block.shrinkage[0]
    precision, linear, pull = np.zeros((n_features, n_features)), np.zeros(n_features), np.empty(n_features)
    for j in range(n_features):
        precision[j, j] = prior.centre_precision
    for c in range(len(stats.mass)):
        if parent[c] == g and stats.mass[c] > 0:
            own, share = block.precision[c % len(block.precision)], shrinkage / (shrinkage + stats.mass[c])
            add_matrix(precision, share * stats.mass[c], own)
            multiply(own, stats.total[c], pull)
            add_scaled(linear, share, pull)
    return precision, linear


@inner
def _draw_shrinkage(block: Block, stats: Statistics, prior: BlockPrior, rng: Generator) -> None:
    n_features = len(prior.scatter)
    gap, pull, distance = np.empty(n_features), np.empty(n_features), np.zeros(len(stats.mass))
    for c in range(len(stats.mass)):
        if stats.mass[c] > 0:
            for j in range(n_features):
                gap[j] = stats.total[c, j] / stats.mass[c] - block.centre[prior.parent[c], j]
            multiply(block.precision[c % len(block.precision)], gap, pull)
            distance[c] = dot(gap, pull)
    move_shrinkage(block.shrinkage, stats.mass, distance, n_features, prior.shrinkage_rate, rng)


@lean
def move_shrinkage(
    shrinkage: Floats, mass: Floats, distance: Floats, n_features: int, rate: float, rng: Generator
) -> None:
    """Metropolis steps on its log. A component's mean row is normal, at this distance from its centre."""
    height = -np.inf
    for step in range(5):
        proposal = shrinkage[0] * math.exp(2 * 0.1 ** rng.random() * rng.standard_normal() if step else 0.0)
        proposed = math.log(proposal) - rate * proposal
        for c in range(len(mass)):
            if mass[c] > 0:
                weight = proposal * mass[c] / (proposal + mass[c])
                proposed += (n_features * math.log(weight) - weight * distance[c]) / 2
        if accept(proposed - height, rng):
            shrinkage[0], height = proposal, proposed


@inner
def _draw_means(
    block: Block, stats: Statistics, prior: BlockPrior, factors: Floats, triangles: Floats, rng: Generator
) -> None:
    n_features, shrinkage = len(prior.scatter), block.shrinkage[0]
    noise = np.empty(n_features)
    for c in range(len(stats.mass)):
        b, confidence = c % len(factors), shrinkage + stats.mass[c]
        for j in range(n_features):
            noise[j] = rng.standard_normal() / math.sqrt(confidence)
        solve_upper(triangles[b].T, noise)
        multiply(factors[b], noise, block.mean[c])
        add_scaled(block.mean[c], 1 / confidence, stats.total[c])
        add_scaled(block.mean[c], shrinkage / confidence, block.centre[prior.parent[c]])


@inner
def _draw_shared_precision(block: Block, rows: Floats, prior: BlockPrior, rng: Generator) -> None:
    """Its conditional is a matrix generalised inverse Gaussian, for which there is no direct sampler.

    But X -> (W2 + (W1 + X)^-1)^-1 leaves that law unchanged for two suitable Wishart matrices (the
    Matsumoto-Yor property), and forgets its start quickly. Their degrees of freedom must exceed p - 1, so
    where components are few, more are drawn from the prior first.
    """
    n_features = len(prior.scatter)
    nu = n_features + 1 + block.pooling[0]
    total, dof, scatter, spare = np.zeros(prior.scatter.shape), -prior.dof, prior.scatter.copy(), 0
    for b in range(len(rows)):
        if rows[b] > 0:
            add_matrix(total, nu, block.precision[b])
            dof += nu
        else:
            spare += 1
    if spare and prior.tie_scatter.max() > 0:
        add_matrix(
            scatter, 1.0, _tilt_of_unused(block.shared_precision, prior.tie_scatter / nu, spare * nu, rng)
        )
    if dof < n_features + 1:
        extra = math.ceil((n_features + 1 - dof) / nu) * nu
        add_matrix(total, 1.0, wishart(extra, cholesky(inverse(block.shared_precision)), rng))
        dof += extra
    first = wishart(dof, cholesky(scatter), rng)
    add_matrix(first, 1.0, block.shared_precision)
    second = wishart(dof, cholesky(total), rng)
    add_matrix(second, 1.0, inverse(first))
    assign(block.shared_precision, inverse(second))


@inner
def _tilt_of_unused(shared: Floats, ties: Floats, dof: float, rng: Generator) -> Floats:
    """What the empty components add to the shared precision's inverse scale, where values are tied.

    Integrated out, they leave their part of the prior's tilt, |M|^(-dof / 2) for M = I + R shared R and
    R = sqrt(ties). That is the integral of a Wishart(dof, M^-1) variable, given which the rest is conjugate.
    """
    roots = np.zeros(shared.shape)
    add_outer(roots, 1.0, np.sqrt(ties), np.sqrt(ties))
    return roots * wishart(dof, cholesky(np.eye(len(ties)) + roots * shared), rng)
