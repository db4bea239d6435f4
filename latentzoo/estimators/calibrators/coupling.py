"""The two-step calibrator: each binary task on its own, and then coupling."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from latentzoo.arguments import check_choice
from latentzoo.arrays import Floats, Seed
from latentzoo.errors import InputError
from latentzoo.estimators.calibrators.base import MarginCalibrator
from latentzoo.inference.engines import ENGINES, Engine, Job
from latentzoo.inference.graphs import OwnPriors
from latentzoo.inference.protocol import Posterior, Scores, as_draws
from latentzoo.models.coupling import AssignmentModel, CouplingPrior, MappingModel
from latentzoo.numerics.calibration.codes import is_all_pairs
from latentzoo.numerics.calibration.two_step import COUPLINGS, Coupler
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows


@storable("CouplingCalibrator")
class CouplingCalibrator(MarginCalibrator):
    """Calibrates each binary task, and finds the class probabilities that agree best with them all.

        r_b = calibrated probability of task b's positive side
        P = argmin sum_b n_b KL(r_b, sum(P over b's positive classes) / sum(P over b's classes))

    `fit` takes a column of margins for each task, as `DirichletCalibrator` does. Each draw of the tasks'
    posteriors is coupled. The tasks are treated as independent, though they share rows.

    Args:
        code: `"one_vs_rest"`, `"all_pairs"`, or a matrix of -1, 0 and +1 with a row for each class.
        method: `"mapping"` is a logistic regression on the margin, `"assignment"` is beta scaling of the
            assignment values, and `"none"` only squashes the margin into (0, 1), so it has no intervals.
        coupling: `"hastie_tibshirani"`, or for all pairs `"wu_lin_weng"`.
        scores: `"margin"` if the boundary is 0, or `"probability"` for each task's probability of its
            positive side. `"auto"` takes scores that all lie between 0 and 1 as probabilities.
        classes: The classes in the order of the code's rows, needed if they are not sorted or y lacks one.
        inference: `"gibbs"`, `"em"` for a point estimate, or with mapping `"nuts"`.
        prior: A `CouplingPrior`, or `"flat"` for maximum likelihood under EM.
        priors: PyMC priors of your own by name, as in `LatentClassifier`.
    """

    prior_type = CouplingPrior

    method: str
    coupling: str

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

    @property
    def has_graph(self) -> bool:
        """Under mapping, it is that of all the tasks' logistic regressions, along the dim `task`."""
        return isinstance(self.method, str) and self.method == "mapping"

    def prior_in_use(self) -> Any:
        return None if self.method == "none" else super().prior_in_use()

    def _engines(self) -> Mapping[str, Engine]:
        if self.has_graph:
            return ENGINES
        estimate = Engine("a closed formula", _estimate)
        draw = estimate if self.method == "none" else Engine("exact draws", _draw_exactly)
        return {**ENGINES, "gibbs": draw, "em": estimate}

    def _require_graph(self) -> None:
        if not self.has_graph:
            raise InputError(
                f'method={self.method!r} has no PyMC model. For to_pymc or NUTS, use method="mapping".'
            )
        super()._require_graph()

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_choice("method", self.method, ("mapping", "assignment", "none"))
        check_choice("coupling", self.coupling, COUPLINGS)
        if self.inference == "nuts":
            self._require_graph()

    def _build_model(self, data: Data, rng: np.random.Generator) -> Any:
        schema, rows = self.schema_, data.in_memory()
        if self.coupling == "wu_lin_weng" and not is_all_pairs(schema.code):
            raise InputError(
                'coupling="wu_lin_weng" needs code="all_pairs". For other codes use "hastie_tibshirani".'
            )
        coupler = Coupler(schema.code, schema.tasks, rows.class_counts @ np.abs(schema.code), self.coupling)
        if self.method == "mapping":
            return MappingModel.of(rows, coupler, self._model_prior())
        plain = AssignmentModel(coupler, None if schema.kind == "task probability" else schema.reach)
        return plain if self.method == "none" else plain.scaled_to(rows, self._model_prior())

    def _pointwise(self, scores: Scores, rows: Rows) -> Floats:
        values = super()._pointwise(scores, rows)
        if self.has_graph:  # fitted to the tasks, not to the coupled probabilities
            values[0] = self.model_.log_likelihood(self.posterior_.draws, rows)
        return values


def _estimate(job: Job) -> Posterior:
    return Posterior(as_draws(job.model.estimate()), 1, thin=1)


def _draw_exactly(job: Job) -> Posterior:
    chains, draws = job.settings.chains, job.settings.draws
    return Posterior(job.model.sample(chains * draws, job.rng), chains, thin=1)
