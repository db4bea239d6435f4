"""Training the classifier that a `CalibratedClassifier` wraps, and reading scores from it."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from latentzoo.arguments import check_count
from latentzoo.arrays import Floats, Ints, Labels
from latentzoo.errors import InputError
from latentzoo.estimators.base import ZooClassifier
from latentzoo.tables.copies import copy_groups
from latentzoo.tables.folds import Split, stratified_splits, with_unlabelled
from latentzoo.tables.rows import UNLABELLED


@dataclass(frozen=True, eq=False)
class Examples:
    """A training table as the user gave it, with its labels as class numbers."""

    X: Any
    y: Ints
    weight: Floats | None
    classes: Labels

    def take(self, rows: Any) -> "Examples":
        weight = None if self.weight is None else self.weight[rows]
        return Examples(_safe_indexing(self.X, rows), self.y[rows], weight, self.classes)

    @property
    def labels(self) -> Labels:
        """The user's labels, with None for a row that has none."""
        if (self.y != UNLABELLED).all():
            return self.classes[self.y]
        return np.array([*self.classes.tolist(), None], dtype=object)[self.y]  # UNLABELLED is -1


def seeded(estimator: Any, seed: int) -> Any:
    """An unfitted copy in which every `random_state` that was left at None is `seed`."""
    copy = clone(estimator)
    settings = copy.get_params()
    unset = [name for name in settings if name.split("__")[-1] == "random_state" and settings[name] is None]
    return copy.set_params(**dict.fromkeys(unset, seed))


def train(estimator: Any, examples: Examples) -> Any:
    """A fitted copy. Only the zoo's own models are shown the unlabelled rows."""
    if not isinstance(estimator, ZooClassifier) and (examples.y == UNLABELLED).any():
        examples = examples.take(np.flatnonzero(examples.y != UNLABELLED))
    weights = {} if examples.weight is None else dict.fromkeys(_weight_arguments(estimator), examples.weight)
    return clone(estimator).fit(examples.X, examples.labels, **weights)


def train_tasks(estimator: Any, examples: Examples, code: Ints) -> list[Any]:
    """A fitted copy for each task, with the labels 0 for its negative side and 1 for its positive side."""
    members = []
    for column in code.T:
        side = np.where(examples.y == UNLABELLED, 0, column[examples.y])
        part = examples.take(np.flatnonzero(side))
        members.append(
            train(estimator, Examples(part.X, (side[side != 0] + 1) // 2, part.weight, np.arange(2)))
        )
    return members


def class_scores(member: Any, X: Any, kind: str) -> Floats:
    """Probabilities or logits, in the order of the member's classes."""
    if kind == "logit" and hasattr(member, "decision_function"):
        return _as_columns(member.decision_function(X))
    probability = _as_columns(member.predict_proba(X))
    return np.log(np.maximum(probability, 1e-300)) if kind == "logit" else probability


def margins(member: Any, X: Any) -> Floats:
    """One column for two classes, and otherwise a column for each. Zero is the boundary."""
    if hasattr(member, "decision_function"):
        return _as_columns(member.decision_function(X))
    centred = 2 * _as_columns(member.predict_proba(X)) - 1
    return centred[:, 1:] if centred.shape[1] == 2 else centred


def scores_pairs(estimator: Any) -> bool:
    """Whether `decision_function` has a column for each pair of classes, as an SVC's can."""
    settings = (estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator).get_params()
    return any(
        name.endswith("decision_function_shape") and value == "ovo" for name, value in settings.items()
    )


def split(cv: Any, examples: Examples, groups: Any, rng: np.random.Generator) -> list[Split]:
    """Training and held-out rows for each fold. Only labelled rows are held out.

    These folds give no estimate of error, so they may overlap. Each must train on every class.
    """
    y, labelled = examples.y, np.flatnonzero(examples.y != UNLABELLED)
    if isinstance(cv, Integral | float | str | None):
        check_count("cv", cv, 2)
        if groups is not None:
            raise InputError("groups needs a splitter that uses them, such as cv=StratifiedGroupKFold(5).")
        return stratified_splits(y, int(str(cv)), rng, copies=copy_groups(examples.X, y))
    if hasattr(cv, "split"):
        chosen = None if groups is None else np.asarray(groups)[labelled]
        parts = cv.split(examples.take(labelled).X, y[labelled], chosen)
        pairs = [with_unlabelled(part, y) for part in parts]
    else:
        pairs = [(np.asarray(fit), np.intersect1d(held, labelled)) for fit, held in check_cv(cv).split()]
    for fit, _ in pairs:
        lacking = np.setdiff1d(y[labelled], y[fit])
        if len(lacking):
            label = examples.classes.tolist()[lacking[0]]
            raise InputError(
                f"A training fold of cv has no row of the class {label!r}. Use stratified folds."
            )
    return pairs


def _weight_arguments(estimator: Any, *, needed: bool = True) -> list[str]:
    """The arguments of `fit` that take the weights to every step that has a use for them."""
    if get_config()["enable_metadata_routing"] or has_fit_parameter(estimator, "sample_weight"):
        return ["sample_weight"]
    if isinstance(estimator, Pipeline):
        return [
            f"{name}__{argument}"
            for name, step in estimator.steps
            for argument in _weight_arguments(step, needed=needed and step is estimator[-1])
        ]
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        return _weight_arguments(estimator.estimator, needed=needed)
    if needed:
        raise InputError(
            f"{type(estimator).__name__} takes no sample_weight. Fit without it, or repeat rows."
        )
    return []


def _as_columns(scores: Any) -> Floats:
    values = np.asarray(scores, dtype=np.float64)
    return values.reshape(len(values), -1)
