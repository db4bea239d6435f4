"""The density of softmax regression, in the coordinates where its coefficients are free.

A point is each member's departure from an equal weight, and then a (column, contrast) table:

    logit = offset + contrasts @ table.T @ design + pool_weights(departures) . evidence

The contrasts are orthonormal and sum to zero over the classes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import helmert
from scipy.special import expit

from latentzoo.arrays import Floats, Ints, weights_by_group
from latentzoo.inference.scales import GroupScales
from latentzoo.inference.transport import Grouped
from latentzoo.numerics.regression.cumulative import CumulativeDensity
from latentzoo.tables.rows import UNLABELLED, Data, Rows

_BLOCK_ROWS = 5_000

BEND = 3.0
"""How sharply a weight bends away from zero. A sharper bend costs the sampler more steps."""


def contrasts(n_classes: int) -> Floats:
    """(class, contrast). With independent unit coefficients, every log odds has unit variance."""
    return np.asarray(helmert(n_classes).T / np.sqrt(2))


def pool_weights(departures: Floats) -> tuple[Floats, Floats]:
    """An equal weight plus each departure, bent to stay above zero, and the derivatives of that."""
    n_members = max(departures.shape[-1], 1)
    stretched = BEND * (1 + n_members * departures)
    return np.logaddexp(0, stretched) / (BEND * n_members), expit(stretched)


@dataclass(frozen=True, eq=False)
class SoftmaxDensity(Grouped):
    """The labelled rows, and the prior's sizes."""

    design: Floats
    """(column, row)."""
    evidence: Floats
    """(member, class, row)."""
    offset: Floats
    """(class, 1), or (class, row)."""
    y: Ints
    weight: Floats
    scales: GroupScales

    def likelihoods(self, points: Floats) -> Floats:
        logits = self._logits(points)
        return np.asarray(
            logits.reshape(len(points), -1) @ self._observed.ravel()
            - np.log(np.exp(logits).sum(axis=1)) @ self.weight
        )

    def gradients(self, points: Floats) -> Floats:
        return self._gradients(points, self._observed - self._probability(points, weight=self.weight))

    def by_row(self, points: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The labels' probabilities (chain, row), and the gradient of their logs under any such weights."""
        if len(self.offset) == 2:  # a quarter of the work
            design, offset = self._towards_label
            chance = 1 / (1 + np.exp(np.minimum(-(points @ design + offset), 100)))
            return chance.copy(), lambda weight: (weight * (1 - chance)) @ design.T
        probability = self._probability(points)
        chance = probability.reshape(len(points), -1).take(self._own, axis=1)
        return chance, lambda weight: self._gradients(
            points, (self._indicators - probability) * weight[:, None]
        )

    def _gradients(self, points: Floats, residual: Floats) -> Floats:
        by_contrast = (self._contrasts.T @ residual).reshape(-1, len(self.y))
        table = (by_contrast @ self.design.T).reshape(len(points), -1, len(self.design)).mT
        by_weight = residual.reshape(len(points), -1) @ self._flat.T
        return np.hstack([by_weight * self._weights(points)[1], table.reshape(len(points), -1)])

    def mean_information(self, points: Floats) -> Floats:
        (n_classes, free), width, n_members = self._contrasts.shape, len(self.design), len(self.evidence)
        table, cross = np.zeros((width, free, width, free)), np.zeros((width, free, n_members))
        pooled, rate = np.zeros((n_members, n_members)), self._weights(points)[1].mean(axis=0)
        for start in range(0, len(self.y), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            design, evidence = self.design[:, block], self.evidence[..., block].T * rate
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

    def redraw_rows(self, points: Floats, scales: Floats, rng: np.random.Generator) -> Floats | None:
        if self._row_directions is None:
            return None
        from latentzoo.numerics.regression.row_moves import redraw_logits  # loads Numba

        tables = points.reshape(len(points), len(self.design), -1).copy()
        precision = (
            (self.precision(scales) + self.scales.fixed_precision).reshape(tables.shape)[..., 0].copy()
        )
        logits = np.ascontiguousarray(self._logits(points).mT)
        redraw_logits(
            tables, precision, self._row_directions, logits, self._contrasts.copy(), self.y, self.weight, rng
        )
        return tables.reshape(points.shape)

    @cached_property
    def _row_directions(self) -> Floats | None:
        """(row, column): what moves that row's logits and no other's. It takes a column for each row."""
        if len(self.evidence) or len(self.design) < len(self.y) or np.linalg.cond(self.design) > 1e6:
            return None
        return np.ascontiguousarray(np.linalg.pinv(self.design))

    def _weights(self, points: Floats) -> tuple[Floats, Floats]:
        return pool_weights(points[:, : len(self.evidence)])

    def _logits(self, points: Floats, block: slice = slice(None)) -> Floats:
        """(chain, class, row), with the largest at zero."""
        design, n_members = self.design[:, block], len(self.evidence)
        table = points[:, n_members:].reshape(len(points), len(design), -1).mT.reshape(-1, len(design))
        logits = self._contrasts @ (table @ design).reshape(len(points), -1, design.shape[1])
        if self.offset.shape[1] > 1:
            logits += self.offset[:, block]
        if n_members:
            logits += self.offset + np.tensordot(self._weights(points)[0], self.evidence[..., block], 1)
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
        return self.evidence.reshape(len(self.evidence), self._observed.size)

    @cached_property
    def _observed(self) -> Floats:
        return weights_by_group(self.y, self.weight, len(self.offset))

    @cached_property
    def _indicators(self) -> Floats:
        return weights_by_group(self.y, np.ones(len(self.y)), len(self.offset))

    @cached_property
    def _towards_label(self) -> tuple[Floats, Floats]:
        """Of two classes: the design and the offset of the log odds of each row's own."""
        sign = 2.0 * self.y - 1
        return self.design * sign * np.diff(self._contrasts[:, 0]), sign * np.diff(self.offset, axis=0)[0]

    @cached_property
    def _own(self) -> Ints:
        return self.y * len(self.y) + np.arange(len(self.y))


@dataclass(frozen=True, eq=False)
class CompletedDensity(Grouped):
    """A row with missing cells has the mean of its completions' probabilities.

    So each completion counts as far as it explains the label.

    Attributes:
        versions: The complete rows, and then the others under each completion in turn.
        weight: That of the complete rows, and then of the others.
        n_complete: The number of the first.
        guide: Each row once, with its terms at their means. Its curvature is near enough to steer by.
    """

    versions: SoftmaxDensity | CumulativeDensity
    weight: Floats
    n_complete: int
    guide: Grouped
    scales: GroupScales

    def likelihoods(self, points: Floats) -> Floats:
        complete, completed = self._parted(self.versions.by_row(points)[0])
        return np.asarray(np.log(np.hstack([complete, completed.mean(axis=1)])) @ self.weight)

    def gradients(self, points: Floats) -> Floats:
        chance, gradients = self.versions.by_row(points)
        complete, completed = self._parted(chance)
        complete[:] = self.weight[: self.n_complete]
        completed *= self.weight[self.n_complete :] / completed.sum(axis=1, keepdims=True)
        return gradients(np.hstack([complete, completed.reshape(len(points), -1)]))

    def mean_information(self, points: Floats) -> Floats:
        return self.guide.mean_information(points)

    def _parted(self, chance: Floats) -> tuple[Floats, Floats]:
        shape = (len(chance), -1, len(self.weight) - self.n_complete)
        return chance[:, : self.n_complete], chance[:, self.n_complete :].reshape(shape)


@dataclass(frozen=True, eq=False)
class SummedDensity(Grouped):
    """The same for a table in partitions. Each value is one pass over them, which serves all the chains."""

    data: Data
    of_part: Callable[[Rows], Grouped]
    scales: GroupScales
    _latest: dict[bytes, Floats] = field(default_factory=dict, init=False)

    def likelihoods(self, points: Floats) -> Floats:
        return self._slopes(points)[:, 0].copy()

    def gradients(self, points: Floats) -> Floats:
        return self._slopes(points)[:, 1:].copy()

    def mean_information(self, points: Floats) -> Floats:
        return np.asarray(self.data.add_up(partial(_information, self.of_part, points)))

    def _slopes(self, points: Floats) -> Floats:
        """Likelihoods beside gradients, since the sampler asks for one and then the other."""
        if (key := points.tobytes()) not in self._latest:
            self._latest.clear()
            self._latest[key] = self.data.add_up(partial(_slopes, self.of_part, points))
        return self._latest[key]


def _slopes(of_part: Callable[[Rows], Grouped], points: Floats, rows: Rows) -> Any:
    if (rows.y == UNLABELLED).all():
        return np.zeros((len(points), 1 + points.shape[1]))
    density = of_part(rows)
    with np.errstate(all="ignore"):  # a wild proposal is simply rejected
        return np.c_[density.likelihoods(points), density.gradients(points)]


def _information(of_part: Callable[[Rows], Grouped], points: Floats, rows: Rows) -> Any:
    return of_part(rows).mean_information(points)
