"""The hierarchical mixture (Titsias and Likas 2002): local groups, each with its own mix of classes.

    j ~ Categorical(group_prob)        y | j ~ Categorical(class_given_group[j])
    x | j, y=k ~ Normal(mean[k, j], precision[k, j]^-1)

The means of a group gather round that group's centre, which is what makes it a group.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.alignment import match, reorder
from latentzoo.inference.protocol import Parameters, Variable
from latentzoo.models.parts.block import BlockModel
from latentzoo.models.parts.generative import shares
from latentzoo.numerics.partitions import cluster_across_classes
from latentzoo.numerics.row_pass import Components, Statistics
from latentzoo.numerics.statistics import expectation
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows


@storable("HierarchicalModel")
@dataclass(frozen=True, eq=False)
class HierarchicalModel(BlockModel):
    """Component `k * n_groups + j` is class k's subgroup of group j."""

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

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        return super().coords(classes, features) | {"group": list(range(self.n_groups))}

    def name_weights(self, cells: Floats) -> Parameters:
        table = cells.sum(axis=0).reshape(-1, self.n_groups).T
        return {"group_prob": table.sum(axis=1), "class_given_group": shares(table)}

    def cells(self, weights: Any) -> Any:
        table = weights["group_prob"][..., None] * weights["class_given_group"]
        return table[..., self.parent, :].swapaxes(-1, -2) * self.allowed

    def weight_concentrations(self) -> Parameters:
        table = self.concentration.sum(axis=0).reshape(-1, self.n_groups).T
        return {"group_prob": table.sum(axis=1), "class_given_group": table}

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

    def second_stage(self, rows: Rows, groups: Components, prune: bool) -> Parameters:
        """The published fit: with memberships held at those of `groups`, one M step for each subgroup.

        `groups` has a row of weights for each class if the first stage was supervised, else just one.
        Pruning drops a subgroup with fewer rows than p + 1, unless it is its class's largest.
        """
        cells = np.ascontiguousarray(np.broadcast_to(groups.cells, (rows.n_classes, self.n_groups)))
        groups = groups._replace(cells=cells)
        parts = [expectation(rows.take(rows.y == k), groups).statistics for k in range(rows.n_classes)]
        counts = np.array([part.counts.sum(axis=0) for part in parts])
        kept = counts >= np.minimum(rows.n_features + 1 if prune else 0, counts.max(axis=1, keepdims=True))
        weights = shares(counts * kept) * counts.sum(axis=1, keepdims=True)
        used = (kept | (self.n_scales == 1)).ravel()  # a shared covariance still learns from pruned rows
        scatter = np.concatenate([part.scatter for part in parts])
        stats = Statistics(
            self.allowed * counts.ravel() * used,
            np.concatenate([part.mass for part in parts]) * used,
            np.concatenate([part.total for part in parts]) * used[:, None],
            scatter.sum(axis=0, keepdims=True) if self.n_scales == 1 else scatter * used[:, None, None],
        )
        parameters = self.from_statistics(stats)
        for _ in range(0 if self.prior is None else 15):  # only the hyperparameters need iterating
            parameters = self.maximize(stats, parameters, learn=True)
        table = (self.allowed * weights.ravel() + self.concentration) * kept.ravel()
        return parameters | self.name_weights(table / table.sum())
