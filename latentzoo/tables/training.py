"""From a training table to a schema and standardised rows."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import DataNotice, DataWarning, InputError, Notice, warn
from latentzoo.tables import screening
from latentzoo.tables.changes import stated_units
from latentzoo.tables.coding import Coding, Style
from latentzoo.tables.copies import repeat_notices
from latentzoo.tables.features import Features, any_frame, as_features, as_frame, column_names
from latentzoo.tables.kinds import Kinds, asked_kinds, chosen_note, describe, not_gaussian_note
from latentzoo.tables.labels import (
    check_same_index,
    lookalike_labels,
    read_labels,
    read_weights,
    unlabelled_code,
)
from latentzoo.tables.rows import SAMPLE_SIZE, UNLABELLED, Rows, spread_over_classes
from latentzoo.tables.schema import Schema
from latentzoo.tables.screening import ColumnSums
from latentzoo.tables.text import Levels, as_numbers, count_cells, limit_notes, needs_counting, read_text
from latentzoo.words import quoted

MOST_FEATURES = 100_000
_ROWS_TO_GLANCE_AT = 1000


@dataclass(frozen=True)
class Reading:
    """How a model takes columns of other kinds: in which style, and of what kind the user says they are.

    Attributes:
        style: The model's.
        kinds: The argument.
        rest: The kind of the columns that a dict leaves out.
        site: The column that names each row's site, if there is one.
    """

    style: Style
    kinds: Kinds = None
    rest: str | None = None
    site: str | int | None = None

    def site_among(self, names: list[str], named: bool) -> str | None:
        """The site column's name. In a table without names, it may be given by position."""
        name = f"x{self.site}" if isinstance(self.site, Integral) and not named else str(self.site)
        if self.site is not None and name not in names:
            raise InputError(f"site names the column {self.site!r}, but X has only {quoted(names)}.")
        return None if self.site is None else name

    def text(
        self, frame: pd.DataFrame, named: bool, count: Callable[[list[int]], list[pd.DataFrame]]
    ) -> tuple[list[Any], dict[int, Levels | float], list[str]]:
        """What is asked of each column, what reads those that are not plain numbers, and any notices."""
        names, dtypes = column_names(frame), list(frame.dtypes)
        asked = asked_kinds(self.kinds, names, named, self.rest)
        if (site := self.site_among(names, named)) is not None:
            asked[names.index(site)] = "categorical"
        wanted = [j for j in range(len(names)) if needs_counting(dtypes[j], asked[j])]
        counts = dict(zip(wanted, count(wanted), strict=True))
        found = {j: read_text(names[j], counts[j], dtypes[j], asked[j]) for j in wanted}
        floors = {names[j]: (at, counts[j]["rows"]) for j, at in found.items() if isinstance(at, float)}
        return asked, {j: reader for j, reader in found.items() if reader is not None}, limit_notes(floors)


def read_training(
    table: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    standardize: bool = True,
    screen: bool = True,
    reading: Reading | None = None,
) -> tuple[Schema, Rows]:
    """Check a training table, warn of what is odd in it, and standardise it.

    With `screen=False` every column is kept and no cell is questioned, as scores need.
    Without a `reading`, text is left out and every number is continuous.
    Rows keep their order; those of weight zero are dropped.
    """
    require_few_enough(table)
    asked, readers, notes = list[Any](), dict[int, Levels | float](), list[str]()
    if reading is None:
        features, site = as_features(table), None
    else:
        frame, named = any_frame(table), as_frame(table) is not None

        def count(columns: list[int]) -> list[pd.DataFrame]:
            return [count_cells(frame.iloc[:, j], read_weights(sample_weight, len(frame))) for j in columns]

        asked, readers, notes = reading.text(frame, named, count)
        frame, site = as_numbers(frame, readers)[0], reading.site_among(column_names(frame), named)
        features = as_features(frame) if named else replace(as_features(frame), names=None)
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
    schema = describe_columns(
        features, moments, origin, unit, classes, numbers, weight, y, readers, screen=screen, site=site
    )
    cells = numeric if len(schema.kept) == numeric.shape[1] else numeric[:, schema.kept]
    if reading is not None:
        chosen = spread_over_classes(numbers, SAMPLE_SIZE)
        sample = Rows(numeric[chosen], numbers[chosen], weight[chosen], len(classes))
        schema = with_kinds(replace(schema, notices=notes), sample, asked, readers, reading.style)
        cells = schema.known_cells(cells)
    if not standardize:
        schema = _in_raw_units(schema)
    rows = replace(schema.rows_of(cells), y=numbers, weight=weight)
    schema = replace(schema, n_missing=int(np.isnan(cells).sum()), units=stated_units(table))
    return announce(schema, oddities(schema, features, cells, numbers, reading) if screen else []), rows


