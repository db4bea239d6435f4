"""Intervals for a share of rows."""

from typing import Any

import numpy as np
from scipy import stats

from latentzoo.arrays import Floats


def jeffreys_interval(hits: Any, count: Any, levels: list[float]) -> tuple[Floats, Floats]:
    """Quantiles of a binomial share under Jeffreys' prior, stretched to hold an observed 0 or 1."""
    lower, upper = (stats.beta.ppf(level, hits + 0.5, count - hits + 0.5) for level in levels)
    observed = hits / np.maximum(count, 1e-300)
    return np.minimum(lower, observed), np.maximum(upper, observed)
