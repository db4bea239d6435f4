"""How much a row may count: whether its weight is a count, and what its group's other rows say already."""

from typing import Any

import numpy as np

from latentzoo.arrays import Floats, Ints, is_whole, tally
from latentzoo.errors import Notice
from latentzoo.tables.copies import holds_counts, holds_measurements

_LARGE = 10
_MOST_CELLS = 100  # of a table of frequencies, which may repeat a pattern once a column is dropped


class Settled(np.ndarray):
    """Weights that were judged beside their table's features, which probabilities cannot stand in for."""


def as_worth(weight: Floats, table: Any, y: Ints) -> tuple[Floats, list[Notice]]:
    """Counts as they are, and sampling weights scaled down, never up, to sum to Kish's effective size."""
    used = weight[weight > 0]
    if is_whole(used) and (used.mean() < _LARGE or _may_be_counts(weight, table, y)):
        return weight, []
    relative = used / used.max()  # its squares cannot all underflow
    factor = relative.sum() / (relative @ relative) / used.max()
    worth = weight * factor if factor < 1 - 1e-9 else weight
    worth = worth.round() if np.allclose(worth, 1.0 * (weight > 0), 0, 1e-12) else worth
    why = "are too large to count such rows" if is_whole(used) else "are not whole numbers"
    text = (
        f"The weights {why}, so they are taken as sampling weights, and the {len(used):,} rows count as "
        f"{worth.sum():,.{2 * (worth.sum() < _LARGE)}f}. The fit is a pseudo-posterior, which allows for the "
        "weights but not for a survey's strata or clusters."
    )
    return worth, [Notice("weights", text)]


def _may_be_counts(weight: Floats, table: Any, y: Ints) -> bool:
    if np.count_nonzero(weight) <= _MOST_CELLS:  # a steep dose response has few doses with both outcomes
        return holds_counts(table, y, weight, rows_a_pattern=1) or not holds_measurements(table)
    return holds_counts(table, y, weight)


def group_discount(y: Ints, groups: Ints) -> Floats:
    """What each row is worth, if a group's first row counts in full and each other as 1 - `intraclass`.

    So six visits with one diagnosis count as one row, and the patients of one hospital nearly all count.
    """
    return np.asarray(1 - intraclass(y, groups) * (1 - 1 / np.bincount(groups)[groups]))


def intraclass(y: Ints, groups: Ints) -> float:
    """The correlation of the class within groups, by the one-way analysis of variance."""
    counts = tally(groups[y >= 0], y[y >= 0])
    counts = counts[counts.any(axis=1)]
    sizes, n = counts.sum(axis=1), counts.sum()
    if not 1 < len(sizes) < n:
        return 0.0
    explained = ((counts**2).sum(axis=1) / sizes).sum()
    within = (n - explained) / (n - len(sizes))
    between = (explained - (counts.sum(axis=0) ** 2).sum() / n) / (len(sizes) - 1)
    shared = max(between - within, 0) * (len(sizes) - 1) / (n - sizes @ sizes / n)
    return float(shared / (shared + within + 1e-300))
