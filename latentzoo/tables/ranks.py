"""Normal scores: a column's ranks, spread out as a normal distribution would be."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from latentzoo.arrays import Floats
from latentzoo.storage.registry import storable


@storable("NormalScores")
@dataclass(frozen=True, eq=False)
class NormalScores:
    """An increasing, piecewise linear map for each column.

    scikit-learn's QuantileTransformer sends a tied minimum to -5.2 and clips new extremes. Here ties take
    their middle rank, and a value beyond the training range keeps moving.
    """

    values: list[Floats]
    scores: list[Floats]

    @staticmethod
    def of(x: Floats, weight: Floats, n_knots: int = 32) -> "NormalScores":
        """The maps for these rows."""
        values, scores = [], []
        for column in x.T:
            seen = ~np.isnan(column)
            distinct, which = np.unique(column[seen], return_inverse=True)
            mass = np.bincount(which, weight[seen])
            score = special.ndtri((np.cumsum(mass) - mass / 2) / mass.sum())
            knots = np.unique(np.searchsorted(score, np.linspace(score[0], score[-1], n_knots)[:-1] - 1e-9))
            knots = np.union1d(knots, [len(distinct) - 1])
            values.append(distinct[knots])
            scores.append(score[knots])
        return NormalScores(values, scores)

    def __call__(self, x: Floats) -> Floats:
        result = np.empty_like(x)
        for j, (values, scores) in enumerate(zip(self.values, self.scores, strict=True)):
            beyond = x[:, j] - np.clip(x[:, j], values[0], values[-1])
            result[:, j] = np.interp(x[:, j], values, scores) + beyond * np.ptp(scores) / np.ptp(values)
        return result
