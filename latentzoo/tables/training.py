"""From a parsed table to what one fit learns of it: a schema, and rows in the model's style."""

from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats
from latentzoo.errors import InputError, Notice, quietly
from latentzoo.tables import screening
from latentzoo.tables.cells import NUMBERS, Cells, parse
from latentzoo.tables.coding import MOST_COMPLETED_LEVELS, Coding, Style
from latentzoo.tables.copies import repeat_notices
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.digest import digest
from latentzoo.tables.grades import scores_predict_better
from latentzoo.tables.kinds import Column, chosen_note, describe
from latentzoo.tables.labels import unlabelled_code
from latentzoo.tables.leaks import find_leaks
from latentzoo.tables.rows import SAMPLE_SIZE, UNLABELLED, Rows, spread_over_classes
from latentzoo.tables.schema import FARTHEST, Schema
from latentzoo.tables.screening import ColumnSums, Screened
from latentzoo.tables.spellings import lookalike_note, merged_note
from latentzoo.tables.text import Levels
from latentzoo.words import quoted


def code(
    data: Dataset, style: Style, *, standardize: bool = True, screen: bool = True
) -> tuple[Schema, Rows]:
    """Learn the levels, powers and scales of these rows, and say what is odd in a whole table.

    Rows keep their order; those of weight zero are dropped. With `screen=False` every column is kept and
    no cell is questioned, as scores and kernels need.
    """
    used = data if data.weight.all() else data.take(data.weight > 0)
    assert data.cells is not None and used.cells is not None
    cells = used.cells.with_own_levels(used.weight) if data.is_part and used.cells.readers else used.cells
    values = cells.features.values
    origin, unit = screening.rough_units(values)
    judge, empty = screen and screening.can_judge_dependence(*values.shape), np.isnan(values).all(axis=0)
    sums = ColumnSums.of(screening.without_empty(values, empty), used.weight, origin, unit, judge)
    screened = screening.choose_columns(cells, sums, origin, unit, screen)
    chosen = spread_over_classes(used.y, SAMPLE_SIZE)
    schema = learn_schema(data, cells, screened, labelled(used, values).take(chosen), style, standardize)
    kept = schema.known_cells(values if len(schema.kept) == values.shape[1] else values[:, schema.kept])
    schema, rows = replace(schema, n_missing=int(np.isnan(kept).sum())), schema.rows_of(kept)
    if not data.is_part:
        every = kept if used is data else data.cells.features.values[:, schema.kept]
        schema = replace(
            schema, digest=digest(schema, every, rows if used is data else schema.rows_of(every), data)
        )
        schema = announce(
            schema, oddities(schema, replace(used, cells=cells), kept, style) if screen else [], style
        )
    return schema, labelled(used, rows)


def numbers_of(data: Dataset) -> Schema:
    """What can be said of a table that another package's classifier reads, if it is all numbers."""
    with quietly():
        return code(replace(data, cells=parse(data.table, NUMBERS, data.weight)), "cells", screen=False)[0]


def labelled(data: Dataset, rows: Rows | Floats) -> Rows:
    """Coded rows, or bare cells, with the labels, weights and groups of `data`."""
    rows = rows if isinstance(rows, Rows) else Rows.unlabelled(rows, len(data.classes))
    return replace(rows, y=data.y, weight=data.weight, groups=data.groups, unit=data.unit)


def learn_schema(
    data: Dataset, cells: Cells, screened: Screened, sample: Rows, style: Style, standardize: bool = True
) -> Schema:
    """The kinds of column and their coding. `sample` has some rows' cells in all the columns."""
    names, kept = [cells.features.name(j) for j in range(sample.n_features)], screened.kept
    described = describe(names, sample, cells.asked, cells.readers, kept, as_given=style == "given")
    columns = dict(zip(names, described, strict=True))
    used = {names[j]: columns.pop(names[j]) for j in kept}
    if style == "probit":
        used = {names[j]: used[names[j]].straightened(sample.x[:, j]) for j in kept}
    used = _with_references(used, data, cells) if style == "given" else used
    site, sample = cells.site if cells.site in used else None, replace(sample, x=sample.x[:, kept])
    graded = style == "tables" and scores_predict_better(list(used.values()), sample)
    coding = Coding.of(used, "scores" if graded else style, sample, screened.moments, site)
    coding, farthest = replace(coding, keeps_cells=cells.formula is not None), FARTHEST
    if style == "cells" or not standardize:
        farthest *= float(screened.moments[1].max(initial=1.0))
        coding = replace(coding, location=np.zeros_like(coding.location), scale=np.ones_like(coding.scale))
    notices = chosen_note({names[j]: used[names[j]].kind for j in kept if cells.asked[j] in (None, "auto")})
    for name, column in used.items():
        if (levels := column.text) and levels.merged:
            usual = levels.cells(levels.numbers(pd.Series(levels.merged))[0])
            notices += merged_note(f"Column {name!r}", dict(zip(levels.merged, usual, strict=True)), name)
    return Schema(
        columns=names,
        named=cells.features.names is not None,
        kept=kept,
        coding=coding,
        moments=screened.moments,
        ranges=screened.ranges,
        rebuild=screened.rebuild,
        rebuilt=columns,
        left_out=screened.left_out,
        target=data.target if isinstance(data.target, str) and data.target else "class",
        classes=data.classes,
        ordered=data.ordered,
        class_counts=data.class_counts,
        n_rows=int(np.count_nonzero(data.weight)),
        n_missing=0,
        n_unlabelled=int(np.count_nonzero(data.weight[data.y == UNLABELLED])),
        n_groups=data.n_groups,
        is_weighted=data.is_weighted,
        is_part=data.is_part,
        notices=[*notices, *cells.notices, *data.notices],
        farthest=farthest,
        site=site,
        units=cells.units,
        codes={name: found for name, found in cells.codes.items() if name in used},
    )


