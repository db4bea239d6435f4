"""Discriminant coordinates, for the classifiers whose components lie in the space of the features."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats, Labels, summarise
from latentzoo.errors import InputError
from latentzoo.estimators.explaining import Estimate
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.numerics.discriminants import axes_by_draw, projection
from latentzoo.numerics.form import Mixture
from latentzoo.predictive.imputation import impute

_AVERAGED_DRAWS, _INTERVAL_DRAWS = 100, 400


class Discriminating(TransformerMixin, GenerativeClassifier):
    """Fisher's axes: those along which the components' means differ most, against their average spread."""

    def transform(self, X: Any) -> Floats:
        """Discriminant coordinates (row, axis), strongest first, with unit variance within a component.

        A missing cell enters at its expected value. Categories that have tables have no coordinates.
        """
        rows, (mixture, origin, axes) = self.encode(X)[0], self._projection()
        x = impute(mixture, rows, [])[0] if np.isnan(rows.x).any() else rows.x
        return np.asarray((x - origin) @ axes)

    def discriminants(self, ci_prob: float = 0.9, *, standardize: bool = False) -> Estimate:
        """The coefficients (feature, axis) of `transform`, per unit of each column after any power.

        `standardize` gives them per standard deviation of the column; a level's stays per unit.
        Axes of nearly equal strength turn into one another between draws, and so have wide intervals.
        """
        levels, axes, schema = interval_levels(ci_prob), self._projection()[2], self.schema_
        ends = summarise(axes_by_draw(self.mixture(_INTERVAL_DRAWS), axes), levels)[1:]
        is_number = [name in schema.features for name in schema.axes]
        unit = np.where(np.logical_and(standardize, is_number), 1.0, schema.scale)[:, None]
        names = self.get_feature_names_out()
        return Estimate(*(pd.DataFrame(part / unit, schema.axes, names) for part in (axes, *ends)))

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        """Names for the columns of `transform`."""
        self._check_input_features(input_features)
        n_axes = getattr(self, "rank", None) or min(self.model_.n_features, self.model_.n_components - 1)
        return np.array([f"discriminant_{a}" for a in range(n_axes)], dtype=object)

    def _projection(self) -> tuple[Mixture, Floats, Floats]:
        mixture = self.mixture(_AVERAGED_DRAWS)
        if not self.schema_.axes:
            raise InputError(
                "Discriminant coordinates are sums of numbers, and this model has only categories."
            )
        return mixture, *projection(mixture, len(self.get_feature_names_out()))
