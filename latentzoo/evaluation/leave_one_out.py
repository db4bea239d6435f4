"""Leave-one-out class probabilities from one fit, by Pareto-smoothed importance sampling (PSIS-LOO).

Leaving row i out of the posterior divides it by that row's likelihood. For a generative classifier this
is the joint density, since the row's features informed the fit as well as its label:

    p(k | x_i, other rows) = sum_s w_is p(k | x_i, draw s),    w_is proportional to 1 / p(x_i, y_i | draw s)
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_count
from latentzoo.arrays import Bools, Floats, Ints
from latentzoo.errors import DataWarning, InputError, quietly, warn
from latentzoo.evaluation.cross_validation import cross_validate
from latentzoo.evaluation.folds import TOGETHER, Folds, Labelled
from latentzoo.evaluation.results import HeldOut
from latentzoo.parallel import progress
from latentzoo.tables.features import take_rows
from latentzoo.tables.rows import UNLABELLED

_FEWEST_DRAWS = 100
_EVEN = 0.01  # weights within 1% of one another have no tail to fit
_INSTEAD = "Use cross-validation."


def loo(clf: Any, X: Any, y: Any, *, refits: int = 0) -> HeldOut:
    """Leave-one-out class probabilities of the training rows, from the posterior that is already there.

    A row whose Pareto k is high sways the fit too much for its weights to be trusted, and gets a warning.
    Copies of a row are left out with it.
    Sizes such as `n_factors="auto"` stay as they were chosen on all rows, which flatters the result a little.

    Args:
        clf: A latent, mixture or Gaussian classifier, or a calibrator, fitted by Gibbs or NUTS.
        X: The features that it was fitted to.
        y: Their labels.
        refits: The most extra fits to spend on the rows with a high k. Those rows are shared out among the
            fits and really held out, and their `pareto_k` becomes NaN.
    """
    check_count("refits", refits, 0)
    if reason := why_no_loo(clf):
        raise InputError(reason)
    check_is_fitted(clf)
    start, data = time.perf_counter(), Labelled.read(X, y)
    if not clf.was_fitted_to(data.table, y):
        raise InputError("PSIS-LOO needs the very rows that the classifier was fitted to, without weights.")
    if clf.posterior_.size < _FEWEST_DRAWS:
        raise InputError(
            f"PSIS-LOO needs {_FEWEST_DRAWS} draws or more, not {clf.posterior_.size}. {_INSTEAD}"
        )

    rows, step = np.flatnonzero(data.numbers != UNLABELLED), 2 * clf.block_rows()
    with quietly():  # the fit has given the notices on these rows
        blocks = [_reweighted(clf, data, rows[i : i + step]) for i in range(0, len(rows), step)]
    probability, pareto_k = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    index = data.index[rows]
    result = HeldOut(
        probabilities=pd.DataFrame(probability, index, pd.Index(clf.classes_)),
        labels=pd.Series(data.labels(rows), index, name=data.target),
        seconds=time.perf_counter() - start,
        converged=np.array([clf.converged_]),
        repeatable=np.array([clf.diagnose().repeatable]),
        method="PSIS-LOO" + TOGETHER * (data.copies is not None),
        groups=None if data.copies is None else data.copies[rows],
        positions=rows,
        pareto_k=pd.Series(pareto_k, index, name="pareto_k"),
    )
    if doubt := doubt_about(result, clf):
        if refits:
            return refit_unreliable(result, clf, data, refits)
        warn(f"{doubt} Set refits, or use cross-validation.", DataWarning)
    return result


def why_no_loo(estimator: Any) -> str | None:
    """Why importance sampling cannot score this estimator, fitted or not; None if it can."""
    if not getattr(estimator, "has_graph", False):
        return f"{type(estimator).__name__} has no single posterior for PSIS-LOO to reweight. {_INSTEAD}"
    if estimator.inference not in ("gibbs", "nuts"):
        return f"PSIS-LOO needs draws, and inference={estimator.inference!r} gives one point. {_INSTEAD}"
    return None


def unreliable(result: HeldOut, clf: Any) -> Bools:
    """Which rows have a Pareto k above the limit for this many draws, which is ArviZ's."""
    return np.asarray(result.pareto_k, dtype=float) > _limit(clf)


def doubt_about(result: HeldOut, clf: Any) -> str:
    """A sentence on the unreliable rows, or nothing if there are none."""
    count = unreliable(result, clf).sum()
    if not count:
        return ""
    return (
        f"Pareto k is above {_limit(clf):.2g} for {count} of {len(result.labels)} rows, so PSIS-LOO may "
        "flatter the model."
    )


def refit_unreliable(result: HeldOut, clf: Any, data: Labelled, refits: int) -> HeldOut:
    """The same result, with the unreliable rows really held out, in at most `refits` fits."""
    bad = unreliable(result, clf)
    rows, everything = result.positions[bad], np.arange(len(data.numbers))
    unit = rows if data.copies is None else data.copies[rows]
    by_class = pd.unique(unit[np.argsort(data.numbers[rows], kind="stable")])  # so no fit loses a whole class
    tests = [rows[np.isin(unit, by_class[i::refits])] for i in range(min(refits, len(by_class)))]
    folds = Folds([(np.setdiff1d(everything, test), test) for test in tests], "refits")
    with progress("Refitting", len(tests), clf.progressbar) as bar:
        exact = cross_validate(clf.settled_copy(), data, folds, clf.n_jobs, bar)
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


def _limit(clf: Any) -> float:
    return float(min(1 - 1 / np.log10(clf.posterior_.size), 0.7))


def _reweighted(clf: Any, data: Labelled, rows: Ints) -> tuple[Floats, Floats]:
    """Leave-one-out probabilities (row, class) for some rows, and their Pareto k."""
    X = take_rows(data.table, rows)
    joint = clf.log_likelihood(X, data.labels(rows))["joint"].to_numpy().reshape(-1, len(rows))
    draws = clf.predict_draws(X).to_numpy().reshape(len(joint), len(rows), -1)
    n_copies = 1 if data.copies is None else np.bincount(data.copies)[data.copies[rows]]
    return leaving_out(draws, n_copies * joint)


def leaving_out(draws: Floats, log_likelihood: Floats) -> tuple[Floats, Floats]:
    """The same, from probabilities (draw, row, class) and the rows' log likelihoods (draw, row)."""
    weights, pareto_k = zip(*map(_smoothed_weights, log_likelihood.T), strict=True)
    return np.einsum("ns,snk->nk", np.array(weights), draws), np.array(pareto_k)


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
