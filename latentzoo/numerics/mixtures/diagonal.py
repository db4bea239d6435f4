"""The conjugate block with diagonal covariances, at a cost that is linear in the features.

The steps are those of `conjugate.py` and `modes.py`. Precisions and scatters are (component, feature).
"""

import math

import numpy as np
from numpy.random import Generator

from latentzoo.arrays import Floats, Ints
from latentzoo.compiling import compiled
from latentzoo.inference.protocol import Parameters
from latentzoo.numerics.mixtures import modes
from latentzoo.numerics.mixtures.conjugate import Block, BlockPrior, move_shrinkage
from latentzoo.numerics.mixtures.fitting import BlockFitter
from latentzoo.numerics.row_pass import Components, Statistics
from latentzoo.numerics.statistics import level_statistics
from latentzoo.tables.rows import Data, Rows


class DiagonalFitter(BlockFitter):
    """Only the pass over rows with latent variables still takes whole matrices."""

    @property
    def can_collapse(self) -> bool:
        return False

    def components(self, block: Block, cells: Floats, tables: Parameters) -> Components:
        whole = block.precision[..., None] * np.eye(self.model.n_features)
        return super().components(block._replace(precision=whole), cells, tables)

    def statistics(self, rows: Rows, component: Ints) -> Statistics:
        total, squares = (rows.sums(component, self.model.n_components, power)[1] for power in (1, 2))
        return level_statistics(rows, component, len(total))._replace(total=total, scatter=squares)

    def fixed_statistics(self, data: Data) -> Statistics:
        if isinstance(data, Rows) and data.is_wide:
            return self.statistics(data, data.y)
        return _diagonal(super().fixed_statistics(data))

    def geometry(self, block: Block) -> tuple[Floats, Floats]:
        return block.precision * block.mean, np.log(block.precision).sum(axis=1)

    def maximize_block(self, block: Block, stats: Statistics, learn: bool) -> None:
        stats, prior, is_flat = _diagonal(stats), self.block_prior, self.model.is_flat
        mass, rows = stats.mass[:, None], stats.counts.sum(axis=0)[:, None]
        shrinkage, used = 0.0 if is_flat else block.shrinkage[0], stats.mass > 0
        if not is_flat:
            members = np.eye(len(block.centre))[prior.parent].T
            pull = shrinkage / (shrinkage + mass) * block.precision
            block.centre[:] = (
                members @ (pull * stats.total) / (prior.centre_precision + members @ (pull * mass))
            )
        centre = block.centre[prior.parent]
        mean = (stats.total + shrinkage * centre) / np.maximum(shrinkage + mass, 1e-300)
        scatter = stats.scatter + used[:, None] * (shrinkage * centre**2 - (shrinkage + mass) * mean**2)
        if is_flat:
            modes.require_spread(scatter[used] / rows[used])
            block.mean[used], block.precision[used] = mean[used], rows[used] / scatter[used]
            return
        block.mean[:], block.precision[:] = mean, (prior.dof + rows - 1) / (prior.scatter + scatter)
        if learn:
            expected = (prior.dof + rows) / (prior.scatter + scatter)
            modes.learn_shrinkage(block, stats, prior, np.vdot(expected, (mean - centre) ** 2))

    def draw_block(self, block: Block, stats: Statistics, repeats: int, rng: Generator) -> None:
        _draw(block, _diagonal(stats), stats.counts.sum(axis=0), self.block_prior, repeats, rng)


def _diagonal(stats: Statistics) -> Statistics:
    if stats.scatter.ndim == 2:
        return stats
    return stats._replace(scatter=np.diagonal(stats.scatter, axis1=1, axis2=2).copy())


@compiled
def _draw(
    block: Block, stats: Statistics, rows: Floats, prior: BlockPrior, repeats: int, rng: Generator
) -> None:
    """Gibbs sweeps. The means are integrated out until the end."""
    (n_components, n_features), mass, total = block.mean.shape, stats.mass, stats.total
    distance = np.empty(n_components)
    for _ in range(repeats):
        shrinkage = block.shrinkage[0]
        for c in range(n_components):
            for j in range(n_features):
                centre = block.centre[prior.parent[c], j]
                scatter = stats.scatter[c, j] + shrinkage * centre**2
                scatter -= (total[c, j] + shrinkage * centre) ** 2 / (shrinkage + mass[c])
                block.precision[c, j] = (
                    2 * rng.standard_gamma((prior.dof + rows[c]) / 2) / (prior.scatter[j] + scatter)
                )
        for g in range(len(block.centre)):
            for j in range(n_features):
                precision, linear = prior.centre_precision, 0.0
                for c in range(n_components):
                    pull = (prior.parent[c] == g) * shrinkage / (shrinkage + mass[c]) * block.precision[c, j]
                    precision, linear = precision + pull * mass[c], linear + pull * total[c, j]
                block.centre[g, j] = linear / precision + rng.standard_normal() / math.sqrt(precision)
        for c in range(n_components):
            distance[c] = 0.0
            for j in range(n_features if mass[c] > 0 else 0):
                distance[c] += (
                    block.precision[c, j] * (total[c, j] / mass[c] - block.centre[prior.parent[c], j]) ** 2
                )
        move_shrinkage(block.shrinkage, mass, distance, n_features, prior.shrinkage_rate, rng)
    for c in range(n_components):
        confidence = block.shrinkage[0] + mass[c]
        for j in range(n_features):
            mean = (total[c, j] + block.shrinkage[0] * block.centre[prior.parent[c], j]) / confidence
            block.mean[c, j] = mean + rng.standard_normal() / math.sqrt(confidence * block.precision[c, j])
