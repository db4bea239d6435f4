"""Whether a table is the one that a model was fitted to, told without keeping a row."""

from typing import NamedTuple

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.errors import InputError, quietly
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema

_ROUNDING = 1e-4  # of a row's term, so that the table may come again as float32 or from a file


class Match(NamedTuple):
    """Whether a table has the training rows with their labels; their weights too; and their order."""

    rows: bool = False
    weights: bool = False
    order: bool = False


def digest(schema: Schema, cells: Floats, rows: Rows, data: Dataset) -> Floats:
    """A sum over the rows for each field of `Match`. `rows` are the `cells` once they are coded."""
    location, scale = schema.moments
    with np.errstate(over="ignore", invalid="ignore"):
        x = (cells - location) / scale
        x[np.isnan(x)] = 0.37
        terms = np.cos(x @ np.cos(1 + np.arange(len(scale))) / np.sqrt(len(scale)) + 1.3 * data.y)
    weight = data.weight / np.sqrt(np.mean(data.weight**2))
    in_order = np.cos(np.arange(len(data))) @ (data.y + np.nansum(np.tanh(rows.x), axis=1))
    return np.array([np.nansum(terms), np.nansum(weight * terms), in_order])


def match(schema: Schema, data: Dataset) -> Match:
    """How far these are the training rows."""
    try:
        with quietly():
            cells, data = schema.select(data).values, data.with_classes(schema.classes)
    except InputError:
        return Match()
    found = digest(schema, cells, schema.rows_of(cells), data)
    rows, weights, order = (np.abs(found - schema.digest) < _ROUNDING * np.sqrt(len(data))).tolist()
    # A calibrator never sees the only row of a class, which cannot be held out.
    counted = bool((np.isclose(data.class_counts, schema.class_counts) | (data.class_counts == 1)).all())
    if np.isnan(schema.digest[0]):
        rows = weights = counted and _has_the_moments(schema, cells, data.weight)
    return Match(rows, rows and weights and counted, rows if np.isnan(schema.digest[2]) else order)


def _has_the_moments(schema: Schema, cells: Floats, weight: Floats) -> bool:
    """For a fit without a digest, such as one to a Dask table."""
    location, scale = schema.moments
    if not location.any():  # they were not kept either
        return True
    with np.errstate(over="ignore"):
        x = np.ma.masked_invalid((cells - location) / scale)
        mean, square = (np.ma.filled(np.ma.average(power, axis=0, weights=weight), 2) for power in (x, x**2))
    return bool((np.abs([mean, square - 1]) < _ROUNDING + 1e-14 * np.abs(location) / scale).all())
