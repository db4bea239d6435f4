"""Mixture discriminant analysis (Hastie and Tibshirani 1996): each class has subclasses of its own.

s ~ Categorical(weights)        y = the class that owns s        x | s ~ Normal(mean[s], precision^-1)
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy.linalg

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.alignment import match, reorder
from latentzoo.inference.protocol import Parameters, Variable
from latentzoo.models.parts.block import BlockModel
from latentzoo.numerics.partitions import cluster_each_class
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Rows


@storable("DiscriminantModel")
@dataclass(frozen=True, eq=False)
class DiscriminantModel(BlockModel):
    """The subclass means gather round their class's centre."""

    centre_dims: ClassVar[tuple[str, ...]] = ("category",)
    weight_variables: ClassVar = {"weights": Variable(("component",), is_simplex=True)}

    @property
    def parent(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        names = [f"{label}/{s}" for label, size in zip(classes, self.sizes, strict=True) for s in range(size)]
        return super().coords(classes, features) | {"component": names}

    def name_weights(self, cells: Floats) -> Parameters:
        return {"weights": cells.sum(axis=0)}

    def cells(self, weights: Any) -> Any:
        return weights["weights"][..., None, :] * self.allowed

    def weight_concentrations(self) -> Parameters:
        return {"weights": self.concentration.sum(axis=0)}

    def partition(self, rows: Rows, method: str, rng: np.random.Generator) -> Ints:
        return cluster_each_class(rows, self.sizes, method, rng)

    def membership_levels(self, classes: list[Any]) -> dict[str, tuple[list[Any], Ints]]:
        return {"component": (self.coords(classes, [])["component"], np.arange(self.n_components))}

    def align(self, draws: Parameters) -> Parameters:
        traits = self.traits(draws)
        own = [np.flatnonzero(allowed) for allowed in self.allowed]
        order = np.hstack([subclasses[match(traits[:, subclasses])[0]] for subclasses in own])
        return reorder(draws, self.variables, "component", order)

    def projection(self, draws: Parameters, n_axes: int) -> tuple[Floats, Floats]:
        """The origin and the axes of the discriminant coordinates, from matrices averaged over the draws."""
        components, weights = self.mixture(draws).components, draws["weights"]
        origin = np.einsum("sc,scp->sp", weights, components.mean)
        gaps = (components.mean - origin[:, None]) * np.sqrt(weights / len(weights))[..., None]
        within = np.einsum("sc,scij->ij", weights / len(weights), components.covariance())
        return origin.mean(axis=0), discriminant_axes(
            np.tensordot(gaps, gaps, ((0, 1), (0, 1))), within, n_axes
        )


def discriminant_axes(between: Floats, within: Floats, n_axes: int) -> Floats:
    """The leading solutions of `between v = lambda within v`, with `V' within V = I` and a fixed sign."""
    axes = scipy.linalg.eigh(between, within)[1][:, ::-1][:, :n_axes]
    return np.asarray(axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]))
