"""The density of the cumulative logit.

A point is the coefficients, and then the contrasts of the log class shares at an average row. Those give the
cutpoints, which are so in order whatever the point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.scales import GroupScales
from latentzoo.inference.transport import Grouped

_TINY = 1e-100


def cutpoints(log_shares: Floats) -> Floats:
    """The log odds of each class or a lower one, but for the last. The classes are along the last axis."""
    below = np.logaddexp.accumulate(log_shares, axis=-1)[..., :-1]
    return np.asarray(below - np.logaddexp.accumulate(log_shares[..., ::-1], axis=-1)[..., -2::-1])


def class_probabilities(log_shares: Floats, shift: Floats) -> Floats:
    """(draw, class, row), from each row's shift of the log odds (draw, 1, row)."""
    ends = _ends(log_shares)[..., None]
    # A product, since a difference of two probabilities near 1 would lose its digits.
    return np.asarray(
        expit(ends[:, 1:] - shift) * expit(shift - ends[:, :-1]) * -np.expm1(-np.diff(ends, axis=1))
    )


def _ends(log_shares: Floats) -> Floats:
    far = np.full((len(log_shares), 1), np.inf)
    return np.hstack([-far, cutpoints(log_shares), far])


@dataclass(frozen=True, eq=False)
class CumulativeDensity(Grouped):
    """The labelled rows, and the prior's sizes."""

    design: Floats
    """(column, row)."""
    offset: Floats
    """Added to each row's shift."""
    contrasts: Floats
    """(class, contrast)."""
    y: Ints
    weight: Floats
    scales: GroupScales

    def likelihoods(self, points: Floats) -> Floats:
        return np.asarray(np.log(self.by_row(points)[0]) @ self.weight)

    def gradients(self, points: Floats, rough: bool = False) -> Floats:
        return self.by_row(points)[1](self.weight)

    def by_row(self, points: Floats, rough: bool = False) -> tuple[Floats, Callable[[Floats], Floats]]:
        """As in `SoftmaxDensity`."""
        lower, upper, inside = self._tails(points)

        def gradients(weight: Floats) -> Floats:
            down, up = weight * lower, weight * upper
            width = weight @ self._indicators * (1 / inside - 1)
            by_end = (up @ self._indicators + width)[:, :-1] - (down @ self._indicators + width)[:, 1:]
            return np.hstack([(down - up) @ self.design.T, np.vecmat(by_end, self._jacobian(points))])

        return np.maximum((1 - lower) * (1 - upper) * inside[:, self.y], _TINY), gradients

    def mean_information(self, points: Floats) -> Floats:
        lower, upper, inside = self._tails(points)
        jacobian = np.pad(self._jacobian(points).mean(axis=0), ((1, 1), (0, 0)))
        widths = np.diff(jacobian, axis=0)
        curvature = self.weight @ self._indicators * ((1 - inside) / inside**2).mean(axis=0)
        information = np.pad((widths.T * curvature) @ widths, (len(self.design), 0))
        for tail, end in ((lower, self.y), (upper, self.y + 1)):
            moves = np.vstack([-self.design, jacobian[end].T])
            information += (moves * (self.weight * (tail * (1 - tail)).mean(axis=0))) @ moves.T
        return information

    def _tails(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The chances (chain, row) of a lower and of a higher class, and a factor for each class's width."""
        ends = _ends(self._log_shares(points))
        shift = points[:, : len(self.design)] @ self.design + self.offset
        inside = np.maximum(-np.expm1(-np.diff(ends)), _TINY)
        return expit(ends[:, self.y] - shift), expit(shift - ends[:, self.y + 1]), inside

    def _log_shares(self, points: Floats) -> Floats:
        return points[:, len(self.design) :] @ self.contrasts.T

    def _jacobian(self, points: Floats) -> Floats:
        """(chain, cutpoint, contrast)."""
        n_classes, log_shares = len(self.contrasts), self._log_shares(points)[:, None]
        is_below = np.tri(n_classes - 1, n_classes, dtype=bool)
        below, above = (
            softmax(np.where(side, log_shares, -np.inf), axis=2) for side in (is_below, ~is_below)
        )
        return np.asarray((below - above) @ self.contrasts)

    @cached_property
    def _indicators(self) -> Floats:
        return np.eye(len(self.contrasts))[self.y]
