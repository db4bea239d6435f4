"""Out-of-fold class probabilities for any classifier."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from latentzoo.arrays import Seed
from latentzoo.errors import InputError
from latentzoo.fitting.crossfit import crossfit
from latentzoo.fitting.fit import Fit, Spec, draw_seed
from latentzoo.fitting.foreign import Learner, fit_of, gives_probabilities, last_step, learner_of
from latentzoo.fitting.results import HeldOut
from latentzoo.fitting.run import ModelFit
from latentzoo.parallel import progress
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.design import NOTHING, Declared
from latentzoo.tables.folds import Folds, scoring_folds
from latentzoo.tables.leaks import find_leaks
from latentzoo.tables.order import covers, ranking


def held_out(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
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
        groups: A group for each row, such as the patient. A group is held out whole, also from the folds
            that a fit makes for itself. By default a repeating identifier gives them, as in `fit`.
        sample_weight: A weight for each row, in every fit and in the scores.
        random_state: Seeds the folds, and the classifier if it has no seed of its own.
        n_jobs: How many folds run at once; -1 for all cores.
        progressbar: Whether to show progress. None shows it on a terminal.
    """
    learner = refittable(estimator)
    data = Dataset.read(X, y, sample_weight, groups, declared=learner.declared)
    folds = scoring_folds(data, cv, random_state)
    announce(learner, data := learner.read(data))
    return cross_validate(learner, data, folds, random_state, n_jobs, progressbar)


def announce(learner: Learner | None, data: Dataset) -> None:
    """Say all that bears on the table's scores, since a fold's fit says nothing."""
    leaks = []
    with suppress(InputError, TypeError):  # another package's classifier may take what is no table of ours
        data = (learner if isinstance(learner, Spec) else Spec()).read(data)
        leaks = find_leaks(data) if data.cells and data.cells.contents else []
    for notice in [*data.notices, *leaks]:
        if notice.kind in ("groups", "weights", "leak"):
            notice.issue()


def cross_validate(
    learner: Learner,
    data: Dataset,
    folds: Folds,
    seed: Seed,
    n_jobs: int | None,
    show: bool | None,
    draws: int = 0,
) -> HeldOut:
    """`crossfit` with a seed and a progress bar."""
    with progress("Cross-validating", len(folds), show) as bar:
        return crossfit(learner.seeded(draw_seed(seed)), data, folds, n_jobs, bar, draws)


def refittable(estimator: Any) -> Learner:
    """What fits a classifier again, or the reason that it cannot be cross-validated."""
    if hasattr(estimator, "get_params") and not gives_probabilities(estimator):
        raise InputError(
            f"{type(estimator).__name__} gives no class probabilities. Wrap it in lz.CalibratedClassifier."
        )
    require_stock_prior(fit_of(last_step(estimator)))
    return learner_of(estimator)


def require_stock_prior(fit: Fit | None) -> None:
    """Refuse a fit to the user's own draws, since a copy of it would be the stock model."""
    if isinstance(fit, ModelFit) and not fit.posterior.prior_is_known:
        raise InputError(
            "These draws came from fit_from_draws, so a refit would be of the stock model and not of yours. "
            'State your priors in priors=, score the fit on a test table, or compare with method="loo".'
        )


def read_for(
    fit: Fit | None,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    declared: Declared = NOTHING,
) -> Dataset:
    """The table that a fit is judged on. Its training table has by default its weights and groups."""
    given = {"sample_weight": sample_weight, "groups": groups}
    data = Dataset.read(X, y, **given, declared=declared)
    if fit is None:
        return data
    data = _in_order_of(fit, data)
    said_independent = fit.design is not None and fit.design["groups"] is False
    had = {"sample_weight": fit.schema.is_weighted, "groups": fit.schema.n_groups or said_independent}
    if data.groups is not None and data.n_groups == fit.schema.n_groups:  # the table itself may give them
        had["groups"] = fit.design is not None and not np.array_equal(fit.design["groups"], data.groups)
    omitted = [name for name in had if had[name] and given[name] is None]
    if not omitted or not (found := fit.match(data)).rows:
        return data
    if fit.design is None or not found.order:
        raise InputError(
            f"The classifier was fitted to these rows with {' and '.join(omitted)}. Pass the same here."
        )
    given |= {name: fit.design[name] for name in omitted}
    return _in_order_of(fit, Dataset.read(X, y, **given, declared=declared))


def _in_order_of(fit: Fit, data: Dataset) -> Dataset:
    """Labels without an order take that of the fit."""
    if data.ordered or not (fit.schema.ordered and covers(fit.classes.tolist(), data.classes)):
        return data
    return replace(data, order=fit.classes.tolist()).among(data.classes)


def is_fit_to(fit: Fit, data: Dataset) -> bool:
    """Whether fitting to this table would repeat the fit, seeds apart."""
    same_groups = fit.schema.n_groups == data.n_groups or not fit.used_folds
    same_order = np.array_equal(fit.classes, fit.classes[ranking(fit.classes, data.order)])
    return fit.match(data).weights and same_groups and same_order
