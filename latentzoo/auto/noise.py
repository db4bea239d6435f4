"""Adding a member's posterior noise to the pool's draws."""

import numpy as np

from latentzoo.arrays import Floats

NOISE_SHARE = 0.85
"""Under 1, since the draws of the weights and the correction already carry some of the same doubt."""
_ANCHORING_STEPS = 8


def spread_around(probability: Floats, deviation: Floats) -> Floats:
    """Draws (draw, class, row) with these deviations in their logs, shifted back to the mean that they had.

    The weights were learnt for the members' mean probabilities. Left alone, the added spread would pull
    that mean towards equal odds.
    """
    target, draws = probability.mean(axis=0), probability * np.exp(deviation) + 1e-300
    for _ in range(_ANCHORING_STEPS):
        draws /= draws.sum(axis=1, keepdims=True)
        draws *= (target + 1e-300) / draws.mean(axis=0)
    return np.asarray(draws / draws.sum(axis=1, keepdims=True))
