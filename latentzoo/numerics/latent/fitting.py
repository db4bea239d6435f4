"""The latent model between its named parameters and the kernels."""

from functools import cached_property
from typing import Any

import numpy as np

from latentzoo.arrays import Floats, Ints, shares
from latentzoo.errors import SingularFitError
from latentzoo.inference.priors import penalty
from latentzoo.inference.protocol import Chain, EMStep, Parameters, as_draws
from latentzoo.numerics.fitting import Fitter
from latentzoo.numerics.latent.collapsed import log_likelihood
from latentzoo.numerics.latent.records import Cells, Prior, State, compress
from latentzoo.numerics.latent.sweep import sweep
from latentzoo.numerics.regression.sample import principal_axes
from latentzoo.numerics.row_pass import Statistics
from latentzoo.numerics.statistics import (
    NO_STREAM,
    class_statistics,
    dirichlet,
    level_statistics,
    partition_statistics,
    row_sampler,
)
from latentzoo.numerics.structures import LatentStructure
from latentzoo.tables.rows import Data, Rows

_CLASS_STRETCH = 3.0
_CLEAR_GAIN = 0.02  # in nats per row


class LatentFitter(Fitter[LatentStructure]):
    """Works on each cell's compressed rows, so a sweep's cost does not grow with the table."""

    def __init__(self, model: LatentStructure, kernel_prior: Prior) -> None:
        super().__init__(model)
        self.kernel_prior = kernel_prior

    def from_partition(self, rows: Rows, partition: Ints, rng: np.random.Generator) -> Parameters:
        """Start from the principal axes, turned at random.

        EM seldom leaves a start that misses the classes, so axes that favour them are tried too.
        """
        n_cells, q = self.model.n_classes * self.model.n_components, self.model.n_factors
        cell = rows.y * self.model.n_components + partition
        cells, turn = _cells(rows, cell, n_cells), np.linalg.qr(rng.standard_normal((q, q)))[0]
        if "axes" not in rows.cache:
            rows.cache["axes"] = [_principal_axes(rows, stretch) for stretch in (0, _CLASS_STRETCH)]
        plain, by_class = starts = [self._from_axes(cells, turn, *each) for each in rows.cache["axes"]]
        gain = np.diff([log_likelihood(self.state(each), cells) for each in starts]) / rows.total_weight
        start = by_class if gain > _CLEAR_GAIN else plain
        levels = self.by_class(level_statistics(rows, cell, n_cells).levels)
        return start | self.model.tables.maximize(levels, start, False)

    def _from_axes(self, cells: Cells, turn: Floats, variances: Floats, axes: Floats) -> Parameters:
        leading = (axes * np.sqrt(np.maximum(variances, 1e-6)))[:, ::-1][:, : len(turn)]
        leading = leading * np.sign(leading.T @ np.arange(1.0, len(axes) + 1) + 1e-6)
        loadings = leading @ turn[: leading.shape[1]]
        noise = np.maximum(1 - (leading**2).sum(axis=1), 0.1 * variances[-leading.shape[1] :][:1] + 1e-3)
        start: dict[str, Any] = {"factor_variance": 1.0, "loadings": loadings, "noise_variance": noise}
        parameters = {
            name: np.zeros(shape) + start.get(name, 0.0)
            for name, shape in self.model.shapes.items()
            if name not in self.model.table_variables
        }
        if not self.model.is_linear:
            counts = cells.counts.reshape(self.model.n_classes, -1, 1)
            totals = (counts * cells.mean.reshape(*counts.shape[:2], -1)).sum(axis=0)
            parameters["offset"] = totals / (counts.sum(axis=0) + 1e-9)
        return self._maximize(cells, parameters)

    def reads_rows_once(self, data: Data) -> bool:
        """Whether the factors are the rows' only latent variables."""
        return (
            self.model.is_linear and data.is_complete and not (data.layout.tables or data.layout.has_probit)
        )

    def em_step(self, data: Data, n_jobs: int | None) -> EMStep:
        if not self.reads_rows_once(data):
            return super().em_step(data, n_jobs)
        cells = _class_cells(data)

        def step(parameters: Parameters, learn: bool) -> tuple[float, Parameters]:
            following = self._maximize(cells, parameters)
            fit = log_likelihood(self.state(parameters), cells) + cells.counts @ np.log(
                parameters["class_prob"]
            )
            return float(fit + penalty(self.model, parameters)), following

        return step

    def maximize(self, statistics: Statistics, parameters: Parameters, learn: bool) -> Parameters:
        tables = self.model.tables.maximize(self.by_class(statistics.levels), parameters, learn)
        return self._maximize(compress(statistics), parameters) | tables

    def by_class(self, counts: Floats) -> Floats:
        """The cells' counts of levels, added up within each class."""
        return np.asarray(counts.reshape(self.model.n_classes, self.model.n_components, -1).sum(axis=1))

    def _maximize(self, cells: Cells, parameters: Parameters) -> Parameters:
        parameters = {name: value.copy() for name, value in parameters.items()}
        # Cycles on the cells are cheap beside a pass over the rows, so each iteration takes several.
        sweep(self.state(parameters), cells, self.kernel_prior, 5, NO_STREAM, False)
        parameters |= self.named_weights(cells.counts + self.cell_concentration)
        variances = np.append(parameters["noise_variance"], parameters["factor_variance"])
        if self.model.is_flat and not (variances.min() > 1e-10 and cells.counts.sum() > 0):
            raise SingularFitError
        return parameters

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return LatentChain(self, data, start, rng)

    def cycle_work(self, data: Data) -> float:
        """The part of `sweep_work` that one cycle of the parameters takes."""
        p, q = data.n_features, self.model.n_factors
        rank = min(p, data.total_weight)
        each = 8 + (p + q + 8) * (rank + q + 8) * (q + 2) / 600
        return self.model.n_classes * self.model.n_components * each

    def sweep_work(self, data: Data) -> float:
        p, work = data.n_features, self.cycle_work(data)
        if self.reads_rows_once(data):
            return work
        return 150 + 2 * work + data.total_weight * self.model.n_components * (0.05 + p**2 / 3000)

    def state(self, parameters: Parameters) -> State:
        """Views of the parameters, so that the kernels update them in place."""
        n_features = len(self.model.noise_scale)
        return State(
            parameters["factor_mean"],
            parameters["factor_variance"],
            parameters["loadings"].reshape(self.model.n_components, n_features, self.model.n_factors),
            parameters.get("offset", np.zeros(n_features)).reshape(self.model.n_components, n_features),
            parameters["noise_variance"].reshape(
                1 if self.model.tied else self.model.n_components, n_features
            ),
        )

    def named_weights(self, cell_weights: Floats) -> Parameters:
        table = cell_weights.reshape(self.model.n_classes, self.model.n_components)
        class_prob = {"class_prob": shares(table.sum(axis=1))}
        return class_prob if self.model.is_linear else class_prob | {"weights": shares(table)}

    @cached_property
    def cell_concentration(self) -> Floats:
        return np.repeat(self.model.alpha / self.model.n_components, self.model.n_components)


