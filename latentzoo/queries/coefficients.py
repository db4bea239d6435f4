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
from latentzoo.tables.coding import MOST_COMPLETED_LEVELS, floor_value
from latentzoo.tables.labels import encode_labels

_ODDS = ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]


def mean_line(fit: ModelFit) -> tuple[pd.DataFrame, "pd.Series[float]"]:
    """The posterior mean of the slopes, and of the intercept or the cutpoints."""
    coef, classes = _log_odds(fit, slopes_of(fit).mean(axis=0))
    at_zero = _at_zero(fit).mean(axis=0)
    line = (at_zero, fit.coords["cut"]) if _is_ordinal(fit) else _log_odds(fit, at_zero)
    return pd.DataFrame(coef.T, classes, _term_names(fit)).iloc[:, _order(fit)], pd.Series(*line)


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
    _say_if_shrunk(fit)
    for name, contrast, draws in contrasts(fit):
        for label, own in _against(fit, draws, reference):
            records.append((name, contrast, label, *np.exp(summarise(own[:, None], levels)[:, 0])))
    return pd.DataFrame(records, columns=["feature", "contrast", "label", "odds_ratio", "lower", "upper"])


def summary(fit: ModelFit, ci_prob: float, reference: Any) -> pd.DataFrame:
    """Every number that the model's equation has."""
    levels, tables = interval_levels(ci_prob), []
    _say_if_shrunk(fit)

    def add(kind: str, names: list[str], draws: Floats, label: Any = None, **more: Any) -> None:
        ends = (
            summarise(draws, levels) if kind != "constant" else np.r_[draws, np.nan * draws, np.nan * draws]
        )
        unknown = 0 if fit.n_draws > 1 and kind != "constant" else np.nan
        columns = {"estimate": ends[0], "sd": draws.std(axis=0) + unknown, "lower": ends[1], "upper": ends[2]}
        if kind in ("coefficient", "random intercept"):
            with np.errstate(over="ignore"):
                columns |= dict(zip(_ODDS, np.exp(ends), strict=True))
            columns["p_positive"] = (draws > 0).mean(axis=0) + unknown
        known = {"kind": kind, "label": pd.Series([label] * len(names), names, object)}
        tables.append(pd.DataFrame(known | columns | more, names))

    def add_by_class(kind: str, names: list[str], draws: Floats, **more: Any) -> None:
        for label, own in _against(fit, draws, reference):
            add(kind, names, own, label, **more)

    draws, schema = fit.posterior.draws, fit.schema
    if _is_ordinal(fit):
        add("cutpoint", fit.coords["cut"], _at_zero(fit))
    else:
        add_by_class("intercept", ["intercept"], _at_zero(fit)[:, None])
    names, priors = (
        np.array(each, object)[_order(fit)].tolist() for each in (_term_names(fit), _priors(fit))
    )
    add_by_class("coefficient", names, slopes_of(fit)[:, _order(fit)], prior=priors)
    if fit.model.marked:
        add_by_class("coefficient", [f"is_missing({name})" for name in fit.model.marked], draws["gap"])
    for j, (part, labels) in zip(schema.coding.tabled, fit.model.levels.items(), strict=True):
        name, shown = schema.features[j], slice(None if _has_level_for_missing(fit, part) else -1)
        add_by_class(
            "random intercept", [f"{name}={label}" for label in labels[shown]], draws[part][:, shown]
        )
        if not isinstance(fit.model.prior, str):
            add("SD", [f"SD of {name}"], draws[f"{part}_scale"][:, None])
    constants = _constants(fit)
    add("constant", list(constants), np.array([list(constants.values())]))
    order = ["kind", "label", "estimate", "sd", "lower", "upper", *_ODDS, "p_positive", "prior"]
    table = pd.concat([each for each in tables if len(each)]).reindex(columns=order).rename_axis("parameter")
    table.attrs["ci_prob"] = ci_prob
    return table


def _is_ordinal(fit: ModelFit) -> bool:
    return isinstance(fit.model, OrdinalModel)


