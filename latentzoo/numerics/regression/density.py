"""The density of softmax regression, in the coordinates where its coefficients are free.

A point is each member's departure from an equal weight, and then a (column, contrast) table:

    logit = offset + contrasts @ (table.T @ design + departures . evidence)

The contrasts are orthonormal and sum to zero over the classes.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.transport import Grouped

_BLOCK_ROWS = 5_000


def contrasts(n_classes: int) -> Floats:
    """(class, contrast). With independent unit coefficients, every log odds has unit variance."""
    return np.asarray(helmert(n_classes).T / np.sqrt(2))


@dataclass(frozen=True, eq=False)
class SoftmaxDensity(Grouped):
    """The labelled rows, and the prior's sizes."""

    design: Floats
    """(column, row)."""
    evidence: Floats
    """(member, class, row)."""
    offset: Floats
    """(class, row)."""
    y: Ints
    weight: Floats
    membership: Floats = field(kw_only=True)
    widths: Floats = field(kw_only=True)
    shapes: Floats
    fixed_precision: Floats

    def likelihoods(self, points: Floats) -> Floats:
        logits = self._logits(points)
        return np.asarray(
            logits.reshape(len(points), -1) @ self._observed.ravel()
            - np.log(np.exp(logits).sum(axis=1)) @ self.weight
        )

    def gradients(self, points: Floats) -> Floats:
        residual = self._observed - self._probability(points, weight=self.weight)
        by_contrast = (self._contrasts.T @ residual).reshape(-1, len(self.y))
        table = (by_contrast @ self.design.T).reshape(len(points), -1, len(self.design)).mT
        return np.hstack([residual.reshape(len(points), -1) @ self._flat.T, table.reshape(len(points), -1)])

    def mean_information(self, points: Floats) -> Floats:
        (n_classes, free), width, n_members = self._contrasts.shape, len(self.design), len(self.evidence)
        table, cross = np.zeros((width, free, width, free)), np.zeros((width, free, n_members))
        pooled = np.zeros((n_members, n_members))
        for start in range(0, len(self.y), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            design, evidence = self.design[:, block], self.evidence[..., block].T
            probability = self._probability(points, block).T
            # (row, class, class): the covariance of the class indicators.
            spread = probability.sum(axis=2)[..., None] * np.eye(n_classes) - probability @ probability.mT
            spread *= self.weight[block, None, None] / len(points)
            curvature, moved = self._contrasts.T @ spread @ self._contrasts, spread @ evidence
            for a, b in zip(*np.tril_indices(free), strict=True):
                table[:, a, :, b] += (design * curvature[:, a, b]) @ design.T
                table[:, b, :, a] = table[:, a, :, b]
            cross += np.tensordot(design, self._contrasts.T @ moved, 1)
            pooled += np.tensordot(evidence, moved, ((0, 1), (0, 1)))
        between = cross.reshape(width * free, n_members)
        return np.block([[pooled, between.T], [between, table.reshape(len(between), -1)]])

    def _logits(self, points: Floats, block: slice = slice(None)) -> Floats:
        """(chain, class, row), with the largest at zero."""
        design, n_members = self.design[:, block], len(self.evidence)
        table = points[:, n_members:].reshape(len(points), len(design), -1).mT.reshape(-1, len(design))
        logits = self._contrasts @ (table @ design).reshape(len(points), -1, design.shape[1])
        if n_members:
            logits += self.offset[:, block] + np.tensordot(
                points[:, :n_members], self.evidence[..., block], 1
            )
        logits -= logits.max(axis=1, keepdims=True)
        return np.asarray(logits)

    def _probability(
        self, points: Floats, block: slice = slice(None), weight: Floats | float = 1.0
    ) -> Floats:
        odds = np.exp(np.maximum(self._logits(points, block), -100))  # subnormal numbers are slow
        odds *= weight / odds.sum(axis=1, keepdims=True)
        return np.asarray(odds)

    @cached_property
    def _contrasts(self) -> Floats:
        return contrasts(len(self.offset))

    @cached_property
    def _flat(self) -> Floats:
        return self.evidence.reshape(len(self.evidence), self.offset.size)

    @cached_property
    def _observed(self) -> Floats:
        return np.asarray((self.y == np.arange(len(self.offset))[:, None]) * self.weight)
