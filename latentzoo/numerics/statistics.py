"""Sufficient statistics from data of any size, and the per-row state of a Gibbs chain."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latentzoo.arrays import Floats, Ints, is_whole
from latentzoo.errors import DataNotice, quietly, warn
from latentzoo.memory import require_memory
from latentzoo.numerics import row_pass
from latentzoo.numerics.row_pass import Components, Latents, Statistics
from latentzoo.tables.distributed import PartitionedRows
from latentzoo.tables.rows import Data, Rows

NO_STREAM = np.random.default_rng(0)
"""For a kernel that serves both engines, and takes a generator even when it draws nothing."""


@dataclass(frozen=True)
class Expectation:
    """The E step's result for some rows. Results for different rows add."""

    statistics: Statistics
    log_likelihood: float = 0.0

    def __add__(self, other: "Expectation") -> "Expectation":
        sums = Statistics(*(a + b for a, b in zip(self.statistics, other.statistics, strict=True)))
        return Expectation(sums, self.log_likelihood + other.log_likelihood)


def expectation(data: Data, mixture: Components, n_jobs: int | None = 1) -> Expectation:
    """The E step over all of `data`."""
    return data.add_up(partial(_expect, mixture=mixture), n_jobs)


def _expect(rows: Rows, mixture: Components) -> Expectation:
    return Expectation(
        *row_pass.expect(rows.x, rows.positions, rows.y, rows.weight, rows.n_complete, _writable(mixture))
    )


def partition_statistics(rows: Rows, component: Ints, n_components: int, n_scales: int) -> Statistics:
    """The statistics of complete, labelled rows that are each given to one component."""
    latents = Latents(rows.x, rows.y, component.astype(np.int64), np.ones(len(rows)), rows.positions)
    return _tally(latents, rows, n_components, n_scales)


def level_statistics(rows: Rows, component: Ints, n_components: int) -> Statistics:
    """The same without the numeric cells, whose scatter may be too large to hold."""
    return partition_statistics(replace(rows, x=np.empty((len(rows), 0))), component, n_components, 1)


def _tally(latents: Latents, rows: Rows, n_components: int, n_scales: int) -> Statistics:
    n_levels = len(rows.layout.shares)
    return row_pass.tally(latents, rows.weight, rows.n_classes, n_components, n_scales, n_levels)


def class_statistics(data: Data) -> Statistics:
    """Each class's count, sum and scatter: the one pass that a model with one Gaussian a class needs."""
    if "class_statistics" not in data.cache:
        data.cache["class_statistics"] = data.add_up(_by_class).statistics
    statistics: Statistics = data.cache["class_statistics"]
    return statistics


def _by_class(rows: Rows) -> Expectation:
    return Expectation(partition_statistics(rows, rows.y, rows.n_classes, rows.n_classes))


class RowSampler:
    """Holds one chain's latent variables for the rows, and redraws them."""

    def __init__(self, data: Data) -> None:
        self.rows = _unit_weights(data.in_memory()).grouped
        rows, size = self.rows, len(self.rows)
        filled = rows.x if rows.n_complete == size else rows.x.copy()
        self.latents = Latents(filled, rows.y.copy(), np.zeros(size, np.int64), np.ones(size), rows.positions)

    def draw(self, mixture: Components, rng: np.random.Generator, skip_known: bool = False) -> None:
        rows = self.rows
        row_pass.draw_latents(rows.x, rows.y, rows.n_complete, mixture, self.latents, skip_known, rng)

    def tally(self, n_components: int, n_scales: int) -> Statistics:
        return _tally(self.latents, self.rows, n_components, n_scales)


class PartitionSampler:
    """The same for a table in partitions, which keep nothing: each draws its rows and gives their sums.

    Each has a seed, so one that is lost with its worker gives the same sums again.
    """

    def __init__(self, data: PartitionedRows) -> None:
        self.data = data
        _notice_fractions(data.sample)

    def draw(self, mixture: Components, rng: np.random.Generator, skip_known: bool = False) -> None:
        self.mixture, self.seeds = mixture, rng.integers(2**63, size=len(self.data.parts)).tolist()

    def tally(self, n_components: int, n_scales: int) -> Statistics:
        draw = partial(_draw_and_tally, mixture=self.mixture, sizes=(n_components, n_scales))
        return self.data.add_each([partial(draw, seed=seed) for seed in self.seeds]).statistics


def row_sampler(data: Data) -> RowSampler | PartitionSampler:
    return PartitionSampler(data) if isinstance(data, PartitionedRows) else RowSampler(data)


def _draw_and_tally(rows: Rows, mixture: Components, sizes: tuple[int, int], seed: int) -> Expectation:
    with quietly():
        sampler = RowSampler(rows)
    sampler.draw(_writable(mixture), np.random.default_rng(seed))
    return Expectation(sampler.tally(*sizes))


def _writable(mixture: Components) -> Components:
    """Arrays that came over the network may be read-only, and Numba would compile afresh for those."""
    return Components._make(np.require(a, requirements=["C", "W"]) if np.ndim(a) else a for a in mixture)


def _notice_fractions(rows: Rows) -> None:
    if not is_whole(rows.weight):
        warn(
            "With fractional sample_weight, Gibbs sampling of this model is approximate. "
            'Whole weights, inference="em" and inference="nuts" are exact.',
            DataNotice,
        )


def _unit_weights(rows: Rows) -> Rows:
    """A row of weight 3 is three rows, each with its own latent variables."""
    if (rows.weight == 1).all():
        return rows
    _notice_fractions(rows)
    copies = np.ceil(rows.weight)
    require_memory(
        32.0 * copies.sum() * (rows.n_features + 4),
        f"Sampling the {copies.sum():,.0f} rows that sample_weight stands for",
        'Scale the weights down, or use inference="em".',
    )
    return rows.repeated()


def dirichlet(concentration: Floats, rng: np.random.Generator) -> Floats:
    """A draw over all the cells of an array. Cells of concentration zero stay zero, and no other does."""
    shares, used = np.zeros(concentration.shape), concentration > 0
    gammas = np.maximum(rng.standard_gamma(concentration[used]), 1e-250 * concentration[used])
    shares[used] = gammas / gammas.sum()
    return shares
