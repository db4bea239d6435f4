"""Measures of predicted probabilities: proper scores, calibration, discrimination and decisions.

Every measure takes the true labels and a (row, class) table of probabilities. Columns named by class
(`cat` or `p_cat`) are matched by name, so the result of `predict_table` will do. Other columns follow
`classes`, or the sorted labels, as `predict_proba` does even for an ordered label. One column alone is the
probability of the second of those two, or of `positive` where that is given. Rows without a label are left
out.

The measures of an event take four more arguments. `positive` is the class that counts as the event, against
all the others. Of two classes it is by default the larger number, the word that reads as a yes ("yes",
"present"), or else the rarer; the result names it. `groups` gives each row's group, such as the patient,
where rows are not independent. `sample_weight` holds counts of rows or sampling weights, told apart as in
`fit`. `ci_prob` is the probability in the intervals, which show the luck of which rows were sampled.
"""

from latentzoo.metrics.measures import (
    auc,
    brier,
    cal,
    correctness,
    ece,
    log_loss,
    rmse,
    rps,
    scorer,
    summary,
    wcr,
)
from latentzoo.metrics.ranking import discrimination, precision_recall_curve, roc_curve
from latentzoo.metrics.risk import calibration
from latentzoo.metrics.thresholds import at_threshold, net_benefit, threshold_for

__all__ = [
    "at_threshold",
    "auc",
    "brier",
    "cal",
    "calibration",
    "correctness",
    "discrimination",
    "ece",
    "log_loss",
    "net_benefit",
    "precision_recall_curve",
    "rmse",
    "roc_curve",
    "rps",
    "scorer",
    "summary",
    "threshold_for",
    "wcr",
]
