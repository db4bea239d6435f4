"""How remote a model's training rows are when they are held out. Typicality ranks a new row among them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from latentzoo.arrays import Floats
from latentzoo.errors import SingularFitError, quietly
from latentzoo.fitting.setup import Setup
from latentzoo.inference.em import fit_em
from latentzoo.inference.gibbs import sample_gibbs
from latentzoo.inference.protocol import Posterior
from latentzoo.predictive.typicality import OrdinaryRows, Remoteness, remoteness_from
from latentzoo.tables.folds import tuning_folds
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema

_FOLDS = 10  # a fit to fewer rows finds a new one more remote, which would cost a small table its power
_DRAWS, _PASSES = 8, 10
_PATTERNS = 12  # of hidden cells in each fold, since each is prepared on its own


def remoteness(setup: Setup, posterior: Posterior) -> Remoteness:
    """From a generative model's components, or from a regression's rough Gaussian."""
    if setup.models_features:
        return partial(remoteness_from, setup.model.mixture(posterior.thinned(_DRAWS)), setup.schema.coding)
    return lambda rows: setup.model.filling.remoteness(rows.x)


def ordinary_rows(setup: Setup, posterior: Posterior, rows: Rows) -> OrdinaryRows | None:
    """Each row is judged as it is, and with fewer cells. None if no row can be held out."""
    schema, fitted = setup.schema, remoteness(setup, posterior)

    def hold_out(train: Rows, test: Rows, fold: int) -> Floats:
        rng = np.random.default_rng(fold)
        refitted, versions = _refitted(setup, posterior, train, rng), _with_fewer_cells(schema, test, rng)
        # Where rows repeat, the refit's noise must not leave a common row more remote than its own copies.
        found = [np.maximum(refitted(each), fitted(each)) for each in versions]
        return np.transpose([*(schema.coding.seen(each).sum(axis=1) for each in versions), *found])

    with quietly():  # the unlabelled rows are dealt as one more class
        folds = tuning_folds(replace(rows, y=rows.y + 1), _FOLDS).enough()
    if not folds:
        return None
    n_seen, found = np.split(folds.run(hold_out, rows, setup.spec.n_jobs).T, 2)
    held = sum(np.bincount(fold.test, fold.held, len(rows)) for fold in folds.each)
    return OrdinaryRows.of(n_seen, found, np.take(held, folds.tested))


def _refitted(setup: Setup, posterior: Posterior, train: Rows, rng: np.random.Generator) -> Remoteness:
    """The model goes on from where it stands, on these rows alone, for long enough to forget the others."""
    model, start = setup.model, Posterior(posterior.thinned(_DRAWS), chains=1)
    if not setup.models_features:
        filling = model.filling.refitted(train.x)
        return lambda rows: filling.remoteness(rows.x)
    # The engines know only the default priors. Without those, or without an answer, the fit stays as it is.
    if posterior.prior_is_known and not posterior.replaced:
        with suppress(SingularFitError), np.errstate(divide="ignore", invalid="ignore"):
            if start.size > 1:  # a pooled covariance of many columns takes a dozen sweeps to forget
                start = sample_gibbs(model, train, rng, start, chains=4, draws=_DRAWS // 4, tune=6, thin=2)
            else:  # the first objective is not finite if a component was pruned
                point = start.at(0)
                start = fit_em(model, train, rng, n_init=1, max_iter=_PASSES, tol=1e-3, start=lambda _: point)
    return remoteness(setup, start)


def _with_fewer_cells(schema: Schema, rows: Rows, rng: np.random.Generator) -> list[Rows]:
    """The rows with one column, with half of the columns, and with all."""
    width = len(schema.kept)
    order = rng.permuted(np.tile(np.arange(width), (_PATTERNS, 1)), axis=1)[np.arange(len(rows)) % _PATTERNS]
    return [schema.hide(rows, order >= kept) for kept in sorted({1, (width + 1) // 2, width})]
