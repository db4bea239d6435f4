"""How far the predicted probabilities may be from those of endless sampling."""

import numpy as np
from scipy import optimize, special

from latentzoo.arrays import Floats, Ints

SHARE_OF_ROWS = 0.95


def mc_error(probability: Floats, batch: Ints) -> float:
    """The error that 95% of the rows stay within, for `probability` (draw, class, row).

    `batch` numbers each draw's batch from 0, and batches must be independent. A row's error over its
    standard error is then Student's t, which allows for few batches. Its worst class stands for a row.
    """
    sizes = np.bincount(batch)
    if len(sizes) < 2:
        return np.nan
    shares = sizes / sizes.sum()
    totals = np.add.reduceat(probability, np.cumsum(sizes) - sizes) / sizes.sum()
    deviations = totals - shares[:, None, None] * totals.sum(axis=0)
    errors = np.sqrt((deviations**2).sum(axis=0).max(axis=0) * len(sizes) / (len(sizes) - 1)) + 1e-12

    def excess(bound: float) -> float:
        return float(2 * special.stdtr(len(sizes) - 1, -bound / errors).mean() - (1 - SHARE_OF_ROWS))

    return float(optimize.brentq(excess, 0, 1, xtol=1e-6)) if excess(1) < 0 else 1.0
