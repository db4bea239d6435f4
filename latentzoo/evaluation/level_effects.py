"""Interactions with a column of many levels, for which the correction has only an intercept a level.

Each slope is allowed to vary by level, with a variance from the method of moments, by one Newton step.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from latentzoo.arrays import Floats, Ints
from latentzoo.tables.folds import tuning_folds
from latentzoo.tables.rows import Rows

_CLEAR = 4.0  # standard errors, since every pair of columns is tried


def with_level_effects(rows: Rows, probability: Floats) -> Floats:
    """Held-out probabilities (row, class) of these rows, mended by what the other folds' residuals show."""
    if not rows.levels.size:
        return probability
    logits = np.log(probability + 1e-300)
    residual = rows.weight[:, None] * (np.eye(rows.n_classes)[rows.y] - probability)
    variance = rows.weight[:, None] * probability * (1 - probability)
    for train, test, _ in tuning_folds(replace(rows, unit="row")).each:
        for level, x in _terms(rows):
            members = csr_array((np.ones(len(train)), (level[train], train)), (level.max() + 1, len(rows)))
            for k in range(rows.n_classes):
                slopes = _slopes(members @ (x * residual[:, [k]]), members @ (x**2 * variance[:, [k]]))
                # Every class takes such a step, and together they would overshoot.
                logits[test, k] += np.vecdot(slopes[level[test]], x[test]) * (1 - 1 / rows.n_classes)
    return np.asarray(softmax(logits, axis=1))


def _terms(rows: Rows) -> Iterator[tuple[Ints, Floats]]:
    """Each row's level, and the columns whose slopes may vary with it."""
    levels = (rows.levels + 1).T
    for level in levels:
        yield level, np.nan_to_num(rows.x)
    for first, second in combinations(levels, 2):
        yield np.unique(first * (second.max() + 1) + second, return_inverse=True)[1], np.ones((len(rows), 1))


def _slopes(score: Floats, information: Floats) -> Floats:
    """(level, column): shrunk, and zero for a column whose slope does not clearly vary."""
    excess, squares = (score**2 - information).sum(axis=0), (information**2).sum(axis=0)
    variance = np.where(excess > _CLEAR * np.sqrt(2 * squares), excess / np.maximum(squares, 1e-12), 0)
    return np.asarray(score * variance / (1 + information * variance))
