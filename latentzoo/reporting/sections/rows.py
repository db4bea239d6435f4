"""Single rows: those that need a second look, and predictions for those without a label."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats, Ints, Labels, shares
from latentzoo.evaluation import HeldOut
from latentzoo.files import write_table
from latentzoo.predictive.tabulation import class_columns, is_outside
from latentzoo.predictive.typicality import NOVEL_BELOW
from latentzoo.reporting.blocks import Content, Download, Status, data_address
from latentzoo.reporting.sections.data import SMALL_CLASS
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import MISSING, chance, estimate, rows_named
from latentzoo.tables.features import take_rows
from latentzoo.tables.rows import UNLABELLED
from latentzoo.words import counted, listed

DOUBTFUL_BELOW = 0.6
_DOUBT = DOUBTFUL_BELOW / (1 - DOUBTFUL_BELOW)
MISLABELLED_BELOW = 0.05
MOST_ROWS = 12
_SURE_OF_MOST = 0.9  # the mean probability of a row's likeliest class
_MOST_UNFOLDED = 5
_MOST_NAMES = 200
_MOST_PREDICTIONS = 50
_MOST_EMBEDDED = 50_000


def flag(study: Study, held: HeldOut) -> Content:
    """Possibly mislabelled, unfamiliar and doubtful rows, the most pressing first."""
    content = Content()
    content.note("Rows are named by the table's index, or else by their position counted from 0.")
    # Where the features leave the outcome open, an unlikely one is no sign of a wrong label.
    is_risk = study.leads_with_event or held.units.mean(held.probabilities.max(axis=1)) < _SURE_OF_MOST
    unlikely = _unlikely(content, study, held, is_risk)
    mislabelled = unlikely[:0] if is_risk else unlikely
    unfamiliar, doubtful = _unfamiliar(content, study), _doubtful(content, study, held, unlikely)
    named = doubtful if len(doubtful) <= MOST_ROWS else doubtful[:0]
    kinds = {"possibly mislabelled": mislabelled, "unfamiliar": unfamiliar, "doubtful": named}
    lines = [
        f"{len(rows):,} {kind}: {rows_named(study.data.index[rows].tolist())}."
        for kind, rows in kinds.items()
        if len(rows)
    ]
    if (by_chance := NOVEL_BELOW * study.fit.schema.n_rows) >= 1 and len(unfamiliar):
        lines[bool(len(mislabelled))] += f" Chance gives {by_chance:.0f}."
    if len(doubtful) > len(named):
        lines.append(f"{len(doubtful) / len(held.labels):.0%} of rows are close calls.")
    suspect = len(np.union1d(mislabelled, unfamiliar))
    parts = {f"{counted(suspect, 'row')} to check": suspect, counted(len(named), "close call"): len(named)}
    headline = ", ".join(text for text, count in parts.items() if count)
    detail = "\n".join(lines) or "No row stands out in any of the checks."
    content.conclude(
        "neutral" if lines else "good", headline or "None", detail, "Which rows need a second look?"
    )
    return content


def predict(study: Study, new: pd.DataFrame | None) -> Content:
    """The new rows, and the table's own rows that have no label."""
    content, unlabelled = Content(), study.data.y == UNLABELLED
    if new is not None:
        summary = _predictions(content, study, new, "New rows", "new-rows.csv")
        status: Status = "caution" if new["novel"].any() else "neutral"
        content.conclude(status, f"{counted(len(new), 'new row')} classified.", summary)
    if unlabelled.any():
        table = study.predict(take_rows(study.X, np.flatnonzero(unlabelled)))
        table = table.set_axis(study.data.index[unlabelled])
        _predictions(content, study, table, "Rows without a label", "unlabelled-rows.csv")
    return content


def add_rows(content: Content, caption: str, names: pd.Index, columns: dict[str, list[Any]]) -> None:
    """A table of the first few rows, and the names of the rest."""
    if not len(names):
        return
    shown = {header: cells[:MOST_ROWS] for header, cells in ({"Row": names.tolist()} | columns).items()}
    place = content.fold(f"The {len(names):,} rows") if len(names) > _MOST_UNFOLDED else content
    place.table(caption, shown, words=list(columns))
    if len(names) > MOST_ROWS:
        place.note(f"The rest, in order: {listed(names[MOST_ROWS:].tolist(), _MOST_NAMES)}.")


