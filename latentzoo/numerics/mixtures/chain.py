"""The Gibbs sampler of the Gaussian classifier and the mixtures."""

from typing import TYPE_CHECKING, Any

import numpy as np

from latentzoo.inference.protocol import Parameters
from latentzoo.numerics.mixtures.allocation import collapsed_sweeps
from latentzoo.numerics.mixtures.collapsed import Mixing
from latentzoo.numerics.statistics import RowSampler, dirichlet, row_sampler
from latentzoo.tables.rows import Data

if TYPE_CHECKING:
    from latentzoo.numerics.mixtures.fitting import BlockFitter

MOST_COLLAPSED_ROWS = 1500


class BlockChain:
    """Alternates the rows' latent variables with the block and the weights."""

    def __init__(
        self, fitter: "BlockFitter[Any]", data: Data, start: Parameters, rng: np.random.Generator
    ) -> None:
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
        model = self.model
        level_prior = model.tables.concentration(self.tables.get("level_strength", np.empty(0)))
        mixing = Mixing(model.concentration, model.choices, model.sizes, level_prior, model.layout.starts)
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
