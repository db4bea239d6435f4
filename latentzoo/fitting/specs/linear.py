"""The regressions whose coefficients are read: logistic regression and the cumulative logit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from latentzoo.arguments import check_choice
from latentzoo.errors import InputError, Notice, quietly
from latentzoo.fitting.setup import Setup
from latentzoo.fitting.specs.regression import RegressionSpec
from latentzoo.fitting.specs.slope_priors import by_position, check_coef_priors, kept_weak, slope_prior
from latentzoo.models.ordinal import OrdinalModel
from latentzoo.models.parts.slopes import SHRINKAGES
from latentzoo.models.regression import RegressionModel
from latentzoo.models.regression_priors import LogisticPrior
from latentzoo.numerics.regression.imputer import Imputer
from latentzoo.storage.registry import storable
from latentzoo.tables.cells import Reading
from latentzoo.tables.coding import Style
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.formula import Formula, check_formula
from latentzoo.tables.rows import Data, Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.terms import Terms
from latentzoo.tables.training import code
from latentzoo.words import quoted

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
        check_coef_priors(self.coef_priors)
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

    def read(self, data: Dataset) -> Dataset:
        """The names are checked on the whole table, since a fold may lack a level that is named."""
        parsed = super().read(data)
        if self.names_columns and not (data.cells or data.is_part):
            with quietly():
                schema, rows = code(parsed, self.style)
            terms = self._terms(schema, rows.sample)
            by_position(self.coef_priors or {}, terms.names if terms else schema.axes, schema)
        return parsed

    def settle(self, schema: Schema, data: Data, rng: np.random.Generator) -> Setup:
        setup = super().settle(schema, data, rng)
        model = kept_weak(setup.model, data.sample) if self.prior is None else setup.model
        if model.terms and not schema.is_part and (aliased := model.terms.aliased(data.sample)):
            fault = f"The rows cannot tell {quoted(aliased, 5)} from the intercept and the earlier terms"
            if isinstance(self.prior, str):
                raise InputError(f"{fault}. Change the formula, or use a prior.")
            notice = Notice("aliased", f"{fault}, so only the prior does.", is_doubt=True)
            notice.issue()
            schema = replace(schema, notices=[*schema.notices, notice])
        return replace(setup, schema=schema, model=model, sizes={"shrinkage": model.slopes.shrinkage})

    def _marked(self, schema: Schema, data: Data) -> dict[str, list[int]]:
        return {}  # an indicator would bias the other coefficients

    def _with_slopes(self, model: RegressionModel, schema: Schema, sample: Rows) -> RegressionModel:
        terms, can_complete = self._terms(schema, sample), sample.n_features and schema.has_covariance
        model = replace(model, terms=terms, linear=bool(terms.names if terms else schema.axes))
        slopes = slope_prior(model, schema, sample, self.shrinkage, self.coef_priors)
        return replace(
            model, own_slopes=slopes, imputer=Imputer.of(sample, schema.n_rows) if can_complete else None
        )

    def _terms(self, schema: Schema, sample: Rows) -> Terms | None:
        if self.formula is None:
            return None
        formula = Formula.read(self.formula, schema.columns, schema.site)
        if formula.outcome in formula.columns:
            raise InputError(f"The formula has {formula.outcome!r} on both sides.")
        if formula.outcome not in (None, "y", schema.target) and schema.target not in ("class", "y"):
            raise InputError(f"The formula's outcome is {formula.outcome!r}, but y is {schema.target!r}.")
        return Terms.of(formula, schema, sample)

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


def _require_order(labels: Schema | Dataset) -> None:
    classes = labels.classes.tolist()
    if isinstance(classes[0], str) and not labels.ordered:
        raise InputError(
            f"OrdinalClassifier needs the order of the labels {quoted(classes)}. Give y as "
            "pd.Categorical(y, [lowest, ..., highest], ordered=True), or as numbers. On the command line, "
            "give the order with --kind."
        )
