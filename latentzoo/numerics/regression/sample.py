"""The distinct rows that bases are built from, chosen without regard to the table's order."""

from typing import NamedTuple

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.tables.rows import UNLABELLED, Rows


class Distinct(NamedTuple):
    """Rows in a fixed shuffle, so that the first few are a fair sample."""

    x: Floats
    weight: Floats
    """That of the labels that each one had."""
    surprise: Floats
    """(row, class): the share of each class among those labels, less what was expected."""

    @staticmethod
    def of(rows: Rows, expected: Floats, most: int) -> "Distinct":
        x, which = np.unique(np.nan_to_num(rows.x, nan=np.inf), axis=0, return_inverse=True)
        total, weight = np.zeros((len(x), rows.n_classes)), rows.weight * (rows.y != UNLABELLED)
        np.add.at(total, which, weight[:, None] * (np.eye(rows.n_classes)[rows.y] - expected))
        chosen = np.random.default_rng(0).permutation(len(x))[:most]
        x, weight = np.where(np.isinf(x[chosen]), np.nan, x[chosen]), np.bincount(which, weight)[chosen]
        return Distinct(x, weight, total[chosen] / np.maximum(weight, 1e-300)[:, None])


def principal_axes(table: Floats, most: int) -> tuple[Floats, Floats]:
    """The largest singular values that are not zero, and their axes (column, axis), with fixed signs."""
    _, values, axes = np.linalg.svd(table, full_matrices=False)
    kept = np.flatnonzero(values > 1e-7 * values.max(initial=0))[:most]
    return values[kept], with_fixed_signs(axes[kept].T)


def with_fixed_signs(axes: Floats) -> Floats:
    """Rounding may flip an eigenvector, which would change what a seed gives."""
    signed = axes * np.where(np.cos(np.arange(len(axes))) @ axes < 0, -1, 1)
    return np.ascontiguousarray(signed)  # as it is in a saved model, so that the two round alike
