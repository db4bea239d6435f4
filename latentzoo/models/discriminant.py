"""Mixture discriminant analysis (Hastie and Tibshirani 1996): each class has subclasses of its own.

    y ~ Categorical(the sum of each class's weights)
    m | y=k ~ Categorical(the weights of class k's subclasses, over their sum)
    x | m ~ Normal(mean[m], precision^-1)
    level | m ~ Categorical(table[m])        for each categorical column

The means gather round their class's centre, with the prior in `parts/gaussians.py`. Under a reduced rank
they lie in a subspace instead:

    mean[m] = centre + coordinates[m] directions
    coordinates[m] ~ Normal(0, I)        each direction ~ Normal(0, (kappa precision)^-1)
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.alignment import match, reorder
from latentzoo.inference.priors import Derived
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Table, Variable
from latentzoo.models.parts.block import BlockModel
from latentzoo.models.parts.gaussians import covariances, gaussians, tails
from latentzoo.models.parts.observed import Marginal
from latentzoo.models.parts.tables import level_tables, observe_levels, table_terms
from latentzoo.numerics import densities
from latentzoo.numerics.discriminants import as_canonical_variates
from latentzoo.numerics.partitions import cluster_each_class
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows

if TYPE_CHECKING:
    from latentzoo.numerics.mixtures.reduced_rank import ReducedRankFitter

_REACH = 3.0  # a direction's prior length, in standard deviations within a subclass


@storable("DiscriminantModel")
@dataclass(frozen=True, eq=False)
class DiscriminantModel(BlockModel):
    """The subclasses are numbered through, class by class. `owner` gives the class of each."""

    def graph(self, table: Table) -> Marginal:
        import pymc as pm

        weights = pm.Dirichlet("weights", (self.alpha / self.sizes)[self.owner], dims="component")
        mean, chol = self.subclasses(table)
        tables = level_tables(self.tables, dims=("component",))

        joint = weights * (self.owner == np.arange(len(self.sizes))[:, None])
        marginal = Marginal(joint, mean, chol, self.df, tables, one_each=bool(self.sizes.max() == 1))
        if table.latents:
            class_prob = joint.sum(axis=1)
            y = pm.Categorical("y", class_prob, observed=table.y, dims="obs")
            m = pm.Categorical("m", (joint / class_prob[:, None])[y], dims="obs")
            spread = tails(self.df) * chol[m]
            pm.MvNormal("x", mean[m], chol=spread, observed=table.x, dims=("obs", "feature"))
            observe_levels(table, [each[m] for each in tables])
        else:
            marginal.observe(table)  # with m summed out
        return marginal

    def subclasses(self, table: Table) -> tuple[Any, Any]:
        """Add their means and covariances to the graph."""
        import pymc as pm

        centre_sd = self.numbers.centre_sd * table.scale
        centre = pm.Normal("centre", table.location, centre_sd, dims=("category", "feature"))
        return gaussians(self, table, around=centre[self.owner], dims=("component",))

    # The same model in NumPy, for EM, Gibbs and prediction.

    centre_dims: ClassVar[tuple[str, ...]] = ("category",)
    arbitrary_dims: ClassVar[tuple[str, ...]] = ("component",)
    weight_variables: ClassVar = {"weights": Variable(("component",), is_simplex=True)}

    @property
    def owner(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def parent(self) -> Ints:
        return self.owner

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        names = [f"{label}/{s}" for label, size in zip(classes, self.sizes, strict=True) for s in range(size)]
        return super().coords(classes, features) | {"component": names}

    def weight_terms(self) -> Iterator[tuple[str, Distribution]]:
        yield "weights", densities.Dirichlet(self.concentration.sum(axis=0))

    def masses(self, weights: Parameters) -> Floats:
        return weights["weights"]

    def name_weights(self, cells: Floats) -> Parameters:
        return {"weights": cells.sum(axis=0)}

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        return cluster_each_class(rows, self.sizes, method, rng)

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        return {"component": (self.coords(classes, [])["component"], np.arange(self.n_components))}

    def align(self, draws: Parameters) -> Parameters:
        traits = self.traits(draws)
        own = [np.flatnonzero(allowed) for allowed in self.allowed]
        order = np.hstack([subclasses[match(traits[:, subclasses])[0]] for subclasses in own])
        return reorder(draws, self.variables, "component", order)


@storable("ReducedRankModel")
@dataclass(frozen=True, eq=False)
class ReducedRankModel(DiscriminantModel):
    """All subclasses share one precision matrix and one centre."""

    rank: int

    def subclasses(self, table: Table) -> tuple[Any, Any]:
        import pymc as pm
        import pytensor.tensor as pt

        chol = covariances(self, table, dims=())
        centre = pm.Normal("centre", table.location, self.numbers.centre_sd * table.scale, dims="feature")
        directions = pm.MvNormal(
            "directions", 0, chol=chol / np.sqrt(self.kappa), dims=("discriminant", "feature")
        )
        coordinates = pm.Normal("coordinates", dims=("component", "discriminant"))
        mean = pm.Deterministic("mean", centre + coordinates @ directions, dims=("component", "feature"))
        return mean, pt.broadcast_to(chol, (*self.shapes["mean"], self.n_features))

    # The same model in NumPy, for EM, Gibbs and prediction.

    centre_dims = ()
    arbitrary_dims = ("component", "discriminant")

    @property
    def parent(self) -> Ints:
        return np.zeros(self.n_components, np.int64)

    @property
    def kappa(self) -> float:
        return self.n_features / _REACH**2

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return (
            self.weight_variables
            | self.table_variables
            | {
                "mean": Variable(("component", "feature"), power=1, is_location=True),
                "precision": Variable(("feature", "feature_bis"), power=-1),
                "centre": Variable(("feature",), power=1, is_location=True),
                "directions": Variable(("discriminant", "feature"), power=1),
                "coordinates": Variable(("component", "discriminant")),
            }
        )

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        return super().coords(classes, features) | {"discriminant": list(range(self.rank))}

    def prior_terms(self, values: Parameters) -> Iterator[tuple[str, Distribution]]:
        yield from self.weight_terms()
        yield "precision", densities.Wishart(self.dof, self.scatter)
        yield "centre", densities.Normal(0, self.numbers.centre_sd)
        yield "directions", densities.CorrelatedNormal(0, self.kappa * values["precision"])
        yield "coordinates", densities.Normal(0, 1)
        yield "mean", Derived(values["centre"] + values["coordinates"] @ values["directions"])
        yield from table_terms(self.tables, values)

    def align(self, draws: Parameters) -> Parameters:
        return as_canonical_variates(super().align(draws))

    @cached_property
    def fitter(self) -> "ReducedRankFitter":
        from latentzoo.numerics.mixtures.reduced_rank import ReducedRankFitter

        return ReducedRankFitter(self, self.block_prior(), self.rank, self.kappa)
