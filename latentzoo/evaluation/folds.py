"""Dividing a labelled table into training and test rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from latentzoo.arguments import check_count, read_seed
from latentzoo.arrays import Ints, Labels, Seed
from latentzoo.errors import DataWarning, InputError, warn
from latentzoo.tables.copies import copy_groups
from latentzoo.tables.features import as_frame, column_names, require_in_memory
from latentzoo.tables.folds import Split, stratified_splits, with_unlabelled
from latentzoo.tables.labels import check_same_index, read_groups, read_labels
from latentzoo.tables.rows import UNLABELLED

TOGETHER = ", with copies of a row held out together"


@dataclass(frozen=True, eq=False)
class Labelled:
    """A table as the user gave it, with its labels as class numbers."""

    table: Any
    index: pd.Index
    classes: Labels
    numbers: Ints
    target: Any

    @staticmethod
    def read(X: Any, y: Any) -> "Labelled":
        frame = as_frame(X)
        table = X if frame is None else frame
        require_in_memory(table)
        try:
            n_rows = table.shape[0] if hasattr(table, "shape") else len(table)
        except (TypeError, IndexError):
            raise InputError(
                f"X must be a table with a row for each label, not {type(X).__name__}."
            ) from None
        check_same_index(X, y, "y")
        classes, numbers = read_labels(y, n_rows)
        index = pd.RangeIndex(n_rows) if frame is None else frame.index
        return Labelled(table, index, classes, numbers, getattr(y, "name", None))

    @cached_property
    def copies(self) -> Ints | None:
        """As `copy_groups`."""
        return copy_groups(self.table, self.numbers)

    def as_seen_by(self, classifier: Any) -> "Labelled":
        """Without the columns that a fit never saw, which every refit would otherwise use."""
        frame, names = as_frame(self.table), getattr(classifier, "feature_names_in_", None)
        if frame is None or names is None or classifier.takes_scores:
            return self
        return replace(self, table=frame.loc[:, np.isin(column_names(frame), names)])

    def labels(self, rows: Ints | slice = slice(None)) -> Labels:
        """The labels, all or at these positions, with None where there is none."""
        labels, unknown = self.classes[self.numbers[rows]], self.numbers[rows] == UNLABELLED
        return np.where(unknown, None, labels.astype(object)) if unknown.any() else labels  # type: ignore[call-overload]


@dataclass(frozen=True, eq=False)
class Folds:
    """Positions of the training and the test rows of each fit. No row is tested twice."""

    splits: list[Split]
    method: str
    groups: Ints | None = None


def make_folds(data: Labelled, cv: Any, groups: Any, random_state: Seed) -> Folds:
    """Folds from a count, a scikit-learn splitter, or a list of (training, test) positions.

    Unlabelled rows are trained on in every fold, unless their group is being tested. Without groups, a
    count keeps the copies of a row together, and they are the groups.
    """
    folds = _make_folds(data, cv, groups, random_state)
    if (copies := data.copies) is not None and _is_split(folds.splits, copies):
        warn(
            "Copies of a row are in both the training and the test part of a fold, which flatters the "
            "held-out scores. Drop the copies, or give cv as a number without groups.",
            DataWarning,
        )
    return folds


def _make_folds(data: Labelled, cv: Any, groups: Any, random_state: Seed) -> Folds:
    group = None if groups is None else read_groups(data.table, data.index, groups)
    known = np.flatnonzero(data.numbers != UNLABELLED)
    if hasattr(cv, "__iter__") and not isinstance(cv, str):
        splits = [(_positions(train, data), _positions(test, data)) for train, test in cv]
        splits = [(train, np.intersect1d(test, known)) for train, test in splits]
        return _checked(splits, "cross-validation on the given folds", group)

    y, own_groups = data.numbers[known], None if group is None else group[known]
    if hasattr(cv, "get_n_splits"):
        pairs, kind = (
            _ask_splitter(cv, data.classes[y], own_groups),
            f"cross-validation by {type(cv).__name__}",
        )
    else:
        check_count("cv", cv, 2)
        rng = read_seed(random_state)
        if group is None:
            group = data.copies
            pairs = stratified_splits(
                y, cv, rng, test_lone=True, copies=None if group is None else group[known]
            )
        else:
            pairs = _deal(y, group[known], cv, rng)
        kind = f"{len(pairs)}-fold {'stratified' if groups is None else 'grouped'} cross-validation"
        kind += TOGETHER * (groups is None and group is not None)
    splits = [with_unlabelled(pair, data.numbers, group) for pair in pairs]
    return _checked([(np.sort(train), test) for train, test in splits], kind, group)


def _deal(y: Ints, group: Ints, n_folds: int, rng: np.random.Generator) -> list[Split]:
    n_groups = len(np.unique(group))
    if n_groups < 2:
        raise InputError("All labelled rows are in one group, so no group can be held out.")
    n_folds = min(n_folds, n_groups)
    kind = StratifiedGroupKFold if np.bincount(y).min() >= n_folds < n_groups else GroupKFold
    splitter = kind(n_folds, shuffle=True, random_state=int(rng.integers(2**31)))
    return [(train, test) for train, test in splitter.split(y, pd.factorize(y)[0], group) if len(test)]


def _ask_splitter(splitter: Any, labels: Labels, group: Ints | None) -> list[Split]:
    try:
        return list(splitter.split(np.zeros((len(labels), 1)), labels, group))
    except (ValueError, IndexError) as error:
        raise InputError(f"{type(splitter).__name__} cannot split the labelled rows: {error}") from None


def _positions(rows: Any, data: Labelled) -> Ints:
    try:
        return np.arange(len(data.numbers))[np.asarray(rows)]
    except IndexError:
        raise InputError(f"Folds must give row positions from 0 to {len(data.numbers) - 1}.") from None


def _is_split(splits: list[Split], group: Ints | None) -> bool:
    """Whether a fold has a group, or else a row, on both sides."""
    sides = splits if group is None else [(group[train], group[test]) for train, test in splits]
    return any(np.isin(test, train).any() for train, test in sides)


def _checked(splits: list[Split], method: str, group: Ints | None) -> Folds:
    splits = [(train, test) for train, test in splits if len(test)]
    if not splits:
        raise InputError("cv holds out no labelled row.")
    tested = np.concatenate([test for _, test in splits])
    if len(np.unique(tested)) < len(tested):
        raise InputError("cv tests some rows more than once. Use folds that do not overlap, such as KFold's.")
    if _is_split(splits, group):
        what, advice = ("row", "") if group is None else ("group", " Use a splitter that knows groups.")
        raise InputError(f"cv puts the same {what} in both the training and the test part of a fold.{advice}")
    return Folds(splits, method, group)
