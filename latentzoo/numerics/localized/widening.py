"""Widening the draws for the error of smoothing, which a local posterior knows nothing of.

All arrays of probabilities are (query, class, draw).
"""

import numpy as np

from latentzoo.arrays import Floats

_BALANCING_STEPS = 6
_FLOOR = 1e-100  # its square is still a float


def widening_factor(chosen: Floats, finer: Floats, weight: Floats) -> float:
    """sqrt(1 + discrepancy / variance), from the draws of two neighbourhoods for the same weighted queries.

    The discrepancy is the mean squared difference between the two estimates. It is pooled, since one query's
    is mostly noise. Both terms are on square roots, where an error counts alike at every probability.
    """
    chosen, finer = np.sqrt(chosen), np.sqrt(finer)
    variance = weight @ chosen.var(axis=2).sum(axis=1)
    discrepancy = weight @ ((chosen - finer).mean(axis=2) ** 2).sum(axis=1)
    return float(np.sqrt(1 + discrepancy / np.maximum(variance, _FLOOR)))


def widen(probability: Floats, factor: float) -> Floats:
    """Draws whose log odds are `factor` times as spread, and whose mean probabilities are the same."""
    if factor == 1:
        return probability
    stretched = np.log(np.maximum(probability, _FLOOR))
    stretched -= (1 - 1 / factor) * stretched.mean(axis=2, keepdims=True)
    stretched -= stretched.max(axis=1, keepdims=True)
    stretched *= factor
    np.exp(np.maximum(stretched, np.log(_FLOOR), out=stretched), out=stretched)
    return _with_totals(stretched, np.maximum(probability.sum(axis=2, keepdims=True), _FLOOR))


def _with_totals(odds: Floats, totals: Floats) -> Floats:
    """Probabilities from `odds`, with each class's odds scaled so that its draws add up to its total."""
    scale = np.ones_like(totals)
    for _ in range(_BALANCING_STEPS):  # iterative proportional fitting
        scale = totals / (odds @ (1 / (scale.mT @ odds)).mT)
    probability = odds * scale
    probability /= probability.sum(axis=1, keepdims=True)
    # That converges slowly where draws are near 0 or 1, so any excess is handed to the classes that lack it.
    reached = np.maximum(probability.sum(axis=2, keepdims=True), _FLOOR)
    probability *= np.minimum(totals / reached, 1)
    lacking = np.maximum(totals - reached, 0)
    spare = np.maximum(1 - probability.sum(axis=1, keepdims=True), 0)
    probability += lacking * (spare / np.maximum(spare.sum(axis=2, keepdims=True), _FLOOR))
    return probability
