"""Mixture discriminant analysis with the subclass means confined to a subspace.

mean[s] = centre + directions coordinates[s]
coordinates[s] ~ Normal(0, I)        each direction ~ Normal(0, (kappa precision)^-1)
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled
from latentzoo.inference.protocol import Chain, Parameters, Variable, View
from latentzoo.models.discriminant import DiscriminantModel, discriminant_axes
from latentzoo.numerics import densities
from latentzoo.numerics.linalg import cholesky, wishart
from latentzoo.numerics.mixtures.chain import BlockChain
from latentzoo.numerics.mixtures.conjugate import TIED, Block
from latentzoo.numerics.mixtures.modes import checked_inverse
from latentzoo.numerics.row_pass import Statistics
from latentzoo.storage.registry import storable
from latentzoo.tables.rows import Data

_REACH = 3.0  # a direction's prior length, in standard deviations within a subclass


@storable("ReducedRankModel")
@dataclass(frozen=True, eq=False)
class ReducedRankModel(DiscriminantModel):
    """All subclasses share one precision matrix and one centre."""

    rank: int

    centre_dims = ()

    @property
    def parent(self) -> Ints:
        return np.zeros(self.n_components, np.int64)

    @property
    def kappa(self) -> float:
        return len(self.scatter) / _REACH**2

    @property
    def can_collapse(self) -> bool:
        return False

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return self.weight_variables | {
            "mean": Variable(("component", "feature"), power=1, is_location=True),
            "precision": Variable(("feature", "feature_bis"), power=-1),
            "centre": Variable(("feature",), power=1, is_location=True),
            "directions": Variable(("discriminant", "feature"), power=1),
            "coordinates": Variable(("component", "discriminant")),
        }

    def coords(self, classes: list[Any], features: list[str]) -> dict[str, list[Any]]:
        return super().coords(classes, features) | {"discriminant": list(range(self.rank))}

    def _pymc_means(self, view: View, chol: Any) -> Any:
        import pymc as pm

        from latentzoo.models.parts import gaussians as graph

        centre = graph.centres(self.block_prior, self.variables, view)
        directions = pm.MvNormal(
            "directions", 0, chol=chol / self.kappa**0.5, dims=("discriminant", "feature")
        )
        coordinates = pm.Normal("coordinates", dims=("component", "discriminant"))
        return pm.Deterministic("mean", centre + coordinates @ directions, dims=("component", "feature"))

    def _log_prior_of_means(self, parameters: Parameters, block: Block, log_det: Floats) -> float:
        return densities.log_normal(parameters["coordinates"], 1.0) + densities.log_correlated_normal(
            parameters["directions"], self.kappa, block.precision, log_det
        )

    def maximize(self, statistics: Statistics, parameters: Parameters, learn: bool) -> Parameters:
        if self.prior is None or "directions" not in parameters:
            parameters = self._project(statistics)
        if self.prior is not None:
            parameters = self.cycle(statistics, parameters, None)
        weights = statistics.counts + self.concentration
        return parameters | self.name_weights(weights / weights.sum())

    def _project(self, stats: Statistics) -> Parameters:
        """The maximum-likelihood step: project the free means, and add what is lost to the covariance."""
        free = stats.total / np.maximum(stats.mass, 1e-300)[:, None]
        centre, n_rows = stats.total.sum(axis=0) / stats.mass.sum(), stats.counts.sum() + self.dof
        within = (stats.scatter[0] - stats.total.T @ free + (self.prior is not None) * self.scatter) / n_rows
        checked_inverse(within[None], TIED)
        axes = discriminant_axes(((free - centre).T * stats.mass) @ (free - centre), within, self.rank)
        directions, coordinates = axes.T @ within, (free - centre) @ axes
        lost = free - centre - coordinates @ directions
        precision = checked_inverse((within + (lost.T * stats.mass) @ lost / n_rows)[None], TIED)[0]
        return _named(centre, directions, coordinates, precision)

    def cycle(self, stats: Statistics, parameters: Parameters, rng: np.random.Generator | None) -> Parameters:
        """Each block from its conditional: a draw, or without a generator the mode."""
        centre, directions, precision = (parameters[name] for name in ("centre", "directions", "precision"))
        p, mass, identity = len(centre), stats.mass[:, None], np.eye(self.rank)
        centre_precision = self.block_prior.centre_precision

        pull = directions @ precision
        linear = (stats.total - mass * centre) @ pull.T
        coordinates = _gaussian(identity + mass[..., None] * (pull @ directions.T), linear, rng)
        linear = precision @ (stats.total - mass * coordinates @ directions).sum(axis=0)
        centre = _gaussian(mass.sum() * precision + centre_precision * np.eye(p), linear, rng)
        # Moving all the coordinates one way and the centre the other changes only the prior.
        stiffness = len(mass) * identity + centre_precision * directions @ directions.T
        shift = _gaussian(stiffness, centre_precision * directions @ centre - coordinates.sum(axis=0), rng)
        coordinates, centre = coordinates + shift, centre - shift @ directions

        # Given the coordinates, this is a conjugate regression of the rows on them.
        total = stats.total - mass * centre
        design = self.kappa * identity + coordinates.T @ (mass * coordinates)
        directions = np.linalg.solve(design, coordinates.T @ total)
        scatter = self.scatter + stats.scatter[0] - directions.T @ design @ directions
        scatter -= np.outer(centre, stats.total.sum(axis=0)) + np.outer(total.sum(axis=0), centre)
        dof, scatter = self.dof + stats.counts.sum(), (scatter + scatter.T) / 2
        if rng is None:
            precision = (dof + self.rank - p - 1) * np.linalg.inv(scatter)
            # Of all the ways to split their product, equal singular values suit the two priors best.
            left, values, right = self._decompose(coordinates, directions, precision)
            coordinates = left * np.sqrt(values) * self.kappa**0.25
            directions = np.sqrt(values)[:, None] * right / self.kappa**0.25
        else:
            precision = _draw_wishart(dof, scatter, rng)
            noise = np.linalg.solve(np.linalg.cholesky(design).T, rng.standard_normal(directions.shape))
            directions = directions + np.linalg.solve(np.linalg.cholesky(precision).T, noise.T).T
        return _named(centre, directions, coordinates, precision)

    def _decompose(
        self, coordinates: Floats, directions: Floats, precision: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The singular value decomposition of their product, with directions of unit Mahalanobis length."""
        root = np.linalg.cholesky(precision)
        left, values, right = np.linalg.svd(coordinates @ directions @ root, full_matrices=False)
        return (
            left[..., : self.rank],
            values[..., : self.rank],
            right[..., : self.rank, :] @ np.linalg.inv(root),
        )

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return _ReducedRankChain(self, data, start, rng)

    def align(self, draws: Parameters) -> Parameters:
        """Also turn each draw's directions into its canonical variates, with signs that agree."""
        draws = super().align(draws)
        weights = draws["weights"][..., None]
        centre = (weights * draws["mean"]).sum(axis=1)
        centred = draws["coordinates"] - (weights * draws["coordinates"]).sum(axis=1, keepdims=True)
        directions = self._decompose(np.sqrt(weights) * centred, draws["directions"], draws["precision"])[2]
        agreement = (directions @ draws["precision"][-1] * directions[-1]).sum(axis=2, keepdims=True)
        directions *= np.where(agreement < 0, -1, 1)
        coordinates = (draws["mean"] - centre[:, None]) @ draws["precision"] @ directions.swapaxes(1, 2)
        return draws | {"centre": centre, "directions": directions, "coordinates": coordinates}


