"""Single rows: those that need a second look, and predictions for those without a label."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.evaluation import HeldOut
from latentzoo.files import write_table
from latentzoo.reporting.blocks import (
    Content,
    Download,
    Finding,
    Heading,
    Note,
    Paragraph,
    Status,
    Table,
    data_address,
)
from latentzoo.reporting.sections.data import SMALL_CLASS
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import MISSING, chance, estimate, rows_named
from latentzoo.tables.rows import UNLABELLED
from latentzoo.words import counted, listed

DOUBTFUL_BELOW = 0.6
MISLABELLED_BELOW = 0.05
UNFAMILIAR_BELOW = 0.01
MOST_ROWS = 12
_MOST_NAMES = 200
_MOST_PREDICTIONS = 50
_MOST_EMBEDDED = 50_000


def flag(study: Study, held: HeldOut) -> Content:
    """Possibly mislabelled, unfamiliar and doubtful rows, the most pressing first."""
    content = Content()
    content.add(Note("Rows are named by the table's index, or else by their position counted from 0."))
    mislabelled = _mislabelled(content, study, held)
    unfamiliar = _unfamiliar(content, study)
    doubtful = _doubtful(content, study, held, mislabelled)
    kinds = {"possibly mislabelled": mislabelled, "unfamiliar": unfamiliar, "doubtful": doubtful}
    suspect = len(np.union1d(mislabelled, unfamiliar))
    detail = "\n".join(
        f"{len(rows):,} {kind}: {rows_named(study.data.index[rows].tolist())}."
        for kind, rows in kinds.items()
        if len(rows)
    )
    question = "Which rows need a second look?"
    if detail:
        parts = {
            f"{counted(suspect, 'row')} to check": suspect,
            counted(len(doubtful), "close call"): len(doubtful),
        }
        headline = ", ".join(text for text, count in parts.items() if count)
        content.findings.append(Finding("neutral", headline, detail, question))
    else:
        content.findings.append(Finding("good", "None", "No row stands out in any of the checks.", question))
    return content


def predict(study: Study, new: pd.DataFrame | None) -> Content:
    """The new rows, and the table's own rows that have no label."""
    content, unlabelled = Content(), study.data.numbers == UNLABELLED
    if new is not None:
        summary = _predictions(content, study, new, "New rows", "new-rows.csv")
        status: Status = "caution" if new["novel"].any() else "neutral"
        content.findings.append(Finding(status, f"{counted(len(new), 'new row')} classified.", summary))
    if unlabelled.any():
        table = study.predictions[unlabelled].set_axis(study.data.index[unlabelled])
        _predictions(content, study, table, "Rows without a label", "unlabelled-rows.csv")
    return content


def add_rows(content: Content, caption: str, names: pd.Index, columns: dict[str, Sequence[object]]) -> None:
    """A table of the first few rows, and the names of the rest."""
    if not len(names):
        return
    shown = {header: cells[:MOST_ROWS] for header, cells in ({"Row": names.tolist()} | columns).items()}
    content.add(Table(caption, shown, words=list(columns)))
    if len(names) > MOST_ROWS:
        content.add(Note(f"The rest, in order: {listed(names[MOST_ROWS:].tolist(), _MOST_NAMES)}."))


def with_chances(labels: Labels, probability: Floats, digits: int = 2) -> list[str]:
    """Each label with its probability in brackets."""
    return [f"{label} ({chance(p, digits)})" for label, p in zip(labels.tolist(), probability, strict=True)]


def _below(values: Floats, limit: float) -> Ints:
    """Positions of the values under the limit, lowest first."""
    return np.argsort(values, kind="stable")[: int((values < limit).sum())]


def _mislabelled(content: Content, study: Study, held: HeldOut) -> Ints:
    probability, truth = held.probabilities.to_numpy(), study.data.numbers[held.positions]
    classes, judged = study.data.classes, study.class_counts[truth] >= SMALL_CLASS
    own = probability[np.arange(len(truth)), truth]
    rivalled = probability.max(axis=1) > 0.5  # among many classes, every label can have a small probability
    found = _below(np.where(judged & rivalled, own, 1.0), MISLABELLED_BELOW)
    by_chance = (probability * (probability < MISLABELLED_BELOW))[judged & rivalled].sum()
    skipped = "" if judged.all() else f" Classes of under {SMALL_CLASS} rows are not judged."
    content.add(
        Heading(f"Possibly mislabelled: {len(found):,}"),
        Paragraph(
            f"A fit that had not seen the row gave its label a probability under {MISLABELLED_BELOW}, and "
            f"another class more than half. With every label right, about {by_chance:.1f} such rows would "
            "be expected. The model may be the one at fault, so check the source before changing a "
            f"label.{skipped}"
        ),
    )
    columns: dict[str, Sequence[object]] = {
        "Label": with_chances(classes[truth[found]], own[found], 3),
        "Predicted": with_chances(
            classes[probability[found].argmax(axis=1)], probability[found].max(axis=1), 3
        ),
    }
    add_rows(content, "Held-out probabilities", held.labels.index[found], columns)
    return np.asarray(held.positions[found])


