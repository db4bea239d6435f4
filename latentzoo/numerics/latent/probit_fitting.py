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
from latentzoo.tables.rows import Data, Rows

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
        each = data.n_features * (0.03 + self.model.n_factors**2 / 10_000)
        return super().sweep_work(data) + data.total_weight * self.model.n_components * each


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

    cycles = 1

    def __init__(self, fitter: LatentFitter, data: Data, start: Parameters, rng: np.random.Generator) -> None:
        super().__init__(fitter, data, start, rng)
        assert isinstance(self.rows, RowSampler)
        rows = self.rows.rows
        self.bounds, self.missing = rows.layout.bounds(rows.x), np.isnan(rows.x)
        self.sparse = np.flatnonzero(self.missing.mean(axis=0) > _SPARSE)
        self.seen = 1.0 * ~self.missing
        # A first cell and factors from the approximation, which the first sweeps then make exact.
        mixture = fitter.model.mixture(as_draws(self.current))
        parts, log_prior = _analysers(mixture.components), _log_prior(rows, mixture)
        cell, self.gaps = probit_pass.approximate_factors(parts, log_prior, *self.bounds, rng)
        self.rows.latents = self.rows.latents._replace(x=np.zeros(rows.x.shape), component=cell)
        probit_pass.draw_values(parts, *self.bounds, cell, self.gaps, self.rows.latents.x, rng)
        for _ in range(_SETTLING_SWEEPS):
            self._draw_seen(self.rows)

    def draw_rows(self, rows: RowSampler) -> None:
        self._draw_seen(rows)
        latent, label, cell = rows.latents[:3]
        label[:] = cell // self.fitter.model.n_components
        factors = np.c_[self.state.factor_mean[label] + self.gaps, np.ones(len(cell))]  # 1 for the offset
        probit_pass.fill_gaps(
            self.state, self.fitter.kernel_prior, self.missing, self.sparse, latent, cell, factors,
            rows.rows.weight, self.rng,
        )  # fmt: skip

    def _draw_seen(self, rows: RowSampler) -> None:
        mixture = self.fitter.model.mixture(as_draws(self.current))
        parts, latent, cell = _analysers(mixture.components), rows.latents.x, rows.latents.component
        probit_pass.draw_factors(
            parts, _log_prior(rows.rows, mixture), self.seen, latent, cell, self.gaps, self.rng
        )
        probit_pass.draw_values(parts, *self.bounds, cell, self.gaps, latent, self.rng)
