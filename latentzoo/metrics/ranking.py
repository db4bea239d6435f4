"""Discrimination: how well the risks put the rows with the event above the others."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import sklearn.metrics
from scipy import stats
from scipy.special import expit, logit

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, shares
from latentzoo.metrics.events import Event, read_event
from latentzoo.metrics.intervals import Interval, Units

_RESAMPLES = 400
_GRID = np.linspace(0, 1, 201)


def discrimination(
    y: Any,
    probabilities: Any,
    *,
    positive: Any = None,
    classes: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """The event's `auc` and `average_precision`, each with its `estimate`, `lower` and `upper`.

    The AUC is the chance that a row with the event has a higher risk than one without. Its interval is
    DeLong's, on the logit scale. Average precision is taken as a share of the events (Boyd and others 2013),
    and of fewer where a bootstrap finds it less certain than that.
    """
    levels = interval_levels(ci_prob)
    event = read_event(y, probabilities, positive, classes, groups, sample_weight).require_both_outcomes()
    units = event.units
    precision = sklearn.metrics.average_precision_score(
        event.happened, event.risk, sample_weight=units.weight
    )
    again = [
        np.diff(hits, prepend=0) @ (hits / (hits + false)) / hits[-1] for hits, false in _resampled(event)
    ]
    n_events = units.among(event.happened).size
    average = units.as_share(float(precision), float(np.std(again)), n_events, levels)
    return event.table({"auc": _auc(event, levels), "average_precision": average})


def roc_curve(
    y: Any,
    probabilities: Any,
    *,
    positive: Any = None,
    classes: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """Each `threshold` with its `specificity` and `sensitivity`, and a bootstrap's `lower` and `upper`.

    The interval is that of the sensitivity at this specificity.
    """
    event = read_event(y, probabilities, positive, classes, groups, sample_weight).require_both_outcomes()
    # Under sampling weights, rounding would decide which points lie on a line and are dropped.
    alarms, sensitivity, thresholds = sklearn.metrics.roc_curve(
        event.happened, event.risk, sample_weight=event.units.weight, drop_intermediate=event.units.are_counts
    )

    def on_grid(hits: Floats, false: Floats) -> Floats:
        return np.interp(_GRID, np.r_[0, false / false[-1]], np.r_[0, hits / hits[-1]])

    band = _band(event, on_grid, alarms, sensitivity, ci_prob)
    points = {"threshold": thresholds, "specificity": 1 - alarms, "sensitivity": sensitivity}
    return event.curve(points | band)


def precision_recall_curve(
    y: Any,
    probabilities: Any,
    *,
    positive: Any = None,
    classes: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """Each `threshold` with its `recall` and `precision`, and a bootstrap's `lower` and `upper`.

    The interval is that of the precision at this recall.
    """
    event = read_event(y, probabilities, positive, classes, groups, sample_weight).require_both_outcomes()
    precision, recall, thresholds = sklearn.metrics.precision_recall_curve(
        event.happened, event.risk, sample_weight=event.units.weight
    )
    precision, recall = precision[-2::-1], recall[-2::-1]  # the last point has no threshold

    def on_grid(hits: Floats, false: Floats) -> Floats:
        return np.asarray((hits / (hits + false))[np.searchsorted(hits / hits[-1], _GRID)])

    band = _band(event, on_grid, recall, precision, ci_prob)
    return event.curve({"threshold": thresholds[::-1], "recall": recall, "precision": precision} | band)


def _auc(event: Event, levels: list[float]) -> Interval:
    risk, happened, units = event.risk, event.happened, event.units
    auc = float(sklearn.metrics.roc_auc_score(happened, risk, sample_weight=units.weight))
    rank, influence, variance = np.unique(risk, return_inverse=True)[1], np.empty(len(risk)), 0.0
    for own, sign in ((happened, 1), (~happened, -1)):
        alike, others = Units(units.weight).among(own), shares(np.bincount(rank, units.weight * ~own))
        beaten = (np.cumsum(others) - others / 2)[rank[own]]  # the share of the other outcome; a tie is half
        influence[own] = sign * (beaten - alike.mean(beaten)) / units.mean(own)
        variance += alike.standard_error(beaten) ** 2
    error = np.sqrt(variance) if units.groups is None else units.standard_error(influence)
    if not error > 1e-9:  # an AUC varies no more than a share of the rarer outcome's rows
        return units.as_share(auc, 0.0, min(units.among(happened).size, units.among(~happened).size), levels)
    reach = units.critical_value(levels) * error / (auc * (1 - auc))
    return auc, float(expit(logit(auc) - reach)), float(expit(logit(auc) + reach))


def _resampled(event: Event) -> Iterator[tuple[Floats, Floats]]:
    """The weight of the true and of the false alarms as the threshold falls, in Bayesian bootstraps."""
    rng, order = np.random.default_rng(0), np.argsort(-event.risk, kind="stable")
    units = event.units.among(order)
    unit = np.arange(len(order)) if units.groups is None else units.groups
    happened, ends = event.happened[order], np.flatnonzero(np.diff(event.risk[order], append=-1))
    for _ in range(_RESAMPLES):
        if units.is_simple:  # the sum of an exponential draw for each repeat
            weight = rng.standard_gamma(units.weight)
        else:
            weight = units.weight * rng.standard_exponential(unit.max() + 1)[unit]
        yield np.cumsum(weight * happened)[ends], np.cumsum(weight * ~happened)[ends]


def _band(
    event: Event, on_grid: Callable[[Floats, Floats], Floats], at: Floats, heights: Floats, ci_prob: float
) -> dict[str, Floats]:
    # A bootstrap of few groups is too narrow, so it is read further out (Hesterberg 2015).
    reach = event.units.critical_value(interval_levels(ci_prob))
    tail = stats.norm.sf(reach * np.sqrt(1 + 1 / event.units.degrees_of_freedom))
    ends = np.quantile([on_grid(*counts) for counts in _resampled(event)], [tail, 1 - tail], axis=0)
    lower, upper = (np.interp(at, _GRID, end) for end in ends)
    return {"lower": np.minimum(lower, heights), "upper": np.maximum(upper, heights)}
