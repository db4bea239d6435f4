"""One Gaussian for each class, as a scikit-learn classifier."""

from typing import Any

import numpy as np

from latentzoo.arrays import Seed
from latentzoo.estimators.discriminating import Discriminating
from latentzoo.estimators.mixture import BlockClassifier
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.gaussian import GaussianModel
from latentzoo.models.parts.gaussians import MixturePrior
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import Style
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import Data, Rows

_NAMES = {
    "pooled": "A model that learns its own place between LDA and QDA",
    "tied": "Linear discriminant analysis (LDA)",
    "full": "Quadratic discriminant analysis (QDA)",
    "diag": "Naive Bayes",
}


@storable("GaussianClassifier")
class GaussianClassifier(Discriminating, BlockClassifier):
    """LDA, QDA, naive Bayes, and by default a model that learns its own place between LDA and QDA.

    ```text
    y ~ Categorical(pi)        x | y=k ~ Normal(mu_k, Sigma_k)
    pooled: Sigma_k^-1 ~ Wishart(nu, shared / nu), with nu and the shared matrix learnt
    tied: one Sigma        full: unrelated Sigma_k        diag: diagonal Sigma_k
    ```

    The arguments not listed here are as in `LatentClassifier`, with a `MixturePrior` as the prior.

    Args:
        covariance_type: "pooled", "tied" for LDA, "full" for QDA, or "diag" for naive Bayes.
        df: Degrees of freedom for Student-t classes, which resist outliers. None for Gaussian ones.
    """

    def __init__(
        self,
        covariance_type: str = "pooled",
        *,
        df: float | None = None,
        kinds: Kinds = None,
        inference: str = "gibbs",
        prior: MixturePrior | str | None = None,
        priors: OwnPriors | None = None,
        class_prior: Any = None,
        n_init: int = 1,
        max_iter: int = 1000,
        tol: float = 1e-6,
        chains: int = 4,
        draws: int = 500,
        tune: int = 150,
        thin: int | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def statement(self) -> tuple[str, list[str]]:
        return f"{_NAMES[self.covariance_type]}.", super().statement()[1]

    def _style(self) -> Style:
        # Tables would count related columns twice, where one covariance of 0/1 codes allows for them.
        return "linear" if self.covariance_type == "tied" else "tables"

    def _needs_no_matrices(self, rows: Rows) -> bool:
        return self.covariance_type == "diag" and self.df is None and rows.is_complete

    def _build_model(self, data: Data, rng: np.random.Generator) -> GaussianModel:
        return GaussianModel.for_data(data, 1, *self._settings(data))
