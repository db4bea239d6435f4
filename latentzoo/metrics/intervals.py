"""Intervals for a mean or a share over rows. Rows of one group count as one unit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from latentzoo.arrays import Floats, Ints

type Interval = tuple[float, float, float]
"""An estimate, with its lower and upper end."""

UNKNOWN: Interval = (np.nan, np.nan, np.nan)


def count_units(n_rows: int, groups: Ints | None) -> int:
    """The number of rows or groups that are independent."""
    return n_rows if groups is None else len(np.unique(groups))


def standard_error(values: Any, groups: Ints | None) -> float:
    """That of the mean of one value for each row."""
    residuals: Floats = np.asarray(values, dtype=float) - np.mean(values)
    totals = residuals if groups is None else np.bincount(pd.factorize(groups)[0], residuals)
    if len(totals) < 2:
        return np.nan
    return float(np.sqrt((totals**2).sum() * len(totals) / (len(totals) - 1)) / len(residuals))


def critical_value(groups: Ints | None, levels: list[float]) -> float:
    """The standard errors on each side of an interval: the normal's, or Student's for groups."""
    return float(stats.t.ppf(levels[1], np.inf if groups is None else len(np.unique(groups)) - 1))


def mean_interval(values: Any, groups: Ints | None, levels: list[float], floor: float = -np.inf) -> Interval:
    """A mean, with Student's interval."""
    reach = standard_error(values, groups) * stats.t.ppf(levels[1], count_units(len(values), groups) - 1)
    mean = float(np.mean(values))
    return mean, float(np.maximum(mean - reach, floor)), float(mean + reach)


def share_interval(hits: Any, groups: Ints | None, levels: list[float]) -> Interval:
    """A share of rows, with Jeffreys' interval."""
    if not len(hits):
        return UNKNOWN
    error = 0.0 if groups is None else standard_error(hits, groups)
    return as_share(float(np.mean(hits)), error, len(hits), groups, levels)


def as_share(share: float, error: float, n_rows: int, groups: Ints | None, levels: list[float]) -> Interval:
    """Jeffreys' interval, on as many of `n_rows` as would give this error (Korn and Graubard 1998)."""
    if error > 1e-9:
        widened = error * critical_value(groups, levels) / critical_value(None, levels)
        size = min(n_rows, share * (1 - share) / widened**2)
    else:  # where all rows turn out alike, nothing shows how far a group's rows are independent
        size = min(n_rows, count_units(n_rows, groups))
    lower, upper = jeffreys_interval(share * size, size, levels)
    return share, float(lower), float(upper)


def jeffreys_interval(hits: Any, count: Any, levels: list[float]) -> tuple[Floats, Floats]:
    """Quantiles of a binomial share under Jeffreys' prior, stretched to hold an observed 0 or 1."""
    lower, upper = (stats.beta.ppf(level, hits + 0.5, count - hits + 0.5) for level in levels)
    observed = hits / np.maximum(count, 1e-300)
    return np.minimum(lower, observed), np.maximum(upper, observed)