def with_chances(labels: Labels, probability: Floats, digits: int = 2) -> list[str]:
    """Each label with its probability in brackets."""
    return [f"{label} ({chance(p, digits)})" for label, p in zip(labels.tolist(), probability, strict=True)]


def _below(values: Floats, limit: float) -> Ints:
    """Positions of the values under the limit, lowest first."""
    return np.argsort(values, kind="stable")[: int((values < limit).sum())]


def _unlikely(content: Content, study: Study, held: HeldOut, is_risk: bool) -> Ints:
    probability, truth = held.probabilities.to_numpy(), study.data.y[held.positions]
    classes, judged = study.data.classes, study.class_sizes[truth] >= SMALL_CLASS
    own = probability[np.arange(len(truth)), truth]
    highest = probability.max(axis=1)
    rivalled = highest > 0.5  # among many classes, every label can have a small probability
    # A rare event is expected to strike rows of low risk, so its limit falls with its share.
    limit, lower = np.full(len(classes), MISLABELLED_BELOW), ""
    if len(classes) == 2 and study.leads_with_event:
        limit *= np.minimum(2 * shares(study.data.class_counts), 1)
        lower = f" ({limit.min():.2g} for the rarer class)"
    found = _below(np.where(judged & rivalled, own / limit[truth], 1.0), 1)
    by_chance = (probability * (probability < limit))[judged & rivalled].sum()
    skipped = "" if judged.all() else f" Classes of under {SMALL_CLASS} rows are not judged."
    advice = "The model may be the one at fault, so check the source before changing a label."
    if is_risk:
        advice = "Unlikely outcomes do happen, so this alone is no reason to doubt a label."
    content.heading(f"{'Unexpected outcomes' if is_risk else 'Possibly mislabelled'}: {len(found):,}")
    content.say(
        f"A fit that had not seen the row gave its label a probability under {MISLABELLED_BELOW}{lower}, "
        f"and another class more than half. With every label right, about {by_chance:.1f} such rows "
        f"would be expected. {advice}{skipped}"
    )
    columns = {
        "Label": with_chances(classes[truth[found]], own[found], 3),
        "Predicted": with_chances(classes[probability.argmax(axis=1)[found]], highest[found], 3),
    }
    add_rows(content, "Held-out probabilities", held.labels.index[found], columns)
    return np.asarray(held.positions[found])


def _unfamiliar(content: Content, study: Study) -> Ints:
    typicality = study.fit.typicality_of(study.X)
    found = _below(np.where(study.data.weight > 0, typicality, 1), NOVEL_BELOW)
    if np.isnan(typicality).all():
        content.heading("Unfamiliar: not checked")
        content.say("That needs a model of the features.")
        return found
    content.heading(f"Unfamiliar: {len(found):,}")
    content.say(
        "The row resembles no class: its typicality, the chance that an ordinary row lies as far out, "
        f"is under {NOVEL_BELOW}. Up to about {NOVEL_BELOW * study.fit.schema.n_rows:.1f} such "
        "rows would be expected by chance. These are training rows, which look more familiar to the fit "
        "than new ones would."
    )
    columns = {
        "Label": [MISSING if label is None else label for label in study.y[found].tolist()],
        "Typicality": [chance(value, 4) for value in typicality[found]],
    }
    add_rows(content, "Typicality under the fit to all rows", study.data.index[found], columns)
    return found


def _certainty(study: Study, probabilities: pd.DataFrame) -> Floats:
    """The likeliest class's probability; or for an event, the same with the threshold moved to a half."""
    if not study.leads_with_event:
        return np.asarray(probabilities.max(axis=1))
    risk, threshold = probabilities[study.target.label].to_numpy(), study.target.threshold
    sides = np.array([risk / threshold, (1 - risk) / (1 - threshold)])
    return np.asarray(sides.max(axis=0) / sides.sum(axis=0))


