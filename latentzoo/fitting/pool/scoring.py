"""A pool's own held-out score.

The members' evidence on each row is out of fold already, so only the regression on it is cross-validated.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentzoo.fitting.crossfit import Trial, collect
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.results import HeldOut
from latentzoo.fitting.run import ModelFit
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import Fold, Folds, tuning_folds, with_question


class FoldFits(NamedTuple):
    """What a pool fitted on the way, which together predict any scored row without having seen it."""

    member_folds: Folds
    members: list[dict[str, Fit]]
    folds: Folds
    corrections: list[ModelFit]

    def with_unseen_rows(self, data: Dataset) -> Iterator[tuple[dict[str, Fit], ModelFit, Dataset]]:
        """Members and a correction, with the rows that neither saw."""
        tests = [fold.test.tolist() for fold in self.member_folds.each]
        are_same = tests == [fold.test.tolist() for fold in self.folds.each]
        for f, (fold, correction) in enumerate(zip(self.folds.each, self.corrections, strict=True)):
            for m in [f] if are_same else range(len(tests)):
                if (unseen := np.isin(fold.test, tests[m])).any():
                    yield self.members[m], correction, fold.parts(data)[1].take(unseen)

    def score(self, trials: list[Trial], data: Dataset, seconds: float) -> HeldOut:
        """From the correction's trials. The rows go by position, and the rough fits give no verdicts."""
        held = collect(trials, replace(data, index=pd.RangeIndex(len(data))), self.folds)
        return replace(held, seconds=seconds, fits=())


def correction_folds(data: Dataset, member_folds: Folds, is_given: bool) -> Folds:
    """Folds among the rows that have evidence: the members' own, where those answer the same question.

    There are none if the members could not keep the groups whole.
    """
    if data.groups is not None and not member_folds.keeps_whole(data.groups):
        if not (is_given and data.is_grouped_by_site):
            return Folds([])
        data = replace(data, groups=None)
    tested, folds = member_folds.tested, member_folds
    by_site = data.sites is not None and not is_given and folds.groups is not data.groups
    if by_site or len(folds) == 1:
        dealt = tuning_folds(data.take(tested))
        each = [Fold(tested[fold.train], tested[fold.test], fold.held) for fold in dealt.each]
        whole = data.copies if data.groups is None else data.groups
        folds = Folds(each, dealt.method if by_site else folds.method, whole)
        if whole is not None and not folds.keeps_whole(whole):
            folds = replace(folds, groups=None) if data.groups is None else Folds([])
    # Rows without evidence teach the regression nothing, but they keep every class in its table.
    each = [
        fold._replace(train=np.flatnonzero(data.weight > np.bincount(fold.test, fold.held, len(data))))
        for fold in folds.each
    ]
    folds = with_question(replace(folds, each=each), data)
    if len(folds.tested) < len(data.scored):
        return replace(folds, method=f"{folds.method}, of some of the {len(data.scored):,} labelled rows")
    return folds
