"""Whether a table's ordinal columns predict better as numbers than through tables of their levels."""

from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from latentzoo.arrays import Floats, shares, weights_by_group
from latentzoo.tables.folds import tuning_folds
from latentzoo.tables.kinds import Column
from latentzoo.tables.layout import UNSEEN
from latentzoo.tables.rows import Rows

_CLEARLY_LESS = 0.9  # a mixture's components make up for some of what tables lose


def scores_predict_better(columns: list[Column], sample: Rows) -> bool:
    """By the held-out log loss of LDA against naive Bayes, on the ordinal columns alone.

    Tables allow any shape of effect, but count related columns twice, as with the items of one scale.
    """
    graded = [j for j, column in enumerate(columns) if column.kind == "ordinal"]
    if len(graded) < 2 or not (folds := tuning_folds(sample := sample.labelled())):
        return False
    levels = np.array([columns[j].level(sample.x[:, j]) for j in graded]).T
    x = np.where(levels == UNSEEN, np.nan, levels)
    x = np.nan_to_num((x - np.nanmean(x, axis=0)) / np.maximum(np.nanstd(x, axis=0), 1e-9))

    def losses(train: Rows, test: Rows, _: int) -> Floats:
        classes = weights_by_group(train.y, train.weight, train.n_classes)
        sizes = classes.sum(axis=1) + 1
        tables: Floats = np.zeros((len(sizes), len(test)))
        for at, j in enumerate(graded):
            seen, new = (
                1.0 * (r.levels[:, [at]] == np.arange(len(columns[j].values))) for r in (train, test)
            )
            tables += np.log(shares(classes @ seen + 0.5)) @ new.T
        means = classes @ train.x / sizes[:, None]
        gaps = train.x - means[train.y]
        covariance = ((gaps.T * train.weight) @ gaps + len(graded) * np.eye(len(graded))) / sizes.sum()
        slopes = np.linalg.solve(covariance, means.T).T
        scores = slopes @ test.x.T - (slopes * means).sum(axis=1, keepdims=True) / 2
        logs = log_softmax(np.array([scores, tables]) + np.log(sizes)[:, None], axis=1)
        return np.asarray(-logs[:, test.y, np.arange(len(test))].T)

    as_scores, as_tables = sample.weight[folds.tested] @ folds.run(
        losses, replace(sample, x=x, levels=levels)
    )
    return bool(as_scores < _CLEARLY_LESS * as_tables)
