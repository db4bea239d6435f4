"""The columns that best tell the classes apart, each judged alone."""

import numpy as np
from scipy.stats import rankdata

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.tables.rows import Rows

MOST_COLUMNS = 200
"""A table with more is wide: too wide for a covariance in each class."""
_FEWEST_COLUMNS, _ROWS_PER_COLUMN = 60, 3


def best_columns(rows: Rows, is_category: Bools) -> Ints:
    """Call it on each fold's training rows, or the held-out rows would flatter the choice."""
    size = int(np.clip(rows.labelled().total_weight // _ROWS_PER_COLUMN, _FEWEST_COLUMNS, MOST_COLUMNS))
    return np.sort(np.argsort(-column_merits(rows, is_category).round(9), kind="stable")[:size])


def column_merits(rows: Rows, is_category: Bools) -> Floats:
    """How well each column alone tells the classes apart, from 0 to 1."""
    rows = rows.labelled()
    explained = _explained(rankdata(rows.x, axis=0, nan_policy="omit"), rows)
    for j in np.flatnonzero(is_category):
        explained[j] = _explained(1.0 * (rows.x[:, [j]] == np.unique(rows.x[:, j])), rows).mean()
    return explained


def _explained(x: Floats, rows: Rows) -> Floats:
    """The share of each column's variance that lies between the classes."""
    seen = np.ma.masked_invalid(x)
    centred = np.ma.filled(seen - np.ma.average(seen, axis=0, weights=rows.weight), 0.0)
    members = (rows.y == np.unique(rows.y)[:, None]) * rows.weight
    between = (1 / members.sum(axis=1)) @ (members @ centred) ** 2
    return np.asarray(between / np.maximum(rows.weight @ centred**2, 1e-300))
