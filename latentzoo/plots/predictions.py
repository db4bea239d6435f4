"""Predictions row by row, and counted against the truth."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from latentzoo.arguments import check_count, interval_levels
from latentzoo.arrays import shares, summarise
from latentzoo.fitting.requirement import require_fit
from latentzoo.metrics.forecasts import read_forecasts
from latentzoo.metrics.intervals import Units
from latentzoo.plots import style
from latentzoo.queries import predictions
from latentzoo.tables.features import as_frame, take_rows
from latentzoo.tables.labels import encode_labels

_SHADES = LinearSegmentedColormap.from_list("shares", ["white", "#6FB1DC"])  # black text reads on all of it
_MOST_CLASSES_WITH_INTERVALS = 15


def probability_intervals(
    classifier: Any,
    X: Any,
    *,
    label: Any = None,
    max_rows: int = 25,
    ci_prob: float = 0.9,
    ax: Axes | None = None,
) -> Figure:
    """Draw the probabilities of each row's two most probable classes, with intervals. Doubtful rows lead.

    Args:
        classifier: A fitted classifier of the zoo. A point estimate has no intervals.
        X: The rows, which are named by their index.
        label: Show this one class in every row.
        max_rows: Of more rows than this, show the most doubtful.
        ci_prob: The probability in an interval.
        ax: Where to draw.
    """
    fit = require_fit(classifier, "probability_intervals")
    check_count("max_rows", max_rows)
    levels, probability = interval_levels(ci_prob), fit.probabilities(X)
    if label is None:
        rows = np.argsort(probability.max(axis=1), kind="stable")[:max_rows]
        # Of two classes, the second would only mirror the first.
        shown = np.argsort(-probability[rows], axis=1, kind="stable")[:, : min(2, probability.shape[1] - 1)]
    else:
        own = encode_labels([label], fit.classes, 1)[0]
        rows = np.argsort(np.abs(probability[:, own] - 0.5), kind="stable")[:max_rows]
        rows = rows[np.argsort(probability[rows, own], kind="stable")]
        shown = np.full((len(rows), 1), own)
    draws = predictions.draws(fit, take_rows(X, rows)).to_numpy().reshape(-1, len(rows), len(fit.classes))
    mean, lower, upper = summarise(np.take_along_axis(draws, shown[None], axis=2), levels)
    heights = np.arange(len(rows))[:, None] + (np.array([-0.17, 0.17]) if shown.shape[1] == 2 else 0)

    present = np.unique(shown)
    figure, axes = style.one_panel(ax, 7.0, 1.2 + max(0.27 * len(rows), 0.22 * len(present), 1))
    for k in present:
        at = shown == k
        axes.hlines(heights[at], lower[at], upper[at], color=style.colour(k), linewidth=1.5)
        axes.scatter(mean[at], heights[at], s=24, color=style.colour(k), marker=style.marker(k), zorder=3)
    for height in range(0, len(rows), 2):
        axes.axhspan(height - 0.5, height + 0.5, color="0.95", linewidth=0, zorder=0)
    frame = as_frame(X)
    style.name_rows(axes, (rows if frame is None else frame.index[rows]).tolist())
    interval = "" if len(draws) == 1 else f", with {100 * ci_prob:g}% interval"
    axes.set(xlim=(-0.02, 1.02), xlabel=f"Probability{interval}", ylabel="Row")
    style.legend(axes, [(style.class_key(k), fit.classes[k]) for k in present])
    if len(rows) < len(probability):
        style.subtitle(axes, f"The {len(rows)} most doubtful of {len(probability):,} rows")
    return figure


def confusion_matrix(
    y: Any,
    probabilities: Any,
    classes: Any = None,
    *,
    ci_prob: float = 0.9,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """Count rows by true and most probable class, with an interval for each cell's share of its true class.

    The intervals are Jeffreys', and take the rows as independent. Beyond 15 classes they do not fit, and
    only counts are shown. Use probabilities of rows that the classifier was not fitted to.

    Args:
        y: The true labels.
        probabilities: A (row, class) table, read as in `latentzoo.metrics`.
        classes: The class of each unnamed column, if they are not the sorted labels of `y`.
        ci_prob: The probability in an interval.
        sample_weight: As in `latentzoo.metrics`. Sampling weights are scaled to sum to the number of rows.
        ax: Where to draw.
    """
    levels = interval_levels(ci_prob)
    rows = read_forecasts(y, probabilities, classes, sample_weight).in_order_of(y)
    n_classes, names = len(rows.classes), [style.shorten(name, 20) for name in rows.classes.tolist()]
    units, predicted = Units(rows.weight), rows.probability.argmax(axis=1)
    counts = np.zeros((n_classes, n_classes))
    weight_of_row = rows.weight if units.are_counts else len(rows.y) * shares(rows.weight)
    np.add.at(counts, (rows.y, predicted), weight_of_row)
    what, decimals = ("Rows", 0) if units.are_counts else ("Weighted rows", 1)

    roomy = n_classes <= _MOST_CLASSES_WITH_INTERVALS
    side = max(2.8, n_classes * (0.62 if roomy else 0.3))
    margin, slanted = 0.075 * max(map(len, names)), 0.085 * max(map(len, names)) > side / n_classes
    figure, axes = style.one_panel(ax, side + 0.8 + margin, 0.8 * side + 1.1 + 0.6 * margin * slanted)
    edges = np.arange(n_classes + 1) - 0.5
    shade = np.sqrt(shares(counts))  # the root lets a rare mistake show
    axes.pcolormesh(edges, edges, shade, cmap=_SHADES, vmin=0, vmax=1, edgecolors="0.88", linewidth=0.5)
    for (true, chosen), count in np.ndenumerate(counts):
        ink = style.INK if count else style.GREY
        look: dict[str, Any] = {"ha": "center", "color": ink, "in_layout": False}
        weight = "bold" if true == chosen else "normal"
        if not (roomy and counts[true].any() and (count or true == chosen or n_classes <= 4)):
            axes.text(chosen, true, f"{count:,.{decimals}f}", va="center", fontsize=8, **look)
            continue
        axes.text(chosen, true, f"{count:,.{decimals}f}", va="bottom", fontweight=weight, **look)
        own = rows.y == true
        _, lower, upper = units.among(own).share_interval(predicted[own] == chosen, levels)
        interval = f"{100 * lower:.0f}\N{EN DASH}{100 * upper:.0f}%"
        axes.text(chosen, true + 0.06, interval, va="top", fontsize=9 if n_classes < 4 else 7.5, **look)
    axes.set_xticks(range(n_classes), names, **style.LITERAL, **(style.SLANTED if slanted else {}))
    style.name_rows(axes, names)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set(xlabel="Predicted class", ylabel="True class")
    style.subtitle(axes, f"{what}, and share of true class ({100 * ci_prob:g}% interval)" if roomy else what)
    return figure
