"""Discriminant coordinates, for the classifiers whose components lie in the space of the features."""

from typing import Any

from sklearn.base import TransformerMixin

from latentzoo.arrays import Floats, Labels
from latentzoo.estimators.generative import GenerativeClassifier
from latentzoo.queries import axes
from latentzoo.queries.estimate import Estimate


class Discriminating(TransformerMixin, GenerativeClassifier):
    """Fisher's axes: those along which the components' means differ most, against their average spread."""

    def transform(self, X: Any) -> Floats:
        """Discriminant coordinates (row, axis), strongest first, with unit variance within a component.

        A missing cell enters at its expected value. Categories that have tables have no coordinates.
        """
        return axes.coordinates(self._fit, X)

    def discriminants(self, ci_prob: float = 0.9, *, standardize: bool = False) -> Estimate:
        """The coefficients (feature, axis) of `transform`, per unit of each column after any power.

        `standardize` gives them per standard deviation of the column; a level's stays per unit.
        Axes of nearly equal strength turn into one another between draws, and so have wide intervals.
        """
        return axes.discriminants(self._fit, ci_prob, standardize)

    def get_feature_names_out(self, input_features: Any = None) -> Labels:
        """Names for the columns of `transform`."""
        return axes.names(self._fit, input_features)
