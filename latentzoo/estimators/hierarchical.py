"""The hierarchical mixture as a scikit-learn classifier."""

from typing import Any

from latentzoo.arrays import Seed
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.fitting.specs.mixtures import HierarchicalSpec
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.parts.gaussians import MixturePrior
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


@storable("HierarchicalMixtureClassifier")
class HierarchicalMixtureClassifier(GenerativeClassifier):
    """Rows come from local groups, and within a group each class has a Gaussian of its own.

    ```text
    j ~ Categorical(pi)        y | j ~ Categorical(P_j)        x | j, y=k ~ Normal(mu_kj, Sigma_kj)
    mu_kj ~ Normal(centre_j, Sigma_kj / kappa)
    ```

    The arguments not listed here are as in `LatentClassifier`, with a `MixturePrior` as the prior.

    Args:
        n_components: The number of groups, or "auto".
        algorithm: "joint" fits the whole model. "two-stage" is the published fit, and needs
            `inference="em"`: it finds the groups first, then fits each subgroup with memberships held fixed.
        first_stage: How "two-stage" finds the groups: "supervised" by the common-components model, or
            "unsupervised" by a plain mixture.
        prune: Whether "two-stage" drops the subgroups that have no more rows than there are features.
        covariance_type: "pooled", "tied", "full" or "diag", as in `GaussianClassifier`.
        df: Degrees of freedom for Student-t components, which resist outliers. None for Gaussian ones.

    Attributes:
        n_components_: The number of groups used.
        search_: The cross-validated score of the joint model at every size tried, under "auto".
    """

    _spec_type = HierarchicalSpec

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        algorithm: str = "joint",
        first_stage: str = "supervised",
        prune: bool = True,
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
