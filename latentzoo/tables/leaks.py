"""Columns that give the class away, as one does that was filled in after the outcome was known."""

import numpy as np
import pandas as pd
from scipy.special import gammaln

from latentzoo.arrays import Floats, Ints, tally
from latentzoo.errors import Notice
from latentzoo.tables.contents import no_features
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.rows import SAMPLE_SIZE, spread_over_classes
from latentzoo.tables.text import Levels

_FEWEST_ROWS = 10  # outside the largest class
_FEW_VALUES = 7
# The share of the mistakes of always naming the largest class that a leak may leave.
_LEFT_BY_LEVELS, _LEFT_BY_CUTS = 0.05, 0.02
_LEAST_CLASS = 0.1  # of those mistakes; gaps that mark one of many classes do not settle the score
_BEYOND_CHANCE = 12.0  # nats
_WIDE_GAP = 3  # times the steps beside it
_MOST_NAMED = 5


def find_leaks(data: Dataset) -> list[Notice]:
    """A warning for each feature of a parsed table whose values, or whose gaps, settle the class."""
    scored = data.scored
    rows = data.take(scored[spread_over_classes(data.y[scored], SAMPLE_SIZE)])
    cells, y = rows.cells, np.unique(rows.y, return_inverse=True)[1]
    assert cells is not None
    weight = rows.weight if data.unit == "count" else np.ones(len(y))
    # A subject's visits are one case, since any column may part a few subjects.
    cases = weight if rows.groups is None else 1.0 * ~pd.MultiIndex.from_arrays([rows.groups, y]).duplicated()
    sizes, (_, n_columns) = np.bincount(y, cases), cells.features.values.shape
    orders = gammaln(sizes.sum() + 1) - gammaln(sizes + 1).sum()
    if sizes.sum() - sizes.max() < _FEWEST_ROWS / 2 or orders < np.log(n_columns) + _BEYOND_CHANCE:
        return []
    unused, found, parted = {*no_features(cells.contents), cells.site, data.grouped_by}, {}, []
    for j, values in enumerate(cells.features.values.T):
        if (name := cells.features.name(j)) in unused:
            continue
        gaps, is_category = np.isnan(values), isinstance(cells.readers.get(j), Levels)
        if gaps.any() and _gaps_settle(gaps, y, weight):
            found[name] = "whether it is missing"
        elif (
            is_category
            or cells.asked[j] == "categorical"
            or len(pd.unique(values)) <= max(_FEW_VALUES, len(sizes))
        ):
            found |= {name: "its value"} if _levels_settle(values, y, weight) else {}
        elif gaps.mean() < 0.5 and (margin := _margin(values[~gaps], y[~gaps])) is not None:
            parted.append((name, margin))
    # Where several measurements each part the classes with room to spare, the classes are simply far apart.
    is_easy = len(parted) > 1
    found |= {name: "its value" for name, margin in parted if not is_easy or margin < 1}
    return [_notice(name, how) for name, how in list(found.items())[:_MOST_NAMED]]


def _notice(name: str, how: str) -> Notice:
    text = (
        f"Column {name!r} may be a leak: {how} alone gives the class away. If it is known only once the "
        "class is, or names the subjects, leave it out, since with it the held-out scores mean nothing."
    )
    return Notice("leak", text, name, is_doubt=True)


def _gaps_settle(gaps: Floats, y: Ints, weight: Floats) -> bool:
    """Whether the rows with the cell, or those without it, are most of one class and next to nothing else."""
    table = tally(gaps.astype(int), y, weight)
    sizes, own = table.sum(axis=0), table.max(axis=1)
    theirs, strays = sizes[table.argmax(axis=1)], table.sum(axis=1) - own
    by_chance = own * (1 - theirs / sizes.sum())
    own = np.where(theirs >= _LEAST_CLASS * (sizes.sum() - sizes.max()), own, 0)
    return bool(
        ((by_chance >= _FEWEST_ROWS) & (strays <= _LEFT_BY_LEVELS * by_chance) & (2 * own > theirs)).any()
    )


def _levels_settle(values: Floats, y: Ints, weight: Floats) -> bool:
    """A level of one row is right by construction, so it counts as no better than the largest class."""
    table = tally(pd.factorize(values, use_na_sentinel=False)[0], y, weight)
    sizes, totals = table.sum(axis=0), table.sum(axis=1)
    right = np.where(totals > 1, table.max(axis=1), table[:, sizes.argmax()])
    return bool(sizes.sum() - right.sum() <= _LEFT_BY_LEVELS * (sizes.sum() - sizes.max()))


def _margin(values: Floats, y: Ints) -> float | None:
    """If cuts part the classes, the room between them. Under 1 it is as if they were cut from the column."""
    order, sizes = np.argsort(values, kind="stable"), np.bincount(y)
    present, ordered = np.flatnonzero(sizes), values[order]
    if len(present) < 2:
        return None
    rising = present[np.argsort(np.bincount(y[order], np.arange(len(y)))[present] / sizes[present])]
    starts = np.cumsum(sizes[rising])[:-1]
    guessed = rising[np.searchsorted((ordered[starts - 1] + ordered[starts]) / 2, values)]
    if np.sum(guessed != y) > _LEFT_BY_CUTS * (len(y) - sizes.max()):
        return None
    spreads, room = [np.ptp(values[y == k]) for k in present], (ordered[starts] - ordered[starts - 1]).min()
    if min(spreads) == 0 or room > 2 * max(spreads):  # as no measurement of a specimen is
        return 0.0
    distinct = np.unique(values)
    steps, cuts = (
        np.diff(distinct),
        np.searchsorted(distinct, ordered[starts - 1]).clip(max=len(distinct) - 2),
    )
    usual = [np.r_[steps[max(cut - 5, 0) : cut], steps[cut + 1 : cut + 6]].mean() for cut in cuts]
    return float(np.max((ordered[starts] - ordered[starts - 1]) / (_WIDE_GAP * np.array(usual))))
