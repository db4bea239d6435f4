"""Logistic regression, as a scikit-learn classifier."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from latentzoo.arrays import Floats, Seed
from latentzoo.errors import InputError
from latentzoo.estimators.regression import RegressionClassifier
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.regression import LogisticPrior
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


@storable("LogisticClassifier")
class LogisticClassifier(RegressionClassifier):
    """Multinomial logistic regression, with the amount of shrinkage learnt from the data.

    ```text
    y ~ Categorical(softmax(intercept + x @ slope + site[row's site]))
    slope ~ Normal(0, slope_scale^2) for standardised x        site ~ Normal(0, site_scale^2)
    ```

    The arguments not listed here are as in `LatentClassifier`.

    Args:
        site: A column whose levels, such as hospitals or subjects, get partially pooled intercepts.
            A level that was not seen in training draws its own, and so has wider intervals.
        inference: "gibbs" for the fast sampler, which here is Hamiltonian Monte Carlo; "em" for the mode,
            with the scales set by marginal likelihood; or "nuts".
        prior: A `LogisticPrior`, or "flat" for maximum likelihood under EM.

    Attributes:
        coef_: The posterior mean of the slopes, in log odds per unit of each column. A category has one for
            each level against its commonest. Two classes give one row, for the second; more give a row for
            each, and those sum to zero.
        intercept_: The same for the log odds where every column is zero or at its commonest level.
    """

    prior_type = LogisticPrior

    def __init__(
        self,
        *,
        site: str | int | None = None,
        kinds: Kinds = None,
        inference: str = "gibbs",
        prior: LogisticPrior | str | None = None,
        priors: OwnPriors | None = None,
        class_prior: Any = None,
        n_init: int = 1,
        max_iter: int = 200,
        tol: float = 1e-8,
        chains: int = 4,
        draws: int = 1000,
        tune: int = 150,
        thin: int | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def coef_(self) -> pd.DataFrame:
        slopes, classes = self._log_odds(self._slopes())
        return pd.DataFrame(slopes.T, classes, self.schema_.axes)

    @property
    def intercept_(self) -> "pd.Series[float]":
        at_zero = -self.schema_.location @ self._slopes() + self.posterior_.draws["intercept"].mean(axis=0)
        return pd.Series(*self._log_odds(at_zero))

    def _slopes(self) -> Floats:
        check_is_fitted(self)
        draws = self.posterior_.draws.get("slope", np.empty((1, 0, len(self.classes_))))
        return np.asarray(draws.mean(axis=0) / self.schema_.scale[:, None])

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if isinstance(self.prior, str) and self.site is not None:
            raise InputError('Sites are pooled by their prior, so site cannot go with prior="flat".')
