"""Weighted LDA around each query: its moments, its conjugate posterior, and klaR's estimators."""

from dataclasses import dataclass

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled
from latentzoo.errors import SingularFitError
from latentzoo.numerics.linalg import cholesky, solve_lower
from latentzoo.numerics.localized.neighbours import Neighbours
from latentzoo.numerics.localized.prior import LocalPrior
from latentzoo.numerics.localized.reference import Reference

_SINGULAR = 1e-12  # the share of a column's local variance that the earlier columns must leave unexplained


@dataclass(frozen=True, eq=False)
class LocalMoments:
    """The weighted sufficient statistics of each query's neighbourhood."""

    size: Floats
    """(query, class)."""
    mean: Floats
    """(query, class, feature)."""
    scatter: Floats
    """(query, feature, feature): within classes, and pooled over them."""


@dataclass(frozen=True, eq=False)
class LocalFit:
    """All that each query's class probabilities depend on."""

    share_rows: Floats
    """(query, class): the Dirichlet parameters, in proportion to the estimated shares."""
    mean_rows: Floats
    """(query, class): each mean has the covariance divided by this."""
    covariance_rows: Floats
    """(query): the posterior mean of the covariance is its scatter divided by this."""
    offset: Floats
    """(query, class, feature): `L^-1 (x - mean_k)`, where `L L'` is the covariance of the seen features.

    Those features come first, and the rest are zero.
    """
    n_seen: Ints

    @property
    def squared_distance(self) -> Floats:
        """(query, class): the Mahalanobis distance from each class's mean, squared."""
        return np.asarray(np.vecdot(self.offset, self.offset))


def effective_moments(reference: Reference, neighbours: Neighbours, closeness: Floats) -> LocalMoments:
    """LocalMoments under weights that add up to Kish's effective number of rows, `(sum w)^2 / sum w^2`.

    On that scale the posterior variance of a weighted mean matches its sampling variance.
    """
    weight = neighbours.count * closeness
    weight *= (weight.sum(axis=1) / np.vecdot(weight, closeness))[:, None]
    return _moments(reference, neighbours.row, weight, weight)


def conjugate_fit(
    queries: Floats, moments: LocalMoments, prior: LocalPrior, reference: Reference, centre: Floats
) -> LocalFit:
    """The normal-inverse-Wishart and Dirichlet updates, with prior means `centre`.

    kappa_k = kappa_0 + n_k        mean_k = (kappa_0 centre_k + n_k xbar_k) / kappa_k
    Psi = nu_0 diag(v) + scatter + sum_k (kappa_0 n_k / kappa_k) (xbar_k - centre_k)(xbar_k - centre_k)'
    """
    mean_rows = prior.mean_rows + moments.size
    trust, gap = (moments.size / mean_rows)[..., None], moments.mean - centre
    covariance_rows = prior.covariance_rows + moments.size.sum(axis=1)
    covariance = (prior.mean_rows * trust * gap).mT @ gap
    covariance += moments.scatter
    covariance += np.diag(prior.covariance_rows * reference.within_variance)
    covariance /= covariance_rows[:, None, None]
    share_rows = prior.share_rows * reference.shares + moments.size
    return LocalFit(
        share_rows, mean_rows, covariance_rows, *_whiten(queries, centre + trust * gap, covariance)
    )


def unshrunk_fit(
    queries: Floats, reference: Reference, neighbours: Neighbours, closeness: Floats
) -> LocalFit:
    """The estimators of Czogiel et al. (2006), as R's klaR defines them.

        S = sum_k n_k S_k / (n - G)        S_k = sum_i v_i (x_i - m_k)(x_i - m_k)' / (1 - sum_i v_i^2)

    The weights v add up to one within each class, n_k counts rows, and only the G classes with at least
    two neighbours take part.
    """
    n_classes = reference.n_classes
    cell = np.arange(len(queries))[:, None] * n_classes + reference.y[neighbours.row]

    def by_class(values: Floats) -> Floats:
        totals = np.bincount(cell.ravel(), values.ravel(), len(queries) * n_classes)
        return totals.astype(float).reshape(-1, n_classes)

    counts = by_class(neighbours.count * (closeness > 0))
    present = counts >= 2
    weight = neighbours.count * closeness * present.ravel()[cell]
    size, spare_rows = by_class(weight), ((counts - 1) * present).sum(axis=1)
    with np.errstate(all="ignore"):
        unbiased = 1 - by_class(weight * closeness) / size**2
        factor = np.where(present, counts / (spare_rows[:, None] * size * unbiased), 0.0)
    if not (present.any(axis=1).all() and (unbiased[present] > _SINGULAR).all()):
        raise _singular()
    moments = _moments(reference, neighbours.row, weight, weight * factor.ravel()[cell])
    # A class that has the neighbourhood to itself wins whatever the covariance is.
    moments.scatter[present.sum(axis=1) == 1] = np.eye(queries.shape[1])
    return LocalFit(size, size, spare_rows, *_whiten(queries, moments.mean, moments.scatter))


