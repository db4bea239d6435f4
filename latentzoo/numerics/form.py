"""The one form through which every mixture classifier predicts.

Given a draw, `p(x, y=k) = sum_c mass[c] split[k, c] f(x; mean[c], scale[c])`, with f Gaussian or Student-t,
times a table's probability for each level. Under a probit link, f is the chance of the cells' bounds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import gammaln

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Scores
from latentzoo.numerics.codes import with_whole_codes
from latentzoo.numerics.scales import Dense, Factored, Geometry, times
from latentzoo.tables.layout import PLAIN, UNSEEN, Layout
from latentzoo.tables.rows import UNLABELLED, Rows

if TYPE_CHECKING:
    from latentzoo.numerics.row_pass import Components

_TILE_NUMBERS = 50_000  # draws x components x rows at a time: within the processor's cache
_TILE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Mixture:
    """Draws of a mixture over classes and features."""

    mass: Floats
    """(draw, component), summing to one within a draw."""
    split: Floats
    """(draw, class, component): p(class | component). It has one draw if each component has one class."""
    components: Dense | Factored
    df: float | None = None
    tables: Floats | None = None
    """(draw, component, level), with the columns' tables side by side."""
    layout: Layout = PLAIN

    @staticmethod
    def of(weights: Floats, *rest: Any) -> "Mixture":
        """From the joint probabilities (draw, class, component)."""
        mass = weights.sum(axis=1)
        return Mixture(mass, weights / np.maximum(mass[:, None], 1e-300), *rest)

    @property
    def n_draws(self) -> int:
        return len(self.mass)

    @property
    def n_classes(self) -> int:
        return int(self.split.shape[1])

    @property
    def weights(self) -> Floats:
        """The joint probabilities (draw, class, component). With many classes, ask for few draws."""
        return self.mass[:, None] * self.split

    def take(self, draws: Any) -> "Mixture":
        """Some of the draws."""
        tables, components = None if self.tables is None else self.tables[draws], self.components.take(draws)
        return Mixture(self.mass[draws], self._split(draws), components, self.df, tables, self.layout)

    def with_class_prior(self, class_prior: Floats) -> "Mixture":
        """The same class densities under other class shares."""
        change = class_prior[:, None] / np.maximum(self.split @ self.mass[..., None], 1e-300)
        if len(self.split) < self.n_draws:
            return replace(self, mass=self.mass * (change[..., 0] @ self.split[0]))
        return Mixture.of(self.weights * change, self.components, self.df, self.tables, self.layout)

    def first(self) -> "Components":
        """The first draw, as the kernels take it."""
        from latentzoo.numerics.row_pass import Components  # loads Numba

        dense = self.components.dense()
        arrays = (np.ascontiguousarray(a[0]) for a in (self.take([0]).weights, dense.mean, dense.precision))
        cells, mean, precision = arrays
        log_table = np.empty((len(mean), 0)) if self.tables is None else np.log(self.tables[0])
        return Components(cells, mean, precision, float(self.df or np.inf), log_table)

    def given(self, label: int) -> "Mixture":
        """The mixture of one class. `UNLABELLED` leaves it whole."""
        return self if label == UNLABELLED else self.with_class_prior(np.eye(self.n_classes)[label])

    def score(self, table: Rows) -> Scores:
        """Class probabilities and log p(x) under every draw."""
        return self._bayes_rule(table, self.split, self._pairs)

    def memberships(self, table: Rows) -> tuple[Floats, Floats]:
        """The components' responsibilities for the rows, and squared distances: (draw, component, row)."""
        each = np.arange(self.mass.shape[1])
        distances = np.empty((*self.mass.shape, len(table)))
        scores = self._bayes_rule(table, np.eye(len(each))[None], np.c_[each, each], distances)
        return scores.probability, distances

    def tiles(self, table: Rows) -> Iterator[tuple[slice, slice, Floats, Floats]]:
        """The draws and rows of each tile, with its distances, and twice the rest of its log densities."""
        for start in range(0, len(table), _TILE_ROWS):
            rows = slice(start, start + _TILE_ROWS)
            x = table.x[rows]
            geometry = self._geometry(x)
            log_levels = None if self.tables is None else summing_levels(table.positions[rows])
            step = max(1, _TILE_NUMBERS // (self.mass.shape[1] * max(x.shape)))
            for first in range(0, self.n_draws, step):
                draws = slice(first, first + step)
                distance, log_det = geometry(draws)
                if log_levels is not None and self.tables is not None:
                    log_det = log_det + 2 * log_levels(self.tables[draws])
                yield draws, rows, distance, log_det

    def simulate(self, draw_of_row: Ints, rng: np.random.Generator) -> Rows:
        """One row, with its class, from each of the given draws."""
        _, n_classes, n_components = self.split.shape
        x = np.empty((len(draw_of_row), self.components.mean.shape[2]))
        cell, levels = np.empty(len(x), np.int64), np.empty((len(x), len(self.layout.tables)), np.int64)
        order = np.argsort(draw_of_row, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(draw_of_row[order])) + 1):
            draw = draw_of_row[rows[0]]
            chances = (self.mass[draw] * self._split([draw])).ravel()
            cell[rows] = rng.choice(len(chances), len(rows), p=chances / chances.sum())
            for c in np.unique(cell[rows] % n_components):
                own = rows[cell[rows] % n_components == c]
                noise = self.components.noise(draw, c, len(own), rng)
                if self.df is not None:
                    noise *= np.sqrt(self.df / rng.chisquare(self.df, (len(own), 1)))
                x[own] = self.components.mean[draw, c] + noise
                if self.layout.codes and isinstance(self.components, Dense):
                    precision = self.components.precision[draw, c % self.components.precision.shape[1]]
                    x[own] = with_whole_codes(
                        x[own], self.components.mean[draw, c], precision, self.layout, rng
                    )
                if self.tables is not None:
                    levels[own] = _draw_levels(self.tables[draw, c], self.layout.starts, len(own), rng)
        x = self.layout.coarsen(x) if self.layout.has_probit else x
        return Rows(x, cell // n_components, np.ones(len(x)), n_classes, levels=levels, layout=self.layout)

    def replicate(self, rows: Rows, n_tables: int, rng: np.random.Generator) -> Rows:
        """Whole tables with the labels of `rows`, end to end, from each draw in turn."""
        tables = rows.take(np.tile(np.arange(len(rows)), n_tables))
        for label in np.unique(rows.y):
            own = np.flatnonzero(tables.y == label)
            new = self.given(label).simulate(own // len(rows) % self.n_draws, rng)
            tables.x[own], tables.levels[own] = new.x, new.levels
        return tables

    def _split(self, draws: Any) -> Floats:
        return self.split if len(self.split) == 1 else self.split[draws]

    def _geometry(self, x: Floats) -> Geometry:
        if not x.shape[1]:
            return lambda draws: (np.zeros((*self.components.mean[draws].shape[:2], len(x))), np.zeros(1))
        if self.layout.has_probit and isinstance(self.components, Factored):
            from latentzoo.numerics.probit_draws import probit_geometry  # loads Numba

            return probit_geometry(self.components, self.mass, *self.layout.bounds(x))
        return self.components.geometry(x)

    @cached_property
    def _pairs(self) -> Ints:
        return np.ascontiguousarray(np.argwhere(self.split.any(axis=0)))

    @cached_property
    def _log_mass(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.mass)[..., None]

    def _bayes_rule(self, table: Rows, split: Floats, pairs: Ints, distances: Floats | None = None) -> Scores:
        """The probabilities of whatever `split` shares the components among. It fills any `distances`."""
        from latentzoo.numerics.bayes_rule import bayes_rule  # loads Numba

        probability, split = (
            np.empty((self.n_draws, split.shape[1], len(table))),
            np.require(split, requirements=["C", "W"]),
        )
        top, total = np.empty((2, self.n_draws, len(table)))
        seen, df = (~np.isnan(table.x)).sum(axis=1), self.df
        constant = -seen / 2 * np.log(2 * np.pi)
        if df is not None:
            constant += gammaln((df + seen) / 2) - gammaln(df / 2) - seen / 2 * np.log(df / 2)
        for draws, rows, distance, log_det in self.tiles(table):
            if distances is not None:
                np.maximum(distance, 0, out=distances[draws, :, rows])
            if df is not None:
                np.log1p(np.maximum(distance, 0, out=distance) / df, out=distance)
                distance *= df + seen[rows]
            distance, weight = map(np.ascontiguousarray, (distance, self._log_mass[draws] + log_det / 2))
            bayes_rule(distance, weight, split, pairs, draws.start, rows.start, probability, top, total)
        top += constant
        top += np.log(total, out=total)
        return Scores(probability, top)


def summing_levels(positions: Ints) -> Callable[[Floats], Floats]:
    """A function from tables (..., level) to the log probability of each of these rows' levels (..., row)."""
    used, which = np.unique(positions, return_inverse=True)
    marks = np.zeros((len(used), len(positions)))
    marks[which, np.arange(len(positions))[:, None]] = 1
    used, marks = used[used != UNSEEN], marks[used != UNSEEN]
    return lambda tables: times(np.log(np.maximum(tables[..., used], 1e-300)), marks)


def _draw_levels(tables: Floats, starts: Ints, size: int, rng: np.random.Generator) -> Ints:
    """Each table sums to one, so table j takes up the stretch from j to j + 1 of their running sum."""
    drawn = np.searchsorted(
        np.cumsum(tables), np.arange(len(starts) - 1) + rng.random((size, len(starts) - 1))
    )
    return np.asarray(np.clip(drawn, starts[:-1], starts[1:] - 1) - starts[:-1])
