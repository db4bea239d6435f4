"""Mixture discriminant analysis as a scikit-learn classifier."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from latentzoo.arguments import check_count
from latentzoo.arrays import Seed
from latentzoo.errors import InputError
from latentzoo.estimators.discriminating import Discriminating
from latentzoo.estimators.mixture import MixtureClassifier
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.discriminant import DiscriminantModel, ReducedRankModel
from latentzoo.models.parts.gaussians import MixturePrior
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import Data

_SIZES = (1, 2, 4, 8, 16)


@storable("MixtureDiscriminantClassifier")
class MixtureDiscriminantClassifier(Discriminating, MixtureClassifier):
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

    rank: int | None

    def __init__(
        self,
        n_components: Any = "auto",
        *,
        rank: int | None = None,
        covariance_type: str = "tied",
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

    def statement(self) -> tuple[str, list[str]]:
        summary, equations = super().statement()
        return summary if self.covariance_type == "tied" else f"{summary.partition(',')[0]}.", equations

    def _check_size(self) -> None:
        sizes = self.n_components
        if isinstance(sizes, Mapping | list | tuple | np.ndarray):
            for size in sizes.values() if isinstance(sizes, Mapping) else sizes:
                check_count("Each entry of n_components", size)
        else:
            super()._check_size()
        if self.rank is not None:
            check_count("rank", self.rank)
            if self.covariance_type != "tied":
                raise InputError('A reduced rank needs one covariance for all. Use covariance_type="tied".')

    def _ladder(self, data: Data) -> Iterable[int]:
        # A sampler gets between modes by way of a spare subclass, and two seldom leave one.
        sizes = [size for size in _SIZES if size != 2 or self.inference != "gibbs" or self.rank]
        enough = [size for size in sizes if size * data.n_classes > (self.rank or 0)]
        return enough or [(self.rank or 0) // data.n_classes + 1]

    def _model(self, data: Data, size: Any) -> DiscriminantModel:
        classes = self.classes_.tolist()
        if isinstance(size, Mapping):
            size = [size[label] for label in classes] if set(size) == set(classes) else []
        if np.ndim(size) and len(size) != len(classes):
            raise InputError(f"n_components must be one number, or one for each of the classes {classes}.")
        if self.rank is None:
            return DiscriminantModel.for_data(data, size, *self._settings(data))
        model = ReducedRankModel.for_data(data, size, *self._settings(data), rank=int(self.rank))
        most = min(data.n_features, model.n_components - 1)
        if self.rank > most:
            raise InputError(
                f"rank={self.rank} is too high: {model.n_components} subclasses with "
                f"n_features={data.n_features} span at most {most} dimensions. "
                "Lower rank, or raise n_components."
            )
        return model
