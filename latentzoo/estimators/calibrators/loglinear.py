"""The log-linear calibrator."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_choice, check_fraction, is_auto
from latentzoo.arrays import Seed
from latentzoo.estimators.calibrators.base import Calibrator
from latentzoo.estimators.calibrators.scores import ScoreSchema, read_scores
from latentzoo.inference.graphs import OwnPriors
from latentzoo.memory import require_memory
from latentzoo.models.loglinear import STRUCTURES, LogLinearModel, LogLinearPrior
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows

_MOST_CLASSES_FOR_FULL = 15  # a sweep of the full map costs the sixth power of the number of classes


@storable("LogLinearCalibrator")
class LogLinearCalibrator(Calibrator):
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

    prior_type = LogLinearPrior
    _sizes = ("structure", "floor")
    model_: LogLinearModel

    structure: str
    floor: float | str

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
    def structure_(self) -> str:
        check_is_fitted(self)
        return self.model_.structure

    @property
    def floor_(self) -> float:
        check_is_fitted(self)
        return float(np.exp(self.model_.log_floor))

    @property
    def coef_(self) -> pd.DataFrame:
        """The posterior mean of W: a row for each class, and a column for each class's score."""
        check_is_fitted(self)
        weights = self.model_.linear_map(self.posterior_.draws)[0]
        return pd.DataFrame(weights.mean(axis=0), index=self.classes_, columns=self.classes_)

    @property
    def intercept_(self) -> "pd.Series[float]":
        """The posterior mean of b."""
        check_is_fitted(self)
        return pd.Series(self.model_.linear_map(self.posterior_.draws)[1].mean(axis=0), index=self.classes_)

    def settled_copy(self) -> Self:
        # The floor of logits can be too small for a float, and so for the argument.
        return super().settled_copy().set_params(floor=self.floor_ or self.floor)  # type: ignore[no-any-return]

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_choice("structure", self.structure, ("auto", *STRUCTURES))
        check_choice("scores", self.scores, ("probability", "logit"))
        if not is_auto(self.floor):
            check_fraction("floor", self.floor)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[ScoreSchema, Rows]:
        return read_scores(X, y, sample_weight, kind=self.scores, classes=self.classes)

    def _build_model(self, data: Data, rng: np.random.Generator) -> LogLinearModel:
        n_classes, structure = data.n_classes, self.structure
        if is_auto(structure):
            structure = "full" if n_classes <= _MOST_CLASSES_FOR_FULL else "vector"
        if structure == "full":
            require_memory(
                80.0 * n_classes**4, f"A full map of {n_classes} classes", 'Use structure="vector".'
            )
        if not is_auto(self.floor):
            log_floor = float(np.log(float(self.floor)))
        else:
            # The marginal likelihood needs a proper prior, even where the fit itself will have none.
            judge = LogLinearModel(n_classes, structure, 0.0, self.prior_in_use() or LogLinearPrior())
            log_floor = judge.with_best_floor(data, logits=self.scores == "logit").log_floor
        return LogLinearModel(n_classes, structure, log_floor, self._model_prior())
