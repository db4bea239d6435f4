"""How well held-out rows are classified, and whether their probabilities mean what they say."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from latentzoo import metrics, plots
from latentzoo.arrays import Floats
from latentzoo.estimators.calibrators.benefit import uncalibrated
from latentzoo.estimators.gaussian import GaussianClassifier
from latentzoo.evaluation import HeldOut
from latentzoo.plots.proportions import jeffreys_interval
from latentzoo.reporting.blocks import Content, Finding, Note, Paragraph, Status, Table
from latentzoo.reporting.sections.data import is_continuous
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import MISSING, decimal, estimate, percent, span
from latentzoo.tables.score_columns import as_score_table
from latentzoo.words import counted, listed

_OURS, _LDA, _SHARES, _RAW = "This classifier", "LDA", "Class shares alone", "Uncalibrated scores"
_MOST_CLASSES_DRAWN = 30
_SURPRISE = 2.5  # standard errors; two statistics are tested, so about 1 sound model in 40 is accused
_WIDE_GAP = 0.1  # of log loss: too much to vouch for the probabilities, even where chance could explain it

type Interval = tuple[float, float, float]


def measure(study: Study, held: HeldOut) -> Content:
    """Accuracy, log loss and Brier score beside the baselines', and the mistakes by class."""
    content = Content()
    content.add(
        Paragraph(
            f"Each of {counted(len(held.labels), 'row')} was classified by a fit that had not seen it, in "
            f"{held.method}. Lower log loss and Brier score are better; both reward honest probabilities."
        )
    )
    results = {_OURS: held} | _baselines(content, study, held)
    losses = {name: -result.pointwise["log_probability"].to_numpy() for name, result in results.items()}
    gaps = {name: _mean(loss - losses[_OURS], held, study) for name, loss in losses.items() if name != _OURS}
    columns = {
        "Model": list(results),
        "Accuracy": [estimate(_accuracy(result, study), percent) for result in results.values()],
        "Log loss": [estimate(_mean(loss, held, study, floor=0)) for loss in losses.values()],
        "Brier score": [
            estimate(_mean(r.pointwise["brier"], held, study, floor=0)) for r in results.values()
        ],
        "Log loss above this classifier's": [MISSING, *(estimate(gap) for gap in gaps.values())],
    }
    units = "rows" if held.groups is None else "groups"
    same = "folds" if is_continuous(study.classifier.schema_) else "folds and kinds of column"
    content.add(
        Table(f"Held-out scores, with {study.interval}s", columns),
        Note(
            f"The intervals show the luck of which {units} were sampled, and leave out that of refitting. "
            "The last column compares row by row, so it is sharper than the other intervals suggest. LDA "
            f"is linear discriminant analysis at its posterior mode, on the same {same}. The last line "
            "ignores the features, and takes the class shares from the scored rows."
        ),
    )
    if study.calibrator is not None and (not study.calibrator.name or study.classifier.is_frozen):
        assumption = "The figures are held out only if the model behind the scores never saw these rows."
        content.findings.append(Finding("neutral", assumption, "The report cannot check that."))
    content.findings.append(_finding(study, results, gaps))
    _by_class(content, study, held)
    if len(study.data.classes) <= _MOST_CLASSES_DRAWN:
        figure = plots.confusion_matrix(
            held.labels, held.probabilities, study.data.classes, ci_prob=study.ci_prob
        )
        content.show(figure, "The confusion matrix", "Held-out rows by true and predicted class.")
    return content


def judge_reliability(study: Study, held: HeldOut) -> Content:
    """Whether the mistakes are as many, and as bad, as the probabilities themselves foretell."""
    content, probability, scores = Content(), held.probabilities.to_numpy(), held.pointwise
    confidence, logs = probability.max(axis=1), np.log(np.maximum(probability, 1e-300))
    entropy = -(probability * logs).sum(axis=1)
    surprises = [
        _surprise(confidence - scores["correct"], confidence * (1 - confidence), held),
        _surprise(
            -scores["log_probability"] - entropy, (probability * logs**2).sum(axis=1) - entropy**2, held
        ),
    ]
    detail = (
        f"The probabilities foretell about {counted(round((1 - confidence).sum()), 'mistake')} and a log "
        f"loss of {entropy.mean():.3f}; held-out rows gave {(~scores['correct']).sum():,} and "
        f"{held.log_loss:.3f}."
    )
    if surprises[0] > _SURPRISE:
        finding = Finding("caution", "The probabilities are too confident.", detail)
    elif surprises[1] > _SURPRISE:
        finding = Finding("caution", "Some mistakes are made with too much confidence.", detail)
    elif min(surprises) < -_SURPRISE:
        finding = Finding("neutral", "The probabilities are more modest than they need be.", detail)
    elif held.log_loss - entropy.mean() > _WIDE_GAP:
        finding = Finding(
            "neutral", "The probabilities may be too confident; the rows are too few to tell.", detail
        )
    else:
        finding = Finding("good", "On the whole, the probabilities can be taken at face value.", detail)
    content.findings.append(finding)
    error = metrics.ece(held.labels, held.probabilities, classes=study.data.classes)
    gap = f"Confidence and accuracy differ by {error:.3f} on average (the expected calibration error)."
    content.add(Paragraph(f"{finding.headline} {detail} {gap}"))
    content.show(
        plots.reliability(held.labels, held.probabilities, study.data.classes, ci_prob=study.ci_prob),
        "The reliability diagram",
        "Held-out rows, grouped by the probability of their predicted class. Below the diagonal the "
        "classifier is too confident. Where the band is wide, few rows stand behind the point.",
    )
    return content


