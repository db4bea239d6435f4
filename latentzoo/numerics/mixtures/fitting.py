"""The conjugate block between a model's named parameters and the kernels."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.priors import penalty
from latentzoo.inference.protocol import Chain, EMStep, Parameters
from latentzoo.numerics.fitting import Fitter
from latentzoo.numerics.mixtures import modes
from latentzoo.numerics.mixtures.chain import MOST_COLLAPSED_ROWS, BlockChain
from latentzoo.numerics.mixtures.conjugate import KINDS, Block, BlockPrior, draw_block
from latentzoo.numerics.row_pass import Components, Statistics
from latentzoo.numerics.statistics import class_statistics, partition_statistics
from latentzoo.tables.rows import Data, Rows

if TYPE_CHECKING:
    from latentzoo.models.parts.block import BlockModel


class BlockFitter[M: "BlockModel"](Fitter[M]):
    """Fits any arrangement of conjugate Gaussian components."""

    @cached_property
    def block_prior(self) -> BlockPrior:
        model, prior = self.model, self.model.numbers
        return BlockPrior(
            KINDS[model.covariance_type],
            model.parent,
            model.dof,
            np.ascontiguousarray(model.scatter),
            model.tie_scatter,
            float(np.log(prior.pooling * max(len(model.scatter), 1))),
            float(prior.pooling_log_sd),
            1 / prior.shrinkage,
            prior.centre_sd**-2.0,
        )

    def reads_rows_once(self, data: Data) -> bool:
        """Whether no row has a latent variable, so that one pass is all that the model ever needs."""
        model = self.model
        return (
            bool(model.sizes.max() == 1 and not model.shares_components)
            and model.df is None
            and data.is_complete
        )

    def block(self, parameters: Parameters) -> Block:
        """A copy of the parameters for the kernels. Any that are absent take neutral values."""
        p, prior = len(self.model.scatter), self.block_prior

        def get(name: str, shape: tuple[int, ...], default: Any) -> Floats:
            value = (
                np.reshape(parameters[name], shape) if name in parameters else np.broadcast_to(default, shape)
            )
            return np.array(value, dtype=float, order="C")

        # The unit covariance has the form of the prior's scatter: a matrix, or just its diagonal.
        unit = np.eye(p) if prior.scatter.ndim == 2 else np.ones(p)
        return Block(
            get("mean", (self.model.n_components, p), 0.0),
            get("precision", (self.model.n_scales, *unit.shape), unit),
            get("centre", (int(prior.parent.max()) + 1, p), 0.0),
            get("shared_precision", unit.shape, unit),
            get("pooling", (1,), np.exp(prior.pooling_log_median)),
            get("shrinkage", (1,), 0.1),
        )

    def named(self, block: Block, cells: Floats) -> Parameters:
        """The reverse of `block`."""
        values = block._asdict()
        own = {
            name: values[name].reshape(shape) for name, shape in self.model.shapes.items() if name in values
        }
        return own | self.model.name_weights(cells)

    def components(self, block: Block, cells: Floats, tables: Parameters) -> Components:
        """The block as the pass over the rows takes it."""
        df, log_table = self.model.df or np.inf, np.log(self.model.tables.joined(tables))
        return Components(cells, block.mean, block.precision, df, log_table)

    def from_partition(self, rows: Rows, partition: Ints, rng: np.random.Generator) -> Parameters:
        return self.from_statistics(self.statistics(rows, self.model.choices[rows.y, partition]))

    def statistics(self, rows: Rows, component: Ints) -> Statistics:
        """Those of complete rows with known components."""
        return partition_statistics(rows, component, self.model.n_components, self.model.n_scales)

    def from_statistics(self, stats: Statistics) -> Parameters:
        """Parameters that suit these statistics, with no earlier values to go on."""
        start: Parameters = {}
        if "shared_precision" in self.model.variables:
            within = stats.scatter.sum(axis=0) - (stats.total.T / np.maximum(stats.mass, 1e-12)) @ stats.total
            start["shared_precision"] = (self.model.dof + stats.mass.sum()) * np.linalg.inv(
                self.model.scatter + within
            )
        return self.maximize(stats, start, learn=True)

    def maximize(self, statistics: Statistics, parameters: Parameters, learn: bool) -> Parameters:
        block, weights = self.block(parameters), statistics.counts + self.model.concentration
        if self.model.n_features:
            self.maximize_block(block, statistics, learn)
        tables = self.model.tables.maximize(statistics.levels, parameters, learn)
        return self.named(block, weights / weights.sum()) | tables

    def maximize_block(self, block: Block, stats: Statistics, learn: bool) -> None:
        if self.model.is_flat:
            modes.maximize_likelihood(block, stats, self.block_prior)
        else:
            modes.maximize_block(block, stats, self.block_prior, learn)

    def draw_block(self, block: Block, stats: Statistics, repeats: int, rng: np.random.Generator) -> None:
        """Redraw the means, the precisions and all above them, given the statistics."""
        draw_block(block, stats, self.block_prior, repeats, True, rng)

    def geometry(self, block: Block) -> tuple[Floats, Floats]:
        """Each precision times its mean, and their log determinants."""
        return (block.precision @ block.mean[..., None])[..., 0], np.linalg.slogdet(block.precision)[1]

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        if not self.reads_rows_once(data):
            return super().em_step(data, n_jobs)
        stats = self.fixed_statistics(data)

        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            block = self.block(parameters)
            pull, log_det = self.geometry(block)
            distance = np.vdot(block.precision, stats.scatter)
            distance += np.vdot(pull, stats.mass[:, None] * block.mean - 2 * stats.total)
            log_det = log_det - data.n_features * np.log(2 * np.pi)
            per_row = np.log(np.maximum(np.diag(self.model.cells(parameters)), 1e-300)) + log_det / 2
            objective = stats.mass @ per_row - distance / 2 + penalty(self.model, parameters)
            objective += np.vdot(stats.levels, np.log(self.model.tables.joined(parameters)))
            return objective, self.maximize(stats, parameters, learn)

        return step

    def fixed_statistics(self, data: Data) -> Statistics:
        """The statistics where the labels settle them once and for all."""
        stats = class_statistics(data)
        return (
            stats._replace(scatter=stats.scatter.sum(axis=0, keepdims=True))
            if self.model.n_scales == 1
            else stats
        )

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return BlockChain(self, data, start, rng)

    @property
    def can_collapse(self) -> bool:
        """Whether the allocations can be drawn with the block integrated out."""
        return bool(self.model.sizes.max() > 1)

    def sweep_work(self, data: Data) -> float:
        p, layout = data.n_features, data.layout
        work = 15 + (self.model.n_scales + 3) * (1 + p**2 / 60)
        work += bool(layout.tables) * (100 + self.model.n_components * len(layout.shares) / 8)
        if self.reads_rows_once(data):
            return work
        each, visited = 0.1 + p**2 / 2000 + len(layout.tables) / 400, float(self.model.sizes.mean())
        each *= 1 + 2.5 * (1 - data.sample.n_complete / len(data.sample))  # each sweep redraws the gaps
        if data.total_weight > MOST_COLLAPSED_ROWS:
            each /= 4
        elif self.can_collapse and np.ptp(self.model.parent[self.model.choices[0]]) == 0:
            visited = min(visited, 2 * visited**0.5)  # empty ones count as one
        return 40 + work + data.total_weight * (1 + visited) * each
