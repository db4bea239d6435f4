"""From a classifier and its table to the finished page."""

import os
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import joblib
import matplotlib.style
import numpy as np

from latentzoo.arguments import check_count, check_fraction, check_n_jobs
from latentzoo.arrays import Seed
from latentzoo.atomic import check_page, write_page
from latentzoo.errors import DataWarning, InputError, quietly, warn
from latentzoo.evaluation.cross_validation import read_for
from latentzoo.fitting.fit import Fit, draw_seed
from latentzoo.fitting.foreign import fit_of, spec_of
from latentzoo.parallel import parallel_map, progress
from latentzoo.plots.style import detached
from latentzoo.reporting import rivals
from latentzoo.reporting.blocks import Content
from latentzoo.reporting.opening import arrange
from latentzoo.reporting.request import Request
from latentzoo.reporting.sections import (
    checks,
    data,
    decisions,
    external,
    features,
    fit,
    model,
    more_rows,
    parameters,
    performance,
    record,
    reliability,
    rows,
    sensitivity,
    subgroups,
)
from latentzoo.reporting.study import Study, fitted_to, require_zoo
from latentzoo.reporting.wording import in_quotes
from latentzoo.tables.folds import N_FOLDS, scoring_folds
from latentzoo.words import counted

# The page looks the same whatever style the caller has set. Text stays text, for the browser to set.
_FIGURE_STYLE: list[Any] = ["default", {"svg.fonttype": "none", "svg.hashsalt": "latentzoo"}]
_REFITTING = ("adequacy", "sensitivity")

type _Plan = list[tuple[str, str, Callable[[Study], Content]]]
"""Each section's anchor, heading and maker."""


class Section(NamedTuple):
    anchor: str
    title: str
    content: Content


def report(
    classifier: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str] = "report.html",
    new: Any = None,
    *,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    loss: Any = None,
    by: Any = None,
    test: Any = None,
    baseline: Any = None,
    title: str | None = None,
    ci_prob: float = 0.9,
    random_state: Seed = 0,
    n_jobs: int | None = -1,
    progressbar: bool | None = None,
) -> Path:
    """Write one self-contained HTML file that says how good a classifier is, and how far to trust it.

    It costs a fit for each fold and two or three under other priors, and one more if the classifier is
    not fitted. Without `cv`, a pool is not fitted again, apart from its regression.
    The arguments are checked against the table before any of them.
    If a section cannot be made, the rest is still written, and both the page and a warning name the cause.

    Args:
        classifier: Any classifier or calibrator of the zoo, either unfitted or fitted to `X` and `y`. It is
            not changed. If it was fitted to another table, a copy is fitted to this one, with a warning.
        X: The features, or for a calibrator the scores. Rows are named by its index.
        y: The labels, with None or NaN where there is none.
        path: The file to write. A failed run leaves an earlier file whole.
        new: More rows to classify.
        cv: A number of stratified folds, a scikit-learn splitter, or a list of (training, test) positions.
            By default a pool gives its own `held_out_`, and any other classifier has five folds.
        groups: A group for each row, such as the patient. A group is held out whole. By default a
            repeating identifier gives them, as in `fit`.
        sample_weight: A weight for each row, in every fit and figure. Like `groups`, it is by default what
            the classifier was fitted with.
        positive: The class that counts as the event. Of two, by default the larger number, the word that
            reads as a yes ("yes", "present"), or else the rarer.
        threshold: The event's risk from which a row is flagged. By default it is the event's share.
        loss: The cost of each (true class, decision), as in `predict`. Of two classes it sets the threshold.
        by: Subgroups to judge apart: a column's name, a list of names, a value for each row, or a table of
            such values. A number with over 20 values is cut at its quartiles.
        test: An external table: a pair (X, y), or one table that also has the column that `y` is named after.
        baseline: What to compare with: a short name such as "lda", any classifier, a list or a dict of those,
            or False for nothing. By default it is logistic regression, or if the model is just that, LDA.
        title: The page's heading.
        ci_prob: The probability in every interval.
        random_state: Seeds the folds and the checks, and the classifier if it has no seed of its own.
        n_jobs: How many folds run at once; -1 for all cores.
        progressbar: Whether to show progress. None shows it on a terminal.

    Returns:
        The path of the file.
    """
    target = check_page(path, "A report")
    check_fraction("ci_prob", ci_prob)
    check_n_jobs(n_jobs)
    seed = _read_seed(random_state)
    require_zoo(classifier)
    table = read_for(earlier := fit_of(classifier), X, y, sample_weight, groups, spec_of(classifier).declared)
    folds = scoring_folds(table, N_FOLDS if cv is None else cv, seed)
    asked = {"positive": positive, "threshold": threshold, "loss": loss, "test": test, "baseline": baseline}
    request = Request.read(spec_of(classifier), table, by=by, columns=_columns_of(earlier), **asked)
    classifier, fitted, refitted = fitted_to(classifier, table, seed)
    table = table.with_columns(_columns_of(fitted))
    held, folds = (cv is None and fitted.held_out_of(table)) or (None, folds)
    study = Study(classifier, fitted, table, folds, new, seed, ci_prob, n_jobs, refitted, request)
    new_predictions = None if new is None else _predict_new(study)
    outside = None if request.test is None else rivals.on_external(study, request.test)
    if held is None:
        template = (fitted.settled() if study.effort.settles else fitted.spec).brief(fitted.diagnosis)
        held = study.hold_out(template, progressbar, study.effort.importance_draws)
    contest = rivals.in_folds(study, held)

    plan: _Plan = [
        ("data", "The data", data.describe),
        ("model", "The model and its priors", model.describe),
        ("parameters", "The fitted model", partial(parameters.describe, contest=contest)),
        ("diagnostics", "Diagnostics", partial(fit.diagnose, held=held)),
        ("performance", "Held-out performance", partial(performance.measure, contest=contest)),
        ("decisions", "Discrimination and decisions", partial(decisions.weigh, contest=contest)),
        ("reliability", "Calibration", partial(reliability.judge, held=held)),
        ("subgroups", "Subgroups", partial(subgroups.compare, held=held)),
        ("external", "The external table", partial(external.validate, contest=outside)),
        ("features", "Importance and effects", partial(features.explain, held=held)),
        (
            "adequacy",
            "Whether the model misses a pattern",
            partial(checks.judge_model, held=held, on_folds=cv is not None),
        ),
        ("checks", "Predictive checks", partial(checks.check, held=held)),
        ("rows", "Rows for a second look", partial(rows.flag, held=held)),
        ("sensitivity", "Sensitivity to the prior", partial(sensitivity.vary, new=new_predictions)),
        ("more-rows", "Would more rows help?", partial(more_rows.weigh, contest=contest)),
        ("predictions", "Predictions", partial(rows.predict, new=new_predictions)),
        ("record", "Seed and versions", record.describe),
    ]
    sections = _write(plan, study, progressbar)
    write_page(target, _render(study, title, [section for section in sections if section.content.blocks]))
    return target


