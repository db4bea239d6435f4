"""How ordinary a row is, judged by the distance to its nearest training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.numerics.localized.completion import CompletedRows, complete
from latentzoo.numerics.localized.neighbours import NeighbourIndex
from latentzoo.numerics.localized.reference import merge_repeats
from latentzoo.numerics.tails import share_beyond
from latentzoo.parallel import checkpoint
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows, patterns, spread_over_classes

_MOST_ROWS = 2000
_ROWS_PER_PATTERN = 500  # each pattern of missing cells needs its own sample of ordinary isolations
_NEIGHBOURS = 5
_BLOCK = 200


@storable("LocalIsolation")
@dataclass(frozen=True, eq=False)
class Isolation:
    """A row's isolation is its mean distance from its five nearest rows, over the columns that it has.

    Its typicality is the share of training rows that are at least as isolated, counting itself among
    them: a conformal p-value. That could never fall below 1 / (N + 1), so past the most isolated rows it
    continues as an exponential tail, with the unknown rate integrated out.
    """

    rows: CompletedRows
    """Distinct training rows, labelled or not."""
    count: Floats
    groups: Ints | None = None
    """A new row comes from a new group, so a training row is judged without its own."""

    @classmethod
    def of(cls, rows: Rows, scale: Floats, max_iter: int, tol: float) -> Self:
        """Keep a sample of the training rows, in which no class is left out."""
        rows = merge_repeats(rows.take(~np.isnan(rows.x).all(axis=1)))
        kept = spread_over_classes(rows.y, _MOST_ROWS)
        x, count, groups = rows.x[kept], rows.weight[kept], None if rows.groups is None else rows.groups[kept]
        if groups is not None and len(x) - np.bincount(groups).max() < _NEIGHBOURS:
            groups = None
        return cls(complete(x, np.zeros(len(x), np.int64), count, scale, max_iter, tol), count, groups)

    def typicality(self, queries: Floats) -> Floats:
        """A tail probability for each query. A wholly empty one is as ordinary as can be."""
        typicality = np.ones(len(queries))
        for seen, members in patterns(queries):
            if seen.any() and len(self.count) > 1:
                ordinary = self._ordinary_when_complete if seen.all() else self._ordinary(~seen)
                typicality[members] = share_beyond(self._isolation(queries[members]), *ordinary)
        return typicality

    @cached_property
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self.rows, self.count)

    @cached_property
    def _ordinary_when_complete(self) -> tuple[Floats, Floats]:
        return self._ordinary(np.zeros(self.rows.x.shape[1], bool))

    def _ordinary(self, missing: Bools) -> tuple[Floats, Floats]:
        """The isolation of training rows, had they lacked the same columns as the query, and their counts."""
        size = _ROWS_PER_PATTERN if missing.any() else len(self.count)
        chosen = spread_over_classes(np.zeros(len(self.count), np.int64), size)
        return self._isolation(np.where(missing, np.nan, self.rows.x[chosen]), chosen), self.count[chosen]

    def _isolation(self, queries: Floats, own_row: Ints | None = None) -> Floats:
        """With `own_row` the queries are those kept rows, and none is its own neighbour."""
        n_nearest, parts = min(_NEIGHBOURS, len(self.count) - 1), []
        for start in range(0, len(queries), _BLOCK):
            checkpoint()
            squared = self._index.squared_distances(queries[start : start + _BLOCK])
            if own_row is not None:
                own = np.arange(len(squared)), own_row[start : start + _BLOCK]
                # A row's distance from itself is the variance of its missing cells, which every pair shares.
                squared += squared[own][:, None]
                squared[own if self.groups is None else self.groups[own[1], None] == self.groups] = np.inf
            squared.partition(n_nearest - 1, axis=1)
            parts.append(np.sqrt(squared[:, :n_nearest]).mean(axis=1))
        return np.concatenate(parts)
