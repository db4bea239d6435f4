"""The common-components model (Titsias and Likas 2001): all classes draw on one set of components.

y ~ Categorical(class_prob)        m | y=k ~ Categorical(weights[k])
x | m=j ~ Normal(mean[j], precision[j]^-1)
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.alignment import match, reorder
from latentzoo.inference.protocol import Parameters, Variable
from latentzoo.models.parts.block import BlockModel
from latentzoo.models.parts.generative import shares
from latentzoo.numerics.partitions import classes_as_met, cluster, cluster_each_class
from latentzoo.numerics.statistics import roughly_complete
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data, Rows


@storable("CommonComponentsModel")
@dataclass(frozen=True, eq=False)
class CommonComponentsModel(BlockModel):
    """The component means gather round one centre."""

    shares_components = True
    weight_variables: ClassVar = {
        "class_prob": Variable(("category",), is_simplex=True),
        "weights": Variable(("category", "component"), is_simplex=True),
    }

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        return super().coords(classes, features) | {"component": list(range(self.n_components))}

    def name_weights(self, cells: Floats) -> Parameters:
        return {"class_prob": cells.sum(axis=1), "weights": shares(cells)}

    def cells(self, weights: Any) -> Any:
        return weights["class_prob"][..., None] * weights["weights"]

    def weight_concentrations(self) -> Parameters:
        return {"class_prob": self.concentration.sum(axis=1), "weights": self.concentration}

    def initial(self, data: Data, rng: np.random.Generator, method: str = "kmeans") -> Parameters:
        """With under two components a class, a start by class can miss the clusters that classes share."""
        by_class = super().initial(data, rng, method)
        if method == "random" or not data.n_classes <= self.n_components < 2 * data.n_classes:
            return by_class
        rows = roughly_complete(data.sample)
        shared = self.from_partition(rows, cluster(rows.x, rows.weight, self.n_components, method, rng), rng)
        step = self.em_step(rows, 1)
        return max(by_class, shared, key=lambda start: step(start, False)[0])

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        """Each class starts with components of its own if there are enough, the larger classes with more."""
        present = classes_as_met(rows.y)
        if self.n_components < len(present) or method == "random":
            return cluster(rows.x, rows.weight, self.n_components, method, rng)
        own, first = np.zeros((2, rows.n_classes), np.int64)
        own[present], claim = 1, np.sqrt(rows.class_counts[present])
        for _ in range(self.n_components - len(present)):
            own[present[(claim / own[present]).argmax()]] += 1
        first[present] = np.cumsum(own[present]) - own[present]
        return np.asarray(first[rows.y] + cluster_each_class(rows, own, method, rng))

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        return {"component": (list(range(self.n_components)), np.arange(self.n_components))}

    def align(self, draws: Parameters) -> Parameters:
        return reorder(draws, self.variables, "component", match(self.traits(draws))[0])
