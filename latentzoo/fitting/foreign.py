"""Any estimator as something that can be fitted to a `Dataset`: the zoo's own, or another package's."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError
from latentzoo.fitting.fit import Fit, Spec
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.storage.registry import storable
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.design import NOTHING, Declared

_LIVE_ARGUMENTS = ("class_prior", "priors", "n_jobs", "progressbar", "random_state")

type Learner = Spec | ForeignSpec


def is_zoo(estimator: Any) -> bool:
    """Whether it is a classifier of the zoo, or of a subclass."""
    return hasattr(type(estimator), "__latentzoo_spec__")


def spec_of(estimator: Any) -> Spec:
    """The checked arguments of a classifier of the zoo."""
    spec: Spec = estimator.__latentzoo_spec__()
    return spec


def fit_of(estimator: Any) -> Fit | None:
    """A zoo classifier's fit, if it has one, under the arguments that may be set again after fitting."""
    if not (is_zoo(estimator) and hasattr(estimator, "fit_")):
        return None
    fit: Fit = estimator.fit_
    now = {name: getattr(estimator, name) for name in _LIVE_ARGUMENTS if hasattr(estimator, name)}
    changed = {name: value for name, value in now.items() if value is not getattr(fit.spec, name)}
    return replace(fit, spec=replace(fit.spec, **changed)) if changed else fit


def learner_of(estimator: Any) -> Learner:
    """What fits an estimator afresh. A subclass that fits or predicts in its own way is another package's."""
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise InputError(f"{estimator!r} is not a classifier. Pass one such as lz.GaussianClassifier().")
    methods = (getattr(estimator, name) for name in ("fit", "predict_proba"))
    is_stock = is_zoo(estimator) and all(method.__module__.startswith("latentzoo.") for method in methods)
    return spec_of(estimator) if is_stock else ForeignSpec(clone(estimator))


@storable("ForeignSpec")
@dataclass(frozen=True, eq=False)
class ForeignSpec:
    """An estimator that reads the table in its own way. The methods are those of `Spec`."""

    estimator: Any

    @property
    def declared(self) -> Declared:
        inner = (each for each in (self.estimator, *self.estimator.get_params().values()) if is_zoo(each))
        return next((spec_of(each).declared for each in inner), NOTHING)

    def read(self, data: Dataset) -> Dataset:
        return data

    def seeded(self, seed: int) -> "ForeignSpec":
        settings = self.estimator.get_params()
        unset = [
            name for name in settings if name.split("__")[-1] == "random_state" and settings[name] is None
        ]
        return ForeignSpec(clone(self.estimator).set_params(**dict.fromkeys(unset, seed)))

    def fit(self, data: Dataset) -> "ForeignFit":
        """Only the zoo's own models are shown the unlabelled rows."""
        estimator = self.estimator
        if not (is_ours := is_zoo(last_step(estimator))) and len(data.scored) < len(data):
            data = data.take(data.scored)
        given: dict[str, Any] = {}
        if data.is_weighted:
            given |= dict.fromkeys(_arguments_for("sample_weight", estimator, needed=True), data.weight)
        if (groups := data.design["groups"] if is_ours else data.groups) is not None:
            given |= dict.fromkeys(_arguments_for("groups", estimator, needed=False), groups)
        fit = ForeignFit(
            clone(estimator), data.positions if get_tags(estimator).input_tags.pairwise else None
        )
        return replace(fit, estimator=fit.estimator.fit(fit.table(data), data.labels, **given))


@storable("ForeignFit")
@dataclass(frozen=True, eq=False)
class ForeignFit:
    """A fitted estimator; and for a precomputed kernel, the positions of its training rows."""

    estimator: Any
    columns: Ints | None = None

    @property
    def classes(self) -> Labels:
        return np.asarray(self.estimator.classes_)

    @property
    def feature_names(self) -> list[str] | None:
        names = getattr(self.estimator, "feature_names_in_", None)
        return None if names is None else list(names)

    @property
    def diagnosis(self) -> Diagnosis:
        """Its verdict is empty if the estimator does not say."""
        if fit := fit_of(last := last_step(self.estimator)):
            return fit.diagnosis
        if not hasattr(last, "converged_"):
            return Diagnosis(True, "")
        return Diagnosis(bool(last.converged_), "Converged." if last.converged_ else "Not converged.")

    def thin(self, most: int) -> Self:
        return self

    def table(self, X: Any) -> Any:
        """A table or a `Dataset` as the estimator takes it: with its own columns, in order."""
        X = X.table if isinstance(X, Dataset) else X
        names = self.feature_names
        if isinstance(X, pd.DataFrame) and names is not None and not is_zoo(self.estimator):
            if absent := [name for name in names if name not in X.columns]:
                raise InputError(f"X lacks the column {absent[0]!r}, which the classifier was fitted with.")
            return X[names]
        return X if self.columns is None else _safe_indexing(X, self.columns, axis=1)

    def probabilities(self, X: Any) -> Floats:
        probability = np.asarray(self.estimator.predict_proba(self.table(X)), dtype=float)
        if not (np.isfinite(probability).all() and np.allclose(probability.sum(axis=1), 1, atol=1e-4)):
            name = type(self.estimator).__name__
            raise InputError(f"{name} gave probabilities that are not finite or do not sum to 1.")
        return probability


def last_step(estimator: Any) -> Any:
    """The estimator itself, or the end of a pipeline."""
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _arguments_for(name: str, estimator: Any, *, needed: bool) -> list[str]:
    """The arguments of `fit` that take the weights, or the groups, to every step that has a use for them."""
    if get_config()["enable_metadata_routing"]:
        return [name] * (needed or bool(get_routing_for_object(estimator).consumes("fit", [name])))
    if has_fit_parameter(estimator, name):
        return [name]
    if isinstance(estimator, Pipeline):
        return [
            f"{label}__{argument}"
            for label, step in estimator.steps
            if hasattr(step, "fit")
            for argument in _arguments_for(name, step, needed=needed and step is estimator[-1])
        ]
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        if name == "groups":  # a search keeps them for its splitter
            return [name] * bool(get_routing_for_object(estimator.cv).consumes("split", [name]))
        return _arguments_for(name, estimator.estimator, needed=needed)
    if needed:
        raise InputError(f"{type(estimator).__name__} takes no {name}. Fit without it, or repeat rows.")
    return []
