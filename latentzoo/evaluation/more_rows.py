"""What more training rows would gain, from the doubt that the posterior has left."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from latentzoo.arguments import check_fraction
from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.fitting.requirement import require_fit
from latentzoo.inference.protocol import Scores
from latentzoo.metrics.events import event_number

_TIMES = np.array([2, 4, np.inf])


def more_rows(
    classifier: Any, X: Any, *, threshold: float | None = None, positive: Any = None
) -> pd.DataFrame:
    """What twice, four times and unlimited training rows should gain, if the model is right.

    Args:
        classifier: A fitted classifier of the zoo, with a posterior.
        X: Rows like those that it will be used on, such as its training rows.
        threshold: The risk from which a row is flagged.
        positive: The class whose risk that is, as in `report`.

    Returns:
        The expected fall in log loss, `log_loss_gain`; and with a threshold, the expected rise in net benefit
        per row, `net_benefit_gain`.
    """
    fit = require_fit(classifier, "more_rows")
    if fit.n_draws == 1:
        raise InputError(
            'A point estimate has no uncertainty for more rows to reduce. Fit with inference="gibbs".'
        )
    if threshold is not None:
        check_fraction("threshold", threshold)
        event = event_number(positive, fit.classes, fit.schema.class_counts)
    settled = 1 - 1 / _TIMES  # the share of the posterior's variance that the new rows would remove

    def gains(scores: Scores) -> Floats:
        draws, mean = scores.probability, scores.probability.mean(axis=0)
        doubt = (entr(mean) - entr(draws).mean(axis=0)).sum(axis=0)
        found = [np.outer(doubt, settled)]
        if threshold is not None:
            # What the mean risk may become is the draws, pulled in to that share of their variance.
            excess, spread = mean[event] - threshold, draws[:, event] - mean[event]
            later = [np.maximum(excess + np.sqrt(share) * spread, 0).mean(axis=0) for share in settled]
            found.append(np.transpose(later - np.maximum(excess, 0)) / (1 - threshold))
        return np.stack(found, axis=2)

    each = np.concatenate(fit.map_scores(fit.encode(X)[0], gains))
    columns = ["log_loss_gain", "net_benefit_gain"][: each.shape[2]]
    table = pd.DataFrame(np.maximum(each.mean(axis=0), 0), pd.Index(_TIMES, name="times"), columns)
    n_rows = max(fit.schema.n_rows, fit.schema.class_counts.sum())  # a row of counts stands for many
    return table.assign(rows=_TIMES * n_rows)[["rows", *columns]]
