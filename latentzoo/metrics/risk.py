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
from latentzoo.tables.factors import spline_basis

_SUREST = 1e-4
_FEWEST_EVENTS, _FOR_FOUR_KNOTS = 10, 100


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


def calibration_curve(event: Event, levels: list[float]) -> Floats:
    """(4, point): risks, and the event's smoothed share at each with its band. Empty if too few rows differ.

    It is a logistic regression on a natural cubic spline of the logit of the risk, as Harrell advises.
    """
    odds, units = logit(np.clip(event.risk, _SUREST, 1 - _SUREST)), event.units
    rarer = units.size * min(share := units.mean(event.happened), 1 - share)
    knots = np.unique(
        units.quantile(odds, [0.1, 0.5, 0.9] if rarer < _FOR_FOUR_KNOTS else [0.05, 0.35, 0.65, 0.95])
    )
    if len(knots) < 3 or rarer < _FEWEST_EVENTS:
        return np.empty((4, 0))
    low, high = units.quantile(odds, [0.01, 0.99])
    grid = np.linspace(low, high, 60)
    design, at_grid = (np.c_[np.ones(len(x)), spline_basis(x, knots.tolist())] for x in (odds, grid))
    # The trace of a penalty keeps the curve finite where the risks part the outcomes.
    curve = LogisticRegression(alpha=1e-3 / units.size, tol=1e-10, max_iter=500)
    curve.fit(design[:, 1:], event.happened, sample_weight=units.size * shares(units.weight))
    fitted, values = curve.predict_proba(design[:, 1:])[:, 1], curve.decision_function(at_grid[:, 1:])
    band = _wald(values, at_grid, design, fitted, event, levels)
    return np.asarray(expit([grid, *band]))


def _line(event: Event, levels: list[float]) -> dict[str, Interval]:
    """The intercept and the slope, from risks between 0 and 1."""
    odds, happened, units = logit(event.risk), event.happened, event.units
    figures, ones = {"intercept": UNKNOWN, "slope": UNKNOWN}, np.ones((len(odds), 1))
    if happened.all() or not happened.any():
        return figures
    reach = np.abs(odds).max() + 80
    shift = brentq(lambda shift: units.mean(expit(odds + shift) - happened), -reach, reach)
    figures["intercept"] = _wald(shift, np.ones(1), ones, expit(odds + shift), event, levels)
    if odds[happened].min() < odds[~happened].max() and odds[~happened].min() < odds[happened].max():
        line = LogisticRegression(alpha=0, tol=1e-10, max_iter=500)
        line.fit(odds[:, None], happened, sample_weight=units.weight)
        fitted = line.predict_proba(odds[:, None])[:, 1]
        figures["slope"] = _wald(line.coef_[0, 0], np.eye(2)[1], np.c_[ones, odds], fitted, event, levels)
    return figures


def _wald(
    value: Any, contrast: Floats, design: Floats, fitted: Floats, event: Event, levels: list[float]
) -> Any:
    """For sums of a logistic regression's coefficients. Groups and sampling weights get the sandwich."""
    units = event.units
    information = (design.T * shares(units.weight) * fitted * (1 - fitted)) @ design  # of one row
    lever = contrast @ np.linalg.pinv(information)
    if units.is_simple:
        error = np.sqrt(np.vecdot(lever, contrast) / units.size)
    else:
        error = np.apply_along_axis(units.standard_error, -1, (event.happened - fitted) * (lever @ design.T))
    reach = units.critical_value(levels) * error
    return value, value - reach, value + reach
