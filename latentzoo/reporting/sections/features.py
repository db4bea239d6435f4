"""Which features matter, and what each does to the probabilities."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo import plots
from latentzoo.evaluation import HeldOut
from latentzoo.evaluation.importance import feature_sets, losses_without
from latentzoo.fitting.feature_table import FeatureTable
from latentzoo.fitting.run import ModelFit
from latentzoo.fitting.specs.linear import LogisticSpec
from latentzoo.plots.features import EXTRAPOLATED_ABOVE
from latentzoo.plots.style import one_panel
from latentzoo.queries import effects
from latentzoo.queries.axes import discriminants
from latentzoo.reporting.blocks import Content, Gallery, Paragraph, Picture, Table
from latentzoo.reporting.sections import odds_ratios
from latentzoo.reporting.study import Study
from latentzoo.reporting.wording import coefficient, estimate, points
from latentzoo.words import listed

_MOST_FEATURES = 100
_MOST_EFFECTS, _MOST_LEVELS, _MOST_CURVES = 40, 6, 3
_MOST_UNFOLDED, _MOST_LINES = 12, 60
_MARK = "\N{DAGGER}"


def explain(study: Study, held: HeldOut) -> Content:
    """Importance, effects, and the coefficients of a model that has some."""
    content, table = Content(), study.features
    if table is None:
        return content
    if table.cells.shape[1] > _MOST_FEATURES:
        advice = "Pass those of interest to the classifier's importance and effects."
        return Content([Paragraph(f"There are too many features to try each in turn. {advice}")])
    content.say(
        "These are associations, as the model sees them. They say what changing a feature would do only "
        "if the study was designed to show that, as a randomised trial is for its treatment."
    )
    ranked = _importance(content, study, held, table)
    _effects(content, study, table, ranked[:_MOST_EFFECTS])
    if isinstance(fit := study.fit, ModelFit) and isinstance(fit.spec, LogisticSpec):
        _odds_ratios(content, study, fit)
    elif isinstance(fit, ModelFit) and study.has_linear_axes:
        _discriminants(content, study, fit)
    return content


def _importance(content: Content, study: Study, held: HeldOut, table: FeatureTable) -> list[Any]:
    """Gives the single features, the most important first."""
    sets, data = feature_sets(table, None), replace(study.data, groups=study.folds.groups)
    found = losses_without(sets, held.fits, data, study.levels, study.n_jobs)
    found.attrs["ci_prob"] = study.ci_prob
    content.heading("Which features matter")
    content.say(_needed([sets[key] for key in found.index[found["lower"] > 0]]))
    caption = "How much worse held-out rows are predicted when a feature is not known."
    if (found["n_features"].head(_MOST_UNFOLDED) > 1).any():
        caption += " Squares are related features that were left out together,"
        caption += " since each can stand in for another."
    figure = plots.importance(found, max_rows=_MOST_UNFOLDED)
    content.show(figure, "The importance of the leading features", caption)
    rises = [estimate(row) for row in found[["importance", "lower", "upper"]].to_numpy()]
    columns = {"Left out": found.index.tolist(), "Rise in log loss": rises}
    content.fold("The importance of every feature").table(f"Importance, with {study.interval}s", columns)
    if harmful := found.index[found["upper"] < -0.01].tolist():
        headline = f"Held-out rows are predicted better without {listed(harmful, 3)}."
        content.conclude("neutral", headline, "The model may take such a feature badly.")
    return list(found.index[found["n_features"] == 1])


def _needed(clear: list[list[Any]]) -> str:
    """A set is named as one, since its features may each add nothing to the rest."""
    if not clear:
        return "No one feature is clearly needed."
    names = [own[0] if len(own) == 1 else f"the set ({listed(own, 2)})" for own in clear]
    return f"The loss is clearly higher without {'any one of these: ' * (len(clear) > 1)}{listed(names, 4)}."


def _effects(content: Content, study: Study, table: FeatureTable, ranked: list[Any]) -> None:
    asked = {name: table.levels[name][:_MOST_LEVELS] if name in table.levels else None for name in ranked}
    asked = {name: levels for name, levels in asked.items() if levels is None or len(levels) > 1}
    thinned = study.fit.thin(study.effort.draws)
    trial = effects.Trial.of(thinned, study.X, study.data.weight, study.ci_prob, study.effort.rows)
    found = effects.effects(trial, asked)
    label = None if study.request.target is None else study.target.label
    shown = found if label is None else found[found["label"] == label]
    n_labels = shown["label"].nunique()
    records = [_contrast(shown[at : at + n_labels], label) for at in range(0, len(shown), n_labels)]
    caption = "Average changes in probability, in percentage points"
    caption += f", with {study.interval}s" * bool(found["lower"].notna().any())
    content.heading("What each feature does")
    content.say(
        "Rows were given one value of a feature and then another, with their other cells unchanged. A "
        f"number goes from its 10th to its 90th percentile, or if it has up to {effects.FEW_VALUES} values, "
        "from its lowest to each other one. The most important features come first."
    )
    # Each feature's largest contrast, so that one category does not crowd out the rest.
    largest = shown["effect"].abs().groupby(shown["feature"], sort=False).idxmax()[:_MOST_UNFOLDED]
    if label is not None:
        content.show(
            plots.effects(shown.loc[largest], label=label),
            "The effects of the leading features",
            f"The average change in the risk of {study.event}. Each feature shows its largest contrast.",
        )
    else:
        leading = [records[at // n_labels] for at in largest[: _MOST_UNFOLDED // 2]]
        content.add(Table.of(caption, leading, words=["Change"]))
    if (shown["unfamiliar"] > EXTRAPOLATED_ABOVE).any():
        mark = _MARK if label is None else f"A hollow point, or {_MARK} in the table"
        content.note(
            f"{mark}: many of the changed rows are unlike any real one, because this feature seldom "
            "changes alone. The effect is then an extrapolation."
        )
    if table.cells.isna().any(axis=None):
        content.note(
            "A missing cell is inferred from the changed row, so a feature also carries the effects of "
            "the missing ones that it predicts."
        )
    detail = content.fold("More effects, and their curves")
    if label is not None or len(records) > len(largest[: _MOST_UNFOLDED // 2]):
        detail.add(Table.of(caption, records, words=["Change"]))
    most_levels = max(map(len, table.levels.values()), default=0)
    if most_levels > _MOST_LEVELS or len(ranked) < table.cells.shape[1]:
        detail.note(f"At most {_MOST_EFFECTS} features are shown, and {_MOST_LEVELS} levels of each.")
    numbers = [name for name in ranked if name not in table.levels and table.cells[name].nunique() > 2]
    pictures = []
    for name in numbers[:_MOST_CURVES]:
        curve = effects.effect_curves(trial, name, n_points=9)
        axes = one_panel(None, 2.75 if label is not None else 4.2, 2.2)[1]
        figure = plots.effect_curves(curve, label=label, ax=axes)
        pictures.append(Picture.of(figure, f"The effect curve of {name}"))
    if pictures:
        detail.add(Gallery("The mean probability with every row set to each value of a number.", pictures))


def _contrast(rows: pd.DataFrame, label: Any) -> dict[str, str]:
    """One contrast's line: the event's change, or those of the classes that gain and lose most."""
    first = rows.iloc[0]
    start, end = (
        f"{cell:.5g}" if isinstance(cell, float) else cell for cell in first[["reference", "value"]]
    )
    mark = f" {_MARK}" * bool(first["unfamiliar"] > EXTRAPOLATED_ABOVE)
    cells = {"Feature": f"{first['feature']}{mark}", "Change": f"{start} \N{RIGHTWARDS ARROW} {end}"}
    changes = [estimate(row, points) for row in rows[["effect", "lower", "upper"]].to_numpy()]
    if label is not None:
        return cells | {f"Risk of {label}": changes[0]}
    effect = rows["effect"]
    ends = {"Class that gains most": effect.argmax(), "Class that loses most": effect.argmin()}
    return cells | {header: f"{rows['label'].iloc[at]} {changes[at]}" for header, at in ends.items()}


def _odds_ratios(content: Content, study: Study, fit: ModelFit) -> None:
    found, of_what = odds_ratios.of(study, fit)
    shown = found[:_MOST_LINES]
    some = f"; {len(shown)} of {len(found):,}" * (len(shown) < len(found))
    place = content.fold("Odds ratios") if len(shown) > _MOST_UNFOLDED else content
    columns = odds_ratios.named(shown) | {"Odds ratio": odds_ratios.written(shown)}
    place.table(f"Odds of {of_what}, with {study.interval}s{some}", columns, ["Contrast", "Class"])
    place.note("Each is adjusted for the other features.")
    if (shrinkage := fit.model.slopes.shrinkage) != "none" and fit.prior is not None:
        detail = f"The {shrinkage} prior helps prediction, but its intervals may miss a large effect."
        content.conclude("caution", "The odds ratios are shrunk towards 1.", detail)


def _discriminants(content: Content, study: Study, fit: ModelFit) -> None:
    found = discriminants(fit, study.ci_prob)
    ends = np.stack(found, axis=2)[:_MOST_LINES, :3]
    columns = {"Feature": found.mean.index[:_MOST_LINES].tolist()} | {
        f"Discriminant {a}": [coefficient(row) for row in ends[:, a]] for a in range(ends.shape[1])
    }
    detail = content.fold("Discriminant coefficients")
    detail.table(f"Per unit of each column after any power, with {study.interval}s", columns)
    detail.note("Each axis has unit variance within a class or subclass, and its sign is arbitrary.")
