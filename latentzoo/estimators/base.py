"""The interface that every classifier shares. An estimator holds arguments, and passes calls on."""

import os
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

import latentzoo
from latentzoo.arguments import check_choice, check_fraction
from latentzoo.arrays import Floats, Labels, Seed
from latentzoo.errors import InputError
from latentzoo.evaluation.importance import importance
from latentzoo.fitting.fit import Fit, Spec
from latentzoo.fitting.foreign import ForeignSpec, fit_of, spec_of
from latentzoo.fitting.pool.candidates import Candidate
from latentzoo.fitting.specs.own import OwnSpec
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.metrics.gathering import gathered
from latentzoo.predictive import tabulation
from latentzoo.predictive.typicality import NOVEL_BELOW
from latentzoo.queries import effects, explaining, predictions
from latentzoo.queries.describing import as_html
from latentzoo.queries.estimate import Estimate
from latentzoo.queries.summaries.dispatch import summary
from latentzoo.storage import netcdf
from latentzoo.tables import lazy
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.distributed import Partitioned
from latentzoo.tables.features import is_dask
from latentzoo.tables.labels import check_same_index, label_values, read_weights


def _takes_gaps(self: "Classifier") -> bool:
    return self._spec_type.takes_gaps


class Classifier(ClassifierMixin, BaseEstimator):
    """Class probabilities with their uncertainty, as predictions, tables and decisions.

    Three arguments recur. `class_prior` gives the class shares where the model is used, if they differ
    from those in training: `"uniform"`, a dict by label, or a sequence in the order of `classes_`.
    `loss` is a table of costs with a row for each true class and a column for each decision. If the labels
    have an order of their own that is not the sorted one, both must be labelled.
    `average="density"` averages the draws' joint densities before normalising, which is the exact
    posterior predictive; the default averages their probabilities, which is steadier.

    Attributes:
        classes_: The class labels, sorted, as scikit-learn needs. Tables and plots follow `schema_.classes`,
            which keeps the order of an ordered label.
        kinds_: The kind of each column that the fit uses.
        converged_: Whether `diagnose()` found nothing wrong. A fit that is only repeatable has not converged.
        schema_: The training table's columns, units and notices.
        fit_: All that was learnt, as one frozen value. Its parts may change between releases.
    """

    _spec_type: ClassVar[type[Spec]]
    __metadata_request__fit: ClassVar = {"groups": True}  # as a splitter does: ignoring them is never right

    classes_: Labels

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the classifier. A fit that fails or is interrupted leaves it as it was.

        Args:
            X: The features.
            y: The labels, with None or NaN where there is none. An ordered category keeps its order.
            sample_weight: Counts, where 2 is the row seen twice; or sampling weights, which count as their
                effective size at most.
            groups: A group for each row, such as the patient. Whatever the fit chooses by holding rows out,
                it chooses by holding out whole groups. By default they come from an identifier that
                repeats, or from many small sites. False says that the rows are independent.
        """
        spec = spec_of(self)
        if is_dask(X) and spec.takes_dask:
            return self._hold(spec.fit(Partitioned(X, y, sample_weight, groups)))  # type: ignore[arg-type]
        data = Dataset.read(X, y, sample_weight, groups, declared=spec.declared)
        return self._hold(replace(spec.fit(data), design=data.design))

    def predict_proba(self, X: Any, *, class_prior: Any = None, average: str = "probability") -> Any:
        """Class probabilities (row, class) in the order of `classes_`: the mean of `predict_draws`."""
        if is_dask(X):
            check_choice("average", average, predictions.AVERAGES)
            return lazy.predict_array(self, "predict_proba", X, class_prior=class_prior, average=average)
        fit = self._fit
        return predictions.probabilities(fit, X, class_prior, average)[0].take(fit.classes.argsort(), axis=1)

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
        classes = self.fit_.classes
        in_order = probability[:, np.searchsorted(self.classes_, classes)]
        return classes[predictions.utility(self.fit_, in_order, loss).argmax(axis=-1)]

    def predict_draws(self, X: Any, *, class_prior: Any = None) -> xr.DataArray:
        """Class probabilities under every posterior draw, with dims (chain, draw, obs, label)."""
        return predictions.draws(self._fit, X, class_prior)

    def predict_table(
        self,
        X: Any,
        ci_prob: float = 0.9,
        *,
        class_prior: Any = None,
        loss: Any = None,
        average: str = "probability",
        novel_below: float = NOVEL_BELOW,
        intervals: str = "label",
    ) -> Any:
        """One row of results for each row of `X`, on its index.

        The columns are `label`; its `probability`, with the interval from `lower` to `upper`;
        `agreement`, the share of draws that choose that label; `runner_up`; `typicality`; `novel`, true
        where typicality is under `novel_below`; and `p_<class>` for each class. A point estimate has NaN
        for the interval and the agreement, and a calibrator has NaN for typicality.

        `intervals="all"` adds `lower_<class>` and `upper_<class>`. A probability is a mean, so a few draws
        far from the rest can pull it outside its interval; a notice then names the rows.
        """
        check_choice("intervals", intervals, ("label", "all"))
        check_choice("average", average, predictions.AVERAGES)
        check_fraction("novel_below", novel_below)
        check_fraction("ci_prob", ci_prob)
        fit, options = self._fit, {"class_prior": class_prior, "loss": loss, "average": average}
        options |= {"ci_prob": ci_prob, "novel_below": novel_below, "intervals": intervals}
        if is_dask(X):
            return lazy.predict_frame(self, X, tabulation.class_columns(fit.classes, intervals), **options)
        return predictions.table(fit, X, **options)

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
        return predictions.decide(self._fit, X, loss, abstain_cost, class_prior, average)

    def estimate_class_shares(self, X: Any, ci_prob: float = 0.9, *, random_state: Seed = 0) -> pd.DataFrame:
        """The class shares in the population that an unlabelled batch came from, with intervals.

        It assumes that each class looks as it did in training, and only the shares have changed.
        The `share` column can be passed as `class_prior`.
        """
        return predictions.class_shares(self._fit, X, ci_prob, random_state)

    def effects(
        self,
        X: Any,
        features: Any = None,
        *,
        by: Any = None,
        scale: str = "difference",
        sample_weight: Any = None,
        ci_prob: float = 0.9,
        max_rows: int = 500,
    ) -> pd.DataFrame:
        """The average change in each class's probability when a feature goes from one value to another.

        Every row of `X` is given each value in turn, with its other cells unchanged. A number goes from its
        10th to its 90th percentile, and a category from its first level to each other one. So does a number
        with up to 10 values that are whole or that repeat, from its lowest. These are associations under the
        model: they say what an intervention would do only if the study was built to.

        Args:
            X: The rows to average over.
            features: A name or a list of names; or a dict of each one's values, with the reference first.
            by: A column of `X`, which need not be a feature. Each of its subgroups is averaged over its own
                rows, and further rows of the result set each subgroup against the first.
            scale: The "difference", "ratio" or "odds_ratio" of the two mean probabilities, draw by draw.
            sample_weight: A weight for each row of `X`, in the average and the percentiles.
            ci_prob: The probability in the interval. A point estimate has none.
            max_rows: Of more rows than this in a subgroup a sample is taken, and the intervals allow for it.

        Returns:
            A row for each `feature`, `reference`, `value`, subgroup and class `label`, with the `effect`,
            `lower`, `upper`, and `p_positive`: the probability that it is above 0, or above 1 for a ratio.
            `unfamiliar` is about the share of the changed rows that are `novel`. Where that is high, the
            feature seldom changes alone, and the effect is an extrapolation.
        """
        trial = effects.Trial.of(self._fit, X, sample_weight, ci_prob, max_rows)
        return effects.effects(trial, features, scale, by)

    def effect_curves(
        self,
        X: Any,
        features: Any = None,
        *,
        n_points: int = 15,
        sample_weight: Any = None,
        ci_prob: float = 0.9,
        max_rows: int = 500,
    ) -> pd.DataFrame:
        """Each `label`'s mean `probability`, with `lower` and `upper`, at each `value` of a `feature`.

        A number gets `n_points` values across the central 95% of its cells. The rest is as in `effects`.
        """
        return effects.effect_curves(
            effects.Trial.of(self._fit, X, sample_weight, ci_prob, max_rows), features, n_points
        )

    def importance(
        self,
        X: Any,
        y: Any,
        features: Any = None,
        *,
        cv: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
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
            sample_weight: A weight for each row. Like `groups`, it is by default the fit's own.
            ci_prob: The probability in the interval, which shows the luck of which rows were sampled.
            random_state: Seeds the folds, and the classifier if it has no seed of its own.

        Returns:
            The `importance` in nats with its `lower` and `upper` end, and `n_features`; the largest first.
        """
        design = {"sample_weight": sample_weight, "groups": groups}
        return importance(self._fit, X, y, features, cv, design, ci_prob, random_state)

    @available_if(_takes_gaps)
    def explain(self, X: Any, label: Any = None, ci_prob: float = 0.9) -> Estimate:
        """For each row and feature: the probability of `label`, less the same with that feature unknown.

        `label` is one class or one for each row, and a row without one takes its predicted class. A positive
        value means that the feature speaks for the label. Features that repeat one another's information
        each show little. A category is one feature, however many levels it has.
        """
        return explaining.explain(self._fit, X, label, ci_prob)

    @available_if(_takes_gaps)
    def typicality(self, X: Any) -> Floats:
        """For each row, the share of held-out training rows that lie at least as far out.

        It is uniform between 0 and 1 for rows like those in training, and near 0 for one unlike any class.
        A generative model judges by the distance from its components, a regression by the Mahalanobis
        distance, localized LDA by the nearest training rows, and a pool by its heaviest generative member.
        """
        return self._fit.typicality_of(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`, over the rows that have a label."""
        rows = X.iloc[:, :0] if hasattr(X, "iloc") and np.ndim(X) == 2 else None  # for their index
        predicted, rows, y, sample_weight = gathered(self.predict(X), rows, y, sample_weight)
        check_same_index(rows, y, "y")
        check_same_index(rows, sample_weight, "sample_weight")
        truth, known = label_values(y, len(predicted), self.classes_)
        weight = read_weights(sample_weight, len(predicted))[known]
        if not weight.any():
            raise InputError("y has no labelled rows to score.")
        first, classes = truth[known][:1].tolist()[0], self.classes_.tolist()
        if isinstance(first, str) != isinstance(classes[0], str):
            raise InputError(f"y has labels such as {first!r}, but the classes are {classes}.")
        return float(np.average(predicted[known] == truth[known], weights=weight))

    def summary(self, ci_prob: float = 0.9) -> pd.DataFrame:
        """The parameters that a paper would print, in the user's units.

        Each row has its `kind`, its `estimate` (the posterior mean), `sd`, `lower` and `upper`, and where
        they apply its class `label`, `component`, `feature` and `detail`. `chains_agree` says whether its
        own `r_hat` is at most 1.05, since `diagnose` judges only the class probabilities.
        """
        return summary(self._fit, ci_prob)

    def diagnose(self) -> Diagnosis:
        """Whether the fit converged, with a verdict in plain words."""
        return self._fit.diagnosis

    def save(self, path: str | os.PathLike[str], *, trusted: Iterable[Any] = ()) -> None:
        """Write the fitted model to one NetCDF file, which `latentzoo.load` opens.

        `trusted` lists the classes and functions in a wrapped estimator that are not trusted by default,
        such as your own. Only their names are saved, and `load` needs the same list.
        """
        check_is_fitted(self)
        netcdf.save(self, path, trusted)

    def to_idata(self, X: Any, y: Any, *, prior_draws: int = 500, random_state: Seed = None) -> xr.DataTree:
        """Refused, except by a classifier that is one PyMC model."""
        raise InputError(
            f"{type(self).__name__} is not one PyMC model, so it has no draws for ArviZ's workflow. "
            "Use predict_draws, or to_idata of a model such as GaussianClassifier."
        )

    @property
    def _fit(self) -> Fit:
        check_is_fitted(self)
        return cast(Fit, fit_of(self))

    def _hold(self, fit: Fit) -> Self:
        """Take this fit in place of any earlier one."""
        attributes = {f"{name}_": value for name, value in self._attributes(fit).items()}
        self.__dict__ = {name: value for name, value in vars(self).items() if name[-1] != "_"} | attributes
        self.fit_ = fit
        return self

    def _attributes(self, fit: Any) -> dict[str, Any]:
        """The fitted attributes, without their last underscore."""
        schema, names = fit.schema, fit.feature_names
        found = {
            "classes": np.sort(fit.classes),
            "schema": schema,
            "kinds": schema.kinds,
            "n_features_in": len(schema.columns),
        }
        found |= {"converged": fit.diagnosis.converged, **fit.sizes}
        found |= {} if names is None else {"feature_names_in": np.array(names, dtype=object)}
        return found | ({} if fit.search is None else {"search": fit.search})

    def _keep_arguments(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` untouched, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _spec(self, **own: Any) -> Spec:
        names = {field.name for field in fields(self._spec_type)}
        return self._spec_type(**{k: v for k, v in self.get_params(deep=False).items() if k in names} | own)

    def __latentzoo_spec__(self) -> Spec:
        return self._spec()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = _takes_gaps(self)
        return tags

    def _html_repr(self) -> str:
        """scikit-learn's hook for a notebook, which shows its diagram until the classifier is fitted."""
        fit = fit_of(self)
        return estimator_html_repr(self) if fit is None else as_html(fit, " ".join(repr(self).split()))

    def __dir__(self) -> list[str]:
        # scikit-learn's notebook display reads every fitted attribute, and these take time to build.
        return [name for name in super().__dir__() if name not in ("idata_", "raw_idata_")]


def estimator_of(fit: Fit) -> Any:
    """A fitted estimator around a fit, such as a member of a pool."""
    return _as_argument(fit.spec)._hold(fit)


def _as_argument(value: Any) -> Any:
    """The reverse of `spec_of`, wherever an argument holds a specification."""
    if isinstance(value, dict) and all(isinstance(each, Candidate) for each in value.values()):
        return {name: _as_argument(each.spec) for name, each in value.items()}
    if isinstance(value, ForeignSpec):
        return value.estimator
    if not isinstance(value, Spec):
        return value
    kind = type(value.estimator) if isinstance(value, OwnSpec) else getattr(latentzoo, value.title)
    given = {
        name: _as_argument(getattr(value, name)) for name in kind._get_param_names() if hasattr(value, name)
    }
    return clone(value.estimator).set_params(**given) if isinstance(value, OwnSpec) else kind(**given)
