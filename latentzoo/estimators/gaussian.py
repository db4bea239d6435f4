"""One Gaussian for each class, as a scikit-learn classifier."""

from typing import Any

from latentzoo.arrays import Seed
from latentzoo.estimators.discriminating import Discriminating
from latentzoo.fitting.specs.mixtures import GaussianSpec
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.parts.gaussians import MixturePrior
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


@storable("GaussianClassifier")
class GaussianClassifier(Discriminating):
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

    _spec_type = GaussianSpec

    def __init__(
        self,
        covariance_type: str = "pooled",
        *,
        df: float | None = None,
        kinds: Kinds = "auto",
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
