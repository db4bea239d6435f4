"""Array type names, and small steps on arrays that every layer takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type Labels = NDArray[Any]
type Seed = int | np.random.Generator | np.random.RandomState | None


def shares(counts: Floats, axis: int = -1) -> Floats:
    """Counts as proportions along an axis."""
    return np.asarray(counts / np.maximum(counts.sum(axis=axis, keepdims=True), 1e-300))


def is_whole(weight: Floats) -> bool:
    """Whether all the weights are whole numbers, and so can be counts of rows."""
    return bool((weight == np.round(weight)).all())


def seen_mean(x: Floats, weight: Floats) -> Floats:
    """Each column's weighted mean over the cells that are not NaN; 0 if it has none."""
    return np.asarray(weight @ np.nan_to_num(x) / np.maximum(weight @ ~np.isnan(x), 1e-300))


def weights_by_group(group: Ints, weight: Floats, n_groups: int) -> Floats:
    """(group, row): each row's weight under its own group, and 0 under the others."""
    return np.asarray((group == np.arange(n_groups)[:, None]) * weight)


def tally(rows: Ints, columns: Ints, weight: Floats | float = 1.0) -> Floats:
    """The weight in each cell of a two-way table."""
    table = np.zeros((rows.max(initial=-1) + 1, columns.max(initial=-1) + 1))
    np.add.at(table, (rows, columns), weight)
    return table


def evenly_spaced(size: int, most: int) -> Ints:
    """At most `most` positions, from the first to the last."""
    return np.linspace(0, size - 1, min(most, size)).astype(int)


def summarise(draws: Floats, levels: list[float]) -> Floats:
    """The mean and the quantiles over the first axis. A single draw has no interval."""
    bounds = np.quantile(draws, levels, axis=0) if len(draws) > 1 else np.full((2, *draws.shape[1:]), np.nan)
    return np.concatenate([draws.mean(axis=0)[None], bounds])


def row_quantiles(values: Floats, levels: Any) -> Floats:
    """`np.quantile` along the last axis, which the levels then take. Sorting is the faster way."""
    ordered = np.array(values, order="C")
    ordered.sort()
    position = np.asarray(levels) * (ordered.shape[-1] - 1)
    below, above = (ordered[..., end(position).astype(int)] for end in (np.floor, np.ceil))
    return np.asarray(below + (above - below) * (position % 1))
