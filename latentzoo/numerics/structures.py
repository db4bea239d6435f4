"""What the numerics read of a generative model: its sizes, its variables and its predictive form.

Each class in `models/` extends one of these with its graph and its own prior. So the fitters need not import
the models that use them. Nothing here loads Numba.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Coords, Parameters, Variable
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.level_tables import LevelTables
from latentzoo.numerics.scales import Factored
from latentzoo.prior_settings import Flat, PriorSettings
from latentzoo.tables.layout import PLAIN, Layout


class GenerativeStructure:
    """Any model with a mixture form."""

    prior: Any
    layout: Layout

    @property
    def table_dims(self) -> tuple[str, ...]:
        """What has a table of its own for each column of levels."""
        raise NotImplementedError

    @property
    def variables(self) -> dict[str, Variable]:
        raise NotImplementedError

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        raise NotImplementedError

    @property
    def slots(self) -> Ints:
        """How many components each class can use."""
        raise NotImplementedError

    @property
    def n_features(self) -> int:
        raise NotImplementedError

    def mixture(self, draws: Parameters) -> Mixture:
        """The draws in the common predictive form."""
        raise NotImplementedError

    @property
    def is_flat(self) -> bool:
        return isinstance(self.prior, str)

    @cached_property
    def alpha(self) -> Floats:
        """The Dirichlet weight of each class."""
        return np.zeros(len(self.slots)) + (0.0 if self.is_flat else self.prior.concentration)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        coords = self.coords([0] * len(self.slots), [""] * self.n_features)
        return {name: variable.shape(coords) for name, variable in self.variables.items()}

    @cached_property
    def tables(self) -> LevelTables:
        coords = self.coords([0] * len(self.slots), [])
        shape = tuple(len(coords[dim]) for dim in self.table_dims)
        return LevelTables(self.layout, shape, 0.0 if self.is_flat else self.prior.level_rows)

    @cached_property
    def table_variables(self) -> dict[str, Variable]:
        """Those of the tables of level probabilities."""
        has_strength = self.layout.tables and self.tables.level_rows
        strength = {"level_strength": Variable(("table",), is_hyperparameter=True)} if has_strength else {}
        return strength | {
            f"table_{column.name}": Variable((*self.table_dims, f"{column.name}_level"), is_simplex=True)
            for column in self.layout.tables
        }


@dataclass(frozen=True, eq=False)
class BlockStructure(GenerativeStructure):
    """Conjugate Gaussian components, with their sizes and prior settled for one table.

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
    prior: PriorSettings | Flat
    dof: float
    scatter: Floats
    tie_scatter: Floats
    layout: Layout = field(default=PLAIN, kw_only=True)

    shares_components: ClassVar[bool] = False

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
    def concentration(self) -> Floats:
        """The Dirichlet prior of the (class, component) table."""
        return np.asarray(self.allowed / self.sizes[:, None] * self.alpha[:, None])


@dataclass(frozen=True, eq=False)
class LatentStructure(GenerativeStructure):
    """The latent classification model, with its sizes and prior settled for one table."""

    n_classes: int
    n_factors: int
    n_components: int
    tied: bool
    prior: PriorSettings | Flat
    noise_scale: Floats
    layout: Layout = field(default=PLAIN, kw_only=True)

    @property
    def is_linear(self) -> bool:
        return self.n_components == 1

    @property
    def has_offset(self) -> bool:
        """Standardising centres a number, but not a latent value."""
        return not self.is_linear or self.layout.has_probit

    @property
    def slots(self) -> Ints:
        return np.full(self.n_classes, self.n_components)

    @property
    def n_features(self) -> int:
        return len(self.noise_scale)

    def components(self, draws: Parameters) -> Factored:
        n_draws, n_features = len(draws["loadings"]), self.n_features
        loadings = draws["loadings"].reshape(n_draws, self.n_components, n_features, self.n_factors)
        mean = (draws["factor_mean"][:, None] @ loadings.swapaxes(2, 3)).swapaxes(1, 2)
        if self.has_offset:
            mean = mean + draws["offset"].reshape(n_draws, 1, self.n_components, n_features)
        return Factored(
            mean.reshape(n_draws, self.n_classes * self.n_components, n_features),
            loadings,
            np.repeat(draws["factor_variance"], self.n_components, axis=1),
            draws["noise_variance"].reshape(n_draws, 1 if self.tied else self.n_components, n_features),
        )
