"""The common-components model as a scikit-learn classifier."""

from collections.abc import Iterable
from typing import Any

from latentzoo.arrays import Seed
from latentzoo.estimators.mixture import SIZES_PER_CLASS, MixtureClassifier
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.common_components import CommonComponentsModel
from latentzoo.models.parts.gaussians import MixturePrior
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import Data

_SIZES_FOR_SAMPLING, _SIZE_FOR_LONG_TABLES = (1, 2, 12), 20
_ROWS_A_COMPONENT = 25
_MOST_NUMBERS_PER_DRAW = 60_000


@storable("CommonComponentsClassifier")
class CommonComponentsClassifier(MixtureClassifier):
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

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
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

    def _ladder(self, data: Data) -> Iterable[int]:
        # EM keeps the classes on components of their own, so it is content with few. A sampler lets them
        # share, and most tables then need plenty to spare; but each draw keeps a matrix for every one.
        if self.inference == "em":
            return [size * data.n_classes for size in SIZES_PER_CLASS]
        room = _MOST_NUMBERS_PER_DRAW // (data.n_classes * max(data.n_features, 1) ** 2)
        is_long = data.total_weight >= _ROWS_A_COMPONENT * _SIZE_FOR_LONG_TABLES * data.n_classes
        sizes = [*_SIZES_FOR_SAMPLING, *[_SIZE_FOR_LONG_TABLES] * is_long]
        return sorted({data.n_classes * min(size, max(room, 3)) for size in sizes})

    def _tolerance(self) -> dict[str, float]:
        # Quick fits flatter few components, which the classes have not begun to share.
        return super()._tolerance() if self.inference == "em" else {"slack": 0.008}

    def _model(self, data: Data, size: Any) -> CommonComponentsModel:
        return CommonComponentsModel.for_data(data, size, *self._settings(data))
