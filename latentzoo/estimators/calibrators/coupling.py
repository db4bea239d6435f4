"""The two-step calibrator: each binary task on its own, and then coupling."""

from typing import Any, Self

import numpy as np
import xarray as xr

from latentzoo.arguments import check_choice
from latentzoo.arrays import Floats, Seed
from latentzoo.errors import InputError
from latentzoo.estimators.calibrators.base import MarginCalibrator
from latentzoo.inference.protocol import Posterior, Scores, as_draws
from latentzoo.models.coupling import MappingModel
from latentzoo.numerics.calibration.assignment import AssignmentModel
from latentzoo.numerics.calibration.codes import is_all_pairs
from latentzoo.numerics.calibration.two_step import COUPLINGS, Coupler, CouplingPrior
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
    """

    _prior_type = CouplingPrior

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

    def to_pymc(self, X: Any, y: Any, sample_weight: Any = None, *, latents: bool = False) -> Any:
        """The PyMC model of all the tasks' logistic regressions, along the dim `task`."""
        self._require_mapping("to_pymc")
        return super().to_pymc(X, y, sample_weight, latents=latents)

    def fit_from_draws(self, X: Any, y: Any, idata: xr.DataTree) -> Self:
        """Take the tasks' posteriors from draws of `to_pymc(X, y)` that you sampled yourself."""
        self._require_mapping("fit_from_draws")
        return super().fit_from_draws(X, y, idata)

    def _require_mapping(self, what: str) -> None:
        if self.method != "mapping":
            raise InputError(f'method={self.method!r} has no PyMC model. For {what}, use method="mapping".')

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_choice("method", self.method, ("mapping", "assignment", "none"))
        check_choice("coupling", self.coupling, COUPLINGS)
        if self.inference == "nuts":
            self._require_mapping("NUTS")

    def _build_model(self, data: Data, rng: np.random.Generator) -> Any:
        schema, rows = self.schema_, data.in_memory()
        if self.coupling == "wu_lin_weng" and not is_all_pairs(schema.code):
            raise InputError(
                'coupling="wu_lin_weng" needs code="all_pairs". For other codes use "hastie_tibshirani".'
            )
        coupler = Coupler(schema.code, schema.tasks, rows.class_counts @ np.abs(schema.code), self.coupling)
        if self.method == "mapping":
            return MappingModel.of(rows, coupler, self._settled_prior())
        plain = AssignmentModel(coupler, None if schema.kind == "task probability" else schema.reach)
        return plain if self.method == "none" else plain.scaled_to(rows, self._settled_prior())

    def _run_engine(self, data: Data, rng: np.random.Generator) -> Posterior:
        if self.method == "mapping":
            return super()._run_engine(data, rng)
        self.thin_ = 1  # the draws are independent
        if self.method == "none" or self.inference == "em":
            return Posterior(as_draws(self.model_.estimate()), 1)
        return Posterior(self.model_.sample(self.chains * self.draws, rng), self.chains)

    def _pointwise(self, scores: Scores, rows: Rows) -> Floats:
        values = super()._pointwise(scores, rows)
        if self.method == "mapping":  # fitted to the tasks, not to the coupled probabilities
            values[0] = self.model_.log_likelihood(self.posterior_.draws, rows)
        return values