def require_few_enough(table: Any) -> None:
    """Refuse a table that is too wide, before any column is looked at."""
    shape: Any = getattr(table, "shape", ())
    if len(shape) == 2 and shape[1] > MOST_FEATURES:
        raise InputError(
            f"X has {shape[1]:,} columns, and the limit is {MOST_FEATURES:,}. Keep those that vary most."
        )


def with_kinds(
    schema: Schema, sample: Rows, asked: list[Any], readers: dict[int, Any], style: Style
) -> Schema:
    """The schema with a coding, if any column needs one. `sample` has the cells of all the columns."""
    unasked = [j for j in schema.kept if asked[j] is None and j not in readers]
    glance = sample.take(spread_over_classes(sample.y, _ROWS_TO_GLANCE_AT))
    notes = not_gaussian_note(glance.x[:, unasked], glance.y, [schema.columns[j] for j in unasked])
    if len(unasked) < len(schema.kept) or readers:
        columns = dict(
            zip(schema.columns, describe(schema.columns, sample, asked, readers, schema.kept), strict=True)
        )
        used = [columns.pop(name) for name in schema.features]
        moments, raw = np.array([schema.location, schema.scale]), _in_raw_units(schema)
        coding = Coding.of(
            schema.features, used, style, replace(sample, x=sample.x[:, schema.kept]), moments, schema.site
        )
        schema = replace(
            raw, location=coding.location, scale=coding.scale, coding=coding,
            rebuilt=columns, moments=moments, farthest=(raw if style == "cells" else schema).farthest,
        )  # fmt: skip
        guessed = {schema.columns[j] for j in schema.kept if asked[j] in (None, "auto")}
        notes = chosen_note({name: kind for name, kind in schema.kinds.items() if name in guessed}) + notes
    notes += [
        f"In column {name!r}, {quoted(column.text.merged, 5)} count as other levels that differ only in "
        "case or spacing. Rename them if they are different."
        for name, column in schema.described.items()
        if column.text and column.text.merged
    ]
    return replace(schema, notices=notes + schema.notices)


def oddities(
    schema: Schema, features: Features, cells: Floats, y: Ints, reading: Reading | None
) -> list[Notice]:
    """Serial numbers, wild cells, repeated rows, and gaps that the model should have heeded."""
    kinds = schema.kinds.values()
    measured = [j for j, kind in zip(schema.kept.tolist(), kinds, strict=True) if kind != "categorical"]
    heeds_gaps = reading is not None and reading.style in ("regression", "cells")
    return [
        *screening.serial_numbers(features, measured),
        *screening.wild_cells(features, measured),
        *repeat_notices(cells, y, has_levels=schema.coding is not None),
        *([] if heeds_gaps else screening.telling_gaps(cells, y, schema.features)),
    ]


