"""Performance on a table that played no part in the fit."""

import numpy as np
import pandas as pd

from latentzoo import plots
from latentzoo.evaluation import HeldOut
from latentzoo.predictive.typicality import NOVEL_BELOW
from latentzoo.reporting import figures
from latentzoo.reporting.blocks import Content, Finding, Gallery, Picture, Status
from latentzoo.reporting.rivals import Contest
from latentzoo.reporting.sections import by_class, decisions, performance, reliability, subgroups
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import percent, span
from latentzoo.tables.dataset import Dataset
from latentzoo.words import counted

_NOTABLE_SHARE = 0.1
_COPIED_SHARE = 0.2  # more than the table's own rows repeat one another


def validate(study: Study, contest: Contest | None) -> Content:
    """The same figures as on held-out rows, and how the two tables differ."""
    content, test = Content(), study.request.test
    if contest is None or test is None:
        return content
    held, classes = contest.ours, study.data.classes
    counts = held.labels.value_counts().reindex(classes, fill_value=0).to_numpy()
    finding = _finding(study, contest)
    content.findings += [finding, *_calibration(study, held)]
    content.say(
        f"The fit to all rows classified {counted(len(held.labels), 'labelled row')} of another table. "
        f"{finding.aside or finding.headline} {finding.detail}"
    )
    detail = content
    if study.request.target is not None and not figures.is_too_small(held, study):
        curves = [
            Picture.of(reliability.calibration_plot(study, held), "The calibration of the event's risk"),
            decisions.picture(study, contest, "The decision curve"),
        ]
        content.add(decisions.event_table(study, contest, f"The risk of {study.event} in the external table"))
        content.add(Gallery("The external rows: calibration, and net benefit.", curves))
        detail = content.fold("Scores over all classes, and the ROC curve")
        detail.add(Gallery("The external rows.", [decisions.picture(study, contest, "The ROC curve")]))
    detail.add(figures.score_table(contest, study, "Scores on the external table"))
    detail.note(
        "The intervals take these rows as independent. The last line has the training table's shares."
    )
    if study.request.target is None and len(classes) <= performance.MOST_CLASSES_DRAWN:
        figure = plots.confusion_matrix(held.labels, held.probabilities, classes, ci_prob=study.ci_prob)
        content.fold("The confusion matrix").show(figure, "The confusion matrix", "The external rows.")
    differences = content.fold("How the two tables differ")
    shares = {"Training table": study.data.class_counts, "External table": counts}
    columns = {name: [f"{n:,.0f} ({percent(n / own.sum())})" for n in own] for name, own in shares.items()}
    differences.table("Labelled rows by class", {"Class": classes.tolist()} | columns)
    _compare_features(differences, study, test)
    return content


def _finding(study: Study, contest: Contest) -> Finding:
    held = contest.ours
    if figures.is_too_small(held, study):
        detail = f"That needs {subgroups.needs(study)}."
        return Finding("caution", "The external table is too small to judge.", detail)
    sentences, is_poor = performance.comparison(study, contest)
    calibration = reliability.verdict(study, held)
    if study.request.target is not None:
        headline, opening = performance.event_summary(study, held)
    else:
        accuracy, lower, upper = figures.accuracy(held, study)
        headline = f"{percent(accuracy)} correct"
        opening = f"The {study.interval} is {span(lower, upper, percent)}. {calibration.sentence}"
    status: Status = "caution" if is_poor or calibration.status == "caution" else "neutral"
    headline = f"On the external table: {headline}"
    return Finding(
        status, headline, " ".join([opening, *sentences]), topic="performance", aside=f"{headline}."
    )


def _calibration(study: Study, held: HeldOut) -> list[Finding]:
    """It joins the verdict on the held-out rows."""
    if figures.is_too_small(held, study):
        return []
    found = reliability.verdict(study, held)
    headline = f"On the external table, {found.sentence[0].lower()}{found.sentence[1:]}"
    detail = "" if study.request.target is None else reliability.events_foretold(study, held)
    aside = f"On the external table: {found.phrase}."
    return [Finding(found.status, headline, detail, topic="calibration", aside=aside)]


def _compare_features(content: Content, study: Study, test: Dataset) -> None:
    if study.features is None:
        return
    ours, theirs = study.features, study.fit.feature_table(test.table)
    sets = {"Training table": (ours.cells, study.data.weight), "External table": (theirs.cells, test.weight)}
    by_class.tabulate(content, ours, sets, "The features")
    # Rounded, since a file may hold fewer digits than the table in memory did.
    known, new = (pd.util.hash_pandas_object(own.cells.round(8), index=False) for own in (ours, theirs))
    if (copied := new.isin(known).mean()) > known.duplicated(keep=False).mean() + _COPIED_SHARE:
        detail = f"{percent(copied)} of its rows have the same features as a training row."
        content.conclude("caution", "The external table does not look external.", detail)
    if (novel := np.mean(study.fit.typicality_of(test.table) < NOVEL_BELOW)) > _NOTABLE_SHARE:
        headline = f"{percent(novel)} of the external rows are unlike the training rows."
        content.conclude("neutral", headline, "About 1% would be expected.")
