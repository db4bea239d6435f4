"""From local shares and distances to class probabilities.

    P(k | x) = (1 - stray) softmax(log(share_k f(D_k)) / temperature) + stray overall_k

D_k is the squared Mahalanobis distance from class k's local mean. `f(D)` is `exp(-D / 2)`, or with
Student-t tails `(1 + D / df) ^ (-(df + p) / 2)`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from latentzoo.arrays import Floats, Ints

_NEARLY_GAUSSIAN = 1e12  # the df of a Gaussian draw among Student-t ones


class Evidence(NamedTuple):
    """The two terms of each class's score, both (query, class, draw)."""

    log_share: Floats
    squared_distance: Floats
    n_seen: Ints


@dataclass(frozen=True, eq=False)
class Link:
    """Each setting is one number, or one for every draw. An infinite `df` means Gaussian tails."""

    df: float | Floats
    temperature: float | Floats
    stray_share: float | Floats
    overall_shares: Floats

    def score(self, evidence: Evidence) -> Floats:
        """(query, class, draw): `log(share_k f(D_k))`, less its maximum over the classes."""
        if np.isinf(self.df).all():
            score = -0.5 * evidence.squared_distance
        else:
            df = np.minimum(self.df, _NEARLY_GAUSSIAN)
            score = np.log1p(evidence.squared_distance / df)
            score *= -0.5 * (df + evidence.n_seen[:, None, None])
        score += evidence.log_share
        score -= score.max(axis=1, keepdims=True)
        return score

    def probability(self, score: Floats) -> Floats:
        """The probabilities for these scores, whose classes are on the middle axis."""
        probability = np.exp(score / self.temperature)
        probability *= (1 - self.stray_share) / probability.sum(axis=1, keepdims=True)
        probability += self.stray_share * self.overall_shares[:, None]
        return probability
