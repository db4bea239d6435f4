"""The log-linear calibrator."""

from typing import Any

import pandas as pd

from latentzoo.arrays import Seed
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.fitting.specs.calibrators import LogLinearSpec
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.loglinear import LogLinearPrior
from latentzoo.storage.registry import storable


@storable("LogLinearCalibrator")
class LogLinearCalibrator(ModelClassifier):
    """Temperature, vector or full Dirichlet calibration under one hierarchical prior.

        y ~ Categorical(softmax(W log(p + floor) + b))        W = I / T + diagonal + off-diagonal

    The prior is centred on no change, and learns from the data how large b and each part of W may be.

    `fit` takes a column of scores for each class, or for two classes the second one's alone. Columns
    named by class, such as `cat` or `p_cat`, may come in any order. The scores must be of rows that the
    classifier was not trained on.

    Args:
        structure: `"temperature"` fits T alone, `"vector"` adds b and the diagonal, and `"full"` the rest
            of W. `"auto"` is full up to 15 classes, and vector beyond.
        scores: `"probability"`, or `"logit"` for anything that a softmax should be applied to.
        floor: What is added to each probability before its logarithm is taken. `"auto"` chooses it by
            marginal likelihood.
        classes: The class of each unnamed column, needed if they are not sorted or y lacks one.
        inference: `"gibbs"`, `"em"` for the posterior mode, or `"nuts"`.
        prior: A `LogLinearPrior`, or `"flat"` for maximum likelihood under EM.
        priors: PyMC priors of your own by name, as in `LatentClassifier`.

    Attributes:
        structure_: The structure in use.
        floor_: The floor in use.
    """

    _spec_type = LogLinearSpec

    def __init__(
        self,
        structure: str = "auto",
        *,
        scores: str = "probability",
        floor: float | str = "auto",
        classes: Any = None,
        inference: str = "gibbs",
        prior: LogLinearPrior | str | None = None,
        priors: OwnPriors | None = None,
        n_init: int = 1,
        max_iter: int = 200,
        tol: float = 1e-6,
        chains: int = 4,
        draws: int = 500,
        tune: int = 100,
        thin: int | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def coef_(self) -> pd.DataFrame:
        """The posterior mean of W: a row for each class, and a column for each class's score."""
        weights = self._fit.model.linear_map(self._fit.posterior.draws)[0]
        return pd.DataFrame(weights.mean(axis=0), index=self.classes_, columns=self.classes_)

    @property
    def intercept_(self) -> "pd.Series[float]":
        """The posterior mean of b."""
        return pd.Series(
            self._fit.model.linear_map(self._fit.posterior.draws)[1].mean(axis=0), index=self.classes_
        )
