"""Whether a feature's odds ratio is the same at every cutpoint of an ordered outcome.

This is the score test of a slope for each cutpoint against one for all. The scores are made orthogonal to
those of the model's own parameters (Neyman's C(alpha) test), so held-out probabilities serve as well as a
maximum likelihood fit's.
"""

import numpy as np
from scipy.special import chdtrc
from scipy.stats import chi2_contingency

from latentzoo.arrays import Floats, is_whole, tally
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema

_LEVEL = 0.01  # for all the features together
_MOST_PARAMETERS = 2000


def not_proportional(schema: Schema, rows: Rows, probability: Floats, least_gain: float) -> list[str] | None:
    """The features that clearly fail, the worst first. Each must cost `least_gain` in log loss.

    None if the table is too wide, or if its missing cells depend on the class, which looks the same.
    """
    n_cuts, source = rows.n_classes - 1, schema.coding.source
    if n_cuts < 2:
        return []
    gaps = (
        tally(1 * own, rows.y) for own in np.unique(np.isnan(rows.x), axis=1).T if 0 < own.sum() < len(own)
    )
    chances = [chi2_contingency(counts).pvalue for counts in gaps]
    if (1 + rows.n_features) * n_cuts > _MOST_PARAMETERS or min(chances, default=1) * len(
        chances or [1]
    ) < _LEVEL:
        return None
    design = np.c_[np.ones(len(rows)), np.nan_to_num(rows.x)]
    scores, information = _by_cutpoint(design, rows, probability)
    # The model's own parameters: each cutpoint, and each column's slope at all of them.
    own = np.kron(np.eye(design.shape[1]), np.ones((n_cuts, 1)))[:, 1:]
    own = np.c_[np.eye(len(own), n_cuts), own]
    adjustment = np.eye(len(own)) - own @ np.linalg.pinv(own.T @ information @ own) @ own.T @ information
    weighted = rows.weight[:, None] * scores
    units = np.sqrt(rows.weight)[:, None] * scores if is_whole(rows.weight) else weighted
    if rows.groups is not None:
        units = np.zeros((rows.groups.max() + 1, len(own)))
        np.add.at(units, rows.groups, weighted)
    found = {}
    for feature in np.unique(source):
        tested = np.outer(np.r_[False, source == feature], np.arange(n_cuts) > 0).ravel()
        directions = adjustment[:, tested]
        score, by_unit = weighted.sum(axis=0) @ directions, units @ directions
        # The model's variance ignores groups and weights, and the empirical one fails on a rare level.
        variances = directions.T @ information @ directions, by_unit.T @ by_unit
        statistic = min(score @ np.linalg.pinv(each, 1e-8) @ score for each in variances)
        is_clear = chdtrc(tested.sum(), statistic) * len(np.unique(source)) < _LEVEL
        if is_clear and statistic / (2 * rows.total_weight) > least_gain:
            found[schema.features[feature]] = statistic
    return sorted(found, key=found.__getitem__, reverse=True)


def _by_cutpoint(design: Floats, rows: Rows, probability: Floats) -> tuple[Floats, Floats]:
    """Each row's score, and the information, for a coefficient of each column at each cutpoint."""
    probability, n_cuts = np.maximum(probability, 1e-12), rows.n_classes - 1
    below = np.minimum(probability.cumsum(axis=1)[:, :-1], 1)
    # (row, class, cutpoint): how each class's probability moves.
    moves = (np.eye(n_cuts + 1, n_cuts) - np.eye(n_cuts + 1, n_cuts, -1)) * (below * (1 - below))[:, None]
    by_log = moves / probability[..., None]
    scores = design[:, :, None] * by_log[np.arange(len(rows)), rows.y][:, None]
    fisher = rows.weight[:, None, None] * (moves.mT @ by_log)
    information = np.zeros((design.shape[1], n_cuts) * 2)
    for j, k in np.argwhere(fisher.any(axis=0)):
        information[:, j, :, k] = (design.T * fisher[:, j, k]) @ design
    return scores.reshape(len(rows), -1), information.reshape(scores[0].size, -1)
