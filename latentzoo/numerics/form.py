"""The one form through which every mixture classifier predicts.

Given a draw, `p(x, y=k) = sum_c weights[k, c] f(x; mean[c], scale[c])`, with f Gaussian or Student-t.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import gammaln

from latentzoo.arrays import Floats, Ints
from latentzoo.inference.protocol import Scores
from latentzoo.numerics.scales import Dense, Factored
from latentzoo.tables.rows import UNLABELLED, Rows

if TYPE_CHECKING:
    from latentzoo.numerics.row_pass import Components

_TILE_NUMBERS = 50_000  # draws x components x rows at a time: within the processor's cache
_TILE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Mixture:
    """Draws of a mixture over classes and features."""

    weights: Floats
    """(draw, class, component), summing to one within a draw."""
    components: Dense | Factored
    df: float | None = None

    @property
    def n_draws(self) -> int:
        return len(self.weights)

    def take(self, draws: Any) -> "Mixture":
        """Some of the draws."""
        return Mixture(self.weights[draws], self.components.take(draws), self.df)

    def with_class_prior(self, class_prior: Floats) -> "Mixture":
        """The same class densities under other class shares."""
        shares = np.maximum(self.weights.sum(axis=2, keepdims=True), 1e-300)
        return replace(self, weights=self.weights / shares * class_prior[:, None])

    def first(self) -> "Components":
        """The first draw, as the kernels take it."""
        from latentzoo.numerics.row_pass import Components  # loads Numba

        dense = self.components.dense()
        arrays = (np.ascontiguousarray(a[0]) for a in (self.weights, dense.mean, dense.precision))
        cells, mean, precision = arrays
        return Components(cells, mean, precision, np.inf if self.df is None else float(self.df))

    def given(self, label: int) -> "Mixture":
        """The mixture of one class. `UNLABELLED` leaves it whole."""
        return self if label == UNLABELLED else self.with_class_prior(np.eye(self.weights.shape[1])[label])

    def score(self, table: Rows) -> Scores:
        """Class probabilities and log p(x) under every draw."""
        x = table.x
        probability = np.empty((self.n_draws, self.weights.shape[1], len(x)))
        log_density = np.empty((self.n_draws, len(x)))
        class_given_component = self.weights / np.maximum(self.weights.sum(axis=1, keepdims=True), 1e-300)
        for draws, rows, distance, log_det in self.tiles(x):
            relative, top = self._relative_density(x[rows], draws, distance, log_det)
            joint = class_given_component[draws] @ relative
            total = joint.sum(axis=1)
            np.divide(joint, total[:, None], out=probability[draws, :, rows])
            log_density[draws, rows] = top + np.log(total)
        return Scores(probability, log_density)

    def memberships(self, x: Floats) -> tuple[Floats, Floats]:
        """The components' responsibilities for the rows, and squared distances: (draw, component, row)."""
        responsibility, distances = np.empty((2, self.n_draws, self.weights.shape[2], len(x)))
        for draws, rows, distance, log_det in self.tiles(x):
            distances[draws, :, rows] = distance
            relative, _ = self._relative_density(x[rows], draws, distance, log_det)
            responsibility[draws, :, rows] = relative / relative.sum(axis=1, keepdims=True)
        return responsibility, np.maximum(distances, 0)

    def tiles(self, x: Floats) -> Iterator[tuple[slice, slice, Floats, Floats]]:
        """The draws and rows of each tile, with its distances and log determinants."""
        for start in range(0, len(x), _TILE_ROWS):
            rows = slice(start, start + _TILE_ROWS)
            geometry = self.components.geometry(x[rows])
            step = max(1, _TILE_NUMBERS // (self.weights.shape[2] * max(len(x[rows]), x.shape[1])))
            for first in range(0, self.n_draws, step):
                draws = slice(first, first + step)
                yield draws, rows, *geometry(draws)

    def simulate(self, draw_of_row: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """One row and its class from each of the given draws."""
        _, _, n_components = self.weights.shape
        x = np.empty((len(draw_of_row), self.components.mean.shape[2]))
        cell = np.empty(len(x), np.int64)
        order = np.argsort(draw_of_row, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(draw_of_row[order])) + 1):
            draw = draw_of_row[rows[0]]
            chances = self.weights[draw].ravel()
            cell[rows] = rng.choice(len(chances), len(rows), p=chances / chances.sum())
            for c in np.unique(cell[rows] % n_components):
                own = rows[cell[rows] % n_components == c]
                noise = self.components.noise(draw, c, len(own), rng)
                if self.df is not None:
                    noise *= np.sqrt(self.df / rng.chisquare(self.df, (len(own), 1)))
                x[own] = self.components.mean[draw, c] + noise
        return x, cell // n_components

    def replicate(self, rows: Rows, n_tables: int, rng: np.random.Generator) -> Floats:
        """(table, row, feature): tables with the labels and the gaps of `rows`, from each draw in turn."""
        tables = np.empty((n_tables, *rows.x.shape))
        for label in np.unique(rows.y):
            own = rows.y == label
            draw_of_row = np.repeat(np.arange(n_tables) % self.n_draws, own.sum())
            tables[:, own] = self.given(label).simulate(draw_of_row, rng)[0].reshape(n_tables, own.sum(), -1)
        tables[:, np.isnan(rows.x)] = np.nan
        return tables

    def _relative_density(
        self, x: Floats, draws: slice, distance: Floats, log_det: Floats
    ) -> tuple[Floats, Floats]:
        """Weighted component densities over the largest, and that one's log. Overwrites `distance`."""
        seen = (~np.isnan(x)).sum(axis=1)
        constant = -seen / 2 * np.log(2 * np.pi)
        if self.df is None:
            distance *= -0.5
        else:
            constant += gammaln((self.df + seen) / 2) - gammaln(self.df / 2) - seen / 2 * np.log(self.df / 2)
            np.log1p(np.maximum(distance, 0, out=distance) / self.df, out=distance)
            distance *= -(self.df + seen) / 2
        with np.errstate(divide="ignore"):
            distance += np.log(self.weights[draws].sum(axis=1))[..., None] + log_det / 2
        top = distance.max(axis=1)
        distance -= top[:, None]
        # Below this, exp leaves the normal floating-point range and runs many times slower.
        np.maximum(distance, -600, out=distance)
        return np.exp(distance, out=distance), top + constant
