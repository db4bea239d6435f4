"""Predictive checks of what a histogram cannot show: a column's levels, and the spike at a floor."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from latentzoo.arguments import interval_levels
from latentzoo.arrays import Floats
from latentzoo.plots import style
from latentzoo.plots.replicates import level_shares
from latentzoo.tables.kinds import Column

MOST_BARS, _MOST_TALL_BARS = 10, 5
_TALLEST_SPIKE = 1.6  # times the histogram beside it


def draw_bars(
    axes: Axes, name: str, column: Column, observed: Floats, simulated: Floats, ci_prob: float
) -> style.Entries:
    """Each level's share, over the band of the simulated ones."""
    starts, names = _bars(column)
    shares = np.add.reduceat(level_shares(column, np.vstack([observed, simulated])), starts, axis=1)
    lower, upper = np.quantile(shares[1:], interval_levels(ci_prob), axis=0)
    heights = np.arange(len(names))
    band = axes.barh(heights, upper - lower, 0.9, lower, color=style.BLUE, alpha=0.3, linewidth=0)
    bars = axes.barh(heights, shares[0], 0.55, fill=False, edgecolor=style.INK, linewidth=1.2)
    style.name_rows(axes, names, fontsize="small")
    if len(names) <= _MOST_TALL_BARS:  # two lines keep apart the names that differ in the middle
        axes.set_yticklabels([textwrap.fill(style.shorten(level, 32), 19) for level in names])
    # Long names of levels push the panel to the right, where a centred label would run off the figure.
    axes.set_xlabel(style.shorten(name, 28), loc="right", **style.LITERAL)
    axes.set_xlim(0, 1.05 * max(shares[0].max(), upper.max()))
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return [(bars[0], "Observed"), (band[0], f"{100 * ci_prob:g}% of simulated tables")]


def draw_spike(axes: Axes, floor: float, observed: Floats, simulated: Floats, ci_prob: float) -> None:
    """Add the rows at the floor to a histogram of the rest. A spike that would dwarf it ends in an arrow."""
    count, top = int(np.sum(observed <= floor)), _TALLEST_SPIKE * axes.get_ylim()[1]
    lower, upper = np.quantile(np.sum(simulated <= floor, axis=1), interval_levels(ci_prob))
    axes.vlines(floor, 0, min(count, top), color=style.INK, linewidth=3)
    if count > top:
        axes.plot(floor, top, "^", color=style.INK, markersize=8)
    else:
        axes.vlines(floor, lower, upper, color=style.BLUE, alpha=0.3, linewidth=10)
    axes.set_ylim(0, 1.08 * (top if count > top else max(upper, count, top / _TALLEST_SPIKE)))
    real, least, most = 100 * np.array([count, lower, upper]) / len(observed)
    style.subtitle(axes, f"At the floor of {floor:.4g}: {real:.1f}%\nSimulated: {least:.1f} to {most:.1f}%")


def _bars(column: Column) -> tuple[list[int], list[Any]]:
    """The first level of each bar, and the bar's name. Neighbouring grades, or rare levels, share one."""
    labels = column.labels
    if len(labels) <= MOST_BARS:
        return list(range(len(labels))), labels
    if column.kind == "categorical":  # its levels come commonest first
        return list(range(MOST_BARS)), [*labels[: MOST_BARS - 1], f"({len(labels) - MOST_BARS + 1:,} others)"]
    runs = np.array_split(np.arange(len(labels)), MOST_BARS)
    names = [" to ".join(dict.fromkeys(str(labels[end]) for end in run[[0, -1]])) for run in runs]
    return [int(run[0]) for run in runs], names
