"""Held-out figures for a fit, by the cheapest method that can be trusted, and what they rest on."""

from contextlib import suppress
from typing import NamedTuple

from latentzoo.arrays import Seed, is_whole
from latentzoo.errors import InputError
from latentzoo.evaluation.cross_validation import cross_validate, require_stock_prior
from latentzoo.evaluation.leave_one_out import refit_unreliable, reweight, unreliable
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.results import HeldOut
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import N_FOLDS, scoring_folds
from latentzoo.tables.weights import group_discount

_MOST_UNRELIABLE = 0.2  # with more, the refits would lose as many rows as cross-validation does
_REFITS = 4
_NEARLY_ALL = 0.7


def assess(
    fit: Fit, data: Dataset, random_state: Seed = 0, n_jobs: int | None = -1, by_folds: HeldOut | None = None
) -> HeldOut:
    """A pool's own score; or PSIS-LOO with a few refits, if the Pareto k allow; or else five folds.

    The result's `method` says which it was. `by_folds` is the last of those, if it is there already.
    """
    if own := fit.held_out_of(data):
        return own[0]
    result = None
    with suppress(InputError):  # there are groups, or no posterior to reweight
        result = reweight(fit, data)
    if result is not None and (bad := unreliable(result, fit)).mean() <= _MOST_UNRELIABLE:
        return refit_unreliable(result, fit, data, _REFITS) if bad.any() else result
    if by_folds is not None:
        return by_folds
    require_stock_prior(fit)
    folds = scoring_folds(data, N_FOLDS, random_state)
    return cross_validate(
        fit.spec.brief(fit.diagnosis), data, folds, random_state, n_jobs, fit.spec.progressbar
    )


class Independence(NamedTuple):
    """What was taken as independent; more on that; and whether the fit's own intervals ignore it."""

    summary: str
    detail: str = ""
    is_ignored: bool = False


def independence(fit: Fit, data: Dataset) -> Independence:
    """What the held-out scores of this table rest on."""
    if data.groups is not None:
        by = f" by {data.grouped_by!r}" if data.grouped_by else ""
        summary = (
            f"The {data.n_groups:,} groups{by} were taken as independent, and not their {len(data):,} rows."
        )
        is_heeded = isinstance(fit, PoolFit) or fit.schema.site is not None
        if is_heeded or group_discount(data.y, data.groups).mean() > _NEARLY_ALL:
            return Independence(summary, "The scores are for new groups.")
        detail = (
            "The scores are for new groups. But this model counts every row in full, and a group's rows "
            "mostly share their class, so its own intervals are too narrow. The pool allows for that."
        )
        return Independence(summary, detail, True)
    if data.sites is not None:
        detail = "To score new sites, give that column as the groups too."
        return Independence(
            f"Rows were taken as independent within each site of {fit.spec.declared.site!r}.", detail
        )
    if data.copies is not None:
        return Independence("Each distinct row was taken as independent.", "Its copies are held out with it.")
    if data.is_weighted and is_whole(data.weight):
        return Independence(
            f"Each of the {data.weight.sum():,.0f} cases that the weights count was taken as independent."
        )
    return Independence(
        "Every row was taken as independent.", "If several are of one subject, give the groups."
    )
