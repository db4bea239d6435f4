"""The fits that a report rests on."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, Ints
from latentzoo.errors import DataWarning, InputError, Notice, warn
from latentzoo.evaluation import HeldOut
from latentzoo.evaluation.cross_validation import cross_validate, is_fit_to, require_stock_prior
from latentzoo.fitting.crossfit import FOLD_DRAWS
from latentzoo.fitting.feature_table import FeatureTable
from latentzoo.fitting.fit import Fit, Part
from latentzoo.fitting.foreign import Learner, fit_of, is_zoo
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.gaussian import GaussianSpec
from latentzoo.fitting.specs.mixtures import DiscriminantSpec
from latentzoo.metrics.intervals import Units
from latentzoo.plots import replicates
from latentzoo.queries import predictions
from latentzoo.queries.graphs import under_prior
from latentzoo.reporting.request import Request, Target
from latentzoo.reporting.wording import in_quotes
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import Folds
from latentzoo.tables.score_columns import spelling

REFITTED = (
    "The classifier was fitted to other rows, or with other weights, groups or order of the labels. The "
    "report describes a copy of it that was fitted to the rows given."
)
_MOST_RESAMPLED = 5000
_ROWS_TO_SETTLE = 500


class Effort(NamedTuple):
    """How much work a report spends on its inner fits and predictions. No limit depends on the clock.

    Attributes:
        importance_draws: The draws kept from each fold's fit.
        draws: Those behind the effects, and behind the comparison of priors.
        rows: The rows that an effect is averaged over.
        settles: Whether the folds take the sizes that were chosen on all rows, and do not choose again.
    """

    importance_draws: int = FOLD_DRAWS
    draws: int = 400
    rows: int = 120
    settles: bool = False


@dataclass(frozen=True, eq=False)
class Study:
    """A fit with its table, its folds and the report's settings. `classifier` is only for printing."""

    classifier: Any
    fit: Fit
    data: Dataset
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
        return self.data.labels

    @cached_property
    def class_sizes(self) -> Floats:
        """The number of rows that each class's weights are worth."""
        units, y = Units(self.data.weight[self.data.scored]), self.data.y[self.data.scored]
        return np.array([units.among(y == k).size for k in range(len(self.data.classes))])

    def as_weighted(self, weight: Floats) -> Ints:
        """Positions in proportion to the weights, for the checks that count each row once."""
        if (weight == 1).all():
            return np.arange(len(weight))
        # Fewer than the weights are worth, so that rows which recur do not look like a fault of the model.
        size = weight.sum() if self.data.unit == "count" else weight.sum() ** 2 / (weight**2).sum() / 2
        n = int(np.clip(size, 2, _MOST_RESAMPLED))
        return np.searchsorted(np.cumsum(weight), (np.arange(n) + 0.5) * weight.sum() / n)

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
        return in_quotes(spelling(self.target.label))

    @property
    def leads_with_event(self) -> bool:
        return self.request.target is not None and self.target.leads

    @property
    def leaks(self) -> list[Notice]:
        """The warnings about columns that give the class away."""
        return [notice for notice in self.fit.schema.notices if notice.kind == "leak"]

    @property
    def has_linear_axes(self) -> bool:
        """Whether the classifier's discriminant axes hold all that it knows of the numbers."""
        spec = self.fit.settled()
        is_tied = isinstance(spec, GaussianSpec | DiscriminantSpec) and spec.covariance_type == "tied"
        return is_tied and bool(self.fit.schema.axes)

    @cached_property
    def features(self) -> FeatureTable | None:
        """None for scores, and for what is not a table, such as texts."""
        with suppress(InputError):
            return self.fit.feature_table(self.X)
        return None

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that no section's numbers depend on another's."""
        return np.random.default_rng(self.seed)

    @property
    def effort(self) -> Effort:
        """Under probit links a row costs a hundred times more, and choosing sizes is half of a fit."""
        if not self.fit.schema.coding.layout.has_probit:
            return Effort()
        return Effort(8, 100, 30, self.fit.schema.n_rows >= _ROWS_TO_SETTLE)

    @property
    def has_intervals(self) -> bool:
        """A point estimate has none."""
        return self.fit.n_draws > 1

    def hold_out(self, learner: Learner, progressbar: bool | None = False, kept_draws: int = 0) -> HeldOut:
        """Any classifier's out-of-fold probabilities, on the folds that the whole report shares."""
        return cross_validate(learner, self.data, self.folds, self.seed, self.n_jobs, progressbar, kept_draws)

    def predict(self, X: Any) -> pd.DataFrame:
        """The classifier's `predict_table`, with an interval for the event if there is one."""
        intervals = "label" if self.request.target is None else "all"
        costs, classes = self.request.loss, self.data.classes
        loss = None if costs is None else pd.DataFrame(costs, classes, classes)
        return predictions.table(self.fit, X, self.ci_prob, loss=loss, intervals=intervals)

    @cached_property
    def parts(self) -> list[Part]:
        """The zoo's models inside the classifier, the most important first."""
        return self.fit.parts(self.X)

    @property
    def generative(self) -> Part | None:
        """The most important model of the features, if there is one."""
        plain = (part for part in self.parts if part.X is not None)
        return next((part for part in plain if part.fit.models_features), None)

    @property
    def calibrator(self) -> Part | None:
        return next((part for part in self.parts if part.fit.spec.takes_scores), None)

    @property
    def explained(self) -> list[Part]:
        """The parts whose priors are shown: the calibrator, and the leading model of the user's features."""
        plain = (part for part in self.parts if part.X is not None and not part.fit.spec.takes_scores)
        models = (part for part in plain if isinstance(part.fit, ModelFit))
        return [part for part in (self.calibrator, self.generative or next(models, None)) if part is not None]

    @cached_property
    def priors(self) -> list[tuple[Part, ModelFit]]:
        """Those parts, each with a twin that holds draws from its prior, where that can be sampled."""
        twins = []
        for part in self.explained:
            if (fit := part.fit).prior or fit.stated_priors:
                with suppress(InputError):
                    twin = under_prior(fit.spec, fit, part.X, self.y, replicates.N_REPLICATES, self.rng())
                    twins.append((part, twin))
        return twins


def require_zoo(classifier: Any) -> None:
    """Refuse any other classifier."""
    if not is_zoo(classifier):
        name = classifier.__name__ + " itself" if isinstance(classifier, type) else type(classifier).__name__
        raise InputError(
            f"A report needs one of the zoo's classifiers, such as lz.GaussianClassifier(), not {name}. "
            "Wrap any other classifier in lz.CalibratedClassifier."
        )
    require_stock_prior(fit_of(classifier))


def fitted_to(classifier: Any, data: Dataset, seed: int) -> tuple[Any, Fit, bool]:
    """The classifier or a copy, fitted to this table; its fit; and whether an earlier fit was set aside."""
    if (earlier := fit_of(classifier)) and is_fit_to(earlier, data):
        return classifier, earlier, False
    if earlier:
        warn(REFITTED, DataWarning)
    copy = clone(classifier)
    if copy.random_state is None:
        copy.set_params(random_state=seed)
    y = pd.Series(data.labels, data.index, name=data.target)
    design = data.design | ({"groups": None} if data.grouped_by else {})  # so that the fit says where from
    return copy, copy.fit(data.table, y, **design).fit_, earlier is not None
