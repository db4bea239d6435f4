"""The Dirichlet calibration model's density, in unconstrained coordinates.

A point is a flattened (class, 3) table of log alpha, log beta and the log of the Gamma shape m pi. A class's
strength S depends on its own three alone, which keeps derivatives and Metropolis blocks cheap.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.special import betainc, betaln, digamma, gammaincinv, gammaln, polygamma

from latentzoo.arrays import Floats, weights_by_group
from latentzoo.inference.protocol import Parameters
from latentzoo.inference.smooth import Density, State
from latentzoo.numerics.softmax import log_softmax, softmax_information
from latentzoo.tables.rows import Rows

LOG_BETA_CENTRE = 1.0
LOWEST_RANK, HIGHEST_RANK = 1e-30, 1 - 1e-9
SERIES_BELOW = -25.0  # under this log quantile, the first term of the series is right to 1e-11
_NUDGE = 1e-4
_WIDEST = 30.0  # no prior leaves mass beyond this log shape, and SciPy's functions crawl there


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
    return np.log(np.column_stack([parameters["alpha"], parameters["beta"], shape])).ravel()


def unpack(point: Floats) -> Parameters:
    alpha, beta, shape = np.exp(point.reshape(-1, 3).T)
    return {
        "alpha": alpha,
        "beta": beta,
        "shares": shape / shape.sum(),
        "concentration": np.array(shape.sum()),
    }


@dataclass(frozen=True, eq=False)
class DirichletDensity(Density):
    """Rows of class supports, and the prior's sizes. Unlabelled rows inform the Betas."""

    rows: Rows
    sampling: bool
    concentration_sd: float = np.inf
    beta_sd: float = np.inf
    share_count: float = 0.0

    longest_step = 1.0

    @cached_property
    def blocks(self) -> list[slice]:
        return [slice(3 * k, 3 * k + 3) for k in range(self.rows.n_classes)]

    def start(self) -> State:
        return State(pack(moment_estimates(self.rows)))

    def term(self, point: Floats, block: int) -> Floats:
        """One class's log S for each labelled row."""
        return log_strength(self._support[block], *np.exp(point[self.blocks[block]]))

    def likelihood(self, point: Floats) -> float:
        return self.likelihood_from(point, self._logits(point.reshape(-1, 3)))

    def likelihood_from(self, point: Floats, terms: Floats) -> float:
        shapes = np.exp(point.reshape(-1, 3)[:, :2])
        betas = np.vdot(shapes - 1, self._log_sums) - self.rows.total_weight * betaln(*shapes.T).sum()
        return float(np.vdot(self._observed, log_softmax(terms)) + betas)

    def expansion(self, point: Floats) -> tuple[float, Floats, Floats]:
        """With Fisher's information. The EM that an exponential latent variable allows is far slower."""
        table, nudges = point.reshape(-1, 3), _NUDGE * np.eye(3)
        # The incomplete beta and gamma functions have no closed derivative in their shapes.
        slopes = np.stack([self._logits(table + n) - self._logits(table - n) for n in nudges], 1) / (
            2 * _NUDGE
        )
        logits, shapes = self._logits(table), np.exp(table[:, :2])
        probability, weight = np.exp(log_softmax(logits)), self._observed.sum(axis=0)
        gradient = (slopes @ (self._observed - probability * weight)[..., None])[..., 0]
        digammas = digamma(shapes) - digamma(shapes.sum(axis=1, keepdims=True))
        gradient[:, :2] += shapes * (self._log_sums - self.rows.total_weight * digammas)
        information = softmax_information(probability, weight, slopes) + self._closed_information(table)
        return self.likelihood_from(point, logits), gradient.ravel(), information

    def prior(self, point: Floats) -> tuple[float, Floats]:
        table, natural = point.reshape(-1, 3), not self.sampling
        if self.sampling and np.abs(point).max() > _WIDEST:
            return -np.inf, np.zeros_like(point)
        if np.isinf(self.beta_sd):
            return 0.0, np.zeros_like(point)
        log_m, gradient = np.logaddexp.reduce(table[:, 2]), np.empty_like(table)
        log_shares, deviation = table[:, 2] - log_m, (table[:, :2] - LOG_BETA_CENTRE) / self.beta_sd
        value = -(np.sum(deviation**2) + (log_m / self.concentration_sd) ** 2) / 2
        value += self.share_count * log_shares.sum() - natural * (table[:, :2].sum() + log_m)
        gradient[:, :2] = -deviation / self.beta_sd - natural
        pull = self.share_count * len(table) + log_m / self.concentration_sd**2 + natural
        gradient[:, 2] = self.share_count - pull * np.exp(log_shares)
        return float(value), gradient.ravel()

    def _logits(self, table: Floats) -> Floats:
        """log S (class, labelled row)."""
        return log_strength(self._support, *np.exp(table.T[..., None]))

    def _closed_information(self, table: Floats) -> Floats:
        """That of the Betas and the prior."""
        shapes, blocks = np.exp(table[:, :2]), np.zeros((len(table), 3, 3))
        fisher = polygamma(1, shapes)[..., None] * np.eye(2) - polygamma(1, shapes.sum(axis=1))[:, None, None]
        blocks[:, :2, :2] = self.rows.total_weight * fisher * shapes[:, None] * shapes[..., None]
        blocks[:, :2, :2] += np.eye(2) / self.beta_sd**2
        information, shares = block_diag(*blocks), np.exp(log_softmax(table[:, 2]))
        outer = np.outer(shares, shares)
        information[2::3, 2::3] = self.share_count * len(table) * (np.diag(shares) - outer)
        information[2::3, 2::3] += outer / self.concentration_sd**2
        return np.asarray(information)

    @cached_property
    def _labelled(self) -> Rows:
        return self.rows.labelled()

    @cached_property
    def _support(self) -> Floats:
        return np.ascontiguousarray(self._labelled.x.T)

    @cached_property
    def _observed(self) -> Floats:
        rows = self._labelled
        return weights_by_group(rows.y, rows.weight, rows.n_classes)

    @cached_property
    def _log_sums(self) -> Floats:
        """(class, 2): the Beta's sufficient statistics."""
        rows = self.rows
        return np.column_stack([rows.weight @ np.log(rows.x), rows.weight @ np.log1p(-rows.x)])
