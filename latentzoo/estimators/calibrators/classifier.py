"""Any classifier, with calibrated probabilities."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_n_jobs, read_seed
from latentzoo.arrays import Floats, Ints, Seed
from latentzoo.errors import DataNotice, InputError, quietly, warn
from latentzoo.estimators.base import ZooClassifier
from latentzoo.estimators.calibrators import members
from latentzoo.estimators.calibrators.base import Calibrator, MarginCalibrator
from latentzoo.estimators.calibrators.benefit import judge_benefit
from latentzoo.estimators.calibrators.loglinear import LogLinearCalibrator
from latentzoo.estimators.calibrators.members import Examples
from latentzoo.estimators.describing import FeatureTable, Part
from latentzoo.inference.protocol import Predictor
from latentzoo.numerics.calibration.codes import code_matrix
from latentzoo.parallel import parallel_map, progress
from latentzoo.storage.registry import storable
from latentzoo.tables.features import as_frame, is_dask
from latentzoo.tables.labels import check_same_index, encode_labels, read_labels, read_weights
from latentzoo.tables.rows import UNLABELLED, Rows


def _member_has(method: str) -> Callable[["CalibratedClassifier"], bool]:
    """Whether one member models all the classes, and offers `method`."""
    return lambda self: not self._trains_tasks and hasattr(self.estimator, method)


@storable("CalibratedClassifier")
class CalibratedClassifier(ZooClassifier):
    """A classifier followed by a calibrator that is fitted on its out-of-fold scores.

        scores = estimator(x)        y ~ calibrator(scores)

    The estimator is then refitted on all rows. A `DirichletCalibrator` or `CouplingCalibrator` gets one
    copy of it for each binary task. Intervals show the uncertainty of the calibrator alone.

    Args:
        estimator: Any classifier with `predict_proba` or `decision_function`. One that is already trained
            goes in scikit-learn's `FrozenEstimator`, and every row given to `fit` then calibrates it.
        calibrator: A `LogLinearCalibrator` by default.
        cv: A number of shuffled, stratified folds, or a scikit-learn splitter.
        random_state: Seeds the folds, and the estimator and calibrator if they have no seed of their own.
        n_jobs: How many folds are trained at once.

    Attributes:
        estimators_: The fitted members: one for each binary task, or else just one.
        calibrator_: The fitted calibrator.
        comparison_: `metrics.summary` before and after calibration, on held-out rows.
        helped_: Whether calibration lowered the held-out log loss. `diagnose()` says by how much.
    """

    def __init__(
        self,
        estimator: Any,
        calibrator: Calibrator | None = None,
        cv: Any = 5,
        *,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progressbar = progressbar

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Train the estimator and its calibrator. `groups` goes to the splitter in `cv`."""
        self._check_arguments()
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        rng = read_seed(self.random_state)
        examples = self._examples(X, y, sample_weight)
        calibrator = self._blank_calibrator(examples, int(rng.integers(2**31)))
        if self.is_frozen:
            self.estimators_ = [self.estimator.estimator]
            held = np.flatnonzero(examples.y != UNLABELLED)
            scores = self._scores(self.estimators_, examples.X, calibrator)[held]
        else:
            self.estimators_, held, scores = self._cross_fit(examples, calibrator, groups, rng)
        numbers = examples.y[held]
        weight = np.ones(len(held)) if examples.weight is None else examples.weight[held]
        self.calibrator_ = calibrator.fit(scores, examples.classes[numbers], weight)

        used = weight > 0
        self.comparison_, self.helped_, benefit = judge_benefit(
            calibrator, scores[used], numbers[used], weight[used], rng
        )
        first = self.estimators_[0]
        self.classes_ = calibrator.classes_
        self.schema_ = first.schema_ if self._zoo_member is not None else calibrator.schema_
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(first, name):
                setattr(self, name, getattr(first, name))
        diagnoses = [m.diagnose() for m in (calibrator, *self.estimators_) if isinstance(m, ZooClassifier)]
        worst = min(diagnoses, key=lambda diagnosis: (diagnosis.repeatable, diagnosis.converged))
        self.converged_ = worst.converged
        self.diagnosis_ = replace(worst, verdict=f"{worst.verdict} {benefit}")
        return self

    @property
    def estimator_(self) -> Any:
        """The one fitted member, where there are no binary tasks."""
        check_is_fitted(self)
        if len(self.estimators_) > 1:
            raise AttributeError("There is a member for each binary task: see estimators_.")
        return self.estimators_[0]

    @property
    def idata_(self) -> xr.DataTree:
        """The calibrator's draws. Those of a zoo member are in `estimator_.idata_`."""
        check_is_fitted(self)
        idata: xr.DataTree = self.calibrator_.idata_
        return idata

    def predict_table(
        self, X: Any, ci_prob: float = 0.9, *, novel_below: float = 0.01, **options: Any
    ) -> Any:
        """The zoo's table of results, with `typicality` and `novel` from a member that has them."""
        table = super().predict_table(X, ci_prob, novel_below=novel_below, **options)
        if self._zoo_member is None or is_dask(X):  # each partition comes through here on its own
            return table
        typicality = self._zoo_member.typicality_of(self._zoo_member.encode(X)[0])
        return table.assign(typicality=typicality, novel=typicality < novel_below)

    @available_if(_member_has("typicality"))
    def typicality(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """The member's `typicality`."""
        return self.estimator_.typicality(X, *args, **kwargs)

    @available_if(_member_has("simulate"))
    def simulate(self, *args: Any, **kwargs: Any) -> Any:
        """The member's `simulate`. Calibration plays no part in it."""
        return self.estimator_.simulate(*args, **kwargs)

    @available_if(_member_has("impute"))
    def impute(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """The member's `impute`."""
        return self.estimator_.impute(X, *args, **kwargs)

    @available_if(_member_has("to_pymc"))
    def to_pymc(self, X: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
        """The member's PyMC model. The calibrator's is `calibrator_.to_pymc(scores, y)`."""
        if kwargs.get("predictive"):
            raise InputError(
                "The member's graph is not calibrated. Ask estimator_ or calibrator_ for theirs."
            )
        member = self.estimator_ if self.__sklearn_is_fitted__() else self.estimator
        return member.to_pymc(X, y, *args, **kwargs)

    def to_idata(self, X: Any, y: Any, *, prior_draws: int = 500, random_state: Seed = None) -> xr.DataTree:
        """The calibrator's groups, for the fitted estimator's scores of `X`. Use rows that are new to it."""
        check_is_fitted(self)
        scores = pd.DataFrame(self._scores_of(X), _index_of(X), self.calibrator_.schema_.features)
        tree: xr.DataTree = self.calibrator_.to_idata(
            scores, y, prior_draws=prior_draws, random_state=random_state
        )
        return tree

    @property
    def is_frozen(self) -> bool:
        """Whether the estimator was trained elsewhere."""
        return isinstance(self.estimator, FrozenEstimator)

    def wrapped(self) -> Any:
        return self.estimator

    def parts(self, X: Any) -> list[Part]:
        inner = [] if self._zoo_member is None else self._zoo_member.parts(X)
        calibrator = Part("the calibrator", self.calibrator_, self._scores_of(X))
        return [calibrator, *(part._replace(name=part.name or "the wrapped classifier") for part in inner)]

    def feature_table(self, X: Any) -> FeatureTable:
        check_is_fitted(self)
        if self._zoo_member is not None:
            return self._zoo_member.feature_table(X)
        rows = _as_rows(X)
        if issparse(rows) or np.ndim(rows) != 2:
            raise InputError("X must be a dense table with a column for each feature, to tell them apart.")
        cells = pd.DataFrame(rows).infer_objects()
        self._scores_of(cells[:1])  # refuses a table that lacks a column
        cells = (
            cells[list(getattr(self, "feature_names_in_", cells))]
            if isinstance(rows, pd.DataFrame)
            else cells
        )
        words = (name for name in cells if cells[name].dtype.kind not in "iuf")
        levels = {name: cells[name].value_counts().index.tolist() for name in words}
        return FeatureTable(
            cells, levels | {j: sorted(own, key=str) for j, own in levels.items() if len(own) == 2}, {}
        )

    def thinned(self, most: int) -> Self:
        twin = copy.copy(self)
        twin.calibrator_ = self.calibrator_.thinned(most)
        return twin

    def with_scaled_prior(self, factor: float) -> Self | None:
        parts = {"calibrator": self.calibrator_, "estimator": None if self.is_frozen else self._zoo_member}
        scaled = {name: part.with_scaled_prior(factor) for name, part in parts.items() if part is not None}
        changes = {name: part for name, part in scaled.items() if part is not None}
        return clone(self).set_params(**changes) if changes else None

    def was_fitted_to(self, X: Any, y: Any) -> bool:
        if not self.__sklearn_is_fitted__():
            return False
        try:
            numbers = encode_labels(y, self.classes_, len(y))
        except InputError:
            return False
        counts = np.bincount(numbers[numbers != UNLABELLED], minlength=len(self.classes_))
        # The only row of a class cannot be held out, so the calibrator never saw it.
        same = (self.calibrator_.schema_.class_counts == counts) | (counts == 1)
        member = None if self.is_frozen else self._zoo_member
        return bool(same.all()) and (member is None or member.was_fitted_to(X, y))

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name != "idata_"]  # slow for a notebook to display

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            theirs = get_tags(self.estimator).input_tags
            tags.input_tags.allow_nan, tags.input_tags.sparse = theirs.allow_nan, theirs.sparse
        return tags

    @property
    def _trains_tasks(self) -> bool:
        return isinstance(self.calibrator, MarginCalibrator) and not self.is_frozen

    @property
    def _zoo_member(self) -> ZooClassifier | None:
        first = self.estimators_[0]
        return first if isinstance(first, ZooClassifier) and not self._trains_tasks else None

    def _check_arguments(self) -> None:
        check_n_jobs(self.n_jobs)
        estimator = self.estimator
        scoring = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
        if isinstance(estimator, type) or not (scoring and is_classifier(estimator)):
            raise InputError(
                f"estimator must be a classifier with predict_proba or decision_function, not {estimator!r}."
            )
        if not (self.calibrator is None or isinstance(self.calibrator, Calibrator)):
            raise InputError(
                "calibrator must be a LogLinearCalibrator, DirichletCalibrator or CouplingCalibrator, "
                f"not {self.calibrator!r}."
            )
        if get_tags(estimator).input_tags.pairwise and not self.is_frozen:
            raise InputError(
                "A precomputed kernel cannot be split into folds. Give the kernel as a function."
            )

    def _examples(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        check_same_index(X, y, "y")
        check_same_index(X, sample_weight, "sample_weight")
        X = _as_rows(X)
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        if not n_rows:
            raise InputError("X has no rows.")
        if isinstance(X, np.ndarray) and X.dtype.kind == "c":
            raise InputError("Complex data not supported, and X is complex.")
        if self.is_frozen:
            check_is_fitted(self.estimator.estimator)
            classes = np.sort(self.estimator.classes_)
            numbers = encode_labels(y, classes, n_rows)
        else:
            classes, numbers = read_labels(y, n_rows)
        n_unlabelled = int((numbers == UNLABELLED).sum())
        if n_unlabelled and (self._trains_tasks or not isinstance(self.estimator, ZooClassifier)):
            warn(f"Rows without a label are left out: {n_unlabelled:,} of {n_rows:,}.", DataNotice)
        weight = None if sample_weight is None else read_weights(sample_weight, n_rows)
        return Examples(X, numbers, weight, classes)

    def _blank_calibrator(self, examples: Examples, seed: int) -> Any:
        """A copy of the calibrator, told what its scores will be."""
        default = LogLinearCalibrator(n_jobs=self.n_jobs, progressbar=self.progressbar)
        calibrator = members.seeded(default if self.calibrator is None else self.calibrator, seed)
        if isinstance(calibrator, MarginCalibrator):
            calibrator.set_params(scores="margin")
        if self._trains_tasks:
            rows = examples.classes if calibrator.classes is None else calibrator.classes
            code = code_matrix(calibrator.code, rows)
            if set(code.index) != set(examples.classes.tolist()):
                raise InputError(f"The calibrator's classes are {list(rows)}, but y has {examples.classes}.")
            return calibrator.set_params(code=code.reindex(examples.classes), classes=examples.classes)

        classes = self.estimator.classes_ if self.is_frozen else examples.classes
        pairs = len(classes) > 2 and members.scores_pairs(self.estimator)
        if isinstance(calibrator, MarginCalibrator):
            fitting = "all_pairs" if pairs else "one_vs_rest"
            if len(classes) > 2 and not (isinstance(calibrator.code, str) and calibrator.code == fitting):
                raise InputError(
                    f'This frozen estimator gives the margins of code="{fitting}". Use that code.'
                )
        else:
            if not hasattr(self.estimator, "predict_proba"):
                calibrator.set_params(scores="logit")
            if pairs and calibrator.scores == "logit":
                raise InputError(
                    'The calibrator needs a score for each class: use decision_function_shape="ovr".'
                )
        return calibrator.set_params(classes=np.asarray(classes))

    def _cross_fit(
        self, examples: Examples, calibrator: Any, groups: Any, rng: np.random.Generator
    ) -> tuple[list[Any], Ints, Floats]:
        """The members trained on all rows, and the held-out rows with their scores."""
        estimator = members.seeded(self.estimator, int(rng.integers(2**31)))
        folds = members.split(self.cv, examples, groups, rng)
        if not folds:
            raise InputError("No class has two rows, so none can be held out to calibrate on.")

        def train(part: Examples) -> list[Any]:
            if self._trains_tasks:
                return members.train_tasks(estimator, part, calibrator.code.to_numpy())
            return [members.train(estimator, part)]

        def score(fold: tuple[Ints, Ints]) -> Floats:
            with quietly():
                scores = self._scores(train(examples.take(fold[0])), examples.take(fold[1]).X, calibrator)
            bar.advance()
            return scores

        final = train(examples)  # first, so that an error in the table names its own row and not a fold's
        with progress("Folds", len(folds), self.progressbar) as bar:
            scores = parallel_map(score, folds, self.n_jobs)
        return final, np.concatenate([held for _, held in folds]), np.vstack(scores)

    def _scores(self, fitted: list[Any], X: Any, calibrator: Any) -> Floats:
        if isinstance(calibrator, MarginCalibrator):
            return np.hstack([members.margins(member, X) for member in fitted])
        return members.class_scores(fitted[0], X, calibrator.scores)

    def encode(self, X: Any) -> tuple[Rows, pd.Index]:
        check_is_fitted(self)
        rows, index = self.calibrator_.encode(self._scores_of(X))
        return rows, index if (own := _index_of(X)) is None else own

    def _scores_of(self, X: Any) -> Floats:
        X = _as_rows(X)
        names = getattr(self, "feature_names_in_", None)
        if (
            isinstance(X, pd.DataFrame)
            and names is not None
            and not isinstance(self.estimators_[0], ZooClassifier)
        ):
            absent = [name for name in names if name not in X.columns]
            if absent:
                raise InputError(f"X lacks the column {absent[0]!r}, which the classifier was fitted with.")
            X = X[list(names)]
        return self._scores(self.estimators_, X, self.calibrator_)

    def sample_shape(self) -> tuple[int, int]:
        shape: tuple[int, int] = self.calibrator_.sample_shape()
        return shape

    def predictor(self, class_prior: Floats | None = None) -> Predictor:
        predictor: Predictor = self.calibrator_.predictor(class_prior)
        return predictor


def _as_rows(X: Any) -> Any:
    """`X` in a form whose rows can be picked. What the rows hold is the estimator's business."""
    frame = as_frame(X)
    if frame is not None:
        return frame
    if issparse(X):
        return X.tocsr()
    return X if isinstance(X, list | pd.Series) else np.atleast_1d(np.asarray(X))


def _index_of(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame | pd.Series) else None
