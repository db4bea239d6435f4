"""Independent draws from each query's conjugate posterior, all made from the same random numbers.

A class's probability depends on the means and the covariance only through its squared distance

    D_k = (x - mean_k)' covariance^-1 (x - mean_k) = |A' r_k - z_k / sqrt(kappa_k)|^2

where `r_k` is the query's whitened offset, `A A'` is a standard Wishart matrix by Bartlett's decomposition,
and `z_k` is standard normal. Neither distribution changes under rotation, so the offsets are rotated to be
upper triangular. Class k then involves only k + 1 coordinates, and the rest add one chi-square variate.
A draw therefore costs the same however many features there are.
"""

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled, inner
from latentzoo.numerics.localized.estimates import LocalFit

_TRIES = 6  # each is accepted more than 95% of the time, so all fail less than twice in 100 million
_ROUNDING = 1e-9


class CommonNumbers:
    """The random numbers behind `n_draws` draws. Sharing them makes a prediction a function of its row."""

    def __init__(self, seed: int, n_draws: int, n_classes: int) -> None:
        rng = np.random.default_rng(seed)
        self.n_draws = n_draws
        self.bartlett, self.mean_noise = rng.standard_normal((2, n_classes, n_classes, n_draws))
        # Each class needs three gamma variates: a share, a Bartlett diagonal and a remainder.
        shape = (3, n_classes, _TRIES + 1, n_draws)
        self.normal, self.uniform = rng.standard_normal(shape), 1 - rng.random(shape)
        # Evenly spread quantile levels, in random order.
        self.link_level, self.stray_level = ((rng.permutation(n_draws) + 0.5) / n_draws for _ in range(2))

    def log_shares(self, share_rows: Floats) -> Floats:
        """(query, class, draw): logs of Dirichlet draws, up to a constant for each query and draw."""
        variates = np.empty((*share_rows.shape, self.n_draws))
        _fill_gammas(share_rows + 1, self.normal[0], self.uniform[0], variates)
        # Gamma(a) is Gamma(a + 1) U^(1 / a), which for a small class is representable only as a log.
        np.log(variates, out=variates)
        variates += np.log(self.uniform[0, :, _TRIES]) / share_rows[..., None]
        return variates

    def squared_distances(self, fit: LocalFit) -> Floats:
        """(query, class, draw)."""
        # A query on a class's mean has an offset of pure rounding error, which must not steer the rotation.
        offset = np.where(fit.squared_distance[..., None] < _ROUNDING**2, 0.0, fit.offset)
        triangle = np.linalg.qr(offset.mT, mode="r")
        triangle *= np.where(np.linalg.diagonal(triangle) < 0, -1.0, 1.0)[..., None]  # makes it unique
        triangle /= np.sqrt(fit.covariance_rows)[:, None, None]
        distances = np.empty((*fit.mean_rows.shape, self.n_draws))
        _fill_distances(
            np.ascontiguousarray(triangle), fit.n_seen, fit.covariance_rows + fit.n_seen + 1, fit.mean_rows,
            self.bartlett, self.mean_noise, self.normal, self.uniform, distances,
            np.empty_like(distances[0]), np.empty(self.n_draws),
        )  # fmt: skip
        return distances


def expected_squared_distance(fit: LocalFit) -> Floats:
    """(query, class): the mean of `CommonNumbers.squared_distances`."""
    n_seen = fit.n_seen[:, None]
    return np.asarray(
        fit.squared_distance * (1 + (n_seen + 1) / fit.covariance_rows[:, None]) + n_seen / fit.mean_rows
    )


@inner
def _gamma(shape: float, normal: Floats, uniform: Floats, out: Floats) -> None:
    """Gamma variates by Marsaglia and Tsang's method, with a row of fixed numbers for each try.

    A generator would fall out of step at the first rejection; inverting the CDF is far slower.
    """
    d = (shape if shape >= 1 else shape + 1) - 1 / 3
    c = 1 / np.sqrt(9 * d)
    for s in range(len(out)):
        out[s] = d
        for attempt in range(_TRIES):
            z, u = normal[attempt, s], uniform[attempt, s]
            v = (1 + c * z) ** 3
            if v > 0 and (u < 1 - 0.0331 * z**4 or np.log(u) < z * z / 2 + d * (1 - v + np.log(v))):
                out[s] = d * v
                break
    if shape < 1:
        for s in range(len(out)):
            out[s] *= uniform[_TRIES, s] ** (1 / shape) if shape > 0 else 0.0


@compiled
def _fill_gammas(shapes: Floats, normal: Floats, uniform: Floats, variates: Floats) -> None:
    for q in range(len(shapes)):
        for k in range(shapes.shape[1]):
            _gamma(shapes[q, k], normal[k], uniform[k], variates[q, k])


@compiled
def _fill_distances(
    triangle: Floats, n_seen: Ints, degrees: Floats, mean_rows: Floats,
    bartlett: Floats, mean_noise: Floats, normal: Floats, uniform: Floats, distances: Floats,
    diagonal: Floats, coordinate: Floats,
) -> None:  # fmt: skip
    n_queries, n_classes, n_draws = distances.shape
    for q in range(n_queries):
        for k in range(n_classes):
            used, noise = min(k + 1, n_seen[q]), 1 / np.sqrt(mean_rows[q, k])
            if k < used:
                _gamma((degrees[q] - k) / 2, normal[1, k], uniform[1, k], diagonal[k])
                for s in range(n_draws):
                    diagonal[k, s] = np.sqrt(2 * diagonal[k, s])
            total = distances[q, k]
            _gamma((n_seen[q] - used) / 2, normal[2, k], uniform[2, k], total)
            for s in range(n_draws):
                total[s] *= 2 * noise**2
            for j in range(used):
                offset = triangle[q, j, k]
                for s in range(n_draws):
                    coordinate[s] = offset * diagonal[j, s] - noise * mean_noise[k, j, s]
                for i in range(j + 1, used):
                    offset = triangle[q, i, k]
                    for s in range(n_draws):
                        coordinate[s] += offset * bartlett[i, j, s]
                for s in range(n_draws):
                    total[s] += coordinate[s] ** 2