def describe_columns(
    features: Features,
    moments: ColumnSums,
    origin: Floats,
    unit: Floats,
    classes: Labels,
    numbers: Ints,
    weight: Floats,
    y: Any,
    from_text: Collection[int],
    *,
    screen: bool = True,
    site: str | None = None,
) -> Schema:
    """Decide which columns to keep, from the moments of the whole table. `features` may be a part of it."""
    names = [features.name(j) for j in range(len(origin))]
    location, scale = origin + unit * moments.mean, unit * moments.sd
    # Differences in the last digits are rounding, not variation.
    varies = (moments.high - moments.low) * unit > 1e-14 * np.abs(location)
    blank = np.isnan(features.values).all(axis=0) & ~varies
    reasons = {int(j): "it is constant" for j in np.flatnonzero(~varies)} if screen else {}
    reasons |= {int(j): "it is empty" for j in np.flatnonzero(blank & screen)}
    reasons |= dict.fromkeys(features.not_numeric, "it holds free text, identifiers or dates")
    if features.not_numeric and not screen:
        raise InputError(f"Column {names[features.not_numeric[0]]!r} holds text or dates, not numbers.")
    # Of two columns that say the same, the later is left out, and a text column may be omitted anyway.
    candidates = sorted((j for j in range(len(names)) if j not in reasons), key=lambda j: j in from_text)
    if site is not None:
        candidates = [j for j in candidates if names[j] != site]  # its level numbers are not amounts
        if (gaps := np.isnan(features.values[:, names.index(site)])).any():
            raise InputError(f"Row {features.index[gaps][0]} has no site in {site!r}. Give every row one.")
    dependent = screening.dependent_columns(moments, candidates)
    if dependent and screening.too_few_distinct_rows(features.values[:, candidates]):
        dependent = {}
    for j, slopes in dependent.items():
        parts = ", ".join(repr(names[part]) for part, slope in slopes.items() if abs(slope) > 1e-4)
        reasons[j] = f"it follows exactly from {parts}"
    kept = [j for j in range(len(names)) if j not in reasons]
    if not kept:
        raise InputError(
            "X has no column of numbers or categories that varies, so there is nothing to classify by."
        )

    scale = np.where(varies, scale, 1.0)
    absent = sorted(reasons)
    rebuild = np.zeros((1 + len(kept), len(absent)))
    rebuild[0] = np.where(blank, np.nan, location)[absent]
    for j, slopes in dependent.items():
        own = rebuild[:, absent.index(j)]
        own[1:] = [scale[j] * slopes.get(part, 0.0) for part in kept]
        # The relation holds at the mean of the complete rows, which need not be the columns' own means.
        shift = (moments.products[0, 1:] / moments.products[0, 0] - moments.mean) * unit
        own[0] += shift[j] - (shift / scale)[kept] @ own[1:]
    known = numbers != UNLABELLED
    target = getattr(y, "name", None)
    return Schema(
        columns=names,
        named=features.names is not None,
        kept=np.array(kept),
        location=location[kept],
        scale=scale[kept],
        rebuild=rebuild,
        left_out={names[j]: reasons[j] for j in absent},
        target=target if isinstance(target, str) and target else "class",
        classes=classes,
        class_counts=np.bincount(numbers[known], weight[known], len(classes)).astype(float),
        n_rows=len(numbers),
        n_missing=0,
        n_unlabelled=int((~known).sum()),
        notices=[],
        is_weighted=bool((weight != 1).any()),
        site=None if site is None or names.index(site) in reasons else site,
    )


def announce[S: Schema](schema: S, oddities: list[Notice]) -> S:
    """Issue every notice about the table, and keep their text in the schema."""
    notices: list[Notice] = [
        (f"Column {name!r} is left out: {reason}.", DataNotice) for name, reason in schema.left_out.items()
    ]
    notices += [(note, DataNotice) for note in schema.notices]
    if schema.n_missing:
        notices.append(
            (f"Missing cells: {schema.n_missing:,}. Their rows are used without them.", DataNotice)
        )
    if schema.n_unlabelled:
        notices.append((f"Rows without a label: {schema.n_unlabelled:,} of {schema.n_rows:,}.", DataNotice))
    notices += lookalike_labels(schema.classes) + unlabelled_code(schema.classes) + oddities
    for message, category in notices:
        warn(message, category)
    doubts = [message for message, category in notices if category is DataWarning]
    return replace(schema, notices=[message for message, _ in notices], doubts=doubts)


def _in_raw_units(schema: Schema) -> Schema:
    raw: dict[str, Any] = {"location": np.zeros_like(schema.location), "scale": np.ones_like(schema.scale)}
    farthest = schema.farthest * float(schema.scale.max(initial=1.0))
    if schema.coding is not None:
        return replace(schema, farthest=farthest, coding=replace(schema.coding, **raw), **raw)
    slopes = schema.rebuild[1:] / schema.scale[:, None]
    rebuild = np.vstack([schema.rebuild[0] - schema.location @ slopes, slopes])
    return replace(schema, farthest=farthest, rebuild=rebuild, **raw)
