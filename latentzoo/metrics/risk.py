"""Calibration of an event's risk: whether it is too high or too low, and too extreme or too timid."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats
from latentzoo.metrics.events import Event, read_event
from latentzoo.metrics.forecasts import SMALLEST
from latentzoo.metrics.intervals import UNKNOWN, Interval, critical_value, mean_interval, standard_error


def calibration(
    y: Any,
    probabilities: Any,
    *,
    positive: Any = None,
    classes: Any = None,
    groups: Any = None,
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """The calibration of the event's risk, as rows with an `estimate`, `lower` and `upper`.

        logit P(event) = intercept + logit(risk)        logit P(event) = a + slope * logit(risk)

    The `intercept` should be 0, and is above it if the risks are too low. The `slope` should be 1, and is
    below it if they are too extreme; it is NaN if they separate the outcomes or do not vary. Both have Wald
    intervals. `observed_to_expected` is the ratio of the events to the summed risks. `brier` is the mean
    squared error of the risk alone, from 0 to 1: half of what the function `brier` gives for two classes.
    """
    levels = interval_levels(ci_prob)
    event = read_event(y, probabilities, positive, classes, groups).require_both_outcomes()
    risk, happened = np.clip(event.risk, SMALLEST, 1 - SMALLEST), event.happened
    odds, ones = logit(risk), np.ones((len(risk), 1))
    shift = brentq(lambda shift: expit(odds + shift).sum() - happened.sum(), -80, 80)
    figures = {"intercept": _wald(shift, ones, expit(odds + shift), event, levels), "slope": UNKNOWN}
    if odds[happened].min() < odds[~happened].max() and odds[~happened].min() < odds[happened].max():
        line = LogisticRegression(alpha=0, tol=1e-10, max_iter=500).fit(odds[:, None], happened)
        fitted = line.predict_proba(odds[:, None])[:, 1]
        figures["slope"] = _wald(line.coef_[0, 0], np.c_[ones, odds], fitted, event, levels)
    observed, lower, upper = np.divide(event.share(happened, np.ones(len(risk), bool), levels), risk.mean())
    figures["observed_to_expected"] = observed, lower, upper
    return event.table(figures | {"brier": mean_interval((risk - happened) ** 2, event.groups, levels, 0)})


def _wald(value: float, design: Floats, fitted: Floats, event: Event, levels: list[float]) -> Interval:
    """For the last coefficient of a logistic regression. Groups get the sandwich estimate."""
    covariance = np.linalg.pinv((design.T * fitted * (1 - fitted)) @ design)
    error = np.sqrt(covariance[-1, -1])
    if event.groups is not None:
        influence = len(fitted) * (event.happened - fitted) * (design @ covariance[-1])
        error = standard_error(influence, event.groups)
    reach = critical_value(event.groups, levels) * error
    return value, value - reach, value + reach
