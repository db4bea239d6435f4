"""The three calibrators, which are fitted to scores."""

from typing import Any

import pandas as pd

from latentzoo.arrays import Seed
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.fitting.specs.calibrators import CouplingSpec, DirichletSpec, LogLinearSpec
from latentzoo.inference.protocol import OwnPriors
from latentzoo.models.coupling import CouplingPrior
from latentzoo.models.dirichlet import DirichletPrior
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
        return pd.DataFrame(weights.mean(axis=0), index=self._fit.classes, columns=self._fit.classes)

    @property
    def intercept_(self) -> "pd.Series[float]":
        """The posterior mean of b."""
        return pd.Series(
            self._fit.model.linear_map(self._fit.posterior.draws)[1].mean(axis=0), index=self._fit.classes
        )


@storable("DirichletCalibrator")
class DirichletCalibrator(ModelClassifier):
    """Dirichlet calibration of the margins of binary tasks (Gebel and Weihs 2008).

        r_k = geometric mean of class k's side of its tasks' margins, squashed into (0, 1)
        r_k ~ Beta(alpha_k, beta_k)        S_k = GammaQuantile(BetaCDF(r_k); m pi_k)
        y ~ Categorical(S / sum(S))

    `fit` takes a column of margins for each task, positive for the task's positive side, from rows that
    the classifiers were not trained on. Columns named as in `code_matrix` may come in any order.

    Args:
        code: `"one_vs_rest"`, `"all_pairs"`, or a matrix of -1, 0 and +1 with a row for each class.
        scores: `"margin"` if the boundary is 0, or `"probability"` for each task's probability of its
            positive side. `"auto"` takes scores that all lie between 0 and 1 as probabilities.
        classes: The classes in the order of the code's rows, needed if they are not sorted or y lacks one.
        inference: `"gibbs"`, `"em"` for the posterior mode, `"nuts"`, or `"moments"` for the paper's
            recipe: Betas by the method of moments, pi the class frequencies, and m by a search for the
            best geometric mean of Cr, 1 - RMSE and WCR. The recipe uses no prior.
        prior: A `DirichletPrior`, or `"flat"` for maximum likelihood under EM.
        priors: PyMC priors of your own by name, as in `LatentClassifier`.

    Attributes:
        code_: The code matrix in use, by class and task.
    """

    _spec_type = DirichletSpec

    def __init__(
        self,
        code: Any = "one_vs_rest",
        *,
        scores: str = "auto",
        classes: Any = None,
        inference: str = "gibbs",
        prior: DirichletPrior | str | None = None,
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

    def _attributes(self, fit: Any) -> dict[str, Any]:
        return super()._attributes(fit) | {"code": fit.schema.code_table}


@storable("CouplingCalibrator")
class CouplingCalibrator(ModelClassifier):
    """Calibrates each binary task, and finds the class probabilities that agree best with them all.

        r_b = calibrated probability of task b's positive side
        P = argmin sum_b n_b KL(r_b, sum(P over b's positive classes) / sum(P over b's classes))

    `fit` takes a column of margins for each task, as `DirichletCalibrator` does. Each draw of the tasks'
    posteriors is coupled. The tasks are treated as independent, though they share rows.
    `code`, `scores` and `classes` are as there.

    Args:
        method: `"mapping"` is a logistic regression on the margin, `"assignment"` is beta scaling of the
            assignment values, and `"none"` only squashes the margin into (0, 1), so it has no intervals.
        coupling: `"hastie_tibshirani"`, or for all pairs `"wu_lin_weng"`.
        inference: `"gibbs"`, `"em"` for a point estimate, or with mapping `"nuts"`.
        prior: A `CouplingPrior`, or `"flat"` for maximum likelihood under EM.
        priors: PyMC priors of your own by name, as in `LatentClassifier`.

    Attributes:
        code_: The code matrix in use, by class and task.
    """

    _spec_type = CouplingSpec

    def __init__(
        self,
        code: Any = "one_vs_rest",
        *,
        method: str = "mapping",
        coupling: str = "hastie_tibshirani",
        scores: str = "auto",
        classes: Any = None,
        inference: str = "gibbs",
        prior: CouplingPrior | str | None = None,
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

    def _attributes(self, fit: Any) -> dict[str, Any]:
        return super()._attributes(fit) | {"code": fit.schema.code_table}
