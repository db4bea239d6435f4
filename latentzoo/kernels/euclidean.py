"""Plain distances, and the projections that the closed forms are built from."""

import numpy as np
from scipy.linalg import orth

from latentzoo.arrays import Floats


def squared_lengths(X: Floats) -> Floats:
    """Sums of squares along the last axis."""
    return np.asarray(np.einsum("...j,...j->...", X, X))


def squared_euclidean(X: Floats, Y: Floats) -> Floats:
    """All squared distances, at the speed of a matrix product but accurate for close rows too."""
    centre = Y.mean(axis=0)
    left, right = X - centre, Y - centre
    left_squares = squared_lengths(left)[:, None]
    squared: Floats = left @ (-2 * right.T)
    squared += left_squares
    squared += squared_lengths(right)
    # The expansion cancels for close rows, and those are the ones that an invariance produces.
    rows, columns = np.divmod(np.flatnonzero(squared <= 1e-6 * left_squares), len(Y))
    for start in range(0, len(rows), 4096):
        i, j = rows[start : start + 4096], columns[start : start + 4096]
        squared[i, j] = squared_lengths(X[i] - Y[j])
    return squared


def project_out(X: Floats, directions: Floats) -> Floats:
    """The part of each row that is orthogonal to every row of `directions`."""
    basis = orth((directions / np.linalg.norm(directions, axis=1, keepdims=True)).T)
    return np.asarray(X - (X @ basis) @ basis.T)
