"""EM and Gibbs for mixture discriminant analysis with the means confined to a subspace."""

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.compiling import compiled
from latentzoo.inference.protocol import Chain, Parameters
from latentzoo.numerics.discriminants import decompose, discriminant_axes
from latentzoo.numerics.linalg import cholesky, wishart
from latentzoo.numerics.mixtures.conjugate import BlockPrior
from latentzoo.numerics.mixtures.fitting import BlockChain, BlockFitter
from latentzoo.numerics.mixtures.modes import checked_inverse
from latentzoo.numerics.row_pass import Statistics
from latentzoo.numerics.structures import BlockStructure
from latentzoo.tables.rows import Data


class ReducedRankFitter(BlockFitter):
    """The means are not conjugate given the allocations alone, so they are updated in a cycle."""

    def __init__(self, model: BlockStructure, block_prior: BlockPrior, rank: int, kappa: float) -> None:
        super().__init__(model, block_prior)
        self.rank, self.kappa = rank, kappa

    @property
    def can_collapse(self) -> bool:
        return False

    def maximize(self, statistics: Statistics, parameters: Parameters, learn: bool) -> Parameters:
        tables = self.model.tables.maximize(statistics.levels, parameters, learn)
        if self.model.is_flat or "directions" not in parameters:
            parameters = self._project(statistics)
        if not self.model.is_flat:
            parameters = self.cycle(statistics, parameters, None)
        weights = statistics.counts + self.model.concentration
        return parameters | self.model.name_weights(weights / weights.sum()) | tables

    def _project(self, stats: Statistics) -> Parameters:
        """The maximum-likelihood step: project the free means, and add what is lost to the covariance."""
        free = stats.total / np.maximum(stats.mass, 1e-300)[:, None]
        centre, n_rows = stats.total.sum(axis=0) / stats.mass.sum(), stats.counts.sum() + self.model.dof
        within = (
            stats.scatter[0] - stats.total.T @ free + (not self.model.is_flat) * self.model.scatter
        ) / n_rows
        checked_inverse(within[None])
        axes = discriminant_axes(((free - centre).T * stats.mass) @ (free - centre), within, self.rank)
        directions, coordinates = axes.T @ within, (free - centre) @ axes
        lost = free - centre - coordinates @ directions
        precision = checked_inverse((within + (lost.T * stats.mass) @ lost / n_rows)[None])[0]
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
        scatter = self.model.scatter + stats.scatter[0] - directions.T @ design @ directions
        scatter -= np.outer(centre, stats.total.sum(axis=0)) + np.outer(total.sum(axis=0), centre)
        dof, scatter = self.model.dof + stats.counts.sum(), (scatter + scatter.T) / 2
        if rng is None:
            precision = (dof + self.rank - p - 1) * np.linalg.inv(scatter)
            # Of all the ways to split their product, equal singular values suit the two priors best.
            left, values, right = decompose(coordinates, directions, precision)
            coordinates = left * np.sqrt(values) * self.kappa**0.25
            directions = np.sqrt(values)[:, None] * right / self.kappa**0.25
        else:
            precision = _draw_wishart(dof, scatter, rng)
            noise = np.linalg.solve(np.linalg.cholesky(design).T, rng.standard_normal(directions.shape))
            directions = directions + np.linalg.solve(np.linalg.cholesky(precision).T, noise.T).T
        return _named(centre, directions, coordinates, precision)

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return _ReducedRankChain(self, data, start, rng)


class _ReducedRankChain(BlockChain):
    fitter: ReducedRankFitter

    def __init__(
        self, fitter: ReducedRankFitter, data: Data, start: Parameters, rng: np.random.Generator
    ) -> None:
        super().__init__(fitter, data, start, rng)
        self.current = start

    def draw_block(self, repeats: int) -> None:
        for _ in range(repeats):
            self.current = self.fitter.cycle(self.stats, self.current, self.rng)
        self.block.mean[:], self.block.precision[0] = self.current["mean"], self.current["precision"]

    def parameters(self) -> Parameters:
        return self.current | self.fitter.model.name_weights(self.cells) | self.tables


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
