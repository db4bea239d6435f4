"""Whether a model is wrong enough to matter: would a flexible correction predict held-out rows better?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import read_seed
from latentzoo.arrays import Floats, Ints, Seed
from latentzoo.errors import InputError, quietly
from latentzoo.estimators.base import ZooClassifier
from latentzoo.estimators.correction import Correction, floored_log
from latentzoo.evaluation.assessment import assess
from latentzoo.evaluation.cross_validation import held_out
from latentzoo.evaluation.folds import Labelled, make_folds
from latentzoo.evaluation.leave_one_out import leaving_out
from latentzoo.evaluation.results import HeldOut
from latentzoo.tables.features import take_rows
from latentzoo.tables.rows import spread_over_classes
from latentzoo.tables.score_columns import as_score_table

# The correction starts from the model and pays for its freedom, so under a true model it mostly loses.
# That is why one standard error is enough to be clear.
_CLEAR = 1.0
_LEAST_GAIN = 0.002  # where no row is in doubt, the standard error is tiny too
_MOST_ROWS = 3000
_FOLDS = 5


@dataclass(frozen=True)
class FitCheck:
    """The result of `check_fit`.

    Attributes:
        adequate: False if the correction is clearly better, so that the model's intervals are too narrow.
            True is no proof: a few rows cannot show a small fault.
        log_loss: The model's own, on held-out rows.
        corrected_log_loss: The same with the correction, which did not see the row either.
        standard_error: That of their difference.
        advice: What to try, if the model is not adequate.
    """

    adequate: bool
    log_loss: float
    corrected_log_loss: float
    standard_error: float
    advice: str

    @property
    def gain(self) -> float:
        """How much the correction lowers the log loss."""
        return self.log_loss - self.corrected_log_loss

    @property
    def evidence(self) -> str:
        """The figures, as a sentence."""
        does = "does not clearly improve on the model" if self.adequate else "predicts held-out rows better"
        return (
            f"A smooth correction {does} (log loss {self.corrected_log_loss:.3f} against "
            f"{self.log_loss:.3f}; the difference has a standard error of {self.standard_error:.3f})."
        )

    @property
    def verdict(self) -> str:
        """The result in plain words, with what to try."""
        if self.adequate:
            return f"No fault found. {self.evidence}"
        return f"The intervals are too narrow, as the model misses a pattern. {self.evidence} {self.advice}"

    def __str__(self) -> str:
        return self.verdict


def check_fit(
    clf: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    groups: Any = None,
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    progressbar: bool | None = None,
) -> FitCheck:
    """Whether a smooth correction predicts held-out rows clearly better than the classifier alone.

    An interval assumes that the model is right, and `diagnose()` judges only the sampler. This judges the
    model. The arguments are those of `held_out`. Without `cv` or `groups`, a classifier that was fitted to
    these rows is scored by PSIS-LOO where that can be trusted, and any other in five folds.
    """
    common: dict[str, Any] = {"random_state": random_state, "n_jobs": n_jobs}
    if cv is None and groups is None and isinstance(clf, ZooClassifier) and clf.__sklearn_is_fitted__():
        held = assess(clf, X, y, **common)
    else:
        cv = _FOLDS if cv is None else cv
        held = held_out(clf, X, y, cv=cv, groups=groups, progressbar=progressbar, **common)
    return check_held_out(clf, Labelled.read(X, y).table, held, **common)


def check_held_out(clf: Any, X: Any, held: HeldOut, random_state: Seed, n_jobs: int | None) -> FitCheck:
    """The same, from held-out probabilities of the rows of `X` that are already there."""
    y = held.probabilities.columns.get_indexer(pd.Index(held.labels))
    chosen = spread_over_classes(y, _MOST_ROWS)
    seen, y = np.unique(y[chosen], return_inverse=True)
    probability = held.probabilities.to_numpy()[np.ix_(chosen, seen)]
    groups = None if held.groups is None else held.groups[chosen]
    table = take_rows(as_score_table(X) if getattr(clf, "takes_scores", False) else X, held.positions[chosen])
    seed = int(read_seed(random_state).integers(2**31))
    correction = Correction(
        {"model": probability}, site=getattr(clf, "site", None), random_state=seed, n_jobs=n_jobs,
        progressbar=False,
    )  # fmt: skip
    with quietly():
        corrected = (
            _by_row(correction, table, y) if groups is None else _by_group(correction, table, y, groups)
        )
    own, mended = (-floored_log(each[np.arange(len(y)), y]) for each in (probability, corrected))
    error = replace(held, groups=groups).standard_error(own - mended)
    adequate = not (own - mended).mean() > max(_CLEAR * error, _LEAST_GAIN)
    advice = "" if adequate else _advice(clf, correction)
    return FitCheck(adequate, max(float(own.mean()), 0.0), max(float(mended.mean()), 0.0), error, advice)


def _by_row(correction: Correction, X: Any, y: Ints) -> Floats:
    rows = correction.fit(X, y).labelled_rows(X, y)
    draws = correction.predictor()(rows).probability.mT
    return leaving_out(draws, np.log(draws[:, np.arange(len(y)), y]))[0]


def _by_group(correction: Correction, X: Any, y: Ints, groups: Ints) -> Floats:
    """By refitting, since a whole group sways the fit too much for importance sampling."""
    corrected = correction.held_out["model"].copy()
    for train, test in make_folds(Labelled.read(X, y), _FOLDS, groups, correction.random_state).splits:
        if len(np.unique(y[train])) <= y.max():
            raise InputError("A class lies within too few groups for a correction to be tested on others.")
        rows = correction.fit(X, y, np.isin(np.arange(len(y)), train)).labelled_rows(X, y)
        corrected[test] = correction.predictor()(rows.take(test)).probability.mean(axis=0).T
    return corrected


def _advice(clf: Any, correction: Correction) -> str:
    if getattr(clf, "is_pool", False):
        return "Try a pool with more flexible candidates, or a prior with a larger radial_scale."
    if getattr(clf, "takes_scores", False):
        return "Try another calibrator, or GPClassifier on the scores."
    advice = "Try the pool (AutoClassifier, or --model auto)"
    if isinstance(clf, ZooClassifier) and clf.wrapped() is None:
        advice += ", or AutoClassifier([clf]) for this model with its correction"
    if getattr(clf, "kinds", "") is None and set(correction.kinds_.values()) != {"continuous"}:
        return f'{advice}. Some columns are not continuous, so kinds="auto" may be enough.'
    return f"{advice}."
