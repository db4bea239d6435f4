"""What the classifiers that model the class given the features share."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, summarise
from latentzoo.errors import InputError
from latentzoo.estimators.explaining import Estimate, Explaining
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.inference.engines import ENGINES, Engine
from latentzoo.inference.protocol import Predictor, Scores
from latentzoo.models.regression import RegressionModel
from latentzoo.numerics.regression.bases import Basis
from latentzoo.numerics.regression.filling import Filling
from latentzoo.numerics.regression.fitting import sample_regression
from latentzoo.numerics.regression.sample import Distinct, principal_axes
from latentzoo.parallel import on_one_thread
from latentzoo.tables.distributed import read_partitioned
from latentzoo.tables.features import is_dask
from latentzoo.tables.kinds import Kinds
from latentzoo.tables.rows import UNLABELLED, Data, Rows
from latentzoo.tables.schema import Schema
from latentzoo.tables.training import Reading, read_training

_SAMPLE_ROWS = 2000
_GAPS_FOR_A_MARK = 3


def check_site(site: Any) -> None:
    """Refuse what cannot name a column, such as the column itself."""
    if isinstance(site, bool) or not isinstance(site, str | int | np.integer | None):
        raise InputError(f"site must be the name of one of the columns of X, not a {type(site).__name__}.")


def _count_gaps(rows: Rows) -> Any:
    return (rows.weight * (rows.y != UNLABELLED)) @ np.isnan(rows.x)


class RegressionClassifier(ModelClassifier, Explaining):
    """A classifier whose model is a `RegressionModel`."""

    model_: RegressionModel

    site: str | int | None
    kinds: Kinds

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A weight of 2 in `sample_weight` counts as the row seen twice."""
        return on_one_thread(lambda: ModelClassifier.fit(self, X, y, sample_weight))

    def typicality(self, X: Any) -> Floats:
        """The share of training rows that lie at least as far from their centre, by Mahalanobis distance.

        It is uniform between 0 and 1 for ordinary rows, and near 0 where the model must extrapolate.
        """
        return self.typicality_of(self.encode(X)[0])

    def site_effects(self, ci_prob: float = 0.9) -> Estimate:
        """What each site adds to the log odds, in the columns that `coef_` has as rows.

        The last row is for a site that was not seen in training.
        """
        check_is_fitted(self)
        if "site" not in self.model_.levels:
            raise InputError('This fit has no sites. Name their column, as in site="hospital".')
        effects, classes = self._log_odds(self.posterior_.draws["site"])
        index = pd.Index(self.model_.levels["site"], name=self.schema_.site)
        return Estimate(
            *(pd.DataFrame(part, index, classes) for part in summarise(effects, interval_levels(ci_prob)))
        )

    def typicality_of(self, rows: Rows) -> Floats:
        return self.model_.filling.typicality(rows.x)

    def _log_odds(self, effects: Floats) -> tuple[Floats, pd.Index]:
        """As in scikit-learn, two classes give one column: the second against the first."""
        if len(self.classes_) > 2:
            return effects, pd.Index(self.classes_)
        return np.diff(effects), pd.Index(self.classes_[1:])

    def _engines(self) -> Mapping[str, Engine]:
        return {**ENGINES, "gibbs": Engine("Hamiltonian Monte Carlo", sample_regression)}

    def _check_arguments(self) -> None:
        super()._check_arguments()
        check_site(self.site)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Schema, Data]:
        reading = Reading("regression", self.kinds, site=self.site)
        if is_dask(X):
            return read_partitioned(X, y, sample_weight, reading)
        return read_training(X, y, sample_weight, reading=reading)

    def _build_model(self, data: Data, rng: np.random.Generator) -> RegressionModel:
        rows, schema = data if isinstance(data, Rows) else data.sample, self.schema_
        sample = Distinct.of(rows, self._expected(rows), _SAMPLE_ROWS)
        filling, coding = Filling.of(sample.x), schema.coding
        source = np.arange(rows.n_features) if coding is None else coding.source
        gaps = _count_gaps(rows) if rows is data else data.add_up(_count_gaps)
        marked = {
            schema.features[j]: np.flatnonzero(source == j).tolist()
            for j in np.unique(source[gaps >= _GAPS_FOR_A_MARK])
        }
        levels = {}
        for j, table in zip([] if coding is None else coding.tabled, rows.layout.tables, strict=True):
            is_site = schema.features[j] == schema.site
            levels["site" if is_site else f"by_{table.name}"] = [
                *table.labels,
                "(new)" if is_site else "(missing)",
            ]
        smooth = self._smooth_parts(sample, filling) if rows.n_features else {}
        is_wide = rows is data and rows.n_features > len(sample.x)
        span = principal_axes(filling.fill(sample.x), len(sample.x))[1] if is_wide else None
        return RegressionModel(
            rows.n_classes, self._model_prior(), filling, rows.n_features > 0, span, marked, levels, smooth
        )

    def _expected(self, rows: Rows) -> Floats:
        """The class probabilities that the smooth parts have to improve on."""
        return self._trained_shares()

    def _smooth_parts(self, sample: Distinct, filling: Filling) -> dict[str, Basis]:
        return {}

    def _predictor(self) -> Predictor:
        predictor, shares = super()._predictor(), self._trained_shares()

        def predict(rows: Rows) -> Scores:
            scores = predictor(rows)
            scores.probability[..., ~self.schema_.seen(rows).any(axis=1)] = shares[:, None] / shares.sum()
            return scores

        return predict
