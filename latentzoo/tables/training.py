"""From a training table to a schema and standardised rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import DataNotice, InputError, warn
from latentzoo.tables import screening
from latentzoo.tables.features import Features, as_features
from latentzoo.tables.labels import check_same_index, lookalike_labels, read_labels, read_weights
from latentzoo.tables.rows import UNLABELLED, Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.screening import ColumnSums, Notice


def read_training(
    table: Any, y: Any, sample_weight: Any = None, *, standardize: bool = True, screen: bool = True
) -> tuple[Schema, Rows]:
    """Check a training table, warn of what is odd in it, and standardise it.

    With `screen=False` every column is kept and no cell is questioned, as scores need.
    Rows keep their order; those of weight zero are dropped.
    """
    features = as_features(table)
    n_rows = len(features.values)
    if not n_rows:
        raise InputError("X has no rows.")
    check_same_index(table, y, "y")
    check_same_index(table, sample_weight, "sample_weight")
    classes, numbers = read_labels(y, n_rows)
    weight = read_weights(sample_weight, n_rows)
    if not weight.all():
        used = weight > 0
        features = replace(features, values=features.values[used], index=features.index[used])
        numbers, weight = numbers[used], weight[used]
        if len(np.unique(numbers[numbers != UNLABELLED])) < 2:
            raise InputError("sample_weight leaves only one class. A classifier needs at least two classes.")

    numeric = features.values
    origin, unit = screening.rough_units(numeric)
    judge = screen and screening.can_judge_dependence(*numeric.shape)
    empty = np.isnan(numeric).all(axis=0)
    # An empty column must not make every row incomplete.
    moments = ColumnSums.of(
        np.where(empty, 0.0, numeric) if empty.any() else numeric, weight, origin, unit, judge
    )
    schema = describe_columns(features, moments, origin, unit, classes, numbers, weight, y, screen=screen)
    if not standardize:
        schema = _in_raw_units(schema)
    x = schema.standardize(numeric if len(schema.kept) == numeric.shape[1] else numeric[:, schema.kept])
    schema = replace(schema, n_missing=int(np.isnan(x).sum()))
    oddities = (
        screening.wild_cells(features, schema.kept.tolist()) + screening.repeated_rows(x) if screen else []
    )
    return announce(schema, oddities), Rows(x, numbers, weight, len(classes))


def describe_columns(
    features: Features,
    moments: ColumnSums,
    origin: Floats,
    unit: Floats,
    classes: Labels,
    numbers: Ints,
    weight: Floats,
    y: Any,
    *,
    screen: bool = True,
) -> Schema:
    """Decide which columns to keep, from the moments of the whole table. `features` may be a part of it."""
    names = [features.name(j) for j in range(len(origin))]
    location, scale = origin + unit * moments.mean, unit * moments.sd
    # Differences in the last digits are rounding, not variation.
    varies = (moments.high - moments.low) * unit > 1e-14 * np.abs(location)
    blank = np.isnan(features.values).all(axis=0) & ~varies
    reasons = {int(j): "it is constant" for j in np.flatnonzero(~varies)} if screen else {}
    reasons |= {int(j): "it is empty" for j in np.flatnonzero(blank & screen)}
    reasons |= dict.fromkeys(features.not_numeric, "it holds text or dates")
    if features.not_numeric and not screen:
        raise InputError(f"Column {names[features.not_numeric[0]]!r} holds text or dates, not numbers.")
    candidates = [j for j in range(len(names)) if j not in reasons]
    dependent = screening.dependent_columns(moments, candidates)
    if dependent and screening.too_few_distinct_rows(features.values[:, candidates]):
        dependent = {}
    for j, slopes in dependent.items():
        parts = ", ".join(repr(names[part]) for part, slope in slopes.items() if abs(slope) > 1e-4)
        reasons[j] = f"it follows exactly from {parts}"
    kept = [j for j in range(len(names)) if j not in reasons]
    if not kept:
        raise InputError("X has no numeric column that varies, so there is nothing to classify by.")

    scale = np.where(varies, scale, 1.0)
    rebuild = np.zeros((1 + len(kept), len(names)))
    rebuild[0] = np.where(blank, np.nan, location)
    rebuild[1 + np.arange(len(kept)), kept] = scale[kept]
    for j, slopes in dependent.items():
        rebuild[1:, j] = [scale[j] * slopes.get(part, 0.0) for part in kept]
        # The relation holds at the mean of the complete rows, which need not be the columns' own means.
        shift = (moments.products[0, 1:] / moments.products[0, 0] - moments.mean) * unit
        rebuild[0, j] += shift[j] - (shift / scale)[kept] @ rebuild[1:, j]
    known = numbers != UNLABELLED
    target = getattr(y, "name", None)
    return Schema(
        columns=names,
        named=features.names is not None,
        kept=np.array(kept),
        location=location[kept],
        scale=scale[kept],
        rebuild=rebuild,
        left_out={names[j]: reasons[j] for j in sorted(reasons)},
        target=target if isinstance(target, str) and target else "class",
        classes=classes,
        class_counts=np.bincount(numbers[known], weight[known], len(classes)).astype(float),
        n_rows=len(numbers),
        n_missing=0,
        n_unlabelled=int((~known).sum()),
        notices=[],
    )


def announce(schema: Schema, oddities: list[Notice]) -> Schema:
    """Issue every notice about the table, and keep their text in the schema."""
    notices: list[Notice] = [
        (f"Column {name!r} is left out: {reason}.", DataNotice) for name, reason in schema.left_out.items()
    ]
    if schema.n_missing:
        notices.append(
            (f"Missing cells: {schema.n_missing:,}. Their rows are used without them.", DataNotice)
        )
    if schema.n_unlabelled:
        notices.append((f"Rows without a label: {schema.n_unlabelled:,} of {schema.n_rows:,}.", DataNotice))
    notices += lookalike_labels(schema.classes) + oddities
    for message, category in notices:
        warn(message, category)
    return replace(schema, notices=[message for message, _ in notices])


def _in_raw_units(schema: Schema) -> Schema:
    slopes = schema.rebuild[1:] / schema.scale[:, None]
    return replace(
        schema,
        farthest=schema.farthest * max(1.0, float(schema.scale.max())),
        location=np.zeros_like(schema.location),
        scale=np.ones_like(schema.scale),
        rebuild=np.vstack([schema.rebuild[0] - schema.location @ slopes, slopes]),
    )
