"""Whether a table's ordinal columns predict better as numbers than through tables of their levels."""

import numpy as np
from scipy.special import log_softmax

from latentzoo.arrays import Floats, shares
from latentzoo.tables.kinds import Column
from latentzoo.tables.layout import UNSEEN
from latentzoo.tables.rows import Rows, stratified_folds

_FOLDS = 5
_CLEARLY_LESS = 0.9  # a mixture's components make up for some of what tables lose


def scores_predict_better(columns: list[Column], sample: Rows) -> bool:
    """By the held-out log loss of LDA against naive Bayes, on the ordinal columns alone.

    Tables allow any shape of effect, but count related columns twice, as with the items of one scale.
    """
    graded = [j for j, column in enumerate(columns) if column.kind == "ordinal"]
    if len(graded) < 2:
        return False
    sample = sample.labelled()
    levels = np.array([columns[j].level(sample.x[:, j]) for j in graded]).T
    x = np.where(levels == UNSEEN, np.nan, levels)
    x = np.nan_to_num((x - np.nanmean(x, axis=0)) / np.maximum(np.nanstd(x, axis=0), 1e-9))
    folds = stratified_folds(sample.y, _FOLDS, np.random.default_rng(0), copies=sample.copies())
    losses = np.zeros(2)
    for fold in range(_FOLDS):
        held = folds == fold
        classes = np.eye(sample.n_classes)[sample.y].T * sample.weight * ~held
        sizes = classes.sum(axis=1) + 1
        tables: Floats = np.zeros((len(sizes), held.sum()))
        for j, own in zip(graded, levels.T, strict=True):
            marks = 1.0 * (own[:, None] == np.arange(len(columns[j].values)))
            tables += np.log(shares(classes @ marks + 0.5)) @ marks[held].T
        means = classes @ x / sizes[:, None]
        gaps = x - means[sample.y]
        covariance = ((gaps.T * classes.sum(axis=0)) @ gaps + len(graded) * np.eye(len(graded))) / sizes.sum()
        slopes = np.linalg.solve(covariance, means.T).T
        scores = slopes @ x[held].T - (slopes * means).sum(axis=1, keepdims=True) / 2
        logs = log_softmax(np.array([scores, tables]) + np.log(sizes)[:, None], axis=1)
        losses -= logs[:, sample.y[held], np.arange(held.sum())] @ sample.weight[held]
    return bool(losses[0] < _CLEARLY_LESS * losses[1])
