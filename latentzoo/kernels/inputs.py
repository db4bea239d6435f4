"""Checking the arrays and settings given to a kernel, or to a learner that is not one of the zoo's models."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from latentzoo.arguments import check_number
from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError

_LARGEST = 1e50  # the closed forms take fourth powers


def as_floats(values: ArrayLike, name: str) -> Floats:
    """A float64 array of finite numbers."""
    try:
        array = np.asarray(values)
        if np.iscomplexobj(array):
            raise TypeError("it holds complex numbers")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a dense array of real numbers: {error}") from error
    if array.size and not (array.min() > -_LARGEST and array.max() < _LARGEST):
        cells = np.atleast_1d(array)
        where = np.argwhere(~(np.abs(cells) < _LARGEST))[0]
        raise InputError(
            f"{name}{where.tolist()} is {cells[tuple(where)]}. Values must be finite and below 1e50 in size."
        )
    return array


def as_matrix(values: ArrayLike, name: str) -> Floats:
    """A finite two-dimensional array with at least one row and one column."""
    array = as_floats(values, name)
    if array.ndim != 2 or array.size == 0:
        raise InputError(f"{name} must be a table of rows and columns, but its shape is {array.shape}.")
    return array


def as_symmetric(values: ArrayLike, name: str) -> Floats:
    """A square matrix, with any asymmetry due to rounding averaged away."""
    matrix = as_matrix(values, name)
    check_symmetric(matrix, name)
    return (matrix + matrix.T) / 2


def check_symmetric(matrix: Floats, name: str) -> None:
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be square, but its shape is {matrix.shape}.")
    if np.abs(matrix - matrix.T).max() > 1e-5 * np.abs(matrix).max():
        raise InputError(f"{name} is not symmetric. It must compare one set of rows with itself.")


def as_row_pair(X: ArrayLike, Y: ArrayLike | None) -> tuple[Floats, Floats]:
    """Two tables with the same columns. Equal tables come back as one object."""
    left = as_matrix(X, "X")
    if Y is None:
        return left, left
    right = as_matrix(Y, "Y")
    if left.shape[1] != right.shape[1]:
        raise InputError(f"X has {left.shape[1]} columns and Y has {right.shape[1]}. They must be the same.")
    for ours, theirs in zip(getattr(X, "columns", ()), getattr(Y, "columns", ()), strict=False):
        if ours != theirs:
            raise InputError(
                f"X has the column {ours!r} where Y has {theirs!r}. Transformations act on columns by "
                "position, so give both tables the same columns in the same order."
            )
    return left, left if np.array_equal(left, right) else right


def labelled_rows(estimator: BaseEstimator, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Labels, Ints]:
    """The training rows as scikit-learn checks them, the classes, and each row's class number."""
    rows, labels = validate_data(estimator, _in_memory(X), y, dtype=np.float64)
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"y holds one class only ({classes[0]}). A classifier needs two or more.")
    return rows, classes, codes


def new_rows(estimator: BaseEstimator, X: ArrayLike) -> Floats:
    """Rows for a fitted estimator, likewise."""
    check_is_fitted(estimator)
    return np.asarray(validate_data(estimator, _in_memory(X), dtype=np.float64, reset=False))


def _in_memory(X: ArrayLike) -> ArrayLike:
    """scikit-learn would compute X apart from its labels, and a merge orders its rows anew in each run."""
    if hasattr(X, "__dask_graph__"):
        raise InputError("This needs X in memory, not on Dask. Compute the table, then take X and y from it.")
    return X


def gram_matrix(kernel: object, X: Floats, Y: Floats) -> Floats:
    """What a kernel of the user's gives, checked."""
    if not callable(kernel):
        raise InputError(f"kernel must be a function such as InvariantKernel(base='linear'), not {kernel!r}.")
    gram = as_floats(kernel(X, Y), "kernel(X, Y)")
    if gram.shape != (len(X), len(Y)):
        raise InputError(
            f"kernel(X, Y) returned shape {gram.shape} for {len(X)} and {len(Y)} rows. "
            "It must return the whole Gram matrix."
        )
    return gram


def as_vector(values: ArrayLike, name: str) -> tuple[float, ...]:
    """A point or direction, in a form that a frozen record can hold."""
    array = as_floats(values, name)
    if array.ndim != 1 or array.size == 0:
        raise InputError(
            f"{name} must be a vector with one entry per column, but its shape is {array.shape}."
        )
    return tuple(array.tolist())


def check_length(vector: tuple[float, ...] | None, n_features: int, name: str) -> None:
    if vector is not None and len(vector) != n_features:
        raise InputError(f"{name} has {len(vector)} entries, but the data has {n_features} columns.")


def check_range(low: float, high: float, name: str, identity: float = 0) -> None:
    """Refuse a range of transformations that is empty or leaves out the identity."""
    for end in (low, high):
        check_number(f"Each end of the range of {name}", end, "a number", lambda value: not np.isnan(value))
    if low > high:
        raise InputError(f"The range of {name} is empty: low={low:g} is above high={high:g}.")
    if not low <= identity <= high:
        raise InputError(
            f"The range of {name}, {low:g} to {high:g}, must include {identity:g}, the identity."
        )
