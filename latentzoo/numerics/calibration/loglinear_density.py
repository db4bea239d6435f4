"""The log-linear model's density in the coordinates where its logits are linear, and its maximisation.

A point is the slope 1 / T followed by a (class, feature) table of coefficients, and

    logit[k] = slope * z[k] + coefficients[k] . features[k]
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.numerics.calibration.curvature import climb, log_softmax, newton_direction, softmax_information

_BLOCK_ROWS = 5_000
_MODE_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class LogLinearDensity:
    """The labelled rows, and the prior's sizes."""

    z: Floats
    """(class, row)."""
    features: Floats
    """(class, feature, row), with one entry on the first axis if the classes share their features."""
    y: Ints
    weight: Floats
    membership: Floats
    """(part, coefficient): 1 where the coefficient has that part's scale."""
    temperature_sd: float
    """Infinite for a flat prior."""
    widths: Floats
    """Of each scale's half-normal prior."""

    def start(self) -> tuple[Floats, Floats]:
        """The point that changes nothing, and moderate scales."""
        return np.r_[1.0, np.zeros(self.membership.shape[1])], self.widths / 2

    def log_likelihood(self, point: Floats) -> float:
        return float(np.vdot(self._observed, self._log_probability(point)))

    def likelihood_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        log_probability = self._log_probability(point)
        residual = self._observed - np.exp(log_probability) * self.weight
        gradient = np.empty_like(point)
        gradient[0] = np.vdot(residual, self.z)
        if len(self.features) == 1:
            gradient[1:] = (residual @ self.features[0].T).ravel()
        else:
            gradient[1:] = (self.features @ residual[..., None]).ravel()
        return float(np.vdot(self._observed, log_probability)), gradient

    def information(self, point: Floats) -> Floats:
        """Minus the Hessian of the log likelihood."""
        probability = np.exp(self._log_probability(point))
        n_classes, n_features = len(self.z), self.features.shape[1]
        features = np.broadcast_to(self.features, (n_classes, *self.features.shape[1:]))
        # Give each class a slope of its own at first, and then add the slopes' entries together.
        separate = np.zeros((n_classes * (1 + n_features),) * 2)
        for start in range(0, len(self.y), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            slopes = np.concatenate([self.z[:, None, block], features[..., block]], axis=1)
            separate += softmax_information(probability[:, block], self.weight[block], slopes)
        is_slope = np.arange(len(separate)) % (1 + n_features) == 0
        rows = np.vstack([separate[is_slope].sum(axis=0), separate[~is_slope]])
        return np.column_stack([rows[:, is_slope].sum(axis=1), rows[:, ~is_slope]])

    def precision(self, scales: Floats) -> Floats:
        """Each coefficient's prior precision."""
        return np.asarray(scales**-2.0 @ self.membership * np.isfinite(self.temperature_sd))

    def prior_and_gradient(self, point: Floats, precision: Floats) -> tuple[float, Floats]:
        """The exponent of the Gaussian prior on log T and the coefficients."""
        if not point[0] > 0:
            return -np.inf, np.zeros_like(point)
        log_slope = np.log(point[0])
        gradient = np.empty_like(point)
        gradient[0], gradient[1:] = -log_slope / self.temperature_sd**2 / point[0], -precision * point[1:]
        return float(gradient[1:] @ point[1:] - (log_slope / self.temperature_sd) ** 2) / 2, gradient

    def curvature(self, information: Floats, slope: float, scales: Floats) -> Floats:
        """The information with the prior's added. That of log T is taken as linear about `slope`."""
        own = np.concatenate([[(self.temperature_sd * slope) ** -2.0], self.precision(scales)])
        return np.asarray(information + np.diag(own))

    def newton_step(self, point: Floats, scales: Floats, *, learn: bool) -> tuple[float, Floats, Floats]:
        """The log likelihood at `point`, a higher point, and the scales: better ones if `learn` is set."""
        likelihood, gradient = self.likelihood_and_gradient(point)
        information = self.information(point)
        if learn and len(scales):
            scales = self._learn_scales(point, scales, gradient, information)
        precision = self.precision(scales)
        prior, prior_gradient = self.prior_and_gradient(point, precision)
        direction = newton_direction(self.curvature(information, point[0], scales), gradient + prior_gradient)

        def objective(candidate: Floats) -> float:
            return self.log_likelihood(candidate) + self.prior_and_gradient(candidate, precision)[0]

        return likelihood, climb(objective, point, likelihood + prior, direction), scales

    def find_mode(self, start: tuple[Floats, Floats] | None, tolerance: float) -> tuple[Floats, Floats]:
        """The scales by marginal likelihood, and the mode given them."""
        point, scales = start or self.start()
        previous = -np.inf
        for _ in range(_MODE_ITERATIONS):
            likelihood, point, scales = self.newton_step(point, scales, learn=True)
            if abs(likelihood - previous) < tolerance:
                break
            previous = likelihood
        return point, scales

    def log_evidence(self, point: Floats, scales: Floats) -> float:
        """Laplace's approximation at a mode, to log p(y, log scales) up to a constant."""
        curvature = self.curvature(self.information(point), point[0], scales)
        prior = self.prior_and_gradient(point, self.precision(scales))[0] + self.scale_terms(scales)
        return float(
            self.log_likelihood(point) + prior - np.log(point[0]) - np.linalg.slogdet(curvature)[1] / 2
        )

    def scale_terms(self, scales: Floats) -> float:
        """The prior of the log scales, with the coefficients' normalising constant."""
        return float(
            (1 - self.membership.sum(axis=1)) @ np.log(scales) - np.sum((scales / self.widths) ** 2) / 2
        )

    def _learn_scales(self, point: Floats, scales: Floats, gradient: Floats, information: Floats) -> Floats:
        """MacKay's fixed-point updates of the evidence, with the likelihood taken as quadratic."""
        for _ in range(3):
            precision = self.precision(scales)
            covariance = np.linalg.inv(self.curvature(information, point[0], scales))
            mode = point + covariance @ (gradient + self.prior_and_gradient(point, precision)[1])
            determined = self.membership @ np.maximum(1 - precision * np.diag(covariance)[1:], 0)
            squares = self.membership @ mode[1:] ** 2
            scales = np.sqrt((squares + scales**2) / (determined + (scales / self.widths) ** 2))
            # The update can overshoot, and no fixed point lies above this bound.
            scales = np.minimum(scales, self.widths * np.sqrt(0.5 + np.sqrt(0.25 + squares / self.widths**2)))
        return scales

    @cached_property
    def _observed(self) -> Floats:
        return np.asarray((self.y == np.arange(len(self.z))[:, None]) * self.weight)

    def _log_probability(self, point: Floats) -> Floats:
        coefficients = point[1:].reshape(len(self.z), -1)
        if len(self.features) == 1:
            return log_softmax(point[0] * self.z + coefficients @ self.features[0])
        return log_softmax(point[0] * self.z + (coefficients[:, None] @ self.features)[:, 0])
