"""How well the event's risk ranks the rows, and what follows from acting on it or on a loss."""

from typing import Any

from latentzoo import metrics, plots
from latentzoo.arrays import Floats
from latentzoo.evaluation import HeldOut
from latentzoo.plots.style import one_panel
from latentzoo.reporting import figures
from latentzoo.reporting.blocks import Content, Gallery, Picture, Table
from latentzoo.reporting.rivals import SHARES, Contest
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import decimal, estimate, percent
from latentzoo.tables.weights import Settled

_SOURCES = {
    "threshold": "That threshold was given.",
    "loss": "That threshold follows from the loss that was given.",
    "share": "No threshold or loss was given, so this one is the event's share. Choose yours by the costs.",
    "prior": "No threshold or loss was given, so this one is the event's share under class_prior.",
}
_RANKING = ("AUC", "Average precision")
_ACTING = (
    *("Sensitivity", "Specificity", "Positive predictive value", "Negative predictive value"),
    *("Rows flagged", "Net benefit"),
)
_PLOTS = {
    "The ROC curve": plots.roc,
    "The decision curve": plots.decision_curve,
    "The precision-recall curve": plots.precision_recall,
}
_OTHER_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


def weigh(study: Study, contest: Contest) -> Content:
    """The event, if there is one; and the cost of the decisions, if there is a loss."""
    content = Content()
    if study.request.target is not None:
        _event(content, study, contest)
    if study.request.loss is not None:
        _costs(content, study, contest, study.request.loss)
    return content


def event_table(study: Study, contest: Contest, caption: str, names: Any = None) -> Table:
    """A column for each model, and a row for each of these figures, or for all."""
    cells = {name: figures.event_cells(held, study) for name, held in contest.models.items()}
    names = names or list(next(iter(cells.values())))
    columns = {"Figure": names} | {model: [own[name] for name in names] for model, own in cells.items()}
    caption += f", at a threshold of {study.target.threshold:.3g}, with {study.interval}s"
    return Table(caption, columns)


def picture(study: Study, contest: Contest, description: str) -> Picture:
    """One of the curves, for every model."""
    held, tables = contest.ours, {name: own.probabilities.to_numpy() for name, own in contest.models.items()}
    figure = _PLOTS[description](
        held.labels.to_numpy(), tables, threshold=study.target.threshold, positive=study.target.label,
        classes=study.data.classes, groups=held.groups, sample_weight=held.weights.view(Settled),
        ci_prob=study.ci_prob,
        ax=one_panel(None, 3.9, 3.9)[1],
    )  # fmt: skip
    return Picture.of(figure, description)


def _event(content: Content, study: Study, contest: Contest) -> None:
    held, target = contest.ours, study.target
    n_events, n_others = figures.event_counts(held, study)
    content.say(
        f"The event is {study.event}, which {n_events:,} of {figures.tally(held):,} held-out rows "
        f"had ({percent(held.units.mean(held.labels == target.label))}). A row is flagged if its risk is "
        f"{target.threshold:.3g} or more. {_SOURCES[target.source]}"
    )
    if figures.is_too_small(held, study):
        detail = f"There are {n_events:,} rows with it and {n_others:,} without."
        content.conclude("caution", f"Too few rows to judge the risk of {study.event}.", detail)
    if not min(n_events, n_others):
        return
    odds = (1 - target.threshold) / target.threshold
    content.add(event_table(study, contest, "Held-out discrimination and decisions", [*_RANKING, *_ACTING]))
    content.note(
        "The AUC is the chance that a row with the event has a higher risk than one without; 0.5 is "
        "guessing. The predictive values hold only where the event is as common as here. Net benefit is "
        f"true alarms less false ones, per row; this threshold prices a miss at {odds:.2g} false alarms."
    )
    content.add(_counts(study, held))
    caption = (
        "Held-out rows. The classifier is worth using at a threshold where its net benefit is above that "
        "of flagging all rows and of flagging none."
    )
    content.add(Gallery(caption, [picture(study, contest, name) for name in list(_PLOTS)[:2]]))
    _judge_benefit(content, study, held)
    more = content.fold("Other thresholds, and the precision-recall curve")
    more.add(_other_thresholds(study, held))
    more.add(Gallery("Held-out rows.", [picture(study, contest, "The precision-recall curve")]))


def _counts(study: Study, held: HeldOut) -> Table:
    flagged = (held.probabilities[study.target.label] >= study.target.threshold).to_numpy()
    happened = (held.labels == study.target.label).to_numpy()
    columns = {"Held-out rows": ["With the event", "Without it"]} | {
        header: [f"{figures.tally(held, own & outcome):,}" for outcome in (happened, ~happened)]
        for header, own in {"Flagged": flagged, "Not flagged": ~flagged}.items()
    }
    return Table("The confusion matrix at that threshold", columns)


def _judge_benefit(content: Content, study: Study, held: HeldOut) -> None:
    """Only a threshold that the user chose says what the classifier is for."""
    at = figures.of_event(metrics.net_benefit, held, study, [study.target.threshold]).iloc[0]
    best, rule = max((0.0, "no row"), (at["flag_all"], "every row"))
    if study.target.source in ("threshold", "loss") and at["net_benefit"] <= best + 1e-12:
        headline = f"At a threshold of {study.target.threshold:.3g}, it does no better than flagging {rule}."
        detail = f"The net benefit is {decimal(at['net_benefit'])} against {decimal(best)}."
        content.conclude("caution", headline, detail)


def _other_thresholds(study: Study, held: HeldOut) -> Table:
    risk = held.probabilities[study.target.label]
    useful = {own for own in _OTHER_THRESHOLDS if 0.01 < held.units.mean(risk >= own) < 0.99}
    records = []
    for threshold in sorted(useful | {study.target.threshold}):
        at = figures.of_event(metrics.at_threshold, held, study, threshold)
        records.append({"Threshold": f"{threshold:.3g}"} | figures.cells_of(at))
    note = "A threshold that is picked from this table will look a little better here than on new rows"
    return Table.of(f"Held-out results, with {study.interval}s. {note}", records)


def _costs(content: Content, study: Study, contest: Contest, loss: Floats) -> None:
    held, classes = contest.ours, study.data.classes.tolist()
    truth = study.data.y[held.positions]
    costs = {}
    for name, own in contest.results.items():
        decisions = (own.probabilities.to_numpy() @ loss).argmin(axis=1)
        costs["The best single decision" if name == SHARES else name] = loss[truth, decisions]
    means = [estimate(held.units.mean_interval(own, study.levels)) for own in costs.values()]
    columns = {"Decisions by": list(costs), "Mean cost of a row": means}
    content.say("Under the loss that was given, each held-out row gets the class of least expected cost.")
    content.table(f"Held-out costs, with {study.interval}s", columns)
    chosen = {f"Chosen: {name}": [f"{cost:g}" for cost in loss[:, k]] for k, name in enumerate(classes)}
    content.fold("The loss").table("The cost of each decision", {"True class": classes} | chosen)
    ours, *_, constant = (held.units.mean(own) for own in costs.values())
    if len(classes) > 2 and ours >= constant:  # of two, the threshold's finding says the same
        detail = f"The mean cost is {decimal(ours)} against {decimal(constant)}."
        content.conclude("caution", "It costs no less than one decision for every row.", detail)
