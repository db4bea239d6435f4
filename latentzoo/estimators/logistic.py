"""Logistic regression, as a scikit-learn classifier."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, Seed, summarise
from latentzoo.errors import InputError
from latentzoo.estimators.regression import RegressionClassifier
from latentzoo.inference.graphs import OwnPriors
from latentzoo.models.regression import LogisticPrior
from latentzoo.storage.registry import storable
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.labels import encode_labels


@storable("LogisticClassifier")
class LogisticClassifier(RegressionClassifier):
    """Multinomial logistic regression, with the amount of shrinkage learnt from the data.

    ```text
    y ~ Categorical(softmax(intercept + x @ slope + site[row's site]))
    slope ~ Normal(0, slope_scale^2) for standardised x        site ~ Normal(0, site_scale^2)
    ```

    The arguments not listed here are as in `LatentClassifier`.

    Args:
        site: A column whose levels, such as hospitals or subjects, get partially pooled intercepts.
            A level that was not seen in training draws its own, and so has wider intervals.
        inference: "gibbs" for the fast sampler, which here is Hamiltonian Monte Carlo; "em" for the mode,
            with the scales set by marginal likelihood; or "nuts".
        prior: A `LogisticPrior`, or "flat" for maximum likelihood under EM.

    Attributes:
        coef_: The posterior mean of the slopes, in log odds per unit of each column. A category has one for
            each level against its commonest. Two classes give one row, for the second; more give a row for
            each, and those sum to zero.
        intercept_: The same for the log odds where every column is zero or at its commonest level.
    """

    prior_type = LogisticPrior

    def __init__(
        self,
        *,
        site: str | int | None = None,
        kinds: Kinds = None,
        inference: str = "gibbs",
        prior: LogisticPrior | str | None = None,
        priors: OwnPriors | None = None,
        class_prior: Any = None,
        n_init: int = 1,
        max_iter: int = 200,
        tol: float = 1e-8,
        chains: int = 4,
        draws: int = 1000,
        tune: int = 150,
        thin: int | str = "auto",
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool | None = None,
    ) -> None:
        self._keep_arguments(locals())

    @property
    def coef_(self) -> pd.DataFrame:
        slopes, classes = self._log_odds(self._slopes())
        return pd.DataFrame(slopes.T, classes, self.schema_.axes)

    @property
    def intercept_(self) -> "pd.Series[float]":
        at_zero = -self.schema_.location @ self._slopes() + self.posterior_.draws["intercept"].mean(axis=0)
        return pd.Series(*self._log_odds(at_zero))

    def odds_ratios(self, ci_prob: float = 0.9, *, reference: Any = None) -> pd.DataFrame:
        """The factor by which each feature multiplies the odds of each class against the `reference` class.

        The reference is the first class by default. There is a row for each `feature`, `contrast` and
        `label`, with the `odds_ratio`, `lower` and `upper`. The contrast is one more unit of a number, or a
        level against the first, as in `effects`. A skewed column has a power, so its unit is taken near the
        middle of its cells. The ratios are shrunk by the prior, and are associations, not causes.
        """
        check_is_fitted(self)
        levels, classes = interval_levels(ci_prob), self.classes_.tolist()
        base = 0 if reference is None else encode_labels([reference], self.classes_, 1)[0]
        records = []
        for name, contrast, draws in self._contrasts():
            ratios = np.exp(summarise(draws - draws[:, [base]], levels))
            records += [
                (name, contrast, label, *ratios[:, k]) for k, label in enumerate(classes) if k != base
            ]
        return pd.DataFrame(records, columns=["feature", "contrast", "label", "odds_ratio", "lower", "upper"])

    def _contrasts(self) -> Iterator[tuple[str, str, Floats]]:
        """Each feature's contrasts, with their draws of log odds (draw, class)."""
        schema, draws, coding = self.schema_, self.posterior_.draws, self.schema_.coding
        slopes = draws.get("slope", np.empty((1, 0, 1))) / schema.scale[:, None]
        tables = iter(self.model_.levels)
        for j, name in enumerate(schema.features):
            own = slopes[:, [j] if coding is None else coding.source == j]
            column, form = (None, "number") if coding is None else (coding.columns[j], coding.forms[j])
            if column is None:
                yield name, "+1", own[:, 0]
            elif form in ("codes", "table"):
                by_level = draws[next(tables)] if form == "table" else np.insert(own, 0, 0.0, axis=1)
                first, *others = map(column.labels.index, column.reference_first)
                for at in others:
                    contrast = f"{column.labels[at]} against {column.labels[first]}"
                    yield name, contrast, by_level[:, at] - by_level[:, first]
            else:
                near = "" if column.power is None else f" near {column.power.middle:.3g}"
                yield name, f"+1{near}" if column.text is None else "+1 level", own[:, -1]
                if form == "spike":
                    yield name, f"{column.low:g} against just above it", own[:, 0]

    def _slopes(self) -> Floats:
        check_is_fitted(self)
        draws = self.posterior_.draws.get("slope", np.empty((1, 0, len(self.classes_))))
        return np.asarray(draws.mean(axis=0) / self.schema_.scale[:, None])

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if isinstance(self.prior, str) and self.site is not None:
            raise InputError('Sites are pooled by their prior, so site cannot go with prior="flat".')
