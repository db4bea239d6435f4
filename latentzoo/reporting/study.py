"""The fits that a report rests on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Ints
from latentzoo.auto.classifier import AutoClassifier
from latentzoo.auto.members import RANKS
from latentzoo.auto.pool import PoolPrior
from latentzoo.errors import DataWarning, InputError, quietly, warn
from latentzoo.estimators.base import ZooClassifier
from latentzoo.estimators.calibrators.base import Calibrator
from latentzoo.estimators.calibrators.classifier import CalibratedClassifier
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.evaluation import HeldOut, held_out
from latentzoo.evaluation.folds import Folds, Labelled
from latentzoo.plots import replicates
from latentzoo.tables.rows import UNLABELLED

REFITTED = (
    "The classifier was fitted to other rows, or with weights. The report describes a copy of it that was "
    "fitted to the rows given."
)


class Part(NamedTuple):
    """One fitted model inside the classifier, with the table that it takes."""

    name: str
    """Empty where the model is the whole classifier."""
    model: Any
    X: Any
    """None for a member of a pool that sees ranks, since nothing of it is in the user's units."""


@dataclass(frozen=True, eq=False)
class Study:
    """A fitted classifier with its table, its folds and the report's settings."""

    classifier: Any
    data: Labelled
    folds: Folds
    new: Any
    seed: int
    ci_prob: float
    n_jobs: int | None
    refitted: bool

    @property
    def X(self) -> Any:
        return self.data.table

    @cached_property
    def y(self) -> Any:
        return self.data.labels(np.arange(len(self.data.numbers)))

    @property
    def class_counts(self) -> Ints:
        return np.bincount(self.data.numbers[self.data.numbers != UNLABELLED])

    @property
    def levels(self) -> list[float]:
        return interval_levels(self.ci_prob)

    @property
    def interval(self) -> str:
        """Such as "90% interval"."""
        return f"{100 * self.ci_prob:g}% interval"

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that no section's numbers depend on another's."""
        return np.random.default_rng(self.seed)

    def hold_out(self, estimator: Any, progressbar: bool | None = False) -> HeldOut:
        """Any classifier's out-of-fold probabilities, on the folds that the whole report shares."""
        if isinstance(estimator, Calibrator) and estimator.classes is None:
            # Otherwise a fold that lacks a rare class could not tell which column scores which class.
            estimator = clone(estimator).set_params(classes=estimator.classes_)
        result = held_out(
            estimator, self.X, self.y, cv=self.folds.splits, groups=self.folds.groups,
            random_state=self.seed, n_jobs=self.n_jobs, progressbar=progressbar,
        )  # fmt: skip
        return replace(result, method=self.folds.method)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """`predict_table` of the rows that the classifier was fitted to."""
        table: pd.DataFrame = self.classifier.predict_table(self.X, self.ci_prob)
        return table

    @cached_property
    def parts(self) -> list[Part]:
        """The zoo's models inside the classifier, the most important first."""
        return _parts(self.classifier, self.X, "")

    @property
    def generative(self) -> Part | None:
        """The most important model of the features, if there is one."""
        plain = (part for part in self.parts if part.X is not None)
        return next((part for part in plain if isinstance(part.model, GenerativeClassifier)), None)

    @property
    def calibrator(self) -> Part | None:
        return next((part for part in self.parts if isinstance(part.model, Calibrator)), None)

    @cached_property
    def priors(self) -> list[tuple[Part, Any]]:
        """Those two parts, each with a twin that holds draws from its prior, if it has a PyMC model."""
        return [
            (part, replicates.under_prior(part.model, part.X, self.y, self.rng()))
            for part in (self.calibrator, self.generative)
            if part is not None and _has_graph(part.model)
        ]


def fitted_to(classifier: Any, data: Labelled, seed: int) -> tuple[Any, bool]:
    """The classifier, or else a copy, fitted to this table; and whether an earlier fit was set aside."""
    if not isinstance(classifier, ZooClassifier):
        name = classifier.__name__ + " itself" if isinstance(classifier, type) else type(classifier).__name__
        raise InputError(
            f"A report needs one of the zoo's classifiers, such as lz.GaussianClassifier(), not {name}. "
            "Wrap any other classifier in lz.CalibratedClassifier."
        )
    was_fitted = classifier.__sklearn_is_fitted__()
    if was_fitted and _describes(classifier, data):
        return classifier, False
    if was_fitted:
        warn(REFITTED, DataWarning)
    copy = clone(classifier)
    if copy.random_state is None:
        copy.set_params(random_state=seed)
    return copy.fit(data.table, data.labels(np.arange(len(data.index)))), was_fitted


def prior_in_use(model: Any) -> Any:
    """The model's prior as its dataclass, or None if it uses none."""
    if isinstance(model, AutoClassifier):
        return model.prior or PoolPrior()
    prior = getattr(model, "prior_", getattr(model, "prior", "flat"))
    unused = getattr(model, "inference", "") == "moments" or getattr(model, "method", "") == "none"
    return None if isinstance(prior, str) or unused else prior or model._prior_type()


def _has_graph(model: ModelClassifier) -> bool:
    return prior_in_use(model) is not None and getattr(model, "method", "mapping") == "mapping"


def _parts(model: Any, X: Any, name: str) -> list[Part]:
    if isinstance(model, CalibratedClassifier):
        scores = model._scores(model.estimators_, X, model.calibrator_)
        inner = [] if model._zoo_member is None else _parts(model._zoo_member, X, "the wrapped classifier")
        return [Part("the calibrator", model.calibrator_, scores), *inner]
    if isinstance(model, AutoClassifier):
        table = pd.DataFrame(model.schema_.select(X).values, columns=model.schema_.features)
        return [
            Part(f"the member {key}", model.members_[key], None if key.endswith(RANKS) else table)
            for key in model.weights_.index
        ]
    return [Part(name, model, X)]


def _describes(classifier: Any, data: Labelled) -> bool:
    """Whether the classifier was fitted to this table, judged by class counts and column means."""
    known = data.numbers != UNLABELLED
    counts = dict(zip(data.classes.tolist(), np.bincount(data.numbers[known]), strict=True))
    given = np.array([counts.pop(label, 0) for label in classifier.classes_.tolist()])
    if counts:
        return False
    if isinstance(classifier, CalibratedClassifier):
        # The only row of a class cannot be held out, so the calibrator never saw it.
        same = (classifier.calibrator_.schema_.class_counts == given) | (given == 1)
        member = None if classifier._is_frozen else classifier._zoo_member
        return bool(same.all()) and (member is None or _describes(member, data))
    schema = classifier.schema_
    if schema.n_rows != len(known) or not np.array_equal(schema.class_counts, given):
        return False
    try:
        with quietly():
            parts = [part for part in _parts(classifier, data.table, "") if part.X is not None]
            # A model that works in raw units keeps no column means.
            rows = [
                part.model.schema_.encode(part.X)[0] for part in parts if part.model.schema_.location.any()
            ]
    except InputError:
        return False
    return all((np.abs(np.nansum(x, axis=0)) < 1e-5 * len(x)).all() for x in rows)
