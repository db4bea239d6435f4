"""The five kinds of column, and how "auto" tells them apart.

No kind depends on a column's unit or origin, so that changing those changes no probability.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latentzoo.arguments import is_auto
from latentzoo.arrays import Bools, Floats, Ints, shares
from latentzoo.errors import InputError, Notice
from latentzoo.storage.registry import storable
from latentzoo.tables.contents import MOST_LEVELS
from latentzoo.tables.layout import UNSEEN
from latentzoo.tables.limits import Limit
from latentzoo.tables.powers import Power, fit_powers
from latentzoo.tables.rows import Rows
from latentzoo.tables.text import Levels
from latentzoo.words import grouped, quoted

KINDS = ("continuous", "skewed", "categorical", "ordinal", "floored")

type Kinds = str | Mapping[Any, Any] | None
"""The argument: None, "auto", or by column one of `KINDS`, "auto", or a list of levels in order."""

_MOST_GRADES, _ROWS_PER_GRADE = 7, 4
_SPIKE_SHARE, _SPIKE_ROWS, _SPIKE_HEIGHT = 0.1, 5, 4  # the last is over any other value's count
_ROWS_AT_A_BOUND = 5
_MOST_SORTED = 20


@storable("Column")
@dataclass(frozen=True, eq=False)
class Column:
    """One column of the table, with its cells as numbers: a category's cells are its level numbers.

    Attributes:
        kind: One of `KINDS`.
        low: The smallest cell, which is a floored column's floor.
        least: The smallest cell above any floor.
        high: The largest cell.
        whole: Whether every cell was a whole number.
        text: The names of the levels, if the cells were not numbers.
        values: The cell of each level, for a categorical or ordinal column.
        shares: Those levels' shares, or the shares of the measurements and of each of the `limits`.
        power: What is applied to a skewed or floored column, if anything.
        bounds: What a number cannot pass, as far as the cells show.
        had_words: Whether any cell was text, such as "ND".
        reference: The level that the others are set against, if a regression has settled it.
        is_pair: Whether it is a number that had only two values.
        stated: The limits of its censored cells, if those were written as such.
        only: The one value that was measured beside those, if there was no other. It then has no slope.
    """

    kind: str
    low: float
    least: float
    high: float
    whole: bool
    text: Levels | None = None
    values: Floats = field(default_factory=lambda: np.empty(0))
    shares: Floats = field(default_factory=lambda: np.empty(0))
    power: Power | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    had_words: bool = False
    reference: Any = None
    is_pair: bool = False
    stated: list[Limit] = field(default_factory=list)
    only: float | None = None

    @property
    def has_levels(self) -> bool:
        return bool(len(self.values))

    @property
    def is_scale(self) -> bool:
        """Whether its levels have an order, so that a new one lies between or beyond them."""
        return self.has_levels and (self.kind == "ordinal" or self.is_pair)

    @property
    def limits(self) -> list[Limit]:
        return self.stated or [Limit(self.low, -1, self.low, True)] * (self.kind == "floored")

    @property
    def readable_limits(self) -> list[Limit]:
        """Any amount may turn out to be beyond a limit, even if none was in training."""
        ends, sides = (
            [Limit(self.low, -1, np.nan), Limit(self.high, 1, np.nan)],
            [it.side for it in self.limits],
        )
        return [*self.limits, *(end for end in ends if end.side not in sides)]

    @property
    def states(self) -> dict[str, float]:
        """For a column with `only` one measurement, the cell of that and of each limit, by name."""
        if self.only is None:
            return {}
        return {f"{self.only:.10g}": self.only} | {limit.word: limit.cell for limit in self.stated}

    @property
    def has_floor(self) -> bool:
        return any(limit.is_floor for limit in self.limits)

    @property
    def is_bounded(self) -> bool:
        """Whether `unbend` changes any number."""
        return self.whole or self.power is not None or tuple(self.bounds) != (-np.inf, np.inf)

    @property
    def labels(self) -> list[Any]:
        """The levels as the user knows them."""
        if self.text is not None:
            return [self.text.labels[int(value)] for value in self.values]
        return [int(value) if self.whole else float(value) for value in self.values]

    @property
    def reference_first(self) -> list[Any]:
        """The labels, from the one that the others are set against: the lowest, or else the commonest.

        Two categories are sorted, so that the contrast runs from 0 to 1 and from "no" to "yes".
        """
        if self.reference is not None:
            is_sorted = self.kind == "categorical" and len(self.values) <= _MOST_SORTED
            labels = sorted(self.labels, key=lambda each: (isinstance(each, str), each) if is_sorted else ())
            return sorted(labels, key=lambda label: label != self.reference)
        is_pair = self.kind == "categorical" and len(self.values) == 2
        return sorted(self.labels, key=None if self.text is None else str) if is_pair else self.labels

    def scores(self, name: str) -> dict[str, float]:
        """The number that stands for each level of an ordered category, where it has a slope."""
        pairs = () if self.text is None else zip(self.labels, self.values.tolist(), strict=True)
        return {f"score of {name}={label}": value for label, value in pairs}

    def against(self, reference: Any) -> "Column":
        """With this level as the reference, which for a category is then the first."""
        if self.kind != "categorical":
            return replace(self, reference=reference)
        order = np.argsort([label != reference for label in self.labels], kind="stable")
        return replace(self, reference=reference, values=self.values[order], shares=self.shares[order])

    def nearest(self, cells: Floats) -> Ints:
        """The number of the level that is nearest to each cell."""
        order, middles, _ = self._ladder
        return np.asarray(order[middles.searchsorted(np.where(np.isnan(cells), 0.0, cells))])

    @cached_property
    def _ladder(self) -> tuple[Ints, Floats, float]:
        """The levels in rising order, the points between them, and how far a cell may be from one."""
        rising = np.sort(self.values)
        reach = self._rounding(np.diff(rising).min(initial=1))
        return np.argsort(self.values), rising[1:] / 2 + rising[:-1] / 2, reach

    def level(self, cells: Floats) -> Ints:
        """Each cell's level number, or `UNSEEN`. On a scale that is the nearest."""
        is_unseen = np.isnan(cells) | (not self.is_scale and self.is_off(cells))
        return np.where(is_unseen, UNSEEN, self.nearest(cells))

    def is_off(self, cells: Floats) -> Bools:
        """The cells that are there, and are no level."""
        return np.asarray(np.abs(cells - self.values[self.nearest(cells)]) > self._ladder[2])

    def censoring(self, cells: Floats) -> Ints:
        """0 for a measurement, and otherwise which of the `limits` a cell is beyond, from 1."""
        found = np.zeros(len(cells), np.int64)
        for number, limit in enumerate(self.limits, 1):
            reach = self._rounding(self.least - self.low) if limit.is_floor else 1e-7 * abs(limit.cell)
            is_under = limit.is_floor and self.had_words  # a mere pile does not rule out a lower value
            found[(np.abs(cells - limit.cell) <= reach) | ((cells < limit.cell) & is_under)] = number
        if self.only is not None:  # no slope can place a new number, so its limit does
            for number, limit in sorted(enumerate(self.limits, 1), key=lambda it: it[1].side * it[1].stated):
                found[(limit.side * (cells - limit.cell) >= 0) & (cells != self.only)] = number
        return found

    def straightened(self, cells: Floats) -> "Column":
        """With its power, a logarithm or neither: whichever has the straightest normal probability plot.

        A power is fitted to the measurements alone, and a normal distribution that is cut off looks skewed.
        """
        if not (self.limits and self.power) or (self.whole and not self.stated):  # counts have too many ties
            return self
        cells = np.sort(cells[~np.isnan(cells)])
        is_measured = self.censoring(cells) == 0
        scores, cells = ndtri((np.flatnonzero(is_measured) + 0.5) / len(cells)), cells[is_measured]
        origin = 0.0 if self.stated else self.low
        logs = [replace(self.power, exponent=0.0, origin=origin)] * (self.power.low > origin)
        options = [replace(self, power=power) for power in (self.power, None, *logs)]
        return max(options, key=lambda each: np.corrcoef(each.bend(cells), scores)[0, 1])

    def _rounding(self, step: float) -> float:
        """That of float32, in which the same table may come again."""
        return min(2e-7 * max(abs(self.low), abs(self.high)), step / 4)

    def bend(self, cells: Floats) -> Floats:
        return cells if self.power is None else self.power(cells)

    def unbend(self, bent: Floats) -> Floats:
        """Cells that the column can hold, other than its floor."""
        cells = np.clip(bent if self.power is None else self.power.inverse(bent), *self.bounds)
        return np.asarray(np.round(cells) if self.whole else cells)


