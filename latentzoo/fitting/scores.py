"""Reading a table of scores: which column is which, and whether the numbers can be what they claim."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError, Notice
from latentzoo.numerics.calibration.codes import code_matrix
from latentzoo.storage.registry import storable
from latentzoo.tables import training
from latentzoo.tables.cells import NUMBERS, Cells, parse
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.digest import digest
from latentzoo.tables.features import Features, as_features, column_names
from latentzoo.tables.order import refuse_by_position
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.score_columns import (
    as_score_table,
    backwards_score,
    find_columns,
    match_classes,
    named_class,
    refuse_partial_names,
    spelling,
)

_ROUNDING = 0.05  # the most that rounding to one decimal moves a probability
_SLACK = 1e-6
_LOWEST_LOG = -1e4
_FARTHEST_TEMPERATURE, _CLEAR = 4.0, 4.0  # a factor either way, and nats


@storable("ScoreSchema")
@dataclass(frozen=True, eq=False, kw_only=True)
class ScoreSchema(Schema):
    """A schema that encodes scores: as log probabilities by class, or as margins by task."""

    kind: str
    """What the user's numbers are: "probability", "logit", "margin" or "task probability"."""
    slots: Ints
    """The class, or the task, that each column scores."""
    signs: Floats
    """-1 where a column scores its task from the other side."""
    code: Ints
    """(class, task). Scores by class have no tasks."""
    tasks: list[str]
    reach: Floats
    """Each task's largest absolute margin in training."""

    def select(self, table: Any, owner: str = "the model") -> Features:
        table = table.table if isinstance(table, Dataset) and table.cells is None else table
        return super().select(as_score_table(table), owner)

    def encode(self, table: Any, owner: str = "the model") -> tuple[Rows, pd.Index]:
        features = self.select(table, owner)
        _refuse_missing(features)
        values = self.rows_of(features.values).x
        if self.kind in ("probability", "task probability"):
            _refuse_improbable(features, self.kind)
        if self.kind == "task probability":
            values = 2 * values - 1
        x = np.zeros((len(values), len(self.tasks) or len(self.classes)))
        x[:, self.slots] = values * self.signs
        if self.kind == "probability":
            if len(self.slots) == 1:
                x[:, 1 - self.slots[0]] = 1 - values[:, 0]
            x = np.log(np.maximum(x, 1e-300))
        if not self.tasks:
            x = np.maximum(log_softmax(x, axis=1), _LOWEST_LOG)
        return Rows.unlabelled(x, len(self.classes)), features.index

    @property
    def code_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.code, self.classes, self.tasks)

    def divided_by(self, unit: float) -> "ScoreSchema":
        """One that first divides the scores by this."""
        return replace(self, coding=replace(self.coding, scale=np.full(len(self.kept), unit)))


@dataclass(frozen=True, eq=False, kw_only=True)
class _ScoreCells(Cells):
    """Parsed scores, with what the whole table says of them."""

    schema: ScoreSchema


@dataclass(frozen=True)
class _Layout:
    """Which columns are scores, and of what."""

    classes: Labels
    slots: dict[int, int]
    """From a column's position to its class, or its task."""
    by_name: bool
    code: pd.DataFrame | None = None
    flipped: tuple[int, ...] = ()


