"""The prior of a regression's slopes.

    slope = mixing @ (mean + sd * width * z)        z ~ Normal(0, 1)

    shrinkage    width
    none         1
    ridge        slope_scale                                    slope_scale ~ Gamma
    horseshoe    (1 + 1 / (slope_scale slope_local)^2)^(-1/2)   slope_scale, slope_local ~ HalfCauchy

A slope whose prior was given has the width 1. With a formula, `mixing` takes out of each term what its
lower-order terms explain, so that the prior does not depend on where a column has its zero.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latentzoo.arrays import Bools, Floats
from latentzoo.inference.protocol import Parameters
from latentzoo.storage.registry import storable

SHRINKAGES = ("none", "ridge", "horseshoe")


@storable("Slopes")
@dataclass(frozen=True, eq=False)
class Slopes:
    """Each array has an entry for each term, and `mean` (term, class) one for each class too."""

    shrinkage: str
    mean: Floats
    sd: Floats
    is_given: Bools
    mixing: Floats | None = None

    @staticmethod
    def ridge(n_terms: int) -> "Slopes":
        """With one scale for all."""
        return Slopes("ridge", np.zeros((n_terms, 1)), np.ones(n_terms), np.zeros(n_terms, bool))

    @property
    def n_free(self) -> int:
        """The number of slopes whose prior was not given."""
        return int(np.count_nonzero(~self.is_given))

    def graph(self, z: Any, scale_prior: Any) -> Any:
        """The slopes as a tensor."""
        import pymc as pm
        import pytensor.tensor as pt

        learnt = 1.0
        if self.shrinkage == "ridge":
            learnt = pm.Gamma("slope_scale", *scale_prior)
        elif self.shrinkage == "horseshoe":
            spike = pm.HalfCauchy("slope_scale", *scale_prior) * pm.HalfCauchy(
                "slope_local", 1.0, dims="shrunk"
            )
            learnt = spike / pm.math.sqrt(1 + spike**2)
        width = pt.ones(len(self.sd))[np.flatnonzero(~self.is_given)].set(learnt)
        slope = self.mean + (self.sd * width)[:, None] * z
        return slope if self.mixing is None else pt.dot(self.mixing, slope)

    def moments(self, scale: Floats) -> tuple[Floats, Floats]:
        """The mean (term, class), and the SD at width 1, per unit of features that have this scale."""
        if self.mixing is None:
            return self.mean / scale[:, None], self.sd / scale
        return self.mixing @ self.mean, np.linalg.norm(self.mixing * self.sd, axis=1)

    def widths(self, values: Parameters) -> Floats:
        """(term, 1), for a point or for each draw."""
        learnt = np.asarray(1.0 if self.shrinkage == "none" else values["slope_scale"])[..., None]
        if self.shrinkage == "horseshoe":
            learnt = (1 + (learnt * values["slope_local"]) ** -2.0) ** -0.5
        widths = np.ones((*learnt.shape[:-1], len(self.sd)))
        widths[..., ~self.is_given] = learnt
        return widths[..., None]

    def coefficients(self, values: Parameters) -> Floats:
        """(term, class), likewise."""
        slope = self.mean + self.sd[:, None] * self.widths(values) * values["slope_z"]
        return np.asarray(slope if self.mixing is None else self.mixing @ slope)

    def whitened(self, basis: Floats) -> tuple[Floats, Floats]:
        """The basis (row, term) whose coefficients are `width * z`, and what `mean` adds (row, class)."""
        mixed = basis if self.mixing is None else basis @ self.mixing
        return mixed * self.sd, mixed @ self.mean
