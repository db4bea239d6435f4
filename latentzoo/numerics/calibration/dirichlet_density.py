"""The Dirichlet calibration model's density in unconstrained coordinates, and its maximisation.

A point is a (class, 3) table of log alpha, log beta and the log of the Gamma shape m pi. A class's
strength S depends on its own three alone, which keeps derivatives and Metropolis blocks cheap.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.special import betainc, betaln, digamma, gammaincinv, gammaln, polygamma

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Parameters
from latentzoo.numerics.calibration.curvature import climb, log_softmax, newton_direction, softmax_information
from latentzoo.tables.rows import UNLABELLED, Rows

LOG_BETA_CENTRE = 1.0
LOWEST_RANK, HIGHEST_RANK = 1e-30, 1 - 1e-9
SERIES_BELOW = -25.0  # under this log quantile, the first term of the series is right to 1e-11
_NUDGE = 1e-4
_LONGEST_STEP = 1.0
_MODE_ITERATIONS = 50


def log_strength(support: Floats, alpha: Floats, beta: Floats, shape: Floats) -> Floats:
    """`log GammaQuantile(BetaCDF(support))`. With a small shape the quantile itself would underflow."""
    rank = np.clip(betainc(alpha, beta, support), LOWEST_RANK, HIGHEST_RANK)
    result = (np.log(rank) + gammaln(shape + 1)) / shape
    exact = result >= SERIES_BELOW
    result[exact] = np.log(gammaincinv(np.broadcast_to(shape, rank.shape)[exact], rank[exact]))
    return np.asarray(result)


def moment_estimates(rows: Rows) -> Parameters:
    """Each class's Beta by the method of moments, the class frequencies, and m = 1."""
    mean = np.average(rows.x, axis=0, weights=rows.weight)
    variance = np.average((rows.x - mean) ** 2, axis=0, weights=rows.weight)
    size = np.clip(mean * (1 - mean) / np.maximum(variance, 1e-12) - 1, 1e-2, 1e4)
    counts = np.where(rows.class_counts > 0, rows.class_counts, rows.weight.mean() / 2)
    shapes = {"alpha": mean * size, "beta": (1 - mean) * size}
    return shapes | {"shares": counts / counts.sum(), "concentration": np.array(1.0)}


def pack(parameters: Parameters) -> Floats:
    shape = parameters["concentration"] * parameters["shares"]
    return np.log(np.column_stack([parameters["alpha"], parameters["beta"], shape]))


def unpack(point: Floats) -> Parameters:
    alpha, beta, shape = np.exp(point.T)
    return {
        "alpha": alpha,
        "beta": beta,
        "shares": shape / shape.sum(),
        "concentration": np.array(shape.sum()),
    }


