"""What a model of the features adds to a classifier."""

from typing import Any

import pandas as pd

from latentzoo.arrays import Seed
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.queries import generating, measuring
from latentzoo.queries.estimate import Estimate, Imputed


class GenerativeClassifier(ModelClassifier):
    """A classifier whose model is a mixture over classes and features together."""

    def simulate(self, n_samples: int = 100, *, random_state: Seed = None) -> tuple[pd.DataFrame, pd.Series]:
        """New rows and their labels from the fitted model, each row from its own posterior draw.

        Without a `random_state` of its own, it takes the classifier's.
        """
        return generating.simulate(self._fit, n_samples, random_state)

    def impute(self, X: Any, y: Any = None, ci_prob: float = 0.9) -> Imputed:
        """The model's columns of `X`, with each missing cell at its predictive mean and interval ends.

        Labels in `y` sharpen the answer where they are known. A skewed or censored column gets its median.
        A categorical or ordinal one gets its likeliest level, and `probabilities` has every level's chance.
        """
        return generating.impute(self._fit, X, y, ci_prob)

    def next_measurement(
        self, X: Any, loss: Any = None, ci_prob: float = 0.9, *, class_prior: Any = None
    ) -> Estimate:
        """For each row and feature: what it is worth to measure that empty cell next.

        That is the information about the class in nats, I(class; cell | the row's other cells); or with
        `loss`, as in `decide`, the fall in expected cost. It is worked out under each of up to 100 draws.
        A cell that is there is worth 0, and a column that the fit left out is not in the result.
        """
        return measuring.next_measurement(self._fit, X, loss, ci_prob, class_prior)

    def memberships(
        self, X: Any, y: Any = None, *, level: str = "component", ci_prob: float = 0.9
    ) -> Estimate:
        """The probability that each row came from each component, numbered as in `summary`.

        The hierarchical mixture also takes `level="group"`, numbered as in `idata_`. Labels in `y` are used
        where they are known.
        """
        return generating.memberships(self._fit, X, y, level, ci_prob)
