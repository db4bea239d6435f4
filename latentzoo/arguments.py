"""Checks on arguments, each refusing a bad value in one sentence."""

from collections.abc import Callable, Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from latentzoo.arrays import Seed
from latentzoo.errors import InputError


def is_auto(value: Any) -> bool:
    """Whether a size was left to be chosen from the data."""
    return isinstance(value, str) and value == "auto"


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse a value that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is not known. Use one of {', '.join(map(repr, choices))}.")


def check_count(
    name: str, value: Any, minimum: int = 1, maximum: float = np.inf, *, auto: bool = False
) -> None:
    """Refuse anything but a whole number from `minimum` to `maximum`, or "auto" where that is allowed."""
    if auto and is_auto(value):
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        wanted = f"of {minimum} or more" if maximum == np.inf else f"from {minimum} to {maximum}"
        other = ', or "auto"' if auto else ""
        raise InputError(f"{name} must be a whole number {wanted}{other}, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    """Refuse anything but True and False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def check_number(name: str, value: Any, wanted: str, accepts: Callable[[float], bool]) -> None:
    """Refuse anything but a real number that `accepts` allows; `wanted` says the same in words."""
    if isinstance(value, bool) or not isinstance(value, Real) or not accepts(float(value)):
        raise InputError(f"{name} must be {wanted}, not {value!r}.")


def check_positive(name: str, value: Any, *, zero: bool = False, auto: bool = False) -> None:
    """Refuse anything but a finite number above zero, or zero or "auto" where those are allowed."""
    if not (auto and is_auto(value)):
        wanted = f"a number {'of 0 or more' if zero else 'above 0'}" + (', or "auto"' if auto else "")
        check_number(name, value, wanted, lambda number: 0 < number < np.inf or (zero and number == 0))


def check_fraction(name: str, value: Any) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")


def check_n_jobs(n_jobs: Any) -> None:
    """Refuse what joblib would not take as a number of workers."""
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}.")


def read_seed(random_state: Seed) -> np.random.Generator:
    """A generator for any form of `random_state` that scikit-learn or NumPy users pass."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    try:
        if isinstance(random_state, bool):
            raise TypeError
        rng = np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(f"random_state must be a whole number from 0, not {random_state!r}.") from None
    if rng.bit_generator.seed_seq is None:  # as under Philox(key=1), which could not give each chain a stream
        return np.random.default_rng(rng.integers(2**63))
    return rng


def interval_levels(ci_prob: float) -> list[float]:
    """The two quantile levels of an equal-tailed interval."""
    check_fraction("ci_prob", ci_prob)
    return [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
