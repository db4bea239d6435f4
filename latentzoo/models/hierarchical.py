"""The hierarchical mixture (Titsias and Likas 2002): local groups, each with its own mix of classes.

    j ~ Categorical(group_prob)
    y | j ~ Categorical(class_given_group[j])
    x | j, y=k ~ Normal(mean[k, j], precision[k, j]^-1)
    level | j, y=k ~ Categorical(table[k, j])        for each categorical column

The means of a group gather round that group's centre, which is what makes it a group.
`parts/gaussians.py` has the prior of the means and the precisions, and `parts/tables.py` that of the tables.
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
from latentzoo.numerics.partitions import cluster_across_classes
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows


@storable("HierarchicalModel")
@dataclass(frozen=True, eq=False)
class HierarchicalModel(BlockModel):
    """Component `k * n_groups + j` is class k's subgroup of group j."""

    def graph(self, table: Table) -> Marginal:
        import pymc as pm

        each, centre_sd = self.alpha / self.n_groups, self.numbers.centre_sd * table.scale
        group_prob = pm.Dirichlet("group_prob", np.full(self.n_groups, each.sum()), dims="group")
        class_given_group = pm.Dirichlet("class_given_group", each, dims=("group", "category"))
        centre = pm.Normal("centre", table.location, centre_sd, dims=("group", "feature"))
        mean, chol = gaussians(self, table, around=centre, dims=("category", "group"))
        tables = level_tables(self.tables, dims=("category", "group"))

        joint = group_prob * class_given_group.T
        marginal = Marginal.by_class(
            (*self.tables.shape, self.n_features), joint, mean, chol, self.df, tables
        )
        if table.latents:
            j = pm.Categorical("j", group_prob, dims="obs")
            y = pm.Categorical("y", class_given_group[j], observed=table.y, dims="obs")
            spread = tails(self.df) * chol[y, j]
            pm.MvNormal("x", mean[y, j], chol=spread, observed=table.x, dims=("obs", "feature"))
            observe_levels(table, [each[y, j] for each in tables])
            pm.Deterministic("m", y * self.n_groups + j, dims="obs")  # the row's component
        else:
            marginal.observe(table)  # with j summed out
        return marginal

    # The same model in NumPy, for EM, Gibbs and prediction.

    arbitrary_dims = ("group",)
    component_dims = ("category", "group")
    centre_dims = ("group",)
    weight_variables: ClassVar = {
        "group_prob": Variable(("group",), is_simplex=True),
        "class_given_group": Variable(("group", "category"), is_simplex=True),
    }

    @property
    def n_groups(self) -> int:
        return int(self.sizes[0])

    @property
    def parent(self) -> Ints:
        return np.arange(self.n_components) % self.n_groups

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        return super().coords(classes, features) | {"group": list(range(self.n_groups))}

    def weight_terms(self) -> Iterator[tuple[str, Distribution]]:
        yield "group_prob", densities.Dirichlet(self.alpha.sum() / self.n_groups)
        yield "class_given_group", densities.Dirichlet(self.alpha / self.n_groups)

    def masses(self, weights: Parameters) -> Floats:
        table = weights["group_prob"][..., None] * weights["class_given_group"]
        return table.swapaxes(-1, -2).reshape(*table.shape[:-2], -1)

    def name_weights(self, cells: Floats) -> Parameters:
        table = cells.sum(axis=0).reshape(-1, self.n_groups).T
        return {"group_prob": table.sum(axis=1), "class_given_group": shares(table)}

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        return cluster_across_classes(rows, self.n_groups, method, rng)

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        subgroups = [(label, j) for label in classes for j in range(self.n_groups)]
        groups = list(range(self.n_groups))
        return {"component": (subgroups, np.arange(self.n_components)), "group": (groups, self.parent)}

    def align(self, draws: Parameters) -> Parameters:
        traits = self.traits(draws)
        by_group = traits.reshape(len(traits), len(self.sizes), self.n_groups, -1).swapaxes(1, 2)
        return reorder(draws, self.variables, "group", match(by_group.reshape(*by_group.shape[:2], -1))[0])

    def align_components(self, aligned: Parameters) -> Parameters:
        """The draws may agree on each class's subclasses, and not on which of them share a group."""
        shape = (len(aligned["group_prob"]), len(self.sizes), self.n_groups)
        by_class = self.traits(aligned).reshape(*shape, -1).swapaxes(0, 1)
        order = np.stack([match(own, reference=own.mean(axis=0))[0] for own in by_class], axis=1)
        each = np.arange(shape[0])[:, None, None], np.arange(shape[1])[:, None], order
        own = [name for name, variable in self.variables.items() if variable.dims[:2] == self.component_dims]
        joint = self.masses(aligned).reshape(shape)[each].swapaxes(1, 2)
        weights = {"group_prob": joint.sum(axis=2), "class_given_group": shares(joint)}
        return aligned | {name: aligned[name][each] for name in own} | weights
