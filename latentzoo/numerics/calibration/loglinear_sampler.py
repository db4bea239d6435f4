"""The log-linear model's Gibbs sampler.

A sweep has two blocks. Both use a Gaussian approximation of the likelihood, made once at the mode, and
both correct for it exactly with a Metropolis decision.

1. The map given the scales, by Hamiltonian Monte Carlo with the posterior's curvature as the mass.
2. The scales, carrying the map along so that it keeps its place within its approximate conditional.
   This is nearly a draw with the map integrated out, so the hierarchy's funnel does not slow it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Parameters
from latentzoo.numerics.calibration.curvature import accepts
from latentzoo.numerics.calibration.loglinear_density import LogLinearDensity

_LEAPS = 4
_SCALE_STEPS = 3


class _Frame(NamedTuple):
    """The approximate conditional of the map at some scales: `centre + axes @ Normal(0, I)`."""

    scales: Floats
    centre: Floats
    axes: Floats
    whitener: Floats
    log_volume: float
    log_marginal: float
    """The approximate posterior density of the log scales."""


class LogLinearChain:
    """One chain. Its proposals depend on the data alone, never on its start or its past."""

    def __init__(
        self,
        density: LogLinearDensity,
        point: Floats,
        scales: Floats,
        unpack: Callable[[Floats, Floats], Parameters],
        rng: np.random.Generator,
    ) -> None:
        self.density, self.point, self.unpack, self.rng = density, point, unpack, rng
        self.mode, _ = density.find_mode(None, tolerance=0.05)
        self.information = density.information(self.mode)
        self.pull = self.information @ self.mode + density.likelihood_and_gradient(self.mode)[1]
        self.pull[0] += (1 - np.log(self.mode[0])) / (density.temperature_sd**2 * self.mode[0])
        self.frame = self._frame(scales)
        self.likelihood, self.gradient = density.likelihood_and_gradient(point)

    def advance(self, sweeps: int) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # a wild proposal is simply rejected
            for _ in range(sweeps):
                self._move_map()
                if len(self.frame.scales):
                    self._move_scales()

    def parameters(self) -> Parameters:
        return self.unpack(self.point, self.frame.scales)

    def _prior(self, point: Floats, precision: Floats) -> tuple[float, Floats]:
        """The prior of the slope 1 / T, which needs a Jacobian, and of the coefficients."""
        value, gradient = self.density.prior_and_gradient(point, precision)
        gradient[0] -= 1 / point[0]
        return value - np.log(abs(point[0])), gradient

    def _frame(self, scales: Floats) -> _Frame:
        whitener, failed = dpotrf(self.density.curvature(self.information, self.mode[0], scales))
        axes = dtrtri(whitener)[0]
        white_centre = self.pull @ axes
        log_volume = np.nan if failed else -np.log(whitener.diagonal()).sum()
        log_marginal = white_centre @ white_centre / 2 + log_volume + self.density.scale_terms(scales)
        return _Frame(scales, axes @ white_centre, axes, whitener, log_volume, log_marginal)

    def _move_map(self) -> None:
        axes, precision = self.frame.axes, self.density.precision(self.frame.scales)
        point, momentum = self.point, self.rng.standard_normal(len(self.point))
        # About a quarter turn gives an independent draw; short steps get through the stiffer regions.
        step = self.rng.uniform(0.3, 1.4) * np.pi / 2 / _LEAPS
        prior, prior_gradient = self._prior(point, precision)
        before = self.likelihood + prior - momentum @ momentum / 2
        gradient = self.gradient
        for _ in range(_LEAPS):
            momentum = momentum + step / 2 * (gradient + prior_gradient) @ axes
            point = point + step * axes @ momentum
            if not point[0] > 0:
                return
            likelihood, gradient = self.density.likelihood_and_gradient(point)
            prior, prior_gradient = self._prior(point, precision)
            momentum = momentum + step / 2 * (gradient + prior_gradient) @ axes
        if accepts(float(likelihood + prior - momentum @ momentum / 2 - before), self.rng):
            self.point, self.likelihood, self.gradient = point, likelihood, gradient

    def _move_scales(self) -> None:
        # A few cheap steps on the approximate marginal make one proposal, reversible with respect to it.
        old = new = self.frame
        for _ in range(_SCALE_STEPS):
            jump = self.rng.choice((0.25, 0.6, 1.2)) * self.rng.standard_normal(len(old.scales))
            trial = self._frame(new.scales * np.exp(jump))
            if accepts(trial.log_marginal - new.log_marginal, self.rng):
                new = trial
        if new is old:
            return
        point = new.centre + new.axes @ (old.whitener @ (self.point - old.centre))
        likelihood, gradient = self.density.likelihood_and_gradient(point)
        gain = likelihood + self._excess(point, new) - self.likelihood - self._excess(self.point, old)
        if accepts(gain, self.rng):
            self.point, self.frame, self.likelihood, self.gradient = point, new, likelihood, gradient

    def _excess(self, point: Floats, frame: _Frame) -> float:
        """The joint prior and the move's Jacobian, less the marginal that the proposal followed."""
        prior = self._prior(point, self.density.precision(frame.scales))[0]
        return prior + self.density.scale_terms(frame.scales) + frame.log_volume - frame.log_marginal
