"""Leave-one-out class probabilities from one fit, by Pareto-smoothed importance sampling (PSIS-LOO).

Leaving row i out of the posterior divides it by that row's likelihood. For a generative classifier this
is the joint density, since the row's features informed the fit as well as its label:

    p(k | x_i, other rows) = sum_s w_is p(k | x_i, draw s),    w_is proportional to 1 / p(x_i, y_i | draw s)
"""

import time
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_count
from latentzoo.arrays import Bools, Floats
from latentzoo.errors import DataWarning, InputError, quietly, warn
from latentzoo.evaluation.cross_validation import cross_validate, read_for
from latentzoo.fitting.crossfit import scored
from latentzoo.fitting.fit import Fit, by_block
from latentzoo.fitting.foreign import fit_of, is_zoo, spec_of
from latentzoo.fitting.results import HeldOut
from latentzoo.fitting.run import ModelFit, ModelSpec
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import SAME_SITES, TOGETHER, Fold, Folds
from latentzoo.tables.rows import Rows

_FEWEST_DRAWS = 100
_EVEN = 0.01  # weights within 1% of one another have no tail to fit
_INSTEAD = "Use cross-validation."
_NO_GROUPS = (
    f"PSIS-LOO leaves out single rows, so it cannot hold out groups, subjects or small sites. {_INSTEAD}"
)


def loo(clf: Any, X: Any, y: Any, *, sample_weight: Any = None, refits: int = 0) -> HeldOut:
    """Leave-one-out class probabilities of the training rows, from the posterior that is already there.

    A row whose Pareto k is high sways the fit too much for its weights to be trusted, and gets a warning.
    Copies of a row are left out with it.
    Sizes such as `n_factors="auto"` stay as they were chosen on all rows, which flatters the result a little.

    Args:
        clf: A classifier that is one PyMC model, or a calibrator, fitted by Gibbs or NUTS.
        X: The features that it was fitted to.
        y: Their labels.
        sample_weight: Their weights, which by default are those of the fit.
        refits: The most extra fits to spend on the rows with a high k. Those rows are shared out among the
            fits and really held out, and their `pareto_k` becomes NaN.
    """
    check_count("refits", refits, 0)
    require_draws(spec_of(clf) if is_zoo(clf) else clf)
    check_is_fitted(clf)
    fit = cast(Fit, fit_of(clf))
    if fit.schema.n_groups:
        raise InputError(_NO_GROUPS)
    result = reweight(fit, data := read_for(fit, X, y, sample_weight, declared=fit.spec.declared))
    if doubt := doubt_about(result, fit):
        if refits:
            return refit_unreliable(result, fit, data, refits)
        warn(f"{doubt} Set refits, or use cross-validation.", DataWarning)
    return result


def require_draws(spec: Any) -> None:
    """Refuse a `Spec`, or another package's estimator, that importance sampling cannot score."""
    if not isinstance(spec, ModelSpec) or (spec.why_no_graph and not isinstance(spec.prior, str)):
        name = getattr(spec, "title", type(spec).__name__)
        raise InputError(f"{name} has no single posterior for PSIS-LOO to reweight. {_INSTEAD}")
    if spec.inference not in ("gibbs", "nuts"):
        raise InputError(
            f"PSIS-LOO needs draws, and inference={spec.inference!r} gives one point. {_INSTEAD}"
        )


def reweight(fit: Fit, data: Dataset) -> HeldOut:
    """PSIS-LOO of a fit's training rows."""
    require_draws(fit.spec)
    assert isinstance(fit, ModelFit)
    if data.groups is not None:
        raise InputError(_NO_GROUPS)
    if not fit.match(data).weights:
        raise InputError(
            "PSIS-LOO needs the very rows that the classifier was fitted to, with their weights."
        )
    if fit.n_draws < _FEWEST_DRAWS:
        raise InputError(f"PSIS-LOO needs {_FEWEST_DRAWS} draws or more, not {fit.n_draws}. {_INSTEAD}")
    start, at, copies = time.perf_counter(), data.scored, data.copies
    (probability, pareto_k), rows = without_each_row(fit, data), data.among(fit.classes).take(at)
    probability = probability[:, pd.Index(fit.classes).get_indexer(pd.Index(rows.classes))]
    return scored(
        probability, rows, [fit.diagnosis], seconds=time.perf_counter() - start,
        method="PSIS-LOO" + TOGETHER * (copies is not None) + SAME_SITES * (fit.schema.site is not None),
        groups=None if copies is None else copies[at],
        pareto_k=pd.Series(pareto_k, data.index[at], name="pareto_k"),
    )  # fmt: skip