def _cells(rows: Rows, cell: Ints, n_cells: int) -> Cells:
    """Those of complete rows. A wide table's come from the rows themselves, without a scatter matrix."""
    if not rows.is_wide:
        return compress(partition_statistics(rows, cell, n_cells, n_cells))
    counts, total = rows.sums(cell, n_cells)
    mean, rank = total / np.maximum(counts, 1e-300)[:, None], np.zeros(n_cells, np.int64)
    root = np.zeros((n_cells, np.bincount(cell).max(), rows.n_features))
    for c in np.unique(cell):
        x = rows.x[cell == c]
        gaps = (x - mean[c]) * np.sqrt(rows.weight[cell == c, None])
        # Copies of one row differ from their mean by rounding alone, which is no direction.
        sizes, axes = principal_axes(gaps, len(np.unique(x, axis=0)) - 1)
        # The triangle that `compress` would give, so that a weight of 2 draws as two rows do.
        upper = np.linalg.qr((axes * sizes).T, mode="r")
        rank[c], root[c, : len(sizes)] = len(sizes), upper * np.copysign(1, np.diag(upper))[:, None]
    return Cells(counts, mean, root, rank)


def _principal_axes(rows: Rows, stretch: float) -> tuple[Floats, Floats]:
    """Variances about the origin, and their axes (feature, axis), the leading one last.

    The axes are those of the rows with `stretch` times their class's mean added.
    """
    counts, totals = rows.sums(rows.y, rows.n_classes)
    root = np.sqrt(rows.weight / rows.total_weight)[:, None]
    scaled = root * (rows.x + stretch * totals[rows.y] / np.maximum(counts, 1e-300)[rows.y, None])
    axes = (
        principal_axes(scaled, len(rows))[1][:, ::-1]
        if rows.is_wide
        else np.linalg.eigh(scaled.T @ scaled)[1]
    )
    return ((root * rows.x @ axes) ** 2).sum(axis=0), axes


def _class_cells(data: Data) -> Cells:
    if "class_cells" not in data.cache:
        data.cache["class_cells"] = (
            _cells(data, data.y, data.n_classes)
            if isinstance(data, Rows) and data.is_wide
            else compress(class_statistics(data))
        )
    cells: Cells = data.cache["class_cells"]
    return cells


class LatentChain:
    """Alternates the rows' components and gaps with the parameters. Complete linear data need no rows."""

    cycles = 2  # of the parameters, for each pass over the rows

    def __init__(self, fitter: LatentFitter, data: Data, start: Parameters, rng: np.random.Generator) -> None:
        self.fitter, self.rng = fitter, rng
        self.current = {name: np.array(value, order="C") for name, value in start.items()}
        self.state = fitter.state(self.current)
        self.rows = None if fitter.reads_rows_once(data) else row_sampler(data)
        if self.rows is None:
            self.cells = _class_cells(data)

    def advance(self, sweeps: int) -> None:
        fitter, n_cells = self.fitter, len(self.fitter.cell_concentration)
        for _ in range(1 if self.rows is None else sweeps):
            if self.rows is not None:
                self.draw_rows(self.rows)
                stats = self.rows.tally(n_cells, n_cells)
                self.cells = compress(stats)
                self.current |= fitter.model.tables.draw(
                    fitter.by_class(stats.levels), self.current, self.rng
                )
            repeats = sweeps if self.rows is None else self.cycles
            sweep(self.state, self.cells, fitter.kernel_prior, repeats, self.rng, True)
            self.current |= fitter.named_weights(
                dirichlet(self.cells.counts + fitter.cell_concentration, self.rng)
            )

    def draw_rows(self, rows: Any) -> None:
        rows.draw(self.fitter.model.mixture(as_draws(self.current)).first(), self.rng)

    def parameters(self) -> Parameters:
        return self.current
