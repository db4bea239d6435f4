"""What the calibrators share."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from latentzoo.arguments import check_choice
from latentzoo.estimators.calibrators.scores import ScoreSchema, read_scores
from latentzoo.estimators.fitted_model import ModelClassifier
from latentzoo.inference.diagnostics import Diagnosis
from latentzoo.inference.protocol import Posterior
from latentzoo.tables.rows import Data, Rows


class Calibrator(ModelClassifier):
    """A classifier whose features are another classifier's scores."""

    scores: str
    classes: Any
    schema_: ScoreSchema

    def _finish(self, posterior: Posterior, data: Data, rng: np.random.Generator | None = None) -> Self:
        super()._finish(posterior, data, rng)
        if posterior.size == 1 and not len(posterior.history) and self.converged_:
            self.diagnosis_ = Diagnosis(True, "Nothing was iterated. A point estimate gives no intervals.")
        return self

    def _settled_prior(self) -> Any:
        """The prior in use, or None for a flat one."""
        return None if isinstance(self.prior, str) else self.prior or self._prior_type()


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
