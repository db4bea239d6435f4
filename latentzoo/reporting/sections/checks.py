"""Whether the model, and its prior, could have produced the table."""

from collections.abc import Collection
from typing import Any

import numpy as np

from latentzoo.errors import InputError
from latentzoo.evaluation import HeldOut
from latentzoo.evaluation.assessment import assess
from latentzoo.evaluation.fit_check import check_held_out
from latentzoo.fitting.fit import Part
from latentzoo.fitting.pool.fit import PoolFit
from latentzoo.plots import checks, replicates, style
from latentzoo.reporting.blocks import Content, Finding, Gallery, Paragraph, Picture
from latentzoo.reporting.sections.data import with_levels
from latentzoo.reporting.study import Study
from latentzoo.tables.features import take_rows
from latentzoo.words import counted, listed

_RARE = 0.01


def judge_model(study: Study, held: HeldOut, on_folds: bool) -> Content:
    """Whether a correction predicts better, as `check_fit` would say. A pool has one already."""
    content = Content()
    if isinstance(study.fit, PoolFit):
        return content
    try:
        held = held if on_folds else assess(study.fit, study.data, study.seed, study.n_jobs, held)
        result = check_held_out(study.fit.spec, study.data, held, study.seed, study.n_jobs)
    except InputError as error:
        return Content([Paragraph(f"This could not be checked. {error}")])
    if result.adequate:
        aside = "But no correction to its class probabilities predicts better."
        finding = Finding("good", "No pattern was found that the model misses.", topic="model", aside=aside)
    else:
        headline = "The intervals are too narrow: the model misses a pattern."
        if not study.has_intervals:
            headline = "The model misses a pattern."
        finding = Finding(
            "caution", result.unequal_odds or headline, f"{result.evidence} {result.advice}", topic="model"
        )
    content.findings.append(finding)
    content.say(f"{finding.headline} {result.evidence} {result.advice}")
    content.note(
        "An interval assumes that the model is right. To test that, a Gaussian process was fitted to "
        "what the held-out probabilities miss, and scored on rows that it had not seen either. A few "
        "rows cannot show a small fault."
    )
    return content


def check(study: Study, held: HeldOut) -> Content:
    """Posterior checks of the features, or else of the labels; then the same for the prior."""
    content = Content()
    numeric: list[int] = []
    levelled: list[int] = []
    if study.generative is None:
        _check_labels(content, study, held)
    else:
        numeric, levelled = _check_features(content, study, study.generative)
    before = content.fold("Before the fit")
    for part, twin in study.priors:
        whose = f"the prior of {part.name}" if part.name else "the prior"
        if twin.models_features:
            tables = replicates.replicate_features(twin, *_table(study, part), study.rng())
            curves = (
                f"Tables simulated from {whose} (thin, blue) and the real one (thick, black). A sound prior "
                "spreads its curves around the data without straying to absurd values."
            )
            if any(column.is_bounded for column in twin.schema.coding.columns):
                curves += " Simulated values are held to what a column can hold."
            bars = f"Each level's share of the rows (black), {_band(study)} under {whose} (blue)."
            for caption, shown in ((curves, numeric), (bars, levelled)):
                if shown:
                    before.add(Gallery(caption, [_panel(tables, j, study, prior=True) for j in shown[:3]]))
        else:
            shares = checks.simulate_labels(twin, part.fit, *_table(study, part), study.rng())
            before.show(
                checks.draw_label_shares(part.fit.classes, *shares, study.ci_prob),
                "Observed shares of labels against those simulated from the prior",
                f"Labels simulated from {whose}, given the training rows. A point far outside its "
                "bar means that the data had to overrule the prior.",
            )
    return content


def _check_features(content: Content, study: Study, part: Part) -> tuple[list[int], list[int]]:
    """Gives the numeric features that are shown and those with levels, each worst first."""
    tables = replicates.replicate_features(part.fit, *_table(study, part), study.rng())
    distance, rarity = tables.misfit()
    order, names = np.argsort(-distance, kind="stable"), part.fit.schema.features
    order = order[~np.isnan(tables.observed).all(axis=0)[order]]
    missed, subject = [names[j] for j in order if rarity[j] < _RARE], part.name or "the model"
    subject = subject[0].upper() + subject[1:]
    # Among many features, a few fail by chance.
    is_pool = isinstance(study.fit, PoolFit)
    if len(missed) > _RARE * len(names):
        leaning = "imputed cells" if is_pool else "parameters, imputed cells and intervals"
        finding = Finding(
            "caution",
            f"{subject} misses the shape of {len(missed)} of {counted(len(names), 'feature')}.",
            f"It fails on {listed(missed, 3)}. The held-out figures still stand, but its {leaning} lean on "
            "that shape.",
            topic="model",
        )
    else:
        finding = Finding("good", f"{subject} reproduces the distribution of each feature.", topic="model")
    if not is_pool:  # a pool's probabilities do not rest on one member's shape
        content.findings.append(finding)
    content.say(
        f"The fitted model simulated {len(tables.simulated)} tables with the same labels as the real "
        f"one. A feature fails if under {_RARE:.0%} of them stray as far from their common distribution "
        f"as it does. {finding.headline} {finding.detail}"
    )
    levelled, pictures = with_levels(tables.schema), content.fold("The features beside the simulated tables")
    numeric = [j for j in range(len(names)) if j not in levelled]

    def show(among: Collection[int], words: str, what: str) -> list[int]:
        shown = [j for j in order.tolist() if j in among][: checks.MOST_FEATURES]
        every, worst = words.format("feature"), words.format("features")
        which = f"Every {every}" if len(shown) == len(among) else f"The {len(shown)} worst-fitted {worst}"
        if shown:
            caption = f"{which}, worst first: {what} {_band(study)} (blue)."
            pictures.add(Gallery(caption, [_panel(tables, j, study, prior=False) for j in shown]))
        return shown

    return (
        show(numeric, "numeric {}" if levelled else "{}", "the training rows (black line)"),
        show(levelled, "{} with levels", "each level's share of the training rows (black)"),
    )


def _table(study: Study, part: Part) -> tuple[Any, Any]:
    rows = study.as_weighted(study.data.weight)
    return take_rows(part.X, rows), study.y[rows]


def _band(study: Study) -> str:
    return f"and the band that holds {100 * study.ci_prob:g}% of the simulated tables"


def _panel(tables: replicates.Replicates, j: int, study: Study, *, prior: bool) -> Picture:
    """One feature alone, so that the page can rearrange the panels to suit its width."""
    figure, axes = style.one_panel(None, 2.75, 2.0)
    checks.draw_feature(axes, tables, j, study.ci_prob, prior=prior)
    name = tables.schema.features[j]
    return Picture.of(figure, f"The distribution of {name}, observed and simulated")


def _check_labels(content: Content, study: Study, held: HeldOut) -> None:
    rows = study.as_weighted(held.weights)
    probability, classes = held.probabilities.to_numpy()[rows], study.data.classes
    simulated = replicates.replicate_labels(probability[None], study.rng())
    observed, expected = (
        checks.label_shares(labels, probability.argmax(axis=1), len(classes))
        for labels in (study.data.y[held.positions[rows]], simulated)
    )
    content.say("This classifier has no model of the features, so it is checked on the labels.")
    content.show(
        checks.draw_label_shares(classes, observed, expected, study.ci_prob),
        "Observed shares of labels against simulated ones",
        "Labels simulated from the held-out probabilities: the share of each class, and of rows that carry "
        "the predicted label. Most points should lie within their bars.",
    )
