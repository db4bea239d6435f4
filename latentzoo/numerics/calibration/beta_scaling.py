"""Beta scaling of assignment values (Garczarek 2002), with the conventions of R's klaR.

Among the rows assigned to a class, the winning membership p is taken to follow a Beta distribution.
It is moved to the same quantile of another Beta, whose mean is the share of those rows that are correct:

    q = BetaQuantile(BetaCDF(p; mean size, (1 - mean) size); correctness N, (1 - correctness) N)
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaincinv

from latentzoo.arrays import Floats, Ints, weights_by_group
from latentzoo.storage.registry import storable

_LEAST_VARIANCE = 1e-4


@storable("BetaScaling")
@dataclass(frozen=True, eq=False)
class BetaScaling:
    """What was seen among the rows assigned to each class."""

    count: Floats
    hits: Floats
    mean: Floats
    size: Floats
    """The fitted Beta's alpha + beta, or 0 where the values are too few or too alike to fit one."""

    @staticmethod
    def fit(membership: Floats, y: Ints, weight: Floats) -> "BetaScaling":
        """From memberships (row, class) that sum to one, and the true class numbers."""
        assigned, value = membership.argmax(axis=1), membership.max(axis=1)
        groups = weights_by_group(assigned, weight, membership.shape[1])
        count = groups.sum(axis=1)
        mean = np.where(count > 0, groups @ value / np.maximum(count, 1e-300), 0.5)
        variance = groups @ (value - mean[assigned]) ** 2 / np.where(count > 1, count - 1, np.inf)
        size = mean * (1 - mean) / np.maximum(variance, _LEAST_VARIANCE) - 1
        return BetaScaling(
            count, groups @ (assigned == y), mean, np.where(variance < _LEAST_VARIANCE, 0, size)
        )

    @property
    def correctness(self) -> Floats:
        """The observed share of correct rows. A class that is never assigned is left as it is."""
        return np.where(self.count > 0, self.hits / np.maximum(self.count, 1e-300), self.mean)

    def apply(self, membership: Floats, correctness: Floats) -> Floats:
        """Scaled memberships (draw, row, class), for draws (draw, class) of the correctness."""
        assigned, value = membership.argmax(axis=1), membership.max(axis=1)
        mean, size, correct = self.mean[assigned], self.size[assigned], correctness[:, assigned]
        evidence = np.floor(np.minimum(self.count[assigned], size))
        with np.errstate(invalid="ignore"):
            rank = betainc(mean * size, (1 - mean) * size, value)
            moved = betaincinv(correct * evidence, (1 - correct) * evidence, rank)
        # Where either Beta is degenerate, the values are only shifted to the right mean.
        proper = (evidence >= 1) & (correct > 0) & (correct < 1) & np.isfinite(moved)
        scaled = np.where(proper, moved, np.clip(value - mean + correct, 0, 1))[..., None]
        wins = assigned[:, None] == np.arange(membership.shape[1])
        others = np.where(wins, 0.0, np.where(value[:, None] > 1 - 1e-6, 1.0, membership))
        return np.where(wins, scaled, (1 - scaled) * others / others.sum(axis=1, keepdims=True))
