"""From a table's cells to the rows that a model sees, and back.

Each model has a style, which gives each kind of column one of these forms:

    number     one column of `x`, after any power
    score      a grade as one such number
    table      a column of `levels`
    hurdle     a column of `levels` for the floor and any other limit, and a number that is missing there
    codes      a 0/1 column of `x` for each level but the first
    spike      a 0/1 column for the floor and each other limit, and a number that is at the limit there,
               unless only one value was measured
    sticks     for each level but the last, whether it is the one, given that no earlier one is
    grades     the level number, which stands for a latent value between two cuts
    censored   a number, which at a limit stands for any latent value beyond it

The style "given" is for coefficients that will be read. It guesses no kind for a number, and bends none.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri

from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Column
from latentzoo.tables.layout import CODE_UNIT, UNSEEN, Layout, Tabled
from latentzoo.tables.rows import Rows

type Style = Literal["tables", "scores", "linear", "local", "regression", "given", "probit", "cells"]

_FORMS = {
    "tables": {"categorical": "table", "ordinal": "table", "floored": "hurdle"},
    "scores": {"categorical": "table", "ordinal": "score", "floored": "hurdle"},
    "linear": {"categorical": "codes", "ordinal": "score", "floored": "hurdle"},
    "local": {"categorical": "codes", "ordinal": "score", "floored": "spike"},
    "regression": {"categorical": "codes", "ordinal": "score", "floored": "spike"},
    "given": {"categorical": "codes", "ordinal": "score", "floored": "spike"},
    "probit": {"categorical": "sticks", "ordinal": "grades", "floored": "censored"},
}
_LINEAR = ("score", "codes")
MOST_CODED_LEVELS = 20
"""A column with more gets a table. Localized LDA has no tables, and tells only the commonest apart."""
MOST_COMPLETED_LEVELS = 200
"""Of a column with more, logistic regression cannot complete a missing cell."""


@storable("Coding")
@dataclass(frozen=True, eq=False)
class Coding:
    """The columns that a model uses, and the form of each.

    Attributes:
        names: The columns' names.
        columns: Their kinds, levels and powers.
        forms: One of this module's for each, or "cell" to pass it on untouched.
        location: With `scale`, what standardises each column of `x`.
        scale: See `location`.
        keeps_cells: Whether its rows always hold the cells too.
    """

    names: list[str]
    columns: list[Column]
    forms: list[str]
    location: Floats
    scale: Floats
    keeps_cells: bool = False

    @staticmethod
    def of(
        used: dict[str, Column], style: Style, sample: Rows, moments: Floats, site: str | None
    ) -> "Coding":
        """The coding in this style, settled on a sample whose `x` has the columns' cells.

        A number without a power is standardised by `moments`, its mean and spread over the whole table.
        """
        names, columns = list(used), list(used.values())
        forms = [_form(column, style) for column in columns]
        if site in names and style != "cells":
            forms[names.index(site)] = "table"
        units = [
            own if form == "number" and column.power is None else _units(column, form, cells, sample.weight)
            for column, form, cells, own in zip(columns, forms, sample.x.T, moments.T, strict=True)
        ]
        return Coding(names, columns, forms, *np.hstack([np.reshape(pair, (2, -1)) for pair in units]))

    @cached_property
    def features(self) -> list[str]:
        """The name of each column of `x`."""
        each = zip(self.names, self.columns, self.forms, strict=True)
        return [name + suffix for name, column, form in each for suffix in _suffixes(column, form)]

    @cached_property
    def source(self) -> Ints:
        """Which of the table's columns each column of `x` comes from."""
        widths = [len(_suffixes(*each)) for each in zip(self.columns, self.forms, strict=True)]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def tabled(self) -> Ints:
        """Likewise for each column of `levels`."""
        return np.flatnonzero(np.isin(self.forms, ("table", "hurdle")))

    @cached_property
    def changed(self) -> list[int]:
        """The columns whose cells are more than standardised. The others, often thousands, go as one."""
        each = enumerate(zip(self.columns, self.forms, strict=True))
        return [j for j, (column, form) in each if form != "cell" and (form != "number" or column.power)]

    @cached_property
    def layout(self) -> Layout:
        layout = Layout()
        for j in self.changed:
            name, column, form = self.names[j], self.columns[j], self.forms[j]
            own = np.flatnonzero(self.source == j).tolist()
            if form in ("table", "hurdle"):
                plain = re.sub(r"\W", "_", name)
                while plain in (table.name for table in layout.tables):
                    plain += "_"
                states = ["above" if column.has_floor else "measured", *(it.name for it in column.limits)]
                labels = states if form == "hurdle" else list(map(str, column.labels))
                layout.tables.append(Tabled(plain, labels, column.shares))
            elif form == "codes":
                layout.codes[own[0]] = self.location[own]
            elif form == "sticks":
                layout.cuts.update({at: np.zeros(1) for at in own})
                layout.sticks.extend(own[1:])
            elif form == "grades":
                layout.cuts[own[0]] = ndtri(np.cumsum(column.shares)[:-1])
            elif form == "censored":
                values = (at_limits(column) - self.location[own]) / self.scale[own]
                sides = [limit.side for limit in column.limits]
                layout.floors.update({own[0]: float(values[0])} if column.has_floor else {})
                if len(sides) > column.has_floor:
                    layout.limits[own[0]] = np.array([values, sides])[:, int(column.has_floor) :]
        return layout

    def rows(self, cells: Floats, n_classes: int) -> Rows:
        """Unlabelled rows with these cells."""
        x = np.take(cells, self.source, axis=1) if self.changed else np.array(cells, float, order="C")
        levels = np.empty((len(cells), len(self.tabled)), np.int64)
        for j in self.changed:
            x[:, self.source == j], levels[:, self.tabled == j] = _encode(
                self.columns[j], self.forms[j], cells[:, j]
            )
        x -= self.location
        x /= self.scale
        is_off = any(self.columns[j].is_off(cells[:, j]).any() for j in self._snapped)
        kept = np.array(cells, float) if self.keeps_cells or is_off else None
        return replace(Rows.unlabelled(x, n_classes), levels=levels, layout=self.layout, cells=kept)

    def neighbours(self, rows: Rows) -> Iterator[tuple[Ints, Rows, Floats]]:
        """For each scale that some rows are off: which, the rows at the next level, and their share of that.

        They were coded at the nearest level. Beyond a scale's end the share is negative, and above -1.
        """
        for j in () if rows.cells is None else self._snapped:
            assert rows.cells is not None
            column, values = self.columns[j], np.sort(self.columns[j].values)
            if not len(at := np.flatnonzero(column.is_off(rows.cells[:, j]) & self.seen(rows)[:, j])):
                continue
            moved, cells = rows.take(at), rows.cells[at, j]
            near = column.values[column.nearest(cells)]
            above = np.clip(np.searchsorted(values, cells), 1, len(values) - 1)
            other = np.where(near == values[above], values[above - 1], values[above])
            x, moved.levels[:, self.tabled == j] = _encode(column, self.forms[j], other)
            moved.x[:, self.source == j], share = x, (cells - near) / (other - near)
            yield at, moved, share / np.maximum(1 - share, 1)

    @cached_property
    def _snapped(self) -> list[int]:
        """The scales that can take only their own levels."""
        return [j for j in self.changed if self.columns[j].is_scale and self.forms[j] not in _LINEAR]

    def cells(self, rows: Rows) -> Floats:
        """The reverse, which gives only cells that the columns can hold."""
        x, cells = self.location + self.scale * rows.x, np.empty((len(rows), len(self.columns)))
        cells[:, self.source] = x
        for j, (column, form) in enumerate(zip(self.columns, self.forms, strict=True)):
            if form != "cell" and (form != "number" or column.is_bounded):
                cells[:, j] = decode(column, form, x[:, self.source == j], rows.levels[:, self.tabled == j])
        return np.where(self.seen(rows), cells, np.nan)

    def seen(self, rows: Rows) -> Bools:
        """(row, column): whether the cell is there."""
        seen = np.empty((len(rows), len(self.columns)), bool)
        having, first = np.unique(self.source, return_index=True)
        seen[:, having] = ~np.isnan(rows.x[:, first])
        seen[:, self.tabled] = rows.levels != UNSEEN
        return seen

    def log_slope(self, rows: Rows) -> Floats:
        """For each row, what its log density gains when it is written in the table's own units."""
        if not self.changed:
            return np.asarray(~np.isnan(rows.x) @ -np.log(self.scale))
        lower, upper = self.layout.bounds(rows.x)
        terms = np.zeros(rows.x.shape) - np.log(self.scale)
        for at, j in enumerate(self.source):
            if (power := self.columns[j].power) is not None:
                terms[:, at] += np.log(
                    power.slope(power.inverse(self.location[at] + self.scale[at] * rows.x[:, at]))
                )
        return np.asarray(terms.sum(axis=1, where=lower == upper))


