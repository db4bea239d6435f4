"""Reliability diagrams: how often an event happened, against the probability that was given to it."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from latentzoo.arguments import check_count, interval_levels
from latentzoo.arrays import Floats
from latentzoo.errors import InputError
from latentzoo.metrics import Forecasts, bin_numbers, read_forecasts

# Okabe and Ito's colours, each with a marker of its own so that grey print works too.
_STYLES = tuple(
    zip(("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000"), "os^DvP", strict=True)
)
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
        sample_weight: A weight of 2 counts as the row seen twice.
    """
    check_count("n_bins", n_bins)
    levels = interval_levels(ci_prob)
    tables = probabilities if isinstance(probabilities, Mapping) else {"Observed": probabilities}
    if not tables:
        raise InputError("probabilities is an empty dict, so there is nothing to draw.")
    forecasts = {
        str(name): read_forecasts(y, table, classes, sample_weight) for name, table in tables.items()
    }
    labels = next(iter(forecasts.values())).classes.tolist()
    if any(set(rows.classes.tolist()) != set(labels) for rows in forecasts.values()):
        raise InputError("The tables of probabilities do not all have the same classes.")
    if by_class and len(labels) > _MOST_PANELS:
        raise InputError(f"{len(labels)} classes are too many for a panel each. Use by_class=False.")

    panels = labels if by_class else [None]
    n_rows = -(-len(panels) // _PANELS_PER_ROW)
    n_columns, side = -(-len(panels) // n_rows), 3.2 if by_class else 4.6
    figure = plt.figure(figsize=(side * n_columns, side * n_rows + 0.7), layout="constrained")
    for position, label in enumerate(panels):
        axes = figure.add_subplot(n_rows, n_columns, position + 1)
        (diagonal,) = axes.plot([0, 1], [0, 1], color="0.45", linestyle="--", linewidth=1)
        lines = [
            _draw(axes, _bins(*_events(rows, label), rows.weight, n_bins, levels), *style)
            for rows, style in zip(forecasts.values(), cycle(_STYLES))
        ]
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal", xlabel="Predicted probability")
        axes.set_ylabel("Observed frequency" if position % n_columns == 0 else "")
        axes.set_title("Most probable class" if label is None else str(label), parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    legend = figure.legend(
        [*lines, diagonal],
        [*forecasts, "Perfect calibration"],
        loc="outside lower center",
        ncols=min(len(forecasts) + 1, 3),
        frameon=False,
        title=f"Bands are {100 * ci_prob:g}% intervals",
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _events(rows: Forecasts, label: Any) -> tuple[Floats, Floats]:
    """Each row's probability of one class, or of its most probable class, and whether that came true."""
    column = rows.probability.argmax(axis=1) if label is None else rows.classes.tolist().index(label)
    return rows.probability[np.arange(len(rows.y)), column], np.asarray(rows.y == column, dtype=float)


def _bins(
    predicted: Floats, happened: Floats, weight: Floats, n_bins: int, levels: list[float]
) -> pd.DataFrame:
    number = bin_numbers(predicted, n_bins)
    count, total, hits = (np.bincount(number, weight * values) for values in (1, predicted, happened))
    count, total, hits = count[count > 0], total[count > 0], hits[count > 0]
    lower, upper = (stats.beta.ppf(level, hits + 0.5, count - hits + 0.5) for level in levels)
    observed = hits / count
    bounds = {"lower": np.minimum(lower, observed), "upper": np.maximum(upper, observed)}
    return pd.DataFrame({"predicted": total / count, "observed": observed} | bounds)


def _draw(axes: Axes, bins: pd.DataFrame, colour: str, marker: str) -> Any:
    axes.fill_between(bins.predicted, bins.lower, bins.upper, color=colour, alpha=0.15, linewidth=0)
    axes.vlines(bins.predicted, bins.lower, bins.upper, color=colour, alpha=0.4, linewidth=1)
    return axes.plot(bins.predicted, bins.observed, color=colour, marker=marker, markersize=5)[0]