class _ReducedRankChain(BlockChain):
    model: ReducedRankModel

    def __init__(
        self, model: ReducedRankModel, data: Data, start: Parameters, rng: np.random.Generator
    ) -> None:
        super().__init__(model, data, start, rng)
        self.current = start

    def draw_block(self, repeats: int) -> None:
        for _ in range(repeats):
            self.current = self.model.cycle(self.stats, self.current, self.rng)
        self.block.mean[:], self.block.precision[0] = self.current["mean"], self.current["precision"]

    def parameters(self) -> Parameters:
        return self.current | self.model.name_weights(self.cells)


def _named(centre: Floats, directions: Floats, coordinates: Floats, precision: Floats) -> Parameters:
    mean = centre + coordinates @ directions
    return {
        "mean": mean,
        "centre": centre,
        "directions": directions,
        "coordinates": coordinates,
        "precision": precision,
    }


def _gaussian(precision: Floats, linear: Floats, rng: np.random.Generator | None) -> Floats:
    """Draws from, or else the modes of, a stack of Gaussians in canonical form."""
    if rng is not None:
        linear = linear + (np.linalg.cholesky(precision) @ rng.standard_normal((*linear.shape, 1)))[..., 0]
    return np.linalg.solve(precision, linear[..., None])[..., 0]


@compiled
def _draw_wishart(dof: float, scatter: Floats, rng: np.random.Generator) -> Floats:
    return wishart(dof, cholesky(scatter), rng)
