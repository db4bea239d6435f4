"""The invariant distance where there is no closed form: a grid, then damped Gauss-Newton steps.

Every value tried is the cost of real transformations, so the result is never below the true distance.
The grid holds the identity, so it is never above the plain distance.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.kernels.euclidean import squared_euclidean, squared_lengths
from latentzoo.memory import require_memory

type Move = Callable[[Floats, Floats], Floats]
"""From rows and their amounts, of shape (rows, parameters), to the moved rows."""

_DEFAULT_RESOLUTION = {1: 33, 2: 13, 3: 7, 4: 5}  # by number of parameters; 3 beyond
_STARTS_PER_SIDE = 3
_MAX_STEPS = 100
_TOLERANCE = 1e-10
_BLOCK = 2**21  # numbers held at once


@dataclass(frozen=True)
class Search:
    """Minimises `|move_x(x, a) - move_y(y, b)| + penalty (sum |a| + sum |b|)` for a and b in one box."""

    move_x: Move
    move_y: Move
    low: Floats
    high: Floats
    penalty: float
    resolution: int | None

    def __call__(self, X: Floats, Y: Floats) -> Floats:
        """Squared distances between all rows."""
        grid = self._grid(len(Y), X.shape[1])
        x_rows, y_rows, x_cells, y_cells = self._starts(X, Y, grid).T
        amounts = np.hstack([grid[x_cells], grid[y_cells]])
        best = np.full((len(X), len(Y)), np.inf)
        batch_size = max(1, _BLOCK // (X.shape[1] * amounts.shape[1]))
        for start in range(0, len(amounts), batch_size):
            batch = slice(start, start + batch_size)
            i, j = x_rows[batch], y_rows[batch]
            np.minimum.at(best, (i, j), self._refine(X[i], Y[j], amounts[batch]))
        return np.square(best)

    def _grid(self, n_rows: int, n_features: int) -> Floats:
        resolution = self.resolution or _DEFAULT_RESOLUTION.get(len(self.low), 3)
        # An unbounded amount arises only among shifts, where the problem is convex and any start will do.
        axes = [
            np.union1d(np.linspace(low, high, resolution), [0.0]) if high - low < np.inf else np.zeros(1)
            for low, high in zip(self.low, self.high, strict=True)
        ]
        n_cells = np.prod([float(len(axis)) for axis in axes])
        if n_cells * max(n_cells, n_rows * n_features) > _BLOCK:
            require_memory(
                8 * 5 * n_cells * (n_cells + n_rows * n_features),
                f"A search over {n_cells:,.0f} transformations of each row",
                "Lower `resolution`, or compose fewer transformations.",
            )
        return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))

    def _starts(self, X: Floats, Y: Floats, grid: Floats) -> Ints:
        """For each pair, a few good grid points that lie apart, as (x row, y row, x cell, y cell)."""
        n_cells = len(grid)
        costs = self.penalty * np.abs(grid).sum(axis=1)
        neighbours = np.ones((n_cells, n_cells), dtype=bool)
        for amounts in grid.T:
            rank = np.unique(amounts, return_inverse=True)[1]
            neighbours &= np.abs(rank - rank[:, None]) <= max(1, rank.max() // 8)

        starts = []
        n_together = max(1, _BLOCK // (8 * n_cells**2))
        moved_y = self.move_y(np.repeat(Y, n_cells, axis=0), np.tile(grid, (len(Y), 1)))
        for i, x in enumerate(X):
            moved_x = self.move_x(np.tile(x, (n_cells, 1)), grid)
            for first in range(0, len(Y), n_together):
                block = moved_y[first * n_cells : (first + n_together) * n_cells]
                values = squared_euclidean(block, moved_x).reshape(-1, n_cells, n_cells)
                if self.penalty:
                    values = np.sqrt(values) + (costs + costs[:, None])
                j, y_cell, x_cell = _separate_minima(values, neighbours)
                # The same from the other side, so that D(x, y) and D(y, x) start from the same points.
                j_too, x_cell_too, y_cell_too = _separate_minima(values.mT, neighbours)
                cells = np.hstack([[j + first, x_cell, y_cell], [j_too + first, x_cell_too, y_cell_too]])
                shape = (len(Y), n_cells, n_cells)
                distinct = np.unravel_index(np.unique(np.ravel_multi_index(tuple(cells), shape)), shape)
                starts.append(np.column_stack([np.full_like(distinct[0], i), *distinct]))
        return np.vstack(starts)

    def _refine(self, X: Floats, Y: Floats, amounts: Floats) -> Floats:
        """Levenberg-Marquardt on matched rows of X and Y. Returns the least value reached by each."""
        amounts = amounts.copy()
        values = self._values(X, Y, amounts)
        small = _TOLERANCE * values
        damping = np.full(len(X), 1e-3)
        active = np.flatnonzero(values > 0)
        for _ in range(_MAX_STEPS):
            if len(active) == 0:
                break
            x, y = X[active], Y[active]
            proposal = self._step(x, y, amounts[active], damping[active])
            proposed = self._values(x, y, proposal)
            gain = values[active] - proposed
            better = gain > 0
            amounts[active[better]], values[active[better]] = proposal[better], proposed[better]
            damping[active] = np.maximum(damping[active] * np.where(better, 0.2, 8), 1e-12)
            active = active[(np.abs(gain) > small[active]) & (damping[active] < 1e8)]
        return values

    def _values(self, X: Floats, Y: Floats, amounts: Floats) -> Floats:
        a, b = np.hsplit(amounts, 2)
        distances = np.sqrt(squared_lengths(self.move_x(X, a) - self.move_y(Y, b)))
        return np.asarray(distances + self.penalty * np.abs(amounts).sum(axis=1))

    def _step(self, X: Floats, Y: Floats, amounts: Floats, damping: Floats) -> Floats:
        a, b = np.hsplit(amounts, 2)
        moved_x, x_slopes = self._linearise(self.move_x, X, a)
        moved_y, y_slopes = self._linearise(self.move_y, Y, b)
        gap, slopes = moved_x - moved_y, np.concatenate([x_slopes, -y_slopes], axis=1)
        gradient = (slopes @ gap[..., None])[..., 0]
        low, high = np.tile(self.low, 2), np.tile(self.high, 2)
        if self.penalty:
            # |a| is linear on each side of zero, so treat zero as a bound that a later step may cross.
            side = np.where(amounts == 0, -np.sign(gradient), np.sign(amounts))
            gradient += self.penalty * np.sqrt(squared_lengths(gap))[:, None] * side
            low, high = np.where(side >= 0, 0, low), np.where(side <= 0, 0, high)

        curvature = slopes @ slopes.mT
        # Damp all amounts alike, measured against their ranges: one with little effect must not leap.
        widths = np.tile(np.where(self.high - self.low < np.inf, self.high - self.low, 1), 2)
        steepest = (squared_lengths(slopes) * widths**2).max(axis=1)
        ridge = (damping * np.where(steepest > 0, steepest, 1))[:, None] / widths**2
        identity = np.eye(amounts.shape[1])
        # An amount that is pushed against its bound is held there, and the others are solved again.
        free = ~np.where(gradient > 0, amounts <= low, amounts >= high)
        held_step = np.zeros_like(amounts)
        for _ in range(2):
            system = curvature * (free[:, None] & free[..., None]) + ridge[..., None] * identity
            downhill = -(gradient[..., None] + curvature @ held_step[..., None]) * free[..., None]
            wanted = amounts + held_step + np.linalg.solve(system, downhill)[..., 0]
            proposal: Floats = np.clip(wanted, low, high)
            free &= proposal == wanted
            held_step = np.where(free, 0, proposal - amounts)
        return proposal

    def _linearise(self, move: Move, X: Floats, amounts: Floats) -> tuple[Floats, Floats]:
        """The moved rows, and their slopes in each amount, without leaving the allowed range."""
        moved = move(X, amounts)
        slopes = np.empty((len(X), len(self.low), X.shape[1]))
        for index, (low, high) in enumerate(zip(self.low, self.high, strict=True)):
            size = 1e-6 * (high - low if high - low < np.inf else 1 + np.abs(amounts[:, index]))
            step = np.where(amounts[:, index] + size <= high, size, -size)
            nudged = amounts.copy()
            nudged[:, index] += step
            slopes[:, index] = (move(X, nudged) - moved) / step[:, None]
        return moved, slopes


def _separate_minima(values: Floats, neighbours: Bools) -> tuple[Ints, Ints, Ints]:
    """Indices of low entries in each matrix of a stack, in lines that are not neighbours of one another."""
    matrices = np.arange(len(values))
    profile = values.min(axis=2)
    found = []
    for _ in range(_STARTS_PER_SIDE):
        lines = profile.argmin(axis=1)
        found.append([matrices, lines, values[matrices, lines].argmin(axis=1)])
        profile[neighbours[lines]] = np.inf
    matrix, line, column = np.hstack(found)
    return matrix, line, column
