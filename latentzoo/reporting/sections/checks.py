"""Whether the model, and its prior, could have produced the table."""

import numpy as np

from latentzoo.estimators.describing import Part
from latentzoo.evaluation import HeldOut
from latentzoo.plots import checks, replicates, style
from latentzoo.reporting.blocks import Content, Finding, Gallery, Heading, Paragraph, Picture
from latentzoo.reporting.study import Study
from latentzoo.words import counted, listed

_RARE = 0.01


def check(study: Study, held: HeldOut) -> Content:
    """Posterior checks of the features, or else of the labels; then the same for the prior."""
    content = Content()
    content.add(Heading("After the fit"))
    if study.generative is None:
        shown = []
        _check_labels(content, study, held)
    else:
        shown = _check_features(content, study, study.generative)
    if study.priors:
        content.add(Heading("Before the fit"))
    for part, twin in study.priors:
        whose = f"the prior of {part.name}" if part.name else "the prior"
        if twin.models_features:
            tables = replicates.replicate_features(twin, part.X, study.y, study.rng())
            caption = (
                f"Tables simulated from {whose} (thin, blue) and the real one (thick, black). A sound prior "
                "spreads its curves around the data without straying to absurd values."
            )
            content.add(Gallery(caption, [_panel(tables, j, part, study, prior=True) for j in shown[:3]]))
        else:
            shares = checks.simulate_labels(twin, part.model, part.X, study.y, study.rng())
            content.show(
                checks.draw_label_shares(part.model.classes_, *shares, study.ci_prob),
                "Observed shares of labels against those simulated from the prior",
                f"Labels simulated from {whose}, given the training rows. A point far outside its "
                "bar means that the data had to overrule the prior.",
            )
    return content


def _check_features(content: Content, study: Study, part: Part) -> list[int]:
    """Gives the features that are shown, worst first."""
    tables = replicates.replicate_features(part.model, part.X, study.y, study.rng())
    distance, rarity = tables.misfit()
    order, names = np.argsort(-distance, kind="stable"), part.model.schema_.features
    order = order[~np.isnan(tables.observed).all(axis=0)[order]]
    missed, subject = [names[j] for j in order if rarity[j] < _RARE], part.name or "the model"
    subject = subject[0].upper() + subject[1:]
    # Among many features, a few fail by chance.
    if len(missed) > _RARE * len(names):
        finding = Finding(
            "caution",
            f"{subject} misses the shape of {len(missed)} of {counted(len(names), 'feature')}.",
            f"It fails on {listed(missed, 3)}. The held-out figures still stand, but typicality and the "
            "intervals of single rows lean on that shape. More components may fit better.",
        )
    else:
        finding = Finding("good", f"{subject} reproduces the distribution of each feature.")
    content.findings.append(finding)
    shown: list[int] = order[: checks.MOST_FEATURES].tolist()
    which = "Every feature" if len(shown) == len(names) else f"The {len(shown)} worst-fitted features"
    content.add(
        Paragraph(
            f"The fitted model simulated {len(tables.simulated)} tables with the same labels as the real "
            f"one. A feature fails if under {_RARE:.0%} of them stray as far from their common distribution "
            f"as it does. {finding.headline} {finding.detail}"
        ),
        Gallery(
            f"{which}, worst first: the training rows (black line) and the band that holds "
            f"{100 * study.ci_prob:g}% of the simulated tables (blue).",
            [_panel(tables, j, part, study, prior=False) for j in shown],
        ),
    )
    return shown


def _panel(tables: replicates.Replicates, j: int, part: Part, study: Study, *, prior: bool) -> Picture:
    """One feature alone, so that the page can rearrange the panels to suit its width."""
    figure, axes = style.one_panel(None, 2.75, 2.0)
    name = part.model.schema_.features[j]
    if prior:
        checks.draw_distributions(axes, name, *tables.feature(j))
    else:
        checks.draw_histograms(axes, name, *tables.feature(j), study.ci_prob)
    return Picture.of(figure, f"The distribution of {name}, observed and simulated")


def _check_labels(content: Content, study: Study, held: HeldOut) -> None:
    probability, classes = held.probabilities.to_numpy(), study.data.classes
    simulated = replicates.replicate_labels(probability[None], study.rng())
    observed, expected = (
        checks.label_shares(labels, probability.argmax(axis=1), len(classes))
        for labels in (study.data.numbers[held.positions], simulated)
    )
    content.add(Paragraph("This classifier has no model of the features, so it is checked on the labels."))
    content.show(
        checks.draw_label_shares(classes, observed, expected, study.ci_prob),
        "Observed shares of labels against simulated ones",
        "Labels simulated from the held-out probabilities: the share of each class, and of rows that carry "
        "the predicted label. Most points should lie within their bars.",
    )
