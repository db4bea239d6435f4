"""The training and held-out rows of each fold."""

import numpy as np

from latentzoo.arrays import Ints
from latentzoo.tables.rows import UNLABELLED, stratified_folds

type Split = tuple[Ints, Ints]


def stratified_splits(
    y: Ints, n_folds: int, rng: np.random.Generator, *, test_lone: bool = False, copies: Ints | None = None
) -> list[Split]:
    """The folds of `stratified_folds` that hold out a row. A class may be of any size."""
    fold = stratified_folds(y, n_folds, rng, test_lone=test_lone, copies=copies)
    return [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in np.unique(fold[fold >= 0])]


def with_unlabelled(split: Split, y: Ints, group: Ints | None = None) -> Split:
    """A split of the labelled rows as positions in `y`. The rest train, unless their group is held out."""
    labelled, spare = np.flatnonzero(y != UNLABELLED), np.flatnonzero(y == UNLABELLED)
    train, test = (labelled[part] for part in split)
    if group is not None:
        spare = spare[~np.isin(group[spare], group[test])]
    return np.r_[train, spare], test
