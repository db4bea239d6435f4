"""The conjugate block under EM: the mode given the hyperparameters, and those by marginal likelihood.

The joint mode is of no use: pooling would run off to infinity, and every model would become LDA.
"""

from typing import Any

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.errors import SingularFitError
from latentzoo.numerics.densities import log_multigamma
from latentzoo.numerics.level_tables import LOG_STEPS
from latentzoo.numerics.mixtures.conjugate import (
    POOLED,
    Block,
    BlockPrior,
    Update,
    conjugate_update,
    update_centres,
)
from latentzoo.numerics.row_pass import Statistics
from latentzoo.numerics.statistics import NO_STREAM


def maximize_block(block: Block, stats: Statistics, prior: BlockPrior, learn: bool) -> None:
    """Put the centres, then the means and precisions, at their mode. Precisions are the coordinates."""
    update_centres(block, stats, prior, NO_STREAM, False)
    update = conjugate_update(stats, block.centre, prior.parent, block.shrinkage[0])
    if learn and prior.kind == POOLED:
        _learn_pooling(block, update, prior)
    dof, scatter = wishart_prior(block, prior)
    size, unit = len(scatter), _invert(scatter + update.scatter)
    means_each = len(block.mean) // len(unit)
    block.mean[:] = update.mean
    block.precision[:] = (dof + update.rows + means_each - size - 1)[:, None, None] * unit
    if learn:
        gap, expected = block.mean - block.centre[prior.parent], (dof + update.rows)[:, None, None] * unit
        learn_shrinkage(block, stats, prior, np.vdot(gap, expected @ gap[..., None]))


def maximize_likelihood(block: Block, stats: Statistics, prior: BlockPrior) -> None:
    """The weighted means and covariances. A component with no rows at all is left as it was."""
    update = conjugate_update(stats, block.centre, prior.parent, 0.0)
    used = update.rows > 0
    block.mean[stats.mass > 0] = update.mean[stats.mass > 0]
    block.precision[used] = checked_inverse(update.scatter[used] / update.rows[used, None, None])


def checked_inverse(covariance: Floats) -> Floats:
    """The precisions of maximum-likelihood covariances, unless one of them is singular."""
    require_spread(np.linalg.eigvalsh(covariance))
    return _invert(covariance)


def require_spread(variances: Floats) -> None:
    if not variances.min() > 1e-11:
        raise SingularFitError


def wishart_prior(block: Block, prior: BlockPrior) -> tuple[float, Floats]:
    """The degrees of freedom and the inverse scale that each precision matrix starts from."""
    if prior.kind != POOLED:
        return prior.dof, prior.scatter
    nu = len(prior.scatter) + 1 + block.pooling[0]
    return nu, nu * np.linalg.inv(block.shared_precision) + np.diag(prior.tie_scatter)


def _invert(matrices: Floats) -> Floats:
    inverse = np.linalg.inv(matrices)
    return np.asarray(inverse + inverse.swapaxes(1, 2)) / 2


def _learn_pooling(block: Block, update: Update, prior: BlockPrior) -> None:
    """One round of fixed-point steps for the shared covariance, and of a line search for the pooling."""
    n_scales, p, _ = update.scatter.shape
    scatter, nu = update.scatter + np.diag(prior.tie_scatter), p + 1 + block.pooling[0]
    shared = np.linalg.inv(block.shared_precision)

    # Two arrangements of one equation: the first converges fast under strong pooling, the second under weak.
    unit = np.linalg.inv(nu * shared + scatter)
    shared = prior.scatter + np.tensordot(nu + update.rows, scatter @ unit, 1) @ shared
    shared = (shared + shared.T) / 2 / (prior.dof + update.rows.sum())
    root = np.linalg.cholesky(nu * np.tensordot(nu + update.rows, np.linalg.inv(nu * shared + scatter), 1))
    pull, axes = np.linalg.eigh(root.T @ prior.scatter @ root)
    excess = n_scales * nu - prior.dof
    whitener = root @ axes / np.sqrt((excess + np.sqrt(excess**2 + 4 * np.maximum(pull, 1e-9))) / 2)
    block.shared_precision[:] = whitener @ whitener.T

    pooling = block.pooling[0] * np.exp(LOG_STEPS)
    nus = p + 1 + pooling
    halves = (nus[:, None] + update.rows) / 2
    spectra = np.maximum(np.linalg.eigvalsh(whitener.T @ scatter @ whitener), 0)
    evidence = log_multigamma(halves, p) - halves * np.log(nus[:, None, None] + spectra).sum(axis=2)
    evidence = evidence.sum(axis=1) + n_scales * (nus * p / 2 * np.log(nus) - log_multigamma(nus / 2, p))
    evidence -= ((np.log(pooling) - prior.pooling_log_median) / prior.pooling_log_sd) ** 2 / 2
    block.pooling[0] = pooling[evidence.argmax()]


def learn_shrinkage(block: Block, stats: Statistics, prior: BlockPrior, spread: Any) -> None:
    """MacKay's fixed point: the well-determined directions, over the means' `spread` about their centres."""
    shrinkage, p = block.shrinkage[0], len(prior.scatter)
    # Each centre was fitted to its own components, which uses up as much as one of them determines.
    determined = stats.mass / (stats.mass + shrinkage)
    by_parent = np.bincount(prior.parent, determined)
    free = by_parent.sum() - (np.bincount(prior.parent, determined**2) / np.maximum(by_parent, 1e-12)).sum()
    block.shrinkage[0] = (2 + p * max(free, 0)) / (2 * prior.shrinkage_rate + spread)
