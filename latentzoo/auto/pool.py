"""The logarithmic pool, and the posterior of its weights.

    weights[m] ~ Normal(1 / M, spread^2), kept above zero
    y | x ~ Categorical(softmax(log share + sum_m weights[m] evidence_m(x)))

A member's evidence is the log of its probability over the class's share. The weights need not sum to one:
their sum acts as an inverse temperature.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.curvature import Walker
from latentzoo.inference.smooth import Density, State, find_mode
from latentzoo.numerics.softmax import log_softmax
from latentzoo.parallel import checkpoint
from latentzoo.prior_settings import PriorSettings
from latentzoo.storage.registry import storable

_FLOOR = 1e-4  # so that no member can rule a class out on its own
_ANCHORING_STEPS = 8


@storable("PoolPrior")
@dataclass(frozen=True)
class PoolPrior(PriorSettings):
    """The prior of `AutoClassifier`'s weights.

    Attributes:
        spread: The standard deviation of each weight about equality.
    """

    spread: float = 0.12

    strength: ClassVar = {"spread": -0.5}


def floored_log(probability: Floats) -> Floats:
    """The logarithm that the pool works with."""
    return np.log(probability + _FLOOR)


@dataclass(frozen=True, eq=False)
class Pool(Density):
    """The weights' posterior, given the members' out-of-fold evidence. It is log-concave."""

    evidence: Floats
    """(member, class, row)."""
    log_share: Floats
    y: Ints
    row_weight: Floats
    spread: float

    lowest = 0.0

    def start(self) -> State:
        return State(np.full(len(self.evidence), 1 / len(self.evidence)))

    def likelihood(self, point: Floats) -> float:
        return float(np.vdot(self._observed, self._log_probability(point)))

    def slope(self, point: Floats) -> tuple[float, Floats]:
        log_probability = self._log_probability(point)
        residual = self._observed - np.exp(log_probability) * self.row_weight
        return float(np.vdot(self._observed, log_probability)), self._flat @ residual.ravel()

    def prior(self, point: Floats) -> tuple[float, Floats]:
        gap = (point - 1 / len(point)) / self.spread
        return -float(gap @ gap) / 2, -gap / self.spread

    def expansion(self, point: Floats) -> tuple[float, Floats, Floats]:
        probability = np.exp(self._log_probability(point))
        centred = self.evidence - (self.evidence * probability).sum(axis=1, keepdims=True)
        flat = (centred * np.sqrt(probability * self.row_weight)).reshape(len(point), -1)
        return *self.slope(point), flat @ flat.T + np.eye(len(point)) / self.spread**2

    def mode(self) -> Floats:
        return find_mode(self, tolerance=1e-10).point

    def sample(self, rng: np.random.Generator, chains: int, draws: int, tune: int) -> Floats:
        """(draw, member), chains end to end."""
        kept = np.empty((chains, draws, len(self.evidence)))
        for chain, stream in zip(kept, rng.spawn(chains), strict=True):
            walker = Walker(self, State(self.mode()), stream)
            for draw in range(-tune, draws):
                checkpoint()
                walker.advance(1)
                chain[max(draw, 0)] = walker.point
        return kept.reshape(-1, len(self.evidence))

    def _log_probability(self, weights: Floats) -> Floats:
        """(class, row)."""
        return log_softmax((weights @ self._flat).reshape(self.evidence.shape[1:]) + self.log_share[:, None])

    @cached_property
    def _flat(self) -> Floats:
        return self.evidence.reshape(len(self.evidence), -1)

    @cached_property
    def _observed(self) -> Floats:
        return np.asarray((self.y == np.arange(len(self.log_share))[:, None]) * self.row_weight)


def spread_around(probability: Floats, deviation: Floats) -> Floats:
    """Draws (draw, class, row) with these deviations in their logs, shifted back to the mean that they had.

    The weights were learnt for the members' mean probabilities. Left alone, the added spread would pull
    that mean towards equal odds.
    """
    target, draws = probability.mean(axis=0), probability * np.exp(deviation) + 1e-300
    for _ in range(_ANCHORING_STEPS):
        draws /= draws.sum(axis=1, keepdims=True)
        draws *= (target + 1e-300) / draws.mean(axis=0)
    return np.asarray(draws / draws.sum(axis=1, keepdims=True))
