"""The table, and what was left out of it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.evaluation.assessment import independence
from latentzoo.fitting.scores import ScoreSchema
from latentzoo.metrics.intervals import Units
from latentzoo.plots.replicates import level_shares
from latentzoo.reporting.blocks import Bullets, Content, Status
from latentzoo.reporting.sections import by_class
from latentzoo.reporting.study import REFITTED, Study
from latentzoo.reporting.wording import MISSING, measurement, percent
from latentzoo.tables.kinds import Column
from latentzoo.tables.rows import UNLABELLED
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import numbers_of
from latentzoo.words import counted, listed

SMALL_CLASS = 5
MOST_FEATURES = 20
_MOST_LEVELS = 6
_SHARES = "Levels and their shares"


def describe(study: Study) -> Content:
    """Classes, columns, and every notice that reading the table gave."""
    content, counts, classes = Content(), study.data.class_counts, study.data.classes
    n_unlabelled = int((study.data.y == UNLABELLED).sum())
    schema, noun = _schema(study), "score" if study.fit.spec.takes_scores else "feature"
    size = counted(len(study.data.index), "row")
    size += f" and {counted(len(schema.kept), noun)}" if schema else ""
    labels = f"{len(study.data) - n_unlabelled:,} have a label" if n_unlabelled else "Every row has a label"
    content.say(f"The table has {size}. {labels}, from one of {len(classes)} classes.{_design(study)}")
    columns = {
        "Class": classes.tolist(),
        "Rows": [f"{count:,.0f}" for count in counts],
        "Share": [percent(share) for share in counts / counts.sum()],
    }
    content.table("Labelled rows by class" + ", weighted" * study.data.is_weighted, columns)
    split = study.data if study.folds.groups is not None else replace(study.data, groups=None)
    summary, more, is_ignored = independence(study.fit, split)
    content.conclude("caution" if is_ignored else "neutral", summary, more)
    if study.refitted:
        content.conclude("caution", REFITTED)
    small = classes[study.class_sizes < SMALL_CLASS].tolist()
    if small:
        headline = f"Too few rows to judge the {'class' if len(small) == 1 else 'classes'} {listed(small)}."
        content.conclude("caution", headline, f"A class needs {SMALL_CLASS} at the very least.")
    if schema is None:
        content.note("The columns are not all numbers. The wrapped classifier reads them in its own way.")
        return content

    if (table := study.features) is not None:
        sets = {
            name: (table.cells[study.data.y == k], study.data.weight[study.data.y == k])
            for k, name in enumerate(classes.tolist())
        }
        detail = content.fold("The features by class")
        by_class.tabulate(detail, table, sets, "The labelled rows of each class")
    _summarise_columns(content.fold(f"Each {noun}'s kind and range"), schema, study, noun)
    content.heading("What was left out, and what was noticed")
    if schema.notices:
        content.add(Bullets([notice.text for notice in schema.notices]))
        for leak in study.leaks:
            content.conclude("caution", "A possible leak.", leak.text)
        rest = [each for each in schema.notices if each.kind not in ("leak", "groups")]
        _summarise(content, "caution", "warning", [each.text for each in rest if each.is_doubt])
        _summarise(content, "neutral", "notice", [each.text for each in rest if not each.is_doubt])
    else:
        content.say("Nothing: every row and column is used, and no cell is missing.")
    return content


def _summarise(content: Content, status: Status, noun: str, messages: list[str]) -> None:
    if messages:
        detail = " ".join(messages[:2]) + (f" And {len(messages) - 2} more." if len(messages) > 2 else "")
        content.conclude(status, f"Reading the data gave {counted(len(messages), noun)}.", detail)


def _schema(study: Study) -> Schema | None:
    """What is known of the user's table. Around a foreign classifier, the zoo's own schema is of scores."""
    if study.fit.spec.takes_scores or not isinstance(study.fit.schema, ScoreSchema):
        return study.fit.schema
    try:
        return numbers_of(study.data)
    except (InputError, TypeError):
        return None


def _design(study: Study) -> str:
    """A sentence each on the groups and the weights, if there are any."""
    data, units = study.data, Units(study.data.weight[study.data.scored])
    groups = ""
    if data.n_groups and study.folds.groups is not None:
        groups = f" The rows come in {data.n_groups:,} groups, which every fold keeps whole."
    if not data.is_weighted:
        return groups
    if units.are_counts:
        return f"{groups} Their weights count as {units.size:,.0f} rows, in every fit and figure."
    return (
        f"{groups} Their weights enter every fit and score, and are worth {units.size:,.0f} equal rows. A "
        "held-out number of rows is weighted, with the weights scaled to a mean of 1."
    )


def _summarise_columns(content: Content, schema: Schema, study: Study, noun: str) -> None:
    cells, levelled, described = schema.select(study.X).values, with_levels(schema), schema.described
    for among, caption in captioned(schema, noun):
        names, values = [schema.features[j] for j in among], pd.DataFrame(cells[:, among])
        seen = [values[at].dropna().to_numpy() for at in values]
        columns = {noun.capitalize(): names}
        if not is_continuous(schema):
            columns["Kind"] = [_kind(described[name], own) for name, own in zip(names, seen, strict=True)]
        if among[0] in levelled:
            columns[_SHARES] = [_shares(levelled[j], own) for j, own in zip(among, seen, strict=True)]
        else:
            caption += ", in their own units"
            spreads = [partial(measurement, spread=spread) for spread in values.std()]
            for name, figure in {"Mean": "mean", "SD": "std", "Lowest": "min", "Highest": "max"}.items():
                columns[name] = [write(x) for write, x in zip(spreads, values.agg(figure), strict=True)]
        if schema.n_missing:
            columns["Missing"] = [f"{len(values) - len(own):,}" for own in seen]
        caption += ", without the weights" * study.data.is_weighted
        content.table(caption, columns, words=["Kind", _SHARES])


def _kind(column: Column, cells: Floats) -> str:
    beyond = column.censoring(cells)
    where = [f"at {column.low:.4g}" if limit.is_floor else limit.name for limit in column.limits]
    shares = [f"{percent(np.mean(beyond == k))} {own}" for k, own in enumerate(where, 1) if len(cells)]
    return "\n".join([column.kind, *shares])


def _shares(column: Column, cells: Floats) -> str:
    """The commonest levels, in the column's own order."""
    if not len(cells):
        return MISSING
    shares, labels = level_shares(column, cells[None])[0], column.labels
    order = np.argsort(-shares, kind="stable")
    shown, rest = np.split(order, [_MOST_LEVELS + (len(order) == _MOST_LEVELS + 1)])
    parts = [(" ".join(str(labels[at]).split()), shares[at]) for at in sorted(shown)]
    parts += [(f"{len(rest):,} others", shares[rest].sum())] * bool(len(rest))
    return ", ".join(f"{name}\N{NO-BREAK SPACE}({percent(share)})" for name, share in parts)


def is_continuous(schema: Schema) -> bool:
    """Whether every feature is."""
    return set(schema.kinds.values()) == {"continuous"}


def with_levels(schema: Schema) -> dict[int, Column]:
    """The categorical and ordinal features, by position."""
    return {j: column for j, column in enumerate(schema.described.values()) if column.has_levels}


def captioned(schema: Schema, noun: str) -> list[tuple[list[int], str]]:
    """The first few numeric columns, and those with levels: each table's positions, and its caption."""
    levelled = with_levels(schema)
    numeric = [j for j in range(len(schema.kept)) if j not in levelled]
    groups = {f"{'numeric ' * bool(levelled)}{noun}s": numeric, f"{noun}s with levels": list(levelled)}
    tables = []
    for nouns, own in groups.items():
        which = "The" if len(own) <= MOST_FEATURES else f"The first {MOST_FEATURES} of {len(own):,}"
        if own:
            tables.append((own[:MOST_FEATURES], f"{which} {nouns}"))
    return tables
