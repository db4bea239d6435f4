"""Rank-normalised split R-hat and the effective sample sizes (Vehtari and others 2021), for many traces.

ArviZ works through traces one at a time, which took a quarter of a quick fit. The tests hold these to its.
"""

import numpy as np
from scipy import fft, special, stats

from latentzoo.arrays import Floats

_WORST_R_HAT = 10.0  # chains that each sit on their own value would give infinity


def r_hat_and_ess(traces: Floats) -> tuple[Floats, Floats]:
    """For traces (trace, chain, draw). A trace that never moves has nothing to disagree about."""
    halves = _halves(traces)
    bulk = _normal_scores(halves)
    tails = _normal_scores(np.abs(halves - np.median(halves, axis=(1, 2), keepdims=True)))
    with np.errstate(all="ignore"):
        r_hat = np.sqrt(np.fmax(*(np.divide(*_variances(scores)) for scores in (bulk, tails))))
        ess = halves[0].size / _autocorrelation_time(bulk)
    moves = np.ptp(halves, axis=(1, 2)) > 0
    return np.where(moves, np.minimum(r_hat, _WORST_R_HAT), 1.0), np.where(moves, ess, halves[0].size)


def tail_ess(traces: Floats) -> Floats:
    """The effective sample size of the 5% or the 95% quantile, whichever is smaller."""
    sizes = []
    for quantile in np.quantile(traces, [0.05, 0.95], axis=(1, 2), keepdims=True):
        below = _halves(1.0 * (traces <= quantile))
        with np.errstate(all="ignore"):
            time = _autocorrelation_time(below)
        sizes.append(below[0].size / np.where(np.ptp(below, axis=(1, 2)) > 0, time, 1))
    return np.asarray(np.minimum(*sizes))


def _halves(traces: Floats) -> Floats:
    half = traces.shape[2] // 2
    return np.concatenate([traces[..., :half], traces[..., -half:]], axis=1)


def _normal_scores(traces: Floats) -> Floats:
    size = traces[0].size
    doubled_ranks = 2 * stats.rankdata(traces.reshape(len(traces), size), axis=1)  # ties give halves
    table = special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    return np.asarray(table[doubled_ranks.astype(int) - 2].reshape(traces.shape))


def _variances(traces: Floats) -> tuple[Floats, Floats]:
    """The variance over all chains, and that within a chain."""
    within = traces.var(axis=2, ddof=1).mean(axis=1)
    return within * (1 - 1 / traces.shape[2]) + traces.mean(axis=2).var(axis=1, ddof=1), within


def _autocorrelation_time(traces: Floats) -> Floats:
    """By Geyer's rule: sum the pairs of lags while they stay positive, and never let them rise."""
    n = traces.shape[2]
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(traces - traces.mean(axis=2, keepdims=True), length)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), length)[:, :n] / n
    total, within = _variances(traces)
    correlation = 1 - (within[:, None] - covariance) / total[:, None]
    correlation[:, 0] = 1
    even, odd = correlation[:, : n - 1 : 2], correlation[:, 1::2]
    pairs = np.minimum.accumulate(np.maximum(even + odd, 0), axis=1)
    after_last = even[np.arange(len(even)), np.minimum((pairs > 0).sum(axis=1), even.shape[1] - 1)]
    time = 2 * pairs.sum(axis=1) - 1 + np.maximum(after_last, 0)
    return np.asarray(np.maximum(time, 1 / np.log10(traces[0].size)))
