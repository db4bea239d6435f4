"""Calibration of an event's risk: whether it is too high or too low, and too extreme or too timid."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, shares
from latentzoo.errors import Notice
from latentzoo.metrics.events import Event, read_event
from latentzoo.metrics.intervals import UNKNOWN, Interval


def calibration(
    y: Any,
    probabilities: Any,
    *,
    positive: Any = None,
    classes: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """The calibration of the event's risk, as rows with an `estimate`, `lower` and `upper`.

        logit P(event) = intercept + logit(risk)        logit P(event) = a + slope * logit(risk)

    The `intercept` should be 0, and is above it if the risks are too low. The `slope` should be 1, and is
    below it if they are too extreme; it is NaN if they separate the outcomes or do not vary. Both have Wald
    intervals. `observed_to_expected` is the ratio of the events to the summed risks. `brier` is the mean
    squared error of the risk alone, from 0 to 1: half of what the function `brier` gives for two classes.

    A risk of exactly 0 or 1 has no logit, so its row is left out of the intercept and the slope, as in R's
    `val.prob`. A notice counts such rows and their errors, as do `attrs["certain"]` and
    `attrs["certain_and_wrong"]`.
    """
    levels = interval_levels(ci_prob)
    event = read_event(y, probabilities, positive, classes, groups, sample_weight).require_both_outcomes()
    _, risk, happened, units = event
    certain = (risk == 0) | (risk == 1)
    figures = _line(Event(event.label, risk[~certain], happened[~certain], units.among(~certain)), levels)
    with np.errstate(divide="ignore"):  # every risk may be 0
        observed, lower, upper = np.divide(units.share_interval(happened, levels), units.mean(risk))
    figures["observed_to_expected"] = observed, lower, upper
    table = event.table(figures | {"brier": units.mean_interval((risk - happened) ** 2, levels, 0)})
    counts = units.weight if units.are_counts else np.ones(len(risk))
    n_certain, n_wrong = int(counts[certain].sum()), int(counts[certain & (risk != happened)].sum())
    table.attrs = {"certain": n_certain, "certain_and_wrong": n_wrong}
    if n_certain:
        text = (
            "The calibration slope and intercept leave out the rows with a risk of exactly 0 or 1: "
            f"{n_certain:,}, of which {n_wrong:,} turned out wrong."
        )
        Notice("certain", text).issue()
    return table


def _line(event: Event, levels: list[float]) -> dict[str, Interval]:
    """The intercept and the slope, from risks between 0 and 1."""
    odds, happened, units = logit(event.risk), event.happened, event.units
    figures, ones = {"intercept": UNKNOWN, "slope": UNKNOWN}, np.ones((len(odds), 1))
    if happened.all() or not happened.any():
        return figures
    reach = np.abs(odds).max() + 80
    shift = brentq(lambda shift: units.mean(expit(odds + shift) - happened), -reach, reach)
    figures["intercept"] = _wald(shift, ones, expit(odds + shift), event, levels)
    if odds[happened].min() < odds[~happened].max() and odds[~happened].min() < odds[happened].max():
        line = LogisticRegression(alpha=0, tol=1e-10, max_iter=500)
        line.fit(odds[:, None], happened, sample_weight=units.weight)
        fitted = line.predict_proba(odds[:, None])[:, 1]
        figures["slope"] = _wald(line.coef_[0, 0], np.c_[ones, odds], fitted, event, levels)
    return figures


def _wald(value: float, design: Floats, fitted: Floats, event: Event, levels: list[float]) -> Interval:
    """For the last coefficient of a logistic regression. Groups and sampling weights get the sandwich."""
    units = event.units
    information = (design.T * shares(units.weight) * fitted * (1 - fitted)) @ design  # of one row
    covariance = np.linalg.pinv(information)
    if units.is_simple:
        error = np.sqrt(covariance[-1, -1] / units.size)
    else:
        error = units.standard_error((event.happened - fitted) * (design @ covariance[-1]))
    reach = units.critical_value(levels) * error
    return value, value - reach, value + reach