def _form(column: Column, style: Style) -> str:
    if style == "cells":
        return "cell"
    form = _FORMS[style].get(column.kind, "number")
    if form == "censored" and column.only is not None:  # no latent normal value piles up at one point
        return "hurdle"
    too_many = form in ("codes", "sticks") and len(column.values) > MOST_CODED_LEVELS and style != "local"
    return "table" if too_many else form


def _suffixes(column: Column, form: str) -> list[str]:
    """What follows the column's name in that of each of its columns of `x`."""
    if form in ("codes", "sticks"):
        labels = column.labels[1:MOST_CODED_LEVELS] if form == "codes" else column.labels[:-1]
        return [f"={label}" for label in labels]
    flags = [limit.suffix for limit in column.limits]
    return {"table": [], "spike": flags + [""] * (column.only is None)}.get(form, [""])


def floor_value(column: Column) -> float:
    """Where a floored column is censored, after the power: just under its smallest measurement.

    The floor itself may be only a code, such as 0 for "too little to measure".
    """
    low, least, high = column.bend(np.array([column.low, column.least, column.high]))
    return float(least - min((least - low) / 2, 0.02 * (high - low)))


def at_limits(column: Column) -> Floats:
    """What the number is beyond each limit, after the power."""
    bent = column.bend(np.array([limit.cell for limit in column.limits]))
    return np.append(floor_value(column), bent[1:]) if column.has_floor else bent


