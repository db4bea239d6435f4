"""The predict interface that every classifier in the zoo shares."""

import functools
import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_choice, check_fraction, check_positive, interval_levels, read_seed
from latentzoo.arrays import Floats, Labels, Seed, evenly_spaced, row_quantiles
from latentzoo.errors import InputError
from latentzoo.estimators import effects
from latentzoo.estimators.describing import Described
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.inference.protocol import Predictor, Scores
from latentzoo.memory import require_memory
from latentzoo.parallel import checkpoint, parallel_map
from latentzoo.predictive import decisions, tabulation
from latentzoo.storage import netcdf
from latentzoo.tables import lazy
from latentzoo.tables.features import is_dask
from latentzoo.tables.labels import check_same_index, label_values, read_weights
from latentzoo.tables.rows import Rows
from latentzoo.tables.schema import Schema

_BLOCK_NUMBERS = 2_000_000  # draws x classes x rows that one worker holds at a time
_COSTLY_BLOCK_ROWS = 32  # so that even a short table is shared among the workers
_DONORS = 16


class ZooClassifier(ClassifierMixin, Described):
    """Turns draws of class probabilities into predictions, tables and decisions.

    A subclass sets `schema_` and `diagnosis_` in `fit`, and provides `sample_shape` and `_predictor`.
    A fit that fails or is interrupted leaves the classifier as it was.

    Three arguments recur. `class_prior` gives the class shares where the model is used, if they differ
    from those in training: `"uniform"`, a dict by label, or a sequence in the order of `classes_`.
    `loss` is a table of costs with a row for each true class and a column for each decision.
    `average="density"` averages the draws' joint densities before normalising, which is the exact
    posterior predictive; the default averages their probabilities, which is steadier.
    """

    diagnosis_: Diagnosis
    classes_: Labels

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in {"fit", "fit_from_draws"} & set(vars(cls)):
            setattr(cls, name, _all_or_nothing(vars(cls)[name]))

    def predict_proba(self, X: Any, *, class_prior: Any = None, average: str = "probability") -> Any:
        """Class probabilities (row, class): the mean of `predict_draws`."""
        check_choice("average", average, ("probability", "density"))
        if is_dask(X):
            return lazy.predict_array(self, "predict_proba", X, class_prior=class_prior, average=average)
        rows, _ = self.encode(X)
        return np.concatenate(self._map_blocks(rows, lambda scores: _average(scores, average).T, class_prior))

    def predict_log_proba(self, X: Any, *, class_prior: Any = None, average: str = "probability") -> Any:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X, class_prior=class_prior, average=average))

    def predict(
        self, X: Any, *, class_prior: Any = None, loss: Any = None, average: str = "probability"
    ) -> Any:
        """The most probable class of each row, or with `loss` the class of least expected cost."""
        if is_dask(X):
            return lazy.predict_array(self, "predict", X, class_prior=class_prior, loss=loss, average=average)
        probability = self.predict_proba(X, class_prior=class_prior, average=average)
        return self.classes_[self._utility(probability, loss).argmax(axis=-1)]

    def predict_draws(self, X: Any, *, class_prior: Any = None) -> xr.DataArray:
        """Class probabilities under every posterior draw, with dims (chain, draw, obs, label)."""
        rows, index = self.encode(X)
        chains, draws = self.sample_shape()
        require_memory(
            16.0 * chains * draws * len(rows) * len(self.classes_),
            f"predict_draws on {len(rows):,} rows",
            "Pass fewer rows, or use predict_table, which works in blocks.",
        )
        blocks = self._map_blocks(rows, lambda scores: scores.probability.transpose(0, 2, 1), class_prior)
        return xr.DataArray(
            np.concatenate(blocks, axis=1).reshape(chains, draws, len(rows), -1),
            dims=("chain", "draw", "obs", "label"),
            coords={
                "chain": np.arange(chains),
                "draw": np.arange(draws),
                "obs": index.to_flat_index().to_numpy(),
                "label": self.classes_,
            },
            name="probability",
        )

    def predict_table(
        self,
        X: Any,
        ci_prob: float = 0.9,
        *,
        class_prior: Any = None,
        loss: Any = None,
        average: str = "probability",
        novel_below: float = 0.01,
        intervals: str = "label",
    ) -> Any:
        """One row of results for each row of `X`, on its index.

        The columns are `label`; its `probability`, with the interval from `lower` to `upper`;
        `agreement`, the share of draws that choose that label; `runner_up`; `typicality`; `novel`, true
        where typicality is under `novel_below`; and `p_<class>` for each class. A point estimate has NaN
        for the interval and the agreement, and a model with no density has NaN for typicality.

        `intervals="all"` adds `lower_<class>` and `upper_<class>`. A probability is a mean, so a few draws
        far from the rest can pull it outside its interval; a notice then names the rows.
        """
        check_choice("intervals", intervals, ("label", "all"))
        check_choice("average", average, ("probability", "density"))
        check_fraction("novel_below", novel_below)
        check_is_fitted(self)
        levels, names = interval_levels(ci_prob), tabulation.class_columns(self.classes_, intervals)
        if is_dask(X):
            options = {"class_prior": class_prior, "loss": loss, "average": average, "intervals": intervals}
            return lazy.predict_frame(self, X, names, ci_prob=ci_prob, novel_below=novel_below, **options)

        def summarise(scores: Scores) -> Floats:
            mean = _average(scores, average).T
            ranking = np.argsort(-self._utility(mean, loss), axis=1, kind="stable")
            spread = np.full((len(mean), 3), np.nan)
            ends = np.full((len(mean), 2 * len(self.classes_) * (intervals == "all")), np.nan)
            if len(scores.probability) > 1:
                if ends.size:
                    ends = row_quantiles(scores.probability.T, levels).reshape(ends.shape)
                label = slice(None), ranking[:, 0], np.arange(len(mean))
                chosen, utility = scores.probability[label], self._utility(scores.probability.mT, loss).mT
                spread[:, :2] = row_quantiles(chosen.T, levels)
                spread[:, 2] = ((chosen if loss is None else utility[label]) == utility.max(axis=1)).mean(
                    axis=0
                )
            return np.hstack([ranking[:, :2], spread, mean, ends])

        rows, index = self.encode(X)
        summary = np.concatenate(self._map_blocks(rows, summarise, class_prior))
        label, runner_up = summary[:, :2].T.astype(int)
        typicality = self.typicality_of(rows)
        columns = {
            "label": self.classes_[label],
            "probability": summary[np.arange(len(rows)), 5 + label],
            "lower": summary[:, 2],
            "upper": summary[:, 3],
            "agreement": summary[:, 4],
            "runner_up": self.classes_[runner_up],
            "typicality": typicality,
            "novel": typicality < novel_below,
        }
        table = pd.DataFrame(columns | dict(zip(names, summary[:, 5:].T, strict=True)), index=index)
        if intervals == "all":
            tabulation.notice_skew(table, self.classes_)
        return table

    def decide(
        self,
        X: Any,
        *,
        loss: Any = None,
        abstain_cost: float | None = None,
        class_prior: Any = None,
        average: str = "probability",
    ) -> pd.DataFrame:
        """The Bayes decision for each row, with the option of making none.

        The columns are `decision` (None where abstaining is cheaper), `abstain`, the best `label` either
        way, and that label's `expected_loss`. With the default loss of 1 for a mistake,
        `abstain_cost=0.1` abstains unless the label's probability is at least 0.9.
        """
        if abstain_cost is not None:
            check_positive("abstain_cost", abstain_cost, zero=True)
        check_choice("average", average, ("probability", "density"))
        rows, index = self.encode(X)
        probability = np.hstack(self._map_blocks(rows, lambda s: _average(s, average), class_prior)).T
        risk = probability @ decisions.read_loss(loss, self.classes_)
        label, expected = self.classes_[risk.argmin(axis=1)], risk.min(axis=1)
        abstain = expected > (np.inf if abstain_cost is None else abstain_cost)
        decision = pd.Series(np.where(abstain, None, label.astype(object)), index, dtype=object)  # type: ignore[call-overload]
        return decision.to_frame("decision").assign(abstain=abstain, label=label, expected_loss=expected)

    def estimate_class_shares(self, X: Any, ci_prob: float = 0.9, *, random_state: Seed = 0) -> pd.DataFrame:
        """The class shares in the population that an unlabelled batch came from, with intervals.

        It assumes that each class looks as it did in training, and only the shares have changed.
        The `share` column can be passed as `class_prior`.
        """
        levels, rng = interval_levels(ci_prob), read_seed(random_state)
        rows, _ = self.encode(X)
        total = int(np.prod(self.sample_shape()))
        n_draws = int(np.clip(_BLOCK_NUMBERS // (4 * len(rows) * len(self.classes_)), 8, 200))
        require_memory(
            40.0 * n_draws * len(rows) * len(self.classes_),
            f"estimate_class_shares on {len(rows):,} rows",
            "Pass a random sample of the rows.",
        )
        chosen = evenly_spaced(total, n_draws)
        likelihood = np.concatenate(
            self._map_blocks(rows, lambda s: s.probability[chosen], "uniform"), axis=2
        )
        likelihood = np.repeat(likelihood, max(1, min(n_draws, 20) // len(chosen)), axis=0)
        shares = decisions.sample_class_shares(likelihood, rng)
        lower, upper = np.quantile(shares, levels, axis=0)
        return pd.DataFrame(
            {"share": shares.mean(axis=0), "lower": lower, "upper": upper},
            index=pd.Index(self.classes_, name="label"),
        )

    def effects(
        self, X: Any, features: Any = None, *, ci_prob: float = 0.9, max_rows: int = 500
    ) -> pd.DataFrame:
        """The average change in each class's probability when a feature goes from one value to another.

        Every row of `X` is given each value in turn, with its other cells unchanged. A number goes from its
        10th to its 90th percentile, and a category from its first level to each other one. These are
        associations under the model: they say what an intervention would do only if the study was built to.

        Args:
            X: The rows to average over.
            features: A name or a list of names; or a dict of each one's values, with the reference first.
            ci_prob: The probability in the interval. A point estimate has none.
            max_rows: Of more rows than this a sample is taken, and the intervals allow for that.

        Returns:
            A row for each `feature`, `reference`, `value` and class `label`, with the `effect`, `lower` and
            `upper`. `unfamiliar` is about the share of the changed rows that are `novel`. Where that is
            high, the feature seldom changes alone, and the effect is an extrapolation.
        """
        return effects.effects(self, X, features, ci_prob, max_rows)

    def effect_curves(
        self, X: Any, features: Any = None, *, n_points: int = 15, ci_prob: float = 0.9, max_rows: int = 500
    ) -> pd.DataFrame:
        """Each `label`'s mean `probability`, with `lower` and `upper`, at each `value` of a `feature`.

        A number gets `n_points` values across the central 95% of its cells. The rest is as in `effects`.
        """
        return effects.effect_curves(self, X, features, n_points, ci_prob, max_rows)

    def importance(
        self,
        X: Any,
        y: Any,
        features: Any = None,
        *,
        cv: Any = None,
        groups: Any = None,
        ci_prob: float = 0.9,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """How much the log loss of held-out rows rises when a feature is not known.

        Features that repeat one another each show little, so related ones are also left out together.

        Args:
            X: The training table, which is cross-validated; or new rows, on which this fit is scored.
            y: Their labels.
            features: A list of names and of lists of names, or a dict of such lists. By default each
                feature, and each cluster of features with an association of 0.6 or more.
            cv: As in `held_out`. If it is given, the table is always cross-validated.
            groups: A group for each row. Groups are held out whole, and are the units of the intervals.
            ci_prob: The probability in the interval, which shows the luck of which rows were sampled.
            random_state: Seeds the folds, and the classifier if it has no seed of its own.

        Returns:
            The `importance` in nats with its `lower` and `upper` end, and `n_features`; the largest first.
        """
        from latentzoo.evaluation.importance import importance

        return importance(self, X, y, features, cv, groups, ci_prob, random_state)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, over the rows that have a label."""
        check_same_index(X, y, "y")
        check_same_index(X, sample_weight, "sample_weight")
        predicted = np.asarray(self.predict(X))
        truth, known = label_values(y, len(predicted))
        weight = read_weights(sample_weight, len(predicted))[known]
        if not weight.any():
            raise InputError("y has no labelled rows to score.")
        first, classes = truth[known][:1].tolist()[0], self.classes_.tolist()
        if isinstance(first, str) != isinstance(classes[0], str):
            raise InputError(f"y has labels such as {first!r}, but the classes are {classes}.")
        return float(np.average(predicted[known] == truth[known], weights=weight))

    def diagnose(self) -> Diagnosis:
        """Whether the fit converged, with a verdict in plain words."""
        check_is_fitted(self)
        return self.diagnosis_

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one NetCDF file, which `latentzoo.load` opens."""
        check_is_fitted(self)
        netcdf.save(self, path)

    def to_idata(self, X: Any, y: Any, *, prior_draws: int = 500, random_state: Seed = None) -> xr.DataTree:
        """Refused, except by a classifier that is one PyMC model."""
        raise InputError(
            f"{type(self).__name__} is not one PyMC model, so it has no draws for ArviZ's workflow. "
            "Use predict_draws, or to_idata of a model such as GaussianClassifier."
        )

    # What a classifier that holds others asks of them.

    def encode(self, X: Any) -> tuple[Rows, pd.Index]:
        """A new table as the rows that `predictor` takes, and its index."""
        check_is_fitted(self)
        return self.schema_.encode(X, type(self).__name__)

    def sample_shape(self) -> tuple[int, int]:
        """The number of chains, and of draws in each."""
        raise NotImplementedError

    def block_rows(self) -> int:
        """How many rows' probabilities under every draw to hold at a time."""
        return int(np.clip(_BLOCK_NUMBERS // (np.prod(self.sample_shape()) * len(self.classes_)), 32, 4096))

    def thinned(self, most: int) -> Self:
        """A copy that predicts from at most so many of the draws, and is good for nothing else."""
        return self

    def predict_without(self, X: Any, unknown: list[list[Any]]) -> Floats:
        """Probabilities (set, row, class) when the features in each set are not known.

        Without a model of the features, their cells are borrowed from other rows, and the results averaged.
        """
        cells, rng = self.feature_table(X).cells.reset_index(drop=True), np.random.default_rng(0)
        rows = cells.iloc[np.tile(cells.index, _DONORS)].reset_index(drop=True)
        donors = rows.iloc[rng.permutation(len(rows))].reset_index(drop=True)
        results = []
        for names in unknown:
            mixed = pd.DataFrame({name: (donors if name in names else rows)[name] for name in rows})
            results.append(self.predict_proba(mixed).reshape(_DONORS, len(cells), -1).mean(axis=0))
        return np.array(results)

    def predictor(self, class_prior: Floats | None = None) -> Predictor:
        """A function from encoded rows to their scores under every draw, and under these class shares."""
        return self._predictor() if class_prior is None else self._predictor_under(class_prior)

    def typicality_of(self, rows: Rows) -> Floats:
        """The typicality of encoded rows; NaN where the model cannot judge it."""
        return np.full(len(rows), np.nan)

    def _keep_arguments(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` untouched, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _predictor(self) -> Predictor:
        raise NotImplementedError

    def _predictor_under(self, class_prior: Floats) -> Predictor:
        """A model that has shares of its own replaces them exactly."""
        predictor, trained = self._predictor(), self._trained_shares()
        return lambda rows: Scores(decisions.shift_prior(predictor(rows).probability, trained, class_prior))

    def _trained_shares(self) -> Floats:
        """The class shares that `_predictor` assumes."""
        return self.schema_.class_shares

    def _class_prior(self, given: Any = None) -> Floats | None:
        """The shares to predict under: those given, or else the classifier's own, if there are any."""
        given = getattr(self, "class_prior", None) if given is None else given
        return None if given is None else decisions.read_class_prior(given, self.classes_)

    def _start_fit(self, schema: Schema) -> None:
        """Forget any earlier fit, and take on the new table's columns and classes."""
        for name in [name for name in vars(self) if name.endswith("_") or name.startswith("_cached")]:
            delattr(self, name)
        self.schema_, self.classes_, self.n_features_in_ = schema, schema.classes, len(schema.columns)
        if schema.named:
            self.feature_names_in_ = np.array(schema.columns, dtype=object)
        self._class_prior()  # refused now, not at the first prediction

    def _map_blocks[T](self, rows: Rows, reduce: Callable[[Scores], T], class_prior: Any = None) -> list[T]:
        """`reduce` of each block's scores, so that draws x rows x classes is never held at once."""
        predictor = self.predictor(self._class_prior(class_prior))
        return self._by_block(rows, lambda block: reduce(predictor(block)))

    def _by_block[T](self, rows: Rows, function: Callable[[Rows], T]) -> list[T]:
        size = min(self.block_rows(), _COSTLY_BLOCK_ROWS) if rows.layout.has_probit else self.block_rows()

        def run(start: int) -> T:
            checkpoint()
            return function(rows.take(slice(start, start + size)))

        return parallel_map(run, range(0, len(rows), size), getattr(self, "n_jobs", 1))

    def _utility(self, probability: Floats, loss: Any) -> Floats:
        return probability if loss is None else -probability @ decisions.read_loss(loss, self.classes_)


def _all_or_nothing(fit: Callable[..., Any]) -> Callable[..., Any]:
    """A `fit` that puts the earlier attributes back if it does not finish."""

    @functools.wraps(fit)
    def guarded(self: ZooClassifier, *arguments: Any, **options: Any) -> Any:
        earlier = dict(vars(self))
        try:
            return fit(self, *arguments, **options)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(earlier)
            raise

    return guarded


def _average(scores: Scores, average: str) -> Floats:
    """(class, row)."""
    if average == "probability":
        return np.asarray(scores.probability.mean(axis=0))
    if scores.log_density is None:
        raise InputError('This model has no density for the features to average. Use average="probability".')
    return np.asarray(np.einsum("sn,skn->kn", softmax(scores.log_density, axis=0), scores.probability))
