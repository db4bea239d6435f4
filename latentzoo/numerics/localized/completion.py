"""What a training row's missing cells are expected to hold, and how unsure that is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latentzoo.arrays import Floats, Ints, seen_mean
from latentzoo.memory import require_memory
from latentzoo.numerics.conditioning import condition
from latentzoo.parallel import checkpoint
from latentzoo.storage.registry import storable


@storable("LocalCompletedRows")
@dataclass(frozen=True, eq=False)
class CompletedRows:
    """Each row's conditional mean `x`, and the conditional covariance of its missing cells.

    Row i's covariance is sparse: it has the values `covariance[start[i]:start[i + 1]]`, at the same
    slice of `cell`, which holds positions in a flattened p x p matrix.
    """

    x: Floats
    start: Ints
    cell: Ints
    covariance: Floats
    n_iter: int = 1
    converged: bool = True

    @classmethod
    def exact(cls, x: Floats) -> Self:
        """Rows with nothing missing."""
        return cls(x, np.zeros(len(x) + 1, np.int64), np.empty(0, np.int64), np.empty(0))

    def variance(self) -> Floats:
        """(row, feature): zero for a cell that was seen."""
        variance = np.zeros_like(self.x)
        row = np.repeat(np.arange(len(self.x)), np.diff(self.start))
        first, second = np.divmod(self.cell, self.x.shape[1])
        diagonal = first == second
        variance[row[diagonal], first[diagonal]] = self.covariance[diagonal]
        return variance

    def total_covariance(self, count: Floats) -> Floats:
        """The sum of the rows' covariances, each taken `count` times."""
        p = self.x.shape[1]
        values = self.covariance * np.repeat(count, np.diff(self.start))
        return np.bincount(self.cell, values, p * p).astype(float).reshape(p, p)


def class_means(x: Floats, y: Ints, count: Floats, n_classes: int) -> Floats:
    """(class, feature). A class with no rows gets the overall mean."""
    totals = np.zeros((n_classes, x.shape[1]))
    np.add.at(totals, y, count[:, None] * x)
    sizes = np.bincount(y, count, n_classes)
    totals[sizes == 0] = totals.sum(axis=0) / sizes.sum()
    return np.asarray(totals / np.where(sizes > 0, sizes, 1.0)[:, None])


def complete(x: Floats, y: Ints, count: Floats, scale: Floats, max_iter: int, tol: float) -> CompletedRows:
    """Fit `x | y=k ~ Normal(mean_k, covariance)` to all rows by EM, and return its last E step.

    `scale` is each column's standard deviation. One imagined row of that spread keeps the covariance
    regular, and EM stops once no cell's mean or spread moves by more than `tol` of it.
    """
    missing = np.isnan(x)
    if not missing.any():
        return CompletedRows.exact(x)
    require_memory(
        48.0 * (missing.sum(axis=1) ** 2).sum(),
        "Integrating out the missing cells",
        "Leave out the columns that are mostly empty.",
    )
    column_means = seen_mean(x, count)
    rows = CompletedRows.exact(np.where(missing, column_means, x))
    n_iter, converged = 0, False
    while n_iter < max_iter and not converged:
        checkpoint()
        centre = class_means(rows.x, y, count, int(y.max()) + 1)[y]
        residual = rows.x - centre
        scatter = (residual.T * count) @ residual + rows.total_covariance(count) + np.diag(scale**2)
        earlier, rows = rows, _fill_gaps(x, centre, np.linalg.inv(scatter / (count.sum() + 1)))
        moved = np.abs([rows.x - earlier.x, np.sqrt(rows.variance()) - np.sqrt(earlier.variance())])
        n_iter, converged = n_iter + 1, bool((moved <= tol * scale).all())
    return CompletedRows(rows.x, rows.start, rows.cell, rows.covariance, n_iter, converged)


def _fill_gaps(x: Floats, centre: Floats, precision: Floats) -> CompletedRows:
    """Each row's missing cells given its seen ones, under a Gaussian about that row's `centre`."""
    missing = np.isnan(x)
    n_missing = missing.sum(axis=1)
    start = np.concatenate([[0], np.cumsum(n_missing**2)])
    filled, cell, covariance = x.copy(), np.empty(start[-1], np.int64), np.empty(start[-1])
    pull = np.where(missing, 0.0, x - centre) @ precision
    for size in np.unique(n_missing[n_missing > 0]):  # rows with equally many gaps invert as one batch
        rows = np.flatnonzero(n_missing == size)[:, None]
        gaps = np.nonzero(missing[rows[:, 0]])[1].reshape(-1, size)
        cells = gaps[:, :, None] * x.shape[1] + gaps[:, None, :]
        shift, conditional = condition(precision.ravel()[cells], pull[rows, gaps, None])
        filled[rows, gaps] = centre[rows, gaps] + shift[..., 0]
        slots = start[rows] + np.arange(size**2)
        cell[slots], covariance[slots] = cells.reshape(slots.shape), conditional.reshape(slots.shape)
    return CompletedRows(filled, start, cell, covariance)