def _columns_of(fitted: Fit | None) -> list[str] | None:
    """Those that a fit saw. Every refit would otherwise use the others too."""
    return None if fitted is None or fitted.spec.takes_scores else fitted.feature_names


def _read_seed(random_state: Seed) -> int:
    """A seed that can be printed, so that the report can be made again."""
    if not isinstance(random_state, int | np.integer):
        return draw_seed(random_state)
    check_count("random_state", random_state, 0)
    return int(random_state)


def _predict_new(study: Study) -> Any:
    """Done before cross-validation, so that a bad table is refused early."""
    try:
        return study.predict(study.new)
    except InputError as error:
        raise InputError(f"The rows in new cannot be classified: {error}") from None


def _write(plan: _Plan, study: Study, progressbar: bool | None) -> list[Section]:
    """The sections that refit run beside the others, which draw. Matplotlib must keep to one thread."""
    failures: list[str] = []

    def run(lane: _Plan) -> dict[str, Content]:
        contents = {}
        for anchor, heading, build in lane:
            contents[anchor] = _attempt(heading, build, study, failures)
            bar.advance()
        return contents

    lanes = [[step for step in plan if (step[0] in _REFITTING) == refits] for refits in (False, True)]
    with (
        progress("Writing the report", len(plan), progressbar) as bar,
        matplotlib.style.context(_FIGURE_STYLE),
        joblib.parallel_config(backend="threading"),
    ):
        drawn, refitted = parallel_map(run, lanes, study.n_jobs)
    for failure in sorted(failures):  # a worker's warning is lost while another thread silences them
        warn(failure, DataWarning)
    return [Section(anchor, heading, (drawn | refitted)[anchor]) for anchor, heading, _ in plan]


def _attempt(heading: str, build: Callable[[Study], Content], study: Study, failures: list[str]) -> Content:
    try:
        with quietly(), detached():
            return build(study)
    except InterruptedError:  # the whole report was stopped
        raise
    except Exception as error:  # minutes of fitting are not thrown away for one section
        reason = f"{type(error).__name__}: {' '.join(str(error).split())}"
        failures.append(f"The report's section {heading!r} could not be made. {reason}")
        content = Content()
        content.say(f"This section could not be made. {reason}")
        content.conclude("caution", f"The section {in_quotes(heading)} is missing.")
        return content


def _render(study: Study, title: str | None, sections: list[Section]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("latentzoo.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    cards, remarks = arrange(
        [(each.anchor, finding) for each in sections for finding in each.content.findings]
    )
    facts = [
        study.fit.spec.title,
        counted(len(study.data.index), "row"),
        counted(len(study.data.classes), "class", "classes"),
        date.today().isoformat(),
    ]
    return environment.get_template("report.html").render(
        title="Classification report" if title is None else title,
        facts=facts,
        cards=cards,
        remarks=remarks,
        sections=sections,
    )
