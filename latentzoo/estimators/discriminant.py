"""Mixture discriminant analysis as a scikit-learn classifier."""

from typing import Any

from latentzoo.arrays import Seed
from latentzoo.estimators.discriminating import Discriminating
from latentzoo.fitting.specs.mixtures import DiscriminantSpec
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.parts.gaussians import MixturePrior
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


@storable("MixtureDiscriminantClassifier")
class MixtureDiscriminantClassifier(Discriminating):
    """Each class is a mixture of subclasses, and all of them share one covariance.

    ```text
    y ~ Categorical(pi)        s | y=k ~ Categorical(w_k)        x | s ~ Normal(mu_s, Sigma)
    mu_s = m + A c_s, with A of size p x rank, if a rank is given
    ```

    The arguments not listed here are as in `LatentClassifier`, with a `MixturePrior` as the prior.

    Args:
        n_components: Subclasses in each class: one number, a sequence in the order of `classes_`, a dict by
            label, or "auto".
        rank: The dimension of the subspace that holds the subclass means. None leaves them free.
        covariance_type: "tied" as above. "pooled", "full" and "diag" give each subclass its own.
        df: Degrees of freedom for Student-t subclasses, which resist outliers. None for Gaussian ones.

    Attributes:
        n_components_: The number of subclasses used.
        search_: The cross-validated score of every size tried, under "auto".
    """

    _spec_type = DiscriminantSpec

    def __init__(
        self,
        n_components: Any = "auto",
        *,
        rank: int | None = None,
        covariance_type: str = "tied",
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
