"""The latent classification model."""

from dataclasses import dataclass

import numpy as np

from latentzoo.arguments import check_choice, check_count, is_auto
from latentzoo.fitting.search import (
    LEAST_DENSITY,
    Sizes,
    SizeSearch,
    best_until_stalled,
    ladder,
    short_chain,
    short_em,
)
from latentzoo.fitting.setup import Setup
from latentzoo.fitting.specs.generative import GenerativeSpec, require_room
from latentzoo.models.latent import LatentModel, LatentPrior
from latentzoo.storage.registry import storable
from latentzoo.tables.coding import Style
from latentzoo.tables.rows import Data
from latentzoo.tables.schema import Schema

_MOST_FACTORS, _ROWS_A_FACTOR = 40, 4
_MOST_COMPONENTS = 8


@storable("LatentSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class LatentSpec(GenerativeSpec):
    title = "LatentClassifier"
    prior_type = LatentPrior

    n_factors: int | str
    n_components: int | str
    noise: str

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n_factors", self.n_factors, auto=True)
        check_count("n_components", self.n_components, auto=True)
        check_choice("noise", self.noise, ("tied", "untied"))

    @property
    def style(self) -> Style:
        return "probit"

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        has_matrices = self.n_components != 1 or bool(data.layout.tables) or data.layout.has_probit
        require_room(data, has_matrices, n_components=self.n_components, n_factors=self.n_factors)
        prior, tied = self.model_prior(schema), self.noise == "tied"

        def build(rows: Data, sizes: Sizes) -> LatentModel:
            return LatentModel.for_data(rows, sizes["n_factors"], sizes["n_components"], tied, prior)

        most = min(2 * data.n_features, int(data.total_weight / _ROWS_A_FACTOR), _MOST_FACTORS)
        factors = list(ladder(1, most)) if is_auto(self.n_factors) else [int(self.n_factors)]
        components = (
            list(ladder(1, _MOST_COMPONENTS)) if is_auto(self.n_components) else [int(self.n_components)]
        )

        def explore(search: SizeSearch) -> None:
            # For each number of components, add factors while that helps; add components while that helps.
            ladders = ([{"n_factors": q, "n_components": m} for q in factors] for m in components)
            best_until_stalled(map(search.climb, ladders), patience=2)

        sizes, search = {"n_factors": factors[0], "n_components": components[0]}, None
        if is_auto(self.n_factors) or is_auto(self.n_components):
            # Under a probit link, a sweep costs far less than an iteration of EM.
            samples = data.layout.has_probit and self.inference != "em"
            fit = short_chain if samples else short_em(self, max_iter=40)
            sizes, search = self.choose_sizes(data, build, fit, explore, LEAST_DENSITY)
        return Setup(spec=self, schema=schema, model=build(data, sizes), sizes=sizes, search=search)

    def statement(self, model: LatentModel) -> tuple[str, list[str]]:
        prior = ["y ~ Categorical(pi)", "z | y=k ~ Normal(mu_k, Gamma_k)"]
        if model.n_components == 1:
            features = f"x | z ~ Normal(L z{' + eta' * model.has_offset}, Theta)"
            summary = "Naive Bayes on latent factors, seen through a factor analyser."
            return summary, [*prior, features, "Gamma_k and Theta are diagonal"]
        noise = "Theta" if model.tied else "Theta_m"
        features = f"x | z, m ~ Normal(L_m z + eta_m, {noise})"
        summary = "Naive Bayes on latent factors, seen through a mixture of factor analysers."
        return summary, [*prior, "m | y=k ~ Categorical(w_k)", features, f"Gamma_k and {noise} are diagonal"]
