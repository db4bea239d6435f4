"""The fits that a report rests on."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, Ints
from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.estimators.base import ZooClassifier
from latentzoo.estimators.describing import FeatureTable, Part
from latentzoo.evaluation import HeldOut
from latentzoo.evaluation.cross_validation import cross_validate, require_refittable, seeded_copy
from latentzoo.evaluation.folds import Folds, Labelled
from latentzoo.parallel import progress
from latentzoo.plots import replicates
from latentzoo.reporting.effort import Effort
from latentzoo.reporting.request import Request, Target
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import UNLABELLED
from latentzoo.tables.score_columns import spelling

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
    request: Request

    @property
    def X(self) -> Any:
        return self.data.table

    @cached_property
    def y(self) -> Any:
        return self.data.labels()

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
    def target(self) -> Target:
        """For the sections that are made only if there is an event."""
        assert self.request.target is not None
        return self.request.target

    @property
    def event(self) -> str:
        """The event's class, for a sentence."""
        return f"\N{LEFT DOUBLE QUOTATION MARK}{spelling(self.target.label)}\N{RIGHT DOUBLE QUOTATION MARK}"

    @property
    def leads_with_event(self) -> bool:
        return self.request.target is not None and self.target.leads

    @property
    def has_linear_axes(self) -> bool:
        """Whether the classifier's discriminant axes hold all that it knows of the numbers."""
        return getattr(self.classifier, "covariance_type", None) == "tied" and bool(
            self.classifier.schema_.axes
        )

    @cached_property
    def features(self) -> FeatureTable | None:
        """None for scores, and for what is not a table, such as texts."""
        with suppress(InputError):
            table: FeatureTable = self.classifier.feature_table(self.X)
            return table
        return None

    @property
    def kinds(self) -> Kinds:
        """The argument under which another of the zoo's models reads the table as the classifier does."""
        wrapped = self.classifier.wrapped()
        reader = self.classifier if wrapped is None else wrapped
        kinds: Kinds = getattr(reader, "kinds", None) if hasattr(reader, "is_pool") else "auto"
        if isinstance(kinds, Mapping) and reader.is_pool:
            return dict.fromkeys(self.classifier.schema_.features, "auto") | dict(kinds)
        return kinds

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that no section's numbers depend on another's."""
        return np.random.default_rng(self.seed)

    @property
    def effort(self) -> Effort:
        return Effort.of(self.classifier)

    @property
    def has_intervals(self) -> bool:
        """A point estimate has none."""
        return bool(np.prod(self.classifier.sample_shape()) > 1)

    def typicality(self, X: Any) -> Floats:
        """NaN where the classifier cannot judge it."""
        can_judge = hasattr(self.classifier, "typicality")
        return np.asarray(self.classifier.typicality(X)) if can_judge else np.full(np.shape(X)[0], np.nan)

    def hold_out(self, estimator: Any, progressbar: bool | None = False, kept_draws: int = 0) -> HeldOut:
        """Any classifier's out-of-fold probabilities, on the folds that the whole report shares."""
        if getattr(estimator, "takes_scores", False) and estimator.classes is None:
            # Otherwise a fold that lacks a rare class could not tell which column scores which class.
            estimator = clone(estimator).set_params(classes=self.classifier.classes_)
        template = seeded_copy(estimator, self.seed)
        with progress("Cross-validating", len(self.folds.splits), progressbar) as bar:
            return cross_validate(template, self.data, self.folds, self.n_jobs, bar, kept_draws)

    def predict(self, X: Any) -> pd.DataFrame:
        """The classifier's `predict_table`, with an interval for the event if there is one."""
        intervals = "label" if self.request.target is None else "all"
        table: pd.DataFrame = self.classifier.predict_table(
            X, self.ci_prob, loss=self.request.loss, intervals=intervals
        )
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
            if model.prior_in_use() or model.stated_priors():
                with suppress(InputError):
                    twins.append(
                        (part, model.under_prior(part.X, self.y, replicates.N_REPLICATES, self.rng()))
                    )
        return twins


def require_zoo(classifier: Any) -> None:
    """Refuse any other classifier."""
    if not isinstance(classifier, ZooClassifier):
        name = classifier.__name__ + " itself" if isinstance(classifier, type) else type(classifier).__name__
        raise InputError(
            f"A report needs one of the zoo's classifiers, such as lz.GaussianClassifier(), not {name}. "
            "Wrap any other classifier in lz.CalibratedClassifier."
        )
    require_refittable(classifier)


def fitted_to(classifier: Any, data: Labelled, seed: int) -> tuple[Any, bool]:
    """The classifier, or else a copy, fitted to this table; and whether an earlier fit was set aside."""
    y = data.labels()
    was_fitted = classifier.__sklearn_is_fitted__()
    if was_fitted and classifier.was_fitted_to(data.table, y):
        return classifier, False
    if was_fitted:
        warn(REFITTED, DataWarning)
    copy = clone(classifier)
    if copy.random_state is None:
        copy.set_params(random_state=seed)
    return copy.fit(data.table, y), was_fitted
