"""Whether the rows were enough."""

import numpy as np

from latentzoo.arrays import evenly_spaced
from latentzoo.evaluation.more_rows import more_rows
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.reporting import figures
from latentzoo.reporting.blocks import Content
from latentzoo.reporting.rivals import SHARES, Contest
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import decimal
from latentzoo.tables.features import take_rows
from latentzoo.words import counted

_NOTABLE_SHARE = 0.05  # of the held-out log loss
_NOTABLE_PROGRESS = 0.2  # of what the features have gained so far


def weigh(study: Study, contest: Contest) -> Content:
    """What twice, four times and endless rows would gain, beside what the classifier has."""
    content, fit, held = Content(), study.fit, contest.ours
    if not study.has_intervals:
        return content
    rows = study.as_weighted(study.data.weight)
    X = take_rows(study.X, rows[evenly_spaced(len(rows), 2 * study.effort.rows)])
    target = study.target if study.leads_with_event else None
    event = {"threshold": target.threshold, "positive": target.label} if target else {}
    table = more_rows(fit.thin(study.effort.draws // 2), X, **event)
    gain, progress = table["log_loss_gain"].iloc[0], contest.results[SHARES].log_loss - held.log_loss
    helps = gain > min(_NOTABLE_SHARE * held.log_loss, _NOTABLE_PROGRESS * max(progress, 0))
    content.say(
        f"{'Yes' if helps else 'Only a little'}. Twice the rows should lower the log loss by about "
        f"{decimal(gain)}, from {decimal(held.log_loss)}. Without the features it would be "
        f"{decimal(contest.results[SHARES].log_loss)}.{_per_coefficient(study, contest)}"
    )
    columns = {
        "Training rows": ["Unlimited" if np.isinf(size) else f"{size:,.0f}" for size in table["rows"]],
        "Fall in log loss": [decimal(value) for value in table["log_loss_gain"]],
    }
    if target:
        header = f"Rise in net benefit at {target.threshold:.3g}, per 1,000 rows"
        columns[header] = [decimal(1000 * value, 1) for value in table["net_benefit_gain"]]
    content.table("The expected gain from more rows of the same kind", columns)
    content.note(
        "These follow from the posterior's doubt about each row's probability, and assume that the "
        "model is right."
        + " The last net benefit is the expected value of perfect information."
        * bool(target)
    )
    return content


def _per_coefficient(study: Study, contest: Contest) -> str:
    fit = study.fit
    if not (isinstance(fit, ModelFit) and isinstance(fit.spec, LogisticSpec) and len(fit.classes) == 2):
        return ""
    rarer = min(figures.tally(contest.ours, contest.ours.labels == label) for label in fit.classes)
    coefficients = counted(len(fit.model.slopes.sd), "coefficient")
    return f" The rarer class has {counted(rarer, 'row')}, for {coefficients}."
