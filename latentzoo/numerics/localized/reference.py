"""The training rows that localized LDA keeps, and what the prior takes from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latentzoo.arrays import Floats, Ints, seen_mean
from latentzoo.errors import InputError
from latentzoo.numerics.localized.completion import CompletedRows, class_means, complete
from latentzoo.numerics.localized.neighbours import NeighbourIndex
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import UNLABELLED, Rows

_LEAST_WITHIN_SHARE = 1e-3  # of a column's variance, for a column that is constant within every class


def merge_repeats(rows: Rows) -> Rows:
    """Each group's distinct rows once, in order of first appearance, with its weights added up.

    After this, a row of weight 2 and a row seen twice are the same thing.
    """
    group = [] if rows.groups is None else [rows.groups]
    # Compared as bytes, so NaN and zero each need one spelling.
    cells = np.ascontiguousarray(np.c_[np.where(np.isnan(rows.x), np.inf, rows.x) + 0.0, rows.y, *group])
    keys = cells.view(f"V{cells[0].nbytes}")[:, 0]
    _, first, same = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    count = np.bincount(same, rows.weight).astype(float)
    return replace(rows.take(first[order]), weight=count[order])


def column_scale(rows: Rows) -> Floats:
    """Each column's standard deviation over the cells that were seen."""
    return np.sqrt(seen_mean((rows.x - seen_mean(rows.x, rows.weight)) ** 2, rows.weight))


def usable_rows(rows: Rows) -> Rows:
    """The distinct rows that can be neighbours: those with a label and at least one cell."""
    usable = (rows.y != UNLABELLED) & ~np.isnan(rows.x).all(axis=1)
    if not usable.any():
        raise InputError("Every labelled row of X is empty, so there are no neighbours to classify by.")
    return merge_repeats(rows.take(usable))


@storable("LocalReference")
@dataclass(frozen=True, eq=False)
class Reference:
    """The distinct labelled rows, each seen `count` times, and their overall moments."""

    rows: CompletedRows
    y: Ints
    count: Floats
    class_counts: Floats
    """Wholly empty rows count here too."""
    class_means: Floats
    within_variance: Floats

    @classmethod
    def of(cls, usable: Rows, class_counts: Floats, scale: Floats, max_iter: int, tol: float) -> Self:
        """From the result of `usable_rows`. `max_iter` and `tol` govern the EM for missing cells."""
        y, count = usable.y, usable.weight
        rows = complete(usable.x, y, count, scale, max_iter, tol)
        means = class_means(rows.x, y, count, usable.n_classes)
        squares = count @ (rows.x - means[y]) ** 2 + rows.total_covariance(count).diagonal()
        within = np.maximum((squares + scale**2) / (count.sum() + 1), _LEAST_WITHIN_SHARE * scale**2)
        return cls(rows, y, count, class_counts, means, within)

    @property
    def n_classes(self) -> int:
        return len(self.class_counts)

    @property
    def shares(self) -> Floats:
        """The overall class shares. A class whose rows all had weight zero keeps a small one."""
        counts = self.class_counts
        counts = np.where(counts > 0, counts, 0.5 * min(1.0, counts[counts > 0].min()))
        return np.asarray(counts / counts.sum())

    @cached_property
    def index(self) -> NeighbourIndex:
        return NeighbourIndex(self.rows, self.count)
