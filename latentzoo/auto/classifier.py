"""One call to a good classifier: a pool of the zoo's models."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_choice, read_seed
from latentzoo.arrays import Bools, Floats, Seed
from latentzoo.auto.members import RANKS, fit_member, fold_probability, read_candidates
from latentzoo.auto.pool import Pool, PoolPrior, floored_log, spread_around
from latentzoo.auto.ranks import NormalScores
from latentzoo.errors import InputError, quietly, warn
from latentzoo.estimators.describing import Part
from latentzoo.estimators.explaining import Explaining, Imputed, summarise
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.evaluation.folds import Labelled, make_folds
from latentzoo.inference.diagnostics import MONITORED_ROWS, Diagnosis, diagnose_draws
from latentzoo.inference.protocol import Predictor, Scores
from latentzoo.inference.settings import Settings
from latentzoo.metrics import row_losses
from latentzoo.parallel import parallel_map, progress
from latentzoo.predictive.decisions import shift_prior
from latentzoo.storage.registry import storable
from latentzoo.tables.folds import Split
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.labels import label_values
from latentzoo.tables.rows import UNLABELLED, Rows, spread_over_classes
from latentzoo.tables.training import Reading, read_training

_ENOUGH_HELD_OUT = 1500


@storable("AutoClassifier")
class AutoClassifier(Explaining):
    """A weighted pool of the zoo's models, with the weights learnt from out-of-fold predictions.

    ```text
    p(k | x) is proportional to share_k prod_m (p_m(k | x) / share_k) ^ w_m,    w_m >= 0
    ```

    Each draw has its own weights, and the posterior noise of one member, picked in proportion to them. The
    members saw the same rows, so their errors are taken to move together rather than to cancel.

    Args:
        candidates: A dict or a list of the zoo's classifiers or their short names. None takes LDA, Student-t
            versions of the pooled Gaussian model, the hierarchical mixture and MDA, and localized LDA.
        cv: A number of stratified folds, a scikit-learn splitter, or a list of (training, test) positions.
            Given a number, a large table uses only as many of its folds as hold out 1,500 rows.
        ranks: Whether each candidate also enters on the normal scores of the numeric features, if those
            are most of the columns. One with `priors` or `kinds` by column does not, since those speak of the
            table's own cells.
        kinds: As in `LatentClassifier`, but the columns that a dict leaves out are "auto". It holds for every
            candidate that has neither `kinds` nor `priors` of its own.
        inference: "gibbs", or "em" for point estimates of the weights and of every candidate.
        prior: A `PoolPrior`, or None for the default one.
        class_prior: The class shares to predict under, if not those of the training rows.
        chains: The number of chains for the weights.
        draws: The draws kept from each chain.
        tune: The draws that each chain makes and discards first.
        random_state: The seed. One seed gives one result, whatever `n_jobs` is.
        n_jobs: Threads for the members' fits and for prediction; -1 for all cores.
        progressbar: Whether to show progress. None shows it on a terminal.

    Attributes:
        members_: The fitted members by name. Those "on ranks" were fitted to normal scores.
        weights_: Each member's weight with its 90% interval, and its own out-of-fold log loss.
        failures_: The error of each candidate that could not be fitted.
    """

    is_pool = True
    prior_type = PoolPrior

    candidates: Any
    cv: Any
    ranks: bool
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
        rng, candidates = read_seed(self.random_state), read_candidates(self.candidates, self.inference)
        reading = Reading("cells", self.kinds, rest="auto")
        schema, rows = read_training(X, y, sample_weight, standardize=False, reading=reading)
        splits = self._splits(rows, rng, sample_weight)
        self._start_fit(schema)
        self.normal_scores_ = (
            NormalScores.of(rows.x, rows.weight) if self.ranks and self._ranked().mean() > 0.5 else None
        )
        entries = {
            name + suffix: model
            for suffix in ("", RANKS)[: 1 + (self.normal_scores_ is not None)]
            for name, model in candidates.items()
            if not (suffix and _speaks_of_the_cells(model))
        }
        held_out = self._fit_members(entries, rows, splits, int(rng.integers(2**31)))

        tested = rows.take(np.concatenate([test for _, test in splits]))
        evidence = floored_log(held_out) - self._log_share()[:, None]
        pool = Pool(evidence, self._log_share(), tested.y, tested.weight, self.prior_in_use().spread)
        point = self.inference == "em"
        self.weight_draws_ = (
            pool.mode()[None] if point else pool.sample(rng, self.chains, self.draws, self.tune)
        )
        self.sample_shape_ = (1, 1) if point else (int(self.chains), int(self.draws))
        ladder = np.cumsum(self.weight_draws_, axis=1)
        self.noise_from_ = (rng.random((len(ladder), 1)) * ladder[:, -1:] > ladder).sum(axis=1)
        losses = [row_losses(probability.T, tested.y) for probability in held_out]
        self.weights_ = (
            pd.DataFrame(summarise(self.weight_draws_, [0.05, 0.95]).T, columns=["weight", "lower", "upper"])
            .set_axis(pd.Index(list(self.members_), name="member"))
            .assign(log_loss=np.average(losses, axis=1, weights=tested.weight))
            .sort_values("weight", ascending=False, kind="stable")
        )
        self.diagnosis_ = self._diagnose(rows, pool)
        self.converged_ = self.diagnosis_.converged
        if not self.converged_:
            warn(self.diagnosis_.verdict, ConvergenceWarning)
        return self

    def typicality(self, X: Any) -> Floats:
        """As judged by the heaviest generative member."""
        return self.typicality_of(self.encode(X)[0])

    def simulate(self, n_samples: int = 100, *, random_state: Seed = None) -> tuple[pd.DataFrame, pd.Series]:
        """New rows and their labels from the heaviest generative member."""
        table, labels = self._generative().simulate(n_samples, random_state=random_state)
        cells = self.schema_.select(table.reindex(columns=self.schema_.features)).values
        return self.schema_.restore(self.schema_.rows_of(cells)), labels

    def impute(self, X: Any, y: Any = None, ci_prob: float = 0.9) -> Imputed:
        """The missing cells, by the heaviest generative member."""
        return self._generative().impute(self._frame(X), y, ci_prob)

    def to_pymc(
        self, X: Any, y: Any, sample_weight: Any = None, *, latents: bool = False, predictive: bool = False
    ) -> Any:
        """The PyMC model of the heaviest generative member. The others are in `members_`."""
        if predictive:
            raise InputError(
                "A pool's probabilities are not those of any one graph. Ask one of its members_."
            )
        return self._generative().to_pymc(self._frame(X), y, sample_weight, latents=latents)

    def parts(self, X: Any) -> list[Part]:
        table = self._frame(X)
        return [
            Part(f"the member {name}", self.members_[name], None if name.endswith(RANKS) else table)
            for name in self.weights_.index
        ]

    def with_scaled_prior(self, factor: float) -> Self:
        candidates = {
            name: clone(model) for name, model in read_candidates(self.candidates, self.inference).items()
        }
        for name in candidates.keys() & self.members_.keys():
            if (own := self.members_[name].prior_in_use()) is not None:
                candidates[name].set_params(prior=own.scaled(factor))
        copy: Self = clone(self).set_params(prior=self.prior_in_use().scaled(factor), candidates=candidates)
        return copy

    def was_fitted_to(self, X: Any, y: Any) -> bool:
        # The pool works in raw units, so only its members know the columns' means.
        return super().was_fitted_to(X, y) and all(
            part.model.was_fitted_to(part.X, label_values(y, len(part.X))[0])
            for part in self.parts(X)
            if part.X is not None
        )

    def sample_shape(self) -> tuple[int, int]:
        return self.sample_shape_

    def typicality_of(self, rows: Rows) -> Floats:
        name = next(iter(self._heaviest() or self.members_))
        return np.asarray(self.members_[name].typicality_of(self._as_seen_by(name, rows)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_arguments(self) -> None:
        if isinstance(self.inference, str) and self.inference == "nuts":
            raise InputError(
                'A pool has no single PyMC model. Give inference="nuts" to the candidates instead.'
            )
        check_choice("inference", self.inference, ("gibbs", "em"))
        if not (self.prior is None or isinstance(self.prior, PoolPrior)):
            raise InputError(f"prior must be None or a PoolPrior, not {self.prior!r}.")
        if not isinstance(self.ranks, bool):
            raise InputError(f"ranks must be True or False, not {self.ranks!r}.")
        Settings.of(self)

    def _splits(self, rows: Rows, rng: np.random.Generator, sample_weight: Any) -> list[Split]:
        # The user's folds count every row of X, while `rows` lacks those of weight zero.
        kept = np.ones(len(rows), bool) if sample_weight is None else np.asarray(sample_weight, float) > 0
        numbers, position = np.full(len(kept), UNLABELLED), np.cumsum(kept) - 1
        numbers[kept] = rows.y
        table = Labelled(None, pd.RangeIndex(len(kept)), np.arange(rows.n_classes), numbers, None)
        splits = make_folds(table, self.cv, None, rng).splits
        splits = [(position[train[kept[train]]], position[test]) for train, test in splits]
        if isinstance(self.cv, int):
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
            try:
                if split is None:
                    return fit_member(entries[name], schema, seen, own, seed, in_fold=False)
                member = fit_member(entries[name], schema, seen.take(split[0]), own, seed, in_fold=True)
                return fold_probability(member, schema, seen.x[split[1]])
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

    def _diagnose(self, rows: Rows, pool: Pool) -> Diagnosis:
        if self.inference == "em":
            diagnosis = Diagnosis(
                True, "Converged: the weights are at their mode. A point estimate gives no intervals."
            )
        else:
            scores = self._predictor()(rows.take(spread_over_classes(rows.y, MONITORED_ROWS // 2)))
            density = np.array(
                [pool.likelihood(weights) + pool.prior(weights)[0] for weights in self.weight_draws_]
            )
            diagnosis = diagnose_draws(scores.probability, density, self.chains)
        unsettled = [name for name, member in self.members_.items() if not member.converged_]
        if not unsettled:
            return diagnosis
        share = self.weights_.loc[unsettled, "weight"].sum() / self.weights_["weight"].sum()
        note = (
            f" This judges the pool alone. {len(unsettled)} of its {len(self.members_)} members, with "
            f"{share:.0%} of the weight, have not converged in their own short runs; the weights allow for "
            "that, as they were learnt from held-out predictions of such runs."
        )
        return replace(diagnosis, verdict=diagnosis.verdict + note)

    def _log_share(self) -> Floats:
        return np.log(self._trained_shares())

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
        weights, log_share = self.weight_draws_, self._log_share()[:, None]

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
            evidence[..., np.isnan(rows.x).all(axis=1)] = 0
            probability = softmax(np.tensordot(weights, evidence, 1) + log_share, axis=1)
            if len(weights) == 1:
                return Scores(probability)
            return Scores(spread_around(probability, weights.sum(axis=1)[:, None, None] * deviation))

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
        cells, member = self._on_ranks(rows.x) if name.endswith(RANKS) else rows.x, self.members_[name]
        if not self.schema_.categories and not member.schema_.categories:
            return member.schema_.rows_of(cells[:, member.schema_.kept])  # type: ignore[no-any-return]
        with quietly():
            return member.encode(self.schema_.frame(cells))[0]  # type: ignore[no-any-return]

    def _frame(self, X: Any) -> pd.DataFrame:
        rows, index = self.encode(X)
        return self.schema_.frame(rows.x, index)

    def _heaviest(self) -> list[str]:
        """The members that saw the features as they are, generative ones first, then by weight."""
        check_is_fitted(self)
        names = [name for name in self.weights_.index if not name.endswith(RANKS)]
        return sorted(names, key=lambda name: not self.members_[name].models_features)

    def _generative(self) -> GenerativeClassifier:
        for name in self._heaviest():
            member: GenerativeClassifier = self.members_[name]
            if member.models_features:
                return member
        raise InputError("No member of this pool is a generative model. Add one, such as 'gaussian'.")


def _speaks_of_the_cells(model: Any) -> bool:
    return bool(getattr(model, "priors", None)) or isinstance(getattr(model, "kinds", None), Mapping)
