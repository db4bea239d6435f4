"""The regressions whose coefficients are read: logistic regression and the cumulative logit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from latentzoo.arguments import check_choice, is_auto
from latentzoo.errors import InputError
from latentzoo.fitting.setup import Setup
from latentzoo.fitting.specs.regression import RegressionSpec
from latentzoo.inference.smooth import find_mode
from latentzoo.models.ordinal import OrdinalModel
from latentzoo.models.parts.slopes import SHRINKAGES, Slopes
from latentzoo.models.regression import ENOUGH_ROWS, RegressionModel
from latentzoo.models.regression_priors import LogisticPrior
from latentzoo.numerics.regression.imputer import Imputer
from latentzoo.numerics.regression.problem import Problem
from latentzoo.numerics.regression.units import measure
from latentzoo.storage.registry import storable
from latentzoo.tables.cells import Reading
from latentzoo.tables.coding import Style
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.formula import Formula, check_formula
from latentzoo.tables.rows import Data, Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.terms import Terms
from latentzoo.words import quoted

_MOST_SPREAD = 2.8  # that of the sum over the terms, in units of slope_scale: 7 by default
_WEAK = 2.0  # a prior is weak if it is this many times as wide as the slopes are spread
_PRIORS = {
    "none": "slope ~ Normal(0, sd^2), with a fixed sd",
    "ridge": "slope ~ Normal(0, slope_scale^2) for standardised terms",
    "horseshoe": "slope ~ RegularisedHorseshoe(slope_scale) for standardised terms",
}


@storable("LogisticSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class LogisticSpec(RegressionSpec):
    title = "LogisticClassifier"
    summary = "Logistic regression."
    prior_type = LogisticPrior
    takes_dask = True

    formula: str | None = None
    shrinkage: str = "auto"
    coef_priors: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("shrinkage", self.shrinkage, ("auto", *SHRINKAGES))
        if self.formula is not None:
            check_formula(self.formula)
        _check_coef_priors(self.coef_priors)
        if self.coef_priors and "slope" in (self.priors or ()):
            raise InputError("priors replaces the prior of every slope, so it cannot go with coef_priors.")
        if not isinstance(self.prior, str):
            return
        if self.site is not None:
            raise InputError('Sites are pooled by their prior, so site cannot go with prior="flat".')
        if self.coef_priors or self.shrinkage not in ("auto", "none"):
            raise InputError(
                'prior="flat" has no prior, so it cannot go with coef_priors or shrinkage. Use prior=None.'
            )

    @property
    def style(self) -> Style:
        return "given"

    @property
    def names_columns(self) -> bool:
        return super().names_columns or bool(self.formula or self.coef_priors)

    @property
    def reading(self) -> Reading:
        return Reading(self.kinds, site=self.site, formula=self.formula)

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        setup = super().settle(schema, data, rng)
        model, shrinkage = setup.model, setup.model.slopes.shrinkage
        if self.prior is None and shrinkage == "none" and model.rows_per_column >= ENOUGH_ROWS:
            model = _kept_weak(model, data.sample)
        return replace(setup, model=model, sizes={"shrinkage": shrinkage})

    def _marked(self, schema: Schema, data: Data) -> dict[str, list[int]]:
        return {}  # an indicator would bias the other coefficients

    def _with_slopes(self, model: RegressionModel, schema: Schema, sample: Rows) -> RegressionModel:
        terms = self._terms(schema, sample)
        names = schema.axes if terms is None else terms.names
        given = _by_position(self.coef_priors or {}, names, schema)
        is_given, n_free = np.isin(np.arange(len(names)), list(given)), len(names) - len(given)
        prior = LogisticPrior() if isinstance(model.prior, str) else model.prior
        seen = np.average(~np.isnan(sample.x), axis=0, weights=sample.weight).mean() if names else 1
        is_short = seen * schema.class_counts.sum() < ENOUGH_ROWS * n_free and prior is model.prior
        shrinkage = (
            ("ridge" if is_short else "none") if is_auto(self.shrinkage) or not n_free else self.shrinkage
        )
        units, mixing = measure(terms, sample, shrinkage != "none", is_given)
        narrowed = min(1, _MOST_SPREAD / np.sqrt(max(n_free, 1))) if shrinkage == "none" else 1
        sd = (1 if shrinkage == "ridge" else prior.slope_scale * narrowed) / units
        mean, contrasts = np.zeros((len(names), len(model.contrasts))), model.contrasts
        towards_last = contrasts[:, -1] * np.sign(contrasts[-1, -1])
        for at, (centre, spread) in given.items():
            if centre and contrasts.shape[1] > 1:
                raise InputError(
                    f"With {model.n_classes} classes {names[at]!r} has several odds ratios, so its mean in "
                    "coef_priors must be 0. If the classes have an order, use OrdinalClassifier."
                )
            unit = schema.scale[at] if terms is None else 1.0
            mean[at], sd[at] = centre * unit * towards_last, spread * unit
        imputer = Imputer.of(sample, schema.n_rows) if sample.n_features and schema.has_covariance else None
        slopes = Slopes(shrinkage, mean, sd, is_given, mixing)
        return replace(model, linear=bool(names), terms=terms, own_slopes=slopes, imputer=imputer)

    def _terms(self, schema: Schema, sample: Rows) -> Terms | None:
        if self.formula is None:
            return None
        formula = Formula.read(self.formula, schema.columns, schema.site)
        if formula.outcome in formula.columns:
            raise InputError(f"The formula has {formula.outcome!r} on both sides.")
        if (
            formula.outcome
            and schema.target not in (formula.outcome, "class", "y")
            and formula.outcome != "y"
        ):
            raise InputError(f"The formula's outcome is {formula.outcome!r}, but y is {schema.target!r}.")
        return Terms.of(formula, schema.coding, sample)

    def _slope_words(self, model: RegressionModel) -> dict[str, tuple[str, str]]:
        rest = ", but for those in coef_priors" * bool(model.slopes.is_given.any())
        return {
            "slope": (
                "terms(x) @ slope" if model.terms else "x @ slope",
                _PRIORS[model.slopes.shrinkage] + rest,
            )
        }

    def statement(self, model: RegressionModel) -> tuple[str, list[str]]:
        summary, (link, *priors) = super().statement(model)
        return summary, [link, *[f"terms: {self.formula}"] * bool(model.terms), *priors]


@storable("OrdinalSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class OrdinalSpec(LogisticSpec):
    title = "OrdinalClassifier"
    summary = "The cumulative logit, or proportional odds model."
    model_type: ClassVar = OrdinalModel

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        _require_order(schema)
        return super().settle(schema, data, rng)

    def read(self, data: Dataset) -> Dataset:
        _require_order(data)  # before any fold is fitted
        return super().read(data)

    def _link_words(self, model: RegressionModel, terms: list[str]) -> list[str]:
        return [f"P(y <= k) = logistic(cutpoints[k] - ({' + '.join(terms)}))"]


def _kept_weak(model: RegressionModel, sample: Rows) -> RegressionModel:
    """With a wider prior, if the slopes are spread more widely than the default. It is never narrowed.

    That happens where columns are nearly collinear, or the classes nearly separable.
    """
    prior, slopes = model.prior, model.slopes
    if isinstance(prior, str) or not model.linear or slopes.is_given.all():
        return model
    learning = replace(prior, slope_scale=1.0, slope_shape=2.0)
    trial = replace(model, prior=learning, own_slopes=replace(slopes, shrinkage="ridge"))
    spread = float(find_mode(Problem(trial, sample).density, tolerance=0.1, most=30).scales[-1])
    if spread <= 1:
        return model
    wider = replace(prior, slope_scale=float(f"{prior.slope_scale * _WEAK * spread:.2g}"))
    sd = slopes.sd * np.where(slopes.is_given, 1, wider.slope_scale / prior.slope_scale)
    return replace(model, prior=wider, own_slopes=replace(slopes, sd=sd))


def _require_order(labels: Schema | Dataset) -> None:
    classes = labels.classes.tolist()
    if len(classes) > 2 and isinstance(classes[0], str) and not labels.ordered:
        raise InputError(
            f"OrdinalClassifier needs the order of the labels {quoted(classes)}. Give y as "
            "pd.Categorical(y, [lowest, ..., highest], ordered=True), or as numbers. On the command line, "
            "give the order with --kind."
        )


def _check_coef_priors(given: Any) -> None:
    wanted = 'coef_priors must be a dict of means and SDs by coefficient, such as {"drug": (-0.36, 0.2)}'
    if not isinstance(given, Mapping | None):
        raise InputError(f"{wanted}.")
    for name, pair in (given or {}).items():
        is_pair = isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2
        if not (
            is_pair
            and all(isinstance(each, Real) and np.isfinite(float(each)) for each in pair)
            and pair[1] > 0
        ):
            raise InputError(f"{wanted}, with the SD above 0. It has {pair!r} for {name!r}.")


def _by_position(given: Mapping[str, Any], names: list[str], schema: Schema) -> dict[int, Any]:
    """A name may order an interaction in any way, and leave out the level of a column that has only two."""
    pairs = {
        f"{name}={column.reference_first[1]}": name
        for name, column in schema.described.items()
        if len(column.values) == 2
    }

    def key(name: str) -> frozenset[str]:
        return frozenset(pairs.get(part.strip(), part).replace(" ", "") for part in name.split(":"))

    keys, found = [key(name) for name in names] if given else [], {}
    for name, prior in given.items():
        own = str(name) if schema.named or isinstance(name, str) else f"x{name}"
        if own not in names and key(own) not in keys:
            if any(part.partition("=")[0] in schema.implied for part in own.split(":")):
                continue  # the column is constant here, as it may be in a fold
            raise InputError(f"coef_priors names {name!r}, but the coefficients are {quoted(names, 60)}.")
        if (at := names.index(own) if own in names else keys.index(key(own))) in found:
            raise InputError(f"coef_priors names the coefficient {names[at]!r} twice.")
        found[at] = prior
    return found
