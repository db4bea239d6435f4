"""Gebel and Weihs's Dirichlet calibrator."""

from typing import Any

from latentzoo.arrays import Seed
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.fitting.specs.calibrators import DirichletSpec
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.dirichlet import DirichletPrior
from latentzoo.storage.registry import storable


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
