"""One call to a good classifier: a pool of the zoo's models."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_choice, check_flag, read_seed
from latentzoo.arrays import Bools, Floats, Seed, evenly_spaced, summarise
from latentzoo.auto.members import (
    RANKS,
    SCREENED,
    default_candidates,
    fit_member,
    fold_probability,
    gains_from_ranks,
    read_candidates,
)
from latentzoo.auto.noise import NOISE_SHARE, spread_around
from latentzoo.auto.screening import best_columns
from latentzoo.errors import InputError, quietly, warn
from latentzoo.estimators.base import ZooClassifier
from latentzoo.estimators.correction import Correction, floored_log
from latentzoo.estimators.describing import Part
from latentzoo.estimators.explaining import Estimate, Explaining, Imputed
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.estimators.regression import check_site
from latentzoo.evaluation.folds import Labelled, make_folds
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.inference.engines import ENGINES
from latentzoo.inference.protocol import Predictor, Scores
from latentzoo.inference.settings import Settings
from latentzoo.metrics.forecasts import row_losses
from latentzoo.models.regression import PoolPrior
from latentzoo.parallel import parallel_map, progress
from latentzoo.predictive.decisions import shift_prior
from latentzoo.storage.registry import storable
from latentzoo.tables.folds import Split
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.labels import label_values
from latentzoo.tables.ranks import NormalScores
from latentzoo.tables.rows import UNLABELLED, Rows
from latentzoo.tables.training import Reading, read_training

_ENOUGH_HELD_OUT = 1500


@storable("AutoClassifier")
class AutoClassifier(Explaining):
    """A pool of the zoo's models, weighed and corrected by a regression on their out-of-fold predictions.

    ```text
    y ~ Categorical(softmax(log share + sum_m weights_m evidence_m(x) + correction(x) + site[row's site]))
    evidence_m = log(p_m(class | x) / share)    weights_m > 0    correction ~ GP(linear + additive + radial)
    ```

    The correction's scales are learnt: it vanishes where the members are right, and mends and widens their
    answer where they are not. Each draw also takes the posterior noise of one member, picked in proportion
    to the weights. The members saw the same rows, so their errors move together and do not cancel.

    Args:
        candidates: A dict or a list of the zoo's classifiers or their short names. A list of one gives that
            model with its correction. None takes Student-t versions of the pooled Gaussian model, the
            hierarchical mixture and MDA, localized LDA, and a Gaussian process.
        cv: A number of stratified folds, a scikit-learn splitter, or a list of (training, test) positions.
            Given a number, a large table uses only as many of its folds as hold out 1,500 rows,
            unless it has sites.
        ranks: Whether each candidate also enters on the normal scores of the numeric features, if those
            are most of the columns and it has company. One with `priors` or `kinds` by column does not, since
            those speak of the table's own cells.
        site: As in `LogisticClassifier`. The members do not see this column, unless they name it too.
        kinds: As in `LatentClassifier`, but the columns that a dict leaves out are "auto". It holds for every
            candidate that has neither `kinds` nor `priors` of its own.
        inference: "gibbs"; "nuts" to sample the weights and the correction by NUTS; or "em" for point
            estimates of those and of every candidate.
        prior: A `PoolPrior`, or None for the default one.
        class_prior: The class shares to predict under, if not those of the training rows.
        chains: The number of chains for the weights and the correction.
        draws: The draws kept from each chain.
        tune: The draws that each chain makes and discards first.
        random_state: The seed. One seed gives one result, whatever `n_jobs` is.
        n_jobs: Threads for the members' fits and for prediction; -1 for all cores.
        progressbar: Whether to show progress. None shows it on a terminal.

    Attributes:
        members_: The fitted members by name. Those "on ranks" were fitted to normal scores.
        weights_: Each member's weight with its 90% interval, and its own out-of-fold log loss.
        idata_: The draws of the weights and of the correction, for ArviZ.
        failures_: The error of each candidate that could not be fitted.
    """

    is_pool = True
    prior_type = PoolPrior

    candidates: Any
    cv: Any
    ranks: bool
    site: str | int | None
    kinds: Kinds
    inference: str
    prior: PoolPrior | None
    chains: int
    draws: int
    tune: int
    random_state: Seed
    n_jobs: int | None
    progressbar: bool | None

    def __init__(
        self,
        candidates: Any = None,
        *,
        cv: Any = 5,
        ranks: bool = True,
        site: str | int | None = None,
        kinds: Kinds = "auto",
        inference: str = "gibbs",
        prior: PoolPrior | None = None,
        class_prior: Any = None,
        chains: int = 4,
        draws: int = 250,
        tune: int = 50,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Cross-validate every candidate, learn the weights, and fit every member to all the rows."""
        self._check_arguments()
        rng, reading = read_seed(self.random_state), Reading("cells", self.kinds, "auto", self.site)
        schema, rows = read_training(X, y, sample_weight, standardize=False, reading=reading)
        # The user's folds count every row of X, while `rows` lacks those of weight zero.
        kept = np.ones(len(rows), bool) if sample_weight is None else np.asarray(sample_weight, float) > 0
        self._start_fit(schema)
        candidates, splits = self._candidates(), self._splits(rows, rng, kept)
        ranked = self.ranks and len(candidates) > 1 and self._ranked().mean() > 0.5
        self.normal_scores_ = NormalScores.of(rows.x, rows.weight) if ranked else None
        entries = dict(candidates)
        entries |= {
            name + RANKS: model for name, model in candidates.items() if ranked and gains_from_ranks(model)
        }
        held_out = self._fit_members(entries, rows, splits, int(rng.integers(2**31)))

        positions = np.concatenate([test for _, test in splits])
        tested, evidence = rows.take(positions), np.full((len(held_out), len(kept), rows.n_classes), np.nan)
        evidence[:, np.flatnonzero(kept)[positions]] = held_out.mT
        self.correction_: Correction | None = Correction(
            dict(zip(self.members_, evidence, strict=True)), site=self.site, kinds=self.kinds,
            inference=self.inference, prior=self.prior, chains=self.chains, draws=self.draws, tune=self.tune,
            random_state=int(rng.integers(2**31)), n_jobs=self.n_jobs, progressbar=self.progressbar,
        )  # fmt: skip
        with quietly():  # the table's notices were given above
            self.correction_.fit(X, y, sample_weight)
        self.weight_draws_ = self.correction_.posterior_.draws["weights"]
        self.sample_shape_ = self.correction_.sample_shape()
        ladder = np.cumsum(self.weight_draws_, axis=1)
        self.noise_from_ = (rng.random((len(ladder), 1)) * ladder[:, -1:] > ladder).sum(axis=1)
        losses = [row_losses(probability.T, tested.y) for probability in held_out]
        self.weights_ = (
            pd.DataFrame(summarise(self.weight_draws_, [0.05, 0.95]).T, columns=["weight", "lower", "upper"])
            .set_axis(pd.Index(list(self.members_), name="member"))
            .assign(log_loss=np.average(losses, axis=1, weights=tested.weight))
            .sort_values("weight", ascending=False, kind="stable")
        )
        self.diagnosis_ = self._diagnose(self.correction_.diagnose())
        self.converged_ = self.diagnosis_.converged
        if not self.converged_:
            warn(self.diagnosis_.verdict, ConvergenceWarning)
        return self

    @property
    def idata_(self) -> xr.DataTree:
        return self._regression().idata_

    def to_idata(self, X: Any, y: Any, *, prior_draws: int = 500, random_state: Seed = None) -> xr.DataTree:
        """`idata_` with the groups that ArviZ's workflow needs. `X` and `y` are the training table."""
        return self._regression(X, y).to_idata(X, y, prior_draws=prior_draws, random_state=random_state)

    def site_effects(self, ci_prob: float = 0.9) -> Estimate:
        """As in `LogisticClassifier`."""
        return self._regression().site_effects(ci_prob)

    def typicality(self, X: Any) -> Floats:
        """As judged by the heaviest generative member."""
        return self.typicality_of(self.encode(X)[0])

    def simulate(self, n_samples: int = 100, *, random_state: Seed = None) -> tuple[pd.DataFrame, pd.Series]:
        """New rows and their labels from the heaviest generative member, in the columns that it saw."""
        table, labels = self._generative().simulate(n_samples, random_state=random_state)
        schema = self.schema_
        cells = np.nan_to_num(schema.select(table.reindex(columns=schema.features)).values)
        unknown = [name for name in schema.features if name not in table]
        return schema.restore(schema.rows_of(cells)).drop(columns=unknown), labels

    def impute(self, X: Any, y: Any = None, ci_prob: float = 0.9) -> Imputed:
        """The missing cells, by the heaviest generative member."""
        return self._generative().impute(self._frame(X), y, ci_prob)

    def to_pymc(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        latents: bool = False,
        predictive: bool = False,
        own: bool = False,
    ) -> Any:
        """The PyMC model of the heaviest generative member. The others are in `members_`.

        With `own=True` it is the pool's own model of its training table, which `idata_` was drawn from. The
        members' out-of-fold evidence is data there.
        """
        if predictive:
            raise InputError(
                "A pool's graph lacks its members, so it cannot classify new rows. Ask one of its members_."
            )
        if own:
            return self._regression(X, y).to_pymc(X, y, sample_weight)
        return self._generative().to_pymc(self._frame(X), y, sample_weight, latents=latents)

    def parts(self, X: Any) -> list[Part]:
        table = self._frame(X)
        return [
            Part(f"the member {name}", self.members_[name], None if name.endswith(RANKS) else table)
            for name in self.weights_.index
        ]

    def with_scaled_prior(self, factor: float) -> Self:
        candidates = {name: clone(model) for name, model in self._candidates().items()}
        for name in candidates.keys() & self.members_.keys():
            if (own := self.members_[name].prior_in_use()) is not None:
                candidates[name].set_params(prior=own.scaled(factor))
        twin: Self = clone(self).set_params(prior=self.prior_in_use().scaled(factor), candidates=candidates)
        return twin

    def was_fitted_to(self, X: Any, y: Any) -> bool:
        # The pool works in raw units, so only its members know the columns' means.
        return super().was_fitted_to(X, y) and all(
            part.model.was_fitted_to(part.X, label_values(y, len(part.X))[0])
            for part in self.parts(X)
            if part.X is not None
        )

    def sample_shape(self) -> tuple[int, int]:
        return self.sample_shape_

    def thinned(self, most: int) -> Self:
        twin, chosen = copy.copy(self), evenly_spaced(len(self.weight_draws_), most)
        twin.members_ = {name: member.thinned(most) for name, member in self.members_.items()}
        twin.correction_ = None if self.correction_ is None else self.correction_.thinned(most)
        twin.weight_draws_, twin.noise_from_ = self.weight_draws_[chosen], self.noise_from_[chosen]
        twin.sample_shape_ = (1, len(chosen))
        return twin

    def typicality_of(self, rows: Rows) -> Floats:
        name = min([*self._heaviest(), *self.members_], key=lambda name: name.startswith(SCREENED))
        return np.asarray(self.members_[name].typicality_of(self._as_seen_by(name, rows)))

    def _check_arguments(self) -> None:
        check_choice("inference", self.inference, ENGINES)
        check_site(self.site)
        if not (self.prior is None or isinstance(self.prior, PoolPrior)):
            raise InputError(f"prior must be None or a PoolPrior, not {self.prior!r}.")
        check_flag("ranks", self.ranks)
        Settings.of(self)

    def _candidates(self) -> Mapping[str, ZooClassifier]:
        inference = "em" if self.inference == "em" else "gibbs"
        if self.candidates is None:
            return default_candidates(inference, len(self.schema_.kept), len(self.classes_))
        return read_candidates(self.candidates, inference)

    def _splits(self, rows: Rows, rng: np.random.Generator, kept: Bools) -> list[Split]:
        numbers, position = np.full(len(kept), UNLABELLED), np.cumsum(kept) - 1
        numbers[kept] = rows.y
        cells = rows.x[position]  # a row of weight zero is in no fold, so what it holds does not matter
        cells[~kept] = np.flatnonzero(~kept)[:, None] + 0.5
        table = Labelled(cells, pd.RangeIndex(len(kept)), np.arange(rows.n_classes), numbers, None)
        splits = make_folds(table, self.cv, None, rng).splits
        splits = [(position[train[kept[train]]], position[test]) for train, test in splits]
        if isinstance(self.cv, int) and self.site is None:  # a site's effect needs all its rows
            splits = splits[
                : 1 + np.searchsorted(np.cumsum([len(test) for _, test in splits]), _ENOUGH_HELD_OUT)
            ]
        # A row says nothing of the members if its class was not there to be learnt.
        splits = [(train, test[np.isin(rows.y[test], rows.y[train])]) for train, test in splits]
        splits = [(a, b) for a, b in splits if len(b) and len(set(rows.y[a]) - {UNLABELLED}) > 1]
        if not splits:
            raise InputError("There are too few rows to hold any out. Use GaussianClassifier.")
        return splits

    def _fit_members(self, entries: dict[str, Any], rows: Rows, splits: list[Split], seed: int) -> Floats:
        """Sets `members_` and `failures_`. Gives the out-of-fold probabilities (member, class, row)."""
        schema, views, kinds = self.schema_, {False: rows}, {False: self.kinds_}
        if self.normal_scores_ is not None:
            views[True] = replace(rows, x=self._on_ranks(rows.x))
            kinds[True] = self.kinds_ | dict.fromkeys(compress(self.kinds_, self._ranked()), "continuous")

        def run(task: tuple[str, Split | None]) -> Any:
            name, split = task
            seen, own = views[name.endswith(RANKS)], kinds[name.endswith(RANKS)]
            train = seen if split is None else seen.take(split[0])
            try:
                if name.startswith(SCREENED):
                    own = dict(compress(own.items(), best_columns(train, ~self._ranked())))
                member = fit_member(entries[name], schema, train, own, seed, in_fold=split is not None)
                return member if split is None else fold_probability(member, schema, seen.x[split[1]])
            except (ValueError, ArithmeticError) as error:
                return error
            finally:
                bar.advance()

        tasks = [(name, split) for split in [None, *splits] for name in entries]
        with progress("Fitting the pool", len(tasks), self.progressbar) as bar, quietly():
            results = parallel_map(run, tasks, self.n_jobs)
        self.members_: dict[str, Any] = {}
        self.failures_: dict[str, str] = {}
        held_out = []
        for position, name in enumerate(entries):
            own = results[position :: len(entries)]
            if errors := [result for result in own if isinstance(result, Exception)]:
                self.failures_[name] = str(errors[0])
            else:
                self.members_[name] = own[0]
                held_out.append(np.hstack(own[1:]))
        for name, reason in self.failures_.items():
            if not held_out:
                raise InputError(f"No candidate could be fitted. {name!r} failed: {reason}")
            warn(f"{name!r} failed, and is left out of the pool: {reason}", FitFailedWarning)
        return np.array(held_out)

    def _diagnose(self, diagnosis: Diagnosis) -> Diagnosis:
        unsettled = [name for name, member in self.members_.items() if not member.converged_]
        if not unsettled:
            return diagnosis
        share = self.weights_["weight"][unsettled].sum() / self.weights_["weight"].sum()
        note = (
            f" This judges the pool alone. {len(unsettled)} of its {len(self.members_)} members, with "
            f"{share:.0%} of the weight, have not converged in their own short runs; the weights allow for "
            "that, as they were learnt from held-out predictions of such runs."
        )
        return replace(diagnosis, verdict=diagnosis.verdict + note)

    def _predictor(self) -> Predictor:
        return self._pooled({name: member.predictor() for name, member in self.members_.items()})

    def _predictor_under(self, class_prior: Floats) -> Predictor:
        # Given shares are certain, so the members' doubt about the training shares is left out.
        trained = pd.Series(self._trained_shares(), self.classes_)
        own = {
            name: trained.iloc[trained.index.get_indexer(member.classes_)].to_numpy()
            for name, member in self.members_.items()
        }
        pooled = self._pooled({name: self.members_[name].predictor(s / s.sum()) for name, s in own.items()})
        return lambda x: Scores(shift_prior(pooled(x).probability, trained.to_numpy(), class_prior))

    def _pooled(self, predictors: dict[str, Predictor]) -> Predictor:
        weights, log_share = self.weight_draws_, np.log(self._trained_shares())[:, None]
        correction = self.correction_
        regression = None if correction is None else correction.model_.predictor(correction.posterior_.draws)
        noise_size = weights.sum(axis=1) * (1.0 if correction is None else NOISE_SHARE)

        def predict(rows: Rows) -> Scores:
            evidence = np.empty((len(predictors), len(log_share), len(rows)))
            deviation = np.empty((len(weights), *evidence.shape[1:]))
            for m, (name, predictor) in enumerate(predictors.items()):
                draws = np.zeros((int(np.prod(self.members_[name].sample_shape())), *evidence.shape[1:]))
                known = pd.Index(self.classes_).get_indexer(self.members_[name].classes_)
                draws[:, known] = predictor(self._as_seen_by(name, rows)).probability
                evidence[m] = floored_log(draws.mean(axis=0)) - log_share
                logs, own = floored_log(draws), np.flatnonzero(self.noise_from_ == m)
                deviation[own] = logs[own * len(draws) // len(weights)] - logs.mean(axis=0)
            if correction is None or regression is None:
                probability = softmax(np.tensordot(weights, evidence, 1) + log_share, axis=1)
            else:
                own_schema, names = correction.schema_, self.schema_.features
                coded = own_schema.withholding(own_schema.rows_of(rows.x), rows.withheld, names)
                probability = regression(replace(coded, evidence=evidence.transpose(2, 0, 1))).probability
            probability[..., np.isnan(rows.x).all(axis=1)] = softmax(log_share)
            if len(weights) == 1:
                return Scores(probability)
            return Scores(spread_around(probability, noise_size[:, None, None] * deviation))

        return predict

    def _ranked(self) -> Bools:
        """The columns that have normal scores: the numbers, grades among them, that are not categories."""
        words = self.schema_.categories
        return np.array([kind != "categorical" and name not in words for name, kind in self.kinds_.items()])

    def _on_ranks(self, cells: Floats) -> Floats:
        assert self.normal_scores_ is not None
        described = self.schema_.described
        floors = [described[name].low if kind == "floored" else -np.inf for name, kind in self.kinds_.items()]
        return np.where(self._ranked(), self.normal_scores_(np.maximum(cells, floors)), cells)

    def _as_seen_by(self, name: str, rows: Rows) -> Rows:
        cells = self._on_ranks(rows.x) if name.endswith(RANKS) else rows.x
        member: ZooClassifier = self.members_[name]
        if not self.schema_.categories and not member.schema_.categories:
            own = pd.Index(self.schema_.features).get_indexer(pd.Index(member.schema_.features))
            coded = member.schema_.rows_of(cells[:, own])
        else:
            with quietly():
                coded = member.encode(self.schema_.frame(cells))[0]
        return member.schema_.withholding(coded, rows.withheld, self.schema_.features)

    def _frame(self, X: Any) -> pd.DataFrame:
        rows, index = self.encode(X)
        return self.schema_.frame(rows.x, index)

    def _heaviest(self) -> list[str]:
        """The members that saw the features as they are, generative ones first, then by weight."""
        check_is_fitted(self)
        names = [name for name in self.weights_.index if not name.endswith(RANKS)]
        return sorted(names, key=lambda name: not self.members_[name].models_features)

    def _regression(self, X: Any = None, y: Any = None) -> Correction:
        """The weights and the correction. A table, if one is given, must be the training table."""
        check_is_fitted(self)
        if self.correction_ is None:
            raise NotFittedError("This pool was saved before pools had a model of their own. Fit it again.")
        if X is not None and not self.correction_.has_evidence_on(X, y):
            raise InputError(
                "A pool has out-of-fold evidence only on its training table. Pass that, in order."
            )
        return self.correction_

    def _generative(self) -> GenerativeClassifier:
        for name in self._heaviest():
            member: GenerativeClassifier = self.members_[name]
            if member.models_features:
                return member
        raise InputError("No member of this pool is a generative model. Add one, such as 'gaussian'.")
