"""Whether the probabilities mean what they say."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr, ndtr, ndtri, stdtr

from latentzoo import metrics, plots
from latentzoo.arrays import Floats
from latentzoo.evaluation import HeldOut
from latentzoo.plots.style import one_panel
from latentzoo.reporting import figures
from latentzoo.reporting.blocks import Content, Finding, Status, Table
from latentzoo.reporting.study import Study
from latentzoo.tables.weights import Settled
from latentzoo.words import counted

_SURPRISE = 2.5  # standard errors; at each test, about 1 sound model in 80 is accused
_WIDE_GAP = 0.1  # of log loss: too much to vouch for the probabilities, even where chance could explain it
_LOOSE_SLOPE, _LOOSE_INTERCEPT = 0.3, 0.3  # likewise
_LEAST_VARIANCE = 5  # of a count, for it to be nearly normal
_EVENT_FIGURES = {
    "Calibration slope": "1",
    "Calibration intercept": "0",
    "Observed to expected events": "1",
    "Brier score of the risk": "0",
}


class Verdict(NamedTuple):
    """A judgement of calibration: as a sentence, and as a phrase for a headline about an event."""

    status: Status
    sentence: str
    phrase: str


def judge(study: Study, held: HeldOut) -> Content:
    """The event's calibration, if there is an event; and that of each row's likeliest class."""
    content, found, probability = Content(), verdict(study, held), held.probabilities.to_numpy()
    foretold = figures.tally(held, 1 - probability.max(axis=1))
    detail = (
        f"The probabilities predict about {counted(foretold, 'mistake')} "
        f"and a log loss of {held.units.mean(_entropy(probability)):.3f}; held-out rows gave "
        f"{figures.tally(held, ~held.pointwise['correct']):,} and {held.log_loss:.3f}."
    )
    if _has_event(study, held):
        summary = events_foretold(study, held)
        is_enough = study.leads_with_event and found.status == "good"
        content.findings.append(_finding(found, summary if is_enough else f"{summary} {detail}"))
        content.say(f"{found.sentence} {summary}")
        _event(content, study, held)
        if len(study.data.classes) == 2:
            content.note(detail)
            return content
        rest = content.fold("The reliability of each row's likeliest class")
    else:
        content.findings.append(_finding(found, detail))
        rest, detail = content, f"{found.sentence} {detail}"
    rows: dict[str, Any] = {"classes": study.data.classes, "sample_weight": held.weights.view(Settled)}
    error = metrics.ece(held.labels, held.probabilities, **rows)
    gap = f"Confidence and accuracy differ by {error:.3f} on average (the expected calibration error)."
    rest.say(f"{detail} {gap}")
    rest.show(
        plots.reliability(held.labels, held.probabilities, ci_prob=study.ci_prob, **rows),
        "The reliability diagram",
        "Held-out rows, grouped by the probability of their predicted class. Below the diagonal the "
        "classifier is too confident. Where the band is wide, few rows stand behind the point."
        + " The band takes the rows as independent."
        * (held.groups is not None),
    )
    return content


def _finding(found: Verdict, detail: str) -> Finding:
    """The verdict on held-out rows."""
    aside = f"On held-out training rows as a whole: {found.phrase}."
    return Finding(found.status, found.sentence, detail, topic="calibration", aside=aside)


def events_foretold(study: Study, held: HeldOut) -> str:
    """A sentence on the expected and the observed number."""
    expected = figures.tally(held, held.probabilities[study.target.label])
    n_events = figures.event_counts(held, study)[0]
    return f"The risks predict {counted(expected, 'event')}, and there were {n_events:,}."


def verdict(study: Study, held: HeldOut, surprise: float = _SURPRISE) -> Verdict:
    """Whether the events and the mistakes are as many, and as bad, as the probabilities predict."""
    probability, scores = held.probabilities.to_numpy(), held.pointwise
    confidence, entropy = probability.max(axis=1), _entropy(probability)
    spread = (probability * np.log(np.maximum(probability, 1e-300)) ** 2).sum(axis=1) - entropy**2
    mistakes = _in_errors(confidence - scores["correct"], confidence * (1 - confidence), held)
    losses = _in_errors(-scores["log_probability"] - entropy, spread, held)
    is_loose = bool(held.log_loss - held.units.mean(entropy) > _WIDE_GAP)
    if found := judge_count(study, held, surprise):
        return found
    if _has_event(study, held):
        line = figures.calibration(held, study, ci_prob=2 * ndtr(surprise) - 1)
        shift, (slope, flattest, steepest) = line.loc["intercept", "estimate"], line.loc["slope"]
        if line.attrs["certain_and_wrong"]:  # the slope does not see these
            sentence = f"Some risks of {study.event} are exactly 0 or 1, and wrong."
            return Verdict("caution", sentence, "some risks too extreme")
        if steepest < 1 and study.leads_with_event:
            return Verdict("caution", f"The risks of {study.event} are too extreme.", "risks too extreme")
        if flattest > 1 and study.leads_with_event:
            sentence = f"The risks of {study.event} are too timid: they stay too near their average."
            return Verdict("caution", sentence, "risks too timid")
        if study.leads_with_event and (abs(slope - 1) > _LOOSE_SLOPE or abs(shift) > _LOOSE_INTERCEPT):
            is_loose = True
    if mistakes > surprise:
        return Verdict("caution", "The probabilities are too confident.", "risks too confident")
    if losses > surprise:
        sentence = "Some mistakes are made with too much confidence."
        return Verdict("caution", sentence, "some risks too extreme")
    if min(mistakes, losses) < -surprise:
        return Verdict("neutral", "The probabilities are more modest than they need be.", "risks too timid")
    if is_loose:
        sentence = "The probabilities may be miscalibrated; the rows are too few to tell."
        return Verdict("neutral", sentence, "calibration uncertain")
    sentence = "On the whole, the probabilities can be taken at face value."
    return Verdict("good", sentence, "no clear miscalibration")


def judge_count(study: Study, held: HeldOut, surprise: float) -> Verdict | None:
    """A verdict if the events are clearly more or fewer than foretold. That takes fewer rows than a slope."""
    if study.request.target is None:
        return None
    risk = held.probabilities[study.target.label].to_numpy()
    excess = _in_errors((held.labels == study.target.label) - risk, risk * (1 - risk), held)
    if abs(excess) <= surprise or held.units.size * held.units.mean(risk * (1 - risk)) < _LEAST_VARIANCE:
        return None
    how = "too low" if excess > 0 else "too high"
    return Verdict("caution", f"The risks of {study.event} are {how}.", f"risks {how}")


def calibration_plot(study: Study, held: HeldOut) -> Any:
    """The event's, at the page's size."""
    return figures.of_event(plots.risk_calibration, held, study, ax=one_panel(None, 3.9, 3.9)[1])


def _has_event(study: Study, held: HeldOut) -> bool:
    return study.request.target is not None and min(figures.event_counts(held, study)) > 0


def _event(content: Content, study: Study, held: HeldOut) -> None:
    cells = figures.event_cells(held, study)
    by_design = " Folds that mix all the rows keep the intercept near 0 for almost any model."
    records = [
        {"Figure": name, "Value": cells[name], "At best": best} for name, best in _EVENT_FIGURES.items()
    ]
    content.add(Table.of(f"The held-out risk of {study.event}, with {study.interval}s", records))
    content.note(
        "A slope under 1 means that the risks are too extreme, and above 1 too timid. An intercept above "
        "0 means that they are too low; it is fitted with the slope held at 1. This Brier score is the "
        "mean squared error of the one risk, from 0 to 1." + (by_design if held.groups is None else "")
    )
    content.show(
        calibration_plot(study, held),
        "The calibration of the event's risk",
        "A smooth curve through the held-out rows, with its band. The points are groups of equal size, and "
        "the grey bars show how the risks are spread.",
    )


def _entropy(probability: Floats) -> Floats:
    return np.asarray(entr(probability).sum(axis=1))


def _in_errors(excess: Any, variance: Floats, held: HeldOut) -> float:
    """A mean excess in standard errors: those that the probabilities imply, or the groups' if larger."""
    mean, weight = held.units.mean(excess), held.weights
    implied = np.sqrt(weight ** (1 if held.units.are_counts else 2) @ np.maximum(variance, 0)) / weight.sum()
    errors = mean / max(implied, 1e-12)
    if held.groups is not None:  # as many as would be as rare under a normal, since the groups may be few
        by_group = abs(mean) / max(held.standard_error(excess), 1e-12)
        as_normal = -ndtri(stdtr(len(np.unique(held.groups)) - 1, -by_group))
        errors = np.sign(errors) * np.fmin(abs(errors), as_normal)
    return float(errors)
