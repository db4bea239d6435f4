"""How well a sampler has done: R-hat, effective sample sizes, and the Monte Carlo error of a probability.

ArviZ takes milliseconds for each trace, which for hundreds would be longer than a quick fit. So it gets only
the few that could be the worst.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from scipy.stats import rankdata

from latentzoo.arrays import Floats, Ints, evenly_spaced

SHARE_OF_ROWS = 0.95
FEWEST_FOR_R_HAT = 4
_WORST_R_HAT = 10.0  # chains that each sit on their own value would give infinity
_SUSPECTS, _ORDINARY, _BATCHES, _TAILS = 3, 7, (2, 10), (0.05, 0.95)
_SHORTEST = 12  # in fewer draws ArviZ finds no correlation, so a whole run counts as one draw


class Mixing(NamedTuple):
    """The worst figures among some traces, and the median effective sample size."""

    r_hat: float
    ess: float
    tail_ess: float
    median_ess: float


def mixing(traces: Floats) -> Mixing:
    """For traces (trace, chain, draw). One that never moves has nothing to disagree about."""
    from arviz_stats.base import array_stats

    size, half = float(traces[0].size), traces.shape[2] // 2
    traces = traces[np.ptp(traces, axis=(1, 2)) > 0]
    if not len(traces):
        return Mixing(1.0, size, size, size)
    if traces.shape[1] == 1:  # ArviZ compares at least two chains
        traces = traces[..., : 2 * half].reshape(len(traces), 2, half)
    ranks = rankdata(traces.reshape(len(traces), -1), axis=1).reshape(traces.shape) / size
    low, high = np.quantile(traces, _TAILS, axis=(1, 2), keepdims=True)
    slow, ordinary = _suspects(ranks), evenly_spaced(len(traces), _ORDINARY)
    apart = np.union1d(slow, _suspects(np.abs(ranks - 0.5)))
    rare = np.union1d(_suspects(1.0 * (traces <= low)), _suspects(1.0 * (traces <= high)))
    with np.errstate(all="ignore"):
        r_hat = np.nan_to_num(r_hats(traces[apart]), nan=_WORST_R_HAT).max()
        ess = np.nan_to_num(array_stats.ess(traces[np.r_[ordinary, slow]]))
        tail_ess = np.nan_to_num(array_stats.ess(traces[rare], method="tail", prob=_TAILS))
    sizes = np.array([ess.min(), tail_ess.min(), np.median(ess[: len(ordinary)])])
    most = traces.shape[1] if traces.shape[2] < _SHORTEST else np.inf
    return Mixing(float(r_hat), *np.minimum(sizes, most).tolist())


def by_run(runs: Ints) -> Ints:
    """The positions (run, draw) of each run's last draws, as many as the shortest run has."""
    sizes = np.bincount(runs)
    return np.asarray((np.cumsum(sizes) - sizes.min())[:, None] + np.arange(sizes.min()))


def r_hats(traces: Floats) -> Floats:
    """Each trace's rank-normalised split R-hat (Vehtari and others 2021), for thousands at once."""
    if traces.shape[2] < FEWEST_FOR_R_HAT:
        return np.full(len(traces), np.nan)
    half = traces.shape[2] // 2
    bulk = np.concatenate([traces[..., :half], traces[..., -half:]], axis=1).reshape(len(traces), -1)
    ranks = rankdata([bulk, np.abs(bulk - np.median(bulk, axis=1, keepdims=True))], axis=2)
    scores = special.ndtri((ranks - 3 / 8) / (bulk.shape[1] + 1 / 4)).reshape(2, len(traces), -1, half)
    between, within = scores.mean(axis=3).var(axis=2, ddof=1), scores.var(axis=3, ddof=1).mean(axis=2)
    found = np.sqrt(1 - 1 / half + (between + 1e-20 / half) / (within + 1e-20)).max(axis=0)
    return np.asarray(np.minimum(found, _WORST_R_HAT))


def _suspects(scores: Floats) -> Ints:
    """The traces whose batches of draws differ most in their mean score, for long and for short batches."""
    found, variance = [], scores.var(axis=(1, 2)) + 1e-12
    for n_batches in _BATCHES:
        batches = np.array_split(scores, min(n_batches, scores.shape[2]), axis=2)
        between = np.var([batch.mean(axis=2) for batch in batches], axis=(0, 2))
        found.append(np.argsort(-between / variance)[:_SUSPECTS])
    return np.unique(found)


def mc_error(probability: Floats, batch: Ints) -> float:
    """The error that 95% of the rows stay within, for `probability` (draw, class, row).

    `batch` numbers each draw's batch from 0, and batches must be independent. A row's error over its
    standard error is then Student's t, which allows for few batches. Its worst class stands for a row.
    """
    sizes = np.bincount(batch)
    if len(sizes) < 2:
        return np.nan
    shares = sizes / sizes.sum()
    totals = np.add.reduceat(probability, np.cumsum(sizes) - sizes) / sizes.sum()
    deviations = totals - shares[:, None, None] * totals.sum(axis=0)
    errors = np.sqrt((deviations**2).sum(axis=0).max(axis=0) * len(sizes) / (len(sizes) - 1)) + 1e-12

    def excess(bound: float) -> float:
        return float(2 * special.stdtr(len(sizes) - 1, -bound / errors).mean() - (1 - SHARE_OF_ROWS))

    return float(optimize.brentq(excess, 0, 1, xtol=1e-6)) if excess(1) < 0 else 1.0
