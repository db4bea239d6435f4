"""A classifier made of conjugate Gaussian components. Each model says how they are mixed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Variable
from latentzoo.models.parts.gaussians import MixturePrior, gaussian_terms, top_level
from latentzoo.models.parts.generative import GenerativeModel
from latentzoo.models.parts.tables import table_coords, table_terms
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.scales import Dense, Factored
from latentzoo.prior_settings import Flat
from latentzoo.tables.layout import PLAIN, Layout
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
        scatter: Likewise its inverse scale, or just the diagonal if the covariances are diagonal.
        tie_scatter: For each feature, what its tied values add to a pooled component's inverse scale.
        layout: The columns that are not plain numbers.
    """

    sizes: Ints
    covariance_type: str
    df: float | None
    prior: MixturePrior | Flat
    dof: float
    scatter: Floats
    tie_scatter: Floats
    layout: Layout = field(default=PLAIN, kw_only=True)

    weight_variables: ClassVar[dict[str, Variable]]
    component_dims: ClassVar[tuple[str, ...]] = ("component",)
    centre_dims: ClassVar[tuple[str, ...]] = ()
    shares_components: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.covariance_type == "diag" and self.scatter.ndim == 2:  # as in older saved files
            object.__setattr__(self, "scatter", np.diag(self.scatter).copy())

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
        own["layout"] = data.layout
        if not data.n_features:  # there is no Gaussian part, and this is the cheapest to carry empty
            covariance_type, df = "tied", None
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

    def masses(self, weights: Parameters) -> Floats:
        """(..., component): each one's probability. A model whose classes share components gives `cells`."""
        raise NotImplementedError

    def cells(self, weights: Parameters) -> Floats:
        """(..., class, component): their joint probability."""
        return self.masses(weights)[..., None, :] * self.allowed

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

    @property
    def table_dims(self) -> tuple[str, ...]:
        return self.component_dims

    @cached_property
    def variables(self) -> dict[str, Variable]:
        if not self.n_features:
            return self.weight_variables | self.table_variables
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
        return variables | self.table_variables

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        return {"category": classes, "feature": features, "feature_bis": features} | table_coords(self.layout)

    def prior_terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        yield from self.weight_terms()
        yield from gaussian_terms(self, values) if self.n_features else ()
        yield from table_terms(self.tables, values)

    def mixture(self, draws: Parameters) -> Mixture:
        n_draws = len(draws[next(iter(self.weight_variables))])
        tables = self.tables.joined(draws, (n_draws,)) if self.layout.tables else None
        rest = self._gaussians(draws, n_draws), self.df, tables, self.layout
        if self.shares_components:
            return Mixture.of(self.cells(draws), *rest)
        return Mixture(self.masses(draws), self.allowed[None], *rest)

    def _gaussians(self, draws: Parameters, n_draws: int) -> Dense | Factored:
        p, empty = self.n_features, np.empty(0)
        mean = draws.get("mean", empty).reshape(n_draws, self.n_components, p)
        if self.covariance_type != "diag":
            return Dense(mean, draws.get("precision", empty).reshape(n_draws, self.n_scales, p, p))
        no_loadings, no_factors = np.empty((n_draws, 1, p, 0)), np.empty((*mean.shape[:2], 0))
        return Factored(mean, no_loadings, no_factors, 1 / draws["precision"].reshape(mean.shape))

    def traits(self, draws: Parameters) -> Floats:
        """(draw, component, trait): what tells the components apart. Empty ones are all alike."""
        mixture = self.mixture(draws)
        cells = mixture.weights if self.shares_components else mixture.mass[:, None]
        place = mixture.components.mean
        if mixture.tables is not None:
            place = np.concatenate([place, 2 * (mixture.tables - self.layout.shares)], axis=2)
        weight = np.sqrt(cells.sum(axis=1))[..., None]
        return np.concatenate([weight * place, 2 * np.sqrt(cells).swapaxes(1, 2)], axis=2)

    @cached_property
    def fitter(self) -> "BlockFitter[Any]":
        from latentzoo.numerics.mixtures.diagonal import DiagonalFitter
        from latentzoo.numerics.mixtures.fitting import BlockFitter

        return DiagonalFitter(self) if self.covariance_type == "diag" else BlockFitter(self)
