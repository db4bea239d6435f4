"""One Gaussian for each class: LDA, QDA, naive Bayes, and the pooled model between the first two.

y ~ Categorical(class_prob)        x | y=k ~ Normal(mean[k], precision[k]^-1)
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Parameters, Variable
from latentzoo.models.parts.block import BlockModel
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows


@storable("GaussianModel")
@dataclass(frozen=True, eq=False)
class GaussianModel(BlockModel):
    """The class means gather round one centre."""

    component_dims = ("category",)
    weight_variables: ClassVar = {"class_prob": Variable(("category",), is_simplex=True)}

    def name_weights(self, cells: Floats) -> Parameters:
        return {"class_prob": cells.sum(axis=1)}

    def cells(self, weights: Any) -> Any:
        return weights["class_prob"][..., None] * self.allowed

    def weight_concentrations(self) -> Parameters:
        return {"class_prob": self.concentration.sum(axis=1)}

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        return np.zeros(len(rows), np.int64)

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        return {"component": (classes, np.arange(len(classes)))}

    def align(self, draws: Parameters) -> Parameters:
        return draws