def _baselines(content: Content, study: Study, held: HeldOut) -> dict[str, HeldOut]:
    def scored(probability: Any) -> HeldOut:
        return replace(held, probabilities=pd.DataFrame(probability, *held.probabilities.axes))

    results, classifier = {}, study.classifier
    if classifier.takes_scores:
        raw = pd.DataFrame(uncalibrated(classifier, as_score_table(study.X)), columns=classifier.classes_)
        present = raw[held.probabilities.columns].to_numpy()[held.positions] + 1e-300
        results[_RAW] = scored(present / present.sum(axis=1, keepdims=True))
        if absent := raw.columns.difference(held.probabilities.columns).tolist():
            content.add(
                Note(f"No row has the label {listed(absent)}, so the other classes are rescaled to sum to 1.")
            )
    assumed = getattr(classifier, "class_prior", None)
    lda = GaussianClassifier("tied", kinds=study.kinds, inference="em", class_prior=assumed)
    try:
        results[_LDA] = study.hold_out(lda)
    except (ValueError, TypeError) as error:
        content.findings.append(Finding("neutral", "The LDA baseline could not be fitted.", str(error)))
    shares = np.bincount(study.data.numbers[held.positions], minlength=len(study.data.classes))
    return results | {_SHARES: scored(np.tile(shares / shares.sum(), (len(held.labels), 1)))}


def _mean(values: Any, held: HeldOut, study: Study, floor: float = -np.inf) -> Interval:
    """A mean over rows, with Student's interval."""
    n_units = len(values) if held.groups is None else len(np.unique(held.groups))
    mean, reach = np.mean(values), held.standard_error(values) * stats.t.ppf(study.levels[1], n_units - 1)
    return mean, np.maximum(mean - reach, floor), mean + reach


def _share(hits: Any, groups: Any, study: Study) -> Interval:
    """A share of rows, with Jeffreys' interval. Rows that go together in groups count for less."""
    if not len(hits):
        return np.nan, np.nan, np.nan
    share, size = float(np.mean(hits)), float(len(hits))
    if groups is not None:
        totals = np.bincount(pd.factorize(groups)[0], hits - share)
        scatter = (totals**2).sum() * len(totals) / max(len(totals) - 1, 1)
        # Where all rows turn out alike, nothing shows how far a group's rows are independent.
        worth = share * (1 - share) * size**2 / scatter if scatter > 1e-12 else len(totals)
        size = min(size, worth)
    lower, upper = jeffreys_interval(share * size, size, study.levels)
    return share, float(lower), float(upper)


def _accuracy(result: HeldOut, study: Study) -> Interval:
    return _share(result.pointwise["correct"].to_numpy(dtype=float), result.groups, study)


def _by_class(content: Content, study: Study, held: HeldOut) -> None:
    correct, classes = held.pointwise["correct"].to_numpy(dtype=float), study.data.classes.tolist()

    def shares(numbers: Any) -> list[Interval]:
        members = (numbers == k for k in range(len(classes)))
        return [
            _share(correct[own], None if held.groups is None else held.groups[own], study) for own in members
        ]

    recall = shares(study.data.numbers[held.positions])
    precision = shares(held.probabilities.to_numpy().argmax(axis=1))
    columns = {
        "Class": classes,
        "Its rows that are found (recall)": [estimate(share, percent) for share in recall],
        "Its predictions that are right (precision)": [estimate(share, percent) for share in precision],
    }
    content.add(Table(f"Held-out results by class, with {study.interval}s", columns))
    # A good overall accuracy can hide a class that is hardly ever found.
    missed = [k for k, (_, _, upper) in enumerate(recall) if upper < 0.5]
    if missed:
        headline = f"Most rows of {listed([classes[k] for k in missed])} are given another class."
        detail = f"Found when held out: {listed([percent(recall[k][0]) for k in missed])}."
        content.findings.append(Finding("caution", headline, detail))


def _finding(study: Study, results: dict[str, HeldOut], gaps: dict[str, Interval]) -> Finding:
    held = results[_OURS]
    accuracy, lower, upper = _accuracy(held, study)
    sentences = [f"That is on held-out rows, with a {study.interval} of {span(lower, upper, percent)}."]
    for name, whose in ((_RAW, "the uncalibrated scores"), (_LDA, "LDA's")):
        if name in gaps:
            _, least, most = gaps[name]
            verdict = (
                "better than" if least > 0 else "worse than" if most < 0 else "not clearly different from"
            )
            sentences.append(
                f"Its probabilities are {verdict} {whose} (log loss {decimal(held.log_loss)} against "
                f"{decimal(results[name].log_loss)})."
            )
    sentences.append(f"Always naming the commonest class gets {percent(results[_SHARES].accuracy)}.")
    informative = gaps[_SHARES][1] > 0
    if not informative:
        sentences.append("The classifier is not clearly better than ignoring the features.")
    beaten = any(most < 0 for _, _, most in gaps.values())
    status: Status = "neutral" if informative and not beaten else "caution"
    headline = f"{percent(accuracy)} correct"
    return Finding(status, headline, " ".join(sentences), "How good is it?")


def _surprise(excess: Any, variance: Floats, held: HeldOut) -> float:
    """A mean excess in standard errors: those that the probabilities imply, or the groups' if larger."""
    error = np.sqrt(np.maximum(variance, 0).sum()) / len(variance)
    if held.groups is not None:
        error = np.fmax(error, held.standard_error(excess))
    return float(np.mean(excess) / max(error, 1e-12))
