"""Held-out performance within each subgroup."""

import pandas as pd
from scipy.special import ndtri

from latentzoo.evaluation import HeldOut
from latentzoo.reporting import figures
from latentzoo.reporting.blocks import Content, Finding, Table
from latentzoo.reporting.sections import reliability
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import percent
from latentzoo.tables.score_columns import spelling
from latentzoo.words import counted, listed

TOO_FEW = "too few to judge"
_FALSE_ALARMS = 0.0125  # for each test, over all the subgroups
_MOST_UNFOLDED = 12
_EVENT_FIGURES = ("AUC", "Calibration slope", "Calibration intercept", "Sensitivity", "Specificity")


def compare(study: Study, held: HeldOut) -> Content:
    """A table for each way of parting the rows."""
    content = Content()
    for name, levels in study.request.by.items():
        _compare(content, study, held, name, levels[held.positions])
    if content.blocks:
        content.note(
            f"A subgroup needs {needs(study)} to be judged in full. Its figures also reflect its mix of "
            "rows: where they are much alike, any classifier ranks them less well."
        )
    return content


def needs(study: Study) -> str:
    """What `figures.is_too_small` asks for, in words."""
    if study.request.target is None:
        return f"{figures.FEWEST_ROWS} rows"
    return f"{figures.FEWEST_EVENTS} rows with the event and {figures.FEWEST_EVENTS} without"


def _compare(content: Content, study: Study, held: HeldOut, name: str, levels: pd.Categorical) -> None:
    present = levels.remove_unused_categories().categories.tolist()
    parts = {spelling(level): figures.among(held, levels == level) for level in present}
    small = [level for level, own in parts.items() if figures.is_too_small(own, study)]
    surprise, faults = -ndtri(_FALSE_ALARMS / 2 / len(parts)), []
    for level, own in parts.items():
        found = (reliability.judge_count if level in small else reliability.verdict)(study, own, surprise)
        if found and found.status == "caution":
            faults.append(f"{level} ({found.phrase})")
    findings = []
    if faults:
        headline = f"Calibration fails in some subgroups by {name}."
        findings.append(Finding("caution", headline, f"{listed(faults)}.", topic="calibration"))
    if small:
        some = f"{len(small)} of {counted(len(parts), 'subgroup')}"
        headline = f"Too few rows to judge {some} by {name} in full."
        findings.append(Finding("neutral", headline, f"{listed(small)}."))
    content.findings += findings
    summary = " ".join(f"{finding.headline[:-1]}: {finding.detail}" for finding in findings)
    content.say(summary or f"No subgroup by {name} is clearly miscalibrated.")

    first = name.capitalize() + " " * (name.capitalize() == "Rows")  # a header of its own
    records = [{first: level} | _cells(study, own, level in small) for level, own in parts.items()]
    threshold = "" if study.request.target is None else f", at a threshold of {study.target.threshold:.3g}"
    place = content.fold(f"Each of the {len(parts)} subgroups") if len(parts) > _MOST_UNFOLDED else content
    place.add(Table.of(f"Held-out results by {name}{threshold}, with {study.interval}s", records))


def _cells(study: Study, held: HeldOut, is_small: bool) -> dict[str, str]:
    cells = {"Rows": f"{figures.tally(held):,}"}
    if study.request.target is None:
        return cells | ({"Accuracy": TOO_FEW} if is_small else figures.scores(held, study))
    n_events = figures.event_counts(held, study)[0]
    cells["Events"] = f"{n_events:,}\n{percent(held.units.mean(held.labels == study.target.label))}"
    cells["Mean risk"] = percent(held.units.mean(held.probabilities[study.target.label]))
    if is_small:
        return cells | {"AUC": TOO_FEW}
    found = figures.event_cells(held, study)
    return cells | {name: found[name] for name in _EVENT_FIGURES}
