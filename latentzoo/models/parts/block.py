"""A classifier made of conjugate Gaussian components. Each model says how they are mixed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Variable
from latentzoo.models.parts.gaussians import MixturePrior, gaussian_terms, top_level
from latentzoo.models.parts.generative import GenerativeModel
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.scales import Dense, Factored
from latentzoo.prior_settings import Flat
from latentzoo.tables.rows import Data

if TYPE_CHECKING:
    from latentzoo.numerics.mixtures.fitting import BlockFitter


@dataclass(frozen=True, eq=False)
class BlockModel(GenerativeModel):
    """The sizes and the prior, settled for one table.

    Attributes:
        sizes: How many components each class can use.
        covariance_type: Which of the block's priors the precisions have.
        df: The degrees of freedom of Student-t components, or None for Gaussian ones.
        prior: The numbers that the user may set.
        dof: Those of the top-level Wishart, which come from the table.
        scatter: Likewise its inverse scale.
        tie_scatter: For each feature, what its tied values add to a pooled component's inverse scale.
    """

    sizes: Ints
    covariance_type: str
    df: float | None
    prior: MixturePrior | Flat
    dof: float
    scatter: Floats
    tie_scatter: Floats

    weight_variables: ClassVar[dict[str, Variable]]
    component_dims: ClassVar[tuple[str, ...]] = ("component",)
    centre_dims: ClassVar[tuple[str, ...]] = ()
    shares_components: ClassVar[bool] = False

    @classmethod
    def for_data(
        cls,
        data: Data,
        sizes: Any,
        covariance_type: str,
        df: float | None,
        prior: MixturePrior | Flat,
        **own: Any,
    ) -> Self:
        """The model with its covariance prior scaled to the data."""
        sizes, df = np.zeros(data.n_classes, np.int64) + sizes, None if df is None else float(df)
        if isinstance(prior, str):
            p = data.n_features
            return cls(sizes, covariance_type, df, prior, 0.0, np.eye(p), np.zeros(p), **own)
        n_scales = 1 if covariance_type == "tied" else sizes[0] if cls.shares_components else sizes.sum()
        return cls(
            sizes, covariance_type, df, prior, *top_level(data, covariance_type, n_scales, prior), **own
        )

    # How a model mixes.

    @property
    def parent(self) -> Ints:
        """The centre that each component gathers round."""
        return np.zeros(self.n_components, np.int64)

    def cells(self, weights: Parameters) -> Floats:
        """The joint probability of (class, component) from the weight variables, with leading axes kept."""
        raise NotImplementedError

    def name_weights(self, cells: Floats) -> Parameters:
        """The reverse."""
        raise NotImplementedError

    def weight_terms(self) -> Iterator[tuple[str, Distribution]]:
        """The prior of each weight variable."""
        raise NotImplementedError

    # What follows from that.

    @property
    def slots(self) -> Ints:
        return self.sizes

    @cached_property
    def choices(self) -> Ints:
        """(class, slot): the components that each class can use."""
        first = 0 * self.sizes if self.shares_components else np.cumsum(self.sizes) - self.sizes
        return np.asarray(first[:, None] + np.minimum(np.arange(self.sizes.max()), self.sizes[:, None] - 1))

    @cached_property
    def allowed(self) -> Floats:
        """(class, component): 1 where the class can use the component."""
        return np.asarray(np.eye(self.choices.max() + 1)[self.choices].max(axis=1))

    @property
    def n_components(self) -> int:
        return int(self.allowed.shape[1])

    @property
    def n_scales(self) -> int:
        return 1 if self.covariance_type == "tied" else self.n_components

    @property
    def n_features(self) -> int:
        return len(self.scatter)

    @cached_property
    def numbers(self) -> MixturePrior:
        """The prior, or under maximum likelihood placeholders for it."""
        return MixturePrior() if isinstance(self.prior, str) else self.prior

    @cached_property
    def concentration(self) -> Floats:
        """The Dirichlet prior of the (class, component) table."""
        return np.asarray(self.allowed / self.sizes[:, None] * self.alpha[:, None])

    @cached_property
    def variables(self) -> dict[str, Variable]:
        matrix = ("feature",) if self.covariance_type == "diag" else ("feature", "feature_bis")
        each = () if self.covariance_type == "tied" else self.component_dims
        variables = self.weight_variables | {
            "mean": Variable((*self.component_dims, "feature"), power=1, is_location=True),
            "precision": Variable((*each, *matrix), power=-2 // len(matrix)),
        }
        if not self.is_flat:
            variables["centre"] = Variable((*self.centre_dims, "feature"), power=1, is_location=True)
            variables["shrinkage"] = Variable((), is_hyperparameter=True)
            if self.covariance_type == "pooled":
                variables["shared_precision"] = Variable(matrix, power=-1, is_hyperparameter=True)
                variables["pooling"] = Variable((), is_hyperparameter=True)
        return variables

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        return {"category": classes, "feature": features, "feature_bis": features}

    def prior_terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        yield from self.weight_terms()
        yield from gaussian_terms(self, values)

    def mixture(self, draws: Parameters) -> Mixture:
        n_draws, p = len(draws["mean"]), len(self.scatter)
        mean = draws["mean"].reshape(n_draws, -1, p)
        if self.covariance_type != "diag":
            return Mixture(
                self.cells(draws), Dense(mean, draws["precision"].reshape(n_draws, -1, p, p)), self.df
            )
        no_loadings, no_factors = np.empty((n_draws, 1, p, 0)), np.empty((*mean.shape[:2], 0))
        diagonal = Factored(mean, no_loadings, no_factors, 1 / draws["precision"].reshape(mean.shape))
        return Mixture(self.cells(draws), diagonal, self.df)

    def traits(self, draws: Parameters) -> Floats:
        """(draw, component, trait): what tells the components apart. Empty ones are all alike."""
        cells = self.cells(draws)
        mean = draws["mean"].reshape(len(cells), self.n_components, -1)
        weight = np.sqrt(cells.sum(axis=1))[..., None]
        return np.concatenate([weight * mean, 2 * np.sqrt(cells).swapaxes(1, 2)], axis=2)

    @cached_property
    def fitter(self) -> "BlockFitter[Any]":
        from latentzoo.numerics.mixtures.fitting import BlockFitter

        return BlockFitter(self)
