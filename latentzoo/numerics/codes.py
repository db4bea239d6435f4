"""Levels from a Gaussian that was fitted to 0/1 codes, as LDA's is."""

import numpy as np

from latentzoo.arrays import Floats, shares
from latentzoo.tables.layout import CODE_UNIT, Layout


def level_chances(expected: Floats, centre: Floats) -> Floats:
    """(row, level) from the expected codes of one column. The level that has no code comes first."""
    coded = centre + CODE_UNIT * expected
    return shares(np.maximum(np.c_[1 - coded.sum(axis=1), coded], 0))


def with_whole_codes(
    x: Floats, mean: Floats, precision: Floats, layout: Layout, rng: np.random.Generator
) -> Floats:
    """Gaussian rows, with each column of codes redrawn as one level, and the numbers moved to suit.

    A level's chance is its expected code given the earlier columns. That keeps the Gaussian's means and
    covariances, unless a chance is cut off at zero.
    """
    order = np.argsort(~layout.is_code(len(mean)), kind="stable")
    root = np.linalg.cholesky(np.linalg.inv(precision)[np.ix_(order, order)])
    white, start = np.linalg.solve(root, (x - mean)[:, order].T).T, 0
    for _, centre in sorted(layout.codes.items()):
        own = slice(start, start + len(centre))
        expected = mean[order[own]] + white[:, :start] @ root[own, :start].T
        codes = (rng.multinomial(1, level_chances(expected, centre))[:, 1:] - centre) / CODE_UNIT
        white[:, own], start = np.linalg.solve(root[own, own], (codes - expected).T).T, own.stop
    return np.asarray(mean + (white @ root.T)[:, np.argsort(order)])
