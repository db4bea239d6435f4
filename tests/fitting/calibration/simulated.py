"""Scores whose true class probabilities are known."""

import numpy as np
from scipy.special import softmax

import latentzoo as lz

QUICK = {"chains": 2, "draws": 100, "tune": 20, "n_jobs": 1, "random_state": 0}
POINT = {"inference": "em", "n_jobs": 1}


def logits_and_labels(n_rows, n_classes, seed=0, spread=2.0):
    """Centred logits that are perfectly calibrated, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    logits = spread * rng.standard_normal((n_rows, n_classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return logits - logits.mean(axis=1, keepdims=True), y


def scores_for(calibrator, logits):
    """What this calibrator takes: probabilities, or one margin for each class."""
    return softmax(logits, axis=1) if isinstance(calibrator, lz.LogLinearCalibrator) else logits
