"""The latent classification model as a scikit-learn classifier."""

from typing import Any

from sklearn.base import TransformerMixin

from latentzoo.arrays import Floats, Labels, Seed
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.fitting.specs.latent import LatentSpec
from latentzoo.inference.protocol import OwnPriors
from latentzoo.models.latent import LatentPrior
from latentzoo.queries import axes
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds


@storable("LatentClassifier")
class LatentClassifier(TransformerMixin, GenerativeClassifier):
    """Naive Bayes on latent factors, seen through a factor analyser or a mixture of them.

    ```text
    y ~ Categorical(pi)        m | y=k ~ Categorical(w_k)        z | y=k ~ Normal(mu_k, Gamma_k)
    x | z, m ~ Normal(L_m z + eta_m, Theta_m)                    Gamma_k and Theta_m are diagonal
    ```

    Args:
        n_factors: The length of z, or "auto" to choose it by cross-validation.
        n_components: The number of factor analysers, or "auto". With 1 the model is linear.
        noise: "tied" gives all components one Theta, and "untied" gives each its own.
        kinds: What each column is. "auto" tells from its cells. None takes every number as it is, and so does
            a model with `priors` or `prior="flat"`. A dict gives a column "continuous", "skewed",
            "categorical", "ordinal", "floored", "auto", or the list of its levels in order.
        inference: "gibbs" or "nuts" for a posterior, or "em" for its mode.
        prior: A `LatentPrior`, None for the default one, or "flat" for maximum likelihood under EM.
        priors: PyMC priors of your own, which need `inference="nuts"`: for a variable's name, a function of
            `(name, dims)` that makes it, in the table's units. It may make other variables too.
        class_prior: The class shares to predict under, if not those of the training rows.
        init: "kmeans", "random", or a starting component for each row.
        select_by: "log_loss" chooses sizes by held-out log loss and then density, and restarts by EM's
            objective. "accuracy" chooses them by held-out and by training accuracy, as the method's
            authors did.
        n_init: EM's restarts. Each chain also starts from the best of this many short runs of its own.
        max_iter: The most iterations of one EM run.
        tol: EM stops when an iteration gains less than this per row.
        chains: The number of chains.
        draws: The draws kept from each chain.
        tune: The draws that each chain makes and discards first.
        thin: Gibbs sweeps for each draw. "auto" takes more where they are cheap, and samples again with
            more if the chains disagree.
        random_state: The seed. One seed gives one result, whatever `n_jobs` is.
        n_jobs: Threads for chains, restarts, folds and prediction; -1 for all cores.
        progressbar: Whether to show progress. None shows it on a terminal.

    Attributes:
        n_factors_: The number of factors used.
        n_components_: The number of components used.
        search_: The held-out log loss and log density of every size tried, if a size was "auto".
    """

    _spec_type = LatentSpec

    def __init__(
        self,
        n_factors: int | str = "auto",
        n_components: int | str = 1,
        *,
        noise: str = "tied",
        kinds: Kinds = "auto",
        inference: str = "gibbs",
        prior: LatentPrior | str | None = None,
        priors: OwnPriors | None = None,
        class_prior: Any = None,
        init: Any = "kmeans",
        select_by: str = "log_loss",
        n_init: int = 4,
        max_iter: int = 1000,
        tol: float = 1e-6,
        chains: int = 4,
        draws: int = 500,
        tune: int = 250,
        thin: int | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def transform(self, X: Any) -> Floats:
        """Each row's expected factor scores (row, factor), on the aligned factors of `idata_`."""
        return axes.coordinates(self._fit, X)

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        """Names for the columns of `transform`."""
        return axes.names(self._fit, input_features)
