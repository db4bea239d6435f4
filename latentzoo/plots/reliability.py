"""Reliability diagrams: how often an event happened, against the probability that was given to it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latentzoo.arguments import check_count, interval_levels
from latentzoo.errors import InputError
from latentzoo.metrics.forecasts import Forecasts, bin_numbers, read_forecasts
from latentzoo.metrics.intervals import Units
from latentzoo.plots import style

_PANELS_PER_ROW = 4
_MOST_PANELS = 24


def reliability(
    y: Any,
    probabilities: Any,
    classes: Any = None,
    *,
    by_class: bool = False,
    n_bins: int = 10,
    ci_prob: float = 0.9,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw observed frequency against predicted probability. Calibrated forecasts follow the diagonal.

    The band is a Jeffreys interval for each bin's true frequency, so it is wide where rows are few.

    Args:
        y: The true labels.
        probabilities: A (row, class) table, read as in `latentzoo.metrics`, or a dict of them by name.
        classes: The class of each unnamed column, if they are not the sorted labels of `y`.
        by_class: Give each class a panel. By default there is one, for the most probable class.
        n_bins: The number of bins, of equal width.
        ci_prob: The probability in the band.
        sample_weight: Counts of rows, or sampling weights, as in `latentzoo.metrics`.
        ax: Where to draw, if there is one panel.
    """
    check_count("n_bins", n_bins)
    levels = interval_levels(ci_prob)
    forecasts = {
        name: read_forecasts(y, table, classes, sample_weight).in_order_of(y)
        for name, table in style.named_tables(probabilities, "Observed").items()
    }
    labels = next(iter(forecasts.values())).classes.tolist()
    if any(set(rows.classes.tolist()) != set(labels) for rows in forecasts.values()):
        raise InputError("The tables of probabilities do not all have the same classes.")
    if by_class and len(labels) > _MOST_PANELS:
        raise InputError(f"{len(labels)} classes are too many for a panel each. Use by_class=False.")

    panels, side = (labels, 3.2) if by_class else ([None], 4.6)
    figure, grid = style.panels(ax, len(panels), _PANELS_PER_ROW, side, side, margins=(0.4, 0.7))
    for axes, label in zip(grid, panels, strict=True):
        (diagonal,) = axes.plot([0, 1], [0, 1], color=style.GREY, linestyle="--", linewidth=1)
        entries = [
            (_draw(axes, _bins(rows, label, n_bins, levels), number), name)
            for number, (name, rows) in enumerate(forecasts.items())
        ]
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        style.name_axes(axes, "Predicted probability", "Observed frequency")
        axes.set_title("Most probable class" if label is None else style.shorten(label), **style.LITERAL)
    title = f"Bands are {100 * ci_prob:g}% intervals"
    style.legend(ax or figure, [*entries, (diagonal, "Perfect calibration")], title=title)
    return figure


def _bins(rows: Forecasts, label: Any, n_bins: int, levels: list[float]) -> pd.DataFrame:
    """Each bin's probability of one class, or of the most probable class, and how often that came true."""
    column = rows.probability.argmax(axis=1) if label is None else rows.classes.tolist().index(label)
    predicted, happened = rows.probability[np.arange(len(rows.y)), column], rows.y == column
    units, number, figures = Units(rows.weight), bin_numbers(predicted, n_bins), []
    for own in (number == b for b in np.unique(number)):
        part = units.among(own)
        figures.append((part.mean(predicted[own]), *part.share_interval(happened[own], levels)))
    return pd.DataFrame(figures, columns=["predicted", "observed", "lower", "upper"])


def _draw(axes: Axes, bins: pd.DataFrame, number: int) -> Any:
    colour, marker = style.colour(number), style.marker(number)
    axes.fill_between(bins.predicted, bins.lower, bins.upper, color=colour, alpha=0.15, linewidth=0)
    axes.vlines(bins.predicted, bins.lower, bins.upper, color=colour, alpha=0.4, linewidth=1)
    return axes.plot(bins.predicted, bins.observed, color=colour, marker=marker, markersize=5)[0]
