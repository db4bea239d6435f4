"""A regression's parameters in the user's units. `LogisticClassifier` describes each."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, summarise
from latentzoo.errors import InputError
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.run import ModelFit
from latentzoo.queries.estimate import Estimate
from latentzoo.tables.labels import encode_labels


def mean_line(fit: ModelFit) -> tuple[pd.DataFrame, "pd.Series[float]"]:
    """The posterior mean of the slopes, and of the intercept."""
    slopes = _slopes(fit).mean(axis=0)
    at_zero = fit.posterior.draws["intercept"].mean(axis=0) - fit.schema.location @ slopes
    coef, classes = _log_odds(fit, slopes)
    return pd.DataFrame(coef.T, classes, fit.schema.axes), pd.Series(*_log_odds(fit, at_zero))


def site_effects(whole: Fit, ci_prob: float = 0.9) -> Estimate:
    """What each site adds to the log odds, in a regression or a pool."""
    fit = whole.correction if isinstance(whole, PoolFit) else whole
    if not isinstance(fit, ModelFit) or fit.schema.site is None:
        raise InputError('This fit has no sites. Name their column, as in site="hospital".')
    effects, classes = _log_odds(fit, fit.posterior.draws["site"])
    index = pd.Index(fit.model.levels["site"], name=fit.schema.site)
    return Estimate(
        *(pd.DataFrame(part, index, classes) for part in summarise(effects, interval_levels(ci_prob)))
    )


def odds_ratios(fit: ModelFit, ci_prob: float, reference: Any) -> pd.DataFrame:
    """A row for each contrast of each feature, and each class but the `reference`."""
    levels, classes, records = interval_levels(ci_prob), fit.classes.tolist(), []
    base = 0 if reference is None else encode_labels([reference], fit.classes, 1)[0]
    for name, contrast, draws in _contrasts(fit):
        ratios = np.exp(summarise(draws - draws[:, [base]], levels))
        records += [(name, contrast, label, *ratios[:, k]) for k, label in enumerate(classes) if k != base]
    return pd.DataFrame(records, columns=["feature", "contrast", "label", "odds_ratio", "lower", "upper"])


def _contrasts(fit: ModelFit) -> Iterator[tuple[str, str, Floats]]:
    """Each feature's contrasts, with their draws of log odds (draw, class)."""
    coding, slopes, tables = fit.schema.coding, _slopes(fit), iter(fit.model.levels)
    for j, (name, column, form) in enumerate(zip(coding.names, coding.columns, coding.forms, strict=True)):
        own = slopes[:, coding.source == j]
        if form in ("codes", "table"):
            by_level = (
                fit.posterior.draws[next(tables)] if form == "table" else np.insert(own, 0, 0.0, axis=1)
            )
            first, *others = map(column.labels.index, column.reference_first)
            for at in others:
                contrast = f"{column.labels[at]} against {column.labels[first]}"
                yield name, contrast, by_level[:, at] - by_level[:, first]
        else:
            near = "" if column.power is None else f" near {column.power.middle:.3g}"
            yield name, f"+1{near}" if column.text is None else "+1 level", own[:, -1]
            if form == "spike":
                yield name, f"{column.low:g} against just above it", own[:, 0]


def _slopes(fit: ModelFit) -> Floats:
    """(draw, axis, class), per unit of each."""
    draws = fit.posterior.draws.get("slope", np.empty((1, 0, len(fit.classes))))
    return np.asarray(draws / fit.schema.scale[:, None])


def _log_odds(fit: ModelFit, effects: Floats) -> tuple[Floats, pd.Index]:
    """As in scikit-learn, two classes give one column: the second against the first."""
    if len(fit.classes) > 2:
        return effects, pd.Index(fit.classes)
    return np.diff(effects), pd.Index(fit.classes[1:])
