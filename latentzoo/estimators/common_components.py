"""The common-components model as a scikit-learn classifier."""

from typing import Any

from latentzoo.arrays import Seed
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.fitting.specs.mixtures import CommonComponentsSpec
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.parts.gaussians import MixturePrior
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


@storable("CommonComponentsClassifier")
class CommonComponentsClassifier(GenerativeClassifier):
    """All classes draw on one set of Gaussian components, each class with its own weights.

    ```text
    y ~ Categorical(pi)        m | y=k ~ Categorical(w_k)        x | m=j ~ Normal(mu_j, Sigma_j)
    ```

    The arguments not listed here are as in `LatentClassifier`, with a `MixturePrior` as the prior.

    Args:
        n_components: The number of components, or "auto", which tries multiples of the number of classes.
            With fewer components than classes, the model cannot tell them all apart.
        covariance_type: "pooled", "tied", "full" or "diag", as in `GaussianClassifier`.
        df: Degrees of freedom for Student-t components, which resist outliers. None for Gaussian ones.

    Attributes:
        n_components_: The number of components used.
        search_: The cross-validated score of every size tried, under "auto".
    """

    _spec_type = CommonComponentsSpec

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        covariance_type: str = "pooled",
        df: float | None = None,
        kinds: Kinds = "auto",
        inference: str = "gibbs",
        prior: MixturePrior | str | None = None,
        priors: OwnPriors | None = None,
        class_prior: Any = None,
        init: Any = "kmeans",
        select_by: str = "log_loss",
        n_init: int = 3,
        max_iter: int = 1000,
        tol: float = 1e-6,
        chains: int = 4,
        draws: int = 250,
        tune: int = 150,
        thin: int | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())
