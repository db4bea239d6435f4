"""A classifier that holds draws of one model's parameters: judging them, and giving them to ArviZ."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from latentzoo.arrays import Floats
from latentzoo.estimators.base import ZooClassifier
from latentzoo.inference import diagnostics
from latentzoo.inference.advice import Advice
from latentzoo.inference.protocol import Aligns, Coords, Parameters, Posterior, Predictor, Scores
from latentzoo.inference.results import by_chain, change_units, named_draws
from latentzoo.memory import require_memory
from latentzoo.tables.labels import read_weights
from latentzoo.tables.rows import UNLABELLED, Data, Rows, spread_over_classes

_KEPT_LOG_LIKELIHOODS = 2_000_000
_WATCHED_CLASSES = 8


class HoldsDraws(ZooClassifier):
    """Predicts from one model and its draws, whichever engine made them.

    Attributes:
        classes_: The class labels, sorted.
        idata_: The draws for ArviZ, aligned across chains and in the user's units.
        raw_idata_: The same draws as the sampler made them.
        converged_: Whether `diagnose()` found nothing wrong. A fit that is only repeatable has not converged.
        n_iter_: EM's passes over the rows in its best run, or each chain's number of draws.
        thin_: The Gibbs sweeps between kept draws.
        history_: EM's objective at each pass once any hyperparameters are set; empty after sampling.
        schema_: The training table's columns, units and notices.
    """

    model_: Any
    posterior_: Posterior

    def log_likelihood(self, X: Any, y: Any) -> xr.Dataset:
        """Pointwise log likelihoods with dims (chain, draw, obs).

        `conditional` is log p(class | features). `joint` is what the model was fitted to: for a
        generative model log p(class, features), in the user's units.
        """
        check_is_fitted(self)
        rows, shape = self.labelled_rows(X, y), self.sample_shape()
        require_memory(32.0 * np.prod(shape) * len(rows), "log_likelihood", "Pass fewer rows at a time.")
        predictor = self._predictor()
        values = np.concatenate(
            self._by_block(rows, lambda part: self._pointwise(predictor(part), part)), axis=2
        )
        arrays = {
            name: (("chain", "draw", "obs"), part.reshape(*shape, -1))
            for name, part in zip(("joint", "conditional"), values, strict=True)
        }
        index = self.encode(X)[1].to_flat_index().to_numpy()
        return xr.Dataset(arrays, {"chain": np.arange(shape[0]), "draw": np.arange(shape[1]), "obs": index})

    @property
    def idata_(self) -> xr.DataTree:
        check_is_fitted(self)
        if not hasattr(self, "_cached_idata"):
            self._cached_idata = self._datatree(self.aligned_draws())
        return self._cached_idata

    @property
    def raw_idata_(self) -> xr.DataTree:
        check_is_fitted(self)
        return self._datatree(self.posterior_.draws)

    @property
    def history_(self) -> Floats:
        check_is_fitted(self)
        return self.posterior_.history

    def with_draws(self, draws: Posterior) -> Self:
        """A copy that predicts from these draws, which are on the standardised scale."""
        twin = copy.copy(self)
        twin.__dict__ = {name: value for name, value in vars(self).items() if not name.startswith("_cached")}
        twin.posterior_ = draws
        return twin

    def thinned(self, most: int) -> Self:
        return self.with_draws(Posterior(self.posterior_.thinned(most), chains=1))

    def stated_priors(self) -> dict[str, str]:
        return self.posterior_.stated_priors

    def was_fitted_to(self, X: Any, y: Any) -> bool:
        if not super().was_fitted_to(X, y):
            return False
        kept = getattr(self, "_cached_pointwise", {})
        if "joint" not in kept:
            return True
        # A small table's likelihoods are kept, and they tell even when only the labels were shuffled.
        found = self.log_likelihood(X, y)["joint"].sum("obs").to_numpy().ravel()
        return bool(np.allclose(found, kept["joint"].sum(axis=1), rtol=1e-4))

    def coords(self) -> Coords:
        """The labels along the dims of `idata_`."""
        classes, features = self.classes_.tolist(), self.schema_.axes
        return {"category": classes, "feature": features} | dict(self.model_.coords(classes, features))

    def labelled_rows(self, X: Any, y: Any, sample_weight: Any = None) -> Rows:
        """A new table with its labels, encoded as the training table was."""
        numbers = self.schema_.rows(X, y).y
        return replace(self.encode(X)[0], y=numbers, weight=read_weights(sample_weight, len(numbers)))

    def aligned_draws(self) -> Parameters:
        """The draws of `idata_`, on the standardised scale.

        A user's prior or variable along an arbitrary dim gives it a meaning, which aligning would undo.
        """
        model, posterior = self.model_, self.posterior_
        own = {dim for name, v in model.variables.items() if name in posterior.replaced for dim in v.dims}
        own |= set(() if posterior.added is None else posterior.added.dims)
        if isinstance(model, Aligns) and own.isdisjoint(model.arbitrary_dims):
            return model.align(posterior.draws)
        return posterior.draws

    def sample_shape(self) -> tuple[int, int]:
        return self.posterior_.chains, self.posterior_.size // self.posterior_.chains

    def __dir__(self) -> list[str]:
        # scikit-learn's notebook display reads every fitted attribute, and these take time to build.
        return [name for name in super().__dir__() if name not in ("idata_", "raw_idata_")]

    def _judge(self, posterior: Posterior, data: Data, advice: Advice | None = None) -> diagnostics.Diagnosis:
        """Take these draws, and give the verdict on them."""
        self.posterior_ = posterior
        self.n_iter_ = (
            posterior.learning_passes + len(posterior.history) or posterior.size // posterior.chains
        )
        if posterior.thin is not None:
            self.thin_ = posterior.thin
        self.__dict__.pop("_cached_idata", None)
        # Private, and so never saved: a row can be worked out from its log likelihood under many draws.
        self._cached_pointwise: dict[str, Floats] = {}
        if posterior.size == 1:
            self.diagnosis_ = diagnostics.diagnose_em(
                self.n_iter_ if len(posterior.history) else 0, posterior.stopped_early
            )
        else:
            self.diagnosis_ = self._diagnose_draws(data.sample, advice)
        self.converged_ = self.diagnosis_.converged
        return self.diagnosis_

    def _diagnose_draws(self, rows: Rows, advice: Advice | None) -> diagnostics.Diagnosis:
        posterior = self.posterior_
        watched = spread_over_classes(rows.y, diagnostics.MONITORED_ROWS)
        whole = len(rows) == self.schema_.n_rows and posterior.size * len(rows) <= _KEPT_LOG_LIKELIHOODS
        if rows.layout.has_probit:  # each row costs many times more
            watched, whole = spread_over_classes(rows.y, diagnostics.MONITORED_ROWS // 6), False
        if not whole:
            rows, watched = rows.take(watched), np.arange(len(watched))
        predictor = self._predictor()

        def watch(block: Rows) -> tuple[Floats, Floats]:
            scores = predictor(block)
            return self._pointwise(scores, block)[0], _likeliest(scores.probability[..., block.weight > 0])

        marked = replace(rows, weight=np.isin(np.arange(len(rows)), watched).astype(float))
        parts = zip(*self._by_block(marked, watch), strict=True)
        joint, probability = (np.concatenate(each, axis=-1) for each in parts)
        unseen = None
        if (new := self._unseen_rows(len(watched))) is not None:
            unseen = np.dstack(self._by_block(new, lambda block: _likeliest(predictor(block).probability)))
        if whole and not self.schema_.is_weighted:  # ArviZ would count each row once
            self._cached_pointwise = {"joint": joint}
        log_density = joint @ rows.weight
        self.posterior_ = replace(
            posterior, sample_stats=posterior.sample_stats | {"log_density": log_density}
        )
        divergences = int(np.sum(posterior.sample_stats.get("diverging", 0)))
        return diagnostics.diagnose_draws(
            probability, log_density, posterior.chains, divergences, runs=posterior.runs,
            unseen=unseen, advice=advice,
        )  # fmt: skip

    def _unseen_rows(self, n_watched: int) -> Rows | None:
        """Rows like new ones, for a model whose runs agree more on the rows that they were fitted to."""
        return None

    def _pointwise(self, scores: Scores, rows: Rows) -> Floats:
        """The joint and the conditional log likelihood, each (draw, row)."""
        truth = scores.probability[:, rows.y, np.arange(len(rows))]
        # Near certainty, only the other classes' probabilities keep their digits.
        others = np.einsum("skn,kn->sn", scores.probability, rows.y != np.arange(rows.n_classes)[:, None])
        conditional = np.log(np.maximum(truth, 1e-300))
        np.log1p(-others, out=conditional, where=others < 1e-3)
        conditional[:, rows.y == UNLABELLED] = 0.0
        if scores.log_density is None:
            return np.array([conditional, conditional])
        jacobian = 0.0 if self.takes_scores else self.schema_.log_slope(rows)
        return np.array([conditional + scores.log_density + jacobian, conditional])

    def _datatree(self, draws: Parameters) -> xr.DataTree:
        """The groups posterior, sample_stats and, where it was kept, log_likelihood."""
        posterior, variables, coords = self.posterior_, self.model_.variables, self.coords()
        draws = change_units(draws, variables, self.schema_.location, self.schema_.scale)
        stats = {name: ((), values.ravel()) for name, values in posterior.sample_stats.items()}
        pointwise = {name: (("obs",), v) for name, v in getattr(self, "_cached_pointwise", {}).items()}
        groups = {
            "posterior": named_draws(draws, variables, posterior.chains, coords).assign(
                posterior.added or {}
            ),
            "sample_stats": by_chain(stats, posterior.chains, {}),
            "log_likelihood": by_chain(pointwise, posterior.chains, getattr(self, "_cached_row_names", {})),
        }
        return xr.DataTree.from_dict({name: group for name, group in groups.items() if group})

    def _predictor(self) -> Predictor:
        predictor: Predictor = self.model_.predictor(self.posterior_.draws)
        return predictor


def _likeliest(probability: Floats) -> Floats:
    """(draw, class, row), with only each row's likeliest classes if there are many."""
    if probability.shape[1] <= _WATCHED_CLASSES:
        return probability
    best = np.argsort(-probability.mean(axis=0), axis=0)[:_WATCHED_CLASSES]
    return probability[:, best, np.arange(best.shape[1])]
