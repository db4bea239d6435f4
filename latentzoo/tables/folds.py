"""Making folds that keep groups and copies whole, and looping over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from latentzoo.arguments import check_count, read_seed
from latentzoo.arrays import Floats, Ints, Seed
from latentzoo.errors import DataNotice, DataWarning, InputError, warn
from latentzoo.parallel import parallel_map
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.rows import UNLABELLED, Rows, spread_over_classes

N_FOLDS = 5
TOGETHER = ", with copies of a row held out together"
SAME_SITES = ", for new rows from the same sites"
_ENOUGH_ROWS, _ENOUGH_GROUPS = 1500, 100


class Fold(NamedTuple):
    """The positions of the training and the test rows, and how much of each test row's weight is `held` out.

    That is all of it, except in a table of counts, where the rest is trained on.
    """

    train: Ints
    test: Ints
    held: Floats

    def parts[D: (Dataset, Rows)](self, data: D) -> tuple[D, D]:
        """The training rows, and the test rows."""
        left = data.weight - np.bincount(self.test, self.held, len(data))
        train, test = data.take(self.train), data.take(self.test)
        return replace(train, weight=left[self.train]), replace(test, weight=self.held)


@dataclass(frozen=True, eq=False)
class Folds:
    """Some folds, their method in words, and the numbers of the groups or copies that they keep whole."""

    each: list[Fold]
    method: str = "cross-validation"
    groups: Ints | None = None

    def __len__(self) -> int:
        return len(self.each)

    @cached_property
    def tested(self) -> Ints:
        """The positions of the rows that are held out, in order."""
        return np.unique(np.concatenate([np.empty(0, np.int64), *(fold.test for fold in self.each)]))

    def enough(self) -> "Folds":
        """Only as many as hold out 1,500 rows, of at least 100 groups, which give a steady score."""
        needed = np.searchsorted(np.cumsum([len(fold.test) for fold in self.each]), _ENOUGH_ROWS)
        if self.groups is not None:
            sizes = np.cumsum([len(np.unique(self.groups[fold.test])) for fold in self.each])
            needed = max(needed, np.searchsorted(sizes, _ENOUGH_GROUPS))
        return replace(self, each=self.each[: 1 + needed])

    def testing_at_most(self, n_rows: int, y: Ints) -> "Folds":
        """Each fold holds out a stratified sample of its test rows, and trains on the same rows as before."""
        kept = (spread_over_classes(y[fold.test], n_rows // len(self)) for fold in self.each)
        each = [Fold(f.train, f.test[at], f.held[at]) for f, at in zip(self.each, kept, strict=True)]
        return replace(self, each=each)

    def keeps_whole(self, group: Ints) -> bool:
        """Whether no fold has rows of one group on both sides."""
        return not any(np.isin(group[fold.test], group[fold.train]).any() for fold in self.each)

    def run[D: (Dataset, Rows)](
        self, predict: Callable[[D, D, int], Floats], data: D, n_jobs: int | None = 1
    ) -> Floats:
        """The `gather` of `predict(training rows, test rows, fold number)`."""
        return self.gather(
            parallel_map(lambda f: predict(*self.each[f].parts(data), f), range(len(self)), n_jobs)
        )

    def gather(self, results: Sequence[Floats], *, evenly: bool = False) -> Floats:
        """One table for the `tested` rows from one for each fold. A row of several folds gets their mean.

        That is weighted by how much of the row each fold held, unless `evenly`.
        """
        at = np.searchsorted(self.tested, np.concatenate([fold.test for fold in self.each]))
        held, values = np.concatenate([fold.held for fold in self.each]), np.concatenate(results)
        held = np.ones(len(at)) if evenly else held
        table = np.zeros((len(self.tested), values.shape[1]))
        np.add.at(table, at, values * (held / np.bincount(at, held)[at])[:, None])
        return table


def scoring_folds(data: Dataset, cv: Any, random_state: Seed) -> Folds:
    """Folds for a score, from a count, a scikit-learn splitter, or a list of (training, test) positions.

    Each labelled row is held out at most once. Unlabelled rows train, unless their group is held out.
    """
    folds = _dealt(data, cv, random_state) if _is_count(cv) else _given(data, cv)
    if not folds:
        raise InputError("cv holds out no labelled row.")
    if not _is_count(cv) and sum(len(fold.test) for fold in folds.each) > len(folds.tested):
        raise InputError("cv tests some rows more than once. Use folds that do not overlap, such as KFold's.")
    _warn_of_parted_copies(folds, data)
    return with_question(folds, data)


def with_question(folds: Folds, data: Dataset) -> Folds:
    """With a method that says what the scores are for, where the user may not know."""
    if data.sites is None:
        return replace(folds, method=f"{folds.method} by {data.grouped_by!r}") if data.grouped_by else folds
    return replace(
        folds, method=folds.method + (", for new sites" if folds.keeps_whole(data.sites) else SAME_SITES)
    )


def tuning_folds(data: Dataset | Rows, cv: Any = N_FOLDS, random_state: Seed = 0) -> Folds:
    """Folds within a fit. A row is held out only if its class is left to be learnt, so there may be none."""
    if not _is_count(cv):
        assert isinstance(data, Dataset)
        folds = _given(data, cv)
        _warn_of_parted_copies(folds, data)
        learnt = ((f, np.isin(data.y[f.test], data.y[f.train])) for f in folds.each)
        return replace(folds, each=[Fold(f.train, f.test[at], f.held[at]) for f, at in learnt if at.any()])
    folds = _dealt(data, cv, random_state, keep_classes=True)
    if folds or data.groups is None:
        return folds
    warn("No group can be held out with every class left to learn, so the fit is tuned by row.", DataNotice)
    return tuning_folds(replace(data, groups=None), cv, random_state)


def _is_count(cv: Any) -> bool:
    return isinstance(cv, str) or not (hasattr(cv, "split") or hasattr(cv, "__iter__"))


def _dealt(data: Dataset | Rows, n_folds: Any, random_state: Seed, keep_classes: bool = False) -> Folds:
    """Stratified folds. Without groups, the copies of a row are a group."""
    check_count("cv", n_folds, 2)
    rng, known = read_seed(random_state), np.flatnonzero((data.y != UNLABELLED) & (data.weight > 0))
    y, weight, group = data.y[known], data.weight[known], data.copies if data.groups is None else data.groups
    unit = np.arange(len(data)) if group is None else group
    if data.unit == "count" and group is None:
        # A whole row would take all its pattern's cases of one class, and leave those of the others.
        shares = rng.multinomial(weight.astype(np.int64), np.full(n_folds, 1 / n_folds)).T
    else:
        number = (_by_class if data.groups is None else _by_group)(y, unit[known], n_folds, rng)
        shares = (weight * (number == fold) for fold in np.unique(number))  # type: ignore[assignment]
    each = []
    for share in shares:
        if keep_classes:
            is_lost = np.bincount(y, share < weight) == 0
            share = share * ~np.isin(unit[known], unit[known][is_lost[y]])
        held = np.bincount(known, share, len(data))
        test = np.flatnonzero(held)
        trains = held < data.weight if group is None else (data.weight > 0) & ~np.isin(group, group[test])
        each += [Fold(np.flatnonzero(trains), test, held[test])] * bool(len(test))
    method = f"{len(each)}-fold {'stratified' if data.groups is None else 'grouped'} cross-validation"
    return Folds(each, method + TOGETHER * (group is not data.groups), group)


def _by_class(y: Ints, unit: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """A fold number for each row, which does not depend on how the classes are numbered."""
    _, originals, original = np.unique(unit, return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(originals)), pd.factorize(y[originals])[0]))
    return np.asarray((np.argsort(order) % n_folds)[original])


def _by_group(y: Ints, group: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    number, y, n_groups = np.zeros(len(y), np.int64), pd.factorize(y)[0], len(np.unique(group))
    if (n_folds := min(n_folds, n_groups)) > 1:
        kind = StratifiedGroupKFold if np.bincount(y).min() >= n_folds < n_groups else GroupKFold
        splitter = kind(n_folds, shuffle=True, random_state=int(rng.integers(2**31)))
        for fold, (_, test) in enumerate(splitter.split(y, y, group)):
            number[test] = fold
    return number


def _given(data: Dataset, cv: Any) -> Folds:
    """A splitter sees only the labelled rows."""
    labelled, spare, group = np.flatnonzero(data.y != UNLABELLED), data.y == UNLABELLED, data.groups
    if hasattr(cv, "split"):
        method, own = f"cross-validation by {type(cv).__name__}", data.take(labelled)
        try:
            pairs = [(labelled[a], labelled[b]) for a, b in cv.split(own.table, own.labels, own.groups)]
        except (ValueError, IndexError) as error:
            raise InputError(f"{type(cv).__name__} cannot split the labelled rows: {error}") from None
        free = (spare if group is None else spare & ~np.isin(group, group[test]) for _, test in pairs)
        pairs = [
            (np.sort(np.r_[a, np.flatnonzero(more)]), b) for (a, b), more in zip(pairs, free, strict=True)
        ]
    else:
        method, every = "cross-validation on the given folds", np.arange(len(data))
        try:
            pairs = [(every[np.asarray(train)], every[np.asarray(test)]) for train, test in cv]
        except IndexError:
            raise InputError(f"Folds must give row positions from 0 to {len(data) - 1}.") from None
    scored = data.scored
    pairs = [(train[data.weight[train] > 0], np.intersect1d(test, scored)) for train, test in pairs]
    folds = Folds([Fold(train, test, data.weight[test]) for train, test in pairs if len(test)], method, group)
    if group is not None and data.is_grouped_by_site and not folds.keeps_whole(group):
        folds, group = replace(folds, groups=None), None
    if not folds.keeps_whole(np.arange(len(data)) if group is None else group):
        what, advice = ("row", "") if group is None else ("group", " Use a splitter that knows groups.")
        if data.grouped_by is not None:
            what = f"value of {data.grouped_by!r}"
            advice += " To score new rows of the groups that are known, pass groups=False."
        raise InputError(f"cv puts the same {what} in both the training and the test part of a fold.{advice}")
    return folds


def _warn_of_parted_copies(folds: Folds, data: Dataset) -> None:
    if data.copies is not None and not folds.keeps_whole(data.copies):
        warn(
            "Copies of a row are in both the training and the test part of a fold, which flatters the "
            "held-out scores. Drop the copies, or give cv as a number without groups.",
            DataWarning,
        )