BARE = Column("continuous", -np.inf, -np.inf, np.inf, False)
"""A number of which nothing more is known."""


def column_named(column: Any, names: list[str], named: bool, argument: str) -> int:
    """The position of a column that an argument names. Without names of their own, columns go by number."""
    name = f"x{column}" if isinstance(column, Integral) and not named else str(column)
    if name not in names:
        raise InputError(f"{argument} names the column {column!r}, but X has only {quoted(names)}.")
    return names.index(name)


def asked_kinds(kinds: Kinds, names: list[str], named: bool) -> dict[int, Any]:
    """What `kinds` asks of the columns that it names, by position."""
    if kinds is None or is_auto(kinds):
        return {}
    if not isinstance(kinds, Mapping):
        raise InputError(f'kinds must be None, "auto", or a dict by column, not {kinds!r}.')
    asked = {}
    for column, kind in kinds.items():
        position = column_named(column, names, named, "kinds")
        is_order = isinstance(kind, list | tuple | np.ndarray | pd.Index)
        if not is_order and not (isinstance(kind, str) and kind in (*KINDS, "auto")):
            raise InputError(
                f"The kind of {column!r} must be {quoted(KINDS)}, 'auto', or a list of its levels in order, "
                f"not {kind!r}."
            )
        asked[position] = list(kind) if is_order else kind
    return asked


