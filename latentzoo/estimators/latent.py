"""The latent classification model as a scikit-learn classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from latentzoo.arguments import check_choice, check_count, is_auto
from latentzoo.arrays import Floats, Labels, Seed
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.inference.graphs import OwnPriors
from latentzoo.inference.structure import Sizes, SizeSearch, ladder, short_chain
from latentzoo.models.latent import LatentModel, LatentPrior
from latentzoo.numerics.latent.factors import factor_scores
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import Style
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import Data, Rows

_MOST_FACTORS = 40
_MOST_COMPONENTS = 8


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
        kinds: What each column is. None goes by dtype: text and categories are categorical or ordinal, and
            numbers are continuous. "auto" looks at the numbers too. A dict gives a column "continuous",
            "skewed", "categorical", "ordinal", "floored", "auto", or the list of its levels in order.
        inference: "gibbs" or "nuts" for a posterior, or "em" for its mode.
        prior: A `LatentPrior`, None for the default one, or "flat" for maximum likelihood under EM.
        priors: PyMC priors of your own, which need `inference="nuts"`: for a variable's name, a function of
            `(name, dims)` that makes it, in the table's units. It may make other variables too.
        class_prior: The class shares to predict under, if not those of the training rows.
        init: "kmeans", "random", or a starting component for each row.
        select_by: "log_loss" chooses sizes by held-out log loss, and restarts by EM's objective.
            "accuracy" chooses them by held-out and by training accuracy, as the method's authors did.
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
        search_: The cross-validated score of every size tried, if a size was "auto".
    """

    prior_type = LatentPrior
    _sizes = ("n_factors", "n_components")

    n_factors: int | str
    n_components: int | str
    noise: str

    def __init__(
        self,
        n_factors: int | str = "auto",
        n_components: int | str = 1,
        *,
        noise: str = "tied",
        kinds: Kinds = None,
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
        rows = self.encode(X)[0]
        draws = replace(self.posterior_, draws=self.aligned_draws()).thinned(50)
        blocks = (rows.take(slice(i, i + 200)) for i in range(0, len(rows), 200))
        return np.vstack([factor_scores(self.model_, draws, block) for block in blocks])

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        """Names for the columns of `transform`."""
        self._check_input_features(input_features)
        return np.array([f"factor_{a}" for a in range(self.n_factors_)], dtype=object)

    def _style(self) -> Style:
        return "probit"

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_count("n_factors", self.n_factors, auto=True)
        check_count("n_components", self.n_components, auto=True)
        check_choice("noise", self.noise, ("tied", "untied"))

    def _needs_no_matrices(self, rows: Rows) -> bool:
        return (
            self.n_components == 1 and rows.is_complete and not (rows.layout.tables or rows.layout.has_probit)
        )

    def _build_model(self, data: Data, rng: np.random.Generator) -> LatentModel:
        self._require_room(data)
        prior = self._model_prior()

        def build(rows: Data, sizes: Sizes) -> LatentModel:
            return LatentModel.for_data(
                rows, sizes["n_factors"], sizes["n_components"], self.noise == "tied", prior
            )

        most = min(2 * data.n_features, _MOST_FACTORS)
        factors = list(ladder(1, most)) if is_auto(self.n_factors) else [int(self.n_factors)]
        components = (
            list(ladder(1, _MOST_COMPONENTS)) if is_auto(self.n_components) else [int(self.n_components)]
        )

        def explore(search: SizeSearch) -> None:
            # For each number of components, add factors while that helps; add components while that helps.
            best, failures = np.inf, 0
            for m in components:
                score = search.climb(({"n_factors": q, "n_components": m} for q in factors), patience=3)
                best, failures = min(best, score), 0 if score < best else failures + 1
                if failures == 2:
                    break

        sizes = {"n_factors": factors[0], "n_components": components[0]}
        if is_auto(self.n_factors) or is_auto(self.n_components):
            restarts = 1 if components == [1] else 2
            # Under a probit link, a sweep costs far less than an iteration of EM.
            samples = data.layout.has_probit and self.inference != "em"
            fit = short_chain if samples else self._short_em(restarts, max_iter=40)
            sizes = self._choose_sizes(data, build, fit, explore)
        self.n_factors_, self.n_components_ = sizes["n_factors"], sizes["n_components"]
        return build(data, sizes)