def _unfamiliar(content: Content, study: Study) -> Ints:
    typicality = study.predictions["typicality"].to_numpy()
    found = _below(typicality, UNFAMILIAR_BELOW)
    if np.isnan(typicality).all():
        content.add(Heading("Unfamiliar: not checked"), Paragraph("That needs a model of the features."))
        return found
    content.add(
        Heading(f"Unfamiliar: {len(found):,}"),
        Paragraph(
            "The row resembles no class: its typicality, the chance that an ordinary row lies as far out, "
            f"is under {UNFAMILIAR_BELOW}. Up to about {UNFAMILIAR_BELOW * len(typicality):.1f} such rows "
            "would be expected by chance. These are training rows, which look more familiar to the fit "
            "than new ones would."
        ),
    )
    columns: dict[str, Sequence[object]] = {
        "Label": [MISSING if label is None else label for label in study.y[found].tolist()],
        "Typicality": [chance(value, 4) for value in typicality[found]],
    }
    add_rows(content, "Typicality under the fit to all rows", study.data.index[found], columns)
    return found


def _doubtful(content: Content, study: Study, held: HeldOut, mislabelled: Ints) -> Ints:
    probability, classes = held.probabilities.to_numpy(), study.data.classes
    listed_already = np.isin(held.positions, mislabelled)
    found = _below(np.where(listed_already, 1.0, probability.max(axis=1)), DOUBTFUL_BELOW)
    first, second = np.argsort(-probability[found], axis=1, kind="stable")[:, :2].T
    content.add(
        Heading(f"Doubtful: {len(found):,}"),
        Paragraph(
            f"A fit that had not seen the row gave no class a probability of {DOUBTFUL_BELOW} or more."
        ),
    )
    columns: dict[str, Sequence[object]] = {
        "Label": held.labels.iloc[found].tolist(),
        "Predicted": with_chances(classes[first], probability[found, first]),
        "Runner-up": with_chances(classes[second], probability[found, second]),
    }
    add_rows(content, "Held-out probabilities", held.labels.index[found], columns)
    return np.asarray(held.positions[found])


def _predictions(content: Content, study: Study, table: pd.DataFrame, heading: str, file_name: str) -> str:
    """Add a table of predictions. Gives the sentences that sum it up."""
    doubtful, novel = table["probability"].to_numpy() < DOUBTFUL_BELOW, table["novel"].to_numpy()
    summary = f"Doubtful: {doubtful.sum():,}."
    if table["typicality"].notna().any():
        summary += f" Unfamiliar: {novel.sum():,}."
    if novel.any():
        summary += f" Do not rely on the label of {rows_named(table.index[novel].tolist())}."
    tally = [f"{label} ({count:,})" for label, count in table["label"].value_counts().items()]
    content.add(
        Heading(f"{heading}: {len(table):,}"), Paragraph(f"Predicted: {listed(tally, 12)}. {summary}")
    )

    caption, order = "Predictions of the fit to all rows", np.arange(len(table))
    if len(table) > _MOST_PREDICTIONS:
        caption = f"The {_MOST_PREDICTIONS} predictions that most need a look"
        order = np.lexsort((table["probability"].to_numpy(), ~novel))[:_MOST_PREDICTIONS]
    shown = table.iloc[order]
    columns = {
        "Row": shown.index.tolist(),
        "Predicted": shown["label"].tolist(),
        "Probability": [estimate(row, chance) for row in shown[["probability", "lower", "upper"]].to_numpy()],
        "Runner-up": shown["runner_up"].tolist(),
        "Caution": np.select([novel[order], doubtful[order]], ["unfamiliar", "doubtful"], "").tolist(),
    }
    if not any(columns["Caution"]):
        del columns["Caution"]
    if table["lower"].notna().any():
        caption += f", with {study.interval}s"
    content.add(Table(caption, columns, words=["Predicted", "Runner-up", "Caution"]))
    if len(table) > _MOST_EMBEDDED:
        content.add(Note("There are too many rows to embed. predict_table gives them all."))
        return summary
    with tempfile.TemporaryDirectory() as folder:
        write_table(table, Path(folder, file_name))
        source = data_address(Path(folder, file_name).read_bytes(), "text/csv")
    content.add(Download("Save every row, with each class's probability, as CSV", file_name, source))
    return summary
