"""The cumulative logit, or proportional odds model, for classes that have an order.

    P(y <= k) = logistic(cutpoints[k] - sum_b basis_b(x) @ coef_b)
    cutpoints[k] = logit(softmax(intercept)[:k + 1].sum())

The parts b and their priors are those of `regression.py`, with one coefficient where that has one for each
class. So is the prior of `intercept`, which is here the log of the class shares at an average row.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.inference.protocol import Coords, Distribution, Parameters, Variable
from latentzoo.inference.scales import GroupScales
from latentzoo.models.regression import RegressionModel
from latentzoo.numerics.densities import Normal
from latentzoo.numerics.regression.cumulative import CumulativeDensity, class_probabilities, cutpoints
from latentzoo.numerics.regression.density import contrasts
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows

HIGHER = "higher"
"""What the odds are of: a higher class against a lower one, wherever the line between them is drawn."""


@storable("OrdinalModel")
@dataclass(frozen=True, eq=False)
class OrdinalModel(RegressionModel):
    """A `RegressionModel` with the cumulative link."""

    class_dim: ClassVar = "direction"
    standard: ClassVar[Distribution] = Normal(0, 1)

    def standard_graph(self, name: str, dims: tuple[str, str]) -> Any:
        import pymc as pm

        return pm.Normal(name, dims=dims)

    def link_graph(self, intercept: Any, effect: Any) -> dict[str, Any]:
        import pymc as pm
        import pytensor.tensor as pt

        mass = pm.math.exp(intercept)
        log_odds = pm.math.log(pt.cumsum(mass)[:-1] / pt.cumsum(mass[::-1])[-2::-1])
        cuts = pm.Deterministic("cutpoints", log_odds, dims="cut")
        return {"p": pm.OrderedLogistic.compute_p(effect[:, 0], cuts)}

    # The same model in NumPy.

    @property
    def contrasts(self) -> Floats:
        return np.ones((1, 1))

    @property
    def variables(self) -> dict[str, Variable]:
        return super().variables | {"cutpoints": Variable(("cut",))}

    def coords(self, classes: list[Any], features: list[str]) -> Coords:
        cuts = [f"{lower}|{higher}" for lower, higher in pairwise(classes)]
        return super().coords(classes, features) | {"direction": [HIGHER], "cut": cuts}

    def derived(self, values: Parameters) -> Parameters:
        return super().derived(values) | {"cutpoints": cutpoints(values["intercept"])}

    def link(self, intercept: Floats, effect: Floats) -> Floats:
        return np.maximum(class_probabilities(intercept, effect), 1e-300)

    def density(self, rows: Rows, design: Floats, offset: Floats, scales: GroupScales) -> CumulativeDensity:
        return CumulativeDensity(
            design.T.copy(), offset[:, 0], contrasts(self.n_classes), rows.y, rows.weight, scales
        )
