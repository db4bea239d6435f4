"""The common-components model (Titsias and Likas 2001): all classes draw on one set of components.

    y ~ Categorical(class_prob)
    m | y=k ~ Categorical(weights[k])
    x | m ~ Normal(mean[m], precision[m]^-1)
    level | m ~ Categorical(table[m])        for each categorical column

The means gather round one centre. `parts/gaussians.py` has the prior of the means and the precisions, and
`parts/tables.py` that of the tables.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from latentzoo.arrays import Floats, Ints, shares
from latentzoo.inference.alignment import match, reorder
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Table, Variable
from latentzoo.models.parts.block import BlockModel
from latentzoo.models.parts.gaussians import gaussians, tails
from latentzoo.models.parts.observed import Marginal
from latentzoo.models.parts.tables import level_tables, observe_levels
from latentzoo.numerics import densities
from latentzoo.numerics.partitions import cluster, deal_among_classes, points, roughly_complete
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows


@storable("CommonComponentsModel")
@dataclass(frozen=True, eq=False)
class CommonComponentsModel(BlockModel):
    """Every class can use every component."""

    def graph(self, table: Table) -> Marginal:
        import pymc as pm

        each = np.outer(self.alpha, np.ones(self.n_components)) / self.n_components
        class_prob = pm.Dirichlet("class_prob", self.alpha, dims="category")
        weights = pm.Dirichlet("weights", each, dims=("category", "component"))
        centre = pm.Normal("centre", table.location, self.numbers.centre_sd * table.scale, dims="feature")
        mean, chol = gaussians(self, table, around=centre, dims=("component",))
        tables = level_tables(self.tables, dims=("component",))

        marginal = Marginal(class_prob[:, None] * weights, mean, chol, self.df, tables)
        if table.latents:
            y = pm.Categorical("y", class_prob, observed=table.y, dims="obs")
            m = pm.Categorical("m", weights[y], dims="obs")
            spread = tails(self.df) * chol[m]
            pm.MvNormal("x", mean[m], chol=spread, observed=table.x, dims=("obs", "feature"))
            observe_levels(table, [each[m] for each in tables])
        else:
            marginal.observe(table)  # with m summed out
        return marginal

    # The same model in NumPy, for EM, Gibbs and prediction.

    shares_components = True
    arbitrary_dims = ("component",)
    weight_variables: ClassVar = {
        "class_prob": Variable(("category",), is_simplex=True),
        "weights": Variable(("category", "component"), is_simplex=True),
    }

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        return super().coords(classes, features) | {"component": list(range(self.n_components))}

    def weight_terms(self) -> Iterator[tuple[str, Distribution]]:
        yield "class_prob", densities.Dirichlet(self.alpha)
        yield "weights", densities.Dirichlet(self.concentration)

    def cells(self, weights: Parameters) -> Floats:
        return weights["class_prob"][..., None] * weights["weights"]

    def name_weights(self, cells: Floats) -> Parameters:
        return {"class_prob": cells.sum(axis=1), "weights": shares(cells)}

    def initial(self, data: Data, rng: np.random.Generator, method: str = "kmeans") -> Parameters:
        """With under two components a class, a start by class can miss the clusters that classes share."""
        by_class = super().initial(data, rng, method)
        if method == "random" or not data.n_classes <= self.n_components < 2 * data.n_classes:
            return by_class
        rows = roughly_complete(data.sample)
        shared = self.fitter.from_partition(
            rows, cluster(points(rows), rows.weight, self.n_components, method, rng), rng
        )
        step = self.em_step(rows, 1)
        return max(by_class, shared, key=lambda start: step(start, False)[0])

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        return deal_among_classes(rows, self.n_components, method, rng)

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        return {"component": (list(range(self.n_components)), np.arange(self.n_components))}

    def align(self, draws: Parameters) -> Parameters:
        return reorder(draws, self.variables, "component", match(self.traits(draws))[0])
