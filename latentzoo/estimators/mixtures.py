"""The Gaussian classifier and the three mixtures."""

from typing import Any

from sklearn.base import TransformerMixin

from latentzoo.arrays import Floats, Labels, Seed
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.fitting.specs.gaussian import GaussianSpec
from latentzoo.fitting.specs.mixtures import CommonComponentsSpec, DiscriminantSpec, HierarchicalSpec
from latentzoo.inference.protocol import OwnPriors
from latentzoo.models.parts.gaussians import MixturePrior
from latentzoo.queries import axes
from latentzoo.queries.estimate import Estimate
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


class Discriminating(TransformerMixin, GenerativeClassifier):
    """Fisher's axes: those along which the components' means differ most, against their average spread."""

    def transform(self, X: Any) -> Floats:
        """Discriminant coordinates (row, axis), strongest first, with unit variance within a component.

        A missing cell enters at its expected value. Categories that have tables have no coordinates.
        """
        return axes.coordinates(self._fit, X)

    def discriminants(self, ci_prob: float = 0.9, *, standardize: bool = False) -> Estimate:
        """The coefficients (feature, axis) of `transform`, per unit of each column after any power.

        `standardize` gives them per standard deviation of the column; a level's stays per unit.
        Axes of nearly equal strength turn into one another between draws, and so have wide intervals.
        """
        return axes.discriminants(self._fit, ci_prob, standardize)

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        """Names for the columns of `transform`."""
        return axes.names(self._fit, input_features)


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
        covariance_type: "pooled", "tied" for LDA, "full" for QDA, or "diag" for naive Bayes. All but "tied"
            take each categorical column as independent of the rest within a class. So "auto" is "pooled" on
            numbers, and with categories chooses between that and "tied" by cross-validation.
        df: Degrees of freedom for Student-t classes, which resist outliers. None for Gaussian ones.

    Attributes:
        covariance_type_: The one in use.
        search_: The cross-validated score of each, if "auto" had to choose.
    """

    _spec_type = GaussianSpec

    def __init__(
        self,
        covariance_type: str = "auto",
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


@storable("CommonComponentsClassifier")
class CommonComponentsClassifier(GenerativeClassifier):
    """All classes draw on one set of Gaussian components, each class with its own weights.

    ```text
    y ~ Categorical(pi)        m | y=k ~ Categorical(w_k)        x | m=j ~ Normal(mu_j, Sigma_j)
    ```

    The arguments not listed here are as in `LatentClassifier`, with a `MixturePrior` as the prior.

    Args:
        n_components: The number of components, or "auto" to choose it by cross-validation.
            With fewer components than classes, the model cannot tell them all apart.
        covariance_type: "pooled", "tied", "full" or "diag", as in `GaussianClassifier`.
        df: Degrees of freedom for Student-t components, which resist outliers. None for Gaussian ones.

    Attributes:
        n_components_: The number of components used.
        search_: The held-out log loss and log density of every size tried, under "auto".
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
        search_: The held-out log loss and log density of the joint model at every size tried, under "auto".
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
        search_: The held-out log loss and log density of every size tried, under "auto".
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
