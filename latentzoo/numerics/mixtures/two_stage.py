"""The second stage of the hierarchical mixture's published fit."""

from typing import Protocol

import numpy as np

from latentzoo.arrays import shares
from latentzoo.inference.protocol import Parameters
from latentzoo.numerics.mixtures.fitting import BlockFitter
from latentzoo.numerics.row_pass import Components, Statistics
from latentzoo.numerics.statistics import expectation
from latentzoo.tables.rows import Rows


class HasBlockFitter(Protocol):
    """A model of conjugate Gaussian components."""

    @property
    def fitter(self) -> BlockFitter: ...


def second_stage(hierarchy: HasBlockFitter, rows: Rows, groups: Components, prune: bool) -> Parameters:
    """The published fit: with memberships held at those of `groups`, one M step for each subgroup.

    `groups` has a row of weights for each class if the first stage was supervised, else just one.
    Pruning drops a subgroup with fewer rows than p + 1, unless it is its class's largest.
    """
    fitter, model = hierarchy.fitter, hierarchy.fitter.model
    cells = np.ascontiguousarray(np.broadcast_to(groups.cells, (rows.n_classes, model.sizes[0])))
    groups = groups._replace(cells=cells)
    parts = [expectation(rows.take(rows.y == k), groups).statistics for k in range(rows.n_classes)]
    counts = np.array([part.counts.sum(axis=0) for part in parts])
    kept = counts >= np.minimum(rows.n_features + 1 if prune else 0, counts.max(axis=1, keepdims=True))
    weights = shares(counts * kept) * counts.sum(axis=1, keepdims=True)
    used = (kept | (model.n_scales == 1)).ravel()  # a shared covariance still learns from pruned rows
    scatter = np.concatenate([part.scatter for part in parts])
    stats = Statistics(
        model.allowed * counts.ravel() * used,
        np.concatenate([part.mass for part in parts]) * used,
        np.concatenate([part.total for part in parts]) * used[:, None],
        scatter.sum(axis=0, keepdims=True) if model.n_scales == 1 else scatter * used[:, None, None],
        np.concatenate([part.levels for part in parts]) * used[:, None],
    )
    parameters = fitter.from_statistics(stats)
    for _ in range(0 if model.is_flat else 15):  # only the hyperparameters need iterating
        parameters = fitter.maximize(stats, parameters, learn=True)
    table = (model.allowed * weights.ravel() + model.concentration) * kept.ravel()
    if np.ptp(model.alpha) > 0:  # known class shares must outlast the pruning
        table = shares(table) * (counts.sum(axis=1) + model.alpha)[:, None]
    return parameters | model.name_weights(table / table.sum())
