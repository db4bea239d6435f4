"""A classifier made of conjugate Gaussian components. Each model says how they are mixed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Variable
from latentzoo.models.parts.gaussians import MixturePrior, gaussian_terms, prior_numbers, top_level
from latentzoo.models.parts.generative import GenerativeModel
from latentzoo.models.parts.tables import table_coords, table_terms
from latentzoo.numerics.form import Mixture
from latentzoo.numerics.scales import Dense, Factored
from latentzoo.numerics.structures import BlockStructure
from latentzoo.prior_settings import Flat
from latentzoo.tables.rows import Data

if TYPE_CHECKING:
    from latentzoo.numerics.mixtures.conjugate import BlockPrior
    from latentzoo.numerics.mixtures.fitting import BlockFitter


@dataclass(frozen=True, eq=False)
class BlockModel(BlockStructure, GenerativeModel):
    """Adds the prior's numbers, the named variables and the predictive form to the sizes."""

    prior: MixturePrior | Flat

    weight_variables: ClassVar[dict[str, Variable]]
    component_dims: ClassVar[tuple[str, ...]] = ("component",)
    centre_dims: ClassVar[tuple[str, ...]] = ()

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
            unused = (np.ones if covariance_type == "diag" else np.eye)(data.n_features)
            return cls(sizes, covariance_type, df, prior, 0.0, unused, np.zeros(len(unused)), **own)
        n_scales = 1 if covariance_type == "tied" else sizes[0] if cls.shares_components else sizes.sum()
        return cls(
            sizes, covariance_type, df, prior, *top_level(data, covariance_type, n_scales, prior), **own
        )

    def weight_terms(self) -> Iterator[tuple[str, Distribution]]:
        """The prior of each weight variable."""
        raise NotImplementedError

    @cached_property
    def numbers(self) -> MixturePrior:
        return prior_numbers(self)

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

    def block_prior(self) -> "BlockPrior":
        """The prior as the kernels take it."""
        from latentzoo.numerics.mixtures.conjugate import KINDS, BlockPrior

        prior = self.numbers
        return BlockPrior(
            KINDS[self.covariance_type],
            self.parent,
            self.dof,
            np.ascontiguousarray(self.scatter),
            self.tie_scatter,
            float(np.log(prior.pooling * max(self.n_features, 1))),
            float(prior.pooling_log_sd),
            1 / prior.shrinkage,
            prior.centre_sd**-2.0,
        )

    @cached_property
    def fitter(self) -> "BlockFitter":
        from latentzoo.numerics.mixtures.diagonal import DiagonalFitter
        from latentzoo.numerics.mixtures.fitting import BlockFitter

        return (DiagonalFitter if self.covariance_type == "diag" else BlockFitter)(self, self.block_prior())
