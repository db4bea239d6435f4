"""EM and Gibbs for the conjugate block, between a model's named parameters and the kernels."""

from typing import Any

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.priors import penalty
from latentzoo.inference.protocol import Chain, EMStep, Parameters
from latentzoo.numerics.fitting import Fitter
from latentzoo.numerics.mixtures import modes
from latentzoo.numerics.mixtures.allocation import collapsed_sweeps
from latentzoo.numerics.mixtures.collapsed import Mixing
from latentzoo.numerics.mixtures.conjugate import Block, BlockPrior, draw_block
from latentzoo.numerics.row_pass import Components, Statistics
from latentzoo.numerics.statistics import (
    RowSampler,
    class_statistics,
    dirichlet,
    partition_statistics,
    row_sampler,
)
from latentzoo.numerics.structures import BlockStructure
from latentzoo.tables.rows import Data, Rows

MOST_COLLAPSED_ROWS = 1500


class BlockFitter(Fitter[BlockStructure]):
    """Fits any arrangement of conjugate Gaussian components."""

    def __init__(self, model: BlockStructure, block_prior: BlockPrior) -> None:
        super().__init__(model)
        self.block_prior = block_prior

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

    def mixing(self, tables: Parameters) -> Mixing:
        """The priors of the weights and the tables, as the collapsed sampler takes them."""
        model = self.model
        level_prior = model.tables.concentration(tables.get("level_strength", np.empty(0)))
        return Mixing(model.concentration, model.choices, model.sizes, level_prior, model.layout.starts)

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


class BlockChain:
    """Alternates the rows' latent variables with the block and the weights."""

    def __init__(self, fitter: BlockFitter, data: Data, start: Parameters, rng: np.random.Generator) -> None:
        model = self.model = fitter.model
        self.fitter, self.rng = fitter, rng
        self.block, self.cells = fitter.block(start), np.ascontiguousarray(model.cells(start))
        self.tables = {name: start[name] for name in model.table_variables}
        self.rows = None if fitter.reads_rows_once(data) else row_sampler(data)
        if self.rows is None:
            self.stats = fitter.fixed_statistics(data)
            return
        self.rows.draw(fitter.components(self.block, self.cells, self.tables), rng)
        # With many rows no single one sways its component, and whole blocks of them are drawn much faster.
        rows = self.rows if fitter.can_collapse and isinstance(self.rows, RowSampler) else None
        few = rows and len(rows.rows) <= MOST_COLLAPSED_ROWS and (rows.rows.weight == 1).all()
        self.collapsible = rows if few else None
        self.regroupings = max(3, data.n_classes)  # about the cost of the scan
        self.only_allocations = data.is_complete and model.df is None

    def advance(self, sweeps: int) -> None:
        if self.rows is None:
            self._draw_parameters(sweeps)
            return
        model, rows = self.model, self.rows
        if self.collapsible and self.only_allocations:
            self._collapsed(self.collapsible, sweeps)
            return
        for _ in range(sweeps):
            components = self.fitter.components(self.block, self.cells, self.tables)
            rows.draw(components, self.rng, skip_known=bool(self.collapsible) and model.df is None)
            if self.collapsible:
                self._collapsed(self.collapsible, 1)
            else:
                self.stats = rows.tally(model.n_components, model.n_scales)
                self._draw_parameters(1)

    def _collapsed(self, rows: RowSampler, sweeps: int) -> None:
        mixing = self.fitter.mixing(self.tables)
        self.stats = collapsed_sweeps(
            self.block, self.fitter.block_prior, mixing, rows.latents, self.regroupings, sweeps, self.rng
        )
        self._draw_weights()

    def draw_block(self, repeats: int) -> None:
        self.fitter.draw_block(self.block, self.stats, repeats, self.rng)

    def _draw_parameters(self, repeats: int) -> None:
        self.draw_block(repeats)
        self._draw_weights()

    def _draw_weights(self) -> None:
        self.cells = dirichlet(self.stats.counts + self.model.concentration, self.rng)
        self.tables = self.model.tables.draw(self.stats.levels, self.tables, self.rng)

    def parameters(self) -> Parameters:
        return self.fitter.named(self.block, self.cells) | self.tables
