"""A conformal p-value that goes on falling beyond the farthest ordinary row."""

import numpy as np

from latentzoo.arrays import Bools, Floats

_ANCHOR = 3  # the tail starts at the third most isolated row, so that two wild rows cannot stretch it
_SPACINGS = 20


def as_if_complete(distance: Floats, seen: Bools) -> Floats:
    """Mahalanobis distances, moved to where they would lie if no cell were missing. NaN if all are."""
    n_seen = seen.sum(axis=1)
    return np.where(n_seen > 0, distance - np.sqrt(n_seen) + np.sqrt(seen.shape[1]), np.nan)


def share_beyond(isolation: Floats, ordinary: Floats, count: Floats) -> Floats:
    """The chance that an ordinary row is at least this isolated."""
    order = np.argsort(-ordinary)
    ordinary, above = ordinary[order], np.concatenate([[0.0], np.cumsum(count[order] / count.mean())])
    rank = min(_ANCHOR, 1 + len(ordinary) // 5)
    anchor = ordinary[rank - 1]
    # The allowance keeps rows on a grid tied, whatever the rounding.
    as_isolated = np.searchsorted(-ordinary, -np.minimum(isolation, anchor) * (1 - 1e-9), side="right")
    share = (1 + above[as_isolated]) / (1 + above[-1])
    # In an exponential tail, the gap below the i-th largest value, times i, is exponential too (Renyi).
    gaps = -np.diff(ordinary[rank - 1 : rank + _SPACINGS])
    exposure = max(gaps @ np.arange(rank, rank + len(gaps)), 0.02 * len(gaps) * anchor, 1e-100)
    return np.asarray(
        np.minimum(share, 1.0) * (1 + np.maximum(isolation - anchor, 0) / exposure) ** -len(gaps)
    )
