"""The hierarchical mixture as a scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from latentzoo.arguments import check_choice, check_flag
from latentzoo.arrays import Seed
from latentzoo.errors import InputError
from latentzoo.estimators.mixture import MixtureClassifier
from latentzoo.inference.engines import ENGINES, Engine, Job, run_em
from latentzoo.inference.graphs import OwnPriors
from latentzoo.inference.protocol import Parameters, Posterior, as_draws
from latentzoo.models.common_components import CommonComponentsModel
from latentzoo.models.hierarchical import HierarchicalModel
from latentzoo.models.parts.gaussians import MixturePrior
from latentzoo.numerics.mixtures.two_stage import second_stage
from latentzoo.numerics.partitions import cluster, points, roughly_complete
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import Data


@storable("HierarchicalMixtureClassifier")
class HierarchicalMixtureClassifier(MixtureClassifier):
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

    algorithm: str
    first_stage: str
    prune: bool

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        algorithm: str = "joint",
        first_stage: str = "supervised",
        prune: bool = True,
        covariance_type: str = "pooled",
        df: float | None = None,
        kinds: Kinds = None,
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

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_choice("algorithm", self.algorithm, ("joint", "two-stage"))
        check_choice("first_stage", self.first_stage, ("supervised", "unsupervised"))
        check_flag("prune", self.prune)
        if self.algorithm == "two-stage" and self.inference != "em":
            raise InputError('The two-stage fit has no posterior. Use inference="em", or algorithm="joint".')
        if self.algorithm == "joint" and self.first_stage != "supervised":
            raise InputError('The joint fit has no first stage. Use first_stage with algorithm="two-stage".')

    def _model(self, data: Data, size: Any) -> HierarchicalModel:
        return HierarchicalModel.for_data(data, size, *self._settings(data))

    def _engines(self) -> Mapping[str, Engine]:
        two_stage = isinstance(self.algorithm, str) and self.algorithm == "two-stage"
        return {**ENGINES, "em": Engine("EM", self._run_two_stages)} if two_stage else ENGINES

    def _run_two_stages(self, job: Job) -> Posterior:
        rows = seen = job.table.data.in_memory()
        covariance_type, df, prior = self._settings(rows)
        if self.first_stage == "unsupervised":
            seen = replace(rows, y=np.zeros_like(rows.y), n_classes=1)
            prior = (
                prior if isinstance(prior, str) else replace(prior, concentration=self.model_.alpha.mean())
            )
        groups = CommonComponentsModel.for_data(seen, self.n_components_, covariance_type, df, prior)

        def across_classes(stream: np.random.Generator) -> Parameters:
            # Left to itself, the common-components model would start with groups of one class each.
            complete = roughly_complete(seen.sample)
            partition = cluster(points(complete), complete.weight, groups.n_components, self.init, stream)
            return groups.fitter.from_partition(complete, partition, stream)

        start = across_classes if isinstance(self.init, str) else self._starter(groups, seen)
        first = run_em(
            replace(job, model=groups, table=replace(job.table, data=seen), start=start, merit=None)
        )
        parameters = second_stage(self.model_, rows, groups.mixture(first.draws).first(), self.prune)
        return replace(first, draws=as_draws(parameters))
