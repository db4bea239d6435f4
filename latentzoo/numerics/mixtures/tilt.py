"""Draws from the tilted prior of `models/parts/ties.py`, each by a short chain of its own.

The tilt is the mean of exp(-tr(W shared) / 2) over W ~ Wishart(C nu, ties / nu). So given W the shared
precision is a plain Wishart with W added to its scatter, and given that precision W is a Wishart too.
Only the tied columns take part.
"""

import math

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats
from latentzoo.compiling import compiled, inner
from latentzoo.numerics.linalg import accept, cholesky, log_det, wishart

_SWEEPS = 100


@compiled
def draw_tilt(
    given: float,
    log_median: float,
    log_sd: float,
    dof: float,
    ridge: Floats,
    ties: Floats,
    n_features: int,
    n_components: int,
    rng: Generator,
) -> tuple[float, Floats]:
    """The pooling, unless it is `given` as other than NaN; and W."""
    free = math.isnan(given)
    pooling = math.exp(log_median + log_sd * rng.standard_normal()) if free else given
    added = np.diag(n_components * ties)
    for _ in range(_SWEEPS):
        shared = wishart(dof, _factor(added, ridge), rng)
        # Metropolis steps in the pooling and the precision's scale, along which W would hold both back.
        height, current, log_stretch = -np.inf, shared, 0.0
        for step in range(4):
            reach = 2 * 0.05 ** rng.random() if step else 0.0
            proposal = pooling * math.exp(free * log_sd * reach * rng.standard_normal())
            log_proposed = log_stretch + reach * rng.standard_normal() * (rng.random() < 0.5)
            trial, nu = shared * math.exp(log_proposed), n_features + 1 + proposal
            tilt = log_det(_factor(trial, nu / ties)) - len(ties) * math.log(nu)
            proposed = -(((math.log(proposal) - log_median) / log_sd) ** 2) - n_components * nu * (
                tilt + np.log(ties).sum()
            )
            for j in range(len(ties)):
                proposed += dof * log_proposed - ridge[j] * trial[j, j]
            if accept(proposed / 2 - height, rng):
                height, pooling, current, log_stretch = proposed / 2, proposal, trial, log_proposed
        nu = n_features + 1 + pooling
        added = wishart(n_components * nu, _factor(current, nu / ties), rng)
    return pooling, added


@inner
def _factor(matrix: Floats, diagonal: Floats) -> Floats:
    """The Cholesky factor of a matrix with something added along its diagonal."""
    total = matrix.copy()
    for j in range(len(total)):
        total[j, j] += diagonal[j]
    return cholesky(total)
