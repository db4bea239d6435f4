"""Censored cells, such as "<0.05", "ND" and ">1000". Each limit has one number that stands for its cells."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats
from latentzoo.errors import Notice
from latentzoo.storage.registry import storable
from latentzoo.tables.contents import LESS_THAN, MORE_THAN, NOT_DETECTED

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_CENSORED = re.compile(rf"\s*(?:(?:{LESS_THAN}|({MORE_THAN}))\s*({_NUMBER})|{NOT_DETECTED})\s*")
_NUDGE = 1e-6


@storable("Limit")
@dataclass(frozen=True)
class Limit:
    """Cells that are known only to lie on one `side` of `stated`: -1 for below, and 1 for above.

    Attributes:
        stated: The limit.
        side: See above.
        cell: What stands for them, which no measurement of the training table equals. NaN if that had no
            limit on this side, and a cell stands at its own limit.
        is_floor: Whether no cell of that table lay lower.
        is_assumed: Whether the cells said only "ND", so that the limit is not the table's own.
    """

    stated: float
    side: int
    cell: float
    is_floor: bool = False
    is_assumed: bool = False

    @property
    def name(self) -> str:
        return "floor" if self.is_floor else f"{'<' if self.side < 0 else '>'}{self.stated:.10g}"

    @property
    def suffix(self) -> str:
        """What follows the column's name in that of the limit's dummy variable."""
        return "=floor" if self.is_floor else self.name

    @property
    def word(self) -> str:
        """A cell that is read as beyond this limit."""
        number = repr(float(self.stated)).removesuffix(".0")
        return "ND" if self.is_assumed else f"{'<' if self.side < 0 else '>'}{number}"


def stated_limits(words: Any) -> Floats:
    """(2, word): the limit and its side. "ND" is below minus infinity, and any other word has NaN."""
    found = [_CENSORED.fullmatch(str(word)) for word in words]
    pairs = [
        (float(each[2] or -np.inf), 1 if each[1] else -1) if each else (np.nan, np.nan) for each in found
    ]
    return np.reshape(pairs, (-1, 2)).T


def just_beyond(limit: Any, side: Any, step: float = 1.0) -> Any:
    """A number on that side of each limit, and for all other purposes at it."""
    return limit + side * _NUDGE * (abs(limit) + step * (limit == 0))


def find_limits(measured: Floats, words: Any) -> list[Limit]:
    """A column's, with any floor first. "ND" is below the lowest, or else a little under every other cell."""
    stated = stated_limits(words)
    pairs = sorted({(side, value) for value, side in stated.T.tolist() if np.isfinite(value)})
    cells = np.r_[measured, [value for _, value in pairs]]
    least, step, limits = float(cells.min()), float(np.ptp(cells)) / len(cells) or 1.0, []
    for side, value in pairs:
        is_floor = side < 0 and value == least
        is_apart = is_floor and value not in measured
        limits.append(
            Limit(value, int(side), value if is_apart else just_beyond(value, side, step), is_floor)
        )
    if np.isinf(stated[0]).any() and not (limits and limits[0].side < 0):
        floor = least - (min(step, least / 2) if least > 0 else step)
        limits.insert(0, Limit(floor, -1, floor, True, True))
    return limits


def nearest_limits(words: Any, limits: list[Limit]) -> list[Limit | None]:
    """For each word, the tightest limit that its cell is sure to be beyond."""
    tightest = sorted(limits, key=lambda limit: -limit.side * limit.stated)
    return [
        next((each for each in tightest if each.side == side and side * (value - each.stated) >= 0), None)
        for value, side in stated_limits(words).T
    ]


def stand_ins(words: Any, limits: list[Limit]) -> Floats:
    """The number that each word becomes."""
    cells = np.full(len(words), np.nan)
    for at, (value, limit) in enumerate(
        zip(stated_limits(words)[0], nearest_limits(words, limits), strict=True)
    ):
        if limit is not None:
            cells[at] = next(each for each in (limit.cell, value, limit.stated) if np.isfinite(each))
    return cells


def _fate(limit: Limit | None) -> str:
    if limit is None or np.isnan(limit.cell):
        return f"{'their own limit' if limit else 'missing'}, as the model has no such limit"
    return f"at {'most' if limit.side < 0 else 'least'} {limit.stated:g}"


def limit_notes(columns: dict[str, tuple[list[Limit], pd.Series]]) -> list[Notice]:
    """One notice for all the columns, from each one's limits and its number of rows with each cell."""
    parts = []
    for name, (limits, rows) in columns.items():
        rows = rows[~np.isnan(stated_limits(rows.index)[0])]
        fates = list(map(_fate, nearest_limits(rows.index, limits)))
        parts += [
            f"{int(n):,} in {name!r} count as {fate}"
            for fate, n in rows.groupby(np.array(fates)).sum().items()
        ]
    return [Notice("limits", f"Cells beyond a limit: {'; '.join(parts)}.")] * bool(parts)
