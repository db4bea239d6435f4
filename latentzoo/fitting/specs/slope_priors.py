"""From `shrinkage` and `coef_priors` to the prior of one table's slopes."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from latentzoo.arguments import is_auto
from latentzoo.errors import InputError
from latentzoo.inference.smooth import find_mode
from latentzoo.models.parts.slopes import Slopes
from latentzoo.models.regression import ENOUGH_ROWS, RegressionModel
from latentzoo.models.regression_priors import LogisticPrior
from latentzoo.numerics.regression.problem import Problem
from latentzoo.numerics.regression.units import measure
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema
from latentzoo.words import quoted

_MOST_SPREAD = 2.8  # that of the sum over the terms, in units of slope_scale: 7 by default
_WEAK = 2.0  # a prior is weak if it is this many times as wide as the slopes are spread


def slope_prior(
    model: RegressionModel, schema: Schema, sample: Rows, shrinkage: str, coef_priors: Any
) -> Slopes:
    """For a model that has its terms already."""
    names = schema.axes if model.terms is None else model.terms.names
    given = by_position(coef_priors or {}, names, schema)
    is_given, n_free = np.isin(np.arange(len(names)), list(given)), len(names) - len(given)
    prior = LogisticPrior() if isinstance(model.prior, str) else model.prior
    if not n_free or isinstance(model.prior, str):
        shrinkage = "none"
    elif is_auto(shrinkage):
        seen = np.average(~np.isnan(sample.x), axis=0, weights=sample.weight).mean()
        shrinkage = "ridge" if seen * schema.class_counts.sum() < ENOUGH_ROWS * n_free else "none"
    units, mixing = measure(model.terms, sample, shrinkage != "none", is_given)
    narrowed = min(1, _MOST_SPREAD / np.sqrt(max(n_free, 1))) if shrinkage == "none" else 1
    sd = (1 if shrinkage == "ridge" else prior.slope_scale * narrowed) / units
    mean, (*others, contrast) = np.zeros((len(names), len(model.contrasts))), model.contrasts.T
    for at, (centre, spread) in given.items():
        if centre and others:
            raise InputError(
                f"With {model.n_classes} classes {names[at]!r} has several odds ratios, so its mean in "
                "coef_priors must be 0. If the classes have an order, use OrdinalClassifier."
            )
        unit = schema.scale[at] if model.terms is None else 1.0
        mean[at], sd[at] = centre * unit * contrast * np.sign(contrast[-1]), spread * unit
    return Slopes(shrinkage, mean, sd, is_given, mixing)


def kept_weak(model: RegressionModel, sample: Rows) -> RegressionModel:
    """With a wider fixed prior, if the slopes are spread more widely than it is. It is never narrowed.

    That happens where columns are nearly collinear, or the classes nearly separable.
    """
    prior, slopes = model.prior, model.slopes
    is_settled = slopes.n_free and model.rows_per_column >= ENOUGH_ROWS
    if isinstance(prior, str) or slopes.shrinkage != "none" or not is_settled:
        return model
    learning = replace(prior, slope_scale=1.0, slope_shape=2.0)
    trial = replace(model, prior=learning, own_slopes=replace(slopes, shrinkage="ridge"))
    spread = float(find_mode(Problem(trial, sample).density, tolerance=0.1, most=30).scales[-1])
    if spread <= 1:
        return model
    wider = replace(prior, slope_scale=float(f"{prior.slope_scale * _WEAK * spread:.2g}"))
    sd = slopes.sd * np.where(slopes.is_given, 1, wider.slope_scale / prior.slope_scale)
    return replace(model, prior=wider, own_slopes=replace(slopes, sd=sd))


def check_coef_priors(given: Any) -> None:
    wanted = 'coef_priors must be a dict of means and SDs by coefficient, such as {"drug": (-0.36, 0.2)}'
    if not isinstance(given, Mapping | None):
        raise InputError(f"{wanted}.")
    for name, pair in (given or {}).items():
        parts = list(pair) if isinstance(pair, tuple | list | np.ndarray) else []
        are_numbers = all(isinstance(each, Real) and np.isfinite(float(each)) for each in parts)
        if not (len(parts) == 2 and are_numbers and parts[1] > 0):
            raise InputError(f"{wanted}, with the SD above 0. It has {pair!r} for {name!r}.")


def by_position(given: Mapping[Any, Any], names: list[str], schema: Schema) -> dict[int, Any]:
    """A name may order an interaction in any way, and leave out the level of a column that has only two."""
    described = schema.described.items()
    pairs = {f"{name}={own.reference_first[1]}": name for name, own in described if len(own.values) == 2}

    def key(name: str) -> frozenset[str]:
        return frozenset(pairs.get(part.strip(), part).replace(" ", "") for part in name.split(":"))

    keys, found = [key(name) for name in names] if given else [], {}
    for name, prior in given.items():
        own = str(name) if schema.named or isinstance(name, str) else f"x{name}"
        if own not in names and key(own) not in keys:
            if schema.is_part and any(column in own for column in schema.columns):
                continue  # a fold may lack a rare level
            raise InputError(f"coef_priors names {name!r}, but the coefficients are {quoted(names, 60)}.")
        if (at := names.index(own) if own in names else keys.index(key(own))) in found:
            raise InputError(f"coef_priors names the coefficient {names[at]!r} twice.")
        found[at] = prior
    return found
