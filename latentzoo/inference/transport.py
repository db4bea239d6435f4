"""Hamiltonian Monte Carlo for many coefficients whose prior scales are learnt.

`curvature.LaplaceSampler` factorises a matrix whenever the scales move, which suits a few dozen coefficients.
Here the likelihood's curvature is factorised once, group by group, into a map that takes standard normal
variables to the coefficients at any scales. If the likelihood were Gaussian, the posterior would be nearly
standard normal too. So the dynamics turn those variables exactly, and take steps only for what is left
(Shahbaba and others 2014). Every move is corrected by a Metropolis decision, so the map sets only the speed.

The chains move in step, so that one matrix product serves them all.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dtrsv

from latentzoo.arrays import Floats
from latentzoo.inference.scales import GroupScales, HorseshoeScales
from latentzoo.inference.smooth import Density, State, accepts, find_mode, with_precision
from latentzoo.parallel import Progress

_ACCEPTANCE = 0.8
_TURN = 1.7  # about a quarter turn gives an independent draw
_MOST_LEAPS = 24
_NEWTON_STEPS = 8  # the warm-up does the rest
_GUIDING_SWEEPS = 12
_MOST_COUPLED = 800  # coordinates with scales of their own; more are mapped as if they were independent
_LARGE_MAP, _MOST_RANGE = 500, 3e4
_LOCAL_SPREAD = 1.2
_STRETCHES, _LEAST_SLACK = 2, 0.08


class Grouped(Density):
    """Coefficients with the centred normal priors of `scales`. Plural methods take (chain, coordinate)."""

    scales: GroupScales

    def likelihoods(self, points: Floats) -> Floats:
        raise NotImplementedError

    def gradients(self, points: Floats, rough: bool = False) -> Floats:
        """`rough` ones need only steer a proposal, which the exact likelihood then judges."""
        raise NotImplementedError

    def mean_information(self, points: Floats) -> Floats:
        """The likelihood's, averaged over the points."""
        raise NotImplementedError

    def redraw_rows(self, points: Floats, scales: Floats, rng: np.random.Generator) -> Floats | None:
        """The points after a move of the density's own, if it has one for a separable table."""
        return None

    def start(self) -> State:
        return State(np.zeros(len(self.scales.fixed_precision)), self.scales.start())

    def likelihood(self, point: Floats) -> float:
        return float(self.likelihoods(point[None])[0])

    def prior(self, point: Floats) -> tuple[float, Floats]:
        pull = self.scales.fixed_precision * point
        return -float(pull @ point) / 2, -pull

    def expansion(self, point: Floats) -> tuple[float, Floats, Floats]:
        information = with_precision(self.mean_information(point[None]), self.scales.fixed_precision)
        return self.likelihood(point), self.gradients(point[None])[0], information

    def precision(self, scales: Floats) -> Floats:
        return self.scales.precision(scales)

    def next_scales(self, scales: Floats, squares: Floats, determined: Floats) -> Floats:
        return self.scales.updated(scales, squares, determined)


@dataclass(frozen=True, eq=False)
class _Group:
    """A group's approximate likelihood given the earlier groups, with the later ones integrated out.

    A group with one scale is turned to the `axes` along which its coordinates are independent. Those with
    scales of their own cannot be turned, so each is taken given the earlier ones, by the triangle `inner`.
    """

    own: slice
    information: Floats
    pull: Floats
    coupling: Floats
    axes: Floats | None = None
    inner: Floats | None = None

    @staticmethod
    def turned(own: slice, information: Floats, pull: Floats) -> "_Group":
        values, axes = np.linalg.eigh(information[own, own])
        return _Group(
            own, np.maximum(values, 0), pull[own] @ axes, axes.T @ information[own, : own.start], axes
        )

    @staticmethod
    def in_turn(own: slice, information: Floats, pull: Floats, precision: Floats) -> "_Group":
        block, coupling = information[own, own], information[own, : own.start]
        if len(block) > _MOST_COUPLED:
            return _Group(own, np.diag(block).copy(), 0 * pull[own], 0 * coupling)
        root = np.linalg.cholesky(with_precision(block, precision)[::-1, ::-1])[::-1, ::-1]
        pivots = np.diag(root)
        given = pivots[:, None] * solve_triangular(root, np.c_[pull[own], coupling])
        inner = np.asfortranarray(np.tril((root * pivots).T, -1))
        return _Group(own, np.maximum(pivots**2 - precision, 0), given[:, 0], given[:, 1:], inner=inner)

    def along_axes(self, values: Floats) -> Floats:
        return values if self.axes is None else _times(values, self.axes)

    def in_single_precision(self) -> "_Group":
        axes = None if self.axes is None else self.axes.astype("f4")
        return replace(self, coupling=self.coupling.astype("f4"), axes=axes)

    def solve(self, variance: Floats, pull: Floats, transposed: bool = False) -> Floats:
        """(chain, coordinate): `variance * pull`, where the pull is less that of the other results."""
        if self.inner is None:
            return variance * pull
        result = np.empty_like(pull)
        for chain, own in enumerate(variance):
            np.fill_diagonal(self.inner, 1 / own)
            result[chain] = dtrsv(self.inner, pull[chain], lower=True, trans=transposed)
        np.fill_diagonal(self.inner, 0)
        return result


