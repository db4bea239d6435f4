"""Whether a model is wrong enough to matter: would a flexible correction predict held-out rows better?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.arguments import read_seed
from latentzoo.arrays import Seed
from latentzoo.errors import quietly
from latentzoo.estimators.correction import Correction, floored_log
from latentzoo.evaluation.cross_validation import held_out
from latentzoo.evaluation.folds import Labelled
from latentzoo.evaluation.importance import leaving_out
from latentzoo.evaluation.results import HeldOut
from latentzoo.tables.features import take_rows
from latentzoo.tables.rows import spread_over_classes

_CLEAR = 1.0  # standard errors
_MOST_ROWS = 3000


@dataclass(frozen=True)
class FitCheck:
    """The result of `check_fit`.

    Attributes:
        adequate: False if the correction is clearly better, so that the model's intervals are too narrow.
            True is no proof: a few rows cannot show a small fault.
        verdict: The same in plain words, with what to try.
        log_loss: The model's own, on held-out rows.
        corrected_log_loss: The same with the correction, which did not see the row either.
        standard_error: That of their difference.
    """

    adequate: bool
    verdict: str
    log_loss: float
    corrected_log_loss: float
    standard_error: float

    @property
    def gain(self) -> float:
        """How much the correction lowers the log loss."""
        return self.log_loss - self.corrected_log_loss

    def __str__(self) -> str:
        return self.verdict


def check_fit(
    clf: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    progressbar: bool | None = None,
) -> FitCheck:
    """Whether a smooth correction predicts held-out rows clearly better than the classifier alone.

    An interval assumes that the model is right, and `diagnose()` judges only the sampler. This judges the
    model. The arguments are those of `held_out`, and the classifier need not be fitted.
    """
    held = held_out(
        clf, X, y, cv=cv, groups=groups, random_state=random_state, n_jobs=n_jobs, progressbar=progressbar
    )
    return check_held_out(clf, X, held, random_state)


def check_held_out(clf: Any, X: Any, held: HeldOut, random_state: Seed) -> FitCheck:
    """The same, from held-out probabilities of the rows of `X` that are already there."""
    classes = held.probabilities.columns
    y = classes.get_indexer(pd.Index(held.labels))
    chosen = spread_over_classes(y, _MOST_ROWS)
    y, probability = y[chosen], held.probabilities.to_numpy()[chosen]
    seen, y = np.unique(y, return_inverse=True)
    table = take_rows(Labelled.read(X, np.arange(len(X)) % 2).table, held.positions[chosen])
    correction = Correction(
        {"model": probability[:, seen]}, site=getattr(clf, "site", None), random_state=int(read_seed(random_state).integers(2**31)), progressbar=False,
    )  # fmt: skip
    with quietly():
        rows = correction.fit(table, y).labelled_rows(table, y)
    draws, each = correction.predictor()(rows).probability.mT, np.arange(len(y))
    corrected = leaving_out(draws, np.log(draws[:, each, y]))[0]
    own, mended = (-floored_log(p[each, y]) for p in (probability[:, seen], corrected))
    error = replace(held, groups=None if held.groups is None else held.groups[chosen]).standard_error(
        own - mended
    )
    adequate = not (own - mended).mean() > _CLEAR * error
    return FitCheck(adequate, "", float(own.mean()), float(mended.mean()), error)
