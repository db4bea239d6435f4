"""Transformations given by the user's own functions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.kernels.inputs import as_floats, check_range
from latentzoo.kernels.transformation import Finite, OneParameter, RowMap


@dataclass
class Continuous(OneParameter):
    """`function(X, a)` for amounts from `low` to `high`. The cost is |a|.

    The function gets rows of shape (n, columns) and one amount per row, of shape (n,), and returns the
    moved rows. An amount of zero must change nothing. For several parameters, compose several of these.
    """

    function: Callable[[Floats, Floats], ArrayLike]
    low: float
    high: float

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Continuous needs a function of rows and amounts, not {self.function!r}.")
        check_range(self.low, self.high, "Continuous")
        if self.high - self.low == np.inf:
            raise InputError("Continuous is searched on a grid, so low and high must be finite.")

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def check(self, X: Floats) -> None:
        if np.abs(self.move(X, np.zeros(len(X))) - X).max() > 1e-6 * max(np.abs(X).max(), 1e-6):
            raise InputError(
                "The function of Continuous must return the rows unchanged when the amount is 0."
            )

    def has_closed_form(self, penalty: float) -> bool:
        return False

    def move(self, X: Floats, amounts: Floats) -> Floats:
        return _call(self.function, X, amounts)


@dataclass(init=False)
class Discrete(Finite):
    """The identity, and each `function(X)`, which returns the moved rows. Using a function costs one."""

    functions: tuple[Callable[[Floats], ArrayLike], ...]

    def __init__(self, *functions: Callable[[Floats], ArrayLike]) -> None:
        if not functions or not all(map(callable, functions)):
            raise InputError("Discrete needs one or more functions, as in Discrete(mirror, transpose).")
        self.functions = functions

    @property
    def maps(self) -> tuple[RowMap, ...]:
        return tuple(partial(_call, function) for function in self.functions)

    def has_closed_form(self, penalty: float) -> bool:
        return False


def _call(function: Callable[..., ArrayLike], X: Floats, *amounts: Floats) -> Floats:
    name = f"The result of {getattr(function, '__name__', 'the function')}"
    # Copies, because a function that works in place must not reach the caller's data.
    moved = as_floats(function(X.copy(), *(amount.copy() for amount in amounts)), name)
    if moved.shape != X.shape:
        raise InputError(
            f"{name} has shape {moved.shape} for rows of shape {X.shape}. They must be the same."
        )
    return moved
