"""Smooth densities, and the one way to find their modes: Newton's method with a line search."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from latentzoo.arrays import Bools, Floats

_HALVINGS = 40
_MODE_ITERATIONS = 100


class State(NamedTuple):
    """A point, and the prior standard deviations of its groups of coefficients."""

    point: Floats
    scales: Floats = np.empty(0)


class Density:
    """A log likelihood and a log prior, each up to a constant, over one vector.

    Some coordinates may also have the prior Normal(0, scale), with each scale ~ HalfNormal(width). That part
    is handled here, and is not in `prior`.
    """

    widths: Floats = np.empty(0)
    membership: Floats = np.empty((0, 1))
    """(scale, coordinate): 1 where the coordinate has that scale."""
    lowest: float = -np.inf
    """A bound on every coordinate, on which the mode may lie."""
    longest_step: float = np.inf

    def start(self) -> State:
        raise NotImplementedError

    def likelihood(self, point: Floats) -> float:
        raise NotImplementedError

    def prior(self, point: Floats) -> tuple[float, Floats]:
        """With its gradient. Minus infinity where the point is impossible."""
        raise NotImplementedError

    def expansion(self, point: Floats) -> tuple[float, Floats, Floats]:
        """The likelihood, its gradient, and the information of the likelihood and `prior` together."""
        raise NotImplementedError

    def precision(self, scales: Floats) -> Floats:
        """What the scales add to each coordinate's prior precision."""
        return np.asarray(scales**-2.0 @ self.membership)

    def whole_prior(self, point: Floats, precision: Floats) -> tuple[float, Floats]:
        """`prior` with the exponent of the scaled coordinates' prior."""
        value, gradient = self.prior(point)
        if not len(self.widths):
            return value, gradient
        pull = precision * point
        return value - float(pull @ point) / 2, gradient - pull

    def scale_terms(self, scales: Floats) -> float:
        """The prior of the log scales, with the scaled coordinates' normalising constant."""
        return float(
            (1 - self.membership.sum(axis=1)) @ np.log(scales) - np.sum((scales / self.widths) ** 2) / 2
        )


@runtime_checkable
class HasSlope(Protocol):
    """A density whose gradient costs little more than its value."""

    def slope(self, point: Floats) -> tuple[float, Floats]:
        """The likelihood and its gradient."""


@runtime_checkable
class HasBlocks(Protocol):
    """A density whose dear part is one term for each block of coordinates."""

    @property
    def blocks(self) -> list[slice]: ...

    def term(self, point: Floats, block: int) -> Floats: ...

    def likelihood_from(self, point: Floats, terms: Floats) -> float: ...


def newton_step(density: Density, state: State, *, learn: bool) -> tuple[float, State]:
    """The likelihood at `state`, and a state that is no lower. With `learn`, the scales move first."""
    point, scales = state
    likelihood, gradient, information = density.expansion(point)
    if learn and len(scales):
        scales = _learn_scales(density, state, gradient, information)
    precision = density.precision(scales)
    prior, prior_gradient = density.whole_prior(point, precision)
    direction = _direction(
        with_precision(information, precision), gradient + prior_gradient, point <= density.lowest
    )
    direction /= max(1.0, np.abs(direction).max() / density.longest_step)
    for halving in range(_HALVINGS):
        following = np.maximum(point + direction / 2**halving, density.lowest)
        height = density.whole_prior(following, precision)[0]
        if height > -np.inf and density.likelihood(following) + height >= likelihood + prior:
            return likelihood, State(following, scales)
    return likelihood, State(point, scales)


def find_mode(density: Density, tolerance: float, start: State | None = None) -> State:
    """The scales by marginal likelihood, and the mode given them."""
    state, previous = start or density.start(), -np.inf
    for _ in range(_MODE_ITERATIONS):
        likelihood, state = newton_step(density, state, learn=True)
        if abs(likelihood - previous) < tolerance:
            break
        previous = likelihood
    return state


def log_evidence(density: Density, mode: State) -> float:
    """Laplace's approximation to log p(rows, log scales), up to a constant."""
    likelihood, _, information = density.expansion(mode.point)
    precision = density.precision(mode.scales)
    prior = density.whole_prior(mode.point, precision)[0] + density.scale_terms(mode.scales)
    return float(likelihood + prior - np.linalg.slogdet(with_precision(information, precision))[1] / 2)


def with_precision(information: Floats, precision: Floats) -> Floats:
    """The information with something added along its diagonal."""
    total = information.copy()
    total.flat[:: len(total) + 1] += precision
    return total


def _direction(curvature: Floats, gradient: Floats, at_bound: Bools) -> Floats:
    """Newton's step, with the coordinates held that it would push past the bound."""
    # Without a prior some directions are flat, so a slight ridge keeps the step finite.
    curvature = with_precision(curvature, 1e-11 * np.diag(curvature) + 1e-12)
    held = at_bound & (gradient < 0)
    while True:
        direction = np.zeros_like(gradient)
        direction[~held] = np.linalg.solve(curvature[~held][:, ~held], gradient[~held])
        if not (at_bound & (direction < 0)).any():
            return direction
        held |= at_bound & (direction < 0)


def _learn_scales(density: Density, state: State, gradient: Floats, information: Floats) -> Floats:
    """MacKay's fixed-point updates of the evidence, with the likelihood taken as quadratic."""
    (point, scales), widths = state, density.widths
    for _ in range(3):
        precision = density.precision(scales)
        covariance = np.linalg.inv(with_precision(information, precision))
        mode = point + covariance @ (gradient + density.whole_prior(point, precision)[1])
        determined = density.membership @ np.maximum(1 - precision * np.diag(covariance), 0)
        squares = density.membership @ mode**2
        scales = np.sqrt((squares + scales**2) / (determined + (scales / widths) ** 2))
        # The update can overshoot, and no fixed point lies above this bound.
        scales = np.minimum(scales, widths * np.sqrt(0.5 + np.sqrt(0.25 + squares / widths**2)))
    return scales
