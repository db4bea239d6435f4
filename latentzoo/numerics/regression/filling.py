"""A rough Gaussian for the standardised features, since a regression has no model of them.

It fills in missing cells, and says how ordinary a row is. Its covariance is of low rank plus a diagonal,
so its cost is linear in the columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.numerics.regression.sample import principal_axes
from latentzoo.numerics.tails import share_beyond
from latentzoo.storage.registry import storable

_MOST_FACTORS = 24
_REFITS = 4
_FOLDS = 5
_PAIRS = 6


@storable("Filling")
@dataclass(frozen=True, eq=False)
class Filling:
    """x ~ Normal(mean, loadings @ loadings.T + diag(noise))."""

    mean: Floats
    loadings: Floats
    noise: Floats
    ordinary: Floats
    """How far out the training rows were, each judged without its own fold."""

    @staticmethod
    def of(x: Floats) -> "Filling":
        filling, fold = _fit(x), np.arange(len(x)) % _FOLDS
        for _ in range(_REFITS if np.isnan(x).any() else 0):
            filling = _fit(x, filling)
        distances = [_fit(x[fold != f], filling)._remoteness(x[fold == f]) for f in np.unique(fold)]
        return replace(filling, ordinary=np.sort(np.concatenate(distances)))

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
        half = [each - self.fill(np.where(gaps, np.nan, each)) for each in self._donors]
        return np.concatenate([half, np.negative(half)])

    def typicality(self, x: Floats) -> Floats:
        """The share of ordinary rows that lie at least as far out, in the columns that each row has."""
        share = share_beyond(self._remoteness(x), self.ordinary, np.ones(len(self.ordinary)))
        return np.where(np.isnan(x).all(axis=1), 1.0, share)

    def _factors(self, x: Floats) -> Floats:
        rank, seen = self.loadings.shape[1], ~np.isnan(x)
        precision = np.eye(rank) + (seen @ self._products).reshape(len(x), rank, rank)
        pull = np.where(seen, (x - self.mean) / self.noise, 0) @ self.loadings
        return np.asarray(np.linalg.solve(precision, pull[..., None])[..., 0])

    def _remoteness(self, x: Floats) -> Floats:
        """The Mahalanobis distance, moved to where it would lie if no cell were missing."""
        factors, n_seen = self._factors(x), (~np.isnan(x)).sum(axis=1)
        left = np.nansum((x - self.mean - factors @ self.loadings.T) ** 2 / self.noise, axis=1)
        return np.asarray(np.sqrt(left + (factors**2).sum(axis=1)) - np.sqrt(n_seen) + np.sqrt(x.shape[1]))

    @cached_property
    def _products(self) -> Floats:
        each = self.loadings[:, :, None] * self.loadings[:, None] / self.noise[:, None, None]
        return each.reshape(len(self.noise), self.loadings.shape[1] ** 2)

    @cached_property
    def _donors(self) -> Floats:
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
    return Filling(
        mean, loadings, np.maximum(variance - (loadings**2).sum(axis=1), 1e-3 * variance), np.empty(0)
    )
