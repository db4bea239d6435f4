"""Hamiltonian Monte Carlo for many coefficients whose prior scales are learnt.

`curvature.LaplaceSampler` factorises a matrix whenever the scales move, which suits a few dozen coefficients.
Here the likelihood's curvature is factorised once, group by group, into a map that takes standard normal
variables to the coefficients at any scales. If the likelihood were Gaussian, the posterior would be nearly
standard normal too. So the dynamics turn those variables exactly, and take steps only for what is left
(Shahbaba and others 2014). Every move is corrected by a Metropolis decision, so the map sets only the speed.

The chains move in step, so that one matrix product serves them all.
"""

import math
from typing import NamedTuple

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.smooth import Density, State, accepts, find_mode, with_precision
from latentzoo.parallel import Progress

_ACCEPTANCE = 0.8
_TURN = 1.7  # about a quarter turn gives an independent draw
_MOST_LEAPS = 24
_NEWTON_STEPS = 8  # the warm-up does the rest
_GUIDING_SWEEPS = 12
_STRETCHES, _LEAST_SLACK = 2, 0.08


class Grouped(Density):
    """Coefficients with centred normal priors: first the groups with a learnt scale, and then the rest.

    Each scale is Gamma, with its entry of `widths` as the mean. Plural methods take (chain, coordinate).
    """

    shapes: Floats
    fixed_precision: Floats
    """The prior precision of each coordinate that is in no group, and 0 for the others."""

    def likelihoods(self, points: Floats) -> Floats:
        raise NotImplementedError

    def gradients(self, points: Floats) -> Floats:
        raise NotImplementedError

    def mean_information(self, points: Floats) -> Floats:
        """The likelihood's, averaged over the points."""
        raise NotImplementedError

    def redraw_rows(self, points: Floats, scales: Floats, rng: np.random.Generator) -> Floats | None:
        """The points after a move of the density's own, if it has one for a separable table."""
        return None

    def start(self) -> State:
        return State(np.zeros(len(self.fixed_precision)), self.widths / self.shapes)

    def likelihood(self, point: Floats) -> float:
        return float(self.likelihoods(point[None])[0])

    def prior(self, point: Floats) -> tuple[float, Floats]:
        pull = self.fixed_precision * point
        return -float(pull @ point) / 2, -pull

    def expansion(self, point: Floats) -> tuple[float, Floats, Floats]:
        information = with_precision(self.mean_information(point[None]), self.fixed_precision)
        return self.likelihood(point), self.gradients(point[None])[0], information

    def next_scales(self, scales: Floats, squares: Floats, determined: Floats) -> Floats:
        return np.sqrt(
            (squares + self.shapes * scales**2) / (determined + self.shapes * scales / self.widths)
        )


class _Group(NamedTuple):
    """A group's approximate likelihood given the earlier groups, with the later ones integrated out."""

    own: slice
    axes: Floats
    information: Floats
    """Along each of `axes`, as are the next two."""
    pull: Floats
    coupling: Floats


