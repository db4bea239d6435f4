"""The density of softmax regression, in the coordinates where its coefficients are free.

A point is each member's departure from an equal weight, and then a (column, contrast) table:

    logit = offset + contrasts @ table.T @ design + pool_weights(departures) . evidence

The contrasts are orthonormal and sum to zero over the classes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.special import expit

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.scales import GroupScales
from latentzoo.inference.transport import Grouped
from latentzoo.numerics.regression.cumulative import CumulativeDensity
from latentzoo.tables.rows import UNLABELLED, Data, Rows

_BLOCK_LOGITS, _BLOCK_DESIGN, _FEWEST_ROWS = 8_000, 250_000, 1_000
_LARGE = 100_000  # products for each chain's logits; under that, single precision saves little
_REACH = {4: 40.0, 8: 100.0}  # of a logit, by the bytes in a number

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


class _Block(NamedTuple):
    """As many rows as stay in the processor's cache. Each class is taken against the first."""

    rows: slice
    design: Floats  # (column, row)
    evidence: Floats  # (member, class, row)
    offset: Floats  # (class, row or 1)
    indicators: Floats  # (class, row)
    weight: Floats

    def logits(self, weights: Floats, coef: Floats) -> Floats:
        """(chain, class, row)."""
        logits = (coef.reshape(-1, len(self.design)) @ self.design).reshape(*coef.shape[:2], -1)
        if len(self.evidence):
            logits += (weights @ self.evidence.reshape(len(self.evidence), -1)).reshape(logits.shape)
        logits += self.offset
        return np.asarray(logits)

    def gradients(self, residual: Floats) -> Floats:
        """By the arguments of `logits`, side by side, from those by its result."""
        by_weight = residual.reshape(len(residual), -1) @ self.evidence.reshape(-1, residual[0].size).T
        by_coef = residual.reshape(-1, len(self.weight)) @ self.design.T
        return np.hstack([by_weight, by_coef.reshape(len(residual), -1)])


def _odds(logits: Floats) -> tuple[Floats, Floats, Any]:
    """The odds, in place of the logits; their total with the first class's; and the log of their unit."""
    reach = _REACH[logits.itemsize]
    top: Any = 0.0
    if not logits.max() < reach:
        top = np.maximum(logits.max(axis=1, keepdims=True), 0)
        logits -= top
    if logits.min() < -reach:  # subnormal numbers are slow
        np.maximum(logits, -reach, out=logits)
    odds = np.exp(logits, out=logits)
    total = odds.sum(axis=1, keepdims=True)
    total += _first_odds(top, reach)
    return odds, total, top


