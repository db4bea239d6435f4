"""Shifting the logs of draws of class probabilities until they have a given mean.

Arrays of draws are (row, class, draw), and means are (row, class, 1).
"""

import numpy as np

from latentzoo.arrays import Floats

_STEPS = 8
FLOOR = 1e-100
"""Its square is still a float."""


def near_mean(odds: Floats, mean: Floats) -> Floats:
    """Probabilities from `odds`, with each class's scaled by iterative proportional fitting."""
    odds, scale = np.maximum(odds, FLOOR, order="C"), np.ones((*odds.shape[:2], 1))
    totals = np.maximum(mean, FLOOR) * odds.shape[2]
    for _ in range(_STEPS):
        scale = totals / (odds @ (1 / (scale.mT @ odds)).mT)
    odds *= scale
    odds /= odds.sum(axis=1, keepdims=True)
    return np.asarray(odds)


def with_mean(odds: Floats, mean: Floats) -> Floats:
    """The same, exactly. Draws near 0 or 1 converge slowly, so any excess goes to the other classes."""
    probability = near_mean(odds, mean)
    reached = np.maximum(probability.mean(axis=2, keepdims=True), FLOOR)
    probability *= np.minimum(np.maximum(mean, FLOOR) / reached, 1)
    spare = np.maximum(1 - probability.sum(axis=1, keepdims=True), 0)
    probability += np.maximum(mean - reached, 0) * (
        spare / np.maximum(spare.mean(axis=2, keepdims=True), FLOOR)
    )
    return probability
