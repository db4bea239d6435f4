"""A rough Gaussian for the standardised features.

It says how remote a row is, and fills in missing cells where a model has no `Imputer`. Its covariance is of
low rank plus a diagonal, so its cost is linear in the columns.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.numerics.regression.sample import principal_axes
from latentzoo.numerics.tails import as_if_complete
from latentzoo.storage.registry import storable

_MOST_FACTORS = 24
_REFITS, _MOST_ROWS = 4, 2000
_PAIRS = 6


@storable("Filling")
@dataclass(frozen=True, eq=False)
class Filling:
    """x ~ Normal(mean, loadings @ loadings.T + diag(noise))."""

    mean: Floats
    loadings: Floats
    noise: Floats

    @staticmethod
    def of(x: Floats) -> "Filling":
        filling = _fit(x)
        for _ in range(_REFITS if np.isnan(x).any() else 0):
            filling = _fit(x, filling)
        return filling

    def refitted(self, x: Floats) -> "Filling":
        """That of other rows, whose missing cells this one fills in. Like the first, it takes each once."""
        distinct = np.unique(np.nan_to_num(x, nan=np.inf), axis=0)
        distinct = distinct[:: 1 + len(distinct) // _MOST_ROWS]
        return _fit(np.where(np.isinf(distinct), np.nan, distinct), self)

    def fill(self, x: Floats) -> Floats:
        """Each missing cell at its mean given the rest of its row."""
        gaps, filled = np.isnan(x), x.copy()
        lacking = np.flatnonzero(gaps.any(axis=1))
        factors = self._factors(x[lacking])
        filled[lacking] = np.where(gaps[lacking], self.mean + factors @ self.loadings.T, x[lacking])
        return filled

    def scatter(self, gaps: Floats) -> Floats:
        """(version, row, column): how far the missing cells may lie from their means, in opposite pairs.

        Every row takes the same random numbers, so its answer does not depend on its batch.
        """
        half = [each - self.fill(np.where(gaps, np.nan, each)) for each in self.donors]
        return np.concatenate([half, np.negative(half)])

    def remoteness(self, x: Floats) -> Floats:
        """Each row's Mahalanobis distance, `as_if_complete`."""
        factors = self._factors(x)
        left = np.nansum((x - self.mean - factors @ self.loadings.T) ** 2 / self.noise, axis=1)
        return as_if_complete(np.sqrt(left + (factors**2).sum(axis=1)), ~np.isnan(x))

    def _factors(self, x: Floats) -> Floats:
        rank, seen = self.loadings.shape[1], ~np.isnan(x)
        precision = np.eye(rank) + (seen @ self._products).reshape(len(x), rank, rank)
        pull = np.where(seen, (x - self.mean) / self.noise, 0) @ self.loadings
        return np.asarray(np.linalg.solve(precision, pull[..., None])[..., 0])

    @cached_property
    def _products(self) -> Floats:
        each = self.loadings[:, :, None] * self.loadings[:, None] / self.noise[:, None, None]
        return each.reshape(len(self.noise), self.loadings.shape[1] ** 2)

    @cached_property
    def donors(self) -> Floats:
        """A few rows from this Gaussian, the same each time."""
        rng, sizes = np.random.default_rng(0), self.loadings.shape
        own, shared = (rng.standard_normal((_PAIRS, size)) for size in sizes)
        own, shared = (each / np.sqrt((each**2).mean(axis=0)) for each in (own, shared))
        return np.asarray(self.mean + shared @ self.loadings.T + own * np.sqrt(self.noise))


def _fit(x: Floats, earlier: Filling | None = None) -> Filling:
    """Principal components, shrunk towards independence as if by a row for each column."""
    filled, (n_rows, n_columns) = np.nan_to_num(x) if earlier is None else earlier.fill(x), x.shape
    mean = filled.sum(axis=0) / (n_rows + 1)
    variance = (np.nansum((x - mean) ** 2, axis=0) + 1) / ((~np.isnan(x)).sum(axis=0) + 1)
    values, axes = principal_axes((filled - mean) / np.sqrt(variance * (n_rows + 1)), _MOST_FACTORS)
    trust = n_rows / (n_rows + np.clip(n_columns, 1, _MOST_FACTORS))
    loadings = axes * values * np.sqrt(trust * variance)[:, None]
    return Filling(mean, loadings, np.maximum(variance - (loadings**2).sum(axis=1), 1e-3 * variance))
