"""What a model must know of the columns that are not plain numbers."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.storage.registry import storable

UNSEEN = -1
"""The level number of a missing cell."""
CODE_UNIT = 0.5
"""What a 0/1 code is divided by. Its own standard deviation would make a rare level enormous."""


@storable("Tabled")
@dataclass(frozen=True, eq=False)
class Tabled:
    """A column whose levels have a table of probabilities. `name` is fit for a PyMC variable."""

    name: str
    labels: list[str]
    shares: Floats


@storable("Layout")
@dataclass(frozen=True, eq=False)
class Layout:
    """How `Rows.x` and `Rows.levels` are to be read.

    Attributes:
        tables: One for each column of `levels`.
        codes: For each run of 0/1 codes in `x`, its first column, and the shares that centre them.
        cuts: For each column of `x` that holds a level number, the latent values that part its levels.
        floors: For each censored column of `x`, the value that stands for all below it.
        limits: For a column of `x`, the values that stand for its other limits, above their sides.
        sticks: The columns of `x` that are missing unless the one before is 0.
    """

    tables: list[Tabled] = field(default_factory=list)
    codes: dict[int, Floats] = field(default_factory=dict)
    cuts: dict[int, Floats] = field(default_factory=dict)
    floors: dict[int, float] = field(default_factory=dict)
    sticks: list[int] = field(default_factory=list)
    limits: dict[int, Floats] = field(default_factory=dict)

    @property
    def has_probit(self) -> bool:
        """Whether any cell only says between which bounds a latent value lies."""
        return bool(self.cuts or self.floors or self.limits)

    @cached_property
    def starts(self) -> Ints:
        """Where each table begins when they stand side by side, and at last their total width."""
        return np.cumsum([0, *(len(table.shares) for table in self.tables)])

    @cached_property
    def shares(self) -> Floats:
        """The overall shares of the levels, side by side."""
        return np.concatenate([np.empty(0), *(table.shares for table in self.tables)])

    @cached_property
    def table_of_level(self) -> Ints:
        return np.repeat(np.arange(len(self.tables)), np.diff(self.starts))

    def positions(self, levels: Ints) -> Ints:
        """Level numbers as positions in the tables side by side."""
        return np.ascontiguousarray(np.where(levels == UNSEEN, UNSEEN, levels + self.starts[:-1]))

    @property
    def code_columns(self) -> list[Ints]:
        """The positions of each category's dummy variables."""
        return [first + np.arange(len(shares)) for first, shares in self.codes.items()]

    def is_code(self, n_features: int) -> Bools:
        return np.isin(np.arange(n_features), np.concatenate([np.empty(0, int), *self.code_columns]))

    def bounds(self, x: Floats) -> tuple[Floats, Floats]:
        """Between which values each cell's latent value lies. They are equal for an exact cell."""
        lower, upper = x.copy(), x.copy()
        if self.cuts:
            edges, firsts = self._edges
            at = firsts + np.fmax(x[:, list(self.cuts)], 0).astype(int)
            lower[:, list(self.cuts)], upper[:, list(self.cuts)] = edges[at], edges[at + 1]
        for j, floor in self.floors.items():
            lower[np.abs(x[:, j] - floor) <= 1e-9, j] = -np.inf
        for j, limits in self.limits.items():
            for value, side in limits.T:
                (lower if side < 0 else upper)[np.isclose(x[:, j], value, 1e-12, 1e-12), j] = side * np.inf
        return np.where(np.isnan(x), -np.inf, lower), np.where(np.isnan(x), np.inf, upper)

    @cached_property
    def _edges(self) -> tuple[Floats, Ints]:
        """All the columns' cuts side by side, each between two infinities, and where each column's begin."""
        edges = [np.r_[-np.inf, cuts, np.inf] for cuts in self.cuts.values()]
        return np.concatenate(edges), np.cumsum([0, *map(len, edges[:-1])])

    def coarsen(self, latent: Floats) -> Floats:
        """The cells that these latent values show."""
        x = latent.copy()
        for j, cuts in self.cuts.items():
            x[:, j] = np.searchsorted(cuts, latent[:, j])
        for j, floor in self.floors.items():
            x[:, j] = np.maximum(latent[:, j], floor)
        for j, (values, sides) in self.limits.items():
            x[:, j] = np.minimum(x[:, j], values[sides > 0].max() if (sides > 0).any() else np.inf)
        for j in self.sticks:
            x[x[:, j - 1] != 0, j] = np.nan
        return x


PLAIN = Layout()
