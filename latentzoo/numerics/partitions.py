"""Starting partitions for the mixtures, and the rows to make them from."""

from dataclasses import replace

import numpy as np

from latentzoo.arrays import Floats, Ints, weights_by_group
from latentzoo.tables.layout import UNSEEN
from latentzoo.tables.rows import Rows

_LLOYD_STEPS = 6
_MOST_PLACED_LEVELS = 20


def roughly_complete(rows: Rows) -> Rows:
    """The labelled rows, with each gap at its class's mean. For scaling priors and starting only."""
    if rows.is_complete:
        return rows
    known = rows.labelled()
    seen = ~np.isnan(known.x)
    membership = weights_by_group(known.y, known.weight, rows.n_classes)
    means = (membership @ np.where(seen, known.x, 0.0)) / np.maximum(membership @ seen, 1e-12)
    return replace(known, x=np.where(seen, known.x, means[known.y]))


def points(rows: Rows) -> Floats:
    """Where complete rows lie for clustering: their numbers, and a 0/1 column for each level."""
    marks = [
        np.where(levels[:, None] == UNSEEN, table.shares, levels[:, None] == np.arange(len(table.shares)))
        for table, levels in zip(rows.layout.tables, rows.levels.T, strict=True)
        if len(table.shares) <= _MOST_PLACED_LEVELS
    ]
    return np.hstack([rows.x, *marks]) if marks else rows.x


def cluster(x: Floats, weight: Floats, n_clusters: int, method: str, rng: np.random.Generator) -> Ints:
    """A cluster for each row: by a few steps of k-means from k-means++ seeds, or at random.

    Library versions spend longer setting up than these small problems take, and warn of empty clusters.
    """
    if n_clusters == 1 or not len(x):
        return np.zeros(len(x), np.int64)
    if method == "random":
        return rng.permutation(len(x)) % n_clusters
    centres, nearest = np.empty((n_clusters, x.shape[1])), np.ones(len(x))
    for c in range(n_clusters):
        chances = np.cumsum(weight * (nearest + 1e-12))
        centres[c] = x[np.searchsorted(chances, rng.random() * chances[-1])]
        distance = ((x - centres[c]) ** 2).sum(axis=1)
        nearest = np.minimum(nearest, distance) if c else distance
    for _ in range(_LLOYD_STEPS):
        # Rounded, so that rows on a grid do not break their ties by floating-point noise.
        assignment = np.round((centres**2).sum(axis=1) - 2 * x @ centres.T, 9).argmin(axis=1)
        membership = weights_by_group(assignment, weight, n_clusters)
        mass = membership.sum(axis=1)
        centres[mass > 0] = (membership @ x)[mass > 0] / mass[mass > 0, None]
    return np.asarray(assignment)


def classes_as_met(y: Ints) -> Ints:
    """The classes in the order in which the rows show them, which renaming does not change."""
    return np.asarray(y[np.sort(np.unique(y, return_index=True)[1])])


def cluster_each_class(rows: Rows, sizes: Ints, method: str, rng: np.random.Generator) -> Ints:
    """For each row, a cluster within its own class."""
    result, x = np.zeros(len(rows), np.int64), points(rows)
    for k in classes_as_met(rows.y):
        own = rows.y == k
        result[own] = cluster(x[own], rows.weight[own], sizes[k], method, rng)
    return result


def cluster_across_classes(rows: Rows, n_clusters: int, method: str, rng: np.random.Generator) -> Ints:
    """Clusters that all classes share. Half the time the classes are first moved to a common mean."""
    x = points(rows)
    if rng.random() < 0.5:
        membership = weights_by_group(rows.y, rows.weight, rows.n_classes)
        x = x - (membership @ x / np.maximum(membership.sum(axis=1), 1e-12)[:, None])[rows.y]
    return cluster(x, rows.weight, n_clusters, method, rng)


def deal_among_classes(rows: Rows, n_clusters: int, method: str, rng: np.random.Generator) -> Ints:
    """Each class starts with clusters of its own if there are enough, the larger classes with more."""
    present = classes_as_met(rows.y)
    if n_clusters < len(present) or method == "random":
        return cluster(points(rows), rows.weight, n_clusters, method, rng)
    own, first = np.zeros((2, rows.n_classes), np.int64)
    own[present], claim = 1, np.sqrt(rows.class_counts[present])
    for _ in range(n_clusters - len(present)):
        own[present[(claim / own[present]).argmax()]] += 1
    first[present] = np.cumsum(own[present]) - own[present]
    return np.asarray(first[rows.y] + cluster_each_class(rows, own, method, rng))