def _with_references(columns: dict[str, Column], data: Dataset, cells: Cells) -> dict[str, Column]:
    """The reference is the level that the formula names, or else the lowest code, or the commonest word.

    A fold keeps the whole table's, so that a coefficient means the same in each.
    """
    named, whole = cells.formula.references if cells.formula else {}, data.cells or cells
    wholly = {whole.features.name(j): each for j, each in whole.readers.items() if isinstance(each, Levels)}
    result = dict(columns)
    for name, column in columns.items():
        if not column.has_levels or name == cells.site:
            continue
        labels, reference = column.labels, column.reference_first[0]
        if named.get(name) is not None:
            found = [label for label in labels if named[name] in (label, str(label))]
            reference = found[0] if found else reference
            if not (found or data.is_part):
                raise InputError(
                    f"The reference {named[name]!r} is no level of {name!r}, which has {quoted(labels)}."
                )
        elif (name in named and column.text is None) or _is_numbered(column):
            reference = min(labels)
        elif name in wholly and len(labels) > 2:
            reference = next(label for label in wholly[name].labels if label in labels)
        result[name] = column.against(reference)
    return result


def _is_numbered(column: Column) -> bool:
    return column.kind == "categorical" and all(isinstance(label, Real) for label in column.labels)


def oddities(schema: Schema, data: Dataset, kept: Floats, style: Style) -> list[Notice]:
    """Leaks, serial numbers, wild cells, repeated rows, and gaps that the model should have heeded."""
    columns, cells, y, leaks = schema.coding.columns, data.cells, data.y, find_leaks(data)
    assert cells is not None
    measured = [
        j for j, column in zip(schema.kept.tolist(), columns, strict=True) if column.kind != "categorical"
    ]
    has_levels = any(column.has_levels or column.is_pair for column in columns)
    reads_all = screening.UNUSED not in schema.left_out.values()  # or alike rows may differ elsewhere
    return [
        *leaks,
        *screening.serial_numbers(cells.features, [j for j in measured if cells.asked[j] in (None, "auto")]),
        *screening.wild_cells(cells.features, measured),
        *(repeat_notices(kept, y, has_levels=has_levels) if reads_all else []),
        *(
            []
            if leaks or style in ("regression", "cells")
            else screening.telling_gaps(kept, y, schema.features)
        ),
    ]


def missing_cells_are(schema: Schema, style: Style) -> str:
    """What a model of this style does with them, as a sentence."""
    if style == "given" and schema.has_covariance:
        tables = [
            table.name for table in schema.coding.layout.tables if len(table.labels) > MOST_COMPLETED_LEVELS
        ]
        crowded = [name for name in tables if name != schema.site]
        rest = f" But in {quoted(crowded)}, a missing cell is one more level." * bool(crowded)
        return f"Each is averaged over values that suit its row and its label, as if missing at random.{rest}"
    if style in ("given", "regression"):
        marks = ", and a column with three or more gets a missingness indicator" * (style == "regression")
        return f"Each is set to its mean given the rest of its row{marks}."
    return "Their rows are used without them."


def announce[S: Schema](schema: S, oddities: list[Notice], style: Style) -> S:
    """Issue every notice about the table, and keep them in the schema."""
    left_out = [(name, why) for name, why in schema.left_out.items() if why != screening.UNUSED]
    notices = [Notice("left out", f"Column {name!r} is left out: {why}.", name) for name, why in left_out]
    notices += schema.notices
    if schema.n_missing:
        notices.append(
            Notice("missing", f"Missing cells: {schema.n_missing:,}. {missing_cells_are(schema, style)}")
        )
    if schema.n_unlabelled:
        text = f"Rows without a label: {schema.n_unlabelled:,} of {schema.n_rows:,}."
        notices.append(Notice("unlabelled", text))
    notices += lookalike_note({"the labels": schema.classes.tolist()})
    notices += unlabelled_code(schema.classes) + oddities
    for notice in notices:
        if notice.kind != "merged labels":  # that was said as they were read
            notice.issue()
    return replace(schema, notices=notices)
