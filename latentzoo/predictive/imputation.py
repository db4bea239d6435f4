"""The predictive distribution of missing cells, given the rest of their row."""

import numpy as np
from scipy import special

from latentzoo.arrays import Floats
from latentzoo.numerics.conditioning import condition
from latentzoo.numerics.form import Mixture
from latentzoo.tables.rows import patterns

_BLOCK = 100


def impute(mixture: Mixture, x: Floats, levels: list[float]) -> Floats:
    """The rows with each gap at its mean, and then at each quantile in `levels`."""
    result = np.repeat(x[None], 1 + len(levels), axis=0)
    dense = mixture.components.dense()
    for seen, members in patterns(x):
        gaps = np.flatnonzero(~seen)
        if not len(gaps):
            continue
        gap_rows = dense.precision[:, :, gaps]
        slopes, covariance = condition(gap_rows[..., gaps], gap_rows[..., seen])
        intercept = dense.mean[..., gaps, None] - slopes @ dense.mean[..., seen, None]
        for rows in np.array_split(members, 1 + len(members) // _BLOCK):
            responsibility, distance = (part[:, :, None] for part in mixture.memberships(x[rows]))
            centre = intercept + slopes @ x[rows][:, seen].T
            variance = np.diagonal(covariance, axis1=2, axis2=3)[..., None]
            df = None
            if mixture.df is not None:
                df = mixture.df + seen.sum()
                variance = variance * (mixture.df + distance) / df
            # One mixture for each cell, over draws and components: (part, gap, row).
            weight, centre, sd = (
                part.reshape(-1, len(gaps), len(rows))
                for part in np.broadcast_arrays(responsibility / mixture.n_draws, centre, np.sqrt(variance))
            )
            summaries = [
                (weight * centre).sum(axis=0),
                *(_quantile(weight, centre, sd, df, q) for q in levels),
            ]
            result[np.ix_(range(len(result)), rows, gaps)] = np.transpose(summaries, (0, 2, 1))
    return result


def _quantile(weight: Floats, centre: Floats, sd: Floats, df: float | None, level: float) -> Floats:
    """By bisection: a mixture's quantile lies between the least and the greatest of its parts'."""
    matters = weight > 1e-7
    own = centre + sd * (special.ndtri(level) if df is None else special.stdtrit(df, level))
    low = own.min(axis=0, where=matters, initial=np.inf).ravel()
    high = own.max(axis=0, where=matters, initial=-np.inf).ravel()
    cell = np.nonzero(matters.reshape(len(weight), -1))[1]
    shape, weight, centre, sd = weight.shape[1:], weight[matters], centre[matters], sd[matters]
    for _ in range(18):
        middle = (low + high) / 2
        z = (middle[cell] - centre) / sd
        below = np.bincount(cell, weight * (special.ndtr(z) if df is None else special.stdtr(df, z))) < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return np.asarray((low + high) / 2).reshape(shape)
