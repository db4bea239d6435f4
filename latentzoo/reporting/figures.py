"""Held-out figures that several sections share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo import metrics
from latentzoo.errors import quietly
from latentzoo.evaluation import HeldOut
from latentzoo.metrics.intervals import Interval
from latentzoo.reporting.blocks import Table
from latentzoo.reporting.rivals import OURS, Contest
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import MISSING, brief, decimal, estimate, percent
from latentzoo.tables.weights import Settled
from latentzoo.words import counted

FEWEST_ROWS, FEWEST_EVENTS = 20, 10


def accuracy(held: HeldOut, study: Study) -> Interval:
    """The share of rows whose likeliest class is right."""
    return held.units.share_interval(held.pointwise["correct"].to_numpy(dtype=float), study.levels)


def scores(held: HeldOut, study: Study) -> dict[str, str]:
    """The cells that judge all the classes together."""
    rows = held.pointwise
    ranked = {"Ranked probability score": rows["rps"]} if held.ordered else {}
    losses = {"Log loss": -rows["log_probability"], "Brier score": rows["brier"]} | ranked
    return {
        "Accuracy": estimate(accuracy(held, study), percent),
        **{name: estimate(held.units.mean_interval(own, study.levels, 0)) for name, own in losses.items()},
    }


def gaps(contest: Contest, study: Study) -> dict[str, Interval]:
    """How far each rival's log loss is above the classifier's, row by row."""
    logs = {name: result.pointwise["log_probability"].to_numpy() for name, result in contest.results.items()}
    return {
        name: contest.ours.units.mean_interval(logs[OURS] - own, study.levels)
        for name, own in logs.items()
        if name != OURS
    }


def score_table(contest: Contest, study: Study, caption: str) -> Table:
    """A row for each model."""
    excess = {name: estimate(gap) for name, gap in gaps(contest, study).items()}
    header = "Log loss above this classifier's"
    records = [
        {"Model": name, **scores(result, study), header: excess.get(name, MISSING)}
        for name, result in contest.results.items()
    ]
    return Table.of(f"{caption}, with {study.interval}s", records)


def of_event(measure: Callable[..., Any], held: HeldOut, study: Study, *more: Any, **options: Any) -> Any:
    """One of the measures or plots of an event, for the report's own."""
    options = {"positive": study.target.label, "ci_prob": study.ci_prob} | options
    options |= {"groups": held.groups, "sample_weight": held.weights.view(Settled)}
    classes = held.probabilities.columns
    return measure(held.labels.to_numpy(), held.probabilities.to_numpy(), *more, classes=classes, **options)


def tally(held: HeldOut, by_row: Any = True) -> int:
    """A number of rows. Counts are added up, and sampling weights are first scaled to sum to the rows."""
    weight = held.weights if held.units.are_counts else held.weights / held.weights.mean()
    return round(float((weight * np.asarray(by_row)).sum()))


def event_counts(held: HeldOut, study: Study) -> tuple[int, int]:
    """The rows with the event, and those without."""
    happened = (held.labels == study.target.label).to_numpy()
    return tally(held, happened), tally(held, ~happened)


def is_too_small(held: HeldOut, study: Study) -> bool:
    """Whether these rows are too few for figures of their own."""
    too_few_events = study.request.target is not None and min(event_counts(held, study)) < FEWEST_EVENTS
    return too_few_events or held.units.size < FEWEST_ROWS


def event_cells(held: HeldOut, study: Study) -> dict[str, str]:
    """The cells that judge the event's risk."""
    ranking = of_event(metrics.discrimination, held, study)
    line = calibration(held, study)
    acting = of_event(metrics.at_threshold, held, study, study.target.threshold)
    cells = cells_of(pd.concat([ranking, line, acting]))
    if left_out := certain_rows(line):
        cells["Calibration slope"] += f"\nwithout {left_out}"
    return cells


def calibration(held: HeldOut, study: Study, **options: Any) -> pd.DataFrame:
    """The event's, with no notice: the page says which rows are left out."""
    with quietly():
        line: pd.DataFrame = of_event(metrics.calibration, held, study, **options)
    return line


def certain_rows(line: pd.DataFrame) -> str:
    """The rows that the slope and the intercept leave out, in words; or nothing."""
    n_certain, n_wrong = line.attrs["certain"], line.attrs["certain_and_wrong"]
    return f"{counted(n_certain, 'risk')} of 0 or 1 ({n_wrong:,} wrong)" if n_certain else ""


def cells_of(figures: pd.DataFrame) -> dict[str, str]:
    """The rows of a measure's table as cells, under their headers."""
    known = {name: cell for name, cell in _CELLS.items() if name in figures.index}
    return {header: estimate(figures.loc[name], write) for name, (header, write) in known.items()}


def among(held: HeldOut, rows: Any) -> HeldOut:
    """Some of the rows. If they are all of one group, the figures speak of that group alone."""
    groups = None if held.groups is None or len(np.unique(held.groups[rows])) < 2 else held.groups[rows]
    return replace(
        held,
        probabilities=held.probabilities[rows],
        labels=held.labels[rows],
        positions=held.positions[rows],
        groups=groups,
        weights=held.weights[rows],
    )


_CELLS: dict[str, tuple[str, Callable[[float], str]]] = {
    "auc": ("AUC", decimal),
    "average_precision": ("Average precision", decimal),
    "slope": ("Calibration slope", brief),
    "intercept": ("Calibration intercept", brief),
    "observed_to_expected": ("Observed to expected events", brief),
    "brier": ("Brier score of the risk", decimal),
    "sensitivity": ("Sensitivity", percent),
    "specificity": ("Specificity", percent),
    "ppv": ("Positive predictive value", percent),
    "npv": ("Negative predictive value", percent),
    "flagged": ("Rows flagged", percent),
    "net_benefit": ("Net benefit", decimal),
}
