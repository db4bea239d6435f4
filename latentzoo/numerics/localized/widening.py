"""Widening the draws for the error of smoothing, which a local posterior knows nothing of.

All arrays of probabilities are (query, class, draw).
"""

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.numerics.anchoring import FLOOR, with_mean


def widening_factor(chosen: Floats, finer: Floats, weight: Floats) -> float:
    """sqrt(1 + discrepancy / variance), from the draws of two neighbourhoods for the same weighted queries.

    The discrepancy is the mean squared difference between the two estimates. It is pooled, since one query's
    is mostly noise. Both terms are on square roots, where an error counts alike at every probability.
    """
    chosen, finer = np.sqrt(chosen), np.sqrt(finer)
    variance = weight @ chosen.var(axis=2).sum(axis=1)
    discrepancy = weight @ ((chosen - finer).mean(axis=2) ** 2).sum(axis=1)
    return float(np.sqrt(1 + discrepancy / np.maximum(variance, FLOOR)))


def widen(probability: Floats, factor: float) -> Floats:
    """Draws whose log odds are `factor` times as spread, and whose mean probabilities are the same."""
    if factor == 1:
        return probability
    stretched = np.log(np.maximum(probability, FLOOR))
    stretched -= (1 - 1 / factor) * stretched.mean(axis=2, keepdims=True)
    stretched -= stretched.max(axis=1, keepdims=True)
    stretched *= factor
    np.exp(np.maximum(stretched, np.log(FLOOR), out=stretched), out=stretched)
    return with_mean(stretched, probability.mean(axis=2, keepdims=True))
