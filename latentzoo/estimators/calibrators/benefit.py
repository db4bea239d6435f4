"""Whether calibration helped, judged on rows that neither the classifier nor the calibrator had seen."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from latentzoo import metrics
from latentzoo.arrays import Floats, Ints
from latentzoo.errors import quietly
from latentzoo.estimators.calibrators.base import Calibrator
from latentzoo.metrics.forecasts import row_losses
from latentzoo.numerics.calibration.codes import squash
from latentzoo.tables.copies import copy_groups
from latentzoo.tables.rows import stratified_folds

_FOLDS = 5


def judge_benefit(
    calibrator: Calibrator, scores: Floats, y: Ints, weight: Floats, rng: np.random.Generator
) -> tuple[pd.DataFrame, bool, str]:
    """The measures before and after calibration, whether log loss fell, and the same in a sentence.

    The calibrator's point estimate is cross-validated over the scores, since a posterior for each fold
    would cost five times the fit itself.
    """
    classes, folds = calibrator.classes_, stratified_folds(y, _FOLDS, rng, copies=copy_groups(scores, y))
    held = folds >= 0
    if not held.any():
        empty = pd.DataFrame(index=["before", "after"])
        return empty, False, "There are too few calibration rows to tell whether calibration helped."
    after = np.zeros((len(y), len(classes)))
    engine = "moments" if calibrator.inference == "moments" else "em"
    with quietly():
        for fold in np.unique(folds[held]):
            rest = folds != fold
            copy = clone(calibrator).set_params(inference=engine, priors=None)
            after[~rest] = copy.fit(scores[rest], classes[y[rest]], weight[rest]).predict_proba(scores[~rest])
    stages = {"before": uncalibrated(calibrator, scores)[held], "after": after[held]}
    y, weight = y[held], weight[held]
    given: dict[str, Any] = {"classes": np.arange(len(classes)), "sample_weight": weight}
    table = pd.DataFrame({stage: metrics.summary(y, p, **given) for stage, p in stages.items()}).T

    old, new = (row_losses(p, y) for p in stages.values())
    gain = np.average(old - new, weights=weight)
    error = np.sqrt(np.sum((weight * (old - new - gain)) ** 2)) / weight.sum()
    verdict = "made no clear difference" if abs(gain) <= 2 * error else "helped" if gain > 0 else "did harm"
    sentence = (
        f"Calibration {verdict}: held-out log loss went from {table.log_loss['before']:.3f} to "
        f"{table.log_loss['after']:.3f} (standard error of the change {error:.3f})."
    )
    if calibrator.priors:
        sentence += " That is under the model's own priors, since a point estimate cannot take yours."
    return table, bool(gain > 0), sentence


def uncalibrated(calibrator: Calibrator, scores: Floats) -> Floats:
    """The classifier's own probabilities, the softmax of its logits, or its margins coupled as they are."""
    schema = calibrator.schema_
    x = replace(schema, scale=np.ones_like(schema.scale)).encode(scores)[0].x
    if not schema.tasks:
        return np.exp(x)
    from latentzoo.numerics.calibration.coupling import hastie_tibshirani  # loads Numba

    task_rows = schema.class_counts @ np.abs(schema.code)
    proportions = (x + 1) / 2 if schema.kind == "task probability" else squash(x, schema.reach)
    return np.asarray(hastie_tibshirani(proportions[None], schema.code, task_rows)[0])
