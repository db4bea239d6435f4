"""Any estimator as something that can be fitted to a `Dataset`: the zoo's own, or another package's."""

from dataclasses import dataclass, replace
from inspect import signature
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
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
            _require_weights(estimator)
        routes = get_config()["enable_metadata_routing"]
        we_route = not routes and data.is_weighted and _needs_routing(estimator)
        with config_context(enable_metadata_routing=routes or we_route):
            estimator = _asking_for_weights(estimator) if we_route else estimator
            if data.is_weighted:
                given |= dict.fromkeys(_arguments_for("sample_weight", estimator), data.weight)
            if (groups := data.design["groups"] if is_ours else data.groups) is not None:
                given |= dict.fromkeys(_arguments_for("groups", estimator), groups)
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


def gives_probabilities(estimator: Any) -> bool:
    """Whether it will once it is fitted. Until then a stack with the default last step denies it."""
    if isinstance(last := last_step(estimator), GridSearchCV | RandomizedSearchCV):
        return hasattr(last, "predict_proba") or gives_probabilities(last.estimator)
    is_default_stack = isinstance(last, StackingClassifier) and last.final_estimator is None
    return is_default_stack or hasattr(estimator, "predict_proba")


def _members(estimator: Any) -> list[Any]:
    """The estimators that a wrapper may pass `**fit_params` on to, such as the voters of a vote."""
    if not hasattr(estimator, "fit") or not any(
        each.kind is each.VAR_KEYWORD for each in signature(estimator.fit).parameters.values()
    ):
        return []
    voters = [member for _, member, *_ in getattr(estimator, "estimators", ())]
    inner = (getattr(estimator, name, None) for name in ("estimator", "final_estimator"))
    return [member for member in (*voters, *inner) if hasattr(member, "fit")]


def _takes_weights(estimator: Any) -> bool:
    """Whether `fit(sample_weight=...)` works without metadata routing."""
    if isinstance(estimator, VotingClassifier | StackingClassifier | GridSearchCV | RandomizedSearchCV):
        return all(map(_takes_weights, _members(estimator)))
    return bool(has_fit_parameter(estimator, "sample_weight"))


def _require_weights(estimator: Any) -> None:
    """Routing passes over a member that takes no weights without a word."""
    if _takes_weights(last := last_step(estimator)):
        return
    if not _members(last):
        raise InputError(f"{type(last).__name__} takes no sample_weight. Fit without it, or repeat rows.")
    for member in _members(last):
        _require_weights(member)


def _needs_routing(estimator: Any) -> bool:
    """Whether weights reach a wrapper's members only by routing. AdaBoost refuses it, so it is rare."""
    if isinstance(estimator, Pipeline):
        return any(_needs_routing(step) for _, step in estimator.steps)
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        return _needs_routing(estimator.estimator)
    return bool(_members(estimator)) and not _takes_weights(estimator)


def _asking_for_weights(estimator: Any) -> Any:
    """A copy in which every part that takes weights requests them. Only scikit-learn's own do by default."""
    estimator = clone(estimator)
    for part, method in product(estimator.get_params().values(), ("fit", "score")):
        request = getattr(part, f"set_{method}_request", None)
        if request and "sample_weight" in signature(request).parameters:
            request(sample_weight=True)
    return estimator


def _arguments_for(name: str, estimator: Any) -> list[str]:
    """The arguments of `fit` that take the weights, or the groups, to every step that has a use for them."""
    if get_config()["enable_metadata_routing"]:
        # Weights that nothing has asked for are still passed, so that scikit-learn refuses them.
        return [name] * bool(name != "groups" or get_routing_for_object(estimator).consumes("fit", [name]))
    if _takes_weights(estimator) if name == "sample_weight" else has_fit_parameter(estimator, name):
        return [name]
    if isinstance(estimator, Pipeline):
        return [
            f"{label}__{argument}"
            for label, step in estimator.steps
            if hasattr(step, "fit")
            for argument in _arguments_for(name, step)
        ]
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        if name == "groups":  # a search keeps them for its splitter
            return [name] * bool(get_routing_for_object(estimator.cv).consumes("split", [name]))
        return _arguments_for(name, estimator.estimator)
    return []
