"""How ordinary a row is: the rank of its remoteness among real held-out rows, a conformal p-value."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.numerics.form import Mixture, summing_levels
from latentzoo.numerics.tails import as_if_complete, share_beyond
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import Coding
from latentzoo.tables.rows import Rows

type Remoteness = Callable[[Rows], Floats]
"""How far out each row lies; NaN if it has no cell to be judged by."""

NOVEL_BELOW = 0.01
_BLOCK_NUMBERS = 200_000  # draws x components x rows
_MOST_ROWS, _QUANTILES = 2000, 128


@storable("OrdinaryRows")
@dataclass(frozen=True, eq=False)
class OrdinaryRows:
    """Quantiles of how remote the training rows were to fits that had not seen them.

    Attributes:
        n_seen: For each version of the rows, from the emptiest, the mean number of cells that they had.
        ranks: From 1 for the most remote row to the number of rows. They crowd in the tail.
        remoteness: (version, rank).
    """

    n_seen: Floats
    ranks: Floats
    remoteness: Floats

    @staticmethod
    def of(n_seen: Floats, remoteness: Floats, weight: Floats) -> "OrdinaryRows":
        """From each row's figures (version, row)."""
        versions = [
            (np.average(seen[known], weights=weight[known]), own[known], weight[known])
            for seen, own, known in zip(n_seen, remoteness, ~np.isnan(remoteness), strict=True)
            if known.any()
        ]
        if not versions:
            return OrdinaryRows(np.ones(1), np.ones(1), np.zeros((1, 1)))
        versions.sort(key=lambda version: version[0])
        counts = versions[-1][2]
        size = min(round(max(counts.sum(), counts.sum() ** 2 / (counts @ counts))), _MOST_ROWS)
        ranks = np.geomspace(1, size, _QUANTILES).round().clip(np.arange(_QUANTILES) + 1, size)
        levels = 1 - (ranks - 0.5) / size
        found = [np.quantile(own, levels, method="inverted_cdf", weights=w) for _, own, w in versions]
        # Rounded, so that a saved file cannot confirm that a given row was in training.
        rounded = np.ceil(np.multiply(found, 200)) / 200
        return OrdinaryRows(np.array([seen for seen, *_ in versions]), ranks, rounded)

    def typicality(self, remoteness: Floats, n_seen: Ints) -> Floats:
        """The share of ordinary rows with as many cells that are at least as remote. An empty row has 1."""
        result, known = np.ones(len(remoteness)), ~np.isnan(remoteness)
        for count in np.unique(n_seen[known]):
            blend = [np.interp(count**0.5, self.n_seen**0.5, each) for each in np.eye(len(self.n_seen))]
            ordinary = np.interp(np.arange(self.ranks[-1]) + 1, self.ranks, blend @ self.remoteness)
            own = known & (n_seen == count)
            result[own] = share_beyond(remoteness[own], ordinary, np.ones(len(ordinary)))
        return result


def remoteness_from(mixture: Mixture, coding: Coding, rows: Rows) -> Floats:
    """A row's Mahalanobis distance, averaged over the components that may have made it and over draws."""
    each = [(share * np.sqrt(squared)).sum(axis=1).mean(axis=0) for _, share, squared in gaps(mixture, rows)]
    return as_if_complete(np.concatenate(each), coding.seen(rows))


def gaps(mixture: Mixture, rows: Rows) -> Iterator[tuple[Rows, Floats, Floats]]:
    """Each block of rows, with the responsibilities and the squared distances (draw, component, row).

    A level adds to the distance twice the log of how much likelier the component's commonest level is.
    """
    tables, layout = mixture.tables, rows.layout
    if tables is not None:
        tables = tables / np.maximum.reduceat(tables, layout.starts[:-1], axis=2)[..., layout.table_of_level]
    size = int(np.clip(_BLOCK_NUMBERS // mixture.mass.size, 64, 2000))
    for start in range(0, len(rows), size):
        block = rows.take(slice(start, start + size))
        responsibility, distance = mixture.memberships(block)
        if tables is not None:
            distance -= 2 * summing_levels(block.positions)(tables)
        yield block, responsibility, distance
