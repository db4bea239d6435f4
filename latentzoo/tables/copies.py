"""Telling rows that were copied from rows that merely coincide."""

from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Bools, Floats, Ints, is_whole
from latentzoo.errors import Notice

_FEWEST_REPEATS, _LEAST_SHARE = 5, 0.05
_FEWEST_DISTINCT = 10  # fewer say too little of how often new rows would coincide
_BEYOND_CHANCE = 10
_SURPRISING = 1.4  # times the surprise that it takes to pick one of the rows


def copy_groups(table: Any, y: Ints) -> Ints | None:
    """A number that each row shares with its copies; None if repeats are few, or could be chance.

    Held out one at a time, copies vouch for each other. Rows that coincide because the columns have few
    values do not: new rows will coincide with them too.
    """
    frame = _without_row_names(table)
    if frame.shape[1] < 2:
        return None
    alike = _numbered(frame)
    if not are_many(len(y) - int(alike.max()) - 1, len(y)):
        return None
    telling = alike[_are_distinctive(frame, alike)]
    if not are_many(len(telling) - len(np.unique(telling)), len(y)):
        return None
    groups: Ints = pd.factorize(alike * (y.max() + 2) + y + 1)[0]
    n_distinct, n_repeats = int(alike.max()) + 1, len(y) - int(groups.max()) - 1
    if not are_many(n_repeats, len(y)) or n_distinct < _FEWEST_DISTINCT:
        return None
    n_disputed = int(groups.max()) + 1 - n_distinct  # copies agree on their label
    labels_differ = 4 * n_disputed > min(n_repeats, n_distinct)
    by_chance = labels_differ or n_repeats < _BEYOND_CHANCE * _equal_pairs_by_chance(frame, alike)
    return None if by_chance else groups


def holds_counts(table: Any, y: Ints, weight: Floats, rows_a_pattern: float = 1.25) -> bool:
    """Whether it is a table of counts: a row for each pattern and class, with many patterns in several."""
    if weight.max() <= 1 or not is_whole(weight) or not (frame := _without_row_names(table)).shape[1]:
        return False
    alike = _numbered(frame)
    return len(np.unique(alike * (y.max() + 2) + y + 1)) == len(y) > rows_a_pattern * float(alike.max() + 1)


def holds_measurements(table: Any) -> bool:
    """Whether some column of numbers has a value of its own in most rows, as no table of counts has."""
    numbers = _without_row_names(table).infer_objects().select_dtypes("number")
    return len(numbers) >= _FEWEST_DISTINCT and bool((2 * numbers.nunique() > len(numbers)).any())


def repeat_notices(cells: Floats, y: Ints, has_levels: bool) -> list[Notice]:
    """A warning about copies, or a notice if many rows of plain numbers coincide."""
    n_repeats = len(cells) - count_distinct_rows(cells)
    if not are_many(n_repeats, len(cells)):
        return []
    found = f"{n_repeats} of {len(cells)} rows repeat an earlier row exactly"
    if copy_groups(cells, y) is None:
        return [] if has_levels else [Notice("repeats", f"{found}. Each counts as a new observation.")]
    message = (
        f"{found}, too many to be chance. Each counts as a new observation, so if they are copies the fit is "
        "too sure of itself. Delete them from the file, or keep only the rows ~X.duplicated()."
    )
    return [Notice("repeats", message, is_doubt=True)]


def count_distinct_rows(x: Floats) -> int:
    """The number of rows that are not exact copies of an earlier one."""
    return int(_numbered(pd.DataFrame(x, copy=False)).max(initial=-1)) + 1


def are_many(n_repeats: int, n_rows: int) -> bool:
    """Whether so many rows repeat that they could sway a held-out score."""
    return n_repeats >= max(_FEWEST_REPEATS, _LEAST_SHARE * n_rows)


def _numbered(frame: pd.DataFrame) -> Ints:
    return np.asarray(pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0])


def _without_row_names(table: Any) -> pd.DataFrame:
    """An identifier would tell copies apart. Cells of no one type, such as lists, are compared as text."""
    if isinstance(table, list):
        table = np.array(table, dtype=object)
    if not (isinstance(table, pd.DataFrame | np.ndarray) and table.ndim == 2):
        return pd.DataFrame()
    frame = pd.DataFrame(table, copy=False)
    if (frame.dtypes == np.float64).all():
        return frame
    cells = [column.astype(str) if column.dtype == object else column for _, column in frame.items()]
    kept = [c for c in cells if c.dtype.kind == "f" or not (c.head(100).is_unique and c.is_unique)]
    return pd.DataFrame(dict(enumerate(kept)), copy=False)


def _are_distinctive(frame: pd.DataFrame, alike: Ints) -> Bools:
    """The rows that say enough for a second one to be a surprise, unlike a nearly empty or typical one."""
    first = np.unique(alike, return_index=True)[1]
    surprise = np.zeros(len(first))
    for _, column in frame.iloc[first].items():
        value = pd.factorize(column)[0] + 1
        surprise += np.where(value > 0, np.log(len(first) / np.bincount(value)[value]), 0)
    return np.asarray(surprise > _SURPRISING * np.log(len(first)))[alike]


def _equal_pairs_by_chance(frame: pd.DataFrame, alike: Ints) -> float:
    """How many pairs of rows would agree throughout, judged by those that agree in one half only.

    Columns are seldom independent, so only the table's two halves are taken to be.
    """
    middle, whole = frame.shape[1] // 2, _equal_pairs(alike)
    left = _equal_pairs(_numbered(frame.iloc[:, :middle])) - whole
    right = _equal_pairs(_numbered(frame.iloc[:, middle:])) - whole
    neither = len(frame) * (len(frame) - 1) / 2 - whole - left - right
    return left * right / neither if neither else np.inf


def _equal_pairs(numbers: Ints) -> float:
    sizes = np.bincount(numbers)
    return float(sizes @ (sizes - 1) / 2)
