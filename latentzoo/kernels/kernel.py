"""The invariant distance substitution kernel."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from latentzoo.arguments import check_count, check_number, check_positive
from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.kernels.distance import squared_distance_matrix
from latentzoo.kernels.inputs import (
    as_floats,
    as_matrix,
    as_row_pair,
    as_vector,
    check_length,
)
from latentzoo.kernels.transformation import Transformation

_BASES = ("rbf", "linear", "polynomial", "negative_distance")


class InvariantKernel(BaseEstimator):
    """An ordinary kernel, with the Euclidean distance replaced by one that ignores known transformations.

        D(x, y) = min over t, t' in T of |t x - t' y| + penalty (cost(t) + cost(t'))
        <x, y>  = (D(x, origin)^2 + D(y, origin)^2 - D(x, y)^2) / 2

    Call it as `kernel(X, Y)` for the Gram matrix, or pass it as the `kernel` of a scikit-learn estimator,
    where its settings can be searched as `kernel__gamma` and so on. The matrix may be indefinite: see
    `check_definiteness` and `SpectrumRepair`.

    Parameters
    ----------
    transformations
        One transformation, or a list to be applied one after another. None gives the ordinary kernel.
    base
        `"rbf"`: `exp(-gamma D^2)`. `"linear"`: `<x, y>`. `"polynomial"`: `(1 + gamma <x, y>)^degree`.
        `"negative_distance"`: `-D^beta`.
    gamma
        One over the number of columns by default, as in scikit-learn's `rbf_kernel`.
    penalty
        Zero makes transformations free. A large value gives back the ordinary kernel.
    degree, beta, origin
        As in the formulas. `beta` lies in [0, 2], and the origin is zero by default.
    resolution
        Grid points per parameter, where there is no closed form. By default 33, 13, 7 and 5 for one to
        four parameters, and 3 beyond. Raise it for a function that oscillates within its range.
    """

    def __init__(
        self,
        transformations: Transformation | Sequence[Transformation] | None = None,
        base: Literal["rbf", "linear", "polynomial", "negative_distance"] = "rbf",
        gamma: float | None = None,
        penalty: float = 0,
        *,
        degree: int = 3,
        beta: float = 1.0,
        origin: ArrayLike | None = None,
        resolution: int | None = None,
    ) -> None:
        self.transformations = transformations
        self.base = base
        self.gamma = gamma
        self.penalty = penalty
        self.degree = degree
        self.beta = beta
        self.origin = origin
        self.resolution = resolution

    def __call__(self, X: ArrayLike, Y: ArrayLike | None = None) -> Floats:
        """The Gram matrix. Two single rows give one number, which is how `KernelPCA` calls a kernel."""
        if Y is not None and as_floats(X, "X").ndim == as_floats(Y, "Y").ndim == 1:
            value: Floats = self(np.asarray(X)[None], np.asarray(Y)[None])[0, 0]
            return value
        left, right = as_row_pair(X, Y)
        return self._substitute(self._squared_distances(left, right), left, right)

    def distances(self, X: ArrayLike, Y: ArrayLike | None = None) -> Floats:
        """The matrix of D. It depends on the transformations and the penalty, but not on the base."""
        squared = self._squared_distances(*as_row_pair(X, Y))
        return np.sqrt(squared, out=squared)

    def from_distances(
        self, distances: ArrayLike, X: ArrayLike | None = None, Y: ArrayLike | None = None
    ) -> Floats:
        """The Gram matrix from the result of `distances(X, Y)`, so that trying another base is cheap.

        The rows themselves are needed only by the linear and polynomial bases, and to default `gamma`.
        """
        self._check_settings()
        matrix = as_matrix(distances, "distances")
        if matrix.min() < 0:
            raise InputError("distances holds negative values. Pass the result of kernel.distances(X, Y).")
        if X is None:
            if self.base == "negative_distance" or (self.base == "rbf" and self.gamma is not None):
                return self._from_squared_distances(matrix**2, self.gamma or 1)
            reason = "The default gamma" if self.base == "rbf" else f"The {self.base} base"
            raise InputError(f"{reason} depends on the rows. Call from_distances(distances, X, Y).")
        left, right = as_row_pair(X, Y)
        if matrix.shape != (len(left), len(right)):
            raise InputError(f"distances has shape {matrix.shape}, for {len(left)} and {len(right)} rows.")
        return self._substitute(matrix**2, left, right)

    def diag(self, X: ArrayLike) -> Floats:
        """k(x, x) for each row, without the rest of the matrix."""
        self._check_settings()
        rows = as_matrix(X, "X")
        if self.base in ("rbf", "negative_distance"):
            return self._from_squared_distances(np.zeros(len(rows)), 1)
        return self._from_inner_products(self._squared_norms(rows), self._gamma(rows))

    def _substitute(self, squared: Floats, X: Floats, Y: Floats) -> Floats:
        """Turn D^2 into the kernel, in place."""
        if self.base in ("rbf", "negative_distance"):
            return self._from_squared_distances(squared, self._gamma(X))
        x_norms = self._squared_norms(X)
        y_norms = x_norms if Y is X else self._squared_norms(Y)
        for start in range(0, len(X), 64):  # adding the two norms first keeps kernel(X, X) exactly symmetric
            squared[start : start + 64] -= x_norms[start : start + 64, None] + y_norms
        squared *= -0.5
        return self._from_inner_products(squared, self._gamma(X))

    def _from_squared_distances(self, values: Floats, gamma: float) -> Floats:
        if self.base == "rbf":
            values *= -gamma
            return np.exp(values, out=values)
        if self.beta == 0:
            np.sign(values, out=values)  # the limit from above, in which a row is still at zero from itself
        else:
            values **= self.beta / 2
        return np.negative(values, out=values)

    def _from_inner_products(self, values: Floats, gamma: float) -> Floats:
        if self.base == "polynomial":
            values *= gamma
            values += 1
            try:
                with np.errstate(over="raise"):
                    values **= self.degree
            except FloatingPointError:
                raise InputError("The polynomial kernel overflows. Lower gamma or degree.") from None
        return values

    def _gamma(self, X: Floats) -> float:
        return float(1 / X.shape[1] if self.gamma is None else self.gamma)

    def _squared_norms(self, X: Floats) -> Floats:
        origin = (0.0,) * X.shape[1] if self.origin is None else as_vector(self.origin, "origin")
        check_length(origin, X.shape[1], "origin")
        return self._squared_distances(X, np.array([origin]))[:, 0]

    def _squared_distances(self, X: Floats, Y: Floats) -> Floats:
        self._check_settings()
        return squared_distance_matrix(X, Y, self._steps(), float(self.penalty), self.resolution)

    def _steps(self) -> list[Transformation]:
        given = [] if self.transformations is None else self.transformations
        steps = []
        for step in given if isinstance(given, list | tuple) else [given]:
            if not isinstance(step, Transformation):
                raise InputError(
                    f"{step!r} is not a transformation such as Rotation(). Wrap a function of your own in "
                    "Continuous(function, low, high) or Discrete(function)."
                )
            steps.append(step)
        return steps

    def _check_settings(self) -> None:
        if self.base not in _BASES:
            raise InputError(f"base must be one of {_BASES}, not {self.base!r}.")
        if self.gamma is not None:
            check_positive("gamma", self.gamma)
        check_number("penalty", self.penalty, "from 0 to 1e50", lambda value: 0 <= value <= 1e50)
        check_number("beta", self.beta, "from 0 to 2", lambda value: 0 <= value <= 2)
        check_count("degree", self.degree)
        if self.resolution is not None:
            check_count("resolution", self.resolution, 2)