def read_scores(data: Dataset, *, kind: str, classes: Any, code: Any = None) -> Dataset:
    """Parse a calibration table.

    Probabilities and logits go by class. Margins and task probabilities go by the tasks of `code`, and
    the `kind` "auto" tells those two apart.
    """
    table = as_score_table(data.table)
    names = column_names(table) if isinstance(table, pd.DataFrame) else None
    n_columns = as_features(table).values.shape[1] if names is None else len(names)
    seen = np.sort(data.classes)  # unnamed columns come from a predict_proba, whatever the labels' order
    if kind not in ("probability", "logit"):
        refuse_bare_code(code, classes, data)
        layout = _by_task(names, n_columns, seen, classes, code)
    else:
        layout = _by_class(names, n_columns, seen, classes)
    used = sorted(layout.slots)
    cells = parse(table if names is None else table.iloc[:, used], NUMBERS, data.weight)
    own = replace(data, cells=cells, is_part=True).among(layout.classes)
    ordered = own.classes
    plain, rows = training.code(own, "cells", screen=False)

    notices = _layout_notices(layout, names)
    bounded = bool(((rows.x >= 0) & (rows.x <= 1)).all())
    if kind == "auto":
        kind = "task probability" if bounded else "margin"
        text = 'Every score lies in [0, 1], so 0.5 is taken as the boundary. If it is 0, use scores="margin".'
        notices += [Notice("scores", text)] * bounded
    if kind == "logit" and bounded and (len(used) == 1 or np.allclose(rows.x.sum(axis=1), 1, atol=0.02)):
        text = 'These logits look like probabilities. If so, use scores="probability".'
        notices.append(Notice("scores", text, is_doubt=True))

    slots = np.array([layout.slots[j] for j in used])
    matrix = pd.DataFrame(index=ordered) if layout.code is None else layout.code.reindex(ordered)
    schema = ScoreSchema(
        **{field.name: getattr(plain, field.name) for field in fields(plain)},
        kind=kind,
        slots=pd.Index(ordered).get_indexer(pd.Index(layout.classes[slots]))
        if layout.code is None
        else slots,
        signs=np.where(np.isin(used, layout.flipped), -1.0, 1.0),
        code=matrix.to_numpy(dtype=np.int64),
        tasks=matrix.columns.tolist(),
        reach=np.empty(0),
    )
    if kind == "logit" and (unit := _unit_of_logits(schema, own)) != 1:
        schema, size = schema.divided_by(unit), "large" if unit > 1 else "small"
        text = f"The scores are far too {size} to be logits, so they are first divided by {unit:g}."
        notices.append(Notice("scores", text))
    x = schema.encode(own)[0].x[data.weight > 0]
    if absent := ordered[rows.class_counts == 0].tolist():
        if classes is None and layout.by_name and not isinstance(code, pd.DataFrame):
            _refuse_intruder(rows, [names[j] for j in used] if names else [], ordered[rows.class_counts > 0])
        text = f"No calibration row has the class {', '.join(map(repr, absent))}."
        notices.append(
            Notice("scores", f"{text} Its probability rests on its scores and the prior.", is_doubt=True)
        )
    if len(used) == 1:
        notices += backwards_score(x[:, schema.slots[0]], _scored_class(schema), rows.y, ordered)
    return replace(data, cells=_ScoreCells(cells.features, cells.asked, notices=notices, schema=schema))


def refuse_bare_code(code: Any, classes: Any, data: Dataset) -> None:
    """Refuse a code matrix whose rows could follow either of two orders."""
    if classes is None and not isinstance(code, str | pd.DataFrame):
        refuse_by_position("code", data.classes, "List its rows' classes in classes=.")


def code_scores(data: Dataset) -> tuple[ScoreSchema, Rows]:
    """What one fit learns of parsed scores, and its rows."""
    cells = data.cells
    assert isinstance(cells, _ScoreCells)
    data = data.with_classes(cells.schema.classes)
    used, values = data.take(data.weight > 0), cells.features.values
    rows = training.labelled(used, cells.schema.encode(used)[0])
    reach = np.abs(rows.x).max(axis=0)[: len(cells.schema.tasks)]
    schema = replace(
        cells.schema, reach=np.where(reach > 0, reach, 1.0), class_counts=used.class_counts, n_rows=len(used)
    )
    if not data.is_part:
        schema = replace(schema, digest=digest(schema, values, schema.rows_of(values), data))
        schema = training.announce(schema, cells.notices, "cells")
    return schema, rows


def _scored_class(schema: ScoreSchema) -> int:
    """The class that a lone column speaks for, once it is encoded."""
    return int(schema.code[:, 0].argmax() if schema.tasks else schema.slots[0])


def _unit_of_logits(schema: ScoreSchema, data: Dataset) -> float:
    """Their best temperature, if the labels clearly put it beyond the prior's reach; and otherwise 1."""
    rows = data.take(data.scored)
    given, size = schema.select(rows).values, len(schema.classes)
    logits = np.zeros((len(rows), size))
    logits[:, schema.slots] = given * schema.signs
    if not (lead := float(np.median(np.ptp(logits, axis=1)))):
        return 1.0
    # Smoothed as by Laplace's rule, so that rows which are all classified rightly still give a temperature.
    target = (rows.weight.sum() * np.eye(size)[rows.y] + 2 / size) / (rows.weight.sum() + 2)

    def loss(log_unit: float) -> float:
        return -float(rows.weight @ np.vecdot(target, log_softmax(logits / np.exp(log_unit), axis=1)))

    best = minimize_scalar(loss, bounds=np.log(lead) + np.log([1e-3, 10]), method="bounded")
    is_clear = loss(0) - best.fun > _CLEAR and abs(best.x) > np.log(_FARTHEST_TEMPERATURE)
    return float(f"{np.exp(best.x):.2g}") if is_clear else 1.0


def _by_class(names: list[str] | None, n_columns: int, seen: Labels, classes: Any) -> _Layout:
    listed, positions = match_classes(names, seen, classes)
    if positions is not None:
        return _Layout(listed, {j: k for k, j in enumerate(positions)}, by_name=True)
    if n_columns == 1 and len(listed) == 2:
        named = named_class(names, listed)
        return _Layout(listed, {0: 1 if named is None else named}, by_name=named is not None)
    refuse_partial_names(names or [], listed.tolist())
    if n_columns != len(listed):
        raise InputError(
            f"The scores have {n_columns} columns, but there are {len(listed)} classes: {listed.tolist()}. "
            "Name the columns by class, or list every column's class in classes=."
        )
    return _Layout(listed, {j: j for j in range(n_columns)}, by_name=False)