def _times(values: Floats, matrix: Floats) -> Floats:
    """In the matrix's precision."""
    return values.astype(matrix.dtype, copy=False) @ matrix


class Transport:
    """The map from a position (coordinates, then log scales) to a point and its scales."""

    def __init__(self, density: Grouped, points: Floats, scales: Floats) -> None:
        """The likelihood is taken as the Gaussian that suits these points."""
        self.density, self.size, self.reference, prior = density, points.shape[1], scales, density.scales
        information = density.mean_information(points)
        pull = information @ points.mean(axis=0) + density.gradients(points).mean(axis=0)
        information = with_precision(information, prior.fixed_precision)
        longer, same, shorter = (density.likelihoods(points * math.exp(k / 10)).mean() for k in (1, 0, -1))
        self.slack = 1 / math.sqrt(100 * max(2 * same - longer - shorter, 0) + 2 + prior.shapes.sum())
        """About how far the log of the coefficients' length can move."""
        edges, precision = [0, *np.cumsum(prior.sizes).tolist(), self.size], prior.precision(scales)
        self.groups: list[_Group] = []
        for own in list(map(slice, edges, edges[1:]))[::-1]:
            if isinstance(prior, HorseshoeScales) and own == prior.own:
                group = _Group.in_turn(own, information, pull, precision[own])
            else:
                group = _Group.turned(own, information, pull)
            variance, earlier = 1 / (group.information + precision[own]), slice(own.start)
            information = information[earlier, earlier] - (group.coupling.T * variance) @ group.coupling
            pull = pull[earlier] - (variance * group.pull) @ group.coupling
            self.groups.insert(0, group)
        self.information = np.concatenate([group.information for group in self.groups])
        # A large map is bound by the memory that it reads. Its rounding must stay far below a standard error.
        if (
            self.size > _LARGE_MAP
            and self.information.max() * np.vecdot(points, points).max() < _MOST_RANGE**2
        ):
            self.groups = [group.in_single_precision() for group in self.groups]
        determined = prior.membership @ (self.information / (self.information + precision)) ** 2
        local = np.full(len(scales) - len(prior.sizes), _LOCAL_SPREAD)
        self.spread = np.r_[1 / np.sqrt(2 * determined + prior.shapes), local]

    def position(self, points: Floats, scales: Floats) -> Floats:
        position = np.hstack([points, np.log(scales / self.reference) / self.spread])
        sd = (self.information + self.density.precision(scales)) ** -0.5
        for group in self.groups:
            turned, pull = group.along_axes(points[:, group.own]), self._pull(group, points)
            pull = pull if group.inner is None else pull - turned @ group.inner.T
            position[:, group.own] = turned / sd[:, group.own] - sd[:, group.own] * pull
        return position

    def noise(self, rng: np.random.Generator, chains: int) -> Floats:
        """Standard normal, drawn in the density's own axes so that tied eigenvalues do not affect it."""
        noise = rng.standard_normal((chains, self.size + len(self.reference)))
        for group in self.groups:
            noise[:, group.own] = group.along_axes(noise[:, group.own])
        return noise

    def visit(self, position: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The points, their scales, the log density without the likelihood, and the whole gradient."""
        prior, white = self.density.scales, position[:, : self.size]
        scales = self.reference * np.exp(self.spread * position[:, self.size :])
        precision = prior.precision(scales)
        variance = 1 / (self.information + precision)
        sd, (points, turned, moved) = np.sqrt(variance), np.empty((3, *white.shape))
        kick = white / sd
        for group in self.groups:
            turned[:, group.own] = own = group.solve(
                variance[:, group.own], self._pull(group, points) + kick[:, group.own]
            )
            points[:, group.own] = own if group.axes is None else _times(own, group.axes.T)

        fixed, held = prior.fixed_precision * points, precision * turned
        slope = self.density.gradients(points, rough=True) - fixed
        for group in reversed(self.groups):
            own = group.along_axes(slope[:, group.own]) - held[:, group.own]
            moved[:, group.own] = own = group.solve(variance[:, group.own], own, transposed=True)
            slope[:, : group.own.start] -= _times(own, group.coupling)
        height, up, down = prior.log_prior(scales)
        volume = np.log((precision * variance)[:, : prior.sizes.sum()]).sum(axis=1)
        height = height + (volume - np.vecdot(held, turned) - np.vecdot(fixed, points)) / 2
        by_sd = held * turned - 1 + precision * (variance + moved * (2 * turned - sd * white))
        by_scale = self.spread * (prior.by_scale(scales, by_sd) + up - down)
        return points, scales, height, np.hstack([moved / sd, by_scale])

    @staticmethod
    def _pull(group: _Group, points: Floats) -> Floats:
        return group.pull - _times(points[:, : group.own.start], group.coupling.T)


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
        prior = self.density.scales
        jump = 2.4 * self.transport.slack * self.rng.standard_normal((len(self.points), 1))
        is_common = np.arange(self.scales.shape[1]) < len(prior.sizes)
        points, scales = self.points * np.exp(jump), self.scales * np.exp(jump * is_common)
        likelihood = self.density.likelihoods(points)
        log_prior_ratio = prior.log_joint(points, scales) - prior.log_joint(self.points, self.scales)
        log_ratio = likelihood - self.likelihood + log_prior_ratio + points.shape[1] * jump[:, 0]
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
