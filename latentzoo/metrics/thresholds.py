"""Decisions: what follows from acting on every row whose risk is at or above a threshold."""

from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import check_fraction, interval_levels
from latentzoo.errors import InputError
from latentzoo.metrics.events import Event, event_number, read_event
from latentzoo.metrics.intervals import Interval
from latentzoo.predictive.decisions import read_loss
from latentzoo.tables.score_columns import read_classes


def at_threshold(
    y: Any,
    probabilities: Any,
    threshold: float,
    *,
    positive: Any = None,
    classes: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """The results of flagging each row whose risk is `threshold` or more, with `lower` and `upper` ends.

    The rows are `sensitivity`, `specificity`, the predictive values `ppv` and `npv`, and the share of rows
    that are `flagged`, all with Jeffreys' intervals; and `net_benefit`. A share of no rows is NaN.
    """
    check_fraction("threshold", threshold)
    event = read_event(y, probabilities, positive, classes, groups, sample_weight)
    levels = interval_levels(ci_prob)
    flagged, happened = event.risk >= threshold, event.happened
    among = {"sensitivity": happened, "specificity": ~happened, "ppv": flagged, "npv": ~flagged}
    figures = {name: event.share(flagged == happened, own, levels) for name, own in among.items()}
    figures["flagged"] = event.units.share_interval(flagged, levels)
    return event.table(figures | {"net_benefit": _benefit(event, threshold, levels)})


def net_benefit(
    y: Any,
    probabilities: Any,
    thresholds: Any = None,
    *,
    positive: Any = None,
    classes: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """A decision curve: each `threshold` with its `net_benefit`, `lower`, `upper`, and that of `flag_all`.

        net benefit = (true alarms - false alarms * t / (1 - t)) / rows

    A threshold t prices a false alarm at t / (1 - t) true ones (Vickers and Elkin 2006). Flagging no row
    gives 0. The default thresholds run from 0.01 to 0.99.
    """
    chosen = np.arange(1, 100) / 100 if thresholds is None else np.ravel(thresholds)
    for threshold in chosen.tolist() or [None]:
        check_fraction("Each threshold", threshold)
    event = read_event(y, probabilities, positive, classes, groups, sample_weight)
    levels = interval_levels(ci_prob)
    benefit, lower, upper = np.transpose([_benefit(event, threshold, levels) for threshold in chosen])
    flag_all = 1 - (1 - event.units.mean(event.happened)) / (1 - chosen)
    return event.curve(
        {"threshold": chosen, "net_benefit": benefit, "lower": lower, "upper": upper, "flag_all": flag_all}
    )


def threshold_for(loss: Any, classes: Any, *, positive: Any = None) -> float:
    """The risk above which choosing the event has the least expected cost, of two classes.

        threshold = cost of a false alarm / (cost of a false alarm + cost of a miss)

    Each cost is counted above that of the right decision. `loss` is as in `predict`, ordered by `classes`.
    """
    labels = read_classes(classes)
    if len(labels) > 2:
        raise InputError(f"A loss among {len(labels)} classes implies no one threshold. Pass it to predict.")
    costs, event = read_loss(loss, labels, by_position=True), event_number(positive, labels)
    miss, alarm = (costs[true, 1 - true] - costs[true, true] for true in (event, 1 - event))
    if min(miss, alarm) <= 0:
        raise InputError("loss implies no threshold: each mistake must cost more than the right decision.")
    return float(alarm / (alarm + miss))


def _benefit(event: Event, threshold: float, levels: list[float]) -> Interval:
    worth = np.where(event.happened, 1, -threshold / (1 - threshold))
    return event.units.mean_interval(worth * (event.risk >= threshold), levels)
