"""Finding each query's nearest rows, and weighting them by a kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled
from latentzoo.numerics.localized.completion import CompletedRows

_TIED = 1 + 1e-9  # so that rounding, and with it the units, cannot decide which of two equals gets in
_REACH = 1.01  # a compact kernel ends just past the last neighbour, so that the weights never all vanish
_CACHED_DISTANCES = 100_000

KERNELS: dict[str, Callable[[Floats], Floats]] = {
    "exponential": lambda u: u,
    "gaussian": lambda u: u**2,
    "triangular": lambda u: -np.log1p(-u / _REACH),
    "epanechnikov": lambda u: -np.log1p(-((u / _REACH) ** 2)),
    "tricube": lambda u: -3 * np.log1p(-((u / _REACH) ** 3)),
}
"""Each kernel is `exp(-gamma * cost(u))`, where u is the distance over that of the last neighbour."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Arrays of shape (query, rank), nearest first. `count` says how often each row was seen."""

    row: Ints
    distance: Floats
    count: Floats

    @cached_property
    def running_count(self) -> Floats:
        return np.cumsum(self.count, axis=1)

    def within(self, n_neighbors: int) -> tuple["Neighbours", Floats]:
        """The nearest `n_neighbors` rows with any ties, and the distance of the last one.

        Queries differ in their number of distinct neighbours; the surplus ranks get a count of zero.
        """
        wanted = np.minimum(n_neighbors, self.running_count[:, -1:]) / _TIED
        last = (self.running_count >= wanted).argmax(axis=1, keepdims=True)
        radius = np.take_along_axis(self.distance, last, axis=1)
        inside = self.distance <= radius * _TIED
        used = np.s_[:, : inside.sum(axis=1).max()]
        row = np.ascontiguousarray(self.row[used])
        return Neighbours(row, self.distance[used], self.count[used] * inside[used]), radius

    def closeness(self, radius: Floats, kernel: str, gamma: float) -> Floats:
        """The kernel's value at each neighbour, relative to the nearest so that it cannot underflow."""
        cost = KERNELS[kernel](np.minimum(self.distance, radius) / np.where(radius > 0, radius, 1.0))
        nearest = np.take_along_axis(cost, (self.count > 0).argmax(axis=1, keepdims=True), axis=1)
        return np.asarray(np.exp(-gamma * np.maximum(cost - nearest, 0.0)))


class NeighbourIndex:
    """Exact Euclidean search. A query's missing cells are left out of its distances.

    Where a training cell is missing, its squared difference is replaced by the expected one. Search trees
    allow neither, and gain little on neighbourhoods of hundreds of rows.
    """

    def __init__(self, rows: CompletedRows, count: Floats) -> None:
        self.count = count
        self.columns = np.ascontiguousarray(rows.x.T)
        self.variances = np.ascontiguousarray(rows.variance().T) if len(rows.cell) else np.empty((0, 0))
        self.least_total = np.cumsum(np.sort(count))

    def squared_distances(self, queries: Floats) -> Floats:
        """(query, row)."""
        squared = np.zeros((len(queries), len(self.count)))
        _add_squared_distances(np.ascontiguousarray(queries), self.columns, self.variances, squared)
        return squared

    def width(self, n_neighbors: int) -> int:
        """A number of distinct rows that always holds `n_neighbors`, even with one of them left out."""
        return min(int(np.searchsorted(self.least_total, n_neighbors)) + 2, len(self.count))

    def nearest(self, queries: Floats, n_neighbors: int) -> Neighbours:
        """Enough of the nearest rows for `Neighbours.within(n_neighbors)`, or any smaller number."""
        step, width = max(1, _CACHED_DISTANCES // len(self.count)), self.width(n_neighbors)
        parts = [
            self._nearest(queries[start : start + step], width) for start in range(0, len(queries), step)
        ]
        shape = len(queries), max(row.shape[1] for row, _ in parts)  # ties make some parts wider
        rows, distances = np.zeros(shape, np.int64), np.full(shape, np.inf)
        for part, (row, distance) in enumerate(parts):
            filled = np.s_[part * step : (part + 1) * step, : row.shape[1]]
            rows[filled], distances[filled] = row, distance
        return Neighbours(rows, distances, self.count[rows] * np.isfinite(distances))

    def _nearest(self, queries: Floats, width: int) -> tuple[Ints, Floats]:
        squared = self.squared_distances(queries)
        edge = np.partition(squared, width - 1, axis=1)[:, width - 1] * _TIED**2
        shape = len(queries), (squared <= edge[:, None]).sum(axis=1).max()
        row, kept = np.zeros(shape, np.int64), np.full(shape, np.inf)
        _keep_within(squared, edge, row, kept)
        order = np.argsort(kept, axis=1) + shape[1] * np.arange(len(queries))[:, None]
        return row.ravel()[order], np.sqrt(kept.ravel()[order])


@compiled
def _keep_within(squared: Floats, edge: Floats, row: Ints, kept: Floats) -> None:
    for q in range(len(squared)):
        found = 0
        for i in range(squared.shape[1]):
            if found == row.shape[1]:
                break
            # Every row is written, and overwritten unless it is near: a branch here would be mispredicted.
            row[q, found], kept[q, found] = i, squared[q, i]
            found += squared[q, i] <= edge[q]
        if found < row.shape[1]:
            kept[q, found] = np.inf


@compiled
def _add_squared_distances(queries: Floats, columns: Floats, variances: Floats, squared: Floats) -> None:
    # Differences, not a matrix product, whose cancellation would break ties and vary with the batch.
    for q in range(len(queries)):
        for j in range(len(columns)):
            value = queries[q, j]
            if np.isnan(value):
                continue
            for i in range(columns.shape[1]):
                squared[q, i] += (columns[j, i] - value) ** 2
            for i in range(variances.shape[1]):
                squared[q, i] += variances[j, i]
