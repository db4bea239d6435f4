"""Any classifier, followed by a calibrator that is fitted to its out-of-fold scores."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from latentzoo.arguments import read_seed
from latentzoo.arrays import Floats
from latentzoo.errors import InputError, Notice, quietly
from latentzoo.fitting.benefit import judge_benefit
from latentzoo.fitting.feature_table import FeatureTable
from latentzoo.fitting.fit import Fit, Part, Spec, draw_seed
from latentzoo.fitting.foreign import ForeignFit, ForeignSpec, Learner, fit_of, gives_probabilities
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.scores import refuse_bare_code
from latentzoo.fitting.specs.calibrators import CalibratorSpec, MarginSpec
from latentzoo.inference.protocol import Predictor
from latentzoo.numerics.calibration.codes import code_matrix
from latentzoo.parallel import progress
from latentzoo.storage.registry import storable
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.design import Declared
from latentzoo.tables.digest import Match, digest, match
from latentzoo.tables.features import as_rows
from latentzoo.tables.folds import tuning_folds
from latentzoo.tables.rows import UNLABELLED, Rows
from latentzoo.tables.training import code

type Member = Fit | ForeignFit


@storable("CalibratedSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class CalibratedSpec(Spec):
    title = "CalibratedClassifier"
    takes_gaps = False

    estimator: Learner
    calibrator: CalibratorSpec
    cv: Any

    @property
    def frozen(self) -> Any:
        """The estimator, if it was trained elsewhere."""
        given = self.estimator.estimator if isinstance(self.estimator, ForeignSpec) else None
        return given.estimator if isinstance(given, FrozenEstimator) else None

    @property
    def frozen_fit(self) -> Member:
        return fit_of(self.frozen) or ForeignFit(self.frozen)

    @property
    def trains_tasks(self) -> bool:
        """Whether it trains a copy of the estimator for each binary task."""
        return isinstance(self.calibrator, MarginSpec) and self.frozen is None

    @property
    def declared(self) -> Declared:
        return self.estimator.declared

    def read(self, data: Dataset) -> Dataset:
        return self.estimator.read(data)

    def seeded(self, seed: int) -> Self:
        parts: dict[str, Any] = {
            name: getattr(self, name).seeded(seed) for name in ("estimator", "calibrator")
        }
        return replace(super().seeded(seed), **parts)

    def fit(self, data: Dataset) -> "CalibratedFit":
        rng, data = read_seed(self.random_state), self.read(data)
        if self.frozen is not None:
            data = data.among(np.asarray(self.frozen.classes_))
        if (n := np.sum(data.y == UNLABELLED)) and (
            self.trains_tasks or not isinstance(self.estimator, Spec)
        ):
            Notice("unlabelled", f"Rows without a label are left out: {n:,} of {len(data):,}.").issue()
        if self.frozen is None and isinstance(self.estimator, ForeignSpec):  # it learns no weightless class
            y = np.where(np.isin(data.y, np.flatnonzero(data.class_counts)), data.y, UNLABELLED)
            data = replace(data, y=y).with_own_classes()
        if self.trains_tasks and data.cells and not data.is_part:
            code(data, "cells")  # for the table's notices, which no task's rows give
        blank = self._calibrator(data).seeded(draw_seed(rng))
        if self.frozen is None:
            members, held = self._cross_fit(data, blank, rng)
        else:
            members, held = [self.frozen_fit], data.take(data.scored)
            held = held.with_table(_scores(members, data, blank)[data.scored])
        calibrator = blank.fit(held := blank.read(held))
        comparison, helped, benefit = judge_benefit(calibrator, held, rng)
        ours = [calibrator, *(member for member in members if isinstance(member, Fit))]
        worst = min((fit.diagnosis for fit in ours), key=lambda each: (each.repeatable, each.converged))
        schema = ours[1].schema if len(ours) > 1 and not self.trains_tasks else calibrator.schema
        if self.frozen is not None:  # it may have been trained on labels in another order
            counts = pd.Series(schema.class_counts, schema.classes).reindex(data.classes).to_numpy()
            schema = replace(schema, classes=data.classes, ordered=data.ordered, class_counts=counts)
        if not data.is_part and (schema is calibrator.schema or self.frozen is not None):
            with quietly():  # it knows its table by the scores
                own, scores = calibrator.schema, _scores(members, data, blank)
            known = digest(own, scores, own.rows_of(scores), data)
            schema = replace(schema, digest=known, is_weighted=data.is_weighted, n_groups=data.n_groups)
        return CalibratedFit(
            spec=self, schema=schema, diagnosis=replace(worst, verdict=f"{worst.verdict} {benefit}"),
            members=members, calibrator=calibrator, comparison=comparison, helped=helped,
        )  # fmt: skip

    def _calibrator(self, data: Dataset) -> CalibratorSpec:
        """The calibrator, told what its scores will be."""
        blank, classes = self.calibrator, data.classes  # in the order of the members' columns
        if self.frozen is not None:
            classes = self.frozen_fit.classes
        elif isinstance(self.estimator, ForeignSpec) and not self.trains_tasks:
            classes = np.sort(classes)
        foreign = self.frozen or (
            self.estimator.estimator if isinstance(self.estimator, ForeignSpec) else None
        )
        # An SVC's decision_function can have a column for each pair of classes.
        settings = {} if foreign is None or len(classes) < 3 else foreign.get_params()
        pairs = any(
            name.endswith("decision_function_shape") and value == "ovo" for name, value in settings.items()
        )
        if not isinstance(blank, MarginSpec):
            kind = blank.scores if foreign is None or gives_probabilities(foreign) else "logit"
            if pairs and kind == "logit":
                raise InputError(
                    'The calibrator needs a score for each class: use decision_function_shape="ovr".'
                )
            return replace(blank, scores=kind, classes=np.asarray(classes))
        if self.trains_tasks:
            refuse_bare_code(blank.code, blank.classes, data)
            rows = np.sort(classes) if blank.classes is None else blank.classes
            if set((matrix := code_matrix(blank.code, rows)).index) != set(classes.tolist()):
                raise InputError(f"The calibrator's classes are {list(rows)}, but y has {classes}.")
            return replace(blank, scores="margin", code=matrix.reindex(classes), classes=classes)
        fitting = "all_pairs" if pairs else "one_vs_rest"
        if len(classes) > 2 and not (isinstance(blank.code, str) and blank.code == fitting):
            raise InputError(f'This frozen estimator gives the margins of code="{fitting}". Use that code.')
        return replace(blank, scores="margin", classes=np.asarray(classes))

    def _cross_fit(self, data: Dataset, blank: Any, rng: np.random.Generator) -> tuple[list[Member], Dataset]:
        """The members trained on all rows, and the held-out rows with their scores as the table."""
        learner, folds = self.estimator.seeded(draw_seed(rng)), tuning_folds(data, self.cv, rng)
        least = np.min([data.take(fold.train).class_counts for fold in folds.each], axis=0) if folds else 0
        for label in data.classes[(least == 0) & (data.class_counts > 0)].tolist():
            raise InputError(
                f"A training fold of cv has no row of the class {label!r}. Use stratified folds."
            )

        def train(rows: Dataset) -> list[Member]:
            if not self.trains_tasks:
                return [learner.fit(rows)]
            sides = np.where(rows.y == UNLABELLED, 0, blank.code.to_numpy()[rows.y].T)
            tasks = (
                replace(rows, classes=np.arange(2), y=(side + 1) // 2, order=None).take(np.flatnonzero(side))
                for side in sides
            )
            return [learner.fit(task) for task in tasks]

        def score(rest: Dataset, held: Dataset, _: int) -> Floats:
            with quietly():
                scores = _scores(train(rest), held, blank)
            bar.advance()
            return scores

        final = train(data)  # first, so that an error in the table names its own row and not a fold's
        with progress("Folds", len(folds), self.progressbar) as bar:
            scores = folds.run(score, data, self.n_jobs)
        groups = None if folds.groups is None else folds.groups[folds.tested]
        return final, replace(data.take(folds.tested).with_table(scores), groups=groups)


@storable("CalibratedFit")
@dataclass(frozen=True, eq=False, kw_only=True)
class CalibratedFit(Fit):
    """Its schema is that of the zoo's model that it wraps, or else that of the scores.

    Attributes:
        members: One for each binary task, or else just one.
        calibrator: The fit to their held-out scores.
        comparison: The measures before and after calibration, on held-out rows.
        helped: Whether calibration lowered the log loss there.
    """

    spec: CalibratedSpec
    members: list[Member]
    calibrator: ModelFit
    comparison: pd.DataFrame
    helped: bool

    @property
    def shape(self) -> tuple[int, int]:
        return self.calibrator.shape

    @property
    def reader(self) -> Fit:
        first = self.members[0]
        return first if isinstance(first, Fit) and not self.spec.trains_tasks else self

    @property
    def feature_names(self) -> list[str] | None:
        return self.members[0].feature_names

    @property
    def allows_nan(self) -> bool:
        first = self.members[0]
        if isinstance(first, Fit):
            return first.allows_nan
        return bool(get_tags(first.estimator).input_tags.allow_nan)

    @property
    def used_folds(self) -> bool:
        return self.spec.frozen is None

    @property
    def engine(self) -> None:
        return None

    def scores(self, X: Any) -> pd.DataFrame:
        """What the calibrator is given for these rows."""
        rows = X if isinstance(X, Dataset) else as_rows(X)
        index = rows.index if isinstance(rows, Dataset | pd.DataFrame | pd.Series) else None
        return pd.DataFrame(
            _scores(self.members, rows, self.calibrator.spec), index, self.calibrator.schema.features
        )

    def encode(self, X: Any) -> tuple[Rows, pd.Index]:
        return self.calibrator.encode(self.scores(X))

    def predictor(self, class_prior: Floats | None = None) -> Predictor:
        return self.calibrator.predictor(class_prior)

    def thin(self, most: int) -> Self:
        return replace(self, calibrator=self.calibrator.thin(most))

    def statement(self) -> tuple[str, list[str]]:
        scores = "its scores" if self.spec.frozen else "its out-of-fold scores"
        summary = f"A classifier followed by a calibrator that is fitted on {scores}."
        return summary, ["scores = estimator(x)", "y ~ calibrator(scores)"]

    def parts(self, X: Any) -> list[Part]:
        inner = [] if self.reader is self else self.reader.parts(X)
        calibrator = Part("the calibrator", self.calibrator, self.scores(X))
        return [calibrator, *(part._replace(name=part.name or "the wrapped classifier") for part in inner)]

    def feature_table(self, X: Any) -> FeatureTable:
        if self.reader is not self:
            return self.reader.feature_table(X)
        rows = X.table if isinstance(X, Dataset) else as_rows(X)
        if issparse(rows) or np.ndim(rows) != 2:
            raise InputError("X must be a dense table with a column for each feature, to tell them apart.")
        cells = pd.DataFrame(rows).infer_objects()
        self.scores(cells[:1])  # refuses a table that lacks a column
        cells = cells[self.feature_names or list(cells)] if isinstance(rows, pd.DataFrame) else cells
        words = (name for name in cells if cells[name].dtype.kind not in "iuf")
        levels = {name: cells[name].value_counts().index.tolist() for name in words}
        return FeatureTable(
            cells, levels | {j: sorted(own, key=str) for j, own in levels.items() if len(own) == 2}, {}
        )

    def match(self, data: Dataset) -> Match:
        if self.reader is not self and self.spec.frozen is None:
            return self.reader.match(data)
        try:
            with quietly():
                scores = data.with_table(self.scores(data))
        except ValueError:
            return Match()
        return match(replace(self.calibrator.schema, digest=self.schema.digest), scores)

    def with_scaled_prior(self, factor: float) -> Spec | None:
        parts = {"calibrator": self.calibrator, "estimator": self.reader}
        if self.reader is self or self.spec.frozen is not None:
            del parts["estimator"]
        changes: dict[str, Any] = {
            name: spec for name, fit in parts.items() if (spec := fit.with_scaled_prior(factor))
        }
        return replace(self.spec, **changes) if changes else None


def _scores(members: list[Member], X: Any, calibrator: Any) -> Floats:
    """Each task's margin, which is zero at the boundary; or probabilities or logits in the classes' order."""

    def of(member: Member) -> Floats:
        decides = calibrator.scores != "probability"
        if decides and isinstance(member, ForeignFit) and hasattr(member.estimator, "decision_function"):
            decisions = np.asarray(member.estimator.decision_function(member.table(X)), dtype=np.float64)
            return decisions.reshape(len(decisions), -1)
        probability = member.probabilities(X)
        if calibrator.scores == "margin":
            return (2 * probability - 1)[:, int(probability.shape[1] == 2) :]
        return np.log(np.maximum(probability, 1e-300)) if calibrator.scores == "logit" else probability

    return np.hstack([of(member) for member in members])
