"""Which features and rows the plots show."""

from typing import Any

import numpy as np

from latentzoo.arrays import Floats, Ints
from latentzoo.errors import InputError
from latentzoo.tables.rows import UNLABELLED, Rows
from latentzoo.tables.schema import Schema
from latentzoo.words import listed


def find_features(wanted: Any, schema: Schema) -> list[int]:
    """Positions among the model's features of those wanted, each given by name or by column number."""
    names, positions = schema.features, []
    for feature in [wanted] if np.ndim(wanted) == 0 else wanted:
        name = str(feature)
        if name not in schema.columns and isinstance(feature, int | np.integer):
            name = dict(enumerate(schema.columns)).get(int(feature), name)
        if name in schema.left_out:
            raise InputError(f"The model leaves out the column {name!r}: {schema.left_out[name]}.")
        if name not in names:
            known = listed(names, 8, last=", ")
            raise InputError(f"The model has no feature {feature!r}. Its features are {known}.")
        positions.append(names.index(name))
    if not positions or len(set(positions)) < len(positions):
        raise InputError(f"features must list different features, not {wanted!r}.")
    return positions


def smooth_features(schema: Schema) -> list[int]:
    """Positions of the features that have neither levels nor a floor."""
    return [j for j, kind in enumerate(schema.kinds.values()) if kind in ("continuous", "skewed")]


def most_separating_pair(rows: Rows) -> list[int]:
    """The two features with the smallest Wilks' lambda: spread within classes, against spread in all.

    A pair's separation counts by the rows that have both, since only those can be drawn.
    """
    known = rows.y != UNLABELLED
    x, y = rows.x[known], rows.y[known]
    if len(np.unique(y)) < 2:
        return [0, 1]
    within = _pair_volumes(np.vstack([_centred(x[y == k]) for k in np.unique(y)]))
    total = _pair_volumes(_centred(x))
    first, second = np.triu_indices(rows.n_features, 1)
    seen = (~np.isnan(x)).astype(float)
    separation = (seen.T @ seen) * (1 - (within + 1e-9) / (total + 1e-9))
    best = int(np.argmax(separation[first, second]))
    return [int(first[best]), int(second[best])]


def some_rows(n_rows: int, most: int) -> Ints:
    """Positions of all the rows, or of a fixed random sample of `most`."""
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:most])


def _centred(x: Floats) -> Floats:
    seen = ~np.isnan(x)
    return np.asarray(x - np.nansum(x, axis=0) / np.maximum(seen.sum(axis=0), 1))


def _pair_volumes(residuals: Floats) -> Floats:
    """The determinant of each pair's covariance, over the rows that have both."""
    seen, filled = (~np.isnan(residuals)).astype(float), np.nan_to_num(residuals)
    count = np.maximum(seen.T @ seen, 1)
    variance = (filled**2).T @ seen / count
    return np.asarray(np.maximum(variance * variance.T - (filled.T @ filled / count) ** 2, 0))
