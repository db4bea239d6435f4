"""The density of one task's logistic regression on its margin."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from latentzoo.arrays import Floats
from latentzoo.inference.smooth import Density, State


@dataclass(frozen=True, eq=False)
class TaskDensity(Density):
    """Over (slope, intercept), with the sign of each row's side folded into its design."""

    design: Floats
    weight: Floats
    prior_mean: Floats
    prior_precision: Floats

    def start(self) -> State:
        return State(self.prior_mean)

    def likelihood(self, point: Floats) -> float:
        return float(self.weight @ log_expit(self.design @ point))

    def prior(self, point: Floats) -> tuple[float, Floats]:
        gradient = self.prior_precision * (self.prior_mean - point)
        return float(gradient @ (point - self.prior_mean)) / 2, gradient

    def expansion(self, point: Floats) -> tuple[float, Floats, Floats]:
        wrong = expit(-self.design @ point)
        information = (self.design.T * self.weight * wrong * (1 - wrong)) @ self.design
        return (
            self.likelihood(point),
            (self.weight * wrong) @ self.design,
            information + np.diag(self.prior_precision),
        )
