"""How well held-out rows are classified, and the report's first answer."""

from typing import Any

import numpy as np

from latentzoo import metrics, plots
from latentzoo.evaluation import HeldOut
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.metrics.intervals import Interval
from latentzoo.reporting import figures
from latentzoo.reporting.blocks import Content, Finding, Status
from latentzoo.reporting.rivals import LOGISTIC, PLAIN, RAW, SHARES, Contest
from latentzoo.reporting.sections import reliability
from latentzoo.reporting.sections.data import is_continuous
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import brief, decimal, estimate, in_quotes, percent, span
from latentzoo.tables.weights import Settled
from latentzoo.words import counted, listed

MOST_CLASSES_DRAWN = 30
_FEW_GROUPS = 10
_WHOSE = {
    RAW: "the uncalibrated scores",
    LOGISTIC: "logistic regression's",
    PLAIN: "those of a logistic regression on the main effects",
}


def measure(study: Study, contest: Contest) -> Content:
    """Accuracy, log loss and Brier score beside the baselines', and the mistakes by class."""
    content, held = Content(), contest.ours
    units = "rows" if held.groups is None else "groups"
    same = "folds" if is_continuous(study.fit.schema) else "folds and kinds of column"
    twice = ", and is twice that of one class's risk" * (len(study.data.classes) == 2)
    content.say(
        f"Each of {counted(figures.tally(held), 'row')} was classified by a fit that had not seen it, in "
        f"{held.method}. Lower log loss and Brier score are better; both reward honest probabilities."
    )
    content.add(figures.score_table(contest, study, "Held-out scores"))
    content.note(
        "Accuracy takes each row's likeliest class. The Brier score sums the squared errors over the "
        f"classes, so it runs from 0 to 2{twice}. The intervals show the luck of which {units} were "
        "sampled, and leave out that of refitting. The last column compares row by row, so it is "
        f"sharper than the other intervals suggest. All have the same {same}. The last line ignores "
        "the features, and takes the class shares from the scored rows."
    )
    if held.ordered:
        content.note(
            "The ranked probability score is the mean squared error of the cumulative probabilities, from 0 "
            "at best to 1. A miss costs more the farther it lies along the classes' order."
        )
    if isinstance(study.fit, PoolFit) and not len(held.converged):
        content.note(
            "These are the pool's own folds: each row's members, and the regression that combines them, were "
            "fitted without it. That tends to understate a little how the whole fit does on new rows."
        )
    if study.effort.settles and (chosen := study.fit.chosen):
        sentence = f"All rows helped to choose {listed(chosen)}, which may flatter these figures a little."
        content.note(f"{sentence} lz.held_out chooses afresh in each fold.")
    if absent := [name for name in study.fit.classes.tolist() if name not in held.probabilities]:
        content.note(f"No row has the label {listed(absent)}, so the other classes are rescaled to sum to 1.")
    if held.groups is not None and (n_groups := len(np.unique(held.groups))) < _FEW_GROUPS:
        detail = "Each counts as one unit, since the figures speak of new groups."
        content.conclude("neutral", f"With {n_groups} groups, the intervals are wide.", detail)
    for name, reason in contest.failures.items():
        content.conclude("neutral", f"A baseline could not be fitted: {name}.", reason)
    if study.calibrator is not None and not study.fit.used_folds:
        assumption = "The figures are held out only if the model behind the scores never saw these rows."
        content.conclude("neutral", assumption, "The report cannot check that.")
    content.findings.append(_answer(study, contest))
    if len(study.data.classes) > 2 or not study.leads_with_event:  # or else the threshold's table says it
        _by_class(content, study, held)
    return content


def comparison(study: Study, contest: Contest) -> tuple[list[str], bool]:
    """A sentence on each baseline, and whether the classifier is clearly beaten or uninformative."""
    gaps, sentences = figures.gaps(contest, study), []
    for name, (_, least, most) in gaps.items():
        if name != SHARES:
            verdict = (
                "better than" if least > 0 else "worse than" if most < 0 else "not clearly different from"
            )
            whose = _WHOSE.get(name, f"{name}'s")
            sentences.append(
                f"Its probabilities are {verdict} {whose} (log loss {decimal(contest.ours.log_loss)} against "
                f"{decimal(contest.results[name].log_loss)})."
            )
    if not (informative := gaps[SHARES][1] > 0):
        sentences.append("The classifier is not clearly better than ignoring the features.")
    return sentences, not informative or any(most < 0 for _, _, most in gaps.values())


