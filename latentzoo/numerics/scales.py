"""The two ways to hold the components' covariances: dense, or as low rank plus diagonal."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.tables.rows import patterns

_PREPARING = threading.Lock()  # or each thread would make its own copy of the coefficients
_MOST_EXPANDED_FEATURES = 100
_CANCELLATION_LIMIT = 1e7  # the expanded form loses about this many times the machine epsilon


class Geometry(Protocol):
    def __call__(self, draws: slice, /) -> tuple[Floats, Floats]:
        """Squared Mahalanobis distances (draw, component, row), which the caller may overwrite, and the log
        determinants of the precisions, which broadcast against them. Both are over the cells that are seen.
        """


@dataclass(frozen=True, eq=False)
class Dense:
    """Components given by their means and precision matrices."""

    mean: Floats
    """(draw, component, feature)."""
    precision: Floats
    """(draw, component or 1, feature, feature)."""

    def take(self, draws: Any) -> "Dense":
        return Dense(self.mean[draws], self.precision[draws])

    def dense(self) -> "Dense":
        return self

    def covariance(self) -> Floats:
        """(draw, component, feature, feature)."""
        return np.broadcast_to(np.linalg.inv(self.precision), (*self.mean.shape, self.mean.shape[2]))

    def noise(self, draw: int, component: int, size: int, rng: np.random.Generator) -> Floats:
        """Rows from one component, about zero."""
        lower = np.linalg.cholesky(self.precision[draw, component % self.precision.shape[1]])
        return np.asarray(rng.standard_normal((size, len(lower))) @ np.linalg.inv(lower))

    def geometry(self, x: Floats) -> Geometry:
        """Prepare a block of rows, to be measured against any of the draws."""
        gappy = np.isnan(x).any(axis=1)
        with _PREPARING:
            measure = self._expanded if self._coefficients is not None else self._whitened
        complete = measure(np.where(gappy[:, None], 0.0, x))
        if not gappy.any():
            return lambda draws: (complete(draws), self._log_det[draws, :, None])
        from latentzoo.numerics.marginal import marginal_geometry  # loads Numba

        order = np.flatnonzero(gappy)[np.concatenate([members for _, members in patterns(x[gappy])])]
        sorted_rows = x[order]

        def geometry(draws: slice) -> tuple[Floats, Floats]:
            distance = complete(draws)
            mean, precision = (np.ascontiguousarray(a[draws]) for a in (self.mean, self.precision))
            lost = np.zeros_like(distance)
            distance[..., order], lost[..., order] = marginal_geometry(sorted_rows, mean, precision)
            return distance, self._log_det[draws, :, None] - lost

        return geometry

    @cached_property
    def _log_det(self) -> Floats:
        parts = np.array_split(self.precision, 1 + self.precision.size // 2_000_000)
        diagonals = [np.diagonal(np.linalg.cholesky(part), axis1=2, axis2=3).copy() for part in parts]
        return np.asarray(2 * np.log(np.concatenate(diagonals)).sum(axis=2))

    @cached_property
    def _coefficients(self) -> tuple[Floats, Floats | None] | None:
        """The distance is linear in (1, x, upper triangle of x x'), so one product scores many draws.

        Gives the components' coefficients, and apart from them those of a shared quadratic part. Gives None
        if there are too few draws to gain, or if a tight component far from the origin would cancel badly.
        """
        n_draws, n_scales, n_features, _ = self.precision.shape
        if n_features > _MOST_EXPANDED_FEATURES or n_draws * n_scales < 16:
            return None
        reach = (np.abs(self.mean) + 1) * np.sqrt(np.diagonal(self.precision, axis1=2, axis2=3))
        if (reach.sum(axis=2) ** 2).max() > _CANCELLATION_LIMIT:
            return None
        left, right = np.triu_indices(n_features)
        own = np.empty((*self.mean.shape[:2], 1 + n_features + (len(left) if n_scales > 1 else 0)))
        pull = (self.precision @ self.mean[..., None])[..., 0]
        own[..., 0], own[..., 1 : 1 + n_features] = (pull * self.mean).sum(axis=2), -2 * pull
        quadratic = own[..., 1 + n_features :] if n_scales > 1 else np.empty((n_draws, 1, len(left)))
        for j, start in enumerate(np.flatnonzero(left == right)):
            quadratic[..., start : start + n_features - j] = self.precision[..., j, j:]
        quadratic *= 2 - (left == right)
        return own, None if n_scales > 1 else quadratic[:, 0]

    def _expanded(self, x: Floats) -> Any:
        assert self._coefficients is not None
        own, shared = self._coefficients
        columns = np.ascontiguousarray(x.T)
        features = np.vstack([np.ones(len(x)), columns, *(c * columns[j:] for j, c in enumerate(columns))])

        def distances(draws: slice) -> Floats:
            part = own[draws]
            distance = (part.reshape(-1, own.shape[2]) @ features[: own.shape[2]]).reshape(
                len(part), -1, len(x)
            )
            if shared is not None:
                distance += (shared[draws] @ features[own.shape[2] :])[:, None]
            return np.asarray(distance)

        return distances

    @cached_property
    def _roots(self) -> Floats:
        return np.linalg.cholesky(self.precision, upper=True)

    def _whitened(self, x: Floats) -> Any:
        def distances(draws: slice) -> Floats:
            roots = self._roots[draws]
            centres = roots @ self.mean[draws, ..., None]
            result = np.empty((len(roots), centres.shape[1], len(x)))
            for s, c in np.ndindex(result.shape[:2]):
                if c < roots.shape[1]:
                    whitened = roots[s, c] @ x.T
                gap = whitened - centres[s, c]
                result[s, c] = np.einsum("jn,jn->n", gap, gap)
            return result

        return distances


@dataclass(frozen=True, eq=False)
class Factored:
    """Covariances `loadings diag(factor_variance) loadings' + diag(noise_variance)`, never multiplied out.

    Component c uses the loadings and the noise at position c modulo their number.
    """

    mean: Floats
    """(draw, component, feature)."""
    loadings: Floats
    """(draw, any, feature, factor); with no factors, the covariances are diagonal."""
    factor_variance: Floats
    """(draw, component, factor)."""
    noise_variance: Floats
    """(draw, any, feature)."""

    def take(self, draws: Any) -> "Factored":
        return Factored(*(part[draws] for part in vars(self).values()))

    def dense(self) -> Dense:
        return Dense(self.mean, np.linalg.inv(self.covariance()))

    def covariance(self, components: Any = slice(None)) -> Floats:
        """(draw, component, feature, feature)."""
        spread, noise = self._spelled_out(slice(None), components)
        return np.asarray(spread @ spread.swapaxes(2, 3) + noise[..., None] * np.eye(noise.shape[2]))

    def variance(self, components: Any) -> Floats:
        """Its diagonal."""
        spread, noise = self._spelled_out(slice(None), components)
        return np.asarray((spread**2).sum(axis=3) + noise)

    def noise(self, draw: int, component: int, size: int, rng: np.random.Generator) -> Floats:
        """Rows from one component, about zero."""
        spread, noise = (part[0, component] for part in self._spelled_out(slice(draw, draw + 1)))
        factors = rng.standard_normal((size, spread.shape[1]))
        return np.asarray(factors @ spread.T + rng.standard_normal((size, len(noise))) * np.sqrt(noise))

    def geometry(self, x: Floats) -> Geometry:
        """Prepare a block of rows, to be measured against any of the draws. Uses Woodbury's identity."""
        blocks = []
        for seen, members in patterns(x):
            columns = np.ascontiguousarray(np.nan_to_num(x[members]).T)
            blocks.append((seen, members, columns, columns**2))

        def geometry(draws: slice) -> tuple[Floats, Floats]:
            mean, (spread, noise) = self.mean[draws], self._spelled_out(draws)
            distance, log_det = np.empty((2, *mean.shape[:2], len(x)))
            for seen, members, columns, squares in blocks:
                weight = seen / noise  # a missing cell is one with infinite noise
                weighted = spread.swapaxes(2, 3) * weight[:, :, None]
                lower = np.linalg.cholesky(weighted @ spread + np.eye(spread.shape[3]))
                projection = np.linalg.inv(lower) @ weighted
                reach = (weight * mean**2).sum(axis=2)[..., None]
                if reach.max() <= _CANCELLATION_LIMIT:
                    whole = times(weight, squares) - times(2 * weight * mean, columns) + reach
                    explained = times(projection, columns) - projection @ mean[..., None]
                else:  # a tight component far from the origin: subtract first, one component at a time
                    whole = np.empty((*mean.shape[:2], len(members)))
                    explained = np.empty((*projection.shape[:3], len(members)))
                    for cell in np.ndindex(mean.shape[:2]):
                        gap = columns - mean[cell][:, None]
                        whole[cell], explained[cell] = weight[cell] @ gap**2, projection[cell] @ gap
                distance[..., members] = whole - np.einsum("scqn,scqn->scn", explained, explained)
                pivots = np.diagonal(lower, axis1=2, axis2=3)
                log_det[..., members] = -(np.log(noise) @ seen + 2 * np.log(pivots).sum(axis=2))[..., None]
            return distance, log_det

        return geometry

    def _spelled_out(self, draws: slice, among: Any = slice(None)) -> tuple[Floats, Floats]:
        """Each component's own scaled loadings and noise."""
        components = np.arange(self.mean.shape[1])[among]
        loadings = self.loadings[draws][:, components % self.loadings.shape[1]]
        noise = self.noise_variance[draws][:, components % self.noise_variance.shape[1]]
        return loadings * np.sqrt(self.factor_variance[draws][:, among, None]), noise


def times(stack: Floats, matrix: Floats) -> Floats:
    """stack @ matrix as one large product rather than many small ones."""
    flat = stack.reshape(int(np.prod(stack.shape[:-1])), stack.shape[-1])
    return np.asarray((flat @ matrix).reshape(*stack.shape[:-1], matrix.shape[1]))