@dataclass(frozen=True, eq=False)
class DirichletDensity:
    """Rows of class supports, and the prior's sizes. Unlabelled rows inform the Betas.

    With `natural=True` the density is that of alpha, beta and m themselves, whose mode EM finds.
    Otherwise it is that of the point, which the sampler moves.
    """

    rows: Rows
    concentration_sd: float
    beta_sd: float
    share_count: float

    def logits(self, point: Floats, classes: slice = slice(None)) -> Floats:
        """log S (class, labelled row) for some classes."""
        return log_strength(self._support[classes], *np.exp(point[classes].T[..., None]))

    def height(self, point: Floats, logits: Floats, *, natural: bool = False) -> float:
        """The log density, given the point's `logits`."""
        return float(np.vdot(self._observed, log_softmax(logits))) + self._closed_form(point, natural)[0]

    def gradient_and_information(
        self, point: Floats, logits: Floats, *, natural: bool
    ) -> tuple[Floats, Floats]:
        """Both for the flattened point."""
        # The incomplete beta and gamma functions have no closed derivative in their shapes.
        nudges = _NUDGE * np.eye(3)
        slopes = np.stack([self.logits(point + n) - self.logits(point - n) for n in nudges], 1) / (2 * _NUDGE)
        probability, weight = np.exp(log_softmax(logits)), self._observed.sum(axis=0)
        gradient = (slopes @ (self._observed - probability * weight)[..., None])[..., 0]
        information = softmax_information(probability, weight, slopes) + self._closed_information(point)
        return (gradient + self._closed_form(point, natural)[1]).ravel(), information

    def scoring_step(self, point: Floats, *, natural: bool) -> tuple[float, Floats]:
        """The height at `point`, and a higher point."""
        logits = self.logits(point)
        height = self.height(point, logits, natural=natural)
        gradient, information = self.gradient_and_information(point, logits, natural=natural)
        direction = newton_direction(information, gradient).reshape(point.shape)
        direction /= max(1.0, np.abs(direction).max() / _LONGEST_STEP)
        return height, climb(
            lambda to: self.height(to, self.logits(to), natural=natural), point, height, direction
        )

    def find_mode(self, tolerance: float) -> Floats:
        point, previous = pack(moment_estimates(self.rows)), -np.inf
        for _ in range(_MODE_ITERATIONS):
            height, point = self.scoring_step(point, natural=False)
            if height - previous < tolerance:
                break
            previous = height
        return point

    def _closed_form(self, point: Floats, natural: bool) -> tuple[float, Floats]:
        """The Beta likelihood and the prior, with their gradient."""
        shapes, n = np.exp(point[:, :2]), self.rows.total_weight
        value = np.vdot(shapes - 1, self._log_sums) - n * betaln(*shapes.T).sum()
        digammas = digamma(shapes) - digamma(shapes.sum(axis=1, keepdims=True))
        gradient = np.column_stack([shapes * (self._log_sums - n * digammas), np.zeros(len(point))])
        if np.isinf(self.beta_sd):
            return float(value), gradient
        log_m = np.logaddexp.reduce(point[:, 2])
        log_shares, deviation = point[:, 2] - log_m, (point[:, :2] - LOG_BETA_CENTRE) / self.beta_sd
        value -= (np.sum(deviation**2) + (log_m / self.concentration_sd) ** 2) / 2
        value += self.share_count * log_shares.sum() - natural * (point[:, :2].sum() + log_m)
        gradient[:, :2] -= deviation / self.beta_sd + natural
        pull = self.share_count * len(point) + log_m / self.concentration_sd**2 + natural
        gradient[:, 2] = self.share_count - pull * np.exp(log_shares)
        return float(value) - self._log_normaliser, gradient

    def _closed_information(self, point: Floats) -> Floats:
        shapes, blocks = np.exp(point[:, :2]), np.zeros((len(point), 3, 3))
        fisher = polygamma(1, shapes)[..., None] * np.eye(2) - polygamma(1, shapes.sum(axis=1))[:, None, None]
        blocks[:, :2, :2] = self.rows.total_weight * fisher * shapes[:, None] * shapes[..., None]
        blocks[:, :2, :2] += np.eye(2) / self.beta_sd**2
        information, shares = block_diag(*blocks), np.exp(log_softmax(point[:, 2]))
        outer = np.outer(shares, shares)
        information[2::3, 2::3] = self.share_count * len(point) * (np.diag(shares) - outer)
        information[2::3, 2::3] += outer / self.concentration_sd**2
        return np.asarray(information)

    @cached_property
    def _log_normaliser(self) -> float:
        """Of the prior."""
        n, count = self.rows.n_classes, self.share_count
        normals = np.log(np.sqrt(2 * np.pi) * np.array([self.beta_sd, self.concentration_sd])) @ [2 * n, 1]
        return float(normals + n * gammaln(count) - gammaln(n * count))

    @cached_property
    def _labelled(self) -> Rows:
        return self.rows.take(self.rows.y != UNLABELLED)

    @cached_property
    def _support(self) -> Floats:
        return np.ascontiguousarray(self._labelled.x.T)

    @cached_property
    def _observed(self) -> Floats:
        rows = self._labelled
        return np.asarray((rows.y == np.arange(rows.n_classes)[:, None]) * rows.weight)

    @cached_property
    def _log_sums(self) -> Floats:
        """(class, 2): the Beta's sufficient statistics."""
        rows = self.rows
        return np.column_stack([rows.weight @ np.log(rows.x), rows.weight @ np.log1p(-rows.x)])
