"""What an empty cell may turn out to be, jointly with the class; and what it is worth to learn which.

A column with levels is enumerated. A number is cut into narrow intervals, whose probabilities come from
each component's conditional distribution. Nothing is simulated.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from latentzoo.arrays import Bools, Floats, Ints, evenly_spaced, shares
from latentzoo.numerics.codes import level_chances
from latentzoo.numerics.form import Mixture
from latentzoo.predictive.imputation import conditionals, mixture_quantile, with_each_level
from latentzoo.tables.coding import Coding
from latentzoo.tables.rows import Rows

N_INTERVALS = 48
_GRID_DRAWS = 2
_KNOTS = np.sinh(np.linspace(-10, 10, 1001))


class Outcomes(NamedTuple):
    """What one column may show in some rows.

    Attributes:
        column: Its position.
        rows: Theirs.
        cells: (row, outcome): the levels; or a value in each of `N_INTERVALS`, rising, and then any limits.
        joint: (row, draw, class, outcome): the probabilities, given the rest of the row.
    """

    column: int
    rows: Ints
    cells: Floats
    joint: Floats


class _Conditional(NamedTuple):
    """One axis given the rest of each row, as a mixture (row, draw, component). Student's `df` is by row."""

    weight: Floats
    centre: Floats
    sd: Floats
    df: Floats | None

    def grid(self) -> Floats:
        """(row, interval). Cutting a density p loses least where the points have the density p^(1/3)."""
        draws = evenly_spaced(self.weight.shape[1], _GRID_DRAWS)
        weight, centre, sd = (part[:, draws].reshape(len(part), 1, -1).T for part in self[:3])
        levels = (np.arange(N_INTERVALS)[:, None] + 0.5) / N_INTERVALS
        weight, centre, sd, _ = np.broadcast_arrays(shares(np.cbrt(weight), 0), centre, 3**0.5 * sd, levels)
        return np.sort(mixture_quantile(weight, centre, sd, None, levels).T)

    def below(self, edges: Floats) -> Floats:
        """Each component's distribution function (row, draw, component, edge)."""
        z = self._standardised(edges)
        if self.df is None:
            return np.asarray(special.ndtr(z))
        for df in np.unique(self.df):  # a table is ten times as fast as Student's own function
            z[self.df == df] = np.interp(z[self.df == df], _KNOTS, special.stdtr(df, _KNOTS), 0, 1)
        return z

    def log_density(self, x: Floats) -> Floats:
        """Likewise, up to a constant for each row."""
        squares = self._standardised(x) ** 2
        if self.df is not None:
            df = self.df[:, None, None, None]
            squares = (df + 1) * np.log1p(squares / df)
        return np.asarray(-squares / 2 - np.log(self.sd[..., None]))

    def _standardised(self, x: Floats) -> Floats:
        return np.asarray((x[:, None, None] - self.centre[..., None]) / self.sd[..., None])


def worth(joint: Floats, costs: Floats | None) -> Floats:
    """Of tables (..., class, outcome): the mutual information, or the fall in the least expected cost."""
    if costs is None:
        parts = (joint.sum(axis=-1), joint.sum(axis=-2), joint.reshape(*joint.shape[:-2], -1))
        of_class, of_outcome, of_both = (special.entr(part).sum(axis=-1) for part in parts)
        return np.asarray(np.maximum(of_class + of_outcome - of_both, 0))
    # Summed as regrets, so that it is exactly 0 where no outcome changes the decision.
    risk = costs.T @ joint
    return np.asarray((risk - risk.min(axis=-2, keepdims=True)).sum(axis=-1).min(axis=-1))


