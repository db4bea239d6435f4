"""Fitting a pool: cross-validate every candidate, learn the weights, and fit every member to all the rows."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from latentzoo.arguments import check_choice, check_flag, read_seed
from latentzoo.arrays import summarise
from latentzoo.errors import InputError, quietly, warn
from latentzoo.fitting.crossfit import collect, hold_out
from latentzoo.fitting.fit import Fit, Spec, draw_seed
from latentzoo.fitting.pool.candidates import Candidate, default_candidates, has_ranks
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.fitting.results import HeldOut
from latentzoo.fitting.specs.regression import CorrectionSpec
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.inference.engines import ENGINES
from latentzoo.models.regression import PoolPrior
from latentzoo.parallel import parallel_map, progress
from latentzoo.storage.registry import storable
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import Fold, Folds, tuning_folds
from latentzoo.tables.ranks import NormalScores
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import code

_SHARED = ("site", "kinds", "inference", "prior", "chains", "draws", "tune", "n_jobs", "progressbar")


@storable("PoolSpec")
@dataclass(frozen=True, eq=False, kw_only=True)
class PoolSpec(Spec):
    title = "AutoClassifier"
    prior_type = PoolPrior

    candidates: dict[str, Candidate] | None
    cv: Any
    ranks: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("inference", self.inference, ENGINES)
        check_flag("ranks", self.ranks)
        if not (self.prior is None or isinstance(self.prior, PoolPrior)):
            raise InputError(f"prior must be None or a PoolPrior, not {self.prior!r}.")

    def fit(self, data: Dataset) -> PoolFit:
        rng, data = read_seed(self.random_state), self.read(data)
        if data.is_part and data.cells:  # the members' views must number the levels as the schema does
            data = replace(data, cells=data.cells.with_own_levels(data.weight))
        schema, rows = code(data, "cells")
        candidates, folds = self._candidates(schema), self._folds(data, rng)
        is_ranked = self.ranks and len(candidates) > 1 and has_ranks(schema).mean() > 0.5
        scores = NormalScores.of(rows.x, rows.weight) if is_ranked else None
        for name in [name for name, each in candidates.items() if is_ranked and each.gains_from_ranks]:
            if f"{name} on ranks" in candidates:
                raise InputError(f"The pool needs the name '{name} on ranks' for {name!r}. Rename the other.")
            candidates[f"{name} on ranks"] = replace(candidates[name], on_ranks=True)
        members, held, failures = self._fit_members(candidates, data, schema, scores, folds, draw_seed(rng))

        evidence = np.full((len(members), len(data), len(data.classes)), np.nan)
        evidence[:, folds.tested] = [each.probabilities for each in held]
        shared = {name: getattr(self, name) for name in _SHARED}
        regression = CorrectionSpec(
            held_out=dict(zip(members, evidence, strict=True)), random_state=draw_seed(rng), **shared
        )
        with quietly():  # the table's notices were given above
            correction = regression.fit(data.renumbered())
        draws = correction.posterior.draws["weights"]
        ladder = np.cumsum(draws, axis=1)
        weights = (
            pd.DataFrame(summarise(draws, [0.05, 0.95]).T, columns=["weight", "lower", "upper"])
            .set_axis(pd.Index(list(members), name="member"))
            .assign(log_loss=[each.log_loss for each in held])
            .sort_values("weight", ascending=False, kind="stable")
        )
        if not (diagnosis := _diagnose(correction.diagnosis, members, weights["weight"])).converged:
            warn(diagnosis.verdict, ConvergenceWarning)
        return PoolFit(
            spec=self, schema=schema, diagnosis=diagnosis, candidates={n: candidates[n] for n in members},
            members=members, correction=correction, normal_scores=scores, weights=weights, failures=failures,
            noise_from=(rng.random((len(ladder), 1)) * ladder[:, -1:] > ladder).sum(axis=1),
        )  # fmt: skip

    def _candidates(self, schema: Schema) -> dict[str, Candidate]:
        inference = "em" if self.inference == "em" else "gibbs"
        given = self.candidates or default_candidates(inference, len(schema.kept), len(schema.classes))
        changes: dict[str, Any] = {"n_jobs": 1, "progressbar": False, "class_prior": None}
        changes |= {"inference": "em"} if inference == "em" else {}
        return {name: replace(each, spec=replace(each.spec, **changes)) for name, each in given.items()}

    def _folds(self, data: Dataset, rng: np.random.Generator) -> Folds:
        folds = tuning_folds(data, self.cv, rng)
        if isinstance(self.cv, Integral) and self.site is None:  # a site's effect needs all its rows
            folds = folds.enough()
        folds = replace(
            folds, each=[f for f in folds.each if np.count_nonzero(data.take(f.train).class_counts) > 1]
        )
        if not folds:
            raise InputError("There are too few rows to hold any out. Use GaussianClassifier.")
        return folds

    def _fit_members(
        self,
        candidates: dict[str, Candidate],
        data: Dataset,
        schema: Schema,
        scores: NormalScores | None,
        folds: Folds,
        seed: int,
    ) -> tuple[dict[str, Fit], list[HeldOut], dict[str, str]]:
        """Each member's fit to all the rows and its out-of-fold probabilities; and why the rest failed."""

        views: dict[str, tuple[Candidate, Dataset]] = {}

        def run(task: tuple[str, Fold | None]) -> Any:
            name, fold = task
            try:
                if name not in views:
                    seeded = replace(candidates[name], spec=candidates[name].spec.seeded(seed))
                    views[name] = seeded.settled_on(data, schema, scores)
                candidate, view = views[name]
                if fold is None:
                    return candidate.fit(view.take(view.weight > 0).with_own_classes())
                return hold_out(candidate.roughly(), view, fold)
            except (ValueError, ArithmeticError) as error:
                return error
            finally:
                bar.advance()

        tasks = [(name, fold) for fold in [None, *folds.each] for name in candidates]
        with progress("Fitting the pool", len(tasks), self.progressbar) as bar, quietly():
            results = parallel_map(run, tasks, self.n_jobs)
        members, held, failures = {}, [], {}
        for position, name in enumerate(candidates):
            own = results[position :: len(candidates)]
            if errors := [result for result in own if isinstance(result, Exception)]:
                failures[name] = str(errors[0])
            else:
                members[name] = own[0]
                held.append(collect(own[1:], data, folds))
        for name, reason in failures.items():
            if not members:
                raise InputError(f"No candidate could be fitted. {name!r} failed: {reason}")
            warn(f"{name!r} failed, and is left out of the pool: {reason}", FitFailedWarning)
        return members, held, failures


def _diagnose(diagnosis: Diagnosis, members: dict[str, Fit], weight: pd.Series) -> Diagnosis:
    unsettled = [name for name, member in members.items() if not member.diagnosis.converged]
    if not unsettled:
        return diagnosis
    note = (
        f" This judges the pool alone. {len(unsettled)} of its {len(members)} members, with "
        f"{weight[unsettled].sum() / weight.sum():.0%} of the weight, have not converged in their own short "
        "runs; the weights allow for that, as they were learnt from held-out predictions of such runs."
    )
    return replace(diagnosis, verdict=diagnosis.verdict + note)
