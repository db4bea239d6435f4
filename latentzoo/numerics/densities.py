"""The distributions that priors are made of. Each sums its density over a whole array.

`scipy.stats` has them too, at a cost that EM would notice.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from latentzoo.arrays import Floats

type Shape = tuple[int, ...]


class Normal(NamedTuple):
    mean: Any
    sd: Any

    def log_density(self, value: Floats) -> float:
        gap = (value - self.mean) / self.sd
        return float(-(np.vdot(gap, gap) + np.size(gap) * np.mean(np.log(2 * np.pi * self.sd**2))) / 2)

    def draw(self, shape: Shape, rng: Generator) -> Floats:
        return rng.normal(self.mean, self.sd, shape)


class ZeroSumNormal(NamedTuple):
    """Independent normals, less their mean along the last axis."""

    sd: float

    def log_density(self, value: Floats) -> float:
        lost = np.size(value) / np.shape(value)[-1] * float(np.log(2 * np.pi * self.sd**2)) / 2
        return Normal(0, self.sd).log_density(value) + float(lost)

    def draw(self, shape: Shape, rng: Generator) -> Floats:
        free = rng.normal(0, self.sd, shape)
        return np.asarray(free - free.mean(axis=-1, keepdims=True))


class HalfNormal(NamedTuple):
    sd: float

    def log_density(self, value: Floats) -> float:
        return Normal(0, self.sd).log_density(value) + np.size(value) * float(np.log(2))

    def draw(self, shape: Shape, rng: Generator) -> Floats:
        return np.abs(rng.normal(0, self.sd, shape))


class HalfCauchy(NamedTuple):
    median: float

    def log_density(self, value: Floats) -> float:
        return float(np.sum(np.log(2 / (np.pi * self.median)) - np.log1p((value / self.median) ** 2)))

    def draw(self, shape: Shape, rng: Generator) -> Floats:
        return np.abs(self.median * rng.standard_cauchy(shape))


class LogNormal(NamedTuple):
    log_median: Any
    log_sd: float

    def log_density(self, value: Floats) -> float:
        return Normal(*self).log_density(np.log(value)) - float(np.log(value).sum())

    def draw(self, shape: Shape, rng: Generator) -> Floats:
        return rng.lognormal(self.log_median, self.log_sd, shape)


class Gamma(NamedTuple):
    alpha: float
    rate: Any

    def log_density(self, value: Floats) -> float:
        alpha, rate = self
        return float(
            np.sum(alpha * np.log(rate) - gammaln(alpha) + (alpha - 1) * np.log(value) - rate * value)
        )

    def draw(self, shape: Shape, rng: Generator) -> Floats:
        return np.asarray(rng.standard_gamma(self.alpha, shape) / self.rate)


class InverseGamma(NamedTuple):
    alpha: float
    scale: Any

    def log_density(self, value: Floats) -> float:
        return Gamma(*self).log_density(1 / value) - 2 * float(np.log(value).sum())

    def draw(self, shape: Shape, rng: Generator) -> Floats:
        return 1 / Gamma(*self).draw(shape, rng)


class Dirichlet(NamedTuple):
    """Along the last axis."""

    concentration: Any

    def log_density(self, value: Floats) -> float:
        alpha = self.concentration + np.zeros_like(value)
        return float(gammaln(alpha.sum(axis=-1)).sum() + ((alpha - 1) * np.log(value) - gammaln(alpha)).sum())

    def draw(self, shape: Shape, rng: Generator) -> Floats:
        # A sparse prior's draws would underflow to zero, where its density is infinite.
        gammas = np.maximum(rng.standard_gamma(self.concentration, shape), 1e-250)
        return np.asarray(gammas / gammas.sum(axis=-1, keepdims=True))


class CorrelatedNormal(NamedTuple):
    """Along the last axis, with one precision matrix for all rows or one for each."""

    mean: Any
    precision: Floats

    def log_density(self, value: Floats) -> float:
        gap = value - self.mean
        distance = (gap * (self.precision @ gap[..., None])[..., 0]).sum(axis=-1)
        log_det = np.linalg.slogdet(self.precision)[1]
        return float(np.sum(log_det - gap.shape[-1] * np.log(2 * np.pi) - distance) / 2)

    def draw(self, shape: Shape, rng: Generator) -> Floats:
        root = np.linalg.cholesky(self.precision, upper=True)
        return np.asarray(self.mean + np.linalg.solve(root, rng.standard_normal((*shape, 1)))[..., 0])


class Wishart(NamedTuple):
    """Along the last two axes, with the scale matrix `scatter^-1`."""

    dof: float
    scatter: Floats

    def log_density(self, value: Floats) -> float:
        dof, size = self.dof, len(self.scatter)
        constant = dof / 2 * (np.linalg.slogdet(self.scatter)[1] - size * np.log(2))
        each = constant - log_multigamma(dof / 2, size) + (dof - size - 1) / 2 * np.linalg.slogdet(value)[1]
        return float(np.sum(each) - np.sum(value * self.scatter) / 2)

    def draw(self, shape: Shape, rng: Generator) -> Floats:
        """By Bartlett's decomposition."""
        size = len(self.scatter)
        diagonal = np.sqrt(rng.chisquare(self.dof - np.arange(size), shape[:-1]))
        upper = np.triu(rng.standard_normal(shape), 1) + diagonal[..., None] * np.eye(size)
        root = upper @ np.linalg.inv(np.linalg.cholesky(self.scatter))
        return np.asarray(root.mT @ root)


def log_multigamma(value: Any, size: int) -> Any:
    """The multivariate log gamma function of each value."""
    terms = gammaln(np.asarray(value)[..., None] - np.arange(size) / 2)
    return terms.sum(axis=-1) + size * (size - 1) / 4 * np.log(np.pi)
