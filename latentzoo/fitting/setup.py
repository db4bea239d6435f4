"""A model that is settled for one table, with all that follows from it and any draws."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from latentzoo.arrays import Floats
from latentzoo.fitting.fit import Spec
from latentzoo.inference.protocol import Coords, Parameters, Predictor, Scores
from latentzoo.models.coupling import MappingModel
from latentzoo.models.parts.generative import GenerativeModel
from latentzoo.models.regression import RegressionModel
from latentzoo.predictive.decisions import shift_prior, with_empty_rows_at
from latentzoo.tables.rows import UNLABELLED, Rows
from latentzoo.tables.schema import Schema


@dataclass(frozen=True, eq=False, kw_only=True)
class Setup:
    """A model with its sizes chosen and its prior scaled, before any engine has run. See `Fit`."""

    spec: Spec
    schema: Schema
    model: Any
    sizes: dict[str, Any] = field(default_factory=dict)
    search: pd.DataFrame | None = None

    @property
    def models_features(self) -> bool:
        return isinstance(self.model, GenerativeModel)

    @property
    def coords(self) -> Coords:
        """The labels along the model's dims."""
        classes, features = self.schema.classes.tolist(), self.schema.axes
        return {"category": classes, "feature": features} | dict(self.model.coords(classes, features))

    def predictor_from(self, draws: Parameters, class_prior: Floats | None = None) -> Predictor:
        """A model that has class shares of its own replaces them exactly."""
        if class_prior is not None and self.models_features:
            return partial(self._interpolated, self.model.mixture(draws).with_class_prior(class_prior).score)
        predictor, trained, coding = self.model.predictor(draws), self.schema.class_shares, self.schema.coding

        def predict(rows: Rows) -> Scores:
            scores = self._interpolated(predictor, rows)
            if class_prior is not None:
                scores = Scores(shift_prior(scores.probability, trained, class_prior))
            if not isinstance(self.model, RegressionModel):
                return scores
            shares, is_empty = trained if class_prior is None else class_prior, ~coding.seen(rows).any(axis=1)
            return Scores(with_empty_rows_at(shares, scores.probability, is_empty))

        return predict

    def _interpolated(self, predictor: Predictor, rows: Rows) -> Scores:
        """A number between two of a scale's levels gets log probabilities that are between theirs."""
        scores = predictor(rows)
        if not (neighbours := list(self.schema.coding.neighbours(rows))):
            return scores
        nearest = np.log(np.maximum(scores.probability, 1e-300))
        logs = nearest.copy()
        for at, moved, share in neighbours:
            logs[..., at] += share * (
                np.log(np.maximum(predictor(moved).probability, 1e-300)) - nearest[..., at]
            )
        return scores._replace(probability=softmax(logs, axis=1))

    def log_likelihoods(self, draws: Parameters, scores: Scores, rows: Rows) -> Floats:
        """The joint and the conditional one, each (draw, row), from the rows' scores under these draws."""
        truth = scores.probability[:, rows.y, np.arange(len(rows))]
        # Near certainty, only the other classes' probabilities keep their digits.
        others = np.einsum("skn,kn->sn", scores.probability, rows.y != np.arange(rows.n_classes)[:, None])
        conditional = np.log(np.maximum(truth, 1e-300))
        np.log1p(-others, out=conditional, where=others < 1e-3)
        conditional[:, rows.y == UNLABELLED] = 0.0
        if isinstance(self.model, MappingModel):  # fitted to the tasks, not to the coupled probabilities
            return np.array([self.model.log_likelihood(draws, rows), conditional])
        if scores.log_density is None:
            return np.array([conditional, conditional])
        jacobian = 0.0 if self.spec.takes_scores else self.schema.coding.log_slope(rows)
        return np.array([conditional + scores.log_density + jacobian, conditional])
