"""The two-step calibrator: each binary task on its own, and then coupling."""

from typing import Any

from latentzoo.arrays import Seed
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.fitting.specs.calibrators import CouplingSpec
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.coupling import CouplingPrior
from latentzoo.storage.registry import storable


@storable("CouplingCalibrator")
class CouplingCalibrator(ModelClassifier):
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
