"""Redrawing one row's logits at a time, in a table with at least as many columns as rows.

Such a table is separable, so its posterior is the prior cut off by a wall for each row, and Hamiltonian
steps must be tiny. Each row of the design's pseudoinverse is a direction that moves one row's logits
alone. Along it the prior is Gaussian, and is the proposal.
"""

import math

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled
from latentzoo.numerics.linalg import accept, dot, normalise

_SCANS = 4


@compiled
def redraw_logits(
    tables: Floats,
    precision: Floats,
    directions: Floats,
    logits: Floats,
    contrasts: Floats,
    y: Ints,
    weight: Floats,
    rng: Generator,
) -> None:
    """Move `tables` (chain, column, contrast), and with them `logits` (chain, row, class)."""
    n_chains, n_columns, n_contrasts = tables.shape
    step, old, new = np.empty(n_contrasts), np.empty(len(contrasts)), np.empty(len(contrasts))
    pull = np.empty(n_columns)
    for chain in range(n_chains):
        table = tables[chain]
        for visit in range(_SCANS * len(y)):
            i = visit % len(y)
            for j in range(n_columns):
                pull[j] = precision[chain, j] * directions[i, j]
            stiffness = dot(pull, directions[i])
            for a in range(n_contrasts):
                step[a] = rng.standard_normal() / math.sqrt(stiffness) - dot(pull, table[:, a]) / stiffness
            for k in range(len(contrasts)):
                old[k] = logits[chain, i, k]
                new[k] = old[k] + dot(contrasts[k], step)
            gain = new[y[i]] - old[y[i]]
            if accept(weight[i] * (gain - normalise(new) + normalise(old)), rng):
                for k in range(len(contrasts)):
                    logits[chain, i, k] += dot(contrasts[k], step)
                for j in range(n_columns):
                    for a in range(n_contrasts):
                        table[j, a] += directions[i, j] * step[a]
