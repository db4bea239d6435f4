"""Whether calibration helped, judged on rows that neither the classifier nor the calibrator had seen."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo import metrics
from latentzoo.arrays import Floats, Seed
from latentzoo.fitting.crossfit import crossfit
from latentzoo.fitting.fit import Fit
from latentzoo.fitting.scores import ScoreSchema
from latentzoo.metrics.forecasts import row_losses
from latentzoo.numerics.calibration.codes import squash
from latentzoo.tables.dataset import Dataset
from latentzoo.tables.folds import tuning_folds


def judge_benefit(calibrator: Fit, scores: Dataset, random_state: Seed) -> tuple[pd.DataFrame, bool, str]:
    """The measures before and after calibration, whether log loss fell, and the same in a sentence.

    The calibrator's point estimate is cross-validated over the scores, since a posterior for each fold
    would cost five times the fit itself.
    """
    spec, scores = calibrator.spec, calibrator.spec.read(scores).with_classes(calibrator.classes)
    if not (folds := tuning_folds(scores, random_state=random_state)):
        empty = pd.DataFrame(index=["before", "after"])
        return empty, False, "There are too few calibration rows to tell whether calibration helped."
    point = replace(spec, inference="moments" if spec.inference == "moments" else "em", priors=None)
    held, y = crossfit(point, scores, folds, n_jobs=1), scores.y[folds.tested]
    stages = {
        "before": uncalibrated(calibrator, scores)[folds.tested],
        "after": held.probabilities.to_numpy(),
    }
    given: dict[str, Any] = {"classes": np.arange(len(calibrator.classes)), "sample_weight": held.weights}
    table = pd.DataFrame({stage: metrics.summary(y, p, **given) for stage, p in stages.items()}).T

    old, new = (row_losses(p, y) for p in stages.values())
    gain, error = held.units.mean(old - new), held.standard_error(old - new)
    verdict = (
        "made no clear difference" if not abs(gain) > 2 * error else "helped" if gain > 0 else "did harm"
    )
    sentence = (
        f"Calibration {verdict}: held-out log loss went from {table.log_loss['before']:.3f} to "
        f"{table.log_loss['after']:.3f} (standard error of the change {error:.3f})."
    )
    if spec.priors:
        sentence += " That is under the model's own priors, since a point estimate cannot take yours."
    return table, bool(gain > 0), sentence


def uncalibrated(calibrator: Fit, scores: Any) -> Floats:
    """The classifier's own probabilities, the softmax of its logits, or its margins coupled as they are."""
    schema = calibrator.schema
    assert isinstance(schema, ScoreSchema)
    x = schema.divided_by(1.0).encode(scores)[0].x
    if not schema.tasks:
        return np.exp(x)
    from latentzoo.numerics.calibration.coupling import hastie_tibshirani  # loads Numba

    task_rows = schema.class_counts @ np.abs(schema.code)
    proportions = (x + 1) / 2 if schema.kind == "task probability" else squash(x, schema.reach)
    return np.asarray(hastie_tibshirani(proportions[None], schema.code, task_rows)[0])