def _has_level_for_missing(fit: ModelFit, part: str) -> bool:
    """Otherwise the last level is only that of a row whose own was never seen."""
    is_completed = fit.model.imputer and len(fit.model.levels[part]) <= MOST_COMPLETED_LEVELS + 1
    return part != "site" and not is_completed


def _term_names(fit: ModelFit) -> list[str]:
    """A column that has a power says so."""
    if fit.model.terms is not None:
        return list(fit.model.terms.names)
    bent = {name for name, column in fit.schema.described.items() if column.power and fit.model.own_slopes}
    return [f"power({name})" if name in bent else name for name in fit.schema.axes]


def _order(fit: ModelFit) -> Ints:
    """The terms as they are shown. A coding has a category's levels by their counts."""
    coding, order = fit.schema.coding, np.arange(len(_term_names(fit)))
    for j, column in enumerate(coding.columns):
        if fit.model.terms is None and coding.forms[j] == "codes" and column.reference is not None:
            own = np.flatnonzero(coding.source == j)
            order[own] = own[[column.labels.index(label) - 1 for label in column.reference_first[1:]]]
    return order


def _at_zero(fit: ModelFit) -> Floats:
    """(draw, class or cut): the intercept or the cutpoints where every term is zero."""
    draws, terms = fit.posterior.draws, fit.model.terms
    at_centre = (fit.schema.location if terms is None else terms.centre) @ slopes_of(fit)
    return np.asarray(draws["cutpoints"] + at_centre if _is_ordinal(fit) else draws["intercept"] - at_centre)


def _priors(fit: ModelFit) -> list[str]:
    """Each slope's, in words and in its own units."""
    slopes, model = fit.model.slopes, fit.model
    if isinstance(model.prior, str) or "slope" in fit.posterior.replaced or not fit.posterior.prior_is_known:
        return ["flat" if isinstance(model.prior, str) else "own"] * len(_term_names(fit))
    mixing, mean = slopes.mixing, slopes.mean[:, -1] * (1 if _is_ordinal(fit) else 2)
    if mixing is None:
        mean, sd = mean / fit.schema.scale, slopes.sd / fit.schema.scale
    else:
        mean, sd = mixing @ mean, np.linalg.norm(mixing * slopes.sd, axis=1)
    is_fixed = slopes.is_given | (slopes.shrinkage == "none")
    return [
        f"Normal({m + 0:.3g}, {s:.3g})" if own else slopes.shrinkage
        for m, s, own in zip(mean, sd, is_fixed, strict=True)
    ]


def _constants(fit: ModelFit) -> dict[str, float]:
    """What the terms learnt of the table."""
    if fit.model.terms is not None:
        return {name: value for each in fit.model.terms.factors for name, value in each.constants.items()}
    found: dict[str, float] = {}
    for (name, column), form in zip(fit.schema.described.items(), fit.schema.coding.forms, strict=True):
        if column.power is not None:
            found |= {f"{key} of power({name})": value for key, value in vars(column.power).items()}
        if form == "spike" and column.has_floor:
            found[f"{name} at its floor"] = floor_value(column)
    return found


def _say_if_shrunk(fit: ModelFit) -> None:
    if fit.chosen.get("shrinkage", "none") != "none":
        warn(
            f"These odds ratios are shrunk towards 1, and their intervals may miss a large effect: "
            f"{fit.schema.class_counts.sum():,.0f} rows are too few for {fit.model.slopes.n_free:,} terms, "
            'so they share a ridge. To report one, fit fewer terms, or pass shrinkage="none".',
            DataWarning,
        )


def _against(fit: ModelFit, effects: Floats, reference: Any) -> Iterator[tuple[Any, Floats]]:
    """Each class but the reference, with its log odds against that. The classes are along the last axis."""
    if _is_ordinal(fit):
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
    if _is_ordinal(fit) or len(fit.classes) > 2:
        return effects, pd.Index([HIGHER] if _is_ordinal(fit) else fit.classes)
    return np.diff(effects), pd.Index(fit.classes[1:])
