"""Summed log densities of the priors. `scipy.stats` has them too, at a cost that EM would notice."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from latentzoo.arrays import Floats


def log_normal(value: Floats, sd: float) -> float:
    """Independent Normal(0, sd)."""
    return float(-(np.vdot(value, value) / sd**2 + np.size(value) * np.log(2 * np.pi * sd**2)) / 2)


def log_correlated_normal(rows: Floats, weight: float, precision: Floats, log_det: Floats) -> float:
    """Independent Normal(0, (weight precision)^-1) rows. Each has its own precision, or all share one."""
    distance = (rows * (precision @ rows[..., None])[..., 0]).sum(axis=1)
    return float(np.sum(rows.shape[1] * np.log(weight / (2 * np.pi)) + log_det - weight * distance) / 2)


def log_gamma(value: Any, shape: float, rate: Any) -> float:
    """Independent Gamma(shape, rate)."""
    return float(np.sum(shape * np.log(rate) - gammaln(shape) + (shape - 1) * np.log(value) - rate * value))


def log_inverse_gamma(value: Floats, shape: float, scale: Any) -> float:
    """Independent InverseGamma(shape, scale)."""
    return log_gamma(1 / value, shape, scale) - 2 * float(np.log(value).sum())


def log_dirichlet(value: Floats, concentration: Any) -> float:
    """Independent Dirichlets along the last axis."""
    alpha = concentration + np.zeros_like(value)
    return float(gammaln(alpha.sum(axis=-1)).sum() + ((alpha - 1) * np.log(value) - gammaln(alpha)).sum())


def log_multigamma(value: Any, size: int) -> Any:
    """The multivariate log gamma function of each value."""
    terms = gammaln(np.asarray(value)[..., None] - np.arange(size) / 2)
    return terms.sum(axis=-1) + size * (size - 1) / 4 * np.log(np.pi)


def log_wishart(precision: Floats, log_det: Floats, dof: float, scatter: Floats) -> float:
    """Independent Wishart(dof, scatter^-1), for a stack of matrices with the given log determinants."""
    size = len(scatter)
    constant = dof / 2 * (np.linalg.slogdet(scatter)[1] - size * np.log(2)) - log_multigamma(dof / 2, size)
    return float(np.sum(constant + (dof - size - 1) / 2 * log_det) - np.sum(precision * scatter) / 2)
