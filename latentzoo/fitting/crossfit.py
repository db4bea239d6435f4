"""Out-of-fold class probabilities, for any learner on any folds."""

import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.arrays import Floats
from latentzoo.errors import InputError, quietly
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.foreign import ForeignFit, Learner, fit_of, last_step
from latentzoo.fitting.results import HeldOut
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.parallel import Progress, parallel_map
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import Fold, Folds

FOLD_DRAWS = 24
"""Enough of a fold's draws for a difference in loss, since both sides use the same ones."""


class Trial(NamedTuple):
    """One fold's probabilities (row, class), and what is kept of its fit."""

    probability: Floats
    seconds: float = 0.0
    diagnosis: Diagnosis = Diagnosis(True, "")
    left_out: tuple[str, ...] = ()
    kept: tuple[Any, Dataset] | None = None


def crossfit(
    learner: Learner,
    data: Dataset,
    folds: Folds,
    n_jobs: int | None,
    bar: Progress | None = None,
    draws: int = 0,
) -> HeldOut:
    """Parse the table once, and fit each fold. With `draws`, the result keeps so many of each fit's."""
    parsed = learner.read(data)

    def run(fold: Fold) -> Trial:
        trial = hold_out(learner, parsed, fold, draws)
        (bar or Progress()).advance()
        return trial

    return collect(parallel_map(run, folds.each, n_jobs), data, folds)


def hold_out(learner: Any, data: Dataset, fold: Fold, draws: int) -> Trial:
    """One fold. A class that its n training rows lack gets 1 / (n + classes), by Laplace's rule."""
    start, (train, test) = time.perf_counter(), fold.parts(data)
    if not (is_seen := train.class_counts > 0).any():
        raise InputError("A fold has no labelled row to train on. Use other folds.")
    is_unseen = ~is_seen & (data.class_counts > 0)
    unseen_share = 1 / (max(len(train.scored), train.class_counts.sum()) + len(data.classes))
    probability, rest = np.zeros((len(test), len(is_seen))), 1 - unseen_share * is_unseen.sum()
    probability[:, is_unseen] = unseen_share
    if is_seen.sum() == 1:
        probability[:, is_seen] = rest
        return Trial(probability)
    with quietly():
        fit = learner.fit(train.with_own_classes())
        predicted = fit.probabilities(test)
    # A calibrator can score classes that its training rows lack, and even some that y lacks.
    columns = pd.Index(data.classes).get_indexer(fit.classes)
    probability[:, columns[columns >= 0]] = rest * predicted[:, columns >= 0]
    if len(columns) != is_seen.sum() or isinstance(fit, ForeignFit):
        probability /= probability.sum(axis=1, keepdims=True)
    ours = fit if isinstance(fit, Fit) else fit_of(last_step(fit.estimator))
    left_out, kept = tuple(ours.schema.left_out if ours else ()), (fit.thin(draws), test) if draws else None
    return Trial(probability, time.perf_counter() - start, fit.diagnosis, left_out, kept)


def collect(trials: list[Trial], data: Dataset, folds: Folds) -> HeldOut:
    """The result of a trial for each fold."""
    return scored(
        # Evenly, or a pattern's counts of each class would differ by a hair, and be ranked wholly by that.
        folds.gather([trial.probability for trial in trials], evenly=True),
        data.take(folds.tested),
        [trial.diagnosis for trial in trials],
        seconds=sum(trial.seconds for trial in trials),
        method=folds.method,
        groups=None if folds.groups is None else folds.groups[folds.tested],
        left_out=[name for name in trials[0].left_out if all(name in each.left_out for each in trials)],
        fits=[trial.kept for trial in trials if trial.kept],
    )


def scored(
    probability: Floats, rows: Dataset, diagnoses: list[Diagnosis], seconds: float = 0.0, **rest: Any
) -> HeldOut:
    """Some rows with their probabilities, from fits with these verdicts."""
    return HeldOut(
        probabilities=pd.DataFrame(probability, rows.index, pd.Index(rows.classes)),
        labels=pd.Series(rows.labels, rows.index, name=rows.target),
        converged=np.array([each.converged for each in diagnoses if each.verdict], bool),
        repeatable=np.array([each.repeatable for each in diagnoses if each.verdict], bool),
        positions=rows.positions,
        weights=rows.weight,
        ordered=rows.ordered,
        seconds=seconds,
        **rest,
    )
