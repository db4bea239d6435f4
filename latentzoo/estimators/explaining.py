"""How much each feature moves a row's probability."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Bools, Floats, summarise
from latentzoo.estimators.base import ZooClassifier
from latentzoo.tables.labels import check_same_index, encode_labels
from latentzoo.tables.rows import UNLABELLED, Rows

_BLOCK_CELLS = 1_000_000


class Estimate(NamedTuple):
    """A table of posterior means, and tables of the same shape for the ends of their intervals."""

    mean: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame


class Imputed(Estimate):
    """Tables with their gaps filled in.

    Attributes:
        probabilities: For each categorical or ordinal column, a table of each row's chance of each level.
    """

    probabilities: dict[str, pd.DataFrame]


class Explaining(ZooClassifier):
    """For the classifiers that can predict with any feature missing."""

    def explain(self, X: Any, label: Any = None, ci_prob: float = 0.9) -> Estimate:
        """For each row and feature: the probability of `label`, less the same with that feature unknown.

        `label` is one class or one for each row, and a row without one takes its predicted class. A positive
        value means that the feature speaks for the label. Features that repeat one another's information
        each show little. A category is one feature, however many levels it has.
        """
        levels = interval_levels(ci_prob)
        table, index = self.encode(X)
        check_same_index(X, label, "label")
        asked = encode_labels(label if np.ndim(label) else [label] * len(table), self.classes_, len(table))
        n_features = len(self.schema_.kept)
        hidden = np.vstack([np.zeros(n_features, bool), np.eye(n_features, dtype=bool)])
        step = max(1, 2000 // len(hidden))
        blocks = []
        for start in range(0, len(table), step):
            rows, given = table.take(slice(start, start + step)), asked[start : start + step]
            variants = self._hiding(rows, hidden)
            draws = np.concatenate(self._map_blocks(variants, lambda scores: scores.probability), axis=2)
            draws = draws.reshape(*draws.shape[:2], len(hidden), len(rows)).swapaxes(2, 3)
            chosen = np.where(given == UNLABELLED, draws[..., 0].mean(axis=0).argmax(axis=0), given)
            own = draws[:, chosen, np.arange(len(rows))]
            blocks.append(summarise(own[..., :1] - own[..., 1:], levels))
        return Estimate(*(pd.DataFrame(part, index, self.schema_.features) for part in np.hstack(blocks)))

    def predict_without(self, X: Any, unknown: list[list[Any]]) -> Floats:
        """Probabilities (set, row, class) with the features in each set integrated out."""
        table, results = self.encode(X)[0], []
        hidden = np.array([np.isin(self.schema_.features, names) for names in unknown])
        for some in np.array_split(hidden, min(1 + len(table) * hidden.size // _BLOCK_CELLS, len(hidden))):
            means = self._map_blocks(
                self._hiding(table, some), lambda scores: scores.probability.mean(axis=0).T
            )
            results.append(np.concatenate(means).reshape(len(some), len(table), -1))
        return np.concatenate(results)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _hiding(self, rows: Rows, hidden: Bools) -> Rows:
        """The rows again for each set of features (set, feature), without those."""
        variants = rows.take(np.tile(np.arange(len(rows)), len(hidden)))
        return self.schema_.hide(variants, hidden.repeat(len(rows), axis=0))
