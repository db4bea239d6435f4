"""What the default priors read from the data, so that they suit any table without tuning."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from latentzoo.arrays import Floats
from latentzoo.numerics.densities import log_multigamma
from latentzoo.numerics.partitions import roughly_complete
from latentzoo.tables.layout import CODE_UNIT
from latentzoo.tables.rows import Data

_SMALLEST_VARIANCE = 1e-6  # of a standardised column
_NEGLIGIBLE_TIES = 1e-3  # as when a column has two dozen equally common values
_CODE_ROWS = 2.0  # added to each 0/1 code's sum of squares, which shrinks the effect of a rare level


@dataclass(frozen=True)
class DataScale:
    """Summaries of the spread within classes."""

    gaps: Floats
    """(row, feature): weighted gaps from the classes' means."""
    dof: float
    ridge_rows: float
    """How many rows' worth of belief that the features are independent the data bear out."""
    ridge: Floats
    """The diagonal scatter of those rows."""
    tie_variance: Floats
    """For each column, the variance that its tied values would have had without rounding."""

    @property
    def covariance(self) -> Floats:
        """The pooled covariance, shrunk by the ridge."""
        return np.asarray((self.gaps.T @ self.gaps + np.diag(self._added)) / (self.dof + self.ridge_rows))

    @property
    def variance(self) -> Floats:
        """Its diagonal."""
        return np.asarray(((self.gaps**2).sum(axis=0) + self._added) / (self.dof + self.ridge_rows))

    @cached_property
    def unexplained(self) -> Floats:
        """Each column's variance given the others. A wide table's is found in the span of its rows."""
        if len(self.gaps) >= len(self._added):
            return np.asarray(1 / np.diag(np.linalg.inv(self.covariance)))
        scaled = self.gaps / np.sqrt(self._added)
        leverage = (scaled * np.linalg.solve(scaled @ scaled.T + np.eye(len(scaled)), scaled)).sum(axis=0)
        return np.asarray(self._added / (1 - leverage) / (self.dof + self.ridge_rows))

    @property
    def _added(self) -> Floats:
        return self.ridge + self.dof * self.tie_variance


def data_scale(data: Data) -> DataScale:
    """The summaries for this data, worked out once."""
    if "data_scale" not in data.cache:
        data.cache["data_scale"] = _measure(data)
    scale: DataScale = data.cache["data_scale"]
    return scale


def _measure(data: Data) -> DataScale:
    rows = roughly_complete(data.sample)
    mass, total = rows.sums(rows.y, rows.n_classes)
    present, means = mass > 0, total / np.maximum(mass, 1e-300)[:, None]
    gaps = (rows.x - means[rows.y]) * np.sqrt(rows.weight)[:, None]
    dof = max(rows.total_weight - present.sum(), 0.0)
    ties = np.array([_tie_variance(column, data.sample.weight) for column in data.sample.x.T])
    ties[ties < _NEGLIGIBLE_TIES] = 0
    for first, centre in data.layout.codes.items():
        own = slice(first, first + len(centre))
        chances = centre + CODE_UNIT * means[present, own]
        ties[own] = (_code_variance(chances, mass[present]) + _CODE_ROWS / data.total_weight) / CODE_UNIT**2
    # A tenth of a row at the overall variance stands in where classes are too small to show any spread.
    variance = ((gaps**2).sum(axis=0) + 0.1) / (dof + 0.1)
    scaled = gaps / np.sqrt(variance)
    found = np.linalg.eigvalsh(scaled @ scaled.T if rows.is_wide else scaled.T @ scaled)
    eigenvalues = np.pad(np.maximum(found, 0), (0, rows.n_features - len(found)))
    ridge_rows, level = _fit_ridge(eigenvalues, dof)
    ridge = ridge_rows * level * variance + _SMALLEST_VARIANCE * max(dof, 1)
    return DataScale(gaps, dof, ridge_rows, ridge, ties)


def _tie_variance(column: Floats, weight: Floats) -> float:
    """A value shared by a fraction t of the rows stands for a stretch about 2.5 t standard deviations wide.

    A uniform spread over that stretch has variance t^2 / 2. Its mean over the rows is zero without ties.
    """
    seen = ~np.isnan(column)
    counts = np.bincount(np.unique(column[seen], return_inverse=True)[1], weight[seen])
    return float(np.maximum(counts - 1, 0) ** 2 @ counts / max(counts.sum(), 1) ** 3 / 2)


def _code_variance(chances: Floats, sizes: Floats) -> Floats:
    """What each 0/1 code's variance lacks, given its mean in each class (class, code).

    A Gaussian's log odds are the gap between the classes' means over the variance, which for a code that
    nearly parts the classes is far more than the gap between their logits. This makes the two equal.
    """
    chances = (chances * sizes[:, None] + 0.5) / (sizes[:, None] + 1)
    gaps = [np.sqrt(sizes @ (v - sizes @ v / sizes.sum()) ** 2) for v in (chances, logit(chances))]
    within = sizes @ (chances * (1 - chances)) / sizes.sum()
    return np.asarray(np.maximum(gaps[0] / np.maximum(gaps[1], 1e-9) - within, 0))


def _fit_ridge(eigenvalues: Floats, dof: float) -> tuple[float, float]:
    """The inverse-Wishart prior around `level * I`, worth `rows` rows, of highest marginal likelihood."""
    p = len(eigenvalues)
    if dof < 2 or p < 2:
        return 2.0, 1.0

    def cost(logs: Floats) -> float:
        rows, level = np.exp(logs)
        nu = p + 1 + rows
        fit = nu * p * np.log(rows * level) - (nu + dof) * np.log(rows * level + eigenvalues).sum()
        return float(log_multigamma(nu / 2, p) - log_multigamma((nu + dof) / 2, p) - fit / 2) / (dof * p)

    # The cap leaves a mixture free to have components that are tighter than their classes.
    bounds = [(0.0, np.log(2 * p)), (np.log(1e-6), 0.0)]
    best = minimize(cost, np.array([np.log(p), -1.0]), bounds=bounds, method="L-BFGS-B", tol=1e-10).x
    # Rounded, so that the last digits of the data cannot move the prior.
    rows, level = np.exp(np.round(best, 1))
    return float(rows), float(level)
