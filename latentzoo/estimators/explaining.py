"""How much each feature moves a row's probability."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats
from latentzoo.estimators.base import ZooClassifier
from latentzoo.tables.labels import encode_labels


class Estimate(NamedTuple):
    """A table of posterior means, and tables of the same shape for the ends of their intervals."""

    mean: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame


def summarise(draws: Floats, levels: list[float]) -> Floats:
    """The mean and the quantiles over the first axis. A single draw has no interval."""
    bounds = np.quantile(draws, levels, axis=0) if len(draws) > 1 else np.full((2, *draws.shape[1:]), np.nan)
    return np.concatenate([draws.mean(axis=0)[None], bounds])


class Explaining(ZooClassifier):
    """For the classifiers that can predict with any feature missing."""

    def explain(self, X: Any, label: Any = None, ci_prob: float = 0.9) -> Estimate:
        """For each row and feature: the probability of `label`, less the same with that feature unknown.

        `label` is each row's predicted class unless given. A positive value means that the feature speaks
        for the label. Features that repeat one another's information each show little.
        """
        levels = interval_levels(ci_prob)
        x, index = self._encode(X)
        fixed = None if label is None else encode_labels([label], self.classes_, 1)[0]
        n_features = x.shape[1]
        hidden = np.vstack([np.zeros(n_features, bool), np.eye(n_features, dtype=bool)])
        step = max(1, 2000 // len(hidden))
        blocks = []
        for start in range(0, len(x), step):
            rows = x[start : start + step]
            variants = np.where(hidden[:, None], np.nan, rows).reshape(-1, n_features)
            draws = np.concatenate(self._map_blocks(variants, lambda scores: scores.probability), axis=2)
            draws = draws.reshape(*draws.shape[:2], len(hidden), len(rows)).swapaxes(2, 3)
            chosen = draws[..., 0].mean(axis=0).argmax(axis=0) if fixed is None else np.full(len(rows), fixed)
            own = draws[:, chosen, np.arange(len(rows))]
            blocks.append(summarise(own[..., :1] - own[..., 1:], levels))
        return Estimate(*(pd.DataFrame(part, index, self.schema_.features) for part in np.hstack(blocks)))
