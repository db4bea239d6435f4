"""Held-out figures for a fit, by the cheapest method that can be trusted."""

from contextlib import suppress

from latentzoo.arrays import Seed
from latentzoo.errors import InputError
from latentzoo.evaluation.cross_validation import cross_validate, require_stock_prior
from latentzoo.evaluation.leave_one_out import refit_unreliable, reweight, unreliable
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.results import HeldOut
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import N_FOLDS, scoring_folds

_MOST_UNRELIABLE = 0.2  # with more, the refits would lose as many rows as cross-validation does
_REFITS = 4


def assess(fit: Fit, data: Dataset, random_state: Seed = 0, n_jobs: int | None = -1) -> HeldOut:
    """PSIS-LOO with a few refits where the Pareto k allow it, and otherwise 5-fold cross-validation.

    The result's `method` says which it was.
    """
    result = None
    with suppress(InputError):  # there are groups, or no posterior to reweight
        result = reweight(fit, data)
    if result is not None and (bad := unreliable(result, fit)).mean() <= _MOST_UNRELIABLE:
        return refit_unreliable(result, fit, data, _REFITS) if bad.any() else result
    require_stock_prior(fit)
    folds = scoring_folds(data, N_FOLDS, random_state)
    return cross_validate(fit.spec, data, folds, random_state, n_jobs, fit.spec.progressbar)