def event_summary(study: Study, held: HeldOut) -> tuple[str, str]:
    """A headline on the event's discrimination and calibration, and the figures behind it."""
    auc, lower, upper = figures.of_event(metrics.discrimination, held, study).loc["auc"]
    found = figures.calibration(held, study)
    line, left_out = found.loc[["slope", "intercept"]].dropna(), figures.certain_rows(found)
    parts = [f"{name} {brief(at)} ({span(low, high, brief)})" for name, at, low, high in line.itertuples()]
    detail = (
        f"For {study.event}, the AUC's {study.interval} is {span(lower, upper, brief)}. Calibration has "
        f"{listed(parts) if parts else 'no slope or intercept'}{f', without {left_out}' * bool(left_out)}."
    )
    verdict = reliability.verdict(study, held)
    scope = " overall" * bool(study.request.by and verdict.status == "good")
    return f"AUC {brief(auc)}, {verdict.phrase}{scope}", detail


def _answer(study: Study, contest: Contest) -> Finding:
    held, (sentences, is_poor) = contest.ours, comparison(study, contest)
    if study.leads_with_event and min(figures.event_counts(held, study)):
        headline, opening = event_summary(study, held)
        at = figures.of_event(metrics.at_threshold, held, study, study.target.threshold)["estimate"]
        opening = (
            f"These are held-out rows. {opening} At a threshold of {study.target.threshold:.3g}, "
            f"sensitivity is {percent(at['sensitivity'])} and specificity {percent(at['specificity'])}."
        )
        is_poor |= reliability.verdict(study, held).status == "caution"
    else:
        accuracy, lower, upper = figures.accuracy(held, study)
        headline = f"{percent(accuracy)} correct"
        opening = f"That is on held-out rows, with a {study.interval} of {span(lower, upper, percent)}."
        commonest = percent(contest.results[SHARES].accuracy)
        sentences.append(f"Always naming the commonest class gets {commonest}.")
        if held.ordered:
            alone = decimal(contest.results[SHARES].rps)
            sentences[-1] = (
                f"Its ranked probability score is {decimal(held.rps)}, and {alone} without features."
            )
    if study.leaks:
        names = listed(in_quotes(str(leak.column)) for leak in study.leaks)
        opening = f"Do not rely on this until a leak through {names} is ruled out. {opening}"
    status: Status = "caution" if is_poor or study.leaks else "neutral"
    aside = f"On held-out training rows: {headline}."
    return Finding(status, headline, " ".join([opening, *sentences]), "How good is it?", "performance", aside)


def _by_class(content: Content, study: Study, held: HeldOut) -> None:
    correct, classes = held.pointwise["correct"].to_numpy(dtype=float), study.data.classes.tolist()

    def shares(numbers: Any) -> list[Interval]:
        members = (numbers == k for k in range(len(classes)))
        return [held.units.among(own).share_interval(correct[own], study.levels) for own in members]

    recall = shares(study.data.y[held.positions])
    precision = shares(held.probabilities.to_numpy().argmax(axis=1))
    columns = {
        "Class": classes,
        "Its rows that are found (recall)": [estimate(share, percent) for share in recall],
        "Its predictions that are right (precision)": [estimate(share, percent) for share in precision],
    }
    detail = content.fold("Results by class, and the confusion matrix") if len(classes) > 6 else content
    detail.table(f"Held-out results by class, with {study.interval}s", columns)
    if len(classes) <= MOST_CLASSES_DRAWN:
        figure = plots.confusion_matrix(
            held.labels,
            held.probabilities,
            classes,
            ci_prob=study.ci_prob,
            sample_weight=held.weights.view(Settled),
        )
        ungrouped = " These intervals ignore the groups." * (held.groups is not None)
        detail.show(figure, "The confusion matrix", f"Held-out rows by true and likeliest class.{ungrouped}")
    # A good overall accuracy can hide a class that is hardly ever found.
    # But a middle class of an ordered label is seldom the likeliest, even under the true model.
    judged = [0, len(classes) - 1] if held.ordered else range(len(classes))
    if missed := [k for k in judged if recall[k][2] < 0.5]:
        headline = f"Most rows of {listed([classes[k] for k in missed])} are given another class."
        found = f"Found when held out: {listed([percent(recall[k][0]) for k in missed])}."
        content.conclude("caution", headline, found)
