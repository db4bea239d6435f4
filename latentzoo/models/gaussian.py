"""One Gaussian for each class: LDA, QDA, naive Bayes, and the pooled model between the first two.

    y ~ Categorical(class_prob)
    x | y=k ~ Normal(mean[k], precision[k]^-1)
    level | y=k ~ Categorical(table[k])        for each categorical column; LDA puts 0/1 codes in x instead

The means gather round one centre. `parts/gaussians.py` has the prior of the means and the precisions, and
`parts/tables.py` that of the tables.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Distribution, Parameters, Table, Variable
from latentzoo.models.parts.block import BlockModel
from latentzoo.models.parts.gaussians import gaussians, tails
from latentzoo.models.parts.observed import Marginal
from latentzoo.models.parts.tables import level_tables, observe_levels
from latentzoo.numerics import densities
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows


@storable("GaussianModel")
@dataclass(frozen=True, eq=False)
class GaussianModel(BlockModel):
    """Component k is class k's only one."""

    def graph(self, table: Table) -> Marginal:
        import pymc as pm

        class_prob = pm.Dirichlet("class_prob", self.alpha, dims="category")
        centre = pm.Normal("centre", table.location, self.numbers.centre_sd * table.scale, dims="feature")
        mean, chol = gaussians(self, table, around=centre, dims=("category",))
        tables = level_tables(self.tables, dims=("category",))

        marginal = Marginal.by_class(
            (len(self.sizes), 1, self.n_features), class_prob, mean, chol, self.df, tables
        )
        if table.latents:
            y = pm.Categorical("y", class_prob, observed=table.y, dims="obs")
            spread = tails(self.df) * chol[y]
            pm.MvNormal("x", mean[y], chol=spread, observed=table.x, dims=("obs", "feature"))
            observe_levels(table, [each[y] for each in tables])
            pm.Deterministic("m", y, dims="obs")  # the row's component
        else:
            marginal.observe(table)
        return marginal

    # The same model in NumPy, for EM, Gibbs and prediction.

    component_dims = ("category",)
    weight_variables: ClassVar = {"class_prob": Variable(("category",), is_simplex=True)}

    def weight_terms(self) -> Iterator[tuple[str, Distribution]]:
        yield "class_prob", densities.Dirichlet(self.alpha)

    def masses(self, weights: Parameters) -> Floats:
        return weights["class_prob"]

    def name_weights(self, cells: Floats) -> Parameters:
        return {"class_prob": cells.sum(axis=1)}

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        return np.zeros(len(rows), np.int64)

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        return {"component": (classes, np.arange(len(classes)))}
