"""Out-of-fold class probabilities for any classifier."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags

from latentzoo.arguments import read_seed
from latentzoo.arrays import Floats, Ints, Seed
from latentzoo.errors import InputError, quietly
from latentzoo.estimators.base import ZooClassifier
from latentzoo.estimators.calibrators.members import seeded
from latentzoo.evaluation.folds import Folds, Labelled, make_folds
from latentzoo.evaluation.results import HeldOut
from latentzoo.parallel import Progress, parallel_map, progress
from latentzoo.tables.folds import Split
from latentzoo.tables.rows import UNLABELLED


def held_out(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    progressbar: bool | None = None,
) -> HeldOut:
    """Cross-validate a classifier, and keep every row's out-of-fold probabilities.

    Each fold fits a fresh copy, so whatever the classifier chooses for itself, such as an "auto" size, is
    chosen without the fold's test rows. The zoo's models also train on the unlabelled rows. A class that
    is absent from a fold's n training rows gets probability 1 / (n + classes) there, by Laplace's rule.

    Args:
        estimator: Any scikit-learn classifier with `predict_proba`. It is not changed.
        X: The features.
        y: The labels, with None or NaN where there is none.
        cv: A number of stratified folds, a scikit-learn splitter, or a list of (training, test) positions.
        groups: A group for each row, such as the patient. A group is held out whole.
        random_state: Seeds the folds, and the classifier if it has no seed of its own.
        n_jobs: How many folds run at once; -1 for all cores.
        progressbar: Whether to show progress. None shows it on a terminal.
    """
    data = Labelled.read(X, y)
    folds = make_folds(data, cv, groups, random_state)
    template = seeded_copy(estimator, random_state)
    with progress("Cross-validating", len(folds.splits), progressbar) as bar:
        return cross_validate(template, data, folds, n_jobs, bar)


def seeded_copy(estimator: Any, random_state: Seed) -> Any:
    """An unfitted copy, in which every `random_state` left at None has a seed."""
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise InputError(f"{estimator!r} is not a classifier. Pass one such as lz.GaussianClassifier().")
    if not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"{type(estimator).__name__} gives no class probabilities. Wrap it in lz.CalibratedClassifier."
        )
    require_refittable(estimator)
    return seeded(estimator, int(read_seed(random_state).integers(2**31)))


def require_refittable(estimator: Any) -> None:
    """Refuse a fit to the user's own draws, since a copy of it would be the stock model."""
    if not getattr(getattr(_last_step(estimator), "posterior_", None), "prior_is_known", True):
        raise InputError(
            "These draws came from fit_from_draws, so a refit would be of the stock model and not of yours. "
            'State your priors in priors=, score the fit on a test table, or compare with method="loo".'
        )


def cross_validate(
    template: Any, data: Labelled, folds: Folds, n_jobs: int | None, bar: Progress, kept_draws: int = 0
) -> HeldOut:
    """Run `template` on folds that are already made. With `kept_draws`, the result has the `fits` too."""

    def run(split: Split) -> _FoldResult:
        with quietly():
            result = _run_fold(template, data, *split, kept_draws)
        bar.advance()
        return result

    results = parallel_map(run, folds.splits, n_jobs)
    tested = np.concatenate([test for _, test in folds.splits])
    order = np.argsort(tested)
    rows, probability = tested[order], np.concatenate([result.probability for result in results])[order]
    return HeldOut(
        probabilities=pd.DataFrame(probability, data.index[rows], pd.Index(data.classes)),
        labels=pd.Series(data.labels(rows), data.index[rows], name=data.target),
        seconds=sum(result.seconds for result in results),
        converged=np.array([result.converged for result in results]),
        repeatable=np.array([result.repeatable for result in results]),
        method=folds.method,
        positions=rows,
        groups=None if folds.groups is None else folds.groups[rows],
        left_out=[name for name in results[0].left_out if all(name in each.left_out for each in results)],
        fits=[result.fit for result in results if result.fit is not None],
    )


@dataclass(frozen=True)
class _FoldResult:
    probability: Floats
    seconds: float
    converged: bool
    repeatable: bool
    fit: tuple[Any, Ints] | None = None
    left_out: tuple[str, ...] = ()


def _run_fold(template: Any, data: Labelled, train: Ints, test: Ints, kept_draws: int) -> _FoldResult:
    start, n_classes = time.perf_counter(), len(data.classes)
    labelled = train[data.numbers[train] != UNLABELLED]
    seen = np.unique(data.numbers[labelled])
    if not len(seen):
        raise InputError("A fold has no labelled row to train on. Use other folds.")
    unseen_share = 1 / (len(labelled) + n_classes)
    seen_share = 1 - unseen_share * (n_classes - len(seen))
    probability = np.full((len(test), n_classes), unseen_share)
    if len(seen) == 1:  # nothing to tell apart
        probability[:, seen] = seen_share
        return _FoldResult(probability, 0.0, True, True)

    if not isinstance(_last_step(template), ZooClassifier):
        train = labelled

    def features(rows: Ints) -> Any:
        part = _safe_indexing(data.table, rows)
        return _safe_indexing(part, train, axis=1) if get_tags(template).input_tags.pairwise else part

    fitted = clone(template).fit(features(train), data.labels(train))
    predicted = np.asarray(fitted.predict_proba(features(test)), dtype=float)
    if not (np.isfinite(predicted).all() and np.allclose(predicted.sum(axis=1), 1, atol=1e-4)):
        raise InputError(
            f"{type(template).__name__} gave probabilities that are not finite or do not sum to 1."
        )
    # A calibrator can score classes that its training rows lack, and even some that y lacks.
    columns = pd.Index(data.classes).get_indexer(fitted.classes_)
    probability[:, columns[columns >= 0]] = seen_share * predicted[:, columns >= 0]
    probability /= probability.sum(axis=1, keepdims=True)
    last = _last_step(fitted)
    converged = bool(getattr(last, "converged_", True))
    repeatable = last.diagnose().repeatable if isinstance(last, ZooClassifier) else converged
    fit = (fitted.thinned(kept_draws), test) if kept_draws else None
    left_out = tuple(last.schema_.left_out) if isinstance(last, ZooClassifier) else ()
    return _FoldResult(probability, time.perf_counter() - start, converged, repeatable, fit, left_out)


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator
