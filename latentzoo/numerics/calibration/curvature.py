"""Climbing a smooth density with its curvature, and proposing draws from the curvature at its mode."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from latentzoo.arrays import Floats

_HALVINGS = 40
_TAIL_DF = 5.0


def log_softmax(logits: Floats, axis: int = 0) -> Floats:
    """SciPy's function without its handling of infinities, which doubles the cost of a sweep."""
    shifted = logits - logits.max(axis=axis, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True)))


def softmax_information(probability: Floats, weight: Floats, slopes: Floats) -> Floats:
    """Fisher's information about the parameters of a softmax in which each class has its own.

    `probability` is (class, row), and `slopes` (class, parameter, row) holds the logits' derivatives.
    """
    root = np.sqrt(weight)
    spread = slopes * (probability * root)[:, None]
    own = block_diag(*(spread @ (slopes * root).transpose(0, 2, 1)))
    flat = spread.reshape(-1, len(weight))
    return np.asarray(own - flat @ flat.T)


def newton_direction(information: Floats, gradient: Floats) -> Floats:
    """The Newton step. Without a prior some directions are flat, so a slight ridge keeps it finite."""
    ridge = 1e-11 * np.diag(information) + 1e-12
    return np.asarray(np.linalg.solve(information + np.diag(ridge), gradient))


def climb(density: Callable[[Floats], float], point: Floats, height: float, direction: Floats) -> Floats:
    """The longest of the steps `direction`, half of it, a quarter ... that loses no height."""
    for halving in range(_HALVINGS):
        following = point + direction / 2**halving
        if density(following) >= height:
            return np.asarray(following)
    return point


@dataclass(frozen=True)
class StudentProposal:
    """A multivariate t for Metropolis-Hastings. Its tails are heavier than those of the posteriors here."""

    centre: Floats
    root: Floats
    """The lower Cholesky factor of the precision."""

    def draw(self, rng: np.random.Generator) -> Floats:
        return np.asarray(self.centre + self.step(rng) / np.sqrt(rng.chisquare(_TAIL_DF) / _TAIL_DF))

    def step(self, rng: np.random.Generator) -> Floats:
        """A symmetric Gaussian step of the same shape."""
        return np.asarray(np.linalg.solve(self.root.T, rng.standard_normal(len(self.centre))))

    def log_density(self, point: Floats) -> float:
        """Up to a constant."""
        distance = np.sum(((point - self.centre) @ self.root) ** 2)
        return float(-(_TAIL_DF + len(point)) / 2 * np.log1p(distance / _TAIL_DF))


def accepts(log_ratio: float, rng: np.random.Generator) -> bool:
    """The Metropolis decision. A ratio that is NaN is a rejection."""
    return bool(-rng.standard_exponential() < log_ratio)
