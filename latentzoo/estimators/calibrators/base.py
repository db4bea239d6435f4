"""What the calibrators share."""

from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_choice
from latentzoo.estimators.calibrators.scores import ScoreSchema, read_scores
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.tables.rows import Rows


class Calibrator(ModelClassifier):
    """A classifier whose features are another classifier's scores."""

    takes_scores = True

    scores: str
    classes: Any
    schema_: ScoreSchema


class MarginCalibrator(Calibrator):
    """A calibrator of the margins of binary tasks."""

    code: Any

    @property
    def code_(self) -> pd.DataFrame:
        """The code matrix in use, by class and task."""
        check_is_fitted(self)
        return pd.DataFrame(self.schema_.code, index=self.classes_, columns=self.schema_.tasks)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[ScoreSchema, Rows]:
        check_choice("scores", self.scores, ("auto", "margin", "probability"))
        kind = "task probability" if self.scores == "probability" else self.scores
        return read_scores(X, y, sample_weight, kind=kind, classes=self.classes, code=self.code)
