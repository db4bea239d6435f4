"""Smooth densities, and the one way to find their modes: Newton's method with a line search."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf, dtrtri

from latentzoo.arrays import Bools, Floats

_HALVINGS = 40
_MANY = 300  # coordinates, beyond which a factorisation costs as much as a pass over the rows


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
        if not precision.any():
            return value, gradient
        pull = precision * point
        return value - float(pull @ point) / 2, gradient - pull

    def next_scales(self, scales: Floats, squares: Floats, determined: Floats) -> Floats:
        """MacKay's update, from each coordinate's square and how far the rows determine it."""
        squares, determined = self.membership @ squares, self.membership @ determined
        scales = np.sqrt((squares + scales**2) / (determined + (scales / self.widths) ** 2))
        # The update can overshoot, and no fixed point lies above this bound.
        return np.minimum(scales, self.widths * np.sqrt(0.5 + np.sqrt(0.25 + squares / self.widths**2)))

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
    direction = _direction(with_precision(information, precision), gradient + prior_gradient)
    direction /= max(1.0, np.abs(direction).max() / density.longest_step)
    for halving in range(_HALVINGS):
        following = point + direction / 2**halving
        height = density.whole_prior(following, precision)[0]
        if height > -np.inf and density.likelihood(following) + height >= likelihood + prior:
            return likelihood, State(following, scales)
    return likelihood, State(point, scales)


def find_mode(density: Density, tolerance: float, start: State | None = None, most: int = 100) -> State:
    """The scales by marginal likelihood, and the mode given them."""
    state, previous = start or density.start(), -np.inf
    for _ in range(most):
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


def accepts(log_ratio: float | Floats, rng: np.random.Generator) -> Bools:
    """The Metropolis decision, for one chain or for several. A ratio that is NaN is a rejection."""
    return np.asarray(-rng.standard_exponential(np.shape(log_ratio)) < log_ratio)


def _direction(curvature: Floats, gradient: Floats) -> Floats:
    # Without a prior some directions are flat, so a slight ridge keeps the step finite.
    curvature.flat[:: len(curvature) + 1] += 1e-11 * np.diag(curvature) + 1e-12
    _, direction, is_indefinite = dposv(curvature.T, gradient)
    return np.asarray(np.linalg.solve(curvature, gradient) if is_indefinite else direction)


def _learn_scales(density: Density, state: State, gradient: Floats, information: Floats) -> Floats:
    """MacKay's fixed-point updates of the evidence, with the likelihood taken as quadratic."""
    point, scales = state
    for _ in range(3 if len(point) < _MANY else 1):
        precision = density.precision(scales)
        root = dpotrf(with_precision(information, precision).T, overwrite_a=True)[0]
        axes = dtrtri(root, overwrite_c=True)[0]
        mode = point + axes @ ((gradient + density.whole_prior(point, precision)[1]) @ axes)
        determined = np.maximum(1 - precision * np.einsum("ij,ij->i", axes, axes), 0)
        scales = density.next_scales(scales, mode**2, determined)
    return scales
