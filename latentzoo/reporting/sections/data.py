"""The table, and what was left out of it."""

from functools import partial

import numpy as np
import pandas as pd

from latentzoo.errors import InputError
from latentzoo.reporting.blocks import Bullets, Content, Finding, Heading, Note, Paragraph, Table
from latentzoo.reporting.study import REFITTED, Study
from latentzoo.reporting.wording import measurement, percent
from latentzoo.tables.rows import UNLABELLED
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import read_training
from latentzoo.words import counted, listed

SMALL_CLASS = 5
MOST_FEATURES = 20


def describe(study: Study) -> Content:
    """Classes, columns, and every notice that reading the table gave."""
    content, counts, classes = Content(), study.class_counts, study.data.classes
    n_unlabelled = int((study.data.numbers == UNLABELLED).sum())
    schema, noun = _schema(study), "score" if study.classifier.takes_scores else "feature"
    size = counted(len(study.data.index), "row") + (
        f" and {counted(len(schema.kept), noun)}" if schema else ""
    )
    labels = f"{counts.sum():,} have a label" if n_unlabelled else "Every row has a label"
    content.add(
        Paragraph(f"The table has {size}. {labels}, from one of {len(classes)} classes."),
        Table(
            "Labelled rows by class",
            {
                "Class": classes.tolist(),
                "Rows": [f"{count:,}" for count in counts],
                "Share": [percent(share) for share in counts / counts.sum()],
            },
        ),
    )
    if study.refitted:
        content.findings.append(Finding("caution", REFITTED))
    small = classes[counts < SMALL_CLASS].tolist()
    if small:
        headline = f"Too few rows to judge the {'class' if len(small) == 1 else 'classes'} {listed(small)}."
        content.findings.append(
            Finding("caution", headline, f"A class needs {SMALL_CLASS} at the very least.")
        )
    if schema is None:
        content.add(
            Note("The columns are not all numbers. The wrapped classifier reads them in its own way.")
        )
        return content

    _summarise_columns(content, schema, study, noun)
    content.add(Heading("What was left out, and what was noticed"))
    if schema.notices:
        content.add(Bullets(schema.notices))
        more = f" And {len(schema.notices) - 2} more." if len(schema.notices) > 2 else ""
        headline = f"Reading the data gave {counted(len(schema.notices), 'notice')}."
        content.findings.append(Finding("neutral", headline, " ".join(schema.notices[:2]) + more))
    else:
        content.add(Paragraph("Nothing: every row and column is used, and no cell is missing."))
    return content


def _schema(study: Study) -> Schema | None:
    """What is known of the user's table. Around a foreign classifier, the zoo's own schema is of scores."""
    schema: Schema = study.classifier.schema_
    if study.classifier.wrapped() is None or len(study.parts) > 1:
        return schema
    try:
        return read_training(study.X, study.y, screen=False)[0]
    except (InputError, TypeError):
        return None


def _summarise_columns(content: Content, schema: Schema, study: Study, noun: str) -> None:
    values = pd.DataFrame(schema.select(study.X).values[:, :MOST_FEATURES])
    spreads = [partial(measurement, spread=spread) for spread in values.std()]
    figures = {"Mean": values.mean(), "SD": values.std(), "Lowest": values.min(), "Highest": values.max()}
    columns = {noun.capitalize(): schema.features[:MOST_FEATURES]} | {
        name: [write(value) for write, value in zip(spreads, column, strict=True)]
        for name, column in figures.items()
    }
    if schema.n_missing:
        columns["Missing"] = [f"{count:,}" for count in np.isnan(values.to_numpy()).sum(axis=0)]
    content.add(Table(f"{first_of(len(schema.kept), noun)}, in their own units", columns))


def first_of(count: int, noun: str) -> str:
    """How a caption names the columns that a table shows."""
    return f"The {noun}s" if count <= MOST_FEATURES else f"The first {MOST_FEATURES} of {count:,} {noun}s"