def outcomes(mixture: Mixture, coding: Coding, cells: Floats, wanted: Bools) -> Iterator[Outcomes]:
    """Those of each column, in the rows where `wanted` marks it. Such a cell must be empty."""
    rows = coding.rows(cells, mixture.n_classes)
    weight, centre, sd, df = _condition(mixture, rows)
    for j in np.flatnonzero(wanted.any(axis=0)).tolist():
        at, column, own = np.flatnonzero(wanted[:, j]), coding.columns[j], np.flatnonzero(coding.source == j)
        if not column.has_levels or coding.forms[j] == "score":
            given = _Conditional(weight[at], centre[own[0], at], sd[own[0], at], df if df is None else df[at])
            values, chances = _intervals(mixture, coding, j, given)
            yield Outcomes(j, at, values, mixture.split @ chances)
            continue
        scores = list(with_each_level(mixture, coding, cells[at], j))
        chances, probability = (np.concatenate(part) for part in zip(*scores, strict=True))
        if coding.forms[j] == "codes":  # their Gaussian density is no probability of a level
            expected = np.einsum("nsc,jnsc->nsj", weight[at], centre[np.ix_(own, at)])
            chances = level_chances(expected.reshape(-1, len(own)), coding.location[own]).reshape(
                chances.shape
            )
        yield Outcomes(j, at, np.tile(column.values, (len(at), 1)), chances[:, :, None] * probability)


def _condition(mixture: Mixture, rows: Rows) -> tuple[Floats, Floats, Floats, Floats | None]:
    """The parts of a `_Conditional` for every gap. The centre and the scale have the axis in front."""
    weight, df = np.zeros((len(rows), *mixture.mass.shape)), np.zeros(len(rows))
    centre, variance = np.zeros((2, rows.n_features, *weight.shape))
    for at, gaps, responsibility, mean, spread, own_df in conditionals(mixture, rows):
        weight[at], df[at] = responsibility[:, :, 0].transpose(2, 0, 1), own_df or np.inf
        centre[np.ix_(gaps, at)], variance[np.ix_(gaps, at)] = (
            part.transpose(2, 3, 0, 1) for part in (mean, spread)
        )
    return weight, centre, np.sqrt(variance), None if mixture.df is None else df


def _intervals(mixture: Mixture, coding: Coding, j: int, given: _Conditional) -> tuple[Floats, Floats]:
    """A number's values (row, outcome), and their joint chances (row, draw, component, outcome)."""
    column, axis, layout = coding.columns[j], int(np.argmax(coding.source == j)), coding.layout
    location, scale = coding.location[axis], coding.scale[axis]
    if column.has_levels:
        values = np.tile(np.sort(column.values), (len(given.weight), 1))
    else:
        values = column.unbend(location + scale * given.grid())
    # Points that round or are clipped to one cell share one interval, since nobody could tell them apart.
    middles = (column.bend(values[:, 1:] / 2 + values[:, :-1] / 2) - location) / scale
    edges = np.maximum.accumulate(np.where(np.diff(values) > 0, middles, -np.inf), axis=1)
    edges = np.pad(edges, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
    # Under a probit link only the outermost limits censor, as in `Layout.coarsen`.
    tops = [value for value, side in layout.limits.get(axis, np.empty((2, 0))).T if side > 0]
    below = given.below(edges.clip(layout.floors.get(axis, -np.inf), max(tops, default=np.inf)))

    weight = given.weight[..., None]
    beyond = np.zeros((*given.weight.shape, len(column.limits)))
    if coding.forms[j] == "censored":
        beyond[..., :1] += weight * below[..., :1]
        beyond[..., -1:] += weight * (1 - below[..., -1:])
    elif coding.forms[j] == "hurdle":
        assert mixture.tables is not None
        states = weight * mixture.tables[..., layout.table_of_level == np.argmax(coding.tabled == j)]
        weight, beyond = states[..., :1], states[..., 1:]
    chances = weight * np.maximum(np.diff(below), 0)
    if column.whole or column.has_levels:  # the classifier will judge the number itself, not its interval
        at_value = given.log_density((column.bend(values) - location) / scale)
        at_value += np.log(np.maximum(weight, 1e-300))
        chances = special.softmax(at_value, axis=2) * chances.sum(axis=2, keepdims=True)
    limits = np.tile([limit.cell for limit in column.limits], (len(values), 1))
    return np.c_[values, limits], np.concatenate([chances, beyond], axis=-1)
