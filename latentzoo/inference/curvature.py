"""The sampler for smooth densities of a few dozen coordinates, guided by the curvature at the mode.

Every move is corrected by a Metropolis decision, so the guide sets only the speed. The guide depends on the
data alone, never on a chain's start or its past.

1. The point given the scales. Where the gradient is cheap, by Hamiltonian Monte Carlo with the curvature as
   the mass. Elsewhere each block gets a Student-t proposal from its approximate conditional.
2. The scales, carrying the point along so that it keeps its place within its approximate conditional.
   This is nearly a draw with the point integrated out, so the hierarchy's funnel does not slow it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri, dtrtrs

from latentzoo.arrays import Floats
from latentzoo.inference.priors import penalty
from latentzoo.inference.protocol import Chain, EMStep, Parameters
from latentzoo.inference.smooth import (
    Density,
    HasBlocks,
    HasSlope,
    State,
    accepts,
    find_mode,
    newton_step,
    with_precision,
)
from latentzoo.tables.rows import Data

_LEAPS = 4
_SCALE_STEPS = 3
_TAIL_DF = 5.0


class SmoothModel:
    """A model that gives its posterior as smooth densities, and so has EM's step and a chain."""

    def densities(self, data: Data, sampling: bool) -> Sequence[Density]:
        """The posterior's independent factors.

        When `sampling`, each is the density of its own point. Otherwise it is that of the model's variables,
        whose mode EM finds. The two differ by a Jacobian.
        """
        raise NotImplementedError

    def pack(self, parameters: Parameters) -> list[State]:
        """A state for each density."""
        raise NotImplementedError

    def unpack(self, states: list[State]) -> Parameters:
        raise NotImplementedError

    def initial(self, data: Data, rng: np.random.Generator) -> Parameters:
        return self.unpack([density.start() for density in self.densities(data, False)])

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        """There is no latent variable, so a step is a Newton step."""
        densities = self.densities(data, False)

        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            pairs = zip(densities, self.pack(parameters), strict=True)
            likelihoods, states = zip(*(newton_step(*pair, learn=learn) for pair in pairs), strict=True)
            return sum(likelihoods) + penalty(self, parameters), self.unpack(list(states))

        return step

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        pairs = zip(self.densities(data, True), self.pack(start), strict=True)
        return _FactorChains([LaplaceSampler(density, state, rng) for density, state in pairs], self.unpack)


class _Frame(NamedTuple):
    """The approximate conditional of the point at some scales: `centre + axes @ Normal(0, I)`."""

    scales: Floats
    precision: Floats
    centre: Floats
    axes: Floats
    whitener: Floats
    log_volume: float
    log_marginal: float
    """The approximate posterior density of the log scales."""


