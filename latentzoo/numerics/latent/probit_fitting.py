"""The latent model with a probit link, between its named parameters and the kernels."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Chain, Parameters, as_draws
from latentzoo.numerics.form import Mixture, summing_levels
from latentzoo.numerics.latent import probit_pass
from latentzoo.numerics.latent.fitting import LatentChain, LatentFitter
from latentzoo.numerics.probit import Analysers
from latentzoo.numerics.scales import Dense, Factored
from latentzoo.numerics.statistics import Expectation, RowSampler
from latentzoo.tables.rows import UNLABELLED, Data, Rows

_SETTLING_SWEEPS = 5
_SPARSE = 0.25  # the share of a column's cells that are missing


class ProbitFitter(LatentFitter):
    """Works on the rows' latent values, in place of their cells."""

    def from_partition(self, rows: Rows, partition: Ints, rng: np.random.Generator) -> Parameters:
        """Start as if the standardised cells were the latent values."""
        centre = np.average(rows.x, axis=0, weights=rows.weight)
        spread = np.ones(len(centre))
        shift = centre.copy()
        for j, cuts in rows.layout.cuts.items():
            spread[j] = max(rows.x[:, j].std(), 0.3)
            shift[j] = cuts[0] + ndtri(np.clip(centre[j], 0.02, 0.98)) if len(cuts) == 1 else 0.0
        start = super().from_partition(replace(rows, x=(rows.x - centre) / spread), partition, rng)
        return start | {"offset": start["offset"] + shift}

    def expect(self, data: Data, parameters: Parameters, n_jobs: int | None) -> Expectation:
        return data.add_up(partial(_expect, mixture=self.model.mixture(as_draws(parameters))), n_jobs)

    def chain(self, data: Data, start: Parameters, rng: np.random.Generator) -> Chain:
        return _ProbitChain(self, data.in_memory(), start, rng)

    def sweep_work(self, data: Data) -> float:
        p, n_components = data.n_features, self.model.n_components
        each = 0.03 * p + (n_components > 1) * n_components * (0.05 + p**2 / 3000)
        return 50 + self.cycle_work(data) + data.total_weight * each


def _analysers(components: Dense | Factored) -> Analysers:
    return Analysers(*(np.array(part[0], order="C") for part in vars(components).values()))


def _log_prior(rows: Rows, mixture: Mixture) -> Floats:
    """(row, cell): the log probability of the cell, with the row's label and its levels that have tables."""
    with np.errstate(divide="ignore"):
        log_prior = np.log(np.vstack([mixture.weights[0], mixture.weights[0].sum(axis=0)]))[rows.y]
    if mixture.tables is not None:
        log_prior += summing_levels(rows.positions)(mixture.tables[0]).T
    return np.asarray(log_prior)


def _expect(rows: Rows, mixture: Mixture) -> Expectation:
    parts, log_prior, sizes = (
        _analysers(mixture.components),
        _log_prior(rows, mixture),
        (rows.n_classes, len(rows.layout.shares)),
    )
    return Expectation(
        *probit_pass.expect(
            parts, log_prior, *rows.layout.bounds(rows.x), rows.positions, rows.weight, *sizes
        )
    )


class _ProbitChain(LatentChain):
    """Draws the latent values within their bounds, and then sweeps as if they had been seen."""

    def __init__(self, fitter: LatentFitter, data: Data, start: Parameters, rng: np.random.Generator) -> None:
        super().__init__(fitter, data, start, rng)
        assert isinstance(self.rows, RowSampler)
        rows, model = self.rows.rows, fitter.model
        self.bounds, self.missing = rows.layout.bounds(rows.x), np.isnan(rows.x)
        self.sparse = np.flatnonzero(self.missing.mean(axis=0) > _SPARSE)
        self.factors = np.ones((len(rows) * bool(len(self.sparse)), model.n_factors + 1))
        self.knows_cells = model.is_linear and (rows.y != UNLABELLED).all()
        # A first draw from the approximation, which the first sweeps then make exact.
        mixture = model.mixture(as_draws(self.current))
        parts, log_prior = _analysers(mixture.components), _log_prior(rows, mixture)
        cell, latent = probit_pass.approximate_rows(parts, log_prior, *self.bounds, rng)
        self.rows.latents = self.rows.latents._replace(x=latent, component=cell)
        for _ in range(_SETTLING_SWEEPS):
            self._draw_values(self.rows)

    def draw_rows(self, rows: RowSampler) -> None:
        self._draw_values(rows)
        latent, label, cell = rows.latents[:3]
        label[:] = cell // self.fitter.model.n_components
        probit_pass.redraw_sparse(
            self.state, self.fitter.kernel_prior, self.missing, self.sparse, latent, cell, self.factors,
            rows.rows.weight, self.rng,
        )  # fmt: skip

    def _draw_values(self, rows: RowSampler) -> None:
        log_prior = np.empty((0, 0))
        if not self.knows_cells:
            log_prior = _log_prior(rows.rows, self.fitter.model.mixture(as_draws(self.current)))
        latent, _, cell = rows.latents[:3]
        probit_pass.redraw_rows(self.state, log_prior, *self.bounds, latent, cell, self.factors, self.rng)
