"""Gebel and Weihs's Dirichlet calibrator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo import metrics
from latentzoo.arrays import Floats, Seed
from latentzoo.estimators.calibrators.base import MarginCalibrator
from latentzoo.estimators.calibrators.scores import ScoreSchema
from latentzoo.inference.engines import ENGINES, Engine, Job
from latentzoo.inference.graphs import OwnPriors
from latentzoo.inference.protocol import Parameters, Posterior, as_draws
from latentzoo.models.dirichlet import DirichletModel, DirichletPrior, class_support
from latentzoo.numerics.calibration.codes import squash
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows

_CONCENTRATIONS_BELOW_ONE = np.geomspace(0.05, 1, 14)[:-1]


@storable("DirichletCalibrator")
class DirichletCalibrator(MarginCalibrator):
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
    """

    prior_type = DirichletPrior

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

    def encode(self, X: Any) -> tuple[Rows, pd.Index]:
        rows, index = super().encode(X)
        return replace(rows, x=_support(rows.x, self.schema_)), index

    def prior_in_use(self) -> Any:
        return None if self.inference == "moments" else super().prior_in_use()

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[ScoreSchema, Rows]:
        schema, rows = super()._read(X, y, sample_weight)
        return schema, replace(rows, x=_support(rows.x, schema))

    def _build_model(self, data: Data, rng: np.random.Generator) -> DirichletModel:
        return DirichletModel(self._model_prior())

    def _engines(self) -> Mapping[str, Engine]:
        return {**ENGINES, "moments": Engine("the method of moments", _by_moments)}


def _by_moments(job: Job) -> Posterior:
    estimates, rows = job.model.initial(job.table.data, job.rng), job.table.data.sample.labelled()
    given: dict[str, Any] = {"classes": np.arange(rows.n_classes), "sample_weight": rows.weight}

    def merit(candidate: Parameters) -> float:
        probability = job.model.predictor(candidate)(rows).probability[0].T
        return metrics.correctness(rows.y, probability, **given) * metrics.cal(rows.y, probability, **given)

    # The paper tries m = 1, 2, ..., and often stops at 1, so the search goes below that too.
    whole = np.unique(np.geomspace(1, max(2, 2 * rows.total_weight), 25).round())
    grid = np.r_[_CONCENTRATIONS_BELOW_ONE, whole]
    return Posterior(max((as_draws(estimates | {"concentration": m}) for m in grid), key=merit), 1)


def _support(margins: Floats, schema: ScoreSchema) -> Floats:
    return class_support(squash(margins, schema.reach), schema.code)