def describe(
    names: list[str], sample: Rows, asked: list[Any], readers: dict[int, Any], kept: Ints, as_given: bool
) -> list[Column]:
    """Every column of the table, from a sample of their cells. Only those that are `kept` get powers.

    With `as_given`, a number is continuous and has no power, unless its kind was asked for.
    """
    if not (readers or any(asked[j] is not None for j in kept)):
        return [BARE] * len(names)
    asked = ["continuous" if as_given and is_auto(kind) else kind for kind in asked]
    columns = [
        _describe(name, sample.x[:, j], sample.weight, asked[j], readers.get(j))
        for j, name in enumerate(names)
    ]
    is_plain = [column.has_levels or (as_given and column.had_words) for column in columns]
    numeric = [j for j in kept if not is_plain[j]]
    if all(columns[j].kind == "continuous" for j in numeric):
        return columns
    beyond = np.transpose([columns[j].censoring(sample.x[:, j]) for j in numeric])
    cells = np.where(beyond, np.nan, sample.x[:, numeric])
    hurdles = [np.inf if columns[j].kind == "continuous" else asked[j] != "skewed" for j in numeric]
    for j, power in zip(
        numeric, fit_powers(cells, sample.y, sample.weight, np.array(hurdles, float)), strict=True
    ):
        plain = power is None and columns[j].kind == "skewed" and asked[j] == "auto"
        columns[j] = replace(columns[j], power=power, kind="continuous" if plain else columns[j].kind)
    return columns


