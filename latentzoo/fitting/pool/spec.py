"""Fitting a pool: cross-validate every candidate, learn the weights, and fit every member to all the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from latentzoo.arguments import check_choice, check_flag, read_seed
from latentzoo.arrays import summarise
from latentzoo.errors import InputError, quietly, warn
from latentzoo.fitting.crossfit import FOLD_DRAWS, Trial, collect, hold_out
from latentzoo.fitting.fit import Fit, Spec, draw_seed
from latentzoo.fitting.pool.candidates import Candidate, default_candidates, has_ranks
from latentzoo.fitting.pool.fading import Fading
from latentzoo.fitting.pool.fit import PoolFit, pick_members
from latentzoo.fitting.pool.scoring import FoldFits, correction_folds
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.regression import CorrectionSpec
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.inference.engines import ENGINES
from latentzoo.models.regression_priors import PoolPrior
from latentzoo.parallel import parallel_map, progress
from latentzoo.storage.registry import storable
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.design import Declared
from latentzoo.tables.folds import Fold, Folds, tuning_folds
from latentzoo.tables.ranks import NormalScores
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import code
from latentzoo.tables.weights import group_discount

_MOST_HELD_OUT = 20_000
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
        whole = data.with_sites_whole() if isinstance(self.cv, Integral) else data
        candidates, folds = self._candidates(schema), self._folds(whole, rng)
        is_ranked = self.ranks and len(candidates) > 1 and has_ranks(schema).mean() > 0.5
        scores = NormalScores.of(rows.x, rows.weight) if is_ranked else None
        for name in [name for name, each in candidates.items() if is_ranked and each.gains_from_ranks]:
            if f"{name} on ranks" in candidates:
                raise InputError(f"The pool needs the name '{name} on ranks' for {name!r}. Rename the other.")
            candidates[f"{name} on ranks"] = replace(candidates[name], on_ranks=True)
        # Rows that repeat their group's label would make the members and the correction learn it by heart.
        discount = None if data.groups is None else group_discount(data.y, data.groups)
        lighter = whole if discount is None else replace(whole, weight=data.weight * discount)
        members, trials, failures = self._fit_members(
            candidates, lighter, schema, scores, folds, draw_seed(rng)
        )
        held = {name: collect(own, data, folds) for name, own in trials.items()}

        evidence = np.full((len(members), len(data), len(data.classes)), np.nan)
        evidence[:, folds.tested] = [each.probabilities for each in held.values()]
        shared = {name: getattr(self, name) for name in _SHARED}
        regression = CorrectionSpec(
            held_out=dict(zip(members, evidence, strict=True)), discount=discount, learns_trust=True,
            random_state=draw_seed(rng), **shared,
        )  # fmt: skip
        scoring = (
            Folds([]) if data.is_part else correction_folds(data, folds, not isinstance(self.cv, Integral))
        )
        correction, tested = self._fit_regression(regression, data.renumbered(), scoring)
        if not (diagnosis := _diagnose(correction.diagnosis)).converged:
            warn(diagnosis.verdict, ConvergenceWarning)
        fit = PoolFit(
            spec=self, schema=schema, diagnosis=diagnosis, candidates={n: candidates[n] for n in members},
            members=members, correction=correction, normal_scores=scores, failures=failures,
            weights=_weights(correction, {name: each.log_loss for name, each in held.items()}),
            noise_from=pick_members(correction, rng), fading=Fading.of(schema, rows),
        )  # fmt: skip
        if not scoring:
            return fit
        by_fold = [{name: _fit_in(own[f]) for name, own in trials.items()} for f in range(len(folds))]
        fold_fits = FoldFits(folds, by_fold, scoring, list(map(_fit_in, tested)))
        own_score = fold_fits.score(tested, data, sum(each.seconds for each in held.values()))
        return replace(fit, own_score=own_score, row_names=data.index, fold_fits=fold_fits)

    @property
    def declared(self) -> Declared:
        sites = [self.site, *(each.spec.site for each in (self.candidates or {}).values())]
        return super().declared._replace(site=next((site for site in sites if site is not None), None))

    def _candidates(self, schema: Schema) -> dict[str, Candidate]:
        inference = "em" if self.inference == "em" else "gibbs"
        given = self.candidates or default_candidates(inference, len(schema.kept), len(schema.classes))
        changes: dict[str, Any] = {"n_jobs": 1, "progressbar": False, "class_prior": None}
        changes |= {"inference": "em"} if inference == "em" else {}
        return {name: replace(each, spec=replace(each.spec, **changes)) for name, each in given.items()}

    def _folds(self, data: Dataset, rng: np.random.Generator) -> Folds:
        folds = tuning_folds(data, self.cv, rng)
        if isinstance(self.cv, Integral) and self.site is None:  # a site's effect needs all its rows
            folds = folds.enough().testing_at_most(_MOST_HELD_OUT, data.y)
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
    ) -> tuple[dict[str, Fit], dict[str, list[Trial]], dict[str, str]]:
        """Each member's fit to all the rows, and its trial on each fold; and why the rest failed."""
        failures: dict[str, str] = {}

        def on_all_rows(name: str) -> tuple[Fit, Candidate, Dataset]:
            seeded = replace(candidates[name], spec=candidates[name].spec.seeded(seed))
            candidate, view = seeded.settled_on(data, schema, scores)
            member = candidate.fit(own := view.take(view.weight > 0).with_own_classes())
            if not data.is_part:
                member = member.ranking_among(member.spec.labelled(member.schema, own).sample)
            return member, candidate.for_folds(member), view

        def on_fold(name: str, fold: Fold) -> Trial:
            _, candidate, view = fitted[name][0]
            return hold_out(candidate, view, fold, FOLD_DRAWS)

        def run_all(function: Callable[..., Any], tasks: list[tuple[Any, ...]]) -> dict[str, list[Any]]:
            """The results by member, which is each task's first argument; less any member that fails."""

            def attempt(task: tuple[Any, ...]) -> Any:
                try:
                    return function(*task)
                except (ValueError, ArithmeticError) as error:
                    return error
                finally:
                    bar.advance()

            results: dict[str, list[Any]] = {}
            for (name, *_), result in zip(tasks, parallel_map(attempt, tasks, self.n_jobs), strict=True):
                results.setdefault(name, []).append(result)
                if isinstance(result, Exception):
                    failures.setdefault(name, str(result))
            return {name: own for name, own in results.items() if name not in failures}

        with (
            progress("Fitting the pool", len(candidates) * (1 + len(folds)), self.progressbar) as bar,
            quietly(),
        ):
            fitted = run_all(on_all_rows, [(name,) for name in candidates])
            trials = run_all(on_fold, [(name, fold) for fold in folds.each for name in fitted])
        for name, reason in failures.items():
            if not trials:
                raise InputError(f"No candidate could be fitted. {name!r} failed: {reason}")
            warn(f"{name!r} failed, and is left out of the pool: {reason}", FitFailedWarning)
        return {name: fitted[name][0][0] for name in trials}, trials, failures

    def _fit_regression(
        self, regression: CorrectionSpec, data: Dataset, folds: Folds
    ) -> tuple[ModelFit, list[Trial]]:
        """Its fit to all the rows, and beside that its trial on each fold."""
        rough = replace(
            regression, inference="em" if self.inference == "em" else "gibbs", progressbar=False
        ).roughly()

        def run(fold: Fold | None) -> Any:
            if fold is None:
                return regression.fit(data)
            train, test = fold.parts(data)
            fit = rough.fit(train)  # with every class, even one of no weight, as the evidence has them all
            bar.advance()
            return Trial(fit.probabilities(test), kept=(fit.thin(FOLD_DRAWS), test))

        # The table's notices were given already.
        with progress("Weighing the members", 1 + len(folds), self.progressbar) as bar, quietly():
            correction, *trials = parallel_map(run, [None, *folds.each], self.n_jobs)
            bar.advance()
        return correction, trials


def _fit_in(trial: Trial) -> Any:
    assert trial.kept is not None
    return trial.kept[0]


def _weights(correction: ModelFit, losses: dict[str, float]) -> pd.DataFrame:
    figures = summarise(correction.posterior.draws["weights"], [0.05, 0.95]).T
    table = pd.DataFrame(figures, pd.Index(list(losses), name="member"), ["weight", "lower", "upper"])
    return table.assign(log_loss=list(losses.values())).sort_values("weight", ascending=False, kind="stable")


def _diagnose(of_regression: Diagnosis) -> Diagnosis:
    """The members are not judged: they run briefly on purpose, and are weighed by what such runs predict."""
    if not of_regression.converged or np.isnan(of_regression.r_hat):
        return replace(of_regression, verdict=of_regression.verdict.partition(" This judges")[0])
    verdict = (
        "Converged: the sampler's chains agree on how to combine the pool's models (R-hat is at most "
        f"{of_regression.r_hat:.3f}), and are worth at least {of_regression.ess:,.0f} independent draws."
    )
    return replace(of_regression, verdict=verdict)
