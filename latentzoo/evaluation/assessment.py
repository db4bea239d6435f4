"""Held-out figures for a classifier that is already fitted, by the cheapest method that can be trusted."""

from typing import Any

from latentzoo.arrays import Seed
from latentzoo.errors import InputError, quietly
from latentzoo.evaluation.cross_validation import held_out
from latentzoo.evaluation.folds import Labelled
from latentzoo.evaluation.leave_one_out import loo, refit_unreliable, unreliable
from latentzoo.evaluation.results import HeldOut

_MOST_UNRELIABLE = 0.2  # with more, the refits would lose as many rows as cross-validation does
REFITS = 4


def assess(clf: Any, X: Any, y: Any, *, random_state: Seed = 0, n_jobs: int | None = -1) -> HeldOut:
    """PSIS-LOO with a few refits where the Pareto k allow it, and otherwise 5-fold cross-validation.

    The result's `method` says which it was.
    """
    try:
        with quietly():
            result = loo(clf, X, y)
    except InputError:  # no posterior to reweight
        return held_out(clf, X, y, random_state=random_state, n_jobs=n_jobs)
    bad = unreliable(result, clf)
    if bad.mean() > _MOST_UNRELIABLE:
        return held_out(clf, X, y, random_state=random_state, n_jobs=n_jobs)
    return refit_unreliable(result, clf, Labelled.read(X, y), REFITS) if bad.any() else result
