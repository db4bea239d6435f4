"""Intervals for a mean or a share over rows, which may have weights and come in groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from latentzoo.arrays import Floats, Ints, is_whole

type Interval = tuple[float, float, float]
"""An estimate, with its lower and upper end."""

UNKNOWN: Interval = (np.nan, np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Units:
    """What each row stands for, and which rows are independent.

    Whole weights are counts: the results are those of the table with its rows repeated. Any others are
    sampling weights, whose scale means nothing: they get the linearised (sandwich) standard error, and Kish's
    effective size limits the degrees of freedom and the trials behind a share.

    Attributes:
        weight: One for each row, all above zero.
        groups: Each row's group. The rows of one group count as one unit.
    """

    weight: Floats
    groups: Ints | None = None

    @cached_property
    def are_counts(self) -> bool:
        """Whether the weights are counts, and not sampling weights."""
        return is_whole(self.weight)

    @property
    def is_simple(self) -> bool:
        """Whether these are repeats of independent rows, for which the textbook's formulas hold."""
        return self.are_counts and self.groups is None

    @cached_property
    def size(self) -> float:
        """The number of rows that the weights are worth: the summed counts, or Kish's effective size."""
        if self.are_counts or not len(self.weight):
            return float(self.weight.sum())
        relative = self.weight / self.weight.max()  # its squares cannot all underflow
        return float(relative.sum() ** 2 / (relative**2).sum())

    @cached_property
    def count(self) -> float:
        """The number of independent units: the groups, or else `size`."""
        return self.size if self.groups is None else float(len(np.unique(self.groups)))

    @property
    def degrees_of_freedom(self) -> float:
        """Those of a standard error."""
        return max(min(self.count, self.size) - 1, 1)

    def among(self, rows: Any) -> "Units":
        """Some of the rows, by mask or by position."""
        part = Units(self.weight[rows], None if self.groups is None else self.groups[rows])
        # A few sampling weights may all be whole by chance.
        object.__setattr__(part, "are_counts", self.are_counts)
        return part

    def mean(self, values: Any) -> float:
        """The weighted mean of one value for each row."""
        return float((self.weight * np.asarray(values, dtype=float)).sum() / self.weight.sum())

    def quantile(self, values: Floats, levels: Any) -> Floats:
        """`np.quantile` of the `size` rows that the weights are worth."""
        order, position = np.argsort(values), np.asarray(levels) * (self.size - 1)
        starts = np.cumsum(self.weight[order])[:-1] * (self.size / self.weight.sum())
        below, above = (
            values[order[np.searchsorted(starts, end(position), "right")]] for end in (np.floor, np.ceil)
        )
        return np.asarray(below + (above - below) * (position % 1))

    def standard_error(self, values: Any) -> float:
        """That of the mean. It is NaN for less than two units' worth of rows."""
        if min(self.count, self.size) < 2:
            return np.nan
        residuals = np.asarray(values, dtype=float) - self.mean(values)
        if self.is_simple:
            return float(np.sqrt(self.mean(residuals**2) / (self.size - 1)))
        totals = residuals * self.weight / self.weight.sum()
        if self.groups is not None:
            totals = np.bincount(pd.factorize(self.groups)[0], totals)
        return float(np.sqrt((totals**2).sum() * len(totals) / (len(totals) - 1)))

    def critical_value(self, levels: list[float]) -> float:
        """The standard errors on each side of an interval: the normal's, or Student's for a sandwich."""
        return float(stats.t.ppf(levels[1], np.inf if self.is_simple else self.degrees_of_freedom))

    def mean_interval(self, values: Any, levels: list[float], floor: float = -np.inf) -> Interval:
        """The mean, with Student's interval."""
        mean = self.mean(values)
        reach = self.standard_error(values) * stats.t.ppf(levels[1], self.degrees_of_freedom)
        return mean, float(np.maximum(mean - reach, floor)), float(mean + reach)

    def share_interval(self, hits: Any, levels: list[float]) -> Interval:
        """A share of the rows, with Jeffreys' interval."""
        if not len(hits):
            return UNKNOWN
        error = 0.0 if self.is_simple else self.standard_error(hits)
        if self.groups is None:  # a binomial variance has no n / (n - 1), so equal weights give n trials
            error *= np.sqrt(1 - 1 / len(hits))
        return self.as_share(self.mean(hits), error, self.size, levels)

    def as_share(self, share: float, error: float, most: float, levels: list[float]) -> Interval:
        """Jeffreys' interval, on as many of `most` trials as give this error (Korn and Graubard 1998)."""
        if error > 1e-9:
            if self.groups is not None:
                error *= self.critical_value(levels) / stats.norm.ppf(levels[1])
            trials = min(most, share * (1 - share) / error**2)
        else:  # where all rows turn out alike, nothing shows how far a group's rows are independent
            trials = min(most, self.count)
        lower, upper = stats.beta.ppf(levels, share * trials + 0.5, (1 - share) * trials + 0.5)
        return share, float(min(lower, share)), float(max(upper, share))  # stretched to hold a 0 or a 1