def _singular() -> SingularFitError:
    return SingularFitError(
        "The covariance is singular in some row's neighbourhood. Raise n_neighbors, lower gamma, or use "
        'the default prior in place of prior="flat" or a very weak one.'
    )


def _whiten(queries: Floats, mean: Floats, covariance: Floats) -> tuple[Floats, Ints]:
    """`LocalFit.offset` and `n_seen`. Dropping a feature's row and column integrates it out."""
    missing, offset = np.isnan(queries), np.zeros(mean.shape)
    seen_first, n_seen = np.argsort(missing, axis=1, kind="stable"), (~missing).sum(axis=1)
    if not _fill_offsets(queries[:, None] - mean, covariance, seen_first, n_seen, offset):
        raise _singular()
    return offset, n_seen


@compiled
def _fill_offsets(gap: Floats, covariance: Floats, seen_first: Ints, n_seen: Ints, offset: Floats) -> bool:
    """False if some covariance is singular."""
    for q in range(len(gap)):
        size, seen = n_seen[q], seen_first[q]
        marginal = np.zeros((size, size))
        for i in range(size):
            for j in range(i + 1):
                marginal[i, j] = covariance[q, seen[i], seen[j]]
        lower = cholesky(marginal)
        for i in range(size):
            if not lower[i, i] ** 2 > _SINGULAR * marginal[i, i]:
                return False
        for k in range(gap.shape[1]):
            for i in range(size):
                offset[q, k, i] = gap[q, k, seen[i]]
            solve_lower(lower, offset[q, k, :size])
    return True


def _moments(reference: Reference, row: Ints, weight: Floats, scatter_weight: Floats) -> LocalMoments:
    rows, n_queries, p = reference.rows, len(row), reference.rows.x.shape[1]
    size, mean = np.zeros((n_queries, reference.n_classes)), np.zeros((n_queries, reference.n_classes, p))
    scatter = np.empty((n_queries, p, p))
    _add_up(
        rows.x, reference.y, row, weight, scatter_weight, size, mean, scatter, np.empty((row.shape[1], p))
    )
    if len(rows.cell):
        flat = scatter.reshape(n_queries, -1)
        _add_uncertainty(rows.start, rows.cell, rows.covariance, row, scatter_weight, flat)
    return LocalMoments(size, mean, scatter)


@compiled
def _add_up(
    x: Floats, y: Ints, row: Ints, weight: Floats, scatter_weight: Floats,
    size: Floats, mean: Floats, scatter: Floats, residual: Floats,
) -> None:  # fmt: skip
    """Two passes, since raw second moments would cancel in a tight neighbourhood."""
    for q in range(len(row)):
        for rank in range(row.shape[1]):
            i, w = row[q, rank], weight[q, rank]
            k = y[i]
            size[q, k] += w
            for j in range(x.shape[1]):
                mean[q, k, j] += w * x[i, j]
        for k in range(size.shape[1]):
            if size[q, k] > 0:
                for j in range(x.shape[1]):
                    mean[q, k, j] /= size[q, k]
        for rank in range(row.shape[1]):
            i, root = row[q, rank], np.sqrt(scatter_weight[q, rank])
            k = y[i]
            for j in range(x.shape[1]):
                residual[rank, j] = root * (x[i, j] - mean[q, k, j])
        np.dot(residual.T, residual, scatter[q])


@compiled
def _add_uncertainty(
    start: Ints, cell: Ints, covariance: Floats, row: Ints, weight: Floats, scatter: Floats
) -> None:
    """The expected scatter of a row with missing cells includes their conditional covariance."""
    for q in range(len(row)):
        for rank in range(row.shape[1]):
            i = row[q, rank]
            for entry in range(start[i], start[i + 1]):
                scatter[q, cell[entry]] += weight[q, rank] * covariance[entry]