def _doubtful(content: Content, study: Study, held: HeldOut, unlikely: Ints) -> Ints:
    probability, classes = held.probabilities.to_numpy(), study.data.classes
    listed_already = np.isin(held.positions, unlikely)
    found = _below(np.where(listed_already, 1.0, _certainty(study, held.probabilities)), DOUBTFUL_BELOW)
    first, second = np.argsort(-probability[found], axis=1, kind="stable")[:, :2].T
    columns = {"Label": held.labels.iloc[found].tolist()}
    if study.leads_with_event:
        odds = study.target.threshold / (1 - study.target.threshold) * np.array([1 / _DOUBT, _DOUBT])
        low, high = odds / (1 + odds)
        gave = f"a risk near the threshold: from {low:.2g} to {high:.2g}"
        columns["Risk"] = [chance(p, 3) for p in held.probabilities[study.target.label].iloc[found]]
    else:
        gave = f"no class a probability of {DOUBTFUL_BELOW} or more"
        columns["Predicted"] = with_chances(classes[first], probability[found, first])
        columns["Runner-up"] = with_chances(classes[second], probability[found, second])
    content.heading(f"Doubtful: {len(found):,}")
    content.say(f"A fit that had not seen the row gave {gave}.")
    if len(found) <= MOST_ROWS:  # more are a fact about the features, and not about those rows
        add_rows(content, "Held-out probabilities", held.labels.index[found], columns)
    return np.asarray(held.positions[found])


def _predictions(content: Content, study: Study, table: pd.DataFrame, heading: str, file_name: str) -> str:
    """Add a table of predictions. Gives the sentences that sum it up."""
    classes = study.fit.classes
    certainty = _certainty(study, table[class_columns(classes, "label")].set_axis(classes, axis=1))
    doubtful, novel = certainty < DOUBTFUL_BELOW, table["novel"].to_numpy()
    summary = f"Doubtful: {doubtful.sum():,}."
    if table["typicality"].notna().any():
        summary += f" Unfamiliar: {novel.sum():,}."
    if novel.any():
        summary += f" Do not rely on the label of {rows_named(table.index[novel].tolist())}."
    tally = [f"{label} ({count:,})" for label, count in table["label"].value_counts().items()]
    opening = f"Predicted: {listed(tally, 12)}."
    figures, header = ["probability", "lower", "upper"], "Probability"
    if study.leads_with_event:
        figures = [f"{part}_{study.target.label}" for part in ("p", "lower", "upper")]
        table = table.assign(flagged=table[figures[0]] >= study.target.threshold)
        opening = f"Flagged at a risk of {study.target.threshold:.3g}: {table['flagged'].sum():,}."
        header = f"Risk of {study.event}"
    content.heading(f"{heading}: {len(table):,}")
    content.say(f"{opening} {summary}")

    caption, order = "Predictions of the fit to all rows", np.arange(len(table))
    if len(table) > _MOST_PREDICTIONS:
        caption = f"The {_MOST_PREDICTIONS} predictions that most need a look"
        order = np.lexsort((certainty, ~novel))[:_MOST_PREDICTIONS]
    shown = table.iloc[order]
    skewed = is_outside(*(shown[name] for name in figures))
    chances = [estimate(row, chance) for row in shown[figures].to_numpy()]
    chances = [text + " *" * bool(marked) for text, marked in zip(chances, skewed, strict=True)]
    columns = {"Row": shown.index.tolist()}
    if study.leads_with_event:
        columns |= {header: chances, "Flagged": np.where(shown["flagged"], "yes", "no").tolist()}
    else:
        columns |= {"Predicted": shown["label"].tolist(), header: chances}
        columns["Runner-up"] = shown["runner_up"].tolist()
    columns["Caution"] = np.select([novel[order], doubtful[order]], ["unfamiliar", "doubtful"], "").tolist()
    if not any(columns["Caution"]):
        del columns["Caution"]
    if table["lower"].notna().any():
        caption += f", with {study.interval}s"
    place = content.fold("The predictions") if len(shown) > MOST_ROWS else content
    place.table(caption, columns, words=["Predicted", "Runner-up", "Flagged", "Caution"])
    if skewed.any():
        place.note("* The mean lies outside its interval, because a few draws lie far from the rest.")
    if len(table) > _MOST_EMBEDDED:
        content.note("There are too many rows to embed. predict_table gives them all.")
        return summary
    with tempfile.TemporaryDirectory() as folder:
        write_table(table, Path(folder, file_name))
        source = data_address(Path(folder, file_name).read_bytes(), "text/csv")
    content.add(Download("Save every row, with each class's probability, as CSV", file_name, source))
    return summary