def _encode(column: Column, form: str, cells: Floats) -> tuple[Floats, Any]:
    """The column's parts of `x`, not yet standardised, and of `levels`."""
    missing = np.isnan(cells)
    levels: Any = 0
    if column.has_levels:
        levels = column.level(cells)[:, None]
        missing, order = levels[:, 0] == UNSEEN, np.arange(len(_suffixes(column, form)))
        if form == "sticks":
            x = np.where(levels < order, np.nan, levels == order)
        elif column.is_scale and form in _LINEAR:  # a new number keeps its value
            x = (cells if form == "score" else (cells - column.values[0]) / np.diff(column.values))[:, None]
        else:
            x = {"score": column.values[levels], "grades": levels}.get(form, levels == order + 1)
    else:
        x, beyond = column.bend(cells)[:, None], column.censoring(cells)[:, None]
        if form == "hurdle":
            x, levels = np.where(beyond, np.nan, x), np.where(missing[:, None], UNSEEN, beyond)
        elif form in ("censored", "spike"):
            x = np.where(beyond, at_limits(column)[beyond - 1], x)
        if form == "spike":
            x = np.c_[beyond == 1 + np.arange(len(column.limits)), x][:, : len(_suffixes(column, form))]
    return np.where(missing[:, None], np.nan, x), levels


def decode(column: Column, form: str, x: Floats, levels: Ints) -> Floats:
    """The reverse of `_encode`, for the cells that are seen."""
    if form == "table":
        return np.asarray(column.values[levels[:, 0]])
    if form == "codes":
        return np.asarray(column.values[np.c_[np.full(len(x), 0.5), x].argmax(axis=1)])
    if form == "sticks":
        return np.asarray(column.values[np.c_[x > 0.5, np.ones(len(x))].argmax(axis=1)])
    if column.has_levels:
        level = column.nearest(x[:, 0]) if form == "score" else np.nan_to_num(x[:, 0]).round().astype(int)
        return np.asarray(column.values[level])
    if form == "spike" and column.only is not None:
        return np.take([*column.states.values()], np.asarray(np.c_[np.full(len(x), 0.5), x].argmax(axis=1)))
    cells = column.unbend(x[:, -1])
    if form == "number":
        return cells
    beyond = levels[:, 0] if form == "hurdle" else np.c_[np.full(len(x), 0.5), x[:, :-1]].argmax(axis=1)
    if form == "censored":
        is_at = np.abs(x - at_limits(column)) <= 1e-11 * (np.abs(x) + column.high - column.low)
        beyond = np.where(is_at.any(axis=1), 1 + is_at.argmax(axis=1), 0)
    return np.where(beyond > 0, np.array([limit.cell for limit in column.limits])[beyond - 1], cells)


def _units(column: Column, form: str, cells: Floats, weight: Floats) -> tuple[Any, Any]:
    """The location and the scale of each of the column's parts of `x`."""
    width = len(_suffixes(column, form))
    if form in ("cell", "table", "sticks", "grades"):
        return np.zeros(width), np.ones(width)
    if form == "codes":
        return column.shares[1 : 1 + width], np.full(width, CODE_UNIT)
    if column.only is not None and form == "spike":
        return column.shares[1:], np.full(width, CODE_UNIT)
    if column.only is not None:  # there is no spread, but for the millionth between a limit and its cells
        return column.bend(np.array([column.only]))[0], abs(column.only) or 1.0
    x = _encode(column, "hurdle" if form == "censored" else form, cells)[0][:, -1]
    x, weight = x[~np.isnan(x)], weight[~np.isnan(x)]
    if not len(x):
        return 0.0, 1.0
    mean, reach = np.average(x, weights=weight), np.ptp(x) or 1.0
    sd = reach * (np.sqrt(np.average(((x - mean) / reach) ** 2, weights=weight)) or 1.0)
    if form == "censored" and column.has_floor:
        # Those of the normal that has this share at the floor, and this mean above it.
        cut = ndtri(column.shares[1])
        sd = (mean - floor_value(column)) / (
            np.exp(-(cut**2) / 2) / np.sqrt(2 * np.pi) / (1 - column.shares[1]) - cut
        )
        return floor_value(column) - cut * sd, sd
    return ([*column.shares[1:], mean], [*[CODE_UNIT] * (width - 1), sd]) if form == "spike" else (mean, sd)
