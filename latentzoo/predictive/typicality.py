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
_MOST_RANKS = 2000


@storable("OrdinaryRows")
@dataclass(frozen=True, eq=False)
class OrdinaryRows:
    """How remote the training rows were to fits that had not seen them. Nothing else of a row is kept.

    Attributes:
        n_seen: For each version of the rows, from the emptiest, the mean number of cells that they had.
        remoteness: (version, rank): equally likely values, in order.
    """

    n_seen: Floats
    remoteness: Floats

    @staticmethod
    def of(n_seen: Floats, remoteness: Floats, weight: Floats) -> "OrdinaryRows | None":
        """From each row's figures (version, row). The weights are folded into quantiles."""
        versions = [
            (np.average(seen[known], weights=weight[known]), own[known], weight[known])
            for seen, own, known in zip(n_seen, remoteness, ~np.isnan(remoteness), strict=True)
            if known.any()
        ]
        if not versions:
            return None
        versions.sort(key=lambda version: version[0])
        counts = versions[-1][2]
        size = min(round(max(counts.sum(), counts.sum() ** 2 / (counts @ counts))), _MOST_RANKS)
        levels = (np.arange(size) + 0.5) / size
        ranked = [np.quantile(own, levels, method="inverted_cdf", weights=w) for _, own, w in versions]
        # Rounded, so that a saved file cannot confirm that a given row was in training.
        return OrdinaryRows(
            np.array([seen for seen, *_ in versions]), np.ceil(np.multiply(ranked, 200)) / 200
        )

    def typicality(self, remoteness: Floats, n_seen: Ints) -> Floats:
        """The share of ordinary rows with as many cells that are at least as remote. An empty row has 1."""
        result, known = np.ones(len(remoteness)), ~np.isnan(remoteness)
        for count in np.unique(n_seen[known]):
            blend = [np.interp(count**0.5, self.n_seen**0.5, each) for each in np.eye(len(self.n_seen))]
            own, ordinary = known & (n_seen == count), blend @ self.remoteness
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
