"""A Geweke test for any Gibbs sampler.

Draw parameters from the prior and data from them. The parameters are then a draw from their posterior, so
they still are after any number of correct sweeps, and after new data are drawn and more sweeps made. Many
short, independent runs give exact standard errors, which one long run would not.
"""

import numpy as np

from latentzoo.inference.priors import log_prior
from latentzoo.inference.protocol import as_draws

LIMIT = 4.5  # standard errors: a few hundred statistics then exceed it by chance about once in 500 runs


def z_scores(model, prior_draws, simulate, rng):
    """For each statistic, how many standard errors its mean moved under the sampler."""
    return _z_scores(list(_runs(model, prior_draws, simulate, rng)))


def fails(model, prior_draws, simulate, rng):
    """For a sampler that is wrong on purpose. It stops as soon as the error shows."""
    runs, looks = [], {len(prior_draws) // part for part in (8, 4, 2, 1)}
    for run in _runs(model, prior_draws, simulate, rng):
        runs.append(run)
        if len(runs) in looks and max(_z_scores(runs).values()) > LIMIT:
            return True
    return False


def _runs(model, prior_draws, simulate, rng, rounds=3, sweeps=2):
    """The statistics before and after each run."""
    for parameters in prior_draws:
        for step in range(rounds):
            rows = simulate(parameters, rng)
            if step == 0:
                before = _statistics(model, parameters, rows)
            chain = model.chain(rows, parameters, rng)
            chain.advance(sweeps)
            parameters = {name: np.array(value) for name, value in chain.parameters().items()}
        yield before, _statistics(model, parameters, rows)


def _z_scores(runs):
    scores = {}
    for name in runs[0][0]:
        start, end = (np.array([run[at][name] for run in runs]).reshape(len(runs), -1) for at in (0, 1))
        # Ranks tame the heavy tails. Their squares catch an error in spread alone.
        ranks = np.vstack([start, end]).argsort(axis=0).argsort(axis=0) / (2 * len(start)) - 0.5
        for suffix, values in (("", ranks), (" spread", ranks**2)):
            change = values[len(start) :] - values[: len(start)]
            change = np.column_stack([change, change.mean(axis=1)])
            z = change.mean(axis=0) / change.std(axis=0) * np.sqrt(len(change))
            scores[name + suffix] = np.abs(z).max()
    return scores


def _statistics(model, parameters, rows):
    """Every parameter, and two measures of how the parameters suit the rows."""
    scores = model.predictor(as_draws(parameters))(rows)
    labelled = np.flatnonzero(rows.y >= 0)
    fit = {"class fit": np.log(scores.probability[0, rows.y[labelled], labelled] + 1e-300).sum()}
    if scores.log_density is not None:
        fit["feature fit"] = scores.log_density.sum()
    return parameters | fit | {"log prior": sum(log_prior(model, parameters).values())}
