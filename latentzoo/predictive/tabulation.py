"""The columns that a prediction table has for each class."""

import numpy as np
import pandas as pd

from latentzoo.arrays import Bools, Labels
from latentzoo.errors import DataNotice, warn
from latentzoo.words import counted, listed

_VISIBLE = 0.005


def class_columns(classes: Labels, intervals: str) -> list[str]:
    """Their names: the probabilities, and then with `intervals="all"` each class's two ends."""
    ends = ("lower", "upper") if intervals == "all" else ()
    return [f"p_{name}" for name in classes] + [f"{end}_{name}" for name in classes for end in ends]


def is_outside(mean: pd.Series, lower: pd.Series, upper: pd.Series) -> Bools:
    """Where a mean lies outside its interval, by enough to show at two decimals."""
    return np.asarray((mean < lower - _VISIBLE) | (mean > upper + _VISIBLE))


def notice_skew(table: pd.DataFrame, classes: Labels) -> None:
    """Name the rows where any class's probability does."""
    each = [is_outside(*(table[f"{part}_{name}"] for part in ("p", "lower", "upper"))) for name in classes]
    if len(rows := table.index[np.any(each, axis=0)]):
        warn(
            f"A probability lies outside its interval in {counted(len(rows), 'row')}: {listed(rows)}. It is "
            "the mean of the draws, and a few of them lie far from the rest.",
            DataNotice,
        )
