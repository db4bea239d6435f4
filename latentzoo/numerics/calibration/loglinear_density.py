"""The log-linear model's density, in the coordinates where its logits are linear.

A point is the slope 1 / T followed by a (class, feature) table of coefficients, and

    logit[k] = slope * z[k] + coefficients[k] . features[k]
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from latentzoo.arrays import Floats, Ints, weights_by_group
from latentzoo.inference.smooth import Density, State
from latentzoo.numerics.softmax import log_softmax, softmax_information

_BLOCK_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class LogLinearDensity(Density):
    """The labelled rows, and the prior's sizes."""

    z: Floats
    """(class, row)."""
    features: Floats
    """(class, feature, row), with one entry on the first axis if the classes share their features."""
    y: Ints
    weight: Floats
    temperature_sd: float
    """Infinite for a flat prior."""
    sampling: bool
    membership: Floats = field(kw_only=True)
    widths: Floats = field(kw_only=True)

    def start(self) -> State:
        """The point that changes nothing, and moderate scales."""
        return State(np.r_[1.0, np.zeros(self.membership.shape[1] - 1)], self.widths / 2)

    def likelihood(self, point: Floats) -> float:
        return float(np.vdot(self._observed, self._log_probability(point)))

    def slope(self, point: Floats) -> tuple[float, Floats]:
        log_probability = self._log_probability(point)
        residual = self._observed - np.exp(log_probability) * self.weight
        gradient = np.empty_like(point)
        gradient[0] = np.vdot(residual, self.z)
        if len(self.features) == 1:
            gradient[1:] = (residual @ self.features[0].T).ravel()
        else:
            gradient[1:] = (self.features @ residual[..., None]).ravel()
        return float(np.vdot(self._observed, log_probability)), gradient

    def expansion(self, point: Floats) -> tuple[float, Floats, Floats]:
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
        information = np.column_stack([rows[:, is_slope].sum(axis=1), rows[:, ~is_slope]])
        information[0, 0] += (self.temperature_sd * point[0]) ** -2.0  # with log T taken as linear
        return *self.slope(point), information

    def prior(self, point: Floats) -> tuple[float, Floats]:
        """That of log T."""
        gradient = np.zeros_like(point)
        if not point[0] > 0:
            return -np.inf, gradient
        log_slope = np.log(point[0])
        gradient[0] = -(log_slope / self.temperature_sd**2 + self.sampling) / point[0]
        return float(-((log_slope / self.temperature_sd) ** 2) / 2 - self.sampling * log_slope), gradient

    @cached_property
    def _observed(self) -> Floats:
        return weights_by_group(self.y, self.weight, len(self.z))

    def _log_probability(self, point: Floats) -> Floats:
        coefficients = point[1:].reshape(len(self.z), -1)
        if len(self.features) == 1:
            return log_softmax(point[0] * self.z + coefficients @ self.features[0])
        return log_softmax(point[0] * self.z + (coefficients[:, None] @ self.features)[:, 0])