def _first_odds(top: Any, reach: float) -> Any:
    return np.exp(-np.minimum(top, reach)) if np.ndim(top) else 1.0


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
        found = np.zeros(len(points))
        for block, logits in self._each(points):
            found += logits.reshape(len(points), -1) @ (block.indicators * block.weight).ravel()
            _, total, top = _odds(logits)
            found -= (np.log(total) + top)[:, 0] @ block.weight
        return found

    def gradients(self, points: Floats, rough: bool = False) -> Floats:
        found = np.zeros(points.shape)
        for block, logits in self._each(points, rough):
            odds, total, _ = _odds(logits)
            odds *= block.weight / total
            found += block.gradients(np.subtract(block.indicators * block.weight, odds, out=odds))
        return self._by_point(points, found)

    def by_row(self, points: Floats, rough: bool = False) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The labels' probabilities (chain, row), and the gradient of their logs under any such weights."""
        chance, parts = np.empty((len(points), len(self.y))), []
        for block, logits in self._each(points, rough):
            odds, total, top = _odds(logits)
            first = _first_odds(top, _REACH[odds.itemsize]) * (self.y[block.rows] == 0)
            own = np.einsum("ckn,kn->cn", odds, block.indicators)[:, None]
            chance[:, None, block.rows] = (own + first) / total
            parts.append((block, odds, total))

        def gradients(weight: Floats) -> Floats:
            found = np.zeros(points.shape)
            for block, odds, total in parts:
                residual = block.indicators - odds / total
                residual *= weight[:, None, block.rows].astype(residual.dtype)
                found += block.gradients(residual)
            return self._by_point(points, found)

        return chance, gradients

    def mean_information(self, points: Floats) -> Floats:
        (free, _), width, n_members = self._against.shape, len(self.design), len(self.evidence)
        table, cross = np.zeros((width, free, width, free)), np.zeros((width, free, n_members))
        pooled, rate = np.zeros((n_members, n_members)), self._weights(points)[1].mean(axis=0)
        for block, logits in self._each(points):
            design, evidence, (odds, total, _) = block.design, block.evidence.T * rate, _odds(logits)
            probability = (odds / total).T
            # (row, class, class): the covariance of the class indicators.
            spread = probability.sum(axis=2)[..., None] * np.eye(free) - probability @ probability.mT
            spread *= block.weight[:, None, None] / len(points)
            curvature, moved = self._against.T @ spread @ self._against, spread @ evidence
            for a, b in zip(*np.tril_indices(free), strict=True):
                table[:, a, :, b] += (design * curvature[:, a, b]) @ design.T
                table[:, b, :, a] = table[:, a, :, b]
            cross += np.tensordot(design, self._against.T @ moved, 1)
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
        own = contrasts(len(self.offset)).copy()
        logits = self.design.T @ tables @ own.T + self.offset.T
        redraw_logits(tables, precision, self._row_directions, logits, own, self.y, self.weight, rng)
        return tables.reshape(points.shape)

    @cached_property
    def _row_directions(self) -> Floats | None:
        """(row, column): what moves that row's logits and no other's. It takes a column for each row."""
        if len(self.evidence) or len(self.design) < len(self.y) or np.linalg.cond(self.design) > 1e6:
            return None
        return np.ascontiguousarray(np.linalg.pinv(self.design))

    def _weights(self, points: Floats) -> tuple[Floats, Floats]:
        return pool_weights(points[:, : len(self.evidence)])

    def _each(self, points: Floats, rough: bool = False) -> Iterator[tuple[_Block, Floats]]:
        """Each block with its logits. `rough` ones have single precision, if the table is large."""
        rough = rough and self.design.size * len(self._against) > _LARGE
        coef = self._against @ points[:, len(self.evidence) :].reshape(len(points), len(self.design), -1).mT
        arguments = [each.astype("f4" if rough else "f8") for each in (self._weights(points)[0], coef)]
        return ((block, block.logits(*arguments)) for block in (self._single if rough else self._blocks))

    def _by_point(self, points: Floats, by_argument: Floats) -> Floats:
        by_weight, by_coef = np.split(by_argument, [len(self.evidence)], axis=1)
        table = by_coef.reshape(len(points), -1, len(self.design)).mT @ self._against
        return np.hstack([by_weight * self._weights(points)[1], table.reshape(len(points), -1)])

    @cached_property
    def _against(self) -> Floats:
        """(class, contrast)."""
        own = contrasts(len(self.offset))
        return np.asarray(own[1:] - own[0])

    @cached_property
    def _blocks(self) -> list[_Block]:
        size = max(min(_BLOCK_LOGITS // len(self._against), _BLOCK_DESIGN // len(self.design)), _FEWEST_ROWS)
        offset, later = self.offset[1:] - self.offset[0], np.arange(1, len(self.offset))[:, None]
        return [
            _Block(
                rows, self.design[:, rows], self.evidence[:, 1:, rows] - self.evidence[:, :1, rows],
                offset if offset.shape[1] == 1 else offset[:, rows], 1.0 * (self.y[rows] == later),
                self.weight[rows],
            )
            for rows in (slice(start, start + size) for start in range(0, len(self.y), size))
        ]  # fmt: skip

    @cached_property
    def _single(self) -> list[_Block]:
        return [_Block(rows, *(each.astype("f4") for each in arrays)) for rows, *arrays in self._blocks]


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

    def gradients(self, points: Floats, rough: bool = False) -> Floats:
        chance, gradients = self.versions.by_row(points, rough)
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

    def gradients(self, points: Floats, rough: bool = False) -> Floats:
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