class Transport:
    """The map from a position (coordinates, then log scales) to a point and its scales."""

    def __init__(self, density: Grouped, points: Floats, scales: Floats) -> None:
        """The likelihood is taken as the Gaussian that suits these points."""
        self.density, self.size, self.reference = density, points.shape[1], scales
        information = density.mean_information(points)
        pull = information @ points.mean(axis=0) + density.gradients(points).mean(axis=0)
        information = with_precision(information, density.fixed_precision)
        longer, same, shorter = (density.likelihoods(points * math.exp(k / 10)).mean() for k in (1, 0, -1))
        self.slack = 1 / math.sqrt(100 * max(2 * same - longer - shorter, 0) + 2 + density.shapes.sum())
        """About how far the log of the coefficients' length can move."""
        self.sizes = density.membership.sum(axis=1)
        edges = [0, *np.cumsum(self.sizes).astype(int), self.size]
        self.groups: list[_Group] = []
        determined: list[float] = []
        for start, end, scale in list(zip(edges, edges[1:], [*scales, np.inf], strict=False))[::-1]:
            values, axes = np.linalg.eigh(information[start:end, start:end])
            values, coupling = np.maximum(values, 0), axes.T @ information[start:end, :start]
            self.groups.insert(0, _Group(slice(start, end), axes, values, pull[start:end] @ axes, coupling))
            variance = 1 / (values + scale**-2.0)
            information = information[:start, :start] - (coupling.T * variance) @ coupling
            pull = pull[:start] - (variance * self.groups[0].pull) @ coupling
            determined.insert(0, np.sum((values * variance) ** 2))
        self.spread = 1 / np.sqrt(2 * np.array(determined[:-1]) + density.shapes)

    def position(self, points: Floats, scales: Floats) -> Floats:
        position = np.hstack([points, np.log(scales / self.reference) / self.spread])
        for group, precision in zip(self.groups, self._precisions(scales), strict=True):
            variance, pull = self._conditional(group, precision, points)
            position[:, group.own] = (points[:, group.own] @ group.axes - variance * pull) / np.sqrt(variance)
        return position

    def noise(self, rng: np.random.Generator, chains: int) -> Floats:
        """Standard normal, drawn in the density's own axes so that tied eigenvalues do not affect it."""
        noise = rng.standard_normal((chains, self.size + len(self.reference)))
        for group in self.groups:
            noise[:, group.own] = noise[:, group.own] @ group.axes
        return noise

    def visit(self, position: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The points, their scales, the log density without the likelihood, and the whole gradient."""
        density, points = self.density, np.empty((len(position), self.size))
        scales = self.reference * np.exp(self.spread * position[:, self.size :])
        steps = []
        for group, precision in zip(self.groups, self._precisions(scales), strict=True):
            variance, pull = self._conditional(group, precision, points)
            sd, centre = np.sqrt(variance), variance * pull
            turned = centre + sd * position[:, group.own]
            points[:, group.own] = turned @ group.axes.T
            steps.append((group, precision, variance, sd, centre, turned))

        rate, fixed = density.shapes * scales / density.widths, density.fixed_precision * points
        height = ((density.shapes - self.sizes) * np.log(scales) - rate).sum(axis=1)
        height -= np.vecdot(fixed, points) / 2
        slope, gradient = density.gradients(points) - fixed, np.empty_like(position)
        by_scale = density.shapes - self.sizes - rate
        for number, (group, precision, variance, sd, centre, turned) in reversed(list(enumerate(steps))):
            own = slope[:, group.own] @ group.axes - precision * turned
            gradient[:, group.own] = sd * own
            slope[:, : group.own.start] -= (variance * own) @ group.coupling
            if number < len(self.reference):
                squares = np.vecdot(precision * turned, turned)
                height += np.log(sd).sum(axis=1) - squares / 2
                by_scale[:, number] += squares + np.vecdot(precision * variance, 1 + own * (centre + turned))
        gradient[:, self.size :] = self.spread * by_scale
        return points, scales, height, gradient

    @staticmethod
    def _precisions(scales: Floats) -> list[Floats]:
        return [*(scales**-2.0).T[..., None], np.zeros((len(scales), 1))]

    @staticmethod
    def _conditional(group: _Group, precision: Floats, points: Floats) -> tuple[Floats, Floats]:
        earlier = points[:, : group.own.start]
        return 1 / (group.information + precision), group.pull - earlier @ group.coupling.T


class TransportSampler:
    """Several chains on one density. Without a `start`, they all begin at its mode."""

    def __init__(
        self, density: Grouped, chains: int, rng: np.random.Generator, start: State | None = None
    ) -> None:
        self.density, self.rng, self.step = density, rng, 0.5
        mode = find_mode(density, tolerance=0.5, most=_NEWTON_STEPS)
        self.points, self.scales = (np.tile(part, (chains, 1)) for part in start or mode)
        self.likelihood = density.likelihoods(self.points)
        self._follow(Transport(density, mode.point[None], mode.scales))

    @property
    def leaps(self) -> int:
        return min(math.ceil(_TURN / self.step), _MOST_LEAPS)

    def advance(self, sweeps: int) -> None:
        for _ in range(sweeps):
            self._sweep()

    def warm_up(self, sweeps: int, bar: Progress) -> None:
        """Set the step, and twice make the map anew from where the chains have been.

        Near separation the posterior is far from Gaussian, and the curvature at its mode is a poor guide.
        """
        for stage, length in enumerate(np.diff(np.round(sweeps * np.array([0, 0.3, 0.65, 1])).astype(int))):
            visited = []
            for sweep in range(length):
                gain = (self._sweep() - _ACCEPTANCE) / math.sqrt(1 + sweep / 2)
                self.step = float(np.clip(self.step * math.exp(gain), 1e-3, 0.9))
                visited.append((self.points, self.scales))
                bar.advance()
            if stage < 2 and length >= _GUIDING_SWEEPS / 2:
                points, scales = map(np.vstack, zip(*visited[length // 3 :][-_GUIDING_SWEEPS:], strict=True))
                self._follow(Transport(self.density, points, np.exp(np.log(scales).mean(axis=0))))

    def _follow(self, transport: Transport) -> None:
        self.transport = transport
        self._settle()

    def _settle(self) -> None:
        self.position = self.transport.position(self.points, self.scales)
        *_, self.height, self.gradient = self.transport.visit(self.position)

    def _stretch(self) -> None:
        """Multiply all the coefficients and scales by one factor.

        Near separation the rows fix the coefficients' direction and not their length, which the map misses.
        """
        density, n_free = self.density, np.count_nonzero(self.density.fixed_precision)
        jump = 2.4 * self.transport.slack * self.rng.standard_normal((len(self.points), 1))
        points, scales = self.points * np.exp(jump), self.scales * np.exp(jump)
        likelihood = density.likelihoods(points)
        log_prior_ratio = (jump - (scales - self.scales) / density.widths) @ density.shapes - (
            points**2 - self.points**2
        ) @ density.fixed_precision / 2
        log_ratio = likelihood - self.likelihood + log_prior_ratio + n_free * jump[:, 0]
        self._accept(log_ratio, points=points, scales=scales, likelihood=likelihood)

    def _accept(self, log_ratio: Floats, **proposal: Floats) -> None:
        moved = accepts(log_ratio, self.rng)
        for name, new in proposal.items():
            setattr(self, name, np.where(moved, new.T, getattr(self, name).T).T)

    def _sweep(self) -> float:
        """One move of every chain. Gives the mean chance of acceptance."""
        if (
            self.leaps == _MOST_LEAPS
            and (moved := self.density.redraw_rows(self.points, self.scales, self.rng)) is not None
        ):
            self.points, self.likelihood = moved, self.density.likelihoods(moved)
            self._settle()
        if self.transport.slack > _LEAST_SLACK:
            for _ in range(_STRETCHES):
                self._stretch()
            self._settle()
        position, gradient, chains = self.position, self.gradient, len(self.position)
        momentum = self.transport.noise(self.rng, chains)
        # Short steps get through the stiffer regions.
        step = self.rng.uniform(0.4, 1.3, (chains, 1)) * min(self.step, _TURN / self.leaps)
        cos, sin = np.cos(step), np.sin(step)
        before = self.likelihood + self.height - np.vecdot(momentum, momentum) / 2
        with np.errstate(all="ignore"):  # a wild proposal is simply rejected
            for leap in range(self.leaps):
                momentum += (step if leap else step / 2) * (gradient + position)
                position, momentum = cos * position + sin * momentum, cos * momentum - sin * position
                points, scales, height, gradient = self.transport.visit(position)
            momentum += step / 2 * (gradient + position)
            likelihood = self.density.likelihoods(points)
            log_ratio = np.nan_to_num(
                likelihood + height - np.vecdot(momentum, momentum) / 2 - before, nan=-np.inf
            )
        self._accept(
            log_ratio, points=points, scales=scales, position=position, gradient=gradient, height=height,
            likelihood=likelihood,
        )  # fmt: skip
        return float(np.exp(np.minimum(log_ratio, 0)).mean())