def without_each_row(fit: ModelFit, data: Dataset) -> tuple[Floats, Floats]:
    """The leave-one-out probabilities (row, class) of the scored rows, and their Pareto k."""
    with quietly():  # the fit has given the notices on these rows
        rows = replace(fit.spec.labelled(fit.schema, data), weight=_left_out(data)).take(data.scored)
    trained, shares = fit.predictor(), fit.spec.shares_among(fit.classes)
    shifted = None if shares is None else fit.predictor(shares)

    def reweighted(block: Rows) -> tuple[Floats, Floats]:
        scores = trained(block)
        joint = block.weight * fit.log_likelihoods(fit.posterior.draws, scores, block)[0]
        weights, pareto_k = zip(*map(_smoothed_weights, joint.T), strict=True)
        draws = (scores if shifted is None else shifted(block)).probability
        return np.einsum("ns,skn->nk", np.array(weights), draws), np.array(pareto_k)

    probability, pareto_k = zip(*by_block(rows, reweighted, fit.n_draws, fit.spec.n_jobs), strict=True)
    return np.concatenate(probability), np.concatenate(pareto_k)


def unreliable(result: HeldOut, fit: Fit) -> Bools:
    """Which rows have a Pareto k above the limit for this many draws, which is ArviZ's."""
    return np.asarray(result.pareto_k, dtype=float) > _limit(fit)


def doubt_about(result: HeldOut, fit: Fit) -> str:
    """A sentence on the unreliable rows, or nothing if there are none."""
    if not (count := unreliable(result, fit).sum()):
        return ""
    return (
        f"Pareto k is above {_limit(fit):.2g} for {count} of {len(result.labels)} rows, so PSIS-LOO may "
        "flatter the model."
    )


def refit_unreliable(result: HeldOut, fit: Fit, data: Dataset, refits: int) -> HeldOut:
    """The same result, with the unreliable rows really held out, in at most `refits` fits."""
    bad, folds = unreliable(result, fit), []
    rows, held = result.positions[bad], np.minimum(_left_out(data), data.weight)
    unit = rows if data.copies is None else data.copies[rows]
    by_class = pd.unique(unit[np.argsort(data.y[rows], kind="stable")])  # so that no fit loses a whole class
    for first in range(min(refits, len(by_class))):
        test = rows[np.isin(unit, by_class[first::refits])]
        folds.append(
            Fold(np.flatnonzero(data.weight > np.bincount(test, held[test], len(data))), test, held[test])
        )
    exact = cross_validate(fit.settled(), data, Folds(folds), 0, fit.spec.n_jobs, fit.spec.progressbar)
    probabilities, pareto_k = result.probabilities.copy(), np.where(bad, np.nan, np.asarray(result.pareto_k))
    probabilities.iloc[bad] = exact.probabilities.reindex(
        columns=probabilities.columns, fill_value=0.0
    ).to_numpy()
    return replace(
        result,
        probabilities=probabilities,
        seconds=result.seconds + exact.seconds,
        converged=np.r_[result.converged, exact.converged],
        repeatable=np.r_[result.repeatable, exact.repeatable],
        method=f"{result.method}, with refits for {len(rows)} influential row{'s' * (len(rows) > 1)}",
        pareto_k=pd.Series(pareto_k, probabilities.index, name="pareto_k"),
    )


def _left_out(data: Dataset) -> Floats:
    """The weight that goes with each row: that of all its copies, or in a table of counts one case."""
    if data.unit == "count":
        return np.ones(len(data))
    return (
        data.weight
        if data.copies is None
        else np.bincount(data.copies, data.weight)[data.copies].astype(float)
    )


def _limit(fit: Fit) -> float:
    return float(min(1 - 1 / np.log10(fit.n_draws), 0.7))


def _smoothed_weights(log_likelihood: Floats) -> tuple[Floats, float]:
    from arviz_stats.base import array_stats

    if np.ptp(log_likelihood) < _EVEN:
        return softmax(-log_likelihood), 0.0
    try:
        with np.errstate(all="ignore"):
            log_weights, pareto_k = array_stats.psislw(log_likelihood)  # ArviZ negates it
    except ValueError:  # the largest weights are all tied, as when a chain is stuck
        return softmax(-log_likelihood), np.inf
    return softmax(log_weights), float(np.nan_to_num(pareto_k, nan=np.inf, posinf=np.inf))