def _describe(name: str, cells: Floats, weight: Floats, asked: Any, reader: Any) -> Column:
    """The column that has these cells, as yet without a power. `reader` is what `read_text` made of it."""
    seen = ~np.isnan(cells)
    cells, weight = cells[seen], weight[seen]
    if isinstance(reader, Levels) and not reader.labels:
        return BARE
    if isinstance(reader, Levels):
        counts = np.bincount(cells.astype(int), weight, len(reader.labels))
        present = (counts > 0) | (not (reader.ordered and counts.any()))
        values, parts = np.flatnonzero(present).astype(float), shares(counts[present] + 0.5)
        kind, (low, high) = "ordinal" if reader.ordered else "categorical", values[[0, -1]]
        return Column(kind, low, low, high, True, reader, values, parts, had_words=True)
    if reader and (limits := [each for each in reader if (cells == each.cell).any() or each.is_floor]):
        return _censored(cells, weight, limits)
    values, first, which = np.unique(cells, return_index=True, return_inverse=True)
    if len(values) < 2:  # it is left out, or varies only beyond the sample
        return BARE
    counts, (low, high) = np.bincount(which, weight), values[[0, -1]].tolist()
    kind = _guess(np.bincount(which, np.maximum(weight, 1))) if asked == "auto" else asked or "continuous"
    whole = bool((values[kind == "floored" :] % 1 == 0).all() and high - low < 2**53)
    if kind in ("categorical", "ordinal") or (kind == "floored" and len(values) == 2):
        if len(values) > MOST_LEVELS:
            raise InputError(f"Column {name!r} has too many different values to be {kind}.")
        order = np.lexsort((first, -counts.round(9))) if kind == "categorical" else np.arange(len(values))
        whole = bool((values % 1 == 0).all())
        kind = "categorical" if kind == "categorical" else "ordinal"
        parts, is_pair = shares(counts[order] + 0.5), kind == "categorical" and asked == "auto"
        return Column(kind, low, low, high, whole, None, values[order], parts, is_pair=is_pair)
    if asked is None:  # it is left as it would be in a table of numbers alone
        return Column(kind, low, low, high, False)
    lowest, highest = _bounds(low, high, whole, np.bincount(which, np.maximum(weight, 1)))
    if kind != "floored":
        return Column(kind, low, low, high, whole, bounds=(lowest, highest), is_pair=len(values) == 2)
    least, parts = float(values[1]), shares(np.array([counts[1:].sum(), counts[0]]) + 0.5)
    return Column(kind, low, least, high, whole, shares=parts, bounds=(least, highest))


def _censored(cells: Floats, weight: Floats, limits: list[Limit]) -> Column:
    """A fold keeps the floor of its table, and those of the other limits that it has."""
    low, high = float(cells.min(initial=limits[0].cell)), float(cells.max(initial=limits[0].cell))
    least = float(cells[cells > low].min(initial=high)) if limits[0].is_floor else low
    column = Column("floored", low, least, high, False, had_words=True, stated=limits)
    which = column.censoring(cells)
    values, counts = np.unique(cells[which == 0], return_counts=True)
    whole, parts = not (values % 1).any(), shares(np.bincount(which, weight, len(limits) + 1) + 0.5)
    lowest, highest = _bounds(low, high, whole, np.r_[0, counts])
    bounds = least if limits[0].is_floor else lowest, highest if high in values else high
    only = float(values[0]) if len(values) == 1 else None
    return replace(column, whole=whole, shares=parts, bounds=bounds, only=only)


def _bounds(low: float, high: float, whole: bool, counts: Floats) -> tuple[float, float]:
    """An end that several rows share is a bound. A column without negative cells stays so."""
    lowest = -np.inf if low < 0 else float(np.ceil(low / 2)) if whole else low / 2
    highest = 1.0 if 0 <= low < high <= 1 else np.inf
    piled = counts >= _ROWS_AT_A_BOUND
    return low if piled[0] else lowest, high if piled[-1] else highest


def _guess(counts: Floats) -> str:
    """From how often each value occurs, the smallest first. "skewed" stands until no power helps."""
    if len(counts) <= _MOST_GRADES and counts.sum() >= _ROWS_PER_GRADE * len(counts):
        return "categorical" if len(counts) == 2 else "ordinal"
    spike = max(_SPIKE_SHARE * counts.sum(), _SPIKE_ROWS, _SPIKE_HEIGHT * counts[1:].max())
    return "floored" if counts[0] >= spike else "skewed"


def chosen_note(kinds: dict[str, str]) -> list[Notice]:
    """Says which columns are not continuous."""
    groups = grouped((name for name in kinds if kinds[name] != "continuous"), kinds.__getitem__)
    parts = "; ".join(f"{quoted(names, 8)} as {kinds[names[0]]}" for names in groups)
    return [Notice("kinds", f"Kinds of column: took {parts}.")] if parts else []
