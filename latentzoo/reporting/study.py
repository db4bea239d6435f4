"""The fits that a report rests on."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Ints
from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.estimators.base import ZooClassifier
from latentzoo.estimators.describing import Part
from latentzoo.evaluation import HeldOut, held_out
from latentzoo.evaluation.folds import Folds, Labelled
from latentzoo.plots import replicates
from latentzoo.tables.features import as_frame, column_names
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import UNLABELLED

REFITTED = (
    "The classifier was fitted to other rows, or with weights. The report describes a copy of it that was "
    "fitted to the rows given."
)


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

    @property
    def kinds(self) -> Kinds:
        """The argument under which another of the zoo's models reads the table as the classifier does."""
        wrapped = self.classifier.wrapped()
        reader = self.classifier if wrapped is None else wrapped
        kinds: Kinds = getattr(reader, "kinds", None) if hasattr(reader, "is_pool") else None
        if isinstance(kinds, Mapping) and reader.is_pool:
            return dict.fromkeys(self.classifier.schema_.features, "auto") | dict(kinds)
        return kinds

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that no section's numbers depend on another's."""
        return np.random.default_rng(self.seed)

    def hold_out(self, estimator: Any, progressbar: bool | None = False) -> HeldOut:
        """Any classifier's out-of-fold probabilities, on the folds that the whole report shares."""
        if estimator.takes_scores and estimator.classes is None:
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
        return list(self.classifier.parts(self.X))

    @property
    def generative(self) -> Part | None:
        """The most important model of the features, if there is one."""
        plain = (part for part in self.parts if part.X is not None)
        return next((part for part in plain if part.model.models_features), None)

    @property
    def calibrator(self) -> Part | None:
        return next((part for part in self.parts if part.model.takes_scores), None)

    @property
    def explained(self) -> list[Part]:
        """The parts whose priors are shown: the calibrator, and the leading model of the user's features."""
        graphs = (p for p in self.parts if p.X is not None and p.model.has_graph and not p.model.takes_scores)
        return [part for part in (self.calibrator, self.generative or next(graphs, None)) if part is not None]

    @cached_property
    def priors(self) -> list[tuple[Part, Any]]:
        """Those parts, each with a twin that holds draws from its prior, where that can be sampled."""
        twins = []
        for part in self.explained:
            model = part.model
            if model.posterior_.prior_is_known and (model.prior_in_use() or model.stated_priors()):
                with suppress(InputError):
                    twins.append(
                        (part, model.under_prior(part.X, self.y, replicates.N_REPLICATES, self.rng()))
                    )
        return twins


def own_columns(classifier: Any, data: Labelled) -> Labelled:
    """The table without the columns that the fit never saw, which every refit would otherwise use."""
    frame, names = as_frame(data.table), getattr(classifier, "feature_names_in_", None)
    if frame is None or names is None or classifier.takes_scores:
        return data
    return replace(data, table=frame.loc[:, np.isin(column_names(frame), names)])


def fitted_to(classifier: Any, data: Labelled, seed: int) -> tuple[Any, bool]:
    """The classifier, or else a copy, fitted to this table; and whether an earlier fit was set aside."""
    if not isinstance(classifier, ZooClassifier):
        name = classifier.__name__ + " itself" if isinstance(classifier, type) else type(classifier).__name__
        raise InputError(
            f"A report needs one of the zoo's classifiers, such as lz.GaussianClassifier(), not {name}. "
            "Wrap any other classifier in lz.CalibratedClassifier."
        )
    y = data.labels(np.arange(len(data.index)))
    was_fitted = classifier.__sklearn_is_fitted__()
    if was_fitted and classifier.was_fitted_to(data.table, y):
        return classifier, False
    if was_fitted:
        warn(REFITTED, DataWarning)
    copy = clone(classifier)
    if copy.random_state is None:
        copy.set_params(random_state=seed)
    return copy.fit(data.table, y), was_fitted