class LaplaceSampler:
    """One chain on one density, with proposals from its Laplace approximation."""

    def __init__(self, density: Density, state: State, rng: np.random.Generator) -> None:
        self.density, self.point, self.rng = density, state.point, rng
        mode = find_mode(density, tolerance=0.02).point
        _, gradient, self.information = density.expansion(mode)
        gradient = gradient + density.prior(mode)[1]
        self.pull = self.information @ mode + gradient
        self.frame = self._frame(state.scales)
        self.slope = density.slope if isinstance(density, HasSlope) else None
        self.blocked = density if isinstance(density, HasBlocks) and self.slope is None else None
        likelihood, self.kept = self._measure(state.point)
        prior, self.prior_gradient = density.whole_prior(state.point, self.frame.precision)
        self.height = likelihood + prior
        self._guide_blocks()

    @property
    def state(self) -> State:
        return State(self.point, self.frame.scales)

    def advance(self, sweeps: int) -> None:
        with np.errstate(over="ignore", invalid="ignore"):  # a wild proposal is simply rejected
            for _ in range(sweeps):
                if self.slope is None:
                    self._propose()
                else:
                    self._leap(self.slope)
                if len(self.frame.scales):
                    self._move_scales()

    def _measure(self, point: Floats, block: int | None = None) -> tuple[float, Floats]:
        """The likelihood, and what is kept with it: its gradient, or its terms, of which `block` is new."""
        if self.slope is not None:
            return self.slope(point)
        if self.blocked is None:
            return self.density.likelihood(point), np.empty(0)
        if block is None:
            terms = np.array([self.blocked.term(point, b) for b in range(len(self.blocked.blocks))])
        else:
            terms = self.kept.copy()
            terms[block] = self.blocked.term(point, block)
        return self.blocked.likelihood_from(point, terms), terms

    def _frame(self, scales: Floats) -> _Frame:
        precision = self.density.precision(scales)
        whitener, failed = dpotrf(with_precision(self.information, precision))
        axes = dtrtri(whitener)[0]
        white_centre = self.pull @ axes
        log_volume = np.nan if failed else -np.log(whitener.diagonal()).sum()
        log_marginal = white_centre @ white_centre / 2 + log_volume + self.density.scale_terms(scales)
        return _Frame(scales, precision, axes @ white_centre, axes, whitener, log_volume, log_marginal)

    def _leap(self, slope: Callable[[Floats], tuple[float, Floats]]) -> None:
        axes, point, force = self.frame.axes, self.point, self.kept + self.prior_gradient
        momentum = self.rng.standard_normal(len(point))
        # About a quarter turn gives an independent draw; short steps get through the stiffer regions.
        step = self.rng.uniform(0.3, 1.4) * np.pi / 2 / _LEAPS
        before = self.height - momentum @ momentum / 2
        for _ in range(_LEAPS):
            momentum = momentum + step / 2 * force @ axes
            point = point + step * (axes @ momentum)
            prior, prior_gradient = self.density.whole_prior(point, self.frame.precision)
            if not prior > -np.inf:
                return
            likelihood, gradient = slope(point)
            force = gradient + prior_gradient
            momentum = momentum + step / 2 * force @ axes
        if accepts(float(likelihood + prior - momentum @ momentum / 2 - before), self.rng):
            self.point, self.kept = point, gradient
            self.height, self.prior_gradient = likelihood + prior, prior_gradient

    def _guide_blocks(self) -> None:
        """For each block, the precision of its approximate conditional, and its regression on the rest."""
        self.whole = _Student(self.frame.centre, self.frame.whitener.T)
        if self.blocked is not None:
            curvature = self.frame.whitener.T @ self.frame.whitener
            self.guides = [
                (b, np.linalg.cholesky(curvature[b, b]), np.linalg.solve(curvature[b, b], curvature[b]))
                for b in self.blocked.blocks
            ]

    def _propose(self) -> None:
        """Each block and then the whole point. A rare random walk frees it where the guide is poor."""
        whole = self.whole
        if self.blocked is None:
            self._try_draw(whole, slice(None), None)
            return
        for number, (block, root, regression) in enumerate(self.guides):
            centre = self.point[block] - regression @ (self.point - self.frame.centre)
            self._try_draw(_Student(centre, root), block, number)
        if self.rng.random() < 0.75:
            self._try_draw(whole, slice(None), None)
        else:
            stride = self.rng.uniform(1, 3) / np.sqrt(self.point.size)
            self._try(self.point + stride * whole.step(self.rng), 0.0)

    def _try_draw(self, proposal: "_Student", block: slice, number: int | None) -> None:
        point = self.point.copy()
        point[block] = proposal.draw(self.rng)
        self._try(point, proposal.log_density(self.point[block]) - proposal.log_density(point[block]), number)

    def _try(
        self, point: Floats, correction: float, block: int | None = None, frame: _Frame | None = None
    ) -> bool:
        prior, prior_gradient = self.density.whole_prior(point, (frame or self.frame).precision)
        if not prior > -np.inf:
            return False
        likelihood, kept = self._measure(point, block)
        if not accepts(likelihood + prior - self.height + correction, self.rng):
            return False
        self.point, self.kept, self.frame = point, kept, frame or self.frame
        self.height, self.prior_gradient = likelihood + prior, prior_gradient
        return True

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
        if self._try(point, self._excess(new) - self._excess(old), frame=new):
            self._guide_blocks()

    def _excess(self, frame: _Frame) -> float:
        """The scales' prior and the move's Jacobian, less the marginal that the proposal followed."""
        return self.density.scale_terms(frame.scales) + frame.log_volume - frame.log_marginal


@dataclass(frozen=True)
class _FactorChains:
    samplers: list[LaplaceSampler]
    unpack: Callable[[list[State]], Parameters]

    def advance(self, sweeps: int) -> None:
        for sampler in self.samplers:
            sampler.advance(sweeps)

    def parameters(self) -> Parameters:
        return self.unpack([sampler.state for sampler in self.samplers])


@dataclass(frozen=True)
class _Student:
    """A multivariate t for Metropolis-Hastings. Its tails are heavier than those of the posteriors here."""

    centre: Floats
    root: Floats
    """The lower Cholesky factor of the precision."""

    def draw(self, rng: np.random.Generator) -> Floats:
        return self.centre + self.step(rng) / math.sqrt(rng.chisquare(_TAIL_DF) / _TAIL_DF)

    def step(self, rng: np.random.Generator) -> Floats:
        """A symmetric Gaussian step of the same shape."""
        return np.asarray(dtrtrs(self.root.T, rng.standard_normal(len(self.centre)))[0])

    def log_density(self, point: Floats) -> float:
        """Up to a constant."""
        white = (point - self.centre) @ self.root
        return -(_TAIL_DF + len(point)) / 2 * math.log1p(white @ white / _TAIL_DF)
