"""The logarithmic pool, and the posterior of its weights.

    weights[m] ~ Normal(1 / M, spread^2), kept above zero
    y | x ~ Categorical(softmax(log share + sum_m weights[m] evidence_m(x)))

A member's evidence is the log of its probability over the class's share. The weights need not sum to one:
their sum acts as an inverse temperature.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from latentzoo.arguments import check_positive
from latentzoo.arrays import Floats, Ints
from latentzoo.parallel import checkpoint
from latentzoo.storage.registry import storable

_FLOOR = 1e-4  # so that no member can rule a class out on its own
_SCANS = 3
_ANCHORING_STEPS = 8


@storable("PoolPrior")
@dataclass(frozen=True)
class PoolPrior:
    """The prior of `AutoClassifier`'s weights.

    Attributes:
        spread: The standard deviation of each weight about equality.
    """

    spread: float = 0.12

    def __post_init__(self) -> None:
        check_positive("spread", self.spread)

    def scaled(self, factor: float) -> "PoolPrior":
        """A prior `factor` times as strong."""
        return replace(self, spread=self.spread / factor**0.5)


def floored_log(probability: Floats) -> Floats:
    """The logarithm that the pool works with."""
    return np.log(probability + _FLOOR)


@dataclass(frozen=True, eq=False)
class Pool:
    """The weights' posterior, given the members' out-of-fold evidence."""

    evidence: Floats
    """(member, class, row)."""
    log_share: Floats
    y: Ints
    row_weight: Floats
    prior: PoolPrior

    def log_probability(self, weights: Floats) -> Floats:
        """(..., class, row) for weights (..., member)."""
        logits = np.tensordot(weights, self.evidence, 1) + self.log_share[:, None]
        return np.asarray(special.log_softmax(logits, axis=-2))

    def log_posterior(self, weights: Floats) -> Floats:
        """Up to a constant."""
        fit = self.log_probability(weights)[..., self.y, np.arange(len(self.y))] @ self.row_weight
        return np.asarray(
            fit - ((weights - 1 / len(self.evidence)) ** 2).sum(axis=-1) / (2 * self.prior.spread**2)
        )

    def _gradient(self, weights: Floats) -> Floats:
        residual = np.eye(len(self.log_share))[self.y].T - np.exp(self.log_probability(weights))
        pull = (weights - 1 / len(weights)) / self.prior.spread**2
        return np.asarray(np.tensordot(self.evidence, residual * self.row_weight, 2) - pull)

    def _curvature(self, weights: Floats) -> Floats:
        probability = np.exp(self.log_probability(weights))
        centred = self.evidence - (self.evidence * probability).sum(axis=1, keepdims=True)
        flat = (centred * np.sqrt(probability * self.row_weight)).reshape(len(weights), -1)
        return np.asarray(flat @ flat.T + np.eye(len(weights)) / self.prior.spread**2)

    def mode(self) -> Floats:
        """The posterior is log-concave, so this is its only maximum."""
        size = len(self.evidence)
        found = optimize.minimize(
            lambda weights: -self.log_posterior(weights),
            np.full(size, 1 / size),
            jac=lambda weights: -self._gradient(weights),
            bounds=[(0, None)] * size,
            tol=1e-13,
        )
        return np.asarray(found.x)

    def sample(self, rng: np.random.Generator, chains: int, draws: int, tune: int) -> Floats:
        """(draw, member), chains end to end.

        Gibbs scans of the truncated normal approximation propose, and a Metropolis test corrects for it.
        """
        mode = self.mode()
        gradient, curvature = self._gradient(mode), self._curvature(mode)
        sd = np.diag(curvature) ** -0.5

        def error(weights: Floats) -> Floats:
            gap = weights - mode
            return np.asarray(
                self.log_posterior(weights) - gap @ gradient + (gap @ curvature * gap).sum(axis=1) / 2
            )

        current = np.tile(mode, (chains, 1))
        current_error, kept = error(current), np.empty((chains, draws, len(mode)))
        for draw in range(-tune, draws):
            checkpoint()
            proposal = current.copy()
            for m in np.concatenate([rng.permutation(len(mode)) for _ in range(_SCANS)]):
                centre = proposal[:, m] + (gradient[m] - (proposal - mode) @ curvature[m]) * sd[m] ** 2
                below = special.log_ndtr(centre / sd[m]) - rng.standard_exponential(chains)
                proposal[:, m] = np.maximum(centre - sd[m] * special.ndtri_exp(below), 0)
            proposal_error = error(proposal)
            accepted = rng.standard_exponential(chains) > current_error - proposal_error
            current[accepted], current_error[accepted] = proposal[accepted], proposal_error[accepted]
            if draw >= 0:
                kept[:, draw] = current
        return kept.reshape(-1, len(mode))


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
