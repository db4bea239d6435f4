"""A regression's parameters in the user's units. `LogisticClassifier` describes each."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, Ints, summarise
from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.run import ModelFit
from latentzoo.models.ordinal import HIGHER, OrdinalModel
from latentzoo.queries.contrasts import contrasts, slopes_of
from latentzoo.queries.estimate import Estimate
from latentzoo.tables.labels import encode_labels


def whose_odds(fit: ModelFit, reference: Any = None, event: Any = None) -> str:
    """Such as "died against lived". The reference is by default the first class."""
    if is_ordinal(fit):
        return "a higher class"
    reference = fit.classes[0] if reference is None else reference
    others = [label for label in fit.classes.tolist() if label != reference] if event is None else [event]
    return f"{others[0] if len(others) == 1 else 'each class'} against {reference}"


def mean_line(fit: ModelFit) -> tuple[pd.DataFrame, "pd.Series[float]"]:
    """The posterior mean of the slopes, and of the intercept or the cutpoints."""
    coef, classes = _log_odds(fit, slopes_of(fit).mean(axis=0))
    base = at_zero(fit).mean(axis=0)
    line = (base, fit.coords["cut"]) if is_ordinal(fit) else _log_odds(fit, base)
    return pd.DataFrame(coef.T, classes, term_names(fit)).iloc[:, term_order(fit)], pd.Series(*line)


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
    levels, records = interval_levels(ci_prob), []
    say_if_shrunk(fit)
    for name, contrast, draws in contrasts(fit):
        for label, own in against(fit, draws, reference):
            records.append((name, contrast, label, *np.exp(summarise(own[:, None], levels)[:, 0])))
    return pd.DataFrame(records, columns=["feature", "contrast", "label", "odds_ratio", "lower", "upper"])


def is_ordinal(fit: ModelFit) -> bool:
    """Whether the model is the cumulative logit."""
    return isinstance(fit.model, OrdinalModel)


def term_names(fit: ModelFit) -> list[str]:
    """A column that has a power says so."""
    if fit.model.terms is not None:
        return list(fit.model.terms.names)
    bent = {name for name, column in fit.schema.described.items() if column.power and fit.model.own_slopes}
    return [f"power({name})" if name in bent else name for name in fit.schema.axes]


def term_order(fit: ModelFit) -> Ints:
    """The terms as they are shown. A coding has a category's levels by their counts."""
    coding, order = fit.schema.coding, np.arange(len(term_names(fit)))
    for j, column in enumerate(coding.columns):
        if fit.model.terms is None and coding.forms[j] == "codes" and column.reference is not None:
            own = np.flatnonzero(coding.source == j)
            order[own] = own[[column.labels.index(label) - 1 for label in column.reference_first[1:]]]
    return order


def at_zero(fit: ModelFit) -> Floats:
    """(draw, class or cut): the intercept or the cutpoints where every term is zero."""
    draws, terms = fit.posterior.draws, fit.model.terms
    at_centre = (fit.schema.location if terms is None else terms.centre) @ slopes_of(fit)
    return np.asarray(draws["cutpoints"] + at_centre if is_ordinal(fit) else draws["intercept"] - at_centre)


def say_if_shrunk(fit: ModelFit) -> None:
    """Warn if the slopes have a shrinkage prior that the user did not ask for."""
    if fit.chosen.get("shrinkage", "none") != "none":
        warn(
            f"These odds ratios are shrunk towards 1, and their intervals may miss a large effect: "
            f"{fit.schema.class_counts.sum():,.0f} rows are too few for {fit.model.slopes.n_free:,} terms, "
            'so they share a ridge. To report one, fit fewer terms, or pass shrinkage="none".',
            DataWarning,
        )


def against(fit: ModelFit, effects: Floats, reference: Any) -> Iterator[tuple[Any, Floats]]:
    """Each class but the reference, with its log odds against that. The classes are along the last axis."""
    if is_ordinal(fit):
        if reference is not None:
            raise InputError("An ordinal model's odds are of a higher class, so it takes no reference class.")
        yield HIGHER, effects[..., 0]
        return
    base = 0 if reference is None else encode_labels([reference], fit.classes, 1)[0]
    for k, label in enumerate(fit.classes.tolist()):
        if k != base:
            yield label, effects[..., k] - effects[..., base]


def _log_odds(fit: ModelFit, effects: Floats) -> tuple[Floats, pd.Index]:
    """As in scikit-learn, two classes give one column: the second against the first."""
    if is_ordinal(fit) or len(fit.classes) > 2:
        return effects, pd.Index([HIGHER] if is_ordinal(fit) else fit.classes)
    return np.diff(effects), pd.Index(fit.classes[1:])