def _by_task(names: list[str] | None, n_columns: int, seen: Labels, classes: Any, code: Any) -> _Layout:
    if isinstance(code, str) and code == "one_vs_rest":
        listed, positions = match_classes(names, seen, classes)
        if positions is not None or n_columns == len(listed) or (n_columns, len(listed)) == (1, 2):
            layout = _by_class(names, n_columns, seen, classes)
            scored = sorted(layout.slots.values(), key=lambda k: layout.classes[k])
            tasks = {spelling(listed.tolist()[k]): np.where(listed == listed[k], 1, -1) for k in scored}
            slots = {j: scored.index(k) for j, k in layout.slots.items()}
            return replace(layout, slots=slots, code=pd.DataFrame(tasks, index=listed))
    if classes is None and isinstance(code, pd.DataFrame) and set(seen.tolist()) <= set(code.index):
        classes = code.index
    listed = match_classes(None, seen, classes)[0]
    matrix = code_matrix(code, listed)
    tasks = matrix.columns.tolist()
    if names is not None:
        # A pair may be named either way round.
        turned = {"_vs_".join(task.split("_vs_")[::-1]): task for task in tasks if task.count("_vs_") == 1}
        turned = {name: task for name, task in turned.items() if name not in tasks}
        flipped = tuple(j for j, name in enumerate(names) if name in turned)
        names = [turned.get(name, name) for name in names]
        found = find_columns(names, tasks)
        if found is not None:
            slots = {j: b for b, j in enumerate(list(found.values())[: len(tasks)])}
            return _Layout(listed, slots, by_name=True, code=matrix, flipped=flipped)
    if n_columns != len(tasks):
        raise InputError(
            f"The scores have {n_columns} columns, but the code matrix for {len(listed)} classes has "
            f"{len(tasks)}. Check code=, and list any class that y lacks in classes=."
        )
    refuse_partial_names(names or [], tasks)
    if isinstance(code, str) and names is not None and find_columns(names, listed.tolist()):
        raise InputError(f'The columns are named by class, but code="{code}" needs one for each of {tasks}.')
    named = named_class(names, listed) if (n_columns, len(listed)) == (1, 2) else None
    flipped = (0,) if named is not None and matrix.to_numpy()[named, 0] < 0 else ()
    return _Layout(listed, {j: j for j in range(n_columns)}, named is not None, matrix, flipped)


def _layout_notices(layout: _Layout, names: list[str] | None) -> list[Notice]:
    if names is None:
        return []
    if layout.by_name:
        unused = [name for j, name in enumerate(names) if j not in layout.slots]
        return (
            [Notice("scores", f"These columns are not scores, and are left out: {unused}.")] if unused else []
        )
    meanings = layout.classes.tolist() if layout.code is None else layout.code.columns.tolist()
    read = ", ".join(f"{names[j]!r} as {meanings[slot]!r}" for j, slot in layout.slots.items())
    return [Notice("scores", f"The score columns are read by position: {read}.")]


def _refuse_intruder(rows: Rows, names: list[str], present: Labels) -> None:
    """A column that usually holds the top score, for a class that never occurs, is something else."""
    top = np.bincount(rows.x.argmax(axis=1), minlength=len(names))
    theirs = list((find_columns(names, present.tolist()) or {}).values())[: len(present)]
    if theirs and top.argmax() not in theirs and top.max() > len(rows) / 2:
        raise InputError(
            f"Column {names[top.argmax()]!r} has the top score in most rows, but is no class in y. "
            "Leave it out, or list the classes in classes=."
        )


def _refuse_missing(features: Features) -> None:
    if np.isnan(features.values).any():
        row, column = np.argwhere(np.isnan(features.values))[0]
        raise InputError(
            f"The score in {features.cell(row, column)} is missing. Fill it, or leave the row out."
        )


def _refuse_improbable(features: Features, kind: str) -> None:
    values = features.values
    outside = (values < -_SLACK) | (values > 1 + _SLACK)
    if outside.any():
        row, column = np.argwhere(outside)[0]
        advice = 'For logits or margins use scores="logit"; divide votes or percentages by their total.'
        raise InputError(
            f"The score {values[row, column]:g} in {features.cell(row, column)} is not a probability. "
            + (advice if kind == "probability" else 'Fit with scores="margin" if they are margins.')
        )
    total = values.sum(axis=1)
    wrong = np.abs(total - 1) > _ROUNDING * values.shape[1] + _SLACK
    if kind == "probability" and values.shape[1] > 1 and wrong.any():
        raise InputError(
            f"The probabilities in row {features.index[wrong.argmax()]} sum to {total[wrong.argmax()]:g}, "
            'not 1. Give every class its column and divide by the row\'s total, or use scores="logit".'
        )
